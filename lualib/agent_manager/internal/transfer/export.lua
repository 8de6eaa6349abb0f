-- skynet --export: writes one moment's contents of the store as JSON lines.
local lines = require "agent_manager.internal.transfer.lines"
local open = require "agent_manager.internal.store.open"
local streams = require "agent_manager.internal.transfer.streams"

---An erased agent keeps its version only so that a late commit is refused, and no such commit can reach another store.
---@param item agent_store.Item
---@return boolean
local function is_bare_version(item)
	return item.kind == "agent" and item.value.schema == 0 and next(item.value.fields) == nil
end

---@param setting? string `agent_store`
---@param url agent_store.Url
---@param file integer
---@param progress fun(counts: transfer.Counts)
---@return transfer.Counts
return function(setting, url, file, progress)
	if url.scheme == "sqlite" then -- opening would make the file, and a run in the wrong folder would export nothing
		local database, cause = io.open(url.path)
		if not database then
			error(cause, 0)
		end
		database:close()
	end
	local db, counts = open(setting), lines.new_counts()
	local write, finish = streams.writer(file)
	write(lines.HEADER)
	db:dump(function(item)
		if not is_bare_version(item) then
			write(lines.from_item(item))
			counts[item.kind] = counts[item.kind] + 1
			progress(counts)
		end
	end)
	write(lines.end_line(counts))
	finish()
	db:close()
	return counts
end
