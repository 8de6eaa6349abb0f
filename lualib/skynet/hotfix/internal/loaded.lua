-- Finds out which files of a fix this service has loaded, in which versions, and which closures it has of them.
local skynet = require "skynet"
local vm = require "skynet.hotfix.internal.vm"

---A file that this service has loaded.
---@class hotfix.Target: hotfix.File
---@field plans table<integer, hotfix.Plan>
---@field found hotfix.Found[]
---@field module? string
---@field record? hotfix.Record
---@field loaded_version integer for a file of which no closure is left
---@field main function
---@field set fun(cell: function, value: any)

local loaded = {}

---What earlier fixes have left in this service. It outlasts these modules, which are unloaded after each fix.
---@param is_to_write? boolean
---@return table<string, hotfix.Record> records by real path
function loaded.records(is_to_write)
	local registry = debug.getregistry()
	local records = registry["skynet.hotfix"] or {}
	if is_to_write then
		registry["skynet.hotfix"] = records
	end
	return records
end

---@param file hotfix.File
---@return string? name under which this service has required the file
local function module_name(file)
	for name, paths in pairs(file.modules) do
		local filename = package.loaded[name] ~= nil
			and not paths[package.path]
			and package.searchpath(name, package.path)
		if
			package.loaded[name] ~= nil and (paths[package.path] or filename and vm.real_path(filename) == file.path)
		then
			return name
		end
	end
	return nil
end

local Plans = {}

function Plans.__index(plans, version)
	plans[version] = skynet.unpack(plans.packed[version])
	return plans[version]
end

---@param target hotfix.Target
---@param held integer[]
---@return integer version that the service has loaded last, or 0. An earlier phase may have loaded the new version too
local function last_loaded(target, held)
	local last, has_new = 0, false
	for _, version in ipairs(held) do
		has_new = has_new or version == target.version
		last = target.labels[version] and version ~= target.version and math.max(version, last) or last
	end
	return last == 0 and has_new and target.version or last
end

---@param fix hotfix.Fix
---@return hotfix.Target[]
local function find_targets(fix)
	local targets, by_version, held = {}, {}, vm.held()
	for _, file in ipairs(fix.files) do
		local target = file --[[@as hotfix.Target]]
		local record = loaded.records()[file.path]
		target.module, target.found = module_name(file), {}
		-- A module that has been reloaded starts anew.
		target.record = record and not file.is_dependent and record.module == package.loaded[target.module] and record
			or nil
		target.loaded_version = target.record and record[1].version or last_loaded(target, held)
		if target.loaded_version > 0 or target.module and not file.is_dependent then
			targets[#targets + 1], target.plans = target, setmetatable({ packed = file.packed }, Plans)
			for version in pairs(file.labels) do
				by_version[version] = target
			end
		end
	end
	-- The search also finds garbage. Right after a check, all garbage that matters is of the new version.
	if targets[1] and not fix.is_just_checked then
		collectgarbage()
	end
	for _, target in ipairs(fix.is_just_checked and targets or {}) do
		by_version[target.version] = target.is_dependent and target or nil
	end
	for _, found in ipairs(targets[1] and vm.closures(by_version) or {}) do
		table.insert(by_version[found.version].found, found)
	end
	return targets
end

---@param targets hotfix.Target[]
---@return boolean
local function is_loading(targets)
	for _, target in ipairs(targets) do
		for _, found in ipairs(target.found) do
			if found.number == 0 and found.call == "running" then
				return true
			end
		end
	end
	return false
end

---With the cache off, a service compiles a file for itself, and nobody keeps the source to compare with.
---@param fix hotfix.Fix
---@param targets hotfix.Target[]
---@return string? failure
function loaded.find_uncached(fix, targets)
	local real_paths = {}
	for _, target in ipairs(targets) do
		real_paths[#real_paths + 1] = target.loaded_version == 0 and target.path or nil
	end
	for _, found in ipairs(skynet.cache.mode() ~= "ON" and vm.closures { [0] = true } or {}) do
		local filename = debug.getinfo(found.closure, "S").source:match "^@(.*)"
		real_paths[filename or ""] = real_paths[filename or ""] or filename and vm.real_path(filename)
	end
	for _, path in pairs(real_paths) do
		for _, file in ipairs(fix.files) do
			if file.path == path and not file.is_dependent then
				return ("it has loaded %s with the code cache off"):format(file.filename)
			end
		end
	end
	return nil
end

---@param targets hotfix.Target[]
---@return boolean has_loaded whether any module was new to the service
local function require_new_modules(targets)
	local has_loaded = false
	for _, target in ipairs(targets) do
		local version = target.found[1] and target.found[1].version or target.module and target.loaded_version
		for name, line in pairs(target.packed[version] and target.plans[version].requires or {}) do
			has_loaded = has_loaded or not package.loaded[name]
			local ok, problem = pcall(require, name)
			if not ok then
				local cause = tostring(problem):gsub("^[^\n]-/require%.lua:%d+: ", ""):match "^[^\n]*"
				error(("%s:%d: %s"):format(target.filename, line, cause), 0)
			end
		end
	end
	return has_loaded
end

---Does all that may block. A file that is still running has not made all its functions yet, so this waits for it.
---@param fix hotfix.Fix
---@param phase string
---@return hotfix.Target[]
function loaded.await_targets(fix, phase)
	local targets, pause = find_targets(fix), 1
	if (phase == "trial" or phase == "commit") and require_new_modules(targets) then
		targets = find_targets(fix)
	end
	while phase ~= "status" and is_loading(targets) do
		skynet.sleep(pause)
		targets, pause = find_targets(fix), math.min(pause * 2, 50)
	end
	return targets
end

return loaded
