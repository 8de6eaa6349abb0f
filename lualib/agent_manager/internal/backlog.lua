-- All the requests that wait in one manager: how many may, for how long, and how they are refused. Each id that has
-- any has a queue, in its record's field `queue`, which only this file sets.
local RequestQueue = require "agent_manager.internal.request_queue"
local failure = require "agent_manager.internal.failure"
local ids = require "agent_manager.internal.ids"

---@class agent_manager.Backlog
---@field waiting integer
---@field dropped integer sends that were refused
---@field private settings agent_manager.Settings
---@field private host agent_manager.Host
local Backlog = {}
Backlog.__index = Backlog

---@param settings agent_manager.Settings
---@param host agent_manager.Host
---@return agent_manager.Backlog
function Backlog.new(settings, host)
	return setmetatable({ settings = settings, host = host, waiting = 0, dropped = 0 }, Backlog)
end

---Fails a request that is in no queue.
---@param request agent_manager.Request
---@param code agent_manager.Code
---@param cause string
function Backlog:refuse(request, code, cause)
	self.dropped = self.dropped + (request.session == 0 and 1 or 0)
	self.host.fail(request, failure.not_executed(code, ids.describe(self.settings.name, request.id, cause)))
end

---Has a request wait, or refuses it if too many do.
---@param agent agent_manager.Record
---@param request agent_manager.Request
---@param now number
function Backlog:add(agent, request, now)
	local settings, count = self.settings, agent.queue and agent.queue.count or 0
	if settings.max_waiting and count >= settings.max_waiting then
		return self:refuse(request, "overloaded", ("too many waiting: %d for this agent (max_waiting)"):format(count))
	elseif self.waiting >= settings.max_waiting_total then
		local cause = ("too many waiting: %d in all (max_waiting_total)"):format(self.waiting)
		return self:refuse(request, "overloaded", cause)
	end
	agent.queue, self.waiting = agent.queue or RequestQueue.new(), self.waiting + 1
	agent.queue:push(request, now)
	if request.session ~= 0 then
		self.host.hold(request)
	end
end

---@param agent agent_manager.Record
---@param request agent_manager.Request is in its queue
function Backlog:remove(agent, request)
	local queue = agent.queue --[[@as agent_manager.RequestQueue]]
	queue:remove(request)
	agent.queue, self.waiting = queue.count > 0 and queue or nil, self.waiting - 1
end

---Fails some of an agent's requests. A broadcast is only for agents that are loaded, so it ends without a report.
---@param agent agent_manager.Record
---@param matches fun(request: agent_manager.Request): boolean
---@param code agent_manager.Code
---@param cause string
function Backlog:refuse_all(agent, matches, code, cause)
	for _, request in ipairs(agent.queue and agent.queue:find_all(matches) or {}) do
		self:remove(agent, request)
		if request.kind ~= "broadcast" then
			self:refuse(request, code, cause)
		end
	end
end

---Answers the destroys at the head of the queue, which are those that waited for the present service to stop.
---@param agent agent_manager.Record
---@param cause? string of their failure
function Backlog:answer_destroys(agent, cause)
	while agent.queue and agent.queue.head.kind == "destroy" do
		local request = agent.queue.head
		self:remove(agent, request)
		if cause then
			self:refuse(request, "stop_failed", cause)
		else
			self.host.answer(request, true)
		end
	end
end

---Fails the agent's requests that have waited too long.
---@param agent agent_manager.Record
---@param now number
---@param awaited string what they were waiting for
function Backlog:expire(agent, now, awaited)
	local cause = ("timeout after %g s waiting for %s"):format(self.settings.wait_timeout, awaited)
	while agent.queue and agent.queue.head.since + self.settings.wait_timeout <= now do
		local request = agent.queue.head
		self:remove(agent, request)
		self:refuse(request, "timeout", cause)
	end
end

return Backlog
