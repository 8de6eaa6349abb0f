-- A first-in, first-out queue.

---@class agent_manager.Fifo
---@field count integer
---@field private taken integer
local Fifo = {}
Fifo.__index = Fifo

---@return agent_manager.Fifo
function Fifo.new()
	return setmetatable({ count = 0, taken = 0 }, Fifo)
end

---@param item any
function Fifo:push(item)
	local count = self.count + 1
	self[self.taken + count] = item -- first, because it may fail for lack of memory
	self.count = count
end

---@return any item nil if it is empty
function Fifo:first()
	return self[self.taken + 1]
end

---@param place integer from 1, for the first
---@return any item
function Fifo:at(place)
	return self[self.taken + place]
end

---@return any item nil if it is empty
function Fifo:shift()
	local item = self[self.taken + 1]
	if item ~= nil then
		self[self.taken + 1] = nil
		self.count = self.count - 1
		self.taken = self.count > 0 and self.taken + 1 or 0
	end
	return item
end

---Takes as many steps as there are items before it.
---@param item any must be in the queue
function Fifo:remove(item)
	local index = self.taken + 1
	local moved = self[index]
	while moved ~= item do
		index = index + 1
		moved, self[index] = assert(self[index]), moved
	end
	self:shift()
end

return Fifo
