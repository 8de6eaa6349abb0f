"""Builds the benchmark's C programs."""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent


def program(name, folder):
    """Builds NAME.c into the folder, unless it is there already, and returns the program's path."""
    path = Path(folder) / name
    if not path.exists():
        sources = [HERE / f"{name}.c", *HERE.glob("load/*.c")]
        subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", *sources, "-o", path, "-lsqlite3"], check=True)
    return path
