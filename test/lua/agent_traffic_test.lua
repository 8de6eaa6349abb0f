-- Random traffic, with slow and failing hooks and killed agents and managers, loses no acknowledged change.
-- threads: 1 4
local agents = require "support.agents"
local skynet = require "skynet.manager"
local testing = require "support.testing"

local SEED = math.tointeger(os.getenv "SEED" or 1)
local CLIENTS, STEPS, IDS = 8, 250, 12

local random = math.random

local function misbehave(event)
	if random(4) == 1 then
		skynet.sleep(random() / 4)
	end
	if (event == "load" or event == "save") and random(40) == 1 then
		error("disk full", 0)
	end
end

-- Each change adds 1, and is answered with the total. `floor` is the highest total that a client has been told.
local function play(options)
	local manager = agents.manager(options)
	local is_plain = options.service == "plain_counter"
	local floor, attempts, deaths, acknowledged = {}, {}, {}, 0
	for id = 1, IDS do
		floor[id], attempts[id], deaths[id] = 0, 0, 0
	end

	local function change(id, call, ...)
		local known, lives = floor[id], deaths[id]
		attempts[id] = attempts[id] + 1
		local ok, total = pcall(call, ...)
		if ok and deaths[id] == lives then
			assert(total > known, ("agent %d went back from %d to %d"):format(id, known, total))
			floor[id], acknowledged = math.max(floor[id], total), acknowledged + 1
		end
	end

	local function step(id, dice)
		local is_reachable, state, address = pcall(manager.peek, manager, id)
		if not is_reachable then
			skynet.sleep(1)
		elseif dice <= 130 or dice <= 150 and (is_plain or not address) then
			change(id, manager.agent_call, manager, id, dice % 2 == 0 and "add" or "work", 1)
		elseif dice <= 150 then
			change(id, skynet.call, address, "lua", "work", 1)
		elseif dice <= 165 then
			attempts[id] = attempts[id] + 1
			manager:agent_send(id, "add", 1)
		elseif dice <= 180 then
			manager:agent_freeze(id, tonumber((select(2, manager:get_or_load_agent(id)))))
		elseif dice <= 195 then
			manager:destroy_agent(id)
		elseif dice <= 198 and state == "active" then
			-- A kill may cost what was not saved, but nothing that was.
			skynet.kill(address)
			floor[id], deaths[id] = math.min(floor[id], agents.stored[id] or 0), deaths[id] + 1
		end
	end

	agents.every_event = misbehave
	local clients, steps = {}, 0
	for i = 1, CLIENTS do
		clients[i] = agents.begin(function()
			for _ = 1, STEPS do
				step(random(IDS), random(200))
				steps = steps + 1
				if steps == CLIENTS * STEPS // 2 then
					agents.kill_manager(manager)
					agents.successor(manager, options)
				end
			end
		end)
	end
	for _, client in ipairs(clients) do
		assert(table.unpack(client()))
	end
	agents.every_event = nil
	for id = 1, IDS do
		-- The destroy may join an idle stop that began while saves could still fail.
		local is_gone, cause = manager:destroy_agent(id)
		assert(is_gone or cause:find "disk full" and manager:destroy_agent(id), cause)
		local stored = agents.stored[id] or 0
		assert(floor[id] <= stored and stored <= attempts[id], ("agent %d: %d stored"):format(id, stored))
	end
	assert(acknowledged > STEPS, "too few changes got through to prove anything")
end

local SETUPS = {
	{ policy = "lru", capacity = 5, max_loading = 2, max_stopping = 2 },
	{ policy = "freeze", grace = 0.005, capacity = 8, save_interval = 0.01 },
	{ policy = "idle", idle = 0.002 },
	{ policy = "lru", capacity = 5, service = "plain_counter", stop_timeout = 2 },
}

for number, options in ipairs(SETUPS) do
	agents.case(("setup %d, seed %d"):format(number, SEED), function()
		testing.expect_log "disk full"
		testing.expect_log "its last save has begun"
		math.randomseed(SEED, number)
		play(options)
	end)
end

-- Random traffic does not always bring this about, and the log may have it only if it is declared.
agents.case("a direct request in the last save", function()
	local manager, saving = agents.manager {}, agents.gate("save", 1)
	local address = manager:get_or_load_agent(1)
	agents.begin(manager.destroy_agent, manager, 1)
	saving.reached()
	testing.raises("its last save has begun", skynet.call, address, "lua", "add", 1)
	saving.open()
end)

testing.run()
