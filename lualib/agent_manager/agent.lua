-- The agent's side of the agent manager: docs/agent-manager.md. What is not needed by every agent is loaded on first
-- use, from internal/.
local jobs = require "agent_manager.internal.jobs"
local skynet = require "skynet"

---A load or a save fails by raising, or by returning false, nil and a cause, or a database driver's error.
---@class agent_manager.Behaviour
---@field commands? table<any, function> a command's results are the reply
---@field on_load? fun(id: agent_manager.Id, is_frozen: boolean): any, any
---@field on_save? fun(reason: string): any, any
---@field on_stop? fun(reason: string) after the last save
---@field on_freeze? fun()
---@field on_thaw? fun()

-- A message from the manager is a command and its arguments; or this, the name of an order and its arguments.
local ORDER <const> = false

local reply, requests, run = skynet._reply_if_awaited, jobs.requests, jobs.requests.run

---The fields are the functions of a durable agent: docs/durable.md.
---@class agent_manager.Agent
---@field state fun(defaults: table, options?: agent_manager.StateOptions): table
---@field post fun(manager: string|agent_manager.Manager, id: agent_manager.Id, command: any, ...: any)
---@field remind fun(name: string, unix_time: number, command: any, ...: any)
---@field forget fun(name: string)
local agent = {}

-- Finds those functions on each use, so that they cost other agents no memory.
function agent.__index(_, name)
	if name == "state" then
		return require("agent_manager.internal.durable.setup").state
	elseif name == "post" or name == "remind" or name == "forget" then
		return require("agent_manager.internal.durable.outbox")[name]
	end
	return nil
end

setmetatable(agent, agent --[[@as table]])

---Runs `action(...)` as a request: it is activity, a stop waits for it, and it raises once the last save has begun.
---Commands run this way; use it for whatever else changes the agent's state, such as a client's packet or a timer.
---In a durable agent it is a transaction, and returns once that is stored.
---@param action function
---@param ... any
---@return any ...
function agent.serve(action, ...)
	if jobs.held or jobs.phase ~= "serving" then
		require("agent_manager.internal.direct").admit()
	end
	jobs.direct_at = skynet.hpc()
	if jobs.on_direct then
		jobs.on_direct()
	end
	if jobs.durable then
		return run(requests, require "agent_manager.internal.durable.serve", action, ...)
	end
	return run(requests, action, ...)
end

---Returns once on_save has stored the changes made so far. A failed save is tried again for the manager's
---`wait_timeout`; then this raises.
function agent.save()
	require("agent_manager.internal.saves").save_and_wait()
end

---@param manager integer
---@param _ "load"
---@param id agent_manager.Id
---@param is_frozen boolean
---@param has_idle_limit boolean
---@param wait_timeout number
---@param durable? agent_manager.DurableOrder
---@param timed_as? string the manager's name, on a node with an observer
local function load(manager, _, id, is_frozen, has_idle_limit, wait_timeout, durable, timed_as)
	if timed_as then
		require "agent_manager.internal.command_delays"(timed_as)
	end
	jobs.phase, jobs.manager, jobs.wait_timeout = "loading", manager, wait_timeout
	skynet._exclusive = coroutine.running()
	local cause, traceback, has_posts
	if durable or jobs.durable then
		local setup = require "agent_manager.internal.durable.setup"
		cause, traceback, has_posts = requests:run(setup.load, id, is_frozen, durable)
	else
		cause, traceback = requests:run_hook(jobs.behaviour.on_load, id, is_frozen)
	end
	if jobs.durable then
		skynet._tidy()
		collectgarbage() -- an agent that stays idle would keep the garbage of its load for ever
	end
	reply(cause, traceback, has_posts)
	if cause then
		skynet.exit()
	end
	jobs.phase, skynet._exclusive, requests.finished_at = "serving", nil, has_idle_limit and 0 or nil
	if jobs.held then
		require("agent_manager.internal.direct").release()
	end
end

---The manager passes commands on only while the agent serves. The log finds `logged_command` by that name.
local function on_manager_message(session, source, logged_command, ...)
	if logged_command == ORDER then
		if ... == "load" then
			return load(source, ...)
		end
		return require("agent_manager.internal.orders")[...](select(2, ...))
	elseif jobs.durable then
		requests.running = requests.running + 1 -- as `run` does, without the cost of that call
		local _ <close> = requests
		jobs.durable.run_command(nil, logged_command, ...)
		return
	elseif jobs.saver then
		local circle = require("agent_manager.internal.saves").check_call(session, source)
		if circle then
			error(circle, 0)
		end
	end
	reply(
		run(requests, jobs.commands[logged_command] or error(("unknown command '%s'"):format(logged_command), 0), ...)
	)
end

local function on_direct_message(_, _, logged_command, ...)
	if jobs.durable then
		if jobs.held or jobs.phase ~= "serving" then
			require("agent_manager.internal.direct").admit()
		end
		jobs.direct_at = skynet.hpc()
		if jobs.on_direct then
			jobs.on_direct()
		end
		run(requests, jobs.durable.run_command, nil, logged_command, ...)
		return
	end
	reply(agent.serve(jobs.commands[logged_command] or error(("unknown command '%s'"):format(logged_command), 0), ...))
end

---Makes this service an agent. It takes the place of skynet.start and of skynet.dispatch "lua". If it raises, it has
---changed nothing.
---@param behaviour agent_manager.Behaviour
function agent.start(behaviour)
	if type(behaviour) ~= "table" then
		error(("an agent needs a table of commands and hooks, not %s"):format(behaviour), 2)
	end
	for key, value in pairs(behaviour) do
		local is_hook = key == "on_load"
			or key == "on_save"
			or key == "on_stop"
			or key == "on_freeze"
			or key == "on_thaw"
		local wanted = is_hook and "function" or key == "commands" and "table"
		if not wanted then
			error(("an agent has no '%s'"):format(key), 2)
		elseif type(value) ~= wanted then
			error(("an agent's '%s' must be a %s"):format(key, wanted), 2)
		end
	end
	if jobs.behaviour or coroutine.isyieldable() and not skynet._starting then
		error("agent.start can be called only once, while the service starts. To change an agent, use hotfix", 2)
	end
	-- The number is free: it belonged to a queue that the original skynet has given up.
	skynet.register_protocol {
		name = "agent_manager",
		id = skynet.PTYPE_QUEUE,
		unpack = skynet.unpack,
		dispatch = on_manager_message,
	}
	jobs.behaviour, jobs.commands = behaviour, behaviour.commands or {}
	skynet.dispatch("lua", on_direct_message)
	skynet._proto.lua.inspector = "agent_manager.internal.inspector"
	skynet.send(".agent_registry", "lua", "announce") -- it arrives before the launcher reports this service's start
	if not skynet._starting then
		skynet.start(function() end)
	end
end

return agent
