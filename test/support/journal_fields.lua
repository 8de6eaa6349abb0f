-- Turns the results of journal.commit into a table of packed values by packed key, with false for a deleted field.
local skynet = require "skynet"

local ABSENT = "\xff\xff\xff\xff"

return function(pointer, size)
	if not pointer then
		return nil
	end
	local bytes, fields, at = skynet.tostring(pointer, size), {}, 1
	skynet.trash(pointer, size)
	while at <= size do
		local key
		key, at = string.unpack("<s4", bytes, at)
		assert(fields[key] == nil, "a field is written twice")
		if bytes:sub(at, at + 3) == ABSENT then
			fields[key], at = false, at + 4
		else
			fields[key], at = string.unpack("<s4", bytes, at)
		end
	end
	return fields
end
