-- Which shard an id belongs to. Nodes own shards, not single ids, so a small map places any number of agents.
local core = require "skynet.core"

local shards = {
	---Shards are numbered from 1. lualib-src/core/shard.c has the same number, and the hash function.
	COUNT = 1024,
	of = core.shard_of,
}

---@param set table<integer, any>
---@return integer[] list in order
function shards.list(set)
	local list = {}
	for shard in pairs(set) do
		list[#list + 1] = shard
	end
	table.sort(list)
	return list
end

---@param list integer[]
---@return table<integer, true> set
function shards.set(list)
	local set = {}
	for _, shard in ipairs(list) do
		set[shard] = true
	end
	return set
end

return shards
