-- What a hot fix does to the functions and variables of a service, and what it refuses.
local editing = require "support.editing"
local hotfix = require "skynet.hotfix"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal, raises, service = testing.case, testing.equal, testing.raises, editing.service

case("functions are replaced wherever they are held, and variables stay", function()
	local file = service [[
		local count, Item = 0, {}
		Item.__index = Item
		function Item:name() return "method 1" end
		local item = setmetatable({}, Item)
		local function helper() return "local 1" end
		function global() return "global 1" end
		local set, wrapped = { [helper] = "key" }, coroutine.wrap(function() return "coroutine 1" end)
		local function counter(step) local total = 0 return function() total = total + step return "made 1", total end end
		local made = counter(10)
		function CMD.all()
			count = count + 1
			return count, item:name(), helper(), global(), set[helper], made()
		end
		function CMD.wrapped() return wrapped() end]]
	local call = file:launch()
	equal({ call "all" }, { 1, "method 1", "local 1", "global 1", "key", "made 1", 10 })
	local result = file:fix("d 1", "d 2", "l 1", "l 2", "l 1", "l 2", "e 1", "e 2", "e 1", "e 2", '"unknown"', '"no"')
	equal({ result.updated, result.failed }, { 1, {} })
	equal({ call "all" }, { 2, "method 2", "local 2", "global 2", "key", "made 2", 20 })
	equal({ call "wrapped", call "absent" }, { "coroutine 2", "no" })
end)

case("a pending timer is new, and a call in progress ends on the old code", function()
	local file = service [[
		local fired, timer
		function CMD.arm(word) timer = function() fired = word .. " old" end skynet.timeout(1e8, timer) end
		function CMD.fire() timer() return fired end
		--
		function CMD.fired() return fired end
		local function helper() return "helper" end
		function CMD.slow() fired = "waits" skynet.wait "go" return "slow old", CMD.removed() end
		function CMD.removed() return helper() end
		function CMD.go() skynet.wakeup "go" end]]
	local call = file:launch()
	local slow
	call("arm", "timer")
	skynet.fork(function()
		slow = { call "slow" }
	end)
	testing.wait_for(function()
		return call "fired" == "waits"
	end)
	local removed = "function CMD.removed() return helper() end"
	local result = file:fix(' old"', ' new"', '"slow old", CMD.removed()', '"slow new"', removed, "")
	equal(result.old_calls[file.path .. ":7"], 1)
	equal(call "fire", "timer new")
	call "go"
	equal(
		testing.wait_for(function()
			return slow
		end),
		{ "slow old", "helper" }
	)
	testing.wait_for(function()
		return call "removed" == "unknown"
	end)
end)

case("a function that only a timer holds is replaced", function()
	local file = service [[
		local word
		skynet.timeout(1, function() word = "old" skynet.timeout(1, debug.getinfo(1, "f").func) end)
		function CMD.get() return word end]]
	local call, address = file:launch()
	file:fix("old", "new")
	testing.wait_for(function()
		return call "get" == "new"
	end)
	skynet.call(".launcher", "lua", "KILL", address)
end)

case("the parser and the compiler agree on unusual source", function()
	local file = service [==[
		local a <const>, b = 0x.8p+1, 1e-1 ; local s = 'it\'s\z
			"' .. [=[ ]] function ]=] --[[ function
		]] local t = { [1] = -1; ["a b"] = function(...) return ... end, not a, k = 1, k = -1; }
		local function f(x) repeat local y = function() return x end until y() goto on ::on:: return #s end
		function t.m(self) for i = 1, 2 do if i > 2 then break elseif i then else end end return (f)(1) end
		do local _ENV <const> = { b = b } function t.g() return b end end
		function CMD.get() return a, t:m(), t["a b"] "old", t.g(), t[1], t.k end]==]
	local call = file:launch()
	file:fix("old", "new", "1e-1", "2e-1", "-1;", "-2;", "-1;", "-3;")
	equal({ call "get" }, { 1, 18, "new", 0.2, false, -3 })
end)

case("new functions, commands and variables appear, and removed ones go", function()
	editing.file("return { word = 'module' }", "newly_required")
	local file = service "function CMD.old() return 1 end --here"
	local call = file:launch()
	file:fix(
		"function CMD.old() return 1 end --here",
		[[
		local extra = require "newly_required"
		local hits, names, unset = 0, { "a", twice = function(x) return x * 2 end }
		local lock = require "skynet.queue"()
		local first, second = string.find("hello", "ll")
		local Class = setmetatable({}, { __call = function() return "called" end })
		function Class.method() return skynet.self() > 0 end
		local function even(n) return n == 0 or not even(n - 1) end
		function CMD.hit() hits = hits + 1 return hits end
		function CMD.new()
			return hits, extra.word, names[1], names.twice(4), unset, lock(even, 2), first, second, Class(), Class.method()
		end]]
	)
	equal({ call "hit", call "hit", call "old" }, { 1, 2, "unknown" })
	equal({ call "new" }, { 2, "module", "a", 8, nil, true, 3, 4, "called", true })
end)

case("constants take their new values, also where start-up has copied them", function()
	local file = service [[
		local RATE, NAME, IS_ON, score = 2, "a", true, 0
		local FOLDED <const> = 7
		local DOUBLE, TEXT = RATE * 2, ("%d%%"):format(RATE + FOLDED)
		local limits = { most = RATE, used = 0, prices = { 1, 2 }, gone = 1 }
		LIMIT = 5
		CMD.SIZE = 1
		function CMD.play() score, limits.used = score + 1, limits.used + 1 end
		function CMD.all() return RATE, NAME, IS_ON, score, FOLDED, DOUBLE, TEXT, limits, LIMIT, CMD.SIZE end]]
	local call = file:launch()
	call "play"
	file:fix('2, "a", true, 0', '3, "b", false, 50', "= 7", "= 8", "used = 0", "used = 9", "2 }, gone = 1", "4, 6 }")
	file:fix("= 5\n", "= 6\n", "SIZE = 1", "SIZE = 1.0")
	local all = { call "all" }
	equal(all, { 3, "b", false, 1, 8, 6, "11%", { most = 3, used = 1, prices = { 1, 4, 6 } }, 6, 1 })
	equal(math.type(all[10]), "float")
end)

case("a field that another file has assigned keeps its value", function()
	local config = editing.file("return { kept = 1, taken = 1 }", "assigned_config")
	local call = service([[
		local config = require "assigned_config"
		config.kept = 100
		function CMD.get() return config end]]):launch()
	config:fix("kept = 1, taken = 1", "kept = 2, taken = 2, added = { 3 }")
	equal(call "get", { kept = 100, taken = 2, added = { 3 } })
end)

case("a constant that other files have copied follows", function()
	local config = editing.file("local M = {} M.PRICE = 5 return M", "copied_config")
	editing.file('local config = require "copied_config" return { TAXED = config.PRICE + 1 }', "copied_shop")
	local call = service([[
		local PRICE, TAXED = require("copied_config").PRICE, require("copied_shop").TAXED
		function CMD.get() return PRICE, TAXED end]]):launch()
	equal(config:fix("5", "50").updated, 1)
	equal({ call "get" }, { 50, 51 })
	hotfix.undo()
	equal({ call "get" }, { 5, 6 })
end)

local FREED = {
	["without functions"] = "local K = { A = 1 } return { size = 1, gone = 1, prices = { [K.A] = { gold = 1 } } }",
	["whose functions have all ended"] = [[local function unused() end
		return { size = 1, gone = 1, prices = { { gold = 1 } } }]],
}

for kind, text in pairs(FREED) do
	case(("after clearcache, a module %s is fixed, loses fields, and is undone"):format(kind), function()
		local config = editing.file(text)
		local call, address =
			service(('local c = require "%s" function CMD.get() return c end'):format(config.name)):launch()
		skynet.cache.clear()
		skynet.call(address, "debug", "GC")
		raises("no good", config.fix, config, "size = 1", 'size = 2, bad = assert(nil, "no good")')
		equal(config:fix(', bad = assert(nil, "no good"), gone = 1', "", "gold = 1", "gold = 2").updated, 1)
		equal(call "get", { size = 2, prices = { { gold = 2 } } })
		hotfix.undo()
		equal(call "get", { size = 1, gone = 1, prices = { { gold = 1 } } })
	end)
end

case("variables and tables that no function has captured are found again", function()
	local module = editing.file([[
		local M, hidden = {}, {}
		local floor, WORDS = math.floor, { "one" }
		local function unused() return "unused" end
		function hidden.a() return "a" end
		function M.first() return 1 end
		register(hidden)
		return M]])
	local call = service(([[
		local registered
		function register(given) registered = given end
		local module = require "%s"
		function CMD.get() return module.second(), registered.b() end]]):format(module.name)):launch()
	module:fix(
		"register(",
		[[
		function M.second() return { floor(1.5), WORDS[1], unused(), M.first() } end
		function hidden.b() return hidden.a() .. "b" end register(]]
	)
	equal({ call "get" }, { { 1, "one", "unused", 1 }, "ab" })
end)

case("a field that names another local function follows", function()
	local file = service 'local function a() return "a" end local function b() return "b" end CMD.get = a'
	local call = file:launch()
	file:fix("get = a", "get = b")
	equal(call "get", "b")
end)

case("start-up effects are not repeated, and a new one runs only if it is marked", function()
	local file = service [[
		local runs = { 0 }
		local function run() runs[1] = runs[1] + 1 return runs[1] end
		local first = run()
		run()
		skynet.error "version 1"
		function CMD.get() return runs[1], first, "old" end]]
	local call = file:launch()
	file:fix('"old"', '"new"', "version 1", "version 2")
	equal({ call "get" }, { 2, 1, "new" })
	raises(
		file.path .. ":5: this start-up statement is new",
		file.fix,
		file,
		"skynet.error",
		"run(1) --\n skynet.error"
	)
	file:fix("--\n", "-- hotfix: run\n run(2) -- hotfix: skip\n local added = run()\n")
	equal({ call "get" }, { 4, 1, "new" })
	file:fix('"new"', "added")
	equal({ call "get" }, { 4, 1, 3 })
end)

case("what the start function defines is fixed too", function()
	local file = editing.file [[
		local skynet = require "skynet"
		skynet.start(function()
			local CMD, STEP, total = {}, 1, 0
			function CMD.add() total = total + STEP return total end
			skynet.dispatch("lua", function(_, _, name) skynet.retpack(CMD[name]()) end)
		end)]]
	local call = file:launch()
	equal(call "add", 1)
	file:fix(
		"{}, 1",
		"{}, 10",
		"skynet.dispatch",
		"local BY = 2 function CMD.twice() return total * BY end skynet.dispatch"
	)
	equal({ call "add", call "twice" }, { 11, 22 })
end)

case("each copy of a file that has run twice keeps its own variables", function()
	local part = editing.file "local M, count = {}, 0 function M.add() count = count + 1 return count end return M"
	local call = service(([[
		local copies = { dofile "%s", (dofile "./%s") }
		function CMD.run(index, name) return copies[index][name]() end]]):format(part.path, part.path)):launch()
	equal(call("run", 1, "add"), 1)
	part:fix(
		"+ 1",
		"+ 10",
		"return M",
		"local gets = 0 function M.get() gets = gets + 1 return count, gets end return M"
	)
	equal({ call("run", 1, "add"), call("run", 2, "add"), call("run", 1, "get") }, { 11, 10, 11, 1 })
	equal({ call("run", 2, "get") }, { 10, 1 })
end)

case("a loop over a table whose keys are replaced sees each entry once", function()
	local file = service [[
		local listeners, seen = {}, 0
		for index = 1, 50 do listeners[function() return index end] = true end
		function CMD.loop()
			local sum = 0
			for listener in pairs(listeners) do
				sum, seen = sum + listener(), seen + 1
				if seen == 25 then skynet.wait "go" end
			end
			seen = sum
		end
		function CMD.seen() return seen end
		function CMD.go() skynet.wakeup "go" end --]]
	local call, address = file:launch()
	skynet.send(address, "lua", "loop")
	equal(call "seen", 25)
	file:fix("end --", "end -- edited")
	call "go"
	equal(call "seen", 50 * 51 // 2)
end)

case("an undo brings back functions, constants and the variables that the fix had dropped", function()
	local file = service [[
		local count, STEP = 0, 1
		CMD.cache = {}
		function CMD.add() count = count + STEP return count end]]
	local call = file:launch()
	equal(call "add", 1)
	file:fix("0, 1", "0, 5")
	equal(call "add", 6)
	file:fix(
		"count, STEP = 0,",
		"STEP =",
		"count = count + STEP return count end",
		"return 0 end function CMD.new() end"
	)
	equal({ call "add", call "new" }, { 0 })
	equal(hotfix.undo().updated, 1)
	equal({ call "add", call "new" }, { 11, "unknown" })
	hotfix.undo()
	equal({ call "add", file:launch() "add" }, { 12, 1 })
end)

local REFUSED = {
	{ ":2: unexpected symbol", "return 1", "return )" },
	{ ":1: the value of id is lost", "return 1", "return 1, id" },
	{ ":3: other needs `...`", "--here", "local other = ..." },
	{ ":4: this function needs b", "return a end", "return b end" },
	{ ":5: several functions here", "{ function() return 1 end }", "{ function() return 2 end, function() end }" },
	{ ":6: made is made in a new way", "make(SIZE)", "make(SIZE, 2)" },
	{ ":6: made was made by a call from SIZE", "SIZE = 1", "SIZE = 2" },
	{ ":6: renamed may be made under a new name", "made = ", "renamed = " },
	{
		":8: other may be twin under a new name",
		"twin = 2 function CMD.twin() twin = twin",
		"other = 2 function CMD.twin() other = other",
	},
	{ ":13: this start-up statement is new", 'dispatch("lua", function', 'dispatch("lua", CMD.get or function' },
	{ ":7: this start-up statement used LAST", "LAST = 1", "LAST = 2" },
	{ ":3: module 'absent' not found", "--here", 'local absent = require "absent"' },
	{ ":4: count needs the marked statement", "--here", "local t = {} t[#t + 1] = 1 -- hotfix: run\nlocal count = #t" },
	{ ":3: no good", "--here", 'local failed = error("no good", 0)' },
	{ ":8: several variables are named twin", "--here", "do local twin = 1 function CMD.b() return twin end end" },
	{ ":9: several tables hold the functions of copied", "--there", "function copied.b() end" },
}

for _, refused in ipairs(REFUSED) do
	case("refused, with nothing changed" .. refused[1], function()
		local file = service [[local id, SIZE, WORD, list = ..., 1, "old", {} local LAST = 1
			function CMD.get() return 1 end function CMD.word() return WORD, "old", list end
			--here
			local function make(a, b) return function() return a end end
			function CMD.keep() list.kept = { function() return 1 end } end
			local made = make(SIZE) function CMD.made() return made end
			for index = 1, LAST do list[index] = index end
			do local twin = 2 function CMD.twin() twin = twin + 1 end end
			local copied = { a = function() end } C = { {}, {} }
			for k, v in pairs(copied) do C[1][k], C[2][k] = v, v end -- hotfix: skip
			--there]]
		file:edit("id, SIZE, WORD, list = ..., 1,", "id = ... local SIZE = 1 local WORD, list =", ", list end", " end")
		local call = file:launch "7"
		call "keep"
		file:edit('"old"', '"new"', '"old"', '"new"', refused[2], refused[3])
		raises(file.path .. refused[1], hotfix.apply, file.path)
		equal({ call "word" }, { "old", "old" })
		equal({ file:launch "8" "word" }, { "old", "old" })
	end)
end

case("a table of settings with computed keys is edited in place", function()
	local file = service [[
		local KIND = { SWORD = 1, BOW = 2, AXE = 3 }
		local ITEMS = { [KIND.SWORD] = { price = 5, sold = 0 }, [KIND.BOW] = { price = 7 } }
		local USES = { [KIND.SWORD] = function() return "cut" end }
		function CMD.sell() local item = ITEMS[1] item.sold = item.sold + 1 end
		function CMD.use(kind) return USES[kind] and USES[kind]() or "none" end
		function CMD.get() return ITEMS end]]
	local call = file:launch()
	call "sell"
	file:edit("5, sold = 0", "6, sold = 9", "[KIND.BOW] = { price = 7 }", "[KIND.AXE] = { price = 8 }")
	file:fix('"cut" end', '"cut" end, [KIND.AXE] = function() return "chop" end')
	equal(call "get", { { price = 6, sold = 1 }, [3] = { price = 8 } })
	equal({ call("use", 1), call("use", 3) }, { "cut", "chop" })
	file:fix("AXE = 3", "AXE = 4")
	equal({ call("get")[4], call("use", 3), call("use", 4) }, { { price = 8 }, "none", "chop" })
	hotfix.undo()
	hotfix.undo()
	equal(call "get", { { price = 5, sold = 1 }, { price = 7 } })
	equal({ call("use", 1), call("use", 3) }, { "cut", "none" })
end)

case("an undo brings back a whole table that a number had replaced", function()
	local file = service "local PRICE = { gold = 5 } function CMD.get() return PRICE end"
	local call = file:launch()
	file:fix("{ gold = 5 }", "7")
	equal(call "get", 7)
	hotfix.undo()
	equal(call "get", { gold = 5 })
end)

testing.run()
