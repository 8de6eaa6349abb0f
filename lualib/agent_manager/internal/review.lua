-- What is due for one agent, such as a timeout, a delivery, or joining the queue for a load or a stop.
--
-- Each state has one function in `review_in`. It looks only at the record and the time, never at the event that led to
-- the review. So a review is harmless at any moment, and each agent needs only one timer: the time of its next review.
local Admission = require "agent_manager.internal.admission"
local Records = require "agent_manager.internal.records"
local deadlines = require "agent_manager.internal.deadlines"
local delivery = require "agent_manager.internal.delivery"
local ids = require "agent_manager.internal.ids"
local requests = require "agent_manager.internal.requests"

local min, NEVER = math.min, math.huge
local SHORT_DELAY, LONG_DELAY = Records.SHORT_DELAY, Records.LONG_DELAY

local review = {}

local AWAITED = {
	absent = "the next attempt to load it",
	queued = "its turn to load (max_loading)",
	loading = "its load",
	serving = "its turn to stop (max_stopping)",
	stopping = "its drain and save",
	exiting = "its service to exit",
}

---@param records agent_manager.Records
---@param agent agent_manager.Record
---@return string text what its requests are waiting for
function review.describe_wait(records, agent)
	if agent.state == "queued" and records:is_full() then
		return ("room: the capacity of %d is full"):format(records.settings.capacity)
	end
	return AWAITED[agent.state] .. (agent.failures and "; earlier, " .. agent.last_error or "")
end

---Each does what is due, and returns when it must next be called. It is called again at once if it changes the state.
---@type table<string, fun(records: agent_manager.Records, agent: agent_manager.Record, now: number): number>
local review_in = {}

---Answers the requests at the head of the queue that need no service, or may not have one.
---@param records agent_manager.Records
---@param agent agent_manager.Record has no service
---@return boolean is_wanted whether there is a reason to load it
local function answer_without_service(records, agent)
	local policy, closing = records.settings.policy, records.closing
	while agent.queue do
		local request = agent.queue.head
		local can_load = request.kind == "login" or request.kind == "message" and (policy ~= "batch" or agent.is_member)
		if can_load and not (closing and closing.refuses_loads) then
			return true
		end
		records.backlog:remove(agent, request)
		if can_load then
			records.backlog:refuse(request, "shutdown", "the manager is shutting down, and loads no more agents")
		elseif request.kind == "destroy" then
			agent.is_member = nil
			records.host.answer(request, true)
		elseif request.kind == "message" then
			records.backlog:refuse(request, "not_open", "it is not open, and a message does not open a batch member")
		end
	end
	return policy == "resident" and agent.is_member == true and not closing
end

function review_in.absent(records, agent, now)
	local retry_at = agent.retry_at or now
	-- A caller waits for the next attempt only if that comes soon.
	if agent.queue and agent.queue.awaited > 0 and retry_at - now > 2 * SHORT_DELAY then
		local cause = ("%s (next attempt in %.1f s)"):format(agent.last_error, retry_at - now)
		records.backlog:refuse_all(agent, requests.is_call_or_login, "load_failed", cause)
	end
	if answer_without_service(records, agent) then
		if retry_at <= now then
			records:enter(agent, "queued", now)
		end
		return retry_at
	end
	-- Failures are remembered for a while, so that the next delay is longer.
	local forget_at = agent.retry_at and agent.retry_at + LONG_DELAY or now
	if forget_at > now then
		return forget_at
	end
	agent.failures, agent.retry_at = nil, nil
	if not agent.is_member then
		records.agents[ids.key(agent.id)], records.counts.absent = nil, records.counts.absent - 1
	end
	return NEVER
end

function review_in.queued(records, agent, now)
	if not answer_without_service(records, agent) then
		records:enter(agent, "absent", now)
		return NEVER
	end
	-- The back-off is for the retries that nobody waits for. Callers set the pace of the other loads themselves.
	local queue = agent.queue
	local rank = (not agent.failures or queue and queue.awaited > 0) and Admission.URGENT or agent.failures or 0
	records.loads:join(agent, rank, queue and queue:lender())
	local starves_at = agent.since + records.settings.drain_timeout -- see `eviction_due` in starts.lua
	return records.settings.capacity and starves_at > now and starves_at or NEVER
end

function review_in.loading(records, agent, now)
	local timeout = records.settings.load_timeout
	if agent.since + timeout > now then
		return agent.since + timeout
	end
	records:fail_load(agent, ("timeout after %g s (load_timeout)"):format(timeout))
	records.host.kill(agent)
	return NEVER
end

function review_in.serving(records, agent, now)
	if not (records.host.is_alive(agent) and delivery.deliver_waiting(records, agent)) then
		agent.has_died = true
		records:enter(agent, "exiting", now)
		return NEVER
	end
	local settings, queue = records.settings, agent.queue
	if queue or records.closing or agent.is_plain then
		records.routes:close(agent)
	else
		records.routes:open(agent)
	end
	if settings.grace and not (agent.token or agent.frozen_at or queue and queue.logins > 0 or records.closing) then
		records:set_frozen(agent, now) -- the login that it was loaded for has given up, and will never freeze it
	end
	if agent.frozen_at then
		delivery.announce_freeze(records, agent)
	end

	local used = records.routes:last_used(agent)
	local _, stop_at = deadlines.stop(settings, agent, used, records.closing)
	if stop_at <= now then
		-- Any agent that waits for this one lends its place, because other agents' drains may be waiting for that one.
		-- A move needs no place: the agents that wait for it are on other nodes, and its new host sets the pace.
		local lender = queue and (queue.head.moves and agent.address or queue:waiter())
		records.stops:join(agent, queue and Admission.URGENT or agent.failures or 0, lender)
		stop_at = NEVER
	else
		records.stops:cancel(agent)
	end
	-- After a failed stop, an eviction waits only briefly. Handlers that waited for the storage may have been the cause,
	-- and a full manager must not refuse loads for long after the storage is back.
	local evictable_at = agent.retry_at and min(agent.retry_at, agent.since + SHORT_DELAY) or now
	local delayed_until = evictable_at > now and evictable_at
	local may_be_evicted = settings.capacity
		and settings.policy ~= "resident"
		and (agent.frozen_at or not settings.grace)
	if may_be_evicted and not (delayed_until or queue) then
		records.eviction:add(agent, used)
	else
		records.eviction:remove(agent)
	end
	return min(stop_at, delayed_until or NEVER, records.saves:review(agent, now))
end

function review_in.stopping(records, agent, now)
	local stop, settings = assert(agent.stop), records.settings
	local slow_at = stop.makes_room and agent.since + settings.drain_timeout or NEVER
	local overdue_at = stop.is_overdue and NEVER or agent.since + settings.stop_timeout
	local abandon_at = min(slow_at, overdue_at, agent.queue and deadlines.drain(settings, agent) or NEVER)
	if abandon_at <= now and not stop.is_abandoned then
		stop.is_abandoned = true
		records.host.abandon(agent)
	end
	if slow_at <= now then
		records:stop_counting_on(stop)
		slow_at = NEVER
	end
	if overdue_at <= now then
		local report = "its drain and save have not ended after %g s; the id is blocked"
		records.host.log(agent, "slow stops", report:format(settings.stop_timeout))
		records:free_place_of_stop(agent)
		stop.is_overdue, overdue_at = true, NEVER
	end
	return stop.is_abandoned and min(slow_at, overdue_at) or abandon_at
end

function review_in.exiting(records, agent, now)
	local kill_at = agent.since + records.settings.stop_timeout
	if kill_at > now then
		return kill_at
	elseif not agent.is_killed then
		agent.is_killed = true
		records.host.log(agent, "slow exits", "its stop is done but it has not exited, and is killed")
		records.host.kill(agent)
	end
	return NEVER
end

---Does what is due for one agent, and sets its timer.
---@param records agent_manager.Records
---@param agent agent_manager.Record
---@param now number
function review.run(records, agent, now)
	local wait_timeout, queue = records.settings.wait_timeout, agent.queue
	if queue and queue.head.since + wait_timeout <= now then
		records.backlog:expire(agent, now, review.describe_wait(records, agent))
	end
	local due, state
	repeat
		state = agent.state
		due = review_in[state](records, agent, now)
	until agent.state == state
	queue = agent.queue
	if queue and queue.head.since + wait_timeout < due then
		due = queue.head.since + wait_timeout
	end
	-- A timer that is too early costs only a review, so it is not moved each time that the agent's deadline moves on.
	local timer = agent.review_at
	if due ~= timer and (due < timer or due == NEVER or timer <= now) then
		records:set_timer(agent, due)
	end
end

return review
