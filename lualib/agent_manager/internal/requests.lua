-- Tests of what kind a request is, for searching and filtering an agent's queue.
local requests = {}

---@param agent agent_manager.Record
---@return boolean
function requests.is_destroy_first(agent)
	return agent.queue ~= nil and agent.queue.head.kind == "destroy"
end

---@param request agent_manager.Request
function requests.is_login(request)
	return request.kind == "login"
end

---@param request agent_manager.Request
function requests.is_erase(request)
	return request.erases == true
end

---@param request agent_manager.Request
function requests.is_not_destroy(request)
	return request.kind ~= "destroy"
end

---@param request agent_manager.Request
function requests.is_call_or_login(request)
	return request.kind ~= "destroy" and request.session ~= 0
end

return requests
