"""A post or a reminder whose command ends the whole process, or is running when something else ends it."""

import signal

from support.node import TestCase
from support.programs import service

AGENT = """
local agent = require "agent_manager.agent"
local skynet = require "skynet"
local state = agent.state { got = 0 }
local commands = {}

function commands.begin(kind)
    for id = 1, 3 do agent.post("players", id, "slow") end
    agent.post("players", "victim", "add")
    if kind == "post" then
        agent.post("players", "victim", "crash")
    else
        agent.remind("crash", skynet.time(), "crash")
    end
    agent.post("players", "victim", "add")
end

function commands.add() state.got = state.got + 1 end

-- An innocent post, which is still running at each crash unless it runs alone.
function commands.slow()
    skynet.sleep(20)
    commands.add()
end

function commands.crash()
    skynet.sleep(5)
    os.execute "kill -9 $PPID"
    skynet.wait()
end

function commands.wait()
    skynet.send(".main", "lua")
    if skynet.getenv "is_doomed" then skynet.wait() end
    commands.add()
end

function commands.wait_then_double(kind)
    for place, command in ipairs { "wait", "double" } do
        if kind == "post" then
            agent.post("players", 1, command)
        else
            agent.remind(command, skynet.time() + place / 100, command)
        end
    end
end

function commands.double() state.got = state.got * 2 end

function commands.look() return state.got end

agent.start { commands = commands }
"""

MAIN = """
local players = require("agent_manager").new { name = "players", service = "player", policy = "lru", durable = true }
local function store(...) return skynet.call(".agent_store", "lua", ...) end
if skynet.getenv "kind" then players:agent_call("sender", "begin", skynet.getenv "kind") end
while store("receivers", "players", nil, 1)[1] or store("schedule", "players", nil, 1)[1] do skynet.sleep(1) end
local got = {}
for _, id in ipairs { "1", "2", "3", "victim" } do
    got[#got + 1] = skynet.unpack(store("load", "players", id, false, 1).fields[skynet.packstring "got"])
end
for _, post in ipairs(store("failed", nil, 10)) do got[#got + 1] = select(2, skynet.unpack(post.body)) end
print("result", table.concat(got, " "))
skynet.shutdown()
"""

# A doomed node ends as soon as the post runs, and after a second in any case.
CRASH_LOOP = """
require "skynet.manager"
local function crash() if skynet.getenv "is_doomed" then os.execute "kill -9 $PPID" end end
skynet.register ".main"
skynet.dispatch("lua", crash)
if not skynet.getenv "kind" then skynet.timeout(100, crash) end
local players = require("agent_manager").new { name = "players", service = "player", policy = "lru", durable = true }
local function has(what) return skynet.call(".agent_store", "lua", what, "players", nil, 1)[1] end
skynet.fork(function()
    if skynet.getenv "kind" then players:agent_call(1, "wait_then_double", skynet.getenv "kind") end
    while has "receivers" or has "schedule" do skynet.sleep(1) end
    print("result", players:agent_call(1, "look"))
    skynet.shutdown()
end)
"""


class CrashingPost(TestCase):
    def check(self, kind):
        files = {"main.lua": service(MAIN), "player.lua": AGENT}
        first = self.start_node({"kind": kind}, files)
        self.assertEqual(first.wait(), -signal.SIGKILL)
        settings = {"agent_store": f"sqlite:{first.folder}/agents.db"}
        for _ in range(4):
            self.assertEqual(self.start_node(settings, files).wait(), -signal.SIGKILL)
        last = self.start_node(settings, files)
        last.expect_log("is set aside after 5 tries: the node ended while its command ran")
        self.assertEqual(last.wait(), 0)
        last.wait_for_log("result\t1 1 1 2 crash\n")

    def test_a_post_is_set_aside_after_five_crashes_and_no_other_is(self):
        self.check("post")

    def test_so_is_a_reminder(self):
        self.check("reminder")

    def check_crash_loop(self, kind):
        files = {"main.lua": service(CRASH_LOOP), "player.lua": AGENT}
        first = self.start_node({"kind": kind, "is_doomed": True}, files)
        self.assertEqual(first.wait(), -signal.SIGKILL)
        settings = {"agent_store": f"sqlite:{first.folder}/agents.db"}
        for _ in range(5):
            self.assertEqual(self.start_node(settings | {"is_doomed": True}, files).wait(), -signal.SIGKILL)
        last = self.start_node(settings, files)
        self.assertEqual(last.wait(), 0)
        last.wait_for_log("result\t2\n")

    def test_posts_keep_their_order_while_the_node_also_crashes_without_them(self):
        self.check_crash_loop("post")

    def test_so_do_reminders(self):
        self.check_crash_loop("reminder")
