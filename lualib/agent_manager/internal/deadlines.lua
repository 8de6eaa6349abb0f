-- When an agent is to stop, and when a drain is to be abandoned. These functions change nothing.

local NEVER = math.huge

local deadlines = {}

---Why and when a serving agent is to stop if nothing changes. Every policy comes down to this, or to eviction.
---@param settings agent_manager.Settings
---@param agent agent_manager.Record
---@param used number when it last had a request
---@param closing? agent_manager.Closing
---@return string? reason
---@return number time
function deadlines.stop(settings, agent, used, closing)
	local earliest, first = agent.retry_at or -NEVER, agent.queue and agent.queue.head
	if first and first.kind == "destroy" then
		return first.moves and "move" or "destroy", -NEVER
	elseif agent.wants_destroy then
		return "destroy", earliest
	elseif closing and closing.round > 0 then
		-- One that was loaded during this round waits for the next, so that it is not saved again for each request.
		local is_new = agent.round == closing.round
		return closing.reason, math.max(is_new and agent.loaded_at + settings.drain_timeout or -NEVER, earliest)
	end
	local expires_at = agent.frozen_at and agent.frozen_at + settings.grace or NEVER
	local idle_at = settings.idle and used + settings.idle or NEVER
	if expires_at == NEVER and idle_at == NEVER then
		return nil, NEVER
	end
	return expires_at <= idle_at and "expire" or "idle", math.max(math.min(expires_at, idle_at), earliest)
end

---When a drain must give way to a request that waits for it. One that waited before the drain began may have too little
---time left, and gives the drain half of that.
---@param settings agent_manager.Settings
---@param began number
---@param request? agent_manager.Request
---@param timeout number
---@return number
local function gives_way_at(settings, began, request, timeout)
	if not request then
		return NEVER
	elseif request.since >= began then
		return request.since + timeout
	end
	local left = request.since + settings.wait_timeout - began
	return began + math.min(timeout, math.max(left / 2, left - settings.drain_timeout))
end

---@param request agent_manager.Request
local function is_not_destroy(request)
	return request.kind ~= "destroy"
end

---When the requests that wait for a stopping agent make the manager abandon its drain.
---@param settings agent_manager.Settings
---@param agent agent_manager.Record
---@return number time
function deadlines.drain(settings, agent)
	local queue = agent.queue
	if not queue then
		return NEVER
	elseif queue.in_circle > 0 then
		return -NEVER
	end
	-- A destroy asked for the drain, so it waits as long as it can, unless the drain may be waiting for its sender.
	local longest = math.max(settings.drain_timeout, settings.wait_timeout - settings.drain_timeout)
	return math.min(
		gives_way_at(settings, agent.since, queue.head, queue:waiter() and settings.drain_timeout or longest),
		gives_way_at(settings, agent.since, queue:find_first(is_not_destroy), settings.drain_timeout)
	)
end

return deadlines
