-- What a gate acts through on a real node when agents move: the lifecycle, the logins' owners, the store, and the
-- other hosts. There is one in the service of each manager that has `placement = "cluster"`.
local Fifo = require "agent_manager.internal.fifo"
local Roster = require "agent_manager.internal.cluster.roster"
local core = require "skynet.core"
local links = require "skynet.cluster.internal.links"
local requests = require "agent_manager.internal.requests"
local shards = require "agent_manager.internal.cluster.shards"
local skynet = require "skynet"
local stored_facts = require "agent_manager.internal.cluster.stored_facts"
local wire = require "agent_manager.internal.cluster.wire"

-- Any session but 0 makes the lifecycle treat a request as a call, which fails when its agent's load does.
local AWAITED = -1
local TICKS_AFTER_FAILED_SAVE = { 10, 20, 40, 80, 150 }

---@type agent_manager.Lifecycle, agent_manager.Owners, agent_manager.Log
local lifecycle, owners, log
---@type agent_manager.posts.Dispatcher
local dispatcher
---@type fun(node: string): integer
local sender_to
-- The lifecycle must not be entered from its own callbacks. What they lead to waits here.
local postponed = Fifo.new()
local one_at_a_time = require "skynet.queue"()

local moves = {
	---@type agent_manager.cluster.Roster? under the policies that have members
	roster = nil,
	---@type table<string, true> the processes of nodes that have left, as they appear in an owner's name
	departed = {},
	---The agents that are stopping for a move, and still have time.
	stopping = 0,
}

---@param action function
function moves.postpone(action)
	postponed:push(action)
end

function moves.run_postponed()
	while postponed.count > 0 do
		postponed:shift()()
	end
end

---@param owner string
---@return boolean
function moves.has_departed(owner)
	return moves.departed[owner:match "^%S+ %S+"] == true
end

function moves.after(seconds, action)
	skynet.timeout(seconds * 100, action)
end

function moves.ask(node, done, ...)
	local function on_answer(ok, payload, size)
		if ok then
			done(skynet.unpack(payload, size))
		else
			done()
		end
	end
	local question = skynet.packstring(true, ".agent_manager." .. lifecycle.settings.name, wire.CONTROL, ...)
	if not core.expect(sender_to(node), "lua", on_answer, question) then
		skynet.timeout(0, on_answer)
	end
end

function moves.passed_over(giver)
	local line = "agent manager %s takes over from %s without its answer, so the logins there are lost"
	log:write("hosts passed over", line:format(lifecycle.settings.name, giver))
end

---The store fails a call only for what no wait would mend, such as a damaged record.
---@param done fun(result: any)
---@param action fun(name: string, text?: string): any
---@param text? string
local function use_stored_map(done, action, text)
	skynet.timeout(0, function()
		local name = lifecycle.settings.name
		local ok, result = pcall(one_at_a_time, action, name, text)
		if not (ok or lifecycle.closing) then -- at the end of a shutdown the lease is gone, and then the store
			log:write("failed maps", ("%s cannot use its map in the store: %s"):format(name, result))
		end
		done(ok and result or nil)
	end)
end

function moves.read_map(done)
	use_stored_map(done, stored_facts.read_map)
end

function moves.store_map(text, done)
	use_stored_map(done, stored_facts.store_map, text)
end

-- Leaving

function moves.keys()
	local keys = {}
	for key in pairs(lifecycle.agents) do
		keys[#keys + 1] = key
	end
	return keys
end

---@param key agent_manager.Key whose service has just ended, and whose record still describes it
---@return agent_manager.cluster.Login?
local function login_of(key)
	local agent = lifecycle:find(key)
	if agent and agent.stop and agent.stop.reason == "move" and not (agent.frozen_at or agent.wants_destroy) then
		return agent.token and { id = agent.id, token = agent.token, owner = owners:name_of(key) }
	end
	return nil
end

---An agent whose on_save keeps failing cannot stay, because no request reaches it here. Its state is in the store.
---@param key agent_manager.Key
---@param failed_saves integer
---@param done fun(login?: agent_manager.cluster.Login)
local function stop(key, failed_saves, done)
	---@type agent_manager.Request
	local request = { kind = "destroy", moves = true, id = key, source = skynet.self(), session = AWAITED }
	function request.reply()
		local login = login_of(key)
		moves.postpone(function()
			done(login)
		end)
	end
	function request.on_failure(reason)
		local agent, login = lifecycle:find(key), login_of(key)
		local has_failed_to_save = reason.code == "stop_failed" and agent and agent.stop and not agent.stop.is_abandoned
		local failures = failed_saves + (has_failed_to_save and 1 or 0)
		if not (agent and failures > #TICKS_AFTER_FAILED_SAVE) then
			skynet.timeout(has_failed_to_save and TICKS_AFTER_FAILED_SAVE[failures] or 0, function()
				stop(key, failures, done)
			end)
			return
		end
		log:write("forced moves", reason.message .. "; it is killed, so that it can move")
		lifecycle.host.kill(agent)
		skynet.timeout(0, function()
			stop(key, 0, function()
				done(login)
			end)
		end)
	end
	lifecycle:request(request)
end

-- Nor can an agent stay whose handler or hook never ends. Its running transaction is lost, and its caller is told so.
function moves.stop(key, done)
	local seconds, is_late = lifecycle.settings.stop_timeout, false
	local saved_login, timer
	local function on_timeout()
		local agent = lifecycle:find(key)
		moves.stopping, is_late = moves.stopping - (is_late and 0 or 1), true
		timer = skynet.timeout(seconds * 100, on_timeout)
		if agent and agent.address then
			local text = "it has not stopped within %g s (stop_timeout); it is killed, so that it can move"
			lifecycle.host.log(agent, "forced moves", text:format(seconds))
			saved_login = saved_login or login_of(key)
			lifecycle.host.kill(agent)
		end
	end
	moves.stopping, timer = moves.stopping + 1, skynet.timeout(seconds * 100, on_timeout)
	stop(key, 0, function(login)
		moves.stopping = moves.stopping - (is_late and 0 or 1)
		skynet.cancel(timer)
		done(login or saved_login)
	end)
end

function moves.on_dropped()
	if not lifecycle.closing then -- a host that shuts down leaves the map by itself
		log:write(
			"lost shards",
			("agent manager %s has lost its shards to other nodes"):format(lifecycle.settings.name)
		)
	end
	for _, agent in pairs(lifecycle.agents) do
		agent.is_member = nil
		lifecycle.backlog:refuse_all(agent, requests.is_not_destroy, "stale", "its node has lost the agent to another")
	end
end

-- Arriving

function moves.read_members(list, done)
	if not moves.roster then
		return done {}
	end
	moves.roster:read(list, function(members)
		local keys = {}
		for key in pairs(members) do
			keys[#keys + 1] = key
		end
		done(keys)
	end)
end

function moves.find_member(key, done)
	if not moves.roster then
		return done(nil)
	end
	moves.roster:read({ shards.of(key) }, function(members)
		done(members[key])
	end)
end

---An arrival is a request at the head of the agent's queue: the login that it had, or a message that does nothing.
---@param id agent_manager.Id
---@param login? agent_manager.cluster.Login
---@param done fun()
local function load(id, login, done)
	local function finish()
		moves.postpone(done)
	end
	---@type agent_manager.Request
	local request = { kind = "message", is_arrival = true, id = id, source = skynet.self(), session = AWAITED }
	function request.on_failure(reason)
		log:write("failed arrivals", reason.message .. (login and "; its login is lost" or ""))
		finish()
	end
	if not login then
		request.on_turn = finish
		return lifecycle:request(request)
	end
	request.kind, request.token, request.reply = "login", login.token, finish
	if login.owner and lifecycle.settings.grace then
		request.then_freeze = moves.has_departed(login.owner)
		owners:add(id, login.token, login.owner)
	end
	lifecycle:request(request)
end

-- An agent that may be unloaded at any time, and is not logged in, is left for its next message to load.
function moves.arrive(key, login, member, done)
	local settings = lifecycle.settings
	local stays_loaded = settings.policy == "resident" or not (settings.idle or settings.capacity)
	if member then
		lifecycle:find_or_add(member).is_member = true
	end
	login = (settings.grace or member and stays_loaded) and login or nil
	if not lifecycle.closing and (login or member and stays_loaded) then
		return load(login and login.id or member, login, done)
	end
	done()
	moves.postpone(function()
		dispatcher:has_posts(tostring(key))
	end)
end

---@param given_lifecycle agent_manager.Lifecycle
---@param given_owners agent_manager.Owners
---@param given_log agent_manager.Log
---@param given_dispatcher agent_manager.posts.Dispatcher
---@param clusterd integer
function moves.open(given_lifecycle, given_owners, given_log, given_dispatcher, clusterd)
	lifecycle, owners, log, dispatcher = given_lifecycle, given_owners, given_log, given_dispatcher
	local settings = lifecycle.settings
	sender_to = links.senders(clusterd)
	if settings.policy == "resident" or settings.policy == "batch" then
		moves.roster = Roster.new(settings.name, log)
	end
end

return moves
