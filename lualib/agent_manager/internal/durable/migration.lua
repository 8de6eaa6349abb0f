-- Runs the steps of a migration.
--
-- The agent's file may keep the tables of its defaults in variables, as in `local bag = state.bag`. A step may put
-- another table at such a path, and writes through the variable would then be lost. So afterwards the defaults' tables
-- go back to their own paths, and take the contents that the steps left there. A table that this leaves outside the
-- state refuses writes. That is also how a later load ends.
local hooks = require "agent_manager.internal.durable.hooks"
local journal = require "agent_manager.internal.journal"

---A table of the defaults, and those inside it.
---@class agent_manager.Outline
---@field table table
---@field parts table<any, agent_manager.Outline>

---@param whole table
---@param tables table<table, true> gets each table
---@return agent_manager.Outline
local function outline_of(whole, tables)
	local parts = {}
	for key, value in next, whole do
		parts[key] = type(value) == "table" and outline_of(value, tables) or nil
	end
	tables[whole] = true
	return { table = whole, parts = parts }
end

---@param value any
---@return boolean
local function is_private(value)
	return type(value) == "table" and not journal.is_shared(value)
end

---@param value any
---@param seen table<table, true>
---@return boolean whether each table is at only one path
local function is_tree(value, seen)
	if not is_private(value) then
		return true
	elseif seen[value] then
		return false
	end
	seen[value] = true
	for key, item in next, value do
		if not (is_tree(key, seen) and is_tree(item, seen)) then
			return false
		end
	end
	return true
end

---@param target table
---@param source table
---@return table target
local function refill(target, source)
	for key in next, target do
		rawset(target, key, nil)
	end
	for key, value in next, source do
		rawset(target, key, value)
	end
	return target
end

---Puts a copy in place of each default's table that is at another path than its own.
---@param holder table
---@param outline? agent_manager.Outline if the holder is a default's table
---@param defaults table<table, true>
local function free_moved(holder, outline, defaults)
	for key, value in next, holder do
		local part = outline and outline.parts[key]
		if part and rawequal(part.table, value) then
			free_moved(value, part, defaults)
		elseif is_private(value) then
			rawset(holder, key, defaults[value] and refill({}, value) or value)
			free_moved(rawget(holder, key), nil, defaults)
		end
	end
end

---@param outline agent_manager.Outline
---@param displaced table<table, true> gets each table whose place a default's table takes
local function put_back(outline, displaced)
	for key, part in next, outline.parts do
		local value = rawget(outline.table, key)
		if type(value) == "table" then
			if not rawequal(value, part.table) then
				rawset(outline.table, key, part.table)
				refill(part.table, value)
				displaced[value] = true
			end
			put_back(part, displaced)
		end
	end
end

---@param state table while it has only its defaults
---@param steps table<integer, fun(state: table)>
---@return fun(from: integer, to: integer): string?, string? migrate call it once the stored fields are in place
return function(state, steps)
	local tables = {}
	local outline = outline_of(state, tables)
	local function run(from, to)
		for step = from, to - 1 do
			steps[step](state)
		end
		journal.fill_defaults()
		-- Moving contents must not hide what a commit refuses. For a table at two paths, the commit names both.
		if is_tree(state, {}) then
			journal.check_defaults(state)
			free_moved(state, outline, tables)
			put_back(outline, tables)
		end
	end
	return function(from, to)
		local cause, traceback = hooks(run, false, from, to)
		for left in next, tables do
			journal.drop(left)
		end
		return cause, traceback
	end
end
