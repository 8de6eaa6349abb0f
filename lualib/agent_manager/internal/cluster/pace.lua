-- Says when a host that has given shards away is ready to give more, and when it has nothing left to hand over. It has
-- no clock or services of its own.
--
-- Shards move in *steps* of one map each: see balance.lua. A step has ended when its agents have left, except for those
-- that are slow, and when the routers have had time to use its map. Every new map makes a router sync before it sends
-- again. So if maps came faster than a router's syncs, that router would send nothing until the last of them.

-- Seconds between two looks. The other times are counted in looks.
local BETWEEN_LOOKS = 0.02
local SHORTEST_STEP, LONGEST_WAIT_FOR_ROUTERS = 5, 50
-- When no agent has left for this long, the remaining ones count as slow.
local STALL = 50

---@class agent_manager.cluster.Pace
---@field private gate agent_manager.cluster.Gate
---@field private version integer of the latest step's map
---@field private age integer of that step
---@field private shortest integer the least age at which it may end
---@field private left number agents that had yet to leave at the latest look
---@field private stalled integer for how long that number has not fallen
---@field private slow integer agents that no step waits for
---@field private ready_at integer as in the offer
---@field private clean_at integer likewise
---@field private is_looking boolean
local Pace = {}
Pace.__index = Pace

---@param gate agent_manager.cluster.Gate
---@return agent_manager.cluster.Pace
function Pace.new(gate)
	local self = { gate = gate, version = 0, age = 0, shortest = 0, left = 0, stalled = 0, slow = 0 }
	self.ready_at, self.clean_at, self.is_looking = 0, 0, false
	return setmetatable(self, Pace)
end

---@private
function Pace:look()
	local gate = self.gate
	local left = gate.handover:count()
	self.age, self.stalled, self.left = self.age + 1, left < self.left and 0 or self.stalled + 1, left
	self.slow = self.stalled >= STALL and left or math.min(self.slow, left)
	local is_ready = left <= self.slow and self.age >= self.shortest
	if is_ready and (left == 0 or self.ready_at < self.version) then
		self.ready_at, self.clean_at = gate.map.version, left == 0 and gate.map.version or self.clean_at
		gate.host.report(self.ready_at, self.clean_at)
	end
	self.is_looking = self.clean_at < self.version
	if self.is_looking then
		gate.host.after(BETWEEN_LOOKS, function()
			self:look()
		end)
	end
end

---@param gave_at integer as in this host's part of the new map
function Pace:on_new_map(gave_at)
	if gave_at <= self.version then
		return
	end
	self.version, self.age, self.shortest, self.left = gave_at, 0, SHORTEST_STEP, math.huge
	if not self.is_looking then
		self:look()
	end
end

---A router that is one map behind has only heard of the step from this host first.
---@param version integer of the router's map
function Pace:on_sync(version)
	local needed = version < self.version - 1 and math.huge or 2 * self.age
	self.shortest = math.min(math.max(self.shortest, needed), LONGEST_WAIT_FOR_ROUTERS)
end

return Pace
