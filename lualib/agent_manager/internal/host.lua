-- What a lifecycle acts through on a real node: services, messages, the clock and the log. There is one in each
-- manager's service. types.d.lua describes its functions.
local HeldCalls = require "agent_manager.internal.held_calls"
local Lifecycle = require "agent_manager.internal.lifecycle"
local Log = require "agent_manager.internal.log"
local Owners = require "agent_manager.internal.owners"
local core = require "skynet.core"
local failure = require "agent_manager.internal.failure"
local ids = require "agent_manager.internal.ids"
local library = require "agent_manager.internal.library_driver"
local options = require "agent_manager.internal.options"
local plain = require "agent_manager.internal.plain_driver"
local skynet = require "skynet.manager"

local NOT_A_WORD = "a plain service cannot be given an id that is empty or has white space"
local NOT_DURABLE = "a durable agent must call agent.state and agent.start, and this is a plain service"

---@type agent_manager.Lifecycle, agent_manager.Settings
local lifecycle, settings
---@type agent_manager.Log, agent_manager.Owners, agent_manager.HeldCalls
local log, owners, held_calls
---@type integer
local registry
---@type boolean? whether the latest service to start was a plain one
local was_plain

-- While the manager closes: the agents that may be running a job, and how many are being asked whether they are.
---@type table<agent_manager.Record, true>?
local maybe_busy
local being_asked = 0

---@class agent_manager.NodeHost: agent_manager.Host
---@field dispatcher? agent_manager.posts.Dispatcher of a durable manager
---The last step of a load. A cluster records here the agents that must come back if this node is lost:
---@field enrol? fun(agent: agent_manager.Record, done: fun())
local host = { now = core.seconds, random = math.random }

---@param agent agent_manager.Record
---@return agent_manager.Driver
local function driver_of(agent)
	return agent.is_plain and plain or library
end

function host.log(agent, topic, text, traceback)
	log:write(topic, ids.describe(settings.name, agent.id, text), traceback, agent.id)
end

-- Requests

function host.hold(request)
	if not request.on_failure then -- no agent waits for the manager's own requests
		held_calls:add(request)
	end
end

function host.answer(request, ...)
	request.reply(...)
end

---@param source integer
---@param cause string
function host.log_dropped(source, cause)
	log:write("dropped messages", ("dropped a message from %s: %s"):format(skynet.address(source), cause))
end

function host.fail(request, reason)
	if request.on_failure then
		request.on_failure(reason)
	elseif request.reply then
		request.reply(nil, reason.message)
	elseif request.session == 0 then
		host.log_dropped(request.source, reason.message)
	elseif request.try_name then
		core.send(request.source, skynet.PTYPE_RESPONSE, request.session, skynet.pack(failure.MARK, reason))
	else
		core.send(request.source, skynet.PTYPE_ERROR, request.session, reason.message)
	end
end

function host.deliver(agent, request)
	if maybe_busy then
		maybe_busy[agent] = true
	end
	if not request.on_turn then
		return driver_of(agent).deliver(agent, request)
	end
	request.on_turn(agent)
	return true
end

function host.broadcast(agent, request)
	if maybe_busy then
		maybe_busy[agent] = true
	end
	driver_of(agent).broadcast(agent, request)
end

-- Services

function host.is_alive(agent)
	return core.is_alive(agent.address)
end

---@param address integer
---@param notice string
---@param code string how the service ended
---@param unread integer messages that were left in its mailbox
local function on_gone(address, notice, code, unread)
	local agent = lifecycle.by_address[address]
	if unread > 0 then
		lifecycle:count("dropped", unread)
		host.log(agent, "unread mailboxes", ("dropped %d messages that it never read"):format(unread))
	end
	skynet.send(registry, "lua", "gone", address)
	if agent.is_plain then
		plain.forget(address, code == "exited")
	end
	local id = agent.id
	lifecycle:gone(agent, notice)
	if settings.grace then
		owners:forget_agent(id)
	end
end

---@param agent agent_manager.Record
---@param address integer
---@param has_posts? boolean
local function finish_load(agent, address, has_posts)
	if agent.address == address then
		lifecycle:loaded(agent)
	end
	if has_posts then
		host.dispatcher:has_posts(tostring(agent.id))
	end
end

---@type agent_manager.LoadDone
local function on_loaded(agent, address, cause, traceback, has_posts)
	if cause then
		lifecycle:load_failed(agent, cause, traceback)
		host.kill(agent)
	elseif host.enrol then
		host.enrol(agent, function()
			finish_load(agent, address, has_posts)
		end)
	else
		finish_load(agent, address, has_posts)
	end
end

---@param agent agent_manager.Record
---@param address integer
---@param is_plain boolean
local function on_started(agent, address, is_plain)
	if is_plain and not was_plain and settings.save_interval then
		skynet.error(("%s: save_interval does nothing for a plain service"):format(settings.name))
	end
	was_plain = is_plain
	lifecycle:launched(agent, address, is_plain)
	core.watch(address, on_gone)
	if is_plain and settings.durable then
		lifecycle:load_failed(agent, NOT_DURABLE, nil, true)
	elseif is_plain and not options.is_word(agent.id) then
		lifecycle:load_failed(agent, NOT_A_WORD, nil, true)
	end
	if agent.state ~= "loading" then
		host.kill(agent)
	elseif is_plain then
		lifecycle:loaded(agent) -- its start function was its load
	else
		library.load(agent, settings, on_loaded)
	end
end

function host.launch(agent)
	if was_plain and not options.is_word(agent.id) then
		skynet.timeout(0, function()
			lifecycle:load_failed(agent, NOT_A_WORD, nil, true)
			lifecycle:gone(agent, NOT_A_WORD)
		end)
		return
	end
	local function on_answer(ok, payload, size)
		if not ok then
			return lifecycle:gone(agent, "the service .agent_registry has ended")
		end
		local address, is_plain_or_cause = skynet.unpack(payload, size)
		if address then
			on_started(agent, address, is_plain_or_cause)
		else
			lifecycle:gone(agent, is_plain_or_cause)
		end
	end
	if not skynet._expect(registry, "lua", on_answer, "launch", agent.id) then
		skynet.timeout(0, on_answer)
	end
end

function host.kill(agent)
	if not agent.address then
		skynet.send(registry, "lua", "abort_launch", agent.id)
	elseif host.is_alive(agent) then
		skynet.kill(agent.address)
	end
end

local function ignore() end

function host.freeze(agent)
	driver_of(agent).notify(agent, "on_freeze", ignore)
end

-- By address, how many logins wait for on_thaw.
---@type table<integer, integer>
local thawing = {}

function host.log_in(agent, login, token, thaws)
	local address, is_late = assert(agent.address), false
	if not (thaws or thawing[address]) then
		return host.answer(login, address, token)
	end
	thawing[address] = (thawing[address] or 0) + 1
	local timer = skynet.timeout(settings.wait_timeout * 100, function()
		is_late = true
		local cause = ("timeout after %g s waiting for its thaw"):format(settings.wait_timeout)
		lifecycle.backlog:refuse(login, "timeout", cause)
		lifecycle:freeze(login.id, token) -- nobody else has the token
	end)
	driver_of(agent).notify(agent, thaws and "on_thaw" or nil, function(is_alive, circle)
		thawing[address] = thawing[address] > 1 and thawing[address] - 1 or nil
		skynet.cancel(timer)
		if circle and not is_late then
			lifecycle.backlog:refuse(login, "circle", circle)
			lifecycle:freeze(login.id, token)
		elseif is_alive and not is_late then
			host.answer(login, address, token)
		elseif not is_late then
			lifecycle.backlog:refuse(login, "interrupted", "it died while it thawed")
		end
	end, login)
end

function host.save(agent, reason)
	local address = agent.address
	driver_of(agent).save(agent, reason, function(cause, traceback)
		if agent.address == address then
			lifecycle:saved(agent, cause, traceback)
		end
	end)
end

function host.stop(agent, stop)
	local drain_limit = lifecycle.closing and math.min(settings.drain_timeout, settings.shutdown_timeout / 2)
	driver_of(agent).stop(agent, stop, function(outcome, detail, traceback)
		if agent.stop ~= stop or agent.state ~= "stopping" then
			return
		elseif outcome == "saved" then
			lifecycle:stopped(agent)
		elseif outcome == "declined" then
			lifecycle:declined(agent, detail)
		else
			lifecycle:stop_failed(agent, detail, traceback)
		end
	end, drain_limit, stop.reason == "move" and settings.drain_timeout / 2 or nil)
end

function host.abandon(agent)
	driver_of(agent).abandon(agent)
end

---Whether any agent may be running a job. This asks those that were busy when last asked, or have had a message since,
---and does not wait for their answers; so it is to be called again until it says false.
---@return boolean
function host.may_be_busy()
	if not maybe_busy then
		maybe_busy = {}
		for _, agent in pairs(lifecycle.by_address) do
			maybe_busy[agent] = true
		end
	end
	local counts = lifecycle.counts
	if being_asked > 0 or lifecycle.backlog.waiting + counts.loading + counts.stopping > 0 then
		return true
	end
	local asked = maybe_busy
	maybe_busy = {}
	for agent in pairs(asked) do
		if agent.state == "serving" then
			being_asked = being_asked + 1
			driver_of(agent).ask_if_busy(agent, function(is_busy)
				being_asked, maybe_busy[agent] = being_asked - 1, maybe_busy[agent] or is_busy or nil
			end)
		end
	end
	return being_asked > 0
end

---Takes in the services that a dead manager has left.
---@param orphans agent_manager.AgentList
function host.adopt(orphans)
	for address, id in pairs(orphans.agents) do
		if not core.is_alive(address) then
			skynet.send(registry, "lua", "gone", address)
		else
			lifecycle:adopt(id, address, orphans.plain[address] ~= nil)
			core.watch(address, on_gone)
			if orphans.plain[address] == "exiting" then
				plain.adopt_exiting(address)
			end
		end
	end
end

---@param given_settings agent_manager.Settings
---@param registry_address integer
---@return agent_manager.Lifecycle, agent_manager.Owners, agent_manager.Log
function host.open(given_settings, registry_address)
	settings, registry = given_settings, registry_address
	-- Tokens go on from the clock, so that none of an earlier manager's can be mistaken for one of this manager's.
	lifecycle = Lifecycle.new(settings, host, skynet.hpc())
	log, owners, held_calls = Log.new(settings.name), Owners.new(lifecycle), HeldCalls.new(lifecycle)
	plain.open(settings, {
		on_exiting = function(address, is_exiting)
			skynet.send(registry, "lua", "exiting", address, is_exiting)
		end,
		on_progress = function()
			if lifecycle.closing then
				lifecycle.closing:note_progress()
			end
		end,
		on_cut_short = function(agent, handlers, were_ending)
			lifecycle:count("dropped", handlers)
			local text = "it is told to exit although %d of its handlers have not returned"
			host.log(agent, "handlers cut short", text:format(handlers))
			if were_ending and lifecycle.closing then
				lifecycle.closing:note_unsaved(agent)
			end
		end,
	})
	return lifecycle, owners, log
end

return host
