-- Placement across a cluster: the balancing, and routers and gates in the simulator of support/placement_sim/.
local Doubt = require "agent_manager.internal.cluster.doubt"
local Gate = require "agent_manager.internal.cluster.gate"
local Heap = require "agent_manager.internal.heap"
local Map = require "agent_manager.internal.cluster.map"
local Node = require "support.placement_sim.node"
local Pace = require "agent_manager.internal.cluster.pace"
local Parcels = require "agent_manager.internal.cluster.parcels"
local Router = require "agent_manager.internal.cluster.router"
local World = require "support.placement_sim.world"
local balance = require "agent_manager.internal.cluster.balance"
local shards = require "agent_manager.internal.cluster.shards"
local simulate = require "support.placement_sim.run"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal = testing.case, testing.equal

-- `make simulate-placement` runs more seeds, and more ids.
local LONG_RUN = tonumber(os.getenv "PLACEMENT_SEEDS")
local SEEDS, IDS = LONG_RUN or 8, LONG_RUN and 10000000 or 500000
local MOVES = { "move" }
local CRASHES = { "move", "crash", "blip" }
local ALL_FAULTS = { "move", "crash", "blip", "partition", "pause", "cut_off", "isolate", has_zombies = true }
local SPLITS = { "move", "isolate", has_zombies = true }

local function run_seeds(kinds, seeds)
	local totals = {}
	for seed in testing.seeds(seeds) do
		local ok, counts = xpcall(simulate, debug.traceback, kinds)
		for name, count in pairs(ok and counts or error(("seed %d: %s"):format(seed, counts), 0)) do
			totals[name] = (totals[name] or 0) + count
		end
	end
	return totals
end

case("an id has the shard that it has on every node and in every release", function()
	local found = {}
	for i, id in ipairs { 0, 7, "7", "07", -1, "", "ann", "a name that is longer than 8 bytes" } do
		found[i] = shards.of(id)
	end
	equal(found, { 1, 789, 789, 523, 380, 1, 820, 464 })
end)

case("a string has the shard of an integer only if it is the same id", function()
	for _, id in ipairs { 0, 1, -1, 10, -305, math.maxinteger, math.mininteger } do
		equal(shards.of(tostring(id)), shards.of(id))
	end
	local found = {}
	for i, id in ipairs { "-", "-0", "00", "+7", "7 ", "9223372036854775808", "-9223372036854775809", "7\0", "\xff" } do
		found[i] = shards.of(id)
	end
	equal(found, { 553, 628, 629, 99, 855, 173, 103, 615, 981 })
end)

case("a new map is even, and moves only what it must", function()
	for _ in testing.seeds(3) do
		local map, offers = Map.EMPTY, { n0 = { run = "first" } }
		for step = 1, 30 do
			local name, before = "n" .. math.random(12), map
			offers[name] = math.random(4) > 1 and { run = name .. step // 10, is_leaving = math.random(4) == 1 } or nil
			map = balance(map, offers)
			local staying, least, most, gives, takes = 0, math.huge, 0, {}, {}
			for node, offer in pairs(offers) do
				local count = #map.hosts[node].shards
				assert(not offer.is_leaving or count == 0)
				if not offer.is_leaving then
					staying, least, most = staying + count, math.min(least, count), math.max(most, count)
				end
			end
			for shard = 1, shards.COUNT do
				local old, new = before.hosts[before.owners[shard]], map.hosts[map.owners[shard]]
				if old and old.run ~= new.run then
					gives[old.run], takes[new.run] = true, true
				end
			end
			for run in pairs(gives) do
				assert(not takes[run], "a host both gives and takes")
			end
			assert(staying == shards.COUNT and most - least <= 1 and balance(map, offers) == map)
			equal(Map.parse(map.text).owners, map.owners)
		end
	end
	equal({ Map.parse "damaged", Map.parse "" }, {})
end)

case("live shards move a step at a time, and those of a lost host at once", function()
	local function offer(name)
		return { run = name, ready_at = 0 }
	end
	local offers = { a = offer "a", b = offer "b", c = offer "c" }
	local map = balance(Map.EMPTY, offers)
	local function step(planner)
		map = balance(map, offers, { planner = planner, size = 100 })
		local counts = {}
		for _, node in ipairs { "a", "b", "c", "d" } do
			counts[#counts + 1] = map.hosts[node] and #map.hosts[node].shards or "-"
		end
		return table.concat(counts, " ")
	end
	offers.a.is_leaving = true
	equal({ step "b", step "a", step "a" }, { "342 341 341 -", "242 391 391 -", "242 391 391 -" })
	offers.d = offer "d"
	equal({ step "d", step "b" }, { "242 391 391 0", "242 391 391 0" })
	offers.a.ready_at = map.version
	equal({ step "b", step "a" }, { "242 342 341 99", "142 342 341 199" })
	offers.a = nil
	equal(step "d", "- 342 341 341")
end)

case("a step ends when its agents have left, but waits neither for slow ones nor for long for a router", function()
	local world, left, reports = World.new(), 10, {}
	local gate = { map = { version = 5 }, handover = {}, host = {} }
	function gate.handover.count()
		return left
	end
	function gate.host.after(seconds, action)
		world:after(seconds, action)
	end
	function gate.host.report(ready_at, clean_at)
		reports[#reports + 1] = ("%d %d"):format(ready_at, clean_at)
	end
	local pace = Pace.new(gate)
	local function after(seconds, agents)
		left, reports = agents, {}
		world:run(seconds)
		return table.concat(reports, ", ")
	end
	local function begin(version, agents)
		gate.map.version, left = version, agents
		pace:on_new_map(version)
	end
	begin(5, 10)
	equal({ after(0.9, 10), after(0.9, 9), after(0.9, 2), after(0.2, 2) }, { "", "", "", "5 0" })
	begin(6, 12)
	equal({ after(0.2, 3), after(0.05, 2), after(5, 1), after(0.05, 0) }, { "", "6 0", "", "6 6" })
	begin(7, 0)
	pace:on_sync(5)
	equal({ after(0.9, 0), after(0.2, 0), after(5, 0) }, { "", "7 7", "" })
end)

case("moves fail no request, keep each sender's order and every login, and never double an agent", function()
	local counts = run_seeds(MOVES, SEEDS)
	assert(counts.returned > SEEDS and counts.arrivals > 10 * SEEDS and counts.relayed > 10 * SEEDS)
end)

case("through crashes and broken connections, requests keep their order and run at most once", function()
	run_seeds(CRASHES, SEEDS)
end)

case("through partitions and pauses, answered calls keep their order, and nothing runs twice", function()
	local counts = run_seeds(ALL_FAULTS, SEEDS)
	assert(counts.dropped > 0 and counts.doubled > 0)
end)

case("a request that was not sent is repeated, unless a later one has got through on a new connection", function()
	local sent, refused, synced = {}, {}, nil
	local host = { now = World.delay }
	function host.send(_, request)
		sent[#sent + 1] = request.name
	end
	function host.sync(_, _, done)
		synced = done
	end
	function host.refuse(request, code)
		refused[request.name] = code
	end
	local router, requests = Router.new(host, 30, 10), {}
	router:adopt(balance(Map.EMPTY, { a = { run = "only" } }))
	for name = 1, 3 do
		requests[name] = { shard = 1, name = name }
		router:submit(requests[name], 0)
	end
	synced(true)
	router:advance()
	router:returned(requests[1], true)
	router:returned(requests[3], true)
	synced(true)
	router:advance()
	equal({ sent, refused }, { { 1, 2, 3, 3 }, { "unreachable" } })
end)

local function fails_without(text, kinds, class, name, replacement)
	local original = class[name]
	class[name] = function(...)
		return replacement(original, ...)
	end
	local ok, problem = pcall(run_seeds, kinds, 100)
	class[name] = original
	assert(not ok and problem:find(text), problem)
end

case("the simulator notices each safeguard that is taken out", function()
	fails_without("out of order", MOVES, Router, "peer_for", function(original, router, shard)
		router.last[shard] = nil
		return original(router, shard)
	end)
	fails_without("agent", MOVES, Gate, "must_hold", function()
		return false
	end)
	fails_without("old owner", SPLITS, Doubt, "set", function() end)
	fails_without("never ran", MOVES, Gate, "leave_notes", function() end)
	fails_without("agent", MOVES, Parcels, "add", function() end)
end)

case("100 nodes share the ids within 15%, and a join moves at most 1.5 times its share", function()
	local in_shard, world = {}, World.new()
	for id = 1, IDS do
		local shard = shards.of(id % 10 == 0 and "player" .. id or id)
		in_shard[shard] = (in_shard[shard] or 0) + 1
		if id % 100000 == 0 then
			skynet.yield()
		end
	end
	local function start(number)
		Node.start(world, ("node%03d"):format(number), true)
	end
	local function run_for(seconds)
		for _ = 1, seconds * 1000 do
			world:run(0.001)
			skynet.yield() -- or the monitor takes it for an endless loop
		end
	end
	local offers = {}
	for number = 1, 99 do
		start(number)
		offers[("node%03d"):format(number)] =
			{ run = ("node%03d#%d"):format(number, number), clean_at = 0, ready_at = 0 }
	end
	world.step = 3 -- as with 8,000 agents on each node
	world.events = Heap.new() -- as if all had started long ago
	world.etcd.offers, world.etcd.map = offers, balance(Map.EMPTY, offers)
	world:write_etcd("", nil)
	run_for(20)
	local before, writes, swaps = world.etcd.map, world.etcd.writes, world.etcd.swaps
	start(100)
	run_for(20)
	local map, moved, worst = world.etcd.map, 0, 0
	for _, host in pairs(map.hosts) do
		local share = 0
		for _, shard in ipairs(host.shards) do
			share = share + in_shard[shard]
			moved = moved + (before.owners[shard] ~= map.owners[shard] and in_shard[shard] or 0)
		end
		worst = math.max(worst, math.abs(share / (IDS / 100) - 1))
	end
	writes, swaps = world.etcd.writes - writes, world.etcd.swaps - swaps
	local steps = map.version - before.version
	local report = "worst share %.1f%% from even; the join moved %.2f shares in %d steps, "
		.. "with %d writes, %d swaps and a map of %d bytes"
	skynet.error(report:format(worst * 100, moved / (IDS / 100), steps, writes, swaps, #map.text))
	assert(worst <= 0.15 and moved > 0 and moved <= 1.5 * IDS / 100)
	assert(steps <= 5 and writes <= 14 + steps and swaps <= 2 + steps)
end)

testing.run()
