-- One node of the placement simulator. Its router, its gate with all its parts, and its balancing are the real modules.
-- The rest models agents, and forwarding.lua, hosting.lua, host.lua and moves.lua in agent_manager/internal/cluster/.
local Gate = require "agent_manager.internal.cluster.gate"
local Map = require "agent_manager.internal.cluster.map"
local Router = require "agent_manager.internal.cluster.router"
local balance = require "agent_manager.internal.cluster.balance"
local shards = require "agent_manager.internal.cluster.shards"

local Node = {}
Node.__index = Node

-- Every event of a node passes here, so that a crash ends them and a pause delays them.
function Node:post(action, ...)
	if self.backlog then
		table.insert(self.backlog, table.pack(action, ...))
	elseif not self.is_dead then
		action(...)
		self:advance()
	end
end

function Node:after(seconds, action)
	self.world:after(seconds, function()
		self:post(action)
	end)
end

function Node:advance()
	local due = self.router:advance()
	if due < self.due then
		self.due = due
		self:after(due - self.world.now + 1e-6, function()
			self.due = math.huge
		end)
	end
end

-- Agents. A load claims the id in the store, and each request is a commit.

function Node:work(key, agent)
	local world = self.world
	agent.is_busy = true
	self:after(world.delay() * 2, function()
		local item = table.remove(agent, 1)
		if item and not item.on_stopped and not agent.version then
			for _, other in pairs(world.nodes) do
				if other ~= self and other.agents[key] and other.agents[key].version then
					world:count "doubled"
				end
			end
			world.versions[key] = (world.versions[key] or 0) + 1
			agent.version = world.versions[key]
		end
		if item then
			self:run_item(key, agent, item)
		end
		agent.is_busy = false
		if agent[1] then
			self:work(key, agent)
		elseif not agent.version then
			self.agents[key] = nil
		end
	end)
end

function Node:run_item(key, agent, item)
	local world = self.world
	if item.on_stopped then
		local token = agent.token
		agent.version, agent.token = nil, nil
		return item.on_stopped(token and { id = key, token = token })
	elseif agent.version ~= world.versions[key] then
		world:count "stale"
		agent.version, agent.token = nil, nil
		return item.answer and item.answer "stale"
	end
	agent.token = item.token or agent.token
	if item.job then
		world.histories[key] = world.histories[key] or {}
		table.insert(world.histories[key], item.job)
	end
	return item.answer and item.answer "done"
end

function Node:enqueue(key, item)
	self.agents[key] = self.agents[key] or {}
	table.insert(self.agents[key], item)
	if not self.agents[key].is_busy then
		self:work(key, self.agents[key])
	end
end

-- The gate's host

function Node:new_gate()
	local world, host = self.world, {}
	function host.after(seconds, action)
		self:after(seconds, action)
	end
	function host.run_note(job, key)
		if self.agents[key] then
			self:enqueue(key, { job = job })
		end
	end
	function host.run(request)
		local job, newest = request.job, world.owners_at_work[request.shard]
		if newest and newest.node ~= self and newest.version > request.version and newest.since < job.since then
			world:count "served by an old owner"
		elseif request.shard and not (newest and newest.version >= request.version) then
			world.owners_at_work[request.shard] = { version = request.version, since = world.now, node = self }
		end
		if request.shards then
			local is_wanted = shards.set(request.shards)
			for _, key in ipairs(request.keys or host.keys()) do
				if is_wanted[shards.of(key)] and not self.gate:is_expected(key) then
					host.run_note(job, key)
				end
			end
		else
			self:enqueue(job.key, { job = job, token = job.token, answer = job.is_call and request.answer })
		end
		return job.is_call or request.note or request.answer "done"
	end
	function host.acknowledge(request, keys)
		request.answer("done", keys)
	end
	function host.send_back(request)
		world:count "returned"
		request.answer "returned"
	end
	function host.keys()
		local keys = {}
		for key in pairs(self.agents) do
			keys[#keys + 1] = key
		end
		return keys
	end
	function host.stop(key, done)
		self:enqueue(key, { on_stopped = done })
	end
	function host.ask(name, done, question, first, second)
		world:call(self, name, function(other, answer)
			if question == "list" then
				return answer(other.gate.handover:list(first, second), other.gate.map.text)
			end
			other.gate.handover:give(first, second, function(contents)
				answer(contents, other.gate.map.text)
			end)
		end, function(_, result, text)
			done(result, text)
		end)
	end
	function host.report(ready_at, clean_at)
		self:publish { ready_at = ready_at, clean_at = clean_at }
	end
	function host.store_map(text, done)
		self:after(world.delay(), function()
			world.stored_map = Map.newer(world.stored_map, text)
			self:after(world.delay(), done)
		end)
	end
	function host.read_map(done)
		self:after(world.delay(), function()
			local text = world.stored_map.text
			self:after(world.delay(), function()
				done(text)
			end)
		end)
	end
	function host.read_members(_, done)
		self:after(world.delay(), function()
			done {}
		end)
	end
	function host.find_member(_, done)
		return math.random(2) == 1 and self:after(world.delay(), done) == nil or done()
	end
	function host.arrive(key, login, _, done)
		world:count "arrivals"
		return login and self:enqueue(key, { token = login.token, answer = done }) == nil or done()
	end
	function host.on_dropped()
		world:count "dropped"
		for _, agent in pairs(self.agents) do
			for index = #agent, 1, -1 do
				local item = not agent[index].on_stopped and table.remove(agent, index)
				if item and item.answer and item.job then
					item.answer "refused"
				end
			end
		end
	end
	function host.passed_over()
		world:count "passed over"
	end
	function host.on_gain() end
	return Gate.new(host, self.name, self.run)
end

-- The router's host

local function conclude(request, outcome)
	local job = request.whole or request
	job.outcome = job.outcome ~= "done" and job.outcome or outcome
	job.left = job.left - (request.shards and #request.shards or 1)
end

function Node:new_router()
	local world, host = self.world, {}
	function host.now()
		return world.now
	end
	function host.send(peer, request)
		local job, version, flight = request.whole or request, peer.version, { request = request }
		self.in_flight[flight] = peer
		local keys, is_wanted = request.only and {}, shards.set(request.only and request.shards or {})
		for _, key in ipairs(request.only or {}) do
			keys[#keys + 1] = is_wanted[shards.of(key)] and key or nil
		end
		world:call(self, peer.node, function(other, answer)
			local gated = { version = version, job = job, answer = answer, shards = request.shards, keys = keys }
			gated.shard, gated.key, gated.note = request.shard, job.key, request.shards and job
			other.gate:request(gated)
		end, function(code, outcome, missed)
			if not self.in_flight[flight] then
				return
			end
			self.in_flight[flight] = nil
			if code == "not_sent" or outcome == "returned" then
				return self.router:returned(request, code == "not_sent")
			end
			conclude(request, outcome or "interrupted")
			if missed then
				self.router:returned_for(request, missed)
				job.left = job.left + #request.shards
			end
		end)
	end
	function host.sync(peer, text, done)
		world:count "syncs"
		world:call(self, peer.node, function(other, answer)
			other.gate:sync(text)
			answer(other.gate.is_serving and other.run == peer.run, other.gate.map.text)
		end, function(_, is_serving, newer)
			done(is_serving, newer)
		end)
	end
	function host.abandon(peer)
		for flight, its_peer in pairs(self.in_flight) do
			if its_peer == peer then
				self.in_flight[flight] = nil
				conclude(flight.request, "interrupted")
			end
		end
	end
	function host.refuse(request)
		conclude(request, "refused")
	end
	return Router.new(host, 30, math.maxinteger)
end

-- A job without a key is a broadcast.
function Node:submit(job)
	self.jobs = self.jobs + 1
	job.sender, job.order, job.left = self, self.jobs, job.key and 1 or shards.COUNT
	job.shard, job.since = job.key and shards.of(job.key), self.world.now
	local all = {}
	for shard = 1, job.key and 0 or shards.COUNT do
		all[shard] = shard
	end
	self:post(function()
		local peer = job.is_call and self.router.open[job.shard]
		if peer then -- as relay.c does
			self.world:count "relayed"
			self.router.host.send(peer, job)
			self.router:record(job, self.world.now)
		else
			self.router:submit(job.key and job or { shards = all, whole = job }, self.world.now)
		end
	end)
	return job
end

-- etcd

function Node:publish(changes)
	local offer = { run = self.run, is_leaving = self.offer.is_leaving }
	offer.clean_at, offer.ready_at = self.offer.clean_at, self.offer.ready_at
	for key, value in pairs(changes) do
		offer[key] = value or nil
	end
	self.offer = offer
	self.world:in_order(self.writes, function()
		if not (self.is_cut_off or self.is_dead) then
			self.world:write_etcd(self.name, offer)
		end
	end)
end

function Node:plan()
	local mine = self.offers[self.name]
	if not (mine and mine.run == self.run) then
		return nil
	end
	local map, givers = balance(self.router.map, self.offers, { planner = self.name, size = self.world.step })
	return map.version > self.stored.version and map, givers
end

function Node:keep_planning()
	local map, expected = self:plan(), self.stored
	self.is_planning = map
	if map then
		self.world:in_order(self.writes, function()
			return self.is_cut_off or self.world:swap_map(expected, map)
		end)
		self:after(0.1, function()
			self:keep_planning()
		end)
	end
end

function Node:on_etcd(offers, map)
	for name, old in pairs(self.offers) do
		if not offers[name] or offers[name].run ~= old.run then
			self.router:lost(old.run)
		end
	end
	self.offers, self.stored = offers, map
	self.router:adopt(map)
	local turn = 0
	for name, offer in pairs(offers) do
		self.gate.clean_at[offer.run], turn = offer.clean_at, turn + (name < self.name and 0.1 or 0)
	end
	self.gate:learn(self.router.map.text)
	self.gate.doubt:set(self.is_cut_off == true or self.is_waking == true)
	local next_map, givers = self:plan()
	if next_map and not self.is_planning then
		self.is_planning = true
		for place, name in ipairs(givers) do
			turn = name == self.name and (place - 1) * 0.1 or turn
		end
		self:after(turn, function()
			self:keep_planning()
		end)
	end
end

-- What happens to a node

function Node:crash()
	local world = self.world
	self.is_dead, self.backlog, world.nodes[self.name] = true, nil, nil
	world:break_links(function(link)
		return link.name == self.name
	end)
	world:expire_lease(self)
end

function Node:is_drained()
	local me = self.gate.map.hosts[self.name]
	return self.offer.is_leaving and not (me and me.shards[1]) and self.gate.handover:count() == 0
end

function Node:is_quiet()
	return not (next(self.in_flight) or self.router.held[1])
end

function Node:rejoin()
	self.world:show_etcd(self)
	if self.offer then
		self:publish {}
	end
end

function Node:pause(seconds)
	self.backlog = {}
	self.world:expire_lease(self)
	self.world:after(seconds, function()
		local backlog = self.backlog or {}
		self.backlog, self.is_waking = nil, true
		self.gate.doubt:set(true)
		self.gate:suspend(true)
		self.router:suspend(true)
		self:rejoin()
		self:after(1, function()
			self.is_waking = nil
			self.gate.doubt:set(self.is_cut_off == true)
			self.gate:suspend(false)
			self.router:suspend(false)
		end)
		for _, event in ipairs(backlog) do
			self:post(table.unpack(event, 1, event.n))
		end
	end)
end

function Node:cut_off(seconds)
	self.is_cut_off = true
	self.world:expire_lease(self)
	self:after(self.world.LEASE - 0.01, function()
		self.gate.doubt:set(self.is_cut_off == true or self.is_waking == true)
	end)
	for second = 2, seconds do
		self:after(second, function()
			self.router:sync_all()
		end)
	end
	self.world:after(seconds, function()
		self.is_cut_off = nil
		self:rejoin()
	end)
end

function Node.start(world, name, is_host)
	world.runs = world.runs + 1
	local self = { world = world, name = name, run = name .. "#" .. world.runs, due = math.huge, jobs = 0 }
	self.agents, self.in_flight, self.offers, self.watch, self.writes = {}, {}, {}, {}, {}
	setmetatable(self, Node)
	self.gate, self.router, self.offer =
		self:new_gate(), self:new_router(), is_host and { clean_at = 0, ready_at = 0 } or nil
	world.nodes[name] = self
	self:rejoin()
	return self
end

return Node
