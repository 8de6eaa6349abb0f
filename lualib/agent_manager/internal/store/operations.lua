-- The steps of each kind of operation on an agent, for scheduler.lua.
--
-- After a failed write, a commit is in doubt: it may be stored, or even be stored later. Every write is conditional on
-- a version, and no version ever returns, so the same commit can safely be sent again. A repeat that meets its own
-- version was stored before. To be sure that a commit in doubt is never stored, an empty commit, the fence, takes the
-- version that it expects.
local chains = require "agent_manager.internal.store.chains"

local conclude, read_inbox, read_record, write = chains.conclude, chains.read_inbox, chains.read_record, chains.write

---@param a agent_store.Version
---@param b agent_store.Version
---@return boolean
local function is_same(a, b)
	return a.number == b.number and a.writer == b.writer
end

---A commit that only raises the version.
---@param op agent_store.Operation
---@param record agent_store.Record
---@param writer integer
---@return agent_store.Commit
local function empty_commit(op, record, writer)
	return {
		manager = op.manager,
		id = op.id,
		expected = record.version,
		version = { number = record.version.number + 1, writer = writer },
		schema = record.schema,
		clock = record.clock,
	}
end

-- Commits

---An agent sets a large post aside without its body, for which it may not have the memory.
---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation
local function write_with_bodies(scheduler, op)
	for _, post in ipairs(op.commit.failed) do
		if not post.body then
			return scheduler:query("read", function(ok, body)
				if not op.is_over then
					post.body = ok and (body or "") or nil -- if another writer has deleted it, this commit is stale
					write_with_bodies(scheduler, op)
				end
			end, "body", op.manager, op.id, post.key, post.reminder)
		end
	end
	write(scheduler, op, op.commit)
end

---@type agent_store.Steps
local COMMIT = {
	begin = function(scheduler, op)
		if op.commit.failed then
			return write_with_bodies(scheduler, op)
		end
		write(scheduler, op, op.commit)
	end,
}

---@param commit agent_store.Commit
---@param respond agent_store.Respond
---@param sender? integer
---@return agent_store.Operation
local function new_commit(commit, respond, sender)
	return {
		kind = COMMIT,
		manager = commit.manager,
		id = commit.id,
		respond = respond,
		commit = commit,
		sender = sender,
	}
end

---@param scheduler agent_store.Scheduler
---@param commit agent_store.Commit
local function note_stored(scheduler, commit)
	if commit.posts or commit.reminders then
		table.insert(scheduler.stored, commit)
	end
end

---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation
---@param stored agent_store.Version
local function settle(scheduler, op, stored)
	if is_same(stored, op.commit.version) then
		note_stored(scheduler, op.commit)
		conclude(scheduler, op, true, "stored")
	elseif is_same(stored, op.write.version) then
		conclude(scheduler, op, true, "cancelled", stored, op.refusal)
	else
		if op.is_in_doubt then -- the other writer may have begun from this very commit
			note_stored(scheduler, op.commit)
		end
		conclude(scheduler, op, true, "stale", op.is_in_doubt == true)
	end
end

function COMMIT.on_written(scheduler, op, conflict)
	settle(scheduler, op, conflict or op.write.version)
end

-- The fence must keep the stored schema and clock, so a cancelled commit reads the record first.
function COMMIT.on_record(scheduler, op, record)
	if is_same(record.version, op.commit.expected) then
		write(scheduler, op, empty_commit(op, record, scheduler.host.new_writer()))
	else
		settle(scheduler, op, record.version)
	end
end

-- Loads

---@type agent_store.Steps
local LOAD = { begin = read_record }

---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation
local function look_for_posts(scheduler, op)
	op.now, op.limit = scheduler.host.now() // 1000, 1
	read_inbox(scheduler, op)
end

function LOAD.on_record(scheduler, op, record)
	op.record = record
	if op.claimant then
		write(scheduler, op, empty_commit(op, record, op.claimant))
	else
		look_for_posts(scheduler, op)
	end
end

function LOAD.on_written(scheduler, op, conflict)
	if conflict and not is_same(conflict, op.write.version) then
		return read_record(scheduler, op)
	end
	op.record.version = op.write.version
	look_for_posts(scheduler, op)
end

function LOAD.on_inbox(scheduler, op, inbox)
	conclude(scheduler, op, true, op.record, (inbox.posts[1] or inbox.reminders[1]) ~= nil)
end

-- Inboxes

---@type agent_store.Steps
local INBOX = { begin = read_inbox }

function INBOX.on_inbox(scheduler, op, inbox)
	conclude(scheduler, op, true, inbox)
end

-- Erasing

---@type agent_store.Steps
local ERASE = { begin = read_record }

-- An empty record stays. If the version went back to 0, a first commit that arrives late would be stored again.
function ERASE.on_record(scheduler, op, record)
	local commit = empty_commit(op, record, scheduler.host.new_writer())
	commit.erases, commit.schema = true, 0
	write(scheduler, op, commit)
end

function ERASE.on_written(scheduler, op, conflict)
	if conflict and not is_same(conflict, op.write.version) then
		return read_record(scheduler, op)
	end
	conclude(scheduler, op, true)
end

return { COMMIT = COMMIT, ERASE = ERASE, INBOX = INBOX, LOAD = LOAD, new_commit = new_commit }
