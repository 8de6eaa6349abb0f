-- ".test_clock": moves the virtual clock of a test's node. That node has one worker, so while this service runs, no
-- other does. The service yields again and again. Whenever no other has a message, it does one of these things:
--
--   for test.advance        fires the next timer; or, if none is due by the advance's end, goes there and answers
--   for a test that waits   fires the next timer, since nothing else can end the wait
--
-- What is outside the node takes real time. So while something may come from there, the clock keeps to real time.
local census = require "skynet.internal.census"
local skynet = require "skynet.manager"
local virtual_time = require "skynet.internal.virtual_time"

local test = ...

local LONGEST_WAIT_MS = 24 * 3600 * 1000 -- virtual; a case that waits longer is taken to hang
local SERVER_TIMEOUT = 1 -- real seconds for which an advance waits for an outside server's answer

---@type { ends_at: integer, respond: function }[] the earliest first
local advances = {}
---@type function?, integer answered when the test hangs; and how long it may still wait
local report_hang, wait_left = nil, LONGEST_WAIT_MS
---@type number? real time from which the node has only waited for an outside server
local awaits_server_since
local is_going = false
---@type thread? waits while the runtime moves the clock
local sleeper

local function wake()
	if sleeper then
		skynet.wakeup(sleeper)
		sleeper = nil
	end
end

---The runtime fires the later timers, which saves a turn of this service for each.
local function step_advance()
	if virtual_time.step(advances[1].ends_at) then
		virtual_time.run(skynet.self(), advances[1].ends_at)
		sleeper = coroutine.running()
		skynet.wait(sleeper)
	else
		table.remove(advances, 1).respond(true)
	end
end

local function step_wait()
	local before = virtual_time.now()
	local has_fired = virtual_time.step(before + wait_left)
	wait_left = wait_left - (virtual_time.now() - before)
	if not has_fired and report_hang then
		report_hang(true, true)
		report_hang = nil
	end
end

local function step_in_real_time()
	virtual_time.pause()
	virtual_time.step(virtual_time.now() + 1)
end

---A server that does not answer delays an advance once, and not at each timer.
---@return boolean
local function may_wait_longer()
	awaits_server_since = awaits_server_since or virtual_time.real_seconds()
	return virtual_time.real_seconds() < awaits_server_since + SERVER_TIMEOUT
end

---@param activity string is not "busy"
local function step(activity)
	if activity ~= "awaits_server" then
		awaits_server_since = nil
	end
	if census.is_stopping() then -- the main thread takes part in a shutdown
		step_in_real_time()
	elseif activity == "awaits_server" and may_wait_longer() then
		virtual_time.pause()
	elseif #advances > 0 then
		step_advance()
	elseif activity == "quiet" then
		step_wait()
	else
		step_in_real_time()
	end
end

local function run()
	while true do
		local activity = virtual_time.activity()
		if activity ~= "busy" and skynet.mqlen() == 0 then
			step(activity)
		end
		skynet.yield()
	end
end

local command = {}

---@param ms integer
function command.advance(ms)
	advances[#advances + 1] = { ends_at = virtual_time.now() + ms, respond = skynet.response() }
	table.sort(advances, function(a, b)
		return a.ends_at < b.ends_at
	end)
	if sleeper then
		virtual_time.run(skynet.self(), advances[1].ends_at)
	end
end

---Answers true if the test hangs, or false at the next such request. The first one sets the clock going.
function command.watch()
	if not is_going then
		is_going = true
		skynet.fork(run)
	elseif report_hang then
		report_hang(true, false)
	end
	report_hang, wait_left = skynet.response(), LONGEST_WAIT_MS
end

local function on_test_gone()
	skynet.error "the test's service has ended"
	skynet.shutdown(1)
end

skynet.register_protocol { name = "system", id = skynet.PTYPE_SYSTEM, unpack = function() end, dispatch = wake }

skynet.start(function()
	skynet.watch(tonumber(test) --[[@as integer]], on_test_gone)
	skynet.dispatch("lua", function(_, _, name, ...)
		command[name](...)
	end)
	skynet.register ".test_clock"
end)
