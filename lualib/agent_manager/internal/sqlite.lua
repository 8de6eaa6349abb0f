-- An SQLite file. Its statements run on a thread of their own, so these methods block only the calling coroutine. One
-- may run at a time. They raise an agent_store.Error.
--
--   local file <close> = SQLite.open("game.db", true)
--   for _, row in ipairs(file:query("SELECT key, value FROM state WHERE rowid > ?", 0)) do print(row[1], row[2]) end
--
-- A string parameter is a blob. To compare it with text, write CAST(? AS TEXT).
local create = require "skynet_sqlite"
local skynet = require "skynet"

-- SQLite's result codes for what may pass: BUSY, LOCKED, NOMEM, IOERR, FULL and PROTOCOL.
local MAY_PASS = { [5] = true, [6] = true, [7] = true, [10] = true, [13] = true, [15] = true }

---@alias agent_store.Rows any[][]

---Statements that the thread runs in one go. Each method returns the statement's number in the script.
---@class agent_store.Script
---@field add fun(self: agent_store.Script, sql: string, ...): integer
---Adds a step that runs only if the last step of another kind gave no row.
---@field add_if_no_rows fun(self: agent_store.Script, sql: string, ...): integer
---Adds a step for each commit, and returns the numbers of the first and the last. Each writes an agent's version and
---fields. If the stored version is another, it gives the row (number, writer) instead.
---@field add_commits fun(self: agent_store.Script, series: agent_store.CommitSeries): integer, integer

---@class agent_store.SQLite
---@field private native any
local SQLite = {}
SQLite.__index = SQLite

---@type table<integer, table> the token that waits for each of the threads' responses, by session
local waiting = {}

local pass_on
pass_on = skynet.dispatch_unknown_response(function(session, ...)
	local token = waiting[session]
	if not token then
		return pass_on(session, ...)
	end
	waiting[session] = nil
	skynet.wakeup(token)
end)

---The file is opened by the first statement, and created then unless it is read only.
---@param path string
---@param is_read_only? boolean
---@return agent_store.SQLite
function SQLite.open(path, is_read_only)
	-- SQLite gives some names a meaning of its own, such as those that begin with "file:".
	return setmetatable({ native = create(path:find "^/" and path or "./" .. path, is_read_only) }, SQLite)
end

---@private
---@param closes boolean
function SQLite:await_thread(closes)
	local session = skynet.genid()
	self.native:start(session, closes)
	waiting[session] = self
	skynet.wait(self)
end

---@return agent_store.Script script an empty one, for `run`
function SQLite:script()
	self.native:reset()
	return self.native
end

---Runs the script. After an error, no transaction is open.
---@return table<integer, agent_store.Rows> rows of each statement that gave any, by its number
function SQLite:run()
	self:await_thread(false)
	local rows, code, message = self.native:finish()
	self.native:reset()
	return rows or error({ code = MAY_PASS[code] and "unavailable" or "refused", message = message }, 0)
end

---@param sql string one statement
---@param ... string|number|nil
---@return agent_store.Rows
function SQLite:query(sql, ...)
	self:script():add(sql, ...)
	return self:run()[1] or {}
end

---Takes a lock that lasts until `close` or the end of the process, and that leaves readers and backups free. It is on
---a file beside the database, because on some systems a lock on the database itself would block SQLite's own.
---@return boolean is_taken false if another connection has it
function SQLite:lock()
	local path = self:query("PRAGMA database_list")[1][3] -- with symbolic links resolved
	local is_taken, cause = self.native:lock(path .. "-lock")
	if cause then
		error({ code = "refused", message = cause }, 0)
	end
	return is_taken
end

function SQLite:close()
	if self.native then
		self:await_thread(true)
		self.native:destroy()
		self.native = nil
	end
end

SQLite.__close = SQLite.close

return SQLite
