-- The service ".agent_router": on a node with `cluster_etcd`, every request for a manager of the cluster passes through
-- it. It also follows those managers' keys in etcd, and speaks there for the ones that this node hosts.
--
-- A request is a manager's name, the caller's own id if it is an agent of that manager, an operation, its subject and
-- further values. It takes no coroutine. A command is `false`, the command's name and its arguments.
-- Most calls for one agent, and their answers, pass in C: see lualib-src/core/relay.c.
local Forwarding = require "agent_manager.internal.cluster.forwarding"
local Hosting = require "agent_manager.internal.cluster.hosting"
local Map = require "agent_manager.internal.cluster.map"
local census = require "skynet.internal.census"
local core = require "skynet.core"
local links = require "skynet.cluster.internal.links"
local members = require "skynet.cluster.internal.members"
local observer = require "skynet.observer.internal.notices"
local operations = require "agent_manager.internal.cluster.operations"
local shards = require "agent_manager.internal.cluster.shards"
local skynet = require "skynet.manager"
local watch_for_pause = require "agent_manager.internal.cluster.pause"
local wire = require "agent_manager.internal.cluster.wire"

local NODE = skynet.getenv "cluster_node"
local LUA, RESPONSE, ERROR = skynet.PTYPE_LUA, skynet.PTYPE_RESPONSE, skynet.PTYPE_ERROR
-- Stages of the shutdown. The last is after the programs' stages, and before the links write their last messages.
local FIRST_STAGE, LAST_STAGE = -(1 << 31) + 1, 900000
-- Ticks.
local BETWEEN_SYNCS, BETWEEN_POLLS, FOR_LAST_SENDS = 100, 2, 500

local by_name, hpc = operations.by_name, skynet.hpc
local in_flight, abandoned = Forwarding.in_flight, Forwarding.abandoned

---@type table<string, agent_manager.cluster.Forwarding>, table<string, agent_manager.cluster.Hosting>
local forwardings, hostings = {}, {}
---@type table<string, agent_manager.cluster.Router> of the forwardings
local routers = {}
---@type table<string, cluster.Member>
local known_members = {}
---@type integer, fun(now: number), function
local clusterd, check_pause, take_relayed
local is_draining, is_in_doubt, is_syncing = false, false, false

---@param name string
---@return agent_manager.cluster.Forwarding
local function forwarding_of(name)
	if not forwardings[name] then
		forwardings[name] = Forwarding.new(name)
		routers[name] = forwardings[name].router
		routers[name].name = name
		routers[name]:suspend(is_in_doubt)
		forwardings[name]:update_timeout()
	end
	return forwardings[name]
end

---@return table<string, table<string, { shards: integer, of: integer, is_leaving: boolean }>> by manager and node
local function count_shares()
	local shares = {}
	for name, forwarding in pairs(forwardings) do
		for node, offer in pairs(forwarding.offers) do
			local host = forwarding.router.map.hosts[node]
			local count = host and host.run == offer.run and #host.shards or 0
			shares[name] = shares[name] or {}
			shares[name][node] = { shards = count, of = shards.COUNT, is_leaving = offer.is_leaving == true }
		end
	end
	return shares
end

-- What etcd says

---@param value string
---@return agent_manager.cluster.Offer?
local function parse_offer(value)
	local ok, offer = pcall(skynet.unpack, value)
	return ok and type(offer) == "table" and type(offer.run) == "string" and offer or nil
end

---@param key string
---@param entry etcd.Entry|false
---@return agent_manager.cluster.Forwarding? changed
local function apply_change(key, entry)
	local node, name = key:match("^" .. Hosting.OFFERS .. "([^/]+)/(.+)")
	name = name or key:match("^" .. Hosting.MAPS .. "(.+)")
	local forwarding = name and forwarding_of(name)
	if forwarding and node then
		local old, new = forwarding.offers[node], entry and parse_offer(entry.value) or nil
		forwarding.offers[node] = new
		if old and old.run ~= (new and new.run) and (new or not Hosting.is_settling) then
			forwarding.router:lost(old.run)
		end
	elseif forwarding then
		local map = entry and Map.parse(entry.value) or Map.EMPTY
		forwarding.stored_version, forwarding.stored_revision = map.version, entry and entry.revision or 0
		forwarding.router:adopt(map)
	end
	return forwarding
end

local notices = {}

---@param changes table<string, etcd.Entry|false>
function notices.changed(_, changes)
	local changed = {}
	for key, entry in pairs(changes) do
		changed[apply_change(key, entry) or false] = true
	end
	changed[false] = nil
	for forwarding in pairs(changed) do
		forwarding:update_timeout()
		if hostings[forwarding.name] then
			hostings[forwarding.name]:on_change()
		end
	end
	observer.post("shares", count_shares())
end

-- A node without a lease may be cut off from etcd alone. The other hosts then tell it that its shards have moved.
local function sync_until_leased()
	while not Hosting.has_lease do
		for _, forwarding in pairs(forwardings) do
			forwarding.router:sync_all()
		end
		skynet.sleep(BETWEEN_SYNCS)
	end
	is_syncing = false
end

-- While this node was settling, a host whose offer had ended was still expected back.
local function give_up_on_missing_hosts()
	for _, forwarding in pairs(forwardings) do
		for node, host in pairs(forwarding.router.map.hosts) do
			if not forwarding.offers[node] then
				forwarding.router:lost(host.run)
				forwarding:schedule()
			end
		end
	end
end

---@param hosting agent_manager.cluster.Hosting
---@param question "departed"|"arrived"
---@param listed table<string, cluster.Member>
---@param except table<string, cluster.Member>
local function tell_of_members(hosting, question, listed, except)
	for node, member in pairs(listed) do
		if member.process ~= (except[node] and except[node].process) then
			hosting:tell(question, ("%s %s"):format(node, member.process))
		end
	end
end

---@param current table<string, cluster.Member>
---@param me cluster.Self
function notices.members(current, me)
	if Hosting.is_settling and not me.is_settling then
		give_up_on_missing_hosts()
	end
	Hosting.has_lease, Hosting.is_settling, operations.process = me.has_lease, me.is_settling, me.process
	for _, hosting in pairs(hostings) do
		tell_of_members(hosting, "departed", known_members, current)
		tell_of_members(hosting, "arrived", current, known_members)
		hosting:on_change()
	end
	known_members = current
	if not (me.has_lease or is_syncing or census.is_stopping()) then
		is_syncing = true
		skynet.fork(sync_until_leased)
	end
end

-- Commands

---@type table<string, fun(source: integer, ...): ...>
local commands = {}

---Before a manager is created: checks that its hosts share one store.
---@return string? problem
---@return table? additions to its settings
function commands.prepare(_, name)
	local stored_facts = require "agent_manager.internal.cluster.stored_facts"
	local store = stored_facts.identify_store()
	for node, offer in pairs(forwarding_of(name).offers) do
		if offer.store ~= store and node ~= NODE then
			return ("cluster node %s hosts %s with another agent_store, and all hosts need the same"):format(node, name)
		end
	end
	-- A new map must be newer than the stored one, even if etcd has lost its data.
	local stored = Map.newer(Map.EMPTY, stored_facts.read_map(name))
	routers[name]:adopt(stored)
	forwardings[name]:schedule()
	local crypt = require "skynet.crypt"
	return nil, { store = store, run = crypt.hexencode(crypt.randomkey()), clusterd = clusterd }
end

---@param name string
---@param hosting agent_manager.cluster.Hosting
local function drain_for_shutdown(name, hosting)
	local cause = hosting:drain(function()
		return (core.shutdown_time_left(true))
	end)
	if cause then
		skynet.error(("agent manager %s stops its agents here, because %s"):format(name, cause))
	end
	core.shutdown_time_left(true)
end

---From a manager that has been created.
---@param settings agent_manager.Settings
function commands.host(manager, settings)
	local name, forwarding = settings.name, forwarding_of(settings.name)
	local hosting = Hosting.new(forwarding, manager, settings)
	local hook = skynet.on_shutdown(function()
		drain_for_shutdown(name, hosting)
	end, math.max(settings.stage - 1, FIRST_STAGE))
	hostings[name], hosting.offer.is_leaving = hosting, is_draining or nil
	function forwarding.on_advance()
		hosting:on_advance()
	end
	skynet.watch(manager, function()
		skynet.cancel(hook)
		if hostings[name] == hosting then
			hostings[name], forwarding.on_advance = nil, nil
			hosting:withdraw()
		end
	end)
	hosting:on_change()
	hosting:publish()
end

---From a manager that has ended a step, or has nothing left to hand over.
function commands.report(_, name, ready_at, clean_at)
	if hostings[name] then
		hostings[name].offer.ready_at, hostings[name].offer.clean_at = ready_at, clean_at
		hostings[name]:publish()
	end
end

---@return string? cause for which some agents have stayed
function commands.drain()
	local names, causes = {}, {}
	is_draining = true
	observer.post("is_draining", true)
	for name, hosting in pairs(hostings) do
		names[#names + 1] = name
		hosting:set_leaving(true)
	end
	table.sort(names)
	for _, name in ipairs(names) do
		local cause = hostings[name] and hostings[name]:drain()
		causes[#causes + 1] = cause and ("%s: %s"):format(name, cause)
	end
	return causes[1] and table.concat(causes, "; ")
end

function commands.resume()
	is_draining = Forwarding.is_stopping
	observer.post("is_draining", is_draining)
	for _, hosting in pairs(hostings) do
		hosting:set_leaving(is_draining)
	end
end

function commands.is_draining()
	return is_draining or Forwarding.is_stopping
end

commands.shares = count_shares

---For the console, which must not wait for a host.
---@return string? node nil while the id's shard has no owner
function commands.where(_, name, id)
	if not (forwardings[name] and next(forwardings[name].offers)) then
		error(("no node of the cluster hosts an agent manager %s"):format(name), 0)
	end
	return forwardings[name].router.map.owners[shards.of(id)]
end

-- Shutdown

local function begin_stopping()
	Forwarding.is_stopping = true
	observer.post("is_draining", true)
	for _, forwarding in pairs(forwardings) do
		forwarding:update_timeout()
	end
end

---@return boolean
local function has_sends()
	for _, request in pairs(in_flight) do
		if (request.whole or request).session == 0 then
			return true
		end
	end
	for _, forwarding in pairs(forwardings) do
		if forwarding.router.held[1] then
			return true
		end
	end
	return false
end

local function finish_stopping()
	local deadline, all = skynet.now() + FOR_LAST_SENDS, {}
	while has_sends() and skynet.now() < deadline do
		skynet.sleep(BETWEEN_POLLS)
	end
	for _, hosting in pairs(hostings) do
		all[#all + 1] = hosting
		hosting:withdraw()
	end
	for _, hosting in ipairs(all) do
		hosting:await_routers()
	end
	Forwarding.has_stopped = true
	for _, forwarding in pairs(forwardings) do
		forwarding.router.timeout = 0
		forwarding.router:suspend(true) -- so that it now refuses, and logs, all that it holds
		forwarding.router:advance()
		forwarding.log:flush()
	end
end

-- Without the router no request finds its agent, and the other nodes would go on sending theirs here.
local function stop_node()
	if check_pause and not census.is_stopping() then
		skynet.error "the agent router has ended, so the node stops"
		skynet.shutdown(1)
	end
end

-- Dispatch

---@type integer
local membership

---A service may have opened a manager before this node created it without `placement`.
---@param name string
---@return integer? address
local function find_local_manager(name)
	return not skynet.localname(".agent_manager_cluster." .. name) and skynet.localname(".agent_manager." .. name)
		or nil
end

---@return agent_manager.cluster.Job
local function new_job(forwarding, operation, subject, rest, source, session)
	return {
		forwarding = forwarding,
		operation = operation,
		subject = subject,
		rest = rest,
		source = source,
		session = session,
		-- The fields that are set later are named here, so that the table is made at its full size.
		shard = nil,
		number = nil,
		since = nil,
		peer = nil,
		place = nil,
	}
end

local function take_over_from_relay()
	for onward_session, since, source, session, name, _, operation, id, rest in take_relayed do
		local job = new_job(forwardings[name], operation, id, rest, source, session)
		job.shard, in_flight[onward_session] = shards.of(id), job
		routers[name]:record(job, since)
	end
end

---@return boolean is_request
local function on_request(payload, size, session, source)
	local now = hpc() / 1e9
	check_pause(now)
	if source == membership then
		return false
	end
	local name, own, operation, subject, rest = core.unpack_head(payload, size, 4)
	if not name then
		return false
	end
	local forwarding = forwardings[name] or forwarding_of(name)
	local manager = not hostings[name] and not next(forwarding.offers) and find_local_manager(name)
	if manager then
		core.redirect(manager, source, LUA, session, skynet.packstring(operation, subject) .. rest)
	else
		by_name[operation](new_job(forwarding, operation, subject, rest, source, session), now, own)
	end
	return true
end

---Answers as a service with coroutines would, so that a circle of calls is traced through this one: see circles.lua.
---@return boolean is_answered
local function answer_trace(payload, size, session, source)
	local command, awaited = skynet.unpack(payload, size)
	local request = command == "CALLER" and in_flight[awaited]
	if request then
		local job = request.whole or request
		core.send(source, RESPONSE, session, skynet.pack(job.session ~= 0, false, job.source, job.session))
	end
	return request and true or false
end

local function on_message(message_type, payload, size, session, source)
	local request = message_type == RESPONSE and in_flight[session]
	if request and Forwarding.pass_on(request, core.tostring(payload, size) or "") then
		in_flight[session] = nil
		return
	end
	take_over_from_relay()
	request = (message_type == RESPONSE or message_type == ERROR) and in_flight[session]
	if request then
		in_flight[session] = nil
		if message_type == RESPONSE then
			Forwarding.on_response(request, core.tostring(payload, size) or "")
		else
			Forwarding.on_error(request, core.message_failure(), core.tostring(payload, size) or "refused")
		end
	elseif abandoned[session] and (message_type == RESPONSE or message_type == ERROR) then
		abandoned[session] = nil
	elseif message_type == LUA and on_request(payload, size, session, source) then
		return
	elseif not (message_type == skynet.PTYPE_DEBUG and answer_trace(payload, size, session, source)) then
		skynet.dispatch_message(message_type, payload, size, session, source)
	end
end

local function dispatch(session, source, notice, ...)
	if notice then
		return notices[notice](...)
	end
	local command = commands[...] or error(("the agent router has no command %s"):format((...)))
	if session == 0 then
		return command(source, select(2, ...))
	end
	skynet.response()(pcall(command, source, select(2, ...))) -- an error goes to the caller, not to this service's log
end

skynet.start(function()
	clusterd, membership = skynet.uniqueservice "clusterd", assert(skynet.localname ".cluster_members")
	Forwarding.sender_to = links.senders(clusterd)
	skynet.dispatch("lua", dispatch)
	notices.changed(members.subscribe "agents/")
	notices.members(members.members(), members.self())
	check_pause = watch_for_pause(function(has_doubt)
		is_in_doubt = has_doubt
		for _, forwarding in pairs(forwardings) do
			forwarding.router:suspend(has_doubt)
			forwarding:schedule()
		end
	end)
	setmetatable(commands, { __gc = stop_node })
	skynet.on_shutdown(begin_stopping, FIRST_STAGE)
	skynet.on_shutdown(finish_stopping, LAST_STAGE)
	local relay, take = core.new_relay(on_message, routers, { message = "message", try = "try" }, wire.RETURNED)
	take_relayed = take
	core.callback(relay)
	skynet.register(wire.ROUTER)
end)
