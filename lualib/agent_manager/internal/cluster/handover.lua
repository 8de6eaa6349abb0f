-- Gives a host's agents to the hosts that have gained their shards. takeover.lua is the other side. It has no clock or
-- services of its own.
--
-- An agent of a lost shard keeps running until its new owner asks for it. So the new owner sets the pace, and an agent
-- for which a request waits goes first.
local shards = require "agent_manager.internal.cluster.shards"

-- Seconds without a word from any taker, after which the agents of lost shards are stopped all the same.
local UNCLAIMED = 30

---@class agent_manager.cluster.Handover
---@field private gate agent_manager.cluster.Gate
---@field private parcels agent_manager.cluster.Parcels
---@field private answers table<agent_manager.Key, function> of each `give` that waits
---@field private claims integer grows whenever a taker asks for an agent
local Handover = {}
Handover.__index = Handover

---@param gate agent_manager.cluster.Gate
---@return agent_manager.cluster.Handover
function Handover.new(gate)
	return setmetatable({ gate = gate, parcels = gate.parcels, answers = {}, claims = 0 }, Handover)
end

---@return integer count of the ids that have yet to be handed over
function Handover:count()
	local count = 0
	for _, key in ipairs(self.parcels:keys()) do
		count = count + (self.gate:owns(key) and 0 or 1)
	end
	return count
end

---Answers a taker's survey.
---@param text string the taker's map
---@param list integer[] its new shards
---@return agent_manager.Key[]? keys nil if this host has a newer map
function Handover:list(text, list)
	self.gate:learn(text)
	if text ~= self.gate.map.text then
		return nil
	end
	local is_wanted, keys = shards.set(list), {}
	for _, key in ipairs(self.parcels:keys()) do
		keys[#keys + 1] = is_wanted[shards.of(key)] and key or nil
	end
	return keys
end

---Stops an agent for the shard's new owner.
---@param version integer of the taker's map
---@param key agent_manager.Key
---@param answer fun(contents?: agent_manager.cluster.Contents) gets nil if this host has a newer map, or gets one first
function Handover:give(version, key, answer)
	if version ~= self.gate.map.version then
		return answer()
	elseif self.answers[key] then
		self.answers[key]()
	end
	self.answers[key], self.claims = answer, self.claims + 1
	self.parcels:prepare(key, function()
		if self.answers[key] == answer then
			self.answers[key] = nil
			answer(self.parcels:remove(key))
		end
	end)
end

---@private
function Handover:discard_if_unclaimed()
	local gate, map, claims = self.gate, self.gate.map, self.claims
	gate.host.after(UNCLAIMED, function()
		if gate.map == map and self.claims ~= claims then
			return self:discard_if_unclaimed()
		end
		for _, key in ipairs(gate.map == map and self.parcels:keys() or {}) do
			if not (gate:owns(key) or self.answers[key]) then
				self.parcels:discard(key)
			end
		end
	end)
end

---Every question belongs to one map. A taker asks again if it still owns the shard.
function Handover:on_new_map()
	local answers = self.answers
	self.answers = {}
	for _, answer in pairs(answers) do
		answer()
	end
	self:discard_if_unclaimed()
end

return Handover
