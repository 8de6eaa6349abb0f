"""The record of every request and its outcome, and the checker that compares it with what the store has in the end."""

import collections
import dataclasses

from crash.audit import Audit


@dataclasses.dataclass
class Request:
    """Times are seconds on the monotonic clock, which all the hosts share."""

    name: str
    trader: int
    command: str
    began: float
    ended: float = None
    outcome: str = "unknown"  # or answered, posted or undone
    code: str = None  # of its failure
    seen: tuple = ()  # the place and the text of the trader's last event

    @property
    def node(self):
        return self.name.partition("-")[0]

    @property
    def was_served(self):
        return self.outcome in ("answered", "posted") or self.code == "error"


class History:
    """Follows the file to which clients.lua appends."""

    def __init__(self, path):
        path.write_text("")
        self._file, self._rest = path.open(), ""
        self.requests = {}
        # By node and trader, the last request that ended, and the last that a trader served.
        self.last_ended, self.last_served = {}, {}

    def close(self):
        self._file.close()

    def read(self):
        *lines, self._rest = (self._rest + self._file.read()).split("\n")
        for line in lines:
            self.add(line)

    def add(self, line):
        time, name, kind, *rest = line.split()
        if kind == "begins":
            self.requests[name] = Request(name, int(rest[0]), rest[1], float(time))
            return
        request = self.requests[name]
        request.ended, request.outcome = float(time), kind
        if kind == "answered":
            request.seen = tuple(rest)
        elif rest:
            request.code = rest[0]
        self.last_ended[request.node, request.trader] = request
        if request.was_served:
            self.last_served[request.node, request.trader] = request


class Checker:
    """The crash test's audit, and the order of commands in real time. `report` is the store's contents."""

    def __init__(self, requests, report):
        self.requests = list(requests)
        outcomes = (" ".join([each.name, str(each.trader), each.outcome, *each.seen]) for each in self.requests)
        self.audit = Audit(report, "\n".join(outcomes))

    def problems(self):
        late = [
            f"request {request.name} began after {earlier.name} was answered, but took effect before it"
            for request, earlier in self._out_of_order()
        ]
        return [*self.audit.problems(), *late]

    def _out_of_order(self):
        """Each answer that shows fewer events than one that its trader gave before the request began."""
        moments = collections.defaultdict(list)
        for request in self.requests:
            if request.outcome == "answered":
                moments[request.trader] += [(request.began, False, request), (request.ended, True, request)]
        for each in moments.values():
            latest, latest_place = None, 0
            for _, is_end, request in sorted(each, key=lambda moment: moment[:2]):
                place = int(request.seen[0])
                if is_end and place > latest_place:
                    latest, latest_place = request, place
                elif not is_end and place < latest_place + (request.command != "look"):
                    yield request, latest
