-- The store on Redis: the conformance suite, and the servers that it refuses.
local conformance = require "support.store_conformance"
local open = require "agent_manager.internal.store.open"
local redis = require "skynet.db.redis"
local samples = require "support.store_samples"
local servers = require "support.servers"
local testing = require "support.testing"

local commit, equal = samples.commit, testing.equal

local function url_of(name, login, rest)
	return ("redis://%s127.0.0.1:%d%s"):format(login or "", servers.port(name), rest or "")
end

local URL = url_of "redis"

local function admin(...)
	local db = redis.connect { host = "127.0.0.1", port = servers.port "redis" }
	local result = db:pipeline { { ... } }
	db:disconnect()
	return result
end

local function fails(code, text, fn, ...)
	local ok, failure = pcall(fn, ...)
	assert(not ok, "it did not fail with " .. text)
	assert(failure.message:find(text, 1, true) and not failure.message:find "secret", failure.message)
	equal(failure.code, code, failure.message)
end

local function check_works(url)
	local db = open(url)
	db:clear()
	equal(db:commit { commit("a", 1, { fields = { f = "1" } }) }, {})
	equal(db:load({ { manager = "m", id = "a" } })[1].fields, { f = "1" })
	db:close()
end

conformance.add { url = URL, server = "redis" }

testing.case("a server that may forget commits is refused, unless the URL accepts that", function()
	admin("config", "set", "maxmemory", "1gb")
	for _, setting in ipairs {
		{ "appendfsync", "everysec", "always" },
		{ "appendfsync", "no", "always" },
		{ "no-appendfsync-on-rewrite", "yes", "no" },
		{ "maxmemory-policy", "allkeys-lru", "volatile-lru" },
		{ "appendonly", "no", "yes" },
	} do
		local name, bad, good = table.unpack(setting)
		admin("config", "set", name, bad)
		fails("refused", ("in place of `%s`"):format(bad), open, URL)
		fails("refused", name, open, URL)
		check_works(URL .. "?allow_data_loss=true")
		admin("config", "set", name, good)
		check_works(URL)
	end
	local sentinel = redis.watch { host = "127.0.0.1", port = servers.port "redis" }
	sentinel:subscribe "__sentinel__:hello"
	testing.wait_for(function()
		return admin("pubsub", "numsub", "__sentinel__:hello")[2] == 1
	end)
	fails("refused", "Sentinel", open, URL)
	sentinel:disconnect()
	admin("config", "set", "maxmemory", "0", "maxmemory-policy", "noeviction")
end)

testing.case("the settings are checked again when an idle connection was lost", function()
	local db = open(URL)
	admin("config", "set", "appendfsync", "no")
	admin("client", "kill", "type", "normal")
	pcall(db.count, db) -- which may not know of the loss yet
	fails("refused", "appendfsync", db.commit, db, { commit("b", 1) })
	admin("config", "set", "appendfsync", "always")
	equal(db:commit { commit("b", 1) }, {})
	db:close()
end)

testing.case("a setting that is changed under a live connection stops the commits", function()
	local db, number = open(URL), 1
	db:clear()
	equal(db:commit { commit("c", number) }, {})
	admin("config", "set", "appendfsync", "no")
	testing.wait_for(function()
		number = number + 1
		return not pcall(db.commit, db, { commit("c", number) })
	end)
	fails("refused", "appendfsync", db.commit, db, { commit("c", number) })
	admin("config", "set", "appendfsync", "always")
	equal(db:commit { commit("c", number) }, {})
	db:close()
end)

testing.case("a replica and a cluster are always refused", function()
	fails("refused", "cluster mode", open, url_of("node", "", "?allow_data_loss=true"))
	local db = open(URL)
	admin("replicaof", "127.0.0.1", servers.port "secure")
	fails("unavailable", "READONLY", db.load, db, { { manager = "m", id = "a" } })
	fails("refused", "replica", open, URL .. "?allow_data_loss=true")
	admin("replicaof", "no", "one")
	db:close()
end)

testing.case("users, and their permissions", function()
	admin("acl", "setuser", "game", "on", ">secret/@", "~agent_store:*", "+@all")
	local url = url_of("redis", "game:secret%2F%40@", "/3")
	check_works(url)
	fails("refused", "WRONGPASS", open, url_of("redis", "game:secret@"))
	fails("refused", "out of range", open, url_of("redis", "", "/999"))
	admin("acl", "setuser", "game", "-config")
	fails("refused", "CONFIG GET", open, url)
	check_works(url .. "?allow_data_loss=true")
	admin("acl", "setuser", "game", "+config", "-zrem")
	fails("refused", "may not run ZREM", open, url)
end)

testing.case("TLS, a password, and a server without CONFIG", function()
	local options = "?allow_data_loss=true&tls_ca=" .. servers.certificate "ca.pem"
	check_works(url_of("secure", ":secret@", options))
	fails("refused", "NOAUTH", open, url_of("secure", "", options))
	fails("refused", "CONFIG GET", open, url_of("secure", ":secret@", options:gsub("true", "false")))
	fails("unavailable", "certificate", open, url_of("secure", ":secret@", "?tls=true"))
end)

testing.case("a key of another type is refused before any commit", function()
	check_works(URL)
	admin("set", "agent_store:posts:order", "other")
	fails("refused", "agent_store:posts:order is a string", open, URL)
	admin("del", "agent_store:posts:order")
end)

testing.case("when memory is full, no part of a commit is stored, and reads go on", function()
	check_works(URL)
	local db = open(URL)
	local before = samples.contents(db)
	admin("config", "set", "maxmemory", "1")
	fails("unavailable", "OOM", db.commit, db, { commit("a", 2, { fields = { f = false, g = "2" } }) })
	equal(samples.contents(db), before)
	admin("config", "set", "maxmemory", "0")
	db:close()
end)

-- Makes every kind of change to agents among the first `count`.
local function churn(db, count, numbers)
	local commits, post, reminder = {}, samples.post, samples.reminder
	for i = 1, count do
		local id, dice = tostring(i), math.random(6)
		local function stamp()
			return math.random(3)
		end
		local changes = { erases = true, schema = 0 }
		if dice > 1 then
			local set_aside, name = post(id, stamp(), "failed " .. dice), "r" .. stamp()
			set_aside.error = "cause"
			changes = {
				fields = { ["f" .. stamp()] = dice > 3 and tostring(math.random()) },
				reminders = { [name] = dice > 2 and reminder(name, stamp(), tostring(math.random())) },
				posts = { post(id, stamp(), tostring(math.random())) },
				consumed = { post(id, stamp()).key },
				failed = { dice == 6 and set_aside or nil },
			}
		end
		numbers[id] = (numbers[id] or 0) + 1
		commits[i] = commit(id, numbers[id], changes)
	end
	equal(db:commit(commits), {})
	db:retry("m", db:failed(nil, 1)[1].id, db:failed(nil, 1)[1].key)
end

testing.case("a dump gives one moment's contents while the store changes, and leaves no key behind", function()
	local db, other, numbers = open(URL), open(URL), {}
	db:clear()
	for _ in testing.seeds(2) do
		churn(db, 900, numbers)
		churn(db, 900, numbers)
		local before, count = samples.contents(db), 0
		local disturbed = {
			dump = function(_, emit)
				db:dump(function(item)
					if count % 450 == 0 then
						churn(other, 1200, numbers)
					end
					count = count + 1
					emit(item)
				end)
			end,
		}
		equal(samples.contents(disturbed), before)
		equal({ admin("keys", "agent_store:saved*"), admin("keys", "agent_store:dump") }, { {}, {} })
	end
	db:close()
	other:close()
end)

testing.case("a dump that has lost its snapshot says so, and the next commit frees the snapshot", function()
	check_works(URL)
	local db, other = open(URL), open(URL)
	fails("refused", "another export began", db.dump, db, function()
		other:dump(type)
	end)
	fails("refused", "rested", db.dump, db, function()
		other:commit { commit("a", 2) }
		admin("pexpireat", "agent_store:dump", 1)
	end)
	equal(#admin("keys", "agent_store:saved*"), 2)
	equal(db:commit { commit("a", 3) }, {})
	equal(admin("keys", "agent_store:saved*"), {})
	db:close()
	other:close()
end)

testing.run()
