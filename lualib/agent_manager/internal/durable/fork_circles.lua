-- An agent.serve that must wait for its turn. The running transaction may be in a skynet.wait that only such waiting
-- code can end, as when it waits for its own fork. Then the skynet.wait fails, and so does that agent.serve.
local core = require "skynet.core"
local dependents = require "skynet.internal.dependents"
local jobs = require "agent_manager.internal.jobs"
local reach = require "skynet.internal.reach"
local replies = require "agent_manager.internal.durable.replies"
local skynet = require "skynet"
local waits = require "agent_manager.internal.waits"

local CIRCLE = "a circle of waits: the running transaction waits for this code, which calls agent.serve"
-- A look is repeated, because the transaction may begin its wait later, or have other forks that have not ended yet.
local LONGEST_PAUSE = 1

---@class agent_manager.WaitingServe
---@field thread thread
---@field is_in_circle? boolean
local Serve = {}

local transactions = assert(jobs.durable)

---@type table<thread, agent_manager.WaitingServe>
local waiting = {}
---@type skynet.Handle?
local timer

function Serve:__close()
	waiting[self.thread] = nil
	if not next(waiting) then
		skynet.cancel(timer)
		timer = nil
	end
end

local function break_circle()
	local token, holders, blocked = nil, {}, {}
	for thread, serve in pairs(waiting) do
		blocked[thread] = true
		for _, value in ipairs(reach.nearby(thread)) do
			if core.find_sleeper(value) == skynet._transaction then
				token, holders[#holders + 1] = value, serve
			end
		end
	end
	if token and dependents.is_wait_confined(token, blocked) then
		for _, serve in ipairs(holders) do
			serve.is_in_circle = true
		end
		core.fail_wait(token)
	end
end

---@param pause number seconds
local function look_after(pause)
	timer = skynet.timeout(pause * 100, function()
		look_after(math.min(pause * 2, LONGEST_PAUSE))
		if skynet._transaction and core.is_in_wait(skynet._transaction) then
			break_circle()
		end
	end)
end

---@param serve agent_manager.WaitingServe
---@param action function
local function take_turn(serve, action, ...)
	Serve.__close(serve)
	if serve.is_in_circle then
		error(replies.describe(CIRCLE), 0)
	end
	return action(...)
end

---As transactions.run.
---@param action function
---@param ... any
---@return agent_manager.Failure? failure
---@return any ...
return function(action, ...)
	local serve <close> = setmetatable({ thread = core.running() }, Serve)
	waiting[serve.thread] = serve
	if not timer then
		look_after(waits.REPORT_AFTER)
	end
	return transactions.run(nil, take_turn, serve, action, ...)
end
