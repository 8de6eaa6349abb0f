"""The chaos test, briefly: each fault once. Then the proof that its checker can fail."""

import tempfile
import unittest
from pathlib import Path

from chaos import faults, trial
from chaos.history import Checker, Request
from support.namespaces import CAN_ISOLATE
from support.tree import ROOT


@unittest.skipUnless(CAN_ISOLATE, "needs root, for network namespaces")
class Chaos(unittest.TestCase):
    def run_trial(self, **options):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="chaos-")))
        try:
            return trial.run(folder, "redis", seed=1, period=0.5, **options)
        finally:
            for log in sorted(folder.glob("*.log")):  # the runner shows this only for a test that failed
                print(f"--- {log.name}\n{log.read_text(errors='replace')[-5000:]}")

    def test_no_fault_loses_or_repeats_anything(self):
        self.assertEqual(self.run_trial(), [])

    def test_without_the_version_check_the_checker_finds_lost_commands(self):
        problems = self.run_trial(
            first_faults=[faults.split_brain] * 2, preload=ROOT / "test/chaos/no_version_check.lua"
        )
        self.assertRegex("\n".join(problems), "which is lost")


class CheckerTest(unittest.TestCase):
    """One trader, who has withdrawn twice and then paid itself."""

    REPORT = "1000|1a 1b 1c| withdrew:a withdrew:b sent:c:1 got:c:1"

    def problems(self, report=REPORT, second_began=3, second_outcome="answered", more=()):
        first = Request("a", 1, "withdraw", 1, 2, "answered", seen=("1", "withdrew:a"))
        second = Request("b", 1, "withdraw", second_began, second_began + 0.5, second_outcome, seen=("2", "withdrew:b"))
        return "\n".join(Checker([first, second, *more], report).problems())

    def test_each_kind_of_problem_is_found(self):
        self.assertEqual(self.problems(), "")
        self.assertIn("took effect before it", self.problems(second_began=0))
        look = Request("c", 1, "look", 5, 6, "answered", seen=("1", "withdrew:a"))
        self.assertIn("request c began after b was answered", self.problems(more=[look]))
        self.assertIn("failed, but took effect", self.problems(second_outcome="undone"))
        self.assertIn("which is lost", self.problems(self.REPORT.replace("withdrew:b", "withdrew:x")))
        self.assertIn("there is 999 gold", self.problems(self.REPORT.replace("1000", "999")))
        self.assertIn("got c took effect 2 times", self.problems(self.REPORT + " got:c:1"))
        self.assertIn("who got None", self.problems(self.REPORT.removesuffix(" got:c:1")))
