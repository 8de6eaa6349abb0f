-- A connection to the model database, over a network that loses requests and answers, and may deliver a request long
-- after its sender has given up. A request that has left also arrives if its node dies.
local commits = require "agent_manager.internal.commits"

local random = math.random

local Connection = { FAILURE = "the database did not answer" }
Connection.__index = Connection

function Connection.new(sim, peer)
	return setmetatable({ sim = sim, world = sim.world, peer = peer, takes_packed = random(2) == 1 }, Connection)
end

function Connection:draw_fault()
	local sim = self.sim
	local rate = self.world.now < sim.outage_ends_at and 1 or sim.faults.request
	if rate > 0 and random() < rate then
		return sim.request_faults[random(#sim.request_faults)]
	end
end

-- The product may catch an error of a connection, so the database runs outside its task, where a check can raise.
function Connection:request(method, first, second, third)
	local sim, world, fault, wake = self.sim, self.world, self:draw_fault(), self.world.waker()
	local database, draw = sim.database, random()
	local arrives_at = world.now + 0.002 * draw
	local answered_at = arrives_at + 0.003 * random()
	if fault then
		sim.seen[fault], answered_at = true, answered_at + 2 * draw ^ 8
	end
	if fault == "late request" then
		arrives_at = answered_at + sim.LATEST_REQUEST * random() ^ 4
		sim.has_late_retry = sim.has_late_retry or method == "retry"
	end
	local result
	if fault ~= "lost request" then
		world:at(arrives_at, sim.outsider, function()
			result = database[method](database, first, second, third)
		end)
	end
	world:at(answered_at, self.peer, wake)
	coroutine.yield()
	if fault and fault ~= "slow answer" then
		error { code = "unavailable", message = Connection.FAILURE }
	end
	return result
end

for _, method in ipairs { "load", "inboxes", "receivers", "schedule", "retry" } do
	Connection[method] = function(self, first, second, third)
		return self:request(method, first, second, third)
	end
end

function Connection:commit(batch)
	local tables = {}
	for _, commit in ipairs(batch) do
		if self.takes_packed and type(commit) == "string" then
			local position = 1
			repeat
				local packed, after = string.unpack("<s4", commit, position)
				tables[#tables + 1], position = commits.unpack(packed), after
			until position > #commit
		else
			tables[#tables + 1] = commit
		end
	end
	return self:request("commit", tables)
end

return Connection
