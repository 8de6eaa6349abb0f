-- Creates, routes to and retires many services of one module, each known by an id: docs/agent-manager.md.
--
-- The private modules are in agent_manager/internal/. They run in five kinds of service.
--
-- In any caller (this file)
--   cluster/transport     requests to the node that owns the id
--   remote, try_call      requests to a given node; the caller's half of try_call
--   ids, options, failure checks of ids and options; error codes. The other services use these too
-- In an agent (agent_manager/agent.lua)
--   jobs                  the one function through which every command, agent hook and agent.serve runs
--   orders, try_command   what the agent does when its manager says; the agent's half of try_call
--   direct, saves         requests that must wait or fail; saves that run one at a time
--   result_error          whether the results of a load or a save mean that it failed
--   inspector             what the console sees
--   cluster/late_replies  what a move waits for, besides the jobs
--   durable/              after agent.state: transactions, their commits, and the agent's half of posts and reminders
-- In a manager (service/agent_managerd.lua)
--   lifecycle             the state machine of every id, which has no clock or services of its own. Its parts:
--     records, review, starts    its data; what is due for one agent; starting loads, stops and saves
--     delivery, requests         giving requests to an agent that serves; the kinds of request
--     backlog, request_queue     the requests that wait, in all and for one id
--     routes                     the ids whose messages pass at once, in C
--     admission, backoff         when loads, stops and saves may begin; how they slow down in an outage
--     deadlines, eviction        when an agent stops; which agent makes room
--     save_schedule, closing     background saves; the rounds of a shutdown
--   host                  what the lifecycle acts through, with library_driver and plain_driver for each kind of agent
--   held_calls, waits     report calls that wait for long, so that circles are found
--   bulk, owners, intake  the multi_ methods; logins with an owner; what is accepted during a shutdown
--   posts/                under `durable`: waking the receivers of posts and reminders; manager:post and manager:erase
--   cluster/host          under `placement = "cluster"`: routed requests. Its parts, in cluster/:
--     gate, parcels              which requests may run here; what moves with an agent
--     takeover, handover         taking agents from other hosts; giving agents to them
--     pace, doubt                when the next shards may move; whether other hosts have taken over
--     moves, roster              what those act through; the agents that come back after a crash
--     stored_facts               the records that a cluster keeps in the store for itself
--   log, figures          log lines without floods; metrics
-- In the router of a node with `cluster_etcd` (service/agent_router.lua), from cluster/
--   operations, forwarding, router    each method as routed requests; sending those; their order while shards move
--   hosting, balance      this node's offer to host a manager, and its drain; the next map
--   shards, map, wire, pause          shared with the hosts: the shard of an id, its owner, the messages, lost time
-- In the node's one registry (service/agent_registry.lua)
--   launches, shutdown    starting agents' services; shutting all managers down together
--   circles, wait_graph   who waits for whom, across all managers
--   remote_owners         owners of logins to other nodes
local skynet = require "skynet"

---What carries a manager object's requests: `skynet` itself, remote.lua or cluster/transport.lua. Every request is an
---address, "lua", an operation, and then the id or ids that it is about.
---@class agent_manager.Transport
---@field call fun(address: string, protocol: string, operation: string, ...): ...
---@field timedcall fun(ticks: number, address: string, protocol: string, operation: string, ...): ...
---@field send fun(address: string, protocol: string, operation: string, ...): any
---@field agent_call? function takes the place of the manager's method, which saves a call

---@class agent_manager.Manager
---@field name string
---@field node? string
---@field address string a name, so that it also reaches a manager that has been created again
---@field transport agent_manager.Transport
local Manager = {}
Manager.__index = Manager

---@param id any
---@param level? integer of the function to blame
local function check_id(id, level)
	if type(id) ~= "string" and math.type(id) ~= "integer" then
		local _, problem = require("agent_manager.internal.ids").check(id)
		if problem then
			error(problem, level or 3)
		end
	end
end

---A set of ids, or a list with a hole, would otherwise pass for a shorter list.
---@param ids any
local function check_ids(ids)
	if type(ids) ~= "table" then
		error(("a list of ids is needed, not %s"):format(ids), 3)
	end
	local count = 0
	for _ in pairs(ids) do
		count = count + 1
		if ids[count] == nil then
			error("a list of ids is needed, not a table with holes or other keys", 3)
		end
		check_id(ids[count], 4)
	end
end

---@param command any
local function refuse_command(command)
	error(("a command's name is needed, not %s"):format(command), 3)
end

---@param ok boolean
local function as_result(ok, ...)
	if ok then
		return ...
	end
	return nil, ...
end

---@param manager agent_manager.Manager
local function ask(manager, ...)
	return manager.transport.call(manager.address, "lua", ...)
end

---@param options any
---@return integer? owner
local function check_login_options(options)
	if type(options) ~= "table" then
		error(("a login's options are a table, not %s"):format(options), 3)
	end
	for key in pairs(options) do
		if key ~= "owner" then
			error(("a login has no option '%s'"):format(key), 3)
		end
	end
	local owner = type(options.owner) == "string" and skynet.localname(options.owner) or options.owner
	if owner ~= nil and not (math.type(owner) == "integer" and owner > 0) then
		error(("an owner is the address or local name of a service, not %s"):format(owner), 3)
	end
	return owner
end

---Loads the agent, or thaws it: this is "log in".
---@param id agent_manager.Id
---@param options? { owner?: skynet.Address } the agent is frozen when this service of the caller's node is gone
---@return integer? address
---@return any token for agent_freeze; or the cause of failure
---@return string? node of the address, under `placement = "cluster"`
function Manager:get_or_load_agent(id, options)
	check_id(id)
	local owner = options ~= nil and check_login_options(options) or nil
	if owner and self.node then
		local registry = skynet.uniqueservice "agent_registry"
		return as_result(pcall(skynet.call, registry, "lua", "remote_login", self.name, self.node, id, owner))
	end
	return as_result(pcall(ask, self, "login", id, owner))
end

---Calls one of the agent's commands, loading it if need be. Raises with the cause if that fails.
---@param id agent_manager.Id
---@param command any
---@param ... any
---@return any ...
function Manager:agent_call(id, command, ...)
	if not command then
		refuse_command(command)
	end
	return self.transport.call(self.address, "lua", "message", id, command, ...)
end

---As agent_call, with a time limit. It raises only for a bad argument.
---@param seconds number
---@param id agent_manager.Id
---@param command any
---@param ... any
---@return boolean ok
---@return agent_manager.Failure|any ... the command's results, or why it failed
function Manager:try_call(seconds, id, command, ...)
	if not (math.type(seconds) and seconds > 0) then
		error(("a time limit is a number of seconds above 0, not %s"):format(seconds), 2)
	elseif not command then
		refuse_command(command)
	end
	check_id(id)
	return require "agent_manager.internal.try_call"(self, seconds, id, skynet.packstring(command, ...))
end

---@param manager agent_manager.Manager
local function report_lost_message(manager)
	skynet.error(("dropped a message: there is no agent manager %s"):format(manager.name))
end

---As agent_call, without waiting. A message that cannot be delivered is logged and counted.
---@param id agent_manager.Id
---@param command any
---@param ... any
function Manager:agent_send(id, command, ...)
	check_id(id)
	if not command then
		refuse_command(command)
	elseif not self.transport.send(self.address, "lua", "message", id, command, ...) then
		report_lost_message(self)
	end
end

---Sends to those agents that are loaded and not frozen. It is not activity.
---@param ids? agent_manager.Id[] nil for all
---@param command any
---@param ... any
function Manager:broadcast_agent(ids, command, ...)
	check_ids(ids == nil and {} or ids)
	if not command then
		refuse_command(command)
	elseif not self.transport.send(self.address, "lua", "broadcast", ids, command, ...) then
		report_lost_message(self)
	end
end

---Sends to every agent that is loaded or loading, frozen ones too. It is not activity.
---@param command any
---@param ... any
function Manager:broadcast_all(command, ...)
	if not command then
		refuse_command(command)
	elseif not self.transport.send(self.address, "lua", "broadcast_all", nil, command, ...) then
		report_lost_message(self)
	end
end

---Freezes the agent at once, and has it save in the background.
---@param id agent_manager.Id
---@param token? integer of the login that has ended; the call is ignored if there has been another since
---@return boolean? had_effect
---@return string? problem
function Manager:agent_freeze(id, token)
	check_id(id)
	if token ~= nil and not math.type(token) then
		error(("a token is a number from get_or_load_agent, not the %s %s"):format(type(token), token), 2)
	end
	return as_result(pcall(ask, self, "freeze", id, token))
end

---Waits until the agent is saved and gone. An agent that asks for its own destruction gets `true` at once.
---@param id agent_manager.Id
---@return true? gone
---@return string? cause
function Manager:destroy_agent(id)
	check_id(id)
	return as_result(pcall(ask, self, "destroy", id))
end

---Stores a command for a durable agent, which runs it exactly once. Returns when it is stored, or raises.
---@param id agent_manager.Id
---@param command any
---@param ... any
---@return true
function Manager:post(id, command, ...)
	check_id(id)
	if not command then
		refuse_command(command)
	end
	return ask(self, "post", id, command, ...)
end

---Stops a durable agent, and deletes its state, reminders and posts.
---@param id agent_manager.Id
---@return true? erased
---@return string? cause
function Manager:erase(id)
	check_id(id)
	return as_result(pcall(ask, self, "erase", id))
end

---@param ids agent_manager.Id[]
---@return table<agent_manager.Id, integer> addresses
---@return table<agent_manager.Id, string> errors
function Manager:multi_load_agent(ids)
	check_ids(ids)
	return ask(self, "multi_login", ids)
end

---@param ids agent_manager.Id[]
---@return true? all_gone
---@return table<agent_manager.Id, string>? errors
function Manager:multi_destroy_agent(ids)
	check_ids(ids)
	return ask(self, "multi_destroy", ids)
end

---Begins the stops that are due, as the manager's timer does.
---@param id? agent_manager.Id only this one's
function Manager:check_agent_expire(id)
	if id ~= nil then
		check_id(id)
	end
	ask(self, "check", id)
end

---Begins the evictions that waiting loads need, as the manager does after every event.
function Manager:check_lru_capacity()
	ask(self, "check")
end

---@param id agent_manager.Id
---@return "queued"|"loading"|"active"|"frozen"|"stopping"|nil state nil if it is absent
---@return integer? address
function Manager:peek(id)
	check_id(id)
	return ask(self, "peek", id)
end

---@param id agent_manager.Id
---@return string? node the cluster node that owns the id now, whether or not its agent is loaded
function Manager:where(id)
	check_id(id)
	return ask(self, "where", id)
end

---@return agent_manager.Id[] ids of the agents that are loaded, frozen ones too, in no order
function Manager:ids()
	return ask(self, "ids")
end

---@return table<string, integer>
function Manager:stats()
	return ask(self, "stats")
end

local agent_manager = {}

local ROUTER = ".agent_router"

---On a node with `cluster_etcd`, a name that the node does not have may be that of a manager on any other.
---@param name any
---@return boolean
local function is_in_cluster(name)
	if type(name) ~= "string" or not skynet.localname(ROUTER) then
		return false
	end
	return skynet.localname(".agent_manager_cluster." .. name) ~= nil or not skynet.localname(".agent_manager." .. name)
end

---Opens the store, and adds what a manager needs to join the cluster.
---@param settings agent_manager.Settings
---@return string? problem
local function prepare_durable(settings)
	if skynet.getenv "skynet_test" then
		settings.placement = nil -- a test's node is alone
	end
	local is_shared = settings.placement == "cluster"
	if is_shared and (skynet.getenv "agent_store" or "sqlite:"):lower():find "^sqlite:" then
		return "option 'placement' = \"cluster\" needs an agent_store that all nodes can reach, and SQLite is not one"
	elseif is_shared and not skynet.localname(ROUTER) then
		return "option 'placement' = \"cluster\" needs the setting cluster_etcd"
	end
	local problem = skynet.call(skynet.uniqueservice "agent_store", "lua", "open", settings.wait_timeout)
	if problem or not is_shared then
		return problem
	end
	local refusal, additions = skynet.call(ROUTER, "lua", false, "prepare", settings.name)
	for key, value in pairs(additions or {}) do
		settings[key] = value
	end
	return refusal
end

---The manager of this name. It does not yield, so a service may call it while it loads.
---@param name string
---@param node? string of the cluster, which is not contacted yet. Loading skynet.cluster for it may yield
---@return agent_manager.Manager
function agent_manager.open(name, node)
	local address = ".agent_manager." .. tostring(name)
	local transport = skynet --[[@as agent_manager.Transport]]
	if node ~= nil then
		transport = require "agent_manager.internal.remote"(name, node)
	elseif is_in_cluster(name) then
		address, transport = ROUTER, require "agent_manager.internal.cluster.transport"(name)
	elseif not skynet.localname(address) then
		error(("there is no agent manager %s"):format(name), 2)
	end
	local manager = { name = name, node = node, address = address, transport = transport }
	manager.agent_call = transport.agent_call
	return setmetatable(manager, Manager)
end

---Starts a manager, as a service of its own. Raises if an option is wrong or the name is in use.
---@param options agent_manager.Options
---@return agent_manager.Manager
function agent_manager.new(options)
	local node_timeout = assert(tonumber(skynet.getenv "shutdown_timeout"))
	local settings, problem = require("agent_manager.internal.options").resolve(options, node_timeout)
	if settings and settings.durable then
		problem = prepare_durable(settings)
	end
	if settings and not problem then
		problem = skynet.call(skynet.uniqueservice "agent_registry", "lua", "new", settings)
	end
	if problem or not settings then
		error("agent_manager.new: " .. problem, 2)
	end
	return agent_manager.open(settings.name)
end

return agent_manager
