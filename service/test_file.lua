-- The start service of a test's node: loads the test file, runs its cases, and ends the node.
local cases = require "skynet.test.internal.cases"
local skynet = require "skynet.manager"
local test = require "skynet.test"
local virtual_time = require "skynet.internal.virtual_time"

local PATH, FOLDER = assert(skynet.getenv "skynet_test"), assert(skynet.getenv "skynet_test_folder")
local TIMEOUT = tonumber(skynet.getenv "test_timeout") --[[@as integer]]
local HANGS = "it hangs: it has waited for a day of virtual time. If that is meant, use test.advance"

local fork, timeout = skynet.fork, skynet.timeout

---Leaves out the frames of the runner, and of the check that failed.
---@param failure string
---@return string
local function shorten(failure)
	local message, frames = failure:match "^(.*)\nstack traceback:(\n.*)$"
	if not message then
		return failure
	end
	frames = frames:gsub("\n\t%[C%]: in function 'xpcall'\n[^\n]*/test/internal/cases%.lua.*$", "")
	frames = frames:gsub("\n\t%[C%]: in function 'error'", ""):gsub("\n[^\n]*/skynet/test%.lua:[^\n]*", "")
	return frames:find "\n.*\n" and ("%s\nstack traceback:%s"):format(message, frames)
		or message:find(frames:match "^\n\t(.-:%d+:)" or "", 1, true) and message
		or message .. frames
end

---@param fn function
---@return string? failure
local function run_unless_hung(fn)
	local outcome = {}
	local thread
	local function finish(failure)
		outcome.is_known, outcome.failure = true, failure
		skynet.wakeup(outcome)
	end
	fork(function()
		if skynet.call(".test_clock", "lua", "watch") and not outcome.is_known then
			finish(debug.traceback(thread, HANGS))
			skynet.killthread(thread)
		end
	end)
	thread = fork(function()
		finish(cases.try(fn))
	end)
	skynet.wait(outcome)
	return outcome.failure
end

---@param fn function a case, or the file's own code
---@return string? failure
local function try(fn)
	virtual_time.limit(TIMEOUT)
	local began = virtual_time.real_seconds()
	local failure = run_unless_hung(fn)
	test.advance(0) -- what the case has caused does not reach into the next
	io.stdout:flush()
	local output <close> = assert(io.open(FOLDER .. "/output"))
	cases.report(FOLDER, "took", virtual_time.real_seconds() - began, output:seek "end")
	local failure_aside = cases.take_failure_aside()
	failure = failure_aside or failure
	return failure and shorten(failure)
end

local function run()
	local chunk, failure = loadfile(PATH)
	failure = chunk and try(chunk) or failure
	if failure then
		cases.report(FOLDER, "unloaded", failure)
	else
		cases.run(FOLDER, try)
	end
	skynet.abort() -- nothing of this node is worth saving, and a hung agent would delay a shutdown
end

---A check that fails in a fork or a timer would otherwise only be logged, and its case would pass.
---@param fn any
---@return any
local function guarded(fn)
	return type(fn) == "function" and cases.aside(fn) or fn
end

function skynet.fork(fn, ...)
	return fork(guarded(fn), ...)
end

local last_timer, last_guarded -- a timer that repeats may fire millions of times

function skynet.timeout(ticks, fn)
	if fn ~= last_timer then
		last_timer, last_guarded = fn, guarded(fn)
	end
	return timeout(ticks, last_guarded)
end

skynet.start(function()
	skynet.newservice("test_clock", skynet.self())
	fork(run)
end)
