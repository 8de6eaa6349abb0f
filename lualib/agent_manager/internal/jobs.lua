-- The state of an agent's service, and the one function through which all of the user's code runs.
--
-- A job is one run of a command, an agent hook or a function given to agent.serve. There are two groups of jobs.
-- Requests count as activity; background jobs (saves, broadcasts and most hooks) do not. A stop waits for both.
--
-- Every agent loads this file and agent.lua, so each function in them costs every agent memory.
local skynet = require "skynet"

---@class agent_manager.JobGroup
---@field running integer
---@field finished_at? integer when its latest job ended, by skynet.hpc. Kept only if it is set to begin with
local Group = {}
Group.__index = Group

---@class agent_manager.Jobs
---@field behaviour agent_manager.Behaviour
---@field commands table<any, function>
---@field phase "new"|"loading"|"serving"|"saving"|"saved" the last two are about the last save
---@field manager? integer known from the load on
---@field wait_timeout? number the manager's option
---@field direct_at? integer when the latest request began that did not come through the manager
---@field on_direct? fun() is called before each of those
---@field held? (thread|false)[] direct requests that wait for the load, or to let a drain finish: see direct.lua
---@field drainer? thread waits until no job is running
---@field saver? thread runs a background save
---@field start_stopwatch? fun(commands: table, name: any): agent_manager.Stopwatch? on a node with an observer
---@field durable? agent_manager.Transactions set by agent.state
---@field id agent_manager.Id of a durable agent, in the form that caused the load
---@field max_waiting integer for their turn in a durable agent
local jobs = {
	phase = "new",
	---@type agent_manager.JobGroup
	requests = setmetatable({ running = 0 }, Group),
	---@type agent_manager.JobGroup
	background = setmetatable({ running = 0 }, Group),
}

function Group:__close()
	self.running = self.running - 1
	if self.finished_at then
		self.finished_at = skynet.hpc()
	end
	if jobs.drainer and self.running == 0 then
		skynet.wakeup(jobs.drainer)
	end
end

---Runs a job. Replies are sent only after this has returned.
---@param action function
---@param ... any
---@return any ...
function Group:run(action, ...)
	self.running = self.running + 1
	local _ <close> = self -- so that the count is right however the job ends
	return action(...)
end

---Runs an agent hook as a job, and catches its errors.
---@param hook? function
---@param ... any
---@return string? cause of its failure
---@return string? traceback if it raised
function Group:run_hook(hook, ...)
	if jobs.durable then
		return self:run(require "agent_manager.internal.durable.hooks", hook, true, ...)
	elseif not hook then
		return nil
	end
	local ok, first, second = xpcall(self.run, debug.traceback, self, hook, ...)
	if not ok then
		local cause, traceback = tostring(first):match "^(.-)(\nstack traceback:.*)"
		return cause or require "agent_manager.internal.result_error"(false, first), traceback
	elseif first == nil and second == nil then
		return nil
	end
	return (require "agent_manager.internal.result_error"(first, second))
end

return jobs
