-- Durable agents on simulated nodes with a failing store, judged by their guarantees: see test/support/durable_sim/.
-- `make simulate` runs the same simulator for longer, or repeats one seed.
local commits = require "agent_manager.internal.commits"
local scenario = require "support.durable_sim.scenario"
local skynet = require "skynet"
local testing = require "support.testing"

local IS_SANITIZED = (os.getenv "SANITIZE" or "") ~= ""
local STEPS = IS_SANITIZED and 50000 or 750000
local ENOUGH_FOR_ANY_BUG = 3000000
local PARTS = scenario.PARTS
local Scheduler, Dispatcher = PARTS.Scheduler, PARTS.Dispatcher

-- Returns the first failure that contains `complaint`.
local function simulate(parts, steps, complaint, seen)
	for seed = 1, math.huge do
		local taken, failure = scenario.run(parts, seed, seen or {})
		steps = steps - taken
		if failure and failure:find(complaint, 1, true) then
			return failure
		elseif steps <= 0 then
			return nil
		end
		skynet.yield() -- or the monitor takes it for an endless loop
	end
end

local EVENTS = {
	"cancelled",
	"clock",
	"crash",
	"erase",
	"erased",
	"kill",
	"late request",
	"lost answer",
	"lost request",
	"merged transactions",
	"migration",
	"outage",
	"outdated copy",
	"pause",
	"post",
	"reminder",
	"retry",
	"rival",
	"set aside",
	"stale",
	"timeout",
	"timeout during a transaction",
	"undo",
}

testing.case("the guarantees hold through crashes, lost answers and a failing store", function()
	local seen = {}
	local failure = simulate(PARTS, STEPS, "", seen)
	assert(not failure, failure)
	for _, event in ipairs(IS_SANITIZED and {} or EVENTS) do
		assert(seen[event], "the simulation never came to this: " .. event)
	end
end)

local function nothing() end

-- The parts, but each object of one class has `method` in place of its own.
local function with_method(class, name, method)
	local faulty = {}
	function faulty.new(...)
		local object = PARTS[class].new(...)
		object[name] = method
		return object
	end
	return setmetatable({ [class] = faulty }, { __index = PARTS })
end

-- The parts, but `plant(faulty, pipeline, host)` may give each pipeline other methods, or change its host.
local function with_pipeline(plant)
	local function new(host, ...)
		local pipeline = PARTS.Pipeline.new(host, ...)
		local faulty = setmetatable({}, {
			__index = function(_, name)
				local member = pipeline[name]
				return type(member) ~= "function" and member
					or member and function(_, ...)
						return member(pipeline, ...)
					end
			end,
		})
		plant(faulty, pipeline, host)
		return faulty
	end
	return setmetatable({ Pipeline = { new = new } }, { __index = PARTS })
end

-- The parts, but the database changes each commit before it stores it.
local function with_commits(change)
	return with_method("Database", "apply", function(self, row, commit)
		local copy = setmetatable({}, { __index = commit })
		change(copy, row)
		return PARTS.Database.apply(self, row, copy)
	end)
end

-- Each is a bug, what the referee must say, and the parts that have the bug.
local BUGS = {
	{
		"a reply does not wait for its commit",
		"a reply shows state that is not stored",
		with_pipeline(function(faulty, _, host)
			function faulty.hold(_, waiter)
				host.answer(waiter)
			end
		end),
	},
	{
		"a reply waits only for the commit in flight",
		"a reply shows state that is not stored",
		with_pipeline(function(faulty, pipeline, host)
			local waiters = {}
			function faulty.hold(_, waiter)
				table.insert(waiters, waiter)
			end
			function faulty.settle(_, outcome, version)
				while waiters[1] do
					host.answer(table.remove(waiters, 1), outcome ~= "stored" and "store_failed" or nil)
				end
				pipeline:settle(outcome, version)
			end
		end),
	},
	{
		"a commit has no timeout",
		"a reply waited too long",
		with_pipeline(function(faulty)
			faulty.expire = nothing
		end),
	},
	{
		"the newest change is forgotten, not the oldest",
		"a transaction sees a wrong state",
		with_pipeline(function(_, _, host)
			function host.forget(count)
				for _ = 1, count do
					table.remove(host.undos)
				end
			end
		end),
	},
	{
		"transactions are undone oldest first",
		"a transaction sees a wrong state",
		with_pipeline(function(_, _, host)
			local undo = host.undo
			function host.undo()
				table.insert(host.undos, (table.remove(host.undos, 1)))
				undo()
			end
		end),
	},
	{
		"a reminder runs although it was replaced",
		"a dropped item ran",
		with_pipeline(function(faulty, pipeline)
			function faulty.is_current()
				return pipeline:is_current()
			end
		end),
	},
	{
		"stamps follow the clock back",
		"a post overtook another",
		with_pipeline(function(_, _, host)
			local send = host.send
			function host.send(commit, items, since)
				for _, post in ipairs(items and items.posts or {}) do
					local stamp, writer = string.unpack(">i8i8", post.key)
					if stamp > host.stamp() + 1000000 then
						post.key = string.pack(">i8i8", host.stamp() + stamp % 1000, writer)
					end
				end
				send(commit, items, since)
			end
		end),
	},
	{
		"a commit in doubt is guessed to be lost",
		"a stored change was undone",
		with_pipeline(function(faulty, pipeline)
			function faulty.settle(_, outcome, version)
				local is_guessed = pipeline.problem and outcome == "stored"
				pipeline:settle(is_guessed and "cancelled" or outcome, version or { number = 0, writer = 0 })
			end
		end),
	},
	{
		"a cancelled commit is not fenced",
		"a stored change was undone",
		with_method("Scheduler", "cancel", function(self, manager, id, sender)
			local op = self.chains[commits.hash_agent(manager, id)]
			if op and op.is_in_doubt and op.write == op.commit and self.writes:first() == op then
				op.is_sent = false
			end
			Scheduler.cancel(self, manager, id, sender)
		end),
	},
	{
		"an inbox is read with a clock that runs ahead",
		"a reminder is early",
		with_method("Scheduler", "inbox", function(self, manager, id, now, ...)
			Scheduler.inbox(self, manager, id, now + 10, ...)
		end),
	},
	{
		"an erase is only answered",
		"an acknowledged erase did not happen",
		with_method("Scheduler", "erase", function(_, _, _, respond)
			respond(true)
		end),
	},
	{
		"a post is acknowledged before it is stored",
		"an acknowledged post is not stored",
		with_method("Outbox", "post", function(self, manager, id, body, respond)
			respond(true)
			PARTS.Outbox.post(self, manager, id, body, nothing)
		end),
	},
	{
		"posts are sent again after another node's commit",
		"a post was stored twice",
		with_method("Outbox", "read_record", function(self)
			self.writer = self.batch and self.host.new_writer() or self.writer
			PARTS.Outbox.read_record(self)
		end),
	},
	{
		"news during a delivery is forgotten",
		"is late",
		with_method("Dispatcher", "finished", function(self, id, outcome)
			self.receivers[id].has_news = nil
			Dispatcher.finished(self, id, outcome)
		end),
	},
	{
		"an overdue reminder hides a later one of its commit",
		"a reminder is late",
		with_method("Dispatcher", "has_reminder", function(self, id, due)
			if due <= self.host.now() then
				return self:has_posts(id)
			end
			Dispatcher.has_reminder(self, id, due)
		end),
	},
	{
		"a receiver that has failed is never woken again",
		"is stuck",
		with_method("Dispatcher", "delay", nothing),
	},
	{
		"the store does not check versions",
		"a stale copy overwrote a newer one",
		with_method("Database", "accepts", function(self, row, commit)
			local is_rival = commit.fields
				and commit.manager == "players"
				and row.version.writer ~= commit.version.writer
			return is_rival or PARTS.Database.accepts(self, row, commit)
		end),
	},
	{
		"a fence has a new agent's schema",
		"the stored state has a wrong version",
		with_commits(function(commit, row)
			commit.schema = commit.version.writer ~= row.version.writer and not commit.fields and 0 or nil
		end),
	},
	{
		"a consumed post is not deleted",
		"the stored posts are wrong",
		with_commits(function(commit)
			commit.consumed = {}
		end),
	},
}

for _, bug in ipairs(IS_SANITIZED and {} or BUGS) do
	local name, complaint, parts = table.unpack(bug)
	testing.case("a planted bug is found: " .. name, function()
		assert(simulate(parts, ENOUGH_FOR_ANY_BUG, complaint), "the referee never said: " .. complaint)
	end)
end

testing.run()
