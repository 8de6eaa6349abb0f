-- http.websocket: its frames, both handshakes, and how connections end.
local crypt = require "skynet.crypt"
local frames = require "http.websocket.internal.frames"
local handshake = require "http.websocket.internal.handshake"
local httpd = require "http.httpd"
local message = require "http.internal.message"
local skynet = require "skynet"
local socket = require "skynet.socket"
local sockethelper = require "http.sockethelper"
local testing = require "support.testing"
local tls = require "skynet.tls"
local web = require "support.web"
local websocket = require "http.websocket"

local case, equal, raises = testing.case, testing.equal, testing.raises
local OPENING = "GET /path HTTP/1.1\r\nHost: a\r\nUpgrade: WebSocket\r\nConnection: keep-alive, Upgrade\r\n"
	.. "Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"

-- A client's frame, with any first byte.
local function frame(first, payload)
	return string.char(first) .. frames.encode(frames.OPCODES.binary, payload, web.random_bytes(4)):sub(2)
end

local CLOSE = frame(0x88, "")

-- An echo server. Its record holds the callbacks of the last connection, and in `result` what `accept` returned.
local function echo_server(options, protocol)
	local record, handler = {}, {}
	for event in ("connect handshake message ping pong close error"):gmatch "%a+" do
		handler[event] = function(id, first, second)
			record.id = id
			table.insert(record.events, event)
			record[event] = { first, second, websocket.addrinfo(id) }
			if event ~= "message" then
				return
			elseif first == "raise" then
				error "the handler's bug"
			elseif first == "bye" then
				websocket.close(id, 4000, ("é"):rep(100))
			else
				websocket.write(id, first, second)
			end
		end
	end
	record.handler = handler
	record.port = web.listen(function(id)
		record.events, record.result = {}, nil
		record.result = { websocket.accept(id, handler, protocol, "peer", options) }
	end)
	record.url = ("%s://127.0.0.1:%d"):format(protocol or "ws", record.port)
	function record.ending()
		testing.wait_for(function()
			return record.result
		end)
		return table.concat(record.events, " "), table.unpack(record.result)
	end
	return record
end

-- Sends bytes, and returns the head and the rest of what the server says before it closes.
local function exchange(server, text)
	local id = assert(socket.open("127.0.0.1", server.port))
	socket.write(id, text)
	local reply = socket.readall(id) or ""
	socket.close(id)
	return reply:match "^(.-\r\n)\r\n(.*)"
end

case("the RFC's examples, with a ping between fragments", function()
	local server = echo_server()
	local hello = crypt.hexdecode "818537fa213d7f9f4d5158"
	local fragments = frame(0x01, "\xc3") .. frame(0x89, "hi") .. frame(0x00, "") .. frame(0x80, "\xa9")
	local head, rest = exchange(server, OPENING .. "\r\n" .. hello .. fragments .. frame(0x88, "\x03\xe8"))
	assert(head:find "^HTTP/1.1 101 " and head:find("Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n", 1, true), head)
	equal(rest, "\x81\x05Hello\x8a\x02hi\x81\x02é\x88\x02\x03\xe8")
	equal({ server.ending() }, { "connect handshake message ping message close", true })
	equal({ server.handshake[2], server.close }, { "/path", { 1000, "", "peer" } })
end)

case("each broken rule gets its close code, and one error callback", function()
	local server = echo_server { max_message = 10 }
	local broken = {
		["\x81\x02hi"] = 1002,
		[frame(0xc1, "")] = 1002,
		[frame(0x83, "")] = 1002,
		[frame(0x09, "")] = 1002,
		[frame(0x89, ("x"):rep(126))] = 1002,
		[frame(0x80, "")] = 1002,
		[frame(0x01, "") .. frame(0x81, "")] = 1002,
		[frame(0x88, "x")] = 1002,
		[frame(0x88, "\x03\xed")] = 1002,
		["\x82\xff" .. ("\xff"):rep(8)] = 1002,
		[frame(0x81, "\xed\xa0\x80")] = 1007,
		[frame(0x88, "\x03\xe8\xff")] = 1007,
		["\x82\xff\x7f" .. ("\xff"):rep(7)] = 1009,
		[frame(0x02, "123456") .. frame(0x80, "78901")] = 1009,
	}
	for text, code in pairs(broken) do
		local _, rest = exchange(server, OPENING .. "\r\n" .. text)
		equal({ (">BxI2"):unpack(rest) }, { 0x88, code, 5 }, crypt.hexencode(text))
		equal({ server.ending() }, { "connect handshake error", false, rest:sub(5) })
	end
	equal(
		select(2, exchange(server, OPENING .. "\r\n" .. frame(0x82, "1234567890") .. CLOSE)),
		"\x82\n1234567890\x88\0"
	)
end)

case("a bad handshake gets its status, and one close callback", function()
	local server = echo_server { origins = { "https://game.test" } }
	local refused = {
		[OPENING:gsub("GET", "PUT")] = 400,
		[OPENING:gsub("1%.1", "1.0")] = 505,
		[OPENING:gsub("WebSocket\r", "h2c\r")] = 426,
		[OPENING:gsub("13", "8")] = 426,
		[OPENING:gsub(", Upgrade", "")] = 400,
		[OPENING:gsub("ZQ==", "")] = 400,
		[OPENING .. "Sec-WebSocket-Key: again\r\n"] = 400,
		[OPENING .. "Origin: https://game.test.other\r\n"] = 403,
		[OPENING .. "Origin: null\r\n"] = 403,
		[OPENING .. ("A: b\r\n"):rep(5000)] = 413,
	}
	for text, status in pairs(refused) do
		equal(tonumber(exchange(server, text .. "\r\n"):match " (%d+)"), status, text)
		equal({ server.ending() }, { "connect close", true })
	end
	assert(exchange(server, OPENING .. "Origin: https://game.test\r\n\r\n" .. CLOSE):find " 101 ")
	local short_timeout = echo_server { handshake_timeout = 1 }
	exchange(short_timeout, "GET")
	equal({ short_timeout.ending() }, { "connect error", true })
end)

case("subprotocols", function()
	local function chosen(offer, subprotocols)
		local id =
			websocket.connect(echo_server({ subprotocols = subprotocols }).url, { ["Sec-WebSocket-Protocol"] = offer })
		local subprotocol = websocket.subprotocol(id)
		websocket.close(id)
		return subprotocol
	end
	equal({ chosen "a, chat", chosen "a, b", chosen("a, b", { "b", "a" }) }, { "chat", "a", "b" })
	equal({ chosen("a", { "b" }), chosen(nil) }, {})
end)

case("a client and a server exchange every size over ws and wss", function()
	local secure = { tls_context = web.certificates() "good" }
	local trusting = { tls_context = tls.context { cafile = "ca.pem" } }
	for _, server in ipairs { echo_server(), echo_server(secure, "wss") } do
		local id = websocket.connect(server.url .. "?a=b#c", { ["X-Real-IP"] = "10.0.0.1" }, nil, trusting)
		for _, size in ipairs { 0, 125, 126, 65535, 65536, 256 * 1024 } do
			local data = web.random_bytes(256):rep(1024):sub(1, size)
			websocket.ping(id)
			websocket.write(id, data)
			equal({ websocket.read(id) }, { data })
			equal(server.message[2], size == 0 and "text" or "binary")
		end
		equal({ server.handshake[2], websocket.real_ip(server.id) }, { "/?a=b", "10.0.0.1" })
		websocket.write(id, "bye", "text", 0x01020304)
		equal({ websocket.read(id) }, { false, "\x0f\xa0" .. ("é"):rep(61) })
		assert(websocket.is_close(id) and server.ending():find "message close$")
		raises("is closed", websocket.write, id, "late")
	end
	local server = echo_server(secure, "wss")
	raises("certificate verify failed", websocket.connect, server.url)
	equal((server.ending()), "connect error")
	web.wait_until_closed()
end)

case("every way to end has exactly one final callback", function()
	local function ending(server, act)
		local id = websocket.connect(server.url)
		act(id)
		local events, ok, failure = server.ending()
		websocket.close(id)
		return events:match "^connect handshake (.*)", ok, failure
	end
	local server = echo_server()
	equal({ ending(server, websocket.close) }, { "close", true })
	equal({ ending(server, socket.shutdown) }, { "error", true })
	assert(server.error[1] == sockethelper.socket_error)
	local function kick()
		websocket.close(server.id)
	end
	equal({ ending(server, kick) }, { "close", true })
	local events, ok, failure = ending(server, function(id)
		websocket.write(id, "raise")
		equal({ websocket.read(id) }, { false, "\x03\xf3" })
	end)
	assert(events == "message error" and not ok and failure:find "the handler's bug.*stack traceback")
	server.handler.error = nil
	equal({ ending(server, socket.shutdown) }, { "close", true })
	equal(server.close[1], 1006)
	assert(websocket.is_close(server.id))
	web.wait_until_closed()
end)

case("a wrong protocol, kind or socket is named", function()
	raises("invalid websocket protocol: http", websocket.accept, 1, {}, "http")
	local server = echo_server()
	local id = websocket.connect(server.url)
	raises('"text" or "binary", not ping', websocket.write, id, "a", "ping")
	websocket.close(id)
	server.ending()
	web.wait_until_closed()
	equal(websocket.accept(id, {}), false)
	local refusal = { false, ("socket %d is not open in this service"):format(id) }
	equal({ websocket.accept(id, {}, "ws", "peer", { upgrade = {} }) }, refusal)
end)

case("the handler is warned of a client that does not read", function()
	local server, warned = echo_server(), nil
	function server.handler.handshake(id)
		websocket.write(id, ("x"):rep(1 << 10):rep(32 << 10), "binary")
	end
	function server.handler.warning(connection, kilobytes)
		warned = warned or { connection.id, kilobytes >= 1024 }
	end
	local id = assert(socket.open("127.0.0.1", server.port))
	socket.write(id, OPENING .. "\r\n")
	socket.pause(id)
	testing.wait_for(function()
		return warned
	end)
	equal(warned, { server.id, true })
	socket.shutdown(id)
	server.ending()
end)

case("a client refuses a wrong answer, and a server that breaks a rule", function()
	local function answering(edit, after)
		return "ws://127.0.0.1:"
			.. web.listen(function(id)
				local _, _, method, header = httpd.read_request(sockethelper.readfunc((socket.start(id))))
				local write, written = web.sink()
				pcall(handshake.accept, write, method, header, {})
				socket.write(id, written():gsub(edit[1] or "^", edit[2] or "") .. (after or ""))
				socket.readall(id)
				socket.close(id)
			end)
	end
	raises("code[403]", websocket.connect, answering { "101", "403" })
	raises("wrong Sec-WebSocket-Accept", websocket.connect, answering { "Accept: ", "%0x" })
	raises("did not upgrade", websocket.connect, answering { "websocket", "other" })
	raises("not offered", websocket.connect, answering { "Connection", "Sec-WebSocket-Protocol: x\r\n%0" })
	raises("extension", websocket.connect, answering { "Connection", "Sec-WebSocket-Extensions: x\r\n%0" })
	raises("timeout", websocket.connect, answering { ".*" }, nil, 5)
	raises("CR, LF", websocket.connect, answering {}, { a = "\r\n" })
	local id = websocket.connect(answering({}, "\x81\x02hi" .. frame(0x81, "masked")))
	equal(websocket.read(id), "hi")
	raises("a server's frame is masked", websocket.read, id)
	skynet.setenv("websocket_max_message", "2")
	raises("too large", websocket.read, websocket.connect(answering({}, "\x81\x03")))
	web.wait_until_closed()
end)

local function receive_all(text, most)
	local receive, got = frames.receiver(web.source(text, most), "", true, 1000), {}
	while true do
		local ok, kind, payload = pcall(receive)
		if not ok then
			assert(kind == sockethelper.socket_error or message.is_refusal(kind), kind)
			return got, kind.status
		end
		got[#got + 1] = { kind, payload }
	end
end

case("any fragmentation and any split give the same messages; damage is refused cleanly", function()
	local codes = {}
	for seed in testing.seeds(1000) do
		local wanted, text = {}, ""
		for _ = 1, 3 do
			local opcode, size = math.random(2), math.random(0, 200)
			local payload = opcode == 1 and utf8.char(math.random(0x1000)):rep(size) or web.random_bytes(size)
			local first, left = opcode, payload
			while math.random(2) == 1 do
				local cut = math.random(0, #left)
				text, first, left = text .. frame(first, left:sub(1, cut)) .. frame(0x89, "p"), 0, left:sub(cut + 1)
				wanted[#wanted + 1] = { "ping", "p" }
			end
			text = text .. frame(0x80 | first, left)
			wanted[#wanted + 1] = { opcode == 1 and "text" or "binary", payload }
		end
		equal({ receive_all(text, 1 << seed % 11) }, { wanted }, "seed " .. seed)
		text = web.damage(text)
		local got, code = receive_all(text)
		equal({ receive_all(text, 3) }, { got, code }, "seed " .. seed)
		codes[code or "none"] = true
	end
	assert(codes[1002] and codes[1007] and codes[1009])
end)

testing.run()
