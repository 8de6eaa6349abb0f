"""The benchmark's games, played briefly: their load tools pass them, and the floor sends what the town sends."""

import subprocess
import tempfile
from pathlib import Path

from bench.game_source import GAME_MODULES, write_game
from bench.programs import program
from support import node
from support.tree import ROOT

SERVICES = f"{ROOT}/test/bench/services/?.lua"
# The rate is low enough for a busy machine, and each player goes through its twenty requests once.
PLAYERS, RATE, SECONDS = 10, 100, 2


class GameLoadTest(node.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        write_game(cls.folder)

    def start_game(self, name, files=None):
        port, paths = node.free_port(), f"./?.lua;{SERVICES};{self.folder}/?.lua"
        settings = {"luaservice": paths, "lua_path": paths, "suite": "game", "workload": name, "port": port}
        daemon = self.start_node(settings | {"game_modules": GAME_MODULES}, files)
        daemon.wait_for_log("BENCH ready")
        return daemon, port

    def load(self, name, folder, port, pid):
        command = [program(f"{name}_load", self.folder), *map(str, (port, pid, PLAYERS, RATE, SECONDS))]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=node.WAIT_TIMEOUT)

    def figures(self, *arguments):
        result = self.load(*arguments)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        figures = {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}
        self.assertEqual(list(figures), ["cpu_us", "p99_us", "kb", "packets", "bytes"])
        return figures

    def test_the_floor_sends_as_much_as_the_town(self):
        daemon, port = self.start_game("town")
        town = self.figures("town", daemon.folder, port, daemon.pid)
        port = node.free_port()
        command = [program("town_floor", self.folder), str(port)]
        with subprocess.Popen(command, cwd=daemon.folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                self.assertEqual(server.stdout.readline(), "BENCH ready\n")
                floor = self.figures("town", daemon.folder, port, server.pid)
            finally:
                server.kill()
        for name in ("packets", "bytes"):
            self.assertAlmostEqual(floor[name] / town[name], 1, delta=0.25, msg=name)

    def test_the_arena_answers_every_request(self):
        daemon, port = self.start_game("arena")
        self.figures("arena", daemon.folder, port, daemon.pid)

    def test_a_wrong_position_fails_the_run(self):
        room = (ROOT / "test/bench/services/arena_room.lua").read_text()
        daemon, port = self.start_game("arena", {"arena_room.lua": room.replace("+ args.dx", "- args.dx")})
        result = self.load("arena", daemon.folder, port, daemon.pid)
        self.assertEqual((result.returncode, result.stderr), (1, "arena_load: a wrong reply to request 0\n"))
