"""C memory by service, and memory's return to the system."""

import json
import re
import subprocess
import unittest
from pathlib import Path

from support.node import TestCase, lua_literal, wait_for
from support.programs import main, service
from support.tree import DAEMON, SANITIZE

MEGABYTE = 1 << 20


def resident(node):
    return int(re.search(r"VmRSS:\s+(\d+) kB", Path(f"/proc/{node.pid}/status").read_text())[1]) * 1024


@unittest.skipIf(SANITIZE, "a sanitizer replaces the allocator")
class MemoryTest(TestCase):
    def run_checks(self, body, files=None, **options):
        node = self.start_node(
            {}, main(f'local memory = require "skynet.memory" {body} skynet.shutdown()') | (files or {}), **options
        )
        self.assertEqual(node.wait(), 0)
        return node

    def test_info_shows_which_service_leaked(self):
        body = """
        local function run_to_end(...)
            local handle, token = skynet.launch(...), {}
            skynet.watch(handle, function() skynet.wakeup(token) end)
            skynet.kill(handle)
            skynet.wait(token)
            return handle
        end
        run_to_end("leaky", 1) -- loading a module is a cost of its own
        run_to_end("stages", "0 ok")
        local total, blocks = memory.total(), memory.block()
        local leaker, tidy = run_to_end("leaky", 3000000), run_to_end("stages", "0 ok")
        repeat skynet.sleep(1) until memory.info()[leaker] == 3000000 and not memory.info()[tidy]
        assert(memory.total() - total > 2900000 and blocks > 0)
        memory.dump()
        print(("leaker :%08x"):format(leaker))
        """
        node = self.run_checks(body)
        leaker = re.search(r"leaker (:\w+)", node.log())[1]
        self.assertIn(f"{leaker} -> 2929kb 704b", node.log())

    def test_current_counts_c_memory_and_not_the_lua_heap(self):
        self.run_checks("""
        local text = ("x"):rep(5000000)
        local before = memory.current()
        assert(before < #text)
        local message, size = skynet.pack(text)
        assert(memory.current() >= before + #text)
        skynet.trash(message, size)
        assert(memory.current() < before + 100000)
        """)

    def test_a_queued_message_holds_no_spare_room(self):
        self.run_checks("""
        skynet.dispatch("lua", function() end)
        for _, length in ipairs { 100, 300, 1000, 1030, 5000, 100000 } do
            local list = {}
            for i = 1, length // 5 do list[i] = 100000 + i end
            local text = ("x"):rep(length)
            for _, values in ipairs { { text }, { text, 1, "and more" }, { list } } do
                local size = #skynet.packstring(table.unpack(values))
                local before = memory.current()
                skynet.send(skynet.self(), "lua", table.unpack(values))
                local cost = memory.current() - before
                assert(cost >= size and cost <= size * 1.02, ("%d bytes cost %d"):format(size, cost))
            end
        end
        """)

    def test_jemalloc_figures(self):
        node = self.run_checks("""
        local before = memory.jestat()["stats.allocated"]
        local text = ("x"):rep(5000000)
        assert(memory.mallctl "stats.allocated" > before + #text / 2)
        assert(memory.mallctl "arenas.narenas" > 0 and memory.mallctl "background_thread" == 1)
        print(memory.mallctl "absent")
        print(memory.dumpheap())
        memory.dumpinfo "gmablxe"
        """)
        self.assertIn("0\tmallctl absent: no such name", node.log())
        self.assertIn("false\theap profiling is off", node.log())
        self.assertIn("Begin jemalloc statistics", node.log())
        self.assertNotIn("<jemalloc>", node.log(), "it refused an option")

    def test_mallctl_gives_each_setting_as_jemalloc_reports_it(self):
        node = self.run_checks('memory.dumpinfo "Jmablxeh"', env={"MALLOC_CONF": "prof:true"})
        report = json.JSONDecoder().raw_decode(node.log()[node.log().index('{"jemalloc"') :])[0]["jemalloc"]
        expected = {f"{group}.{key}": value for group in ("config", "opt") for key, value in report[group].items()}
        expected |= {"version": report["version"], "arena.0.dss": "secondary", "stats.arenas.0.dss": "secondary"}
        expected |= {"thread.prof.name": "", "opt.thp": "never"}
        checks = [
            f'check("{name}", {lua_literal(value if isinstance(value, str) else int(value))})'
            for name, value in expected.items()
            if not isinstance(value, dict)
            and name != "opt.hpa_dirty_mult"  # the report words this integer as a fraction
        ]
        body = """
        local function check(name, value)
            if memory.mallctl(name) ~= value then print("WRONG", name, memory.mallctl(name)) end
        end
        print(memory.mallctl "thread.allocatedp")
        print(memory.mallctl "prof.prefix") -- jemalloc would copy from a null pointer
        """
        log = self.run_checks(body + "\n".join(checks), env={"MALLOC_CONF": "prof:true"}).log()
        self.assertNotIn("WRONG", log)
        for name in ("thread.allocatedp", "prof.prefix"):
            self.assertIn(f"0\tmallctl {name}: only C code can use it", log)

    def test_no_block_can_reach_jemalloc_directly(self):
        def functions(path):
            lines = subprocess.check_output(["nm", "-D", "--defined-only", path], text=True).splitlines()
            return {name.partition("@")[0] for _, kind, name in map(str.split, lines) if kind == "T"}

        libraries = re.findall(r"=> (\S+)", subprocess.check_output(["ldd", DAEMON], text=True))
        position = next(index for index, path in enumerate(libraries) if "libjemalloc" in path)
        found_first = set().union(*map(functions, [DAEMON, *libraries[:position]]))
        needed = functions(libraries[position]) | {"free_sized", "free_aligned_sized"}
        controls = {"mallctl", "mallctlbymib", "mallctlnametomib", "malloc_stats_print"}
        self.assertEqual(needed - found_first, controls)

    def test_heap_profiles(self):
        body = "assert(not memory.profactive(true)) assert(memory.profactive()) assert(memory.dumpheap())"
        node = self.run_checks(body, env={"MALLOC_CONF": "prof:true,prof_active:false"})
        self.assertEqual(len(list(node.folder.glob("jeprof.*.heap"))), 1)

    def check_that_memory_returns(self, body, agent, least_growth):
        """The body logs "empty", waits for the file "grow", logs "full", and waits for the file "shrink"."""
        node = self.start_node({}, main(body) | {"agent.lua": service(agent)})
        node.wait_for_log("empty$")
        empty = resident(node)
        node.write("grow", "")
        node.wait_for_log("full$")
        growth = resident(node) - empty
        self.assertGreater(growth, least_growth)
        node.write("shrink", "")
        wait_for(lambda: resident(node) - empty < growth / 8, "the memory to return")

    def test_memory_returns_to_the_system_while_the_node_is_idle(self):
        body = """
        local function await(name) while not io.open(name) do skynet.sleep(1) end end
        skynet.error "empty"
        await "grow"
        local agents = {}
        for i = 1, 1000 do agents[i] = skynet.newservice "agent" end
        skynet.error "full"
        await "shrink"
        for _, agent in ipairs(agents) do skynet.send(agent, "lua") end
        """
        agent = 'DATA = {} for i = 1, 500 do DATA[i] = ("x"):rep(i) .. i end skynet.dispatch("lua", skynet.exit)'
        self.check_that_memory_returns(body, agent, 100 * MEGABYTE)

    def test_memory_returns_to_the_system_while_the_services_live_and_work(self):
        body = """
        local function await(name, agents)
            while not io.open(name) do
                for _, agent in ipairs(agents) do skynet.send(agent, "lua") end
                skynet.sleep(1)
            end
        end
        local agents = {}
        for i = 1, 10 do agents[i] = skynet.newservice "agent" end
        skynet.error "empty"
        await("grow", agents)
        local before = require("skynet.memory").mallctl "stats.allocated"
        for _, agent in ipairs(agents) do skynet.call(agent, "lua", 100000) end
        assert(require("skynet.memory").mallctl "stats.allocated" > before + 100e6)
        skynet.error "full"
        await("shrink", agents)
        for _, agent in ipairs(agents) do skynet.call(agent, "lua", 0) end
        await("never", agents)
        """
        agent = """skynet.dispatch("lua", function(_, _, count)
            if count then
                DATA = nil
                for i = 1, count do DATA = { id = i, rest = DATA } end
                collectgarbage()
                skynet.retpack()
            end
        end)"""
        self.check_that_memory_returns(body, agent, 90 * MEGABYTE)
