-- The store in an SQLite file. types.d.lua describes the methods.
--
-- Each method sends one script to the file's thread. A commit begins with a step that writes the version and the
-- fields (lualib-src/sqlite/agent_commit.c). It gives a row only for a conflict, and the commit's other writes run only
-- if it gave none. So a whole batch needs one trip to the thread, and one sync.
--
-- Tables with large values keep their row ids. Without them, SQLite would read a whole value to compare its key.
local SQLite = require "agent_manager.internal.sqlite"
local commits = require "agent_manager.internal.commits"
local largest_body = require "agent_manager.internal.store.largest_body"

local FORMAT = 1
local DUMP_PAGE = 100

local SETTINGS = {
	"PRAGMA journal_mode = WAL",
	require("skynet").getenv "skynet_test" and "PRAGMA synchronous = OFF" or "PRAGMA synchronous = FULL",
	"PRAGMA fullfsync = ON", -- on macOS, fsync alone does not reach the disk
	"PRAGMA journal_size_limit = 67108864",
}

local SCHEMA = {
	"CREATE TABLE IF NOT EXISTS agent_settings (name BLOB PRIMARY KEY, value BLOB NOT NULL)",
	[[CREATE TABLE IF NOT EXISTS agent_records (manager BLOB, id BLOB, number INTEGER NOT NULL, writer INTEGER NOT NULL,
		schema INTEGER NOT NULL, clock INTEGER NOT NULL, PRIMARY KEY (manager, id)) WITHOUT ROWID]],
	[[CREATE TABLE IF NOT EXISTS agent_fields (manager BLOB NOT NULL, id BLOB NOT NULL, key BLOB NOT NULL,
		value BLOB NOT NULL, PRIMARY KEY (manager, id, key))]],
	[[CREATE TABLE IF NOT EXISTS agent_posts (manager BLOB NOT NULL, id BLOB NOT NULL, key BLOB NOT NULL,
		body BLOB NOT NULL, PRIMARY KEY (manager, id, key))]],
	[[CREATE TABLE IF NOT EXISTS agent_failed_posts (manager BLOB NOT NULL, id BLOB NOT NULL, key BLOB NOT NULL,
		error BLOB NOT NULL, body BLOB NOT NULL, PRIMARY KEY (manager, id, key))]],
	[[CREATE TABLE IF NOT EXISTS agent_reminders (manager BLOB NOT NULL, id BLOB NOT NULL, name BLOB NOT NULL,
		due INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (manager, id, name))]],
	"CREATE INDEX IF NOT EXISTS agent_reminders_of_manager ON agent_reminders (manager, due, id, name)",
	"CREATE INDEX IF NOT EXISTS agent_reminders_of_agent ON agent_reminders (manager, id, due, name)",
}

-- What an agent has besides its record.
local PART_TABLES = { "agent_fields", "agent_posts", "agent_failed_posts", "agent_reminders" }

local PUT_RECORD = "REPLACE INTO agent_records VALUES (?, ?, ?, ?, ?, ?)"
local PUT_FIELD = [[INSERT INTO agent_fields VALUES (?, ?, ?, ?)
	ON CONFLICT (manager, id, key) DO UPDATE SET value = excluded.value]]
local PUT_POST = "REPLACE INTO agent_posts VALUES (?, ?, ?, ?)"
local PUT_FAILED = "REPLACE INTO agent_failed_posts VALUES (?, ?, ?, ?, ?)"
local PUT_REMINDER = "REPLACE INTO agent_reminders VALUES (?, ?, ?, ?, ?)"
local DELETE_POST = "DELETE FROM agent_posts WHERE manager = ? AND id = ? AND key = ?"
local DELETE_REMINDER = "DELETE FROM agent_reminders WHERE manager = ? AND id = ? AND name = ?"

local NONE = {}

---@class agent_store.SQLiteConnection: agent_store.Connection
---@field package file agent_store.SQLite
local Connection = { takes_packed = true }
Connection.__index = Connection

---@param message string
local function refuse(message)
	error({ code = "refused", message = message }, 0)
end

-- Rows

---@param rows? agent_store.Rows
---@param convert fun(row: any[]): any
---@return any[]
local function map(rows, convert)
	local list = rows or {}
	for i, row in ipairs(list) do
		list[i] = convert(row)
	end
	return list
end

---@param row any[] number, writer
---@return agent_store.Version
local function version_of(row)
	return { number = row[1], writer = row[2] }
end

---@param row any[] manager, id, key, body, and for a failed post its error
---@return agent_store.Post
local function post_of(row)
	return { manager = row[1], id = row[2], key = row[3], body = row[4], error = row[5] }
end

---@param row any[] manager, id, name, body, due
---@return agent_store.Reminder
local function reminder_of(row)
	return { name = row[3], body = row[4], due = row[5] }
end

-- Transactions

---@param file agent_store.SQLite
---@param writes? boolean
---@return agent_store.Script
local function begin(file, writes)
	local script = file:script()
	script:add(writes and "BEGIN IMMEDIATE" or "BEGIN")
	return script
end

---@param file agent_store.SQLite
---@param script agent_store.Script
---@return table<integer, agent_store.Rows>
local function finish(file, script)
	script:add "COMMIT"
	return file:run()
end

-- Reading

---@param script agent_store.Script
---@param agents { manager: string, id: string }[]
local function add_loads(script, agents)
	for _, agent in ipairs(agents) do
		local manager, id = agent.manager, agent.id
		script:add("SELECT number, writer, schema, clock FROM agent_records WHERE manager = ? AND id = ?", manager, id)
		script:add("SELECT key, value FROM agent_fields WHERE manager = ? AND id = ?", manager, id)
	end
end

---@param rows table<integer, agent_store.Rows>
---@param step integer the first of the two that add_loads added for this agent
---@return agent_store.Record
local function record_at(rows, step)
	local row, fields = rows[step] and rows[step][1] or { 0, 0, 0, 0 }, {}
	for _, field in ipairs(rows[step + 1] or NONE) do
		fields[field[1]] = field[2]
	end
	return { version = version_of(row), schema = row[3], clock = row[4], fields = fields }
end

function Connection:load(agents)
	local script = begin(self.file)
	add_loads(script, agents)
	local rows, records = finish(self.file, script), {}
	for i = 1, #agents do
		records[i] = record_at(rows, 2 * i)
	end
	return records
end

function Connection:inboxes(agents, now, limit)
	local posts = [[SELECT manager, id, key, CASE WHEN length(body) <= ? THEN body END FROM agent_posts
		WHERE manager = ? AND id = ? ORDER BY key LIMIT ?]]
	local reminders = [[SELECT manager, id, name, CASE WHEN length(body) <= ? THEN body END, due
		FROM agent_reminders INDEXED BY agent_reminders_of_agent
		WHERE manager = ? AND id = ? AND due <= ? ORDER BY due, name LIMIT ?]]
	local script, largest = begin(self.file), largest_body(2 * #agents * limit)
	for _, agent in ipairs(agents) do
		script:add(posts, largest, agent.manager, agent.id, limit)
		script:add(reminders, largest, agent.manager, agent.id, now, limit)
	end
	local rows, inboxes = finish(self.file, script), {}
	for i = 1, #agents do
		inboxes[i] = { posts = map(rows[2 * i], post_of), reminders = map(rows[2 * i + 1], reminder_of) }
	end
	return inboxes
end

function Connection:body(manager, id, key, name, is_failed)
	local sql = name and "SELECT body FROM agent_reminders WHERE manager = ? AND id = ? AND name = ?"
		or is_failed and "SELECT body FROM agent_failed_posts WHERE manager = ? AND id = ? AND key = ?"
		or "SELECT body FROM agent_posts WHERE manager = ? AND id = ? AND key = ?"
	local row = (self.file:query(sql, manager, id, name or key) or NONE)[1]
	return row and row[1]
end

---@param after? string
---@return string least the first string that comes after it
local function next_after(after)
	return after and after .. "\0" or ""
end

function Connection:receivers(manager, after, limit)
	-- One look-up for each id, however many posts it has.
	local sql = [[WITH RECURSIVE receivers (id) AS (
			SELECT min(id) FROM agent_posts WHERE manager = ?1 AND id >= ?2
			UNION ALL SELECT (SELECT min(id) FROM agent_posts WHERE manager = ?1 AND id > receivers.id)
			FROM receivers WHERE id NOT NULL LIMIT ?3)
		SELECT id FROM receivers WHERE id NOT NULL]]
	return map(self.file:query(sql, manager, next_after(after), limit), function(row)
		return row[1]
	end)
end

function Connection:schedule(manager, after, limit)
	local sql = [[SELECT due, id, name FROM agent_reminders INDEXED BY agent_reminders_of_manager
		WHERE manager = ? AND (due, id, name) >= (?, ?, ?) ORDER BY due, id, name LIMIT ?]]
	after = after or { due = math.mininteger, id = "" }
	return map(self.file:query(sql, manager, after.due, after.id, next_after(after.name), limit), function(row)
		return { due = row[1], id = row[2], name = row[3] }
	end)
end

function Connection:failed(after, limit)
	local sql = [[SELECT manager, id, key, CASE WHEN length(body) <= ? THEN body END, error FROM agent_failed_posts
		WHERE (manager, id, key) >= (?, ?, ?) ORDER BY manager, id, key LIMIT ?]]
	after = after or { manager = "", id = "" }
	local rows = self.file:query(sql, largest_body(limit), after.manager, after.id, next_after(after.key), limit)
	return map(rows, post_of)
end

function Connection:count()
	local sql = [[SELECT manager, 'waiting', count(*) FROM agent_posts GROUP BY manager
		UNION ALL SELECT manager, 'failed', count(*) FROM agent_failed_posts GROUP BY manager]]
	local counts = {}
	for _, row in ipairs(self.file:query(sql)) do
		counts[row[1]] = counts[row[1]] or { waiting = 0, failed = 0 }
		counts[row[1]][row[2]] = row[3]
	end
	return counts
end

function Connection:get(name)
	local row = self.file:query("SELECT value FROM agent_settings WHERE name = ?", name)[1]
	return row and row[1]
end

-- Writing

---@param script agent_store.Script
---@param commit agent_store.Commit
local function add_inbox_changes(script, commit)
	local add, manager, id = script.add_if_no_rows, commit.manager, commit.id
	for name, reminder in pairs(commit.reminders or NONE) do
		if reminder then
			add(script, PUT_REMINDER, manager, id, name, reminder.due, reminder.body)
		else
			add(script, DELETE_REMINDER, manager, id, name)
		end
	end
	for _, post in ipairs(commit.posts or NONE) do
		add(script, PUT_POST, post.manager, post.id, post.key, post.body)
	end
	for _, key in ipairs(commit.consumed or NONE) do
		add(script, DELETE_POST, manager, id, key)
	end
	for _, post in ipairs(commit.failed or NONE) do
		add(script, DELETE_POST, manager, id, post.key)
		add(script, PUT_FAILED, manager, id, post.key, post.error, post.body)
	end
end

---@param script agent_store.Script
---@param commit agent_store.Commit
---@return integer step which gives a row for a conflict
local function add_table(script, commit)
	local step = script:add_commits(string.pack("<s4", commits.pack(commit)))
	for _, name in ipairs(commit.erases and PART_TABLES or NONE) do
		script:add_if_no_rows(("DELETE FROM %s WHERE manager = ? AND id = ?"):format(name), commit.manager, commit.id)
	end
	add_inbox_changes(script, commit)
	return step
end

function Connection:commit(batch)
	local script, checks = begin(self.file, true), {}
	for _, commit in ipairs(batch) do
		if type(commit) == "string" then
			local first, last = script:add_commits(commit)
			local offset = #checks + 1 - first
			for step = first, last do
				checks[offset + step] = step
			end
		else
			checks[#checks + 1] = add_table(script, commit)
		end
	end
	local rows, conflicts = finish(self.file, script), {}
	for i, step in ipairs(next(rows) and checks or NONE) do
		conflicts[i] = rows[step] and version_of(rows[step][1])
	end
	return conflicts
end

function Connection:retry(manager, id, key)
	local this_post = " FROM agent_failed_posts WHERE manager = ? AND id = ? AND key = ?"
	local script = begin(self.file, true)
	local found = script:add("SELECT 1" .. this_post, manager, id, key)
	script:add("REPLACE INTO agent_posts SELECT manager, id, key, body" .. this_post, manager, id, key)
	script:add("DELETE" .. this_post, manager, id, key)
	return finish(self.file, script)[found] ~= nil
end

function Connection:set(name, value)
	if value then
		self.file:query("REPLACE INTO agent_settings VALUES (?, ?)", name, value)
	else
		self.file:query("DELETE FROM agent_settings WHERE name = ?", name)
	end
end

-- The whole store

---@param file agent_store.SQLite
---@param emit fun(item: agent_store.Item)
local function dump_agents(file, emit)
	local sql = "SELECT manager, id FROM agent_records WHERE (manager, id) >= (?, ?) ORDER BY manager, id LIMIT ?"
	local last = { manager = "" }
	repeat
		local agents = map(file:query(sql, last.manager, next_after(last.id), DUMP_PAGE), function(row)
			return { manager = row[1], id = row[2] }
		end)
		for _, agent in ipairs(agents) do
			add_loads(file:script(), { agent }) -- one at a time, because a state may be large
			emit { kind = "agent", manager = agent.manager, id = agent.id, value = record_at(file:run(), 1) }
		end
		last = agents[DUMP_PAGE]
	until not last
end

-- For each kind of item besides agents: its table, its columns before and after the body, and what makes its value.
---@type any[][]
local DUMPED = {
	{ "post", "agent_posts", "key", "NULL", post_of },
	{ "failed", "agent_failed_posts", "key", "error", post_of },
	{ "reminder", "agent_reminders", "name", "due", reminder_of },
}
local DUMPED_PAGE = [[SELECT manager, id, %s, CASE WHEN length(body) <= ? THEN body END, %s, rowid FROM %s
	WHERE rowid > ? ORDER BY rowid LIMIT ?]]

---@param file agent_store.SQLite
---@param emit fun(item: agent_store.Item)
local function dump_all(file, emit)
	dump_agents(file, emit)
	for _, dumped in ipairs(DUMPED) do
		local kind, name, before, after, convert = table.unpack(dumped)
		local sql, last = DUMPED_PAGE:format(before, after, name), 0
		repeat
			local rows = file:query(sql, largest_body(DUMP_PAGE), last, DUMP_PAGE)
			for _, row in ipairs(rows) do
				local value = convert(row)
				last = row[6]
				value.body = value.body or file:query(("SELECT body FROM %s WHERE rowid = ?"):format(name), last)[1][1]
				emit { kind = kind, manager = row[1], id = row[2], value = value }
			end
		until #rows < DUMP_PAGE
	end
end

function Connection:dump(emit)
	self.file:query "BEGIN"
	local ok, failure = pcall(dump_all, self.file, emit)
	pcall(self.file.query, self.file, "ROLLBACK") -- fails if an error has ended the transaction already
	if not ok then
		error(failure, 0)
	end
end

function Connection:restore(items)
	local script = begin(self.file, true)
	for _, item in ipairs(items) do
		local manager, id, value = item.manager, item.id, item.value
		if item.kind == "agent" then
			script:add(PUT_RECORD, manager, id, value.version.number, value.version.writer, value.schema, value.clock)
			for key, packed in pairs(value.fields) do
				script:add(PUT_FIELD, manager, id, key, packed)
			end
		elseif item.kind == "reminder" then
			script:add(PUT_REMINDER, manager, id, value.name, value.due, value.body)
		elseif item.kind == "failed" then
			script:add(PUT_FAILED, manager, id, value.key, value.error, value.body)
		else
			script:add(PUT_POST, manager, id, value.key, value.body)
		end
	end
	finish(self.file, script)
end

function Connection:clear()
	local script = begin(self.file, true)
	script:add "DELETE FROM agent_records"
	for _, name in ipairs(PART_TABLES) do
		script:add("DELETE FROM " .. name)
	end
	finish(self.file, script)
end

-- Opening and closing

---Only one node may use a file: it would not notice the posts that another stores.
function Connection:reserve()
	if not self.file:lock() then
		refuse "another node is using this file"
	end
end

function Connection:close()
	self.file:close()
end

---A file of a newer format is left exactly as it is.
---@param connection agent_store.SQLiteConnection
local function prepare(connection)
	local file = connection.file
	local has_tables = file:query("SELECT 1 FROM sqlite_master WHERE name = 'agent_settings'")[1]
	local format = has_tables and connection:get "format"
	if format and format ~= tostring(FORMAT) then
		refuse(("its format is %q, which is newer than this release's %d"):format(format:sub(1, 20), FORMAT))
	end
	local script = file:script()
	for _, sql in ipairs(SETTINGS) do
		script:add(sql)
	end
	script:add "BEGIN IMMEDIATE"
	for _, sql in ipairs(format and NONE or SCHEMA) do
		script:add(sql)
	end
	-- This is a write even if the format is there, so a file that is read only is refused now.
	script:add("INSERT OR IGNORE INTO agent_settings VALUES (?, ?)", "format", tostring(FORMAT))
	finish(file, script)
end

---@type agent_store.Backend
return {
	open = function(url)
		local connection = setmetatable({ file = SQLite.open(url.path) }, Connection)
		local ok, failure = pcall(prepare, connection)
		if not ok then
			connection:close()
			error(failure, 0)
		end
		return connection
	end,
}
