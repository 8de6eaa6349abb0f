-- The ten best scores of the arena game, over all its rooms.
local skynet = require "skynet"

local PLACES = 10

local top, command = {}, {}

local function place_of(name)
	for place, entry in ipairs(top) do
		if entry.name == name then
			return place
		end
	end
	return #top + 1
end

function command.score(name, score)
	local place = place_of(name)
	while place > 1 and top[place - 1].score < score do
		top[place] = top[place - 1]
		place = place - 1
	end
	top[place] = { name = name, score = score }
	top[PLACES + 1] = nil
end

function command.top()
	skynet.retpack(top)
end

skynet.start(function()
	skynet.dispatch("lua", function(_, _, name, ...)
		command[name](...)
	end)
end)
