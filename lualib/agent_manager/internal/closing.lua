-- How far a manager has come in stopping all of its agents: at shutdown, or after the manager before it has died.
--
-- Agents stop in rounds, because a last save may ask for an agent that has already stopped. Each round stops the agents
-- that had a service when it began. shutdown.lua runs the rounds for all managers together.
local Records = require "agent_manager.internal.records"
local ids = require "agent_manager.internal.ids"

---@class agent_manager.Closing
---@field reason "shutdown"|"orphaned"
---@field round integer 0 before the first
---@field left integer agents that this round has yet to stop
---@field progress integer grows with each agent that is saved for the first time in a round
---@field refuses_loads boolean
---@field has_given_up? boolean
---@field private saved table<agent_manager.Key, true> in this round
---@field private unsaved table<agent_manager.Key, agent_manager.Id>
local Closing = {}
Closing.__index = Closing

---@param reason "shutdown"|"orphaned"
---@return agent_manager.Closing
function Closing.new(reason)
	local closing =
		{ reason = reason, round = 0, left = 0, progress = 0, refuses_loads = false, saved = {}, unsaved = {} }
	return setmetatable(closing, Closing)
end

---@param live integer services that exist
---@param refuses_loads boolean
function Closing:begin_round(live, refuses_loads)
	self.round, self.left, self.saved = self.round + 1, live, {}
	self.refuses_loads = refuses_loads or self.has_given_up == true
end

---The rounds of one stage are over. Agents of a later stage may still ask for this manager's.
function Closing:allow_loads()
	self.refuses_loads = self.has_given_up == true
end

---Work that a save must wait for is coming to an end.
function Closing:note_progress()
	self.progress = self.progress + 1
end

---@param agent agent_manager.Record has lost changes
function Closing:note_unsaved(agent)
	self.unsaved[ids.key(agent.id)] = agent.id
end

---@param agent agent_manager.Record whose service has just ended
function Closing:note_gone(agent)
	if self.round > 0 and agent.round ~= self.round then
		self.left = self.left - 1
	end
	if not Records.is_saved(agent) then
		self:note_unsaved(agent)
	elseif agent.stop and not self.saved[ids.key(agent.id)] then
		self.saved[ids.key(agent.id)], self.progress = true, self.progress + 1
	end
end

---@param agents table<agent_manager.Key, agent_manager.Record>
function Closing:give_up(agents)
	self.has_given_up, self.refuses_loads = true, true
	for _, agent in pairs(agents) do
		if agent.address and agent.state ~= "loading" and not Records.is_saved(agent) then
			self:note_unsaved(agent)
		end
	end
end

---@return agent_manager.Id[] ids whose changes were lost since this was last asked
function Closing:take_unsaved()
	local list = {}
	for _, id in pairs(self.unsaved) do
		list[#list + 1] = id
	end
	self.unsaved = {}
	return list
end

return Closing
