-- WebSocket frames are read as a plain parser reads them, however little of them has come, and survive a round trip.
local checks = require "fuzz.checks"
local wire = require "skynet.internal.websocket"

local ROOM = 70000
local IS_OPCODE = { [0] = true, true, true, [8] = true, [9] = true, [10] = true }

local function unmask(payload, mask)
	return (
		payload:gsub("()(.)", function(at, char)
			return string.char(char:byte() ~ mask:byte((at - 1) % 4 + 1))
		end)
	)
end

-- The frames, and the code of the refusal that ends them, if there is one.
local function read_plainly(bytes, is_masked)
	local frames, at = {}, 1
	while at < #bytes do
		local first, second = bytes:byte(at, at + 1)
		local opcode, is_final, size = first & 0x7f, first >= 0x80, second & 0x7f
		if not IS_OPCODE[opcode] or (second >= 0x80) ~= is_masked or opcode >= 8 and (size > 125 or not is_final) then
			return frames, 1002
		end
		at = at + 2
		if size > 125 then
			local format = size == 126 and ">I2" or ">i8"
			if at + format:packsize() - 1 > #bytes then
				break
			end
			size, at = format:unpack(bytes, at)
		end
		if size < 0 or size > ROOM then
			return frames, size < 0 and 1002 or 1009
		end
		local mask = is_masked and bytes:sub(at, at + 3)
		at = at + (mask and 4 or 0) + size
		if at - 1 <= #bytes then
			local payload = bytes:sub(at - size, at - 1)
			frames[#frames + 1] = { opcode, mask and unmask(payload, mask) or payload, is_final }
		end
	end
	return frames
end

-- Starts with the first `given` bytes, and gives the decoder only as many more as it asks for.
local function read_all(bytes, given, is_masked)
	local frames, input, taken = {}, bytes:sub(1, given), 0
	while true do
		local opcode, payload, is_final, now_taken = wire.decode(input, taken, is_masked, ROOM)
		if opcode then
			frames[#frames + 1], taken = { opcode, payload, is_final }, now_taken
		elseif opcode == false then
			return frames, payload
		elseif given + payload > #bytes then
			return frames
		else
			assert(payload > 0, "the decoder asks for nothing")
			input, taken, given = input:sub(taken + 1) .. bytes:sub(given + 1, given + payload), 0, given + payload
		end
	end
end

return function(bytes)
	local is_text = utf8.len(bytes) ~= nil
	checks.same(wire.is_text(bytes), is_text, "whether it is UTF-8")
	for _, is_masked in ipairs { false, true } do
		local frames, code = read_plainly(bytes, is_masked)
		for _, given in ipairs { 0, #bytes // 2, #bytes } do
			local got = checks.parse(512 * #bytes, {}, read_all, bytes, given, is_masked)
			checks.same({ got[1], got[2] }, { frames, code }, "frames")
		end
		local frame = wire.encode(nil, bytes, is_masked and "\1\130\3\244" or nil)
		local decoded = { wire.decode(frame, 0, is_masked, math.huge) }
		checks.same(decoded, { is_text and 1 or 2, bytes, true, #frame }, "a round trip")
	end
end
