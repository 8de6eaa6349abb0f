-- Decides when each load, stop or background save may begin. A manager has one admission queue for each of the three.
--
-- At most `limit` are under way, each holding a place. Agents wait in order of arrival, but those that have failed
-- less often go first, so that a few broken agents cannot hold up the others. During an outage the back-off lets only
-- a few begin each second, except for urgent ones.
--
-- An agent that holds a place may itself be waiting for another agent to load or stop. If such agents filled the
-- limit, none could finish. So an agent that waits is a lender: it lends its place to what it waits for, to one agent
-- at a time.
local Heap = require "agent_manager.internal.heap"

-- An agent's key in the queue is its rank times this, plus its number of arrival. Every key fits in a float.
local RANK_STEP <const> = 1 << 42
local LAST_RANK <const> = 1000

local NEVER = math.huge

---@class agent_manager.Admission
---@field count integer agents in the queue
---@field free integer places; below 0 after `enter` has ignored the limit
---@field private name string
---@field private backoff agent_manager.Backoff
---@field private queue agent_manager.Heap
---@field private arrivals integer
---@field private lender_of table<any, integer> for agents that wait or are under way
---@field private borrowers table<integer, agent_manager.Heap> each lender's part of the queue
---@field private ready_lenders agent_manager.Heap those that have a borrower in the queue, and have not lent
---@field private has_lent table<integer, true>
local Admission = {
	---The rank of an agent that goes first, and that the back-off does not delay.
	URGENT = -1,
}
Admission.__index = Admission

---@param name string
---@param limit number
---@param backoff agent_manager.Backoff
---@return agent_manager.Admission
function Admission.new(name, limit, backoff)
	return setmetatable({
		name = name,
		count = 0,
		free = limit,
		backoff = backoff,
		queue = Heap.new(),
		arrivals = 0,
		lender_of = {},
		borrowers = {},
		ready_lenders = Heap.new(),
		has_lent = {},
	}, Admission)
end

---@private
---@param lender integer
function Admission:update_lender(lender)
	local borrowers = self.borrowers[lender]
	if borrowers and borrowers.count == 0 then
		self.borrowers[lender] = nil
	end
	if self.borrowers[lender] and not self.has_lent[lender] then
		self.ready_lenders:set(lender, select(2, borrowers:first()))
	else
		self.ready_lenders:remove(lender)
	end
end

---@private
---@param agent any is in the queue, if it gets a lender
---@param lender? integer is not its present one
function Admission:set_lender(agent, lender)
	local former = self.lender_of[agent]
	if former then
		self.borrowers[former]:remove(agent)
		self:update_lender(former)
	end
	self.lender_of[agent] = lender
	if lender then
		self.borrowers[lender] = self.borrowers[lender] or Heap.new()
		self.borrowers[lender]:set(agent, self.queue:key(agent))
		self:update_lender(lender)
	end
end

---Puts an agent in the queue. If it is there already, it keeps its time of arrival.
---@param agent any
---@param rank integer its failures in a row, or URGENT
---@param lender? integer the address of an agent that waits for it
function Admission:join(agent, rank, lender)
	local key = self.count > 0 and self.queue:key(agent)
	if not key then
		self.arrivals, self.count = self.arrivals + 1, self.count + 1
	end
	self.queue:set(agent, (rank < LAST_RANK and rank or LAST_RANK) * RANK_STEP + (key or self.arrivals) % RANK_STEP)
	if self.lender_of[agent] ~= lender then
		self:set_lender(agent, lender)
	end
end

---Takes an agent out of the queue, if it is there.
---@param agent any
function Admission:cancel(agent)
	if self.count > 0 and self.queue:remove(agent) then
		self.count = self.count - 1
		if self.lender_of[agent] then
			self:set_lender(agent, nil)
		end
	end
end

---Counts an agent as under way, whether or not a place is free.
---@param agent any
---@param lender? integer whose place it takes
function Admission:enter(agent, lender)
	self:cancel(agent)
	if lender then
		self.lender_of[agent], self.has_lent[lender] = lender, true
		self:update_lender(lender)
	else
		self.free = self.free - 1
	end
end

---@param agent any is under way
function Admission:leave(agent)
	local lender = self.lender_of[agent]
	if lender then
		self.lender_of[agent], self.has_lent[lender] = nil, nil
		self:update_lender(lender)
	else
		self.free = self.free + 1
	end
end

---@return any agent the first in the queue, or nil
function Admission:first()
	return (self.queue:first())
end

---@return integer count of the agents that would lend their place
function Admission:count_lenders()
	return self.ready_lenders.count
end

---@return number time from which `admit` may be called; math.huge if only another event can bring that about
function Admission:next_due()
	if self.count == 0 then
		return NEVER
	elseif self.ready_lenders.count > 0 then
		return -NEVER
	elseif self.free <= 0 then
		return NEVER
	end
	local _, key = self.queue:first()
	return key < 0 and -NEVER or self.backoff:allowed_at(self.name)
end

---@param now number is not before `next_due`
---@return any agent the next to begin, now counted as under way
function Admission:admit(now)
	local lender = self.ready_lenders.count > 0 and self.ready_lenders:first() or nil
	local agent, key = (lender and self.borrowers[lender] or self.queue):first()
	if key >= 0 then
		self.backoff:note_attempt(self.name, now)
	end
	self:enter(agent, lender)
	return agent
end

return Admission
