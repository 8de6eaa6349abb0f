-- A service's side of past_calls.lua: finds the live tables that a function's past calls have filled, and makes the new
-- field's value for each.
local Instance = require "skynet.hotfix.internal.instance"

---@class hotfix.PastTable
---@field table table
---@field siblings? integer how many it holds
---@field cells table<string, function> the variables of its call, as far as its functions have captured them

local past_tables = {}

---@param instance hotfix.Instance
---@param is_old boolean whether to give the numbers of the running version, and not of the new one
---@return table<function, integer> numbers of the closures of that version
local function numbers_of(instance, is_old)
	local numbers = {}
	for _, found in ipairs(instance.found) do
		local number = is_old and found.number or instance.file.plans[found.version].successors[found.number]
		numbers[found.closure] = found.version == instance.version and number or nil
	end
	return numbers
end

---@param instance hotfix.Instance
---@param path? any[]
---@return any
local function value_at(instance, path)
	local ok, value = pcall(instance.read, instance, path, #(path or {}))
	return path and ok and value or nil
end

---@param past hotfix.PastTable
---@param closure function
---@param names table<string, true>
local function borrow(past, closure, names)
	for index = 1, debug.getinfo(closure, "u").nups do
		local name = debug.getupvalue(closure, index)
		if names[name] and not past.cells[name] then
			past.cells[name] = Instance.cell_of(closure, index)
		end
	end
end

---@param instance hotfix.Instance
---@param step hotfix.Step
---@param tables table[]
---@return hotfix.PastTable[]
---@return boolean has_copies whether two of them hold the same closures, so that one may be a copy
local function find_by_siblings(instance, step, tables)
	local siblings, found, holder_of, has_copies = step.extension.siblings, {}, {}, false
	local numbers, homes = numbers_of(instance, step.action == "retract"), {}
	for _, sibling in ipairs(siblings) do
		homes[value_at(instance, sibling.home) or homes] = true
	end
	for _, candidate in ipairs(tables) do
		local past
		for _, sibling in ipairs(homes[candidate] and {} or siblings) do
			local closure = rawget(candidate, sibling.key)
			if numbers[closure] == sibling.number then
				has_copies = has_copies or (holder_of[closure] or candidate) ~= candidate
				past, holder_of[closure] = past or { table = candidate, cells = {} }, candidate
				past.siblings = (past.siblings or 0) + 1
				borrow(past, closure, sibling.lends)
			end
		end
		found[#found + 1] = past
	end
	return found, has_copies
end

---@param object table
---@param class table
---@return boolean
local function inherits(object, class)
	for _ = 1, 16 do -- a class may be its own metatable
		local metatable = debug.getmetatable(object)
		object = metatable and rawget(metatable, "__index")
		if rawequal(metatable, class) or rawequal(object, class) then
			return true
		elseif type(object) ~= "table" then
			return false
		end
	end
	return false
end

---@param class any
---@param tables table[]
---@return hotfix.PastTable[]
local function find_by_class(class, tables)
	local found, is_class = {}, { [class or false] = true }
	for _, candidate in ipairs(tables) do
		local metatable = debug.getmetatable(candidate)
		if metatable then
			is_class[metatable], is_class[rawget(metatable, "__index") or false] = true, true
		end
	end
	for _, candidate in ipairs(class and tables or {}) do
		if not is_class[candidate] and rawget(candidate, "__index") == nil and inherits(candidate, class) then
			found[#found + 1] = { table = candidate, cells = {} }
		end
	end
	return found
end

---@param instance hotfix.Instance
---@param witnesses? table<integer, true>
---@return boolean
local function has_witness(instance, witnesses)
	for _, found in ipairs(instance.found) do
		if witnesses and not found.call and witnesses[instance.file.plans[found.version].successors[found.number]] then
			return true
		end
	end
	return false
end

---@param extension hotfix.Extension
---@param holders hotfix.PastTable[]
---@return hotfix.PastTable[]
---@return string? problem
local function choose_copies(extension, holders)
	local whole = {}
	for _, past in ipairs(holders) do
		whole[#whole + 1] = past.siblings == #extension.siblings and past or nil
	end
	if extension.most_copies == math.maxinteger then
		return whole[1] and whole or holders
	elseif #whole > extension.most_copies or holders[1] and not whole[1] then
		return {}, extension.problem
	end
	return whole
end

---Runs before any closure is replaced.
---@param instance hotfix.Instance
---@param step hotfix.Step
---@param tables table[] all of the service
---@return hotfix.PastTable[]
---@return string? problem
function past_tables.find(instance, step, tables)
	local extension = step.extension
	local found, has_copies = find_by_siblings(instance, step, tables)
	local target = value_at(instance, extension.target)
	if step.action == "retract" then
		return found
	elseif extension.most_copies then
		return choose_copies(extension, found)
	elseif type(target) == "table" then
		local only = { table = target, cells = {} }
		for _, past in ipairs(found) do
			only = past.table == target and past or only
		end
		found, has_copies = { only }, false
	elseif extension.class then
		found = find_by_class(value_at(instance, extension.class), tables)
	end
	if has_copies then
		return {}, extension.problem .. ", and several tables hold its functions"
	elseif not (step.code or extension.number) then
		return {}, (found[1] or has_witness(instance, extension.witnesses)) and extension.problem or nil
	elseif not found[1] and not extension.class and has_witness(instance, extension.witnesses) then
		return {}, extension.problem .. ", and its table cannot be found"
	end
	return found
end

---@param cells table<string, function>
---@return function scope that captures those variables
local function scope_of(cells)
	local names = {}
	for name in pairs(cells) do
		names[#names + 1] = name
	end
	local list = table.concat(names, ", ")
	local scope = assert(load(("local _, %s return function() return %s end"):format(list, list)))()
	for index, name in ipairs(names) do
		debug.upvaluejoin(scope, index, cells[name], 1)
	end
	return scope
end

---@param instance hotfix.Instance
---@param step hotfix.Step
---@param past hotfix.PastTable
---@return any value
function past_tables.new_value(instance, step, past)
	local extension = step.extension
	if not extension.number then
		return (instance:evaluate(step.code))
	elseif extension.variable and not past.cells[extension.variable] then
		past.cells[extension.variable] = Instance.new_cell(past.table)
	end
	return instance:make(extension.number, next(past.cells) and scope_of(past.cells) or nil)
end

return past_tables
