-- The agent's half of posts and reminders: making them, and running each exactly once.
local durable = require "support.durable"
local skynet = require "skynet"
local testing = require "support.testing"

local case, each_policy, equal = durable.case, durable.case_for_each_policy, testing.equal
local await_bag, store = durable.await_bag, durable.store

local function numbers(count)
	local list = {}
	for number = 1, count do
		list[number] = number
	end
	return list
end

each_policy("posts run once and in order, also across loads of the sender", {}, function(manager)
	local text = "local name, from = ...; for n = from, from + 124 do agent.post(open(name), '2', 'put', n) end"
	manager:agent_call(1, "run", text, manager.name, 1)
	assert(manager:destroy_agent(1) and manager:get_or_load_agent(1))
	manager:agent_call(1, "run", text, manager.name, 126)
	await_bag(manager, 2, numbers(250))
	equal(store("inbox", manager.name, "2", 0, 10).posts, {})
end)

each_policy("a reminder is never early; its name replaces it, and forget cancels it", {}, function(manager)
	local text = [[
		local due = skynet.time() + 0.1
		agent.remind("a", due - 0.05, "put", "replaced")
		agent.remind("a", due, "run", "table.insert(state.bag, skynet.time() >= ...)", due)
		agent.remind("b", due - 0.05, "put", "forgotten")
		agent.forget "b"]]
	manager:agent_call(1, "run", text)
	await_bag(manager, 1, { true })
	equal(store("schedule", manager.name, nil, 10), {})
end)

case("a reminder that was read, and then replaced or forgotten, does not run", function()
	local manager = durable.manager()
	manager:agent_call(
		1,
		"run",
		[[agent.remind("first", 1, "run", "agent.forget 'second'; agent.remind('third', 3, 'put', 'new')")
		agent.remind("second", 2, "put", "forgotten")
		agent.remind("third", 3, "put", "old")]]
	)
	await_bag(manager, 1, { "new" })
	equal(store("schedule", manager.name, nil, 10), {})
end)

case("a reminder can set itself again, and a posted command can answer like a send", function()
	local manager = durable.manager()
	local text = [[table.insert(state.bag, #state.bag + 1); skynet.retpack "to nobody"
		if #state.bag < 3 then agent.remind("again", 0, "run", ..., ...) end]]
	manager:post(1, "run", text, text)
	await_bag(manager, 1, { 1, 2, 3 })
end)

case("what keeps raising is set aside after five tries, and holds up only later posts", function()
	local manager = durable.manager()
	testing.expect_log "a post is set aside after 5 tries.*cannot call skynet.exit"
	testing.expect_log 'the reminder "bad" is set aside after 5 tries.*poison'
	local poison = "state.gold = 1; pass(...); if ... == 'post' then skynet.exit() end; error 'poison'"
	local text = [[local name, poison = ...
		agent.post(name, 1, "run", poison, "post")
		agent.post(name, 1, "run", "assert(skynet.time() > ...); table.insert(state.bag, 'post')", skynet.time() + 2)
		agent.remind("bad", 0, "run", poison, "reminder")]]
	manager:agent_call(1, "run", text, manager.name, poison)
	durable.reach "post"
	manager:agent_call(1, "run", "table.insert(state.bag, 'command'); agent.remind('good', 0, 'put', 'reminder')")
	await_bag(manager, 1, { "command", "reminder", "post" })
	testing.wait_for(function()
		return #store("failed", nil, 10) == 2
	end)
	equal({ durable.passes "post", durable.passes "reminder", durable.stored(manager, 1).gold }, { 5, 5, 0 })
	equal(store("inbox", manager.name, "1", math.maxinteger >> 12, 10), { posts = {}, reminders = {} })
end)

local function failed_posts(manager, count)
	return testing.wait_for(function()
		local own = {}
		for _, post in ipairs(store("failed", nil, 100)) do
			own[#own + 1] = post.manager == manager.name and post or nil
		end
		return #own == count and own
	end)
end

case("a post that is set aside keeps a cause that people can read", function()
	testing.expect_log 'set aside after 5 tries: {reason = "bag full"}'
	testing.expect_log "set aside after 5 tries: 金"
	local manager = durable.manager()
	manager:post(1, "run", "error { reason = 'bag full' }")
	manager:post(2, "run", "error(('金'):rep(400), 0)")
	local posts = failed_posts(manager, 2)
	equal({ posts[1].error, posts[2].error }, { '{reason = "bag full"}', ("金"):rep(333) })
end)

case("a post that kills its agent, or never returns, is set aside too", function()
	testing.expect_log "set aside after 5 tries: the agent died"
	testing.expect_log "set aside after 5 tries: its command did not return within 0.5 s"
	testing.expect_log "KILL"
	testing.expect_log "died"
	local killed, stuck = durable.manager(), durable.manager { wait_timeout = 0.5 }
	local text = [[local name, poison = ...
		agent.post(name, 2, "put", "before")
		agent.post(name, 2, "run", poison)
		agent.post(name, 2, "put", "after")]]
	killed:agent_call(
		1,
		"run",
		text,
		killed.name,
		"pass 'kill'; require('skynet.manager').kill(skynet.self()); skynet.wait()"
	)
	stuck:agent_send(1, "run", text, stuck.name, "state.gold = 1; pass 'wait'; skynet.wait()")
	for _, manager in ipairs { killed, stuck } do
		assert(select(3, skynet.unpack(failed_posts(manager, 1)[1].body)):find "pass")
		testing.wait_for(function()
			return #durable.stored(manager, 2).bag == 2
		end)
		equal(durable.stored(manager, 2), { gold = 0, bag = { "before", "after" } })
	end
	equal({ durable.passes "kill", durable.passes "wait" }, { 5, 5 })
end)

case("so is a post that leaves its agent with no memory", function()
	testing.expect_log "memory"
	testing.expect_log "died"
	local manager = durable.manager()
	durable.begin_with("full", "skynet.memlimit(1 << 20); state = agent.state { bag = {} }")
	manager:post("full", "run", "while true do ballast = { ballast } end")
	manager:post("full", "put", "after")
	failed_posts(manager, 1)
	testing.wait_for(function()
		return durable.stored(manager, "full").bag
	end)
	equal(manager:agent_call("full", "get").bag, { "after" })
end)

case("an agent with too little memory to read two posts is replaced, and the new one takes them", function()
	testing.expect_log "not enough memory"
	testing.expect_log "died"
	local manager = durable.manager()
	durable.begin_with("tight", "skynet.memlimit(1 << 20); state = agent.state { bag = {} }")
	manager:post("tight", "put", 1) -- loads the code that a delivery needs
	await_bag(manager, "tight", { 1 })
	-- This leaves room to begin a delivery, but not for two posts of 8,000 bytes.
	local fill = [[collectgarbage()
		for size = 18, 6, -1 do
			while (1 << 20) - collectgarbage "count" * 1024 > 10000 + (2 << size) do
				ballast = { ballast, (" "):rep(1 << size) }
				collectgarbage()
			end
		end]]
	manager:agent_call("tight", "run", fill)
	local text =
		[[for n = 2, 3 do agent.post(..., "tight", "run", "table.insert(state.bag, (...))", n, ("x"):rep(8000)) end]]
	manager:agent_call(1, "run", text, manager.name)
	testing.wait_for(function()
		return #durable.stored(manager, "tight").bag == 3
	end)
	equal({ manager:agent_call("tight", "run", "return state.bag, ballast") }, { { 1, 2, 3 } })
end)

case("posts that do not fit in the agent's memory together are read a few at a time", function()
	local manager = durable.manager()
	durable.begin_with("small", "skynet.memlimit(1 << 20); state = agent.state { bag = {} }")
	local text = [[local name, first, last, size = ...
		for n = first, last do agent.post(name, "small", "run", "table.insert(state.bag, (...))", n, ("x"):rep(size)) end]]
	manager:agent_call(1, "run", text, manager.name, 1, 12, 2e5)
	manager:agent_call(1, "run", text, manager.name, 13, 150, 8000)
	await_bag(manager, "small", numbers(150))
end)

case("a post or reminder that is larger than its agent's memory is set aside whole", function()
	testing.expect_log "a post is set aside after 5 tries: it is too large for its agent"
	testing.expect_log 'the reminder "big" is set aside after 5 tries: it is too large for its agent'
	local manager, big = durable.manager(), ("x"):rep(3e6)
	manager:agent_call(
		"7",
		"run",
		"local big = ...; function behaviour.on_stop() agent.remind('big', 0, 'put', big) end",
		big
	)
	durable.begin_with("7", "skynet.memlimit(1 << 20); state = agent.state { bag = {} }")
	assert(manager:destroy_agent "7")
	manager:post("7", "put", big)
	manager:post("7", "put", "after")
	for _, post in ipairs(failed_posts(manager, 2)) do
		equal({ skynet.unpack(store("body", manager.name, "7", post.key, nil, true)) }, { "7", "put", big })
	end
	await_bag(manager, "7", { "after" })
	equal(manager:ids(), { "7" })
	equal(store("inbox", manager.name, "7", math.maxinteger >> 12, 10), { posts = {}, reminders = {} })
end)

case("an ordinary delivery makes one commit", function()
	local manager = durable.manager()
	manager:post(1, "put", "a")
	await_bag(manager, 1, { "a" })
	assert(manager:destroy_agent(1))
	equal(store("load", manager.name, "1", false, 1).version.number, 1)
end)

case("posts that were undone are not overtaken by the rest of their delivery", function()
	local manager = durable.manager { wait_timeout = 1 }
	testing.expect_log "took back"
	local open_first, open_third = durable.close "1", durable.close "3"
	local text =
		[[for n = 1, 5 do agent.post(..., 2, "run", "pass(tostring(...)); table.insert(state.bag, ...)", n) end]]
	manager:agent_call(1, "run", text, manager.name)
	durable.reach "1"
	store("simulate", "down")
	open_first()
	durable.reach "3"
	local probe = durable.begin(manager, 2, "get")
	probe.result()
	testing.wait_for(function()
		return durable.failure(manager, 2, "get").code == "store_failed"
	end)
	store "simulate"
	open_third()
	testing.wait_for(function()
		return #(durable.stored(manager, 2).bag or {}) >= 5
	end)
	await_bag(manager, 2, numbers(5))
end)

case("an inbox that was read before an undo is void, also when the store is back", function()
	local host = setmetatable({}, {
		__index = function()
			return os.clock
		end,
	})
	local version = { number = 0, writer = 0 }
	local Pipeline = require "agent_manager.internal.durable.pipeline"
	local pipeline = Pipeline.new(host, "m", "1", { version = version, clock = 0 }, 7, 1)
	pipeline:begin_reading()
	pipeline:begin()
	pipeline:finish { consumed = { "first" } }
	equal(pipeline:is_current(), true)
	pipeline:expire()
	pipeline:settle("cancelled", version)
	equal({ pipeline:is_current(), pipeline.problem }, { false })
end)

case("bad arguments are refused in the command", function()
	local manager, plain = durable.manager(), durable.manager { durable = false }
	for text, want in pairs {
		["agent.post(nil, 1, 'put')"] = "a manager's name is a string",
		["agent.post('m', 1.5, 'put')"] = "an agent's id is an integer or a string",
		["agent.post('m', ('x'):rep(256), 'put')"] = "the limit is 255",
		["agent.post('m', 1)"] = "a command's name is needed",
		["agent.post('m', 1, 'put', ('x'):rep(15000000))"] = "the limit is 15000000",
		["agent.post(..., 1, 'put')"] = "is not durable",
		["agent.post('m', 1, 'put', nil, { { [debug.upvalueid(pass, 1)] = 1 } })"] = "light userdata",
		["agent.remind('r', 0, 'put', debug.upvalueid(pass, 1))"] = "light userdata",
		["agent.remind('.delivery', 0, 'put')"] = "the runtime uses that name",
		["agent.forget '.delivery'"] = "the runtime uses that name",
		["agent.remind(1, 0, 'put')"] = "a reminder's name is a string",
		["agent.remind('r', 0 / 0, 'put')"] = "seconds since 1970",
		["agent.remind('r', skynet.time() * 1000, 'put')"] = "seconds since 1970",
		["agent.remind('r', 0, 'fly')"] = "unknown command 'fly'",
	} do
		local script = ("return select(2, pcall(function(...) %s end, ...))"):format(text)
		local message = manager:agent_call(1, "run", script, plain.name)
		assert(message:find "^script:1: " and message:find(want, 1, true), message)
	end
	equal(store("load", manager.name, "1", false, 1).version.number, 0)
end)

testing.run()
