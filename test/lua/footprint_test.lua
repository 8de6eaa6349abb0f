-- A service that has slept is sometimes traced, to learn its footprint. Its code cannot notice.
local skynet = require "skynet"
local testing = require "support.testing"

-- The fourth and fifth turns after a sleep are traced, and then one in 32.
local SLEEPS = 40

local Counter = {}
Counter.__index = Counter

function Counter:add(amount, ...)
	self.total = self.total + amount + select("#", ...)
	return self.total
end

local function deep(depth)
	return depth == 0 and 0 or 1 + deep(depth - 1)
end

testing.case("traced code gives the same results, and sees no hook", function()
	local counter, reads = setmetatable({ total = 0 }, Counter), 0
	local watched = setmetatable({}, {
		__index = function(_, key)
			reads = reads + 1
			return key
		end,
	})
	for round = 1, SLEEPS do
		skynet.sleep(0.3)
		local later = coroutine.wrap(function()
			return coroutine.yield(debug.gethook())
		end)
		local got = {
			debug.gethook(),
			later(),
			counter:add(1, nil),
			watched[round],
			("text"):len(),
			io.stdout.close ~= nil,
			(pcall(function()
				return counter.absent.field
			end)),
			deep(round * 20),
			later(round),
		}
		testing.equal(got, { nil, nil, 2 * round, round, 4, true, false, round * 20, round })
	end
	testing.equal(reads, SLEEPS)
end)

testing.case("a debug hook gets every event in a traced turn", function()
	local counts = {}
	for _ = 1, SLEEPS do
		local events = 0
		debug.sethook(function()
			events = events + 1
		end, "cr")
		skynet.sleep(0.3)
		deep(3)
		debug.sethook()
		counts[events] = true
	end
	testing.equal(next(counts, (next(counts))), nil)
end)

testing.run()
