-- The debug console's commands, and running a line. docs/console.md is the manual.
local Session = require "skynet.console.internal.session"
local added = require "skynet.console.internal.added"
local commands = require "skynet.console.internal.built_in"
local core = require "skynet.core"
local debugger = require "skynet.console.internal.debugger"
local format = require "skynet.console.internal.format"
local memory = require "skynet.memory"
local nodes = require "skynet.console.internal.nodes"
local profiling = require "skynet.console.internal.profiling"
local skynet = require "skynet"
local socket = require "skynet.socket"
local stored = require "skynet.console.internal.stored"

local ASK_ALL_TICKS = 300
local SWITCHES = { on = true, ["true"] = true, off = false, ["false"] = false }

---@class console.Command
---@field usage string its words in capitals are required, and a first one called ADDRESS is resolved
---@field summary string
---@field run fun(session: console.Session, ...: any): any

---@param usage string
---@param summary string
---@param run fun(session: console.Session, ...: any): any
local function command(usage, summary, run)
	commands[usage:match "%S+"] = { usage = usage, summary = summary, run = run }
end

---@param word? string
---@return boolean?
local function switch(word)
	if word and SWITCHES[word] == nil then
		error(("'%s' is neither on nor off"):format(word), 0)
	end
	return SWITCHES[word]
end

---@param word string
---@return number
local function number(word)
	return tonumber(word) or error(("'%s' is not a number"):format(word), 0)
end

-- The console

command("help", "This list", function(session)
	local lines = {}
	for _, group in ipairs { commands, added(session) } do
		for name, known in pairs(group) do
			lines[name] = known.usage .. " : " .. known.summary
		end
	end
	return lines
end)

command("timeout [SECONDS]", "How long this connection's commands wait for a service", function(session, seconds)
	if seconds and number(seconds) <= 0 then
		error("the timeout must be above 0", 0)
	end
	session.timeout = seconds and number(seconds) * 100 or session.timeout
	return ("%gs"):format(session.timeout / 100)
end)

-- The node

command("list", "Every service", function(session)
	return session:ask(".launcher", "lua", "LIST")
end)

command("service", "Unique services, and who waits for them", function(session)
	return session:ask(".service", "lua", "LIST")
end)

---@param request string
local function ask_all(request)
	return function(session, word)
		local ticks = word and number(word) or math.min(ASK_ALL_TICKS, session.timeout)
		ticks = ticks > 0 and ticks or session.timeout
		return skynet.timedcall(ticks + session.timeout, ".launcher", "lua", request, ticks)
	end
end

command("stat [TICKS]", "Each service's CPU time, messages, backlog and tasks", ask_all "STAT")
command("mem [TICKS]", "Each service's Lua memory", ask_all "MEM")
command("gc [TICKS]", "Collects garbage in every service, then as mem", ask_all "GC")

command("top [SECONDS]", "The workers' load, and the busiest services", profiling.top)
command("profile NAME SECONDS", "The hottest functions of a name from top, of an address, or of all", profiling.profile)
command("folded", "Every stack of the last profile, for flame graph tools", profiling.folded)

command("agents [MANAGER] [ID]", "Agent managers' counts, or one agent's state", function(session, manager, id)
	if id then
		local state, address = session:peek(manager, id)
		return { state = state or "absent", address = address and skynet.address(address) }
	elseif manager then
		return session:ask(Session.manager_address(manager), "lua", "stats")
	end
	local registry, counts, requests = skynet.localname ".agent_registry", {}, skynet.request()
	for _, name in ipairs(registry and session:ask(registry, "lua", "names") or {}) do
		counts[name] = "TIMEOUT"
		requests:add { ".agent_manager." .. name, "lua", "stats", manager = name }
	end
	for request, reply in requests:select(math.min(ASK_ALL_TICKS, session.timeout)) do
		counts[request.manager] = reply and reply[1] or "ERROR"
	end
	return counts
end)

command("stored MANAGER ID", "A durable agent's stored state, reminders and waiting posts", stored.agent)
command("failed [MANAGER] [ID]", "The posts that have been set aside", stored.failed)
command("retry MANAGER [ID] [KEY]", "Delivers those posts again", stored.retry)

command("nodes", "The cluster's members, and their shares of the agents", nodes.list)
command("where MANAGER ID", "The node that owns an agent", nodes.where)
command("drain [on|off]", "Hands this node's agents to the others, or takes a share again", function(session, word)
	return nodes.drain(session, switch(word) ~= false)
end)

command("netstat", "Every socket", function()
	local sockets = socket.netstat()
	for _, info in ipairs(sockets) do
		format.socket(info)
	end
	return sockets
end)

local IS_SECRET = { cluster_secret = true, cluster_etcd_password = true, debug_console_token = true }

command("getenv NAME", "A value of the config", function(_, name)
	local value = skynet.getenv(name)
	local key = name:match "^[^\0]*"
	if value and IS_SECRET[key] then
		value = "(hidden)"
	elseif value and key == "agent_store" then -- it may hold a password
		local ok, url = pcall(require("agent_manager.internal.store.url").parse, value)
		value = ok and url.shown or "(not a valid URL)"
	end
	return { [name] = tostring(value) }
end)

command("setenv NAME VALUE", "Adds a value to the config", function(_, name, value)
	skynet.setenv(name, value)
end)

command("clearcache", "Has Lua files read again when they are next loaded", function()
	skynet.cache.clear()
end)

command("log_level [LEVEL]", "Shows or sets the log's threshold", (require "skynet.console.internal.log_level"))

-- C memory

command("cmem", "Each service's C memory", function()
	local bytes = { total = memory.total(), block = memory.block() }
	for address, used in pairs(memory.info()) do
		bytes[skynet.address(address)] = used
	end
	return bytes
end)

command("jmem", "The allocator's totals", function()
	local totals = {}
	for name, bytes in pairs(memory.jestat()) do
		totals[name] = format.memory(bytes)
	end
	return totals
end)

command("dumpheap", "Writes a heap profile", function()
	local ok, cause = memory.dumpheap()
	if not ok then
		error(cause, 0)
	end
end)

command("profactive [on|off]", "Shows or switches heap profiling", function(_, word)
	local cause = word and select(2, memory.profactive(switch(word)))
	if cause then
		error(cause, 0)
	end
	return "heap profiling is " .. (memory.profactive() and "active" or "inactive")
end)

-- Starting and ending services

---@param name string
---@param address? integer
local function launched(name, address)
	return address and { [skynet.address(address)] = name } or "Exit"
end

command("start NAME [ARGUMENT...]", "Starts a Lua service", function(session, name, ...)
	return launched(name, session:ask(".launcher", "lua", "LAUNCH", "snlua", name, ...))
end)

command("log NAME [ARGUMENT...]", "As start, with its messages logged", function(session, name, ...)
	return launched(name, session:ask(".launcher", "lua", "LOGLAUNCH", "snlua", name, ...))
end)

command("snax NAME [ARGUMENT...]", "Starts a snax service", function(session, name, ...)
	-- Starting one takes several calls. They run in another coroutine, so that a timeout here does not interrupt them.
	return launched(name, session:ask(skynet.self(), "lua", "snax", name, ...))
end)

command("exit ADDRESS", "Has a Lua service call skynet.exit", function(_, address)
	skynet.send(address, "debug", "EXIT")
end)

command("kill ADDRESS", "Ends a service at once", function(session, address)
	return session:ask(".launcher", "lua", "KILL", address)
end)

command("signal ADDRESS [NUMBER]", "0 interrupts running Lua code, and 1 logs its memory", function(_, address, word)
	local signal = math.tointeger(number(word or "0")) or error("a signal is a whole number", 0)
	core.command("SIGNAL", ("%s %d"):format(skynet.address(address), signal))
end)

-- One service

---@param name string
local function debug_command(name)
	return function(session, address, ...)
		return session:ask(address, "debug", name, ...)
	end
end

command("info ADDRESS [ARGUMENT...]", "What its skynet.info_func returns", debug_command "INFO")
command("heap ADDRESS", "What holds its memory, and what has grown", (require "skynet.console.internal.heap"))
command("uniqtask ADDRESS", "Its waiting coroutines, grouped by stack", debug_command "UNIQTASK")
command("killtask ADDRESS THREAD", "Ends a coroutine that task lists", function(session, address, ...)
	return session:ask(address, "debug", "KILLTASK", table.concat({ ... }, " "))
end)

command("task ADDRESS", "Its waiting coroutines", function(session, address)
	return session:ask(address, "debug", "TASK")
end)

command("dbgcmd ADDRESS COMMAND [ARGUMENT...]", "Any debug command", function(session, address, ...)
	return session:ask(address, "debug", ...)
end)

command("ping ADDRESS", "The ticks that it takes to answer", function(session, address)
	local began = skynet.now()
	session:ask(address, "debug", "PING")
	return skynet.now() - began
end)

command("call ADDRESS VALUES", 'Calls it with Lua values, as in "get", 1', function(session, address)
	local values, failure = load("return " .. session.line:match "^%s*%S+%s+%S+(.*)", "=arguments", "t", {})
	return table.pack(session:ask(address, "lua", (values or error(failure, 0))()))
end)

command("hotfix FILE...", "Applies edited files. Options: --dry-run, --undo, --status, --cluster", function(_, ...)
	return require "skynet.console.internal.hotfix"(...)
end)

command("inject ADDRESS FILE [ARGUMENT...]", "Runs a Lua file inside it", function(session, address, filename, ...)
	local file <close>, unopened = io.open(filename, "rb")
	local source, unread = (file or error("Can't open " .. unopened, 0)):read "a"
	if not source then
		error(("Can't read %s: %s"):format(filename, unread), 0)
	end
	local ok, output = session:ask(address, "debug", "RUN", source, filename, ...)
	return ok and output or error(output, 0)
end)

command("debug ADDRESS", "Attaches the debugger; cont leaves it", debugger.attach)

command("trace ADDRESS [PROTOCOL] [on|off]", "Traces its requests in the log", function(session, address, first, second)
	if SWITCHES[first] ~= nil then
		first, second = "lua", first
	end
	session:ask(address, "debug", "TRACELOG", first or "lua", switch(second or "on"))
end)

command("logon ADDRESS", "Writes its messages to a file in logpath", function(_, address)
	if not skynet.getenv "logpath" then
		error("logon needs a folder: set `logpath` in the config", 0)
	end
	core.command("LOGON", skynet.address(address))
end)

command("logoff ADDRESS", "Closes that file", function(_, address)
	core.command("LOGOFF", skynet.address(address))
end)

---An id may be any text. So it may be in quotes, as `failed` shows it.
---@param line string
---@return any[] words
local function split_with_quotes(line)
	local words, first = {}, line:find "%S"
	local masked = line:gsub("\\.", "__")
	while first do
		local word = line:match("^%S+", first)
		if word:find '^"' then
			word = line:sub(first, masked:find('"', first + 1, true) or error("a closing quote is missing", 0))
			words[#words + 1] = (load("return " .. word, "=", "t", {}) or error(word .. " is not a Lua string", 0))()
		else
			words[#words + 1] = word
		end
		first = line:find("%S", first + #word)
	end
	return words
end

---@param session console.Session
---@return string text
local function run(session)
	local words = {}
	for word in session.line:gmatch "%S+" do
		words[#words + 1] = word
	end
	local known = commands[words[1]]
		or added(session)[words[1]]
		or error("Invalid command, type help for command list", 0)
	if commands[words[1]] and known.usage:find "^%S+ %[?MANAGER" then
		words = split_with_quotes(session.line)
	end
	local _, required = known.usage:gsub(" %u", "")
	if #words <= required then
		error("usage: " .. known.usage, 0)
	elseif known.usage:find "^%S+ ADDRESS" then
		words[2] = session:resolve(words[2])
	end
	return format.result((known.run(session, table.unpack(words, 2))))
end

---@param session console.Session
---@param line string
---@return string output
---@return boolean ok
return function(session, line)
	session.line = line
	local ok, text = pcall(run, session)
	if not ok then
		return tostring(text):gsub("^[^\n]-%.lua:%d+: call ", "call ") .. "\n<CMD Error>\n", false
	end
	return session.debugged and text or text .. "<CMD OK>\n", true
end
