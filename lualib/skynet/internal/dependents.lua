-- What waits for a coroutine that handles no request, such as a fork: another coroutine, whose skynet.wait it is to
-- end, or a caller, whose request it is to answer through a kept skynet.response.
local core = require "skynet.core"
local reach = require "skynet.internal.reach"
local skynet = require "skynet"

local MOST_PROOFS, DEEPEST_FORK = 3, 4

local dependents = {}

---Whether only the `blocked` coroutines can end the skynet.wait on a token.
---@param token any
---@param blocked table<thread, any> gets the coroutine that waits, if so
---@return boolean
function dependents.is_wait_confined(token, blocked)
	local sleeper, task, tokens = core.find_sleeper(token)
	blocked[sleeper] = true
	blocked[sleeper] = reach.is_confined(token, blocked, task, tokens, skynet) or nil
	return blocked[sleeper] == true
end

---@param thread thread
---@param blocked table<thread, true>
---@param needs_proof? boolean
---@return thread|function|nil dependent a coroutine, or a `respond` function
local function next_dependent(thread, blocked, needs_proof)
	local proofs = 0
	for _, value in ipairs(reach.nearby(thread)) do
		local sleeper = core.find_sleeper(value)
		if sleeper and not blocked[sleeper] or type(value) == "function" and core.request_of(value) then
			proofs = proofs + 1
			if not needs_proof then
				return sleeper or value
			elseif proofs > MOST_PROOFS then
				return nil
			elseif sleeper and dependents.is_wait_confined(value, blocked) then
				return sleeper
			elseif not sleeper and reach.is_confined(value, blocked) then
				return value
			end
		end
	end
	return nil
end

---Follows the dependents of a coroutine, until one has a request or `is_last` accepts it.
---@param thread thread
---@param is_last fun(thread: thread): any
---@param needs_proof? boolean without it, the result is only a suspect: other code may end that wait too
---@return thread|function|nil dependent
function dependents.follow(thread, is_last, needs_proof)
	local blocked = {}
	for _ = 1, DEEPEST_FORK do
		blocked[thread] = true
		local dependent = next_dependent(thread, blocked, needs_proof)
		if type(dependent) ~= "thread" or is_last(dependent) or core.request_of(dependent) then
			return dependent
		end
		thread = dependent
	end
	return nil
end

return dependents
