-- Bounds the bytes of one read of posts or reminders. A longer body is left out, and is read alone when it is needed.
local BYTES_IN_A_READ, BYTES_IN_A_BODY = 32 << 20, 8 << 10

---@param count integer the most items that the read can give
---@return integer bytes
return function(count)
	return math.min(BYTES_IN_A_READ // math.max(count, 1), BYTES_IN_A_BODY)
end
