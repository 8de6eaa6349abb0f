-- A durable agent's less usual answers: failures, and the replies that a program gives by itself.
local core = require "skynet.core"
local failures = require "agent_manager.internal.failure"
local ids = require "agent_manager.internal.ids"
local jobs = require "agent_manager.internal.jobs"
local once_stored = require "agent_manager.internal.durable.once_stored"
local skynet = require "skynet"

---Replies from skynet.ret and skynet.response that wait in the pipeline.
---@class agent_manager.HeldReplies
---@field [integer] { source: integer, session: integer, type?: integer, payload?: string }
---@field failure? agent_manager.Failure of the transaction that gave them

local transactions = assert(jobs.durable)

local replies = {}

---@param text string
---@return string message which names the agent
function replies.describe(text)
	local pipeline = transactions.pipeline
	return ids.describe(pipeline.manager, ids.key(pipeline.id), text)
end

---@param problem agent_manager.StoreProblem
---@return agent_manager.Failure
function replies.store_failure(problem)
	local text = problem == "stale" and "this copy is stale: another has written to the store"
		or transactions.refusal and "a commit was too large for the store: " .. transactions.refusal
		or ("the store did not confirm a commit within %g s"):format(jobs.wait_timeout)
	return { code = problem, message = replies.describe(text) }
end

---@param raised any
---@param traceback? string
---@return agent_manager.Failure
function replies.error_failure(raised, traceback)
	local has_text, text = pcall(tostring, raised)
	local message = has_text and text or "an error that cannot be shown"
	return { code = "error", message = message, executed = true, raised = raised, traceback = traceback or "" }
end

---@param raised any by the running transaction
---@return agent_manager.Failure
function replies.transaction_failure(raised)
	local traceback = transactions.traceback
	transactions.traceback = nil
	return replies.error_failure(raised, traceback)
end

---@param count integer of transactions
---@param sends integer among them
function replies.report_lost(count, sends)
	skynet.send(jobs.manager, "lua", "undone", count)
	if sends > 0 then
		skynet.send(jobs.manager, "lua", "dropped", nil, sends)
	end
end

---The agent ends when the tasks that have just been woken have told their callers.
---@param cause? string if the store's service failed the commit
function replies.stop_as_stale(cause)
	skynet._report(replies.describe("it stops, because " .. (cause or "another copy has written to the store")))
	skynet.fork(skynet.exit)
end

---@param source integer
---@param session integer
---@param is_try? boolean
---@param failure agent_manager.Failure
local function tell_caller(source, session, is_try, failure)
	if is_try then
		skynet._answer(source, session, skynet.pack(failures.MARK, failure))
	else
		core.fail(source, session, failure.code, failure.message .. (failure.traceback or ""))
	end
end

---Fails a command whose reply has waited in the pipeline.
---@param source integer
---@param session integer
---@param is_try boolean
---@param problem agent_manager.StoreProblem
function replies.fail_reply(source, session, is_try, problem)
	tell_caller(source, session, is_try, replies.store_failure(problem))
end

---Fails the request that this task handles, unless the command has answered it.
---@param terms? agent_manager.Terms given only for try_call
---@param failure agent_manager.Failure
function replies.fail_command(terms, failure)
	local is_error, is_try = failure.code == "error", terms ~= nil
	if is_error and not (is_try and type(failure.raised) == "table") then
		skynet._report(replies.describe(failure.message) .. failure.traceback)
	end
	local session, source = skynet.context()
	if session == 0 and not is_error then
		skynet.send(jobs.manager, "lua", "dropped", nil, 1, failure.message)
	elseif session and session ~= 0 then
		if is_error and is_try then
			-- The table may be a part of the state, which later transactions must not change in this reply.
			failure = skynet.unpack(skynet.packstring(failures.of_error(failure.raised)))
		end
		tell_caller(source, session, is_try, assert(once_stored(failure)))
		skynet._take_request()
	end
end

---@param terms? agent_manager.Terms
---@param name any
function replies.refuse_unknown(terms, name)
	local message = ("unknown command '%s'"):format(name)
	if not terms then
		error(message, 0)
	end
	replies.fail_command(terms, failures.not_executed("unknown_command", message))
end

---@param reply table
local function add_to_transaction(reply)
	transactions.replies = transactions.replies or {}
	table.insert(transactions.replies --[[@as table]], reply)
end

---A command may have kept its request for later, by skynet.response. If the command is not stored, the request fails,
---so that the later reply cannot confirm it.
---@param source integer
---@param session integer
function replies.fail_unless_stored(source, session)
	add_to_transaction { source = source, session = session }
end

---Keeps a reply back until all that its maker could have seen is stored.
---@param source integer
---@param session integer
---@param message_type integer
---@param payload string
---@return boolean is_held
function replies.hold(source, session, message_type, payload)
	local reply = { source = source, session = session, type = message_type, payload = payload }
	if transactions.mark_as_answered(source, session) or skynet._transaction == core.running() then
		add_to_transaction(reply)
	elseif transactions.pipeline then
		transactions.pipeline:hold { reply }
	else
		return false
	end
	return true
end

---@param held agent_manager.HeldReplies
---@param problem? agent_manager.StoreProblem
function replies.release(held, problem)
	local failure = problem and replies.store_failure(problem) or held.failure
	for _, reply in ipairs(held) do
		if failure then
			core.fail(reply.source, reply.session, failure.code, failure.message)
		elseif reply.payload then
			core.send(reply.source, reply.type, reply.session, reply.payload)
		end
	end
end

return replies
