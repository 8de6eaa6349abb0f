-- Decides what a host does with each routed request: run it, hold it, or return it to its router. It has no clock or
-- services of its own.
--
-- A request is returned unless it was routed by the very map that the host has. It is held while an earlier owner may
-- still have requests for that agent to run: during the survey of a takeover, and then while its id is expected
-- (takeover.lua). It is also held while a later owner may exist (doubt.lua). A request that has been accepted always
-- runs here, even if its shard moves meanwhile.
--
-- A request for many agents, such as a broadcast, does not wait for the expected ones. Each of them gets a note of it:
-- in its parcel, or behind the requests that wait for it. A new map returns those requests, and so also those notes.
local Doubt = require "agent_manager.internal.cluster.doubt"
local Handover = require "agent_manager.internal.cluster.handover"
local Map = require "agent_manager.internal.cluster.map"
local Pace = require "agent_manager.internal.cluster.pace"
local Parcels = require "agent_manager.internal.cluster.parcels"
local Takeover = require "agent_manager.internal.cluster.takeover"
local shards = require "agent_manager.internal.cluster.shards"

---@class agent_manager.cluster.Gated
---@field [string] any the host's own fields
---@field version integer of the map that routed it
---@field shard? integer
---@field key? agent_manager.Key if it needs that agent
---@field shards? integer[] in place of `shard`
---@field keys? agent_manager.Key[] with `shards`; nil for every agent
---@field reading? integer of the stored map, which must have finished before it runs
---@field note? table what an expected agent is to get in its place
---@field behind? table<agent_manager.Key, true> the agents for which its note waits behind other requests

---Of the functions that take `done`, only `read_members`, `find_member` and `arrive` may call it before they return.
---@class agent_manager.cluster.GateHost
---@field after fun(seconds: number, action: fun())
---@field run fun(request: agent_manager.cluster.Gated) also answers it, unless it has a note
---@field acknowledge fun(request: agent_manager.cluster.Gated, missed_by?: agent_manager.Key[]) answers such a one
---@field run_note fun(note: table, key: agent_manager.Key)
---@field send_back fun(request: agent_manager.cluster.Gated)
---@field keys fun(): agent_manager.Key[] the ids that have an agent or a waiting request here
---@field stop agent_manager.cluster.Stop
---@field ask fun(node: string, done: fun(result: any, text?: string), question: "list"|"give", ...)
---@field store_map fun(text: string, done: fun()) unless the store has a newer one
---@field read_map fun(done: fun(text?: string))
---@field report fun(ready_at: integer, clean_at: integer) for its offer
---@field read_members fun(list: integer[], done: fun(keys: agent_manager.Key[]))
---@field find_member fun(key: agent_manager.Key, done: fun(member?: agent_manager.Id))
---@field arrive fun(key: agent_manager.Key, login?: table, member?: agent_manager.Id, done: fun())
---@field on_gain fun() it now serves more ids
---@field on_dropped fun() other hosts have taken over without it, so it must load nothing for what it has accepted
---@field passed_over fun(giver: string)

---@class agent_manager.cluster.Gate
---@field map agent_manager.cluster.Map
---@field host agent_manager.cluster.GateHost
---@field parcels agent_manager.cluster.Parcels
---@field handover agent_manager.cluster.Handover
---@field pace agent_manager.cluster.Pace
---@field doubt agent_manager.cluster.Doubt
---@field silences table<string, agent_manager.cluster.Silence> by run
---@field must_store_map boolean an earlier owner may not know that it has been replaced
---@field loading integer agents that have arrived, and do not serve yet
---@field clean_at table<string, integer> by run, from the hosts' offers
---@field takeover? agent_manager.cluster.Takeover
---@field is_serving boolean it is a host in its map
---@field waiting integer requests that are held
---@field private node string
---@field private run string
---@field private joined_at? integer
---@field private owned table<integer, true>
---@field private held agent_manager.cluster.Gated[] wait for the survey, a reading, or the end of a suspension
---@field private blocked table<integer, true> their shards
---@field private queues table<agent_manager.Key, agent_manager.cluster.Gated[]> what waits for an expected agent
---@field private fetches table<function, string> ends each "give" that this host has asked for; the run that was asked
---@field private is_suspended boolean
local Gate = {}
Gate.__index = Gate

---@param host agent_manager.cluster.GateHost
---@param node string
---@param run string
---@return agent_manager.cluster.Gate
function Gate.new(host, node, run)
	local self = setmetatable({
		host = host,
		node = node,
		run = run,
		map = Map.EMPTY,
		parcels = Parcels.new(host.stop),
		silences = {},
		must_store_map = true,
		loading = 0,
		clean_at = {},
		is_serving = false,
		waiting = 0,
		owned = {},
		held = {},
		blocked = {},
		queues = {},
		fetches = {},
		is_suspended = false,
	}, Gate)
	self.handover, self.pace, self.doubt = Handover.new(self), Pace.new(self), Doubt.new(self)
	return self
end

-- Questions

---@param key agent_manager.Key
---@return boolean
function Gate:owns(key)
	return self.owned[shards.of(key)] == true
end

---@private
---@param shard integer
---@return boolean
function Gate:must_hold(shard)
	local takeover = self.takeover
	return self.is_suspended
		or self.blocked[shard]
		or takeover and takeover.is_surveying and takeover.shards[shard]
		or false
end

---@param key agent_manager.Key
---@return boolean
function Gate:is_expected(key)
	return self.takeover ~= nil and self.takeover.expected[key] ~= nil
end

---@param key agent_manager.Key
---@return boolean may_load
function Gate:serves(key)
	return self:owns(key) and not self:must_hold(shards.of(key)) and not self:is_expected(key)
end

---@return boolean is_open whether every request that was routed by the present map would run at once
function Gate:is_open()
	return self.is_serving and not (self.takeover or self.is_suspended or self.doubt.is_active)
end

-- Requests

---@private
---@param request agent_manager.cluster.Gated has a note
function Gate:leave_notes(request)
	local is_wanted, keys = shards.set(request.shards), request.keys
	local contents = { notes = { { version = request.version, note = request.note } } }
	if not keys then
		keys = {}
		for key in pairs(self.takeover.expected) do
			keys[#keys + 1] = is_wanted[shards.of(key)] and key or nil
		end
	end
	for _, key in ipairs(keys) do
		if self.queues[key] then
			request.behind = request.behind or {}
			request.behind[key] = true
			table.insert(self.queues[key], request)
		elseif self:is_expected(key) then
			self.parcels:add(key, contents)
		end
	end
end

---@private
---@param request agent_manager.cluster.Gated
function Gate:accept(request)
	if request.note and self.takeover then
		self:leave_notes(request)
	end
	self.host.run(request)
	if request.note and not request.behind then
		self.host.acknowledge(request)
	end
end

---@param request agent_manager.cluster.Gated
function Gate:request(request)
	if request.version ~= self.map.version or not self.is_serving then
		return self.host.send_back(request)
	elseif self:is_open() then
		return self:accept(request)
	end
	request.reading = request.reading or self.doubt:need_reading()
	local list, must_hold = request.shards or { request.shard }, request.reading > self.doubt.finished
	for _, shard in ipairs(list) do
		must_hold = must_hold or self:must_hold(shard)
	end
	if must_hold then
		self.held[#self.held + 1], self.waiting = request, self.waiting + 1
		for _, shard in ipairs(list) do
			self.blocked[shard] = true
		end
	elseif request.key and self:is_expected(request.key) then
		self.waiting = self.waiting + 1
		self.queues[request.key] = self.queues[request.key] or {}
		table.insert(self.queues[request.key], request)
		self.takeover:hurry(request.key)
	else
		self:accept(request)
	end
end

---Judges each held request again.
function Gate:release()
	local held = self.held
	self.held, self.blocked, self.waiting = {}, {}, self.waiting - #held
	for _, request in ipairs(held) do
		self:request(request)
	end
end

---Removes waiting requests.
---@param matches fun(request: agent_manager.cluster.Gated): boolean
---@param only? agent_manager.Key if no request for another agent can match
---@return agent_manager.cluster.Gated[]
function Gate:take_out(matches, only)
	local found = {}
	local function filter(list)
		local kept = {}
		for _, item in ipairs(list) do
			table.insert(not item.behind and matches(item) and found or kept, item)
		end
		return kept
	end
	self.held = filter(self.held)
	for key, queue in pairs(only and { [only] = self.queues[only] } or self.queues) do
		self.queues[key] = filter(queue)
	end
	self.waiting = self.waiting - #found
	return found
end

---While the gate is suspended, it holds all requests.
---@param is_suspended boolean
function Gate:suspend(is_suspended)
	self.is_suspended = is_suspended
	self:release()
	self.host.on_gain()
end

-- Gaining shards

---@private
---@param gained table<integer, true>
---@param awaited? agent_manager.Key[]
function Gate:begin_takeover(gained, awaited)
	if self.takeover then
		self.takeover.is_cancelled = true
	end
	self.takeover = next(gained) and Takeover.new(self, gained) or nil
	if not self.takeover then
		return
	end
	local givers = {}
	for node, host in pairs(self.map.hosts) do
		givers[#givers + 1] = node ~= self.node and host.gave_at > (self.clean_at[host.run] or 0) and node or nil
	end
	table.sort(givers)
	self.takeover:survey(givers, awaited or {})
end

---From the takeover, when a giver's answer was lost. The waiting requests stay, so their ids stay expected.
function Gate:restart_takeover()
	local awaited = {}
	for key in pairs(self.queues) do
		awaited[#awaited + 1] = key
	end
	self:begin_takeover(assert(self.takeover).shards, awaited)
end

---@private
function Gate:end_takeover_if_done()
	local takeover = self.takeover
	if takeover and not (takeover.is_surveying or next(takeover.expected)) then
		self.takeover = nil
	end
end

---From the takeover.
function Gate:on_surveyed()
	self:release()
	self:end_takeover_if_done()
	self.host.on_gain()
end

---From the takeover. Gets an agent's parcel from a giver. The parcel is kept even if the shard has moved on meanwhile.
---@param giver string
---@param key agent_manager.Key
---@param done fun(has_come: boolean)
function Gate:fetch(giver, key, done)
	local function finish(contents, text)
		if self.fetches[finish] then
			self.fetches[finish] = nil
			self.parcels:add(key, contents or {})
			self.parcels:unpin(key)
			self:learn(text)
			done(contents ~= nil)
		end
	end
	self.parcels:pin(key)
	self.fetches[finish] = self.map.hosts[giver].run
	self.host.ask(giver, finish, "give", self.map.version, key)
end

---From the takeover.
---@param key agent_manager.Key
---@param member? agent_manager.Id its entry in the roster
function Gate:on_arrival(key, member)
	local contents, queue = self.parcels:remove(key), self.queues[key] or {}
	local is_delivered = false
	self.queues[key], self.loading = nil, self.loading + 1
	self.host.arrive(key, contents.login, member, function()
		self.loading = self.loading - 1
		if is_delivered and self.takeover and not self.takeover.is_surveying then
			self.takeover:fill_window()
		end
	end)
	for _, left in ipairs(contents.notes or {}) do
		self.host.run_note(left.note, key)
	end
	for _, request in ipairs(queue) do
		if request.behind then
			request.behind[key] = nil
			self.host.run_note(request.note, key)
		else
			self.waiting = self.waiting - 1
			self.host.run(request)
		end
		if request.behind and not next(request.behind) then
			self.host.acknowledge(request)
		end
	end
	is_delivered = true
	self:end_takeover_if_done()
end

-- Maps

---@private
function Gate:send_all_back()
	local is_answered = {}
	for _, request in
		ipairs(self:take_out(function()
			return true
		end))
	do
		self.host.send_back(request)
	end
	for _, queue in pairs(self.queues) do
		for _, request in ipairs(queue) do
			if not is_answered[request] then
				local keys = {}
				for key in pairs(request.behind) do
					keys[#keys + 1] = key
				end
				is_answered[request] = true
				self.host.acknowledge(request, keys)
			end
		end
	end
	self.queues, self.blocked = {}, {}
end

---A host that has left the map may never answer.
---@private
function Gate:end_lost_fetches()
	local is_in_map = {}
	for _, host in pairs(self.map.hosts) do
		is_in_map[host.run] = true
	end
	for finish, run in pairs(self.fetches) do
		if not is_in_map[run] then
			finish()
		end
	end
end

---@private
function Gate:apply_map()
	local listed, earlier = self.map.hosts[self.node], self.takeover
	local me = listed and listed.run == self.run and listed or nil
	local was_dropped = self.joined_at ~= nil and self.joined_at ~= (me and me.joined_at)
	local owned, kept, gained = shards.set(me and me.shards or {}), {}, {}
	for shard in pairs(owned) do
		kept[shard] = not was_dropped and self.owned[shard] or nil
		gained[shard] = not kept[shard] or earlier and earlier.shards[shard] or nil
	end
	self.owned, self.joined_at, self.is_serving = owned, me and me.joined_at, me ~= nil
	self:begin_takeover {}
	self:send_all_back()
	for _, key in ipairs(self.host.keys()) do
		if not kept[shards.of(key)] then
			self.parcels:mark(key)
		end
	end
	self.handover:on_new_map()
	self:end_lost_fetches()
	if was_dropped then
		self.host.on_dropped()
		for _, key in ipairs(self.parcels:keys()) do
			self.parcels:discard(key)
		end
	end
	self:begin_takeover(gained)
	self.pace:on_new_map(me and me.gave_at or 0)
end

---@param old agent_manager.cluster.Map
---@param new agent_manager.cluster.Map
---@return boolean
local function may_have_lost_host(old, new)
	for node, host in pairs(old.hosts) do
		if not (new.hosts[node] and new.hosts[node].joined_at == host.joined_at) then
			return true
		end
	end
	return new.version ~= old.version + 1
end

---@param text? string a map, which is ignored unless it is newer
function Gate:learn(text)
	local map = Map.newer(self.map, text)
	if map ~= self.map then
		self.must_store_map = self.must_store_map or may_have_lost_host(self.map, map)
		self.map = map
		self:apply_map()
	end
end

---Answers a router's sync.
---@param text string the router's map
function Gate:sync(text)
	local theirs = text == self.map.text and self.map or Map.parse(text) or Map.EMPTY
	self:learn(text)
	if theirs.version > 0 then
		self.pace:on_sync(theirs.version)
	end
end

return Gate
