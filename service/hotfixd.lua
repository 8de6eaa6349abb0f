-- Leads the hot fixes of this node, one at a time: docs/hotfix.md. It starts on first use.
--
-- A fix has up to three phases. In the check, each service works out its new functions and values, and takes them back.
-- If some value needs code with effects, a trial follows, in which each service runs that code and keeps the results.
-- Only then does the cache get the new code, and the commit goes to every service. A service that was launched with the
-- old code exists by then, so none is missed. If one of those refuses, the fix is undone.
--
-- Most fixes only edit functions and constants. Their plans show that no service can refuse, so they skip the check.
local fixes = require "skynet.hotfix.internal.fixes"
local poll = require "skynet.hotfix.internal.poll"
local skynet = require "skynet"
local vm = require "skynet.hotfix.internal.vm"

local MOST_UNDOS <const> = 20

---@type { name: string, reverse: hotfix.Edit[] }[] the fixes that can be undone, oldest first
local history = {}
---@type table<string, string> the name of each file that has been fixed, by real path
local fixed_files = {}
local last_id = 0
---@type table<integer, boolean> the services that have taken part in the current command, and whether each is stuck
local untidy = {}

---One fix on its way.
---@class hotfix.Run
---@field id integer
---@field fixed hotfix.Subject[]
---@field subjects hotfix.Subject[]
---@field packed string
---@field is_undo boolean
local Run = {}
Run.__index = Run

---@param edits hotfix.Edit[]
---@param is_undo boolean
---@param is_status? boolean
---@return hotfix.Run
local function begin(edits, is_undo, is_status)
	last_id = last_id + 1
	local run = setmetatable({ id = last_id, fixed = fixes.compile(edits), is_undo = is_undo }, Run)
	run.packed, run.subjects = fixes.plan(run.fixed, last_id, is_undo, is_status)
	return run
end

---@param phase string
---@param options? hotfix.PollOptions
---@param addresses? integer[]
---@return hotfix.Poll
function Run:ask(phase, options, addresses)
	local answers = poll(addresses or vm.services(), phase, self.packed, options or {})
	for _, group in ipairs { answers.reports, answers.silent } do
		for address in pairs(group) do
			untidy[address] = answers.silent[address] or false
		end
	end
	return answers
end

---@param answers hotfix.Poll
---@return table<string, table<string, integer[]>> addresses by path and label, in order
local function users_of(answers)
	local users = {}
	for address, report in pairs(answers.reports) do
		for path, labels in pairs(report.files) do
			users[path] = users[path] or {}
			for _, label in ipairs(labels) do
				local addresses = users[path][label] or {}
				users[path][label], addresses[#addresses + 1] =
					addresses, addresses[#addresses] ~= address and address or nil
			end
		end
	end
	return users
end

---Calls `visit` for each plan that some service needs.
---@param answers hotfix.Poll
---@param visit fun(findings: hotfix.Findings)
function Run:each_finding(answers, visit)
	local users = users_of(answers)
	for _, subject in ipairs(self.subjects) do
		for _, version in ipairs(subject.versions) do
			if subject.is_dependent or users[subject.path] and users[subject.path][version.label] then
				visit(subject.findings[version.number])
			end
		end
	end
end

---@param answers hotfix.Poll
---@return string? refusal
local function refusal_in(answers)
	for address, report in pairs(answers.reports) do
		if report.refusal then
			return ("refused by %s: %s"):format(skynet.address(address), report.refusal)
		end
	end
	return nil
end

---@param answers hotfix.Poll
---@return hotfix.Result
function Run:result(answers)
	local result, is_listed, old_calls = { updated = 0, failed = {}, changes = {}, versions = {} }, {}, {}
	for _, subject in ipairs(self.fixed) do
		result.versions[subject.filename] = subject.label
	end
	self:each_finding(answers, function(findings)
		for _, change in ipairs(findings.changes) do
			result.changes[#result.changes + 1], is_listed[change] = not is_listed[change] and change or nil, true
		end
	end)
	for address, report in pairs(answers.reports) do
		result.updated = result.updated + (report.is_changed and 1 or 0)
		result.failed[#result.failed + 1] = report.failure and { address = address, error = report.failure } or nil
		for line in pairs(report.old_lines or {}) do
			old_calls[line] = (old_calls[line] or 0) + 1
		end
	end
	for address in pairs(answers.silent) do
		table.insert(result.failed, { address = address, error = "it does not answer, and takes the fix when it does" })
	end
	table.sort(result.failed, function(left, right)
		return left.address < right.address
	end)
	result.old_calls = old_calls
	return result
end

---A file that is refused may be on disk in a state that must not run, and a launch may spell its path in a new way.
---@param edits hotfix.Edit[]
local function keep_cached_versions(edits)
	local versions = fixes.versions()
	for _, edit in ipairs(edits) do
		local path = vm.real_path(edit.filename)
		for _, version in ipairs(versions[path] or {}) do
			if version.is_cached then
				vm.pin(version.reference, path --[[@as string]])
			end
		end
	end
end

---@return boolean whether no service can refuse the fix
function Run:is_sure()
	for _, subject in ipairs(self.subjects) do
		for _, version in ipairs(subject.versions) do
			if not (version.text and subject.findings[version.number].is_sure) then
				return false
			end
		end
	end
	return true
end

---Raises if the fix is refused.
---@param is_dry boolean
---@return hotfix.Poll
function Run:check(is_dry)
	local answers, unsure = self:ask "check", {}
	local refusal = refusal_in(answers)
	for address, report in pairs(answers.reports) do
		unsure[#unsure + 1] = report.needs_trial and address or nil
	end
	if not refusal and not is_dry and unsure[1] then
		refusal = refusal_in(self:ask("trial", {}, unsure))
	end
	return refusal and error(refusal, 0) or answers
end

---The texts that the files had: for each, the newest other version that runs somewhere or is in the cache.
---@param answers hotfix.Poll
---@return hotfix.Edit[]
function Run:reverse(answers)
	local edits, users = {}, users_of(answers)
	for _, subject in ipairs(self.fixed) do
		local text
		for _, version in ipairs(subject.versions) do
			local is_in_use = version.is_cached or users[subject.path] and users[subject.path][version.label]
			text = is_in_use and version.label ~= subject.label and version.text or text
		end
		edits[#edits + 1] = text and { filename = subject.filename, text = text } or nil
	end
	return edits
end

---@param checked hotfix.Poll
---@return hotfix.Poll
function Run:commit(checked)
	for _, subject in ipairs(self.fixed) do
		vm.pin(subject.reference, subject.path)
		fixed_files[subject.path] = subject.filename
	end
	local versions, is_planned = fixes.versions(), true
	for _, subject in ipairs(self.fixed) do
		for _, version in ipairs(versions[subject.path] or {}) do
			if version.number ~= subject.version then
				vm.forget(version.reference)
			end
			is_planned = is_planned and subject.labels[version.number] ~= nil
		end
	end
	if not is_planned then
		self.packed, self.subjects = fixes.plan(self.fixed, self.id, self.is_undo)
	end
	-- This function also keeps the new code in memory until the last stuck service has taken it.
	local function on_late(address, report)
		if report then
			local outcome = report.refusal and "refused: " .. report.refusal or "applied"
			skynet.error(
				("hotfix: %s has answered late. Fix %d is %s"):format(skynet.address(address), self.id, outcome)
			)
		end
	end
	return self:ask("commit", { is_checked = checked.reports, is_stuck = checked.silent, on_late = on_late })
end

---@param edits hotfix.Edit[]
---@param is_undo boolean
---@return hotfix.Result
---@return hotfix.Edit[] reverse
local function apply(edits, is_undo)
	local run = begin(edits, is_undo)
	local checked = not run:is_sure() and run:check(false)
	local committed = run:commit(checked or { reports = {}, silent = {}, errors = {} })
	local reverse, refusal = run:reverse(checked or committed), refusal_in(committed)
	if refusal and not is_undo then
		apply(reverse, true)
	end
	local result = refusal and error(refusal, 0) or run:result(committed)
	for filename, label in pairs(result.versions) do
		local format = "hotfix: %s is now version %s%s; %d services updated, %d failed"
		skynet.error(format:format(filename, label, is_undo and ", by an undo" or "", result.updated, #result.failed))
	end
	return result, reverse
end

local commands = {}

---@param edits hotfix.Edit[]
---@return hotfix.Result
function commands.check(edits)
	keep_cached_versions(edits)
	local run = begin(edits, false)
	return run:result(run:check(true))
end

---@param edits hotfix.Edit[]
---@return hotfix.Result
---@return boolean can_undo
function commands.apply(edits)
	keep_cached_versions(edits)
	local result, reverse = apply(edits, false)
	local labels = {}
	for index, edit in ipairs(edits) do
		labels[index] = result.versions[edit.filename] or ""
	end
	history[#history + 1] = reverse[1] and { name = table.concat(labels, " "), reverse = reverse } or nil
	if #history > MOST_UNDOS then
		table.remove(history, 1)
	end
	return result, reverse[1] ~= nil
end

---@return hotfix.Result
function commands.undo()
	local result = apply((history[#history] or error("there is no fix to undo", 0)).reverse, true)
	history[#history] = nil
	return result
end

---@return string name of the fix that `undo` would undo. It is the same on each node that has taken that fix
function commands.last()
	return history[1] and history[#history].name or ""
end

---@param filenames string[] by default, the files that have been fixed
---@return hotfix.Usage[]
function commands.status(filenames)
	local edits, usages, versions = {}, {}, fixes.versions()
	for _, filename in pairs(filenames[1] and filenames or fixed_files) do
		edits[#edits + 1] = { filename = filename, text = "" }
	end
	local run = begin(edits, false, true)
	local users = users_of(run:ask "status")
	for _, subject in ipairs(run.fixed) do
		local is_cached, by_label = {}, users[subject.path] or {}
		for _, version in ipairs(versions[subject.path] or {}) do
			local label = version.is_cached and subject.labels[version.number]
			is_cached[label or ""], by_label[label or ""] = true, label and (by_label[label] or {}) or nil
		end
		for label, addresses in pairs(by_label) do
			table.sort(addresses)
			local usage = { file = subject.filename, version = label, services = addresses }
			usages[#usages + 1], usage.is_cached = usage, is_cached[label] or false
		end
	end
	return usages
end

---The old code is freed after the operator has had the answer.
---@param command function
local function serve(command, ...)
	skynet.retpack(pcall(command, ...))
	local addresses = {}
	for address in pairs(untidy) do
		addresses[#addresses + 1] = address
	end
	poll(addresses, "tidy", "", { is_stuck = untidy })
	untidy = {}
	collectgarbage()
end

local one_at_a_time = require "skynet.queue"()

skynet.start(function()
	skynet.dispatch("lua", function(_, _, name, ...)
		one_at_a_time(serve, commands[name], ...)
	end)
end)
