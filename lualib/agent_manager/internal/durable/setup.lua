-- Makes an agent durable: agent.state, and then the load of what is stored.
local hooks = require "agent_manager.internal.durable.hooks"
local jobs = require "agent_manager.internal.jobs"
local journal = require "agent_manager.internal.journal"
local skynet = require "skynet"

---@class agent_manager.StateOptions
---@field version? integer of the state's layout; 1 by default
---@field migrate? table<integer, fun(state: table)> `migrate[n]` takes the state from version n to n + 1

---What the load order says to a durable agent.
---@class agent_manager.DurableOrder
---@field manager string
---@field claim? boolean
---@field max_waiting? integer

-- Any store, and any reader of JSON, can hold such an integer exactly.
local WRITER_MASK <const> = (1 << 53) - 1
local LONGEST_ID <const> = 255

---@type table, integer, table<integer, function>
local state, version, migrations

local setup = {}

---@param options any
---@return string? problem
local function check_options(options)
	if type(options) ~= "table" then
		return ("its options are a table, not %s"):format(options)
	end
	for key in pairs(options) do
		if key ~= "version" and key ~= "migrate" then
			return ("there is no option '%s'"):format(key)
		end
	end
	local latest = options.version == nil and 1 or options.version
	if math.type(latest) ~= "integer" or latest < 1 or latest >= 1 << 31 then
		return ("'version' must be a positive integer, not %s"):format(latest)
	elseif options.migrate ~= nil and type(options.migrate) ~= "table" then
		return "'migrate' must be a table of functions"
	end
	for from, migrate in pairs(options.migrate or {}) do
		if math.type(from) ~= "integer" or from < 1 or from >= latest then
			return ("migrate[%s] would never run: the version is %d"):format(from, latest)
		elseif type(migrate) ~= "function" then
			return ("migrate[%d] must be a function"):format(from)
		end
	end
	return nil
end

---This is agent.state.
---@param defaults table
---@param options? agent_manager.StateOptions
---@return table state
function setup.state(defaults, options)
	if options == nil then
		options = {}
	end
	local problem = (jobs.durable or jobs.phase ~= "new") and "call it only once, at the top of the agent's file"
		or type(defaults) ~= "table" and ("a table of defaults is needed, not %s"):format(defaults)
		or check_options(options)
	if problem then
		error("agent.state: " .. problem, 2)
	end
	state, version, migrations = journal.new(defaults), options.version or 1, options.migrate or {}
	skynet._transaction = false
	jobs.durable = require "agent_manager.internal.durable.transactions"
	return state
end

---Not from math.random, because a program may give every agent the same seed.
---@return integer
local function new_writer()
	local mixed = 0
	for _, part in ipairs { skynet.starttime(), skynet.self(), skynet.hpc() } do
		mixed = (mixed ~ part) * 0x9e3779b97f4a7c15
		mixed = mixed ~ mixed >> 32
	end
	return math.max(mixed & WRITER_MASK, 1)
end

---@param record agent_store.Record
---@return string? cause of failure
---@return string? traceback
local function restore(record)
	local stored = record.schema
	if stored > version then
		return ("its stored state has version %d, which is newer than the code's version %d"):format(stored, version)
	elseif next(record.fields) == nil then
		return nil -- it has stored at most posts and reminders, so it is as new, and its defaults are in place
	end
	for step = stored, version - 1 do
		if not migrations[step] then
			return ("its stored state has version %d, and there is no migrate[%d]"):format(stored, step)
		end
	end
	local migrate = stored < version and require "agent_manager.internal.durable.migration"(state, migrations)
	local is_whole, damage = pcall(journal.load, record.fields)
	if not is_whole then
		return ("its stored state cannot be read: %s"):format(damage)
	elseif not migrate then
		return journal.fill_defaults()
	end
	local cause, traceback = migrate(stored, version)
	return cause and ("the migration from version %d failed: %s"):format(stored, cause), traceback
end

---Puts the stored state in place, and runs on_load.
---@param id agent_manager.Id
---@param is_frozen boolean
---@param order? agent_manager.DurableOrder
---@return string? cause of failure
---@return string? traceback
---@return boolean? has_posts
function setup.load(id, is_frozen, order)
	local transactions, writer = jobs.durable, new_writer()
	if not order then
		return "it calls agent.state, but its manager does not have the option `durable`"
	elseif not transactions then
		return "its manager has the option `durable`, but it does not call agent.state"
	elseif #tostring(id) > LONGEST_ID then
		return ("a durable agent's id has at most %d bytes, not %d"):format(LONGEST_ID, #tostring(id))
	end
	local ok, record, has_posts =
		pcall(skynet.call, ".agent_store", "lua", "load", order.manager, tostring(id), order.claim, writer)
	if not ok then
		return ("its state could not be loaded: %s"):format(record)
	end
	jobs.id, jobs.max_waiting = id, order.max_waiting or math.maxinteger
	transactions.pipeline = transactions:open(order.manager, tostring(id), record, writer, version, jobs)
	local cause, traceback = restore(record)
	if not cause then
		cause, traceback = hooks(jobs.behaviour.on_load, true, id, is_frozen)
	end
	-- Their functions would cost each idle agent 1.5 KB.
	for _, name in ipairs { "setup", "hooks", "migration", "once_stored" } do
		package.loaded["agent_manager.internal.durable." .. name] = nil
	end
	return cause, traceback, has_posts
end

return setup
