-- What a service's state shares with others, and the pace of its collector.
local files = require "support.files"
local service = require "skynet.service"
local sharetable = require "skynet.sharetable"
local skynet = require "skynet"
local testing = require "support.testing"

local services = 0

-- The results of `source`, run in a new service.
local function in_new_service(source)
	services = services + 1
	local address = service.new("fresh" .. services, function(text)
		local own = require "skynet"
		own.start(function()
			own.dispatch("lua", function()
				own.retpack(assert(load(text))())
			end)
		end)
	end, source)
	return skynet.call(address, "lua")
end

testing.case("a change to a standard library stays in its service", function()
	local changes = {
		"os.time = 1",
		"local key = 'time' os[key] = 1",
		"rawset(os, 'time', 1)",
		"os.added = 2 os.time = 1",
		"table.insert(os, 2) os.time = 1",
		"setmetatable(os, { __mode = 'kv' }) collectgarbage() os.time = 1",
		"setmetatable(os, { __newindex = error }) os.time = 1",
		"for key in pairs(os) do if key ~= 'date' then os[key] = nil end end collectgarbage() os.time = 1",
	}
	for _, change in ipairs(changes) do
		testing.equal({ in_new_service(change .. " return os.time, os.date('!%Y', 0)") }, { 1, "1970" })
		testing.equal({ in_new_service "return type(os.time), os.added, #os" }, { "function", nil, 0 })
	end
end)

testing.case("a standard library that a service drops is still whole in others", function()
	in_new_service "utf8, package.loaded.utf8 = nil, nil collectgarbage()"
	testing.equal(in_new_service "return utf8.char(72)", "H")
end)

testing.case("a standard library can be copied into a shared table", function()
	sharetable.loadtable("library", { os = os })
	testing.equal(sharetable.query("library").os.time, os.time)
end)

testing.case("`require` gives the same results from the cache as from the file", function()
	local modules = {
		{ "return ...", "plain" },
		{ "return", true },
		{ "return false", false },
		{ "package.loaded[...] = 'stored'", "stored" },
		{ "package.loaded[...] = 'stored' return 'returned'", "returned" },
	}
	files.write("plain.lua", "")
	for i, module in ipairs(modules) do
		local name = i == 1 and "plain" or "module" .. i
		files.write(name .. ".lua", module[1])
		local source = ([[
			local _, plain_require = debug.getupvalue(require, 1)
			local value, file = plain_require "%s"
			return value, file, package.loaded.%s
		]]):format(name, name)
		local first = { in_new_service(source) }
		testing.equal(first, { module[2], package.searchpath(name, package.path), module[2] })
		testing.equal({ in_new_service(source) }, first)
	end
	local prefix = "local _, require = debug.getupvalue(require, 1) local function other() return 'other' end "
	for _, change in ipairs {
		"package.preload.plain = other",
		"package.loaded.plain = 'other'",
		"table.insert(package.searchers, 1, function() return other end)",
		"package.searchers[2] = function() return other end",
	} do
		testing.equal(in_new_service(prefix .. change .. " return (require 'plain')"), "other")
	end
end)

testing.case("fields that code assigns by name lie where `rawset` puts them", function()
	local function entries(object)
		local list = {}
		for key, value in next, object do
			list[#list + 1] = key .. "=" .. value
			assert(object[key] == value)
		end
		return list
	end
	for _ in testing.seeds(200) do
		collectgarbage()
		collectgarbage "stop" -- a collection forgets removed keys, and that changes where they go when they return
		local lines, expected = { "local t = {}" }, {}
		for step = 1, math.random(100) do
			local key = math.random(8) == 1 and -math.random(9) or "field" .. math.random(60)
			local value = math.random(4) > 1 and step or nil
			lines[#lines + 1] = ("t[%q] = %s"):format(key, value)
			rawset(expected, key, value)
		end
		testing.equal(entries(assert(load(table.concat(lines, "\n") .. " return t"))()), entries(expected))
		collectgarbage "restart"
	end
end)

testing.case("a small service collects less often while it is busy, and not for long after", function()
	local early, late, after_pause = in_new_service [[
		-- How many small tables fit between two collections.
		local function young_size()
			local count, weak = 0, setmetatable({ {} }, { __mode = "v" })
			while weak[1] do count = count + #{ 1 } end
			return count
		end
		young_size()
		local early, late = young_size(), 0
		while late < 4 * early do late = young_size() end
		require("skynet").sleep(60)
		young_size()
		return early, late, young_size()
	]]
	assert(after_pause < late / 2 and early > 0, after_pause)
end)

testing.case("minor collections pause while they free nothing, and then return", function()
	local futile, useful, peak = in_new_service [[
		local collections, live, peak = 0, {}, 0
		local counter = {}
		function counter.__gc()
			collections = collections + 1
			setmetatable({}, counter)
		end
		setmetatable({}, counter)
		for i = 1, 20000 do live[i] = { i } end
		collectgarbage()
		local size = collectgarbage "count"
		-- The collections while the service allocates 20 times its live size.
		local function count(slots)
			collections = 0
			for i = 1, 20 * #live do
				live[i % slots + 1] = { i }
				peak = math.max(peak, collectgarbage "count")
			end
			return collections
		end
		local futile = count(#live)
		count(1)
		return futile, count(1), peak / size
	]]
	assert(futile < 35, futile)
	assert(useful > 60, useful)
	assert(peak < 2.5, peak)
end)

testing.run()
