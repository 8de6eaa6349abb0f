-- Works out the next map from the present one and the hosts that are alive.
--
-- Each host that is not leaving has a quota, and the quotas differ by at most one. The larger quotas go to the hosts
-- that own the most now. A host keeps its shards up to its quota, so no shard moves unless it must.
-- If all hosts are leaving, each keeps what it has.
--
-- The shards of a host that is gone get new owners at once. A live host's agents must stop and load to move, and their
-- requests wait meanwhile. So its shards move in *steps*, and it serves the others until their turn. Only a host that
-- has shards to give plans a step, because it knows how many agents a shard has. pace.lua says when a step has ended.
local Map = require "agent_manager.internal.cluster.map"
local shards = require "agent_manager.internal.cluster.shards"

---What a host says of itself in etcd, for as long as its node has a lease.
---@class agent_manager.cluster.Offer
---@field run string
---@field store string the identity of its store
---@field is_leaving? boolean
---@field clean_at integer the latest map under which it had nothing left to hand over
---@field ready_at integer the latest map under which it had ended its steps
---@field wait_timeout number
---@field summary string the options that should be the same on all hosts

---@class agent_manager.cluster.Step
---@field planner string a node
---@field size integer the most shards that may be taken from live hosts

---@param hosts table<string, agent_manager.cluster.MapHost>
---@param offers table<string, agent_manager.cluster.Offer>
---@return string[] nodes that are not leaving, the one with the most shards first
local function rank(hosts, offers)
	local nodes = {}
	for node, offer in pairs(offers) do
		nodes[#nodes + 1] = not offer.is_leaving and node or nil
	end
	table.sort(nodes, function(left, right)
		local difference = #hosts[left].shards - #hosts[right].shards
		return difference > 0 or difference == 0 and left < right
	end)
	return nodes
end

---A host that is leaving waits only for its own last step. Any other waits for the steps of all hosts.
---@param hosts table<string, agent_manager.cluster.MapHost>
---@param offers table<string, agent_manager.cluster.Offer>
---@param quotas table<string, integer>
---@param ignores_steps boolean
---@return string[] givers the nodes that may give shards now, by name
local function find_givers(hosts, offers, quotas, ignores_steps)
	local is_ready, are_all_ready, givers = {}, true, {}
	for node, host in pairs(hosts) do
		is_ready[node] = ignores_steps or host.gave_at <= offers[node].ready_at
		are_all_ready = are_all_ready and is_ready[node]
	end
	for node, host in pairs(hosts) do
		local may_give = are_all_ready or is_ready[node] and offers[node].is_leaving
		givers[#givers + 1] = may_give and #host.shards > (quotas[node] or 0) and node or nil
	end
	table.sort(givers)
	return givers
end

---@param givers string[]
---@param offers table<string, agent_manager.cluster.Offer>
---@param planner string
---@return string[] nodes whose shards that planner's step takes, in order
local function choose(givers, offers, planner)
	local chosen, is_giver = { planner }, false
	for _, node in ipairs(givers) do
		is_giver = is_giver or node == planner
		chosen[#chosen + 1] = not (offers[node].is_leaving or node == planner) and node or nil
	end
	return not is_giver and {} or offers[planner].is_leaving and { planner } or chosen
end

---Deals the shards that have no owner to the hosts in turn, so that they share the loads of a step.
---@param hosts table<string, agent_manager.cluster.MapHost> are changed
---@param staying string[]
---@param quotas table<string, integer>
---@return boolean has_moved
local function deal(hosts, staying, quotas)
	local is_kept, place = {}, 0
	for _, host in pairs(hosts) do
		for _, shard in ipairs(host.shards) do
			is_kept[shard] = true
		end
	end
	for shard = 1, shards.COUNT do
		while not is_kept[shard] do
			place = place % #staying + 1
			local owned = hosts[staying[place]].shards
			if #owned < quotas[staying[place]] then
				owned[#owned + 1], is_kept[shard] = shard, true
			end
		end
	end
	return place > 0
end

---@param map agent_manager.cluster.Map
---@param offers table<string, agent_manager.cluster.Offer> by node
---@param step? agent_manager.cluster.Step nil moves everything at once
---@return agent_manager.cluster.Map next the same map if there is nothing to do now
---@return string[] givers the nodes that may plan a step now, by name
return function(map, offers, step)
	local version, hosts, has_changed = map.version + 1, {}, false
	for node in pairs(map.hosts) do
		has_changed = has_changed or not offers[node]
	end
	for node, offer in pairs(offers) do
		local old = map.hosts[node]
		if not (old and old.run == offer.run) then
			old, has_changed = { run = offer.run, joined_at = version, gave_at = 0, shards = {} }, true
		end
		local owned = table.move(old.shards, 1, #old.shards, 1, {})
		hosts[node] = { run = offer.run, joined_at = old.joined_at, gave_at = old.gave_at, shards = owned }
	end
	local staying, quotas = rank(hosts, offers), {}
	for place, node in ipairs(staying) do
		quotas[node] = shards.COUNT // #staying + (place <= shards.COUNT % #staying and 1 or 0)
	end
	local givers = staying[1] and find_givers(hosts, offers, quotas, not step) or {}
	local left = step and step.size or shards.COUNT
	for _, node in ipairs(step and choose(givers, offers, step.planner) or givers) do
		local host = hosts[node]
		while left > 0 and #host.shards > (quotas[node] or 0) do
			host.shards[#host.shards], host.gave_at, left = nil, version, left - 1
		end
	end
	local has_moved = staying[1] and deal(hosts, staying, quotas)
	return (has_changed or has_moved) and Map.new(version, hosts) or map, givers
end
