-- Makes a connection misbehave, for tests.
local skynet = require "skynet"

local SLOW_TICKS = 10

---@alias agent_store.Fault
---| "down" # every call fails, and does nothing
---| "lose_answers" # every call is made, and then fails
---| "slow" # every call takes a tenth of a second longer

---@param fault agent_store.Fault
local function fail(fault)
	error({ code = "unavailable", message = ("a test simulates the fault %q"):format(fault) }, 0)
end

---@type table<agent_store.Fault, fun(method: function, ...): any>
local FAULTS = {
	down = function()
		fail "down"
	end,
	lose_answers = function(method, ...)
		method(...)
		fail "lose_answers"
	end,
	slow = function(method, ...)
		skynet.sleep(SLOW_TICKS)
		return method(...)
	end,
}

---@param connection agent_store.Connection
---@param fault agent_store.Fault
---@return agent_store.Connection
return function(connection, fault)
	local call = FAULTS[fault] or error(("there is no fault %q"):format(fault), 0)
	return setmetatable({}, {
		__index = function(_, name)
			if type(connection[name]) ~= "function" then
				return connection[name]
			end
			return function(_, ...)
				return call(connection[name], connection, ...)
			end
		end,
	})
end
