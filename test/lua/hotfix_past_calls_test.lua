-- A hot fix to a function that has already run: one that installs commands, a start function, or a constructor.
local agent_manager = require "agent_manager"
local durable = require "support.durable"
local editing = require "support.editing"
local hotfix = require "skynet.hotfix"
local testing = require "support.testing"

local case, equal, raises, service = testing.case, testing.equal, testing.raises, editing.service

local INSTALL = [[
	local function install(commands, step)
		local total = 0
		function commands.add() total = total + step return total end
		--here
	end
	install(CMD, 2)]]

case(
	"a command that is added inside install appears with the variables of that call, and an undo removes it",
	function()
		local file = service(INSTALL)
		local call = file:launch()
		equal(call "add", 2)
		local result = file:fix(
			"--here",
			"local BY = 10 function commands.more() commands.add() return total * BY end commands.SIZE = 3"
		)
		equal({ result.updated, call "more", call "add" }, { 1, 40, 6 })
		hotfix.undo()
		equal({ call "more", call "add" }, { "unknown", 8 })
	end
)

case("a command that is deleted there goes, and an undo brings it back", function()
	local file = service(INSTALL):edit("--here", "function commands.get() return total end")
	local call = file:launch()
	call "add"
	file:fix("function commands.get() return total end", "")
	equal(call "get", "unknown")
	hotfix.undo()
	equal(call "get", 2)
end)

local MODULES = {
	["a definition"] = { "function commands.buy() return 1 end", "function commands.sell() return 2 end" },
	["a name"] = { "commands.buy = M.buy", "commands.sell = M.sell" },
}

for kind, lines in pairs(MODULES) do
	case("a module's install gains " .. kind, function()
		local module = editing.file(([[local M = {}
			function M.buy() return 1 end function M.sell() return 2 end
			function M.install(commands) %s --here
			end return M]]):format(lines[1]))
		local call =
			service(('for _, name in ipairs { "%s" } do require(name).install(CMD) end'):format(module.name)):launch()
		module:fix("--here", lines[2])
		equal({ call "buy", call "sell" }, { 1, 2 })
	end)
end

local STARTS = {
	"local function main() --here\nend skynet.init(main)",
	"skynet.init(function() --here\nend)",
	"local function inner() --here\nend skynet.init(function() pcall(inner) end)",
	"skynet.fork(function() --here\nend)",
}

for _, start in ipairs(STARTS) do
	case("a command appears from " .. start:gsub("\n", " "), function()
		local file = service("local function named() return 2 end " .. start)
		local call = file:launch()
		file:fix("--here", "function CMD.a() return 1 end CMD.b = named")
		equal({ call "a", call "b" }, { 1, 2 })
	end)
end

case("each object gets a constructor's new method, over its own variables", function()
	local file = service [[
		local objects = {}
		local function new(count)
			local self = { add = function() count = count + 1 end }
			return self
		end
		function CMD.make(count) objects[#objects + 1] = new(count) end
		function CMD.run(index, name) return objects[index][name]() end]]
	local call = file:launch()
	call("make", 10)
	call("make", 20)
	file:fix("end }", "end, by = 2 } function self.get() return count * self.by end")
	call("run", 2, "add")
	equal({ call("run", 1, "get"), call("run", 2, "get") }, { 20, 42 })
end)

case("a live object keeps a method that has moved to a class", function()
	local file = service [[local Class = {} Class.__index = Class --here
		local function new() return { get = function() return 1 end } end
		local object
		function CMD.get() object = object or new() return object.get(), Class == nil end]]
	local call = file:launch()
	call "get"
	file:fix("{ get = function() return 1 end }", "setmetatable({}, Class)", "--here", "function Class.get() end")
	equal(call "get", 1)
end)

local CLASSES = {
	"function Class.new() return setmetatable({ gold = 1, --[[here]] }, Class) end",
	"function Class.new() local self = setmetatable({}, { __index = Class }) self.gold = 1 --[[here]] return self end",
	[=[function Class:ctor() self.gold = 1 --[[here]] end
		function Class.new() local o = setmetatable({}, Class) o:ctor() return o end]=],
}

for index, constructor in ipairs(CLASSES) do
	case("live objects of a class get a new field, each its own: " .. index, function()
		local file = service("local Class = {} Class.__index = Class " .. constructor .. [[
			local Sub, objects = setmetatable({}, Class), {} Sub.__index = Sub
			function CMD.make() objects = { Class.new(), Class.new(), setmetatable(Class.new(), Sub) } end
			function CMD.get() table.insert(objects[1].pets, "cat")
				return objects[1].pets, objects[2].pets, rawget(objects[3], "pets"), Sub.pets end]])
		local call = file:launch()
		call "make"
		file:fix("--[[here]]", index == 1 and "pets = {}" or "self.pets = {}")
		equal({ call "get" }, { { "cat" }, {}, {} })
	end)
end

local REFUSED = {
	{ "if step > 9 then function commands.new() end end", "depends on a condition" },
	{ "if step < 9 then return end function commands.new() end", "is new in install" },
	{ "function commands.new() return unused end", "needs unused" },
	{ "commands.new = guard(function() end)", "is new in install" },
	{ 'register("new", function() end)', "this handler is new in install" },
	{ "install_more(commands)", "this statement is new in install" },
	{ 'for _, name in ipairs { "new" } do commands[name] = function() end end', "this statement is new in install" },
}

for _, refused in ipairs(REFUSED) do
	case("refused in install, with its line and what to write: " .. refused[1], function()
		local file = service(INSTALL):edit("commands, step", "commands, step, unused")
		local call = file:launch()
		local problem = raises(file.path .. ":4: ", file.fix, file, "--here", refused[1], "+ step", "+ step * 100")
		assert(problem:find(refused[2], 1, true), problem)
		assert(problem:find(("`-- hotfix: run` on the call at %s:6"):format(file.path), 1, true), problem)
		equal({ call "add", file:launch() "add" }, { 2, 2 })
		file:fix(refused[1], refused[1] .. " -- hotfix: skip")
		equal({ call "add", call "new" }, { 202, "unknown" })
	end)
end

case("a call in another file is named, and once marked, is repeated by each fix that needs it", function()
	local module = editing.file [[return { attach = function(register)
		--here
		end }]]
	local file = service(([[local function register(name, handler) CMD[name] = handler end
		require("%s").attach(register) --mark]]):format(module.name))
	local call = file:launch()
	raises(
		file.path .. ":2 to repeat it",
		module.fix,
		module,
		"--here",
		'register("a", function() return 1 end) --here'
	)
	hotfix.apply(module.path, file:edit("--mark", "-- hotfix: run").path)
	equal(call "a", 1)
	module:fix("--here", 'register("b", function() return 2 end)')
	equal(call "b", 2)
end)

case("a comment that only looks like a mark decides nothing", function()
	local file = service(INSTALL)
	file:launch()
	raises(":4: this statement is new", file.fix, file, "--here", "install_more(commands) -- hotfix: added today")
end)

case("a marked call in the same file is repeated too", function()
	local file = service(INSTALL):edit("2)", "2) -- hotfix: run")
	local call = file:launch()
	file:fix("--here", 'for _, name in ipairs { "new" } do commands[name] = function() return name end end')
	equal(call "new", "new")
end)

case("a start function's new statement needs a mark", function()
	local file =
		service "local function register(name, handler) CMD[name] = handler end skynet.init(function() --here\nend)"
	local call = file:launch()
	raises(":1: this start-up statement is new", file.fix, file, "--here", 'register("a", function() return 1 end) --')
	file:fix(") --\n", ") -- hotfix: run\n")
	equal(call "a", 1)
end)

case("what a command has set up refuses the fix only once it has run", function()
	local file = service [[local handlers, Class, kept = {}, {} Class.__index = Class
		local function on(name, handler) handlers[name] = handler end
		function CMD.open() on("a", function() end) --here
		end
		function CMD.make(id) kept = setmetatable({ gold = 1 }, Class) end function CMD.kept() return kept end]]
	local call = file:launch()
	file:edit("--here", 'on("b", function() end)')
	equal(hotfix.dry_run(file.path).updated, 1)
	call "open"
	raises(":3: this handler is new in CMD.open", hotfix.apply, file.path)
	file:edit('on("b", function() end)', "", "gold = 1", "gold = 1, id = id")
	equal(hotfix.dry_run(file.path).updated, 1)
	call("make", 7)
	raises(":5: kept.id is new in CMD.make", hotfix.apply, file.path)
	raises(":3: CMD.late is new", file.fix, file, ", id = id", "", "end) \n", "end) function CMD.late() end\n")
end)

case("ordinary fixes of handlers, and of helpers that start-up also calls, are not refused", function()
	local file = service [[local state, pending = {}, {}
		local function price(n) return n * 2 end
		local function tick() skynet.timeout(1e8, tick) end
		local TOP = price(10) tick()
		function CMD.buy(n)
			skynet.timeout(1e8, function() state.late = true end)
			pending[1] = { done = function() end, n = n }
			return { price = price(n) }
		end
		function CMD.state() return state, pending[1].at end]]
	local call = file:launch()
	call("buy", 1)
	file:edit("n * 2", "n * 3", "skynet.timeout(1e8, tick)", "state.ticked = skynet.now() skynet.timeout(2e8, tick)")
	file:edit("n = n }", "n = n, at = skynet.now() } state.bought = 1 state.callback = function() end")
	file:fix(
		"return { price",
		'table.sort({}, function() end); ("a"):gsub("a", function() end) return { ok = true, price'
	)
	equal({ call "state" }, { {} })
	equal(call("buy", 1), { ok = true, price = 3 })
end)

local SHOP = "local M = {} function M.a() return 1 end function M.z() end --here\nreturn M"

local COPIES = {
	'for name, command in pairs(require "%s") do CMD[name] = command end',
	'local shop = require "%s" local function mix(into) for k, v in pairs(shop) do into[k] = v end end mix(CMD)',
	'for _, name in ipairs { "%s" } do local m = require(name) for k, v in pairs(m) do CMD[k] = v end end',
}

for index, loop in ipairs(COPIES) do
	case("a plain copy of a module gains and loses functions with it: " .. index, function()
		local module = editing.file(SHOP)
		local call = service(loop:format(module.name)):launch()
		module:fix("--here", "function M.b() return 2 end")
		equal(call "b", 2)
		hotfix.undo()
		equal({ call "a", call "b" }, { 1, "unknown" })
	end)
end

case("a loop that does more than copy is named, and runs once it is marked", function()
	local module = editing.file(SHOP)
	local file = service(
		([[local shop = require "%s"
		for name, command in pairs(shop) do CMD[name] = function() return command() * 10 end end --mark]]):format(
			module.name
		)
	)
	local call = file:launch()
	raises(file.path .. ":2 to repeat it", module.fix, module, "--here", "function M.b() return 2 end --here")
	hotfix.apply(module.path, file:edit("--mark", "-- hotfix: run").path)
	equal(call "b", 20)
	module:fix("--here", "function M.c() return 3 end")
	equal(call "c", 30)
end)

case("so does one in the same file", function()
	local file =
		service "local M = {} function M.a() return M end --here\nfor k in pairs(M) do CMD[k .. 1] = M[k] end --mark"
	local call = file:launch()
	raises(":1: b is new, but", file.fix, file, "--here", "function M.b() return 2 end --here")
	file:fix("--mark", "-- hotfix: run")
	file:fix("--here", "function M.c() return 3 end")
	equal({ call "b1", call "c1" }, { 2, 3 })
end)

case("a copy that a helper has made needs a mark on the new function", function()
	local module = editing.file(SHOP)
	local call = service(([[local function mix(into, from) for k, v in pairs(from) do into[k] = v end end
		mix(CMD, require "%s")]]):format(module.name)):launch()
	raises("`-- hotfix: copy`", module.fix, module, "--here", "function M.b() return 2 end --b\nfunction M.c() end --c")
	module:fix("--b", "-- hotfix: copy", "--c", "-- hotfix: nocopy")
	equal({ call "b", call "c" }, { 2, "unknown" })
end)

case("an agent gains a command from install and from on_load, also while frozen", function()
	local file = editing.file [[
		local agent, commands = require "agent_manager.agent", {}
		local function install(into) function into.a() return 1 end --install
		end
		install(commands)
		agent.start { commands = commands, on_load = function() --load
		end }]]
	local manager = agent_manager.new { name = "late", service = file.name, policy = "freeze", grace = 600 }
	assert(manager:get_or_load_agent(1))
	manager:agent_freeze(1)
	file:fix("--install", "function into.b() return 2 end", "--load", "function commands.c() return 3 end")
	equal({ manager:agent_call(1, "b"), manager:agent_call(1, "c") }, { 2, 3 })
end)

case("a variable that only on_load would set is refused until it has a value, and a new field appears", function()
	local file = editing.file [[
		local agent, data = require "agent_manager.agent", {} --declare
		agent.start { commands = { get = function() return data end }, on_load = function(id) --load
		end }]]
	local manager = agent_manager.new { name = "loaded", service = file.name, policy = "resident" }
	assert(manager:get_or_load_agent(1))
	file:edit("--declare", "local level", "--load", "level = id data.pets = { 1 }", "return data", "return data, level")
	raises("already run. Give it a value where it is declared", hotfix.apply, file.path)
	file:fix("local level", "local level = 0")
	equal({ manager:agent_call(1, "get") }, { { pets = { 1 } }, 0 })
end)

case("a field of the durable state that only on_load would set needs a default", function()
	local file = editing.file [[
		local agent, commands = require "agent_manager.agent", {}
		local state = agent.state { gold = 1 }
		local function install(into, own) function into.get() return own and state end end
		install(commands, state)
		agent.start { commands = commands, on_load = function() --load
		end }]]
	local manager = durable.manager { service = file.name, policy = "resident" }
	manager:agent_call(1, "get")
	raises("Give it a default in agent.state", file.fix, file, "--load", "state.pets = state.pets or {}")
	file:fix("gold = 1", "gold = 1, pets = {}", "agent.start", "function commands.add() state.gold = 2 end agent.start")
	manager:agent_call(1, "add")
	equal({ manager:agent_call(1, "get"), durable.stored(manager, 1).gold }, { { gold = 2, pets = {} }, 2 })
end)

testing.run()
