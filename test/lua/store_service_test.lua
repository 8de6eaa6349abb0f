-- The service .agent_store on SQLite, also while the store is down, slow, or loses its answers.
local databases = require "support.databases"
local open = require "agent_manager.internal.store.open"
local pack_commit = require("agent_manager.internal.commits").pack
local samples = require "support.store_samples"
local skynet = require "skynet"
local testing = require "support.testing"

local commit, post, reminder, version = samples.commit, samples.post, samples.reminder, samples.version
local equal = testing.equal

local notices = {}
skynet.dispatch("lua", function(_, _, ...)
	notices[#notices + 1] = { ... }
end)

local function store(...)
	return skynet.call(".agent_store", "lua", ...)
end

-- Sends a command now. Returns a table that gets its results, and a function that waits for them.
local function begin(...)
	local call = {}
	skynet.fork(function(...)
		call.results = { store(...) }
	end, ...)
	skynet.yield()
	return call, function()
		return testing.wait_for(function()
			return call.results
		end)
	end
end

-- What is in the file, whatever fault the service simulates.
local function stored(id, manager)
	local db = open "sqlite:agents.db"
	local agents = { { manager = manager or "m", id = id } }
	local record, inbox = db:load(agents)[1], db:inboxes(agents, 0, 10000)[1]
	db:close()
	return record, inbox.posts
end

local function wait_for_version(id, number)
	testing.wait_for(function()
		return stored(id).version.number == number
	end)
end

-- Returns once the writing lane has failed for everything that was sent before.
local function wait_for_failed_writes()
	testing.raises("simulates", store, "retry", "m", "nobody", "")
end

testing.case("opening", function()
	skynet.uniqueservice "agent_store"
	testing.raises("the agent store is not open", store, "count")
	equal(store("open", 9, "mysql://me:hunter2@"), "bad agent_store: the server is not HOST or HOST:PORT")
	assert(store("open", 9, "sqlite:none/a.db"):find "^cannot use the agent store sqlite:none/a.db: unable to open")
	databases.together(3, function()
		equal(store("open", 9), nil)
	end)()
	store("subscribe", "m")
	assert(io.open "agents.db"):close()
end)

testing.case("commit, load and claim", function()
	equal({ store("load", "m", "a") }, { { version = version(0), schema = 0, clock = 0, fields = {} }, false })
	equal({ store("commit", commit("a", 1, { fields = { f = "1" }, schema = 2, clock = 3 })) }, { "stored" })
	local record = { version = version(2, 77), schema = 2, clock = 3, fields = { f = "1" } }
	equal({ store("load", "m", "a", true, 77) }, { record, false })
	equal({ store("commit", commit("a", 2, { fields = { f = "2" } })) }, { "stale", false })
	equal(store("load", "m", "a", false, 78), record)
end)

testing.case("posts and reminders are announced, and read", function()
	local far = reminder("far", (1 << 53) - 1)
	store("commit", commit("b", 1, { posts = { post("c", 1), post("c", 2) }, reminders = { far = far, x = false } }))
	equal({ select(2, store("load", "m", "b")), (select(2, store("load", "m", "c"))) }, { false, true })
	equal(notices, { { "stored_reminder", "b", far.due }, { "stored_posts", { "c" } } })
	store("commit", commit("b", 2, { reminders = { x = reminder("x", 5), y = reminder("y", 6) } }))
	equal({ select(2, store("load", "m", "b")), notices[3] }, { true, { "stored_reminder", "b", 5 } })
	local _, of_b = begin("inbox", "m", "b", 5, 9)
	equal(store("inbox", "m", "c", 9, 1), { posts = { post("c", 1) }, reminders = {} })
	equal(of_b(), { { posts = {}, reminders = { reminder("x", 5) } } })
	equal({ store("receivers", "m", nil, 9), #store("schedule", "m", nil, 9) }, { { "c" }, 3 })

	local failed = post("c", 1)
	failed.error = "oops"
	store("commit", commit("c", 1, { failed = { failed } }))
	equal({ store("failed", nil, 9), store "count" }, { { failed }, { m = { waiting = 1, failed = 1 } } })
	equal({ store("retry", "m", "c", failed.key), notices[4] }, { true, { "stored_posts", { "c" } } })

	testing.expect_log 'posts wait for the durable manager "other"'
	store("post", "other", "1", "body")
end)

testing.case("an erased agent is new, and its old commits stay stale", function()
	local first = commit("d", 1, { fields = { f = "1" }, posts = { post("d", 1) } })
	store("commit", first)
	begin("erase", "m", "d")
	local record, has_posts = store("load", "m", "d")
	equal({ record.schema, record.fields, has_posts }, { 0, {}, false })
	equal(store("commit", first), "stale")
end)

testing.case("commits and loads wait for a store that is down, and queries fail", function()
	testing.expect_log "agent store sqlite:agents.db: cannot write, and keeps trying: a test simulates"
	testing.expect_log "agent store sqlite:agents.db: can write again"
	store("simulate", "down")
	local writing, written = begin("commit", commit("e", 1, { fields = { f = "1" } }))
	local loading, loaded = begin("load", "m", "e")
	testing.raises("simulates", store, "count")
	wait_for_failed_writes()
	equal({ writing, loading }, { {}, {} })
	store "simulate"
	equal({ written(), loaded()[1].fields }, { { "stored" }, { f = "1" } })
end)

testing.case("a commit whose answer was lost is stored once, even if it is cancelled", function()
	for _, id in ipairs { "f", "cancelled f" } do
		store("simulate", "lose_answers")
		local _, written = begin("commit", commit(id, 1, { posts = { post(id, 1) } }))
		wait_for_version(id, 1)
		if id ~= "f" then
			skynet.send(".agent_store", "lua", "cancel", "m", id)
		end
		store "simulate"
		equal(
			{ written(), stored(id).version, notices[#notices] },
			{ { "stored" }, version(1), { "stored_posts", { id } } }
		)
	end
end)

testing.case("a cancelled commit in doubt is fenced, also if the fence's answer is lost", function()
	store("commit", commit("g", 1, { fields = { f = "1" }, schema = 1, clock = 5 }))
	store("simulate", "down")
	local doubtful = commit("g", 2, { fields = { f = "2" }, schema = 2, clock = 6 })
	local _, written = begin("commit", doubtful)
	wait_for_failed_writes()
	skynet.send(".agent_store", "lua", "cancel", "m", "g")
	store "simulate"
	local outcome, fence = table.unpack(written())
	equal({ outcome, (stored "g") }, { "cancelled", { version = fence, schema = 1, clock = 5, fields = { f = "1" } } })
	equal(store("commit", doubtful), "stale")
	equal(store("commit", commit("g", 3, { expected = fence })), "stored")
end)

testing.case("posts of services are stored once and in order through every fault", function()
	local count = 0
	local join = databases.together(4, function(sender)
		for i = 1, 10 do
			store("post", "m", "h", ("%d %d"):format(sender, i))
			count = count + 1
		end
	end)
	for _, fault in ipairs { "lose_answers", "down", "lose_answers" } do
		store("simulate", fault)
		wait_for_failed_writes()
		local before = count
		store("simulate", "slow")
		testing.wait_for(function()
			return count > before or count == 40
		end)
	end
	store "simulate"
	join()
	local last = { 0, 0, 0, 0 }
	for _, item in ipairs(select(2, stored "h")) do
		local sender, i = item.body:match "(%d) (%d+)"
		equal(tonumber(i), last[tonumber(sender)] + 1)
		last[tonumber(sender)] = tonumber(i)
	end
	equal(last, { 10, 10, 10, 10 })
end)

testing.case("a locked file holds commits back, and no read", function()
	local other <close> = require("agent_manager.internal.sqlite").open "agents.db"
	other:query "BEGIN IMMEDIATE"
	local writing, written = begin("commit", commit("i", 1))
	equal({ store("load", "m", "a").fields, writing }, { { f = "1" }, {} })
	other:query "ROLLBACK"
	equal(written(), { "stored" })
end)

local LONG_STRING_TAG = skynet.packstring(("x"):rep(1 << 16)):sub(1, 1)

-- Sends bytes as an agent sends its packed commit, with a length of 4 bytes. Returns a table that gets the answer.
local function begin_packed(bytes)
	local call = {}
	local message = skynet.packstring "commit" .. LONG_STRING_TAG .. string.pack("<s4", bytes)
	skynet.fork(function()
		call.answer = {
			pcall(function()
				return skynet.unpack(skynet.rawcall(".agent_store", "lua", message))
			end),
		}
	end)
	return call
end

local function answer_of(call)
	return testing.wait_for(function()
		return call.answer
	end)
end

testing.case("packed commits are answered once they are stored, each agent's in order", function()
	local COUNT, calls = 600, {}
	local other <close> = require("agent_manager.internal.sqlite").open "agents.db"
	other:query "BEGIN IMMEDIATE"
	local function add(i, number, outcome)
		local changes = commit("packed " .. i, number, { fields = { f = i .. " " .. number } })
		calls[begin_packed(pack_commit(changes))] = outcome
	end
	for i = 1, COUNT do
		if i % 7 == 0 then
			add(i, 2, "stale")
		end
		add(i, 1, "stored")
		if i % 5 == 0 then
			add(i, 2, "stored")
			add(-i, 2, "stale") -- the only commit of its agent, so it stays in its group
		end
	end
	skynet.yield()
	store "count" -- so the store has every commit
	for call in pairs(calls) do
		equal(call.answer, nil)
	end
	other:query "ROLLBACK"
	for call, outcome in pairs(calls) do
		equal(answer_of(call)[2], outcome)
	end
	for i = 1, COUNT do
		equal(store("load", "m", "packed " .. i).fields, { f = i .. " " .. (i % 5 == 0 and 2 or 1) })
	end
end)

testing.case("bytes that are no packed commit fail alone", function()
	testing.expect_log "not a packed commit"
	local calls = {}
	for i = 1, 9 do
		local packed = pack_commit(commit("beside " .. i, 1))
		calls[i] = begin_packed(i % 3 == 0 and packed:sub(1, -2) or packed)
	end
	for i, call in ipairs(calls) do
		equal({ answer_of(call)[1], stored("beside " .. i).version }, { i % 3 ~= 0, version(i % 3 == 0 and 0 or 1) })
	end
end)

testing.run()
