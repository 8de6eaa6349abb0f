-- How a manager talks to an agent that uses agent_manager.agent. Messages pass unchanged, and the agent answers their
-- senders. The other half of each order is in agent.lua or orders.lua.
local core = require "skynet.core"
local skynet = require "skynet.manager"

local PTYPE_AGENT = skynet.PTYPE_QUEUE
local ORDER <const> = false
local HAS_OBSERVER = skynet.getenv "observer"
local BROADCAST = skynet.packstring(ORDER, "broadcast")

skynet.register_protocol { name = "agent_manager", id = PTYPE_AGENT }

---@class agent_manager.LibraryDriver: agent_manager.Driver
local driver = { MESSAGE_TYPE = PTYPE_AGENT }

-- A durable agent's delivery or stop raises only if the agent is out of memory. Then it can neither serve nor end, so
-- it is killed. All that it has acknowledged is stored.
local is_durable = false

local expect, unpack = skynet._expect, skynet.unpack

---@param address integer
---@param on_answer fun(ok?: boolean, payload: lightuserdata, size: integer)
local function send_order(address, on_answer, ...)
	if not expect(address, PTYPE_AGENT, on_answer, ORDER, ...) then
		skynet.timeout(0, on_answer)
	end
end

---Gives an order. `done` gets "answered" and the answer, "raised" and the cause, or "dead".
---@param agent agent_manager.Record
---@param done fun(status: "answered"|"raised"|"dead", ...)
local function order(agent, done, ...)
	local address = agent.address --[[@as integer]]
	send_order(address, function(ok, payload, size)
		if ok then
			done("answered", unpack(payload, size))
		elseif core.is_alive(address) then
			done("raised", skynet.tostring(payload, size))
		else
			done "dead"
		end
	end, ...)
end

---Gives an order. `done` gets the agent, its address, and then the answer, or the cause if the order raised. It is not
---called if the agent has died.
---@param agent agent_manager.Record
---@param done fun(agent: agent_manager.Record, address: integer, cause?: string, traceback?: string, ...)
local function order_unless_dead(agent, done, ...)
	local address = agent.address --[[@as integer]]
	send_order(address, function(ok, payload, size)
		if ok then
			done(agent, address, unpack(payload, size))
		elseif core.is_alive(address) then
			done(agent, address, skynet.tostring(payload, size))
		end
	end, ...)
end

function driver.deliver(agent, request)
	return core.redirect(agent.address, request.source, PTYPE_AGENT, request.session, request.payload) ~= nil
end

function driver.broadcast(agent, request)
	core.redirect(agent.address, request.source, PTYPE_AGENT, 0, BROADCAST .. request.payload)
end

---@alias agent_manager.LoadDone
---| fun(agent: agent_manager.Record, address: integer, cause?: string, traceback?: string, has_posts?: boolean)

---@param agent agent_manager.Record
---@param settings agent_manager.Settings
---@param done agent_manager.LoadDone
function driver.load(agent, settings, done)
	local is_frozen, has_idle_limit = agent.knows_frozen == true, settings.idle ~= nil
	local max_waiting = settings.max_waiting or settings.max_waiting_total
	is_durable = settings.durable == true
	local claims = settings.placement == "cluster"
	local durable = settings.durable and { manager = settings.name, claim = claims, max_waiting = max_waiting } or nil
	local timeout, timed_as = settings.wait_timeout, HAS_OBSERVER and settings.name
	order_unless_dead(agent, done, "load", agent.id, is_frozen, has_idle_limit, timeout, durable, timed_as)
end

---Has a durable agent run some of its waiting posts and due reminders.
---@param agent agent_manager.Record
---@param deaths? table<string, integer> see posts/host.lua
---@param start integer when the manager began, in Unix milliseconds
---@param done fun(outcome: agent_manager.posts.Outcome)
function driver.deliver_posts(agent, deaths, start, done)
	local address = assert(agent.address)
	order(agent, function(status, outcome)
		if status == "raised" then
			skynet.kill(address)
		end
		done(status == "answered" and outcome or "agent_failed")
	end, "deliver", deaths, start)
end

---Asks a durable agent to take a try_call out of its own queue. The agent answers the caller.
---@param agent agent_manager.Record
---@param caller { source: integer, session: integer }
---@param try_name string
---@return boolean was_sent
function driver.withdraw(agent, caller, try_name)
	local message = skynet.packstring(ORDER, "withdraw", try_name)
	return core.redirect(agent.address, caller.source, PTYPE_AGENT, caller.session, message) ~= nil
end

function driver.notify(agent, hook, done, login)
	order(agent, function(status, circle)
		done(status ~= "dead", status == "answered" and circle or nil)
	end, "notify", hook, login and login.source, login and login.session)
end

function driver.save(agent, reason, done)
	local function on_answer(_, _, cause, traceback, has_nothing_to_save)
		agent.has_nothing_to_save = has_nothing_to_save
		done(cause, traceback)
	end
	order_unless_dead(agent, on_answer, "save", reason)
end

function driver.stop(agent, stop, done, drain_limit, for_replies)
	local address = agent.address --[[@as integer]]
	send_order(address, function(ok, payload, size)
		if ok then
			done(unpack(payload, size))
		elseif core.is_alive(address) and is_durable then
			skynet.kill(address)
		elseif core.is_alive(address) then
			done("failed", skynet.tostring(payload, size))
		end
	end, "stop", stop.reason, stop.unless_used_after, stop.direct_only, drain_limit, for_replies)
end

function driver.abandon(agent)
	core.send(agent.address, PTYPE_AGENT, 0, skynet.pack(ORDER, "abandon"))
end

function driver.ask_if_busy(agent, done)
	order(agent, function(status, is_busy)
		done(status == "answered" and is_busy)
	end, "is_busy")
end

return driver
