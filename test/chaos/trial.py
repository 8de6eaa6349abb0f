"""Applies faults to a cluster of durable agents, and then checks the history. docs/contributing.md describes it."""

import collections
import contextlib
import itertools
import random
import time

from chaos import faults
from chaos.cluster import TIMEOUT, Cluster
from chaos.history import Checker, History
from support import node
from support.tree import ROOT

HOSTS, TRADERS, LEASE = 5, 20, 2
POLL_SECONDS = 0.1


class Trial:
    def __init__(self, cluster, history, seed, say):
        self.cluster, self.history, self.say = cluster, history, say
        self.random = random.Random(seed)
        self.applied = collections.Counter()

    def wait_for_clients(self, last, nodes, since, what, spared=0):
        """Until each client of `nodes`, but for `spared` of them, has a request in `last` that began after `since`."""
        deadline = time.monotonic() + TIMEOUT
        clients = [(each.name, trader) for each in nodes for trader in range(1, TRADERS + 1)]
        while len(clients := [each for each in clients if each not in last or last[each].began < since]) > spared:
            assert time.monotonic() < deadline, f"waited {TIMEOUT} s for {what}, at (node, trader) {clients}"
            time.sleep(POLL_SECONDS)
            self.history.read()
            for each in self.cluster.nodes:
                each.check_alive()

    def wait_for_service(self):
        self.wait_for_clients(self.history.last_served, self.cluster.nodes, time.monotonic(), "every trader to serve")

    def outlast_lease(self, fault, victim):
        time.sleep(LEASE + 0.5)
        served, gateway = self.history.last_served, [self.cluster.gateway]
        if fault in faults.END_THE_LEASE:
            self.wait_for_clients(served, gateway, time.monotonic(), "a takeover")
        if fault is faults.lose_quorum:  # on a busy machine, a lease may have ended just before
            self.wait_for_clients(served, gateway, time.monotonic(), "service without etcd", spared=TRADERS // 2)
        if fault is faults.split_brain:
            self.wait_for_clients(self.history.last_ended, [victim], time.monotonic(), "the victim to go on")

    def apply(self, chosen, seconds=None):
        """The faults come together, each with its own victim. By default they outlast the lease."""
        # Faults end in reverse order. An etcd member cannot finish its start while it is cut off, so it restarts last.
        chosen = sorted(chosen, key=lambda fault: fault is not faults.lose_quorum)
        victims = self.random.sample(self.cluster.hosts, len(chosen))
        title = " and ".join(f"{fault.__name__} ({victim.name})" for fault, victim in zip(chosen, victims, strict=True))
        self.applied.update(fault.__name__ for fault in chosen)
        self.cluster.note(title)
        began, first = time.monotonic(), len(self.history.requests)
        with contextlib.ExitStack() as stack:
            for fault, victim in zip(chosen, victims, strict=True):
                stack.enter_context(fault(self.cluster, victim, self.random))
            if seconds is not None:
                time.sleep(seconds)
            elif chosen[0] is not faults.rolling_restart:
                self.outlast_lease(chosen[0], victims[0])
        self.cluster.note("healed")
        healed = time.monotonic()
        self.wait_for_service()
        requests = itertools.islice(self.history.requests.values(), first, None)
        failures = collections.Counter(each.code for each in requests if each.node == "gateway" and not each.was_served)
        del failures[None]  # still under way
        self.say(
            f"{title} for {healed - began:.1f} s; all served {time.monotonic() - healed:.1f} s later; "
            f"the gateway's failures: {dict(failures) or 'none'}"
        )

    def apply_at_random(self):
        """One fault that outlasts the lease, or up to three that may end at any moment."""
        if self.random.random() < 0.5:
            self.apply([self.random.choice(faults.ALL)])
        else:
            choices = [fault for fault in faults.ALL if fault is not faults.rolling_restart]
            self.apply(self.random.sample(choices, self.random.randint(1, 3)), self.random.uniform(0, 5 * LEASE))

    def read_store(self):
        """The cluster delivers what waits. Then every node gets SIGKILL, and a node of no cluster reads the store."""
        (self.cluster.folder / "finish").touch()
        for each in self.cluster.nodes:
            each.wait_for_log("clients have finished")
        (self.cluster.folder / "settle").touch()
        self.cluster.gateway.wait_for_log("nothing waits in the store")
        for each in self.cluster.nodes:
            each.close()
        report = self.cluster.folder / "report"
        settings = {"agent_store": self.cluster.url, "traders": TRADERS, "luaservice": f"{ROOT}/test/crash/?.lua"}
        with (
            self.cluster.gateway.host.entered(),
            contextlib.closing(node.Node(settings | {"histories": report})) as reader,
        ):
            reader.wait_for_log("reported")
        return report.read_text()


def run(folder, store_name, *, seed, period, seconds=0, policy="lru", first_faults=faults.ALL, say=print, **settings):
    """Applies each of `first_faults`, and then random ones until `seconds` have passed. Returns the problems.

    Each client sends a request about every `period` seconds. Raises AssertionError if the cluster stops serving.
    """
    settings |= {"start": "clients", "traders": TRADERS, "period": period, "policy": policy}
    settings |= {"cluster_lease": LEASE, "cluster_keepalive": 2 * LEASE}
    with (
        contextlib.closing(History(folder / "history")) as history,
        Cluster(folder, store_name, HOSTS, **settings) as cluster,
    ):
        trial = Trial(cluster, history, seed, say)
        for each in cluster.nodes:
            each.start()
        trial.wait_for_service()
        began = time.monotonic()
        for fault in first_faults:
            trial.apply([fault])
        while time.monotonic() < began + seconds:
            trial.apply_at_random()
        report = trial.read_store()
        history.read()
    checker = Checker(history.requests.values(), report)
    counts = checker.audit.counts
    say(
        f"{store_name}, {time.monotonic() - began:.0f} s: {trial.applied.total()} faults {dict(trial.applied)}\n"
        f"{len(history.requests)} requests: {counts['answered']} answered, {counts['posted']} posted, "
        f"{counts['undone']} undone, {counts['unknown']} unknown\n"
        f"{counts['got'] + counts['gift']} posts and {counts['rang']} reminders took effect"
    )
    return [*checker.problems(), *cluster.logged_bugs()]
