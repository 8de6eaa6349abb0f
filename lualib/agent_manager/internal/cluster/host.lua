-- The cluster's side of a manager that has `placement = "cluster"`. It passes routed requests through the gate to the
-- manager's own operations, and answers the questions of routers and of other hosts. wire.lua describes the messages.
local Gate = require "agent_manager.internal.cluster.gate"
local core = require "skynet.core"
local failure = require "agent_manager.internal.failure"
local ids = require "agent_manager.internal.ids"
local library = require "agent_manager.internal.library_driver"
local moves = require "agent_manager.internal.cluster.moves"
local node_host = require "agent_manager.internal.host"
local shards = require "agent_manager.internal.cluster.shards"
local skynet = require "skynet"
local watch_for_pause = require "agent_manager.internal.cluster.pause"
local wire = require "agent_manager.internal.cluster.wire"

local NODE = assert(skynet.getenv "cluster_node")
-- Ticks between two looks for requests that have waited too long in the gate.
local BETWEEN_EXPIRIES = 25
-- The place in the routes' counter of the time at which the fast path closes by itself: see lualib-src/core/router.h.
local OPEN_UNTIL = 2
local SEARCHES_AFTER_A_DEPARTURE = { 0, 200, 1000 }

---What the cluster's side needs of its manager.
---@class agent_manager.cluster.Manager
---@field lifecycle agent_manager.Lifecycle
---@field owners agent_manager.Owners
---@field log agent_manager.Log
---@field posts agent_manager.posts.NodeHost

---@alias agent_manager.cluster.Incoming table both an agent_manager.Incoming and an agent_manager.cluster.Gated

---@type agent_manager.cluster.Manager, agent_manager.Lifecycle, agent_manager.cluster.Gate
local manager, lifecycle, gate
---@type fun(incoming: agent_manager.Incoming), fun(prefix?: string)
local accept, set_fast_path
---@type string, integer
local run, router
---@type fun(now: number)
local check_pause
---@type table<integer, skynet.Handle> the links of other nodes' routers that take this host for serving
local watchers = {}
local has_lease, is_paused, is_expiring = true, false, false
---@type integer|false the version of the map for which the fast path is open
local fast_version = false

local host = {}

---@param request agent_manager.Incoming
local function reply(request, ...)
	core.send(request.source, skynet.PTYPE_RESPONSE, request.session, skynet.pack(...))
end

---@param operation string
---@param subject any
local function tell_router(operation, subject, ...)
	skynet.send(router, "lua", lifecycle.settings.name, nil, operation, subject, ...)
end

-- Routed requests

---@param request agent_manager.cluster.Incoming
local function send_back(request)
	core.send(request.source, skynet.PTYPE_RESPONSE, request.session, wire.RETURNED)
end

---@param request agent_manager.cluster.Incoming
---@param code agent_manager.Code
---@param cause string
local function refuse(request, code, cause)
	local text = ids.describe(lifecycle.settings.name, request.key or "*", cause)
	if request.operation == "try" then
		return reply(request, failure.MARK, failure.not_executed(code, text))
	end
	core.fail(request.source, request.session, code, text)
end

---@param request agent_manager.cluster.Incoming is for many agents
---@param keys agent_manager.Key[] to choose from, unless the request lists its own
---@return agent_manager.Key[] chosen
local function choose(request, keys)
	local is_wanted, chosen = shards.set(request.shards), {}
	for _, key in ipairs(request.keys or keys) do
		chosen[#chosen + 1] = is_wanted[shards.of(key)] and key or nil
	end
	return chosen
end

---@param note table
---@param keys agent_manager.Key[]
local function apply_note(note, keys)
	if note.operation == "owner_gone" then
		return manager.owners:on_gone((skynet.unpack(note.rest)))
	end
	local source = note.node == NODE and note.source or skynet.self()
	accept { operation = note.operation, subject = keys, rest = note.rest, source = source, session = 0 }
end

---Keeps the id from moving until the request is answered, and its effect is in the store.
---@param request agent_manager.cluster.Incoming
local function accept_pinned(request)
	local key, is_closing = ids.key(request.subject), request.operation ~= "post"
	local source, session = request.source, request.session
	gate.parcels:pin(key)
	function request.on_answer(message_type, payload)
		local function finish()
			core.send(source, message_type, session, payload)
			gate.parcels:unpin(key)
		end
		if moves.roster and is_closing and message_type == skynet.PTYPE_RESPONSE and skynet.unpack(payload) then
			moves.roster:set(key, false, finish)
		else
			moves.postpone(finish)
		end
	end
	-- The lifecycle answers at once if an agent asks for its own destruction.
	local agent = request.version == wire.ANY_VERSION and request.operation == "destroy" and lifecycle:find(key)
	request.source = agent and agent.address or source
	accept(request)
end

---The operations that differ from the manager's own.
---@type table<string, fun(request: agent_manager.cluster.Incoming)>
local routed = { destroy = accept_pinned, erase = accept_pinned }

function routed.post(request)
	request.after, request.subject = request.subject.after, request.subject.id
	accept_pinned(request)
end

-- The owner's node may leave the cluster while the agent loads.
function routed.login(request)
	local owner = skynet.unpack(request.rest)
	function request.on_answer(message_type, payload)
		core.send(request.source, message_type, request.session, payload)
		if owner and moves.has_departed(owner) then
			moves.postpone(function()
				manager.owners:on_gone(owner)
			end)
		end
	end
	accept(request)
end

function routed.send(request)
	local subject = request.subject
	reply(request)
	request.operation, request.subject, request.session = "message", subject.id, 0
	request.source = subject.source or request.source
	accept(request)
end

function routed.broadcast(request)
	local recipients = {}
	for _, key in ipairs(choose(request, request.keys or moves.keys())) do
		recipients[#recipients + 1] = not gate:is_expected(key) and key or nil
	end
	apply_note(request.note, recipients)
end

routed.broadcast_all, routed.owner_gone = routed.broadcast, routed.broadcast

-- An agent that is on its way here counts as loaded.
function routed.ids(request)
	local found = {}
	for key, agent in pairs(lifecycle.agents) do
		local is_loaded = agent.state == "serving" or agent.state == "stopping" or lifecycle.is_arriving(agent)
		found[#found + 1] = is_loaded and not gate:is_expected(key) and agent.id or nil
	end
	for key in pairs(gate.takeover and gate.takeover.expected or {}) do
		found[#found + 1] = key
	end
	reply(request, choose(request, found))
end

function routed.stats(request)
	local stats = lifecycle:stats()
	stats.waiting = stats.waiting + gate.waiting
	reply(request, stats)
end

function routed.check_all(request)
	lifecycle:tick()
	reply(request)
end

function routed.stored_posts(request)
	reply(request)
	for _, key in ipairs(assert(request.keys)) do
		node_host.dispatcher:has_posts(tostring(key))
	end
end

function routed.stored_reminder(request)
	reply(request)
	node_host.dispatcher:has_reminder(tostring(assert(request.keys)[1]), skynet.unpack(request.rest))
end

---@param request agent_manager.cluster.Gated is held
---@return string
local function describe_wait(request)
	return request.reading > gate.doubt.finished and "the store, as its node has no lease"
		or "its move from another node"
end

function routed.withdraw(request)
	local key, try_name = ids.key(request.subject), skynet.unpack(request.rest)
	local waiting = gate:take_out(function(other)
		return other.key == key and other.operation == "try" and select(3, skynet.unpack(other.rest)) == try_name
	end, key)[1]
	if not waiting then
		return accept(request)
	end
	refuse(waiting, "timeout", "withdrawn")
	reply(request, describe_wait(waiting))
end

---A host that is shutting down sends other nodes' requests back, so that they wait for the next owner.
---@param request agent_manager.cluster.Incoming
local function run_request(request)
	if lifecycle.closing and request.source ~= router and request.version ~= wire.ANY_VERSION then
		return request.note or send_back(request) -- no agent is left to hear a broadcast
	end
	(routed[request.operation] or accept)(request)
end

local function expire()
	local wait_timeout = lifecycle.settings.wait_timeout
	local oldest = node_host.now() - wait_timeout
	local late = gate:take_out(function(request)
		return request.since <= oldest
	end)
	for _, request in ipairs(late) do
		refuse(request, "timeout", ("timeout after %g s waiting for %s"):format(wait_timeout, describe_wait(request)))
	end
	is_expiring = false
end

local IS_NOTED = { broadcast = true, broadcast_all = true, owner_gone = true }
-- These need no agent, so they do not wait for one that is expected.
local NEEDS_NO_AGENT = { post = true, where = true }

---@param request agent_manager.cluster.Incoming
local function on_routed(request)
	local operation, subject = request.operation, request.subject
	request.since = node_host.now()
	check_pause(request.since)
	if request.version == wire.ANY_VERSION then
		return run_request(request)
	elseif type(subject) == "table" and subject.shards then
		request.shards, request.keys = subject.shards, subject.ids
		request.note = IS_NOTED[operation]
				and { operation = operation, rest = request.rest, source = subject.source, node = NODE }
			or nil
	else
		local key = ids.key(type(subject) == "table" and subject.id or subject)
		request.shard, request.key = shards.of(key), not NEEDS_NO_AGENT[operation] and key or nil
	end
	if gate.waiting >= lifecycle.settings.max_waiting_total and not (request.key and gate:serves(request.key)) then
		return refuse(request, "overloaded", "too many waiting for agents that move (max_waiting_total)")
	end
	gate:request(request)
end

-- Questions

---@type table<string, fun(incoming: agent_manager.Incoming, ...)>
local questions = {}

---@param link integer
---@param is_serving boolean
local function note_watcher(link, is_serving)
	skynet.cancel(watchers[link])
	watchers[link] = is_serving and link ~= router and core.watch(link, function()
		watchers[link] = nil
	end) or nil
end

---@param text string the asker's map
---@return string? text unless it is the same
local function other_map(text)
	return text ~= gate.map.text and gate.map.text or nil
end

function questions.sync(incoming, text, expected_run)
	gate:sync(text)
	local is_serving = gate.is_serving and expected_run == run and not (lifecycle.closing and incoming.source ~= router)
	note_watcher(incoming.source, is_serving)
	reply(incoming, is_serving, other_map(text))
end

function questions.list(incoming, text, list)
	local keys = gate.handover:list(text, list)
	reply(incoming, keys, other_map(text))
end

function questions.give(incoming, version, key)
	gate.handover:give(version, key, function(contents)
		local parcel = contents and { login = contents.login, notes = contents.notes }
		reply(incoming, parcel, not contents and gate.map.text or nil)
	end)
end

---@param agent agent_manager.Record has a service
local function tell_of_doubt(agent)
	core.send(agent.address, library.MESSAGE_TYPE, 0, skynet.pack(false, "doubt", gate.doubt.is_active))
end

-- An agent that has yet to be handed over stays in doubt.
local function update_doubt()
	local is_in_doubt = is_paused or not has_lease
	if is_in_doubt == gate.doubt.is_active then
		return
	end
	gate.doubt:set(is_in_doubt)
	for _, agent in pairs(lifecycle.by_address) do
		if is_in_doubt or not gate.parcels.by_key[ids.key(agent.id)] then
			tell_of_doubt(agent)
		end
	end
end

-- The others come from this node's router.

function questions.view(_, text, clean, is_leased)
	gate.clean_at, has_lease = clean, is_leased
	gate:learn(text)
	update_doubt()
end

-- A node may have died before it told of a post that it had stored. The store may even get its commit later.
function questions.departed(_, process)
	moves.departed[process] = true
	manager.owners:on_all_gone(moves.has_departed)
	for _, ticks in ipairs(SEARCHES_AFTER_A_DEPARTURE) do
		skynet.timeout(ticks, function()
			node_host.dispatcher:search_again()
		end)
	end
end

function questions.arrived(_, process)
	moves.departed[process] = nil
end

function questions.progress(incoming)
	reply(incoming, {
		agents = lifecycle.counts.live,
		leaving = gate.handover:count(),
		is_stopping = moves.stopping > 0,
		is_watched = next(watchers) ~= nil,
	})
end

-- The manager's messages

-- Requests by id that come to this manager by its name, as from agent_manager.open(name, node), go to the router.
local IS_BY_ID = {}
for name in
	([[message try withdraw login multi_login broadcast broadcast_all destroy multi_destroy freeze owner_gone
	post erase where]]):gmatch "%S+"
do
	IS_BY_ID[name] = true
end

---The store tells this node's manager of every post that is stored here, whoever owns the receiver.
---@param incoming agent_manager.Incoming
local function pass_notice_on(incoming)
	local foreign = {}
	for _, id in ipairs(incoming.operation == "stored_posts" and incoming.subject or { incoming.subject }) do
		foreign[#foreign + 1] = not gate:owns(id) and id or nil
	end
	if foreign[1] then
		tell_router(incoming.operation, foreign, skynet.unpack(incoming.rest))
	end
end

---@param incoming agent_manager.Incoming
---@param payload lightuserdata
---@param size integer
---@return boolean is_handled
function host.intercept(incoming, payload, size)
	local operation = incoming.operation
	if operation == wire.ROUTED then
		local request, _ = { source = incoming.source, session = incoming.session }, nil
		_, request.version, request.operation, request.subject, request.rest = core.unpack_head(payload, size, 4)
		on_routed(request)
	elseif operation == wire.CONTROL then
		questions[incoming.subject](incoming, skynet.unpack(incoming.rest))
	elseif IS_BY_ID[operation] then
		local head = skynet.packstring(lifecycle.settings.name, nil, operation, incoming.subject)
		core.redirect(router, incoming.source, skynet.PTYPE_LUA, incoming.session, head .. incoming.rest)
	elseif operation == "stored_posts" or operation == "stored_reminder" then
		pass_notice_on(incoming)
		return false
	else
		return false
	end
	return true
end

function host.on_close()
	local foreign = gate:take_out(function(request)
		return request.source ~= router
	end)
	for _, request in ipairs(foreign) do
		send_back(request)
	end
end

---Called after every event.
function host.advance()
	moves.run_postponed()
	local version = gate:is_open() and gate.map.version
	if version ~= fast_version then
		fast_version = version
		set_fast_path(version and skynet.packstring(wire.ROUTED, version) or nil)
	end
	if gate.waiting > 0 and not is_expiring then
		is_expiring = true
		skynet.timeout(BETWEEN_EXPIRIES, expire)
	end
end

---@param given agent_manager.cluster.Manager
---@param given_accept fun(incoming: agent_manager.Incoming) runs one of the manager's operations
---@param given_set_fast_path fun(prefix?: string)
function host.open(given, given_accept, given_set_fast_path)
	accept, set_fast_path = given_accept, given_set_fast_path
	manager, lifecycle, router = given, given.lifecycle, assert(skynet.localname(wire.ROUTER))
	local settings = lifecycle.settings
	run = assert(settings.run)
	moves.open(lifecycle, manager.owners, manager.log, node_host.dispatcher, assert(settings.clusterd))
	local gate_host = setmetatable({ run = run_request, send_back = send_back }, { __index = moves })
	function gate_host.run_note(note, key)
		apply_note(note, { key })
	end
	function gate_host.acknowledge(request, keys)
		core.send(request.source, skynet.PTYPE_RESPONSE, request.session, keys and skynet.packstring(keys) or "")
	end
	function gate_host.on_gain()
		node_host.dispatcher:search_again()
	end
	function gate_host.report(ready_at, clean_at)
		skynet.send(router, "lua", false, "report", settings.name, ready_at, clean_at)
	end
	gate = Gate.new(gate_host --[[@as agent_manager.cluster.GateHost]], NODE, run)
	check_pause = watch_for_pause(function(is_in_doubt)
		is_paused = is_in_doubt
		update_doubt()
		gate:suspend(is_paused)
	end, function(time)
		rawset(lifecycle.routes.counter, OPEN_UNTIL, time)
	end)
	function manager.posts.is_local(id)
		check_pause(node_host.now())
		return gate:serves(ids.key(id))
	end
	-- A load may have taken the agent back from a new owner, whose copy would then miss the commands that ran here.
	function node_host.enrol(agent, done)
		check_pause(node_host.now())
		if gate.doubt.is_active and agent.address then
			tell_of_doubt(agent)
		end
		gate.doubt:confirm(function()
			if moves.roster then
				moves.roster:set(agent.id, true, done)
			else
				done()
			end
		end)
	end
	skynet.send(router, "lua", false, "host", settings)
end

return host
