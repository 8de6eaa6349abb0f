-- Delivers a durable agent's waiting posts and due reminders, and decides when one is tried again or set aside.
--
-- One delivery reads the inbox once. Only while an item is between two tries does it read again, so that reminders stay
-- on time. The posts behind such a post wait for it: nothing says which of them have the same sender.
local core = require "skynet.core"
local items = require "agent_manager.internal.durable.items"
local jobs = require "agent_manager.internal.jobs"
local once_stored = require "agent_manager.internal.durable.once_stored"
local replies = require "agent_manager.internal.durable.replies"
local skynet = require "skynet"

local CRASHES, NOTE = "agent_manager.internal.durable.crashes", ".delivery"
-- A read must have room for the note, and one reminder more.
local FEWEST_IN_A_READ, MOST_IN_A_READ = 2, 100
local TRIES = 5
-- Seconds. The pause doubles after each try.
local FIRST_PAUSE = 0.2
-- Seconds that a suspect of crashes.lua waits before its try.
local PROBATION = 3
-- Seconds. A stop may come right behind each delivery, so a delivery goes on for this long in spite of a drain.
local SHORTEST_STAY = 1

---An item whose command has failed, or a suspect that has not had a try yet.
---@class agent_manager.Retry
---@field tries integer
---@field at number
---@field item agent_manager.InboxItem
---@field failure? agent_manager.Failure

local transactions = assert(jobs.durable)
local pipeline = transactions.pipeline

local inbox = {}

-- A read may fail because its items do not fit in the agent's memory. So after a failure, the reads begin small.
local read_limit = MOST_IN_A_READ
-- After an undo, each item gets a commit of its own. That shows which item makes a commit too large for the store.
local commits_each = false
---@type table<string, integer>? set if the last delivery ended with the agent's death: see posts/host.lua
local deaths
-- Only what the agent found waiting when it loaded can have crashed an earlier start.
local has_emptied_inbox = false
---@type agent_manager.CrashNote? during a delivery of such items
local note

---@param item agent_manager.InboxItem
---@return string label by which the manager counts the deaths that the item has caused
local function label_of(item)
	return item.key or ("%s at %d"):format(item.name, item.due)
end

---@param label? string
local function report_running(label)
	if deaths then
		skynet.send(jobs.manager, "lua", "delivering", pipeline.id, label)
	end
end

---@param item agent_manager.InboxItem
---@return agent_manager.Failure?
local function try(item)
	report_running(deaths and label_of(item))
	local failure
	if note then
		failure = note:try(label_of(item), items.try, item)
	else
		failure = items.try(item)
	end
	if not failure then -- a failed try may have left the agent without the memory to go on
		report_running(nil)
	end
	if commits_each and not failure then
		failure = once_stored()
		return failure and transactions.refusal and replies.error_failure(failure.message) or failure
	end
	return failure
end

---@param item agent_manager.InboxItem
---@param earlier? agent_manager.Retry
---@return agent_manager.Retry? retry if it is to be tried again, or set aside
---@return agent_manager.Failure? failure if the delivery cannot go on
local function deliver_item(item, earlier)
	if item.name == NOTE then
		return nil
	end
	earlier = earlier and earlier.item.body == item.body and earlier.item.due == item.due and earlier or nil
	if deaths and (deaths[label_of(item)] or 0) >= TRIES then
		return nil, items.set_aside(item, TRIES, replies.error_failure "the agent died while its command ran")
	elseif note and note:crashes_of(label_of(item)) >= TRIES then
		return nil, items.set_aside(item, TRIES, replies.error_failure "the node ended while its command ran")
	elseif earlier and earlier.tries == TRIES then
		return nil, items.set_aside(item, TRIES, earlier.failure)
	elseif earlier and earlier.at > transactions.now() then
		return earlier
	elseif not earlier and note and note:is_suspect(label_of(item)) then
		return { tries = 0, at = transactions.now() + PROBATION, item = item }
	end
	local failure, tries = try(item), earlier and earlier.tries + 1 or 1
	if not failure or failure.code ~= "error" then
		return nil, failure
	end
	local at = transactions.now() + FIRST_PAUSE * 2 ^ (tries - 1)
	return { tries = tries, at = at, item = item, failure = failure }
end

---A stop need not wait for the whole inbox. But it waits for the tries of an item that has failed, because the next
---load would begin to count them again.
---@param list agent_manager.InboxItem[] posts or reminders
---@param earlier table<string, agent_manager.Retry> by key or name
---@param stay_until number
---@return table<string, agent_manager.Retry> retries
---@return boolean has_left_some
---@return agent_manager.Failure? failure
local function deliver_list(list, earlier, stay_until)
	local retries, has_left_some = {}, #list == read_limit
	for _, item in ipairs(list) do
		local label = item.name or item.key
		if earlier[label] or not jobs.drainer or transactions.now() < stay_until then
			local retry, failure = deliver_item(item, earlier[label])
			retries[label] = retry
			-- Other reminders pass one that has failed, but not a suspect, which may be sound.
			if failure or retry and not (item.name and retry.failure) then
				return retries, true, failure
			end
		elseif item.name then
			has_left_some = true
		else
			return retries, true
		end
	end
	return retries, has_left_some
end

---@return { posts: agent_store.Post[], reminders: agent_store.Reminder[] }? contents
local function read()
	pipeline:begin_reading()
	if once_stored() then
		return nil
	end
	local now, ticks = skynet.starttime() * 1000 + skynet.now() * 10, jobs.wait_timeout * 100
	local ok, contents =
		pcall(skynet.timedcall, ticks, ".agent_store", "lua", "inbox", pipeline.manager, pipeline.id, now, read_limit)
	if not ok and read_limit == FEWEST_IN_A_READ and not core.call_failure() then
		error(contents, 0) -- the agent's memory is full. The manager now kills it, and counts a death
	end
	read_limit = ok and read_limit or FEWEST_IN_A_READ
	return ok and contents or nil
end

---Opens the note of crashes.lua, if the store has one or an item is older than this start.
---@param post? agent_store.Post the first
---@param reminder? agent_store.Reminder
---@param start integer
local function open_note(post, reminder, start)
	local is_stored = reminder and reminder.name == NOTE
	local is_old = reminder and reminder.due < start or post and (">i8"):unpack(post.key) < start * 1000
	if is_stored or is_old and not has_emptied_inbox then
		note = require(CRASHES).new(NOTE, start, is_stored and (assert(reminder).body or "") or nil)
		package.loaded[CRASHES] = nil -- an idle agent does not keep its functions
	end
end

---@param start integer
---@return agent_manager.posts.Outcome
local function deliver(start)
	local reminders, posts, stay_until = {}, {}, nil
	while true do
		local contents = read()
		if not contents then
			return "store_failed"
		end
		if not stay_until then
			open_note(contents.posts[1], contents.reminders[1], start)
		end
		stay_until = stay_until or transactions.now() + SHORTEST_STAY
		local more_reminders, more_posts, failure
		reminders, more_reminders, failure = deliver_list(contents.reminders, reminders, stay_until)
		if not failure then
			posts, more_posts, failure = deliver_list(contents.posts, posts, stay_until)
		end
		if once_stored(failure) then
			return "store_failed"
		elseif not (next(reminders) or next(posts)) then
			read_limit = math.min(read_limit * 2, MOST_IN_A_READ)
			local has_more = more_reminders or more_posts or not pipeline:is_current()
			return note and note:finish(has_more) and "store_failed" or has_more and "more" or "done"
		end
		skynet.sleep(FIRST_PAUSE * 100)
	end
end

---Carries out the order "deliver". The manager gives only one at a time.
---@param known_deaths? table<string, integer>
---@param start integer when the manager began, in Unix milliseconds
function inbox.deliver(known_deaths, start)
	deaths = known_deaths
	local outcome = deliver(start)
	note, has_emptied_inbox = nil, has_emptied_inbox or outcome == "done"
	commits_each = not pipeline:is_current()
	pipeline:end_reading()
	skynet._reply_if_awaited(outcome)
end

return inbox
