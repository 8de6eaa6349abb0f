-- Undoes the `%XX` escapes in a part of a database's URL. A plus sign stays a plus sign, unlike in a form.

---@param text string
---@param refuse fun(cause: string) raises
---@return string
return function(text, refuse)
	if text:gsub("%%%x%x", ""):find "%%" then
		refuse "a % must be written as %25"
	end
	return (text:gsub("%%(%x%x)", function(hex)
		return string.char(tonumber(hex, 16))
	end))
end
