-- Bounds the bytes of one read of inboxes. A longer body is left out, and is read alone when it is needed.
local BYTES_IN_A_READ, BYTES_IN_A_BODY = 32 << 20, 8 << 10

---@param agents any[]
---@param limit integer of each agent's posts, and of its reminders
---@return integer bytes
return function(agents, limit)
	return math.min(BYTES_IN_A_READ // math.max(#agents, 1) // math.max(limit, 1) // 2, BYTES_IN_A_BODY)
end
