-- What every kind of store must do: the interface of lualib/agent_manager/internal/store/types.d.lua.
--
--   require("support.store_conformance").add { url = "mysql://...", server = "mysql" }
--   testing.run()
--
-- `server` is a name for support.servers, and adds the cases that restart it. `prefix` opens each case's name.
local databases = require "support.databases"
local open = require "agent_manager.internal.store.open"
local servers = require "support.servers"
local skynet = require "skynet"
local testing = require "support.testing"

local equal = testing.equal

local LONGEST_NAME, LARGEST_VALUE = 255, 15000000

-- Different as bytes, though many a database would take some of them for the same, or for part of a query.
local AWKWARD = {
	"",
	"\0",
	"\0\0",
	" ",
	"7",
	"07",
	"7.0",
	"a",
	"A",
	"a ",
	"a\0",
	"a\0b",
	"a\1",
	"a:b",
	"a.b",
	"ab",
	"$set",
	"_id",
	"%",
	"*",
	"{a}",
	"?",
	"\\",
	"\r\n",
	"'; DROP TABLE agents; --",
	'" OR ""="',
	"\u{e9}",
	"e\u{301}",
	"\u{1F600}",
	"\xc3\x28",
	"\xff",
	"\xff\xff",
	("\xff"):rep(LONGEST_NAME),
	("x"):rep(LONGEST_NAME - 1) .. "1",
	("x"):rep(LONGEST_NAME - 1) .. "2",
}
table.sort(AWKWARD) -- the daemon runs in the C locale, so this is byte order

local function version(number, writer)
	return { number = number, writer = number == 0 and 0 or writer or 1 }
end

local ABSENT = { version = version(0), schema = 0, clock = 0, fields = {} }

-- The commit that takes an agent to version `number`.
local function commit(id, number, changes)
	local whole =
		{ manager = "m", id = id, expected = version(number - 1), version = version(number), schema = 1, clock = 0 }
	for name, value in pairs(changes or {}) do
		whole[name] = value
	end
	return whole
end

local function post(id, stamp, body, manager)
	return { manager = manager or "m", id = id, key = string.pack(">i8i8", stamp, 1), body = body or "body" }
end

local function failed(id, stamp, body, manager)
	local item = post(id, stamp, body, manager)
	item.error = "it raised \0\xff'"
	return item
end

local function reminder(name, due, body)
	return { name = name, due = due, body = body or "body" }
end

local function store(db, ...)
	equal(db:commit { ... }, {}, "conflicts")
end

local function load(db, id, manager)
	return db:load({ { manager = manager or "m", id = id } })[1]
end

local function inbox(db, id, now, limit, manager)
	return db:inboxes({ { manager = manager or "m", id = id } }, now or math.maxinteger, limit or 100)[1]
end

-- Everything, by a name that does not depend on the order.
local function contents(db)
	local items = {}
	db:dump(function(item)
		local name = ("%s %q %q %q"):format(item.kind, item.manager, item.id, item.value.key or item.value.name or "")
		assert(not items[name], "an item was dumped twice")
		items[name] = item
	end)
	return items
end

-- Joins the pages that read(after) gives. `place_of` turns a page's last item into `after`.
local function all_pages(limit, read, place_of)
	local all, after = {}, nil
	repeat
		local page = read(after)
		assert(#page <= limit, "a page is too long")
		table.move(page, 1, #page, #all + 1, all)
		after = page[1] and (place_of and place_of(page[#page]) or page[#page])
	until #page < limit
	return all
end

local cases, server_cases = {}, {}

local function case(name, fn)
	cases[#cases + 1] = { name = name, fn = fn }
end

local function server_case(name, fn)
	server_cases[#server_cases + 1] = { name = name, fn = fn }
end

case("an empty store", function(db)
	equal(load(db, "a"), ABSENT)
	equal(inbox(db, "a"), { posts = {}, reminders = {} })
	equal({ db:receivers("m", nil, 9), db:schedule("m", nil, 9), db:failed(nil, 9), db:count() }, { {}, {}, {}, {} })
	equal({ db:load {}, db:commit {}, db:inboxes({}, 0, 1), contents(db) }, { {}, {}, {}, {} })
	db:restore {}
end)

case("a commit changes only the fields that it names", function(db, options)
	store(db, commit("a", 1, { fields = { gold = "1", bag = "2", name = "3", never = false } }))
	store(db, commit("a", 2, { fields = { gold = "4", bag = false, empty = "" }, schema = 3, clock = 9 }))
	store(db, commit("a", 3, { schema = 3, clock = 10 }))
	local want = { version = version(3), schema = 3, clock = 10, fields = { gold = "4", name = "3", empty = "" } }
	local other = open(options.url)
	local a, b = { manager = "m", id = "a" }, { manager = "m", id = "b" }
	equal(other:load { b, a, { manager = "n", id = "a" } }, { ABSENT, want, ABSENT })
	other:close()
end)

case("inboxes leave large bodies out, and those are read one by one", function(db)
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
end)

case("integers keep all their bits", function(db)
	local big = math.maxinteger
	local first, due = version(big - 1, big), (1 << 53) - 1
	store(
		db,
		commit("a", 1, { version = first, schema = 1 << 31, clock = big, reminders = { r = reminder("r", due) } })
	)
	local record = load(db, "a")
	equal(record, { version = first, schema = 1 << 31, clock = big, fields = {} })
	for _, number in ipairs { record.version.number, record.schema, inbox(db, "a").reminders[1].due } do
		equal(math.type(number), "integer")
	end
	equal(inbox(db, "a", due - 1).reminders, {})
	equal(db:commit { commit("a", 2, { expected = version(big - 1, big - 1) }) }, { first })
	equal(db:commit { commit("a", 2, { expected = version(big - 2, big) }) }, { first })
	store(db, commit("a", 2, { expected = first, version = version(big, big) }))
end)

case("a conflict stores no part of its commit, and spares the others", function(db)
	store(db, commit("a", 1, { fields = { f = "1" }, posts = { post("a", 1) }, reminders = { r = reminder("r", 1) } }))
	local before = contents(db)
	for _, expected in ipairs { version(0), version(1, 2), version(2) } do
		local stale = commit("a", 2, {
			expected = expected,
			fields = { f = false, g = "2" },
			reminders = { r = false, s = reminder("s", 2) },
			posts = { post("b", 2) },
			consumed = { post("a", 1).key },
			failed = { failed("a", 1) },
		})
		equal(db:commit { stale }, { version(1) })
		equal(contents(db), before)
	end
	local conflicts = db:commit { commit("b", 1), commit("a", 1), commit("c", 5), commit("d", 1) }
	equal(conflicts, { [2] = version(1), [3] = version(0) })
	equal({ load(db, "b").version, load(db, "c"), load(db, "d").version }, { version(1), ABSENT, version(1) })
end)

case("each conflict of a large batch is found", function(db)
	local first, second, agents, conflicts, records = {}, {}, {}, {}, {}
	for i = 1, 75 do
		local id, manager = tostring(i // 2), i % 2 == 0 and "m" or "n"
		local stored, expected = i % 3, i % 5 % 3 -- 0 is an absent agent
		if stored > 0 then
			first[#first + 1] = commit(id, 1, { manager = manager, version = version(stored), fields = { f = "old" } })
		end
		second[i] = commit(id, expected + 1, { manager = manager, fields = { f = "new " .. i } })
		agents[i], conflicts[i] = { manager = manager, id = id }, stored ~= expected and version(stored) or nil
		records[i] = { conflicts[i] or second[i].version, stored == expected and "new " .. i or stored > 0 and "old" }
	end
	equal(db:commit(first), {})
	equal(db:commit(second), conflicts)
	for i, record in ipairs(db:load(agents)) do
		equal({ record.version, record.fields.f or false }, records[i])
	end
end)

case("a repeated commit meets its own version, and does not bring a consumed post back", function(db)
	local sending = commit("a", 1, { posts = { post("b", 1) } })
	store(db, sending)
	store(db, commit("b", 1, { consumed = { post("b", 1).key } }))
	equal(db:commit { sending }, { version(1) })
	equal(inbox(db, "b").posts, {})
end)

case("ids, keys and names are bytes", function(db)
	local commits, agents, fields, reminders, due = {}, {}, {}, {}, {}
	for i, text in ipairs(AWKWARD) do
		commits[i] = commit(text, 1, { fields = { [text] = text }, posts = { post(text, 1, text) } })
		commits[i].reminders = { [text] = reminder(text, 5, text) }
		agents[i], fields[text], reminders[text] = { manager = "m", id = text }, text, reminder(text, 5, text)
		due[i] = { due = 5, id = text, name = text }
	end
	equal(db:commit(commits), {})
	store(db, commit("all", 1, { manager = "n", fields = fields, reminders = reminders }))
	local records, inboxes = db:load(agents), db:inboxes(agents, 5, 9)
	for i, text in ipairs(AWKWARD) do
		equal(records[i].fields, { [text] = text })
		equal(inboxes[i], { posts = { post(text, 1, text) }, reminders = { reminders[text] } })
	end
	equal(load(db, "all", "n").fields, fields)
	equal(#inbox(db, "all", 5, 100, "n").reminders, #AWKWARD)
	local function receivers(after)
		return db:receivers("m", after, 1)
	end
	local function schedule(after)
		return db:schedule("m", after, 1)
	end
	equal(all_pages(1, receivers), AWKWARD)
	equal(all_pages(1, schedule), due)
end)

case("managers' names are bytes, and do not run into ids", function(db)
	local counts = {}
	for _, name in ipairs(AWKWARD) do
		store(db, commit("a", 1, { manager = name, fields = { f = name }, posts = { post("a", 1, name, name) } }))
		counts[name] = { waiting = 1, failed = 0 }
	end
	equal(db:count(), counts)
	for _, name in ipairs(AWKWARD) do
		equal(load(db, "a", name).fields, { f = name })
		equal(db:receivers(name, nil, 9), { "a" })
	end
	for _, between in ipairs { "", ":", "\0", "/" } do
		store(
			db,
			commit("z", 1, { manager = "x" .. between .. "y" }),
			commit("y" .. between .. "z", 1, { manager = "x" })
		)
	end
end)

case("the largest values", function(db)
	local large = ("\0'\\\xff\n"):rep(LARGEST_VALUE // 5)
	local changes = { fields = { f = large, g = large }, posts = { post("a", 1, large) } }
	changes.reminders = { r = reminder("r", 1, large) }
	store(db, commit("a", 1, changes))
	equal(load(db, "a").fields, changes.fields)
	equal({ db:body("m", "a", inbox(db, "a").posts[1].key), db:body("m", "a", nil, "r") }, { large, large })
end)

case("a thousand agents in a commit, and ten thousand fields in an agent", function(db)
	local commits, agents, fields, deletions = {}, {}, {}, {}
	for i = 1, 1000 do
		commits[i] = commit(tostring(i), 1, { fields = { f = tostring(i) }, posts = { post("all", i) } })
		agents[i] = { manager = "m", id = tostring(i) }
	end
	equal(db:commit(commits), {})
	local records = db:load(agents)
	for i = 1, 1000 do
		equal(records[i].fields, { f = tostring(i) })
	end
	equal({ #db:inboxes(agents, 0, 1), #inbox(db, "all", 0, 2000).posts }, { 1000, 1000 })
	for i = 1, 10000 do
		fields["f" .. i], deletions["f" .. i] = tostring(i), false
	end
	store(db, commit("wide", 1, { fields = fields }))
	equal(load(db, "wide").fields, fields)
	store(db, commit("wide", 2, { fields = deletions }))
	equal(load(db, "wide").fields, {})
end)

case("posts come in key order until they are consumed", function(db)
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
end)

case("an agent gets a post in the transaction that consumes its last one", function(db)
	store(db, commit("a", 1, { posts = { post("a", 1), post("b", 1) } }))
	store(
		db,
		commit("a", 2, { posts = { post("a", 2), post("b", 2) }, consumed = { post("a", 1).key } }),
		commit("b", 1, { consumed = { post("b", 1).key } })
	)
	equal({ inbox(db, "a").posts, inbox(db, "b").posts }, { { post("a", 2) }, { post("b", 2) } })
	equal(db:receivers("m", nil, 9), { "a", "b" })
end)

case("reminders are replaced, deleted, and never early", function(db)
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
end)

case("failed posts are kept, listed and retried", function(db)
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
end)

case("a post that is set aside no longer waits", function(db)
	store(db, commit("s", 1, { posts = { post("a", 1) } }))
	store(db, commit("a", 1, { failed = { failed("a", 1) } }))
	equal({ inbox(db, "a").posts, db:receivers("m", nil, 9) }, { {}, {} })
	equal(db:count(), { m = { waiting = 0, failed = 1 } })
end)

local function fill(db, id, manager)
	local changes = { manager = manager, fields = { f = id, ["\0"] = "\xff" }, schema = 2, clock = 7 }
	changes.posts, changes.failed = { post(id, 1, id, manager) }, { failed(id, 2, id, manager) }
	changes.reminders = { r = reminder("r", 5, id) }
	store(db, commit(id, 1, changes))
end

case("a commit that erases leaves only the agent's record", function(db)
	fill(db, "a ", "m")
	fill(db, "a", "n")
	local others, counts = contents(db), db:count()
	fill(db, "a", "m")
	local before = contents(db)
	equal(db:commit { commit("a", 1, { erases = true }) }, { version(1) })
	equal(contents(db), before)
	store(db, commit("a", 2, { erases = true, schema = 0, clock = 7 }))
	local empty = { version = version(2), schema = 0, clock = 7, fields = {} }
	others['agent "m" "a" ""'] = { kind = "agent", manager = "m", id = "a", value = empty }
	equal({ contents(db), db:count(), db:receivers("m", nil, 9) }, { others, counts, { "a " } })
	equal({ load(db, "a"), #db:schedule("m", nil, 9) }, { empty, 1 })
	store(db, commit("a", 3, { fields = { g = "1" }, posts = { post("absent", 1) } }))
	store(db, commit("b", 1, { posts = { post("b", 1) } }), commit("absent", 1, { erases = true }), commit("a", 4))
	equal({ load(db, "absent").version, inbox(db, "absent").posts }, { version(1), {} })
	equal({ load(db, "a").fields, db:receivers("m", nil, 9) }, { { g = "1" }, { "a ", "b" } })
end)

case("dump, clear and restore lose nothing", function(db)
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
end)

case("a dump gives many items, and its `emit` may block or raise", function(db)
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
end)

case("settings", function(db, options)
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
end)

-- Returns nil if the store was unavailable.
local function attempt(fn, ...)
	local ok, result = pcall(fn, ...)
	if not ok then
		assert(
			type(result) == "table" and result.code == "unavailable",
			type(result) == "table" and result.message or result
		)
		skynet.sleep(2)
	end
	return ok and result or nil
end

-- Adds 1 to two agents' counters, `times` times each. Each commit also sends a post. A commit is repeated until it is
-- settled, and the `log` field tells whether it was stored.
local function count_up(db, writer, times, ids)
	local left = { [ids[1]] = times, [ids[2]] = times }
	while left[ids[1]] + left[ids[2]] > 0 do
		local records = attempt(db.load, db, { { manager = "m", id = ids[1] }, { manager = "m", id = ids[2] } })
		local commits = {}
		for i, record in ipairs(records or {}) do
			local number, fields = record.version.number, record.fields
			equal({ fields.count or "0", #(fields.log or "") }, { tostring(number), number }, "a record in part")
			left[ids[i]] = times - select(2, (fields.log or ""):gsub(writer, ""))
			if left[ids[i]] > 0 then
				local changes = { expected = record.version, version = version(number + 1, writer) }
				changes.fields = { count = tostring(number + 1), log = (fields.log or "") .. writer }
				changes.posts = { post("to " .. ids[i], (number + 1) * 10 + writer) }
				commits[#commits + 1] = commit(ids[i], 0, changes)
			end
		end
		attempt(db.commit, db, commits)
	end
end

local function check_counters(db, total)
	for _, id in ipairs { "a", "b" } do
		equal({ load(db, id).fields.count, #inbox(db, "to " .. id, 0, 2 * total).posts }, { tostring(total), total })
	end
	equal(db:count(), { m = { waiting = 2 * total, failed = 0 } })
end

case("two connections that race lose no update", function(db, options)
	databases.together(2, function(writer)
		local own = open(options.url)
		count_up(own, writer, 25, writer == 1 and { "a", "b" } or { "b", "a" })
		own:close()
	end)()
	check_counters(db, 50)
end)

case("of two first commits, one wins", function(db, options)
	local connections = { db, (open(options.url)) }
	for round = 1, 10 do
		local id, winners = tostring(round), {}
		databases.together(2, function(writer)
			local own = connections[writer]
			local first = commit(id, 1, { version = version(1, writer), fields = { ["by " .. writer] = "" } })
			local conflicts = testing.wait_for(function()
				return attempt(own.commit, own, { first })
			end)
			winners[writer] = (conflicts[1] or first.version).writer
		end)()
		equal(winners[1], winners[2])
		equal(load(db, id).fields, { ["by " .. winners[1]] = "" })
	end
	connections[2]:close()
end)

server_case("a server that is down is unavailable, and has every commit when it is back", function(db, options)
	fill(db, "a", "m")
	local before = contents(db)
	servers.kill(options.server)
	local failures = { select(2, pcall(load, db, "a")), select(2, pcall(db.commit, db, { commit("a", 2) })) }
	failures[3] = select(2, pcall(open, options.url))
	servers.start(options.server)
	for i = 1, 3 do
		equal(failures[i].code, "unavailable")
		equal(type(failures[i].message), "string")
	end
	testing.wait_for(function()
		return attempt(load, db, "a")
	end)
	equal(contents(db), before)
end)

server_case("commits are whole and stored once when the server is killed among them", function(db, options)
	local own = open(options.url)
	local join = databases.together(1, function()
		count_up(own, 1, 200, { "a", "b" })
	end)
	repeat
		local record = attempt(load, db, "a")
	until record and record.version.number >= 20
	servers.kill(options.server)
	servers.start(options.server)
	join()
	own:close()
	testing.wait_for(function()
		return attempt(load, db, "a")
	end)
	check_counters(db, 200)
end)

local conformance = { commit = commit, contents = contents, post = post, reminder = reminder, version = version }

function conformance.add(options)
	local function run(fn)
		local db = open(options.url)
		local _ <close> = setmetatable({}, {
			__close = function()
				db:close()
			end,
		})
		db:clear()
		fn(db, options)
	end
	local function describe(failure)
		return debug.traceback(
			type(failure) == "table" and ("%s: %s"):format(failure.code, failure.message) or failure,
			2
		)
	end
	for _, list in ipairs { cases, options.server and server_cases } do
		for _, entry in ipairs(list) do
			testing.case((options.prefix or "") .. entry.name, function()
				assert(xpcall(run, describe, entry.fn))
			end)
		end
	end
end

return conformance
