-- One manager's agents, as a state machine with no clock or services of its own. It acts only through its host, which
-- is host.lua on a node and a model in the simulator. An agent moves through these states:
--
--   absent -> queued -> loading -> serving <-> stopping -> exiting -> absent
--
-- A service exists from "loading" to the end of "exiting", and its death can cut any of those four states short.
-- Requests wait in the agent's queue outside "serving", and behind a destroy. A request is what queues an absent id.
--
-- This file has the events. Each changes a few facts in records.lua and then calls `advance`. That works out again what
-- is due for the agent (review.lua), and starts the loads, stops and saves for which there is room (starts.lua). So
-- each rule is written once, and an old timer cannot act on new facts.
local Records = require "agent_manager.internal.records"
local delivery = require "agent_manager.internal.delivery"
local ids = require "agent_manager.internal.ids"
local requests = require "agent_manager.internal.requests"
local review = require "agent_manager.internal.review"
local starts = require "agent_manager.internal.starts"

local NEVER = math.huge
local SHORT_DELAY, LONG_DELAY = Records.SHORT_DELAY, Records.LONG_DELAY

-- Keeps a tiny `idle` from asking a busy agent without pause.
local LEAST_TIME_BETWEEN_IDLE_CHECKS = 0.01

---@class agent_manager.Lifecycle: agent_manager.Records
local Lifecycle = {}
for name, method in pairs(Records) do -- copied, because an inherited method takes longer to find
	Lifecycle[name] = method
end
Lifecycle.__index = Lifecycle

---@param settings agent_manager.Settings
---@param host agent_manager.Host
---@param last_token integer tokens are counted on from here
---@return agent_manager.Lifecycle
function Lifecycle.new(settings, host, last_token)
	return setmetatable(Records.new(settings, host, last_token), Lifecycle) --[[@as agent_manager.Lifecycle]]
end

---Ends every event.
---@package
---@param changed? agent_manager.Record
---@param now? number if the event has read the clock
function Lifecycle:advance(changed, now)
	now = now or self.host.now()
	if changed then
		review.run(self, changed, now)
	end
	-- Each step reads the clock. Judged at an earlier time than its review, a stop would be queued again without end.
	while starts.begin_next(self, now) do
		now = self.host.now()
	end
end

---@return number time when `tick` must be called; math.huge if nothing is scheduled
function Lifecycle:next_due()
	local review_at, begins_at = self.next_review_at, self.next_begins_at
	return review_at < begins_at and review_at or begins_at
end

---Does what is due.
---@param id? agent_manager.Id only for this one
function Lifecycle:tick(id)
	local now = self.host.now()
	while not id and self.next_review_at <= now do
		review.run(self, self.timers:first(), now)
	end
	self:advance(id and self:find(id))
end

-- Events: requests

---Takes a message, login or destroy.
---@param request agent_manager.Request
function Lifecycle:request(request)
	local agent, sender = self:find_or_add(request.id), self.by_address[request.source]
	if
		agent.state == "serving"
		and not agent.queue
		and request.kind ~= "destroy"
		and delivery.deliver(self, agent, request)
	then
		self.routes:count_hit()
		if request.kind == "message" then
			return
		end
	elseif sender == agent and request.kind == "destroy" and not request.erases then
		agent.wants_destroy = true -- the agent cannot wait for its own stop
		self.host.answer(request, true)
	else
		if sender and request.session ~= 0 then
			request.waiter, request.lender = sender.address, sender.state ~= "serving" and sender.address or nil
			request.is_in_circle = sender == agent and not request.erases
		end
		local now = self.host.now()
		self.backlog:add(agent, request, now)
		return self:advance(agent, now)
	end
	self:advance(agent)
end

---Tells which agents wait for a request, as far as its chain of callers can be traced.
---@param request agent_manager.Request is waiting
---@param waiters agent_manager.Waiter[] is not empty
function Lifecycle:traced(request, waiters)
	local agent, lender = assert(self:find(request.id)), request.lender
	for _, waiter in ipairs(waiters) do
		local own = self.by_address[waiter.address]
		local holds_place = waiter.is_exclusive == true or own and own.state ~= "serving" -- a transaction holds none
		lender = lender or holds_place and waiter.address or nil
	end
	agent.queue:set_waiters(request, request.waiter or waiters[1].address, lender)
	self:advance(agent)
end

---The request is in a circle that runs through its agent's drain.
---@param request agent_manager.Request is waiting
function Lifecycle:break_circle(request)
	local agent = assert(self:find(request.id))
	if request.kind ~= "destroy" then
		agent.queue:set_in_circle(request)
	elseif agent.state == "serving" or agent.state == "stopping" then
		return self:cancel(request, "circle", "a circle of calls: its drain waits for the caller of this destroy")
	end
	self:advance(agent)
end

---Fails a request before its time.
---@param request agent_manager.Request is waiting
---@param code agent_manager.Code
---@param cause string
function Lifecycle:cancel(request, code, cause)
	local agent = assert(self:find(request.id))
	self.backlog:remove(agent, request)
	self.backlog:refuse(request, code, cause)
	self:advance(agent)
end

---@param agent agent_manager.Record
---@return boolean is_arriving whether it was loaded on another node, and is about to be loaded here
function Lifecycle.is_arriving(agent)
	return agent.queue ~= nil and agent.queue.head.is_arrival == true
end

---@param chosen? agent_manager.Id[] nil for all
---@param source integer
---@param payload string
---@param reaches_frozen boolean
function Lifecycle:broadcast(chosen, source, payload, reaches_frozen)
	local recipients = chosen and {} or self.agents
	for _, id in ipairs(chosen or {}) do
		recipients[ids.key(id)] = self:find(id)
	end
	---@param id agent_manager.Id
	---@return agent_manager.Request
	local function new_request(id)
		return {
			kind = "broadcast",
			id = id,
			source = source,
			session = 0,
			payload = payload,
			reaches_frozen = reaches_frozen,
		}
	end
	local common = new_request "" -- only a request that waits needs an id of its own
	for _, agent in pairs(recipients) do
		local state = agent.state
		-- One that is stopping may serve again, and one that is loading may have read what the broadcast replaces.
		local is_loaded = state == "serving" or state == "stopping" or state == "loading" and reaches_frozen
		is_loaded = is_loaded or Lifecycle.is_arriving(agent)
		if state == "serving" and not agent.queue then
			delivery.deliver(self, agent, common)
		elseif is_loaded and (reaches_frozen or not agent.frozen_at) then
			local now = self.host.now()
			self.backlog:add(agent, new_request(agent.id), now)
			review.run(self, agent, now)
		end
	end
	self:advance()
end

---@param id agent_manager.Id
---@param token? integer
---@return boolean had_effect
function Lifecycle:freeze(id, token)
	local agent = self:find(id)
	if not agent then
		return false
	end
	local login = agent.queue and agent.queue.logins > 0 and agent.queue:find_last(requests.is_login)
	login = login and (not token or token == login.token) and login
	if login then
		login.then_freeze = true
	end
	if agent.state ~= "serving" and agent.state ~= "stopping" or token and token ~= agent.token then
		return login and true or false
	end
	self:set_frozen(agent, agent.frozen_at or self.host.now())
	self:advance(agent)
	return true
end

-- Events: what has become of a service

---@param agent agent_manager.Record is loading
---@param address integer
---@param is_plain? boolean it does not use agent_manager.agent
function Lifecycle:launched(agent, address, is_plain)
	agent.address, agent.is_plain, self.by_address[address] = address, is_plain or nil, agent
end

---Takes in a service that a dead manager has left, before `close`.
---@param id agent_manager.Id
---@param address integer
---@param is_plain? boolean
---@return agent_manager.Record
function Lifecycle:adopt(id, address, is_plain)
	local agent = self:find_or_add(id)
	self:count "live"
	self:launched(agent, address, is_plain)
	self:enter(agent, "serving")
	return agent
end

---@param agent agent_manager.Record
function Lifecycle:loaded(agent)
	if agent.state ~= "loading" then
		return
	end
	local policy, now = self.settings.policy, self.host.now()
	self.counts.loads = self.counts.loads + 1
	self.load_backoff:record(false)
	self:enter(agent, "serving", now)
	agent.used, agent.retry_at = now, nil
	agent.loaded_at = (policy == "resident" or self.closing) and now or nil
	agent.is_member = policy == "batch" or policy == "resident" or nil
	-- A resident must also stay up for a while before its failures are forgotten.
	agent.failures = policy == "resident" and agent.failures or nil
	agent.frozen_at = agent.frozen_at and now -- its grace begins now
	self.saves:plan_periodic(agent, now)
	self:advance(agent, now)
end

---@param agent agent_manager.Record
---@param cause string
---@param traceback? string
---@param is_permanent? boolean
function Lifecycle:load_failed(agent, cause, traceback, is_permanent)
	if agent.state == "loading" then
		self:fail_load(agent, cause, traceback, is_permanent)
		self:advance(agent)
	end
end

---@package
---@param agent agent_manager.Record
---@param cause? string of the save's failure
---@param traceback? string
function Lifecycle:count_save(agent, cause, traceback)
	self:count(cause and "failed_saves" or "saves")
	self.save_backoff:record(cause ~= nil)
	if cause then
		self.host.log(agent, "failed saves", "its save failed: " .. cause, traceback)
	end
end

---A background save has ended.
---@param agent agent_manager.Record
---@param cause? string of its failure
---@param traceback? string
---@param is_manual? boolean the agent began it, in agent.save
function Lifecycle:saved(agent, cause, traceback, is_manual)
	self:count_save(agent, cause, traceback)
	if not is_manual then
		self.saves:finish(agent, cause ~= nil, self.host.now())
	end
	self:advance(agent)
end

---@package
---@param agent agent_manager.Record is stopping
function Lifecycle:resume_service(agent)
	self:free_place_of_stop(agent)
	agent.stop = nil
	self:enter(agent, "serving")
	self:advance(agent)
end

---The agent has been used more recently than the manager knew.
---@param agent agent_manager.Record is stopping
---@param used number
function Lifecycle:declined(agent, used)
	agent.used = math.max(agent.used, used)
	if agent.stop.reason == "evict" then
		self.eviction:record(true)
		self.save_backoff:forget_attempt "evict" -- it did not reach the storage
	else
		agent.retry_at = self.host.now() + LEAST_TIME_BETWEEN_IDLE_CHECKS
	end
	self:resume_service(agent)
end

---@param agent agent_manager.Record is stopping, and serves on
---@param cause? string of the save's failure; nil if the drain was abandoned
---@param traceback? string
function Lifecycle:stop_failed(agent, cause, traceback)
	if cause then
		self:count_save(agent, cause, traceback)
		self:back_off(agent, "its save failed: " .. cause, SHORT_DELAY)
		self.backlog:answer_destroys(agent, agent.last_error)
	elseif not (agent.queue and agent.queue.in_circle > 0) then -- after a circle, the stop simply begins again
		self:count "abandoned_drains"
		self:back_off(agent, "its drain was abandoned, as its handlers did not finish", LONG_DELAY)
		self.host.log(agent, "abandoned drains", agent.last_error)
		self.backlog:answer_destroys(agent, agent.last_error)
	end
	if agent.stop.reason == "evict" and agent.failures then
		agent.used = self.host.now() -- so that the other agents are tried before this one is again
	end
	self:resume_service(agent)
end

---Its last save has succeeded, and it is about to exit.
---@param agent agent_manager.Record is stopping
function Lifecycle:stopped(agent)
	local reason = agent.stop.reason
	agent.failures, agent.retry_at = nil, nil
	self:count_save(agent)
	if reason == "evict" then
		self:count "evictions"
		self.eviction:record(false)
	elseif reason == "idle" or reason == "expire" then
		self:count "expirations"
	end
	self:enter(agent, "exiting")
	self:advance(agent, agent.since)
end

---@package
---@param agent agent_manager.Record has died before its last save
---@param how string
function Lifecycle:count_death(agent, how)
	local cause = "it died before its last save: " .. how
	self:count "deaths"
	self.host.log(agent, "deaths", cause)
	self.backlog:answer_destroys(agent, cause)
	local is_resident = self.settings.policy == "resident"
	if not is_resident or self.host.now() - (agent.loaded_at or -NEVER) > LONG_DELAY then
		agent.failures, agent.retry_at = nil, nil
	end
	if is_resident then
		self:back_off(agent, cause, LONG_DELAY)
	end
end

---@param agent agent_manager.Record
local function forget_service(agent)
	agent.address, agent.is_plain, agent.loaded_at, agent.round, agent.token = nil, nil, nil, nil, nil
	agent.knows_frozen, agent.wants_destroy, agent.stop, agent.has_died, agent.is_killed = nil, nil, nil, nil, nil
end

---The service no longer exists.
---@param agent agent_manager.Record
---@param how string
function Lifecycle:gone(agent, how)
	if requests.is_destroy_first(agent) or agent.wants_destroy or agent.stop and agent.stop.reason == "destroy" then
		agent.is_member = nil
	end
	if agent.state == "loading" then
		self:fail_load(agent, how)
	elseif not Records.is_saved(agent) then
		self:count_death(agent, how)
	end
	if self.closing then
		self.closing:note_gone(agent)
	end
	if agent.queue then
		self.backlog:answer_destroys(agent)
	end
	self:free_place_of_stop(agent)
	if agent.frozen_at then
		self:set_frozen(agent, nil)
	end
	self.counts.live = self.counts.live - 1
	self:enter(agent, "absent")
	self.saves:forget(agent)
	self.by_address[agent.address or 0] = nil
	forget_service(agent)
	self:advance(agent, agent.since)
end

-- Events: shutdown

---@package
function Lifecycle:review_all()
	for _, agent in pairs(self.agents) do
		review.run(self, agent, self.host.now())
	end
	self:advance()
end

---Begins to close: residents are no longer restarted, and every message takes the slow path. No agent stops yet.
---@param closing agent_manager.Closing
function Lifecycle:close(closing)
	self.closing = closing
	for _, agent in pairs(self.agents) do
		if agent.state == "serving" or agent.state == "stopping" then
			agent.retry_at, agent.failures = nil, nil
		end
	end
	self:review_all()
end

---Stops every agent that has a service now.
---@param refuses_loads boolean
function Lifecycle:begin_round(refuses_loads)
	self.closing:begin_round(self.counts.live, refuses_loads)
	self:review_all()
end

---Fails what waits, and counts every agent that still has changes as unsaved. Their stops go on.
function Lifecycle:give_up()
	self.closing:give_up(self.agents)
	for _, agent in pairs(self.agents) do
		self.backlog:refuse_all(
			agent,
			requests.is_not_destroy,
			"shutdown",
			"the manager has run out of time to shut down"
		)
	end
	self:review_all()
end

-- Questions

Lifecycle.describe_wait = review.describe_wait

local SHOWN_AS = { queued = "queued", loading = "loading", stopping = "stopping", exiting = "stopping" }

---@param id agent_manager.Id
---@return string? state
---@return integer? address
function Lifecycle:peek(id)
	local agent = self:find(id)
	if not agent or agent.state == "absent" then
		return nil
	elseif agent.state == "serving" and not self.host.is_alive(agent) then
		return "stopping", agent.address
	end
	return SHOWN_AS[agent.state] or agent.frozen_at and "frozen" or "active", agent.address
end

---@return agent_manager.Id[] ids of the agents that have loaded, and have not had their last save
function Lifecycle:ids()
	local list = {}
	for _, agent in pairs(self.agents) do
		list[#list + 1] = (agent.state == "serving" or agent.state == "stopping") and agent.id or nil
	end
	return list
end

---@param stats? table<string, integer> to be filled in
---@return table<string, integer> stats
function Lifecycle:stats(stats)
	local counts = self.counts
	stats = stats or {}
	for name, count in pairs(counts) do
		stats[name] = name ~= "absent" and name ~= "exiting" and count or nil
	end
	stats.hits, stats.waiting = self.routes:hits(), self.backlog.waiting
	stats.stopping, stats.dropped = counts.stopping + counts.exiting, counts.dropped + self.backlog.dropped
	return stats
end

return Lifecycle
