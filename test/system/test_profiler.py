"""The console's top, profile and folded."""

import re
import urllib.request

from support import console, node

WORK = """local skynet = require "skynet"
local command = {}
local function burn(rounds)
    for _ = 1, rounds do skynet.hpc() for _ = 1, 200 do end end
end
local function heavy() burn(970) end
local function light() burn(30) end
function command.mix() heavy() light() end
function command.nested() coroutine.wrap(heavy)() end
function command.in_c() return (("a"):rep(40):find(".-.-b")) end
function command.yielding() skynet.call(skynet.self(), "lua", "ignore", command.large) end
function command.deep(n) if n == 200 then heavy() else command.deep((n or 0) + 1) end end
function command.spin() skynet.error "spinning" while true do burn(10) end end
function command.block() skynet.error "blocked" os.execute "until rm release 2>/dev/null; do sleep 0.02; done" end
function command.odd() load("local f = ... f() f()", "=a;b\\n<i>")(heavy) end
function command.hooked()
    local events = { line = 0, call = 0, ["return"] = 0, count = 0 }
    debug.sethook(function(event) events[event] = events[event] + 1 end, "crl")
    burn(100)
    debug.sethook()
    local thread = coroutine.create(burn)
    debug.sethook(thread, function() events.count = events.count + 1 end, "", 1000000)
    coroutine.resume(thread, 12000)
    return events.line, events.call, events["return"], events.count
end
function command.repeats(name)
    running = skynet.fork(function() while not stopped do skynet.call(skynet.self(), "lua", name) end running = nil end)
end
function command.ignore() end
function command.loops()
    local function numeric() for _ = 1, 300000 do end end
    local function conditional() local n = 0 repeat n = n + 1 until n == 300000 return numeric() end
    conditional()
end
function command.naps() local nap = require "napping" interrupted = (interrupted or 0) + nap(3) end
function command.interrupted() return interrupted end
function command.stop() stopped = true while running do skynet.sleep(1) end end
function command.churn()
    running = skynet.fork(function() while not stopped do pcall(skynet.newservice, "brief") end running = nil end)
end
skynet.start(function()
    command.large = {}
    for i = 1, 20000 do command.large[i] = i end
    skynet.dispatch("lua", function(_, _, name, ...) skynet.retpack(command[name](...)) end)
end)
"""
BRIEF = """local skynet = require "skynet"
local function warm_up() for _ = 1, 20000 do skynet.hpc() end end
warm_up()
skynet.start(function() skynet.timeout(1, skynet.exit) end)
"""
ENOUGH = 40


class ProfilerTest(console.TestCase):
    def setUp(self):
        super().setUp()
        self.start({"thread": 3}, {"work.lua": WORK, "brief.lua": BRIEF})
        self.client = self.open()
        self.work = self.launch()

    def launch(self):
        address = self.ok(self.client, "start work").split()[0]
        self.addCleanup(self.ok, self.open(), f'call {address} "stop"')
        return address

    def tell(self, values, address=None):
        return self.ok(self.client, f"call {address or self.work} {values}")

    def stacks(self, name):
        """Samples by stack, from as many short profiles as it takes to have enough."""
        stacks = {}

        def add_profile():
            self.report = self.ok(self.client, f"profile {name} 0.25")
            for stack, samples in re.findall(r"(.+) (\d+)", self.ok(self.client, "folded")):
                stacks[stack] = stacks.get(stack, 0) + int(samples)
            return sum(stacks.values()) >= ENOUGH

        node.wait_for(add_profile, "enough samples")
        return stacks

    def share(self, stacks, pattern):
        return sum(samples for stack, samples in stacks.items() if re.search(pattern, stack)) / sum(stacks.values())

    def stacks_of_command(self, command):
        self.tell(f'"repeats", "{command}"')
        return self.stacks("work")

    def test_time_goes_to_the_functions_that_use_it(self):
        stacks = self.stacks_of_command("mix")
        self.assertEqual(self.share(stacks, "^work;"), 1)
        path = r"^work;function work.lua:\d+;command.mix work.lua:8;heavy work.lua:6;burn work.lua:3"
        self.assertGreater(self.share(stacks, path), 0.6)
        self.assertLess(self.share(stacks, "light work.lua:7"), 0.3)
        self.assertRegex(self.report, r"^work: \d+ samples in 0.25 s, about [\d.]+% of one worker\n")
        self.assertRegex(self.report, r"\n +[\d.]+% +[\d.]+%  burn work.lua:3\n")
        self.assertRegex(self.report, r"\nwork;.*;burn work.lua:3.* \d+")

    def test_a_coroutine_is_shown_under_its_resumer(self):
        path = r"command.nested work.lua:9;heavy work.lua:6"
        self.assertGreater(self.share(self.stacks_of_command("nested"), path), 0.5)

    def test_a_c_function_has_its_own_time(self):
        self.assertGreater(self.share(self.stacks_of_command("in_c"), r"in_c work.lua:10;string.find \[C\]$"), 0.5)

    def test_so_has_a_c_function_that_yields(self):
        stacks = self.stacks_of_command("yielding")
        self.assertGreater(self.share(stacks, r"yielding work.lua:11;skynet.call \[C\]$"), 0)  # packing
        self.assertGreater(self.share(stacks, r"^work;\(runtime\)$"), 0)  # unpacking

    def test_loops_without_calls_are_seen(self):
        stacks = self.stacks_of_command("loops")
        self.assertGreater(min(self.share(stacks, f" work.lua:{line}$") for line in (31, 32)), 0)

    def test_a_c_module_that_sleeps_is_seen_and_not_interrupted(self):
        self.assertGreater(self.share(self.stacks_of_command("naps"), r"command.naps work.lua:\d+;.*\[C\]$"), 0.5)
        self.assertEqual(self.tell('"interrupted"'), "1\t0\nn\t1")

    def test_a_deep_stack_keeps_its_innermost_frames(self):
        stacks = self.stacks_of_command("deep")
        self.assertGreater(self.share(stacks, r"^work;\(deeper\);(command.deep work.lua:12;){61,62}heavy"), 0.5)
        self.assertRegex(self.report, r"% +(100\.0|\d\d\.\d)%  command.deep")

    def test_a_name_cannot_forge_a_frame_or_a_line(self):
        self.assertGreater(self.share(self.stacks_of_command("odd"), r";\(file\) a\?b\?<i>:0;heavy"), 0.5)

    def test_a_name_or_an_address_selects_services_and_all_selects_every_one(self):
        other = self.launch()
        self.tell('"repeats", "mix"')
        self.tell('"repeats", "nested"', other)
        self.assertEqual(self.share(self.stacks(other), "command.mix"), 0)
        self.assertRegex(self.ok(self.client, "profile bank 0.05"), "^bank: 0 samples in 0.05 s")
        self.assertEqual(self.ok(self.client, "folded"), "")
        stacks = self.stacks("all")
        self.assertGreater(min(self.share(stacks, "command.mix"), self.share(stacks, "command.nested")), 0)

    def test_services_that_come_and_go_meanwhile_are_counted(self):
        self.assertRegex(self.ok(self.client, "profile brief 0.01"), "^brief: 0 samples")
        self.tell('"churn"')
        self.assertGreater(self.share(self.stacks("brief"), r"^brief;.*\(file\) brief.lua:0;warm_up brief.lua:2"), 0)

    def test_a_stuck_service_is_seen_and_can_still_be_interrupted(self):
        caller, profiling = self.open(), self.open()
        caller.send(f'call {self.work} "spin"')
        self.daemon.wait_for_log("spinning")
        self.assertGreater(self.share(self.stacks("work"), "command.spin work.lua:13"), 0.9)
        self.daemon.expect_log("signal 0")
        profiling.send("profile all 0.3")
        self.ok(self.client, f"signal {self.work}")
        self.assertIn("signal 0", self.answer(caller, "<CMD Error>"))
        self.answer(profiling)

    def test_a_call_that_outlasts_the_profile_is_counted(self):
        caller = self.open()
        caller.send(f'call {self.work} "block"')
        self.daemon.wait_for_log("blocked")
        self.assertEqual(list(self.stacks("work")), ["work;(still in C)"])
        self.daemon.write("release", "")
        self.answer(caller)

    def test_a_programs_own_hooks_get_their_events(self):
        undisturbed = self.tell('"hooked"')
        self.assertRegex(undisturbed, r"^1\t2\d{4}\n2\t\d{3}\n3\t\d{3}\n4\t2\n")
        profiling = self.open()
        profiling.send("profile all 0.5")
        for _ in range(10):
            self.assertEqual(self.tell('"hooked"'), undisturbed)
        self.answer(profiling)

    def test_one_profile_runs_at_a_time_and_ends_with_its_console(self):
        second = self.ok(self.client, "start debug_console 0").split()[0]
        port = self.daemon.wait_for_log(rf"\[{second}\].* Start debug console at 127\.0\.0\.1:(\d+)")[1]
        self.connect(int(port)).send("profile all 600")
        node.wait_for(lambda: "profiler.lua" in self.ok(self.client, f"task {second}"), "the profile to begin")
        self.assertEqual(self.error(self.client, "profile all 0.01"), "another profile is running")
        self.ok(self.client, f"kill {second}")

        def can_profile():
            self.client.send("profile all 0.01")
            while (line := self.client.receive()) not in ("<CMD OK>", "<CMD Error>"):
                pass
            return line == "<CMD OK>"

        node.wait_for(can_profile, "the profiler to be free")
        self.client.send("profile all 600")  # the node stops during it

    def test_bad_arguments_are_named(self):
        for line, cause in {
            "folded": "no profile has been taken",
            "profile work": "usage: profile NAME SECONDS",
            "profile wrok 1": "no service is named wrok: use a name from top, an address, or all",
            "profile .nobody 1": "there is no service .nobody",
            "profile work 0": "SECONDS must be from 0.01 to 600, not '0'",
            "profile work 1e999": "SECONDS must be from 0.01 to 600, not '1e999'",
            "top soon": "SECONDS must be from 0.5 to 600, not 'soon'",
        }.items():
            self.assertEqual(self.error(self.client, line), cause)

    def test_top_puts_the_busy_service_first(self):
        self.tell('"repeats", "mix"')
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}/top/0.5", timeout=node.WAIT_TIMEOUT) as response:
            text = response.read().decode()
        usage = r" +[\d.]+% +[1-9]\d* +\d+ +[\d.]+M  "
        self.assertRegex(text, r"worker load:( [\d.]+%){3}\n")
        self.assertRegex(text, rf"NAME \(SERVICES\)\n{usage}work \(1\)\n")
        self.assertRegex(text, rf"SERVICE\n{usage}{self.work} work\n")
