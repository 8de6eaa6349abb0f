-- Lets packed commits wait and be written in groups, for scheduler.lua.
--
-- Nearly every commit is the only operation on its agent, and is stored at the first try. An operation of its own would
-- cost it more than the database does. So it only gets a place in a group, and the group waits in the queue of writes.
-- The group also takes the place of the agent's chain. If anything else happens to a commit, it gets an operation then.
local chains = require "agent_manager.internal.store.chains"
local commits = require "agent_manager.internal.commits"
local new_list = require "agent_manager.internal.commit_list"
local operations = require "agent_manager.internal.store.operations"

---@class agent_store.Group
---@field list agent_store.CommitList
---@field ops? table<integer, agent_store.Operation> by place. Set once the group is sent
local groups = {}

---@param scheduler agent_store.Scheduler
---@param most_commits integer
---@param most_bytes integer
---@return agent_store.Group
function groups.new(scheduler, most_commits, most_bytes)
	local group = {}
	group.list = new_list(scheduler.chains, group, most_commits, most_bytes)
	return group
end

---Gives a commit its operation, as the first of its chain. It waits in no queue.
---@param scheduler agent_store.Scheduler
---@param group agent_store.Group
---@param place integer
---@return agent_store.Operation
local function make_operation(scheduler, group, place)
	local sender, session, since = group.list:request_at(place)
	local respond = scheduler.host.responder(sender, session, since)
	local op = operations.new_commit(commits.unpack(group.list:commit_at(place)), respond, sender)
	op.agent, op.write, op.is_sent = commits.hash_agent(op.manager, op.id), op.commit, group.ops ~= nil
	scheduler.chains[op.agent] = op
	return op
end

---@param scheduler agent_store.Scheduler
---@param group agent_store.Group which has been sent
---@param place integer
---@return agent_store.Operation
local function operation_at(scheduler, group, place)
	local ops = assert(group.ops)
	ops[place] = ops[place] or make_operation(scheduler, group, place)
	return ops[place]
end

---If an agent's commit is in a group, it gets its operation. Call this before you look at the agent's chain.
---@param scheduler agent_store.Scheduler
---@param agent integer
function groups.take_out(scheduler, agent)
	local group = scheduler.chains[agent]
	if not (group and group.list) then
		return
	end
	---@cast group agent_store.Group
	local place = group.list:find(agent)
	if group.ops then
		operation_at(scheduler, group, place)
		return
	end
	local op = make_operation(scheduler, group, place)
	group.list:remove(place)
	chains.write(scheduler, op, op.commit)
end

---Marks a group as sent, and adds its commits to those for the connection.
---@param group agent_store.Group
---@param writes (agent_store.Commit|agent_store.CommitSeries)[]
---@param takes_packed? boolean
function groups.send(group, writes, takes_packed)
	group.ops = {}
	if takes_packed then
		writes[#writes + 1] = group.list:series()
		return
	end
	for place = 1, group.list:size() do
		writes[#writes + 1] = commits.unpack(group.list:commit_at(place))
	end
end

---Ends a group whose write has failed, and adds the operations of its commits to `ops`.
---@param scheduler agent_store.Scheduler
---@param group agent_store.Group
---@param ops agent_store.Operation[]
function groups.split(scheduler, group, ops)
	for place = 1, group.list:size() do
		ops[#ops + 1] = operation_at(scheduler, group, place)
	end
	group.list:clear()
end

---Ends a group that has been written.
---@param scheduler agent_store.Scheduler
---@param group agent_store.Group
---@param conflicts table<integer, agent_store.Version> of the batch
---@param before integer how many commits the batch has before the group's
function groups.on_written(scheduler, group, conflicts, before)
	local list, ops = group.list, assert(group.ops)
	local searched = (next(conflicts) or next(ops)) and list:size() or 0
	for place = searched, 1, -1 do -- backwards, so that a removal moves only a commit that stays
		if conflicts[before + place] or ops[place] then
			operation_at(scheduler, group, place)
			list:remove(place)
		end
	end
	list:leave_chains()
	scheduler.host.confirm(list)
	for place = 1, searched do
		if ops[place] then
			operations.COMMIT.on_written(scheduler, ops[place], conflicts[before + place])
		end
	end
end

return groups
