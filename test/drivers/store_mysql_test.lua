-- The store on MySQL or MariaDB: the conformance suite, and what only this kind of store has to get right.
local conformance = require "support.store_conformance"
local databases = require "support.databases"
local durable = require "support.durable"
local mysql = require "skynet.db.mysql"
local open = require "agent_manager.internal.store.open"
local samples = require "support.store_samples"
local servers = require "support.servers"
local skynet = require "skynet"
local testing = require "support.testing"

local commit, equal = samples.commit, testing.equal

local CA = skynet.getenv "certificates" and servers.certificate "ca.pem"
local IS_MARIADB = skynet.getenv "product" == "MariaDB"

local function url(database, options, login)
	local query = (CA and "tls_ca=" .. CA or "tls=false") .. (options and "&" .. options or "")
	return ("mysql://%s@127.0.0.1:%d/%s?%s"):format(login or "ann:s%40cret", servers.port "db", database, query)
end

local function as_admin(sql)
	local options = { host = "127.0.0.1", port = servers.port "db", user = "admin", password = "admin" }
	options.tls = CA and { cafile = CA }
	local admin = mysql.connect(options)
	admin:query "SET autocommit = 1"
	local result = admin:query(sql)
	admin:disconnect()
	assert(not result.badresult, result.err)
	return result
end

local function is_refused(text, address)
	local ok, failure = pcall(open, address)
	equal({ ok, failure.code }, { false, "refused" }, failure.message)
	assert(failure.message:find(text, 1, true) and not failure.message:find "cret", failure.message)
end

local function version_of(db, id)
	return db:load({ { manager = "m", id = id } })[1].version.number
end

conformance.add { url = url "game", server = "db" }

testing.case("several nodes make the tables at once", function()
	as_admin "CREATE DATABASE fresh"
	databases.together(4, function(i)
		local db = open(url "fresh")
		equal({ db:commit { commit(tostring(i), 1) }, db:get "format" }, { {}, "1" })
		db:close()
	end)()
end)

testing.case("a table that is missing or is not InnoDB is refused", function()
	as_admin "ALTER TABLE fresh.skynet_fields ENGINE = MyISAM"
	is_refused("skynet_fields has the engine MyISAM", url("fresh", "allow_data_loss=true"))
	as_admin "DROP TABLE fresh.skynet_fields"
	is_refused("skynet_fields is missing", url "fresh")
	as_admin "DELETE FROM fresh.skynet_settings" -- as if a node had stopped while it made the tables
	open(url "fresh"):close()
end)

testing.case("a wrong login or database is refused", function()
	is_refused("Access denied", url("game", nil, "ann:wrong-secret"))
	is_refused("Unknown database 'other'", url("other", nil, "admin:admin"))
	if CA then
		is_refused("certificate", (url("game"):gsub("tls_ca=.*", "tls=true")))
		is_refused("error", (url("game"):gsub("%?.*", "")))
	end
end)

local function with_setting(name, value, fn)
	local old = as_admin(("SELECT @@GLOBAL.%s AS value"):format(name))[1].value
	as_admin(("SET GLOBAL %s = %s"):format(name, value))
	local ok, failure = pcall(fn)
	as_admin(("SET GLOBAL %s = %s"):format(name, old))
	assert(ok, type(failure) == "table" and failure.message or failure)
end

testing.case("a server that can forget commits is refused, unless the URL allows it", function()
	local settings = { { "innodb_flush_log_at_trx_commit", 0 }, { "innodb_flush_log_at_trx_commit", 2 } }
	table.move({ { "sync_binlog", 0 }, { "sync_binlog", 100 } }, 1, 2, 3, settings)
	for _, setting in ipairs(settings) do
		with_setting(setting[1], setting[2], function()
			is_refused(("%s is %d"):format(table.unpack(setting)), url "game")
			open(url("game", "allow_data_loss=true")):close()
		end)
	end
	if IS_MARIADB then
		with_setting("innodb_flush_log_at_trx_commit", 3, function()
			with_setting("sync_binlog", 0, function()
				open(url "game"):close()
			end)
		end)
	else
		as_admin "ALTER INSTANCE DISABLE INNODB REDO_LOG"
		is_refused("redo log", url "game")
		as_admin "ALTER INSTANCE ENABLE INNODB REDO_LOG"
	end
end)

testing.case("a server that cannot take every commit is always refused", function()
	for name, value in pairs { read_only = 1, max_allowed_packet = 4 << 20, binlog_format = "STATEMENT" } do
		with_setting(name, value, function()
			is_refused(name, url("game", "allow_data_loss=true"))
		end)
	end
end)

-- Closes ann's connections, and waits until they are gone.
local function kill_connections()
	local list = "SELECT id AS id FROM information_schema.processlist WHERE user = 'ann'"
	testing.wait_for(function()
		local rows = as_admin(list)
		for _, row in ipairs(rows) do
			pcall(as_admin, "KILL " .. row.id)
		end
		return #rows == 0
	end)
end

testing.case("the settings are checked again on each new connection", function()
	local db = open(url "game")
	with_setting("innodb_flush_log_at_trx_commit", 2, function()
		kill_connections()
		testing.wait_for(function()
			local ok, failure = pcall(db.commit, db, { commit("checked", 1) })
			equal(ok, false)
			return failure.code == "refused"
		end)
	end)
	equal(db:commit { commit("checked", 1) }, {})
	db:close()
end)

testing.case("a setting that is changed under a live connection stops the commits", function()
	local db, number = open(url "game"), 0
	with_setting("innodb_flush_log_at_trx_commit", 2, function()
		local failure = testing.wait_for(function()
			number = number + 1
			local ok, failure = pcall(db.commit, db, { commit("live", number) })
			return not ok and failure
		end)
		equal(failure.code, "refused")
	end)
	equal(db:commit { commit("live", number) }, {})
	db:close()
end)

testing.case("a dump is one moment's contents, and does not go on after its connection is lost", function()
	local db, other = open(url "game"), open(url "game")
	db:clear()
	equal(db:commit { commit("a", 1, { posts = { samples.post("a", 1) } }) }, {})
	local kinds = {}
	db:dump(function(item)
		kinds[#kinds + 1] = item.kind
		other:commit { commit("a", 2, { reminders = { r = samples.reminder("r", 1) } }) }
	end)
	equal(kinds, { "agent", "post" })
	other:close()
	local ok, failure = pcall(db.dump, db, kill_connections)
	equal({ ok, failure.code }, { false, "unavailable" })
	db:close()
end)

testing.case("a node that falls silent in a transaction loses its locks, and stores nothing", function()
	local silent, other = open(url "game"), open(url "game")
	equal(silent:commit { commit("held", 1) }, {})
	local client, is_holding, is_released = silent.link.client, false, false
	function client.execute(...) -- a large value makes a second round trip
		is_holding = true
		testing.wait_for(function()
			return is_released
		end)
		return mysql.execute(...)
	end
	local join = databases.together(1, function()
		local ok, failure = pcall(silent.commit, silent, { commit("held", 2, { fields = { f = ("x"):rep(1 << 20) } }) })
		equal({ ok, failure.code }, { false, "unavailable" })
	end)
	testing.wait_for(function()
		return is_holding
	end)
	equal(other:commit { commit("free", 1) }, {})
	equal(other:commit { commit("held", 2, { version = samples.version(9) }) }, {})
	is_released = true
	join()
	equal(version_of(silent, "held"), 9)
	silent:close()
	other:close()
end)

testing.case(
	"a commit that is too large for the server fails at once, and a post that makes one is set aside",
	function()
		testing.expect_log "too large"
		testing.expect_log "took back"
		with_setting("max_binlog_cache_size", 1 << 17, function()
			skynet.uniqueservice "agent_store"
			equal(durable.store("open", 9, url "game"), nil)
			local manager = durable.manager { wait_timeout = 900 }
			-- MySQL checks the limit before a row and not after it, so one large row would pass.
			local grow = "state.text, state.more = ('x'):rep(1 << 20), ('y'):rep(1 << 20)"
			local failure = durable.failure(manager, 1, "run", grow)
			equal({ failure.code, failure.message:match "too large" }, { "store_failed", "too large" })
			equal(manager:agent_call(1, "get"), { gold = 0, bag = {} })
			manager:post(1, "run", grow)
			manager:post(1, "put", "after")
			testing.wait_for(function()
				return durable.stored(manager, 1).bag
			end)
			equal(durable.stored(manager, 1), { gold = 0, bag = { "after" } })
			equal(durable.store("count")[manager.name], { waiting = 0, failed = 1 })
		end)
	end
)

testing.run()
