-- agent_manager's functions: what they return, and what they refuse.
local agent_manager = require "agent_manager"
local agents = require "support.agents"
local skynet = require "skynet.manager"
local testing = require "support.testing"

local case, equal, raises = agents.case, testing.equal, testing.raises

case("a call carries its values both ways, cold and warm", function()
	local manager = agents.manager { policy = "lru" }
	local large = ("x"):rep(100000)
	for _ = 1, 2 do
		equal(table.pack(manager:agent_call(1, "echo", nil, false, { large }, nil)), { n = 4, nil, false, { large } })
		equal(select("#", manager:agent_call(1, "echo")), 0)
		equal(manager:agent_call(2, "answer_later", "later"), "later")
	end
	local stats = manager:stats()
	equal({ stats.live, stats.loads, stats.hits, stats.frozen, stats.evictions, stats.dropped }, { 2, 2, 4, 0, 0, 0 })
end)

case("a call raises with the cause, and the agent serves on and can stop", function()
	testing.expect_log "no gold"
	testing.expect_log "unknown command"
	local manager = agents.manager {}
	raises("no gold", manager.agent_call, manager, 1, "raise", "no gold")
	raises("unknown command 'fly'", manager.agent_call, manager, 1, "fly")
	equal(manager:agent_call(1, "add", 1), 1)
	equal({ manager:destroy_agent(1) }, { true })
end)

case("ids keep their type and their bytes", function()
	local manager = agents.manager { args = { "zone", 7 } }
	local ids =
		{ "a b", 1, "3", "03", "3.0", "0x3", " 3", "-0", "", "-", "\0\n", math.mininteger, ("long"):rep(5000), "名" }
	for _, id in ipairs(ids) do
		equal(manager:agent_call(id, "identify"), id)
	end
	equal(math.type((manager:agent_call(2.0, "identify"))), "integer")
	equal(manager:stats().live, #ids + 1)
	equal(select(3, manager:agent_call(1, "identify")), { "1", "zone", "7" })
end)

case("a loaded agent is found by an id of any size", function()
	local manager = agents.manager {}
	local ids =
		{ 0, 255, 256, 65535, 65536, -1, 0xffffffff, math.maxinteger, "", "-1x", ("a"):rep(40), ("b"):rep(70000) }
	for _ = 1, 2 do
		for _, id in ipairs(ids) do
			equal(manager:agent_call(id, "identify"), id)
		end
	end
	equal({ manager:stats().loads, manager:stats().hits }, { #ids, #ids })
end)

case('7 and "7" are one agent, which gets the id that loaded it', function()
	local manager = agents.manager { policy = "freeze" }
	for first, second in pairs { [7] = "7", ["-8"] = -8 } do
		local address, token = manager:get_or_load_agent(first)
		equal({ manager:agent_call(first, "add", 1), manager:agent_call(second, "add", 1) }, { 1, 2 })
		equal(manager:multi_load_agent { first, second }, { [first] = address, [second] = address })
		manager:broadcast_agent({ first, second }, "add", 1)
		equal({ manager:agent_call(second, "add", 0), manager:ids() }, { 3, { first } })
		equal({ manager:agent_freeze(second, token), manager:agent_freeze(second) }, { false, true })
		assert(manager:destroy_agent(second))
		equal(manager:agent_call(second, "identify"), second)
		assert(manager:destroy_agent(first))
	end
end)

case("log in, peek and destroy", function()
	local manager = agents.manager {}
	equal({ manager:destroy_agent(1) }, { true })
	equal({ manager:peek(1) }, {})
	equal(agents.history(1), "")
	local loading, saving = agents.gate("load", 1), agents.gate("save", 1)
	local login = agents.begin(manager.get_or_load_agent, manager, 1)
	equal(manager:peek(1), "loading")
	loading.open()
	local _, address, token = table.unpack(login())
	equal({ manager:peek(1) }, { "active", address })
	equal(skynet.call(address, "lua", "add", 2), 2)
	local again, later_token = manager:get_or_load_agent(1)
	assert(again == address and later_token ~= token)
	local destroy = agents.begin(manager.destroy_agent, manager, 1)
	saving.reached()
	equal({ manager:peek(1) }, { "stopping", address })
	saving.open()
	equal(destroy(), { true, true })
	raises("invalid address", skynet.call, address, "lua", "add", 0)
	equal({ agents.history(1), agents.stored[1] }, { "load save:destroy stop:destroy", 2 })
end)

case("a manager outlives its maker, and opens from anywhere", function()
	local source =
		'skynet.start(function() require("agent_manager").new { service = "counting_agent" } skynet.exit() end)'
	skynet.newservice(require "support.scripted"("maker", source))
	equal(agent_manager.open("counting_agent"):agent_call(1, "add", 3), 3)
	raises("no agent manager nobody", agent_manager.open, "nobody")
end)

case("a send never yields", function()
	local manager = agents.manager {}
	string.gsub("x", ".", function() -- nothing can yield across gsub
		manager:agent_send(1, "add", 4)
	end)
	equal(manager:agent_call(1, "add", 0), 4)
end)

case("a broadcast reaches loaded, unfrozen agents, once each", function()
	local manager = agents.manager { policy = "freeze" }
	manager:multi_load_agent { 1, 2, 3 }
	manager:agent_freeze(3)
	manager:broadcast_agent(nil, "add", 1)
	manager:broadcast_agent({ 2, 3, 4, 2 }, "add", 10)
	manager:broadcast_agent({}, "add", 100)
	equal(manager:peek(4), nil)
	for id, want in ipairs { 1, 11, 0 } do
		equal(manager:agent_call(id, "add", 0), want)
	end
end)

case("broadcast_all also reaches frozen and loading agents, and ids lists the loaded", function()
	local manager, loading = agents.manager { policy = "freeze" }, agents.gate("load", 3)
	manager:multi_load_agent { 1, 2 }
	manager:agent_freeze(2)
	manager:agent_send(3, "add", 0)
	loading.reached()
	manager:broadcast_all("add", 5)
	local loaded = manager:ids()
	table.sort(loaded)
	equal(loaded, { 1, 2 })
	loading.open()
	for id = 1, 3 do
		equal(manager:agent_call(id, "add", 0), 5)
	end
	equal(manager:peek(2), "frozen")
end)

case("the multi functions answer by id", function()
	local manager = agents.manager { policy = "batch" }
	agents.break_down("load", "bad")
	local addresses, errors = manager:multi_load_agent { 1, "bad", "two", 1 }
	equal(addresses, { select(2, manager:peek(1)), two = select(2, manager:peek "two") })
	agents.failed("disk full", next(errors, "bad"), errors.bad)
	local mend = agents.break_down("save", "two")
	local all_gone, causes = manager:multi_destroy_agent { 1, "two", "absent" }
	agents.failed("disk full", all_gone or next(causes, "two"), causes.two)
	mend()
	equal({ manager:multi_destroy_agent { "two" } }, { true })
	equal({ manager:multi_load_agent {} }, { {}, {} })
	equal({ manager:multi_destroy_agent {} }, { true })
end)

case("a multi function takes more ids than may wait", function()
	local manager, ids = agents.manager { max_waiting_total = 4 }, {}
	for id = 1, 50 do
		ids[id] = id
	end
	equal(#manager:multi_load_agent(ids), 50)
	equal({ manager:multi_destroy_agent(ids) }, { true })
end)

case("an agent freezes and destroys itself", function()
	local manager = agents.manager { policy = "freeze" }
	manager:get_or_load_agent(1)
	equal(manager:agent_call(1, "through", manager.name, "agent_freeze", 1), true)
	agents.await_history(1, "load freeze save:freeze")
	equal(manager:agent_call(1, "through", manager.name, "agent_call", 1, "add", 5), 5)
	equal(manager:agent_call(1, "through", manager.name, "destroy_agent", 1), true)
	agents.await_state(manager, 1, nil)
	equal({ agents.history(1), agents.stored[1] }, { "load freeze save:freeze save:destroy stop:destroy", 5 })
end)

case("bad arguments raise at the caller", function()
	local manager = agents.manager { policy = "freeze" }
	local by_id = "get_or_load_agent agent_call agent_send agent_freeze destroy_agent peek check_agent_expire"
	for method in by_id:gmatch "%S+" do
		for _, id in ipairs { 1.5, true, {}, 0 / 0 } do
			raises("an integer or a string", manager[method], manager, id, method:find "call$" or method:find "send")
		end
	end
	raises("not nil", manager.agent_call, manager, nil, "add")
	for _, method in ipairs { "multi_load_agent", "multi_destroy_agent", "broadcast_agent" } do
		for _, ids in ipairs { 1, false, { [7] = true }, { 1, nil, 3 } } do
			raises("a list of ids", manager[method], manager, ids, "add")
		end
		raises("an integer or a string", manager[method], manager, { 1, {} }, "add")
	end
	raises("a command's name", manager.agent_call, manager, 1)
	raises("a command's name", manager.agent_send, manager, 1, false)
	raises("a command's name", manager.broadcast_agent, manager)
	raises("a command's name", manager.broadcast_all, manager)
	raises("a command's name", manager.try_call, manager, 1, 1)
	raises("a time limit", manager.try_call, manager, "1", 1, "add")
	raises("an integer or a string", manager.try_call, manager, 1, {}, "add")
	raises("function", manager.try_call, manager, 1, 1, "add", print)
	raises("no option 'onwer'", manager.get_or_load_agent, manager, 1, { onwer = 1 })
	raises("an owner is the address", manager.get_or_load_agent, manager, 1, { owner = ".nobody" })
	raises("options are a table", manager.get_or_load_agent, manager, 1, 5)
	raises("a token", manager.agent_freeze, manager, 1, "12")
	equal(manager:stats().loads, 0)
	agents.failed("no `grace`", agents.manager({}):agent_freeze(1))
end)

case("a wrong option raises at new, by name", function()
	local wrong = {
		capcity = 10,
		capacity = 0,
		idle = -1,
		grace = "3",
		wait_timeout = 0,
		drain_timeout = 31,
		save_interval = 0 / 0,
		policy = "fifo",
		name = "two words",
		service = "no_such_file",
		args = { "a b" },
		stage = 1.5,
		max_waiting = false,
	}
	for option, value in pairs(wrong) do
		local options = { name = "wrong", service = "counting_agent", policy = "lru", [option] = value }
		raises(("option '%s'"):format(option), agent_manager.new, options)
	end
	raises("'service' is missing", agent_manager.new, { name = "wrong" })
	raises("must be a table", agent_manager.new)
	raises("option 'idle'", agents.manager, { policy = "resident", idle = 1 })
	agents.manager { name = "wrong" }
	raises("'wrong' is in use", agents.manager, { name = "wrong" })
end)

case("agent.start names a wrong field", function()
	local start = require("agent_manager.agent").start
	raises("has no 'on_sav'", start, { on_sav = print })
	raises("'commands' must be a table", start, { commands = print })
	raises("needs a table", start)
end)

case("an agent's file that is injected is refused, and changes nothing", function()
	local manager = agents.manager {}
	local address = manager:get_or_load_agent(1)
	manager:agent_call(1, "add", 500)
	local file <close> = assert(io.open(skynet.getenv "test_root" .. "/test/lua/services/counting_agent.lua"))
	local source = file:read "a"
	for _, target in ipairs { address, skynet.self() } do
		local ok, output = skynet.call(target, "debug", "RUN", source)
		equal(ok, false)
		raises("only once, while the service starts", error, output)
	end
	equal(manager:agent_call(1, "add", 1), 501)
	equal({ manager:destroy_agent(1), agents.stored[1] }, { true, 501 })
end)

testing.run()
