---@meta skynet.internal.priority
-- Implemented in lualib-src/priority/: a binary heap of distinct items, least key first. Keys are kept as floats.
-- A heap's items are all integers, or all tables and functions.
local priority = {}

---@return { count: integer } heap
function priority.new() end

---Adds an item, or gives it a new key.
---@param heap table
---@param item any
---@param key number
---@return number least of all keys
function priority.set(heap, item, key) end

---@param heap table
---@param item any
---@return boolean was_there
---@return number least of the keys that are left; math.huge if none is
function priority.remove(heap, item) end

---@param heap table
---@param item any
---@return number key nil if the item is not in the heap
function priority.key(heap, item) end

---@param heap table
---@return any item nil if the heap is empty
---@return number key
function priority.first(heap) end

return priority
