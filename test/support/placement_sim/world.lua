-- The world of the placement simulator: a clock, connections between nodes, etcd, and a store that checks versions.
local Heap = require "agent_manager.internal.heap"
local Map = require "agent_manager.internal.cluster.map"

local LEASE = 2

local World = { LEASE = LEASE }
World.__index = World

function World.new()
	local self = { now = 0, events = Heap.new(), nodes = {}, links = {}, partitions = {}, runs = 0 }
	self.etcd = { offers = {}, map = Map.EMPTY, writes = 0, swaps = 0 }
	self.versions, self.histories, self.counts = {}, {}, {}
	self.stored_map, self.owners_at_work, self.step = Map.EMPTY, {}, 1024
	return setmetatable(self, World)
end

function World:count(name)
	self.counts[name] = (self.counts[name] or 0) + 1
end

-- Mostly short, and now and then long enough for other events to overtake.
function World.delay()
	return math.random() ^ 8 * 0.08 + 0.0001
end

function World:at(time, action)
	self.events:set({ action }, time)
end

function World:after(seconds, action)
	self:at(self.now + seconds, action)
end

function World:run(seconds)
	local deadline = self.now + seconds
	while self.events.count > 0 and select(2, self.events:first()) <= deadline do
		local event, time = self.events:first()
		self.events:remove(event)
		self.now = time
		event[1]()
	end
	self.now = deadline
end

-- Delivers in order with the other messages of the same lane.
function World:in_order(lane, action)
	lane.free_at = math.max((lane.free_at or 0) + 1e-7, self.now + self.delay())
	self:at(lane.free_at, action)
end

-- Connections

-- Ends a connection. Each of its calls fails, as "not_sent" if it had not left the sender.
function World:break_link(link)
	local calls = link.calls
	link.calls = {}
	for _, call in ipairs(calls) do
		if not call.is_over then
			call.is_over = true
			local code = call.has_left and "link_lost" or "not_sent"
			self:in_order(link.back, function()
				link.from:post(call.done, code)
			end)
		end
	end
end

-- `handle(node, answer)` runs on the node that has the name then. `done` gets "ok" and the answer, or a code.
function World:call(from, name, handle, done)
	local key = from.run .. " " .. name
	self.links[key] = self.links[key] or { from = from, name = name, calls = {}, out = {}, forth = {}, back = {} }
	local link, call = self.links[key], { done = done }
	table.insert(link.calls, call)
	local function answer(...)
		local values = table.pack(...)
		self:in_order(link.back, function()
			if not call.is_over then
				call.is_over = true
				from:post(done, "ok", table.unpack(values, 1, values.n))
			end
		end)
	end
	self:in_order(link.out, function()
		local to = self.nodes[name]
		if call.is_over then
			return
		elseif not to or self.partitions[from.name .. " " .. name] then
			return self:break_link(link)
		end
		call.has_left = true
		self:in_order(link.forth, function()
			if not call.is_over then
				to:post(handle, to, answer)
			end
		end)
	end)
end

function World:break_links(matches)
	for _, link in pairs(self.links) do
		if matches(link) then
			self:break_link(link)
		end
	end
end

-- etcd

function World:show_etcd(node)
	local offers, map = {}, self.etcd.map
	for name, offer in pairs(self.etcd.offers) do
		offers[name] = offer
	end
	self:in_order(node.watch, function()
		if not node.is_cut_off then
			node:post(node.on_etcd, node, offers, map)
		end
	end)
end

function World:write_etcd(name, offer)
	self.etcd.offers[name], self.etcd.writes = offer, self.etcd.writes + 1
	for _, node in pairs(self.nodes) do
		self:show_etcd(node)
	end
end

function World:swap_map(expected, map)
	self.etcd.swaps = self.etcd.swaps + 1
	if self.etcd.map == expected then
		self.etcd.map = map
		self:write_etcd("", nil)
	end
end

function World:expire_lease(node)
	self:after(LEASE, function()
		local offer = self.etcd.offers[node.name]
		if offer and offer.run == node.run and (node.is_dead or node.is_cut_off or node.backlog) then
			self:write_etcd(node.name, nil)
		end
	end)
end

return World
