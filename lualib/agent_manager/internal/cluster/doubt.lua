-- Keeps a host that may have lost its shards from answering for them. It has no clock or services of its own.
--
-- A host is *in doubt* while its lease is not certain. Perhaps etcd is down, and the host must go on serving. Or it is
-- cut off from etcd and from the other hosts, and they have taken over. The store tells which: a host stores its map
-- there before it serves a shard whose earlier owner it has not heard from. So a host in doubt reads that map after a
-- request has come, and before the request runs. One *reading* serves all the requests that came before it began.

-- Seconds between readings that no request waits for.
local BETWEEN_POLLS = 0.25

---@class agent_manager.cluster.Doubt
---@field is_active boolean
---@field finished integer the number of the latest reading that has ended, or is no longer needed
---@field private gate agent_manager.cluster.Gate
---@field private begun integer
---@field private wanted integer
---@field private waiters { reading: integer, done: fun() }[]
---@field private is_reading boolean
---@field private is_polling boolean
local Doubt = {}
Doubt.__index = Doubt

---@param gate agent_manager.cluster.Gate
---@return agent_manager.cluster.Doubt
function Doubt.new(gate)
	local self = { gate = gate, is_active = false, finished = 0, begun = 0, wanted = 0, waiters = {} }
	self.is_reading, self.is_polling = false, false
	return setmetatable(self, Doubt)
end

---@private
---@param reading integer
function Doubt:finish(reading)
	local waiters = self.waiters
	self.finished, self.waiters = math.max(self.finished, reading), {}
	self.gate:release()
	for _, waiter in ipairs(waiters) do
		if waiter.reading <= self.finished then
			waiter.done()
		else
			table.insert(self.waiters, waiter)
		end
	end
end

---@private
function Doubt:read_if_wanted()
	if self.is_reading or self.wanted <= self.finished then
		return
	end
	local reading = self.wanted
	self.is_reading, self.begun = true, reading
	self.gate.host.read_map(function(text)
		self.gate:learn(text)
		self:finish(reading)
		self.is_reading = false
		self:read_if_wanted()
	end)
end

---@return integer reading which must have finished before something that has come now may run
function Doubt:need_reading()
	if not self.is_active then
		return 0
	end
	local reading = math.max(self.begun, self.finished) + 1
	self.wanted = reading
	self:read_if_wanted()
	return reading
end

---@param done fun() is called once the host has the map by which it is to be judged now, which may be at once
function Doubt:confirm(done)
	if self.is_active then
		table.insert(self.waiters, { reading = self:need_reading(), done = done })
	else
		done()
	end
end

---@private
function Doubt:poll()
	self.is_polling = self:need_reading() > 0
	if self.is_polling then
		self.gate.host.after(BETWEEN_POLLS, function()
			self:poll()
		end)
	end
end

---@param is_active boolean false only if the host has the newest map in etcd
function Doubt:set(is_active)
	local was_active = self.is_active
	self.is_active = is_active
	if is_active and not self.is_polling then
		self:poll()
	elseif was_active and not is_active then
		self:finish(self.wanted)
	end
end

return Doubt
