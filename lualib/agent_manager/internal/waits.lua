-- A call that is kept waiting, by a manager or by an agent. If the wait lasts, it is reported to the registry, which
-- finds out which agents are waiting for that call, and whether they wait in a circle. See wait_graph.lua.
local skynet = require "skynet"

---@class agent_manager.Wait
---@field private source integer
---@field private session integer
---@field private is_finished? boolean
---@field private answer? skynet.Handle awaits the registry's answer
---@field private number? integer names it to the registry
local Wait = {}
Wait.__index = Wait

local waits = {
	---Seconds. Most waits end sooner, and cost no message at all.
	REPORT_AFTER = 0.02,
}

local last_number = 0

---@param source integer
---@param session integer
---@return agent_manager.Wait
function waits.new(source, session)
	return setmetatable({ source = source, session = session }, Wait)
end

---Has `done` called with the agents that wait for this call, the nearest first.
---@param done fun(waiters: agent_manager.Waiters)
function Wait:trace(done)
	skynet._expect(".agent_registry", "lua", function(ok, payload, size)
		done(ok and skynet.unpack(payload, size) or {})
	end, "trace", self.source, self.session)
end

---Adds the wait to the registry's graph, until `finish`.
---@param waiters agent_manager.Waiters
---@param id? agent_manager.Id of the agent that is awaited, if a manager reports; nil if that agent does
---@param on_circle fun(deadlock?: string) gets the error for this call, or nil if putting off a stop breaks the circle
---@param gives_way? boolean the latter has been done already
function Wait:report(waiters, id, on_circle, gives_way)
	if self.is_finished or #(waiters.suspected or waiters) == 0 then
		return
	end
	local wait = { source = self.source, session = self.session, waiters = waiters, gives_way = gives_way }
	last_number = last_number + 1
	self.number = last_number
	self.answer = skynet._expect(".agent_registry", "lua", function(ok, payload, size)
		local deadlock = ok and skynet.unpack(payload, size) or nil
		if ok then
			on_circle(deadlock)
		end
		if ok and not deadlock then
			self:report(waiters, id, on_circle, true) -- it may yet become part of a deadlock
		end
	end, "wait", self.number, wait, id)
end

---Does both of the above for an agent, unless the wait ends soon.
---@param on_circle fun(text: string)
function Wait:report_later(on_circle)
	self.answer = skynet.timeout(waits.REPORT_AFTER * 100, function()
		self:trace(function(waiters)
			self:report(waiters, nil, function(text)
				if text then
					on_circle(text)
				end
			end)
		end)
	end)
end

function Wait:finish()
	self.is_finished = true
	if skynet.cancel(self.answer) and self.number then
		skynet.send(".agent_registry", "lua", "end_wait", self.number)
	end
end

return waits
