-- Sample commits for the tests of stores, and short ways to write and read them through a connection.
local equal = require("support.testing").equal

local LONGEST_NAME = 255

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

local function fill(db, id, manager)
	local changes = { manager = manager, fields = { f = id, ["\0"] = "\xff" }, schema = 2, clock = 7 }
	changes.posts, changes.failed = { post(id, 1, id, manager) }, { failed(id, 2, id, manager) }
	changes.reminders = { r = reminder("r", 5, id) }
	store(db, commit(id, 1, changes))
end

return {
	ABSENT = ABSENT,
	AWKWARD = AWKWARD,
	all_pages = all_pages,
	commit = commit,
	contents = contents,
	failed = failed,
	fill = fill,
	inbox = inbox,
	load = load,
	post = post,
	reminder = reminder,
	store = store,
	version = version,
}
