-- Gives requests to an agent that is serving, in order. A login also thaws the agent.
local requests = require "agent_manager.internal.requests"

local delivery = {}

---@param records agent_manager.Records
---@param agent agent_manager.Record is serving
function delivery.announce_freeze(records, agent)
	if agent.frozen_at and not agent.knows_frozen then
		agent.knows_frozen = true
		records.host.freeze(agent)
		records.saves:plan(agent, "freeze", agent.frozen_at)
	end
end

---@param records agent_manager.Records
---@param agent agent_manager.Record is serving
---@param request agent_manager.Request
local function log_in(records, agent, request)
	records.last_token = records.last_token + 1
	agent.token, agent.used = request.token or records.last_token, records.host.now()
	delivery.announce_freeze(records, agent)
	local thaws = agent.frozen_at ~= nil
	if thaws then
		records:set_frozen(agent, nil)
		agent.knows_frozen, agent.wants_destroy = nil, nil
	end
	records.host.log_in(agent, request, agent.token, thaws)
	if request.then_freeze then
		records:set_frozen(agent, agent.used)
	end
end

---Gives a message, login or broadcast to an agent that is serving.
---@param records agent_manager.Records
---@param agent agent_manager.Record
---@param request agent_manager.Request
---@return boolean was_taken false if the agent has died
function delivery.deliver(records, agent, request)
	if request.kind == "message" then
		if not records.host.deliver(agent, request) then
			return false
		end
		agent.used = records.host.now()
	elseif not records.host.is_alive(agent) then
		return false
	elseif request.kind == "login" then
		log_in(records, agent, request)
	elseif request.reaches_frozen or not agent.frozen_at then
		records.host.broadcast(agent, request)
	end
	return true
end

---Delivers what has waited, up to a destroy. What follows that is for the next service, unless one of those requests is
---in a circle: then the stop cannot end without them.
---@param records agent_manager.Records
---@param agent agent_manager.Record
---@return boolean is_alive
function delivery.deliver_waiting(records, agent)
	while agent.queue do
		local queue = agent.queue --[[@as agent_manager.RequestQueue]]
		local request = queue.head
		if request.kind == "destroy" and queue.in_circle > 0 then
			request = queue:find_first(requests.is_not_destroy) or request
		end
		if request.kind == "destroy" then
			break
		elseif not delivery.deliver(records, agent, request) then
			return false
		end
		records.backlog:remove(agent, request)
	end
	return true
end

return delivery
