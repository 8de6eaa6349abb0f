-- Writes values in Lua's syntax, for people to read.
local literals = {}

---@param text string
---@return string literal of Lua, with nothing that a terminal would obey
function literals.quote(text)
	local function escape(bytes)
		return ("\\x%02x"):rep(#bytes):format(bytes:byte(1, -1))
	end
	local unsafe = utf8.len(text) and "[\0-\31\127]" or "[\0-\31\127-\255]"
	return '"' .. text:gsub('[\\"]', "\\%0"):gsub(unsafe, escape):gsub("\xc2[\x80-\x9f]", escape) .. '"'
end

---@param value any without a cycle
---@return string text in Lua's syntax
function literals.show(value)
	if type(value) ~= "table" then
		return type(value) == "string" and literals.quote(value) or tostring(value)
	end
	local list, named = {}, {}
	for index, item in ipairs(value) do
		list[index] = literals.show(item)
	end
	for key, item in pairs(value) do
		if not list[key] then
			local is_name = type(key) == "string" and key:find "^[%a_][%w_]*$"
			named[#named + 1] = (is_name and key or "[" .. literals.show(key) .. "]") .. " = " .. literals.show(item)
		end
	end
	table.sort(named)
	return "{" .. table.concat(table.move(named, 1, #named, #list + 1, list), ", ") .. "}"
end

return literals
