-- Circles of calls among a node's agents. The timeouts here are longer than the test, so none can end a circle.
local agents = require "support.agents"
local skynet = require "skynet.manager"
local testing = require "support.testing"

local case, equal = agents.case, testing.equal

local begin, gate, history = agents.begin, agents.gate, agents.history

local function manage(options)
	options = options or {}
	options.wait_timeout, options.drain_timeout, options.load_timeout, options.stop_timeout = 900, 800, 900, 900
	return agents.manager(options)
end

-- The store runs `action` at an event, while that agent's hook waits for it: so a circle passes a plain service.
local function in_store(event, id, action)
	function agents.every_event(this_event, this_id)
		if this_event == event and this_id == id then
			agents.every_event = nil
			action()
		end
	end
end

case("loads that call each other: one call fails, within a manager and across two", function()
	for a, others in pairs { [1] = false, [3] = manage() } do
		local manager, b = manage(), a + 1
		agents.call_during("load", a, others or manager, "agent_call", b, "add", 1)
		agents.call_during("load", b, manager, "agent_call", a, "add", 1)
		assert(manager:get_or_load_agent(a))
		assert((others or manager):get_or_load_agent(b)) -- its load goes on, if the call to it was the one that failed
		local outcomes = { history(a), history(b) }
		table.sort(outcomes)
		equal(outcomes, { "load called:1", "load called:itself" })
	end
end)

case("the error has the code and names the circle, also through a service that is no agent", function()
	for _, service in ipairs { "counting_agent", "plain_counter" } do
		local manager, failure = manage { service = service }, nil
		in_store("load", service, function()
			failure = select(2, manager:try_call(900, service, "add", 1))
		end)
		assert(manager:get_or_load_agent(service))
		local name = ('%s:"%s"'):format(manager.name, service)
		equal(
			{ failure.code, failure.executed, failure.message:match "itself: (.*)" },
			{ "circle", false, name .. " -> " .. name }
		)
	end
end)

case("a last save that waits for its own agent, by way of another", function()
	local manager = manage()
	manager:multi_load_agent { 1, 2 }
	testing.expect_log "a circle of calls"
	agents.call_during("save", 1, manager, "agent_call", 2, "through", manager.name, "agent_call", 1, "add", 1)
	assert(manager:destroy_agent(1))
	equal(history(1), "load save:destroy called:itself stop:destroy")
end)

case("a plain service's `exit` that waits for the service itself", function()
	local manager, failure = manage { service = "plain_counter" }, nil
	manager:get_or_load_agent(1)
	in_store("save", 1, function()
		failure = select(2, manager:try_call(900, 1, "add", 1))
	end)
	equal({ manager:destroy_agent(1), failure.code }, { true, "circle" })
end)

case("a load that waits for a call straight to its own address", function()
	local manager = manage()
	in_store("load", 1, function()
		testing.raises("a circle of calls", skynet.call, select(2, manager:peek(1)), "lua", "add", 1)
	end)
	assert(manager:get_or_load_agent(1))
end)

case("a drain that waits for a call back serves it, and the stop goes on", function()
	for id, others in pairs { [1] = false, [3] = manage() } do
		local manager, work = manage(), gate("work", id + 1)
		local there = { "through", (others or manager).name, "agent_call", id + 1 }
		local back = { "work_through", manager.name, "agent_call", id, "add", 5 }
		local call = begin(manager.agent_call, manager, id, table.unpack(table.move(back, 1, #back, #there + 1, there)))
		work.reached()
		local destroy = begin(manager.destroy_agent, manager, id)
		agents.await_state(manager, id, "stopping")
		work.open()
		equal({ call(), destroy(), agents.stored[id] }, { { true, 5 }, { true, true }, 5 })
		equal({ history(id), manager:stats().abandoned_drains }, { "load save:destroy stop:destroy", 0 })
	end
end)

case("two agents that drain at once, and call each other", function()
	local manager, calls, gates = manage(), {}, { gate("work", 1), gate("work", 2) }
	for id = 1, 2 do
		calls[id] =
			begin(manager.agent_call, manager, id, "work_through", manager.name, "agent_call", 3 - id, "add", id)
		gates[id].reached()
	end
	local destroy = begin(manager.multi_destroy_agent, manager, { 1, 2 })
	agents.await_count(manager, "stopping", 2)
	gates[1].open()
	gates[2].open()
	equal({ calls[1](), calls[2](), destroy() }, { { true, 1 }, { true, 2 }, { true, true } })
end)

case("a destroy for which the agent's own drain waits fails", function()
	local manager = manage()
	local gone, cause =
		manager:agent_call(1, "through", manager.name, "agent_call", 2, "through", manager.name, "destroy_agent", 1)
	agents.failed("a circle of calls", gone, cause)
end)

case("a caller that has stopped waiting is part of no circle", function()
	local manager, work, loading = manage(), gate("work", 2), gate("called", 1)
	manager:get_or_load_agent(2)
	agents.call_during("load", 1, manager, "try_call", 0.05, 2, "work_through", manager.name, "agent_call", 1, "add", 7)
	manager:agent_send(1, "add", 0)
	loading.reached()
	work.open()
	agents.await_count(manager, "waiting", 2)
	agents.call_during("load", 4, manager, "agent_call", 4, "add", 1) -- a circle that is traced after that call
	assert(manager:get_or_load_agent(4))
	loading.open()
	agents.await_state(manager, 1, "active")
	equal(manager:agent_call(1, "add", 0), 7)
end)

case("in a rush of loads, one that waits through a service still lends its place", function()
	local RUSH = 300
	local manager, is_served = agents.manager { max_loading = 2, drain_timeout = 1 }, false
	function agents.every_event(_, id)
		if id == "lender" then
			for number = 1, RUSH do
				skynet.fork(manager.agent_call, manager, number, "add", 1)
			end
			skynet.yield()
			manager:agent_call("last", "add", 1)
			is_served = true
		elseif not is_served then
			skynet.sleep(1)
		end
	end
	assert(manager:get_or_load_agent "lender")
	assert(manager:stats().loads < RUSH, "it waited for the whole queue")
	agents.await_count(manager, "loads", RUSH + 2)
end)

testing.run()
