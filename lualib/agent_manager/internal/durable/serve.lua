-- agent.serve in a durable agent.
local jobs = require "agent_manager.internal.jobs"
local once_stored = require "agent_manager.internal.durable.once_stored"
local skynet = require "skynet"

local transactions = assert(jobs.durable)

---@param failure? agent_manager.Failure
local function results(failure, ...)
	if not failure then
		return ...
	elseif failure.code == "error" then
		error(failure.raised, 0)
	end
	error(failure.message, 0)
end

---Runs `action(...)` as a transaction, or as a part of the one that this task is in.
---@param action function
---@param ... any
---@return any ...
return function(action, ...)
	if skynet._transaction == skynet._running() then
		return action(...)
	elseif coroutine.running() ~= skynet._running() then
		action = require "agent_manager.internal.durable.confine"(action)
	end
	if skynet._transaction then
		return results(once_stored(require "agent_manager.internal.durable.fork_circles"(action, ...)))
	end
	return results(once_stored(transactions.run(nil, action, ...)))
end
