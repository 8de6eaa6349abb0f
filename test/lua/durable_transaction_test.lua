-- A durable agent's commands, agent.serve and hooks are transactions.
local durable = require "support.durable"
local skynet = require "skynet.manager"
local testing = require "support.testing"

local case, each_policy, equal, raises = durable.case, durable.case_for_each_policy, testing.equal, testing.raises
local begin, failure, stored = durable.begin, durable.failure, durable.stored

local function runner(manager, id)
	return function(...)
		return manager:agent_call(id, "run", ...)
	end
end

local function version(manager, id)
	return durable.store("load", manager.name, tostring(id), false, 1).version.number
end

each_policy("a change is stored when its reply comes, and outlives a kill", {}, function(manager)
	equal(manager:agent_call(1, "add", 5), 5)
	equal(stored(manager, 1), { gold = 5, bag = {} })
	local address = manager:get_or_load_agent(2)
	equal(skynet.call(address, "lua", "add", 7), 7)
	equal(stored(manager, 2).gold, 7)
	assert(manager:destroy_agent(1))
	assert(manager:get_or_load_agent(1))
	equal(manager:agent_call(1, "add", 1), 6)
	testing.expect_log "killed"
	skynet.kill(address)
	testing.wait_for(function()
		return manager:get_or_load_agent(2) ~= address
	end)
	equal(manager:agent_call(2, "get").gold, 7)
end)

each_policy("a command that raises never happened", {}, function(manager)
	local run = runner(manager, 1)
	run "state.bag = { 'rope' }"
	local before = version(manager, 1)
	testing.expect_log "no luck"
	local text = [[state.gold = 9; state.bag[1] = nil; agent.post(..., 2, "put", "x"); agent.remind("r", 0, "put", "y")
		skynet.yield(); error "no luck"]]
	raises("no luck", run, text, manager.name)
	equal(failure(manager, 1, "run", "state.gold = 9; error { reason = 'poor' }").value, { reason = "poor" })
	equal(manager:agent_call(1, "get"), { gold = 0, bag = { "rope" } })
	run "state.gold = state.gold"
	equal({ version(manager, 1), version(manager, 2) }, { before, 0 })
end)

each_policy("transactions run one at a time, in order", {}, function(manager)
	local open = durable.close "first"
	local first = begin(manager, 1, "run", "table.insert(state.bag, 1); pass 'first'; table.insert(state.bag, 2)")
	durable.reach "first"
	manager:agent_send(1, "put", 3)
	manager:broadcast_all("put", 4)
	local last = begin(manager, 1, "get")
	open()
	first.result()
	equal(last.result().bag, { 1, 2, 3, 4 })
end)

case("a value that cannot be stored, or a reply that cannot be packed, fails the command", function()
	local manager = durable.manager()
	local run = runner(manager, 1)
	testing.expect_log "agent 1 of d%d+: "
	raises("bag.tool", run, "state.gold = 1; state.bag.tool = print")
	raises("state.", run, "state.gold = 1; state.twin = state.bag")
	raises("function", run, "state.gold = 1; return print")
	equal(failure(manager, 1, "run", "state.gold = 1; return print").code, "error")
	equal(failure(manager, 1, "fly").code, "unknown_command")
	equal({ manager:agent_call(1, "get"), version(manager, 1) }, { { gold = 0, bag = {} }, 0 })
end)

case("a serve is part of the transaction around it, also in a coroutine or a queue", function()
	local manager = durable.manager()
	local text = [[
		local coroutines, queue = require "skynet.coroutine", require "skynet.queue"()
		agent.serve(table.insert, state.bag, 1)
		coroutines.wrap(function() skynet.yield(); agent.serve(table.insert, state.bag, 2) end)()
		coroutine.wrap(function() table.insert(state.bag, 3) end)()
		queue(function() skynet.yield(); table.insert(state.bag, 4) end)
		if ... then error { "undo" } end]]
	equal(failure(manager, 1, "run", text, true).value, { "undo" })
	manager:agent_call(1, "run", text)
	equal(stored(manager, 1).bag, { 1, 2, 3, 4 })
end)

case("a serve in the program's own coroutine cannot be left open by a yield or a kill", function()
	local manager = durable.manager()
	local run = runner(manager, 1)
	run [[seen = {}
		local coroutines = require "skynet.coroutine"
		local function serve_in(library, action)
			return select(2, pcall(library.wrap(agent.serve), action))
		end
		skynet.fork(function()
			seen.plain = serve_in(coroutine, print)
			seen.yield = serve_in(coroutines, function() state.gold = 1; coroutines.yield() end)
			seen.result = serve_in(coroutines, function() skynet.yield(); table.insert(state.bag, 1); return "done" end)
			local victim = coroutine.running()
			serve_in(coroutines, function()
				state.gold = 2
				skynet.fork(function() skynet.killthread(victim); pass "killed" end)
				skynet.wait()
			end)
		end)]]
	durable.reach "killed"
	equal(run "return state", { gold = 0, bag = { 1 } })
	local seen = run "return seen"
	assert(seen.plain:find "one of skynet.coroutine" and seen.yield:find "cannot yield" and seen.result == "done")
end)

case("a task that is killed while it waits for its turn leaves the queue", function()
	local manager = durable.manager()
	local text = [[local victim = skynet.fork(agent.serve, table.insert, state.bag, "killed")
		skynet.fork(agent.serve, table.insert, state.bag, "next")
		skynet.yield()
		assert(skynet.killthread(victim))]]
	manager:agent_call(1, "run", text)
	equal(manager:agent_call(1, "get").bag, { "next" })
end)

case("a fork, a timer and a socket's handler write only through serve", function()
	local manager = durable.manager()
	local run = runner(manager, 1)
	local port = run [[
		seen = {}
		skynet.fork(function()
			seen.write = select(2, pcall(table.insert, state.bag, 0))
			seen.post = select(2, pcall(agent.post, "m", 1, "put"))
			seen.error = select(2, pcall(agent.serve, function() state.gold = 1; error(seen) end)) == seen
			agent.serve(table.insert, state.bag, "fork")
			skynet.timeout(0, function() agent.serve(table.insert, state.bag, "timer") end)
		end)
		local socket = require "skynet.socket"
		local listener, _, port = socket.listen("127.0.0.1", 0)
		socket.start(listener, function(client)
			socket.start(client)
			socket.write(client, agent.serve(function() table.insert(state.bag, socket.readline(client)); return "ok\n" end))
		end)
		table.insert(state.bag, "command")
		return port]]
	durable.await_bag(manager, 1, { "command", "fork", "timer" })
	local seen = run "return seen"
	assert(seen.write:find "state.bag" and seen.post:find "only in a transaction" and seen.error)
	local socket = require "skynet.socket"
	local client = assert(socket.open("127.0.0.1", port))
	socket.write(client, "packet\n")
	equal(socket.readline(client), "ok")
	equal(stored(manager, 1), { gold = 0, bag = { "command", "fork", "timer", "packet" } })
	socket.close(client)
end)

case("a reply that a command gives by itself fails if the command then raises", function()
	local manager = durable.manager()
	testing.expect_log "too late"
	raises("too late", runner(manager, 1), "state.gold = 1; skynet.retpack 'done'; error 'too late'")
	local parked = begin(manager, 1, "run", "respond = skynet.response()")
	raises("too late", runner(manager, 1), "state.gold = 1; respond(true, state.gold); error 'too late'")
	equal({ parked.result().code, parked.ok }, { "interrupted", false })
	local forked = "state.gold = 1; skynet.fork(skynet.response(), true); skynet.yield(); error 'too late'"
	raises("too late", runner(manager, 1), forked)
	raises("too late", runner(manager, 1), "state.gold = 1; respond = skynet.response(); error 'too late'")
	equal(manager:agent_call(1, "run", "return respond(true)"), false)
end)

local function kill_scripts(address)
	for name, stack in pairs(skynet.call(address, "debug", "TASK")) do
		if stack:find "script:" then
			skynet.call(address, "debug", "KILLTASK", name:match "thread: (%w+)")
		end
	end
end

case("an exit or a kill in mid-transaction leaves no trace", function()
	local manager = durable.manager { policy = "lru" }
	testing.expect_log "exited"
	equal(failure(manager, 1, "run", "state.gold = 1; skynet.exit()").code, "interrupted")
	local address = testing.wait_for(function()
		return manager:get_or_load_agent(1)
	end)
	local open = durable.close "victim"
	local running = begin(manager, 1, "run", "state.gold = 2; pass('victim')")
	local waiting = begin(manager, 1, "add", 10)
	durable.reach "victim"
	kill_scripts(address)
	equal({ running.result().code, waiting.result(), stored(manager, 1).gold }, { "interrupted", 10, 10 })
	open()
end)

case("a reply that a command has put off fails if the command is killed, whoever kills it", function()
	local manager = durable.manager()
	local address, open = manager:get_or_load_agent(1), durable.close "victim"
	local text = "state.gold = 1; respond = skynet.response(); pass 'victim'"
	local running = begin(manager, 1, "run", text)
	durable.reach "victim"
	kill_scripts(address)
	equal({ manager:agent_call(1, "run", "return state.gold, respond(true)") }, { 0, false })
	equal({ running.result().code, running.ok }, { "interrupted", false })
	open()
end)

case("a finalizer cannot begin a transaction", function()
	local manager = durable.manager()
	local text = [[skynet.fork(function()
			setmetatable({}, { __gc = function() refusal = select(2, pcall(agent.serve, agent.remind, "r", 0, "put", 1)) end })
			collectgarbage()
			pass "collected"
		end)]]
	manager:agent_call(1, "run", text)
	durable.reach "collected"
	local refusal = manager:agent_call(1, "run", "return refusal")
	equal({ version(manager, 1), refusal:match "a finalizer.*" }, { 0, "a finalizer cannot begin a transaction" })
end)

case("wherever memory runs out, the agent agrees with the store and keeps what it has confirmed", function()
	testing.expect_log "memory"
	durable.begin_with("small", "state = agent.state {}; skynet.memlimit(1024 * 1024)")
	local confirmed
	local text = [[local room = ...
		state.text, ballast = room .. ("x"):rep(300), nil
		collectgarbage()
		ballast = {}
		for size = 20, 6, -1 do
			while 1024 * 1024 - collectgarbage "count" * 1024 > room + 2 * 2 ^ size + 200 do
				ballast = { ballast, (" "):rep(1 << size) }
			end
		end]]
	for room = 0, 3000, 100 do
		local manager = durable.manager { policy = "lru" } -- each death would double the delay of one manager's next load
		manager:agent_call("small", "run", "state.text = '-1'")
		confirmed = manager:try_call(900, "small", "run", text, room) and room or confirmed
		local in_memory = testing.wait_for(function()
			local ok, state = manager:try_call(900, "small", "run", "ballast = nil; return state")
			if not ok then
				manager:destroy_agent "small"
			end
			return ok and state
		end)
		equal(in_memory, stored(manager, "small"))
		assert(confirmed ~= room or tonumber(in_memory.text:match "^%d+") == room)
	end
	assert(confirmed)
end)

case("hooks are transactions, and a stop waits for the last of them", function()
	durable.begin_with(
		"hooks",
		[[state = agent.state { bag = {} }
		for _, hook in ipairs { "on_load", "on_save", "on_stop", "on_freeze", "on_thaw" } do
			behaviour[hook] = function()
				agent.serve(table.insert, state.bag, hook)
				if hook == "on_save" and refuse then
					refuse = nil
					return false, "not now"
				end
			end
		end]]
	)
	local manager = durable.manager { policy = "freeze" }
	local run = runner(manager, "hooks")
	manager:get_or_load_agent "hooks"
	equal(stored(manager, "hooks").bag, { "on_load" })
	manager:agent_freeze "hooks"
	durable.await_bag(manager, "hooks", { "on_load", "on_freeze", "on_save" })
	manager:get_or_load_agent "hooks"
	run "refuse = true"
	testing.expect_log "not now"
	assert(select(2, manager:destroy_agent "hooks"):find "not now")
	assert(manager:destroy_agent "hooks")
	equal(stored(manager, "hooks").bag, { "on_load", "on_freeze", "on_save", "on_thaw", "on_save", "on_stop" })
end)

case("agent.save waits for the store, and is refused in a transaction", function()
	local manager = durable.manager()
	assert(manager:agent_call(1, "run", "return select(2, pcall(agent.save))"):find "cannot be used in a transaction")
	durable.store("simulate", "down")
	manager:agent_send(
		1,
		"run",
		"state.gold = 3; skynet.fork(function() pass 'before'; agent.save(); pass 'after' end)"
	)
	durable.reach "before"
	skynet.call(select(2, manager:peek(1)), "debug", "PING")
	equal(durable.passes "after", 0)
	durable.store "simulate"
	durable.reach "after"
	equal(stored(manager, 1).gold, 3)
end)

case("an injected script is a transaction, and can still look at a stuck agent", function()
	local manager = durable.manager()
	local address = manager:get_or_load_agent(1)
	local function inject(text)
		return skynet.call(address, "debug", "RUN", text)
	end
	equal({ inject "_P.lua.commands.add(4)", stored(manager, 1).gold }, { true, 4 })
	equal({ inject "_P.lua.state.gold = 5; error 'oops'", manager:agent_call(1, "get").gold }, { false, 4 })
	local open = durable.close "stuck"
	manager:agent_send(1, "run", "pass 'stuck'")
	durable.reach "stuck"
	local ok, output = inject "print(_P.lua.state.gold); _P.lua.state.gold = 6"
	assert(not ok and output:find "^4\n.*ran outside a transaction", output)
	open()
end)

case("the wait behind a transaction that does not end is limited in time and in number", function()
	local manager = durable.manager { wait_timeout = 1, max_waiting = 2 }
	local open = durable.close "stuck"
	local stuck = begin(manager, 1, "run", "pass 'stuck'")
	durable.reach "stuck"
	testing.expect_log "dropped a message.*running transaction"
	manager:agent_send(1, "add", 1)
	manager:agent_send(1, "add", 1)
	local refused = failure(manager, 1, "add", 1)
	equal({ refused.code, refused.executed }, { "overloaded", false })
	testing.wait_for(function()
		return manager:stats().dropped == 2
	end)
	local timeout = failure(manager, 1, "add", 1)
	equal({ timeout.code, timeout.executed }, { "timeout", false })
	open()
	stuck.result()
	equal(manager:agent_call(1, "add", 10), 10)
end)

case("a try_call that runs out of time in the agent's queue is withdrawn", function()
	local manager = durable.manager()
	local open = durable.close "stuck"
	manager:agent_send(1, "run", "pass 'stuck'")
	durable.reach "stuck"
	-- On a slow machine the answer to a withdrawal may be late. Then `executed` is nil, but the request is still gone.
	testing.wait_for(function()
		local _, result = manager:try_call(0.02, 1, "add", 1)
		equal(result.code, "timeout")
		return result.executed == false and result.message:find "running transaction"
	end)
	open()
	equal(manager:agent_call(1, "add", 10), 10)
end)

case("a try_call that times out while it runs is not reported as withdrawn", function()
	local manager = durable.manager()
	local open = durable.close "running"
	manager:agent_call(1, "add", 1)
	local _, result = manager:try_call(0.02, 1, "run", "pass 'running'")
	equal({ result.code, result.executed }, { "timeout" })
	open()
	equal(manager:agent_call(1, "add", 1), 2)
end)

local FOR_EVER = { wait_timeout = 900, drain_timeout = 800 }

each_policy("a circle of calls fails at once, and is named", FOR_EVER, function(manager)
	local function circle(id, text)
		local result = manager:agent_call(id, "run", text, manager.name)
		equal({ result.code, result.executed }, { "circle", false })
		return (result.message:match("itself: (.*)"):gsub(manager.name .. ":", ""))
	end
	equal(circle(1, "return select(2, open(...):try_call(900, 1, 'get'))"), "1 -> 1")
	local around = [[return open(...):agent_call(2, "run", [=[
		return open(...):agent_call(3, "run", "return select(2, open(...):try_call(900, 1, 'get'))", ...)]=], ...)]]
	equal(circle(1, around), "1 -> 2 -> 3 -> 1")
	local direct = "return select(2, pcall(skynet.call, skynet.self(), 'lua', 'get'))"
	assert(manager:agent_call(1, "run", direct):find "a circle of calls")

	-- Two transactions that began apart call each other. One call fails, and then the other is served.
	local open, calls = durable.close "both", {}
	for id = 1, 2 do
		local text = "pass 'both'; local name, id = ...; return (open(name):try_call(900, id, 'get'))"
		calls[id] = begin(manager, id, "run", text, manager.name, 3 - id)
	end
	testing.wait_for(function()
		return durable.passes "both" == 2
	end)
	open()
	assert(calls[1].result() ~= calls[2].result())
end)

case("a circle through a skynet.queue fails at once, whichever side waits first", function()
	local manager = durable.manager(FOR_EVER)
	local text = [[local lock, holder_is_late, outcome = require "skynet.queue"(), ...
		skynet.fork(lock, function()
			if holder_is_late then pass "late" end
			outcome = select(2, pcall(agent.serve, type, 1))
		end)
		skynet.yield()
		lock(type, 1)
		local found = outcome
		-- Once the transaction has left the queue, a holder may wait for it.
		skynet.fork(lock, agent.serve, table.insert, state.bag, holder_is_late)
		skynet.yield()
		return found]]
	for _, holder_is_late in ipairs { false, true } do
		assert(manager:agent_call(1, "run", text, holder_is_late):find "a circle of waits")
	end
	durable.await_bag(manager, 1, { false, true })
end)

case("a circle through a plain service, and one through a drain", function()
	local manager, plain = durable.manager(FOR_EVER), durable.manager { durable = false, policy = "lru" }
	durable.begin_with("plain", "")
	local back = "return select(2, open(...):try_call(900, 1, 'get'))"
	local text = "local plain, text, name = ...; return skynet.call(plain, 'lua', 'run', text, name)"
	local relay = skynet.newservice("durable_relay", plain:get_or_load_agent "plain")
	equal(manager:agent_call(1, "run", text, relay, back, manager.name).code, "circle")

	local open = durable.close "drain"
	local call = begin(manager, 1, "run", "pass 'drain'; " .. back, manager.name)
	durable.reach "drain"
	skynet.fork(manager.destroy_agent, manager, 1)
	testing.wait_for(function()
		return manager:peek(1) == "stopping"
	end)
	open()
	equal(call.result().code, "circle")
end)

case("a login whose on_thaw waits for the login's caller", function()
	durable.begin_with("ice", "state = agent.state {}; function behaviour.on_thaw() state.thawed = true end")
	local manager = durable.manager(FOR_EVER, { policy = "freeze" })
	local address, cause = manager:agent_call("ice", "run", "return open(...):get_or_load_agent 'ice'", manager.name)
	assert(not address and cause:find "a circle of calls", cause)
	equal(manager:peek "ice", "frozen")
	assert(manager:get_or_load_agent "ice")
	equal(stored(manager, "ice"), { thawed = true })
end)

case("agent.state and the option durable go together", function()
	testing.expect_log "`durable`"
	local _, cause = durable.manager({ durable = false, policy = "lru" }):get_or_load_agent(1)
	assert(cause:find "does not have the option `durable`", cause)
	durable.begin_with("stateless", "")
	_, cause = durable.manager({ policy = "lru" }):get_or_load_agent "stateless"
	assert(cause:find "does not call agent.state", cause)
	local second = "return select(2, pcall(agent.state, {}))"
	assert(durable.manager():agent_call(1, "run", second):find "only once")
end)

testing.run()
