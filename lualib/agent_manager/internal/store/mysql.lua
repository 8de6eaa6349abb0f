-- The store on MySQL or MariaDB. types.d.lua describes its methods, and docs/stores.md its tables.
--
-- A batch of commits is first sent whole. If any version conflicts, nothing is stored. The stored versions are then
-- read, and the batch is sent again without the conflicts. One statement reads all that is asked about an agent,
-- so a read never sees a part of a commit.
local dump = require "agent_manager.internal.store.mysql.dump"
local largest_body = require "agent_manager.internal.store.largest_body"
local open_link = require "agent_manager.internal.store.mysql.link"
local sql = require "agent_manager.internal.store.mysql.sql"
local writes = require "agent_manager.internal.store.mysql.writes"

local format = sql.format

local TRIES = 5
local DELETED_AT_ONCE = 5000

local VERSIONS = "SELECT manager, id, number, writer FROM skynet_agents WHERE "
local RECORDS = [[SELECT manager, id, number, writer, schema_version, clock, name, value
	FROM skynet_agents LEFT JOIN skynet_fields USING (manager, id) WHERE ]]
local INBOX = [[(SELECT %s, NULL, post_key, IF(LENGTH(body) <= %s, body, NULL) FROM skynet_posts
		WHERE manager = %s AND id = %s ORDER BY post_key LIMIT %s)
	UNION ALL (SELECT %s, due, name, IF(LENGTH(body) <= %s, body, NULL) FROM skynet_reminders FORCE INDEX (inbox)
		WHERE manager = %s AND id = %s AND due <= %s ORDER BY due, name LIMIT %s)]]
local FAILED = "SELECT manager, id, post_key, IF(LENGTH(body) <= %s, body, NULL), error FROM skynet_failed_posts WHERE"
local COUNTS = [[SELECT manager, 'waiting', COUNT(*) FROM skynet_posts GROUP BY manager
	UNION ALL SELECT manager, 'failed', COUNT(*) FROM skynet_failed_posts GROUP BY manager]]
-- InnoDB shows a commit to readers just before it is on disk. The caller may take a conflict as proof that its earlier
-- try was stored. So a transaction that reports a conflict also changes a row, and its flush covers the earlier commit.
local FLUSH = "REPLACE INTO skynet_settings VALUES ('last_conflict', UUID())"

---@class agent_store.mysql.Connection: agent_store.Connection
---@field link agent_store.mysql.Link
local Connection = {}
Connection.__index = Connection

---Runs a query for some agents.
---@param link agent_store.mysql.Link
---@param query string up to its condition; its rows begin with the manager and the id
---@param agents { manager: string, id: string }[]
---@return table[][] rows for each agent, in the same order
local function rows_by_agent(link, query, agents)
	local conditions, by_name, lists = {}, {}, {}
	for i, agent in ipairs(agents) do
		local name = string.pack("ss", agent.manager, agent.id)
		if not by_name[name] then
			by_name[name] = {}
			conditions[#conditions + 1] = format("manager = %s AND id = %s", agent.manager, agent.id)
		end
		lists[i] = by_name[name]
	end
	for any in sql.groups(conditions, " OR ") do
		for _, row in ipairs(link:query(query .. any)) do
			table.insert(by_name[string.pack("ss", row[1], row[2])], row)
		end
	end
	return lists
end

function Connection:load(agents)
	local records = {}
	for i, rows in ipairs(rows_by_agent(self.link, RECORDS, agents)) do
		local first, fields = rows[1] or { nil, nil, 0, 0, 0, 0 }, {}
		for _, row in ipairs(rows) do
			if row[7] then
				fields[row[7]] = row[8]
			end
		end
		records[i] =
			{ version = { number = first[3], writer = first[4] }, schema = first[5], clock = first[6], fields = fields }
	end
	return records
end

---@param link agent_store.mysql.Link
---@return any never
local function give_up(link)
	return link:fail { code = "unavailable", message = ("other writers were in the way %d times"):format(TRIES) }
end

function Connection:commit(commits)
	local link, conflicts, others = self.link, {}, commits
	for _ = 1, TRIES do
		local statements = writes.commit(others)
		statements[#statements + 1] = next(conflicts) and FLUSH
		if link:transact(statements) then
			return conflicts
		end
		conflicts, others = {}, {}
		for i, rows in ipairs(rows_by_agent(link, VERSIONS, commits)) do
			local row, expected = rows[1] or { nil, nil, 0, 0 }, commits[i].expected
			if row[3] == expected.number and row[4] == expected.writer then
				others[#others + 1] = commits[i]
			else
				conflicts[i] = { number = row[3], writer = row[4] }
			end
		end
	end
	return give_up(link)
end

---@param link agent_store.mysql.Link
---@param statements agent_store.mysql.Statement[]
---@return mysql.Result
local function write(link, statements)
	for _ = 1, TRIES do
		local result = link:transact(statements)
		if result then
			return result
		end
	end
	return give_up(link)
end

---Orders rows of INBOX by due time, then by bytes. Lua's own comparison of strings follows the locale.
---@param a table
---@param b table
---@return boolean
local function comes_first(a, b)
	if a[2] ~= b[2] then
		return (a[2] or -1) < (b[2] or -1)
	end
	for i = 1, math.min(#a[3], #b[3]) do
		if a[3]:byte(i) ~= b[3]:byte(i) then
			return a[3]:byte(i) < b[3]:byte(i)
		end
	end
	return #a[3] < #b[3]
end

function Connection:inboxes(agents, now, limit)
	local selects, inboxes, largest = {}, {}, largest_body(2 * #agents * limit)
	for i, agent in ipairs(agents) do
		local manager, id = agent.manager, agent.id
		selects[i] = format(INBOX, i, largest, manager, id, limit, i, largest, manager, id, now, limit)
		inboxes[i] = { posts = {}, reminders = {} }
	end
	for union in sql.groups(selects, " UNION ALL ") do
		local rows = self.link:query(union)
		table.sort(rows, comes_first) -- a union has no order
		for _, row in ipairs(rows) do
			local agent, inbox = agents[row[1]], inboxes[row[1]]
			if row[2] then
				table.insert(inbox.reminders, { name = row[3], due = row[2], body = row[4] })
			else
				table.insert(inbox.posts, { manager = agent.manager, id = agent.id, key = row[3], body = row[4] })
			end
		end
	end
	return inboxes
end

---@param link agent_store.mysql.Link
---@param query string up to the last part of its condition
---@param order string[]
---@param after? agent_store.mysql.Value[]
---@param limit integer
---@return table[] rows
local function page(link, query, order, after, limit)
	return link:query(
		("%s %s ORDER BY %s LIMIT %d"):format(query, sql.after(order, after), table.concat(order, ", "), limit)
	)
end

function Connection:body(manager, id, key, name, is_failed)
	local query = name and "SELECT body FROM skynet_reminders WHERE manager = %s AND id = %s AND name = %s"
		or is_failed and "SELECT body FROM skynet_failed_posts WHERE manager = %s AND id = %s AND post_key = %s"
		or "SELECT body FROM skynet_posts WHERE manager = %s AND id = %s AND post_key = %s"
	local row = self.link:query(format(query, manager, id, assert(name or key)))[1]
	return row and row[1]
end

function Connection:receivers(manager, after, limit)
	local query = format("SELECT DISTINCT id FROM skynet_posts WHERE manager = %s AND", manager)
	local ids = {}
	for i, row in ipairs(page(self.link, query, { "id" }, after and { after }, limit)) do
		ids[i] = row[1]
	end
	return ids
end

function Connection:schedule(manager, after, limit)
	local query =
		format("SELECT due, id, name FROM skynet_reminders FORCE INDEX (schedule) WHERE manager = %s AND", manager)
	local last, entries = after and { after.due, after.id, after.name }, {}
	for i, row in ipairs(page(self.link, query, { "due", "id", "name" }, last, limit)) do
		entries[i] = { due = row[1], id = row[2], name = row[3] }
	end
	return entries
end

function Connection:failed(after, limit)
	local query = format(FAILED, largest_body(limit))
	local last, posts = after and { after.manager, after.id, after.key }, {}
	for i, row in ipairs(page(self.link, query, { "manager", "id", "post_key" }, last, limit)) do
		posts[i] = { manager = row[1], id = row[2], key = row[3], body = row[4], error = row[5] }
	end
	return posts
end

function Connection:retry(manager, id, key)
	local affected = 0
	for _, result in ipairs(write(self.link, writes.retry(manager, id, key))) do
		affected = affected + result.affected_rows
	end
	return affected > 0
end

function Connection:count()
	local counts = {}
	for _, row in ipairs(self.link:query(COUNTS)) do
		counts[row[1]] = counts[row[1]] or { waiting = 0, failed = 0 }
		counts[row[1]][row[2]] = row[3]
	end
	return counts
end

function Connection:dump(emit)
	dump(self.link, emit)
end

function Connection:restore(items)
	write(self.link, writes.restore(items))
end

function Connection:clear()
	for _, name in ipairs(writes.TABLES) do
		repeat
			local result = self.link:query(("DELETE FROM %s LIMIT %d"):format(name, DELETED_AT_ONCE))
		until result.affected_rows < DELETED_AT_ONCE
	end
end

function Connection:get(name)
	local row = self.link:query(format("SELECT value FROM skynet_settings WHERE name = %s", name))[1]
	return row and row[1]
end

function Connection:set(name, value)
	if value then
		self.link:query(format("REPLACE INTO skynet_settings VALUES (%s, %s)", name, value))
	else
		self.link:query(format("DELETE FROM skynet_settings WHERE name = %s", name))
	end
end

function Connection:close()
	self.link:close()
end

---@type agent_store.Backend
return {
	open = function(url)
		return setmetatable({ link = open_link(url) }, Connection)
	end,
}
