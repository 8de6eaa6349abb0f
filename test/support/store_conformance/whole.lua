-- What a store does as a whole: dumps, restores and settings.
local open = require "agent_manager.internal.store.open"
local samples = require "support.store_samples"
local skynet = require "skynet"
local testing = require "support.testing"

local equal, AWKWARD, commit, contents = testing.equal, samples.AWKWARD, samples.commit, samples.contents
local failed, fill, load, post = samples.failed, samples.fill, samples.load, samples.post
local reminder, store, version = samples.reminder, samples.store, samples.version

local cases = {}

cases["dump, clear and restore lose nothing"] = function(db)
	for _, text in ipairs(AWKWARD) do
		fill(db, text, "m")
	end
	fill(db, "a", "\0")
	store(db, commit("no fields", 1))
	local before, counts, due, items = contents(db), db:count(), db:schedule("m", nil, 99), {}
	for _, item in pairs(before) do
		items[#items + 1] = item
	end
	equal(#items, 4 * (#AWKWARD + 1) + 1)
	equal(before['agent "m" "a" ""'].value, load(db, "a"))
	equal(before['reminder "m" "a" "r"'].value, reminder("r", 5, "a"))
	equal(before[('post "m" "a" %q'):format(post("a", 1).key)].value, post("a", 1, "a"))
	equal(before[('failed "m" "a" %q'):format(post("a", 2).key)].value, failed("a", 2, "a"))
	db:clear()
	equal({ contents(db), db:count(), db:schedule("m", nil, 9), db:receivers("m", nil, 9) }, { {}, {}, {}, {} })
	db:restore(table.move(items, 1, 50, 1, {}))
	db:restore(table.move(items, 51, #items, 1, {}))
	equal(
		{ contents(db), db:count(), db:schedule("m", nil, 99), db:receivers("m", nil, 99) },
		{ before, counts, due, AWKWARD }
	)
	store(db, commit("a", 2))
end

cases["a dump gives many items, and its `emit` may block or raise"] = function(db)
	local commits, count = {}, 0
	for i = 1, 1500 do
		commits[i] = commit(tostring(i), 1, { fields = { f = "1", g = "2" }, posts = { post("all", i) } })
	end
	equal(db:commit(commits), {})
	db:dump(function(item)
		count = count + 1
		equal(item.kind == "agent" and item.value.fields, item.kind == "agent" and { f = "1", g = "2" })
		skynet.yield()
	end)
	equal(count, 3000)
	equal(pcall(db.dump, db, error), false)
	store(db, commit("a", 1))
	equal(load(db, "a").version, version(1))
end

cases["settings"] = function(db, options)
	equal({ db:get "format", db:get "other" }, { "1" })
	db:set("other", "\0'\xff")
	db:clear()
	equal({ db:get "format", db:get "other" }, { "1", "\0'\xff" })
	db:set("other", nil)
	equal(db:get "other", nil)
	db:set("format", "2")
	local ok, failure = pcall(open, options.url)
	db:set("format", "1")
	equal({ ok, failure.code }, { false, "refused" })
	assert(failure.message:find "newer", failure.message)
end

cases["a dump gives large bodies whole"] = function(db)
	local large = ("\0\xff"):rep(50000)
	local changes = { posts = { post("a", 1, large) }, failed = { failed("a", 2, large) } }
	changes.reminders = { r = reminder("r", 5, large) }
	store(db, commit("a", 1, changes))
	local values = {}
	db:dump(function(item)
		values[item.kind] = item.value
	end)
	equal({ values.post, values.failed, values.reminder }, { changes.posts[1], changes.failed[1], changes.reminders.r })
end

return cases
