-- Turns the new texts of files into a fix: it finds each file's versions that are in memory, and plans the way from
-- each of them. It also finds the other files that have copied one of the changing constants at start-up.
local make_outline = require "skynet.hotfix.internal.outline"
local make_plan = require "skynet.hotfix.internal.planner"
local skynet = require "skynet"
local vm = require "skynet.hotfix.internal.vm"

---A file's new text, as it travels between nodes.
---@class hotfix.Edit
---@field filename string as the operator wrote it
---@field text string

---@class hotfix.Version
---@field reference hotfix.Reference
---@field number integer
---@field filename string
---@field is_cached boolean
---@field text? string
---@field label string

---@class hotfix.Subject: hotfix.File
---@field text string
---@field versions hotfix.Version[] oldest first
---@field reference hotfix.Reference
---@field findings table<integer, hotfix.Findings> by version

local fixes = {}

---Each line end becomes "\n", as it does for Lua's own lexer.
---@param text string
---@return string
function fixes.normalize(text)
	return (text:gsub("^\xEF\xBB\xBF", ""):gsub("^#[^\n]*", ""):gsub("\r\n?", "\n"))
end

---The name by which operators know a version: the same for the same text, on any node. It is a 32-bit FNV-1a hash.
---@param text string
---@return string
function fixes.label(text)
	local hash = 0x811c9dc5
	for index = 1, #text do
		hash = (hash ~ text:byte(index)) * 0x01000193 & 0xffffffff
	end
	return ("%08x"):format(hash)
end

---@return table<string, hotfix.Version[]> versions by real path, oldest first
function fixes.versions()
	local by_path = {}
	for _, reference in ipairs(vm.versions()) do
		local number, filename, is_cached = vm.describe(reference)
		local path = vm.real_path(filename)
		if path then
			by_path[path] = by_path[path] or {}
			table.insert(
				by_path[path],
				{ reference = reference, number = number, filename = filename, is_cached = is_cached }
			)
		end
	end
	return by_path
end

---@param version hotfix.Version
---@return string? text unless it is bytecode
local function text_of(version)
	local text = version.text or vm.text(version.reference)
	version.text = version.text or text and fixes.normalize(text)
	return version.text
end

---@return table<string, table<string, table<string, true>>> modules by real path: see hotfix.File
local function modules_by_path()
	local by_path = {}
	for _, module in ipairs(vm.modules()) do
		local path = vm.real_path(module.filename) or ""
		by_path[path] = by_path[path] or {}
		by_path[path][module.name] = by_path[path][module.name] or {}
		by_path[path][module.name][module.path] = true
	end
	return by_path
end

---Makes the plan from each version of a file.
---@param subject hotfix.Subject
---@param outline_of fun(text: string): hotfix.Outline
---@param is_undo boolean
---@param foreign table<string, true>
---@param texts_with fun(word: string): hotfix.Text[]
local function plan_file(subject, outline_of, is_undo, foreign, texts_with)
	local options =
		{ filename = subject.filename, is_undo = is_undo, foreign = foreign, modules = subject.modules or {} }
	options.texts_with = texts_with
	local new = outline_of(subject.text)
	local function plan(number, label, old)
		local made, findings = make_plan(old or new, new, options)
		made.refusal = not old and subject.filename .. ":1: it runs as bytecode, without its source" or made.refusal
		made.refusal = not subject.is_dependent and made.refusal or nil
		subject.labels[number], subject.packed[number], subject.findings[number] =
			label, skynet.packstring(made), findings
	end
	for _, version in ipairs(subject.versions) do
		local text = text_of(version)
		version.label = text and (text == subject.text and subject.label or fixes.label(text)) or "bytecode"
		plan(version.number, version.label, text and outline_of(text))
	end
end

---@param subject hotfix.Subject
---@param field "provides"|"needs"
---@return table<string, boolean>
local function keys_of(subject, field)
	local keys = {}
	for _, findings in pairs(subject.findings) do
		for key, value in pairs(findings[field]) do
			keys[key] = keys[key] or value
		end
	end
	return keys
end

---Puts each file after those that provide what it needs.
---@param subjects hotfix.Subject[]
---@return hotfix.Subject[]
local function in_order(subjects)
	local ordered, is_seen, providers = {}, {}, {}
	for _, subject in ipairs(subjects) do
		for key in pairs(keys_of(subject, "provides")) do
			providers[key] = providers[key] or {}
			table.insert(providers[key], subject)
		end
	end
	local function visit(subject)
		if not is_seen[subject] then
			is_seen[subject] = true
			for key in pairs(keys_of(subject, "needs")) do
				for _, provider in ipairs(providers[key] or {}) do
					visit(provider)
				end
			end
			ordered[#ordered + 1] = subject
		end
	end
	for _, subject in ipairs(subjects) do
		visit(subject)
	end
	return ordered
end

---@param fields table
---@return hotfix.Subject
local function new_subject(fields)
	fields.labels, fields.packed, fields.findings = {}, {}, {}
	return fields
end

---@param text string
---@param keys table<string, true>
---@return boolean
local function mentions(text, keys)
	for provided in pairs(keys) do
		local key = provided:match "^%l+ (.*)" or provided
		if text:find(key, 1, true) and (not key:find "^[%w_]+$" or text:find("%f[%w_]" .. key .. "%f[^%w_]")) then
			return true
		end
	end
	return false
end

---@param version hotfix.Version
---@param path string
---@return hotfix.Subject
local function new_dependent(version, path)
	return new_subject {
		path = path,
		filename = version.filename,
		text = version.text,
		label = fixes.label(version.text),
		version = version.number,
		versions = { version },
		is_dependent = true,
	}
end

---Plans all files. A copy of a constant may be copied again, so this repeats until no more places change.
---@param fixed hotfix.Subject[]
---@param others table<string, hotfix.Version[]> by path
---@param modules table<string, table> by path
---@param is_undo boolean
---@return hotfix.Subject[]
local function plan_all(fixed, others, modules, is_undo)
	local outlines, foreign, subjects, is_subject = {}, {}, table.move(fixed, 1, #fixed, 1, {}), {}
	local function outline_of(text)
		outlines[text] = outlines[text] or make_outline(text)
		return outlines[text]
	end
	local function texts_with(word)
		local texts = {}
		local function consider(path, filename, text)
			if text and mentions(text, { [word] = true }) then
				texts[#texts + 1] = { outline = outline_of(text), filename = filename, modules = modules[path] or {} }
			end
		end
		for _, subject in ipairs(fixed) do
			consider(subject.path, subject.filename, subject.text)
		end
		for path, versions in pairs(others) do
			local newest = versions[#versions]
			consider(path, newest.filename, text_of(newest))
		end
		return texts
	end
	repeat
		local added = {}
		for _, subject in ipairs(subjects) do
			plan_file(subject, outline_of, is_undo, foreign, texts_with)
			skynet.yield() -- many files take long, and other services need this worker
		end
		for _, subject in ipairs(subjects) do
			for key, is_value in pairs(keys_of(subject, "provides")) do
				if is_value and not foreign[key] then
					added[key], foreign[key] = true, true
				end
			end
		end
		for path, versions in pairs(next(added) and others or {}) do
			for _, version in ipairs(versions) do
				if not is_subject[version] and text_of(version) and mentions(version.text, added) then
					subjects[#subjects + 1], is_subject[version] = new_dependent(version, path), true
				end
			end
		end
	until not next(added)
	local concerned = {}
	for _, subject in ipairs(subjects) do
		concerned[#concerned + 1] = (not subject.is_dependent or next(keys_of(subject, "needs"))) and subject or nil
	end
	return in_order(concerned)
end

---@param edits hotfix.Edit[]
---@return hotfix.Subject[] subjects compiled, but not yet planned
function fixes.compile(edits)
	local subjects, is_listed, versions = {}, {}, fixes.versions()
	for _, edit in ipairs(edits) do
		local path, unresolved = vm.real_path(edit.filename)
		local text = fixes.normalize(edit.text)
		local _, invalid = load(text, "=" .. edit.filename:sub(-40), "t")
		if not path or invalid then
			error(unresolved or edit.filename:sub(1, -41) .. invalid, 0)
		end
		local known = versions[path] and versions[path][#versions[path]]
		local reference = not is_listed[path] and vm.compile(text, known and known.filename or edit.filename)
		subjects[#subjects + 1] = reference
				and new_subject {
					path = path,
					filename = edit.filename,
					text = text,
					label = fixes.label(text),
					reference = reference,
					version = vm.describe(reference),
				}
			or nil
		is_listed[path] = true
	end
	return subjects
end

---@param subject hotfix.Subject
---@return boolean
local function is_emptied(subject)
	for _, version in ipairs(subject.text:find "%S" and {} or subject.versions) do
		if (text_of(version) or ""):find "%S" then
			return true
		end
	end
	return false
end

---@param fixed hotfix.Subject[]
---@param id integer
---@param is_undo boolean
---@param is_status? boolean only the versions are wanted, so no other file is concerned
---@return string fix packed
---@return hotfix.Subject[] subjects with the dependent files
function fixes.plan(fixed, id, is_undo, is_status)
	local others, modules, files = fixes.versions(), modules_by_path(), {}
	for _, subject in ipairs(fixed) do
		subject.versions, others[subject.path] = others[subject.path] or {}, nil
		subject.modules = modules[subject.path] or {}
		if not (is_undo or is_status) and is_emptied(subject) then
			error(subject.filename .. ":1: the file is empty, as it may be while it is being copied", 0)
		end
	end
	local subjects = plan_all(fixed, is_status and {} or others, modules, is_undo)
	for index, subject in ipairs(subjects) do
		files[index] = { modules = modules[subject.path] or {} }
		for _, field in ipairs { "path", "filename", "version", "label", "labels", "packed", "is_dependent" } do
			files[index][field] = subject[field]
		end
	end
	return skynet.packstring { id = id, is_undo = is_undo, files = files }, subjects
end

return fixes
