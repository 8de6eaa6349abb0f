-- WebSocket frames and messages (RFC 6455, section 5). It knows nothing of sockets.
local message = require "http.internal.message"
local reader = require "http.internal.reader"
local wire = require "skynet.internal.websocket"

local CONTINUATION <const> = 0
local TEXT <const> = 1
local CLOSE <const> = 8
local CONTROL_LIMIT = 125
local PROTOCOL_ERROR, INVALID_TEXT = 1002, 1007

-- The opcodes from CLOSE on are those of control frames.
local OPCODES = { text = TEXT, binary = 2, close = CLOSE, ping = 9, pong = 10 }
local KINDS = {}
for kind, opcode in pairs(OPCODES) do
	KINDS[opcode] = kind
end

local decode, is_text = wire.decode, wire.is_text
-- A refusal's status is the code to close with.
local refuse = message.refuse

local frames = { OPCODES = OPCODES, encode = wire.encode }

---Whether a close frame may carry that code.
---@param code integer
---@return boolean
function frames.is_close_code(code)
	return code >= 1000 and code <= 1003 or code >= 1007 and code <= 1014 or code >= 3000 and code <= 4999
end

---@param code? integer
---@param reason? string cut to the whole characters that fit
---@return string payload
function frames.close_payload(code, reason)
	if not code then
		return ""
	end
	reason = (reason or ""):sub(1, CONTROL_LIMIT - 2)
	local _, invalid_at = utf8.len(reason)
	return (">I2"):pack(code) .. reason:sub(1, (invalid_at or 0) - 1)
end

---@param payload string
---@return integer? code
---@return string? reason
function frames.parse_close(payload)
	if #payload >= 2 then
		return (">I2"):unpack(payload), payload:sub(3)
	end
end

---@param payload string
local function check_close(payload)
	local code, reason = frames.parse_close(payload)
	if #payload == 1 or code and not frames.is_close_code(code) then
		refuse(PROTOCOL_ERROR, "a close frame has an invalid code")
	elseif reason and not is_text(reason) then
		refuse(INVALID_TEXT, "a close frame's reason is not UTF-8")
	end
end

---Returns a function that reads the next whole message or control frame, and raises a refusal for a broken rule.
---@param read http.Read
---@param input string what comes before that function's bytes
---@param masked boolean whether the peer is a client
---@param limit number bytes in a message
---@return fun(): string, string receive gives the kind and the payload
function frames.receiver(read, input, masked, limit)
	local taken = 0
	-- The message in progress. Control frames may come between its fragments.
	local begun, fragments, held = nil, nil, 0
	return function()
		while true do
			if input == "" then
				input = read()
			end
			local opcode, payload, is_final, now_taken = decode(input, taken, masked, limit - held)
			while opcode == nil do
				input, taken = input:sub(taken + 1) .. read(payload), 0
				opcode, payload, is_final, now_taken = decode(input, 0, masked, limit - held)
			end
			if not opcode then
				refuse(payload, is_final)
			elseif now_taken == #input then
				input, taken = "", 0
			else
				taken = now_taken
			end

			if opcode >= CLOSE then
				if opcode == CLOSE then
					check_close(payload)
				end
				return KINDS[opcode], payload
			elseif (opcode == CONTINUATION) ~= (begun ~= nil) then
				refuse(PROTOCOL_ERROR, "the fragments of a message are out of order")
			elseif begun or not is_final then
				begun, fragments, held = begun or opcode, fragments or {}, held + #payload
				reader.collect(fragments, payload)
				if is_final then
					opcode, payload = begun, table.concat(fragments)
					begun, fragments, held = nil, nil, 0
				end
			end
			if is_final then
				if opcode == TEXT and not is_text(payload) then
					refuse(INVALID_TEXT, "a text message is not UTF-8")
				end
				return KINDS[opcode], payload
			end
		end
	end
end

return frames
