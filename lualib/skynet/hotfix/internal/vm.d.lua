---@meta skynet.hotfix.internal.vm
-- For editors and the type checker: the C part of hot fixes. Never loaded.
-- A version is one compilation of a file, and has a number. A later version has a higher number.

---Keeps a version in memory.
---@class hotfix.Reference

---@class hotfix.Found
---@field closure function
---@field version integer
---@field number integer of its function in the file, in the order of the source. The main function is 0
---@field call? "running"|"made" whether it runs now, or a call that is still in progress has made it
---@field successor function the new closure, once a fix has made it

local vm = {}

---@param path string
---@return string? path without links or dots
---@return string? problem
function vm.real_path(path) end

---@return integer[] addresses of all Lua services
function vm.services() end

---@param action function
---@return any ...
function vm.call_without_yield(action, ...) end

---@return hotfix.Reference[] versions of all files, oldest first
function vm.versions() end

---@param reference hotfix.Reference
---@return integer number
---@return string filename
---@return boolean is_cached
function vm.describe(reference) end

---@param reference hotfix.Reference
---@return string? source unless the file was bytecode
function vm.text(reference) end

---@param text string source without errors
---@param filename string
---@return hotfix.Reference
function vm.compile(text, filename) end

---Until the cache is cleared, a file with this real path that is not in the cache is taken from this version.
---@param reference hotfix.Reference
---@param real_path string
function vm.pin(reference, real_path) end

---Takes a version out of the cache.
---@param reference hotfix.Reference
function vm.forget(reference) end

---@return { name: string, path: string, filename: string }[] modules that have been found, each on a `package.path`
function vm.modules() end

---@param version integer
---@return function main
function vm.load(version) end

---@return integer[] versions that this service has loaded, and not released
function vm.held() end

---@param versions table<integer, any> a set
---@return hotfix.Found[] closures also those that are garbage
function vm.closures(versions) end

---@param key any
---@param value any
---@return table[] tables that have this entry, also those that are garbage
function vm.holders(key, value) end

---@return table[] tables all of the state's own, also those that are garbage
function vm.tables() end

---@param main function from `load`
---@param number integer
---@return function closure whose upvalues are new, and nil
function vm.new_closure(main, number) end

---Replaces every reference to a key of the table with its value. Calls in progress go on with the old function.
---@param successors table<function, function>
function vm.replace(successors) end

return vm
