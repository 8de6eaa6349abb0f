-- Random transactions on a journal. The model is what a store would hold, and a copy of each table before each step.
local call_with_failures = require "failing_lua_memory"
local fields_of = require "support.journal_fields"
local journal = require "agent_manager.internal.journal"
local sharetable = require "skynet.sharetable"
local skynet = require "skynet"
local table_user = require "table_user"
local testing = require "support.testing"

local equal, random = testing.equal, math.random
local unpack = skynet.unpack

local KEYS = { 1, 2, 3, 4, 5, "a", "b", "c", "key", ("long"):rep(20), 1.5, true, false }
local SCALARS = { 0, 1, 1.0, -0.0, 0.0, 300, 1 << 40, "x", ("y"):rep(50), true, false }
local CLASS = {}

local shared ---@type table
local state, store, history, known
local seen = setmetatable({}, {
	__index = function()
		return 0
	end,
})

local function count(event)
	seen[event] = seen[event] + 1
end

local function pick(list)
	return list[random(#list)]
end

local function defaults()
	return { a = 1, b = { a = { 1, 2 }, b = 2 }, key = {} }
end

-- Text that is the same for values that are stored alike.
local function describe(value)
	if type(value) ~= "table" then
		return ("%q"):format(value)
	end
	local entries = {}
	for key, item in next, value do
		entries[#entries + 1] = describe(key) .. "=" .. describe(item)
	end
	table.sort(entries)
	return "{" .. table.concat(entries, ",") .. "}"
end

local function is_shared(t)
	return t == shared or t == shared.a
end

-- The tables of the state, and whether it can be stored.
local function survey()
	local tables, is_listed, is_storable = {}, {}, true
	local function visit(value)
		if type(value) == "function" or is_listed[value] then
			is_storable = false
		elseif type(value) == "table" and not is_shared(value) then
			is_listed[value], tables[#tables + 1] = true, value
			for _, key in ipairs(KEYS) do -- in a fixed order, so that a seed repeats
				visit(rawget(value, key))
			end
			for key, item in next, value do
				if type(key) == "table" or math.type(key) == "integer" and key > 5 then
					is_storable = is_storable and not (value == state and type(key) == "table")
					visit(key)
					visit(item)
				end
			end
		end
	end
	visit(state)
	return tables, is_storable, is_listed
end

local function take_snapshot()
	local snapshot = {}
	for _, t in ipairs((survey())) do
		local entries = {}
		for key, value in next, t do
			entries[key] = value
		end
		snapshot[t] = { entries = entries, metatable = getmetatable(t) }
	end
	return snapshot
end

local function is_alike(a, b)
	return rawequal(a, b) and (type(a) ~= "number" or describe(a) == describe(b))
end

local function matches_snapshot(snapshot)
	for t, was in pairs(snapshot) do
		for _, side in ipairs { t, was.entries } do
			for key in next, side do
				if not is_alike(rawget(t, key), was.entries[key]) then
					return false
				end
			end
		end
	end
	return true
end

local function check_snapshot(snapshot)
	assert(matches_snapshot(snapshot))
	for t, was in pairs(snapshot) do
		assert(getmetatable(t) == was.metatable)
	end
end

local function stored_state()
	local values = defaults()
	for key, value in pairs(store) do
		values[unpack(key)] = unpack(value)
	end
	return values
end

-- The state is what a load would give. Its tables are guarded, and no others.
local function check_at_rest()
	equal(describe(state), describe(stored_state()))
	local tables, _, is_listed = survey()
	for _, t in ipairs(tables) do
		assert(not pcall(rawset, t, "probe", nil))
	end
	for _, t in ipairs(known) do
		assert(is_listed[t] or pcall(rawset, t, "probe", nil))
	end
end

local function new_table()
	local t = {}
	known[#known + 1] = t
	for _ = 1, random(0, 3) do
		t[pick(KEYS)] = random(4) == 1 and new_table() or pick(SCALARS)
	end
	return t
end

local function new_value()
	local kind = random(60)
	if kind <= 3 and #known > 0 then
		return pick(known)
	elseif kind <= 5 then
		return kind == 4 and shared or print
	elseif kind <= 45 then
		return kind <= 25 and new_table() or pick(SCALARS)
	end
end

local WRITES = {
	function(t, value)
		t[pick(KEYS)] = value
	end,
	function(t, value)
		t[pick(KEYS)] = value
	end,
	function(t, value)
		t.a = value
	end,
	function(t, value)
		t[2] = value
	end,
	function(t, value)
		t[3.0] = value
	end,
	function(_ENV, value) -- luacheck: ignore
		(function()
			b = value -- luacheck: ignore
		end)()
	end,
	function(t, value)
		rawset(t, pick(KEYS), value)
	end,
	function(t, value)
		setmetatable({}, { __newindex = t })[pick(KEYS)] = value
	end,
	function(t, value)
		table.insert(t, 1, value)
	end,
	function(t, value)
		table_user.write_with(t, pick { "settable", "setfield", "seti", "rawset", "rawseti" }, value)
	end,
	function(t, value)
		coroutine.wrap(function()
			t.c = value
		end)()
	end,
	function(t, value)
		t[t ~= state and new_table() or 1] = value
	end,
	function(t)
		table.remove(t)
	end,
	function(t)
		t[1], t[2], t[3] = t[3], t[1], t[2]
	end,
	function(t)
		setmetatable(t, random(2) == 1 and CLASS or nil)
	end,
	function(t)
		local key = pick(KEYS)
		local value = t[key]
		t[key] = 7
		t[key] = value
	end,
	function(t)
		for key in next, t do
			t[key] = nil
		end
	end,
	function(t)
		local to, key = pick((survey())), pick(KEYS)
		local value = t[key]
		t[key] = nil
		to[pick(KEYS)] = value
	end,
	function(t)
		local to = pick((survey()))
		table.move(t, 1, 2, 2, to)
		t[1], t[2] = nil, nil
	end,
	function(t) -- into a new table, which is filled after it has entered the state
		local key, box = pick(KEYS), new_table()
		local value = t[key]
		t[key] = box
		box.c = value
	end,
}

-- Sometimes an allocation fails: once, which makes Lua collect, or twice, which raises. Returns as pcall.
local function try(fn, ...)
	if random(4) > 1 then
		return pcall(fn, ...)
	end
	return select(2, call_with_failures(random(0, pick { 2, 10, 30 }), random(2), fn, ...))
end

local function until_done(event, fn, ...)
	for successes = random(0, 1), math.huge do
		local _, ok, failure = call_with_failures(successes, 2, fn, ...)
		if ok then
			return
		end
		assert(failure:find "not enough memory" or failure:find "stack overflow", failure)
		count(event .. " out of memory")
	end
end

local function write_at_random()
	local t = random(8) == 1 and #known > 0 and pick(known) or pick((survey()))
	local ok, failure = try(pick(WRITES), t, new_value())
	assert(
		ok or failure:find "not enough memory" or failure:find "stack overflow" or failure:find "out of bounds",
		failure
	)
	if random(30) == 1 then
		collectgarbage(pick { "collect", "step", "generational", "incremental" })
	end
end

local function apply(fields)
	local before = store
	store = {}
	for _, source in ipairs { before, fields } do
		for key, value in pairs(source) do
			store[key] = value or nil
		end
	end
	return before
end

local function forget_some()
	local forgotten = math.min(random(2), #history)
	if forgotten > 0 then
		journal.forget(forgotten)
		history = table.move(history, forgotten + 1, #history, 1, {})
		count "forget"
	end
end

local function transact()
	local snapshot = take_snapshot()
	journal.begin()
	for _ = 1, random(random(8) == 1 and 40 or 5) do -- a long transaction gets an index
		write_at_random()
		if random(20) == 1 then
			forget_some()
		end
	end
	if random(5) > 1 then
		local _, is_storable = survey()
		local is_unchanged = matches_snapshot(snapshot)
		local ok, fields, size = try(journal.commit)
		if not ok and (fields:find "not enough memory" or fields:find "stack overflow") then
			count "commit out of memory"
			ok, fields, size = pcall(journal.commit)
		end
		equal(ok, is_storable, tostring(fields))
		if ok then
			fields = fields_of(fields, size)
			equal(fields == nil, is_unchanged)
			count(fields and "commit" or "no change")
			if fields then
				history[#history + 1] = { snapshot = snapshot, store = apply(fields) }
			else -- there is no undo for a change of metatables alone
				for _, step in ipairs(history) do
					step.has_other_metatables = true
				end
			end
			return
		end
		count(fields:find "also at" and "two paths" or "other refusal")
	end
	until_done("rollback", journal.rollback)
	check_snapshot(snapshot)
end

local function undo_some()
	for _ = 1, math.min(random(4), #history) do
		local step = table.remove(history)
		until_done("undo", journal.undo)
		store = step.store
		assert(matches_snapshot(step.snapshot))
		if not step.has_other_metatables then
			check_snapshot(step.snapshot)
		end
		count "undo"
	end
end

local function change_free_tables()
	local _, _, is_listed = survey()
	for _, t in ipairs(known) do
		if not is_listed[t] and random(3) == 1 then
			t[pick(KEYS)] = pick(SCALARS)
			t[pick(KEYS)] = nil
			setmetatable(t, random(2) == 1 and CLASS or nil)
		end
	end
end

local function reload()
	state, history = journal.new(defaults()), {}
	journal.load(store)
	journal.fill_defaults()
	local tables = survey()
	table.move(tables, 2, #tables, #known + 1, known)
end

testing.case("the state is always what the store would give, and comes back in the same tables", function()
	sharetable.loadstring("model", "return { 1, a = { b = 2 } }")
	shared = sharetable.query "model"
	for _ in testing.seeds(tonumber(os.getenv "JOURNAL_SEEDS") or 30) do
		store, known = {}, {}
		reload()
		for _ = 1, 80 do
			local kind = random(20)
			local step = kind == 1 and reload or kind <= 3 and undo_some or kind <= 5 and change_free_tables or transact
			step()
			check_at_rest()
		end
	end
	for _, event in ipairs {
		"commit",
		"no change",
		"two paths",
		"other refusal",
		"undo",
		"forget",
		"commit out of memory",
		"rollback out of memory",
		"undo out of memory",
	} do
		assert(seen[event] > 0, event)
	end
end)

testing.run()
