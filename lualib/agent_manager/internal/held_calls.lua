-- Watches the calls that wait in a manager. For each that waits for long, it asks the registry which agents are waiting
-- for that call, and tells the lifecycle about them and about any circle.
local Fifo = require "agent_manager.internal.fifo"
local core = require "skynet.core"
local skynet = require "skynet"
local waits = require "agent_manager.internal.waits"

---The requests of one multi_load_agent or multi_destroy_agent have one caller, which is traced once.
---@class agent_manager.CommonTrace
---@field waiters? agent_manager.Waiters
---@field pending? function[] wait for the trace

---@class agent_manager.HeldCalls
---@field private lifecycle agent_manager.Lifecycle
---@field private untraced agent_manager.Fifo of requests, oldest first
local HeldCalls = {}
HeldCalls.__index = HeldCalls

---@param lifecycle agent_manager.Lifecycle
---@return agent_manager.HeldCalls
function HeldCalls.new(lifecycle)
	return setmetatable({ lifecycle = lifecycle, untraced = Fifo.new() }, HeldCalls)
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
function HeldCalls:trace_the_old()
	local untraced, old = self.untraced, skynet.hpc() / 1e9 - waits.REPORT_AFTER
	local request = untraced:first()
	while request and (request.since or old) <= old do
		if request.since and core.is_lua_service(request.source) then
			self:trace(request)
		end
		untraced:shift()
		request = untraced:first()
	end
	if request then
		self:set_timer(request.since - old)
	end
end

---@private
---@param seconds number
function HeldCalls:set_timer(seconds)
	skynet.timeout(seconds * 100, function()
		self:trace_the_old()
	end)
end

---@param request agent_manager.Request has just begun to wait
function HeldCalls:add(request)
	self.untraced:push(request)
	if self.untraced.count == 1 then
		self:set_timer(waits.REPORT_AFTER)
	end
end

return HeldCalls
