-- A sproto host's dispatch agrees with unpacking a packet, and then decoding its header and its message.
local checks = require "fuzz.checks"
local sproto = require "sproto"

local schema = sproto.parse [[
.Note { text 0 : string  next 1 : Note }
.package { type 0 : integer  session 1 : integer  ud 2 : Note  other 3 : *integer }
echo 1 { request Note  response Note }
bare 2 {}
]]

local REFUSALS = { "unpack error", "decode error", "not found", "Unknown session", "neither a type nor a session" }

-- Returns what dispatch must, with the session in place of a responder.
local function dispatch_plainly(packet)
	local bytes = sproto.unpack(packet)
	local header, size = schema:decode("package", bytes)
	if header.type then
		local message, name = schema:request_decode(header.type, bytes:sub(size + 1))
		return "REQUEST", name, message, header.session, header.ud
	end
	assert(header.session == 1, "Unknown session")
	return "RESPONSE", 1, schema:response_decode("echo", bytes:sub(size + 1)), header.ud
end

return function(bytes, pointer)
	local host = schema:host()
	host:attach(schema)("echo", {}, 1)
	local got = checks.parse(2048 * #bytes, REFUSALS, host.dispatch, host, pointer, #bytes)
	if got and got[1] == "REQUEST" and got[4] then
		local header = schema:pdecode("package", got[4](got[3], got[5]))
		checks.same(header.ud, got[5], "the response's ud")
		got[4] = header.session
	end
	checks.same(got, checks.parse(math.huge, REFUSALS, dispatch_plainly, bytes), "dispatching")
end
