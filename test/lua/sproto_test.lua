-- sproto's bytes and API. The expected bytes are what the original skynet's sproto gives.
local core = require "sproto.core"
local parser = require "sprotoparser"
local samples = require "support.sproto_samples"
local skynet = require "skynet"
local sproto = require "sproto"
local testing = require "support.testing"

local case, equal, raises = testing.case, testing.equal, testing.raises

local schema = sproto.parse [[
.package { type 0 : integer  session 1 : integer  ud 2 : string }
.Item { id 0 : integer  label 1 : string }
.All {
	.Inner { next 0 : Inner }
	count 0 : integer  flag 1 : boolean  text 2 : string  ratio 3 : double  price 4 : integer(2)  blob 5 : binary
	inner 6 : Inner  counts 7 : *integer  flags 8 : *boolean  texts 9 : *string  ratios 10 : *double
	items 11 : *Item  by_id 12 : *Item(id)  labels 13 : *Item()  far 30000 : integer
}
buy 1 { request Item  response { ok 0 : boolean } }
ping 2 { response nil }
bye 3 {}
]]

local function hex(bytes)
	return ("%02x"):rep(#bytes):format(bytes:byte(1, -1))
end

case("each kind of field has its bytes", function()
	for _, row in ipairs {
		{ {}, "0000" },
		{ { count = 32766, flag = false }, "0200feff0200" },
		{ { count = 32767 }, "0100000004000000ff7f0000" },
		{ { count = -1 << 31 }, "010000000400000000000080" },
		{ { count = 1 << 31 }, "01000000080000000000008000000000" },
		{ { text = "hi", blob = "\0" }, "040003000000030000000200000068690100000000" },
		{ { ratio = -0.5 }, "02000500000008000000000000000000e0bf" },
		{ { price = -1.25 }, "0200070000000400000083ffffff" },
		{ { inner = { next = {} } }, "02000b0000000a00000001000000020000000000" },
		{ { counts = {}, ratios = {} }, "04000d000000030000000000000000000000" },
		{ { counts = { -1, 2 } }, "02000d0000000900000004ffffffff02000000" },
		{ { counts = { -1, 1 << 40 } }, "02000d0000001100000008ffffffffffffffff0000000000010000" },
		{ { flags = { true, false } }, "02000f000000020000000100" },
		{ { texts = { "", "a" } }, "02001100000009000000000000000100000061" },
		{ { ratios = { 2.0 } }, "02001300000009000000080000000000000040" },
		{ { items = { { id = 1 }, {} } }, "0200150000000e0000000400000001000400020000000000" },
		{ { by_id = { [7] = { id = 7 } } }, "020017000000080000000400000001001000" },
		{ { labels = { [7] = "a" } }, "0200190000000f0000000b0000000200100000000100000061" },
		{ { count = 0, far = 1 }, "030002005dea0400" },
	} do
		local bytes = schema:encode("All", row[1])
		equal(hex(bytes), row[2])
		equal(samples.show { schema:decode("All", bytes) }, samples.show { row[1], #bytes })
	end
end)

case("a schema compiles to its bytes", function()
	local want = "0200000000006700000028000000020000000000010000004d19000000150000000700000001000400020004000200040001"
		.. "0000006d370000000200000000000100000050280000000f00000004000000060001000200010000006b1100000005000000"
		.. "0200080006000400010000007615000000110000000500000010000100010004000100000070"
	equal(hex(parser.parse ".P { k 0 : string  v 2 : *integer(3) } .M { m 0 : *P() } p 7 { response nil }"), want)
end)

case("packing opens, keeps and ends runs", function()
	local full, six, five = "abcdefgh", "abcdef\0\0", "\0\0\0abcde"
	for plain, packed in pairs {
		[""] = "",
		["\0a"] = "\2a",
		[six] = "\x3fabcdef",
		[full .. six] = "\xff\1" .. full .. six,
		[full .. "abcdef"] = "\xff\1" .. full .. six,
		[full .. five .. full] = "\xff\0" .. full .. "\xf8abcde\xff\0" .. full,
		[full:rep(256) .. six] = "\xff\xff" .. full:rep(256) .. "\x3fabcdef",
		[full:rep(513)] = ("\xff\xff" .. full:rep(256)):rep(2) .. "\xff\0" .. full,
	} do
		equal(sproto.pack(plain), packed)
		equal(sproto.unpack(packed), plain .. ("\0"):rep(-#plain % 8))
	end
end)

-- test_sproto.py, given a peer, names the seed and the step that differ.
case("200 random schemas and their values have a known digest", function()
	local digest = 0
	math.randomseed(4)
	for _ = 1, 200 do
		skynet.yield() -- or a sanitized run looks like a stuck handler
		samples.transcribe(sproto, parser, function(_, text)
			for i = 1, #text do
				digest = digest * 1000003 + text:byte(i) + 1
			end
		end)
	end
	equal(digest, 0xab9ae5e648fa4812)
end)

case("values are converted, and read through metatables", function()
	local function round_trip(value)
		return (schema:pdecode("All", schema:pencode("All", value)))
	end
	equal(
		round_trip { count = "12", ratio = "0.5", price = -0.125, extra = 1 },
		{ count = 12, ratio = 0.5, price = -0.13 }
	)
	local labels = setmetatable({}, {
		__pairs = function()
			return pairs { "a", "b" }
		end,
	})
	local hidden = { counts = setmetatable({}, { __index = { 4, 5 } }), labels = labels }
	equal(round_trip(setmetatable({}, { __index = hidden })), { counts = { 4, 5 }, labels = { "a", "b" } })
end)

case("decode takes a pointer and a table to fill, and skips unknown fields", function()
	local bytes = schema:encode("All", { count = 3, text = "unknown to Item", far = 1 })
	local pointer, size = skynet.pack(bytes)
	local into = { kept = true }
	assert(schema:decode("Item", bytes .. "more", into) == into)
	equal(into, { id = 3, kept = true })
	equal(sproto.pack(pointer, size), sproto.pack(skynet.tostring(pointer, size)))
	skynet.trash(pointer, size)
	-- Two packed nils are an empty record.
	pointer, size = skynet.pack(nil, nil)
	equal({ schema:decode("Item", pointer, size, into) }, { into, 2 })
	skynet.trash(pointer, size)
end)

case("types and protocols are found, with their defaults", function()
	equal({ schema:exist_type "All.Inner", schema:exist_type "Inner" }, { true, false })
	equal({ schema:exist_proto "bye", schema:exist_proto(2), schema:exist_proto(4) }, { true, true, false })
	equal(schema:queryproto(3), { name = "bye", tag = 3 })
	equal(schema:queryproto("buy").request, core.querytype(schema.__cobj, "Item"))
	equal(schema:default("buy", "REQUEST"), { id = 0, label = "" })
	equal(schema:default("buy", "RESPONSE"), { ok = false })
	equal(schema:default("bye", "REQUEST"), nil)
	local all = schema:default "All"
	equal({ all.inner, all.by_id, all.texts }, { { __type = "All.Inner" }, { __array = "Item" }, { __array = "" } })
	raises("not found", schema.encode, schema, "Nothing", {})
	raises("not found", schema.request_encode, schema, "nothing", {})
end)

case("requests and responses are coded without a host", function()
	local bytes, tag = schema:request_encode("buy", { id = 5 })
	equal({ schema:request_decode(tag, bytes) }, { { id = 5 }, "buy" })
	equal({ schema:response_decode("buy", schema:response_encode("buy", { ok = true })) }, { { ok = true }, 4 })
	equal({ schema:request_encode "bye" }, { "", 3 })
	equal({ schema:request_decode("bye", "") }, { nil, "bye" })
	equal({ schema:response_encode "ping", schema:response_decode("ping", "") }, { "" })
end)

case("a host pairs a response with its request, once", function()
	local client, server = schema:host(), schema:host "package"
	local request = client:attach(schema)
	local packet = request("buy", { id = 5 }, 9, "u")
	equal(hex(packet), "15030414b10175010c00")
	local kind, name, message, respond, ud = server:dispatch(packet)
	equal({ kind, name, message, ud }, { "REQUEST", "buy", { id = 5 }, "u" })
	packet = respond({ ok = true }, "v")
	equal(hex(packet), "15030114b10176010400")
	equal({ client:dispatch(packet) }, { "RESPONSE", 9, { ok = true }, "v" })
	raises("Unknown session", client.dispatch, client, packet)

	equal({ server:dispatch(request "bye") }, { "REQUEST", "bye" })
	for _, bare in ipairs { "ping", "bye" } do
		respond = select(4, server:dispatch(request(bare, nil, 0)))
		equal({ client:dispatch(respond()) }, { "RESPONSE", 0 })
	end
end)

case("a packet of any size is its header and its message, packed together", function()
	local wide = sproto.parse [[
	.Note { text 0 : string }
	.head { other 0 : integer  ud 1 : Note  session 2 : integer  type 5 : integer }
	echo 7 { request Note  response Note }
	]]
	local host = wide:host "head"
	local request = host:attach(wide)
	for _, size in ipairs { 0, 500, 4070, 4096, 100000 } do
		for _, ud_size in ipairs { 1, 5000 } do
			local note, ud = { text = ("n"):rep(size) }, { text = ("u"):rep(ud_size) }
			local body = wide:encode("Note", note)
			local packet = request(7, note, 1 << 40, ud)
			equal(packet, sproto.pack(wide:encode("head", { type = 7, session = 1 << 40, ud = ud }) .. body))
			local kind, name, message, respond, got_ud = host:dispatch(packet)
			equal({ kind, name, message, got_ud }, { "REQUEST", "echo", note, ud })
			equal({ host:dispatch(respond(note, ud)) }, { "RESPONSE", 1 << 40, note, ud })
			equal({ wide:pdecode("Note", wide:pencode("Note", note)) }, { note, #body })
		end
	end
	local foreign = sproto.pack(wide:encode("head", { other = 1, type = 7 }) .. wide:encode("Note", {}))
	equal({ host:dispatch(foreign) }, { "REQUEST", "echo", {} })
end)

testing.run()
