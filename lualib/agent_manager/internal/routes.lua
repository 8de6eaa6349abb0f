-- The ids whose messages go straight to their agents. lualib-src/core/router.c passes those messages on, without
-- running any Lua, and notes the time of each. The lifecycle alone opens and closes routes.

-- A route is { address, time of its latest message }, as in router.c.
local USED_AT <const> = 2

---@class agent_manager.Routes
---@field by_id table<agent_manager.Id, [integer, number]>
---@field counter [integer] the messages and logins that found their agent serving
local Routes = {}
Routes.__index = Routes

---@return agent_manager.Routes
function Routes.new()
	return setmetatable({ by_id = {}, counter = { 0 } }, Routes)
end

---Only the form of the id that loaded the agent gets a route. Messages to its other form take the slow path.
---@param agent agent_manager.Record
function Routes:open(agent)
	local by_id, id = self.by_id, agent.id
	by_id[id] = by_id[id] or { agent.address, 0 }
end

---@param agent agent_manager.Record
function Routes:close(agent)
	agent.used, self.by_id[agent.id] = self:last_used(agent), nil
end

---@param agent agent_manager.Record
---@return number time of its latest request, by either path
function Routes:last_used(agent)
	local route, used = self.by_id[agent.id], agent.used
	return route and route[USED_AT] > used and route[USED_AT] or used
end

function Routes:count_hit()
	self.counter[1] = self.counter[1] + 1
end

---@return integer
function Routes:hits()
	return self.counter[1]
end

return Routes
