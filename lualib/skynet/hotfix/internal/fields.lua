-- Lists the fields that one function gives to tables when it runs, as `install(commands)` or a constructor does.
--
-- A table is known by a name from the source: the expression before the key, or the way to its constructor.
local expressions = require "skynet.hotfix.internal.expressions"

-- The methods by which class libraries fill a new object.
local CONSTRUCTORS = { new = true, ctor = true, init = true, initialize = true, __init = true, constructor = true }

---@class hotfix.Field
---@field table string
---@field key any
---@field value hotfix.Node
---@field statement hotfix.Node
---@field span hotfix.Node the tokens that set it
---@field object? hotfix.Node its table, unless it is in a constructor
---@field body? hotfix.Function that the value is, or names
---@field has_function boolean the value is a function, or is made from one

---@class hotfix.Class
---@field place hotfix.Place
---@field statement? hotfix.Node that sets the metatable

---@class hotfix.Fields
---@field [integer] hotfix.Field
---@field tables table<string, table<any, hotfix.Field>>
---@field keys table<any, true> of all its tables
---@field classes table<string, hotfix.Class> by table
---@field is_returned table<string, true> by table

local fields = {}

---@param outline hotfix.Outline
---@param node? hotfix.Node
---@param depth? integer
---@return hotfix.Function? body that the expression is or names
function fields.function_of(outline, node, depth)
	if not node or depth == 8 then -- names may refer to each other
		return nil
	elseif node.kind == "function" then
		return node.body
	end
	local place, value = outline.places[expressions.place_id(node)], nil
	if place then
		value = (place.kind == "function" or place.kind == "pure") and place.value or nil
	elseif node.kind == "name" then
		value = not node.variable.is_assigned and node.variable.value or nil
	elseif node.kind == "operation" and not node[2] and outline.tree.texts[node.first] == "(" then
		value = node[1]
	end
	return fields.function_of(outline, value, (depth or 0) + 1)
end

---@param outline hotfix.Outline
---@param body hotfix.Function
---@return hotfix.Place? class of which it is a method
function fields.class_of(outline, body)
	local name = body.label:match "^(.*)%."
	return name and (outline.places[name] or outline.places["_ENV." .. name])
end

---@param outline hotfix.Outline
---@param body hotfix.Function
---@param metatable hotfix.Node
---@return hotfix.Place? class unless the metatable has no methods, as for a weak table
local function class_in(outline, body, metatable)
	for _, field in ipairs(metatable.kind == "table" and metatable or {}) do
		metatable = field.key.value == "__index" and field[1] or metatable
	end
	local is_self = metatable.kind == "name" and metatable.variable.name == "self"
	local place = is_self and fields.class_of(outline, body) or outline.places[expressions.place_id(metatable)]
	for _, child in ipairs(place and place.children or {}) do
		if child.key == "__index" or child.kind == "function" then
			return place
		end
	end
	return nil
end

---@param tree hotfix.Tree
---@param node hotfix.Node
---@return boolean
local function has_function(tree, node)
	local is_found = false
	expressions.each_token(tree, node, function(_, body)
		is_found = is_found or body ~= nil
	end)
	return is_found
end

---@param outline hotfix.Outline
---@param body hotfix.Function
---@return hotfix.Fields
function fields.of(outline, body)
	local tree, found = outline.tree, { tables = {}, keys = {}, classes = {}, is_returned = {} }

	local function add(field)
		field.body = fields.function_of(outline, field.value)
		field.has_function = field.body ~= nil or has_function(tree, field.value)
		found.tables[field.table] = found.tables[field.table] or {}
		if not found.tables[field.table][field.key] then
			found[#found + 1], found.tables[field.table][field.key], found.keys[field.key] = field, field, true
		end
	end

	---@return string name of the table that the expression gives
	local function walk(node, name, statement)
		if expressions.callee(node) == "setmetatable" and node[2] then
			name = walk(node[1], name, statement)
			local place = class_in(outline, body, node[2])
			found.classes[name] = place and { place = place, statement = statement }
			return name
		end
		for _, part in ipairs(node) do
			local key = node.kind == "table" and not part.is_positional and part.key.value
			if key then
				local span = { first = part.key.first, last = part.last }
				add { table = name, key = key, value = part[1], statement = statement, span = span }
			end
			local is_inside = node.kind == "table" or node.kind == "call"
			walk(part, is_inside and ("%s.%s"):format(name, key or "?") or name, statement)
		end
		return node.kind == "name" and node.variable.name or name
	end

	for _, statement in ipairs(body.all_statements) do
		if statement.kind == "call" then
			walk(statement, expressions.skeleton(tree, statement.object), statement)
		end
		for index, value in ipairs(statement.kind ~= "call" and statement or {}) do
			local target = statement.targets and statement.targets[index]
			if target and target.kind == "index" and target.key.value ~= nil then
				local object, key = target.object, target.key.value
				local name = object.kind == "name" and object.variable.name
					or table.concat(tree.texts, "", object.first, object.last)
				local span = statement.targets[2] and value or statement
				add { table = name, key = key, value = value, statement = statement, span = span, object = object }
			end
			local name =
				walk(value, target and table.concat(tree.texts, "", target.first, target.last) or "return", statement)
			found.is_returned[name] = found.is_returned[name] or statement.kind == "return" or nil
		end
	end
	local class = CONSTRUCTORS[body.label:match "[%w_]*$"] and fields.class_of(outline, body)
	found.classes.self = found.classes.self or class and { place = class } or nil
	return found
end

return fields
