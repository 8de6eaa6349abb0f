-- Keeps the operations on each agent in order, for scheduler.lua.
--
-- The operations on one agent form a chain in their order of arrival, and only the first is under way. That one goes
-- through steps: reading the record, reading the inbox, or writing a commit. Each kind of step has a queue.
--
-- A chain's key is a hash of the manager and the id. Agents with one hash share a chain, which only costs time.

---@class agent_store.Operation
---@field kind agent_store.Steps
---@field manager string
---@field id string
---@field agent? integer the key of its chain
---@field respond agent_store.Respond
---@field behind? agent_store.Operation the next one in the agent's chain
---@field write? agent_store.Commit what its write step sends
---@field is_sent? boolean a write has left, and may have been made
---@field is_in_doubt? boolean a write has failed
---@field is_over? boolean it has been answered, though it may still be in a queue
---@field most? integer after a failure, the largest batch that it may join
---@field [string] any the arguments of its kind

---What one kind of operation does at its beginning, and with the result of each step.
---@class agent_store.Steps
---@field begin fun(scheduler: agent_store.Scheduler, op: agent_store.Operation)
---@field on_record? fun(scheduler: agent_store.Scheduler, op: agent_store.Operation, record: agent_store.Record)
---@field on_inbox? fun(scheduler: agent_store.Scheduler, op: agent_store.Operation, inbox: table)
---@field on_written? fun(scheduler: agent_store.Scheduler, op: agent_store.Operation, conflict?: agent_store.Version)

local chains = {}

---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation
function chains.submit(scheduler, op)
	local last = scheduler.chains[op.agent]
	if not last then
		scheduler.chains[op.agent] = op
		return op.kind.begin(scheduler, op)
	end
	while last.behind do
		local next_op = assert(last.behind)
		-- In an outage, each attempt to load an agent would otherwise make its chain longer.
		if next_op.is_over or next_op.only_serves_caller and not next_op.respond "TEST" then
			last.behind = next_op.behind
			if not next_op.is_over then
				next_op.respond(false, "the caller has ended")
			end
		else
			last = next_op
		end
	end
	last.behind = op
end

---Answers an operation. If it was the first of its chain, the next one begins.
---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation
---@param ... any for `respond`
function chains.conclude(scheduler, op, ...)
	op.is_over = true
	if scheduler.chains[op.agent] == op then
		local next_op = op.behind
		while next_op and next_op.is_over do
			next_op = next_op.behind
		end
		scheduler.chains[op.agent] = next_op
		if next_op then
			next_op.kind.begin(scheduler, next_op)
		end
	end
	op.respond(...)
end

---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation
function chains.read_record(scheduler, op)
	scheduler.records:push(op)
	scheduler.host.wake "read"
end

---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation with `now` and `limit`
function chains.read_inbox(scheduler, op)
	scheduler.inboxes:push(op)
	scheduler.host.wake "read"
end

---@param scheduler agent_store.Scheduler
---@param op agent_store.Operation
---@param commit agent_store.Commit
function chains.write(scheduler, op, commit)
	op.write = commit
	scheduler.writes:push(op)
	scheduler.host.wake "write"
end

return chains
