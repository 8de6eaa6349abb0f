"""Starts a node with a debug console and a service to look at, and talks to that console."""

from support import node

MAIN = """
local skynet = require "skynet.manager"
skynet.start(function()
    skynet.name(".bank", skynet.newservice "bank")
    skynet.newservice("debug_console", 0)
end)
"""

# The debugger's tests know these lines by number.
BANK = """local skynet = require "skynet"
local accounts, command = { ann = 5 }, {}
local function fee(amount)
    local share = amount // 10
    return share
end
function command.pay(name, amount)
    local cost = amount + fee(amount)
    skynet.sleep(0)
    accounts[name] = accounts[name] + cost
    return accounts[name]
end
function command.echo(...) return ... end
function command.hang() skynet.wait() end
function command.spin() skynet.error "spinning" while true do skynet.hpc() end end
function command.fail() error "overdrawn" end
function command.mixed()
    local list = { 2, 1 } table.sort(list, function(a, b)
        return a < b end)
    skynet.fork(function()
        accounts.forked = 1 end)
    return list[1] + coroutine.wrap(function()
        return 10 end)()
end
skynet.start(function()
    skynet.info_func(function(key) return key and accounts[key] or { accounts = accounts } end)
    skynet.dispatch("lua", function(_, _, name, ...) skynet.retpack(command[name](...)) end)
end)
"""

WELCOME = "Welcome to skynet console"


class TestCase(node.TestCase):
    def start(self, settings=None, files=None):
        self.daemon = self.start_node(settings, {"main.lua": MAIN, "bank.lua": BANK} | (files or {}))
        self.port = int(self.daemon.wait_for_log(r"Start debug console at 127\.0\.0\.1:(\d+)")[1])

    def open(self):
        client = self.connect(self.port)
        client.send("")
        self.assertEqual(client.receive(), WELCOME)
        return client

    def answer(self, client, verdict="<CMD OK>"):
        lines = []
        while (line := client.receive()) not in ("<CMD OK>", "<CMD Error>", None):
            lines.append(line)
        self.assertEqual(line, verdict, lines)
        return "\n".join(lines)

    def ok(self, client, line):
        client.send(line)
        return self.answer(client)

    def error(self, client, line):
        client.send(line)
        return self.answer(client, "<CMD Error>")
