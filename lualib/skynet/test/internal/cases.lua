-- The cases of one test file, and its report. The report is a file of lines, each of percent-encoded words:
--
--   case NAME           for every case, before the first one runs
--   start NAME
--   pass NAME
--   fail NAME REASON
--   done                after the last case
local compare = require "skynet.test.internal.compare"
local skynet = require "skynet"

local cases = {}

---@type { name: string, fn: function }[], table<string, true>
local list, names = {}, {}
---@type function[]
local clean_ups = {}
---@type string?
local failure_aside
local has_begun = false

---Appends a line. The file is opened each time, so that any service may report and a crash loses nothing.
---@param folder string
---@param ... any
function cases.report(folder, ...)
	local words = { ... }
	for i, word in ipairs(words) do
		words[i] = tostring(word):gsub("[^!-$&-~]", function(char)
			return ("%%%02X"):format(char:byte())
		end)
	end
	local file <close> = assert(io.open(folder .. "/report", "a"))
	assert(file:write(table.concat(words, " "), "\n"))
end

---@param name string
---@param fn function
---@return string? problem
function cases.add(name, fn)
	if has_begun then
		return "a case cannot be added once the cases have begun to run"
	elseif names[name] then
		return "two cases have the same name: " .. compare.show(name)
	end
	list[#list + 1], names[name] = { name = name, fn = fn }, true
	return nil
end

---@param clean_up function runs when the present case has ended, whether or not it passed
function cases.after_case(clean_up)
	clean_ups[#clean_ups + 1] = clean_up
end

---@param problem any
---@return string
local function with_traceback(problem)
	return compare.error_text(problem) .. debug.traceback("", 2) -- which would cut a text at a zero byte
end

---@param fn function
---@return string? failure
function cases.try(fn, ...)
	local ok, failure = xpcall(fn, with_traceback, ...)
	return not ok and tostring(failure) or nil
end

---Wraps a part of a test that has a coroutine of its own, so that the first failure of such a part is kept.
---@param fn function
---@return function
function cases.aside(fn)
	return function(...)
		local ok, failure = xpcall(fn, with_traceback, ...)
		if not ok then
			failure_aside = failure_aside or tostring(failure)
		end
	end
end

---@return string?
function cases.take_failure_aside()
	local failure = failure_aside
	failure_aside = nil
	return failure
end

---@param folder string of the report
---@param try fun(fn: function): string? runs one case, and returns why it failed
function cases.run(folder, try)
	has_begun = true
	for _, case in ipairs(list) do
		cases.report(folder, "case", case.name)
	end
	for _, case in ipairs(list) do
		skynet.yield() -- or the monitor takes many cases that never block for one endless loop
		cases.report(folder, "start", case.name)
		local failure = try(case.fn)
		while #clean_ups > 0 do
			table.remove(clean_ups)()
		end
		cases.report(folder, failure and "fail" or "pass", case.name, failure)
	end
	cases.report(folder, "done")
end

return cases
