-- Short strings of binary data are not interned here. They must still behave as any Lua string does.
local sharetable = require "skynet.sharetable"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal = testing.case, testing.equal

local function key(n)
	return string.pack(">i8", n)
end

case("equal bytes are one value, however they were made", function()
	local copies = {
		"\0\0\0\0\0\0\0\7",
		key(7),
		("\0"):rep(7) .. "\7",
		(key(7) .. "tail"):sub(1, 8),
		skynet.unpack(skynet.packstring(key(7))),
		load 'return "\\0\\0\\0\\0\\0\\0\\0\\7"'(),
		load(string.dump(load 'return "\\0\\0\\0\\0\\0\\0\\0\\7"'))(),
	}
	for _, a in ipairs(copies) do
		assert(a == "\0\0\0\0\0\0\0\7" and a ~= key(8) and a ~= key(7) .. "\0")
		for _, b in ipairs(copies) do
			local t = { [a] = 1 }
			t[b] = t[b] + 1
			assert(rawequal(a, b) and a <= b and t["\0\0\0\0\0\0\0\7"] == 2 and next(t, b) == nil)
			equal({ next(t) }, { a, 2 })
		end
	end
end)

case("they are keys through growth, removal and collections, also in weak tables", function()
	for _, t in ipairs { {}, setmetatable({}, { __mode = "kv" }) } do
		local model = {}
		for seed in testing.seeds(20) do
			for _ = 1, 200 do
				local n, value = math.random(300), math.random(3) > 1 and seed or nil
				t[key(n)], model[n] = value, value
			end
			collectgarbage(seed % 2 == 0 and "step" or "collect")
			local seen = {}
			for bytes, value in pairs(t) do
				local n = string.unpack(">i8", bytes)
				assert(seen[n] == nil and rawget(t, key(n)) == value)
				seen[n] = value
			end
			equal(seen, model)
		end
	end
end)

case("a traversal continues from an equal key whose field has been removed", function()
	local t, visited = {}, 0
	for n = 1, 20 do
		t[key(n)] = n
	end
	local original, n = next(t)
	while original do
		t[key(n)], visited = nil, visited + 1
		collectgarbage()
		original, n = next(t, key(n))
	end
	equal(visited, 20)
end)

case("they find the keys of shared tables and of unpacked records", function()
	local record = { [key(1)] = "one", [key(2)] = key(3) }
	sharetable.loadtable("binary", record)
	local list = skynet.unpack(skynet.packstring { record, record, record })
	for _, t in ipairs { sharetable.query "binary", table.unpack(list) } do
		assert(t[key(1)] == "one" and t[key(2)] == key(3) and t[key(3)] == nil)
	end
end)

testing.run()
