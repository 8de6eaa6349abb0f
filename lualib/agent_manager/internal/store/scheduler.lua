-- Orders, batches and settles the operations on a store. It has no clock, timer or service of its own.
--
-- chains.lua keeps each agent's operations in order, and operations.lua says which steps they take. Here two lanes,
-- each with its own connection, take batches from the queues of steps. So reads never wait for other agents' writes.
-- Most commits need no operation of their own: see groups.lua.
local Fifo = require "agent_manager.internal.fifo"
local announce = require "agent_manager.internal.store.notices"
local chains = require "agent_manager.internal.store.chains"
local commits = require "agent_manager.internal.commits"
local groups = require "agent_manager.internal.store.groups"
local operations = require "agent_manager.internal.store.operations"

local COMMIT, ERASE, INBOX, LOAD = operations.COMMIT, operations.ERASE, operations.INBOX, operations.LOAD
local conclude = chains.conclude

-- In a batch. Agents that wait for one large batch would all run at once after it, while the database is idle.
local MOST_WRITES, MOST_READS = 512, 128
local MOST_BYTES = 4 << 20 -- in a batch of writes, unless it is one commit
-- The first failure may only mean that the connection was old.
local FAILURES_OF_A_QUERY = 2

local NONE = {}

---@alias agent_store.Lane "read"|"write"

---As skynet.response gives: respond(true, ...), respond(false, cause), and respond "TEST" for whether the caller lives.
---@alias agent_store.Respond fun(ok: boolean|"TEST", ...): boolean?

---@class agent_store.Host none of its functions may block
---@field wake fun(lane: agent_store.Lane) the lane has work
---@field notify fun(manager: string, notice: "stored_posts"|"stored_reminder", ...)
---@field confirm fun(list: agent_store.CommitList) answers "stored" to each request, and clears the list
---@field responder fun(sender: integer, session: integer, since?: integer): agent_store.Respond
---@field now fun(): integer Unix time in microseconds
---@field new_writer fun(): integer

---@class agent_store.Scheduler
---@field host agent_store.Host
---@field chains table<integer, any> by their keys: each agent's first operation, or the group that has its commit
---@field group? agent_store.Group the newest in the queue of writes
---@field records agent_manager.Fifo
---@field inboxes agent_manager.Fifo
---@field writes agent_manager.Fifo
---@field queries table<agent_store.Lane, agent_manager.Fifo>
---@field turns table<agent_store.Lane, integer> which of its jobs each lane tried last
---@field stored agent_store.Commit[] those whose posts and reminders are not yet announced
local Scheduler = {}
Scheduler.__index = Scheduler

---@param host agent_store.Host
---@return agent_store.Scheduler
function Scheduler.new(host)
	local self = { host = host, chains = {}, records = Fifo.new(), inboxes = Fifo.new(), writes = Fifo.new() }
	self.queries, self.turns, self.stored = { read = Fifo.new(), write = Fifo.new() }, { read = 0, write = 0 }, {}
	return setmetatable(self, Scheduler)
end

-- Operations on an agent

---@param self agent_store.Scheduler
---@param op agent_store.Operation
local function submit(self, op)
	op.agent = commits.hash_agent(op.manager, op.id)
	groups.take_out(self, op.agent)
	chains.submit(self, op)
end

---Answers "stored"; "cancelled", the version to go on from, and the cause if the commit was too large for the store; or
---"stale" and whether it may have been stored.
---@param commit agent_store.Commit
---@param respond agent_store.Respond
---@param sender? integer for `cancel`
function Scheduler:commit(commit, respond, sender)
	submit(self, operations.new_commit(commit, respond, sender))
end

---The same for a packed commit. It is answered through the host.
---@param commit agent_store.PackedCommit
---@param sender integer
---@param session integer
function Scheduler:commit_packed(commit, sender, session)
	if self.chains[commits.hash_agent_of(commit)] then
		self:commit(commits.unpack(commit), self.host.responder(sender, session), sender)
	elseif not (self.group and self.group.list:add(commit, sender, session)) then
		-- In this order, so that after an error no commit joins a group that will never be written.
		local group = groups.new(self, MOST_WRITES, MOST_BYTES)
		self.writes:push(group)
		self.host.wake "write"
		self.group = group
		assert(group.list:add(commit, sender, session))
	end
end

---A short cut for a "lua" message that is a packed commit, and that can join the newest group.
---@param payload lightuserdata
---@param size integer
---@param sender integer
---@param session integer
---@return boolean is_taken
function Scheduler:take_message(payload, size, sender, session)
	local group = self.group
	return group ~= nil and group.list:add_message(payload, size, sender, session)
end

---Has the sender's waiting commit settled without trying it again. It may still turn out to be stored.
---@param manager string
---@param id string
---@param sender? integer
function Scheduler:cancel(manager, id, sender)
	local agent = commits.hash_agent(manager, id)
	groups.take_out(self, agent)
	local op = self.chains[agent]
	while op and (op.kind ~= COMMIT or op.sender ~= sender or op.is_over or op.id ~= id or op.manager ~= manager) do
		op = op.behind
	end
	if op and op.is_sent then
		op.is_cancelled = true
	elseif op then
		conclude(self, op, true, "cancelled", op.commit.expected)
	end
end

---Answers the record, and whether a post or a due reminder waits.
---@param manager string
---@param id string
---@param claimant? integer a writer, under which the version is raised first, so that no older copy can commit
---@param respond agent_store.Respond
function Scheduler:load(manager, id, claimant, respond)
	local op = { kind = LOAD, manager = manager, id = id, respond = respond, claimant = claimant }
	op.only_serves_caller = true
	submit(self, op)
end

---@param manager string
---@param id string
---@param now integer
---@param limit integer
---@param respond agent_store.Respond
function Scheduler:inbox(manager, id, now, limit, respond)
	local op = { kind = INBOX, manager = manager, id = id, respond = respond, now = now, limit = limit }
	op.only_serves_caller = true
	submit(self, op)
end

---@param manager string
---@param id string
---@param respond agent_store.Respond
function Scheduler:erase(manager, id, respond)
	submit(self, { kind = ERASE, manager = manager, id = id, respond = respond })
end

-- Queries

---Answers what a method of the lane's connection returns. Unlike the operations above, it fails in an outage.
---@param lane agent_store.Lane
---@param respond agent_store.Respond
---@param method string
---@param ... any
function Scheduler:query(lane, respond, method, ...)
	self.queries[lane]:push { respond = respond, method = method, arguments = table.pack(...), failures = 0 }
	self.host.wake(lane)
end

---@param manager string
---@param id string
---@param key string
---@param respond agent_store.Respond
function Scheduler:retry(manager, id, key, respond)
	self:query("write", function(...)
		self.host.notify(manager, "stored_posts", { id }) -- also after a failure, which may have been a lost answer
		return respond(...)
	end, "retry", manager, id, key)
end

---@param queue agent_manager.Fifo
---@param failure agent_store.Error
local function fail_queries(queue, failure)
	for place = 1, queue.count do
		queue:at(place).failures = queue:at(place).failures + 1
	end
	while queue.count > 0 and queue:first().failures >= FAILURES_OF_A_QUERY do
		queue:shift().respond(false, failure.message)
	end
end

-- Batches

---@param commit agent_store.Commit
---@return integer bytes roughly
local function size_of(commit)
	local size = 0
	for key, value in next, commit.fields or NONE do
		size = size + #key + (value and #value or 0)
	end
	if commit.posts or commit.reminders then
		for _, post in ipairs(commit.posts or NONE) do
			size = size + #post.body
		end
		for _, reminder in pairs(commit.reminders or NONE) do
			size = size + (reminder and #reminder.body or 0)
		end
	end
	return size
end

---@param op any an operation, or a group
---@return integer commits or other steps
---@return integer bytes to write
local function load_of(op)
	if op.list then
		return op.list:size()
	end
	return 1, op.write and size_of(op.write) or 0
end

---@param self agent_store.Scheduler
---@param queue agent_manager.Fifo
---@return any op
local function shift(self, queue)
	local op = queue:shift()
	self.group = self.group ~= op and self.group or nil
	return op
end

---@param self agent_store.Scheduler
---@param queue agent_manager.Fifo
---@param most integer
---@return any[] batch of operations, and for writes also of groups
local function take_batch(self, queue, most)
	local batch, count, bytes, is_writing = {}, 0, 0, queue == self.writes
	while queue.count > 0 and count < most do
		local op = queue:first()
		local own_count, own_bytes = load_of(op)
		if op.is_over then
			queue:shift()
		elseif own_count == 0 then
			shift(self, queue).list:clear()
		elseif is_writing and op.is_cancelled and op.write == op.commit then
			chains.read_record(self, queue:shift())
		else
			most, count = op.most and math.min(most, op.most) or most, count + own_count
			bytes = bytes + (is_writing and own_bytes or 0)
			if batch[1] and (count > most or bytes > MOST_BYTES) then
				break
			end
			batch[#batch + 1] = shift(self, queue)
		end
	end
	return batch
end

---One operation may be the cause of the failure. So each goes to the back of the queue, to be tried in a batch of half
---the size: in the end the cause fails alone.
---@param self agent_store.Scheduler
---@param queue agent_manager.Fifo
---@param batch agent_store.Operation[]
local function put_back(self, queue, batch)
	for _, op in ipairs(batch) do
		-- A failed write is settled even if its caller has ended. Otherwise it could arrive late, and stop the next copy.
		if queue ~= self.writes and op.only_serves_caller and not op.respond "TEST" then
			conclude(self, op, false, "the caller has ended")
		else
			op.most, op.is_in_doubt = (#batch + 1) // 2, op.is_sent
			queue:push(op)
		end
	end
end

---@param batch agent_store.Operation[]
---@return { manager: string, id: string }[]
local function agents_of(batch)
	local agents = {}
	for i, op in ipairs(batch) do
		agents[i] = { manager = op.manager, id = op.id }
	end
	return agents
end

-- The jobs of the lanes. Each returns nothing if it has no work, and otherwise what `pcall` says of its connection.

---@alias agent_store.Job fun(self: agent_store.Scheduler, connection: table, lane: agent_store.Lane): boolean?, any

---Marks the operations and groups of a batch as sent, and returns their commits.
---@param batch any[]
---@param takes_packed? boolean
---@return (agent_store.Commit|agent_store.CommitSeries)[]
local function mark_as_sent(batch, takes_packed)
	local writes = {}
	for _, op in ipairs(batch) do
		if op.list then
			groups.send(op, writes, takes_packed)
		else
			op.is_sent, writes[#writes + 1] = true, op.write
		end
	end
	return writes
end

---@param self agent_store.Scheduler
---@param batch any[]
---@return agent_store.Operation[] ops in which each group is replaced by the operations of its commits
local function split_groups(self, batch)
	local ops = {}
	for _, op in ipairs(batch) do
		if op.list then
			groups.split(self, op, ops)
		else
			ops[#ops + 1] = op
		end
	end
	return ops
end

---@type agent_store.Job
local function write_commits(self, connection)
	local batch = take_batch(self, self.writes, MOST_WRITES)
	local writes = mark_as_sent(batch, connection.takes_packed)
	if not writes[1] then
		return nil
	end
	local ok, conflicts = pcall(connection.commit, connection, writes)
	if not ok then
		batch = split_groups(self, batch)
		if #batch == 1 and type(conflicts) == "table" and conflicts.code == "too_large" then
			batch[1].is_cancelled, batch[1].refusal = true, conflicts.message -- each repeat would hold up other agents
		end
		put_back(self, self.writes, batch)
		return false, conflicts
	end
	local before = 0
	for _, op in ipairs(batch) do
		local count = op.list and op.list:size() or 1
		if op.list then
			groups.on_written(self, op, conflicts, before)
		else
			op.kind.on_written(self, op, conflicts[before + 1])
		end
		before = before + count
	end
	return true
end

---@type agent_store.Job
local function read_records(self, connection)
	local batch = take_batch(self, self.records, MOST_READS)
	if not batch[1] then
		return nil
	end
	local ok, records = pcall(connection.load, connection, agents_of(batch))
	if not ok then
		if #batch == 1 and batch[1].kind == LOAD and type(records) == "table" and records.code == "refused" then
			conclude(self, batch[1], false, records.message) -- such as a damaged record, which no wait will mend
		else
			put_back(self, self.records, batch)
		end
		return false, records
	end
	for i, op in ipairs(batch) do
		op.kind.on_record(self, op, records[i])
	end
	return true
end

---A batch is read with the latest time and the largest limit of its operations. This takes the excess away.
---@param inbox { posts: agent_store.Post[], reminders: agent_store.Reminder[] }
---@param op agent_store.Operation
local function trim(inbox, op)
	for i = #inbox.posts, op.limit + 1, -1 do
		inbox.posts[i] = nil
	end
	for i = #inbox.reminders, 1, -1 do
		if i > op.limit or inbox.reminders[i].due > op.now then
			inbox.reminders[i] = nil
		end
	end
end

---@type agent_store.Job
local function read_inboxes(self, connection)
	local batch, now, limit = take_batch(self, self.inboxes, MOST_READS), 0, 0
	if not batch[1] then
		return nil
	end
	for _, op in ipairs(batch) do
		now, limit = math.max(now, op.now), math.max(limit, op.limit)
	end
	local ok, inboxes = pcall(connection.inboxes, connection, agents_of(batch), now, limit)
	if not ok then
		put_back(self, self.inboxes, batch)
		return false, inboxes
	end
	for i, op in ipairs(batch) do
		trim(inboxes[i], op)
		op.kind.on_inbox(self, op, inboxes[i])
	end
	return true
end

---@type agent_store.Job
local function run_query(self, connection, lane)
	local query = self.queries[lane]:first()
	if not query then
		return nil
	end
	local ok, result = pcall(connection[query.method], connection, table.unpack(query.arguments, 1, query.arguments.n))
	if ok then
		self.queries[lane]:shift().respond(true, result)
	end
	return ok, result
end

local JOBS = { read = { read_records, read_inboxes, run_query }, write = { write_commits, run_query } }

---Makes one call of the connection, which may block. Each lane may have one `work` under way.
---@param lane agent_store.Lane
---@param connection agent_store.Connection
---@return boolean had_work if false, the lane can sleep until `wake`
---@return agent_store.Error? failure
function Scheduler:work(lane, connection)
	local jobs, ok, result = JOBS[lane], nil, nil
	for _ = 1, #jobs do
		self.turns[lane] = self.turns[lane] % #jobs + 1
		ok, result = jobs[self.turns[lane]](self, connection, lane)
		if ok ~= nil then
			break
		end
	end
	if self.stored[1] then
		local stored = self.stored
		self.stored = {}
		announce(stored, self.host.notify)
	end
	if ok == false then
		local is_coded = type(result) == "table" and result.code
		local failure = is_coded and result or { code = "unavailable", message = tostring(result) }
		fail_queries(self.queries[lane], failure)
		return true, failure
	end
	return ok == true
end

return Scheduler
