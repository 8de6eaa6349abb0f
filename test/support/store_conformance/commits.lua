-- What a store does with commits: versions, conflicts, and names and values of every kind and size.
local open = require "agent_manager.internal.store.open"
local samples = require "support.store_samples"
local testing = require "support.testing"

local equal, ABSENT, AWKWARD, all_pages = testing.equal, samples.ABSENT, samples.AWKWARD, samples.all_pages
local commit, contents, failed, fill = samples.commit, samples.contents, samples.failed, samples.fill
local inbox, load, post, reminder = samples.inbox, samples.load, samples.post, samples.reminder
local store, version = samples.store, samples.version

local LARGEST_VALUE = 15000000

local cases = {}

cases["an empty store"] = function(db)
	equal(load(db, "a"), ABSENT)
	equal(inbox(db, "a"), { posts = {}, reminders = {} })
	equal({ db:receivers("m", nil, 9), db:schedule("m", nil, 9), db:failed(nil, 9), db:count() }, { {}, {}, {}, {} })
	equal({ db:load {}, db:commit {}, db:inboxes({}, 0, 1), contents(db) }, { {}, {}, {}, {} })
	db:restore {}
end

cases["a commit changes only the fields that it names"] = function(db, options)
	store(db, commit("a", 1, { fields = { gold = "1", bag = "2", name = "3", never = false } }))
	store(db, commit("a", 2, { fields = { gold = "4", bag = false, empty = "" }, schema = 3, clock = 9 }))
	store(db, commit("a", 3, { schema = 3, clock = 10 }))
	local want = { version = version(3), schema = 3, clock = 10, fields = { gold = "4", name = "3", empty = "" } }
	local other = open(options.url)
	local a, b = { manager = "m", id = "a" }, { manager = "m", id = "b" }
	equal(other:load { b, a, { manager = "n", id = "a" } }, { ABSENT, want, ABSENT })
	other:close()
end

cases["integers keep all their bits"] = function(db)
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
end

cases["a conflict stores no part of its commit, and spares the others"] = function(db)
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
end

cases["each conflict of a large batch is found"] = function(db)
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
end

cases["a repeated commit meets its own version, and does not bring a consumed post back"] = function(db)
	local sending = commit("a", 1, { posts = { post("b", 1) } })
	store(db, sending)
	store(db, commit("b", 1, { consumed = { post("b", 1).key } }))
	equal(db:commit { sending }, { version(1) })
	equal(inbox(db, "b").posts, {})
end

cases["ids, keys and names are bytes"] = function(db)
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
end

cases["managers' names are bytes, and do not run into ids"] = function(db)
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
end

cases["the largest values"] = function(db)
	local large = ("\0'\\\xff\n"):rep(LARGEST_VALUE // 5)
	local changes = { fields = { f = large, g = large }, posts = { post("a", 1, large) } }
	changes.reminders = { r = reminder("r", 1, large) }
	store(db, commit("a", 1, changes))
	equal(load(db, "a").fields, changes.fields)
	equal({ db:body("m", "a", inbox(db, "a").posts[1].key), db:body("m", "a", nil, "r") }, { large, large })
end

cases["a thousand agents in a commit, and ten thousand fields in an agent"] = function(db)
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
end

cases["a commit that erases leaves only the agent's record"] = function(db)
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
end

return cases
