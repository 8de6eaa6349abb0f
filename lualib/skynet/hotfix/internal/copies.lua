-- Plans for the copies of a table of functions, as `for name, f in pairs(shop) do commands[name] = f end` makes them.
-- When the table gains or loses a function, so must the copies. A loop that does more than copy may have been meant to
-- leave the new function out, so then the operator decides.
local callers = require "skynet.hotfix.internal.callers"
local expressions = require "skynet.hotfix.internal.expressions"
local recipes = require "skynet.hotfix.internal.recipes"

local KEEP_NO_COPY = { setmetatable = true, rawget = true, rawset = true, type = true, assert = true }
local MARKS <const> = "on this line, put `-- hotfix: copy` to add it to each copy, or `-- hotfix: nocopy`"

---How the loaded files use a table as a whole.
---@class hotfix.Uses
---@field plain_loops integer
---@field has_others? boolean a function gets it, or a loop does more than copy
---@field other_loop? string "FILE:LINE" of such a loop that start-up has run

---@param tree hotfix.Tree
---@param call hotfix.Node to `pairs`
---@return boolean whether its loop only copies
local function is_plain_loop(tree, call)
	local key, value = tree.texts[call.first - 4], tree.texts[call.first - 2]
	local body = table.concat(tree.texts, " ", call.last + 1, math.min(call.last + 16, #tree.kinds - 1))
	local index, copied = body:match "^do [%w_]+[%w_ .]- %[ ([%w_]+) %] = ([%w_]+) end"
	return tree.texts[call.first - 3] == "," and index == key and copied == value
end

---@param tree hotfix.Tree
---@param call hotfix.Node
---@return boolean
local function is_marked(tree, call)
	for _, statement in ipairs(call.owner.all_statements) do
		if statement.first <= call.first and statement.last >= call.last and expressions.mark(tree, statement) then
			return true
		end
	end
	return false
end

---@param planner hotfix.Planner
---@param place hotfix.Place of a table
---@return table<string, true> names by which other files know it
local function public_names(planner, place)
	local names, result = {}, planner.new.places["return"]
	local root = result and (expressions.place_id(result.value) or "return")
	local keys = root and (place.id .. "."):sub(1, #root + 1) == root .. "." and place.id:sub(#root + 1)
	for module in pairs(keys and planner.modules or {}) do
		names[module .. keys] = true
	end
	return names
end

---@param planner hotfix.Planner
---@param place hotfix.Place of a table
---@return hotfix.Uses
local function find_uses(planner, place)
	local uses, names = { plain_loops = 0 }, public_names(planner, place)
	local function search(text, is_it)
		local tree = text.outline.tree
		for _, call in ipairs(tree.calls) do
			local callee = expressions.callee(call)
			for _, argument in ipairs(KEEP_NO_COPY[callee] and {} or call) do
				local use = is_it(argument)
				local is_used = use and not is_marked(tree, call)
				if is_used and callee == "pairs" and is_plain_loop(tree, call) then
					uses.plain_loops = uses.plain_loops + 1
				elseif is_used then
					uses.has_others = true
					local is_loop = callee == "pairs" and use == "surely"
					if
						is_loop
						and (
							text.outline.is_start_up[call.owner]
							or callers.roots(text, call.owner, planner.texts_with)[1]
						)
					then
						uses.other_loop = ("%s:%d"):format(text.filename, tree.lines[call.first])
					end
				end
			end
		end
	end
	search({ outline = planner.new, filename = planner.filename, modules = planner.modules }, function(node)
		return expressions.place_id(node) == place.id and "surely"
	end)
	for module in pairs(next(names) and planner.modules or {}) do
		for _, text in ipairs(planner.texts_with(module:match "[^.]*$")) do
			search(text, function(node)
				-- As in `require(name)`, in a loop over names.
				local value = node.kind == "name" and node.variable.value or node
				local is_unnamed = expressions.callee(value) == "require" and not expressions.full_name(value)
				return text.outline ~= planner.new
					and (names[expressions.full_name(node)] and "surely" or is_unnamed and names[module])
			end)
		end
	end
	return uses
end

---@param planner hotfix.Planner
---@param table_place hotfix.Place of the old version
---@return hotfix.Sibling[]
local function siblings_in(planner, table_place)
	local siblings = {}
	for _, child in ipairs(table_place.children) do
		local number = child.kind == "function" and planner.matching.successors[child.value.body.number]
		siblings[#siblings + 1] = number
				and { key = child.key, number = number, home = recipes.path(table_place), lends = {} }
			or nil
	end
	return siblings
end

---@param planner hotfix.Planner
---@param place hotfix.Place of a new function
---@param uses hotfix.Uses
---@return hotfix.Step?
local function plan_addition(planner, place, uses)
	local mark, extension = planner:mark(place.value, place.token), { key = place.key }
	local problem = ("%s is new, but its table's functions have been copied"):format(place.key)
	if mark == "nocopy" then
		return nil
	elseif uses.other_loop and not mark and not planner.is_undo then
		local advice = "Put `-- hotfix: run` on the loop at %s to repeat it. Or, %s"
		return planner:refuse(place.token, "%s by a loop that does more. " .. advice, problem, uses.other_loop, MARKS)
	end
	extension.siblings = siblings_in(planner, planner.old.places[place.parent.id])
	extension.problem, extension.advice = problem, not planner.is_undo and "O" .. MARKS:sub(2) or nil
	extension.most_copies = mark == "copy" and math.maxinteger or uses.plain_loops
	local code = ("__F(%d)"):format(place.value.body.number)
	return { action = "extend", line = planner.new.tree.lines[place.token], code = code, extension = extension }
end

---@param planner hotfix.Planner
return function(planner)
	local uses_by_id = {}
	for _, step in ipairs(table.move(planner.steps, 1, #planner.steps, 1, {})) do
		local outline = step.action == "add" and planner.new or step.action == "remove" and planner.old
		local place = outline and outline.places[step.id]
		local parent = place and place.kind == "function" and place.parent
		local now = parent and planner.old.places[parent.id] and planner.new.places[parent.id]
		if place and now and now.kind then
			uses_by_id[now.id] = uses_by_id[now.id] or find_uses(planner, now)
			local uses, extra = uses_by_id[now.id], nil
			if step.action == "remove" and (uses.plain_loops > 0 or uses.has_others) then
				local sibling =
					{ key = place.key, number = place.value.body.number, home = recipes.path(now), lends = {} }
				extra = { action = "retract", line = 1, extension = { key = place.key, siblings = { sibling } } }
			elseif uses.plain_loops > 0 or uses.has_others then
				extra = plan_addition(planner, place, uses)
			end
			if extra then
				extra.id, extra.path, planner.steps[#planner.steps + 1] = "", {}, extra
			end
		end
	end
end
