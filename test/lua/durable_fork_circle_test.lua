-- Circles that run through a fork: one that a transaction waits for, or one that is to answer a kept skynet.response.
local durable = require "support.durable"
local testing = require "support.testing"

local case, equal = durable.case, testing.equal

local FOR_EVER = { wait_timeout = 900, drain_timeout = 800 }

case("a transaction that waits for its own fork's agent.serve fails, and so does that serve", function()
	local manager = durable.manager(FOR_EVER)
	local text = [[local token = ... == "table" and {} or coroutine.running()
		local function change()
			outcome = select(2, pcall(agent.serve, table.insert, state.bag, "fork"))
			skynet.wakeup(token)
		end
		if ... == "timer" then skynet.timeout(0, change) else skynet.fork(change) end
		state.gold = 1
		skynet.wait(token)]]
	testing.expect_log "a circle of waits"
	for _, kind in ipairs { "thread", "table", "timer" } do
		assert(durable.failure(manager, kind, "run", text, kind).message:find "a circle of waits")
		assert(manager:agent_call(kind, "run", "return outcome"):find "a circle of waits")
		equal(manager:agent_call(kind, "get"), { gold = 0, bag = {} })
	end
end)

case("so does a post's, when its other forks have ended", function()
	local manager = durable.manager(FOR_EVER)
	local text = [[local group = { left = 3, waiter = coroutine.running() }
		local function run(...)
			pcall(...)
			group.left = group.left - 1
			if group.left == 0 then skynet.wakeup(group.waiter) end
		end
		skynet.fork(run, skynet.sleep, 5)
		skynet.fork(run, agent.serve, type, 1)
		skynet.fork(run, agent.serve, type, 2)
		table.insert(state.bag, select(2, pcall(skynet.wait)):find "a circle of waits" ~= nil)]]
	manager:post(1, "run", text)
	durable.await_bag(manager, 1, { true })
end)

case("large shared data does not hide a circle", function()
	local manager = durable.manager(FOR_EVER)
	require("skynet.sharetable").loadstring(
		"large",
		"local list = {}; for i = 1, 200000 do list[i] = i end; return list"
	)
	local text = [[data = require("skynet.sharetable").query "large"
		local waiter = coroutine.running()
		skynet.fork(function() pcall(agent.serve, type, 1); skynet.wakeup(waiter) end)
		return select(2, pcall(skynet.wait))]]
	assert(manager:agent_call(1, "run", text):find "a circle of waits")
end)

case("it is no circle if other code can end the wait", function()
	local manager = durable.manager(FOR_EVER)
	local text = [[local token = ... == "string" and "token" or coroutine.running()
		local function wake() skynet.wakeup(token) end
		skynet.fork(function() agent.serve(table.insert, state.bag, "fork"); wake() end)
		if ... == "string" then skynet.timeout(15, function() skynet.wakeup "token" end) end
		if ... == "timer" then skynet.timeout(15, wake) end
		if ... == "fork" then skynet.fork(function() skynet.sleep(15); wake() end) end
		if ... == "coroutine" then
			later = coroutine.wrap(wake)
			skynet.timeout(15, function() later() end)
		end
		skynet.wait(token)
		table.insert(state.bag, "command")]]
	for _, kind in ipairs { "string", "timer", "fork", "coroutine" } do
		manager:agent_call(kind, "run", text, kind)
		durable.await_bag(manager, kind, { "command", "fork" })
	end
end)

local function circle_of(manager, failure)
	equal({ failure.code, failure.executed }, { "circle", false })
	return (failure.message:match("itself: (.*)"):gsub(manager.name .. ":", ""))
end

local CALL_BACK = "return select(2, open(...):try_call(900, 1, 'get'))"

case("a circle of calls through a fork that the transaction waits for", function()
	local manager = durable.manager(FOR_EVER)
	local text = [[local name, back = ...
		local waiter, left, result = coroutine.running(), 2
		local function finish() left = left - 1; if left == 0 then skynet.wakeup(waiter) end end
		skynet.fork(function() result = open(name):agent_call(2, "run", back, name); finish() end)
		skynet.fork(function() skynet.sleep(10); finish() end)
		skynet.wait()
		return result]]
	equal(circle_of(manager, manager:agent_call(1, "run", text, manager.name, CALL_BACK)), "1 -> 2 -> 1")
end)

-- Agent 2 keeps the request, and a fork is to answer it with what a call to agent 1 gives.
local KEEP = [[local name, has_time_limit = ...
	local job = { respond = skynet.response() }
	local function answer(result)
		if job.respond "TEST" then job.respond(true, result) end
	end
	skynet.fork(function(own)
		local ok, result = open(name):try_call(900, 1, "put", "called")
		if own.respond "TEST" then own.respond(true, result) end
	end, job)
	if has_time_limit then skynet.timeout(15, function() answer "late" end) end]]
local ASK = "local name, keep, has_time_limit = ...; return open(name):agent_call(2, 'run', keep, name, has_time_limit)"

case("a circle of calls through a kept skynet.response", function()
	local manager = durable.manager(FOR_EVER)
	equal(circle_of(manager, manager:agent_call(1, "run", ASK, manager.name, KEEP)), "1 -> 2 -> 1")
end)

case("it is no circle if other code can answer", function()
	local manager = durable.manager(FOR_EVER)
	equal(manager:agent_call(1, "run", ASK, manager.name, KEEP, true), "late")
	durable.await_bag(manager, 1, { "called" })
end)

case("nor if nothing waits for the fork", function()
	local manager = durable.manager(FOR_EVER)
	local text = [[local name, waiter = ..., coroutine.running()
		skynet.fork(function() open(name):agent_call(1, "put", waiter ~= nil) end)
		skynet.timeout(15, function() skynet.wakeup(waiter) end)
		skynet.wait()]]
	manager:agent_call(1, "run", text, manager.name)
	durable.await_bag(manager, 1, { true })
end)

testing.run()
