-- Which code can get at a value. Only code that can reach a token can end the skynet.wait on it, and only code that can
-- reach a `respond` function can answer its request. So if no other coroutine can, the wait depends on this one.
--
-- `nearby` is a cheap look at one coroutine's stack, and gives suspects. `is_confined` is the proof: it walks all
-- that the service can reach, as a garbage collector would. Neither calls a metamethod.
local core = require "skynet.core"

local MOST_NEARBY, LARGEST_NEARBY_TABLE = 100, 16
-- A walk of this many values takes about 50 ms. A larger heap proves nothing.
local MOST_IN_A_PROOF = 300000

-- Any code can make a string or a number again, so nothing confines those.
local IS_OBJECT = { table = true, ["function"] = true, userdata = true, thread = true }

local reach = {}

---@param thread thread
---@param visit fun(value: any)
local function visit_stack(thread, visit)
	for level = 0, math.maxinteger do
		local frame = debug.getinfo(thread, level, "f")
		if not frame then
			return
		end
		visit(frame.func)
		for step = 1, -1, -2 do -- the locals, and then the extra arguments
			for index = step, step * math.maxinteger, step do
				local name, value = debug.getlocal(thread, level, index)
				if not name then
					break
				end
				visit(value)
			end
		end
	end
end

---@param object table|function|userdata|thread
---@param visit fun(value: any)
local function visit_contents(object, visit)
	if type(object) == "table" then
		for key, value in next, object do
			visit(key)
			visit(value)
		end
	elseif type(object) == "function" then
		for index = 1, debug.getinfo(object, "u").nups do
			visit((select(2, debug.getupvalue(object, index))))
		end
	elseif type(object) == "userdata" then
		for index = 1, math.maxinteger do
			local value, exists = debug.getuservalue(object, index)
			if not exists then
				break
			end
			visit(value)
		end
	else
		visit_stack(object --[[@as thread]], visit)
	end
end

---@param object table
---@return boolean
local function is_small(object)
	local key
	for _ = 0, LARGEST_NEARBY_TABLE do
		key = next(object, key)
		if key == nil then
			return true
		end
	end
	return false
end

---The objects on a coroutine's stack, and then those in its functions and small tables, the nearest first.
---@param thread thread
---@return any[]
function reach.nearby(thread)
	local found, is_found = {}, {}
	local function visit(value)
		if IS_OBJECT[type(value)] and not is_found[value] and #found < MOST_NEARBY then
			found[#found + 1], is_found[value] = value, true
		end
	end
	visit_stack(thread, visit)
	for _, object in ipairs(found) do
		if #found < MOST_NEARBY and (type(object) == "function" or type(object) == "table" and is_small(object)) then
			visit_contents(object, visit)
		end
	end
	return found
end

---@param target any
---@param blocked table<thread, any>
---@param keepers table<any, true>
---@return boolean
local function walk(target, blocked, keepers)
	local registry = debug.getregistry()
	local queue, is_seen, count, is_reached =
		{ registry }, { [registry] = true, [coroutine.running()] = true }, 0, false
	local function visit(value)
		count = count + 1
		if count > MOST_IN_A_PROOF then
			error "the heap is too large"
		elseif rawequal(value, target) then
			is_reached = true
		elseif IS_OBJECT[type(value)] and not (is_seen[value] or core.is_shared(value)) then
			queue[#queue + 1], is_seen[value] = value, true
		end
	end
	for _, object in ipairs(queue) do
		local kind = type(object)
		if kind == "thread" and coroutine.status(object) == "suspended" and not debug.getinfo(object, 0, "") then
			return false -- the function of a coroutine that has not begun cannot be seen
		elseif not (blocked[object] or kind == "userdata" and blocked[core.thread_of(object)]) then
			visit_contents(object, visit)
			visit(debug.getmetatable(object))
		end
		is_reached = is_reached and not keepers[object]
		if is_reached then
			return false
		end
	end
	return true
end

---Whether it is certain that only the `blocked` coroutines, and the caller, can reach a value.
---@param target any
---@param blocked table<thread, any>
---@param ... any the runtime's own objects that hold the value, and never use it
---@return boolean
function reach.is_confined(target, blocked, ...)
	local keepers = {}
	for _, keeper in pairs { ... } do
		keepers[keeper] = true
	end
	local has_ended, is_confined = pcall(walk, target, blocked, keepers) -- it may also run out of memory
	return has_ended and is_confined
end

return reach
