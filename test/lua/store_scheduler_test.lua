-- The store's scheduler, one call of a connection at a time, on SQLite.
local Outbox = require "agent_manager.internal.store.outbox"
local Scheduler = require "agent_manager.internal.store.scheduler"
local call_with_failures = require "failing_lua_memory"
local faulty = require "agent_manager.internal.store.faults"
local pack_commit = require("agent_manager.internal.commits").pack
local samples = require "support.store_samples"
local testing = require "support.testing"

local commit, version, equal = samples.commit, samples.version, testing.equal

local SENDER, OTHER_SENDER = 1, 2

local db, scheduler, time, writers = nil, nil, 1 << 50, 100

local host = { wake = function() end, notify = function() end }

function host.now()
	return time
end

function host.new_writer()
	writers = writers + 1
	return writers
end

local is_packed, responds = nil, {}

function host.responder(_, session)
	return responds[session]
end

function host.confirm(list)
	for place = 1, list:size() do
		host.responder(list:request_at(place))(true, "stored")
	end
	list:clear()
end

-- Each case runs twice, because packed commits wait in groups.
local function case(name, fn)
	for _, form in ipairs { "", " (packed)" } do
		testing.case(name .. form, function()
			db, scheduler = db or require "agent_manager.internal.store.open" "sqlite:test.db", Scheduler.new(host)
			is_packed = form ~= ""
			db:clear()
			fn()
		end)
	end
end

-- A `respond` that keeps its answer.
local function caller()
	return setmetatable({}, {
		__call = function(self, ok, ...)
			if ok == "TEST" then
				return not self.has_ended
			end
			assert(not self.answer, "answered twice")
			self.answer = { ok, ... }
		end,
	})
end

local function submit(changes, sender)
	local respond = caller()
	table.insert(responds, respond)
	if is_packed then
		scheduler:commit_packed(pack_commit(changes), sender or SENDER, #responds)
	else
		scheduler:commit(changes, respond, sender or SENDER)
	end
	return respond
end

local function finish(own, connection)
	own = own or scheduler
	while own:work("read", connection or db) or own:work("write", connection or db) do
	end
end

local function record_of(id, manager)
	return db:load({ { manager = manager or "m", id = id } })[1]
end

-- A connection that calls `before(commits)` ahead of each commit.
local function watched(before)
	return setmetatable({
		takes_packed = false,
		commit = function(_, commits)
			before(commits)
			return db:commit(commits)
		end,
	}, { __index = db })
end

case("batches are bounded in count and in bytes", function()
	local sizes = {}
	for i = 1, 1500 do
		submit(commit(tostring(i), 1))
	end
	submit(commit("large", 1, { fields = { f = ("x"):rep(5 << 20) } }))
	submit(commit("small", 1))
	finish(
		scheduler,
		watched(function(commits)
			sizes[#sizes + 1] = #commits
		end)
	)
	equal(sizes, { 512, 512, 476, 1, 1 })
end)

case("a commit that always fails is left to fail alone", function()
	local callers = {}
	for i = 1, 64 do
		callers[i] = submit(commit(tostring(i), 1))
	end
	local connection = watched(function(commits)
		for _, one in ipairs(commits) do
			assert(one.id ~= "17", "poison")
		end
	end)
	for _ = 1, 20 do
		scheduler:work("write", connection)
	end
	for i, respond in ipairs(callers) do
		equal(respond.answer, i ~= 17 and { true, "stored" } or nil)
	end
end)

case("only its sender cancels a commit, and one that was never sent is dropped", function()
	local first, second = submit(commit("a", 1)), submit(commit("a", 2), OTHER_SENDER)
	scheduler:cancel("m", "a", OTHER_SENDER)
	scheduler:cancel("m", "b", SENDER)
	equal({ first.answer, second.answer }, { nil, { true, "cancelled", version(1) } })
	local third = submit(commit("c", 1))
	scheduler:cancel("m", "c", SENDER)
	finish()
	equal({ first.answer, third.answer }, { { true, "stored" }, { true, "cancelled", version(0) } })
	equal({ record_of("a").version, record_of("c").version }, { version(1), version(0) })
end)

case("an operation waits for its agent's commit, and leaves the others of the batch alone", function()
	local callers, early, late = {}, caller(), caller()
	for i, id in ipairs { "a", "b", "c", "d" } do
		callers[i] = submit(commit(id, id == "d" and 2 or 1))
	end
	scheduler:load("m", "a", nil, early)
	finish(
		scheduler,
		watched(function(commits)
			equal(#commits, 4)
			scheduler:load("m", "b", nil, late)
			equal(scheduler:work("read", db), false)
		end)
	)
	for i, respond in ipairs(callers) do
		equal(respond.answer, i < 4 and { true, "stored" } or { true, "stale", false })
	end
	equal({ early.answer[2].version, late.answer[2].version, next(scheduler.chains) }, { version(1), version(1) })
end)

case("a batch of groups and operations answers each commit by its own outcome", function()
	local COUNT = 1200 -- more than two groups
	for _ in testing.seeds(3) do
		db:clear()
		local agents, callers, answers, records, loads, earlier = {}, {}, {}, {}, {}, {}
		local function load_some()
			for _ = 1, 20 do
				local i, respond = math.random(COUNT), caller()
				loads[respond] = i
				scheduler:load("m", tostring(i), nil, respond)
			end
		end
		for i = 1, COUNT do
			local id, is_stale, fields = tostring(i), math.random(4) == 1, { f = "new " .. i }
			local changes = commit(id, 1, { fields = fields })
			if is_stale then
				fields = { f = "old " .. i }
				table.insert(earlier, commit(id, 1, { fields = fields, version = version(1, 7) }))
			end
			if math.random(30) == 1 then
				callers[i] = caller()
				scheduler:commit(changes, callers[i], SENDER)
			else
				callers[i] = submit(changes)
			end
			agents[i] = { manager = "m", id = id }
			answers[i] = is_stale and { true, "stale", false } or { true, "stored" }
			records[i] = { version = version(1, is_stale and 7 or 1), schema = 1, clock = 0, fields = fields }
		end
		db:commit(earlier)
		load_some()
		local connection = watched(load_some)
		connection.takes_packed = true
		finish(scheduler, connection)
		equal(db:load(agents), records)
		for i = 1, COUNT do
			equal(callers[i].answer, answers[i])
		end
		for respond, i in pairs(loads) do
			equal(respond.answer[2], records[i])
		end
		equal(next(scheduler.chains), nil)
	end
end)

case("a packed commit for which there is no memory fails alone", function()
	for successes = 0, math.huge do
		db:clear()
		scheduler = Scheduler.new(host)
		local first, packed = caller(), pack_commit(commit("a", 1))
		table.insert(responds, first)
		local _, ok = call_with_failures(successes, 2, scheduler.commit_packed, scheduler, packed, SENDER, #responds)
		local second = submit(commit("b", 1))
		finish()
		equal({ second.answer, first.answer }, { { true, "stored" }, ok and { true, "stored" } or nil })
		equal({ record_of("a").version, next(scheduler.chains) }, { version(ok and 1 or 0) })
		if ok then
			assert(successes > 0)
			break
		end
	end
end)

case("a commit that is cancelled on its way is stored", function()
	local respond = submit(commit("a", 1))
	finish(
		scheduler,
		watched(function()
			scheduler:cancel("m", "a", SENDER)
		end)
	)
	equal(respond.answer, { true, "stored" })
end)

-- Leaves a cancelled commit in doubt, with its fence next to be written.
local function prepare_fence()
	local respond = submit(commit("a", 1))
	scheduler:work("write", faulty(db, "down"))
	scheduler:cancel("m", "a", SENDER)
	scheduler:work("write", db)
	scheduler:work("read", db)
	return respond
end

case("a late commit that arrives before its fence is stored", function()
	local respond = prepare_fence()
	db:commit { commit("a", 1) }
	finish()
	equal({ respond.answer, record_of("a").version }, { { true, "stored" }, version(1) })
end)

case("a fence whose answer is lost is recognised", function()
	local respond = prepare_fence()
	scheduler:work("write", faulty(db, "lose_answers"))
	finish()
	equal(respond.answer, { true, "cancelled", version(1, writers) })
end)

case("a commit in doubt that another writer has passed may have been stored", function()
	local respond = submit(commit("a", 1))
	scheduler:work("write", faulty(db, "lose_answers"))
	db:commit { commit("a", 2, { version = version(2, 9) }) }
	finish()
	equal(respond.answer, { true, "stale", true })
end)

case("a claim and an erase begin again after another writer, and not after a lost answer", function()
	for _, id in ipairs { "claimed", "erased" } do
		local respond = caller()
		if id == "claimed" then
			scheduler:load("m", id, 9, respond)
		else
			scheduler:erase("m", id, respond)
		end
		scheduler:work("read", db)
		db:commit { commit(id, 1, { fields = { f = "1" } }) }
		scheduler:work("write", db)
		scheduler:work("read", db)
		scheduler:work("write", faulty(db, "lose_answers"))
		finish()
		local record = record_of(id)
		equal({ record.version.number, record.fields }, { 2, id == "claimed" and { f = "1" } or {} })
		equal(respond.answer, id == "claimed" and { true, record, false } or { true })
	end
end)

case("in an outage, the loads of callers that have ended do not pile up", function()
	submit(commit("a", 1))
	local callers = {}
	for i, id in ipairs { "a", "a", "b", "a" } do
		callers[i] = caller()
		scheduler:load("m", id, nil, callers[i])
		callers[i].has_ended = i < 4
	end
	scheduler:work("read", faulty(db, "down"))
	for i, respond in ipairs(callers) do
		equal(respond.answer, i < 4 and { false, "the caller has ended" } or nil)
	end
	finish()
	equal(callers[4].answer[2].version, version(1))
end)

case("a record that the store refuses to read fails its own load only", function()
	local callers = { good = caller(), bad = caller() }
	for id, respond in pairs(callers) do
		scheduler:load("m", id, nil, respond)
	end
	local connection = setmetatable({}, { __index = db })
	function connection.load(_, agents)
		for _, agent in ipairs(agents) do
			assert(agent.id ~= "bad", { code = "refused", message = "damaged" })
		end
		return db:load(agents)
	end
	finish(scheduler, connection)
	equal({ callers.good.answer[1], callers.bad.answer }, { true, { false, "damaged" } })
end)

case("a claim whose caller has ended cannot arrive late and stop the next copy", function()
	local ended, late = caller(), nil
	scheduler:load("m", "a", 7, ended)
	scheduler:work("read", db)
	ended.has_ended = true
	scheduler:work(
		"write",
		watched(function(commits)
			late = commits
			error "no answer"
		end)
	)
	local next_copy = caller()
	scheduler:load("m", "a", nil, next_copy)
	finish()
	db:commit(late)
	equal(record_of("a").version, next_copy.answer[2].version)
end)

case("two nodes of one name store each post once, and forget old runs", function()
	local other = Scheduler.new(host)
	local ours, theirs = Outbox.new(scheduler, host), Outbox.new(other, host)
	local function bodies()
		local list = {}
		for i, post in ipairs(db:inboxes({ { manager = "m", id = "a" } }, 0, 9)[1].posts) do
			list[i] = post.body
		end
		table.sort(list)
		return list
	end
	for round, fault in ipairs { "lose_answers", "down" } do
		local respond = caller()
		ours:post("m", "a", "ours " .. round, respond)
		while scheduler:work("read", db) do
		end
		scheduler:work("write", faulty(db, fault))
		theirs:post("m", "a", "theirs " .. round, caller())
		finish(other)
		finish()
		local stamps = {}
		for _, post in ipairs(db:inboxes({ { manager = "m", id = "a" } }, 0, 9)[1].posts) do
			stamps[post.body] = string.unpack(">i8", post.key)
		end
		equal(respond.answer, { true, stamps["ours " .. round] })
	end
	equal(bodies(), { "ours 1", "ours 2", "theirs 1", "theirs 2" })
	time = time + 31 * 86400 * 1000000
	Outbox.new(scheduler, host):post("m", "a", "later", caller())
	finish()
	local fields = record_of("", "").fields
	equal({ require("skynet").unpack((next(fields))), next(fields, (next(fields))) }, { writers })
end)

case("a post comes after the stamp that it is given, although this node's clock is behind", function()
	local respond = caller()
	Outbox.new(scheduler, host, "slow"):post("m", "b", "second", respond, time + 5000000)
	finish()
	equal(respond.answer, { true, time + 5000001 })
end)

testing.run()
