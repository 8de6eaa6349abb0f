-- The store in an SQLite file: what every store must do, and the files that cannot be used.
local SQLite = require "agent_manager.internal.sqlite"
local conformance = require "support.store_conformance"
local open = require "agent_manager.internal.store.open"
local samples = require "support.store_samples"
local skynet = require "skynet"
local testing = require "support.testing"

local commit, equal = samples.commit, testing.equal

conformance.add { url = "sqlite:conformance.db" }

local function fails(code, text, fn, ...)
	local ok, failure = pcall(fn, ...)
	equal({ ok, not ok and failure.code }, { false, code })
	assert(failure.message:find(text, 1, true), failure.message)
end

local function read(path)
	local file <close> = assert(io.open(path, "rb"))
	return file:read "a"
end

local function write(path, content)
	local file <close> = assert(io.open(path, "wb"))
	assert(file:write(content))
end

testing.case("each commit is synced to a write-ahead log", function()
	local db = open "sqlite:file:synced.db"
	equal({ db.file:query "PRAGMA journal_mode", db.file:query "PRAGMA synchronous" }, { { { "wal" } }, { { 2 } } })
	db:close()
	assert(read("file:synced.db"):find "^SQLite format 3")
end)

testing.case("a file that cannot be used is refused, and left as it is", function()
	local text = ("not a database\n"):rep(100)
	write("text.db", text)
	fails("refused", "file is not a database", open, "sqlite:text.db")
	equal(read "text.db", text)
	fails("refused", "No such file or directory", open, "sqlite:none/a.db")
	fails("refused", "unable to open", open, "sqlite:.")

	local db = open "sqlite:newer.db"
	db:set("format", "2")
	db:close()
	local newer = read "newer.db"
	fails("refused", 'its format is "2", which is newer', open, "sqlite:newer.db")
	equal(read "newer.db", newer)
end)

testing.case("a file that is read only is refused at once", function()
	open("sqlite:read only.db"):close()
	-- File modes do not stop root. A write version above 2, in byte 19 of the header, stops everyone.
	local content = read "read only.db"
	write("read only.db", content:sub(1, 18) .. "\3" .. content:sub(20))
	fails("refused", "readonly", open, "sqlite:read only.db")
end)

testing.case("a full file stores no part of a batch, and works again once it has room", function()
	local db = open "sqlite:full.db"
	db.file:query "PRAGMA max_page_count = 50"
	local batch = { commit("a", 1), commit("b", 1, { fields = { f = ("x"):rep(1000000) } }) }
	fails("unavailable", "database or disk is full", db.commit, db, batch)
	equal(samples.contents(db), {})
	db.file:query "PRAGMA max_page_count = 5000"
	equal(db:commit(batch), {})
	db:close()
end)

testing.case("a dump holds one large body at a time", function()
	local db, size, most = open "sqlite:large.db", 1 << 18, 0
	for number = 1, 20 do
		equal(db:commit { commit("a", number, { posts = { samples.post("a", number, ("x"):rep(size)) } }) }, {})
	end
	local function bytes_in_use()
		collectgarbage()
		return collectgarbage "count" * 1024
	end
	local before = bytes_in_use()
	db:dump(function()
		most = math.max(most, bytes_in_use() - before)
	end)
	db:close()
	assert(most < 3 * size, most)
end)

testing.case("a locked file is unavailable, and the service runs while it waits", function()
	local db = open "sqlite:locked.db"
	local other <close> = SQLite.open "locked.db"
	other:query "BEGIN IMMEDIATE"
	local has_run = false
	skynet.timeout(1, function()
		has_run = true
	end)
	fails("unavailable", "database is locked", db.commit, db, { commit("a", 1) })
	assert(has_run)
	other:query "ROLLBACK"
	equal(db:commit { commit("a", 1) }, {})
	db:close()
end)

testing.case("one node has a file at a time, by any name", function()
	assert(os.execute "ln -s reserved.db link.db")
	local first, second = open "sqlite:reserved.db", open "sqlite:link.db"
	first:reserve()
	fails("refused", "another node is using this file", second.reserve, second)
	first:close()
	second:reserve()
	second:close()
end)

testing.case("the store shares a file with other tables, which the binding reads", function()
	local file = SQLite.open "old.db"
	file:query "CREATE TABLE state (key TEXT PRIMARY KEY, value BLOB, score REAL, note)"
	file:query("INSERT INTO state VALUES (CAST(? AS TEXT), ?, ?, ?)", "ann", "\0\xff", 0.5, nil)
	file:query "PRAGMA user_version = 1"
	file:close()
	open("sqlite:old.db"):close()
	local old <close> = SQLite.open("old.db", true)
	equal(
		{ old:query "SELECT * FROM state", old:query "PRAGMA user_version" },
		{ { { "ann", "\0\xff", 0.5 } }, { { 1 } } }
	)
	fails("refused", "readonly", old.query, old, "DELETE FROM state")
	fails("refused", "no such table", old.query, old, "SELECT * FROM other")
	testing.raises("number expected", old.query, old, "SELECT ?", {})
	equal(old:query("SELECT ?", ""), { { "" } })
end)

testing.run()
