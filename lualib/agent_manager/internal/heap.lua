-- A binary heap of distinct items, least key first, in which any item can be moved or removed in O(log n).
local priority = require "skynet.internal.priority"

---@class agent_manager.Heap
---@field count integer
local Heap = { set = priority.set, remove = priority.remove, key = priority.key, first = priority.first }
Heap.__index = Heap

---@return agent_manager.Heap
function Heap.new()
	return setmetatable(priority.new(), Heap) --[[@as agent_manager.Heap]]
end

return Heap
