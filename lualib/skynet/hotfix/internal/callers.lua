-- Finds the calls at start-up that lead to a function, also from other files. It goes backwards from the function,
-- along the calls that the source shows.
local expressions = require "skynet.hotfix.internal.expressions"
local fields = require "skynet.hotfix.internal.fields"

local RUN_NOW = { pcall = true, xpcall = true, ["skynet.start"] = true, ["skynet.init"] = true }
local RUN_SOON = { ["skynet.fork"] = true }
local HOOKS = { ["agent.start.on_load"] = true, ["_ENV.init"] = true }

---@class hotfix.Text
---@field outline hotfix.Outline
---@field filename string
---@field modules table<string, any> by the names under which the file has been required

---A call that start-up makes.
---@class hotfix.Root
---@field text hotfix.Text
---@field call? hotfix.Node none for a hook that the runtime calls
---@field statement? hotfix.Node that has the call
---@field is_certain boolean no condition lies between start-up and the function
---@field key? string the name by which another file reaches the function

local callers = {}

---@param outline hotfix.Outline
---@param call hotfix.Node
---@return hotfix.Function? body of this file that the call runs
---@return hotfix.Node? name of that function in the call
local function callee_of(outline, call)
	if call.method then
		local is_self = call.object.kind == "name" and call.object.variable.name == "self"
		local id = is_self and (fields.class_of(outline, call.owner) or {}).id or expressions.place_id(call.object)
		return fields.function_of(outline, (outline.places[("%s.%s"):format(id, call.method)] or {}).value)
	end
	local name = expressions.callee(call)
	local node = (RUN_NOW[name] or RUN_SOON[name]) and call[1] or call.object
	return fields.function_of(outline, node), node
end

---@param outline hotfix.Outline
---@param body hotfix.Function
---@return hotfix.Node[] calls
local function calls_of(outline, body)
	local by_body = outline.calls_by_body or {}
	for _, call in ipairs(outline.calls_by_body and {} or outline.tree.calls) do
		local callee = callee_of(outline, call)
		if callee then
			by_body[callee] = by_body[callee] or {}
			table.insert(by_body[callee], call)
		end
	end
	outline.calls_by_body = by_body
	return by_body[body] or {}
end

---@param call hotfix.Node
---@return hotfix.Node statement the outermost one of its function
local function statement_of(call)
	for _, statement in ipairs(call.owner.statements) do
		if statement.last >= call.last then
			return statement
		end
	end
	return call
end

---@param call hotfix.Node in another file
---@param text hotfix.Text
---@param place hotfix.Place
---@return boolean
local function may_call(call, text, place)
	local name = expressions.full_name(call.object)
	if place.id == "return" then
		return not call.method and text.modules[name] ~= nil
	elseif (call.method or call.object.key and call.object.key.value) ~= place.key then
		return false
	end
	-- The module may have no name in the source, as in `require(name).install(commands)`.
	local module = call.method and name or name and name:match "^(.*)%."
	return module and text.modules[module] ~= nil or not name and not call.method or name == place.key
end

---@param text hotfix.Text
---@param body hotfix.Function
---@param texts_with fun(word: string): hotfix.Text[]
---@return hotfix.Root[]
function callers.roots(text, body, texts_with)
	local roots, is_seen = {}, {}
	local function visit(file, callee, is_certain, key)
		local function follow(caller, call, through)
			local statement = statement_of(call)
			local is_sure = is_certain and statement.kind ~= "other" and statement.returns_before == 0
			if caller.outline.is_start_up[call.owner] then
				roots[#roots + 1] =
					{ text = caller, call = call, statement = statement, is_certain = is_sure, key = through }
			elseif not is_seen[call.owner] then
				visit(caller, call.owner, is_sure, through)
			end
		end
		is_seen[callee] = true
		for _, call in ipairs(calls_of(file.outline, callee)) do
			follow(file, call, key)
		end
		for _, place in ipairs(file.outline.definitions) do
			local word = place.id == "return" and next(file.modules) or place.key
			if type(word) == "string" and fields.function_of(file.outline, place.value) == callee then
				roots[#roots + 1] = HOOKS[place.id] and { text = file, is_certain = is_certain } or nil
				for _, other in ipairs(next(file.modules) and texts_with(word) or {}) do
					for _, call in ipairs(other.filename ~= file.filename and other.outline.tree.calls or {}) do
						if may_call(call, file, place) then
							follow(other, call, word)
						end
					end
				end
			end
		end
	end
	visit(text, body, true, nil)
	return roots
end

---@param outline hotfix.Outline
---@param body hotfix.Function
---@param is_seen? table<hotfix.Function, true>
---@return boolean whether nothing but start-up can call it
function callers.is_only_for_start_up(outline, body, is_seen)
	is_seen = is_seen or {}
	if outline.is_start_up[body] or is_seen[body] then
		return true
	end
	is_seen[body] = true
	local is_called, variable = {}, nil
	for _, call in ipairs(calls_of(outline, body)) do
		local _, name = callee_of(outline, call)
		-- A fork may go on for ever, and a field may be called by its name.
		if not name or name.kind == "index" or RUN_SOON[expressions.callee(call)] then
			return false
		elseif not callers.is_only_for_start_up(outline, call.owner, is_seen) then
			return false
		end
		is_called[name], variable = true, name.variable or variable
	end
	for _, use in pairs(variable and outline.tree.names or {}) do
		if use.variable == variable and not is_called[use] and not use.is_definition then
			return false
		end
	end
	return next(is_called) ~= nil
end

return callers
