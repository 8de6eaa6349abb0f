-- The benchmark's workloads for agent_manager, by name. Each needs a node of its own.
local agent_manager = require "agent_manager"
local measure = require "measure"
local skynet = require "skynet"

local HOT_AGENTS = 300

local figure, rates, scaled = measure.figure, measure.rates, measure.scaled
local workload = {}

-- A manager, full of the agents 1 to `count`.
local function populate(name, count)
	local manager = agent_manager.new { name = name, service = "echo_agent", policy = "lru", capacity = count }
	local ids = {}
	for id = 1, count do
		ids[id] = id
	end
	local addresses, errors = manager:multi_load_agent(ids)
	assert(#addresses == count, select(2, next(errors)))
	return manager, addresses
end

function workload.agent_call()
	local manager, addresses = populate("warm", 1)
	local count = scaled(100000)
	local function through_manager()
		for i = 1, count do
			assert(manager:agent_call(1, "echo", i) == i)
		end
	end
	local echo, agent = skynet.newservice "echo", addresses[1]
	local function to_echo()
		for i = 1, count do
			assert(skynet.call(echo, "lua", i) == i)
		end
	end
	local function to_agent()
		for i = 1, count do
			assert(skynet.call(agent, "lua", "echo", i) == i)
		end
	end
	local managed, plain, direct = rates(count, through_manager, to_echo, to_agent)
	assert(manager:stats().hits == measure.ROUNDS * count)
	figure("agent_call", managed)
	figure("agent_call_to_echo_ratio", managed / plain)
	figure("agent_call_to_direct_ratio", managed / direct)
end

function workload.agent_scaling()
	local count = scaled(50000)
	local function hot_loop(name, population)
		local manager, stride = populate(name, population), population // HOT_AGENTS
		return function()
			for i = 1, count do
				local id = (i % HOT_AGENTS + 1) * stride
				assert(manager:agent_call(id, "id") == id)
			end
		end
	end
	local few, many = rates(count, hot_loop("few", HOT_AGENTS), hot_loop("many", math.max(scaled(30000), HOT_AGENTS)))
	figure("agent_call_among_300", few)
	figure("agent_call_among_30k", many)
	figure("agent_scaling_ratio", many / few)
end

local function idle_agents(name, count)
	local manager
	local seconds = measure.seconds(function()
		manager = populate(name, count)
	end)
	figure(name .. "_load_s", seconds)
	figure(name .. "_rss_mb", measure.rss_kb() / 1024)
	assert(manager:stats().live == count and manager:agent_call(count, "id") == count)
end

function workload.agents_30k()
	idle_agents("agents_30k", scaled(30000))
end

-- Needs about 8 GB.
function workload.agents_300k()
	idle_agents("agents_300k", scaled(300000))
end

local function cpu_seconds(service)
	return skynet.call(service, "debug", "STAT").cpu
end

-- No id is asked for twice, so every call evicts one agent and loads another.
local function churn(name, callers)
	local capacity, count = 1000, scaled(32000 // callers)
	local manager = populate("churn", capacity)
	local cpu_before = cpu_seconds ".agent_manager.churn"
	figure(name .. "_reloads", callers * count / measure.seconds(function()
		measure.together(callers, function(caller)
			for i = 1, count do
				local id = capacity + (i - 1) * callers + caller
				assert(manager:agent_call(id, "id") == id)
			end
		end)
	end))
	figure(name .. "_miss_manager_us", (cpu_seconds ".agent_manager.churn" - cpu_before) / (callers * count) * 1e6)
	local stats = manager:stats()
	assert(stats.loads == capacity + callers * count and stats.evictions >= callers * count and stats.live <= capacity)
end

function workload.agent_churn()
	churn("agent", 64)
end

-- So many callers that each waits for tens of milliseconds.
function workload.agent_rush()
	churn("rush", 800)
end

return workload
