-- A model of the store's service, around the real scheduler and outbox. It takes the steps of service/agent_store.lua.
local Connection = require "support.durable_sim.connection"
local commits = require "agent_manager.internal.commits"

-- Seconds before a lane's next attempt, by its failures in a row.
local PAUSES = { 0, 0.01, 0.05, 0.1, 0.25, 0.5 }

local Store = {}
Store.__index = Store

function Store:run_lane(lane)
	local world, connection, failures = self.world, Connection.new(self.sim, self), 0
	local wake = world.waker()
	while true do
		local had_work, failure = self.scheduler:work(lane, connection)
		failures = failure and failures + 1 or 0
		if failure then
			assert(failure.message == Connection.FAILURE, failure.message)
			world:sleep(self, PAUSES[math.min(failures, #PAUSES)])
		elseif not had_work then
			self.sleepers[lane] = wake
			coroutine.yield()
		end
	end
end

function Store.new(node)
	local sim, world = node.sim, node.sim.world
	local self = setmetatable(world:new_peer(node.machine), Store)
	self.sim, self.world, self.sleepers, self.responds, self.addresses = sim, world, {}, {}, {}
	local host = { new_writer = sim.new_writer }

	function host.wake(lane)
		if self.sleepers[lane] then
			world:wake(self, self.sleepers[lane])
			self.sleepers[lane] = false
		end
	end

	function host.notify(_, notice, ...)
		node.manager[notice](...)
	end

	function host.responder(_, session)
		return self.responds[session]
	end

	function host.confirm(list)
		for place = 1, list:size() do
			host.responder(list:request_at(place))(true, "stored")
		end
		list:clear()
	end

	function host.now()
		return node:time() * 1000
	end

	self.scheduler = sim.parts.Scheduler.new(host)
	self.outbox = sim.parts.Outbox.new(self.scheduler, host)
	world:spawn(self.run_lane, self, "read")
	world:spawn(self.run_lane, self, "write")
	return self
end

local commands = {}

-- A caller's address is the session of its first commit.
function commands.commit(self, caller, respond, commit, items)
	table.insert(self.responds, respond)
	self.addresses[caller] = self.addresses[caller] or #self.responds
	if items then
		self.scheduler:commit(commits.unpack(commit, items), respond, self.addresses[caller])
	else
		self.scheduler:commit_packed(commit, self.addresses[caller], #self.responds)
	end
end

function commands.cancel(self, caller, _, manager, id)
	self.scheduler:cancel(manager, id, self.addresses[caller] or 0)
end

function commands.load(self, _, respond, manager, id, claims, writer)
	self.scheduler:load(manager, id, claims and writer or nil, respond)
end

function commands.inbox(self, _, respond, manager, id, now, limit)
	self.scheduler:inbox(manager, id, now, limit, respond)
end

function commands.erase(self, _, respond, manager, id)
	self.scheduler:erase(manager, id, respond)
end

function commands.post(self, _, respond, manager, id, body)
	self.outbox:post(manager, id, body, respond)
end

function commands.retry(self, _, respond, manager, id, key)
	self.scheduler:retry(manager, id, key, respond)
end

for _, method in ipairs { "receivers", "schedule" } do
	commands[method] = function(self, _, respond, manager, after, limit)
		self.scheduler:query("read", respond, method, manager, after, limit)
	end
end

-- `done` gets the results, or nil and the cause of a failure.
function Store:call(caller, done, command, a, b, c, d)
	local world, is_answered = self.world, false
	local function respond(ok, first, second)
		if ok == "TEST" then
			return caller.is_alive
		end
		assert(not is_answered, "the store answered twice")
		is_answered = true
		if not ok then
			first, second = nil, first
		end
		world:send(caller, function()
			done(first, second)
		end)
		return caller.is_alive
	end
	world:send(self, function()
		commands[command](self, caller, respond, a, b, c, d)
	end)
end

return Store
