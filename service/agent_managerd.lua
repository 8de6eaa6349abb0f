-- One agent manager. Each request is one step of its lifecycle, taken in the message callback with no coroutine.
--
-- A request is the name of an operation, a subject, which is mostly an id, and further values. The router passes a
-- message for a serving agent on without coming here. lualib/agent_manager.lua has a map of the modules.
local Closing = require "agent_manager.internal.closing"
local Intake = require "agent_manager.internal.intake"
local bulk = require "agent_manager.internal.bulk"
local core = require "skynet.core"
local figures = require "agent_manager.internal.figures"
local host = require "agent_manager.internal.host"
local ids = require "agent_manager.internal.ids"
local library = require "agent_manager.internal.library_driver"
local plain = require "agent_manager.internal.plain_driver"
local skynet = require "skynet.manager"
local writes = require "agent_manager.internal.posts.writes"

local PTYPE_LUA, dispatch_message = skynet.PTYPE_LUA, skynet.dispatch_message
local ready_bulks = bulk.ready
local SHORTEST_DELAY = 0.001
local SHUTTING_DOWN = "the manager is shutting down"

---@type agent_manager.Lifecycle, agent_manager.Owners, agent_manager.Log
local lifecycle, owners, log
---@type agent_manager.posts.NodeHost? of a durable manager
local posts
---@type table? cluster/host.lua, under `placement = "cluster"`
local cluster
---@type skynet.Handle?, number
local timer, timer_due = nil, math.huge

-- Whether this manager only ends the agents of one that has died.
local is_cleanup = false
-- Whether `advance_other_parts` has anything to do.
local has_other_parts = false

local on_message, accept

---A request as it arrives.
---@class agent_manager.Incoming
---@field operation any
---@field subject any
---@field rest string the further values, still packed
---@field source integer
---@field session integer
---@field after? integer of a routed post: see Outbox:post
---@field on_answer? fun(message_type: integer, payload: string) takes the answer in the caller's place

---@param incoming agent_manager.Incoming
local function answer(incoming, ...)
	if incoming.on_answer then
		incoming.on_answer(skynet.PTYPE_RESPONSE, skynet.packstring(...))
	elseif incoming.session ~= 0 then
		core.send(incoming.source, skynet.PTYPE_RESPONSE, incoming.session, skynet.pack(...))
	end
end

---@param incoming agent_manager.Incoming
---@param problem string
local function refuse(incoming, problem)
	if incoming.on_answer then
		incoming.on_answer(skynet.PTYPE_ERROR, problem)
	elseif incoming.session ~= 0 then
		core.send(incoming.source, skynet.PTYPE_ERROR, incoming.session, problem)
	else
		host.log_dropped(incoming.source, problem)
	end
end

---@param id any
---@return agent_manager.Id
local function checked(id)
	local valid, problem = ids.check(id)
	return valid or error(problem, 0)
end

---@param list any[]
---@return agent_manager.Id[]
local function distinct(list)
	local result, seen = {}, {}
	for _, id in ipairs(list) do
		result[#result + 1] = not seen[id] and checked(id) or nil
		seen[id] = true
	end
	return result
end

---@param kind "message"|"login"|"destroy"
---@param incoming agent_manager.Incoming
---@return agent_manager.Request
local function new_request(kind, incoming)
	local request = {
		kind = kind,
		id = checked(incoming.subject),
		source = incoming.source,
		session = incoming.session,
		payload = kind == "message" and incoming.rest or nil,
	}
	if kind ~= "message" then
		function request.reply(...)
			answer(incoming, ...)
		end
	end
	return request
end

---@return string
local function does_not_freeze()
	return ("%s does not freeze its agents: it has no `grace`"):format(lifecycle.settings.name)
end

-- Operations that bring new work. Each is told whether it is allowed, which it always is until the manager closes.

---@type table<string, fun(incoming: agent_manager.Incoming, is_allowed: boolean)>
local new_work = {}

---@param request agent_manager.Request
---@param is_allowed boolean
local function submit(request, is_allowed)
	if is_allowed then
		lifecycle:request(request)
	else
		lifecycle.backlog:refuse(request, "shutdown", SHUTTING_DOWN)
	end
end

function new_work.message(incoming, is_allowed)
	submit(new_request("message", incoming), is_allowed)
end

function new_work.try(incoming, is_allowed)
	local request = new_request("message", incoming)
	request.try_name, request.try_payload = select(3, skynet.unpack(incoming.rest)) -- see orders.try
	submit(request, is_allowed)
end

function new_work.login(incoming, is_allowed)
	local request, owner, is_remote = new_request("login", incoming), skynet.unpack(incoming.rest)
	if owner and not lifecycle.settings.grace then
		return answer(incoming, nil, "a login cannot have an owner, as " .. does_not_freeze())
	elseif owner then
		function request.reply(address, token)
			if address then
				owners:add(request.id, token, owner, is_remote and incoming.source or nil)
			end
			answer(incoming, address, token)
		end
	end
	submit(request, is_allowed)
end

function new_work.multi_login(incoming, is_allowed)
	local list = distinct(incoming.subject)
	if is_allowed then
		return bulk.begin(lifecycle.settings, "login", list, incoming, function(addresses, errors)
			answer(incoming, addresses, errors)
		end)
	end
	local errors = {}
	for _, id in ipairs(list) do
		errors[id] = ids.describe(lifecycle.settings.name, id, SHUTTING_DOWN)
	end
	answer(incoming, {}, errors)
end

---@param reaches_frozen boolean
---@return fun(incoming: agent_manager.Incoming, is_allowed: boolean)
local function broadcasting(reaches_frozen)
	return function(incoming, is_allowed)
		if is_allowed then
			return lifecycle:broadcast(incoming.subject, incoming.source, incoming.rest, reaches_frozen)
		end
		lifecycle:count "dropped"
		host.log_dropped(incoming.source, ("broadcast to %s: %s"):format(lifecycle.settings.name, SHUTTING_DOWN))
	end
end

new_work.broadcast, new_work.broadcast_all = broadcasting(false), broadcasting(true)

-- The other operations

---@type table<string, fun(incoming: agent_manager.Incoming)>
local operations = {}

function operations.destroy(incoming)
	lifecycle:request(new_request("destroy", incoming))
end

function operations.multi_destroy(incoming)
	bulk.begin(lifecycle.settings, "destroy", distinct(incoming.subject), incoming, function(_, errors)
		if next(errors) then
			answer(incoming, nil, errors)
		else
			answer(incoming, true)
		end
	end)
end

function operations.freeze(incoming)
	if lifecycle.settings.grace then
		answer(incoming, lifecycle:freeze(incoming.subject, skynet.unpack(incoming.rest)))
	else
		answer(incoming, nil, does_not_freeze())
	end
end

-- A try_call has run out of time. If its request still waits here, it is taken out, and so is known not to have run.
function operations.withdraw(incoming)
	local agent, try_name = lifecycle:find(incoming.subject), skynet.unpack(incoming.rest)
	local request = agent
		and agent.queue
		and agent.queue:find_first(function(waiting)
			return waiting.try_name == try_name
		end)
	if agent and request then
		local awaited = lifecycle:describe_wait(agent)
		lifecycle:cancel(request, "timeout", "withdrawn")
		return answer(incoming, awaited)
	end
	local may_be_in_agent = posts and agent and (agent.state == "serving" or agent.state == "stopping")
	if not (agent and may_be_in_agent and library.withdraw(agent, incoming, try_name)) then
		answer(incoming)
	end
end

function operations.owner_gone(incoming)
	owners:on_gone(incoming.subject, incoming.source)
end

function operations.check(incoming)
	lifecycle:tick(incoming.subject)
	answer(incoming)
end

function operations.peek(incoming)
	answer(incoming, lifecycle:peek(incoming.subject))
end

function operations.where(incoming)
	answer(incoming, skynet.getenv "cluster_node" or skynet.getenv "skynet_test" and "test" or nil)
end

function operations.ids(incoming)
	answer(incoming, lifecycle:ids())
end

function operations.stats(incoming)
	answer(incoming, lifecycle:stats())
end

-- From an agent: sends have reached it, but will not run.
function operations.dropped(incoming)
	local count, cause = skynet.unpack(incoming.rest)
	lifecycle:count("dropped", count)
	if cause then
		host.log_dropped(incoming.source, cause)
	end
end

-- From a durable agent: it has undone transactions that the store did not confirm.
function operations.undone(incoming)
	local agent, count = lifecycle.by_address[incoming.source], incoming.subject
	if agent then
		local text = "took back %d of its transactions, which were not stored"
		host.log(agent, "undone transactions", text:format(count))
	end
end

-- From an agent: an attempt of agent.save has ended.
function operations.saved(incoming)
	local agent, cause, traceback = lifecycle.by_address[incoming.source], skynet.unpack(incoming.rest)
	if agent then
		lifecycle:saved(agent, cause, traceback, true)
	end
end

-- Durable agents

function operations.post(incoming)
	local id = checked(incoming.subject)
	local body = skynet.packstring(id) .. incoming.rest
	local problem = writes.check(lifecycle.settings, id, body)
	if problem then
		return refuse(incoming, problem)
	end
	writes.post(lifecycle.settings, id, body, incoming.after, function(cause, stamp)
		if cause then
			refuse(incoming, cause)
		else
			answer(incoming, incoming.after and stamp or true)
		end
	end)
end

-- The lifecycle answers a destroy before it loads the id again, so the erase reaches the store before that load.
function operations.erase(incoming)
	local request = new_request("destroy", incoming)
	local problem = writes.check(lifecycle.settings, request.id)
	if problem then
		return answer(incoming, nil, problem)
	end
	local resume_posts = assert(posts).pause(tostring(request.id))
	local function finish(cause)
		resume_posts()
		if cause then
			answer(incoming, nil, cause)
		else
			answer(incoming, true)
		end
	end
	function request.reply(is_gone, cause)
		if is_gone then
			writes.erase(lifecycle.settings, request.id, finish)
		else
			finish(cause)
		end
	end
	request.erases = true
	lifecycle:request(request)
end

-- From an agent that died in an earlier delivery: the post or reminder that it runs now.
function operations.delivering(incoming)
	assert(posts).note_item(incoming.subject, skynet.unpack(incoming.rest))
end

-- The next two are the store's notices.

function operations.stored_posts(incoming)
	for _, id in ipairs(incoming.subject) do
		host.dispatcher:has_posts(id)
	end
end

function operations.stored_reminder(incoming)
	host.dispatcher:has_reminder(incoming.subject, skynet.unpack(incoming.rest))
end

-- From the registry

---@param prefix? string the messages that begin with this, and are for a serving agent, pass in C. If nil, none do
local function set_fast_path(prefix)
	if not prefix then
		return core.callback(on_message)
	end
	local routes, message, try =
		lifecycle.routes, prefix .. skynet.packstring "message", prefix .. skynet.packstring "try"
	core.callback(
		core.new_router(on_message, routes.by_id, routes.counter, figures.hits, library.MESSAGE_TYPE, message, try)
	)
end

function operations.setup(incoming)
	assert(not lifecycle, "this manager has been set up")
	local settings, orphans = incoming.subject, skynet.unpack(incoming.rest)
	lifecycle, owners, log = host.open(settings, incoming.source)
	figures.open(settings.name)
	has_other_parts = (orphans or settings.durable or settings.placement == "cluster" or figures.hits) and true or false
	if orphans then
		is_cleanup = true
		host.adopt(orphans)
		lifecycle:close(Closing.new "orphaned")
		lifecycle:begin_round(true)
	else
		if settings.durable then
			posts = require "agent_manager.internal.posts.host"
			host.dispatcher = posts.open(lifecycle, log)
			skynet.register(".agent_manager_durable." .. settings.name) -- so that agent.post can tell without a call
		end
		if settings.placement == "cluster" then
			cluster = require "agent_manager.internal.cluster.host"
			skynet.register(".agent_manager_cluster." .. settings.name) -- so that agent_manager.open can tell
		end
		skynet.register(".agent_manager." .. settings.name)
		if cluster then
			local parts = { lifecycle = lifecycle, owners = owners, log = log, posts = posts }
			cluster.open(parts, accept, set_fast_path)
		else
			set_fast_path ""
		end
	end
	answer(incoming)
end

-- As the debug command, for the calls that the manager makes to plain services: see circles.lua.
function operations.CALLER(incoming)
	local purpose = plain.purpose_of(incoming.subject)
	if type(purpose) == "table" then
		answer(incoming, true, false, purpose.source, purpose.session)
	else
		answer(incoming, purpose ~= nil, purpose == "exit")
	end
end

-- The next three are the steps of shutdown.lua.

function operations.close(incoming)
	if not lifecycle.closing then
		lifecycle:close(Closing.new "shutdown")
	end
	if cluster then
		cluster.on_close()
	end
	local closing, is_settling = assert(lifecycle.closing), incoming.subject
	answer(incoming, {
		is_busy = is_settling and closing.reason == "shutdown" and host.may_be_busy(),
		left = closing.left,
		remaining = lifecycle.counts.live + lifecycle.backlog.waiting,
		progress = closing.progress,
	})
end

function operations.begin_round(incoming)
	if lifecycle.closing then
		lifecycle:begin_round(incoming.subject)
	end
	answer(incoming)
end

function operations.end_stage(incoming)
	local closing, gives_up = assert(lifecycle.closing), incoming.subject
	if gives_up then
		lifecycle:give_up()
	end
	closing:allow_loads()
	log:flush()
	answer(incoming, closing:take_unsaved())
end

-- Dispatch

---@param incoming agent_manager.Incoming
local function refuse_operation(incoming)
	error(("an agent manager has no operation %s"):format(incoming.operation), 0)
end

---@param incoming agent_manager.Incoming
---@param is_allowed boolean
local function operate(incoming, is_allowed)
	local handler = new_work[incoming.operation] or operations[incoming.operation] or refuse_operation
	local ok, problem = pcall(handler, incoming, is_allowed)
	if not ok then
		refuse(incoming, tostring(problem))
	end
end

local intake = Intake.new(operate)

local function on_timer()
	timer_due = math.huge
	lifecycle:tick()
end

---@param due number
local function set_timer(due)
	skynet.cancel(timer)
	timer, timer_due = skynet.timeout(math.max(due - host.now(), SHORTEST_DELAY) * 100, on_timer), due
end

---The parts that only some managers have.
local function advance_other_parts()
	if cluster then
		cluster.advance()
	end
	local posts_due = posts and host.now() + posts.advance()
	if posts_due and posts_due < timer_due then
		set_timer(posts_due)
	end
	if figures.hits then
		figures.publish(lifecycle)
	end
	if is_cleanup and lifecycle.counts.live == 0 then
		log:flush()
		skynet.timeout(0, skynet.exit)
	end
end

---@param incoming agent_manager.Incoming
function accept(incoming)
	-- The intake may be waiting for the very trace that CALLER is part of.
	if lifecycle and lifecycle.closing and incoming.operation ~= "CALLER" then
		intake:add(incoming, new_work[incoming.operation] ~= nil and not lifecycle.by_address[incoming.source])
	else
		operate(incoming, true)
	end
end

---@param payload lightuserdata
---@param size integer
---@param session integer
---@param source integer
local function on_request(payload, size, session, source)
	local operation, subject, rest = core.unpack_head(payload, size, 2)
	-- Most requests are messages for agents that must be loaded. Those skip the steps that would only pass them on.
	local id = operation == "message" and lifecycle and not (cluster or lifecycle.closing) and ids.check(subject)
	if id then
		return lifecycle:request { kind = "message", id = id, source = source, session = session, payload = rest }
	end
	local incoming = { operation = operation, subject = subject, rest = rest, source = source, session = session }
	if not (cluster and cluster.intercept(incoming, payload, size)) then
		accept(incoming)
	end
end

function on_message(message_type, payload, size, session, source)
	if message_type == PTYPE_LUA then
		on_request(payload, size, session, source)
	else
		dispatch_message(message_type, payload, size, session, source)
	end
	if not lifecycle then
		return
	elseif ready_bulks.count > 0 then
		bulk.advance(lifecycle)
	end
	if has_other_parts then
		advance_other_parts()
	end
	if lifecycle.next_review_at < timer_due or lifecycle.next_begins_at < timer_due then
		set_timer(lifecycle:next_due())
	end
end

skynet.start(function()
	skynet.info_func(function()
		return lifecycle and lifecycle:stats()
	end)
	core.callback(on_message)
end)
