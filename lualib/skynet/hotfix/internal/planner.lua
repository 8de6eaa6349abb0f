-- Compares two outlines of a file, and plans how a service goes from one to the other. A plan is plain data: it is made
-- once, and sent to every service. docs/hotfix.md gives the rules in the operator's terms.
local expressions = require "skynet.hotfix.internal.expressions"
local frameworks = require "skynet.hotfix.internal.frameworks"
local match = require "skynet.hotfix.internal.matching"
local plan_copies = require "skynet.hotfix.internal.copies"
local plan_past_calls = require "skynet.hotfix.internal.past_calls"
local recipes = require "skynet.hotfix.internal.recipes"

---@class hotfix.Step
---@field action "add"|"change"|"refresh"|"merge"|"remove"|"run"|"default"|"extend"|"retract"
---"refresh" is for a copy of a constant. The last two are for the tables of past calls, and for copies of a table
---@field line integer
---@field id string of the place
---@field path any[] the key of its variable, and the keys that lead to it
---@field extension hotfix.Extension of "extend" and "retract"
---@field code? string for the new value
---@field result? integer which result of `code` is the value
---@field before? string code for the value that start-up gave the place. A field with another value has been assigned
---@field has_effects? boolean whether `code` may do more than compute
---@field is_constant? boolean it is no state, but a function or a computed value that nothing assigns to
---@field is_assigned? boolean so the place may be missing, or hold anything

---@class hotfix.Plan: hotfix.Recipes
---@field refusal? string why no service may follow this plan
---@field steps hotfix.Step[] in the order of the new source
---@field users_of_removed? table<integer, true> while one of these old functions runs, the removals wait
---@field requires table<string, integer> the modules that only the new version requires at start-up, and their lines

---What stays with the service that leads the fix.
---@class hotfix.Findings
---@field changes string[]
---@field is_sure? boolean no service can refuse the plan
---@field provides table<string, boolean> the last keys of the places that change. False for a function. A module
---whose fields change also provides "module NAME", or "functions NAME" if only its functions do. A function whose
---marked calls are to be repeated provides "call KEY"
---@field needs table<string, true> the last keys of the places of other files that its steps read

---@class hotfix.Planner: hotfix.Findings
---@field old hotfix.Outline
---@field new hotfix.Outline
---@field filename string
---@field refusal? string
---@field is_undo boolean
---@field modules table<string, any> by the names under which the file has been required
---@field foreign table<string, true> what the other files of the fix provide
---@field texts_with fun(word: string): hotfix.Text[] the loaded files that have the word
---@field repeated table<integer, string> by token: the marked calls that lead to an edited function, and its name
---@field matching hotfix.Matching
---@field steps hotfix.Step[]
---@field changed table<string, "value"|"inside"> by id
---@field regrouped table<string, true> by id: the tables that gain or lose a function
---@field vanished? table<string, hotfix.Place> the state that only the old version has, by its definition
---@field fresh table<hotfix.Place, true> the places whose tables are made anew
local Planner = {}
Planner.__index = Planner

local MARKS <const> = "Put `-- hotfix: run` on that line to run it once in each live service, or `-- hotfix: skip`"

---@param id string
---@return string
local function shown(id)
	return (id:gsub("^_ENV%.", ""):gsub("#%d+", ""))
end

---@param token integer
---@param message string
function Planner:say(token, message, ...)
	self.changes[#self.changes + 1] = ("%s:%d: " .. message):format(self.filename, self.new.tree.lines[token], ...)
end

---@param token integer
---@param message string
function Planner:refuse(token, message, ...)
	self.refusal = self.refusal or ("%s:%d: " .. message):format(self.filename, self.new.tree.lines[token], ...)
end

---@param node hotfix.Node
---@param token? integer
---@return string? mark
function Planner:mark(node, token)
	return expressions.mark(self.new.tree, node, token)
end

---@param node hotfix.Node
---@param whole_tables? boolean whether a table counts as changed if one of its fields has
---@return string? id of a changed place that the node reads
---@return boolean? is_foreign
function Planner:changed_input(node, whole_tables)
	for token, name in pairs(self.repeated) do
		if token >= node.first and token <= node.last then
			return name
		end
	end
	local foreign
	for _, call in ipairs(next(self.foreign) and self:mark(node) == "run" and self.new.tree.calls or {}) do
		local key = call.method or call.object.key and call.object.key.value or expressions.full_name(call.object)
		if call.first >= node.first and call.last <= node.last and self.foreign[("call %s"):format(key)] then
			foreign, self.needs["call " .. key] = key, true
		end
	end
	for _, read in ipairs(expressions.reads(self.new.tree, node)) do
		---@type string?, string
		local change, id = self.changed[read.id], read.id
		while not change and id:find "%.[%w_]+$" do
			id = id:match "^(.*)%."
			change = self.changed[id] == "value" and "value" or nil
		end
		local place = self.new.places[read.id]
		change = change or whole_tables and self:mark(node) == "run" and self.regrouped[read.id] and "inside" or nil
		if change == "value" or change and (whole_tables or read.is_indexed) then
			return read.id
		elseif self.foreign[read.name] and not (place and place.kind) then
			foreign, self.needs[read.name] = read.id, true
		end
	end
	-- As in `require("config").LIMIT`.
	for keys in expressions.skeleton(self.new.tree, node):gmatch 'require [( ]*"[^"]*" ?%)? %. ([%w_. ]+)' do
		for key in keys:gmatch "[%w_]+" do
			if self.foreign[key] then
				foreign, self.needs[key] = key, true
			end
		end
	end
	return foreign, true
end

---@param place hotfix.Place
---@param action string
---@return hotfix.Step
function Planner:step(place, action)
	local tree, old = self.new.tree, self.old.places[place.id]
	local step = { action = action, id = place.id, path = recipes.path(place), line = tree.lines[place.token] or 1 }
	if old and old.kind == "pure" and (action ~= "change" or not old.is_assigned) then
		step.before = old.result == 1 and expressions.code(self.old.tree, old.value) or nil
	end
	if action ~= "remove" then
		step.code, step.result = expressions.code(tree, place.value), place.result
		step.has_effects, step.is_assigned = recipes.has_effects(place), place.is_assigned
		step.is_constant = not place.is_assigned and (place.kind == "pure" or place.kind == "function")
		self.fresh[place] = true
		for key in place.text:gmatch "%. ([%a_][%w_]*)" do
			self.needs[key] = true
		end
		if not step.code and not self.is_undo then
			self:refuse(place.token, "%s needs `...`, which a live service no longer has", shown(place.id))
		end
	end
	self.steps[#self.steps + 1] = step
	if place.kind ~= "function" and action ~= "add" then
		self.changed[place.id] = "value"
	end
	if place.kind == "function" and place.parent then
		self.regrouped[place.parent.id] = true
	end
	local outer = place.parent
	while outer and place.kind ~= "function" do
		self.changed[outer.id], outer = self.changed[outer.id] or "inside", outer.parent
	end
	local result = self.new.places["return"]
	local is_exported = step.path[1] == "return" or result and step.path[1] == expressions.place_id(result.value)
	if is_exported and (place.kind ~= "function" or action ~= "change") then
		for name in pairs(self.modules) do
			self.provides[(place.kind == "function" and "functions " or "module ") .. name] = true
		end
	end
	if type(place.key) == "string" then
		self.provides[place.key] = self.provides[place.key] or place.kind ~= "function"
	end
	return step
end

---@param place hotfix.Place
---@return boolean
local function is_state(place)
	return place.kind == "call" or place.kind ~= "function" and (place.is_assigned or place.is_open) or false
end

---State that goes away while the same kind of state appears has probably been renamed, and would be lost.
---@param place hotfix.Place
---@return hotfix.Place?
function Planner:former_name(place)
	if not self.vanished then
		self.vanished = {}
		for _, old in ipairs(self.old.definitions) do
			local is_gone = is_state(old) and not old.is_inline and not (self.new.places[old.id] or {}).kind
			self.vanished[old.kind .. old.text] = is_gone and old or self.vanished[old.kind .. old.text]
		end
	end
	return is_state(place) and self.vanished[place.kind .. place.text] or nil
end

---@param place hotfix.Place
function Planner:add(place)
	local former = not self.is_undo and not self:mark(place.value, place.token) and self:former_name(place)
	if former then
		self:refuse(place.token, "%s may be %s under a new name. %s", shown(place.id), shown(former.id), MARKS)
	end
	self:step(place, "add")
	self:say(place.token, "%s is new", shown(place.id))
end

---Only a service knows the keys of a table such as `{ [KIND.SWORD] = 5 }`, so it compares the two constructors itself.
---@param place hotfix.Place
---@return boolean is_planned
function Planner:merge(place)
	local old = self.old.places[place.id]
	local is_settings = expressions.is_plain_table(place.value) and expressions.is_plain_table(old.value)
	local before = is_settings and expressions.code(self.old.tree, old.value, self.matching.successors)
	if not before or place.is_open or old.is_open or self:mark(place.value, place.token) then
		return false
	end
	local step = self:step(place, "merge")
	step.before, step.has_effects = before, false
	self.fresh[place], self.changed[place.id] = nil, "inside"
	self:say(place.token, "fields of %s change", shown(place.id))
	return true
end

---@param place hotfix.Place
---@param old hotfix.Place
function Planner:change(place, old)
	local name, is_replaceable = shown(place.id), old.kind == "pure" or old.kind == "function" or place.kind == "pure"
	if self:merge(place) then
		return
	elseif is_replaceable or self.is_undo or self:mark(place.value, place.token) == "run" then
		self:step(place, "change")
		local is_short = place.kind == "pure" and #place.text + #old.text < 80
		self:say(place.token, "%s changes%s", name, is_short and (" from %s to %s"):format(old.text, place.text) or "")
	else
		self:refuse(place.token, "%s is made in a new way, and making it again would lose its state. %s", name, MARKS)
	end
end

---A place whose definition has not changed may still be computed from something that has.
---@param place hotfix.Place
function Planner:follow_inputs(place)
	local is_computed = place.kind == "pure" and not expressions.place_id(place.value)
	local input, is_foreign = self:changed_input(place.value, is_computed)
	if not input or self:merge(place) then
		return
	elseif place.kind == "pure" then
		self:step(place, "refresh")
		self:say(place.token, "%s follows %s", shown(place.id), shown(input))
	elseif self:mark(place.value, place.token) == "run" then
		self:step(place, "change")
		self:say(place.token, "%s is made again", shown(place.id))
	elseif is_foreign or self.is_undo then
		self:say(place.token, "%s stays as it was made from the old %s", shown(place.id), shown(input))
	else
		self:refuse(
			place.token,
			"%s was made by a call from %s, which changes. %s",
			shown(place.id),
			shown(input),
			MARKS
		)
	end
end

---@param place hotfix.Place
---@param old hotfix.Place
---@return boolean
function Planner:is_same(place, old)
	if place.kind == "function" and old.kind == "function" then
		return self.matching.successors[old.value.body.number] == place.value.body.number
	end
	return place.text == old.text and (place.kind == old.kind or place.value.kind ~= "table" and place.text ~= "")
end

---@param place hotfix.Place
function Planner:compare(place)
	local old, parent = self.old.places[place.id], place.parent
	local is_remade = parent and self.fresh[parent]
	if place.is_inline and (is_remade or parent and parent.kind == "state") then
		self.fresh[place] = true
		if not is_remade and not (old and old.kind) then
			self:step(place, "default")
			self:say(place.token, "%s is a new default", shown(place.id))
		end
	elseif self:mark(place.value, place.token) == "skip" then
		self.fresh[place] = place.kind == "table" and not (old and old.kind) or nil
	elseif is_remade or not (old and old.kind) then
		self:add(place)
	elseif place.kind == "state" and not self:is_same(place, old) then
		self:refuse(place.token, "a new version or migration of the state needs a restart of the agents")
	elseif place.is_assigned then
		if not self:is_same(place, old) then
			self:say(place.token, "%s keeps its value, because a function assigns to it", shown(place.id))
		end
	elseif not self:is_same(place, old) or old.is_assigned and place.value.kind == "literal" then
		self:change(place, old)
	elseif place.kind == "pure" or place.kind == "call" then
		self:follow_inputs(place)
	end
end

---A field that the file has set in another file's table may have had a value before, so only a function is removed.
---@param old hotfix.Place
---@return boolean
function Planner:is_removed(old)
	local now, parent = self.new.places[old.id] or {}, old.parent
	if not parent or now.kind or now.is_assigned or old.is_assigned then
		return false
	elseif parent.kind == "table" or parent.kind == "call" then
		-- A table that gives way to another kind of value stays whole, for an undo.
		local kind = (self.new.places[parent.id] or {}).kind
		return kind ~= nil and kind ~= "pure" and kind ~= "function"
	end
	return parent.id == "_ENV" or old.kind == "function" and parent.kind ~= "state"
end

---@return table<integer, true>? users the old functions that name a field which is removed
function Planner:find_removals()
	local keys, users, tree = {}, {}, self.old.tree
	for _, old in ipairs(self.old.definitions) do
		if self:is_removed(old) then
			self:step(old, "remove").line, keys[old.key] = 1, true
			self.changes[#self.changes + 1] = ("%s: %s is removed"):format(self.filename, shown(old.id))
		end
	end
	for number, body in ipairs(next(keys) and tree.functions or {}) do
		for token = body.first, body.last do
			users[number] = users[number] or keys[tree.texts[token]]
		end
	end
	return next(users) and users or nil
end

---A marked statement runs last, so no new value below it may be computed from a table that it could fill.
---@param effect hotfix.Node
function Planner:check_later_readers(effect)
	local is_used = {}
	for _, read in ipairs(expressions.reads(self.new.tree, effect)) do
		is_used[read.id] = (self.new.places[read.id] or {}).kind == "table"
	end
	for _, place in ipairs(self.new.definitions) do
		local is_computed = self.fresh[place] and place.token > effect.last and not expressions.place_id(place.value)
		for _, read in ipairs(is_computed and expressions.reads(self.new.tree, place.value) or {}) do
			if is_used[read.id] then
				self:refuse(place.token, "%s needs the marked statement, which runs after the fix", shown(place.id))
			end
		end
	end
end

---As in `for name, command in pairs(shop) do commands[name] = command end`.
---@param effect hotfix.Node
---@return string? name of a module that the statement uses as a whole, and whose fields change
function Planner:changed_module(effect)
	for _, read in ipairs(effect.kind ~= "call" and expressions.reads(self.new.tree, effect) or {}) do
		local name = read.id == read.variable.key and expressions.full_name(read.variable.value)
		for _, prefix in ipairs { "module ", self:mark(effect) == "run" and "functions " or nil } do
			if name and self.foreign[prefix .. name] then
				self.needs[prefix .. name] = true
				return name
			end
		end
	end
	return nil
end

---@param effect hotfix.Node
function Planner:run(effect)
	local tree = self.new.tree
	local code = expressions.code(tree, effect)
	---@diagnostic disable-next-line: missing-fields
	self.steps[#self.steps + 1] = { action = "run", line = tree.lines[effect.first], code = code, id = "", path = {} }
	self:say(effect.first, "this statement is run")
	self:check_later_readers(effect)
	if not (code and load(code)) then
		self:refuse(effect.first, "this statement cannot be run apart from its file or function")
	end
end

---@param effect hotfix.Node
---@param is_new boolean
function Planner:compare_effect(effect, is_new)
	local input, is_foreign = self:changed_input(effect, effect.kind ~= "call")
	if not input then
		input, is_foreign = self:changed_module(effect), true
	end
	local mark = self:mark(effect)
	if not (is_new or input) or mark == "skip" or expressions.only_reports(effect) and mark ~= "run" then
		return
	elseif mark == "run" and not (is_new and self.is_undo) then
		self:run(effect)
	elseif self.is_undo or not is_new and (effect.kind == "call" or is_foreign) then
		self:say(effect.first, "this statement is not run%s", input and ", and had the old " .. shown(input) or "")
	elseif is_new then
		self:refuse(effect.first, "this start-up statement is new or has changed. %s", MARKS)
	else
		self:refuse(effect.first, "this start-up statement used %s, which changes. %s", shown(input or ""), MARKS)
	end
end

function Planner:compare_effects()
	local known, was_marked = {}, {}
	for _, effect in ipairs(self.old.effects) do
		local text = expressions.skeleton(self.old.tree, effect)
		known[text] = (known[text] or 0) + 1
		was_marked[text] = was_marked[text] or expressions.mark(self.old.tree, effect) == "run"
	end
	for _, effect in ipairs(self.new.effects) do
		local text = expressions.skeleton(self.new.tree, effect)
		known[text] = (known[text] or 0) - 1
		local has_new_mark = self:mark(effect) == "run" and not was_marked[text] and not self.is_undo
		self:compare_effect(effect, known[text] < 0 or has_new_mark)
	end
end

---Variables with one name are told apart by their order, which says nothing once their number has changed.
function Planner:check_namesakes()
	local is_captured = {}
	for _, body in ipairs(self.old.tree.functions) do
		for _, variable in pairs(body.captures) do
			is_captured[variable] = true
		end
	end
	for name, variables in pairs(self.new.namesakes) do
		local before = self.old.namesakes[name] or {}
		for index, old in ipairs(#before ~= #variables and before or {}) do
			local now, was = self.new.places[old.key], self.old.places[old.key]
			local next_one = variables[index + 1] and self.new.places[variables[index + 1].key]
			if is_captured[old] and (now and now.text ~= was.text or next_one and next_one.text == was.text) then
				self:refuse(variables[#variables].token, "several variables are named %s: rename the new one", old.name)
			end
		end
	end
end

function Planner:list_functions()
	for _, body in ipairs(self.new.tree.functions) do
		if self.matching.is_edited[body.number] then
			self:say(body.first, "function %s changes", body.label ~= "" and body.label or "without a name")
		end
	end
end

---@return table<string, integer>
function Planner:new_requires()
	local names, known = {}, {}
	for _, outline in ipairs { self.old, self.new } do
		for _, place in ipairs(outline.definitions) do
			local text = place.kind ~= "table" and place.text or ""
			for name in text:gmatch 'require [( ]*"([^"\\]+)"' do
				names[name] = names[name]
					or outline == self.new and not known[name] and outline.tree.lines[place.token]
					or nil
				known[name] = true
			end
		end
	end
	return names
end

---@return boolean whether each step gives a literal value to a variable, which cannot fail
function Planner:only_sets_literals()
	for _, step in ipairs(self.steps) do
		local place = step.action == "change" and #step.path == 1 and self.new.places[step.id]
		if not (place and place.value.kind == "literal" and step.id ~= "return") then
			return false
		end
	end
	return true
end

---@param old hotfix.Outline
---@param new hotfix.Outline
---@param options { filename: string, is_undo: boolean, foreign: table, modules: table, texts_with: function }
---@return hotfix.Plan plan
---@return hotfix.Findings findings
return function(old, new, options)
	local self = setmetatable({ old = old, new = new, matching = match(old.tree, new.tree) }, Planner)
	self.filename, self.is_undo, self.foreign = options.filename, options.is_undo, options.foreign
	self.steps, self.changes, self.changed, self.fresh, self.provides, self.needs = {}, {}, {}, {}, {}, {}
	self.modules, self.texts_with, self.repeated, self.regrouped = options.modules, options.texts_with, {}, {}
	self:list_functions()
	self:check_namesakes()
	plan_past_calls(self)
	local for_past_calls = self.steps
	self.steps = {}
	local users_of_removed = self:find_removals()
	for _, place in ipairs(new.definitions) do
		self:compare(place)
	end
	plan_copies(self)
	table.move(for_past_calls, 1, #for_past_calls, #self.steps + 1, self.steps) -- these may need a new variable
	self:compare_effects()
	local token, problem = frameworks.check_snax_order(old, new)
	if token then
		self:refuse(token, "%s", problem)
	end
	local plan = recipes.make(old, new, self.matching) --[[@as hotfix.Plan]]
	plan.steps, plan.requires, plan.refusal = self.steps, self:new_requires(), self.refusal
	plan.users_of_removed = users_of_removed
	self.is_sure = not self.refusal and self:only_sets_literals() and recipes.is_self_contained(old, new, self.matching)
	return plan, self
end
