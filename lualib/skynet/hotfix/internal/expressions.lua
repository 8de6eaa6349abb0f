-- Questions about the expressions of a parsed file: what they read, whether they have effects, and their text.
local expressions = {}

-- Functions whose result depends only on their arguments, or on settings that never change.
local PURE = {}
for name in
	([[assert require tonumber tostring type select rawlen table.concat table.unpack os.getenv skynet.getenv
	skynet.self]]):gmatch "%S+"
do
	PURE[name] = true
end
local PURE_LIBRARIES = { math = true, string = true, utf8 = true }

---The full name of what an expression means, through local aliases and `require`: "skynet.start", or "print".
---@param node? hotfix.Node
---@return string?
function expressions.full_name(node)
	if not node then
		return nil
	elseif node.kind == "name" then
		local variable = node.variable
		return variable.name == "_ENV" and ""
			or expressions.full_name(not variable.is_assigned and variable.value or nil)
	elseif node.kind == "index" and type(node.key.value) == "string" then
		local object = expressions.full_name(node.object)
		return object and (object == "" and "" or object .. ".") .. node.key.value
	elseif node.kind == "call" and expressions.full_name(node.object) == "require" then
		return node[1] and type(node[1].value) == "string" and node[1].value or nil
	end
	return nil
end

---@param node hotfix.Node
---@return string? name the full name of the function that it calls
function expressions.callee(node)
	return node.kind == "call" and not node.method and expressions.full_name(node.object) or nil
end

---Whether the expression only computes a value: it makes no table or function, and calls nothing with effects.
---@param node hotfix.Node
---@return boolean
function expressions.is_pure(node)
	if node.kind == "index" then
		return expressions.is_pure(node.object) and expressions.is_pure(node.key)
	elseif node.kind == "call" then
		local name = node.method and "string." .. node.method or expressions.callee(node) or ""
		local library, member = name:match "^(%w+)%.(%w+)$"
		local is_known = PURE[name] or PURE_LIBRARIES[library] and _G[library][member] and not member:find "^random"
		if not is_known or member == "gmatch" or not expressions.is_pure(node.object) then
			return false
		end
	elseif node.kind ~= "operation" then
		return node.kind == "literal" or node.kind == "name"
	end
	for _, part in ipairs(node) do
		if not expressions.is_pure(part) then
			return false
		end
	end
	return true
end

---Whether the expression is a table constructor that calls nothing with effects.
---@param node hotfix.Node
---@return boolean
function expressions.is_plain_table(node)
	for _, field in ipairs(node.kind == "table" and node or {}) do
		local value = field[1]
		local is_plain = value.kind == "function" or expressions.is_pure(value) or expressions.is_plain_table(value)
		if not is_plain or field.key.value == nil and not expressions.is_pure(field.key) then
			return false
		end
	end
	return node.kind == "table"
end

---@param statement hotfix.Node
---@return boolean whether it does no more than log or check
function expressions.only_reports(statement)
	local name = expressions.callee(statement) or ""
	return name == "print"
		or name == "skynet.error"
		or name:find "^skynet%.log%." ~= nil
		or expressions.is_pure(statement)
end

---@param tree hotfix.Tree
---@param node hotfix.Node
---@param token? integer that counts as its first
---@return string? mark
function expressions.mark(tree, node, token)
	return tree.marks[tree.lines[token or node.first]] or tree.marks[tree.lines[node.last]]
end

---The id of a place is the key of its variable, followed by the keys that lead to it.
---@param parent string an id
---@param key any
---@return string
function expressions.field_id(parent, key)
	return (type(key) == "string" and key:find "^[%a_][%w_]*$" and "%s.%s" or "%s[%q]"):format(parent, key)
end

---@param node hotfix.Node
---@return string? id of the place that the expression names
function expressions.place_id(node)
	if node.kind == "name" then
		return node.variable.key
	end
	local parent = node.kind == "index" and node.key.value ~= nil and expressions.place_id(node.object)
	return parent and expressions.field_id(parent, node.key.value) or nil
end

---Calls `visit` for each token of a node. A function in it counts as one token.
---@param tree hotfix.Tree
---@param node hotfix.Node
---@param visit fun(token: integer, body?: hotfix.Function)
function expressions.each_token(tree, node, visit)
	local token = node.first
	while token <= node.last do
		local body = tree.bodies[token]
		visit(token, body)
		token = body and body.last + 1 or token + 1
	end
end

---Its text without the bodies of its functions.
---@param tree hotfix.Tree
---@param node hotfix.Node
---@return string
function expressions.skeleton(tree, node)
	local texts = {}
	expressions.each_token(tree, node, function(token, body)
		local text = body and "function" or tree.texts[token]
		texts[#texts + 1] = not (text == "," and tree.texts[token + 1] == "}") and text or nil
	end)
	return table.concat(texts, " ")
end

---@class hotfix.Read
---@field id string of the place, as far as it is written with names
---@field variable hotfix.Variable
---@field name string its last part
---@field is_indexed boolean whether a computed key follows

---What a node reads when it is evaluated. Its functions are not called then.
---@param tree hotfix.Tree
---@param node hotfix.Node
---@return hotfix.Read[]
function expressions.reads(tree, node)
	local reads = {}
	expressions.each_token(tree, node, function(token)
		local use = tree.names[token]
		local id = use and expressions.place_id(use)
		if id then
			while tree.texts[token + 1] == "." do
				token = token + 2
				id = id .. "." .. tree.texts[token]
			end
			local variable, is_indexed = (use.object or use).variable, tree.texts[token + 1] == "["
			reads[#reads + 1] = { id = id, variable = variable, name = tree.texts[token], is_indexed = is_indexed }
		end
	end)
	return reads
end

---Source that evaluates a node in a live service, where `__V` has the file's variables, `__R` is `require`, and
---`__F(number, scope)` gives a function. `scope` captures the local variables of the node that the function uses.
---@param tree hotfix.Tree
---@param node hotfix.Node
---@param numbers? table<integer, integer> to translate the numbers of functions
---@return string? code unless the node needs what a live service no longer has
function expressions.code(tree, node, numbers)
	local texts, is_possible = {}, true
	local function is_inside(variable)
		return variable.token >= node.first and not node.is_local
	end
	expressions.each_token(tree, node, function(token, body)
		local text, use = tree.texts[token], tree.names[token]
		local variable = use and (use.object or use).variable
		if body then
			local number, inner = not numbers and body.number or numbers and numbers[body.number], {}
			for name, captured in pairs(body.captures) do
				inner[#inner + 1] = is_inside(captured) and name or nil
			end
			text = ("__F(%d, function() return %s end)"):format(number or 0, table.concat(inner, ", "))
			is_possible = is_possible and number ~= nil
		elseif variable and not is_inside(variable) then
			text = ("__V[%q]"):format(variable.key) .. (use.object and "." .. text or "")
			text = expressions.full_name(use) == "require" and "__R" or text
			is_possible = is_possible and variable.key ~= nil
		end
		is_possible = is_possible and text ~= "..."
		texts[#texts + 1] = text
	end)
	return is_possible and table.concat(texts, " ") or nil
end

return expressions
