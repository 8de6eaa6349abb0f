-- Adds a transaction's posts and reminders to those of the pipeline's next batch, and gives each new post its key.

local LISTS = { "posts", "consumed", "failed" }
local NONE = {}

---@param change agent_manager.Change
---@param items? agent_manager.Change of the batch
---@param changed? table<string, true> gets the names of the change's reminders
---@param clock integer the stamp of the agent's last post
---@param writer integer
---@param host agent_manager.PipelineHost
---@return agent_manager.Change? items nil if the change has none
---@return integer clock
return function(change, items, changed, clock, writer, host)
	if not (change.reminders or change.posts or change.consumed or change.failed) then
		return nil, clock
	end
	items = items or {}
	for name, reminder in pairs(change.reminders or NONE) do
		items.reminders = items.reminders or change.reminders
		items.reminders[name] = reminder
		if changed then
			changed[name] = true
		end
	end
	for _, part in ipairs(LISTS) do
		local list = change[part]
		for _, item in ipairs(list or NONE) do
			if part ~= "consumed" and not item.key then
				clock = math.max(clock + 1, host.stamp())
				item.key = (">i8i8"):pack(clock, writer)
			end
		end
		items[part] = list and items[part] and table.move(list, 1, #list, #items[part] + 1, items[part])
			or items[part]
			or list
	end
	return items, clock
end
