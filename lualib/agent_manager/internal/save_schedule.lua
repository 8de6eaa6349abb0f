-- When each agent is saved in the background: after a freeze, every `save_interval`, and again after a failure.
local Admission = require "agent_manager.internal.admission"
local Backoff = require "agent_manager.internal.backoff"

local NEVER = math.huge
local LONGEST_DELAY = 1

---@class agent_manager.SavePlan
---@field due_at? number
---@field reason string
---@field began_at? number of the save that is running; math.huge once it has been reported as hung
---@field failures integer in a row

---@class agent_manager.SaveSchedule
---@field private settings agent_manager.Settings
---@field private host agent_manager.Host
---@field admission agent_manager.Admission of the saves that are due
---@field private plans table<agent_manager.Record, agent_manager.SavePlan>
local SaveSchedule = {}
SaveSchedule.__index = SaveSchedule

---@param settings agent_manager.Settings
---@param host agent_manager.Host
---@param backoff agent_manager.Backoff
---@return agent_manager.SaveSchedule
function SaveSchedule.new(settings, host, backoff)
	local admission = Admission.new("save", NEVER, backoff)
	return setmetatable({ settings = settings, host = host, admission = admission, plans = {} }, SaveSchedule)
end

---@param agent agent_manager.Record
---@param reason string
---@param time number
function SaveSchedule:plan(agent, reason, time)
	local plan = self.plans[agent] or { failures = 0 }
	self.plans[agent], plan.reason, plan.due_at = plan, reason, time
end

---Spread evenly from half the interval to the whole, so that agents loaded together do not save together.
---@param agent agent_manager.Record
---@param now number
function SaveSchedule:plan_periodic(agent, now)
	local interval = self.settings.save_interval
	if interval and not agent.has_nothing_to_save then
		self:plan(agent, "interval", now + interval * (1 + self.host.random()) / 2)
	end
end

---Queues the save of a serving agent if it is due, and reports one that hangs.
---@param agent agent_manager.Record
---@param now number
---@return number time when this must next be called
function SaveSchedule:review(agent, now)
	local plan, timeout = self.plans[agent], self.settings.stop_timeout
	if not plan then
		return NEVER
	elseif plan.began_at and plan.began_at + timeout <= now then
		self.host.log(agent, "slow saves", ("its save has not ended after %g s"):format(timeout))
		plan.began_at = NEVER
	end
	if plan.began_at then
		return plan.began_at + timeout
	elseif plan.due_at > now then
		return plan.due_at
	end
	self.admission:join(agent, plan.failures)
	return NEVER
end

---@param now number is not before the admission's `next_due`
---@return agent_manager.Record agent whose save has begun
function SaveSchedule:begin_next(now)
	local agent = self.admission:admit(now)
	local plan = self.plans[agent]
	plan.began_at, plan.due_at = now, nil
	self.host.save(agent, plan.reason)
	return agent
end

---@param agent agent_manager.Record
---@param has_failed boolean
---@param now number
function SaveSchedule:finish(agent, has_failed, now)
	local plan = self.plans[agent]
	plan.began_at, plan.failures = nil, has_failed and plan.failures + 1 or 0
	if has_failed then
		plan.due_at = now + Backoff.delay(plan.failures, LONGEST_DELAY)
	elseif not plan.due_at then
		self.plans[agent] = nil
		self:plan_periodic(agent, now)
	end
end

---@param agent agent_manager.Record
function SaveSchedule:forget(agent)
	self.plans[agent] = nil
end

return SaveSchedule
