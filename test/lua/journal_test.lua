-- What the journal stores, refuses and says. journal_model_test.lua has the random transactions.
local fields_of = require "support.journal_fields"
local journal = require "agent_manager.internal.journal"
local sharetable = require "skynet.sharetable"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal, raises = testing.case, testing.equal, testing.raises
local pack, unpack = skynet.packstring, skynet.unpack

local DELETED, NIL = "deleted", "stored as nil"

local function packed(values)
	local fields = {}
	for key, value in pairs(values) do
		fields[pack(key)] = value == NIL and pack(nil) or pack(value)
	end
	return fields
end

-- Runs a transaction, and returns the fields that it wrote.
local function transact(body, is_undone)
	journal.begin()
	body()
	local fields = fields_of(journal.commit())
	if is_undone then
		journal.undo()
	elseif fields then
		journal.forget(1)
	end
	local values = fields and {}
	for key, value in pairs(fields or {}) do
		values[unpack(key)] = not value and DELETED or value == pack(nil) and NIL or unpack(value)
	end
	return values
end

local function loaded(defaults, stored)
	local state = journal.new(defaults)
	journal.load(packed(stored))
	journal.fill_defaults()
	return state
end

local function assign(t, key, value)
	t[key] = value
end

local function nested(depth)
	return depth == 0 and "leaf" or { nested(depth - 1) }
end

case("only changed fields are written, and the first change also writes the defaults", function()
	local state = loaded({ gold = 0, bag = {}, name = "new" }, { name = "Ann", old = 1 })
	equal(
		transact(function()
			state.gold, state.bag = 0, state.bag
		end),
		nil
	)
	local fields = transact(function()
		state.gold = 5
	end, true)
	equal(fields, { gold = 5, bag = {} })
	raises("no commit to undo", journal.undo)
	equal(
		transact(function()
			state.gold = 6
		end),
		{ gold = 6, bag = {} }
	)
	equal(
		transact(function()
			state.bag[1] = "axe"
		end),
		{ bag = { "axe" } }
	)
	equal(
		transact(function()
			state.name, state.old = nil, nil
		end),
		{ name = NIL, old = DELETED }
	)
	equal(loaded({ gold = 0, name = "new" }, { name = NIL }), { gold = 0 })
end)

case("numbers that are equal but stored differently are changes, and NaN is not", function()
	local state = loaded({}, { one = 1, zero = 0.0, nan = 0 / 0 })
	local fields = transact(function()
		state.one, state.zero, state.nan = 1.0, -state.zero, state.nan
	end)
	equal({ math.type(fields.one), 1 / fields.zero, fields.nan }, { "float", -math.huge })
end)

case("a whole float is the same key as its integer, and nil and NaN are no keys", function()
	local state = loaded({}, { [1] = 1 })
	journal.begin()
	state[1.0], state[2.0] = 5, 6
	state[1] = 7
	raises("index is nil", assign, state, nil, 1)
	raises("index is NaN", assign, state, 0 / 0, 1)
	equal(fields_of(journal.commit()), packed { 7, 6 })
	journal.undo()
	equal(state, { 1 })
end)

case("a commit of one field makes no garbage", function()
	local state = loaded({}, { gold = 0, bag = { axe = 0 } })
	local function earn()
		journal.begin()
		state.gold, state.bag.axe = state.gold + 1, state.gold + 1
		skynet.trash(journal.commit())
		journal.forget(1)
	end
	collectgarbage "stop"
	earn()
	local before = collectgarbage "count"
	for _ = 1, 100 do
		earn()
	end
	local after = collectgarbage "count"
	collectgarbage "restart"
	equal(after, before)
end)

for _, ending in ipairs { "rollback", "undo", "commit" } do
	case(("a new default meets a change that has created its field, and then a %s"):format(ending), function()
		local state = loaded({ gold = 0 }, { gold = 1 })
		journal.begin()
		state.pets, state.rank = { "cat" }, 7
		if ending == "undo" then
			skynet.trash(journal.commit())
		end
		journal.add_defaults { pets = { names = {} }, rank = 1 }
		equal(state, { gold = 1, pets = { "cat" }, rank = 7 })
		if ending == "commit" then
			skynet.trash(journal.commit())
			journal.forget(1)
			equal(state, { gold = 1, pets = { "cat" }, rank = 7 })
			return
		end
		journal[ending]()
		equal(state, { gold = 1, pets = { names = {} }, rank = 1 })
		equal(pcall(assign, state.pets.names, 1, "dog"), false)
		local written = transact(function()
			state.pets.names[1] = "dog"
		end)
		equal(written, { pets = { names = { "dog" } }, rank = 1 })
	end)
end

case("a load fills the tables of the defaults, and a migration sees only what was stored", function()
	local Bag, defaults = {}, { bag = { size = 5, items = {} }, pets = {}, level = 1 }
	local state = journal.new(defaults)
	local bag, items, pets = setmetatable(state.bag, Bag), state.bag.items, state.pets
	journal.load(packed { bag = { items = { "axe" } }, cat = { age = 2 } })
	equal(state, { bag = { items = { "axe" } }, cat = { age = 2 } })
	equal(
		transact(function()
			pets.cat, state.cat = state.cat, nil
			journal.fill_defaults()
		end),
		{ pets = { cat = { age = 2 } }, cat = DELETED, level = 1 }
	)
	assert(state.bag == bag and bag.items == items and state.pets == pets and getmetatable(bag) == Bag)
	equal(
		transact(function()
			pets.cat.age = 3
		end),
		{ pets = { cat = { age = 3 } } }
	)
	equal(defaults, { bag = { size = 5, items = {} }, pets = {}, level = 1 })
end)

case("damaged fields are refused, and nothing changes", function()
	local state = journal.new { gold = 1 }
	for text, fields in pairs {
		["at state.bag: invalid serialize stream"] = { [pack "bag"] = pack({ 1, 2 }):sub(1, -2) },
		["at state.bag: it is not one packed value"] = { [pack "bag"] = pack(1, 2) },
		["at state.gold: it is not one packed value"] = { [pack "gold"] = "" },
		["state.bag[1]: it is a light userdata"] = packed { bag = { (debug.upvalueid(loaded, 1)) } },
		["damaged, at a key"] = { ["\255"] = pack(1) },
		["not in the usual form"] = { [pack(1.0)] = pack(1) },
	} do
		raises(text, journal.load, fields)
		equal(state, { gold = 1 })
	end
end)

case("what cannot be stored is refused with its path", function()
	local state = loaded({}, { bag = { { name = "axe" } }, other = {} })
	for text, write in pairs {
		["state.bag[1].use: it is a function"] = function()
			state.bag[1].use = print
		end,
		['state.x["a\\010b"][1]: it is a thread'] = function()
			state.x = { ["a\nb"] = { (coroutine.running()) } }
		end,
		["state.bag[a userdata]: its key is a userdata"] = function()
			state.bag[io.stdout] = 1
		end,
		["state.hand: the same table is also at state.bag[1]"] = function()
			state.hand = state.bag[1]
		end,
		["state.bag[1].owner: the same table is also at state,"] = function()
			state.bag[1].owner = state
		end,
		["state.bag[1].in_bag: the same table is also at state.bag,"] = function()
			state.bag[1].in_bag = state.bag
		end,
		["state.x: its metatable has __pairs"] = function()
			state.x = setmetatable({}, { __pairs = next })
		end,
		["give state.bag a metatable that has __mode"] = function()
			setmetatable(state.bag, { __mode = "v" })
		end,
		["nested more than 32 deep"] = function()
			state.x = nested(33)
		end,
		["a top-level key must be"] = function()
			state[{}] = 1
		end,
		["at most 255 bytes"] = function()
			state[("k"):rep(253)] = 1
		end,
		["state.x: it packs to more than 15000000 bytes"] = function()
			state.x = ("x"):rep(15000000 - 4)
		end,
	} do
		raises(text, transact, write)
		journal.rollback()
		equal(state, { bag = { { name = "axe" } }, other = {} })
	end
	assert(transact(function()
		state.x, state[("k"):rep(252)] = nested(32), ("x"):rep(15000000 - 5)
	end))
	raises("state.a.f: it is a function", journal.new, { a = { f = print } })
end)

case("no other task may write while a transaction blocks", function()
	local state = loaded({}, { bag = { 1 } })
	equal(
		transact(function()
			state.bag[1], state.new = 2, { {} }
			local task, failures = coroutine.running(), {}
			skynet.fork(function()
				failures = { select(2, pcall(assign, state.bag, 1, 3)), select(2, pcall(rawset, state.new[1], "a", 3)) }
				skynet.wakeup(task)
			end)
			skynet.wait()
			assert(failures[1]:find "journal_test.lua:%d+: attempt to change state.bag%[1%] outside a transaction")
			equal(failures[2], "attempt to change state.new[1].a outside a transaction")
		end),
		{ bag = { 2 }, new = { {} } }
	)
end)

case("a finalizer is no part of the transaction that it interrupts", function()
	local state, failure = loaded({}, { gold = 1 }), nil
	equal(
		transact(function()
			setmetatable({}, {
				__gc = function()
					failure = select(2, pcall(assign, state, "gold", 2))
				end,
			})
			collectgarbage()
		end),
		nil
	)
	assert(failure:find "outside a transaction")
end)

case("__newindex works, and a loop of it ends", function()
	local state = loaded({}, { front = { own = 1 }, back = {} })
	setmetatable(state.front, { __newindex = state.back })
	equal(
		transact(function()
			state.front.a = 1
		end),
		{ back = { a = 1 } }
	)
	equal(
		transact(function()
			state.front.own = 2
		end),
		{ front = { own = 2 } }
	)
	setmetatable(state.back, { __newindex = state.front })
	raises("chain too long", assign, state.front, "b", 1)
end)

case("a shared table becomes a copy, which an update leaves alone", function()
	sharetable.loadstring("items", "return { axe = { cost = { 1 } } }")
	local state, items = loaded({}, {}), sharetable.query "items"
	local axe = { cost = { 1 } }
	equal(
		transact(function()
			state.a, state.b = items.axe, { items.axe }
		end),
		{ a = axe, b = { axe } }
	)
	sharetable.loadstring("items", "return { axe = { cost = { 2 } } }")
	sharetable.update "items"
	equal({ items.axe.cost[1], state.b[1] }, { 2, axe })
	equal(
		transact(function()
			state.a.cost[1] = 3
		end),
		{ a = { cost = { 3 } } }
	)
end)

case("so does one that is a key", function()
	sharetable.loadstring("keys", "return { axe = { cost = 1 } }")
	local state, items = loaded({}, { owned = {} }), sharetable.query "keys"
	transact(function()
		state.owned[items.axe] = { [{ items.axe }] = items.axe }
	end, true)
	equal(state, { owned = {} })
	transact(function()
		state.owned[items.axe] = { [{ items.axe }] = items.axe }
	end)
	sharetable.loadstring("keys", "return { axe = { cost = 2 } }")
	sharetable.update "keys"
	local key, inner = next(state.owned)
	local axe = { cost = 1 }
	equal({ items.axe.cost, key, next(state.owned, key), next(inner) }, { 2, axe, nil, { axe }, axe })
end)

case("sproto decodes into the state", function()
	local protocol = require("sproto").parse ".item { name 0 : string  count 1 : integer }"
	local state = loaded({}, { item = {} })
	local function decode()
		require("sproto.core").decode(
			require("sproto.core").querytype(protocol.__cobj, "item"),
			protocol:encode("item", { name = "axe", count = 2 }),
			state.item
		)
	end
	raises("outside a transaction", decode)
	equal(transact(decode), { item = { name = "axe", count = 2 } })
end)

case("memory follows the change, and fields that come and go leave nothing behind", function()
	local stored = {}
	for i = 1, 10000 do
		stored[i] = { i }
	end
	local state = loaded({}, stored)
	local function growth(body)
		collectgarbage()
		local before = collectgarbage "count"
		body()
		return collectgarbage "count" - before
	end
	assert(growth(function()
		collectgarbage "stop"
		transact(function()
			for i = 1, 10000 do
				state[7][1] = i
			end
		end)
		collectgarbage "restart"
	end) < 8)
	state = loaded({}, {})
	assert(growth(function()
		for i = 1, 5000 do
			transact(function()
				state["order" .. i], state["order" .. i - 1] = { {} }, nil
			end)
		end
		collectgarbage()
	end) < 8)
end)

testing.run()
