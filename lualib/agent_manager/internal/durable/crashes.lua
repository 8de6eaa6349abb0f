-- Finds the post or reminder whose command crashes the whole process, which would otherwise run again at every start.
--
-- Only the store can count such tries, and an ordinary delivery must not pay for a write. So each crash adds a step:
--
--   1  The item runs as any other.
--   2  It has waited since before this start, so the delivery first stores a note. The delivery's end deletes the note.
--   3  The note of an earlier start is still there. Now the note counts each item's try before that item runs.
--   4  An item with a counted crash is a suspect. It first waits a few seconds, to see that the node lives without it.
--      Then the node runs its suspects one at a time. So none is blamed for a crash loop, or for another's crash.
--
-- The note is a reminder that is due before all others. So each read of the inbox has it, and `erase` deletes it.
local jobs = require "agent_manager.internal.jobs"
local once_stored = require "agent_manager.internal.durable.once_stored"
local replies = require "agent_manager.internal.durable.replies"
local skynet = require "skynet"

local REGISTRY = ".agent_registry"
local UNCOUNTED_TRIES = 2

local transactions = assert(jobs.durable)

---The note of one delivery.
---@class agent_manager.CrashNote
---@field private name string of its reminder
---@field private start integer when the manager began, which tells one start from another
---@field private is_stored? boolean
---@field private counts? table<string, { tries: integer, start: integer }> by label, from step 3 on
local Note = {}
Note.__index = Note

---@param name string
---@param start integer
---@param body? string of the note that the store holds
---@return agent_manager.CrashNote
function Note.new(name, start, body)
	local self = setmetatable({ name = name, start = start, is_stored = body ~= nil }, Note)
	if body then
		local is_whole, _, its_start, counts = pcall(skynet.unpack, body)
		self.counts = is_whole and type(counts) == "table" and counts or its_start ~= start and {} or nil
	end
	return self
end

---@private
---@param reminder agent_store.Reminder|false
---@return agent_manager.Failure?
function Note:write(reminder)
	return (transactions.run(nil, function()
		transactions.change = { reminders = { [self.name] = reminder } }
	end))
end

---Returns once the note is stored.
---@private
---@return agent_manager.Failure?
function Note:store()
	self.is_stored = true
	local body = skynet.packstring(jobs.id, self.start, self.counts)
	return (once_stored(self:write { name = self.name, due = 0, body = body }))
end

---@param label string
---@return integer tries that have ended with a crash, as far as they have been counted
function Note:crashes_of(label)
	local count = self.counts and self.counts[label]
	return count and count.tries - (count.start == self.start and 1 or 0) or 0
end

---@param label string
---@return boolean
function Note:is_suspect(label)
	return self:crashes_of(label) > UNCOUNTED_TRIES
end

local trial = setmetatable({}, {
	__close = function()
		skynet.send(REGISTRY, "lua", "end_trial")
	end,
})

---Has `run(item)` try an item, once the store knows of that try.
---@param label string
---@param run fun(item: agent_manager.InboxItem): agent_manager.Failure?
---@param item agent_manager.InboxItem
---@return agent_manager.Failure?
function Note:try(label, run, item)
	local counts, crashes = self.counts, self:crashes_of(label)
	if not counts then
		return not self.is_stored and self:store() or run(item)
	end
	local is_alone <close> = counts[label] and trial
	if is_alone and not pcall(skynet.timedcall, jobs.wait_timeout * 100, REGISTRY, "lua", "begin_trial") then
		return { code = "timeout", message = replies.describe "it waited too long for its turn to try a post" }
	end
	counts[label] = { tries = math.max(crashes, UNCOUNTED_TRIES) + 1, start = self.start }
	local failure = self:store() or run(item)
	counts[label] = nil
	return is_alone and once_stored(failure) or failure
end

---Deletes the note, unless it has counts for items that the next delivery will run.
---@param has_more boolean
---@return agent_manager.Failure?
function Note:finish(has_more)
	if has_more and next(self.counts or {}) then
		return self:store()
	end
	return self.is_stored and once_stored(self:write(false)) or nil
end

return Note
