-- Says what a file's start-up does, without running it.
--
-- Start-up is the main chunk, and the functions that it gives to skynet.start and skynet.init. Each of their statements
-- either defines places or is an effect. A place is a variable, or a field that is reached from one through fixed keys,
-- such as `commands.buy`. A global is a field of _ENV. A table constructor defines a place for each of its fields.
local expressions = require "skynet.hotfix.internal.expressions"
local function_of = require("skynet.hotfix.internal.fields").function_of
local parse = require "skynet.hotfix.internal.parser"

local RUN_ONCE = { ["skynet.start"] = true, ["skynet.init"] = true }
local AGENT_START <const>, AGENT_STATE <const> = "agent_manager.agent.start", "agent_manager.agent.state"

---@class hotfix.Place
---@field id string
---@field parent? hotfix.Place
---@field key? any in its parent
---@field children hotfix.Place[]
---@field kind? "pure"|"function"|"table"|"state"|"call" of its value. Nil if the file only refers to it
---@field value hotfix.Node
---@field result integer which of the expression's results is the value
---@field text string what must stay the same for the value to stay the same
---@field token integer
---@field is_inline? boolean it is in its parent's constructor
---@field is_assigned? boolean something besides its definition assigns to it
---@field is_open? boolean something assigns to its fields through computed keys
---@field has_escaped? boolean a table in this variable is used as a whole, so others may have it

---@class hotfix.Outline
---@field tree hotfix.Tree
---@field places table<string, hotfix.Place>
---@field definitions hotfix.Place[] in the order of the source
---@field effects hotfix.Node[]
---@field is_start_up table<hotfix.Function, true>
---@field calls_by_body? table<hotfix.Function, hotfix.Node[]> see callers.lua
---@field namesakes table<string, hotfix.Variable[]> the variables of start-up, by key without its number

---@param outline hotfix.Outline
---@param id string
---@param parent? hotfix.Place
---@param key? any
---@return hotfix.Place
local function place_at(outline, id, parent, key)
	if not outline.places[id] then
		---@diagnostic disable-next-line: missing-fields
		outline.places[id] = { id = id, parent = parent, key = key, children = {} }
		table.insert(parent and parent.children or {}, outline.places[id])
	end
	return outline.places[id]
end

---@param outline hotfix.Outline
---@param node hotfix.Node
---@return hotfix.Place?
local function place_of(outline, node)
	local id = expressions.place_id(node)
	return id and place_at(outline, id, node.object and place_of(outline, node.object), node.object and node.key.value)
end

---@param node hotfix.Node
---@return boolean
local function has_fixed_keys(node)
	for _, field in ipairs(node) do
		local is_multiple = field == node[#node] and (field[1].kind == "vararg" or field[1].kind == "call")
		if field.key.value == nil or field.is_positional and is_multiple and not expressions.is_pure(field) then
			return false
		end
	end
	return node.kind == "table"
end

---@param outline hotfix.Outline
---@param place hotfix.Place
---@param value hotfix.Node
---@param token integer
---@param result? integer
local function define(outline, place, value, token, result)
	local tree, callee = outline.tree, expressions.callee(value)
	local fields = (callee == "setmetatable" or callee == AGENT_STATE) and value[1] or value
	place.value, place.token, place.result = value, token, result or 1
	place.text = expressions.skeleton(tree, value) .. (result or "")
	outline.definitions[#outline.definitions + 1] = place
	if fields.kind ~= "table" or result or not has_fixed_keys(fields) then
		place.kind = value.kind == "function" and "function" or expressions.is_pure(value) and "pure" or "call"
		return
	end
	place.kind = callee == AGENT_STATE and "state" or "table"
	place.text = callee and value[2] and expressions.skeleton(tree, value[2]) or ""
	local winners = {} -- of a key that is given twice, Lua keeps the last value, or the one without a written key
	for _, field in ipairs(fields) do
		local rival = winners[field.key.value]
		winners[field.key.value] = rival and rival.is_positional and rival or field
	end
	for _, field in ipairs(fields) do
		local child = place_at(outline, expressions.field_id(place.id, field.key.value), place, field.key.value)
		if not child.kind and winners[field.key.value] == field then
			child.is_inline = true
			define(outline, child, field[1], field.first)
		end
	end
end

---`X = X or VALUE` defines X as VALUE.
---@param tree hotfix.Tree
---@param value hotfix.Node
---@param id string
---@return hotfix.Node
local function without_default_idiom(tree, value, id)
	local is_idiom = value.kind == "operation" and #value == 2 and tree.texts[value[2].first - 1] == "or"
	return is_idiom and expressions.place_id(value[1]) == id and value[2] or value
end

---@param outline hotfix.Outline
---@param statement hotfix.Node
---@param is_main boolean
---@return boolean is_definition
local function define_targets(outline, statement, is_main)
	for index, target in ipairs(statement.targets) do
		local place, value = place_of(outline, target), statement[index]
		local is_allowed = is_main or statement.is_local or target.kind == "index" and function_of(outline, value)
		if not place or place.kind or not is_allowed then
			return false
		end
		-- As in `package.path = package.path .. more`, which must run only once.
		local source = value and not statement.is_local and without_default_idiom(outline.tree, value, place.id)
		for _, read in ipairs(source and expressions.reads(outline.tree, source) or {}) do
			if read.id == place.id then
				return false
			end
		end
	end
	local last = statement[#statement]
	for index, target in ipairs(statement.targets) do
		local place = assert(place_of(outline, target))
		if statement[index] then
			define(outline, place, without_default_idiom(outline.tree, statement[index], place.id), target.first)
		elseif last and (last.kind == "call" or last.kind == "vararg") then
			define(outline, place, last, target.first, index - #statement + 1)
		end
		target.is_definition = true
	end
	return true
end

---@param outline hotfix.Outline
---@param statement hotfix.Node
---@param is_main boolean
local function read_statement(outline, statement, is_main)
	if statement.kind == "assign" and define_targets(outline, statement, is_main) then
		return
	elseif statement.kind == "return" and statement[1] and is_main then
		define(outline, place_at(outline, "return"), statement[1], statement.first)
	elseif expressions.callee(statement) == AGENT_START and statement[1] then
		define(outline, place_at(outline, "agent.start"), statement[1], statement.first)
	elseif statement.kind ~= "return" or statement[1] then
		outline.effects[#outline.effects + 1] = statement
	end
end

---@param tree hotfix.Tree
---@return hotfix.Function[]
local function start_up_functions(tree)
	local functions = { tree.functions[0] }
	for _, statement in ipairs(tree.functions[0].statements) do
		functions[#functions + 1] = RUN_ONCE[expressions.callee(statement)] and statement[1] and statement[1].body
			or nil
	end
	return functions
end

---Gives a key to each variable that start-up declares only once. A key is the same in each version of the file.
---@param outline hotfix.Outline
---@param functions hotfix.Function[]
local function name_variables(outline, functions)
	local prefixes = {}
	for _, body in ipairs(functions) do
		prefixes[body] = body.parent and body.label .. " " or ""
	end
	for _, variable in ipairs(outline.tree.variables) do
		if prefixes[variable.owner] and not variable.is_in_loop then
			local name = prefixes[variable.owner] .. variable.name
			local namesakes = outline.namesakes[name] or {}
			outline.namesakes[name], namesakes[#namesakes + 1] = namesakes, variable
			variable.key = #namesakes == 1 and name or ("%s#%d"):format(name, #namesakes)
			place_at(outline, variable.key).token = variable.token
		end
	end
end

---@param outline hotfix.Outline
---@param node hotfix.Node a table whose fields may change
local function open(outline, node)
	while node.kind == "index" and not expressions.place_id(node) do
		node = node.object
	end
	local place = place_of(outline, node)
	if place then
		place.is_open = true
	end
end

local WRITERS = { ["table.insert"] = true, ["table.remove"] = true, ["table.sort"] = true, rawset = true }

---@param outline hotfix.Outline
local function find_assignments(outline)
	local through_self = {}
	for _, target in ipairs(outline.tree.assignments) do
		local place = not target.is_definition and place_of(outline, target)
		if place then
			place.is_assigned = true
		elseif place == nil and target.kind == "index" then
			open(outline, target.object)
			local variable = target.object.variable
			local class = variable and variable.name == "self" and variable.owner.label:match "^(.*)%."
			through_self[#through_self + 1] = class and ("%s.%s"):format(class, target.key.value) or nil
		end
	end
	for _, id in ipairs(through_self) do
		local place = outline.places[id] or outline.places["_ENV." .. id] or {}
		place.is_assigned = true
	end
	for _, call in ipairs(outline.tree.calls) do
		if WRITERS[expressions.callee(call)] and call[1] then
			open(outline, call[1])
		end
	end
	for _, place in ipairs(outline.definitions) do
		local parent = place.parent
		local is_inherited = parent and parent.id ~= "_ENV" and (parent.is_assigned or parent.is_open)
		place.is_assigned = place.is_assigned or is_inherited and place.kind ~= "function"
	end
end

---@param outline hotfix.Outline
local function find_escapes(outline)
	local texts = outline.tree.texts
	for token, use in pairs(outline.tree.names) do
		local place = use.kind == "name" and outline.places[use.variable.key] or nil
		local used, last = place, token
		while used and texts[last + 1] == "." do
			used, last = outline.places[("%s.%s"):format(used.id, texts[last + 2])], last + 2
		end
		if place and used and used.kind == "table" and texts[last + 1] ~= "=" and texts[token - 1] ~= "#" then
			place.has_escaped = true
		end
	end
end

---A value that is computed from a changing variable cannot be computed again.
---@param outline hotfix.Outline
local function find_snapshots(outline)
	for _, place in ipairs(outline.definitions) do
		for _, read in ipairs(place.kind == "pure" and expressions.reads(outline.tree, place.value) or {}) do
			local source = outline.places[read.id]
			if source and (source.is_assigned or read.is_indexed and source.is_open) then
				place.kind = "call"
			end
		end
	end
end

---@param source string that compiles, with "\n" for each line end
---@return hotfix.Outline
return function(source)
	local outline = { tree = parse(source), places = {}, definitions = {}, effects = {}, namesakes = {} }
	local functions = start_up_functions(outline.tree)
	name_variables(outline, functions)
	outline.is_start_up = {}
	for _, body in ipairs(functions) do
		outline.is_start_up[body] = true
		for _, statement in ipairs(body.statements) do
			read_statement(outline, statement, not body.parent)
		end
	end
	find_assignments(outline)
	find_escapes(outline)
	find_snapshots(outline)
	return outline
end
