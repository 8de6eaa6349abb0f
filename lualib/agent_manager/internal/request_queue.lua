-- The requests that wait in a manager for one id, in order of arrival. All wait for the same time at most, so the first
-- is always the next to time out.

---@class agent_manager.Request
---@field kind "message"|"broadcast"|"login"|"destroy"
---@field id agent_manager.Id in the form that the sender used
---@field source integer
---@field session integer 0 if nobody waits for the answer
---@field payload? string of a message or broadcast, still packed
---@field reply? fun(result: any, detail: any) answers a login or destroy
---@field erases? boolean of a destroy: the agent's stored state is deleted when it is answered
---@field moves? boolean of a destroy: the agent goes to another node
---@field is_arrival? boolean it loads an agent that has come from another node
---@field token? integer of such a login: the one that the agent had there
---@field on_turn? fun(agent: agent_manager.Record) delivers a message of the manager's own, which has no payload,
---@field on_failure? fun(reason: agent_manager.Failure) and reports that it failed
---@field try_name? string names a try_call, so that it can be withdrawn
---@field try_payload? string a try_call's command and arguments, packed
---@field common_trace? agent_manager.CommonTrace
---@field reaches_frozen? boolean of a broadcast
---@field then_freeze? boolean of a login: agent_freeze was called while it waited
---@field since? number when it began to wait; nil if it is not waiting
---@field waiter? integer the address of an agent that waits for the answer,
---@field lender? integer and of one that holds a place while it does: see admission.lua
---@field is_in_circle? boolean the agent's own drain waits for the answer: see wait_graph.lua
---@field on_leave? fun() is called when it stops waiting
---@field earlier? agent_manager.Request its neighbours in the queue
---@field later? agent_manager.Request

---@class agent_manager.RequestQueue
---@field head agent_manager.Request the first; the backlog keeps no queue that is empty
---@field count integer
---@field awaited integer requests whose sender waits for the answer
---@field logins integer
---@field in_circle integer
---@field private tail? agent_manager.Request
---@field private with_waiter? agent_manager.Request the last that has one
---@field private with_lender? agent_manager.Request the last that has one
local RequestQueue = {}
RequestQueue.__index = RequestQueue

---@return agent_manager.RequestQueue
function RequestQueue.new()
	local queue = { head = nil, tail = nil, count = 0, awaited = 0, logins = 0, in_circle = 0 }
	return setmetatable(queue, RequestQueue)
end

---@private
---@param request agent_manager.Request
---@param change 1|-1
function RequestQueue:update_counts(request, change)
	self.count = self.count + change
	if request.session ~= 0 then
		self.awaited = self.awaited + change
	end
	if request.kind == "login" then
		self.logins = self.logins + change
	end
	if request.is_in_circle then
		self.in_circle = self.in_circle + change
	end
end

---@param request agent_manager.Request
---@param now number
function RequestQueue:push(request, now)
	if self.count == 0 then
		self.head = request
	else
		self.tail.later, request.earlier = request, self.tail
	end
	self.tail, request.since = request, now
	self:update_counts(request, 1)
	if request.waiter then
		self:set_waiters(request, request.waiter, request.lender)
	end
end

---@param request agent_manager.Request is in the queue
---@param waiter integer
---@param lender? integer
function RequestQueue:set_waiters(request, waiter, lender)
	request.waiter, request.lender = waiter, lender
	if not self.with_waiter or self.with_waiter.since <= request.since then
		self.with_waiter = request
	end
	if lender and (not self.with_lender or self.with_lender.since <= request.since) then
		self.with_lender = request
	end
end

---@param request agent_manager.Request is in the queue
function RequestQueue:set_in_circle(request)
	self.in_circle, request.is_in_circle = self.in_circle + (request.is_in_circle and 0 or 1), true
end

---@return integer? address of an agent that waits for one of the requests
function RequestQueue:waiter()
	return self.with_waiter and self.with_waiter.waiter
end

---@return integer? address of such an agent that holds a place
function RequestQueue:lender()
	return self.with_lender and self.with_lender.lender
end

---@return agent_manager.Request
function RequestQueue:first()
	return self.head
end

---@param matches fun(request: agent_manager.Request): any
---@return agent_manager.Request? request the first that matches
function RequestQueue:find_first(matches)
	local request = self.head --[[@as agent_manager.Request?]]
	while request and not matches(request) do
		request = request.later
	end
	return request
end

---@param matches fun(request: agent_manager.Request): any
---@return agent_manager.Request? request the last that matches
function RequestQueue:find_last(matches)
	local request = self.tail --[[@as agent_manager.Request?]]
	while request and not matches(request) do
		request = request.earlier
	end
	return request
end

---@param matches fun(request: agent_manager.Request): any
---@return agent_manager.Request[]
function RequestQueue:find_all(matches)
	local found, request = {}, self.head --[[@as agent_manager.Request?]]
	while request do
		found[#found + 1] = matches(request) and request or nil
		request = request.later
	end
	return found
end

---@param request agent_manager.Request
local function has_waiter(request)
	return request.waiter
end

---@param request agent_manager.Request
local function has_lender(request)
	return request.lender
end

---@param request agent_manager.Request is in the queue
function RequestQueue:remove(request)
	local earlier, later = request.earlier, request.later
	if earlier then
		earlier.later, request.earlier = later, nil
	else
		self.head = later --[[@as agent_manager.Request]]
	end
	if later then
		later.earlier, request.later = earlier, nil
	else
		self.tail = earlier
	end
	self:update_counts(request, -1)
	if request.waiter then -- one with a lender has a waiter too
		if self.with_waiter == request then
			self.with_waiter = earlier and self:find_last(has_waiter)
		end
		if self.with_lender == request then
			self.with_lender = earlier and self:find_last(has_lender)
		end
	end
	request.since = nil
	if request.on_leave then
		request.on_leave()
	end
end

return RequestQueue
