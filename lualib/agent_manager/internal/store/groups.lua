-- Lets packed commits wait and be written in groups, for scheduler.lua.
--
-- Nearly every commit is the only operation on its agent, and is stored at the first try. An operation of its own would
-- cost it more than the database does. So it only gets a place in a group, and the group waits in the queue of writes.
-- The group also takes the place of the agent's chain. If anything else happens to a commit, it gets an operation then.
local chains = require "agent_manager.internal.store.chains"
local operations = require "agent_manager.internal.store.operations"

---@class agent_store.Group
---@field count integer
---@field bytes integer
---@field agents integer[] the keys of their chains
---@field commits agent_store.PackedCommit[]
---@field responds any[] as Scheduler:commit takes them
---@field senders any[]
---@field ops? table<integer, agent_store.Operation> by place. Set once the group is sent
local groups = {}

---@return agent_store.Group
function groups.new()
	return { count = 0, bytes = 0, agents = {}, commits = {}, responds = {}, senders = {} }
end

---Gives a commit its operation, as the first of its chain. It waits in no queue.
---@param scheduler agent_store.Scheduler
---@param group agent_store.Group
---@param place integer
---@return agent_store.Operation
local function make_operation(scheduler, group, place)
	local op = operations.new_commit(scheduler.host, group.commits[place], group.responds[place], group.senders[place])
	op.agent, op.write, op.is_sent = group.agents[place], op.commit, group.ops ~= nil
	scheduler.chains[op.agent] = op
	return op
end

---@param scheduler agent_store.Scheduler
---@param group agent_store.Group which has been sent
---@param place integer
---@return agent_store.Operation
function groups.operation_at(scheduler, group, place)
	local ops = assert(group.ops)
	ops[place] = ops[place] or make_operation(scheduler, group, place)
	return ops[place]
end

---If an agent's commit is in a group, it gets its operation. Call this before you look at the agent's chain.
---@param scheduler agent_store.Scheduler
---@param agent integer
function groups.take_out(scheduler, agent)
	local group = scheduler.chains[agent]
	if not (group and group.agents) then
		return
	end
	---@cast group agent_store.Group
	local place, last = 1, group.count
	while group.agents[place] ~= agent do
		place = place + 1
	end
	if group.ops then
		groups.operation_at(scheduler, group, place)
		return
	end
	local op = make_operation(scheduler, group, place)
	group.count, group.bytes = last - 1, group.bytes - #group.commits[place]
	for _, list in ipairs { group.agents, group.commits, group.responds, group.senders } do
		list[place] = list[last]
		list[last] = nil
	end
	chains.write(scheduler, op, op.commit)
end

---@param scheduler agent_store.Scheduler
---@param group agent_store.Group
---@param conflicts table<integer, agent_store.Version> of the batch
---@param before integer how many commits the batch has before the group's
function groups.on_written(scheduler, group, conflicts, before)
	local firsts, agents, responds, ops = scheduler.chains, group.agents, group.responds, assert(group.ops)
	local senders, confirm = group.senders, scheduler.host.confirm
	for place = 1, group.count do
		local conflict, respond = conflicts[before + place], responds[place]
		if conflict or ops[place] then
			operations.COMMIT.on_written(scheduler, groups.operation_at(scheduler, group, place), conflict)
		else
			firsts[agents[place]] = nil
			if type(respond) == "number" then
				confirm(senders[place], respond)
			else
				respond(true, "stored")
			end
		end
	end
end

return groups
