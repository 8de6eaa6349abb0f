-- What a hot fix must know of the two frameworks that take a file's functions away from it: agents, and snax.
local skynet = require "skynet"

local frameworks = {}

local SNAX_GROUPS = { accept = true, response = true }

---@return table? jobs the record of this service, if it is an agent
local function agent()
	local jobs = package.loaded["agent_manager.internal.jobs"]
	return jobs and jobs.behaviour and jobs
end

---@return table? behaviour what this service gave to agent.start
function frameworks.behaviour()
	return (agent() or {}).behaviour
end

---@return table journal of this durable agent's state
function frameworks.journal()
	return (require "agent_manager.internal.journal")
end

---To be called when a fix is in place.
function frameworks.settle()
	local jobs = agent()
	if jobs then
		jobs.commands = jobs.behaviour.commands or jobs.commands
	end
end

---@param outline hotfix.Outline
---@return hotfix.Place[]
local function snax_methods(outline)
	local methods = {}
	for _, place in ipairs(outline.definitions) do
		local group = place.parent
		local is_method = group and not group.kind and SNAX_GROUPS[group.id:match "^_ENV%.(.*)"]
		methods[#methods + 1] = is_method and place or nil
	end
	return methods
end

---The methods of a snax script travel as numbers, which follow the order of the source.
---@param old hotfix.Outline
---@param new hotfix.Outline
---@return integer? token
---@return string? problem
function frameworks.check_snax_order(old, new)
	local before = snax_methods(old)
	for index, method in ipairs(snax_methods(new)) do
		if before[index] and before[index].id ~= method.id then
			return method.token, "callers know snax methods by their order, so add or remove them only at the end"
		end
	end
	return nil
end

---A table whose fields are the methods of one group.
---@param methods snax.Method[]
---@param group string
---@return table
local function snax_group(methods, group)
	local function find(name)
		for _, method in ipairs(methods) do
			if method[2] == group and method[3] == name then
				return method
			end
		end
		return nil
	end
	return setmetatable({}, {
		__index = function(_, name)
			return (find(name) or {})[4]
		end,
		__newindex = function(_, name, body)
			local method = find(name) or { #methods + 1, group, name }
			methods[method[1]], method[4] = method, body
		end,
	})
end

---If a path leads to a method of this snax service, gives the table that stands for the method's group.
---@param path any[]
---@return table?
function frameworks.snax_holder(path)
	local is_system = #path == 2 and (path[2] == "init" or path[2] == "exit")
	local group = path[1] == "_ENV" and (is_system and "system" or #path == 3 and SNAX_GROUPS[path[2]] and path[2])
	local dispatch = group and skynet._proto.snax and skynet.dispatch "snax"
	if not dispatch then
		return nil
	end
	local upvalues = require "skynet.internal.upvalues"
	local methods = upvalues.by_name({ dispatch }).methods
	return methods and snax_group(upvalues.get(methods[1]), tostring(group)) or nil
end

return frameworks
