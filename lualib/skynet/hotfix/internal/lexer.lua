-- Splits Lua source into tokens. The source has been compiled before, so it has no errors.

-- With any other word, "-- hotfix: WORD" is an ordinary comment, and must not pass for a decision.
local MARKS = { run = "run", skip = "skip", copy = "copy", nocopy = "nocopy" }

---A string's text is the same however the source quotes it, and is on one line.
---@class hotfix.Tokens
---@field kinds ("name"|"number"|"string"|"symbol"|"end")[] a keyword is a symbol
---@field texts string[]
---@field lines integer[]
---@field marks table<integer, string> by line: the word in a comment "-- hotfix: WORD"

local KEYWORDS = {}
for word in
	([[and break do else elseif end false for function goto if in local nil not or repeat return then true until
	while]]):gmatch "%a+"
do
	KEYWORDS[word] = true
end

local PAIRS = {}
for symbol in ("== ~= <= >= << >> // :: .."):gmatch "%S+" do
	PAIRS[symbol] = true
end

---@param source string
---@param start integer
---@return integer? last the end of the long bracket that starts there, if one does
local function long_bracket(source, start)
	local level = source:match("^%[(=*)%[", start)
	return level and select(2, source:find("]" .. level .. "]", start, true))
end

---@param source string
---@param start integer
---@return integer last
local function quoted(source, start)
	local stops, at = "[\\" .. source:sub(start, start) .. "]", start - 1
	repeat
		at = assert(source:find(stops, at + 2))
		local is_escape = source:sub(at, at) == "\\"
	until not is_escape
	return at
end

---@param source string
---@param start integer
---@return integer last
local function numeral(source, start)
	local exponent = source:find("^0[xX]", start) and "^[pP][+-]" or "^[eE][+-]"
	local _, last = source:find("^[%w.]+", start)
	if source:find(exponent, last) then
		_, last = source:find("^%d+", last + 2)
	end
	return last --[[@as integer]]
end

---@param source string
---@param start integer
---@return string kind
---@return integer last
local function scan(source, start)
	local _, last = source:find("^[%a_][%w_]*", start)
	if last then
		return KEYWORDS[source:sub(start, last)] and "symbol" or "name", last
	end
	_, last = source:find("^%s+", start)
	if last then
		return "space", last
	elseif source:find("^%-%-", start) then
		return "comment", long_bracket(source, start + 2) or (source:find("\n", start, true) or #source + 1) - 1
	elseif source:find("^%.?%d", start) then
		return "number", numeral(source, start)
	end
	last = source:find("^[\"']", start) and quoted(source, start) or long_bracket(source, start)
	if last then
		return "string", last
	end
	return "symbol", start + (source:find("^%.%.%.", start) and 2 or PAIRS[source:sub(start, start + 1)] and 1 or 0)
end

---@param source string with "\n" for each line end
---@return hotfix.Tokens
return function(source)
	local kinds, texts, lines, marks = {}, {}, {}, {}
	local start, line = 1, 1
	while start <= #source do
		local kind, last = scan(source, start)
		local text = source:sub(start, last)
		if kind == "comment" then
			marks[line] = MARKS[text:match "^%-%-%s*hotfix:%s*(%a+)"]
		elseif kind ~= "space" then
			local count = #kinds + 1
			kinds[count], texts[count], lines[count] = kind, text, line
			if kind == "string" and not text:find '^"[^\\]*$' then
				texts[count] = ("%q"):format(assert(load("return " .. text))()):gsub("\\\n", "\\n")
			end
		end
		if kind ~= "name" and kind ~= "symbol" then
			line = line + select(2, text:gsub("\n", ""))
		end
		start = last + 1
	end
	kinds[#kinds + 1], texts[#kinds + 1], lines[#kinds + 1] = "end", "", line
	return { kinds = kinds, texts = texts, lines = lines, marks = marks }
end
