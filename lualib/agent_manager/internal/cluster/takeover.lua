-- Brings a host the agents of the shards that it has gained. It has no clock or services of its own.
--
-- First comes the survey: the host asks each *giver*, a host that may still have agents to hand over, which ids of
-- those shards it has. These ids are *expected*, and all other ids can be served at once. Then the host takes the
-- expected ids, a few at a time, and at once if a request waits for one. To take an id is to wait until the giver's
-- agent has stopped, and to get its parcel. So a slow agent delays only its own requests.
--
-- An earlier owner that the survey has not reached must find the new map in the store: see doubt.lua.
--
-- A takeover belongs to one map. With the next map a new one begins, and finds again whatever this one has left.
local Fifo = require "agent_manager.internal.fifo"
local shards = require "agent_manager.internal.cluster.shards"

-- While this many ids are being taken or loaded, another is taken only if a request waits for it.
local WINDOW = 32
-- Seconds after which an agent that has not stopped leaves the window.
local SLOW_STOP = 0.25
-- Seconds. A giver that cannot be reached for this long is passed over. The store keeps its agents from writing.
local GIVER_TIMEOUT = 5
local BETWEEN_ATTEMPTS = 0.1

---@class agent_manager.cluster.Expected
---@field givers string[] the nodes that it has yet to be taken from
---@field has_begun? boolean

---The wait for a giver's list. It outlasts a takeover, because each step of a drain begins a new one.
---@class agent_manager.cluster.Silence
---@field on_timeout fun()
---@field was_broken? boolean the giver has answered, but not with its list

---@class agent_manager.cluster.Takeover
---@field shards table<integer, true>
---@field is_surveying boolean
---@field expected table<agent_manager.Key, agent_manager.cluster.Expected>
---@field is_cancelled? boolean
---@field private gate agent_manager.cluster.Gate
---@field private host agent_manager.cluster.GateHost
---@field private queue agent_manager.Fifo of keys
---@field private taking integer ids in the window that have not arrived
---@field private is_filling? boolean
local Takeover = {}
Takeover.__index = Takeover

---@param gate agent_manager.cluster.Gate
---@param gained table<integer, true>
---@return agent_manager.cluster.Takeover
function Takeover.new(gate, gained)
	local self = { gate = gate, host = gate.host, shards = gained, is_surveying = true, expected = {} }
	self.queue, self.taking = Fifo.new(), 0
	return setmetatable(self, Takeover)
end

---@private
---@param step function
---@return function step which does nothing once the takeover is cancelled
function Takeover:unless_cancelled(step)
	return function(...)
		if not self.is_cancelled then
			step(...)
		end
	end
end

-- The survey

---@private
---@param keys agent_manager.Key[]
---@param giver? string
function Takeover:expect(keys, giver)
	for _, key in ipairs(keys) do
		if not self.expected[key] and self.shards[shards.of(key)] then
			self.expected[key] = { givers = {} }
			self.queue:push(key)
		end
		if giver then
			table.insert(self.expected[key].givers, giver)
		end
	end
end

---@private
---@param run string of the giver
---@param on_timeout fun() takes the place of any earlier one
---@return agent_manager.cluster.Silence
function Takeover:time_silence(run, on_timeout)
	local silences = self.gate.silences
	local silence, is_timed = silences[run] or {}, silences[run] ~= nil
	silences[run], silence.on_timeout = silence, on_timeout
	local function on_timer()
		if silences[run] == silence and silence.was_broken then
			silence.was_broken = nil
			self.host.after(GIVER_TIMEOUT, on_timer)
		elseif silences[run] == silence then
			silences[run] = nil
			silence.on_timeout()
		end
	end
	if not is_timed then
		self.host.after(GIVER_TIMEOUT, on_timer)
	end
	return silence
end

---@private
---@param giver string
---@param done fun()
function Takeover:survey_one(giver, done)
	local run, is_over = self.gate.map.hosts[giver].run, false
	local finish = self:unless_cancelled(function(keys)
		if not is_over then
			is_over, self.gate.silences[run] = true, nil
			self:expect(keys or {}, giver)
			if not keys then
				self.gate.must_store_map = true
				self.host.passed_over(giver)
			end
			done()
		end
	end)
	local silence = self:time_silence(run, finish)
	local function ask()
		if is_over or self.is_cancelled then
			return
		end
		self.host.ask(giver, function(keys, text)
			silence.was_broken = silence.was_broken or (keys or text) ~= nil
			self.gate:learn(text)
			if keys then
				finish(keys)
			else
				self.host.after(BETWEEN_ATTEMPTS, ask)
			end
		end, "list", self.gate.map.text, shards.list(self.shards))
	end
	ask()
end

---The rosters are read last, because a giver lists every id whose entry it may still change.
---@param givers string[]
---@param awaited agent_manager.Key[] ids for which requests wait already
function Takeover:survey(givers, awaited)
	local left = #givers + 1
	local finish = self:unless_cancelled(function(members)
		self:expect(self.gate.parcels:keys())
		self:expect(members)
		self:expect(awaited)
		self.is_surveying = false
		for _, key in ipairs(awaited) do
			self:hurry(key)
		end
		self.gate:on_surveyed()
		self:fill_window()
	end)
	local read_members = self:unless_cancelled(function()
		self.gate.must_store_map = false
		self.host.read_members(shards.list(self.shards), finish)
	end)
	local function on_surveyed()
		left = left - 1
		if left == 0 and self.gate.must_store_map then
			self.host.store_map(self.gate.map.text, read_members)
		elseif left == 0 then
			read_members()
		end
	end
	for _, giver in ipairs(givers) do
		self:survey_one(giver, on_surveyed)
	end
	on_surveyed()
end

-- Taking

---@private
---@param key agent_manager.Key
---@param done fun() is called when it has arrived
function Takeover:take(key, done)
	local expected = self.expected[key]
	local giver = table.remove(expected.givers)
	expected.has_begun = true
	if giver then
		return self.gate:fetch(
			giver,
			key,
			self:unless_cancelled(function(has_come)
				if has_come then
					self:take(key, done)
				else
					self.host.after(
						BETWEEN_ATTEMPTS,
						self:unless_cancelled(function()
							self.gate:restart_takeover()
						end)
					)
				end
			end)
		)
	end
	local arrive = self:unless_cancelled(function(member)
		self.expected[key] = nil
		self.gate:on_arrival(key, member)
		done()
	end)
	self.gate.parcels:prepare(
		key,
		self:unless_cancelled(function()
			self.host.find_member(key, arrive)
		end)
	)
end

---Also from the gate, when an agent has loaded.
function Takeover:fill_window()
	if self.is_filling then
		return
	end
	self.is_filling = true
	while self.taking + self.gate.loading < WINDOW and self.queue.count > 0 and not self.is_cancelled do
		local key = self.queue:shift()
		if self.expected[key] and not self.expected[key].has_begun then
			local is_counted = true
			local function leave_window()
				self.taking, is_counted = self.taking - (is_counted and 1 or 0), false
				self:fill_window()
			end
			self.taking = self.taking + 1
			self.host.after(SLOW_STOP, leave_window)
			self:take(key, leave_window)
		end
	end
	self.is_filling = false
end

local function ignore() end

---@param key agent_manager.Key is expected, and a request waits for it
function Takeover:hurry(key)
	if not self.expected[key].has_begun then
		self:take(key, ignore)
	end
end

return Takeover
