-- Tracing a request across services, as in the original skynet.
local core = require "skynet.core"
local puppet = require "support.puppet"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal = testing.case, testing.equal

local function tag_there()
	return skynet.tracetag()
end

-- The events logged under a tag, once they number `count`.
local function events(tag, count)
	local pattern = "<TRACE " .. tag:gsub("%-", "%%-") .. "> %d+ ([^\n]*)"
	return testing.wait_for(function()
		local found = {}
		for event in testing.wait_for_log(".*"):gmatch(pattern) do
			found[#found + 1] = event
		end
		return #found >= count and found
	end)
end

local function tally(list)
	local counts = {}
	for _, event in ipairs(list) do
		local name = event:gsub(" : .*", "")
		counts[name] = (counts[name] or 0) + 1
	end
	return counts
end

case("a trace follows a call there and back", function()
	local callee = puppet.new()
	local tag, remote = puppet.begin(function()
		skynet.trace "login"
		return skynet.tracetag(), puppet.eval(callee, tag_there)
	end)()
	assert(tag:find("^" .. skynet.address(skynet.self()) .. "%-%d+$"), tag)
	equal(remote, tag)
	local logged = events(tag, 7)
	equal(tally(logged), { ["trace login"] = 1, call = 1, request = 1, response = 1, resume = 1, ["end"] = 2 })
	assert(logged[2]:find "^call : @.*trace_test.lua:%d+", logged[2])
	equal(puppet.eval(callee, tag_there), nil)
	equal(puppet.begin(tag_there)(), nil)
end)

case("a trace shows the reply of a durable agent", function()
	local manager = require("agent_manager").new { service = "scripted_agent", durable = true }
	local address = manager:get_or_load_agent(1)
	local tag, gold = puppet.begin(function()
		skynet.trace()
		return skynet.tracetag(), skynet.call(address, "lua", "add", 5)
	end)()
	equal(gold, 5)
	equal(tally(events(tag, 7)), { trace = 1, call = 1, request = 1, response = 1, resume = 1, ["end"] = 2 })
end)

case("a trace shows sleeps and errors", function()
	testing.expect_log "traced failure"
	local callee = puppet.new()
	local tag = puppet.begin(function()
		skynet.trace()
		skynet.sleep(0)
		pcall(puppet.call, callee, function()
			error "traced failure"
		end)
		return skynet.tracetag()
	end)()
	local counts = tally(events(tag, 7))
	equal({ counts.trace, counts.sleep, counts.call, counts.request, counts.error }, { 1, 1, 1, 1, 1 })
end)

case("traceproto forces tracing on or off", function()
	local callee = puppet.new()
	local function force(flag)
		skynet.traceproto("lua", flag)
	end
	puppet.eval(callee, force, true)
	assert(puppet.eval(callee, tag_there):find(skynet.address(callee), 1, true))
	puppet.eval(callee, force, false)
	local remote = puppet.begin(function()
		skynet.trace()
		return puppet.eval(callee, function()
			skynet.trace()
			return skynet.tracetag()
		end)
	end)()
	equal(remote, false)
	puppet.eval(callee, force, nil)
	equal(puppet.eval(callee, tag_there), nil)
end)

case("tracecall makes one raw call under a given tag", function()
	local reply =
		skynet.unpack(skynet.tracecall("given", puppet.new(), "lua", skynet.pack(true, string.dump(tag_there))))
	equal(reply, "given")
	local expected = { ["tracecall begin"] = 1, request = 1, response = 1, ["end"] = 1, ["tracecall end"] = 1 }
	equal(tally(events("given", 5)), expected)
end)

case("tracelog writes a line, with the callers if given a level", function()
	skynet.tracelog("mine", "plain")
	core.trace("mine", "placed", 1)
	local thread = coroutine.create(function()
		coroutine.yield()
	end)
	coroutine.resume(thread)
	skynet.tracelog("mine", "elsewhere", thread)
	local logged = events("mine", 3)
	equal(logged[1], "plain")
	assert(logged[2]:find "^placed : @%S*trace_test.lua:%d+", logged[2])
	assert(logged[3]:find "^elsewhere : @%S*trace_test.lua:%d+$", logged[3])
end)

testing.run()
