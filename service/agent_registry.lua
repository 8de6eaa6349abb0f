-- One service for all managers of a node. It keeps their names, launches their agents' services, finds circles of
-- calls among all of them, and shuts them down together.
--
-- It knows each manager's agents. If a manager dies, the registry starts a cleanup manager that sees those agents saved
-- and gone. Until then the name stays taken, so no id can have a second service.
local Circles = require "agent_manager.internal.circles"
local Shutdown = require "agent_manager.internal.shutdown"
local core = require "skynet.core"
local ids = require "agent_manager.internal.ids"
local launches = require "agent_manager.internal.launches"
local skynet = require "skynet.manager"
local trials = require "agent_manager.internal.posts.trials"

---@class agent_manager.AgentList each table is by address
---@field agents table<integer, agent_manager.Id>
---@field plain table<integer, "running"|"exiting"> the plain services, and whether they have been sent `exit`

---@class agent_manager.Registration: agent_manager.AgentList
---@field settings agent_manager.Settings
---@field launching integer services whose start is not over
---@field manager? integer the manager, or its cleanup manager; nil while one starts
---@field is_orphaned? boolean the manager has died
---@field is_starting? boolean a manager is being started
---@field shutdown_hook? skynet.Handle
---@field has_given_up? boolean on shutting down

---@type table<string, agent_manager.Registration>
local by_name = {}
---@type table<integer, agent_manager.Registration>
local by_manager = {}
---@type table<integer, true>? once a shutdown has begun, the agents that have ended. Their last sends are still valid
local former_agents

local one_stage_at_a_time = require "skynet.queue"()

---@param entry agent_manager.Registration
---@param id agent_manager.Id
---@return string name the same for both forms of the id
local function agent_name(entry, id)
	return ("%s:%s"):format(entry.settings.name, ids.show(ids.key(id)))
end

---@param address integer
---@return string? name if it is an agent's
local function find_agent(address)
	for _, entry in pairs(by_name) do
		if entry.agents[address] then
			return agent_name(entry, entry.agents[address])
		end
	end
	local launch = launches.find(address)
	return launch and agent_name(launch.entry, launch.id)
end

---@type agent_manager.Directory
local directory = {
	is_manager = function(address)
		return by_manager[address] ~= nil
	end,
	agent_name = function(address, may_be_starting)
		if may_be_starting and not find_agent(address) then
			launches.identify()
		end
		return find_agent(address)
	end,
}

local circles = Circles.new(directory)

-- Managers

local clean_up

---@param entry agent_manager.Registration
local function release_name(entry)
	by_name[entry.settings.name] = nil
	skynet.cancel(entry.shutdown_hook)
end

---@param manager integer
---@param how string
local function on_manager_gone(manager, how)
	local entry = by_manager[manager]
	by_manager[manager], entry.manager = nil, nil
	if not entry.is_orphaned then
		entry.is_orphaned = true
		local line =
			"agent manager %s has ended (%s): its agents save and exit, and messages that waited in it are lost"
		skynet.error(line:format(entry.settings.name, how))
		skynet.timeout(entry.settings.stop_timeout * 100, function()
			launches.abort(entry)
		end)
	end
	clean_up(entry)
end

---@param entry agent_manager.Registration
local function start_manager(entry)
	entry.is_starting = true
	local ok, manager = pcall(skynet.newservice, "agent_managerd", entry.settings.name)
	entry.is_starting = nil
	entry.manager = ok and manager or error(manager or "the manager exited while it started", 0)
	by_manager[entry.manager] = entry
	core.watch(manager, on_manager_gone)
	local orphans = entry.is_orphaned and { agents = entry.agents, plain = entry.plain } or nil
	return pcall(skynet.call, manager, "lua", "setup", entry.settings, orphans)
end

---Takes the next step for a manager that has died. A cleanup manager that dies is replaced in the same way.
---@param entry agent_manager.Registration
function clean_up(entry)
	if entry.manager or entry.is_starting then
		return
	elseif next(entry.agents) then
		start_manager(entry)
	elseif entry.launching == 0 then
		release_name(entry)
	end
end

---@param entry agent_manager.Registration
---@return string? problem nil if the name is about to be released
local function why_taken(entry)
	if not entry.is_orphaned and (not entry.manager or core.is_alive(entry.manager)) then
		return "is in use"
	end
	local has_agents = entry.launching > 0
	for address in pairs(entry.agents) do
		has_agents = has_agents or core.is_alive(address)
	end
	return has_agents and "cannot be used until the agents of the manager that died have saved and exited" or nil
end

---@param settings agent_manager.Settings
---@return string? problem
local function create(settings)
	local name = settings.name
	local found, reason = skynet.cache.search(settings.service, skynet.getenv "luaservice")
	if not found then
		return ("option 'service': '%s' cannot be loaded:\n\t%s"):format(settings.service, reason)
	end
	while by_name[name] do
		local problem = why_taken(by_name[name])
		if problem then
			return ("option 'name': '%s' %s"):format(name, problem)
		end
		skynet.sleep(0.1)
	end
	local entry = { settings = settings, agents = {}, plain = {}, launching = 0 }
	by_name[name] = entry
	entry.shutdown_hook = skynet.on_shutdown(function()
		former_agents = former_agents or {}
		one_stage_at_a_time(Shutdown.run, settings.stage, by_name)
	end, settings.stage)
	local has_started, is_set_up, problem = pcall(start_manager, entry)
	if not has_started then
		release_name(entry)
		return tostring(is_set_up)
	end
	return not is_set_up and problem or nil
end

---@type table<string, fun(source: integer, ...)>
local command = {}

function command.new(_, settings)
	skynet.retpack(create(settings))
end

function command.names()
	local names = {}
	for name in pairs(by_name) do
		names[#names + 1] = name
	end
	table.sort(names)
	skynet.retpack(names)
end

-- Agents

function command.launch(manager, id)
	local entry, respond = by_manager[manager], skynet.response()
	entry.launching = entry.launching + 1
	launches.begin(entry, id, function(address, is_plain_or_cause)
		entry.launching = entry.launching - 1
		if address then
			entry.agents[address], entry.plain[address] = id, is_plain_or_cause and "running" or nil
		end
		respond(true, address, is_plain_or_cause)
		clean_up(entry)
	end)
end

command.announce = launches.announce

function command.abort_launch(manager, id)
	launches.abort(by_manager[manager], id)
end

function command.exiting(manager, address, is_exiting)
	by_manager[manager].plain[address] = is_exiting and "exiting" or "running"
end

function command.gone(manager, address)
	local entry = by_manager[manager]
	entry.agents[address], entry.plain[address] = nil, nil
	if former_agents then
		former_agents[address] = true
	end
end

function command.remote_login(_, ...)
	skynet.retpack(require "agent_manager.internal.remote_owners"(...))
end

-- Calls that wait: see waits.lua and intake.lua

function command.trace(_, source, session)
	skynet.retpack(circles:trace(source, session))
end

function command.is_from_agent(_, source, session)
	local is_agent = directory.agent_name(source, core.is_lua_service(source))
		or former_agents and former_agents[source]
	skynet.retpack(is_agent ~= nil or session ~= 0 and #circles:trace(source, session) > 0)
end

---@param reporter integer
---@param number integer
---@return string
local function wait_key(reporter, number)
	return ("%x %d"):format(reporter, number)
end

function command.wait(reporter, number, wait, id)
	local entry = by_manager[reporter]
	wait.target = entry and agent_name(entry, id) or directory.agent_name(reporter, false) or skynet.address(reporter)
	wait.key, wait.respond = wait_key(reporter, number), skynet.response()
	circles:add(reporter, wait)
end

function command.end_wait(reporter, number)
	circles:remove(wait_key(reporter, number))
end

command.begin_trial, command.end_trial = trials.begin, trials.finish

skynet.start(function()
	skynet.dispatch("lua", function(_, source, name, ...)
		command[name](source, ...)
	end)
	skynet.register ".agent_registry"
end)
