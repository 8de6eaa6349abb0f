-- The interpreter's short cuts, and yields that return, give what Lua's general ways give.
local skynet = require "skynet"
local testing = require "support.testing"

-- Visits a table with `pairs`, and checks each step against a call of `next`.
local function checked_loop(subject, visit)
	local count, last = 0, nil
	local expected_key, expected_value = next(subject)
	for key, value in pairs(subject) do
		assert(rawequal(key, expected_key) and rawequal(value, expected_value), last)
		count, last = count + 1, key
		visit(key)
		expected_key, expected_value = next(subject, key)
	end
	testing.equal(expected_key, nil)
	return count
end

local function mixed_table()
	local subject = { 1, 2, nil, 4, 5, [true] = 1, [false] = false, [1.5] = 2, [print] = 3, [0] = 4, [-1] = 5 }
	for i = 1, 20 do
		subject["key " .. i], subject[("long"):rep(20) .. i], subject[{}], subject[100 * i] = i, i, i, i
	end
	return subject, 90
end

testing.case("pairs visits keys of every type in the order of next", function()
	local subject, size = mixed_table()
	testing.equal(checked_loop(subject, type), size)
	testing.equal(checked_loop({}, type), 0)
end)

testing.case("pairs goes on from a key that has been cleared and collected", function()
	local subject, size = mixed_table()
	local count = checked_loop(subject, function(key)
		subject[key] = nil
		collectgarbage()
	end)
	testing.equal({ count, next(subject) }, { size })
end)

testing.case("a loop over next may start at any key, and refuses one that is absent", function()
	local subject = { a = 1, b = 2, c = 3, d = 4 }
	for start in pairs(subject) do
		local first
		for key in next, subject, start do
			first = first or key
		end
		testing.equal(first, (next(subject, start)))
	end
	local ok, failure = pcall(function()
		for _ in next, subject, "absent" do
			error "it ran"
		end
	end)
	assert(not ok and failure:find "invalid key", failure)
end)

testing.case("a loop over next keeps its closing value, and clears further variables", function()
	local closed = false
	local closing = setmetatable({}, {
		__close = function()
			closed = true
		end,
	})
	for _, _, third in next, { a = 1, b = 2 }, nil, closing do
		testing.equal(third, nil)
	end
	for _ in next, { a = 1, b = 2 }, nil, closing do
		closed = false
	end
	assert(closed)
end)

testing.case("ipairs stops at a hole, unless __index fills it", function()
	local function listed(subject)
		local values = {}
		for i, value in ipairs(subject) do
			values[i] = value
		end
		return values
	end
	testing.equal(listed { 1, false, 3, nil, 5 }, { 1, false, 3 })
	testing.equal(listed { [1] = 1, [2] = 2 }, { 1, 2 })
	testing.equal(listed(setmetatable({ 1, nil, 3 }, { __index = { [2] = 2, [4] = 4 } })), { 1, 2, 3, 4 })
end)

testing.case("a hook sees each call of an iterator", function()
	local calls, subject = 0, { 1, 2, 3 }
	debug.sethook(function()
		calls = calls + (debug.getinfo(2, "f").func == next and 1 or 0)
	end, "c")
	for _ in pairs(subject) do
		subject[1] = 1
	end
	debug.sethook()
	testing.equal(calls, 4)
end)

testing.case("a method comes from the nearest class, however far that is", function()
	local class = { name = type }
	local root = class
	for _ = 1, 12 do
		class = setmetatable({}, { __index = class })
		testing.equal(class:name(), "table")
	end
	local made = setmetatable({}, {
		__index = function(_, key)
			return class[key]
		end,
	})
	root.name = rawlen
	testing.equal(made:name(), 0)
	class.name = next
	testing.equal(made:name(), nil)
	made.name = false
	assert(not pcall(function()
		return made:name()
	end))
end)

testing.case("integer division rounds down, and names the line of a zero divisor", function()
	for dividend = -7, 7 do
		for _, divisor in ipairs { -3, -1, 1, 3 } do
			local quotient = math.floor(dividend / divisor)
			testing.equal({ dividend // divisor, dividend % divisor }, { quotient, dividend - quotient * divisor })
		end
	end
	testing.equal({ math.mininteger // -1, math.mininteger % -1 }, { math.mininteger, 0 })
	for _, expression in ipairs { "a // b", "a % b", "a // 0", "a % 0" } do
		local _, failure = pcall(load("local a, b = ...\ntype(a)\na = " .. expression .. "\nreturn a", "=sum"), 1, 0)
		assert(failure:find "^sum:3:", failure)
	end
end)

testing.case("nested loops of different lengths each go back to their own start", function()
	local steps = {}
	for i = 1, 2 do
		for j = 1, 2 do
			steps[#steps + 1] = j
		end
		steps[#steps + 1] = -i
	end
	testing.equal(steps, { 1, 2, -1, 1, 2, -2 })
end)

testing.case("a task can wait in any kind of call", function()
	local self = skynet.self()
	local function echo(...)
		return skynet.call(self, "lua", ...)
	end
	skynet.dispatch("lua", function(_, _, ...)
		skynet.yield()
		skynet.retpack(...)
	end)
	testing.equal({ echo(1, 2) }, { 1, 2 })
	testing.equal({ pcall(skynet.call, self, "lua", 3) }, { true, 3 })
	testing.equal(setmetatable({}, { __index = skynet.yield }).absent, nil)
	testing.equal(
		setmetatable({}, {
			__index = function(_, key)
				return echo(key)
			end,
		}).key,
		"key"
	)
	for _ in skynet.yield do
		error "it ran"
	end
	do
		local _ <close> = setmetatable({}, { __close = skynet.yield })
	end
	testing.equal({ pcall(pcall, error, "caught") }, { true, false, "caught" })
	testing.equal(echo(4), 4)
end)

testing.run()
