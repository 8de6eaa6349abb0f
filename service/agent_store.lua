-- The store of a node's durable agents: the service ".agent_store". One of its connections writes, and one reads.
-- scheduler.lua decides what they do. This file gives it the connections, the clock and the log.
--
-- It has no shutdown hook, so it serves every stage. It has nothing to save: an answered commit is stored.
local LogThrottle = require "skynet.internal.log_throttle"
local Outbox = require "agent_manager.internal.store.outbox"
local Scheduler = require "agent_manager.internal.store.scheduler"
local census = require "skynet.internal.census"
local commits = require "agent_manager.internal.commits"
local core = require "skynet.core"
local open_connection = require "agent_manager.internal.store.open"
local parse_url = require("agent_manager.internal.store.url").parse
local skynet = require "skynet.manager"

local figures = skynet.getenv "observer" and require "agent_manager.internal.store.figures"

local PTYPE_LUA, dispatch_message = skynet.PTYPE_LUA, skynet.dispatch_message
-- Ticks before a lane's next attempt, by its failures in a row.
local PAUSES = { 0, 1, 5, 10, 25, 50 }
local STORED = skynet.packstring "stored"
local LOG_LIMIT = { lines = 2, seconds = 30 }

---@class agent_store.LaneState
---@field name agent_store.Lane
---@field connection agent_store.Connection
---@field faulty? agent_store.Connection takes its place while a test simulates a fault
---@field failures integer in a row
---@field is_asleep? boolean

---@type table<agent_store.Lane, agent_store.LaneState>? nil until the store is open
local lanes
---@type string the URL without its password
local shown
---@type table<string, integer> the address of each manager
local subscribers = {}

-- The log

local throttle = LogThrottle.new(function(left_out, latest)
	return ("%s (the last of %d such lines that were left out)"):format(latest, left_out)
end)

---@param topic string
---@param text string
local function log(topic, text)
	local line = ("agent store %s: %s"):format(shown, text)
	if throttle:allows(topic, LOG_LIMIT, line) then
		skynet._report(line)
	end
end

-- The scheduler's host

---@type agent_store.CommitList[] these are stored, and their senders do not know it yet
local unconfirmed = {}

---@param lists agent_store.CommitList[]
local function confirm(lists)
	for _, list in ipairs(lists) do
		if figures then
			for place = 1, list:size() do
				figures.count_answer(select(3, list:request_at(place)), true)
			end
		end
		list:answer(STORED)
		list:clear()
	end
end

---@type agent_store.Host
local host = {
	wake = function(name)
		local lane = assert(lanes)[name]
		if lane.is_asleep then
			lane.is_asleep = false
			skynet.wakeup(lane)
		end
	end,
	notify = function(manager, notice, ...)
		local is_sent = subscribers[manager] and skynet.send(subscribers[manager], "lua", notice, ...)
		if is_sent or notice ~= "stored_posts" then
			return
		elseif skynet.localname ".agent_router" then
			skynet.send(".agent_router", "lua", manager, nil, notice, ...)
		else
			log("no manager", ("posts wait for the durable manager %q, which this node does not have"):format(manager))
		end
	end,
	confirm = function(list)
		unconfirmed[#unconfirmed + 1] = list
	end,
	responder = function(source, session, since)
		since = since or skynet.hpc()
		return function(_, outcome, ...) -- a commit is never failed, and never asks whether its sender lives
			if figures then
				figures.count_answer(since, outcome == "stored")
			end
			skynet._answer(source, session, skynet.pack(outcome, ...))
		end
	end,
	now = function()
		return math.floor(skynet.time() * 1000000)
	end,
	new_writer = function()
		return string.unpack("i8", require("skynet.crypt").randomkey()) & math.maxinteger | 1
	end,
}

local scheduler = Scheduler.new(host)
local outbox = Outbox.new(scheduler, host, skynet.getenv "cluster_node")

---@param lane agent_store.LaneState
---@param failure? agent_store.Error
local function note_attempt(lane, failure)
	if failure and failure.code == "too_large" then
		return log("too large", "a commit is too large for the server: " .. failure.message)
	elseif failure then
		log(lane.name .. " failed", ("cannot %s, and keeps trying: %s"):format(lane.name, failure.message))
	elseif lane.failures > 0 then
		log(lane.name .. " resumed", ("can %s again"):format(lane.name))
	end
	lane.failures = failure and lane.failures + 1 or 0
	if figures then
		figures.count_attempt(lane.name, failure ~= nil)
	end
end

---@param lane agent_store.LaneState
local function run_lane(lane)
	while true do
		if unconfirmed[1] then
			skynet.fork(confirm, unconfirmed) -- runs when the database has the next batch, so that both work at once
			unconfirmed = {}
		elseif skynet.mqlen() > 0 then
			skynet.yield() -- what is in the mailbox joins the batch
		end
		local had_work, failure = scheduler:work(lane.name, lane.faulty or lane.connection)
		if had_work then
			note_attempt(lane, failure)
		else
			if figures then
				figures.set_failing(lane.name, false)
			end
			lane.is_asleep = true
			skynet.wait(lane)
		end
		if failure and lane.failures > 0 then
			skynet.sleep(PAUSES[math.min(lane.failures, #PAUSES)])
		end
	end
end

-- Without the store no durable agent can answer, and a new store would not know which commits are in doubt.
local function stop_node()
	if lanes and not census.is_stopping() then
		skynet._report "the agent store has ended, so the node stops"
		skynet.shutdown(1)
	end
end

-- Opening

---@param text? string
local function connect(text)
	local writer = open_connection(text)
	local ok, reader = pcall(function()
		if writer.reserve then
			writer:reserve()
		else
			require("agent_manager.internal.store.marks").before_first_commit(writer)
		end
		return open_connection(text)
	end)
	if not ok then
		writer:close()
		error(reader, 0)
	end
	lanes = {
		write = { name = "write", connection = writer, failures = 0 },
		read = { name = "read", connection = reader, failures = 0 },
	}
	for _, lane in pairs(lanes) do
		skynet.fork(function()
			skynet._report(select(2, xpcall(run_lane, debug.traceback, lane)))
			skynet.exit()
		end)
	end
	if figures then
		skynet.fork(figures.follow_posts, function()
			return (open_connection(text))
		end)
	end
end

local one_at_a_time = require "skynet.queue"()

---@param seconds number for which to wait for a store that is unavailable
---@param text? string
---@return string? cause
local function open(seconds, text)
	local is_valid, url = pcall(parse_url, text)
	if not is_valid then
		return url --[[@as agent_store.Error]].message
	end
	shown = lanes and shown or url.shown
	local deadline = skynet.now() + seconds * 100
	while true do
		local ok, failure = pcall(one_at_a_time, function()
			if not lanes then
				connect(text)
			end
		end)
		if ok then
			return nil
		end
		local cause = type(failure) == "table" and failure.message or tostring(failure)
		if type(failure) ~= "table" or failure.code ~= "unavailable" or skynet.now() + PAUSES[#PAUSES] > deadline then
			return ("cannot use the agent store %s: %s"):format(shown, cause)
		end
		log("open", "cannot be opened, and keeps trying: " .. cause)
		skynet.sleep(PAUSES[#PAUSES])
	end
end

-- Commands

---@type table<string, fun(source: integer, ...)>
local command = {}

---@param text? string a URL in place of the config's, such as a test's temporary file. It counts until a store is open
function command.open(_, seconds, text)
	skynet.retpack(open(seconds or 0, text or skynet.getenv "agent_store"))
end

function command.subscribe(source, manager)
	subscribers[manager] = source
	if figures then
		figures.add_manager(manager)
	end
	skynet.ret()
end

---@param commit agent_store.Commit|agent_store.PackedCommit
---@param items? agent_manager.Change the posts and reminders of a packed commit
function command.commit(source, commit, items)
	local _, session = skynet._take_request()
	if figures then
		figures.count_arrival()
	end
	if type(commit) ~= "string" then
		scheduler:commit(commit --[[@as agent_store.Commit]], host.responder(source, session), source)
	elseif items then
		scheduler:commit(commits.unpack(commit, items), host.responder(source, session), source)
	else
		scheduler:commit_packed(commit, source, session)
	end
end

function command.cancel(source, manager, id)
	scheduler:cancel(manager, id, source)
end

function command.load(_, manager, id, claims, writer)
	scheduler:load(manager, id, claims and writer or nil, skynet.response())
end

function command.inbox(_, manager, id, now, limit)
	scheduler:inbox(manager, id, now, limit, skynet.response())
end

function command.erase(_, manager, id)
	scheduler:erase(manager, id, skynet.response())
end

function command.post(_, manager, id, body, after)
	outbox:post(manager, id, body, skynet.response(), after)
end

function command.retry(_, manager, id, key)
	scheduler:retry(manager, id, key, skynet.response())
end

for _, method in ipairs { "body", "receivers", "schedule", "failed", "count" } do
	command[method] = function(_, ...)
		scheduler:query("read", skynet.response(), method, ...)
	end
end

---For tests.
---@param fault? agent_store.Fault nil ends it
function command.simulate(_, fault)
	for _, lane in pairs(assert(lanes)) do
		lane.faulty = fault and require "agent_manager.internal.store.faults"(lane.connection, fault)
	end
	skynet.ret()
end

-- Most messages are commits that join a group, which needs no coroutine.
local function on_message(message_type, payload, size, session, source)
	if message_type ~= PTYPE_LUA or not scheduler:take_message(payload, size, source, session) then
		dispatch_message(message_type, payload, size, session, source)
	elseif figures then
		figures.count_arrival()
	end
end

skynet.start(function()
	core.callback(on_message)
	setmetatable(command, { __gc = stop_node })
	skynet.dispatch("lua", function(_, source, name, ...)
		if not lanes and name ~= "open" then
			skynet.response()(false, "the agent store is not open")
		else
			command[name](source, ...)
		end
	end)
	skynet.register ".agent_store"
end)
