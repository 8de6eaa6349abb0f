-- Carries out a fix in this service, in one step that never yields. It logs each write, so it can take them all back.
-- A check and a trial always do that, and a commit does if anything fails.
--
-- The order is: note what the places hold now, make the new closures, replace the old ones throughout the heap, and
-- then take the plans' steps. So the code for a new value sees the new functions, and the new values before it.
local Instance = require "skynet.hotfix.internal.instance"
local frameworks = require "skynet.hotfix.internal.frameworks"
local past_tables = require "skynet.hotfix.internal.past_tables"
local vm = require "skynet.hotfix.internal.vm"

local UNKNOWN = Instance.UNKNOWN

---@class hotfix.Attempt
---@field fix hotfix.Fix
---@field phase "check"|"trial"|"commit"
---@field log table[] each entry is a cell and its old value; a table, a key and its old value; or lent defaults
---@field successors table<function, function>
---@field is_replaced boolean whether the heap has the successors
---@field statements function[] to run once the fix is in place
---@field tables? table[] all of the service, once a step has needed them
---@field needs_trial? boolean some value can only be had by running code with effects
---@field is_changed? boolean
---@field old_lines table<string, true> "FILE:LINE" of each function that stays old for now
---@field is_running_old? boolean
local Attempt = {}
Attempt.__index = Attempt

---@param fix hotfix.Fix
---@param phase "check"|"trial"|"commit"
---@return hotfix.Attempt
function Attempt.new(fix, phase)
	local attempt = { fix = fix, phase = phase, log = {}, successors = {}, statements = {}, old_lines = {} }
	attempt.is_replaced = false
	return setmetatable(attempt, Attempt)
end

---@param cell function
---@param value any
function Attempt:set_cell(cell, value)
	self.log[#self.log + 1] = { cell, cell() }
	debug.setupvalue(cell, 1, value)
end

local function is_same(left, right)
	return rawequal(left, right) and math.type(left) == math.type(right)
end

---@param instance hotfix.Instance
---@param path any[]
---@return table? holder of the place, unless it is a variable
---@return any key
local function locate(instance, path)
	if path[1] == "return" and #path == 1 then
		return package.loaded, instance.file.module or error("the file's result cannot be found", 0)
	elseif #path == 1 then
		return nil
	end
	local holder = frameworks.snax_holder(path) or instance:read(path, #path - 1)
	return type(holder) == "table" and holder or error("its table does not exist", 0), path[#path]
end

---@param instance hotfix.Instance
---@param step hotfix.Step
---@return any
local function current_value(instance, step)
	local holder, key = locate(instance, step.path)
	if not holder then
		return instance:read(step.path, 1)
	end
	-- A class must not seem to have a method that it only inherits, and strict globals raise for a missing name.
	return rawget(holder, key) or step.action ~= "add" and holder[key] or rawget(holder, key)
end

---@param instance hotfix.Instance
---@param step hotfix.Step
---@return boolean whether the place still has the value that start-up gave it
local function is_untouched(instance, step)
	local current, initial = current_value(instance, step), instance:evaluate(step.before)
	for _, found in ipairs(type(current) == "function" and instance.found or {}) do
		-- A lost variable that names a function has been given the new closure.
		initial = found.successor == initial and found.closure or initial
	end
	return is_same(current, initial)
end

---@param instance hotfix.Instance
---@param step hotfix.Step
---@param value any
function Attempt:write(instance, step, value)
	local holder, key = locate(instance, step.path)
	local is_found, old = pcall(current_value, instance, step)
	if not is_found then
		old = nil
	end
	if is_found and is_same(old, value) then
		return
	elseif holder then
		holder[key] = value
		self.log[#self.log + 1] = { holder, key, old }
	else
		instance.cells[step.id] = instance.cells[step.id] or Instance.new_cell()
		self:set_cell(instance.cells[step.id], value)
	end
	if type(old) == "table" then
		instance.removed[step.id] = old
	end
	self.is_changed = true
end

---Takes a live table from the old constructor's contents to the new one's. A field that has been assigned stays.
---@param live table
---@param old table
---@param new table
function Attempt:merge(live, old, new)
	local function merge_field(key)
		local current, before, after = rawget(live, key), rawget(old, key), rawget(new, key)
		local is_table = type(current) == "table" and type(before) == "table"
		if is_same(before, after) then
			return
		elseif is_table and type(after) == "table" and not rawequal(current, before) then
			self:merge(current, before, after)
		elseif is_table or is_same(current, before) then
			self.log[#self.log + 1], self.is_changed = { live, key, current }, true
			live[key] = after
		end
	end
	for key in next, old do
		merge_field(key)
	end
	for key in next, new do
		if rawget(old, key) == nil then
			merge_field(key)
		end
	end
end

---@param instance hotfix.Instance
---@param index integer of the step
---@param step hotfix.Step
---@return any
function Attempt:new_value(instance, index, step)
	local removed = self.fix.is_undo and instance.memory and instance.memory.removed
	if removed and removed[step.id] ~= nil then
		return removed[step.id]
	elseif step.has_effects and self.phase == "check" then
		error(UNKNOWN)
	end
	-- As in `local a, b = f()`, which calls f once.
	local values, first = instance.values, index - step.result + 1
	values[index] = values[index] or step.result > 1 and values[first] or table.pack(instance:evaluate(step.code))
	return values[index][step.result]
end

---@param instance hotfix.Instance
---@param version integer
---@param numbers? table<integer, true>
---@return boolean whether one of those functions is running
local function runs_any(instance, version, numbers)
	for _, found in ipairs(instance.found) do
		if numbers and found.call == "running" and found.version == version and numbers[found.number] then
			return true
		end
	end
	return false
end

---Removes the fields that an earlier fix has left for a call on old code, once that has ended or another fix comes.
---@param instance hotfix.Instance
function Attempt:finish_removals(instance)
	local postponed = instance.memory and instance.memory.postponed
	if
		postponed
		and instance.version == instance.file.version
		and runs_any(instance, postponed.version, postponed.users)
	then
		instance.postponed = postponed
		return
	end
	for _, step in ipairs(postponed or {}) do
		pcall(self.write, self, instance, step, nil) -- its table may be gone
	end
end

---What a call makes after the check must not fail the commit.
---@param instance hotfix.Instance
---@param step hotfix.Step
---@param problem? string
function Attempt:refuse_extension(instance, step, problem)
	if problem and step.extension.advice and not self.fix.is_checked then
		instance:refuse(step.line, "%s. %s", problem, step.extension.advice)
	end
end

---@param instance hotfix.Instance
---@param step hotfix.Step
---@param past hotfix.PastTable
function Attempt:extend(instance, step, past)
	local key, value = step.extension.key, nil
	local old = rawget(past.table, key)
	if step.action == "extend" and old ~= nil then
		return
	elseif step.action == "extend" then
		local ok, made = pcall(past_tables.new_value, instance, step, past)
		if made == UNKNOWN then
			error(made)
		elseif not ok then
			return self:refuse_extension(
				instance,
				step,
				("%s: %s"):format(step.extension.problem, (tostring(made):gsub("^.-:%d+: ", "")))
			)
		end
		value = made
	end
	self.log[#self.log + 1], self.is_changed = { past.table, key, old, is_raw = true }, true
	rawset(past.table, key, value)
end

---A default cannot be taken back, so only the commit adds it. Before that it is lent, for `local bag = state.bag`.
---@param instance hotfix.Instance
---@param index integer
---@param step hotfix.Step
function Attempt:add_default(instance, index, step)
	local key = step.path[#step.path]
	local default = { [key] = self:new_value(instance, index, step) }
	if self.phase == "commit" then
		return frameworks.journal().add_defaults(default)
	end
	local lent = frameworks.journal().lend_defaults(default)
	self.log[#self.log + 1] = { lent = lent }
	if lent[key] and instance.values[index] then
		instance.values[index][step.result] = lent[key] -- the commit adds the table that the trial's values hold
	end
end

---@param instance hotfix.Instance
---@param index integer
---@param step hotfix.Step
function Attempt:take_step(instance, index, step)
	local action, is_field = step.action, #step.path > 1
	if action == "run" then
		self.statements[#self.statements + 1] = function()
			instance:evaluate(step.code, true)
		end
	elseif step.extension then
		for _, past in ipairs(instance.past[index]) do
			self:extend(instance, step, past)
		end
	elseif action == "merge" then
		local live, new = current_value(instance, step), self:new_value(instance, index, step)
		local old = instance.originals[index]
		if live == nil then
			self:write(instance, step, new)
		else
			self:merge(live, old or error("the table's old contents cannot be computed again", 0), new)
		end
	elseif action == "default" then
		self:add_default(instance, index, step)
	elseif action == "add" and not is_field and self.fix.is_undo and instance.had[step.id] and not step.is_constant then
		return
	elseif action == "add" then
		local is_kept = step.is_assigned or is_field and not step.is_constant
		if not is_kept or current_value(instance, step) == nil then
			self:write(instance, step, self:new_value(instance, index, step))
		end
	elseif instance.touched[index] and (is_field or action == "refresh") then
		return
	elseif action == "remove" and runs_any(instance, instance.version, instance.plan.users_of_removed) then
		instance.postponed = instance.postponed
			or { version = instance.version, users = instance.plan.users_of_removed }
		table.insert(instance.postponed, step)
	elseif action == "remove" then
		self:write(instance, step, nil)
	else
		self:write(instance, step, self:new_value(instance, index, step))
	end
end

---Whether it does no harm that a step's place cannot be found.
---@param instance hotfix.Instance
---@param step hotfix.Step
---@return boolean
local function may_be_missing(instance, step)
	local root = step.path[1]
	local is_unused = not instance.cells[root] and (instance.plan.recoveries[root] or {}).is_private
	return is_unused or step.is_assigned or step.action == "remove" or instance.file.is_dependent or false
end

---@param instance hotfix.Instance
---@param index integer
---@param step hotfix.Step
---@return string? problem if the place cannot be found
function Attempt:try_step(instance, index, step)
	local ok, problem = true, nil
	if step.path[1] and step.action ~= "default" then
		ok, problem = pcall(locate, instance, step.path)
	end
	if not ok and problem ~= UNKNOWN then
		local text = tostring(problem)
		local has_line = text:find(instance.file.filename .. ":", 1, true) == 1
		return not may_be_missing(instance, step)
				and (has_line and text or ("%s:%d: %s: %s"):format(instance.file.filename, step.line, step.id, text))
			or nil
	elseif ok then
		ok, problem = pcall(self.take_step, self, instance, index, step)
	end
	if problem == UNKNOWN then
		self.needs_trial = true
		if #step.path == 1 and instance.cells[step.id] then
			self:set_cell(instance.cells[step.id], UNKNOWN)
		end
	elseif not ok and not self.needs_trial and not instance.file.is_dependent then
		local text = tostring(problem):gsub("^start%-up:1: ", "")
		if text:find(instance.file.filename .. ":", 1, true) == 1 then
			error(text, 0)
		end
		instance:refuse(step.line, "%s", text)
	end
	return nil
end

---Runs before anything has changed, in this file or another.
---@param instance hotfix.Instance
function Attempt:survey(instance)
	if instance.plan.refusal then
		error(instance.plan.refusal, 0)
	end
	local trial = instance.memory and instance.memory.trial
	trial = trial and trial.fix == self.fix.id and self.phase == "commit" and trial or nil
	instance.is_checking, instance.values = self.phase == "check", trial and trial.values or {}
	instance.touched, instance.originals, instance.had, instance.removed, instance.past = {}, {}, {}, {}, {}
	for key in pairs(instance.cells) do
		instance.had[key] = true
	end
	for key, recovery in pairs(instance.plan.recoveries) do
		if recovery.is_new and not (self.fix.is_undo and instance.had[key]) then
			instance.cells[key] = trial and trial.cells[key] or Instance.new_cell()
		end
	end
	for index, step in ipairs(instance.steps) do
		if step.extension then
			self.tables = self.tables or vm.tables()
			local found, problem = past_tables.find(instance, step, self.tables)
			instance.past[index] = found
			self:refuse_extension(instance, step, problem)
		elseif step.before and step.action == "merge" then
			local ok, original = pcall(instance.evaluate, instance, step.before)
			instance.originals[index] = ok and original or nil
		elseif step.before then
			local ok, is_as_made = pcall(is_untouched, instance, step)
			instance.touched[index] = ok and not is_as_made
		end
	end
end

---@param instance hotfix.Instance
---@param found hotfix.Found
---@return function?
local function convert(instance, found)
	local plan = instance.file.plans[found.version]
	local number = plan.successors[found.number]
	if number then
		local closure = found.successor
		instance:bind(closure, number, found.closure, plan.sources[number])
		return closure
	elseif plan.doubts[found.number] then
		instance:refuse(plan.doubts[found.number], "several functions here could replace a live one: give them names")
	end
	return nil
end

---Makes the new closures, so that a lost variable can be given the same one as every other holder.
---@param instance hotfix.Instance
function Attempt:make_closures(instance)
	for _, found in ipairs(instance.found) do
		local number = instance.file.plans[found.version].successors[found.number]
		if number then
			found.successor = instance.file.is_dependent and found.closure or vm.new_closure(instance.file.main, number)
			instance.functions[number] = instance.functions[number] or found.successor
		end
	end
end

---A closure that cannot be converted refuses the fix, unless it is a part of a call on old code. What such calls make
---after the check must not fail the commit.
---@param instance hotfix.Instance
function Attempt:bind_closures(instance)
	for _, found in ipairs(instance.file.is_dependent and {} or instance.found) do
		local ok, successor = pcall(convert, instance, found)
		if ok then
			self.successors[found.closure] = successor
		elseif successor == UNKNOWN then
			self.needs_trial = true
		elseif not found.call and found.version == instance.version and not self.fix.is_checked then
			error(successor, 0)
		end
		if found.version ~= instance.file.version and (found.call == "running" or not ok and successor ~= UNKNOWN) then
			self.old_lines[("%s:%d"):format(instance.file.filename, debug.getinfo(found.closure, "S").linedefined)] =
				true
			self.is_running_old = self.is_running_old or found.call == "running"
		end
	end
end

---A file's instances may be the remains of reloads. It is enough that one of them has a step's place.
---@param instances hotfix.Instance[] of one file
function Attempt:take_steps(instances)
	local problems, is_done = {}, {}
	for _, instance in ipairs(instances) do
		for index, step in ipairs(instance.steps) do
			local problem, name = self:try_step(instance, index, step), step.id .. step.line
			is_done[name] = is_done[name] or not problem
			problems[#problems + 1] = problem and { name, problem } or nil
		end
	end
	for _, problem in ipairs(problems) do
		if not is_done[problem[1]] and not self.needs_trial then
			error(problem[2], 0)
		end
	end
end

---@param files hotfix.Instance[][]
---@param action fun(attempt: hotfix.Attempt, instance: hotfix.Instance)
function Attempt:for_each(files, action)
	for _, instances in ipairs(files) do
		for _, instance in ipairs(instances) do
			action(self, instance)
		end
	end
end

---@param files hotfix.Instance[][] the instances of each file
function Attempt:run(files)
	self:for_each(files, self.make_closures)
	self:for_each(files, self.survey)
	self:for_each(files, self.bind_closures)
	if self.phase ~= "check" and next(self.successors) then
		self.is_replaced = true
		vm.replace(self.successors)
	end
	self:for_each(files, self.finish_removals)
	for _, instances in ipairs(files) do
		self:take_steps(instances)
	end
end

function Attempt:take_back()
	for index = #self.log, 1, -1 do
		local entry = self.log[index]
		if type(entry[1]) == "function" then
			debug.setupvalue(entry[1], 1, entry[2])
		elseif entry.lent then
			frameworks.journal().take_back_defaults(entry.lent)
		elseif entry.is_raw then
			rawset(entry[1], entry[2], entry[3])
		else
			entry[1][entry[2]] = entry[3]
		end
	end
	if self.is_replaced then
		local predecessors = {}
		for old, new in pairs(self.successors) do
			predecessors[new] = old
		end
		vm.replace(predecessors)
	end
end

return Attempt
