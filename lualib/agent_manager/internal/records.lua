-- The data of a manager's lifecycle: a record for each id, the counts, and the queues that the records wait in. The
-- methods here change a record and keep the counts and the queues in step with it. They decide nothing about what comes
-- next: see lifecycle.lua.
local Admission = require "agent_manager.internal.admission"
local Backlog = require "agent_manager.internal.backlog"
local Backoff = require "agent_manager.internal.backoff"
local Eviction = require "agent_manager.internal.eviction"
local Heap = require "agent_manager.internal.heap"
local Routes = require "agent_manager.internal.routes"
local SaveSchedule = require "agent_manager.internal.save_schedule"
local ids = require "agent_manager.internal.ids"
local requests = require "agent_manager.internal.requests"

local NEVER = math.huge

local COUNTS = [[live frozen absent queued loading serving stopping exiting loads evictions expirations saves
	failed_saves failed_loads abandoned_drains deaths dropped]]

---@class agent_manager.Records
---@field settings agent_manager.Settings
---@field routes agent_manager.Routes
---@field backlog agent_manager.Backlog
---@field counts table<string, integer>
---@field by_address table<integer, agent_manager.Record>
---@field closing? agent_manager.Closing
---@field host agent_manager.Host
---@field agents table<agent_manager.Key, agent_manager.Record>
---@field timers agent_manager.Heap agents, by `review_at`
---@field next_review_at number the earliest of those times
---@field load_backoff agent_manager.Backoff
---@field save_backoff agent_manager.Backoff
---@field loads agent_manager.Admission
---@field stops agent_manager.Admission
---@field saves agent_manager.SaveSchedule
---@field eviction agent_manager.Eviction
---@field making_room integer stops that queued loads are counting on
---@field next_begins_at number when a load, stop or save that is being held back may begin
---@field last_token integer
local Records = {}
Records.__index = Records

-- The longest delays before an agent's next attempt, in seconds. The short one follows a failed load or save, so that
-- service resumes soon after the storage does. The long one follows a death or an abandoned drain.
local SHORT_DELAY, LONG_DELAY = 1, 30
Records.SHORT_DELAY, Records.LONG_DELAY = SHORT_DELAY, LONG_DELAY

---@param settings agent_manager.Settings
---@param host agent_manager.Host
---@param last_token integer tokens are counted on from here
---@return agent_manager.Records
function Records.new(settings, host, last_token)
	local counts, routes, load_backoff, save_backoff = {}, Routes.new(), Backoff.new(), Backoff.new()
	for name in COUNTS:gmatch "%S+" do
		counts[name] = 0
	end
	return setmetatable({
		settings = settings,
		host = host,
		routes = routes,
		backlog = Backlog.new(settings, host),
		counts = counts,
		agents = {},
		by_address = {},
		timers = Heap.new(),
		next_review_at = NEVER,
		load_backoff = load_backoff,
		save_backoff = save_backoff,
		loads = Admission.new("load", settings.max_loading, load_backoff),
		stops = Admission.new("stop", settings.max_stopping, save_backoff),
		saves = SaveSchedule.new(settings, host, save_backoff),
		eviction = Eviction.new(routes),
		making_room = 0,
		next_begins_at = NEVER,
		last_token = last_token,
	}, Records)
end

---@param name string
---@param change? integer
function Records:count(name, change)
	self.counts[name] = self.counts[name] + (change or 1)
end

---@param id agent_manager.Id
---@return agent_manager.Record?
function Records:find(id)
	return self.agents[id] or self.agents[ids.key(id)]
end

---@param id agent_manager.Id
---@return agent_manager.Record
function Records:find_or_add(id)
	local key = ids.key(id)
	local agent = self.agents[key]
	if not agent then
		-- The table has room for eight fields. Most agents need no more: `queue`, `address` and `stop` are the others.
		agent = { id = id, state = "absent", since = 0, used = 0, review_at = NEVER }
		self.agents[key], self.counts.absent = agent, self.counts.absent + 1
	end
	return agent
end

---@param agent agent_manager.Record
---@return boolean is_saved whether its last save has succeeded, or it has nothing to save
function Records.is_saved(agent)
	return agent.state == "exiting" and not agent.has_died
end

---@return boolean
function Records:is_full()
	return self.counts.live >= (self.settings.capacity or NEVER)
end

---The one place where a state changes.
---@param agent agent_manager.Record
---@param state agent_manager.State
---@param now? number
function Records:enter(agent, state, now)
	local left = agent.state
	if left == "queued" then
		self.loads:cancel(agent)
	elseif left == "loading" then
		self.loads:leave(agent)
	elseif left == "serving" then
		self.routes:close(agent)
		self.stops:cancel(agent)
		self.saves.admission:cancel(agent) -- its plan is kept, in case it serves again
		self.eviction:remove(agent)
	end
	local counts = self.counts
	counts[left], counts[state] = counts[left] - 1, counts[state] + 1
	agent.state, agent.since = state, now or self.host.now()
end

---@param agent agent_manager.Record
---@param time number of its next review; math.huge for none
function Records:set_timer(agent, time)
	if time == NEVER then
		local _, earliest = self.timers:remove(agent)
		self.next_review_at = earliest
	else
		self.next_review_at = self.timers:set(agent, time)
	end
	agent.review_at = time
end

---@param agent agent_manager.Record
---@param time? number nil thaws it
function Records:set_frozen(agent, time)
	self:count("frozen", (time and 1 or 0) - (agent.frozen_at and 1 or 0))
	agent.frozen_at = time
end

---@param agent agent_manager.Record
---@param cause string
---@param longest number seconds
function Records:back_off(agent, cause, longest)
	agent.failures, agent.last_error = (agent.failures or 0) + 1, cause
	agent.retry_at = self.host.now() + Backoff.delay(agent.failures, self.closing and SHORT_DELAY or longest)
end

---Callers get the cause. Sends wait for the next attempt, unless no attempt can ever succeed. Nor do they keep an erase
---waiting, because the erase may be the cure.
---@param agent agent_manager.Record is loading
---@param cause string
---@param traceback? string
---@param is_permanent? boolean
function Records:fail_load(agent, cause, traceback, is_permanent)
	cause = "its load failed: " .. cause
	self:count "failed_loads"
	self.host.log(agent, "failed loads", cause, traceback)
	self.load_backoff:record(true)
	self:back_off(agent, cause, SHORT_DELAY)
	local erase = agent.queue and agent.queue:find_last(requests.is_erase)
	local sends_fail_until = is_permanent and NEVER or erase and erase.since or -NEVER
	self.backlog:refuse_all(agent, function(request)
		return requests.is_not_destroy(request) and (request.session ~= 0 or request.since <= sends_fail_until)
	end, "load_failed", cause)
	self:enter(agent, "exiting") -- there is nothing to save
end

---@param stop agent_manager.Stop
function Records:stop_counting_on(stop)
	if stop.makes_room then
		stop.makes_room, self.making_room = nil, self.making_room - 1
	end
end

---The agent's stop has ended, or may never end.
---@param agent agent_manager.Record
function Records:free_place_of_stop(agent)
	local stop = agent.stop
	if stop and not stop.is_overdue then
		self.stops:leave(agent)
		self:stop_counting_on(stop)
	end
end

return Records
