-- Runs one post or reminder as a transaction whose commit consumes it, or sets it aside.
--
-- An item runs in a handler of its own, as a send does. So other messages get their turn between two items, and
-- skynet.ret in a command cannot answer the manager's order.
local core = require "skynet.core"
local jobs = require "agent_manager.internal.jobs"
local replies = require "agent_manager.internal.durable.replies"
local skynet = require "skynet"

local RUN_ITEM = skynet.packstring(false, "run_item")
local LONGEST_CAUSE <const> = 1000 -- bytes

---@alias agent_manager.InboxItem agent_store.Post|agent_store.Reminder|table

---@class agent_manager.ItemTry
---@field item? agent_manager.InboxItem
---@field body? string
---@field waiter? thread until the try has ended
---@field has_handler? boolean
---@field began? number when the command began
---@field failure? agent_manager.Failure

local transactions = assert(jobs.durable)
local pipeline = transactions.pipeline

local items = {}

---@type agent_manager.ItemTry
local try

local try_ends = setmetatable({}, {
	__close = function()
		skynet.wakeup(try.waiter)
		try.waiter = nil
	end,
})

---Makes the running transaction consume an item.
---@param item agent_manager.InboxItem
---@return boolean is_current false if the item must not run
local function consume(item)
	if not pipeline:is_current(item.name) then
		return false
	end
	transactions.change = item.name and { reminders = { [item.name] = false } } or { consumed = { item.key } }
	return true
end

local exit = skynet.exit

-- An item that ends its agent can never be consumed.
local function refuse_exit()
	if skynet._transaction == core.running() then
		error("a post or reminder cannot call skynet.exit: use the manager's destroy_agent", 2)
	end
	return exit()
end

local exit_is_restored = setmetatable({}, {
	__close = function()
		skynet.exit = exit
	end,
})

local function run_command(_, logged_command, ...)
	local command = jobs.commands[logged_command] or error(("unknown command '%s'"):format(logged_command), 0)
	local _ <close> = exit_is_restored
	exit, skynet.exit = skynet.exit, refuse_exit
	command(...)
end

---@param item agent_manager.InboxItem
local function consume_and_run(item)
	if consume(item) then
		try.began = transactions.now()
		run_command(skynet.unpack(try.body))
	end
end

---The handler of the order "run_item".
function items.handle()
	local _ <close> = try_ends
	try.has_handler = true
	try.failure = replies.error_failure "its handler was killed"
	local start = jobs.start_stopwatch
	local _ <close> = start and start(jobs.commands, (select(3, pcall(skynet.unpack, try.body))))
	try.failure = transactions.run(nil, consume_and_run, try.item)
end

---No caller waits for an item, so nothing else would end a command that is stuck.
local function kill_handler()
	local handler = skynet._transaction --[[@as thread]]
	local text = ("its command did not return within %g s"):format(jobs.wait_timeout)
	try.failure, try.began = replies.error_failure(text, debug.traceback(handler, "")), nil
	skynet.killthread(handler)
end

---@param item agent_manager.InboxItem was too large to come with its inbox
---@return string? body nil if the item has been deleted since
---@return agent_manager.Failure?
local function read_body(item)
	local ticks, manager, id = jobs.wait_timeout * 100, pipeline.manager, pipeline.id
	local ok, body = pcall(skynet.timedcall, ticks, ".agent_store", "lua", "body", manager, id, item.key, item.name)
	if ok then
		return body
	elseif core.call_failure() then
		return nil, replies.store_failure "store_failed"
	end
	return nil, replies.error_failure(("it is too large for its agent: %s"):format(body))
end

---Runs the item's command once. Its transaction is not stored yet when this returns.
---@param item agent_manager.InboxItem
---@return agent_manager.Failure?
function items.try(item)
	---@type string?, agent_manager.Failure?
	local body, failure = item.body, nil
	if not body then
		body, failure = read_body(item)
	end
	if not body then
		return failure
	end
	try = { item = item, body = body, waiter = core.running() }
	core.send(skynet.self(), skynet.PTYPE_QUEUE, 0, RUN_ITEM)
	while try.waiter do
		local left = jobs.wait_timeout - (try.began and transactions.now() - try.began or 0)
		if left <= 0 then
			kill_handler()
		elseif skynet.sleep(left * 100) ~= "BREAK" and not try.has_handler and skynet.mqlen() == 0 then
			error("the handler of a post or reminder could not start", 0)
		end
	end
	try.item, try.body = nil, nil
	return try.failure
end

---@param text string
---@param logged_command any the log finds it by this name
local function report(text, logged_command) -- luacheck: no unused args
	skynet._report(text)
end

---No caller gets a table that a post has raised, so its contents are the cause.
---@param failure agent_manager.Failure
---@return string
local function cause_of(failure)
	if type(failure.raised) ~= "table" or not failure.message:find "^table: " then
		return failure.message
	end
	local can_be_packed, packed = pcall(skynet.packstring, failure.raised)
	local is_shown = can_be_packed and #packed <= LONGEST_CAUSE
	return is_shown and require("skynet.internal.literals").show(skynet.unpack(packed)) or failure.message
end

---@param text string
---@return string beginning which does not end inside a character
local function shorten(text)
	local length = LONGEST_CAUSE
	if #text > length and utf8.len(text) then
		length = utf8.offset(text, 0, length + 1) - 1
	end
	return text:sub(1, length)
end

---@param item agent_manager.InboxItem
---@param tries integer
---@param failure agent_manager.Failure
local function move_to_failed(item, tries, failure)
	if consume(item) then
		local post = { manager = pipeline.manager, id = pipeline.id, key = item.key, body = item.body }
		post.reminder = not item.body and item.name or nil
		local cause = cause_of(failure)
		post.error, transactions.change.failed = shorten(cause), { post }
		local what = item.name and ("the reminder %q"):format(item.name) or "a post"
		local text = ("%s is set aside after %d tries: %s"):format(what, tries, cause)
		local is_readable, _, name = pcall(skynet.unpack, item.body)
		report(replies.describe(text) .. failure.traceback, is_readable and name)
	end
end

---@param item agent_manager.InboxItem
---@param tries integer
---@param failure agent_manager.Failure of the last try
---@return agent_manager.Failure? refusal if the transaction could not run
function items.set_aside(item, tries, failure)
	return (transactions.run(nil, move_to_failed, item, tries, failure))
end

return items
