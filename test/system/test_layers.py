"""Dependencies point one way: no C files use each other in a circle, and no Lua modules require each other in one."""

import graphlib
import re
import subprocess
import unittest
from collections import defaultdict

from support.tree import BUILD, ROOT

C_FOLDERS = ("skynet-src", "lualib-src", "service-src")


def files(folders, pattern):
    return sorted(path.relative_to(ROOT) for folder in folders for path in (ROOT / folder).rglob(pattern))


def find_circle(uses):
    """Returns the names on one circle, each of which uses the next, or None."""
    try:
        graphlib.TopologicalSorter(uses).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return None


def symbol_uses():
    """Maps each C file to the files whose functions or variables it uses, going by the object files."""
    objects = {str(BUILD / "obj" / source.with_suffix(".o")): str(source) for source in files(C_FOLDERS, "*.c")}
    built = [path for path in objects if (ROOT / path).exists()]  # some files are for other systems
    listing = subprocess.run(["nm", "-A", "-g", "-P", *built], capture_output=True, text=True, check=True).stdout
    definers, needs = defaultdict(set), defaultdict(set)
    for path, symbol, kind in re.findall(r"^(.+): (\S+) (\w)", listing, re.MULTILINE):
        if kind == "U":
            needs[objects[path]].add(symbol)
        elif kind in "BCDRST":
            definers[symbol].add(objects[path])
    # What a compiler makes of `malloc` or of a sanitizer's checks is no dependency between our files.
    ours = {
        symbol: where for symbol, where in definers.items() if not re.fullmatch(r"_.*|[mc]alloc|realloc|free", symbol)
    }
    return {source: set().union(*(ours.get(symbol, ()) for symbol in symbols)) for source, symbols in needs.items()}


def include_uses():
    """Maps each header to the headers that it includes."""
    headers = files(C_FOLDERS, "*.h")
    uses = {}
    for header in headers:
        names = re.findall(r'^#include "(.+)"', (ROOT / header).read_text(), re.MULTILINE)
        places = {f"{folder}/{name}" for name in names for folder in (header.parent, *C_FOLDERS)}
        uses[str(header)] = places & set(map(str, headers))
    return uses


def require_uses():
    """Maps each Lua module to the modules that it requires as it loads."""
    uses = {}
    for path in files(["lualib"], "*.lua"):
        name = ".".join(path.with_suffix("").parts[1:])
        uses[name] = set(re.findall(r'^(?:local .* = )?require[ (]"(.+?)"', (ROOT / path).read_text(), re.MULTILINE))
    return uses


class Layers(unittest.TestCase):
    def check(self, uses, user, used):
        """`user` is known to use `used`. So the reverse must show as a circle, or the graph has not been read."""
        circle = find_circle(uses)
        self.assertIsNone(circle, f"each uses the next: {circle}")
        self.assertIsNotNone(find_circle({**uses, used: {user}}))

    def test_c_files(self):
        self.check(symbol_uses(), "service-src/snlua.c", "lualib-src/core/service.c")

    def test_c_headers(self):
        self.check(include_uses(), "skynet-src/rwlock.h", "skynet-src/atomic.h")

    def test_lua_modules(self):
        self.check(require_uses(), "skynet.cluster", "skynet")
