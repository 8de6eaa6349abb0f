-- A stand-in has an address of its own, service/test_stand_in.lua. That service passes each message to the test's
-- service, so the commands are the test's own functions, and can use its variables.
local cases = require "skynet.test.internal.cases"
local compare = require "skynet.test.internal.compare"
local skynet = require "skynet.manager"

local PTYPE_STAND_IN = 255
local GLOBAL_NAME_LIMIT = 15

---@class skynet.test.StandIn
---@field address integer
---@field messages any[][] what it has got, in order: each is a command and its arguments

---@type table<string, { stand_in: skynet.test.StandIn, commands: table|function }>
local by_name = {}

---@param name string
local function serve(name, ...)
	local commands, command = by_name[name].commands, ...
	table.insert(by_name[name].stand_in.messages, { skynet.unpack(skynet.packstring(...)) })
	if type(commands) == "function" then
		return commands(...)
	elseif not commands[command] then
		error(("the stand-in for %s has no command %s"):format(name, compare.show(command)), 0)
	end
	return commands[command](select(2, ...))
end

---@param respond function
---@param ok boolean
local function answer(respond, ok, ...)
	if ok then
		respond(true, ...)
	else
		respond(false, compare.error_text((...)))
	end
end

skynet.register_protocol {
	name = "stand_in",
	id = PTYPE_STAND_IN,
	unpack = skynet.unpack,
	dispatch = function(session, _, ...)
		if session == 0 then
			cases.aside(serve)(...) -- an error has no caller to go to
		else
			answer(skynet.response(), pcall(serve, ...))
		end
	end,
}

---@param name string
---@return boolean
local function is_running(name)
	if name:find "^%." then
		return skynet.localname(name) ~= nil
	end
	local uniques = skynet.call(".service", "lua", "LIST")
	local unique = uniques[name] or uniques["@" .. name] or ""
	return unique:find "^:" ~= nil or require("skynet.core").queryglobal(name) ~= nil
end

---@param name string
---@return integer address
local function launch(name)
	local address = assert(skynet.newservice("test_stand_in", skynet.self(), PTYPE_STAND_IN, name))
	if name:find "^%." or #name <= GLOBAL_NAME_LIMIT then
		skynet.name(name, address)
	end
	if not name:find "^%." then
		skynet.call(".service", "lua", "STAND_IN", name, address)
	end
	return address
end

---A second stand-in of a name keeps the address of the first, which services may have stored.
---@param name string
---@param commands table|function
---@return skynet.test.StandIn? stand_in nil if a real service has the name
return function(name, commands)
	local earlier = by_name[name]
	if not earlier and is_running(name) then
		return nil
	end
	local stand_in = { address = earlier and earlier.stand_in.address, messages = {} }
	by_name[name] = { stand_in = stand_in, commands = commands }
	stand_in.address = stand_in.address or launch(name)
	return stand_in
end
