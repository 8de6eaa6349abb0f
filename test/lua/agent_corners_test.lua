-- Corners of the agent manager's lifecycle, a step at a time. An agent's address here is its id.
local Closing = require "agent_manager.internal.closing"
local Lifecycle = require "agent_manager.internal.lifecycle"
local options = require "agent_manager.internal.options"
local testing = require "support.testing"

local case, equal = testing.case, testing.equal

local CLIENT = 1000

local lifecycle, now, acts, dead

local function note(act)
	return function(agent)
		acts[#acts + 1] = ("%s %d"):format(act, agent.id)
		return true
	end
end

local host = { deliver = note "deliver", broadcast = note "broadcast", abandon = note "abandon", log = function() end }

function host.hold() end

function host.now()
	return now
end

function host.is_alive(agent)
	return not dead[agent.id]
end

function host.launch(agent)
	note "launch"(agent)
	lifecycle:launched(agent, tonumber(agent.id))
end

function host.stop(agent, stop)
	note(stop.reason)(agent)
end

function host.answer(_, result)
	acts[#acts + 1] = result and "answer" or "refuse"
end

function host.fail()
	acts[#acts + 1] = "refuse"
end

local function give_up()
	lifecycle:give_up()
	local unsaved = lifecycle.closing:take_unsaved()
	table.sort(unsaved)
	acts[#acts + 1] = ("unsaved {%s}"):format(table.concat(unsaved, " "))
end

local function close()
	lifecycle:close(Closing.new "shutdown")
	lifecycle:begin_round(false)
end

-- Checks what the lifecycle has done since the last check.
local function expect(wanted)
	local done = table.concat(acts, ", ")
	acts = {}
	equal(done, wanted)
end

-- `hook_of` is an agent whose load or save waits for the request, as a trace would find.
local function submit(kind, source, id, hook_of)
	local request = { kind = kind, id = id, source = source, session = 1, payload = "" }
	lifecycle:request(request)
	if hook_of and request.since then
		lifecycle:traced(request, { { address = hook_of, is_exclusive = true } })
	end
end

local function call(...)
	submit("message", ...)
end

local function destroy(...)
	submit("destroy", ...)
end

local function hear(event, id, ...)
	lifecycle[event](lifecycle, lifecycle.agents[id], ...)
end

local function wait(seconds)
	local time = now + seconds
	while lifecycle:next_due() <= time do
		now = lifecycle:next_due()
		lifecycle:tick()
	end
	now = time
end

-- Starts a manager with agents 1 to `count` loaded, in that order. Requests wait 30 s, and give a drain 5 s.
local function start(count, given)
	given.service, given.policy = "corners", "lru"
	lifecycle, now, acts, dead = Lifecycle.new(assert(options.resolve(given, 30)), host, 0), 0, {}, {}
	for id = 1, count do
		call(CLIENT, id)
		hear("loaded", id)
		wait(1)
	end
	acts = {}
end

case("a load may wait for another load by way of agents that are serving", function()
	start(2, { max_loading = 1 })
	call(CLIENT, 3)
	call(3, 1, 3)
	call(1, 2, 3)
	call(2, 4, 3)
	expect "launch 3, deliver 1, deliver 2, launch 4"
	hear("loaded", 4)
	hear("loaded", 3)
	call(CLIENT, 5)
	call(2, 6)
	expect "deliver 4, deliver 3, launch 5"
end)

case("a drain may wait for a destroy that was asked for before it began", function()
	start(3, { max_stopping = 1 })
	destroy(CLIENT, 1)
	destroy(CLIENT, 2)
	destroy(2, 3)
	hear("stopped", 1)
	hear("gone", 1, "")
	expect "destroy 1, destroy 3, answer, destroy 2"
end)

case("a save may wait for an agent that must load, and then stop", function()
	start(1, { max_loading = 1, max_stopping = 1 })
	call(CLIENT, 2)
	call(CLIENT, 3)
	destroy(CLIENT, 1)
	destroy(1, 3, 1)
	hear("loaded", 3)
	expect "launch 2, destroy 1, launch 3, deliver 3, destroy 3"
end)

case("a nested load is allowed one eviction past the limit, however many loads wait", function()
	start(5, { capacity = 5, max_stopping = 1 })
	for id = 6, 9 do
		call(CLIENT, id)
	end
	call(1, 10, 1)
	expect "evict 1, evict 2"
end)

case("a slow eviction gives way to another before the load times out", function()
	start(2, { capacity = 2 })
	call(CLIENT, 3)
	wait(4.9)
	expect "evict 1"
	wait(0.2)
	expect "abandon 1, evict 2"
	hear("stopped", 2)
	hear("gone", 2, "")
	expect "launch 3"
end)

case("a load gets room although the stops that fill the limit may be waiting for it", function()
	start(2, { capacity = 2, max_stopping = 1 })
	destroy(CLIENT, 1)
	call(CLIENT, 3)
	wait(4.9)
	expect "destroy 1"
	wait(0.2)
	expect "evict 2"
end)

case("a load gets the room of an agent that waits its turn to be destroyed", function()
	start(3, { capacity = 3, max_stopping = 1 })
	destroy(CLIENT, 1)
	destroy(CLIENT, 3)
	call(1, 4, 1)
	expect "destroy 1, destroy 3"
end)

case("a drain is abandoned before its destroy times out, and soon if an agent waits for that", function()
	start(3, {})
	destroy(CLIENT, 1)
	destroy(3, 2)
	wait(24)
	expect "destroy 1, destroy 2, abandon 2"
	wait(2)
	expect "abandon 1"
end)

case("an agent's call to itself does not overtake its own broadcast", function()
	start(1, {})
	destroy(CLIENT, 1)
	lifecycle:broadcast(nil, 1, "")
	call(1, 1)
	hear("stop_failed", 1)
	expect "destroy 1, abandon 1, broadcast 1, deliver 1, destroy 1"
end)

case("service resumes within a second of the storage, however long that was down", function()
	start(1, { capacity = 1 })
	for _ = 1, 20 do
		call(CLIENT, 2)
		hear("stop_failed", 1, "the storage is down")
		wait(1)
	end
	hear("stopped", 1)
	hear("gone", 1, "")
	for _ = 1, 20 do
		hear("load_failed", 2, "the storage is down")
		hear("gone", 2, "")
		acts = {}
		call(CLIENT, 2)
		wait(1)
		expect "launch 2"
	end
end)

case("a full manager loads again within a second of the storage, although handlers waited for that", function()
	start(1, { capacity = 1 })
	for _ = 1, 20 do
		acts = {}
		call(CLIENT, 2)
		wait(1)
		expect "evict 1"
		hear("stop_failed", 1)
	end
end)

case("in an outage, an eviction waits after a failed save, but not after one that was declined", function()
	start(12, { capacity = 12 })
	call(CLIENT, 13)
	for id = 1, 7 do
		expect("evict " .. id)
		hear("stop_failed", id, "the storage is down")
	end
	expect "evict 8"
	hear("stop_failed", 8, "the storage is down")
	wait(0.24)
	expect ""
	wait(0.02)
	expect "evict 9"
	hear("declined", 9, now)
	expect "evict 10"
	hear("stop_failed", 10, "the storage is down")
	expect ""
end)

case("a broadcast reaches an id once, however often it is listed", function()
	start(2, {})
	lifecycle:broadcast({ 1, 3, 1 }, CLIENT, "")
	expect "broadcast 1"
end)

case("nothing is loaded for requests that a shutdown had no time for", function()
	start(0, { max_loading = 1 })
	call(CLIENT, 1)
	call(CLIENT, 2)
	close()
	give_up()
	hear("load_failed", 1, "")
	expect "launch 1, refuse, refuse, unsaved {}"
end)

case("a shutdown names an agent that has died, before the manager is told", function()
	start(1, {})
	dead[1] = true
	close()
	give_up()
	expect "unsaved {1}"
end)

case("a shutdown names an id once, however often it was lost", function()
	start(1, {})
	destroy(CLIENT, 1)
	call(CLIENT, "1")
	close()
	hear("gone", 1, "")
	hear("loaded", 1)
	lifecycle:begin_round(false)
	hear("gone", 1, "")
	give_up()
	expect "destroy 1, refuse, launch 1, deliver 1, shutdown 1, unsaved {1}"
end)

case("a grace may end while the manager begins the save for the freeze", function()
	start(1, { grace = 10 })
	host.log_in, host.freeze = note "log in", note "freeze"
	submit("login", CLIENT, 1)
	function host.save()
		now = now + 10
	end
	lifecycle:freeze(1)
	expect "log in 1, freeze 1, expire 1"
end)

testing.run()
