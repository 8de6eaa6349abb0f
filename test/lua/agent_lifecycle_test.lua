-- The agent manager's lifecycle on a simulated node, judged by its guarantees: see test/support/agent_sim/.
-- In the environment, SEED picks the first run, and STEPS how far to go on: SEED=n STEPS=1 repeats one that failed.
local Lifecycle = require "agent_manager.internal.lifecycle"
local scenario = require "support.agent_sim.scenario"
local skynet = require "skynet"
local testing = require "support.testing"

local SEED = tonumber(os.getenv "SEED") or 1
local ENOUGH_FOR_EVERY_EVENT = 1000000
local STEPS = tonumber(os.getenv "STEPS") or (os.getenv "SANITIZE" or "") == "" and ENOUGH_FOR_EVERY_EVENT or 100000

local function simulate(subject, seed, steps)
	local seen = {}
	while steps > 0 do
		steps, seed = steps - scenario.run(subject, seed, seen), seed + 1
		skynet.yield() -- or the monitor takes it for an endless loop
	end
	return seen
end

local EVENTS = {
	"abandoned drain",
	"broadcast to a frozen agent",
	"circle",
	"declined evict",
	"declined idle",
	"drain that gave way to a circle",
	"failed last save",
	"hung stop",
	"ignored freeze",
	"kill when exiting",
	"kill when loading",
	"load during shutdown",
	"load_failed",
	"longest back-off",
	"not_open",
	"overloaded",
	"paced evict",
	"paced load",
	"paced save",
	"paced stop",
	"save for freeze",
	"save for interval",
	"shutdown",
	"stop for destroy",
	"stop for evict",
	"stop for expire",
	"stop for idle",
	"stop for orphaned",
	"stop for shutdown",
	"stop_failed",
	"thaw",
	"timeout",
	"unsaved",
}

testing.case("the guarantees hold under random traffic and faults", function()
	local seen = simulate(Lifecycle, SEED, STEPS)
	for _, event in ipairs(STEPS >= ENOUGH_FOR_EVERY_EVENT and EVENTS or {}) do
		assert(seen[event], "the simulation never came to this: " .. event)
	end
end)

local function nothing() end

local function with_setting(name, change)
	return function(lifecycle)
		local settings = lifecycle.settings
		local changed = setmetatable({ [name] = settings[name] and change(settings[name]) }, { __index = settings })
		lifecycle.settings, lifecycle.backlog.settings = changed, changed
	end
end

-- `part` names one of the lifecycle's helpers, whose method it is.
local function with_method(name, method, part)
	return function(lifecycle)
		local object = part and lifecycle[part] or lifecycle
		object[name] = method
	end
end

local function halved(value)
	return value / 2
end

local function doubled(value)
	return value * 2
end

-- What the checks must say, and the bug that is planted in a lifecycle to make them.
local BUGS = {
	["a grace was cut short"] = with_setting("grace", halved),
	["a stop is late"] = with_setting("idle", doubled),
	["more services than the capacity"] = with_setting("capacity", doubled),
	["too many wait for one agent"] = with_setting("max_waiting", doubled),
	["a request waited too long"] = with_setting("wait_timeout", doubled),
	["a needless timeout"] = with_method("traced", nothing),
	["a storm of attempts"] = with_method("record", nothing, "save_backoff"),
	["a refusal without ground"] = with_method("load_failed", function(self, agent, cause)
		Lifecycle.load_failed(self, agent, cause, nil, true) -- drops the sends that wait
	end),
	["too many stops at once"] = with_method("count_lenders", function()
		return 100
	end, "loads"),
	["a logged-in agent was frozen"] = with_method("freeze", function(self, id)
		return Lifecycle.freeze(self, id)
	end),
	["did not back off"] = with_method("back_off", function(self, agent, ...)
		agent.failures = nil
		Lifecycle.back_off(self, agent, ...)
	end),
	["not the least recently used"] = with_method("least_used", function(self)
		return self.heap:first()
	end, "eviction"),
	["a logged-in player was evicted"] = with_method("advance", function(self, agent)
		Lifecycle.advance(self, agent)
		if agent and agent.state == "serving" and self.settings.grace and not (agent.queue or agent.retry_at) then
			self.eviction:add(agent, self.routes:last_used(agent))
		end
	end),
	["two services for one id"] = with_method("stopped", function(self, agent)
		Lifecycle.stopped(self, agent)
		local has_room = self.loads.free > 0 and not (self.settings.capacity or self.closing)
		if has_room and agent.queue and agent.queue:first().kind == "login" then
			local address = agent.address
			Lifecycle.gone(self, agent, "it is about to exit")
			self.by_address[address] = agent
		end
	end),
	["a request overtook another"] = with_method("loaded", function(self, agent)
		if agent.queue and agent.queue:first().kind == "message" and not self.settings.grace then
			local queue, request = agent.queue, agent.queue.head
			local since = request.since
			queue:remove(request)
			queue:push(request, since)
		end
		Lifecycle.loaded(self, agent)
	end),
	["a count was left behind"] = with_method("set_frozen", function(self, agent, time)
		self:count("frozen", time and 1 or 0)
		agent.frozen_at = time
	end),
	["the timer spins"] = with_method("tick", nothing),
}

local complaints = {}
for complaint in pairs(BUGS) do
	complaints[#complaints + 1] = complaint
end
table.sort(complaints)

for _, complaint in ipairs(complaints) do
	testing.case("a planted bug is found: " .. complaint, function()
		local faulty = {}
		function faulty.new(...)
			local lifecycle = Lifecycle.new(...)
			BUGS[complaint](lifecycle)
			return lifecycle
		end
		testing.raises(complaint, simulate, faulty, 1, ENOUGH_FOR_EVERY_EVENT)
	end)
end

testing.run()
