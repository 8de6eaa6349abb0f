-- Schemas as objects: messages by the name of their type or protocol, and hosts that pair responses with requests.
local core = require "sproto.core"

local encode, decode, pencode, pdecode = core.encode, core.decode, core.pencode, core.pdecode

---@class sproto.Protocol
---@field name string
---@field tag integer
---@field request? sproto.Type
---@field response? sproto.Type

---The module is also the class of schema objects, so programs can add methods to it.
---@class sproto
---@field __cobj sproto.Schema
---@field __tcache table<string, sproto.Type>
---@field __pcache table<string|integer, sproto.Protocol>
local sproto = { pack = core.pack, unpack = core.unpack }

---@class sproto.Host
---@field __proto sproto
---@field __package sproto.Type
---@field __session table<any, sproto.Protocol> the requests that await a response
local Host = { dispatch = core.dispatch }

local HOST = { __index = Host }
local WEAK_VALUES = { __mode = "v" }
local BORROWER = { __index = sproto }
local OWNER = {
	__index = sproto,
	__gc = function(self)
		core.deleteproto(self.__cobj)
		self.__cobj, self.__tcache, self.__pcache = nil, nil, nil
	end,
}

local function wrap(schema, metatable)
	return setmetatable({ __cobj = schema, __tcache = {}, __pcache = setmetatable({}, WEAK_VALUES) }, metatable)
end

---@param compiled string what sprotoparser.parse returns
---@return sproto
function sproto.new(compiled)
	return wrap(assert(core.newproto(compiled)), OWNER)
end

---Wraps a schema that was made elsewhere, and holds it until this service ends.
---@param schema sproto.Schema
---@return sproto
function sproto.sharenew(schema)
	core.keepproto(schema)
	return wrap(schema, BORROWER)
end

---@param text string
---@return sproto
function sproto.parse(text)
	return sproto.new(require("sprotoparser").parse(text))
end

local function find_type(self, name)
	local found = core.querytype(self.__cobj, name) or error(("sproto type %s not found"):format(name), 3)
	self.__tcache[name] = found
	return found
end

local function find_protocol(self, key)
	local other, request, response = core.protocol(self.__cobj, key)
	if not other then
		error(("sproto protocol %s not found"):format(key), 3)
	end
	local protocol = { name = key, tag = other, request = request, response = response }
	if type(key) == "number" then
		protocol.name, protocol.tag = other, key
	end
	-- The schema is set as the metatable, so it lives as long as these pointers do, and pairs() does not show it.
	self.__pcache[key] = setmetatable(protocol, self)
	return protocol
end

---@param name string
---@return boolean
function sproto:exist_type(name)
	return core.querytype(self.__cobj, name) ~= nil
end

---@param key string|integer a name or a tag
---@return boolean
function sproto:exist_proto(key)
	return core.protocol(self.__cobj, key) ~= nil
end

---@param key string|integer a name or a tag
---@return sproto.Protocol
function sproto:queryproto(key)
	return self.__pcache[key] or find_protocol(self, key)
end

local protocol_of = sproto.queryproto

---@param name string
---@param value table
---@return string
function sproto:encode(name, value)
	return encode(self.__tcache[name] or find_type(self, name), value)
end

---@param name string
---@param ... any a string, or a pointer and a size; then, optionally, a table to fill
---@return table message, integer bytes_read
function sproto:decode(name, ...)
	return decode(self.__tcache[name] or find_type(self, name), ...)
end

---@param name string
---@param value table
---@return string
function sproto:pencode(name, value)
	return pencode(self.__tcache[name] or find_type(self, name), value)
end

---@param name string
---@param ... any a string, or a pointer and a size
---@return table message, integer bytes_read
function sproto:pdecode(name, ...)
	return pdecode(self.__tcache[name] or find_type(self, name), ...)
end

local function encode_part(protocol, part, value)
	return protocol[part] and encode(protocol[part], value) or ""
end

---@param key string|integer
---@param value? table
---@return string bytes, integer tag
function sproto:request_encode(key, value)
	local protocol = protocol_of(self, key)
	return encode_part(protocol, "request", value), protocol.tag
end

---@param key string|integer
---@param value? table
---@return string
function sproto:response_encode(key, value)
	return encode_part(protocol_of(self, key), "response", value)
end

---@param key string|integer
---@param ... any a string, or a pointer and a size
---@return table? message, string name
function sproto:request_decode(key, ...)
	local protocol = protocol_of(self, key)
	return protocol.request and decode(protocol.request, ...), protocol.name
end

---@param key string|integer
---@param ... any a string, or a pointer and a size
---@return table? message, integer? bytes_read
function sproto:response_decode(key, ...)
	local response = protocol_of(self, key).response
	if response then
		return decode(response, ...)
	end
end

local PARTS = { REQUEST = "request", RESPONSE = "response" }

---@param name string a type; with `part`, a protocol
---@param part? "REQUEST"|"RESPONSE"
---@return table?
function sproto:default(name, part)
	local found
	if part == nil then
		found = self.__tcache[name] or find_type(self, name)
	else
		found = protocol_of(self, name)[PARTS[part] or error('the part must be "REQUEST" or "RESPONSE"', 2)]
	end
	return found and (core.default(found))
end

---@param header_type? string the type that opens each packet; default "package"
---@return sproto.Host
function sproto:host(header_type)
	return setmetatable({ __proto = self, __package = find_type(self, header_type or "package"), __session = {} }, HOST)
end

---Returns a function that makes request packets. Given a session, this host will expect the response.
---@param remote sproto the schema of the peer's protocols
---@return fun(name: string|integer, value?: table, session?: integer, ud?: any): string
function Host:attach(remote)
	return core.attach(self, remote, function(name, session)
		self.__session[session] = protocol_of(remote, name)
	end)
end

return sproto
