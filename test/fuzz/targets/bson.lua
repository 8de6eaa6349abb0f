-- bson: whatever it decodes survives encoding, and each of its values can be inspected and replaced.
local bson = require "bson"
local checks = require "fuzz.checks"

local function check_values(document)
	for _, value in pairs(document) do
		local kind, text = bson.type(value)
		if kind == "table" then
			check_values(value)
		elseif kind == "decimal128" then
			assert(select(2, bson.type(bson.decimal128(text))) == text, "a decimal's text")
		elseif kind == "objectid" then
			assert(bson.objectid(text) == value, "an object id's text")
		end
	end
end

local function check_document(bytes)
	local results = checks.parse(256 * #bytes, { "Invalid bson" }, bson.decode, bytes)
	if not results then
		return
	end
	local document = results[1]
	check_values(document)
	local encoded = checks.parse(256 * #bytes, { "utf8" }, bson.encode, document)
	if encoded then
		local indexed = encoded[1]:makeindex()
		for key, value in pairs(document) do
			checks.parse(0, { "differ in size" }, getmetatable(indexed).__newindex, indexed, key, value)
		end
		checks.same(indexed:decode(), document, "a round trip")
	end
end

-- MongoDB takes surrogates. Lua's lax mode does too, but also takes numbers beyond Unicode.
local function is_utf8(text)
	if not utf8.len(text, 1, -1, true) then
		return false
	end
	for _, code in utf8.codes(text, true) do
		if code > 0x10ffff then
			return false
		end
	end
	return true
end

-- A string from a client may look like one of bson's tagged values, and must come back as itself.
local function check_string(text)
	local encoded = checks.parse(16 * #text, { "cannot encode bson field" }, bson.encode, { field = text })
	if encoded then
		checks.same(encoded[1]:decode(), { field = text }, "a string")
		assert((bson.type(text) == "string") == is_utf8(text), "a text became another type")
	end
	local decimal = checks.parse(0, { "bad argument" }, bson.decimal128, text)
	check_values(decimal or {})
end

return function(bytes)
	check_document(bytes)
	-- With the frame put right, far more inputs reach the elements.
	check_document(("<I4"):pack(#bytes + 5) .. bytes .. "\0")
	check_string(bytes)
end
