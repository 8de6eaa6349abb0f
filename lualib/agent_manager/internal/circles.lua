-- The registry's half of finding circles: follows chains of calls backwards, and keeps the node's wait graph.
--
-- A call carries no record of its callers. Each Lua service can say, by the debug command CALLER, which request is
-- being handled by the coroutine that waits for a given reply. So a chain can run through services that are not agents,
-- and costs nothing until a call has waited for long.
--
-- A chain may also run through a fork, for which a coroutine or a caller waits. Such a link is cheap to suspect, and
-- costly to prove. So suspects are in a graph of their own, and are proved only if they would close a circle.
local WaitGraph = require "agent_manager.internal.wait_graph"
local core = require "skynet.core"
local skynet = require "skynet"

local LONGEST_CHAIN = 100
local TICKS_FOR_AN_ANSWER = 300
local TICKS_BEFORE_A_SECOND_PROOF = 2

---The agents that wait for a call, the nearest first.
---@class agent_manager.Waiters
---@field [integer] agent_manager.Waiter
---@field suspected? agent_manager.Waiter[] the same list, continued with those that are only suspected

---@class agent_manager.Directory
---@field is_manager fun(address: integer): boolean
---@field agent_name fun(address: integer, may_be_starting: boolean): string? may block if that is true

---@class agent_manager.ReportedWait: agent_manager.GraphWait
---@field waiters agent_manager.Waiters
---@field source integer
---@field session integer
---@field respond function
---@field suspicion agent_manager.GraphWait its place in the graph of suspects
---@field watch? skynet.Handle on the service that reported it

---@class agent_manager.Circles
---@field private directory agent_manager.Directory
---@field private graph agent_manager.WaitGraph
---@field private suspects agent_manager.WaitGraph
---@field private waits table<string, agent_manager.ReportedWait> by key
local Circles = {}
Circles.__index = Circles

---@param directory agent_manager.Directory
---@return agent_manager.Circles
function Circles.new(directory)
	return setmetatable(
		{ directory = directory, graph = WaitGraph.new(), suspects = WaitGraph.new(), waits = {} },
		Circles
	)
end

---The agents that wait for the answer to a call, the nearest first. Blocks.
---@param source? integer
---@param session integer
---@param needs_proof? boolean
---@return agent_manager.Waiters
function Circles:trace(source, session, needs_proof)
	local directory, waiters, certain = self.directory, {}, nil
	for _ = 1, LONGEST_CHAIN do
		if not (source and core.is_lua_service(source)) then
			break
		end
		-- A manager makes the calls to a plain service, and has no coroutines; so it answers in another way.
		local is_manager = directory.is_manager(source)
		local protocol = is_manager and "lua" or "debug"
		local ok, is_waiting, is_exclusive, next_source, next_session, is_suspected =
			pcall(skynet.timedcall, TICKS_FOR_AN_ANSWER, source, protocol, "CALLER", session, needs_proof)
		if not (ok and is_waiting == true) then
			break
		elseif is_manager and is_exclusive and #waiters > 0 then
			waiters[#waiters].is_exclusive = true
		elseif not is_manager then
			local name = directory.agent_name(source, is_exclusive == true)
			if is_suspected and not certain then
				certain = table.move(waiters, 1, #waiters, 1, { suspected = waiters })
				certain[#certain + 1] = name and { name = name, address = source }
			end
			waiters[#waiters + 1] = name and { name = name, address = source, is_exclusive = is_exclusive }
		end
		source, session = next_source, next_session
	end
	return certain or waiters
end

---@param key string
---@param ... any the answer for the service that reported it
function Circles:remove(key, ...)
	local wait = self.waits[key]
	if wait then
		self.waits[key] = nil
		self.graph:remove(wait)
		self.suspects:remove(wait.suspicion)
		skynet.cancel(wait.watch)
		wait.respond(true, ...)
	end
end

---A caller may have stopped waiting since its call was traced, as try_call does. Blocks.
---@private
---@param circle agent_manager.CircleStep[]
function Circles:trace_again(circle)
	for _, step in ipairs(circle) do
		local wait = self.waits[step.wait.key]
		local waiters = wait and self:trace(wait.source, wait.session, true)
		if wait and self.waits[wait.key] == wait then
			self.graph:remove(wait)
			wait.waiters = waiters
			self.graph:add(wait)
		end
	end
end

---@private
---@param wait agent_manager.ReportedWait
---@param circle agent_manager.CircleStep[]
function Circles:resolve(wait, circle)
	self:trace_again(circle)
	local deadlock, giving_way = self.graph:resolve(wait)
	if deadlock then
		self:remove(wait.key, deadlock)
	end
	for _, other in ipairs(giving_way) do
		self:remove(other.key)
	end
end

---Adds a wait, and breaks each circle that it closes. Blocks.
---@param reporter integer
---@param wait agent_manager.ReportedWait
function Circles:add(reporter, wait)
	self.waits[wait.key] = wait
	wait.suspicion = { key = wait.key, target = wait.target, waiters = wait.waiters.suspected or wait.waiters }
	self.suspects:add(wait.suspicion)
	wait.watch = skynet.watch(reporter, function()
		self:remove(wait.key)
	end)
	self.graph:add(wait)
	local circle = self.graph:find_circle(wait)
	if circle then
		self:resolve(wait, circle)
	end
	-- A proof that has failed may succeed later, as when the other forks of a transaction have ended.
	local pause = TICKS_BEFORE_A_SECOND_PROOF
	while self.waits[wait.key] == wait do
		local suspected, is_deadlock = self.suspects:find_circle(wait.suspicion)
		if not (suspected and is_deadlock) then
			break
		end
		self:resolve(wait, suspected)
		skynet.sleep(pause)
		pause = pause * 2
	end
end

return Circles
