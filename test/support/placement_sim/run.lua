-- One run of the placement simulator: requests from every node, while hosts come and go. It raises if a check fails.
local Node = require "support.placement_sim.node"
local World = require "support.placement_sim.world"
local balance = require "agent_manager.internal.cluster.balance"
local shards = require "agent_manager.internal.cluster.shards"

local NAMES = { "a", "b", "c", "d", "e" }
local KEYS, LOGGED_IN = 24, 8

local function pick(list)
	return list[math.random(#list)]
end

local function is_calm(node)
	return node and not (node.backlog or node.is_cut_off or node.is_stopping)
end

-- The node ends once it has handed its agents over, and the others have stopped sending to it.
local function stop(world, node)
	node.is_stopping = true
	node:publish { is_leaving = true }
	local function poll()
		if not (node:is_drained() and node:is_quiet()) then
			return node:after(0.05, poll)
		end
		node:after(0.5, function()
			world:write_etcd(node.name, nil)
			node:crash()
		end)
	end
	poll()
end

local events = {}

-- "a" never leaves, so some host always stays.
function events.move(world)
	local name = NAMES[math.random(2, #NAMES)]
	local node = world.nodes[name]
	if not node then
		Node.start(world, name, true)
	elseif is_calm(node) and math.random(3) == 1 then
		stop(world, node)
	elseif is_calm(node) then
		node:publish { is_leaving = not node.offer.is_leaving }
	end
end

function events.crash(world)
	local node = world.nodes[pick(NAMES)]
	if node then
		node:crash()
		world:after(math.random() * 3, function()
			return world.nodes[node.name] or Node.start(world, node.name, true)
		end)
	end
end

function events.blip(world)
	local name = pick(NAMES)
	world:break_links(function(link)
		return link.name == name and link.from.name ~= name and math.random(2) == 1
	end)
end

function events.partition(world)
	local from, to = math.random(3) == 1 and "gate" or pick(NAMES), pick(NAMES)
	local key = from .. " " .. to
	world.partitions[key] = from ~= to or nil
	world:after(math.random() * 8, function()
		world.partitions[key] = nil
	end)
end

function events.pause(world)
	local node = world.nodes[pick(NAMES)]
	return is_calm(node) and node:pause(1 + math.random() * 4)
end

function events.cut_off(world)
	local node = world.nodes[pick(NAMES)]
	return is_calm(node) and node:cut_off(math.random(1, 6))
end

-- It reaches only the store.
function events.isolate(world)
	local node, seconds = world.nodes[pick(NAMES)], math.random(2, 8)
	if is_calm(node) then
		node:cut_off(seconds)
		for name in pairs(world.nodes) do
			for _, key in ipairs(name ~= node.name and { name .. " " .. node.name, node.name .. " " .. name } or {}) do
				world.partitions[key] = true
				world:after(seconds, function()
					world.partitions[key] = nil
				end)
			end
		end
	end
end

local function request(world, jobs)
	local node = world.nodes[math.random(3) == 1 and "gate" or pick(NAMES)]
	if node and not node.is_stopping then
		local key = math.random(KEYS)
		for _ = 1, math.random(4) do
			local is_broadcast = math.random(60) == 1
			jobs[#jobs + 1] = node:submit(is_broadcast and {} or { key = key, is_call = math.random(2) == 1 })
		end
	end
end

-- A request whose fate its sender does not know may run late. So may a send that a host took before it lost its lease.
local function check_history(key, history, has_zombies)
	local has_run, latest = {}, {}
	for _, job in ipairs(history) do
		assert(not has_run[job], ("a request ran twice on agent %d"):format(key))
		assert(job.outcome ~= "refused" or not job.key, ("a refused request ran on agent %d"):format(key))
		has_run[job] = true
		if job.outcome == "done" and (job.is_call or not has_zombies) then
			assert(job.order > (latest[job.sender] or 0), ("agent %d got requests out of order"):format(key))
			latest[job.sender] = job.order
		end
	end
	return has_run
end

local function check(world, jobs, kinds)
	local has_faults, has_run = #kinds > 1, {}
	for key = 1, KEYS do
		has_run[key] = check_history(key, world.histories[key] or {}, kinds.has_zombies)
	end
	for _, job in ipairs(jobs) do
		assert(job.sender.is_dead or job.left == 0, "a request has no outcome")
		assert(job.outcome == "done" or has_faults and not job.is_last, ("a request was %s"):format(job.outcome))
		for key = job.key or 1, job.key or LOGGED_IN do
			local must_have_run = not has_faults or job.is_call and job.outcome == "done"
			assert(has_run[key][job] or not must_have_run, ("a request never ran on agent %d"):format(key))
		end
	end
	assert(kinds.has_zombies or not (world.counts.doubled or world.counts.stale), "an agent was on two nodes")
	assert(not world.counts["served by an old owner"], "an old owner ran a request that came after the takeover")
	for key = 1, has_faults and 0 or LOGGED_IN do
		local agent = world.nodes[world.etcd.map.owners[shards.of(key)]].agents[key]
		assert(agent and agent.token == key, ("agent %d has lost its login"):format(key))
	end
	for _, node in pairs(world.nodes) do
		local gate = node.gate
		assert(not (gate.takeover or gate.parcels:keys()[1]) and gate.waiting == 0, "a move has not ended")
	end
	assert(balance(world.etcd.map, world.etcd.offers) == world.etcd.map, "the shares are not even")
end

-- `kinds` lists the events, the first of which is "move". With `has_zombies`, a node may outlive its ownership.
return function(kinds)
	local world, jobs = World.new(), {}
	world.step = pick { 40, 150, 1024 }
	Node.start(world, "a", true)
	local gate = Node.start(world, "gate")
	for key = 1, LOGGED_IN do
		jobs[key] = gate:submit { key = key, is_call = true, token = key }
	end
	world:run(2)
	for _ = 1, 12 do
		events[math.random(2) == 1 and "move" or pick(kinds)](world)
		for _ = 1, math.random(40) do
			request(world, jobs)
			world:run(math.random() ^ 3 * 0.1)
		end
	end
	world:run(70)
	for key = 1, KEYS do -- a copy that is stale without knowing it fails one request
		jobs[#jobs + 1] = gate:submit { key = key, is_call = true }
		jobs[#jobs + 1] = gate:submit { key = key, is_call = true, is_last = true }
	end
	world:run(10)
	check(world, jobs, kinds)
	return world.counts
end
