-- Agents' ids: checking them, comparing them and printing them.

---@alias agent_manager.Id integer|string

---An id in the form by which ids are compared: 7 and "7" both have the key 7.
---@alias agent_manager.Key integer|string

local type, number_type = type, math.type

local ids = {}

---@param id any
---@return agent_manager.Id? id with a whole float made an integer
---@return string? problem
function ids.check(id)
	local kind = number_type(id) or type(id)
	local checked = (kind == "integer" or kind == "string") and id or kind == "float" and math.tointeger(id)
	if checked then
		return checked
	end
	return nil, ("an agent's id is an integer or a string, not %s"):format(id)
end

---A string is the same id as the integer that prints as it. So "7" is 7, but "07" and "7.0" are not.
---@param id agent_manager.Id
---@return agent_manager.Key
function ids.key(id)
	if type(id) ~= "string" then
		return id
	end
	local number = math.tointeger(tonumber(id))
	return number and tostring(number) == id and number or id
end

---An id as it appears in messages: quoted if it is a string, and on one line.
---@param id agent_manager.Id
---@return string
function ids.show(id)
	return type(id) == "string" and (("%q"):format(id):gsub("\n", "n")) or tostring(id)
end

---@param manager string its name
---@param id agent_manager.Id
---@param text string
---@return string message
function ids.describe(manager, id, text)
	return ("agent %s of %s: %s"):format(ids.show(id), manager, text)
end

return ids
