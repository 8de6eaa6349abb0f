-- Plans for the calls that an edited function has already finished. New code alone does nothing for those. A command
-- that is added inside `install(commands)`, or a field that is added in a constructor, would be missing from the live
-- tables.
--
-- A service can find such a table by a sibling, which is a function that the same call has put there, or by its class.
-- Where it cannot, or cannot make the value, the fix is refused. An ordinary handler leaves no such tables, and its
-- edits need no plan.
local callers = require "skynet.hotfix.internal.callers"
local expressions = require "skynet.hotfix.internal.expressions"
local fields = require "skynet.hotfix.internal.fields"
local recipes = require "skynet.hotfix.internal.recipes"

local SEPARATORS = { [","] = true, [";"] = true, ["["] = true }
local SET_UP = { init = true, initialize = true, install = true, setup = true, start = true, on_load = true }

---@class hotfix.Sibling
---@field key any
---@field number integer of its function in the new version, or in the old one if it is removed
---@field home? any[] the path of another table that holds the function
---@field lends table<string, true> the variables of the call that it has captured

---What a step adds to, or removes from, the tables of past calls.
---@class hotfix.Extension
---@field key any
---@field siblings hotfix.Sibling[]
---@field class? any[] a path
---@field target? any[] the path of the one table
---@field number? integer of the function that is the value
---@field variable? string by which that function knows its table
---@field most_copies? integer see copies.lua: how many whole copies of the siblings' table take the field
---@field witnesses? table<integer, true> functions whose live closures show that there has been a call
---@field problem? string why the fix is refused, if there has been one
---@field advice? string what to write instead. Without it, the step never refuses

---One edited function.
---@class hotfix.PastCalls
---@field planner hotfix.Planner
---@field old hotfix.Function
---@field new hotfix.Function
---@field before hotfix.Fields
---@field after hotfix.Fields
---@field is_once boolean it is there to set things up, so all that it does matters
---@field is_set_up? boolean by its name, it runs before the others
---@field roots? hotfix.Root[]
---@field is_planned table<integer, integer> the last token of each new field that has a step, by its first
local PastCalls = {}
PastCalls.__index = PastCalls

---@param root hotfix.Root
---@return string? mark
local function mark_of(root)
	local tree = root.text.outline.tree
	return root.call and (expressions.mark(tree, root.statement) or expressions.mark(tree, root.call))
end

---@return hotfix.Root[] roots none if start-up has not called the old function
function PastCalls:find_roots()
	local planner = self.planner
	local function roots_in(outline, body)
		local text = { outline = outline, filename = planner.filename, modules = planner.modules }
		return callers.roots(text, body, planner.texts_with)
	end
	self.roots = self.roots or roots_in(planner.old, self.old)[1] and roots_in(planner.new, self.new) or {}
	return self.roots
end

---@return string? advice unless the operator has said what becomes of each call at start-up
function PastCalls:advice()
	local skip = "Put `-- hotfix: skip` on this line to leave it to later calls"
	for _, root in ipairs(self:find_roots()) do
		if not root.call then
			return "Move it to the top of the file. Or p" .. skip:sub(2)
		elseif not mark_of(root) then
			local place = ("%s:%d"):format(root.text.filename, root.text.outline.tree.lines[root.call.first])
			return ("Put `-- hotfix: run` on the call at %s to repeat it. Or p%s"):format(place, skip:sub(2))
		end
	end
	return not self.roots[1] and skip or nil
end

---@param what string
---@param reason? string
---@return string
function PastCalls:problem(what, reason)
	local name = self.new.label ~= "" and self.new.label or "a function"
	local verb = self:find_roots()[1] and "has" or "may have"
	return ("%s is new in %s, which %s already run%s"):format(what, name, verb, reason and ", and " .. reason or "")
end

---@param token integer
---@param problem string
---@param first_advice? string
function PastCalls:refuse(token, problem, first_advice)
	local advice = self:advice()
	advice = advice and first_advice and ("%s. Or put `-- hotfix: skip` on this line"):format(first_advice) or advice
	if self.planner.is_undo then
		return
	elseif advice then
		self.planner:refuse(token, "%s. %s", problem, advice)
	else
		self.planner:say(token, "%s, so the mark on its call decides", problem)
	end
end

---@param action "extend"|"retract"
---@param token integer
---@param extension hotfix.Extension
---@return hotfix.Step
function PastCalls:step(action, token, extension)
	local planner = self.planner
	extension.advice = action == "extend" and not planner.is_undo and self:advice() or nil
	local step = { action = action, id = "", path = {}, line = planner.new.tree.lines[token], extension = extension }
	table.insert(planner.steps, step)
	return step
end

---@param statement hotfix.Node
---@param witness? hotfix.Node
---@return boolean whether a call that has run `witness` would also run the statement
local function is_implied(statement, witness)
	return (statement.block.is_top or witness and statement.block == witness.block or false)
		and statement.returns_before <= (witness and witness.returns_before or 0)
end

---@param field hotfix.Field
---@return hotfix.Sibling[] siblings that show where the field belongs
---@return table<integer, true> witnesses all functions that the old version has given to its table
function PastCalls:siblings_of(field)
	local planner, siblings, witnesses = self.planner, {}, {}
	for key, old in pairs(self.before.tables[field.table] or {}) do
		local now = self.after.tables[field.table][key]
		expressions.each_token(planner.old.tree, old.value, function(_, body)
			witnesses[body and planner.matching.successors[body.number] or 0] = true
		end)
		local number = old.body and planner.matching.successors[old.body.number]
		if now and number and is_implied(field.statement, now.statement) then
			local home = old.value.kind == "index" and planner.old.places[expressions.place_id(old.value.object)]
			local sibling = { key = key, number = number, home = home and recipes.path(home) or nil, lends = {} }
			for name, variable in pairs(old.body.captures) do
				local wanted = field.body and field.body.captures[name]
				if wanted and not wanted.key then
					sibling.lends[name] = planner.matching.successors[variable.owner.number] == wanted.owner.number
						or nil
				end
			end
			siblings[#siblings + 1] = sibling
		end
	end
	witnesses[0] = nil
	return siblings, witnesses
end

---@param place? hotfix.Place
---@return boolean
local function is_table_of_functions(place)
	for _, child in ipairs(place and place.id ~= "_ENV" and place.children or {}) do
		if child.kind == "function" and not child.is_assigned then
			return true
		end
	end
	return false
end

---@return boolean whether each start-up has called it
function PastCalls:has_surely_run()
	for _, root in ipairs(self:find_roots()) do
		if root.is_certain then
			return true
		end
	end
	return false
end

---@param field hotfix.Field
---@param extension hotfix.Extension
---@return string? code for a value that is no new function
---@return string? reason why the value cannot be made
function PastCalls:value_of(field, extension)
	local value = field.value
	if value.kind == "function" then
		local own = value.body.captures[field.table]
		extension.number, extension.variable =
			value.body.number, own and not own.key and not own.is_assigned and field.table or nil
		return nil
	end
	local code = expressions.code(self.planner.new.tree, value)
	if code and (expressions.is_pure(value) or expressions.is_plain_table(value)) then
		return code
	end
	return nil, code and "its value is made by a call" or "its value needs the variables of that call"
end

---@param field hotfix.Field that only the new version has
function PastCalls:add(field)
	local planner, statement, class = self.planner, field.statement, self.after.classes[field.table]
	local siblings, witnesses = self:siblings_of(field)
	local place = field.object and planner.new.places[expressions.place_id(field.object)]
	local is_object = class or siblings[1] and self.after.is_returned[field.table]
	local is_unknown = place and not planner.old.places[expressions.field_id(place.id, field.key)]
	local is_first_use = self.is_set_up and is_unknown and statement.block.is_top
	if not (field.has_function or self.is_once or is_first_use or is_object and statement.block.is_top) then
		return
	end
	self.is_planned[field.span.first] = field.span.last
	local extension = { key = field.key, siblings = siblings }
	local code, reason = self:value_of(field, extension)
	local name, token =
		("%s.%s"):format(field.table, field.key):gsub("^_ENV%.", ""):gsub("^return%.", ""), field.span.first
	if planner:mark(field.span) or planner:mark(statement) then
		return
	elseif place and place.kind == "state" then
		local has_default = planner.new.places[expressions.field_id(place.id, field.key)].kind
		return not has_default and self:refuse(token, self:problem(name), "Give it a default in agent.state") or nil
	elseif place and is_implied(statement) and self:has_surely_run() then
		extension.target = recipes.path(place)
	elseif class and not siblings[1] then
		extension.class = recipes.path(class.place)
		reason = reason or not is_implied(statement, class.statement) and "it depends on a condition" or nil
	elseif not siblings[1] then
		local is_command = is_unknown and field.has_function and is_table_of_functions(place)
		reason = statement.block.is_top and "its table cannot be found" or "it depends on a condition"
		if is_first_use or is_command or self:find_roots()[1] then
			return self:refuse(token, self:problem(name, reason))
		elseif not next(witnesses) then
			return
		end
	end
	extension.problem, extension.witnesses = self:problem(name, reason), witnesses
	local step = self:step("extend", token, extension)
	step.code, extension.number = not reason and code or nil, not reason and extension.number or nil
	if not reason then
		planner:say(token, "%s is new, also for the calls of %s that have ended", name, self.new.label)
	end
end

---@param from hotfix.Fields
---@param field hotfix.Field
---@return boolean whether the other version lacks it. If that lacks the whole table, it may only have another name
local function is_missing(from, field)
	return not (from.tables[field.table] or from.keys)[field.key]
end

---@param field hotfix.Field that only the old version has
function PastCalls:remove(field)
	local planner = self.planner
	for _, place in ipairs(planner.new.definitions) do
		if place.key == field.key and not (planner.old.places[place.id] or {}).kind then
			return -- it has moved to the top of the file, or to a class that the live objects lack
		end
	end
	for _, body in ipairs(planner.new.tree.functions) do
		if
			body ~= self.new
			and planner.matching.is_edited[body.number] ~= false
			and fields.of(planner.new, body).keys[field.key]
		then
			return -- it has moved
		end
	end
	local home = field.value.kind == "index" and planner.old.places[expressions.place_id(field.value.object)]
	local sibling =
		{ key = field.key, number = field.body.number, home = home and recipes.path(home) or nil, lends = {} }
	self:step("retract", self.new.first, { key = field.key, siblings = { sibling } })
	planner:say(self.new.first, "%s.%s is removed, also for the calls that have ended", field.table, field.key)
end

---@param tree hotfix.Tree
---@param statement hotfix.Node
---@param skipped table<integer, integer>
---@return string text without the fields that have their own steps
local function rest_of(tree, statement, skipped)
	local texts, skip_to = {}, 0
	expressions.each_token(tree, statement, function(token, body)
		skip_to = math.max(skip_to, skipped[token] or 0)
		local text = body and "function" or tree.texts[token]
		texts[#texts + 1] = token > skip_to and not SEPARATORS[text] and text or nil
	end)
	return table.concat(texts, " ")
end

---As in `register("sell", function() end)`, or with a name such as `MSG.SELL`.
---@param outline hotfix.Outline
---@param statement hotfix.Node
---@return string? callee
---@return hotfix.Function? handler
local function registration_in(outline, statement)
	local has_name, handler = false, nil
	for _, argument in ipairs(statement.kind == "call" and statement or {}) do
		local is_constant = argument.kind == "index" and tostring(argument.key.value):find "^[%u%d_]+$" ~= nil
		has_name = has_name or not handler and (type(argument.value) == "string" or is_constant)
		handler = fields.function_of(outline, argument) or handler
	end
	local callee = has_name
		and handler
		and expressions.skeleton(outline.tree, statement.object) .. (statement.method or "")
	local name = expressions.callee(statement) or statement.method or ""
	local keeps_none = name:find "^x?pcall$"
		or name:find "gsub$"
		or name == "table.sort"
		or name == "skynet.fork"
		or name:find "timeout"
	return not keeps_none and callee or nil, handler
end

---A handler that is new under its name is missing from whatever has kept the old ones.
function PastCalls:compare_registrations()
	local planner, known, witnesses = self.planner, {}, {}
	local function name_of(tree, callee, statement)
		return callee .. " " .. expressions.skeleton(tree, statement[1])
	end
	for _, statement in ipairs(self.old.all_statements) do
		local callee, handler = registration_in(planner.old, statement)
		if callee and handler then
			known[name_of(planner.old.tree, callee, statement)], witnesses[callee] = true, witnesses[callee] or {}
			witnesses[callee][handler.parent == self.old and planner.matching.successors[handler.number] or -1] = true
		end
	end
	for _, statement in ipairs(self.new.all_statements) do
		local callee = not planner:mark(statement) and registration_in(planner.new, statement)
		if callee and not known[name_of(planner.new.tree, callee, statement)] then
			local problem = self:problem "this handler"
			if self:find_roots()[1] then
				self:refuse(statement.first, problem)
			elseif witnesses[callee] then
				self:step(
					"extend",
					statement.first,
					{ siblings = {}, witnesses = witnesses[callee], problem = problem }
				)
			end
		end
	end
end

---A new local is of use only to other statements. A new value of one reaches closures only if it is a constant.
---@param statement hotfix.Node
---@param is_old_name table<string, true>
---@return boolean
local function only_declares(statement, is_old_name)
	for index, value in ipairs(statement.is_local and statement or {}) do
		local is_new = not is_old_name[(statement.targets[index] or statement.targets[1]).variable.name]
		local is_plain = expressions.is_pure(value) or expressions.is_plain_table(value)
		if not (value.kind == "literal" or value.kind == "function" or is_new and is_plain) then
			return false
		end
	end
	return statement.is_local or false
end

---@param removed table<integer, integer> the spans of old fields that have their own steps
function PastCalls:compare_statements(removed)
	local planner, known, is_old_name = self.planner, {}, {}
	for _, statement in ipairs(self.old.statements) do
		local text = rest_of(planner.old.tree, statement, removed)
		known[text] = (known[text] or 0) + 1
		for _, target in ipairs(statement.is_local and statement.targets or {}) do
			is_old_name[target.variable.name] = true
		end
	end
	for _, statement in ipairs(self.new.statements) do
		local text = rest_of(planner.new.tree, statement, self.is_planned)
		known[text] = (known[text] or 0) - 1
		local is_harmless = text == "" or expressions.only_reports(statement) or only_declares(statement, is_old_name)
		if known[text] < 0 and not is_harmless and not planner:mark(statement) then
			self:refuse(statement.first, self:problem "this statement")
		end
	end
end

---A new variable that only this function sets would stay nil.
function PastCalls:check_new_variables()
	local planner = self.planner
	for _, statement in ipairs(self.new.statements) do
		for _, target in ipairs(not statement.is_local and not planner:mark(statement) and statement.targets or {}) do
			local place = target.kind == "name" and planner.new.places[target.variable.key]
			if place and not place.kind and not planner.old.places[place.id] then
				self:refuse(statement.first, self:problem(target.variable.name), "Give it a value where it is declared")
			end
		end
	end
end

---Runs the statements that have got the mark `run`, and the marked calls that lead here.
function PastCalls:follow_marks()
	local planner, was_marked = self.planner, {}
	for _, statement in ipairs(self.old.all_statements) do
		was_marked[expressions.skeleton(planner.old.tree, statement)] = expressions.mark(planner.old.tree, statement)
			== "run"
	end
	for _, statement in ipairs(planner.is_undo and {} or self.new.all_statements) do
		local is_marked = statement.kind ~= "other" and planner:mark(statement) == "run"
		if is_marked and not was_marked[expressions.skeleton(planner.new.tree, statement)] then
			planner:run(statement)
		end
	end
	for _, root in ipairs(not planner.is_undo and self.roots or {}) do
		if mark_of(root) == "run" and root.text.outline == planner.new then
			planner.repeated[root.call.first] = self.new.label
		elseif mark_of(root) == "run" then
			planner.provides["call " .. root.key] = true
		end
	end
end

---@return boolean whether it gives functions to tables that it has not made, or registers handlers
function PastCalls:is_installer()
	for _, field in ipairs(self.before) do
		local variable = field.has_function and field.object and field.object.variable
		if variable and variable.owner == self.old and not variable.value and variable.name ~= "self" then
			return true
		end
	end
	for _, statement in ipairs(self.old.all_statements) do
		if registration_in(self.planner.old, statement) then
			return true
		end
	end
	return false
end

function PastCalls:plan()
	local planner, removed = self.planner, {}
	local is_private = callers.is_only_for_start_up(planner.old, self.old)
		and callers.is_only_for_start_up(planner.new, self.new)
	self.is_set_up = SET_UP[self.new.label:match "[%w_]*$"] and not self.after.classes.self
	if is_private or self.is_set_up or self:is_installer() then
		self.is_once = (self:find_roots()[1] or {}).call ~= nil
	end
	for _, field in ipairs(self.before) do
		if field.body and is_missing(self.after, field) then
			removed[field.span.first] = field.span.last
			self:remove(field)
		end
	end
	local covered_to = 0 -- a new field's value brings the fields inside it
	for _, field in ipairs(self.after) do
		if field.span.first > covered_to and is_missing(self.before, field) then
			covered_to = field.span.last
			self:add(field)
		end
	end
	self:compare_registrations()
	if self.is_once then
		self:compare_statements(removed)
	elseif self.is_set_up then
		self:check_new_variables()
	end
	self:follow_marks()
end

---@param planner hotfix.Planner
return function(planner)
	for _, new in ipairs(planner.new.tree.functions) do
		local old = planner.old.tree.functions[planner.matching.predecessors[new.number]]
		if planner.matching.is_edited[new.number] and not planner.new.is_start_up[new] then
			local calls = { planner = planner, old = old, new = new, is_planned = {} }
			calls.before, calls.after = fields.of(planner.old, old), fields.of(planner.new, new)
			setmetatable(calls, PastCalls):plan()
		end
	end
end
