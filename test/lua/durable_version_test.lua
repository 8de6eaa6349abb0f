-- Loading a durable agent whose code has changed, or whose stored state is damaged.
local durable = require "support.durable"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal, store = durable.case, testing.equal, durable.store

local function record(manager, id)
	return (store("load", manager.name, id, false, 1))
end

local function reload(manager, id, beginning)
	assert(manager:destroy_agent(id))
	durable.begin_with(id, beginning)
	return manager:get_or_load_agent(id)
end

local function assert_refused(manager, id, beginning, want)
	local before = record(manager, id)
	testing.expect_log('agent "' .. id)
	assert(manager:destroy_agent(id))
	durable.begin_with(id, beginning)
	testing.wait_for(function()
		local address, cause = manager:get_or_load_agent(id)
		assert(not address, "it loaded")
		return cause:find(want, 1, true)
	end)
	equal(record(manager, id), before)
end

local THIRD = [[state = agent.state({ coins = 0, bag = {}, level = 1 }, { version = 3, migrate = {
	function(old) old.coins, old.gold = old.gold * 100, nil end,
	function(old) skynet.yield(); table.insert(old.bag, old.coins); assert(not fails, "bad step") end } })]]

durable.case_for_each_policy("migrations run once, in order; new fields get their defaults", {}, function(manager)
	local id = "old" .. manager.name
	manager:get_or_load_agent(id)
	manager:agent_call(id, "add", 2)
	for _ = 1, 2 do
		assert(reload(manager, id, THIRD))
		equal(manager:agent_call(id, "get"), { coins = 200, bag = { 200 }, level = 1 })
		equal(record(manager, id).schema, 3)
	end
end)

local WITH_LOCALS = [[state = agent.state({ wallet = { gold = 0 }, bag = { items = {} }, chest = {} }, %s)
	wallet, bag, items, chest = state.wallet, state.bag, state.bag.items, state.chest]]

for name, step in pairs {
	makes = "old.wallet, old.chest, old.bag = { gold = old.gold }, { old.bag[1] }, { items = {} }",
	moves = "old.wallet, old.chest, old.bag = { gold = old.gold }, old.bag, { items = {} }",
	fills = "wallet.gold, chest[1] = old.gold, table.remove(bag); old.bag.items = {}",
} do
	case(("the file's variables stay parts of the state after a migration that %s tables"):format(name), function()
		local manager = durable.manager()
		manager:agent_call(name, "run", "state.gold, state.bag[1] = 2, 'axe'")
		local options = ("{ version = 2, migrate = { function(old) %s; old.gold = nil end } }"):format(step)
		assert(reload(manager, name, WITH_LOCALS:format(options)))
		manager:agent_call(name, "run", "wallet.gold, bag.size, items[1], chest[2] = wallet.gold + 1, 9, 'rope', 'bow'")
		local want = { wallet = { gold = 3 }, bag = { size = 9, items = { "rope" } }, chest = { "axe", "bow" } }
		equal(durable.stored(manager, name), want)
	end)
end

case("a migration that only fills a new default is stored with the new version", function()
	local manager = durable.manager()
	manager:agent_call("copies", "add", 2)
	local options = "{ version = 2, migrate = { function(old) wallet.gold = old.gold end } }"
	assert(reload(manager, "copies", WITH_LOCALS:format(options)))
	manager:agent_call("copies", "run", "agent.remind('later', skynet.time() + 900, 'get')")
	equal({ record(manager, "copies").schema, durable.stored(manager, "copies").wallet }, { 2, { gold = 2 } })
end)

case("a write to a default that the stored state lacks raises, until it is put into the state", function()
	local manager = durable.manager()
	testing.expect_log "a default that the stored state does not have"
	manager:agent_call("lacks", "run", "state.gold, state.chest = nil, false")
	assert(reload(manager, "lacks", WITH_LOCALS:format "nil"))
	for _, text in ipairs { "items[1] = 'rope'", "chest[1] = 'bow'" } do
		local message = durable.failure(manager, "lacks", "run", text).message
		assert(message:find "a default that the stored state does not have", message)
	end
	manager:agent_call("lacks", "run", "bag.items = items; items[1] = 'rope'; wallet.gold = 1")
	manager:agent_call("lacks", "run", "items[2] = 'axe'")
	local stored = durable.stored(manager, "lacks")
	equal({ stored.bag, stored.wallet }, { { items = { "rope", "axe" } }, { gold = 1 } })
end)

local LEFT_OUT = "a default that the stored state does not have"

local function assert_left_out(manager, id, text)
	testing.expect_log(LEFT_OUT)
	local message = durable.failure(manager, id, "run", text).message
	assert(message:find(LEFT_OUT, 1, true), message)
end

local function migrated_by(step)
	return WITH_LOCALS:format(("{ version = 2, migrate = { function(old) %s end } }"):format(step))
end

case("it still raises after a failed command or commit has put it into the state", function()
	local manager = durable.manager { wait_timeout = 1 }
	manager:agent_call("undone", "add", 1)
	assert(reload(manager, "undone", WITH_LOCALS:format "nil"))
	testing.expect_log "on purpose"
	durable.failure(manager, "undone", "run", "setmetatable(items, {}); bag.items = items; error 'on purpose'")
	assert_left_out(manager, "undone", "items[1] = 'rope'")
	local journal = require "agent_manager.internal.journal"
	local state = journal.new { bag = { items = {} } }
	local items = state.bag.items
	journal.load { [skynet.packstring "bag"] = skynet.packstring {} }
	journal.begin()
	state.bag.items = items
	skynet.trash(journal.commit())
	journal.undo()
	journal.begin()
	testing.raises(LEFT_OUT, table.insert, items, "rope")
	journal.rollback()
end)

for name, example in pairs {
	lacks = { "old.bag = {}", "items[1] = 'rope'" },
	removes = { "old.bag = nil", "bag[1] = 'rope'" },
	renames = { "old.sack, old.bag = old.bag, nil", "bag[1] = 'rope'" },
	replaces = { "old.chest = 5", "chest[1] = 'rope'" },
	keeps = { "made = {}; old.chest = made", "made[1] = 'rope'" },
} do
	case(("no write is lost through a table that a migration leaves out (%s)"):format(name), function()
		local manager, id = durable.manager(), "out" .. name
		manager:agent_call(id, "run", "state.bag.items = { 'axe' }")
		assert(reload(manager, id, migrated_by(example[1])))
		assert_left_out(manager, id, example[2])
	end)
end

case("a migration that leaves a table at two paths fails, and duplicates nothing", function()
	local manager = durable.manager { policy = "lru" }
	manager:agent_call("twice", "put", "axe")
	assert_refused(manager, "twice", migrated_by "old.chest = old.bag", "the same table is also at")
	local proxy = "old.chest = setmetatable({}, { __pairs = function() return pairs { 'axe' } end })"
	assert_refused(manager, "twice", migrated_by(proxy), "its metatable has __pairs")
end)

case("a migration may put one shared table at several paths", function()
	require("skynet.sharetable").loadtable("gifts", { items = { "rope" } })
	local manager = durable.manager()
	manager:agent_call("shares", "add", 1)
	local step = "local g = require('skynet.sharetable').query 'gifts'; old.bag, old.a, old.b, old.chest = g, g, g, g"
	assert(reload(manager, "shares", migrated_by(step)))
	manager:agent_call("shares", "run", "items[2], chest.items[1], state.a.items[1] = 'axe', 'bow', 'cap'")
	local stored = durable.stored(manager, "shares")
	local lists = { stored.bag.items, stored.chest.items, stored.a.items, stored.b.items }
	equal(lists, { { "rope", "axe" }, { "bow" }, { "cap" }, { "rope" } })
end)

case("a new agent is not migrated", function()
	local manager = durable.manager()
	assert(reload(manager, "new", THIRD))
	manager:agent_call("new", "put", "x")
	equal(durable.stored(manager, "new"), { coins = 0, bag = { "x" }, level = 1 })
end)

case("nor is one that has stored only a reminder", function()
	local manager = durable.manager()
	manager:agent_call("idle", "run", "agent.remind('later', skynet.time() + 900, 'get')")
	assert(reload(manager, "idle", THIRD))
	equal(manager:agent_call("idle", "get"), { coins = 0, bag = {}, level = 1 })
end)

case("state that cannot be used fails the load, and is left as it is", function()
	local manager = durable.manager { policy = "lru" }
	manager:agent_call("kept", "add", 2)
	assert_refused(manager, "kept", "fails = true " .. THIRD, "bad step")
	assert_refused(manager, "kept", "state = agent.state({}, { version = 2 })", "there is no migrate[1]")
	durable.begin_with("kept", THIRD)
	testing.wait_for(function()
		return manager:get_or_load_agent "kept"
	end)
	assert_refused(manager, "kept", "state = agent.state {}", "version 3, which is newer than the code's version 1")

	local commit = { manager = manager.name, id = "damaged", schema = 1, clock = 0 }
	commit.expected, commit.version = { number = 0, writer = 0 }, { number = 1, writer = 1 }
	commit.fields = { [skynet.packstring "bag"] = skynet.packstring({ "sword", "shield" }):sub(1, -4) }
	equal(store("commit", commit), "stored")
	assert_refused(manager, "damaged", "state = agent.state { bag = {} }", "cannot be read")
end)

case("an id that some store, or an import, could not take fails the load", function()
	local manager, longest = durable.manager { policy = "lru" }, ("x"):rep(255)
	testing.expect_log "id has at most 255 bytes"
	local failure = durable.failure(manager, longest .. "x", "add", 1)
	equal({ failure.code, failure.message:match "a durable.*" }, {
		"load_failed",
		"a durable agent's id has at most 255 bytes, not 256",
	})
	manager:agent_call(longest, "add", 1)
	equal(durable.stored(manager, longest).gold, 1)
end)

case("wrong options are named", function()
	local manager = durable.manager()
	durable.begin_with(
		"options",
		[[problems = {}
		local wrong = { { verison = 2 }, { version = 0 }, { migrate = { print } }, { version = 2, migrate = { 1 } } }
		for index, options in ipairs(wrong) do
			problems[index] = select(2, pcall(agent.state, {}, options))
		end
		state = agent.state {}]]
	)
	equal(manager:agent_call("options", "run", "return problems"), {
		"agent.state: there is no option 'verison'",
		"agent.state: 'version' must be a positive integer, not 0",
		"agent.state: migrate[1] would never run: the version is 1",
		"agent.state: migrate[1] must be a function",
	})
end)

testing.run()
