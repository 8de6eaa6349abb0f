-- A model of a durable agent's service, around the real pipeline. It takes the steps of the files in
-- agent_manager/internal/durable/ that need a real service: transactions.lua, turns.lua, inbox.lua and setup.lua.
local commits = require "agent_manager.internal.commits"
local game = require "support.durable_sim.game"

local yield = coroutine.yield

local TRIES, FIRST_PAUSE, SHORTEST_STAY = 5, 0.2, 1
local NEVER = math.huge

local Agent = {}
Agent.__index = Agent

function Agent.new(node, id)
	local sim = node.sim
	local self = setmetatable(sim.world:new_peer(node.machine), Agent)
	self.sim, self.world, self.referee, self.node, self.id = sim, sim.world, sim.referee, node, id
	self.jobs, self.finished_at, self.turns = 0, 0, {}
	self.set_timer = self.world:new_timer(self, function()
		self:check_deadlines()
	end)
	return self
end

function Agent:exit()
	if self.is_alive then
		self.is_alive = false
		self.node.manager:note_exit(self)
	end
end

function Agent:call_store(command, ...)
	self.node.store:call(self, self.world.waker(), command, "players", self.id, ...)
	return yield()
end

-- The pipeline's host

function Agent:on_settled(outcome, version)
	self.sim.seen[outcome] = true
	self.pipeline:settle(outcome, version)
	self:pass_turn()
	if outcome == "stale" then
		self.referee:found_stale()
		self.world:send(self, function()
			self:exit()
		end)
	end
end

function Agent:make_host()
	local world, node, host = self.world, self.node, { undos = {} }
	local function on_settled(outcome, version)
		self:on_settled(outcome, version)
	end

	function host.now()
		return world.now
	end

	function host.stamp()
		return node:stamp()
	end

	function host.send(commit, items, since)
		self.referee:sent(commits.unpack(commit), self.entry)
		node.store:call(self, on_settled, "commit", commit, items)
		self.expires_at = since + node.settings.wait_timeout
		self.set_timer(self.expires_at)
	end

	function host.cancel()
		node.store:call(self, nil, "cancel", "players", self.id)
	end

	function host.undo()
		self:restore_fields(table.remove(host.undos))
	end

	function host.forget(count)
		for _ = 1, count do
			assert(table.remove(host.undos, 1), "a change is forgotten twice")
		end
	end

	function host.lost(count)
		for _ = 1, count do
			self.referee:undone(self.entry, self.pipeline.problem == "stale")
			self.entry = self.entry.parent
		end
	end

	function host.answer(wake, problem)
		world:wake(self, function()
			wake(problem)
		end)
	end

	return host
end

function Agent:check_deadlines()
	local now, turns, pipeline = self.world.now, self.turns, self.pipeline
	if pipeline.sent and not pipeline.problem then
		if self.expires_at <= now then
			self.sim.seen[self.is_running and "timeout during a transaction" or "timeout"] = true
			pipeline:expire()
		else
			self.set_timer(self.expires_at)
		end
	end
	while turns[1] and turns[1].expires_at <= now do
		self:end_wait "timeout"
	end
	self.set_timer(turns[1] and turns[1].expires_at or NEVER)
end

-- Turns

function Agent:end_wait(refusal)
	local wake = table.remove(self.turns, 1).wake
	self.world:wake(self, function()
		wake(refusal)
	end)
end

function Agent:pass_turn()
	local problem = self.pipeline.problem
	while problem == "stale" and self.turns[1] do
		self:end_wait "stale"
	end
	if self.turns[1] and not (self.is_running or problem) then
		self.is_running = true
		self:end_wait(nil)
	end
end

function Agent:take_turn()
	local problem = self.pipeline.problem
	if problem == "stale" then
		return problem
	elseif self.is_running or problem then
		local turn = { wake = self.world.waker(), expires_at = self.world.now + self.node.settings.wait_timeout }
		self.turns[#self.turns + 1] = turn
		self.set_timer(turn.expires_at)
		return yield()
	end
	self.is_running = true
end

-- Transactions

function Agent:write(key, value)
	local change = self.change
	if not change.fields then
		change.fields, change.undo = {}, {}
	end
	if change.undo[key] == nil then
		change.undo[key] = self.state[key] or false
	end
	self.state[key], change.fields[key] = value, value or false
end

function Agent:restore_fields(old)
	for key, value in pairs(old) do
		self.state[key] = value or nil
	end
end

local function append(owner, name, value)
	local list = owner[name] or {}
	owner[name], list[#list + 1] = list, value
end

local function put(owner, name, key, value)
	local map = owner[name] or {}
	owner[name], map[key] = map, value
end

function Agent:post(entry, item)
	append(entry, "posts", item)
	append(self.change, "posts", { manager = "players", id = item.to, body = item.body })
end

function Agent:remind(entry, name, item)
	put(entry, "reminders", name, item)
	put(self.change, "reminders", name, item and { name = name, due = item.due, body = item.body })
end

-- Runs `action(agent, entry, argument)` as a transaction. Returns its failure, and the entry that it leaves.
function Agent:transact(action, argument)
	local refusal = self:take_turn()
	if refusal then
		return refusal
	end
	local pipeline, change, entry = self.pipeline, {}, self.referee:begin(self)
	self.change = change
	pipeline:begin()
	local has_raised = action(self, entry, argument)
	if has_raised and change.undo then
		self:restore_fields(change.undo)
	elseif change.undo then
		table.insert(self.host.undos, change.undo)
	end
	if has_raised or not next(change) then
		change = nil
	elseif not pipeline.problem then
		self.entry, entry.gold, entry.hat = entry, self.state.gold, self.state.hat
	end
	local shown = self.entry
	self.is_running = false
	local problem = pipeline:finish(change)
	self:pass_turn()
	return problem or has_raised and "error" or nil, shown
end

function Agent:flush()
	local pipeline = self.pipeline
	if pipeline.sent and not pipeline.problem then
		pipeline:hold(self.world.waker())
		return yield()
	end
	return pipeline.problem
end

function Agent:once_stored(failure)
	return (not failure or failure == "error") and self:flush() or failure
end

function Agent:end_job()
	self.jobs = self.jobs - 1
	if self.jobs == 0 then
		self:wake_drainer()
	end
end

function Agent:serve(call)
	self.jobs = self.jobs + 1
	local failure, shown = self:transact(game.command)
	local finished_at = self.world.now
	self.referee:reply(call, self:once_stored(failure), shown, finished_at)
	self.finished_at = self.world.now
	self:end_job()
end

function Agent:run_hook(action)
	return self:once_stored((self:transact(action)))
end

-- Posts and reminders

function Agent:consume(entry, found)
	if not self.pipeline:is_current(found.name) then
		self.sim.seen["outdated copy"] = true
		return nil
	elseif found.name then
		self:remind(entry, found.name, false)
	else
		self.change.consumed = { found.key }
	end
	return self.referee:consume(self, entry, found)
end

function Agent:consume_and_run(entry, found)
	local item = self:consume(entry, found)
	return item and game.receive(self, entry, item)
end

function Agent:set_aside(entry, found)
	if self:consume(entry, found) then
		entry.sets_aside = true
		self.change.failed = { { manager = "players", id = self.id, key = found.key, body = found.body, error = "?" } }
	end
end

-- Returns when to try the item again, or nil and the failure that ends the delivery.
function Agent:deliver_item(found, earlier)
	local world = self.world
	earlier = earlier and earlier.body == found.body and earlier or nil
	if earlier and earlier.at > world.now then
		return earlier
	end
	world:send(self, world.waker()) -- an item runs in a handler of its own
	yield()
	local failure, tries = self:transact(self.consume_and_run, found), earlier and earlier.tries + 1 or 1
	if failure ~= "error" then
		return nil, failure
	elseif tries < TRIES then
		return { tries = tries, at = world.now + FIRST_PAUSE * 2 ^ (tries - 1), body = found.body }
	end
	return nil, (self:transact(self.set_aside, found))
end

function Agent:deliver_list(list, earlier, stay_until)
	local retries, has_left_some = {}, #list == self.sim.items_in_a_read
	for _, found in ipairs(list) do
		local label = found.name or found.key
		if earlier[label] or not self.drainer or self.world.now < stay_until then
			local retry, failure = self:deliver_item(found, earlier[label])
			retries[label] = retry
			if failure or retry and not found.name then
				return retries, true, failure
			end
		elseif found.name then
			has_left_some = true
		else
			return retries, true
		end
	end
	return retries, has_left_some
end

function Agent:read_and_deliver()
	local pipeline, reminders, posts, stay_until = self.pipeline, {}, {}, nil
	while true do
		pipeline:begin_reading()
		local inbox = not self:flush() and self:call_store("inbox", self.node:time(), self.sim.items_in_a_read)
		if not inbox then
			return "store_failed"
		end
		stay_until = stay_until or self.world.now + SHORTEST_STAY
		local more_reminders, more_posts, failure
		reminders, more_reminders, failure = self:deliver_list(inbox.reminders, reminders, stay_until)
		if not failure then
			posts, more_posts, failure = self:deliver_list(inbox.posts, posts, stay_until)
		end
		if self:once_stored(failure) then
			return "store_failed"
		elseif not (next(reminders) or next(posts)) then
			return (more_reminders or more_posts or not pipeline:is_current()) and "more" or "done"
		end
		self.world:sleep(self, FIRST_PAUSE)
	end
end

-- The manager's orders. Each runs as a task, and `order.report` carries its outcome back.

function Agent:deliver(order)
	self.jobs = self.jobs + 1
	local outcome = self:read_and_deliver()
	self.pipeline:end_reading()
	order.report(outcome)
	self.finished_at = self.world.now
	self:end_job()
end

function Agent:restore(record, writer)
	local schema = self.node.schema
	if record.schema > schema then
		return "its stored state is newer than the code"
	end
	self.state, self.entry, self.host = record.fields, self.referee:entry_of(record), self:make_host()
	self.pipeline = self.sim.parts.Pipeline.new(self.host, "players", self.id, record, writer, schema)
	if record.schema ~= 0 and record.schema < schema then
		self.sim.seen.migration = true
		return self:run_hook(game.migrate)
	end
end

function Agent:load(order)
	local writer = self.sim.new_writer()
	local record, has_posts = self:call_store("load", math.random() < self.sim.claims, writer)
	local cause = not record and "the store failed" or self:restore(record, writer) or self:run_hook(game.hook)
	order.report(cause, not cause and (has_posts or record.has_posts))
	if cause then
		return self:exit()
	end
	self.finished_at = self.world.now
end

function Agent:save(order)
	self.jobs = self.jobs + 1
	order.report(self:run_hook(game.hook))
	self:end_job()
end

function Agent:wake_drainer()
	if self.drainer then
		self.world:wake(self, self.drainer)
		self.drainer = nil
	end
end

Agent.abandon = Agent.wake_drainer

function Agent:stop(order)
	local used = self.jobs > 0 and self.world.now or order.stop.direct_only and 0 or self.finished_at
	if used > (order.stop.unless_used_after or NEVER) then
		return order.report("declined", used)
	elseif self.jobs > 0 then
		self.drainer = self.world.waker()
		yield()
	end
	local cause = self.jobs == 0 and self:run_hook(game.hook)
	if cause or self.jobs > 0 then
		return order.report("stop_failed", cause or nil)
	end
	order.report "stopped"
	self:run_hook(game.hook)
	self:exit()
end

return Agent
