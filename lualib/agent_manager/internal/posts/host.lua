-- What a dispatcher acts through on a real node: the store, the manager's lifecycle and the clock. There is one in each
-- durable manager's service.
--
-- A wake-up is an ordinary message to the lifecycle. So it loads its agent, waits and fails by the manager's policy.
local Dispatcher = require "agent_manager.internal.posts.dispatcher"
local core = require "skynet.core"
local ids = require "agent_manager.internal.ids"
local library = require "agent_manager.internal.library_driver"
local skynet = require "skynet"

local STORE = ".agent_store"
local MS_PER_TICK = 10
-- Any session but 0 makes the lifecycle treat a request as a call, which fails when its agent's load does.
local AWAITED = -1
local OUTCOME_OF_REFUSAL = { not_open = "done", timeout = "timeout" }

---@type agent_manager.Lifecycle, agent_manager.posts.Dispatcher, agent_manager.Log
local lifecycle, dispatcher, log
---@type integer
local started_at
---@type table<string, agent_manager.Request> the wake-ups that wait in the lifecycle
local waiting = {}
---@type table<string, integer> for each id, how many erases are under way
local pauses = {}

-- A post or reminder may end its agent, which then cannot count that try. So after a death in a delivery, the agent
-- reports each item that it runs, until it has finished a delivery. The manager counts for it.

---@type table<string, table<string, integer>> for each such id, its deaths by the key or name of the item that ran
local deaths = {}
---@type table<string, string> for each such id, the item that is running
local running = {}

---@class agent_manager.posts.NodeHost: agent_manager.posts.Host
local host = {}

-- A test's node loses no notice, and a sweep each minute would be most of the work of a virtual month.
host.between_sweeps = skynet.getenv "skynet_test" and 24 * 3600 * 1000 or nil

---Calls the store about this manager. `done` gets its answer, or nil.
---@param done fun(answer: any)
---@param command string
local function ask_store(done, command, ...)
	local function on_answer(ok, payload, size)
		done(ok and skynet.unpack(payload, size) or nil)
	end
	if not core.expect(STORE, "lua", on_answer, skynet.pack(command, lifecycle.settings.name, ...)) then
		skynet.timeout(0, on_answer)
	end
end

---This is skynet.time(), from which programs work out when their reminders are due.
function host.now()
	return skynet.starttime() * 1000 + skynet.now() * MS_PER_TICK
end

---A manager on one node has every id. cluster/host.lua replaces this function.
function host.is_local(_)
	return true
end

function host.presence(id)
	local agent = lifecycle:find(id)
	local state = agent and agent.state or "absent"
	if lifecycle.settings.policy == "batch" and state == "absent" and not (agent and agent.is_member) then
		return "closed"
	end
	return state == "serving" and "serving" or nil
end

function host.receivers(after, limit, done)
	ask_store(done, "receivers", after, limit)
end

function host.schedule(after, limit, done)
	ask_store(done, "schedule", after, limit)
end

---@param id string
---@param reason agent_manager.Failure
local function on_refused(id, reason)
	if reason.code == "timeout" or reason.code == "overloaded" then
		log:write("delayed posts", reason.message .. "; its posts wait")
	end
	dispatcher:finished(id, OUTCOME_OF_REFUSAL[reason.code] or "agent_failed")
end

---@param id string
---@param label? string nil when the item has ended
function host.note_item(id, label)
	running[id] = label
end

---@param id string
---@param outcome agent_manager.posts.Outcome of the order
local function count_death(id, outcome)
	local counts, label = deaths[id] or {}, running[id]
	running[id] = nil
	if outcome == "agent_failed" then
		deaths[id] = counts
		if label then
			counts[label] = (counts[label] or 1) + 1 -- the first death was not reported
		end
	elseif outcome ~= "store_failed" then
		deaths[id] = nil
	end
end

---@param id string
---@param form agent_manager.Id in which the agent is to get its id
local function request_delivery(id, form)
	if pauses[id] or lifecycle.closing then
		return dispatcher:finished(id, "agent_failed")
	elseif not host.is_local(id) then
		return dispatcher:finished(id, "done") -- its shard has moved since it was found
	end
	---@type agent_manager.Request
	local request = { kind = "message", id = form, source = skynet.self(), session = AWAITED }
	function request.on_turn(agent)
		waiting[id] = nil
		dispatcher:reached(id)
		library.deliver_posts(agent, deaths[id], started_at, function(outcome)
			count_death(id, outcome)
			dispatcher:finished(id, outcome)
		end)
	end
	function request.on_failure(reason)
		waiting[id] = nil
		on_refused(id, reason)
	end
	waiting[id] = request
	lifecycle:request(request)
end

---@param id string
---@param body? string of its first post or reminder. A damaged one must still reach the agent, which sets it aside
local function deliver_as_written(id, body)
	local is_whole, form = pcall(skynet.unpack, body)
	request_delivery(id, is_whole and ids.check(form) and tostring(form) == id and form or ids.key(id))
end

-- Before a load, a look at the inbox tells whether the load is still needed, and whether the sender wrote 7 or "7".
function host.wake(id)
	if host.presence(id) == "serving" then
		return request_delivery(id, assert(lifecycle:find(id)).id)
	end
	ask_store(function(inbox)
		local first = inbox and (inbox.posts[1] or inbox.reminders[1])
		if not first then
			deaths[id] = not inbox and deaths[id] or nil
			return dispatcher:finished(id, inbox and "done" or "store_failed")
		elseif first.body or ids.key(id) == id then
			return deliver_as_written(id, first.body)
		end
		ask_store(function(body)
			if not body then
				return dispatcher:finished(id, "store_failed")
			end
			deliver_as_written(id, body)
		end, "body", id, first.key, first.name)
	end, "inbox", id, host.now(), 1)
end

---Wakes the id no more while it is being erased. A wake-up that waited behind the erase would create the agent again.
---@param id string
---@return fun() resume
function host.pause(id)
	pauses[id] = (pauses[id] or 0) + 1
	if waiting[id] then
		lifecycle:cancel(waiting[id], "interrupted", "it is being erased")
	end
	return function()
		pauses[id] = pauses[id] > 1 and pauses[id] - 1 or nil
		deaths[id] = nil
		dispatcher:erased(id)
	end
end

---Does what is due. A manager that is shutting down wakes no agent, so a chain of posts cannot keep it running.
---@return number seconds until it must be called again
function host.advance()
	if not lifecycle.closing then
		return (dispatcher:advance() - host.now()) / 1000
	end
	for _, request in pairs(waiting) do
		lifecycle:cancel(request, "shutdown", "its posts wait for the next start")
	end
	return math.huge
end

---@param given_lifecycle agent_manager.Lifecycle
---@param given_log agent_manager.Log
---@return agent_manager.posts.Dispatcher
function host.open(given_lifecycle, given_log)
	lifecycle, log, started_at = given_lifecycle, given_log, host.now()
	skynet.send(STORE, "lua", "subscribe", lifecycle.settings.name)
	dispatcher = Dispatcher.new(host, lifecycle.settings.max_loading)
	return dispatcher
end

return host
