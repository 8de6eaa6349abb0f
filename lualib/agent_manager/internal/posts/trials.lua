-- Lets one agent of the node at a time run a post that is suspected of crashing the process: see durable/crashes.lua.
local skynet = require "skynet"

---@type { agent: integer, respond: function, watch: skynet.Handle }[] the first has the turn
local queue = {}

local trials = {}

---@param agent integer may have the turn, wait for it, or neither
function trials.finish(agent)
	for place, trial in ipairs(queue) do
		if trial.agent == agent then
			table.remove(queue, place)
			skynet.cancel(trial.watch)
			if place > 1 then
				trial.respond(false)
			elseif queue[1] then
				queue[1].respond(true)
			end
			return
		end
	end
end

---Answers the agent's request when its turn comes.
---@param agent integer
function trials.begin(agent)
	local watch = skynet.watch(agent, function()
		trials.finish(agent)
	end)
	table.insert(queue, { agent = agent, respond = skynet.response(), watch = watch })
	if #queue == 1 then
		queue[1].respond(true)
	end
end

return trials
