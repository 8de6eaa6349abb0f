-- Bad bytes, huge values and short memory are Lua errors of pack and unpack. The sanitizers watch for leaks.
local puppet = require "support.puppet"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal, raises = testing.case, testing.equal, testing.raises

local SAMPLE = skynet.packstring {
	1,
	300,
	-1,
	1 << 40,
	0.5,
	("long"):rep(10),
	{ true, key = { ("\0"):rep(40):byte(1, -1) } },
	[{}] = skynet.unpack "\3pointer!",
}

case("deep nesting is refused, as items, keys or values", function()
	for _, opening in ipairs { "\14", "\6", "\6\9" } do
		raises("nested too deep", skynet.unpack, opening:rep(200000))
	end
	local function chain(depth)
		return ("\14"):rep(depth) .. "\9" .. ("\0"):rep(depth)
	end
	local value = coroutine.wrap(skynet.unpack)(chain(128))
	for _ = 1, 128 do
		value = value[1]
	end
	equal(value, true)
	raises("nested too deep", skynet.unpack, chain(129))
end)

case("a table cut short anywhere is refused", function()
	for length = 1, #SAMPLE - 1 do
		raises("invalid serialize stream", skynet.unpack, SAMPLE:sub(1, length))
	end
end)

case("each kind of bad byte is named", function()
	for packed, cause in pairs {
		["\7"] = "an unknown type at byte 1 of 1",
		["\14\7\0"] = "an unknown type",
		["\26abc"] = "an unknown form of integer",
		["\13\1a"] = "an unknown form of string",
		["\37\255\255\255\255a"] = "cut short",
		["\66\0\0"] = "cut short",
		["\254\34\255\255\255\127\0"] = "an impossible array length",
		["\254\34\255\255\255\255\0"] = "an impossible array length",
		["\254\50\1\0\0\0\1\0\0\0\9\0"] = "an impossible array length",
		["\254\12a\0"] = "an impossible array length",
		["\6" .. skynet.packstring(0 / 0, 1) .. "\0"] = "NaN",
	} do
		raises(cause, skynet.unpack, packed)
	end
	raises("no stack space", skynet.unpack, ("\0"):rep(1100000))
end)

case("any one changed byte gives values or an error", function()
	for position = 1, #SAMPLE do
		skynet.yield() -- or the monitor takes a slow, sanitized run for an endless loop
		for byte = 0, 255 do
			local changed = SAMPLE:sub(1, position - 1) .. string.char(byte) .. SAMPLE:sub(position + 1)
			local ok, failure = pcall(skynet.unpack, changed)
			assert(ok or failure:find "invalid serialize stream" or failure:find "NaN", failure)
		end
	end
end)

case("a claimed length costs no memory", function()
	local boasting = ("\254\34\0\0\1\0"):rep(100) .. ("\0"):rep(70000)
	collectgarbage "stop"
	local before = collectgarbage "count"
	raises("invalid serialize stream", skynet.unpack, boasting)
	local grown = collectgarbage "count" - before
	collectgarbage "restart"
	assert(grown < 64, grown)
end)

case("unpack checks its arguments", function()
	raises("size out of range", skynet.unpack, skynet.unpack "\3pointer!", -1)
	raises("size out of range", skynet.unpack, io.stdout, 1000)
	raises("string or userdata expected", skynet.unpack, {}, 1)
end)

case("a sparse table with a length of billions is refused at once", function()
	local keys = {}
	for power = 0, 40 do
		keys[#keys + 1] = ("[%d] = true"):format(1 << power)
	end
	local sparse = load("return {" .. table.concat(keys, ",") .. "}")()
	equal(#sparse, 1 << 40)
	raises("4 GB", skynet.pack, sparse)
end)

case("running out of Lua memory is an ordinary error", function()
	local service = puppet.new(function()
		skynet.memlimit(2 << 20)
		skynet.start(puppet.obey)
	end)
	local failures = puppet.eval(service, function()
		local text, rows = ("x"):rep(100000), {}
		for i = 1, 40 do
			rows[i] = text
		end
		local _, packing = pcall(skynet.packstring, rows)
		local _, unpacking = pcall(skynet.unpack, "\254\34\0\0\1\0" .. ("\6\0"):rep(65536) .. "\0")
		return { packing, unpacking }
	end)
	equal(failures, { "not enough memory", "not enough memory" })
end)

case("emergency collections in the middle of a message lose nothing", function()
	local service = puppet.new(function()
		skynet.memlimit(1 << 20)
		skynet.start(puppet.obey)
	end)
	local wrong = puppet.eval(service, function()
		local rows, mistakes = {}, 0
		for i = 1, 100 do
			rows[i] = { ["key" .. i % 3] = "text" .. i, child = { [i + 0.5] = { i } } }
		end
		local packed = skynet.packstring(rows)
		collectgarbage "stop" -- so that each collection is an emergency
		for round = 1, 80 do
			local got = skynet.unpack(packed)
			for i, row in ipairs(got) do
				local right = row["key" .. i % 3] == "text" .. i and row.child[i + 0.5][1] == i
				mistakes = mistakes + (right and 0 or 1)
			end
			-- Garbage up to near the limit, by a distance that varies.
			while collectgarbage "count" < 1015 - round % 40 do
				local _ = { ("y"):rep(900) }
			end
		end
		collectgarbage "restart"
		return mistakes
	end)
	equal(wrong, 0)
end)

testing.run()
