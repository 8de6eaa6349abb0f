-- WebSocket servers and clients, over TCP or TLS. docs/web.md is the manual.
local crypt = require "skynet.crypt"
local frames = require "http.websocket.internal.frames"
local handshake = require "http.websocket.internal.handshake"
local httpd = require "http.httpd"
local message = require "http.internal.message"
local reader = require "http.internal.reader"
local skynet = require "skynet"
local socket = require "skynet.socket"
local sockethelper = require "http.sockethelper"
local transport = require "http.internal.transport"
local url = require "http.url"

local SERVER_MESSAGE_LIMIT, CLIENT_MESSAGE_LIMIT = 256 * 1024, 32 * 1024 * 1024
local HANDSHAKE_TIMEOUT = 30 * 100
-- How long a refused peer may go on sending.
local DRAIN_TIME = 100
local ABNORMAL_CLOSURE, INTERNAL_ERROR = 1006, 1011
local DEFAULT_PORTS = { ws = 80, wss = 443 }

local OPCODES, encode = frames.OPCODES, frames.encode

---@class http.websocket.Options
---@field max_message? number bytes; by default the config's `websocket_max_message`
---@field tls_context? ltls.Context

---@class http.websocket.AcceptOptions: http.websocket.Options
---@field upgrade? { header: http.Header, method: string, url: string, tls: ltls.Session? } a request already read
---@field origins? string[] the pages that may connect
---@field subprotocols? string[]
---@field handshake_timeout? number ticks

---@class http.websocket.Connection
---@field id integer
---@field addr? string
---@field real_ip? string
---@field subprotocol? string
---@field transport http.Transport
---@field is_client boolean
---@field receive? fun(): string, string
---@field state "opening"|"open"|"closing"|"closed" closing: no more frames may be sent; closed: the socket is gone

---@type table<integer, http.websocket.Connection>
local connections = {}

local websocket = {}

-- Both ends

---@param options http.websocket.Options
---@param default integer
---@return number
local function message_limit(options, default)
	local limit = options.max_message or skynet.getenv "websocket_max_message" or default
	return tonumber(limit) or error(("the limit on a websocket message is not a number: %s"):format(limit), 0)
end

---@param id integer
---@return http.websocket.Connection
local function get_connection(id)
	return connections[id] or error(("websocket %s is closed"):format(id), 3)
end

---Does nothing between a close frame and the close of the socket, which is when the last callback runs.
---@param connection http.websocket.Connection
---@param kind? string by default text, unless the payload is not UTF-8
---@param payload string
---@param masking_key? integer
local function send(connection, kind, payload, masking_key)
	if connection.state == "open" then
		local mask = connection.is_client and (masking_key and (">I4"):pack(masking_key) or crypt.randomkey():sub(5))
		connection.transport.write(encode(kind and OPCODES[kind], payload, mask or nil))
	elseif connection.state == "opening" then
		error(("websocket %d has not finished its handshake"):format(connection.id), 3)
	elseif connection.state == "closed" then
		sockethelper.check_write(connection.id, false)
	end
end

---@param connection http.websocket.Connection
---@param code? integer
---@param reason? string
local function send_close(connection, code, reason)
	if connection.state == "open" then
		pcall(function() -- the peer may have gone
			send(connection, "close", frames.close_payload(code, reason))
		end)
	end
	if connection.state ~= "closed" then
		connection.state = "closing"
	end
end

---@param connection http.websocket.Connection
local function release(connection)
	if connection.state ~= "closed" then
		connection.state = "closed"
		connection.transport:close()
	end
end

---The next message or control frame, with pings and closes answered.
---@param connection http.websocket.Connection
---@return string kind
---@return string payload
local function receive(connection)
	local kind, payload = connection.receive()
	if kind == "ping" then
		send(connection, "pong", payload)
	elseif kind == "close" then
		send_close(connection, (frames.parse_close(payload)))
	end
	return kind, payload
end

-- The server

---@param handler? table
---@param event string
local function notify(handler, event, ...)
	local callback = handler and handler[event]
	if callback then
		callback(...)
	end
end

---@param connection http.websocket.Connection
---@param is_secure boolean
---@param options http.websocket.AcceptOptions
---@return http.Header header
---@return string target
local function open_as_server(connection, is_secure, options)
	local stream, request = connection.transport, options.upgrade
	local limit = message_limit(options, SERVER_MESSAGE_LIMIT)
	local deadline <close> = sockethelper.deadline(stream.id, options.handshake_timeout or HANDSHAKE_TIMEOUT)
	if request and request.tls then
		stream:use_tls(request.tls)
	elseif is_secure then
		stream:accept_tls(options.tls_context)
	end
	local input = reader.new(stream.read, request and httpd.bytes_after(request.header))
	if not request then
		local method, target, header, version = message.read_request_head(input, httpd.header_limit)
		if version ~= "1.1" then
			message.refuse(505, "a WebSocket needs HTTP/1.1")
		end
		request = { method = method, url = target, header = header }
	end
	deadline:cancel()
	connection.subprotocol = handshake.accept(stream.write, request.method, request.header, options)
	connection.real_ip = request.header["x-real-ip"]
	connection.receive = frames.receiver(stream.read, input:rest(), true, limit)
	connection.state = "open"
	return request.header, request.url
end

---Runs until either side closes, and returns the peer's code and reason.
---@param connection http.websocket.Connection
---@param handler? table
---@param is_secure boolean
---@param options http.websocket.AcceptOptions
---@return integer? code
---@return string? reason
local function serve(connection, handler, is_secure, options)
	local id = connection.id
	notify(handler, "connect", id)
	if connection.state == "opening" then
		notify(handler, "handshake", id, open_as_server(connection, is_secure, options))
	end
	while connection.state == "open" do
		local kind, payload = receive(connection)
		if kind == "close" then
			return frames.parse_close(payload)
		elseif connection.state ~= "open" then -- closed by another coroutine during the read
			break
		elseif kind == "ping" or kind == "pong" then
			notify(handler, kind, id)
		else
			notify(handler, "message", id, payload, kind)
		end
	end
end

---Closing a socket with unread input resets it, and the peer might never learn why it was refused.
---@param connection http.websocket.Connection
local function drain(connection)
	local id, give_up = connection.id, skynet.now() + DRAIN_TIME
	repeat
		local data = connection.state ~= "closed" and not socket.invalid(id) and socket.read(id, nil, DRAIN_TIME // 10)
	until not data or skynet.now() > give_up
end

---Tells the peer and the handler how the connection ended, given the results of `serve`.
---@param connection http.websocket.Connection
---@param handler? table
---@return any failure what `accept` reports
local function report_end(connection, handler, ok, ...)
	local id, failure, state = connection.id, ..., connection.state
	local is_refusal, is_lost = message.is_refusal(failure), failure == sockethelper.socket_error
	if ok then
		return notify(handler, "close", id, ...)
	elseif is_refusal and state == "opening" then
		handshake.refuse(connection.transport.write, failure)
	end
	send_close(connection, is_refusal and failure.status or INTERNAL_ERROR, is_refusal and failure.cause or nil)
	if is_refusal and state ~= "open" or is_lost and state == "closed" then
		return notify(handler, "close", id)
	end
	failure = is_refusal and failure.cause or failure
	if handler and handler.error then
		handler.error(id, failure)
	else
		notify(handler, "close", id, ABNORMAL_CLOSURE, tostring(failure))
	end
	return not is_lost and failure or nil
end

---Serves one connection until it ends. The handler hears `connect` first, and exactly one of `close` and `error` last.
---@param id integer an accepted socket; a started one with `options.upgrade`
---@param handler? table
---@param protocol? "ws"|"wss"
---@param address? string for `addrinfo`
---@param options? http.websocket.AcceptOptions
---@return boolean ok false if the peer broke a rule or the handler raised
---@return any failure
function websocket.accept(id, handler, protocol, address, options)
	options = options or {}
	if not DEFAULT_PORTS[protocol or "ws"] then
		error(("invalid websocket protocol: %s"):format(protocol), 2)
	end
	if not options.upgrade then
		local started, cause = socket.start(id)
		if not started then
			return false, cause
		end
	elseif socket.invalid(id) then
		return false, ("socket %d is not open in this service"):format(id)
	end
	local connection = { id = id, addr = address, transport = transport.new(id), is_client = false, state = "opening" }
	connections[id] = connection
	local _ <close> = setmetatable({}, {
		__close = function()
			connections[id] = nil
			release(connection)
		end,
	})
	if handler and handler.warning then
		socket.warning(id, function(_, kilobytes)
			handler.warning(connection, kilobytes)
		end)
	end
	local ok, result, reason = xpcall(serve, debug.traceback, connection, handler, protocol == "wss", options)
	local failure = report_end(connection, handler, ok, result, reason)
	if message.is_refusal(result) then
		drain(connection)
	end
	if failure then
		return false, failure
	end
	return true
end

-- The client

---Raises if the connection or its handshake fails.
---@param address string such as "wss://example.com:8443/path?query"
---@param header? http.Header
---@param timeout? number ticks to connect, and as many again for the handshake
---@param options? http.websocket.Options
---@return integer id
function websocket.connect(address, header, timeout, options)
	options = options or {}
	local internal = require "http.internal"
	local scheme, authority, target = address:match "^(%a+)://([^/?#]*)/?([^#]*)"
	scheme = scheme and scheme:lower()
	local default_port = DEFAULT_PORTS[scheme] or error(("invalid protocol in %q: want ws or wss"):format(address), 2)
	local host, port = url.split_authority(authority)
	local limit = message_limit(options, CLIENT_MESSAGE_LIMIT)
	local offer, check_answer = handshake.offer(header)
	local head, body = internal.compose("GET", authority, "/" .. target, offer)
	local stream = transport.new(sockethelper.connect(host, port or default_port, timeout))
	local connection = { id = stream.id, addr = authority, transport = stream, is_client = true, state = "open" }
	connection.receive = stream:attempt(timeout or HANDSHAKE_TIMEOUT, function()
		if scheme == "wss" then
			stream:connect_tls(host, options.tls_context)
		end
		local status, first, answer = internal.exchange(stream, head, body)
		connection.subprotocol = check_answer(status, answer)
		return frames.receiver(stream.read, first or "", false, limit)
	end)
	connections[stream.id] = connection
	return stream.id
end

---Waits for a client's next message. Raises, having closed the connection, if it is lost or the server breaks a rule.
---@param id integer
---@return string|false message false once the server has closed
---@return string? close_payload the code in two bytes, then the reason
function websocket.read(id)
	local connection = get_connection(id)
	local ok, kind, payload
	repeat
		ok, kind, payload = pcall(receive, connection)
	until not ok or (kind ~= "ping" and kind ~= "pong")
	if ok and kind ~= "close" then
		return payload
	elseif ok then
		websocket.close(id)
		return false, payload
	end
	local failure = kind --[[@as any]]
	if message.is_refusal(failure) then
		websocket.close(id, failure.status, failure.cause)
		failure = "websocket protocol error: " .. failure.cause
	elseif failure == sockethelper.socket_error then
		websocket.close(id)
	end
	error(failure, 0)
end

-- An open connection

---@param id integer
---@param data string
---@param kind? "text"|"binary" by default text, unless the data is not UTF-8
---@param masking_key? integer for a client, in place of a random one
function websocket.write(id, data, kind, masking_key)
	if kind and kind ~= "text" and kind ~= "binary" then
		error(('a websocket message is "text" or "binary", not %s'):format(kind), 2)
	end
	send(connections[id] or get_connection(id), kind or nil, data or "", masking_key)
end

---@param id integer
function websocket.ping(id)
	send(get_connection(id), "ping", "")
end

---Does nothing if the connection has closed.
---@param id integer
---@param code? integer
---@param reason? string
function websocket.close(id, code, reason)
	local connection = connections[id]
	if connection then
		if connection.is_client then -- a server's connection stays registered until its last callback has run
			connections[id] = nil
		end
		send_close(connection, code, reason)
		release(connection)
	end
end

---@param id integer
---@return boolean
function websocket.is_close(id)
	local state = connections[id] and connections[id].state
	return state ~= "open" and state ~= "opening"
end

---@param id integer
---@return string? address the one given to `accept`, or the host and port given to `connect`
function websocket.addrinfo(id)
	return get_connection(id).addr
end

---@param id integer
---@return string? address the request's X-Real-IP, which only a proxy of yours makes true
function websocket.real_ip(id)
	return get_connection(id).real_ip
end

---@param id integer
---@return string?
function websocket.subprotocol(id)
	return get_connection(id).subprotocol
end

return websocket
