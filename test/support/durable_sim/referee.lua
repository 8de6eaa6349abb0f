-- Judges a simulated run by the guarantees of durable agents. It keeps its own books, and never reads the product's.
--
-- Each transaction is an entry, whose parent is the entry that it saw. Each agent has an account, headed by its last
-- stored entry. When the database stores a commit, the entries in it must lead from the head on. The referee then books
-- them one by one, and the database must hold just what the books say.
--
-- An item is a post or a reminder. Its `status` is nil until it is stored, then "waiting", and at last "done" or
-- "dropped". A post that is set aside is "failed" in between.
local game = require "support.durable_sim.game"

local random = math.random

local ABSENT = { is_stored = true, schema = 0 }
-- Seconds.
local MESSAGES_TAKE = 0.02

local Referee = {}
Referee.__index = Referee

function Referee.new(sim)
	local self = setmetatable({ sim = sim, world = sim.world, seen = sim.seen, gold = 0 }, Referee)
	self.accounts, self.items, self.calls, self.entry_by_version, self.entry_by_fields = {}, {}, {}, {}, {}
	for _, id in ipairs(sim.ids) do
		self.accounts[id] = { head = ABSENT, reminders = {}, last_post_to = {}, posts = 0, erases = 0, open_erases = 0 }
	end
	return self
end

local function describe(item, fault)
	local kind = item.due and not item.has_failed and "reminder" or "post"
	return ("a %s %s: item %s for agent %s, stored at %.3f s"):format(kind, fault, item.body, item.to, item.stored_at)
end

-- What the agents do

function Referee:new_item(to, gold)
	local number = #self.items + 1
	local raises = random() < self.sim.faults.poison and random(8) or 0
	self.items[number] = { to = to, gold = gold, body = tostring(number), raises = raises, status = nil, stored_at = 0 }
	return self.items[number]
end

function Referee:item_of(post_or_reminder)
	return self.items[tonumber(post_or_reminder.body)]
end

function Referee:entry_of(record)
	return self.entry_by_fields[record.fields] or ABSENT
end

function Referee:begin(agent)
	local parent, state = agent.entry, agent.state
	assert(state.gold == parent.gold and state.hat == parent.hat, "a transaction sees a wrong state")
	return { parent = parent, schema = agent.node.schema, minted = 0, gold = nil, hat = nil, is_stored = false }
end

function Referee:consume(agent, entry, found)
	local item = self:item_of(found)
	if found.name then
		assert(agent.node:time() >= item.due, "a reminder is early")
		entry.fired, entry.fired_name = item, found.name
	else
		entry.received = item
	end
	local due_at = math.max(item.stored_at, found.name and agent.node:world_time(item.due) or 0, self.sim.quiet_from)
	if self.world.now > due_at + self.sim.longest_delay() then
		error(describe(item, "is late"))
	end
	return item
end

local function name_of(version)
	return string.pack("jj", version.number, version.writer)
end

function Referee:sent(commit, entry)
	self.entry_by_version[name_of(commit.version)] = entry
end

-- A stale copy cannot know whether its last commit is stored, and it never serves again.
function Referee:undone(entry, is_stale)
	assert(not entry.is_stored or is_stale, "a stored change was undone")
	entry.is_undone, self.seen.undo = not is_stale, true
end

function Referee:found_stale()
	assert(self.sim.has_rivals, "the only writer was told that it is stale")
end

-- What the callers see

function Referee:new_call(manager)
	local call = { manager = manager, is_probe = self.sim.has_recovered, is_answered = false, server = nil }
	self.calls[#self.calls + 1] = call
	return call
end

-- `shown` is the entry that the command made or saw.
function Referee:reply(call, failure, shown, finished_at)
	assert(not call.is_answered, "a call was answered twice")
	call.is_answered = true
	if not failure or failure == "error" then
		assert(shown.is_stored, "a reply shows state that is not stored")
	elseif failure ~= "not_open" then
		assert(not self.sim.is_calm, "a call failed without a fault")
		assert(not call.is_probe or failure == "stale", "service did not resume")
	end
	local node = call.manager.node
	if finished_at and finished_at > node.machine.paused_until then
		assert(self.world.now <= finished_at + node.settings.wait_timeout + MESSAGES_TAKE, "a reply waited too long")
	end
end

function Referee:new_outside_post(manager, to)
	local item = self:new_item(to, 1)
	manager.last_post_to = manager.last_post_to or {}
	item.is_from_outside, item.previous, manager.last_post_to[to] = true, manager.last_post_to[to], item
	return item
end

function Referee:posted(item, problem)
	assert(item.status or problem, "an acknowledged post is not stored")
end

local function is_empty(account)
	return account.head == ABSENT and account.posts == 0
end

function Referee:begin_erase(id)
	local account = self.accounts[id]
	account.open_erases = account.open_erases + 1
	return { account = account, erases = account.erases, was_empty = is_empty(account) }
end

function Referee:end_erase(erase, problem)
	local account = erase.account
	if not problem then
		account.open_erases = account.open_erases - 1
		assert(account.erases > erase.erases or erase.was_empty, "an acknowledged erase did not happen")
	end
end

-- What the database does

function Referee:book_post(item)
	assert(not item.status, "a post was stored twice")
	assert(not item.previous or item.previous.status, "a post was stored before an earlier one")
	local account = self.accounts[item.to]
	item.status, item.stored_at, account.posts = "waiting", self.world.now, account.posts + 1
end

function Referee:book_consumption(account, entry)
	local item = entry.received or entry.fired
	assert(item.status == "waiting", item.status == "done" and "an item took effect twice" or "a dropped item ran")
	if entry.fired then
		account.reminders[entry.fired_name] = nil
	else
		local previous = not item.has_failed and item.previous
		assert(not previous or previous.status ~= "waiting" or previous.has_failed, "a post overtook another")
		account.posts = account.posts - 1
	end
	item.status = entry.sets_aside and "failed" or "done"
	item.has_failed = item.has_failed or entry.sets_aside
	self.seen[entry.sets_aside and "set aside" or entry.fired and "reminder" or "post"] = true
end

function Referee:book_reminders(account, changes)
	for _, name in ipairs(game.REMINDERS) do
		local old, new = account.reminders[name], changes[name]
		if old and new ~= nil then
			old.status = "dropped"
		end
		if new then
			new.status, new.stored_at = "waiting", self.world.now
		end
		account.reminders[name] = new or new == nil and old or nil
	end
end

function Referee:book(account, entry)
	assert(not entry.is_stored, "a transaction was stored twice")
	assert(not entry.is_undone, "a change was stored after it had been undone")
	if entry.parent.is_stored then
		assert(entry.parent == account.head, "a stale copy overwrote a newer one")
	else
		self.seen["merged transactions"] = true
		self:book(account, entry.parent)
	end
	entry.is_stored, account.head, self.gold = true, entry, self.gold + entry.minted
	if entry.received or entry.fired then
		self:book_consumption(account, entry)
	end
	if entry.reminders then
		self:book_reminders(account, entry.reminders)
	end
	for index = 1, entry.posts and #entry.posts or 0 do
		local item = entry.posts[index]
		item.previous, account.last_post_to[item.to] = account.last_post_to[item.to], item
		self:book_post(item)
	end
end

function Referee:compare(id)
	local account, row = self.accounts[id], self.sim.database:row("players", id)
	local head = account.head
	assert(row.fields.gold == head.gold and row.fields.hat == head.hat, "the stored state is wrong")
	assert(row.schema == head.schema, "the stored state has a wrong version")
	assert(#row.posts == account.posts, "the stored posts are wrong")
	for _, name in ipairs(game.REMINDERS) do
		local stored, item = row.reminders[name], account.reminders[name]
		assert((stored and stored.body) == (item and item.body), "the stored reminders are wrong")
	end
end

function Referee:committed(commit)
	local entry, account =
		self.entry_by_version[name_of(commit.version)], commit.manager == "players" and self.accounts[commit.id]
	if entry then
		self:book(account, entry)
	end
	for index = 1, not entry and commit.posts and #commit.posts or 0 do
		local item = self:item_of(commit.posts[index])
		assert(item.is_from_outside, "a post was stored without its transaction")
		self.gold = self.gold + item.gold
		self:book_post(item)
	end
	if account then
		self:compare(commit.id)
	end
end

function Referee:loaded(id, record)
	self.entry_by_fields[record.fields] = self.accounts[id].head
end

function Referee:retried(post)
	local item, account = self:item_of(post), self.accounts[post.id]
	assert(item.status == "failed", "a post was retried that had not failed")
	item.status, item.stored_at, account.posts, self.seen.retry = "waiting", self.world.now, account.posts + 1, true
end

function Referee:erased(id)
	local account = self.accounts[id]
	assert(account.open_erases > 0 or is_empty(account), "data was erased without a request")
	self.gold, self.seen.erased = self.gold - (tonumber(account.head.gold) or 0), true
	for _, item in ipairs(self.items) do
		if item.to == id and (item.status == "waiting" or item.status == "failed") then
			item.status, self.gold = "dropped", self.gold - item.gold
		end
	end
	account.head, account.reminders, account.last_post_to, account.posts = ABSENT, {}, {}, 0
	account.erases = account.erases + 1
	self:compare(id)
end

-- Audits

function Referee:check_gold()
	local gold = 0
	for _, id in ipairs(self.sim.ids) do
		local row = self.sim.database:row("players", id)
		gold = gold + (tonumber(row.fields.gold) or 0)
		for _, posts in ipairs { row.posts, row.failed } do
			for _, post in ipairs(posts) do
				gold = gold + self:item_of(post).gold
			end
		end
	end
	assert(gold == self.gold, "gold is not conserved")
end

-- Once the faults have stopped, and the node has had its time to recover.
function Referee:check_progress()
	for _, item in ipairs(self.items) do
		if item.status == "waiting" then
			error(describe(item, "is stuck"))
		end
	end
	for _, call in ipairs(self.calls) do
		local has_died = not call.manager.machine.is_alive or call.server and not call.server.is_alive
		assert(call.is_answered or has_died and not call.is_probe, "a call has no answer")
	end
	self:check_gold()
end

return Referee
