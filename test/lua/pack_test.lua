-- skynet.pack and unpack against bytes that the original skynet produces.
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal, raises = testing.case, testing.equal, testing.raises

local function bytes(hex)
	return (hex:gsub("(%x%x) ?", function(pair)
		return string.char(tonumber(pair, 16))
	end))
end

local function nested(depth, innermost)
	for _ = 2, depth do
		innermost = { innermost }
	end
	return innermost
end

local function round_trip(...)
	return skynet.unpack(skynet.packstring(...))
end

local function check(value, packed)
	equal(skynet.packstring(value), packed)
	local unpacked = skynet.unpack(packed)
	equal(unpacked, value)
	equal(math.type(unpacked), math.type(value))
end

case("nil, booleans and every size of number", function()
	for _, golden in ipairs {
		{ nil, "00" },
		{ false, "01" },
		{ true, "09" },
		{ 0, "02" },
		{ 1, "0a 01" },
		{ 255, "0a ff" },
		{ 256, "12 0001" },
		{ 65535, "12 ffff" },
		{ 65536, "22 00000100" },
		{ 0x7fffffff, "22 ffffff7f" },
		{ 0x80000000, "32 0000008000000000" },
		{ -1, "22 ffffffff" },
		{ -0x80000000, "22 00000080" },
		{ -0x80000001, "32 ffffff7fffffffff" },
		{ math.maxinteger, "32 ffffffffffffff7f" },
		{ math.mininteger, "32 0000000000000080" },
		{ 0.0, "42 0000000000000000" },
		{ -0.0, "42 0000000000000080" },
		{ 1.0, "42 000000000000f03f" },
		{ -math.huge, "42 000000000000f0ff" },
	} do
		check(golden[1], bytes(golden[2]))
	end
	equal(round_trip(0 / 0), 0 / 0)
end)

case("every size of string", function()
	for length, head in pairs {
		[0] = "04",
		[1] = "0c",
		[31] = "fc",
		[32] = "15 2000",
		[65535] = "15 ffff",
		[65536] = "25 00000100",
	} do
		local text = ("\0\255ab"):rep(length):sub(1, length)
		check(text, bytes(head) .. text)
	end
	check("12", bytes "14 3132")
end)

case("a light userdata", function()
	local packed = bytes "03 0102030405060700"
	local pointer = skynet.unpack(packed)
	equal(("%p"):format(pointer), "0x7060504030201")
	equal(skynet.packstring(pointer), packed)
end)

case("tables", function()
	check({}, bytes "06 00")
	check({ 1, "a" }, bytes "16 0a01 0c61 00")
	check({ true, k = { false } }, bytes "0e 09 0c6b 0e 01 00 00")
	check({ 1, nil, 3 }, bytes "1e 0a01 00 0a03 00")
	check({ nil, nil, 3, [0] = 0 }, bytes "1e 00 00 0a03 02 02 00")
	check({ [2] = 0 }, bytes "06 0a02 02 00")
	check({ 0, [-1] = 0 }, bytes "0e 02 22ffffffff 02 00")
	check({ 0, [0.5] = 0 }, bytes "0e 02 42000000000000e03f 02 00")
	check({ 0, ["1"] = 0 }, bytes "0e 02 0c31 02 00")
	check({ [1] = 1, [2] = 2, [3] = 3, [4] = 4 }, bytes "26 0a01 0a02 0a03 0a04 00")
	for length, head in pairs { [30] = "f6", [31] = "fe 0a1f", [256] = "fe 120001", [65536] = "fe 2200000100" } do
		check({ ("\0"):rep(length):byte(1, -1) }, bytes(head) .. ("\2"):rep(length) .. "\0")
	end
	equal({ next(round_trip { [{ "key" }] = { "value" } }) }, { { "key" }, { "value" } })
end)

case("only __pairs of a metatable counts, and what it yields travels as keys", function()
	local proxy = setmetatable({ "hidden" }, {
		__pairs = function()
			return ipairs { { 7 }, "b" }
		end,
	})
	equal(skynet.packstring({ proxy }, 1), bytes "0e 06 0a01 0e0a0700 0a02 0c62 00 00 0a01")
	equal(skynet.packstring(setmetatable({ 1 }, { __len = error, __index = error })), bytes "0e 0a01 00")
end)

case("__pairs may pack, and may raise", function()
	local packing = setmetatable({}, {
		__pairs = function()
			return next, { inner = skynet.packstring { ("i"):rep(999) } }
		end,
	})
	equal(skynet.unpack(select(2, round_trip(("o"):rep(999), packing)).inner), { ("i"):rep(999) })
	local failure = {}
	local function raise()
		error(failure)
	end
	for _, pairs_method in ipairs {
		raise,
		function()
			return raise
		end,
	} do
		local _, raised = pcall(skynet.pack, ("x"):rep(999), { setmetatable({}, { __pairs = pairs_method }) })
		assert(raised == failure)
	end
end)

case("a message of any length, with any number of values", function()
	for length = 0, 1100 do
		local text = ("x"):rep(length)
		equal({ round_trip(text, math.maxinteger, { text }) }, { text, math.maxinteger, { text } })
	end
	equal(select("#", round_trip(table.unpack({}, 1, 20000))), 20000)
	local rows = {}
	for i = 1, 3000 do
		rows[i] = { id = i, ["key" .. i % 50] = { i }, [("long"):rep(10)] = i }
	end
	equal({ round_trip(1, rows, rows, 2) }, { 1, rows, rows, 2 })
end)

case("keys that differ only slightly stay apart", function()
	local keyed = {}
	for length = 0, 33 do
		for position = 0, length do
			keyed[("k"):rep(position) .. ("\0"):rep(length - position)] = length * 100 + position
			keyed[("k"):rep(position) .. "-" .. ("k"):rep(length - position)] = { [("k"):rep(length)] = position }
		end
	end
	equal(round_trip { keyed, keyed }, { keyed, keyed })
end)

-- What a table's bytes must be, from `#`, `next` and the bytes of each member.
local function bytes_by_next(t)
	local length = rawlen(t)
	local parts = { length < 31 and string.char(6 | length << 3) or "\xfe" .. skynet.packstring(length) }
	for i = 1, length do
		parts[#parts + 1] = skynet.packstring(t[i])
	end
	for key, value in next, t do
		if math.type(key) ~= "integer" or key < 1 or key > length then
			parts[#parts + 1] = skynet.packstring(key, value)
		end
	end
	return table.concat(parts) .. "\0"
end

case("items and keys keep their order, with holes and removed keys, and beside a __pairs", function()
	local proxy = setmetatable({}, {
		__pairs = function()
			return next, { 1 }
		end,
	})
	for seed in testing.seeds(150) do
		local t, size = {}, math.random(100)
		for i = 1, math.random(0, 1) * size do
			t[i] = i
		end
		for _ = 1, math.random(0, size) do
			local n = math.random(-2, size)
			t[({ n, n, n + 0.5, "k" .. n })[math.random(4)]] = ({ n, { n }, false })[math.random(4)]
		end
		if seed % 3 == 0 then
			t[math.random(size)] = { proxy }
		end
		local packed = skynet.packstring(t)
		equal(packed, bytes_by_next(t))
	end
end)

case("records with the same or nearly the same keys keep their own, while the collector runs", function()
	local names = { "id", "a1z", "a2z", "a3z", "__index", ("n"):rep(31), ("n"):rep(32), "" }
	local function record(depth)
		local fields = {}
		for _ = 1, math.random(4) do
			local value = depth < 3 and math.random(3) == 1 and record(depth + 1)
			fields[names[math.random(math.random(#names))]] = value or "text " .. math.random(1000)
		end
		return fields
	end
	for seed in testing.seeds(8) do
		if seed <= 4 then
			collectgarbage("incremental", 100, 400, 6)
		else
			collectgarbage("generational", 1)
		end
		local list = {}
		for i = 1, 200 do
			list[i] = record(1)
		end
		equal(round_trip(list), list)
	end
	collectgarbage("generational", 20)
end)

case("a record that takes its keys from another works as any table", function()
	local list = round_trip { { __index = { 1 } }, { __index = { 2 } }, { __index = { 3 } } }
	equal(setmetatable({}, list[3])[1], 3)
	-- Records of two keys: some repeat a key, and one has nil as a value.
	local same, repeated, absent = "06 0c61 09 0c62 09 00", "06 0c61 09 0c61 01 00", "06 0c61 00 0c62 09 00"
	list = skynet.unpack(bytes(table.concat({ "36", same, same, absent, same, repeated, repeated, "00" }, " ")))
	local both = { a = true, b = true }
	equal(list, { both, both, { b = true }, both, { a = false }, { a = false } })
end)

case("unpack takes a pointer and size, a string, or nothing", function()
	local payload, size = skynet.pack("a", 2)
	equal({ skynet.unpack(payload, size) }, { "a", 2 })
	equal({ skynet.unpack(payload, 2) }, { "a" })
	equal(select("#", skynet.unpack(payload, 0)), 0)
	skynet.trash(payload, size)
	equal({ skynet.unpack(bytes "09 09", 1) }, { true, true })
	equal(
		{ select("#", skynet.unpack()), select("#", skynet.unpack(nil, 5)), select("#", skynet.unpack "") },
		{ 0, 0, 0 }
	)
	raises("null pointer", skynet.unpack, skynet.unpack(bytes "03 0000000000000000"), 1)
	payload, size = skynet.pack()
	equal({ type(payload), size }, { "userdata", 0 })
	skynet.trash(payload, size)
end)

case("of two equal keys the later wins", function()
	equal(skynet.unpack(bytes "0e 02 0c61 0a01 0c61 0a02 0a01 09 00"), { true, a = 2 })
end)

case("values may lie 32 tables deep", function()
	equal(round_trip(nested(32, { 1 })), nested(32, { 1 }))
	equal(round_trip(nested(33, {})), nested(33, {}))
	raises("serialize", skynet.pack, nested(33, { 1 }))
	local cycle = { ("x"):rep(100) }
	cycle.again = cycle
	raises("serialize", skynet.pack, cycle)
end)

case("functions, coroutines and full userdata are refused", function()
	for _, value in ipairs { print, coroutine.running(), io.stdout } do
		raises(type(value), skynet.pack, ("x"):rep(999), value)
		raises(type(value), skynet.packstring, { ("x"):rep(999), { [value] = 1 } })
	end
end)

testing.run()
