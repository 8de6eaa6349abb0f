-- Starts the loads, stops and background saves that wait for their turn.
--
-- A review puts an agent in the queue for one of these. `begin_next` takes one from the queues when its limit
-- (`max_loading`, `max_stopping`, `capacity`) and the back-off allow. When loads wait because the capacity is full, it
-- stops another agent to make room.
local deadlines = require "agent_manager.internal.deadlines"
local requests = require "agent_manager.internal.requests"
local review = require "agent_manager.internal.review"

local min, NEVER = math.min, math.huge

local starts = {}

---@param records agent_manager.Records
---@param agent agent_manager.Record has been admitted
---@param now number
local function begin_load(records, agent, now)
	local first = agent.queue and agent.queue.head
	agent.id, agent.round = first and first.id or agent.id, records.closing and records.closing.round
	if records.settings.grace and not (first and requests.is_login(first)) then
		records:set_frozen(agent, now)
		agent.knows_frozen = true
	end
	records.counts.live = records.counts.live + 1
	records:enter(agent, "loading", now)
	records.host.launch(agent)
	review.run(records, agent, now)
end

---@param records agent_manager.Records
---@param agent agent_manager.Record is serving, and has been admitted
---@param stop agent_manager.Stop
---@param now number
local function begin_stop(records, agent, stop, now)
	agent.stop, records.making_room = stop, records.making_room + (stop.makes_room and 1 or 0)
	records:enter(agent, "stopping", now)
	records.host.stop(agent, stop)
end

---@param records agent_manager.Records
---@param agent agent_manager.Record waited for its turn to stop, and has been admitted
---@param now number
---@param makes_room? boolean
local function stop_if_due(records, agent, now, makes_room)
	local reason, time = deadlines.stop(records.settings, agent, records.routes:last_used(agent), records.closing)
	if reason and time <= now then
		local idle_since = reason == "idle" and now - records.settings.idle or nil
		begin_stop(records, agent, { reason = reason, makes_room = makes_room, unless_used_after = idle_since }, now)
	else
		records.stops:leave(agent) -- it was used while it waited
	end
	review.run(records, agent, now)
end

---When an agent is to be stopped to make room for a queued load.
---
---The stops that fill `max_stopping` may be waiting for loads, which wait for room. So one more stop is allowed for
---each agent that waits for a load; and one for a load that has long had no room, in case a wait cannot be traced.
---@param records agent_manager.Records has less room than its queued loads need, even with the stops under way
---@return number time
local function eviction_due(records)
	if not (records.eviction:has_candidate() or records.stops.count > 0) then
		return NEVER
	end
	local allowed_at = records.save_backoff:allowed_at "evict"
	if records.stops.free > 0 or records.stops.free + records.loads:count_lenders() > 0 then
		return allowed_at
	elseif records.making_room == 0 and records:is_full() then
		return math.max(records.loads:first().since + records.settings.drain_timeout, allowed_at)
	end
	return NEVER
end

---@param records agent_manager.Records
---@param now number
local function make_room(records, now)
	records.save_backoff:note_attempt("evict", now)
	-- One that is leaving anyway is better, unless its stop has been failing.
	local agent = records.stops.count > 0 and records.stops:first()
	if agent and (agent.queue or not agent.failures or not records.eviction:has_candidate()) then
		records.stops:enter(agent)
		stop_if_due(records, agent, now, true)
	else
		local unless_used_after
		agent, unless_used_after = records.eviction:take()
		records.stops:enter(agent)
		local stop = { reason = "evict", makes_room = true, unless_used_after = unless_used_after, direct_only = true }
		begin_stop(records, agent, stop, now)
		review.run(records, agent, now)
	end
end

---Begins one load, stop or background save, if any may begin. If none may, notes when one will.
---@param records agent_manager.Records
---@param now number
---@return boolean has_begun
function starts.begin_next(records, now)
	local counts, stops, saves = records.counts, records.stops, records.saves.admission
	local queued, room = counts.queued, (records.settings.capacity or NEVER) - counts.live
	local earliest = NEVER
	if queued > 0 and room > 0 then
		earliest = records.loads:next_due()
		if earliest <= now then
			begin_load(records, records.loads:admit(now), now)
			return true
		end
	end
	if stops.count > 0 then
		earliest = min(earliest, stops:next_due())
		if earliest <= now then
			stop_if_due(records, stops:admit(now), now)
			return true
		end
	end
	if queued > 0 and queued > room + records.making_room then
		earliest = min(earliest, eviction_due(records))
		if earliest <= now then
			make_room(records, now)
			return true
		end
	end
	if saves.count > 0 then
		earliest = min(earliest, saves:next_due())
		if earliest <= now then
			review.run(records, records.saves:begin_next(now), records.host.now())
			return true
		end
	end
	records.next_begins_at = earliest
	return false
end

return starts
