-- Looks, between a manager's steps, for what it should have done by now, and at the end for what it has left behind.
local Heap = require "agent_manager.internal.heap"

local NEVER, SLACK = math.huge, 1e-6

local audit = {}

local function stop_is_due_at(referee, facts)
	local settings = referee.settings
	local expires_at = facts.frozen_at and facts.frozen_at + settings.grace or NEVER
	local due = math.min(expires_at, facts.used + (settings.idle or NEVER))
	if facts.is_doomed then
		due = 0
	elseif referee.round > 0 then
		due = facts.round == referee.round and facts.loaded_at + settings.drain_timeout or 0
	end
	return math.max(due, facts.not_before)
end

local function check_serving(referee, facts, past)
	local settings, first = referee.settings, facts.held[1]
	assert(not first or first.kind == "destroy", "a request waits for an agent that is serving")
	if first or stop_is_due_at(referee, facts) < past then
		local stops = referee:count(function(other)
			return referee:is_stopping(other, SLACK)
		end)
		local is_paused = not first and referee:is_in_outage "save"
		assert(is_paused or stops >= settings.max_stopping, "a stop is late")
	end
	assert(not facts.frozen_at or facts.knows_frozen, "an agent was not told of its freeze")
	assert(facts.token or facts.frozen_at or first or not settings.grace or referee.deadline, "nobody will freeze it")
	if facts.saved_at and not facts.saving_since and not referee:is_paused("save", "save", SLACK) then
		local interval = facts.owes_save and 1 or settings.save_interval or NEVER
		assert(math.max(facts.saved_at, facts.since, facts.frozen_at or 0) + interval > past, "a save is late")
	end
end

local function check_absent(referee, facts, past)
	local settings = referee.settings
	if referee:is_wanted(facts) and facts.not_before < past and referee:existing() < (settings.capacity or NEVER) then
		local loads = referee:count(function(other)
			return other.stage == "loading"
		end)
		local is_paused = facts.failures > 0 and referee:is_paused("load", "load", SLACK)
		assert(is_paused or loads >= settings.max_loading, "a load is late")
	end
end

function audit.progress(referee)
	local settings, past = referee.settings, referee.network.now - SLACK
	for _, facts in ipairs(referee.facts) do
		local first = facts.held[1]
		assert(not first or first.since + settings.wait_timeout > past, "a request waited too long")
		if facts.stage == "absent" then
			check_absent(referee, facts, past)
		elseif facts.stage == "loading" then
			assert(facts.since + settings.load_timeout > past, "a load was not given up")
		elseif facts.stage == "stopping" then
			assert(facts.is_reported or facts.since + settings.stop_timeout > past, "a hung stop was not reported")
		elseif facts.stage == "serving" and facts.service.is_alive then
			check_serving(referee, facts, past)
		end
	end
	assert(referee.is_closed or (referee.deadline or NEVER) + 0.2 > past, "a shutdown is late")
end

-- Fields that refer to what outlasts the agents.
local SHARED = { settings = true, host = true, counter = true }

-- Whether a table refers to nothing but empty tables and scalars, at any depth.
local function is_bare(container)
	if getmetatable(container) == Heap then
		return container.count == 0
	end
	for key, value in pairs(container) do
		if type(key) ~= "string" or type(value) == "table" and not SHARED[key] and not is_bare(value) then
			return false
		end
	end
	return true
end

-- Every service is gone, and no event is pending.
function audit.remains(referee, lifecycle)
	local settings = referee.settings
	assert(referee.held == 0 and not next(referee.network.unanswered), "a request was never answered")
	assert(referee:existing() == 0, "a service was left behind")
	assert(lifecycle:next_due() == NEVER, "a timer was left behind")
	local members = 0
	for id in pairs(lifecycle.agents) do
		local is_kept = settings.policy == "batch" or settings.policy == "resident"
		assert(is_kept and referee.facts[id].is_open, "a record was left behind")
		members = members + 1
	end
	for _, name in ipairs { "by_address", "routes", "timers", "eviction", "loads", "stops", "saves" } do
		assert(is_bare(lifecycle[name]), "something was left behind in " .. name)
	end
	assert(lifecycle.loads.free == settings.max_loading, "a load kept its place")
	assert(lifecycle.stops.free == settings.max_stopping and lifecycle.making_room == 0, "a stop kept its place")
	local stats = lifecycle:stats()
	for _, name in ipairs { "live", "frozen", "waiting", "queued", "loading", "serving", "stopping" } do
		assert(stats[name] == 0, "a count was left behind: " .. name)
	end
	assert(lifecycle.counts.absent == members, "a count was left behind: absent")
	assert(stats.dropped == referee.dropped, "dropped messages were miscounted")
end

return audit
