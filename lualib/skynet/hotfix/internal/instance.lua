-- One run of a file in this service: its variables, and the closures that share them. Most services have run a file
-- once. A module that was reloaded, or a file that was run twice, has several instances.
--
-- A variable is held as a cell: a function whose only upvalue is the variable.
local frameworks = require "skynet.hotfix.internal.frameworks"
local vm = require "skynet.hotfix.internal.vm"

local getupvalue, upvaluejoin = debug.getupvalue, debug.upvaluejoin

---Removals that wait for calls on old code.
---@class hotfix.Removals
---@field version integer of that code
---@field users table<integer, true> the numbers of its functions
---@field [integer] hotfix.Step

---What an instance keeps from one fix to the next.
---@class hotfix.Memory
---@field version integer
---@field cells table<string, function> by key. With those that no function uses now, because an undo may
---@field removed? table<string, any> by id: the values that fixes have taken out of their places
---@field postponed? hotfix.Removals
---@field trial? { fix: integer, cells: table<string, function>, values: table<integer, any[]> } made by a trial

---@class hotfix.Instance
---@field file hotfix.Target
---@field plan hotfix.Plan
---@field version integer
---@field found hotfix.Found[]
---@field memory? hotfix.Memory
---@field cells table<string, function>
---@field functions table<integer, function|false> the new closures by number; false if a function has several
---@field others? table<function, hotfix.Instance> the instance of each closure, if there are several
---@field steps hotfix.Step[] those of the plan, unless this is only a stray closure
---@field values table<integer, any[]> what the code of each step has given
---@field touched table<integer, boolean> by step: its place no longer has the value that start-up gave it
---@field originals table<integer, table> by step that merges: what the old constructor makes
---@field past table<integer, hotfix.PastTable[]> by step that extends or retracts
---@field had table<string, true> the keys of the cells that it had before the fix
---@field removed table<string, any> see hotfix.Memory
---@field postponed? hotfix.Removals
---@field is_checking? boolean nothing with effects may run
local Instance = {}
Instance.__index = Instance

---@type hotfix.Source
local NAMESAKE = {} -- the upvalue's name is its variable's key

---Raised for a value that only code with effects could give.
Instance.UNKNOWN = {}

---@param value any
---@return function cell
function Instance.new_cell(value)
	return function()
		return value
	end
end

---@param closure function
---@param index integer
---@return function cell
function Instance.cell_of(closure, index)
	local cell = Instance.new_cell()
	upvaluejoin(cell, 1, closure, index)
	return cell
end

---@param line integer
---@param message string
function Instance:refuse(line, message, ...)
	error(("%s:%d: " .. message):format(self.file.filename, line, ...), 0)
end

---@param closure function
---@param name string
---@return integer? index
local function upvalue_named(closure, name)
	for index = 1, 255 do
		local found = getupvalue(closure, index)
		if found == name or not found then
			return found and index
		end
	end
	return nil
end

---@param value any
---@return boolean whether it is a table that no other instance has filled
function Instance:may_own(value)
	for _, member in next, self.others and type(value) == "table" and value or {} do
		if self.others[member] and self.others[member] ~= self then
			return false
		end
	end
	return value ~= nil
end

---The table that holds these functions. A copy of it that holds as many of them would make the choice a guess.
---@param key string
---@param recovery hotfix.Recovery
---@return table?
function Instance:find_holder(key, recovery)
	local votes, best, is_tied = {}, nil, false
	for _, found in ipairs(self.found) do
		local number = self.file.plans[found.version].successors[found.number]
		for member, wanted in pairs(recovery.members) do
			for _, holder in ipairs(wanted == number and vm.holders(member, found.closure) or {}) do
				votes[holder] = (votes[holder] or 0) + 1
			end
		end
		if next(votes) and not next(votes, (next(votes))) then
			break
		end
	end
	for holder, count in pairs(votes) do
		if not best or count >= votes[best] then
			best, is_tied = holder, count == votes[best]
		end
	end
	if is_tied then
		self:refuse(recovery.line, "several tables hold the functions of %s, and any may be the original", key)
	end
	return best
end

---@param key string
---@return boolean is_found
---@return any value
function Instance:recover(key)
	local recovery, root = self.plan.recoveries[key] or {}, nil
	if key == "_ENV" then
		local probe = self.plan.probe and self.plan.probe[1]
		return self.plan.has_functions or self.file.module ~= nil or not probe or rawget(_G, probe) ~= nil, _G
	elseif key == "return" then
		root = package.loaded[self.file.module]
	elseif key == "agent.start" then
		root = frameworks.behaviour()
	elseif recovery.number then
		return true, self:function_numbered(recovery.number)
	elseif recovery.code then
		return true, (self:evaluate(recovery.code))
	end
	if self:may_own(root) then
		return true, root
	end
	for _, path in ipairs(recovery.aliases or {}) do
		local ok, value = pcall(self.read, self, path, #path)
		if ok and self:may_own(value) then
			return true, value
		end
	end
	local holder = recovery.members and self:find_holder(key, recovery)
	return holder ~= nil or recovery.is_empty or false, holder
end

---@param key string
---@return function cell
function Instance:cell(key)
	local cell = self.cells[key]
	if not cell then
		local recovery = self.plan.recoveries[key] or { line = 1 }
		cell = Instance.new_cell()
		self.cells[key] = cell -- a function may use its own variable
		local ok, is_found, value = pcall(self.recover, self, key)
		if not (ok and is_found) then
			self.cells[key] = nil
			if not ok then
				error(is_found, 0)
			end
			if key == "return" or key == "_ENV" then
				self:refuse(recovery.line, "the file is no module here, so its values cannot be found")
			end
			local name = key:gsub("#%d+", "")
			self:refuse(recovery.line, "the value of %s is lost: no function of the running version uses it", name)
		end
		debug.setupvalue(cell, 1, value)
	end
	return cell
end

---@param path any[]
---@param length integer how much of it to follow
---@return any
function Instance:read(path, length)
	local value = self:cell(path[1])()
	for index = 2, length do
		if value == Instance.UNKNOWN then
			break
		end
		value = value[path[index]]
	end
	return value == Instance.UNKNOWN and error(value) or value
end

---@param closure function new, and not yet bound
---@param number integer
---@param old? function whose place it takes, or which captures the same variables
---@param sources? table<string, hotfix.Source>
---@param is_scope? boolean whether `old` only lends its variables
function Instance:bind(closure, number, old, sources, is_scope)
	for index = 1, 255 do
		local name = getupvalue(closure, index)
		if not name then
			break
		end
		local source = sources and sources[name] or NAMESAKE
		local key = source == NAMESAKE and name or source.key
		local inherited = old and (source.is_inherited or is_scope or name == "_ENV") and upvalue_named(old, name)
		if inherited and not (is_scope and key) then
			upvaluejoin(closure, index, old --[[@as function]], inherited)
			if source.is_changed and source.constant ~= nil then
				self.file.set(Instance.cell_of(closure, index), source.constant)
			end
		elseif key then
			upvaluejoin(closure, index, self.cells[key] or self:cell(key), 1)
		elseif source.constant ~= nil then
			debug.setupvalue(closure, index, source.constant)
		elseif source.number then
			debug.setupvalue(closure, index, source.number == number and closure or self:make(source.number))
		else
			local line = debug.getinfo(closure, "S").linedefined
			self:refuse(line, "this function needs %s, which its live copies have not captured", name)
		end
	end
end

---@param number integer
---@param scope? function that captures variables for it
---@return function
function Instance:make(number, scope)
	local closure = vm.new_closure(self.file.main, number)
	self:bind(closure, number, scope, self.plan.sources[number], true)
	return closure
end

---@param number integer
---@param scope? function
---@return function
function Instance:function_numbered(number, scope)
	if scope and getupvalue(scope, 1) then
		return self:make(number, scope)
	elseif not self.functions[number] then
		self.functions[number] = vm.new_closure(self.file.main, number)
		self:bind(self.functions[number], number, nil, self.plan.sources[number])
	end
	return self.functions[number] --[[@as function]]
end

---@param code string see expressions.code
---@param is_statement? boolean
---@return any ...
function Instance:evaluate(code, is_statement)
	local variables = setmetatable({}, {
		__index = function(_, key)
			return self:read({ key }, 1)
		end,
		__newindex = function(_, key, value)
			debug.setupvalue(self:cell(key), 1, value)
		end,
	})
	local function function_numbered(number, scope)
		return self:function_numbered(number, scope)
	end
	local function require_module(name)
		return self.is_checking and (package.loaded[name] or error(Instance.UNKNOWN)) or require(name)
	end
	local chunk =
		assert(load("local __V, __F, __R = ... " .. (is_statement and "" or "return ") .. code, "=start-up", "t"))
	return chunk(variables, function_numbered, require_module)
end

return Instance
