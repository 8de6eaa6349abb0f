-- `require` in coroutines, and when the functions given to skynet.init run.
local files = require "support.files"
local skynet = require "skynet"
local testing = require "support.testing"

local events = {}
package.loaded.note = function(event)
	events[#events + 1] = event
end

local function take_events()
	local taken = events
	events = {}
	return taken
end

local function module(name, body)
	files.write(name .. ".lua", "local skynet, note = require 'skynet', require 'note' " .. body)
end

-- Requires each module in a coroutine of its own. Returns the results by position, to be awaited, and the coroutines.
local function require_together(...)
	local results, threads, count = {}, {}, select("#", ...)
	for i, name in ipairs { ... } do
		threads[i] = skynet.fork(function()
			results[i] = { pcall(require, name) }
			count = count - 1
		end)
	end
	return function(killed)
		testing.wait_for(function()
			return count == (killed or 0)
		end)
		return results
	end,
		threads
end

module("early", "skynet.init(function() skynet.yield() note 'init' skynet.init(function() note 'more' end) end)")
require "early"
events[#events + 1] = "main chunk"

testing.case("what the main chunk registers runs before the start function", function()
	testing.equal(take_events(), { "main chunk", "init", "more" })
end)

testing.case("a module may yield, and its init functions run before require returns", function()
	module("inner", "skynet.init(function() skynet.yield() note 'inner init' end) skynet.yield() return ...")
	module("outer", "skynet.init(function() note 'outer init' end) note(require 'inner') return { ... }")
	testing.equal(require "outer", { "outer", "./outer.lua" })
	testing.equal(take_events(), { "inner init", "inner", "outer init" })
end)

testing.case("coroutines that want the same module wait for one load", function()
	module("slow", "note 'load' skynet.init(function() skynet.yield() note 'init' end) skynet.yield() return 7")
	testing.equal(require_together("slow", "slow", "slow")(), { { true, 7 }, { true, 7 }, { true, 7 } })
	testing.equal(take_events(), { "load", "init" })
end)

testing.case("a module's value is what Lua would make it", function()
	module("silent", "")
	module("negative", "return false")
	module("self_registered", "package.loaded[...] = 'mine'")
	module("preloaded", "return 'file'")
	package.preload.preloaded = function()
		return "preload"
	end
	for name, value in pairs { silent = true, negative = false, self_registered = "mine", preloaded = "preload" } do
		testing.equal(require(name), value, name)
	end
	testing.raises("string expected, got no value", package.searchers[2])
	testing.raises("string expected, got nil", require, nil)
end)

testing.case("a failed load fails its waiters, and can be tried again", function()
	module("flaky", "skynet.yield() assert(package.loaded.mended, 'no database') return 'well'")
	local results = require_together("flaky", "flaky")()
	assert(not results[1][1] and results[1][2]:find "flaky.lua:1: no database\nstack traceback")
	assert(not results[2][1] and results[2][2]:find "^require flaky failed: .*no database")
	package.loaded.mended = true
	testing.equal(require "flaky", "well")
end)

testing.case("a load that is killed fails its waiters", function()
	module("stuck", "note 'began' skynet.wait()")
	local await, threads = require_together("stuck", "stuck")
	skynet.yield()
	testing.equal(take_events(), { "began" })
	skynet.killthread(threads[1])
	testing.equal(await(1)[2], { false, "require stuck failed: its coroutine was killed" })
end)

testing.case("a cycle is an error that names it", function()
	module("entrance", "require 'hen'")
	module("hen", "require 'egg'")
	module("egg", "require 'hen'")
	testing.raises("circular dependency: hen -> egg -> hen", require, "entrance")
end)

testing.case("so is a cycle across coroutines", function()
	module("left", "skynet.yield() require 'right'")
	module("right", "skynet.yield() require 'left'")
	for _, result in ipairs(require_together("left", "right")()) do
		assert(not result[1] and result[2]:find("circular dependency: left -> right -> left", 1, true), result[2])
	end
end)

testing.case("a module that registers itself first may be required back", function()
	module("ping", "local M = {} package.loaded.ping = M M.pong = require 'pong' return M")
	module("pong", "return { ping = require 'ping' }")
	assert(require("ping").pong.ping == require "ping")
end)

testing.case("after start, an init function runs at once", function()
	skynet.init(function()
		events[#events + 1] = "now"
	end)
	testing.equal(take_events(), { "now" })
	testing.raises("skynet.init needs a function, not a string", skynet.init, "later")
end)

module("plain", "return {}")
local plain, with_nul = require "plain", require "plain\0rest"

testing.case("a module's name ends at a NUL byte, as in plain Lua", function()
	assert(with_nul == plain)
end)

testing.run()
