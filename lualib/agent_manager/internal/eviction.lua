-- The agents that may be evicted, least recently used first.
--
-- A request only notes its time, and does not touch this heap. So a key may be older than the truth, but never newer.
-- Keys are corrected as they come to the top.
local Heap = require "agent_manager.internal.heap"

---@class agent_manager.Eviction
---@field private heap agent_manager.Heap
---@field private routes agent_manager.Routes
---@field private declines integer evictions that agents have declined in a row
local Eviction = {}
Eviction.__index = Eviction

---@param routes agent_manager.Routes
---@return agent_manager.Eviction
function Eviction.new(routes)
	return setmetatable({ heap = Heap.new(), routes = routes, declines = 0 }, Eviction)
end

---@param agent agent_manager.Record
---@param used number when it last had a request
function Eviction:add(agent, used)
	self.heap:set(agent, used)
end

---@param agent agent_manager.Record need not have been added
function Eviction:remove(agent)
	self.heap:remove(agent)
end

---@return boolean
function Eviction:has_candidate()
	return self.heap.count > 0
end

---@return agent_manager.Record?
---@return number? used
function Eviction:least_used()
	local agent, key = self.heap:first()
	while agent and self.routes:last_used(agent) > key do
		self.heap:set(agent, self.routes:last_used(agent))
		agent, key = self.heap:first()
	end
	return agent, key
end

---Takes out the least recently used. Only the agent knows of requests that went straight to its address, so it may
---decline if it had one after the next candidate's last use; but not if all the others have just declined.
---@return agent_manager.Record victim
---@return number? unless_used_after
function Eviction:take()
	local victim = self:least_used() --[[@as agent_manager.Record]]
	self.heap:remove(victim)
	if self.declines > self.heap.count then
		return victim, nil
	end
	local _, runner_up_used = self:least_used()
	return victim, runner_up_used
end

---@param was_declined boolean
function Eviction:record(was_declined)
	self.declines = was_declined and self.declines + 1 or 0
end

return Eviction
