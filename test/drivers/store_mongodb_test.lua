-- The store on MongoDB: the conformance suite, and the servers that it refuses.
local conformance = require "support.store_conformance"
local mongo = require "skynet.db.mongo"
local open = require "agent_manager.internal.store.open"
local samples = require "support.store_samples"
local servers = require "support.servers"
local skynet = require "skynet"
local testing = require "support.testing"

local commit, equal, post = samples.commit, testing.equal, samples.post

local CA = servers.certificate "ca.pem"

local function url_of(login, options)
	return ("mongodb://%s127.0.0.1:%d/game?tls_ca=%s%s"):format(login, servers.port "mongo", CA, options or "")
end

local URL = url_of "game:secret%2F@"

local function connect(user, password)
	local tls = { cafile = CA }
	local port = servers.port "mongo"
	return mongo.client {
		host = "127.0.0.1",
		port = port,
		tls = tls,
		direct = true,
		strict = true,
		username = user,
		password = password,
	}
end

local function fails(code, text, fn, ...)
	local ok, failure = pcall(fn, ...)
	assert(not ok, "it did not fail with " .. text)
	assert(failure.message:find(text, 1, true) and not failure.message:find "secret", failure.message)
	equal(failure.code, code, failure.message)
end

testing.case("a standalone server is refused, and the steps in the message make a replica set", function()
	fails("refused", "rs.initiate()", open, ("mongodb://127.0.0.1:%d/game"):format(servers.port "standalone"))
	fails("unavailable", "rs.initiate()", open, URL)
	local client = connect()
	client:runCommand("replSetInitiate", {})
	testing.wait_for(function()
		return client:runCommand("isMaster").ismaster
	end)
	client:runCommand("createUser", "root", "pwd", "root", "roles", { "root" })
	client.admin:auth("root", "root")
	client.game:runCommand("createUser", "game", "pwd", "secret/", "roles", { "readWrite" })
	client:disconnect()
end)

conformance.add { url = URL, server = "mongo" }

testing.case("logins and certificates", function()
	fails("refused", "Authentication failed", open, url_of "game:secret@")
	fails("refused", "requires authentication", open, url_of "")
	fails("unavailable", "certificate", open, (URL:gsub("tls_ca=.*", "tls=true")))
end)

testing.case("a weak write concern is refused, unless the URL accepts that", function()
	for _, option in ipairs { "w=1", "journal=false" } do
		fails("refused", option, open, URL .. "&" .. option)
		open(URL .. "&allow_data_loss=true&" .. option):close()
	end
	open(URL .. "&w=majority&retryWrites=true&readConcernLevel=local"):close()
end)

testing.case("the open transaction of a node that has stopped does not hold its locks", function()
	local db, stopped = open(URL), open(URL)
	db:clear()
	equal(db:commit { commit("a", 1) }, {})
	local is_locked, is_over, has_committed = false, {}, nil
	skynet.fork(function()
		has_committed = pcall(stopped.server.transact, stopped.server, function(database)
			database.agent_states:safe_delete {}
			is_locked = true
			skynet.wait(is_over)
		end)
	end)
	testing.wait_for(function()
		return is_locked
	end)
	equal(db:commit { commit("a", 2) }, {})
	skynet.wakeup(is_over)
	testing.wait_for(function()
		return has_committed ~= nil
	end)
	equal({ has_committed, db:load({ { manager = "m", id = "a" } })[1].version.number }, { false, 2 })
	db:close()
	stopped:close()
end)

testing.case("an agent with many posts does not crowd out the others", function()
	local db, posts, agents, sizes = open(URL), {}, {}, { 40, 0, 2, 3, 7, 1, 50, 2 }
	db:clear()
	for id, size in ipairs(sizes) do
		agents[id] = { manager = "m", id = tostring(id) }
		for stamp = 1, size do
			posts[#posts + 1] = post(tostring(id), stamp)
		end
	end
	equal(db:commit { commit("sender", 1, { posts = posts }) }, {})
	for limit = 1, 8 do
		for id, inbox in ipairs(db:inboxes(agents, 0, limit)) do
			equal(#inbox.posts, math.min(limit, sizes[id]))
		end
	end
	db:close()
end)

testing.case("the server's work does not grow with the number of reminders and posts", function()
	local db, root, reminders, posts = open(URL), connect("root", "root"), {}, {}
	db:clear()
	for i = 1, 5000 do
		reminders[tostring(i)], posts[i] = samples.reminder(tostring(i), 7), post("a", i)
	end
	equal(db:commit { commit("a", 1, { reminders = reminders, posts = posts }) }, {})
	local function examined()
		local counts = root:runCommand("serverStatus").metrics.queryExecutor
		return counts.scanned + counts.scannedObjects
	end
	local before, agents = examined(), { { manager = "m", id = "a" }, { manager = "m", id = "b" } }
	equal(#db:schedule("m", { due = 7, id = "a", name = "4" }, 10), 10)
	equal({ #db:inboxes(agents, 6, 10)[1].reminders, #db:inboxes(agents, 7, 10)[1].reminders }, { 0, 10 })
	equal(db:commit { commit("a", 2, { reminders = { ["1"] = false } }), commit("b", 1, { erases = true }) }, {})
	db:load(agents)
	local work = examined() - before
	assert(work > 0 and work < 1000, work)
	root:disconnect()
	db:close()
end)

testing.case("a dump gives one moment's contents, or says that the server has dropped them", function()
	local db, other = open(URL), open(URL)
	db:clear()
	equal(db:commit { commit("a", 1, { posts = { post("b", 1) } }) }, {})
	local kinds = {}
	db:dump(function(item)
		kinds[#kinds + 1] = item.kind
		other:commit { commit("b", 1, { consumed = { post("b", 1).key } }) }
	end)
	equal(kinds, { "agent", "post" })
	local root, number = connect("root", "root"), 1
	root:runCommand("setParameter", 1, "minSnapshotHistoryWindowInSeconds", 0)
	fails("refused", "minSnapshotHistoryWindowInSeconds", db.dump, db, function()
		local moment = root:runCommand("isMaster").lastWrite.opTime.ts
		local concern = { level = "snapshot", atClusterTime = moment }
		testing.wait_for(function()
			number = number + 1
			other:commit { commit("a", number) }
			return not pcall(root.game.runCommand, root.game, "find", "agent_posts", "readConcern", concern)
		end)
	end)
	root:disconnect()
	db:close()
	other:close()
end)

testing.case("a commit that does not fit in the server's cache is told from an outage", function()
	local db, root = open(URL), connect("root", "root")
	db:clear()
	root:runCommand("setParameter", 1, "wiredTigerEngineRuntimeConfig", "cache_size=32M")
	local fields = {}
	for i = 1, 64 do -- twice the cache. A commit that is smaller than the cache fails only some of the time
		fields["f" .. i] = ("x"):rep(1 << 20)
	end
	fails("too_large", "cache", db.commit, db, { commit("a", 1, { fields = fields }) })
	equal(db:commit { commit("a", 1) }, {})
	root:disconnect()
	db:close()
end)

testing.run()
