-- A hot fix across the services of a node: all or nothing, launches, the code cache, agents and snax.
-- config: snax = "./?.lua"
local agent_manager = require "agent_manager"
local durable = require "support.durable"
local editing = require "support.editing"
local files = require "support.files"
local hotfix = require "skynet.hotfix"
local skynet = require "skynet.manager"
local snax = require "skynet.snax"
local testing = require "support.testing"

local case, equal, raises, service = testing.case, testing.equal, testing.raises, editing.service

local GET = 'function CMD.get() return "old" end'

case("any spelling reaches every service, and later launches", function()
	local file = service(GET)
	local first, second = file:launch(), file:launch()
	assert(os.execute(("ln -s %s link.lua && mkdir -p folder"):format(file.path)))
	file:edit("old", "new")
	equal(hotfix.apply("folder/../link.lua", skynet.getenv "test_folder" .. "/" .. file.path).updated, 2)
	file:edit("new", "unapplied")
	equal({ first "get", second "get", file:launch() "get" }, { "new", "new", "new" })
	equal(skynet.call(skynet.newservice "link", "lua", "get"), "new")
	skynet.cache.clear()
	local third = file:launch()
	equal({ first "get", third "get" }, { "new", "unapplied" })
	local usages = hotfix.status(file.path)
	table.sort(usages, function(left, right)
		return #left.services < #right.services
	end)
	equal({ #usages, #usages[1].services, usages[1].is_cached, #usages[2].services }, { 2, 1, true, 4 })
	local result = file:fix("unapplied", "last")
	equal({ result.updated, first "get", third "get" }, { 5, "last", "last" })
	equal(hotfix.status(file.path)[1].version, result.versions[file.path])
	equal(hotfix.apply(file.path).updated, 0)
end)

case("CR LF, a byte-order mark and a first line with # change nothing", function()
	local file = service 'local TEXT = [[a\nb]] -- comment\nfunction CMD.get() return TEXT, "old" end'
	local function save(text)
		files.write(file.path, "\xEF\xBB\xBF#!/bin/false\n" .. text:gsub("\n", "\r\n"))
	end
	save(file.text)
	local call = file:launch()
	files.write(file.path, "\n" .. file.text)
	equal(hotfix.dry_run(file.path).updated, 0)
	save(file.text:gsub("old", "new"))
	equal(hotfix.apply(file.path).changes, { file.path .. ":4: function CMD.get changes" })
	equal({ call "get" }, { "a\nb", "new" })
end)

case("a dry run lists the changes, and runs nothing", function()
	local file = service("local SIZE = 1\n" .. GET)
	local call = file:launch()
	file:edit("1\n", '2\nlocal opened = io.open("marker", "w")\n', "old", "new")
	local result = hotfix.dry_run(file.path)
	equal(result.changes, {
		file.path .. ":3: function CMD.get changes",
		file.path .. ":1: SIZE changes from 1 to 2",
		file.path .. ":2: opened is new",
	})
	equal({ result.updated, call "get", file:launch() "get", (io.open "marker") }, { 1, "old", "old" })
end)

case("only a fix that a service could refuse is checked first", function()
	local file = service [[local SIZE, OTHER = 1, 2
		function CMD.get() return SIZE end
		function CMD.messages() return skynet.stat "message" end]]
	local call = file:launch()
	local function messages_for(...)
		local before = call "messages"
		file:fix(...)
		skynet.call(skynet.uniqueservice "hotfixd", "lua", "last") -- waits until the service has tidied up
		return call "messages" - before
	end
	local unchecked = messages_for("= 1", "= 3", "return SIZE", "return SIZE * 2")
	equal(call "get", 6)
	equal(messages_for("* 2", "* OTHER + 1"), unchecked + 1)
	equal(call "get", 7)
end)

case("one service's refusal changes no file in any service", function()
	local module = editing.file 'return { get = function() return "old" end }'
	local file = service(('local name = ... local module = require "%s"'):format(module.name) .. [[
		function CMD.get() return module.get(), name end --here]])
	local good, bad = file:launch "good", file:launch "bad"
	module:edit("old", "new")
	file:edit("--here", 'local checked = assert(name == "good", "not here")')
	raises(file.path .. ":1: not here", hotfix.apply, module.path, file.path)
	equal({ good "get", bad "get", (file:launch "bad" "get") }, { "old", "old", "old" })
	raises("cannot open absent.lua", hotfix.apply, module.path, "absent.lua")
end)

case("files are taken together, in the order in which they need each other", function()
	local module = editing.file "local M = {} function M.a() return 1 end return M"
	local file = service(('local module = require "%s" function CMD.get() return module.a() end'):format(module.name))
	local call = file:launch()
	module:edit("function M.a() return 1", "function M.b() return 2")
	file:edit(
		"function CMD.get() return module.a()",
		"local b, B = module.b, module.b() function CMD.get() return b(), B"
	)
	equal(hotfix.apply(file.path, module.path).updated, 1)
	equal({ call "get" }, { 2, 2 })
end)

case("a service that is starting, or loading the file, ends up fixed", function()
	local module = editing.file [[
		require("skynet").call(".gates", "lua", "module")
		return { get = function() return "old" end }]]
	local file = editing.file(([[
		local skynet = require "skynet"
		skynet.start(function()
			skynet.call(".gates", "lua", "start")
			skynet.dispatch("lua", function() skynet.retpack("old", require("%s").get()) end)
		end)]]):format(module.name))
	local open, call = durable.close "start", nil
	skynet.fork(function()
		call = file:launch()
	end)
	durable.reach "start"
	equal(file:fix("old", "new").updated, 1)
	open()
	testing.wait_for(function()
		return call
	end)
	equal(call(), "new")

	local loading = service(('function CMD.get() return require("%s").get() end'):format(module.name)):launch()
	open = durable.close "module"
	skynet.fork(loading, "get")
	durable.reach "module"
	skynet.timeout(10, open)
	module:fix("old", "new")
	testing.wait_for(function()
		return loading "get" == "new"
	end)
end)

case("no service that is launched during a fix is missed", function()
	local file, calls, is_over = service(GET), {}, false
	for _ = 1, 4 do
		skynet.fork(function()
			while not is_over and #calls < 300 do
				table.insert(calls, { file:launch() })
			end
		end)
	end
	testing.wait_for(function()
		return calls[1]
	end)
	equal(file:fix("old", "new").failed, {})
	is_over = true
	for _, launched in ipairs(calls) do
		equal(launched[1] "get", "new")
		skynet.kill(launched[2])
	end
end)

case("a stuck service is named, and takes the fix when it goes on", function()
	local file = service(GET .. ' function CMD.stick() io.open("stuck", "w"):close() io.open "pipe":close() end')
	local free, stuck, address = file:launch(), file:launch()
	assert(os.execute "mkfifo pipe")
	skynet.send(address, "lua", "stick")
	testing.wait_for(function()
		return io.open "stuck"
	end)
	local result = file:fix("old", "new")
	assert(io.open("pipe", "w")):close()
	equal({ result.updated, #result.failed, result.failed[1].address }, { 1, 1, address })
	equal({ free "get", stuck "get" }, { "new", "new" })
end)

case("a service without the cache is named, and one without a dispatcher holds nothing up", function()
	local module = editing.file 'return { get = function() return "old" end }'
	local _, address = service(('skynet.cache.mode "OFF" require "%s"'):format(module.name)):launch()
	local silent = skynet.launch("snlua", editing.file("local _ = 1").name)
	local result = module:fix("old", "new")
	skynet.kill(silent)
	skynet.kill(address)
	equal(
		result.failed,
		{ { address = address, error = ("it has loaded %s with the code cache off"):format(module.path) } }
	)
end)

case("so is one that has loaded a module without functions in that way", function()
	local module = editing.file "return { size = 1 }"
	local cached = service(('function CMD.get() return require("%s").size end'):format(module.name)):launch()
	local _, address = service(('skynet.cache.mode "OFF" require "%s"'):format(module.name)):launch()
	equal(cached "get", 1)
	equal({ module:fix("1", "2").failed[1].address, cached "get" }, { address, 2 })
	skynet.kill(address)
end)

case("an empty file is refused, and later launches get the old code", function()
	local file = service(GET)
	local call = file:launch()
	raises(":1: the file is empty", file.fix, file, file.text, "")
	equal({ call "get", file:launch() "get" }, { "old", "old" })
end)

case("old code is freed", function()
	local file = service(('function CMD.get() return "0 %s" end'):format(("x"):rep(200000)))
	local call = file:launch()
	local function code_size()
		return require("skynet.hotfix.internal.vm").versions()
	end
	for version = 1, 10 do
		file:fix(version - 1 .. " x", version .. " x")
	end
	equal(call("get"):sub(1, 3), "10 ")
	testing.wait_for(function()
		local versions = 0
		collectgarbage()
		for _, reference in ipairs(code_size()) do
			local _, filename = require("skynet.hotfix.internal.vm").describe(reference)
			versions = versions + (filename == "./" .. file.path and 1 or 0)
		end
		return versions == 1
	end)
end)

case("an agent's commands and hooks, frozen or not", function()
	local file = editing.file [[
		local agent, skynet = require "agent_manager.agent", require "skynet"
		local commands = {}
		function commands.get() return "old" end
		agent.start { commands = commands, on_save = function() skynet.call(".gates", "lua", "old save") end }]]
	local manager = agent_manager.new { name = "plain", service = file.name, policy = "freeze", grace = 600 }
	assert(manager:get_or_load_agent(1) and manager:get_or_load_agent(2))
	manager:agent_freeze(2)
	durable.reach "old save"
	local result = file:fix(
		'old save") end',
		'new save") end, on_stop = function() skynet.call(".gates", "lua", "stop") end',
		"agent.start",
		"function commands.more() return commands.get() end agent.start",
		'"old"',
		'"new"'
	)
	equal({ result.updated, manager:agent_call(1, "more"), manager:agent_call(2, "more") }, { 2, "new", "new" })
	assert(manager:destroy_agent(1) and manager:destroy_agent(2))
	equal({ durable.passes "old save", durable.passes "new save" >= 2, durable.passes "stop" }, { 1, true, 2 })
end)

case("a new variable can hold a new default of a durable agent", function()
	local file = editing.file [[
		local agent, commands = require "agent_manager.agent", {}
		local state = agent.state { gold = 0 } --locals
		function commands.add() state.gold = state.gold + 1 end
		agent.start { commands = commands }]]
	local manager = durable.manager { service = file.name, policy = "resident" }
	manager:agent_call(1, "add")
	file:fix(
		"gold = 0",
		"gold = 0, pets = { cats = {} }",
		"--locals",
		"local pets = state.pets local cats = pets.cats local name = tostring(7)",
		"+ 1 end",
		"+ 1 pets.last, cats[1] = name, name end"
	)
	manager:agent_call(1, "add")
	equal(durable.stored(manager, 1), { gold = 2, pets = { last = "7", cats = { "7" } } })
end)

case("values that read a new default are tried first, and see it also through a function", function()
	local file = editing.file [[
		local agent, commands = require "agent_manager.agent", {}
		local state = agent.state { gold = 0 }
		local function part(name) return state[name] end --locals
		function commands.add() state.gold = part "gold" + 1 return state end
		agent.start { commands = commands }]]
	local manager = durable.manager { service = file.name, policy = "resident" }
	manager:agent_call(1, "add")
	local wrong = {
		{ "local n = #state.pets.dogs", ":3: attempt to get length" },
		{ "local pets = state.pets local n = string.rep()", ":3: bad argument" },
		{ "state.pets.dogs = 1", "state.pets.dogs outside a transaction" },
	}
	for index, example in ipairs(wrong) do
		local locals, cause = table.unpack(example)
		raises(cause, file.fix, file, "gold = 0", "gold = 0, pets = { 1 }", "--locals", locals)
		equal(manager:agent_call(1, "add"), { gold = 1 + index })
		equal(manager:agent_call(1 + index, "add"), { gold = 1 })
		file:edit("gold = 0, pets = { 1 }", "gold = 0", locals, "--locals")
	end
	file:fix("gold = 0", "gold = 0, pets = {}", "--locals", "local pets = part 'pets'", "+ 1", "+ 1 pets[1] = 'cat'")
	manager:agent_call(1, "add")
	equal(durable.stored(manager, 1), { gold = 5, pets = { "cat" } })
end)

case("a durable agent gets a new default, even in a transaction that then fails", function()
	local file = editing.file [[
		local agent, skynet = require "agent_manager.agent", require "skynet"
		local state = agent.state { gold = 0 }
		local commands = {}
		function commands.add() state.gold = state.gold + 1 return state end
		function commands.fail() state.gold = 99 skynet.call(".gates", "lua", "fail") error "it fails" end
		agent.start { commands = commands }]]
	local manager = durable.manager { service = file.name, policy = "resident" }
	manager:agent_call(1, "add")
	local open = durable.close "fail"
	testing.expect_log "it fails"
	skynet.fork(pcall, manager.agent_call, manager, 1, "fail")
	durable.reach "fail"
	file:fix(
		"gold = 0",
		"gold = 5, pets = { cats = 1 }",
		"return state",
		"state.pets.cats = state.pets.cats * 2 return state"
	)
	open()
	equal(manager:agent_call(1, "add"), { gold = 2, pets = { cats = 2 } })
	equal(durable.stored(manager, 1), { gold = 2, pets = { cats = 2 } })
	equal(manager:agent_call(2, "add"), { gold = 6, pets = { cats = 2 } })
	raises(":2: cannot store", file.fix, file, "gold = 5", "gold = 5, bad = print")
	raises(
		":2: a new version",
		file.fix,
		file,
		"state { gold = 5, bad = print",
		"state({ gold = 5",
		"} }",
		"} }, { version = 2 })"
	)
end)

case("a snax service's methods change, and new ones come at the end", function()
	local file = editing.file [[
		local count = 0
		function response.add() count = count + 1 return count end
		--here]]
	local object = snax.newservice(file.name)
	equal(object.req.add(), 1)
	equal(file:fix("+ 1", "+ 10", "--here", "function response.get() return count end").updated, 1)
	equal({ object.req.add(), object.req.get(), snax.newservice(file.name).req.get() }, { 11, 11, 0 })
	raises(":1: callers know snax methods by their order", file.fix, file, "local", "function accept.first() end local")
end)

case("the runtime's own libraries can all be fixed while they run", function()
	local vm, edits = require "skynet.hotfix.internal.vm", {}
	for _, reference in ipairs(vm.versions()) do
		local _, filename = vm.describe(reference)
		if filename:find "/lualib/" or filename:find "/service/" then
			edits[#edits + 1] = { filename = filename, text = "\n" .. vm.text(reference) }
		end
	end
	local ok, result = skynet.call(skynet.uniqueservice "hotfixd", "lua", "apply", edits)
	assert(ok, result)
	equal({ #edits > 40, result.changes, result.failed }, { true, {}, {} })
	local manager = durable.manager { policy = "resident" }
	equal(manager:agent_call(1, "add", 5), 5)
	equal(hotfix.undo().failed, {})
	equal(manager:agent_call(1, "add", 5), 10)
end)

testing.run()
