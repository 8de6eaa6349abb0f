-- The part of a plan that tells a service how to make each new function, and how to find the variables that it needs.
--
-- After a file has run, a local variable survives only as an upvalue. One that no function captured is lost. Its value
-- may still be found where the file put it, or be computed again.
local expressions = require "skynet.hotfix.internal.expressions"

---How to get the value of a variable that is lost.
---@class hotfix.Recovery
---@field line integer
---@field code? string that computes it without effects
---@field number? integer of the function that it is, in the new version
---@field aliases? any[][] the paths of places that hold the same value
---@field members? table<any, integer> functions that its table holds, by key
---@field is_private? boolean only the file had its table, so nothing can use the table now
---@field is_empty? boolean it starts as nil
---@field is_new? boolean the old version does not have it

---Where an upvalue comes from, if not from the variable of start-up whose key is the upvalue's name.
---@class hotfix.Source
---@field key? string of a variable of start-up
---@field is_inherited? boolean the old function's upvalue of this name is the same variable
---@field constant? any its value, if it is never assigned
---@field is_changed? boolean whether that value is new
---@field number? integer of the function that it is, if it is never assigned

---@class hotfix.Recipes
---@field successors table<integer, integer> by the number of an old function
---@field doubts table<integer, integer> see matching.lua
---@field old_keys table<integer, table<string, string|false>> the upvalues whose key is not their name
---@field sources table<integer, table<string, hotfix.Source>> by the number of a new function, and the upvalue's name
---@field recoveries table<string, hotfix.Recovery> by key
---@field has_functions boolean whether the old version has any
---@field probe? any[] the name and value of a global that the old version sets

local recipes = {}

---@param place hotfix.Place
---@return any[]
function recipes.path(place)
	local path = place.parent and recipes.path(place.parent) or {}
	path[#path + 1] = place.key == nil and place.id or place.key
	return path
end

---@param place hotfix.Place
---@return boolean
function recipes.has_effects(place)
	for _, child in ipairs(place.children) do
		if child.is_inline and recipes.has_effects(child) then
			return true
		end
	end
	local metatable = place.kind == "table" and place.value.kind == "call" and place.value[2]
	return place.kind == "call" or metatable and metatable.kind == "call" or false
end

---@param place hotfix.Place
---@return boolean
local function is_whole_in_constructor(place)
	for _, child in ipairs(place.children) do
		if child.kind and not child.is_inline or not is_whole_in_constructor(child) then
			return false
		end
	end
	return not (place.is_assigned or place.is_open)
end

---@param old hotfix.Outline
---@param place hotfix.Place
---@param successors table<integer, integer>
---@return hotfix.Recovery
local function recovery_of(old, place, successors)
	local recovery = { line = 1 }
	for _, child in ipairs(place.children) do
		local held = child.kind == "pure" and old.places[expressions.place_id(child.value)] or child
		if held.kind == "function" and successors[held.value.body.number] then
			recovery.members = recovery.members or {}
			recovery.members[child.key] = successors[held.value.body.number]
		end
	end
	if place.is_assigned then
		return recovery
	elseif place.kind == "function" then
		recovery.number = successors[place.value.body.number]
	elseif
		place.kind == "table"
		and not place.has_escaped
		and not place.id:find "^return"
		and place.id ~= "agent.start"
	then
		recovery.is_private = true
	end
	local is_repeatable = recovery.is_private and is_whole_in_constructor(place) and not recipes.has_effects(place)
	if is_repeatable or place.kind == "pure" and place.result == 1 then
		recovery.code = expressions.code(old.tree, place.value, successors)
	end
	recovery.is_empty = not place.kind and place.id ~= "_ENV" or nil
	return recovery
end

---@param old hotfix.Outline
---@param new hotfix.Outline
---@param successors table<integer, integer>
---@return table<string, hotfix.Recovery>
local function find_recoveries(old, new, successors)
	local recoveries = {}
	for id, place in pairs(new.places) do
		local was = old.places[id]
		if not place.parent then
			recoveries[id] = was and recovery_of(old, was, successors) or { is_empty = true, is_new = true }
			recoveries[id].line = new.tree.lines[place.token] or 1
		end
	end
	for _, place in ipairs(old.definitions) do
		local recovery = place.kind == "pure"
			and not place.is_assigned
			and recoveries[expressions.place_id(place.value)]
		if
			recovery and not recovery.code and not recovery.number and place.parent
			or recovery and place.id == "return"
		then
			recovery.aliases = recovery.aliases or {}
			table.insert(recovery.aliases, recipes.path(place))
		end
	end
	return recoveries
end

---@param variable hotfix.Variable of a function, or of a loop
---@param old? hotfix.Variable the old function's upvalue of that name
---@param matching hotfix.Matching
---@return hotfix.Source
local function local_source(variable, old, matching)
	local source = { is_inherited = old and matching.successors[old.owner.number] == variable.owner.number or nil }
	local value = not variable.is_assigned and variable.value
	if value and value.kind == "literal" then
		source.constant = value.value
		source.is_changed = not (old and old.value)
			or ("%q"):format(old.value.value) ~= ("%q"):format(value.value)
			or nil
	elseif value and value.kind == "function" then
		source.number = value.body.number
	end
	return source
end

---@param old hotfix.Outline
---@param new hotfix.Outline
---@param matching hotfix.Matching
---@return boolean whether each live function has all the variables that its successor needs
function recipes.is_self_contained(old, new, matching)
	for before, number in pairs(matching.successors) do
		for name, variable in pairs(before > 0 and new.tree.functions[number].captures or {}) do
			local had = old.tree.functions[before].captures[name]
			local is_same = had and had.key == variable.key
			if name ~= "_ENV" and not (is_same and (had.key or local_source(variable, had, matching).is_inherited)) then
				return false
			end
		end
	end
	return not next(matching.doubts)
end

---@param old hotfix.Outline
---@param new hotfix.Outline
---@param matching hotfix.Matching
---@return hotfix.Recipes
function recipes.make(old, new, matching)
	local old_keys, sources, probe = {}, {}, nil
	for number, body in ipairs(old.tree.functions) do
		for name, variable in pairs(body.captures) do
			if variable.key ~= name then
				old_keys[number] = old_keys[number] or {}
				old_keys[number][name] = variable.key or false
			end
		end
	end
	for number, body in ipairs(new.tree.functions) do
		local before = old.tree.functions[matching.predecessors[number]]
		for name, variable in pairs(body.captures) do
			if variable.key ~= name then
				sources[number] = sources[number] or {}
				sources[number][name] = variable.key and { key = variable.key }
					or local_source(variable, before and before.captures[name], matching)
			end
		end
	end
	for _, global in ipairs(old.places._ENV.children) do
		probe = probe or global.kind and global.value.kind == "literal" and { global.key, global.value.value } or nil
	end
	return {
		successors = matching.successors,
		doubts = matching.doubts,
		old_keys = old_keys,
		sources = sources,
		recoveries = find_recoveries(old, new, matching.successors),
		has_functions = old.tree.functions[1] ~= nil,
		probe = probe,
	}
end

return recipes
