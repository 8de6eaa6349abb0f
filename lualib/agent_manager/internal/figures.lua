-- Publishes a manager's counts for the observer. On a node without one it costs nothing.
local skynet = require "skynet"

-- The figure for each count.
local NAMES = {
	queued = "agents:queued",
	loading = "agents:loading",
	serving = "agents:serving",
	stopping = "agents:stopping",
	frozen = "agents_frozen",
	waiting = "agent_waiting_requests",
	loads = "agent_loads_total",
	failed_loads = "agent_failed_loads_total",
	saves = "agent_saves_total",
	failed_saves = "agent_failed_saves_total",
	evictions = "agent_evictions_total",
	expirations = "agent_expirations_total",
	abandoned_drains = "agent_abandoned_drains_total",
	deaths = "agent_deaths_total",
	dropped = "agent_dropped_messages_total",
}

---@type table<string, skynet.Figure>, table<string, integer>
local by_count, published = {}, {}
-- Is used again for each event, so that publishing makes no garbage.
local latest = {}

local figures = {
	---@type skynet.Figure? the router also sets this one
	hits = nil,
}

---@param manager string its name
function figures.open(manager)
	if skynet.getenv "observer" then
		for count, name in pairs(NAMES) do
			by_count[count] = require("skynet.figures").new(name, manager)
		end
		figures.hits = require("skynet.figures").new("agent_hits_total", manager)
	end
end

---Only for a node that has an observer, where `hits` is set.
---@param lifecycle agent_manager.Lifecycle
function figures.publish(lifecycle)
	local counts = lifecycle:stats(latest)
	figures.hits:set(counts.hits)
	for count, figure in pairs(by_count) do
		if counts[count] ~= published[count] then
			published[count] = counts[count]
			figure:set(counts[count])
		end
	end
end

return figures
