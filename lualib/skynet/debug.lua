-- What every Lua service answers on the "debug" protocol. Loaded by the first such message.
local core = require "skynet.core"
local skynet = require "skynet"

---@type table<string, function>
local builtin = {}

---@type table<string, function>
local registered = {}

function builtin.PING()
	skynet.ret()
end

function builtin.MEM()
	skynet.retpack(collectgarbage "count")
end

function builtin.HEAP()
	skynet.retpack(require "skynet.internal.heap_look"())
end

local collecting = false

function builtin.GC()
	if not collecting then
		collecting = true
		local kilobytes, began = collectgarbage "count", skynet.hpc()
		collectgarbage "collect"
		local seconds = (skynet.hpc() - began) / 1e9
		skynet.error(("GC %.2f Kb -> %.2f Kb, cost %.2f sec"):format(kilobytes, collectgarbage "count", seconds))
		skynet.yield() -- GC requests that arrived meanwhile need no collection of their own
		collecting = false
	end
	skynet.ret()
end

function builtin.STAT()
	local stats = { task = skynet.task() }
	for _, name in ipairs { "mqlen", "cpu", "message" } do
		stats[name] = skynet.stat(name)
	end
	skynet.retpack(stats)
end

function builtin.INFO(...)
	local describe = skynet._info_func
	if describe then
		skynet.retpack(describe(...))
	else
		skynet.retpack(nil)
	end
end

---@param which? integer|"init" a session, or the start function; every task by default
function builtin.TASK(which)
	local stacks = {}
	local stack = skynet.task(which or stacks)
	skynet.retpack(not which and stacks or stack)
end

function builtin.UNIQTASK()
	skynet.retpack(skynet.uniqtask())
end

---@param name string part of a coroutine's name, as TASK lists it
function builtin.KILLTASK(name)
	local killed = skynet.killthread(name)
	skynet.error(killed and ("Kill %s"):format(killed) or ("Kill %s : Not found"):format(name))
	if killed then
		skynet.ret()
	else
		skynet.retpack "Not found"
	end
end

function builtin.EXIT()
	skynet.exit()
end

---@param source string
---@param filename? string
function builtin.RUN(source, filename, ...)
	local ok, output = require "skynet.inject"(skynet, source, filename, table.pack(...))
	collectgarbage "collect" -- the code and data that a patch replaces are usually garbage now
	skynet.retpack(ok, table.concat(output, "\n"))
end

---@param phase string
function builtin.HOTFIX(phase, ...)
	skynet.retpack(require "skynet.hotfix.internal.participant"(phase, ...))
	if phase == "tidy" then
		skynet._tidy()
		collectgarbage "collect" -- releases the old code
	end
end

---Fails this service's pending calls to `address`.
---@param address integer|string
function builtin.TERM(address)
	skynet.ret()
	skynet.term(address)
end

---@param protocol string
function builtin.SUPPORT(protocol)
	skynet.retpack(skynet.dispatch(protocol) ~= nil)
end

---@type table<function, true> the response functions of pending LINK requests
local held_requests = {}

---Forgets the LINK requests whose caller has ended.
---@return integer count of the others
local function prune_held_requests()
	local count = 0
	for respond in pairs(held_requests) do
		held_requests[respond] = respond "TEST" or nil
		count = count + (held_requests[respond] and 1 or 0)
	end
	return count
end

local requests_until_pruning = 0

-- Never answered, so the call fails when this service ends.
function builtin.LINK()
	held_requests[skynet.response()] = true
	requests_until_pruning = requests_until_pruning > 0 and requests_until_pruning - 1 or prune_held_requests()
end

-- The "lua" messages handled so far, modulo 2^32; the calls not yet answered; and the "lua" handlers still running.
function builtin.CALLS()
	local handled, unanswered, handlers = core.count_requests()
	skynet.retpack(handled, unanswered - prune_held_requests(), handlers)
end

---@param waiter any
---@return boolean|"transaction"
local function exclusiveness(waiter)
	local is_exclusive = waiter ~= nil and (waiter == skynet._exclusive or waiter == core.thread_of(skynet._starting))
	return is_exclusive or waiter ~= nil and waiter == skynet._transaction and "transaction"
end

---Describes a call that this service has made. The reply has these values:
---  1. whether the service still waits for the call's reply;
---  2. whether all its other work waits too, as it does during its start; "transaction" if its transactions do;
---  3. and 4. the source and session of the request whose handler made the call, or waits for the fork that did;
---  5. whether 2 to 4 are only suspected.
---@param session integer of that call
---@param needs_proof? boolean nothing may be only suspected. That can take as long as a garbage collection
function builtin.CALLER(session, needs_proof)
	local waiter, source, its_session = core.find_waiter(session)
	local dependent = type(waiter) == "thread"
		and not (source or exclusiveness(waiter))
		and require("skynet.internal.dependents").follow(waiter, exclusiveness, needs_proof)
	if dependent then
		source, its_session = core.request_of(dependent)
	end
	skynet.retpack(
		waiter ~= nil,
		exclusiveness(dependent or waiter),
		source,
		its_session,
		dependent and not needs_proof
	)
end

---@param protocol string|boolean|nil may be left out, for "lua"
---@param flag? boolean
function builtin.TRACELOG(protocol, flag)
	if type(protocol) ~= "string" then
		return builtin.TRACELOG("lua", protocol)
	end
	skynet.traceproto(protocol, flag)
	skynet.error(("Turn trace log %s for %s"):format(flag, protocol))
	skynet.ret()
end

---@param request "attach"|"input"|"detach"
function builtin.REMOTEDEBUG(request, ...)
	skynet.retpack(require("skynet.remotedebug")[request](...))
end

local commands = {}

---@param name string
---@param ... any
function commands.dispatch(_, _, name, ...)
	local handler = builtin[name] or registered[name] or error("unknown debug command " .. tostring(name))
	handler(...)
end

---Adds a debug command to this service. The handler replies as any other does. Built-in commands cannot be replaced.
---@param name string
---@param handler function
function commands.reg_debugcmd(name, handler)
	registered[name] = handler
end

---This service's coroutines that have not ended, including those that the program has made itself. Collects garbage.
---@return skynet.Coroutine[]
function commands.coroutines()
	return require "skynet.internal.coroutines"()
end

---Makes these commands the service's "debug" handler again.
---@param api skynet
function commands.init(api)
	api.dispatch("debug", commands.dispatch)
end

return commands
