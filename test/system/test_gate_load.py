"""The benchmark's load tool: it passes the stock gate, and notices a server that changes a byte."""

import socket
import subprocess
import tempfile
import threading

from bench.programs import program
from support import node
from support.tree import ROOT

SERVICES = f"{ROOT}/test/bench/services/?.lua"


class GateLoadTest(node.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.tool = program("gate_load", cls.enterClassContext(tempfile.TemporaryDirectory()))

    def load(self, *arguments):
        return subprocess.run(
            [self.tool, *map(str, arguments)], capture_output=True, text=True, timeout=node.WAIT_TIMEOUT
        )

    def test_every_byte_comes_back_through_the_gate(self):
        port = node.free_port()
        settings = {"luaservice": SERVICES, "lua_path": SERVICES, "suite": "network", "workload": "gate_shared"}
        daemon = self.start_node(settings | {"port": port})
        daemon.wait_for_log("BENCH ready")
        for rate in (0, 2000):
            result = self.load(port, 300, 0.2, rate, daemon.pid)
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            names = result.stdout.split()[::2]
            self.assertEqual(names, ["connects", "round_trips", "p50_us", "p99_us", "connection_kb"])

    def test_a_changed_byte_fails_the_run(self):
        def garble(listener):
            with listener.accept()[0] as peer:
                packet = peer.recv(1024)
                peer.sendall(packet[:-1] + bytes([packet[-1] ^ 1]))

        with socket.create_server(("127.0.0.1", 0)) as listener:
            threading.Thread(target=garble, args=[listener], daemon=True).start()
            result = self.load(listener.getsockname()[1], 1, 0.2, 0)
        self.assertEqual((result.returncode, result.stderr), (1, "gate_load: an echo differs from its packet\n"))
