-- A service's side of a hot fix: the debug command HOTFIX. The service loads this on the first request, and unloads it
-- when the fix is over. Only a service that a fix has changed keeps anything: a record for each fixed file.
local loaded = require "skynet.hotfix.internal.loaded"
local skynet = require "skynet"
local vm = require "skynet.hotfix.internal.vm"

local LONGEST_PAUSE <const> = 6000 -- ticks

---What the leader sends.
---@class hotfix.Fix
---@field id integer
---@field is_undo boolean
---@field is_checked? boolean this service has passed the check
---@field is_just_checked? boolean and has not taken the fix yet
---@field files hotfix.File[] a file comes after those whose constants it copies

---@class hotfix.File
---@field path string its real path
---@field filename string for messages
---@field version integer the new one
---@field label string
---@field labels table<integer, string> of each version that may be running.
---@field packed table<integer, string> the plan from each of these
---@field modules table<string, table<string, true>> the values of `package.path` on which each name gives this file
---@field is_dependent? boolean the file itself is not fixed, but has copied a constant of one that is

---@class hotfix.Record
---@field main? function keeps the version in memory
---@field module any the value of the module, if the file is one
---@field [integer] hotfix.Memory

---@class hotfix.Report
---@field refusal? string
---@field failure? string why the fix cannot reach this service
---@field files table<string, string[]> by path: the labels of the versions that it runs
---@field is_changed? boolean
---@field needs_trial? boolean
---@field old_lines? table<string, true>

---@param target hotfix.Target
---@return hotfix.Instance[]
local function instances_of(target)
	local instances = require "skynet.hotfix.internal.instances"(target, target.found, target.record or {})
	for _, instance in ipairs(instances) do
		local has_closure = instance.found[2] or instance.found[1] and instance.found[1].number > 0
		local is_whole = has_closure or target.module or not instance.plan.has_functions
		if not is_whole and not instance.found[1] then
			return {}
		end
		local has_variables = not instance.others or instance.others[instance.found[1].closure]
		instance.steps = is_whole and has_variables and instance.plan.steps or {}
	end
	return instances
end

---@param instance hotfix.Instance that a commit has changed
---@param memory hotfix.Memory
local function note_commit(instance, memory)
	memory.version, memory.cells, memory.trial = instance.file.version, instance.cells, nil
	memory.postponed = instance.postponed
	for id, value in pairs(instance.removed) do
		memory.removed = memory.removed or {}
		memory.removed[id] = value
	end
	for key, cell in pairs(memory.cells) do
		-- A function that has been removed would keep its old code in memory.
		memory.cells[key] = (instance.plan.recoveries[key] or type(cell()) ~= "function") and cell or nil
	end
end

---Even a check or a refusal leaves a record if the file has no closures, because nothing else tells its version.
---@param attempt hotfix.Attempt
---@param instances hotfix.Instance[] of one file
---@param has_passed boolean
local function remember(attempt, instances, has_passed)
	local file, version = instances[1].file, instances[1].version
	local phase = (has_passed or attempt.phase == "trial") and attempt.phase or "check"
	if file.is_dependent or phase == "check" and file.found[1] then
		return
	end
	local record = { module = package.loaded[file.module] }
	for index, instance in ipairs(instances) do
		record[index] = instance.memory or { version = instance.version, cells = {} }
		if phase == "commit" then
			note_commit(instance, record[index])
		elseif phase == "trial" then
			record[index].trial = { fix = attempt.fix.id, cells = instance.cells, values = instance.values }
			for key in pairs(instance.had or {}) do
				record[index].cells[key] = instance.cells[key]
			end
		end
	end
	if phase == "commit" then
		record.main = file.main
	else
		local is_loaded, main = pcall(vm.load, version)
		record.main = is_loaded and main or nil
	end
	loaded.records(true)[file.path] = record
end

---@param fix hotfix.Fix
---@param phase "status"|"check"|"trial"|"commit"
---@param targets hotfix.Target[]
---@return hotfix.Report
---@return hotfix.Attempt?
local function attempt_fix(fix, phase, targets)
	local attempt = require("skynet.hotfix.internal.attempt").new(fix, phase --[[@as "check"]])
	local report, files = { files = {} }, {}
	local function set(cell, value)
		attempt:set_cell(cell, value)
	end
	for _, target in ipairs(targets) do
		local instances, labels = instances_of(target), {}
		for index, instance in ipairs(instances) do
			labels[index] = target.labels[instance.version]
			report.is_changed = report.is_changed or labels[index] ~= target.label
		end
		if instances[1] then
			report.files[target.path], files[#files + 1] = not target.is_dependent and labels or nil, instances
			target.main, target.set = phase ~= "status" and vm.load(target.version) or set, set
		end
	end
	if phase == "status" then
		return report
	end
	local ok, problem = pcall(vm.call_without_yield, attempt.run, attempt, files)
	if not ok or phase ~= "commit" then
		attempt:take_back()
	end
	for _, instances in ipairs(files) do
		remember(attempt, instances, ok)
	end
	report.refusal, report.needs_trial = not ok and tostring(problem) or nil, attempt.needs_trial
	report.is_changed = report.is_changed or attempt.is_changed
	report.old_lines = next(attempt.old_lines) and attempt.old_lines or nil
	return report, attempt
end

local function unload()
	for name in pairs(package.loaded) do
		if type(name) == "string" and name:find "^skynet%.hotfix%.internal%." then
			package.loaded[name] = nil
		end
	end
end

local take_part

---A call on old code may still make closures, as a start function makes its dispatcher. So while such a call runs, the
---fix is repeated after ever longer pauses, and before a start is reported as done.
---@param packed string a fix
---@param pause integer ticks
local function follow_up(packed, pause)
	local records = loaded.records()
	local fix = skynet.unpack(packed) --[[@as hotfix.Fix]]
	fix.is_checked = true
	for index = #fix.files, 1, -1 do
		local record = records[fix.files[index].path]
		if not (record and record[1].version == fix.files[index].version) then
			table.remove(fix.files, index) -- a later fix has taken over
		end
	end
	take_part("commit", fix, packed, pause)
	unload()
end

---@param packed string a fix
---@param pause integer ticks
local function plan_follow_up(packed, pause)
	if pause <= LONGEST_PAUSE then
		skynet.timeout(pause, function()
			follow_up(packed, pause * 2)
		end)
	end
	local earlier = skynet._after_start
	if skynet._starting and pause == 1 then
		function skynet._after_start()
			skynet._after_start = nil
			if earlier then
				earlier()
			end
			follow_up(packed, LONGEST_PAUSE + 1)
		end
	end
end

---@param phase "status"|"check"|"trial"|"commit"
---@param fix hotfix.Fix
---@param packed string
---@param pause integer
---@return hotfix.Report?
function take_part(phase, fix, packed, pause)
	local is_ready, targets = pcall(loaded.await_targets, fix, phase)
	local failure = loaded.find_uncached(fix, is_ready and targets or {})
	if failure or not is_ready then
		return { files = {}, failure = failure, refusal = not failure and targets or nil }
	elseif not targets[1] then
		return nil
	end
	local report, attempt = attempt_fix(fix, phase, targets)
	if attempt and phase == "commit" and not report.refusal then
		require("skynet.hotfix.internal.frameworks").settle()
		for _, statement in ipairs(attempt.statements) do
			skynet.fork(statement)
		end
		if attempt.is_running_old then
			plan_follow_up(packed, pause)
		end
	end
	return report
end

---@param phase "status"|"check"|"trial"|"commit"|"tidy"
---@param packed string a hotfix.Fix
---@param is_checked? boolean
---@return hotfix.Report? report unless the service has none of the files
return function(phase, packed, is_checked)
	if phase == "tidy" then
		for _, record in pairs(loaded.records()) do
			for _, memory in ipairs(record) do
				memory.trial = nil
			end
		end
		unload()
		return nil
	end
	local fix = skynet.unpack(packed) --[[@as hotfix.Fix]]
	fix.is_checked, fix.is_just_checked = is_checked, is_checked
	---@cast phase "status"|"check"|"trial"|"commit"
	local report = take_part(phase, fix, packed, 1)
	if not report then
		unload()
	end
	return report
end
