"""Crashes a node of durable agents again and again, and then audits the agents. docs/contributing.md describes it."""

import collections
import contextlib
import random
import re
import tempfile
import time
from pathlib import Path

from crash import stores
from crash.audit import Audit
from support import node
from support.tree import ROOT, SLOWDOWN

TRADERS = 12
ANSWERS_BETWEEN_FAULTS = 10
# The manager's wait_timeout is 1 s. The last one outlasts it, so that agents must take their changes back.
FAULT_SECONDS = (0.05, 0.2, 0.4, 1.3)
# After the first turn of each, these faults are rare, because a server takes seconds to start.
WEIGHTS = {"killed": 0.5, "restarted": 0.15}
TIMEOUT = 60 * SLOWDOWN
# What an outage may not cause: a fault of the runtime's own code.
BUG = re.compile(r"attempt to |bad argument|assertion failed|Maybe forgot response|Unknown (request|session)|Sanitizer")


class Trial:
    def __init__(self, store_name, seed, cleanups):
        self.folder = Path(cleanups.enter_context(tempfile.TemporaryDirectory(prefix="crash-")))
        self.store = stores.ALL[store_name](self.folder, cleanups)
        self.random = random.Random(seed)
        self.outcomes = self.folder / "outcomes"
        self.outcomes.touch()
        self.faults = collections.Counter()

    @contextlib.contextmanager
    def running(self, **settings):
        """A node, which gets SIGKILL at the end."""
        settings |= {"agent_store": self.store.url, "traders": TRADERS, "luaservice": f"{ROOT}/test/crash/?.lua"}
        with contextlib.closing(node.Node(settings)) as daemon:
            try:
                yield daemon
                if daemon.process.poll() not in (None, -9) or BUG.search(daemon.log()):
                    raise AssertionError("the node ended by itself, or logged a bug")
                if "is set aside" in daemon.log():
                    raise AssertionError("a post was set aside, though its command does not fail")
            except AssertionError as error:
                raise AssertionError(f"{error}\n{settings}\n{daemon.log()[-20000:]}") from None

    def wait_for_answers(self, daemon):
        with self.outcomes.open() as file:
            file.seek(0, 2)
            text = ""

            def has_enough():
                nonlocal text
                text += file.read()
                return text.count("answered") >= ANSWERS_BETWEEN_FAULTS or daemon.process.poll() is not None

            node.wait_for(has_enough, "the traders to answer", TIMEOUT)
        time.sleep(self.random.uniform(0, 0.05))

    def choose_fault(self, number):
        names = list(self.store.faults)
        if number < len(names):
            return names[number]
        return self.random.choices([*names, None], [*(WEIGHTS.get(name, 1) for name in names), 2])[0]

    def crash(self, number):
        """The node is killed with no other fault, or during one, or after it has recovered from one."""
        with self.running(round=number, outcomes=self.outcomes) as daemon:
            self.wait_for_answers(daemon)
            if fault := self.choose_fault(number):
                self.faults[fault] += 1
                survives = number < len(self.store.faults) or self.random.random() < 0.6
                with self.store.faults[fault]():
                    time.sleep(self.random.choice(FAULT_SECONDS))
                    if not survives:
                        daemon.process.kill()
                if survives:
                    self.wait_for_answers(daemon)
        # A line that the kill cut short would run into the next.
        with self.outcomes.open("rb+") as file:
            file.truncate(file.read().rfind(b"\n") + 1)

    def audit(self):
        report = self.folder / "histories"
        with self.running(histories=report) as daemon:
            ended = re.compile("reported|was set aside")
            node.wait_for(lambda: ended.search(daemon.log()), "every post and reminder to be delivered", TIMEOUT)
            if "reported" not in daemon.log():
                raise AssertionError("a post was set aside")
        return Audit(report.read_text(), self.outcomes.read_text())


def run(store_name, crashes, seed):
    """Returns a line of figures, or raises AssertionError."""
    started = time.monotonic()
    with contextlib.ExitStack() as cleanups:
        trial = Trial(store_name, seed, cleanups)
        for number in range(crashes):
            trial.crash(number)
        audit = trial.audit()
    if problems := audit.problems():
        raise AssertionError("\n".join([f"the audit found {len(problems)} problems:", *problems[:20]]))
    counts = audit.counts
    return (
        f"{store_name}: {crashes} crashes in {time.monotonic() - started:.0f} s; "
        f"{counts['answered']} commands answered, {counts['undone']} refused, {counts['unknown']} unknown; "
        f"{counts['got'] + counts['gift']} posts, {counts['rang']} reminders; "
        f"faults of the store {dict(trial.faults)}; connections broken {dict(trial.store.broken)}"
    )
