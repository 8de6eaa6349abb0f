-- A stuck handler: the overload of its mailbox, the monitor's report, and SIGNAL 0.
-- threads: 4
local core = require "skynet.core"
local puppet = require "support.puppet"
local skynet = require "skynet"
local testing = require "support.testing"

local case, equal, raises = testing.case, testing.equal, testing.raises

local function spin(key)
	local function forever()
		while true do
		end
	end
	skynet.setenv(key, "spinning")
	if key == "nested" then
		coroutine.wrap(forever)()
	end
	forever()
end

local function stick(key)
	local service = puppet.new()
	local result = puppet.begin(puppet.eval, service, spin, key)
	testing.wait_for(function()
		return skynet.getenv(key)
	end)
	return service, result
end

local function interrupt(service, result)
	testing.expect_log "signal 0"
	core.command("SIGNAL", skynet.address(service) .. " 0")
	raises("signal 0", result)
	puppet.sync(service)
end

case("SIGNAL 0 interrupts a handler, also in a coroutine of its own", function()
	interrupt(stick "plain")
	interrupt(stick "nested")
end)

case("SIGNAL 1 logs the Lua memory in use", function()
	local service = skynet.address(puppet.new())
	core.command("SIGNAL", service .. " 1")
	testing.wait_for_log(service .. "%] Current Memory %d+%.%d+K")
end)

case("overload is reported while the receiver is stuck", function()
	local service, result = stick "overloaded"
	for _ = 1, 2100 do
		puppet.send(service, function() end)
	end
	local length = testing.wait_for_log "May overload, message queue length = (%d+)"
	assert(tonumber(length) >= 1024)
	interrupt(service, result)
end)

case("the monitor reports a stuck handler with its traceback, and stops it only if it was killed", function()
	testing.expect_log "stack traceback:.*stuck_test.lua"
	local started, idle = skynet.now(), puppet.new()
	local service, result = stick "reported"
	local killed, killed_result = stick "killed"
	skynet.kill(killed)
	local address = skynet.address(service)
	testing.wait_for_log(
		address .. "[^\n]*maybe in an endless loop.*" .. address .. "[^\n]*\nstack traceback:.*'forever'"
	)
	assert(skynet.now() - started >= 499)
	raises("was killed", killed_result)
	interrupt(service, result)
	local function read_twice()
		return skynet.endless(), skynet.endless()
	end
	equal({ puppet.eval(service, read_twice) }, { true, false })
	equal({ puppet.eval(idle, read_twice) }, { false, false })
end)

testing.run()
