"""Runs one workload once on one contender, and returns its figures by name."""

import contextlib
import dataclasses
import statistics
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from game_source import GAME_MODULES
from programs import program
from support import servers
from support.node import free_port, lua_literal

HERE = Path(__file__).resolve().parent
TIMEOUT = 300

# The workloads of each file services/SUITE_workloads.lua that are run by name.
SUITES = {
    "node": [
        "call",
        "call_pairs",
        "call_table",
        "fan_in",
        "ring",
        "timers",
        "wake",
        "queued",
        "idle",
        "agent",
        "player",
        "lua_churn",
        "cpu_bound",
    ],
    "fairness": ["backlog"],
    "network": ["tcp_echo", "gate_echo", "cluster_call"],
    "agent": ["agent_call", "agent_scaling", "agents_30k", "agents_300k", "agent_churn", "agent_rush"],
    "durable": ["on_sqlite", "on_mariadb", "unchanged", "large_state", "reminders", "durable_30k", "hotfix_5k"],
    "observer": ["scrape_30k", "profiler_cost"],
    "database": ["redis", "mysql"],
    "shared": ["shared_memory", "shared_read"],
}
# 15,000 connections through the gate, with an agent each or one for all.
CONNECTION_SERVERS = {"own_agent": "gate_echo", "one_agent": "gate_shared"}
# Each game's server and players. They send 3,000 requests a second in all, and are measured for 5 s.
GAMES = {"town": ("town", 1000), "town_10k": ("town", 10000), "arena": ("arena", 1000)}
BENCH_ACCOUNT = "CREATE DATABASE bench;\nCREATE USER bench@'127.0.0.1';\nGRANT ALL ON bench.* TO bench@'127.0.0.1';\n"


def read_figures(process, workload):
    figures = {}
    for line in process.stdout:
        tag, name, value = (line.rstrip("\n").split(" ", 2) + ["", ""])[:3]
        if tag != "BENCH":
            continue
        if name in ("done", "ready"):
            return figures
        if name == "failed":
            sys.exit(f"{workload} failed on {process.args[0]}: {value}")
        figures[name] = float(value)
    sys.exit(f"{workload} on {process.args[0]}: the daemon ended or hung before it reported")


@contextlib.contextmanager
def started(command, scratch, workload):
    """Starts a process, waits until it is done or ready, and yields its figures and its process id."""
    with subprocess.Popen(command, cwd=scratch, stdout=subprocess.PIPE, text=True) as process:
        deadline = threading.Timer(TIMEOUT, process.kill)
        deadline.start()
        try:
            yield read_figures(process, workload), process.pid
        finally:
            deadline.cancel()
            process.kill()
            (scratch / "log").unlink(missing_ok=True)


def run_load(tool, scratch, arguments, workload, names):
    """Runs a load tool, and returns these of its figures, each under the workload's name."""
    output = subprocess.check_output([program(tool, scratch), *map(str, arguments)], cwd=scratch, text=True)
    figures = dict(map(str.split, output.splitlines()))
    return {f"{workload}_{name}": float(figures[name]) for name in names}


@dataclasses.dataclass(frozen=True)
class Skynet:
    """A built tree, ours or the original skynet's, and how to run it."""

    tree: Path
    scratch: Path
    threads: int = 2
    scale: float = 1
    profile: bool = True

    def write_config(self, suite, workload, port, extra):
        tree, services = self.tree, f"{HERE}/services/?.lua"
        settings = {
            "thread": self.threads,
            "harbor": 0,
            "profile": self.profile,
            "logger": f"{self.scratch}/log",
            "luaservice": f"{services};{self.scratch}/?.lua;{tree}/service/?.lua",
            "lualoader": f"{tree}/lualib/loader.lua",
            "lua_path": f"{services};{self.scratch}/?.lua;{tree}/lualib/?.lua;{tree}/lualib/?/init.lua",
            "lua_cpath": f"{tree}/luaclib/?.so",
            "cpath": f"{tree}/cservice/?.so",
            "suite": suite,
            "workload": workload,
            "scale": self.scale,
            "port": port,
            "game_modules": GAME_MODULES,
            **extra,
        }
        if suite == "observer":
            settings["observer"] = f"127.0.0.1:{port}"
        config = self.scratch / f"{workload}.config"
        config.write_text("".join(f"{key} = {lua_literal(value)}\n" for key, value in settings.items()))
        return config

    def daemon(self, suite, workload, port, **settings):
        command = [self.tree / "skynet", self.write_config(suite, workload, port, settings)]
        return started(command, self.scratch, workload)

    def hold_connections(self, workload):
        port = free_port()
        with self.daemon("network", CONNECTION_SERVERS[workload], port) as (_, pid):
            arguments = (port, int(15000 * self.scale), 5, 10000, pid)
            return run_load("gate_load", self.scratch, arguments, workload, ("connection_kb", "p50_us", "p99_us"))

    def play(self, workload, port, pid, names):
        game, players = GAMES[workload]
        arguments = (port, pid, int(players * self.scale), 3000 * self.scale, 5)
        return run_load(f"{game}_load", self.scratch, arguments, workload, names)

    def host_game(self, workload):
        port, cjson = free_port(), self.scratch / "cjson.so"
        if not cjson.exists():  # the original has none of its own
            cjson.symlink_to(HERE.parents[1] / "luaclib/system_cjson.so")
        lua_cpath = f"{self.tree}/luaclib/?.so;{self.scratch}/?.so"
        with self.daemon("game", GAMES[workload][0], port, lua_cpath=lua_cpath) as (_, pid):
            return self.play(workload, port, pid, ("cpu_us", "p99_us", "kb"))

    def use_database(self, workload):
        with contextlib.closing(
            servers.Redis() if workload == "redis" else servers.MariaDB(setup=BENCH_ACCOUNT)
        ) as server:
            server.start()
            with self.daemon("database", workload, server.port) as (figures, _):
                return figures

    def on_store(self, workload, url, **settings):
        with self.daemon("durable", workload, 0, agent_store=url, **settings) as (figures, _):
            return figures

    def start_with_reminders(self, folder):
        """Compares starts on a store with a thousand pending reminders and on one with a million."""
        urls = {count: f"sqlite:{folder}/{count}.db" for count in (1000, int(1000000 * self.scale))}
        for count, url in urls.items():
            self.on_store("store_reminders", url, count=count)
        starts = [[self.on_store("reminders", url) for url in urls.values()] for _ in range(9)]
        figures = {}
        for name in starts[0][0]:
            few, many = (statistics.median(start[name] for start in column) for column in zip(*starts, strict=True))
            figures |= {f"reminders_1k_{name}": few, f"reminders_1m_{name}": many}
            figures[f"reminders_{name.partition('_')[0]}_ratio"] = many / few
        return figures

    def use_store(self, workload):
        program("sqlite_loop", self.scratch)
        if workload == "on_mariadb":
            with contextlib.closing(servers.MariaDB(setup=BENCH_ACCOUNT)) as server:
                server.start()
                return self.on_store(workload, f"mysql://bench@127.0.0.1:{server.port}/bench")
        with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
            if workload == "reminders":
                return self.start_with_reminders(folder)
            return self.on_store(workload, f"sqlite:{folder}/agents.db")

    def measure(self, workload):
        if workload in GAMES:
            return self.host_game(workload)
        if workload in SUITES["durable"]:
            return self.use_store(workload)
        if workload in SUITES["database"]:
            return self.use_database(workload)
        if workload in CONNECTION_SERVERS:
            return self.hold_connections(workload)
        suite = next(name for name, workloads in SUITES.items() if workload in workloads)
        port = free_port()
        server = self.daemon(suite, "cluster_server", port) if workload == "cluster_call" else contextlib.nullcontext()
        with server, self.daemon(suite, workload, port) as (figures, _):
            if workload.endswith("_echo"):
                command = [program("echo_load", self.scratch), str(port), "256", "2"]
                return {workload: float(subprocess.check_output(command))}
            return figures


@dataclasses.dataclass(frozen=True)
class Floor:
    """A bare C server that makes the town game's reads and writes."""

    skynet: Skynet

    def measure(self, workload):
        if GAMES[workload][0] != "town":
            return {}
        port, scratch = free_port(), self.skynet.scratch
        with self.skynet.daemon("game", "town", free_port()):
            pass  # it has written the packets that the floor sends
        with started([program("town_floor", scratch), str(port)], scratch, workload) as (_, pid):
            return self.skynet.play(workload, port, pid, ("cpu_us", "p99_us"))


@dataclasses.dataclass(frozen=True)
class Erlang:
    """gen_server:call, the fastest peer that we know of."""

    scratch: Path
    threads: int = 2
    scale: float = 1

    def measure(self, workload):
        if workload != "call":
            return {}
        subprocess.run(["erlc", "-o", self.scratch, HERE / "call.erl"], check=True)
        count = str(int(400000 * self.scale))
        command = ["erl", "+S", str(self.threads), "-noshell", "-pa", self.scratch, "-s", "call", "main", count]
        return {"call": float(subprocess.check_output(command, cwd=self.scratch, timeout=TIMEOUT))}
