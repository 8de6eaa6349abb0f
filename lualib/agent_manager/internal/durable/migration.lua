-- Runs the steps of a migration.
--
-- The agent's file may keep the tables of its defaults in variables, as in `local bag = state.bag`. A step may put
-- another table at such a path, and writes through the variable would then be lost. So afterwards the defaults' tables
-- go back to their own paths, and take the contents that the steps left there. That is also how a later load ends.
local journal = require "agent_manager.internal.journal"

---A table of the defaults, and those inside it.
---@class agent_manager.Outline
---@field table table
---@field parts table<any, agent_manager.Outline>

---@param whole table
---@return agent_manager.Outline
local function outline_of(whole)
	local parts = {}
	for key, value in next, whole do
		parts[key] = type(value) == "table" and outline_of(value) or nil
	end
	return { table = whole, parts = parts }
end

---@param outline agent_manager.Outline
---@return boolean
local function is_in_place(outline)
	for key, part in next, outline.parts do
		local value = rawget(outline.table, key)
		if type(value) == "table" and not (rawequal(value, part.table) and is_in_place(part)) then
			return false
		end
	end
	return true
end

---@param value any
---@param copies table<table, table> so that a circle ends, and is left for the commit to refuse
---@return any
local function copy(value, copies)
	if type(value) == "table" and not copies[value] then
		copies[value] = {}
		for key, item in next, value do
			copies[value][key] = copy(item, copies)
		end
	end
	return copies[value] or value
end

---@param outline agent_manager.Outline
---@param contents table
local function refill(outline, contents)
	for key in next, outline.table do
		rawset(outline.table, key, nil)
	end
	for key, value in next, contents do
		local part = type(value) == "table" and outline.parts[key]
		rawset(outline.table, key, part and part.table or value)
		if part then
			refill(part, value)
		end
	end
end

---@param state table while it has only its defaults
---@param steps table<integer, fun(state: table)>
---@return fun(from: integer, to: integer) migrate call it in a transaction, once the stored fields are in place
return function(state, steps)
	local outline = outline_of(state)
	return function(from, to)
		for step = from, to - 1 do
			steps[step](state)
		end
		journal.fill_defaults()
		if not is_in_place(outline) then
			refill(outline, copy(state, {}))
		end
	end
end
