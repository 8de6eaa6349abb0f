-- Parses Lua source as far as a hot fix needs: its functions, which variable each name means, its assignments, and the
-- outermost statements of each function. Operators have no precedence here, because this tree is never evaluated.
--
-- Functions are numbered in the order in which they begin, as the compiled code numbers them.
local lex = require "skynet.hotfix.internal.lexer"

---@class hotfix.Variable
---@field name string
---@field owner hotfix.Function
---@field token integer where it is declared
---@field is_in_loop boolean
---@field value? hotfix.Node its initial value
---@field is_assigned? boolean after its declaration
---@field key? string see outline.lua

---@class hotfix.Function
---@field number integer
---@field parent? hotfix.Function
---@field children hotfix.Function[]
---@field captures table<string, hotfix.Variable> its upvalues
---@field first integer a token
---@field last integer
---@field statements hotfix.Node[] those that are in no loop and no `if`
---@field all_statements hotfix.Node[] also those inside others
---@field returns integer how many `return` statements it has
---@field label string what the source calls it, or passes it to. Not always unique

---An expression, or a statement.
---@class hotfix.Node
---@field kind "literal"|"vararg"|"function"|"table"|"name"|"index"|"call"|"operation"|"assign"|"return"|"other"
---@field first integer a token
---@field last integer
---@field value? any of a literal
---@field body hotfix.Function of a function
---@field variable hotfix.Variable of a name
---@field object hotfix.Node what is indexed or called
---@field key hotfix.Node of an index, and of a table's field
---@field method? string
---@field targets hotfix.Node[] of an assignment
---@field is_local? boolean the assignment declares its targets
---@field is_positional? boolean a table's field has no key in the source
---@field is_definition? boolean see outline.lua: this target is defined, and not merely assigned
---@field owner hotfix.Function of a call
---@field block { is_top: boolean } of a statement
---@field returns_before integer of a statement: how many of its function's `return` statements come before it
---@field [integer] hotfix.Node arguments, operands, a table's fields, or the values assigned or returned

---@class hotfix.Tree: hotfix.Tokens
---@field functions table<integer, hotfix.Function>
---@field variables hotfix.Variable[]
---@field names table<integer, hotfix.Node> by token: each use of a variable. A global is an index of _ENV
---@field bodies table<integer, hotfix.Function> by first token
---@field assignments hotfix.Node[] the targets of all assignments
---@field calls hotfix.Node[]

local function set_of(words)
	local set = {}
	for word in words:gmatch "%S+" do
		set[word] = true
	end
	return set
end

local UNARY, BLOCK_ENDS = set_of "not - # ~", set_of "end else elseif until"
local BINARY = set_of "+ - * / // % ^ .. == ~= < <= > >= and or & | ~ << >>"
local WORDS = { ["true"] = true, ["false"] = false }

-- The state of the parse in progress, which never yields.
---@type hotfix.Tree, integer, hotfix.Function
local tree, at, current
---@type { names: table<string, hotfix.Variable>, outer: table?, is_in_loop: boolean, is_top: boolean }
local scope

local expression, block

local function take()
	at = at + 1
	return tree.texts[at - 1]
end

local function accept(symbol)
	return tree.texts[at] == symbol and take()
end

local function finish(node)
	node.last = at - 1
	return node
end

local function literal(value)
	return { kind = "literal", value = value, first = at - 1, last = at - 1 }
end

local function open_scope(is_loop, is_top)
	scope = { names = {}, outer = scope, is_in_loop = is_loop or scope.is_in_loop, is_top = is_top or false }
end

local function close_scope()
	scope = scope.outer
end

---@return hotfix.Variable
local function new_variable(name)
	local variable = { name = name, owner = current, token = at - 1, is_in_loop = scope.is_in_loop }
	tree.variables[#tree.variables + 1] = variable
	return variable
end

local function declare(name)
	scope.names[name] = new_variable(name)
	return scope.names[name]
end

---@return hotfix.Variable?
local function resolve(name)
	local searched = scope
	while searched and not searched.names[name] do
		searched = searched.outer
	end
	local variable, user = searched and searched.names[name], current
	while variable and user ~= variable.owner do
		user.captures[name], user = variable, user.parent
	end
	return variable
end

local function name_node()
	local name = take()
	local variable = resolve(name)
	local node = finish { kind = "name", first = at - 1, variable = variable or resolve "_ENV" }
	if not variable then
		node = finish { kind = "index", first = at - 1, object = node, key = literal(name) }
	end
	tree.names[at - 1] = node
	return node
end

local function text_of(node)
	return table.concat(tree.texts, "", node.first, node.last)
end

---Labels the functions in an expression by the way to them.
local function label(node, prefix)
	if node.kind == "function" then
		node.body.label = prefix
	elseif node.kind == "call" then
		label(node.object, prefix)
		local callee = node.object.kind ~= "operation" and node.object.kind ~= "call" and text_of(node.object) or ""
		prefix = (prefix == "" and "" or prefix .. " = ") .. callee .. (node.method and ":" .. node.method or "")
		for _, argument in ipairs(node) do
			prefix = type(argument.value) == "string" and prefix .. " " .. text_of(argument) or prefix
		end
	elseif node.kind == "index" then
		label(node.object, prefix)
	end
	for _, part in ipairs(node) do
		local key = node.kind == "table" and not part.is_positional and part.key.value
		label(part, key and ("%s.%s"):format(prefix, key) or prefix)
	end
end

local function function_body(first, is_method)
	local body =
		{ number = #tree.functions + 1, parent = current, children = {}, captures = {}, first = first, label = "" }
	body.statements, body.all_statements, body.returns = {}, {}, 0
	tree.functions[body.number], tree.bodies[first], current.children[#current.children + 1] = body, body, body
	current = body
	open_scope(false, true)
	scope.is_in_loop = false
	if is_method then
		declare "self"
	end
	take()
	while not accept ")" do
		if tree.kinds[at] == "name" then
			declare(take())
		else
			take()
		end
	end
	block()
	take()
	close_scope()
	current = body.parent
	return finish { kind = "function", first = first, body = finish(body) }
end

local function expression_list(list)
	repeat
		list[#list + 1] = expression()
	until not accept ","
	return list
end

local function constructor()
	local node, position = { kind = "table", first = at }, 0
	take()
	while not accept "}" do
		local key
		if accept "[" then
			key = expression()
			label(key, "")
			at = at + 2
		elseif tree.kinds[at] == "name" and tree.texts[at + 1] == "=" then
			key = literal(take())
			take()
		end
		position = key and position or position + 1
		-- The field is a node of its own, because an index already has a key.
		local value = expression()
		node[#node + 1] = finish {
			kind = "operation",
			first = value.first,
			key = key or literal(position),
			is_positional = not key,
			value,
		}
		local _ = accept "," or accept ";"
	end
	return finish(node)
end

local function string_node()
	local text = take()
	return literal(text:find("\\", 1, true) and assert(load("return " .. text))() or text:sub(2, -2))
end

local function call(object, method)
	local node = { kind = "call", first = object.first, object = object, method = method, owner = current }
	if tree.kinds[at] == "string" then
		node[1] = string_node()
	elseif tree.texts[at] == "{" then
		node[1] = constructor()
	elseif take() and not accept ")" then
		expression_list(node)
		take()
	end
	tree.calls[#tree.calls + 1] = node
	return finish(node)
end

local function field(object)
	return finish { kind = "index", first = object.first, object = object, key = literal(take()) }
end

local function suffixed()
	local node
	if accept "(" then
		node = { kind = "operation", first = at - 1, expression() }
		take()
		finish(node)
	else
		node = name_node()
	end
	while true do
		if accept "." then
			node = field(node)
		elseif accept "[" then
			node = { kind = "index", first = node.first, object = node, key = expression() }
			take()
			finish(node)
		elseif accept ":" then
			node = call(node, take())
		elseif tree.kinds[at] == "string" or tree.texts[at] == "(" or tree.texts[at] == "{" then
			node = call(node)
		else
			return node
		end
	end
end

local function operand()
	local kind, text = tree.kinds[at], tree.texts[at]
	if kind == "string" then
		return string_node()
	elseif kind == "number" then
		return literal(tonumber(take()))
	elseif text == "nil" or WORDS[text] ~= nil then
		return literal(WORDS[take()])
	elseif accept "..." then
		return finish { kind = "vararg", first = at - 1 }
	elseif accept "function" then
		return function_body(at - 1)
	end
	return text == "{" and constructor() or suffixed()
end

function expression()
	local node = { kind = "operation", first = at }
	repeat
		while UNARY[tree.texts[at]] do
			take()
		end
		node[#node + 1] = operand()
	until not (BINARY[tree.texts[at]] and take())
	if #node == 1 and node[1].first == node.first then
		return node[1]
	elseif #node == 1 and at == node.first + 2 and tree.texts[node.first] == "-" and math.type(node[1].value) then
		return finish { kind = "literal", first = node.first, value = -node[1].value }
	end
	return finish(node)
end

local function condition()
	label(expression(), "")
end

local function scoped_block(is_loop, is_top)
	open_scope(is_loop, is_top)
	block()
	close_scope()
end

-- By their first word. Each returns a node if it has more to say than "other".
local statements = {}

statements["if"] = function()
	repeat
		condition()
		take()
		scoped_block()
	until not accept "elseif"
	if accept "else" then
		scoped_block()
	end
	take()
end

statements["while"] = function()
	condition()
	take()
	scoped_block(true)
	take()
end

statements["repeat"] = function()
	open_scope(true)
	block()
	take()
	condition()
	close_scope()
end

statements["for"] = function()
	local names = {}
	repeat
		names[#names + 1] = take()
	until take() ~= ","
	repeat
		condition()
	until take() == "do"
	open_scope(true)
	for _, name in ipairs(names) do
		declare(name)
	end
	scoped_block()
	close_scope()
	take()
end

statements["function"] = function()
	local target = name_node()
	while accept "." or accept ":" do
		target = field(target)
	end
	return { kind = "assign", targets = { target }, function_body(at, tree.texts[at - 2] == ":") }
end

statements["local"] = function()
	local node, is_function = { kind = "assign", is_local = true, targets = {} }, accept "function"
	repeat
		local variable = new_variable(take())
		node.targets[#node.targets + 1] = finish { kind = "name", first = at - 1, variable = variable }
		at = accept "<" and at + 2 or at
	until not accept ","
	if is_function then
		scope.names[tree.texts[at - 1]] = node.targets[1].variable
		node[1] = function_body(at)
	elseif accept "=" then
		expression_list(node)
	end
	for index, target in ipairs(node.targets) do
		scope.names[target.variable.name], target.variable.value = target.variable, node[index]
	end
	return node
end

statements["return"] = function()
	local is_bare = BLOCK_ENDS[tree.texts[at]] or tree.kinds[at] == "end" or tree.texts[at] == ";"
	return is_bare and { kind = "return" } or expression_list { kind = "return" }
end

statements["goto"] = function()
	take()
end

statements["::"] = function()
	at = at + 2
end

statements["break"] = function() end

local function call_or_assignment()
	local node = suffixed()
	if node.kind == "call" then
		return node
	end
	node = { kind = "assign", targets = { node } }
	while take() == "," do
		node.targets[#node.targets + 1] = suffixed()
	end
	return expression_list(node)
end

local function statement()
	local first, parse, returns = at, statements[tree.texts[at]], current.returns
	local node = (parse and take() and parse or call_or_assignment)() or { kind = "other" }
	node.first, node.block, node.returns_before = first, scope, returns
	current.all_statements[#current.all_statements + 1] = node
	current.returns = current.returns + (node.kind == "return" and 1 or 0)
	finish(node)
	if node.kind == "call" then
		label(node, "")
	else
		for index, value in ipairs(node) do
			label(value, node.targets and text_of(node.targets[index] or value):gsub(":", ".") or "return")
		end
	end
	for _, target in ipairs(node.kind == "assign" and not node.is_local and node.targets or {}) do
		if target.kind == "name" then
			target.variable.is_assigned = true
		end
		tree.assignments[#tree.assignments + 1] = target
	end
	current.statements[#current.statements + 1] = scope.is_top and node or nil
end

function block()
	while not BLOCK_ENDS[tree.texts[at]] and tree.kinds[at] ~= "end" do
		if accept "do" then
			scoped_block(false, scope.is_top)
			take()
		elseif not accept ";" then
			statement()
		end
	end
end

---@param source string that compiles, with "\n" for each line end
---@return hotfix.Tree
return function(source)
	local parsed = lex(source) --[[@as hotfix.Tree]]
	current = {
		number = 0,
		children = {},
		captures = {},
		statements = {},
		all_statements = {},
		returns = 0,
		first = 1,
		last = #parsed.kinds,
		label = "",
	}
	parsed.functions, parsed.variables, parsed.names = { [0] = current }, {}, {}
	parsed.bodies, parsed.assignments, parsed.calls = {}, {}, {}
	tree, at, scope = parsed, 1, { names = {}, is_in_loop = false, is_top = true }
	current.captures._ENV = declare "_ENV"
	block()
	tree, current = nil, nil ---@diagnostic disable-line: cast-local-type
	return parsed
end
