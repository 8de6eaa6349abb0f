-- What a store does with waiting posts, reminders and failed posts.
local samples = require "support.store_samples"
local testing = require "support.testing"

local equal, ABSENT, all_pages, commit = testing.equal, samples.ABSENT, samples.all_pages, samples.commit
local failed, inbox, load, post = samples.failed, samples.inbox, samples.load, samples.post
local reminder, store = samples.reminder, samples.store

local cases = {}

cases["posts come in key order until they are consumed"] = function(db)
	local posts = { post("b", 1), post("b", 127), post("b", 128), post("b", 256), post("b", math.maxinteger) }
	store(db, commit("a", 1, { posts = { posts[5], posts[2], post("c", 1), post("b", 1, "other", "n") } }))
	store(db, commit("c", 1, { posts = { posts[4], posts[1] } }), commit("d", 1, { posts = { posts[3] } }))
	equal(inbox(db, "b").posts, posts)
	equal(inbox(db, "b", 0, 2).posts, { posts[1], posts[2] })
	equal(load(db, "b"), ABSENT)
	equal(db:count(), { m = { waiting = 6, failed = 0 }, n = { waiting = 1, failed = 0 } })
	store(db, commit("b", 1, { consumed = { posts[1].key, posts[3].key, post("b", 999).key } }))
	equal(inbox(db, "b").posts, { posts[2], posts[4], posts[5] })
	equal(
		{ db:receivers("m", nil, 9), db:receivers("m", "b", 9), db:receivers("m", "c", 9) },
		{ { "b", "c" }, { "c" }, {} }
	)
	store(db, commit("b", 2, { consumed = { posts[2].key, posts[4].key, posts[5].key } }))
	equal(db:receivers("m", nil, 9), { "c" })
	equal(db:count(), { m = { waiting = 1, failed = 0 }, n = { waiting = 1, failed = 0 } })
end

cases["an agent gets a post in the transaction that consumes its last one"] = function(db)
	store(db, commit("a", 1, { posts = { post("a", 1), post("b", 1) } }))
	store(
		db,
		commit("a", 2, { posts = { post("a", 2), post("b", 2) }, consumed = { post("a", 1).key } }),
		commit("b", 1, { consumed = { post("b", 1).key } })
	)
	equal({ inbox(db, "a").posts, inbox(db, "b").posts }, { { post("a", 2) }, { post("b", 2) } })
	equal(db:receivers("m", nil, 9), { "a", "b" })
end

cases["inboxes leave large bodies out, and those are read one by one"] = function(db)
	local small, large = ("\0\xff"):rep(4096), ("\0\xff"):rep(4096) .. "x"
	local posts = { post("a", 1, large), post("a", 2, small), post("a", 3, "") }
	store(
		db,
		commit("a", 1, { posts = posts, reminders = { l = reminder("l", 1, large), s = reminder("s", 2, small) } })
	)
	equal(inbox(db, "a"), {
		posts = { { manager = "m", id = "a", key = posts[1].key }, posts[2], posts[3] },
		reminders = { { name = "l", due = 1 }, reminder("s", 2, small) },
	})
	equal({ db:body("m", "a", posts[1].key), db:body("m", "a", posts[3].key) }, { large, "" })
	equal(db:body("m", "a", nil, "l"), large)
	equal({ db:body("m", "b", posts[1].key), db:body("m", "a", nil, "x") }, {})
	-- The more a read may hold, the smaller its bodies are.
	local crowd = {}
	for i = 1, 128 do
		crowd[i] = { manager = "m", id = i == 1 and "a" or tostring(i) }
	end
	local found = db:inboxes(crowd, 2, 100)[1]
	equal({ #found.posts, #found.reminders, found.posts[2].body, found.reminders[2].body }, { 3, 2 })
end

cases["reminders are replaced, deleted, and never early"] = function(db)
	local x, y, z = reminder("x", 1000), reminder("y", 999), reminder("z", 0)
	store(db, commit("a", 1, { reminders = { x = x, y = y, z = z, never = false } }))
	store(db, commit("b", 1, { reminders = { x = x } }), commit("a", 1, { manager = "n", reminders = { x = x } }))
	equal(inbox(db, "a", 999).reminders, { z, y })
	equal(inbox(db, "a", 1000, 1).reminders, { z })
	local later = reminder("y", 1700000000000, "later")
	store(db, commit("a", 2, { reminders = { y = later, z = false } }))
	equal(inbox(db, "a").reminders, { x, later })
	local due = { { due = 1000, id = "a", name = "x" }, { due = 1000, id = "b", name = "x" } }
	due[3] = { due = later.due, id = "a", name = "y" }
	equal(db:schedule("m", nil, 9), due)
	equal(db:schedule("m", due[1], 1), { due[2] })
	equal(db:schedule("m", { due = 1000, id = "aa", name = "gone" }, 9), { due[2], due[3] })
	equal({ db:count(), db:receivers("m", nil, 9) }, { {}, {} })
end

cases["failed posts are kept, listed and retried"] = function(db)
	local all = { failed("a", 1), failed("a", 2), failed("b", 1), failed("a", 1, "other", "n") }
	store(db, commit("s", 1, { posts = { post("a", 1), post("a", 3) } }))
	store(
		db,
		commit("a", 1, { manager = "n", failed = { all[4] } }),
		commit("b", 1, { failed = { all[3] } }),
		commit("a", 1, { consumed = { all[1].key }, failed = { all[2], all[1] } })
	)
	equal(inbox(db, "a").posts, { post("a", 3) })
	equal(db:count(), { m = { waiting = 1, failed = 3 }, n = { waiting = 0, failed = 1 } })
	equal(db:failed(nil, 9), all)
	local function page(after)
		return db:failed(after, 1)
	end
	local function place_of(item)
		return { manager = item.manager, id = item.id, key = item.key }
	end
	equal(all_pages(1, page, place_of), all)
	equal({ db:retry("m", "a", all[1].key), db:retry("m", "a", all[1].key) }, { true, false })
	equal(db:retry("m", "b", all[3].key), true)
	equal(inbox(db, "a").posts, { post("a", 1), post("a", 3) })
	equal({ db:failed(nil, 9), db:receivers("m", nil, 9) }, { { all[2], all[4] }, { "a", "b" } })
	equal(db:count().m, { waiting = 3, failed = 1 })
end

cases["a post that is set aside no longer waits"] = function(db)
	store(db, commit("s", 1, { posts = { post("a", 1) } }))
	store(db, commit("a", 1, { failed = { failed("a", 1) } }))
	equal({ inbox(db, "a").posts, db:receivers("m", nil, 9) }, { {}, {} })
	equal(db:count(), { m = { waiting = 0, failed = 1 } })
end

cases["the list of failed posts leaves large bodies out, and those are read one by one"] = function(db)
	local small, large = ("\0\xff"):rep(4096), ("\0\xff"):rep(4096) .. "x"
	local all = { failed("a", 1, large), failed("a", 2, small), failed("a", 3, "") }
	store(db, commit("a", 1, { failed = all, posts = { post("a", 4) } }))
	local key = all[1].key
	equal(db:failed(nil, 100), { { manager = "m", id = "a", key = key, error = all[1].error }, all[2], all[3] })
	equal(db:failed(nil, 10000)[2].body, nil, "a longer list has smaller bodies")
	equal({ db:body("m", "a", key, nil, true), db:body("m", "a", all[3].key, nil, true) }, { large, "" })
	equal({ db:body("m", "a", key), db:body("m", "a", post("a", 4).key, nil, true) }, {})
	equal(db:retry("m", "a", key), true)
	equal(db:body("m", "a", key), large)
end

return cases
