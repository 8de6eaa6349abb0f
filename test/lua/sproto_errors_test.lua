-- Bad schema text, bad values and hostile bytes are Lua errors that name their cause. The sanitizers watch the rest.
local core = require "sproto.core"
local parser = require "sprotoparser"
local samples = require "support.sproto_samples"
local skynet = require "skynet"
local sproto = require "sproto"
local testing = require "support.testing"
local web = require "support.web"

local case, equal, raises = testing.case, testing.equal, testing.raises

local schema = sproto.parse [[
.package { type 0 : integer  session 1 : integer }
.Pair { key 0 : double  value 1 : string }
.Node {
	id 0 : integer  next 1 : Node  ids 2 : *integer  kids 3 : *Node  by_id 4 : *Node(id)  pairs 5 : *Pair()
	flag 6 : boolean  ratio 7 : double  price 8 : integer(2)  text 9 : string
}
get 1 { request Node  response Node }
nudge 2 { request {}  response nil }
]]

case("a mistake in schema text is named with its line", function()
	for text, want in pairs {
		[".A {\n a 0 integer }"] = "2: syntax error: expected ':', found 'integer'",
		[".A {\r\n\r\n a 0 ： integer }"] = "3: syntax error: expected ':', found '：'",
		[".A { # }\n"] = "2: syntax error: expected a field, a nested type or '}', found the end",
		[".A {\n a 0 : B }"] = "2: undefined type B",
		["p 1 {\n request B }"] = "2: undefined type B",
		[".A {}\n.A {}"] = "2: type A is defined twice",
		[".A { a 0 : A\n a 1 : A }"] = "2: field a is defined twice in type A",
		[".A { a 0 : A\n b 0 : A }"] = "2: fields a and b both have tag 0 in type A",
		["p 1 {}\nq 1 {}"] = "2: protocols p and q both have tag 1",
		["p 1 { request {} request {} }"] = "1: protocol p has two requests",
		[".A { a 32767 : A }"] = "1: 32767 is too large for a tag: the limit is 32766",
		[".A { a 0 : string(2) }"] = "1: field a has a count of digits, which only an integer can have",
		[".A { a 0 : *string() }"] = "1: map a must hold structs, not string",
		[".A { a 0 : *A() }"] = "1: map a needs a type with two fields; A has 1",
		[".A { a 0 : *A(b) }"] = "1: the key b of map a is not a field of A",
		[".A { a 0 : *A(a) }"] = "1: the key a of map a is not of a built-in type",
		[(".A{"):rep(1000)] = "1: types are nested more than 100 deep",
		[".A {}\n\xFE\xFF\0."] = "2: the text is UTF-16; save it as UTF-8",
		[".\0A\0"] = "1: the text is UTF-16; save it as UTF-8",
		["\xFF\xFE.\0"] = "1: the text is UTF-16; save it as UTF-8",
	} do
		equal({ pcall(parser.parse, text, "game.sproto") }, { false, "game.sproto:" .. want })
	end
end)

case("line ends and a byte-order mark make no difference", function()
	local text = "# \xB2\xE2\n.A { # note\n a 0 : integer\n}\np 1 {}"
	for _, saved in ipairs { "\xEF\xBB\xBF" .. text, text:gsub("\n", "\r\n"), (text:gsub("\n", "\r")) } do
		equal(parser.parse(saved), parser.parse(text))
	end
	local files = { "", ".A {}\r\n", "# note\n.B {}", "p 1 {}" }
	equal(parser.parse(table.concat(files, "\xEF\xBB\xBF")), parser.parse(table.concat(files)))
end)

case("a bad value is named by its path", function()
	for want, value in pairs {
		["Node: table expected, got string"] = "text",
		["Node.id: integer expected, got 1.5"] = { id = 1.5 },
		["Node.next.ids[2]: integer expected, got boolean"] = { next = { ids = { 1, true } } },
		["Node.kids[2].flag: boolean expected, got number"] = { kids = { {}, { flag = 1 } } },
		['Node.by_id["x"].text: string expected, got number'] = { by_id = { x = { text = 1 } } },
		["Node.pairs[2].value: string expected, got table"] = { pairs = { [2] = {} } },
		["Node.ratio: number expected, got string"] = { ratio = "half" },
		["Node.price: 1e+30 is out of range"] = { price = 1e30 },
		["Node.ids: table expected, got number"] = { ids = 1 },
		["Node.pairs: table expected, got userdata"] = { pairs = io.stdout },
	} do
		raises("encode error at " .. want, schema.encode, schema, "Node", value)
	end
end)

local function block(bytes)
	return string.pack("<s4", bytes)
end

-- A record whose only field is a block.
local function holding(tag, bytes)
	return string.pack("<I2I2I2", 2, tag * 2 - 1, 0) .. block(bytes)
end

case("each kind of bad message is named", function()
	local nan = "\2\0\0\0\0\0" .. block(string.pack("<d", 0 / 0)) .. block ""
	for want, bytes in pairs {
		["Node: the data is cut short"] = "\1\0\0\0\xff\xff\xff\xff",
		["Node.next: the data is cut short"] = holding(1, "\xff\xff"),
		["Node.next: stray bytes follow the struct"] = holding(1, "\0\0\0"),
		["Node.next: a small number where a block"] = "\2\0\1\0\2\0",
		["Node.ids: a number of 0 bytes"] = holding(2, "\0\0"),
		["Node.ids: the data is cut short"] = holding(2, "\8abcd"),
		["Node.kids: the data is cut short"] = holding(3, "\xff\xff\xff\x7f"),
		["Node.by_id[1]: the key 'id' is missing"] = holding(4, block "\0\0"),
		["Node.pairs[1]: the value 'value' is missing"] = holding(5, block "\0\0"),
		["Node.pairs[1]: the key 'key' is NaN"] = holding(5, block(nan)),
		["Node.flag: a block of bytes where a boolean belongs"] = holding(6, "\1"),
		["Node.ratio: a number of 4 bytes"] = holding(7, "abcd"),
	} do
		raises("decode error at " .. want, schema.decode, schema, "Node", bytes)
	end
	for _, packed in ipairs { "\1", "\3a", "\xff", "\xff\1abcdefgh" } do
		raises("unpack error: the data is cut short", sproto.unpack, packed)
	end
end)

case("nesting stops at 128 levels, on a coroutine's small stack too", function()
	local value = { id = 0 }
	for _ = 2, 128 do
		local inner = { [0] = value }
		value = { id = 0, by_id = setmetatable(inner, {
			__pairs = function()
				return next, inner
			end,
		}) }
	end
	local bytes = coroutine.wrap(schema.encode)(schema, "Node", value)
	equal(coroutine.wrap(schema.decode)(schema, "Node", bytes), value)
	raises("nested more than 128 deep", schema.encode, schema, "Node", { next = value })
	raises("nested more than 128 deep", schema.decode, schema, "Node", holding(1, bytes))
end)

case("a large message leaves nothing behind, whether or not it fails", function()
	local big = { text = ("x"):rep(1 << 20) }
	local failing = setmetatable({}, {
		__index = function()
			error "from __index"
		end,
	})
	collectgarbage()
	local before = collectgarbage "count"
	equal(schema:pdecode("Node", schema:pencode("Node", big)), big)
	raises("from __index", schema.encode, schema, "Node", { kids = { big, failing } })
	equal(coroutine.resume(coroutine.create(schema.encode), schema, "Node", { kids = { big, failing } }), false)
	collectgarbage()
	assert(collectgarbage "count" < before + 64)
end)

case("a metamethod may encode while its own message is being encoded", function()
	local inner = { text = ("y"):rep(9000) }
	local lazy = setmetatable({}, {
		__index = function(_, name)
			return name == "text" and schema:encode("Node", inner) or nil
		end,
	})
	local outer = schema:decode("Node", schema:encode("Node", { kids = { inner, lazy } }))
	equal({ outer.kids[1], (schema:decode("Node", outer.kids[2].text)) }, { inner, inner })
end)

case("damaged messages and schemas are refused or read, and nothing worse", function()
	local outcomes = {}
	local function count(label, ok, problem)
		assert(ok or problem:find(label, 1, true), problem)
		outcomes[label .. tostring(ok)] = true
	end
	for _ in testing.seeds(150) do
		local text, structs = samples.schema()
		local compiled, name = parser.parse(text), structs[1].path
		local whole = sproto.new(compiled)
		local bytes = whole:encode(name, samples.value(structs[1], 2))
		for _ = 1, 40 do
			count("decode error", pcall(whole.decode, whole, name, samples.damage(bytes)))
			local ok, damaged = pcall(sproto.new, samples.damage(compiled))
			count("invalid compiled sproto schema", ok, damaged)
			if ok and damaged:exist_type(name) then
				count("decode error", pcall(damaged.decode, damaged, name, bytes))
				count("encode error", pcall(damaged.encode, damaged, name, whole:decode(name, bytes)))
			end
		end
	end
	for _, label in ipairs { "decode error", "encode error", "invalid compiled sproto schema" } do
		assert(outcomes[label .. "true"] and outcomes[label .. "false"], label)
	end
end)

case("a compiled schema with two fields of one name is refused", function()
	local compiled = parser.parse ".A { first 0 : string  other 1 : integer }"
	raises("two fields of a type have the same name", sproto.new, (compiled:gsub("other", "first")))
end)

case("damaged schema text is refused with its line, or compiles to a schema that loads", function()
	local outcomes = {}
	for _ in testing.seeds(1500) do
		local text = web.damage((samples.schema()))
		local ok, result = pcall(parser.parse, text)
		if ok then
			sproto.new(result)
		else
			local line = tonumber(result:match "^schema:(%d+): ")
			assert(line and line <= select(2, text:gsub("[\r\n]", "")) + 1, result)
		end
		outcomes[ok] = true
	end
	assert(outcomes[true] and outcomes[false])
end)

case("mixed-up arguments are refused", function()
	local node = core.querytype(schema.__cobj, "Node")
	raises("sproto type expected", core.encode, schema.__cobj, {})
	raises("sproto schema expected", core.querytype, node, "Node")
	raises("sproto schema expected", sproto.sharenew, "bytes")
	raises("string or pointer expected", core.decode, node, nil)
	raises("size out of range", core.pack, io.stdout, 1000)
	local pointer, size = skynet.pack(1)
	raises("size out of range", core.decode, node, pointer, -1)
	skynet.trash(pointer, size)
end)

case("a host refuses stray packets, and expects no response to a request that failed", function()
	local host = schema:host()
	raises("neither a type nor a session", host.dispatch, host, schema:pencode("package", {}))
	for _, tag in ipairs { 9, -1, (1 << 32) + 1 } do
		raises("protocol " .. tag .. " not found", host.dispatch, host, schema:pencode("package", { type = tag }))
	end
	raises("encode error", host:attach(schema), "get", { id = {} }, 1)
	raises("Unknown session 1", host.dispatch, host, schema:pencode("package", { session = 1 }))
end)

case("a part without fields takes any value", function()
	local host = schema:host()
	local respond = select(4, host:dispatch(host:attach(schema)("nudge", nil, 1)))
	equal({ host:dispatch(respond { ignored = true }) }, { "RESPONSE", 1 })
end)

case("a pending request keeps its schema alive", function()
	local host = schema:host()
	local packet = host:attach(sproto.parse "get 1 { request {} response { id 0 : integer } }")("get", nil, 1)
	collectgarbage()
	collectgarbage()
	equal({ host:dispatch(select(4, host:dispatch(packet)) { id = 7 }) }, { "RESPONSE", 1, { id = 7 } })
end)

case("a finalizer that uses a host after its schema has been freed gets errors", function()
	local outcomes
	local function abandon()
		local late = setmetatable({}, {
			__gc = function(self)
				outcomes = {
					(pcall(self.request, "get", {})),
					(pcall(self.respond, {})),
					(pcall(self.host.dispatch, self.host, self.packet)),
				}
			end,
		})
		local own = sproto.parse ".package { type 0 : integer  session 1 : integer } get 1 { request {} response {} }"
		late.host = own:host()
		late.request = late.host:attach(own)
		late.packet = late.request("get", {}, 1)
		late.respond = select(4, late.host:dispatch(late.packet))
	end
	abandon()
	collectgarbage()
	collectgarbage()
	equal(outcomes, { false, false, false })
end)

testing.run()
