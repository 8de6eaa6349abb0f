-- Runs a durable agent's code as transactions, one at a time, and connects them to the pipeline and the store.
-- lualib-src/durable/runner.c does what every transaction needs, and calls this file for the rest.
--
-- `skynet._transaction` is the task whose turn it is. A transaction gives up its turn as soon as its function ends.
-- Its reply then waits in the pipeline until it is stored, while the next transaction runs.
--
-- Every durable agent loads this file, so what only some of them need is in other files.
local jobs = require "agent_manager.internal.jobs"
local skynet = require "skynet"

local STORE <const> = ".agent_store"
local REPLIES <const> = "agent_manager.internal.durable.replies"

---How a transaction waits for its turn.
---@class agent_manager.Terms
---@field try_name? string by which try_call may withdraw it
---@field timeout? number seconds, in place of wait_timeout

---A task that waits in the pipeline.
---@class agent_manager.StoreWaiter
---@field thread? thread until it is answered
---@field problem? agent_manager.StoreProblem

---The functions among these fields are runner.c's.
---@class agent_manager.Transactions
---@field pipeline agent_manager.Pipeline from the load on
---@field change agent_manager.Change|false the running transaction's posts and reminders
---@field replies agent_manager.HeldReplies|false what it has given to skynet.ret and skynet.response
---@field traceback? string of the error that it has just raised
---@field refusal? string why the latest commit was too large for the store
---@field pass_turn fun()|false set once a transaction has had to wait
---Takes the arguments of Pipeline.new, and then `jobs`.
---@field open fun(self: agent_manager.Transactions, ...: any): agent_manager.Pipeline
---Runs `action(...)` as a transaction when its turn comes. It is not stored yet when this returns.
---@field run fun(terms?: agent_manager.Terms, action: function, ...: any): agent_manager.Failure?, ...
---As `command`, for a caller that has a parameter `logged_command`.
---@field run_command fun(terms?: agent_manager.Terms, name: any, ...: any)
---Whether this is the unanswered request of the running transaction's command. If so, it now counts as answered.
---@field mark_as_answered fun(source: integer, session: integer): boolean
---Whether `on_sent` and `on_store_answer` are to be called also for a commit that is simply stored.
---@field report_commits fun(is_on: boolean)
---Guards each step. It rolls back the transaction of a task that is killed, and calls `stop` for an error.
---@field __close fun(self: agent_manager.Transactions, problem: any)
local transactions = { change = false, replies = false, pass_turn = false }

require "agent_manager.internal.durable.runner"(transactions)
setmetatable(transactions, transactions --[[@as table]])

local has_timer = false
-- An agent that commits after a pause will probably be idle again soon. A busy one frees memory only when it pauses.
local was_idle = false

---@return number seconds on the clock of `pipeline.sent`
function transactions.now()
	return skynet.hpc() / 1e9
end

-- Commits

-- One timer serves all commits, which is cheaper than setting and cancelling one for each.
local function watch_deadline()
	local _ <close> = transactions
	local since = transactions.pipeline.sent
	local left = since and since + jobs.wait_timeout - transactions.now() or 0
	has_timer = left > 0
	if has_timer then
		skynet.timeout(left * 100, watch_deadline)
	else
		transactions.report_commits(true)
		transactions.pipeline:expire()
		skynet._tidy()
	end
end

---It runs outside any task, unless the commit could not be sent.
---@param ok? boolean
---@param payload? string
function transactions.on_store_answer(ok, payload)
	if ok then
		local outcome, version, refusal = skynet.unpack(payload)
		transactions.refusal = refusal
		transactions.pipeline:settle(outcome, version)
	else
		transactions.pipeline:settle "stale" -- nothing is known about the commit, and only a new load can find out
	end
	transactions.report_commits(not has_timer or transactions.refusal ~= nil)
	if transactions.pass_turn then
		transactions.pass_turn()
	end
	if transactions.pipeline.problem == "stale" then
		require(REPLIES).stop_as_stale(not ok and payload or nil)
	elseif was_idle then
		was_idle = false
		skynet.fork(skynet._tidy)
	end
end

---@param is_sent boolean false if there is no store
function transactions.on_sent(is_sent)
	transactions.refusal = nil
	if not is_sent then
		skynet.timeout(0, transactions.on_store_answer)
	elseif not has_timer then
		skynet.timeout((transactions.pipeline.sent + jobs.wait_timeout - transactions.now()) * 100, watch_deadline)
		has_timer, was_idle = true, true
	end
end

-- The rest of the pipeline's host

function transactions.stamp()
	return math.floor(skynet.time() * 1e6)
end

function transactions.cancel()
	skynet.send(STORE, "lua", "cancel", transactions.pipeline.manager, transactions.pipeline.id)
end

function transactions.lost(count, sends)
	require(REPLIES).report_lost(count, sends)
end

---@param waiter agent_manager.StoreWaiter|agent_manager.HeldReplies|agent_manager.Stopwatch
function transactions.answer(waiter, problem)
	if waiter.thread then
		skynet.wakeup(waiter.thread)
		waiter.thread, waiter.problem = nil, problem
	elseif waiter.on_settled then
		waiter:on_settled()
	else
		require(REPLIES).release(waiter, problem)
	end
end

-- Transactions

---The user's errors never get here. Any other error, such as a lack of memory, may have left the state and the pipeline
---in disagreement: only a new load repairs that.
---@param problem any
function transactions.stop(problem)
	local has_text, text =
		pcall(string.format, "a durable agent stops, because it could not finish a step: %s", problem)
	pcall(skynet._report, has_text and text or "a durable agent stops, because it has not enough memory")
	skynet.exit()
end

---Runs the command of the message that this task handles, and answers it.
---@param terms? agent_manager.Terms
---@param logged_command any
---@param ... any
function transactions.command(terms, logged_command, ...)
	transactions.run_command(terms, logged_command, ...)
end

-- The answers to the manager's orders do not depend on the state.
skynet._hold_replies(function(source, ...)
	return source ~= jobs.manager and jobs.phase ~= "new" and require(REPLIES).hold(source, ...)
end)

function skynet._on_transaction_queued(lock)
	require("agent_manager.internal.durable.turns").note_lock(lock)
end

return transactions
