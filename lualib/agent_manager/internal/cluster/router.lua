-- Sends one node's requests for one manager to the hosts that own their shards. It keeps their order while shards move,
-- and repeats a request only if that is known not to have run. It has no clock or services of its own.
--
-- Each request carries the version of the map that chose its host. A host that has another version returns the request.
-- After a new map or a returned request, the router sends that host nothing more until a *sync* has been answered.
-- A sync gives both sides the newer of their two maps. It follows the requests on the same connection, so its answer
-- also means that every earlier request for a shard that has moved was either accepted or returned.
--
-- Meanwhile the requests are held, in the order in which they first came. A shard's requests go to a new owner only
-- after the sync with the old one. The new owner in turn runs them only after the old owner's: see gate.lua.
--
-- A shard is *open* while its next request would simply follow its last one. The router's host may then send requests
-- by itself, which it does in C. Before it calls anything else here, it must `record` those that have no answer yet.
local Map = require "agent_manager.internal.cluster.map"
local shards = require "agent_manager.internal.cluster.shards"

local NEVER = math.huge
-- Seconds between syncs with a host that cannot be reached, or is not serving.
local BETWEEN_SYNCS = 0.1
-- Seconds for which the answers of a host that has left the cluster may still be on their way.
local LAST_ANSWERS = 0.5
-- The least time between two passes over the held requests that only refuse the late ones.
local BETWEEN_EXPIRIES = 0.25

---A request for one shard, or a part of a request for many. The host may add fields of its own.
---@class agent_manager.cluster.Routed
---@field [string] any
---@field shard? integer
---@field shards? integer[]
---@field whole? table what all the parts share
---@field only? agent_manager.Key[] of a part: the agents in its shards that it is still meant for
---@field number? integer in order of arrival
---@field since? number
---@field peer? agent_manager.cluster.Peer the last that it was sent to
---@field place? integer among the requests that were sent to that peer
---@field is_held? boolean
---@field was_unsent? boolean the connection failed before it left this node

---One run of a host.
---@class agent_manager.cluster.Peer
---@field node string
---@field run string
---@field version? integer of the map that both sides have; nil while nothing may be sent to it
---@field sync? table stands for the sync that is under way
---@field retry_at? number set while it is down
---@field give_up_at? number
---@field sent integer
---@field returned table<integer, agent_manager.cluster.Routed> by place, since the last sync

---No function of the host may call the router before it returns.
---@class agent_manager.cluster.RouterHost
---@field now fun(): number seconds
---@field send fun(peer: agent_manager.cluster.Peer, request: agent_manager.cluster.Routed) may lead to `returned`
---@field sync fun(peer: agent_manager.cluster.Peer, text: string, done: fun(is_serving?: boolean, text?: string))
---@field hold? fun(request: agent_manager.cluster.Routed) it has begun to wait
---@field abandon fun(peer: agent_manager.cluster.Peer) fails every request that the peer has not answered
---@field refuse fun(request: agent_manager.cluster.Routed, code: agent_manager.Code, node?: string) it has not run

---@class agent_manager.cluster.Router
---@field name? string of the manager, for its host
---@field map agent_manager.cluster.Map
---@field timeout number seconds for which a request may be held
---@field most_held integer
---@field held agent_manager.cluster.Routed[]
---@field last table<integer, agent_manager.cluster.Peer> by shard, the peer that may still return one of its requests
---@field open table<integer, agent_manager.cluster.Peer> by shard
---@field private host agent_manager.cluster.RouterHost
---@field private peers table<string, agent_manager.cluster.Peer> by run
---@field private owners table<integer, agent_manager.cluster.Peer>
---@field private blocked table<integer, true> the shards of the held requests
---@field private arrivals integer
---@field private withdrawn integer requests that are still in `held`, although they no longer wait
---@field private released_at number
---@field private is_suspended boolean
---@field private needs_release boolean
local Router = {}
Router.__index = Router

---@param host agent_manager.cluster.RouterHost
---@param timeout number
---@param most_held integer
---@return agent_manager.cluster.Router
function Router.new(host, timeout, most_held)
	return setmetatable({
		host = host,
		map = Map.EMPTY,
		timeout = timeout,
		most_held = most_held,
		held = {},
		last = {},
		open = {},
		peers = {},
		owners = {},
		blocked = {},
		arrivals = 0,
		withdrawn = 0,
		released_at = -NEVER,
		is_suspended = false,
		needs_release = false,
	}, Router)
end

-- Syncs

---A request that never left may be repeated only if no later one has got through, on a new connection.
---@private
---@param peer agent_manager.cluster.Peer
function Router:refuse_overtaken(peer)
	local returned, got_through = peer.returned, peer.sent
	while returned[got_through] do
		got_through = got_through - 1
	end
	peer.returned = {}
	for place, request in pairs(returned) do
		if request.was_unsent and place < got_through and self:withdraw(request) then
			self.host.refuse(request, "unreachable", peer.node)
		end
	end
end

---The peer will return no more requests, except perhaps for the shards that it serves.
---@private
---@param peer agent_manager.cluster.Peer
---@param is_serving? boolean
function Router:end_sync(peer, is_serving)
	for shard, last in pairs(self.last) do
		if last == peer and not (is_serving and self.owners[shard] == peer) then
			self.last[shard], self.needs_release = nil, true
		end
	end
	if next(peer.returned) then
		self:refuse_overtaken(peer)
	end
	peer.sync, self.needs_release = nil, self.needs_release or is_serving == true
	peer.version, self.open = is_serving and self.map.version or nil, {}
	peer.retry_at = not is_serving and self.host.now() + BETWEEN_SYNCS or nil
end

---@private
---@param peer agent_manager.cluster.Peer
function Router:begin_sync(peer)
	if peer.sync then
		return
	end
	local sync, version = {}, self.map.version
	peer.version, peer.sync, self.open = nil, sync, {}
	self.host.sync(peer, self.map.text, function(is_serving, text)
		local map = Map.newer(self.map, text)
		local is_shared = map ~= self.map or map.version == version or map.text == text
		self:adopt(map)
		if peer.sync ~= sync then
			return
		elseif is_shared or is_serving == nil then
			return self:end_sync(peer, is_serving)
		end
		peer.sync = nil
		self:begin_sync(peer)
	end)
end

---Syncs with every host. A node that is cut off from etcd learns of new maps in this way.
function Router:sync_all()
	for _, peer in pairs(self.peers) do
		self:begin_sync(peer)
	end
end

-- Events. `advance` must follow each of them, unless `submit` returns true.

---@param map agent_manager.cluster.Map is ignored unless it is newer
function Router:adopt(map)
	if map.version <= self.map.version then
		return
	end
	local is_used = {}
	for _, peer in pairs(self.last) do
		is_used[peer] = true
	end
	self.map, self.owners, self.needs_release = map, {}, true
	for node, host in pairs(map.hosts) do
		local peer = self.peers[host.run] or { node = node, run = host.run, sent = 0, returned = {} }
		self.peers[host.run] = peer
		for _, shard in ipairs(host.shards) do
			self.owners[shard] = peer
		end
	end
	for run, peer in pairs(self.peers) do
		if peer.version or is_used[peer] then
			self:begin_sync(peer)
		end
		if not self:is_in_map(peer) then
			self:lost(run)
		end
	end
end

---@private
---@param peer agent_manager.cluster.Peer
---@return boolean
function Router:is_in_map(peer)
	local host = self.map.hosts[peer.node]
	return host ~= nil and host.run == peer.run
end

---A host has left the cluster. If it is only paused, its connection stays open, and nothing else would end its calls.
---@param run string
function Router:lost(run)
	local peer = self.peers[run]
	if peer then
		peer.give_up_at = peer.give_up_at or self.host.now() + LAST_ANSWERS
		self:begin_sync(peer)
	end
end

---While the router is suspended, it holds all requests.
---@param is_suspended boolean
function Router:suspend(is_suspended)
	self.is_suspended, self.needs_release, self.open = is_suspended, true, {}
end

---@private
---@param request agent_manager.cluster.Routed
function Router:hold(request)
	self.held[#self.held + 1], request.is_held = request, true
	if self.host.hold then
		self.host.hold(request)
	end
	for _, shard in ipairs(request.shards or { request.shard }) do
		self.blocked[shard], self.open[shard] = true, nil
	end
end

---The request has not run: its host has returned it, or it was not sent.
---@param request agent_manager.cluster.Routed
---@param was_unsent? boolean
function Router:returned(request, was_unsent)
	local peer = assert(request.peer)
	peer.returned[request.place], request.was_unsent, self.needs_release = request, was_unsent, true
	self:hold(request)
	for _, shard in ipairs(request.shards or { request.shard }) do
		self.last[shard] = self.last[shard] or peer
	end
	self:begin_sync(peer)
end

---A part has run, except for some agents.
---@param part agent_manager.cluster.Routed
---@param keys agent_manager.Key[]
function Router:returned_for(part, keys)
	local chosen = {}
	for _, key in ipairs(keys) do
		chosen[shards.of(key)] = true
	end
	part.shards, part.only = shards.list(chosen), keys
	self:returned(part)
end

---@param request agent_manager.cluster.Routed
---@return boolean was_held if so, it will never be sent
function Router:withdraw(request)
	if not request.is_held then
		return false
	end
	request.is_held, self.withdrawn = false, self.withdrawn + 1
	self.needs_release = self.needs_release or 2 * self.withdrawn > #self.held
	return true
end

-- Sending

---@private
---@param shard integer
---@return agent_manager.cluster.Peer? peer nil if the shard's requests must be held
function Router:peer_for(shard)
	local peer = self.owners[shard]
	if not peer or self.is_suspended then
		return nil
	elseif peer.version then
		return not self.blocked[shard] and (self.last[shard] or peer) == peer and peer or nil
	elseif not peer.retry_at then
		self:begin_sync(peer)
	end
	return nil
end

---@private
---@param peer agent_manager.cluster.Peer
---@param request agent_manager.cluster.Routed
function Router:send(peer, request)
	peer.sent = peer.sent + 1
	request.peer, request.place = peer, peer.sent
	self.host.send(peer, request)
end

---Sends each host one part, and holds a part for the remaining shards.
---@private
---@param request agent_manager.cluster.Routed
function Router:spread(request)
	local parts, peers = {}, {}
	for _, shard in ipairs(request.shards) do
		local peer = self:peer_for(shard) or false
		---@cast peer any
		if not parts[peer] then
			parts[peer] = { shards = {}, whole = request.whole, number = request.number, since = request.since }
			parts[peer].only = request.only
			peers[#peers + 1] = peer
		end
		table.insert(parts[peer].shards, shard)
		self.last[shard] = peer or self.last[shard]
	end
	for _, peer in ipairs(peers) do
		if peer then
			self:send(peer, parts[peer])
		else
			self:hold(parts[peer])
		end
	end
end

---@private
---@param request agent_manager.cluster.Routed
function Router:dispatch(request)
	local shard = request.shard
	local peer = shard and self:peer_for(shard)
	if shard and peer then
		self.last[shard] = peer
		self:send(peer, request)
	elseif shard then
		self:hold(request)
	else
		self:spread(request)
	end
end

---@param request agent_manager.cluster.Routed
---@param now number
---@return boolean was_sent at once, to one host
function Router:submit(request, now)
	local number, shard = self.arrivals + 1, request.shard
	local peer = shard and self:peer_for(shard)
	self.arrivals, request.number, request.since = number, number, now
	if shard and peer then
		self.last[shard], self.open[shard] = peer, peer
		self:send(peer, request)
	elseif #self.held >= self.most_held then
		self.host.refuse(request, "overloaded")
	else
		self:dispatch(request)
	end
	return peer ~= nil
end

---@param request agent_manager.cluster.Routed has been sent to the peer of its open shard
---@param since number
function Router:record(request, since)
	local peer = self.open[request.shard]
	self.arrivals, peer.sent = self.arrivals + 1, peer.sent + 1
	request.number, request.since, request.peer, request.place = self.arrivals, since, peer, peer.sent
end

-- Acting

---@param left agent_manager.cluster.Routed
---@param right agent_manager.cluster.Routed
---@return boolean
local function came_before(left, right)
	return left.number < right.number
end

---Sends the held requests that can go now, and refuses those that have waited for too long.
---@private
---@param now number
function Router:release(now)
	local held = {}
	for _, request in ipairs(self.held) do
		held[#held + 1], request.is_held = request.is_held and request or nil, false
	end
	self.held, self.blocked, self.needs_release, self.withdrawn, self.released_at = {}, {}, false, 0, now
	table.sort(held, came_before)
	for _, request in ipairs(held) do
		if request.since + self.timeout > now then
			self:dispatch(request)
		else
			local owner = self.owners[request.shard or request.shards[1]]
			local code = not owner and "no_manager" or owner.retry_at and "unreachable" or "timeout"
			self.host.refuse(request, code, owner and owner.node)
		end
	end
end

---@private
---@param peer agent_manager.cluster.Peer
---@param now number
---@return number time when something is next due for it
function Router:review(peer, now)
	if peer.give_up_at and peer.give_up_at <= now then
		peer.give_up_at, self.peers[peer.run] = nil, self:is_in_map(peer) and peer or nil
		self.host.abandon(peer)
		self:end_sync(peer)
	end
	local retry_at = not peer.sync and self.held[1] and peer.retry_at or NEVER
	if retry_at <= now then
		self:begin_sync(peer)
		retry_at = NEVER
	end
	return math.min(retry_at, peer.give_up_at or NEVER)
end

---Does what is due. Its cost grows with the number of held requests, so the host calls it once for many events.
---@return number time when it must be called again, if nothing happens before then
function Router:advance()
	local now, due = self.host.now(), NEVER
	for _, peer in pairs(self.peers) do
		self:review(peer, now)
	end
	local has_late = self.held[1] and self.held[1].since + self.timeout <= now
	if self.needs_release or has_late and self.released_at + BETWEEN_EXPIRIES <= now then
		self:release(now)
	end
	for _, peer in pairs(self.peers) do
		due = math.min(due, self:review(peer, now))
	end
	local expires_at = self.held[1] and self.held[1].since + self.timeout or NEVER
	return math.min(due, math.max(expires_at, self.released_at + BETWEEN_EXPIRIES))
end

return Router
