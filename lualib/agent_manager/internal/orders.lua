-- What an agent does on each order from its manager, other than "load". The first such order loads this file.
local jobs = require "agent_manager.internal.jobs"
local skynet = require "skynet"

-- Ticks. Direct requests that overlap would keep a drain from ever ending, yet a running job may depend on one. So a
-- drain lets them in for this long, holds them back for as long, and then does the same for twice as long.
local FIRST_DRAIN_PERIOD = 25

local reply = skynet._reply_if_awaited

---@type function? answers the stop that is under way
local answer_stop
---@type function? runs on_freeze and on_thaw one at a time
local one_at_a_time

---@return boolean
local function is_busy()
	return jobs.requests.running + jobs.background.running > 0
end

---@return boolean had_any
local function release_held()
	return jobs.held ~= nil and require("agent_manager.internal.direct").release()
end

---Runs an agent hook whose results are ignored, and logs its error.
---@param hook? function
local function run_and_log(hook, ...)
	if hook and jobs.durable then
		local cause, traceback = jobs.background:run(require "agent_manager.internal.durable.hooks", hook, false, ...)
		if cause then
			skynet._report(cause .. (traceback or ""))
		end
	elseif hook then
		local ok, problem = xpcall(jobs.background.run, debug.traceback, jobs.background, hook, ...)
		if not ok then
			skynet._report(problem)
		end
	end
end

---Ends when no job is running, or when the drain is abandoned.
local function drain()
	local period = FIRST_DRAIN_PERIOD
	jobs.drainer = coroutine.running()
	while jobs.drainer and is_busy() do
		if skynet.sleep(period) ~= "BREAK" and jobs.phase == "serving" then
			if jobs.held then
				release_held()
				period = period * 2
			else
				jobs.held = {}
			end
		end
	end
	jobs.drainer = nil
end

---@param reason string
---@param for_replies? number seconds to wait for the replies that commands have put off
---@return "saved"|"failed" outcome
---@return string? cause nil if the drain was abandoned
---@return string? traceback
local function drain_and_save(reason, for_replies)
	drain()
	if for_replies and not is_busy() then
		require "agent_manager.internal.cluster.late_replies"(for_replies)
		drain()
	end
	if jobs.phase ~= "serving" then
		return "saved" -- its manager died before it had loaded, so there is nothing to save
	end
	local had_held = release_held()
	if is_busy() then
		return "failed"
	end
	jobs.phase, skynet._exclusive = "saving", coroutine.running()
	if had_held then
		skynet.yield() -- so that those requests are refused, and the sends among them reported
	end
	local cause, traceback = jobs.background:run_hook(jobs.behaviour.on_save, reason)
	if cause then
		jobs.phase, skynet._exclusive = "serving", nil
		return "failed", cause, traceback
	end
	return "saved"
end

---@type table<string, function>
local orders = {}

---@param reason string
---@param unless_used_after? number
---@param direct_only? boolean
---@param save_after? number seconds. A job that never ends must not cost the changes that others have acknowledged
---@param for_replies? number
function orders.stop(reason, unless_used_after, direct_only, save_after, for_replies)
	local finished_at = direct_only and jobs.direct_at or not direct_only and jobs.requests.finished_at or 0
	local used = (jobs.requests.running > 0 and skynet.hpc() or finished_at) / 1e9
	if jobs.phase == "saved" then
		return reply "saved"
	elseif unless_used_after and used > unless_used_after then
		return reply("declined", used)
	end
	-- If a stop is under way, the manager that ordered it has died. Its replacement gets the answer.
	local is_under_way = answer_stop ~= nil
	answer_stop = skynet.response()
	if is_under_way then
		return
	end
	local early_save = save_after
		and skynet.timeout(save_after * 100, function()
			if jobs.drainer and jobs.phase == "serving" then
				require("agent_manager.internal.saves").run(reason)
			end
		end)
	local outcome, cause, traceback = drain_and_save(reason, for_replies)
	skynet.cancel(early_save)
	answer_stop(true, outcome, cause, traceback)
	answer_stop = nil
	if outcome == "saved" then
		local was_loaded = jobs.phase == "saving"
		jobs.phase = "saved"
		run_and_log(was_loaded and jobs.behaviour.on_stop or nil, reason)
		skynet.exit()
	end
end

function orders.abandon()
	skynet.wakeup(jobs.drainer)
	jobs.drainer = nil
end

function orders.is_busy()
	reply(is_busy())
end

---@param logged_command any
function orders.broadcast(logged_command, ...)
	if jobs.durable then
		return jobs.background:run(jobs.durable.command, nil, logged_command, ...)
	end
	jobs.background:run(jobs.commands[logged_command] or error(("unknown command '%s'"):format(logged_command), 0), ...)
end

---@param try_name string names this call
---@param packed string the command and its arguments
function orders.try(try_name, packed)
	if jobs.durable then
		return jobs.requests:run(jobs.durable.command, { try_name = try_name }, skynet.unpack(packed))
	end
	local problem = require "agent_manager.internal.try_command"(skynet.unpack(packed))
	if problem then
		reply(require("agent_manager.internal.failure").MARK, problem)
	end
end

---@param name? "on_freeze"|"on_thaw" nil only waits for those that are running
---@param source? integer of a login that waits for the answer
---@param session integer of that login
function orders.notify(name, source, session)
	if jobs.behaviour[name] or one_at_a_time then
		local answer = jobs.durable and source and require "agent_manager.internal.durable.thaw"(source, session)
		one_at_a_time = one_at_a_time or require "skynet.queue"()
		jobs.background:run(one_at_a_time, run_and_log, jobs.behaviour[name])
		if answer then
			return answer()
		end
	end
	reply()
end

---@param reason string
function orders.save(reason)
	if one_at_a_time then
		jobs.background:run(one_at_a_time, run_and_log) -- waits for an on_freeze that is running
	end
	if not jobs.behaviour.on_save and skynet.getenv "skynet_test" then
		return reply(nil, nil, true) -- periodic saves of nothing would be most of the work of a virtual month
	end
	reply(require("agent_manager.internal.saves").run(reason))
end

-- The orders that only a durable agent gets are in a file of their own.
return setmetatable(orders, jobs.durable and { __index = require "agent_manager.internal.durable.orders" })
