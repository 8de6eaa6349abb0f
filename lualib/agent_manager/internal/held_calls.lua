-- Watches the calls that wait in a manager. For each that waits for long, it asks the registry which agents are waiting
-- for that call, and tells the lifecycle about them and about any circle.
--
-- In a rush of logins every call waits for long, and tracing them all would halve the rate of loads. So the trace of a
-- call that waits for its turn to load is put off while loads keep finishing, for at most a tenth of the shortest
-- timeout. Such a call is traced once the queue stops, or once its own load has lasted for long.
local Fifo = require "agent_manager.internal.fifo"
local core = require "skynet.core"
local skynet = require "skynet"
local waits = require "agent_manager.internal.waits"

local TICKS_BETWEEN_CHECKS = 1

---The requests of one multi_load_agent or multi_destroy_agent have one caller, which is traced once.
---@class agent_manager.CommonTrace
---@field waiters? agent_manager.Waiters
---@field pending? function[] wait for the trace

---@class agent_manager.HeldCalls
---@field private lifecycle agent_manager.Lifecycle
---@field private untraced agent_manager.Request[] oldest first
---@field private put_off agent_manager.Fifo of requests, oldest first
---@field private longest_put_off number seconds
---@field private loads integer how many had finished at the last check
---@field private progress_at number when a check last saw more
---@field private has_timer boolean
local HeldCalls = {}
HeldCalls.__index = HeldCalls

---@param lifecycle agent_manager.Lifecycle
---@return agent_manager.HeldCalls
function HeldCalls.new(lifecycle)
	local settings = lifecycle.settings
	return setmetatable({
		lifecycle = lifecycle,
		untraced = {},
		put_off = Fifo.new(),
		longest_put_off = math.min(settings.drain_timeout, settings.load_timeout, settings.wait_timeout) / 10,
		loads = 0,
		progress_at = -math.huge,
		has_timer = false,
	}, HeldCalls)
end

---@param wait agent_manager.Wait
---@param common agent_manager.CommonTrace
---@param done fun(waiters: agent_manager.Waiters)
local function trace_once(wait, common, done)
	if common.waiters then
		return done(common.waiters)
	elseif common.pending then
		return table.insert(common.pending, done)
	end
	common.pending = { done }
	wait:trace(function(waiters)
		common.waiters = waiters
		for _, pending in ipairs(common.pending) do
			pending(waiters)
		end
	end)
end

---@private
---@param request agent_manager.Request
function HeldCalls:trace(request)
	if not core.is_lua_service(request.source) then
		return
	end
	local lifecycle, wait = self.lifecycle, waits.new(request.source, request.session)
	function request.on_leave()
		wait:finish()
	end
	trace_once(wait, request.common_trace or {}, function(waiters)
		if not request.since then
			return
		end
		wait:report(waiters, request.id, function(deadlock)
			if deadlock then
				lifecycle:cancel(request, "circle", deadlock)
			else
				lifecycle:break_circle(request)
			end
		end)
		if #waiters > 0 then
			lifecycle:traced(request, waiters)
		end
	end)
end

---@private
---@param old number the time by which a wait must have begun, to be traced
function HeldCalls:check_untraced(old)
	local untraced = self.untraced
	self.untraced = {}
	for _, request in ipairs(untraced) do
		if request.since then -- most have stopped waiting
			if request.since > old then
				table.insert(self.untraced, request)
			elseif self.lifecycle:find(request.id).state == "queued" then
				self.put_off:push(request)
			else
				self:trace(request)
			end
		end
	end
end

---Loads begin in order of arrival, so only the first call needs a look.
---@private
---@param now number
---@param old number
function HeldCalls:check_put_off(now, old)
	local put_off, loads = self.put_off, self.lifecycle.counts.loads
	if self.loads ~= loads then
		self.loads, self.progress_at = loads, now
	end
	while put_off.count > 0 do
		local request = put_off:first()
		if request.since then
			local agent = assert(self.lifecycle:find(request.id))
			local is_moving = agent.since > old or agent.state == "queued" and self.progress_at > old
			if is_moving and now < request.since + self.longest_put_off then
				return
			end
			self:trace(request)
		end
		put_off:shift()
	end
end

---@private
function HeldCalls:set_timer()
	self.has_timer = #self.untraced + self.put_off.count > 0
	if self.has_timer then
		skynet.timeout(TICKS_BETWEEN_CHECKS, function()
			local now = skynet.hpc() / 1e9
			self:check_untraced(now - waits.REPORT_AFTER)
			self:check_put_off(now, now - waits.REPORT_AFTER)
			self:set_timer()
		end)
	end
end

---@param request agent_manager.Request has just begun to wait
function HeldCalls:add(request)
	local untraced = self.untraced
	untraced[#untraced + 1] = request
	if not self.has_timer then
		self:set_timer()
	end
end

return HeldCalls
