-- skynet.manager and skynet.harbor: names, kills, the exit monitor and custom dispatch.
local harbor = require "skynet.harbor"
local scripted = require "support.scripted"
local skynet = require "skynet.manager"
local testing = require "support.testing"

local SERVE_ECHO = 'function() skynet.dispatch("lua", function(_, _, ...) skynet.retpack(...) end) end'
local echo = scripted("echo", ("skynet.start(%s)"):format(SERVE_ECHO))

testing.case("launch starts a module without the launcher", function()
	testing.equal(skynet.call(skynet.launch("snlua", echo), "debug", "SUPPORT", "debug"), true)
	testing.equal(skynet.launch "no_such_module", nil)
end)

testing.case("kill takes an address, its text or a name", function()
	local addresses = { skynet.newservice(echo), skynet.newservice(echo), skynet.newservice(echo) }
	skynet.name(".victim", addresses[3])
	for index, target in ipairs { addresses[1], skynet.address(addresses[2]), ".victim" } do
		skynet.kill(target)
		testing.raises("invalid address", skynet.call, addresses[index], "lua")
	end
end)

testing.case("the first registration of a name wins", function()
	local other = skynet.newservice(echo)
	for _, name in ipairs { ".first", "FIRST" } do
		skynet.register(name)
		skynet.name(name, other)
		testing.equal(harbor.queryname(name), skynet.self())
	end
	testing.expect_log 'global name "FIRST" stays with'
end)

testing.case("calls and queries wait for a global name", function()
	local answer, found
	skynet.fork(function()
		answer = skynet.call("LATE", "lua", "hello")
	end)
	skynet.fork(function()
		found = harbor.queryname "LATE"
	end)
	local address = skynet.newservice(echo)
	harbor.globalname("LATE", address)
	testing.wait_for(function()
		return answer and found
	end)
	testing.equal({ answer, found }, { "hello", address })
	testing.equal(harbor.queryname ".nobody", nil)
end)

testing.case("an invalid name is refused with the reason", function()
	testing.raises("reads as an address", skynet.register, ":0001")
	testing.raises("reads as an address", skynet.register, "42")
	testing.raises("at most 15 bytes", skynet.register, "SIXTEEN_LETTERS_")
	testing.raises("one word", skynet.register, ".two words")
	testing.raises("must be a string", skynet.register, nil)
end)

testing.case("a single node has no links", function()
	harbor.link(2)
	testing.raises("single node", harbor.connect, 2)
	testing.raises("single node", harbor.linkmaster)
end)

testing.case("filter rewrites each message", function()
	local filtered = scripted(
		"filtered",
		([[skynet.filter(function(kind, ...)
			return kind == skynet.PTYPE_SNAX and skynet.PTYPE_LUA or kind, ...
		end, %s)]]):format(SERVE_ECHO)
	)
	skynet.register_protocol { name = "snax", id = skynet.PTYPE_SNAX, pack = skynet.pack, unpack = skynet.unpack }
	testing.equal(skynet.call(skynet.newservice(filtered), "snax", "rewritten"), "rewritten")
end)

testing.case("forward_type hands payloads over to the handler", function()
	local proxy = scripted(
		"proxy",
		[[local target = tonumber((...))
		skynet.register_protocol { name = "raw", id = 100, unpack = function(...) return ... end }
		local map = { [skynet.PTYPE_LUA] = 100, [skynet.PTYPE_RESPONSE] = skynet.PTYPE_RESPONSE }
		skynet.forward_type(map, function()
			skynet.dispatch("raw", function(_, _, ...) skynet.ret(skynet.rawcall(target, "lua", ...)) end)
		end)]]
	)
	local address = skynet.newservice(proxy, skynet.newservice(echo))
	for index = 1, 100 do
		testing.equal(skynet.call(address, "lua", { index }), { index })
	end
	testing.equal(skynet.call(address, "debug", "SUPPORT", "raw"), true)
end)

testing.case("the monitor hears of each service that ends", function()
	local monitor = skynet.monitor(scripted(
		"monitor",
		[[local ended = {}
		skynet.register_protocol {
			name = "client", id = skynet.PTYPE_CLIENT, unpack = function() end,
			dispatch = function(_, source) ended[source] = true end,
		}
		skynet.start(function() skynet.dispatch("lua", function() skynet.retpack(ended) end) end)]]
	))
	local address = skynet.newservice(echo)
	skynet.kill(address)
	testing.wait_for(function()
		return skynet.call(monitor, "lua")[address]
	end)
end)

testing.case("names stay with their services while the table of names grows", function()
	local owners = { skynet.newservice(echo), skynet.newservice(echo) }
	for i = 1, 1000 do
		skynet.name(".many" .. i, owners[i % 2 + 1])
	end
	skynet.kill(owners[1])
	for i = 1, 1000 do
		testing.equal(skynet.localname(".many" .. i), i % 2 == 1 and owners[2] or nil, i)
	end
end)

testing.case("a name that has just been found is free after its service has ended, and finds its next owner", function()
	for _, name in ipairs { ".moving", "." .. ("long"):rep(20) } do
		for _ = 1, 20 do
			local owner = skynet.newservice(echo)
			skynet.name(name, owner)
			testing.equal({ skynet.call(name, "lua", 1), skynet.localname(name) }, { 1, owner })
			skynet.kill(owner)
			testing.equal(skynet.localname(name), nil)
		end
	end
end)

testing.run()
