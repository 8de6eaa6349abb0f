-- agent.post, agent.remind and agent.forget: what a transaction stores besides its state.
local find_pointer = require "agent_manager.internal.pointers"
local jobs = require "agent_manager.internal.jobs"
local skynet = require "skynet"

local LONGEST_NAME <const> = 255
local LARGEST_BODY <const> = 15000000
-- Seconds: the end of the year 9999. A time in milliseconds, given by mistake, is later than this.
local LATEST_TIME <const> = 253402300799

-- crashes.lua keeps its note under this name, and at the time 0.
local NOTE <const> = ".delivery"

local outbox = {}

---@param caller string
local function check_transaction(caller)
	if not jobs.durable then
		error(caller .. " needs a durable agent: see agent.state", 3)
	elseif skynet._transaction ~= skynet._running() then
		error(caller .. " can be used only in a transaction, such as a command or agent.serve", 3)
	end
end

---@param part "posts"|"reminders"
---@return table items those of the running transaction
local function changed(part)
	local change = jobs.durable.change or {}
	jobs.durable.change, change[part] = change, change[part] or {}
	return change[part]
end

---@param what string
---@param name any
local function check_name(what, name)
	if type(name) ~= "string" then
		error(("%s is a string, not %s"):format(what, name), 3)
	elseif #name > LONGEST_NAME then
		error(("%s has %d bytes; the limit is %d"):format(what, #name, LONGEST_NAME), 3)
	end
end

---@param name string
local function check_not_reserved(name)
	if name == NOTE then
		error(("a reminder cannot be named %q: the runtime uses that name"):format(name), 3)
	end
end

---@param id agent_manager.Id
---@param command any
---@param ... any
---@return string body
local function pack_body(id, command, ...)
	if not command then
		error(("a command's name is needed, not %s"):format(command), 3)
	end
	local body = skynet.packstring(id, command, ...)
	if #body > LARGEST_BODY then
		error(("the arguments take %d bytes; the limit is %d"):format(#body, LARGEST_BODY), 3)
	end
	local problem = find_pointer(body)
	if problem then
		error(problem, 3)
	end
	return body
end

---Has a durable agent run a command exactly once, if the running transaction is stored.
---@param manager string|agent_manager.Manager
---@param id agent_manager.Id
---@param command any
---@param ... any
function outbox.post(manager, id, command, ...)
	check_transaction "agent.post"
	local name = type(manager) == "table" and not manager.node and manager.name or manager --[[@as string]]
	check_name("a manager's name", name)
	if not skynet.localname(".agent_manager_durable." .. name) and skynet.localname(".agent_manager." .. name) then
		error(("the agent manager %s is not durable, so it takes no posts"):format(name), 2)
	elseif type(id) ~= "string" and math.type(id) ~= "integer" then
		local checked, problem = require("agent_manager.internal.ids").check(id)
		id = checked or error(problem, 2)
	end
	check_name("an agent's id", tostring(id))
	local post = { manager = name, id = tostring(id), body = pack_body(id, command, ...) }
	table.insert(changed "posts", post)
end

---Posts a command to this agent for a later time, in place of any reminder of that name.
---@param name string
---@param unix_time number
---@param command any
---@param ... any
function outbox.remind(name, unix_time, command, ...)
	check_transaction "agent.remind"
	check_name("a reminder's name", name)
	check_not_reserved(name)
	if not (math.type(unix_time) and unix_time <= LATEST_TIME) then
		error(("a reminder's time is in seconds since 1970, not %s"):format(unix_time), 2)
	elseif command and not jobs.commands[command] then
		error(("unknown command '%s'"):format(command), 2)
	end
	local due = math.max(math.ceil(math.max(unix_time, 0) * 1000), 1)
	local reminder = { name = name, due = due, body = pack_body(jobs.id, command, ...) }
	changed("reminders")[name] = reminder
end

---@param name string
function outbox.forget(name)
	check_transaction "agent.forget"
	check_name("a reminder's name", name)
	check_not_reserved(name)
	changed("reminders")[name] = false
end

return outbox
