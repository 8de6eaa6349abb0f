-- Writes the town game's requests for town_load.c, and a typical answer to each for town_floor.c.
local protocol = require "town_protocol"

local LINE = "anyone for the dungeon tonight?"

-- The twenty requests that each client sends in turn: 12 moves, 6 fights, a look in the bag and a line of chat.
local function request_at(step)
	if step % 3 == 0 then
		return "fight", { skill = step }
	elseif step == 10 then
		return "bag", nil
	elseif step == 20 then
		return "say", { text = LINE }
	end
	return "move", { step = { x = step % 3 - 1, y = 1, facing = step * 17 } }
end

-- The reply, the push to the sender, and the push to each other player of the scene.
local function typical_answer(name, args, push)
	local bag = {}
	for i = 1, 100 do
		bag[i] = { id = i, kind = 1000 + i, count = i, bound = i % 3 == 0 }
	end
	if name == "fight" then
		return { damage = 500, loot = { bag[50] } }, "", ""
	elseif name == "bag" then
		return { items = bag }, "", ""
	elseif name == "say" then
		local said = "P" .. push("said", { name = "player500", text = LINE })
		return { heard = 5 }, said, said
	end
	local at = { x = 4, y = 8, facing = args.step.facing }
	return { at = at }, "", "P" .. push("moved", { player = 500, at = at })
end

return function()
	local host, encode = protocol.open(1)
	local _, push = protocol.open(2)
	local requests <close> = assert(io.open("town.requests", "wb"))
	local answers <close> = assert(io.open("town.answers", "wb"))
	for step = 1, 20 do
		local name, args = request_at(step)
		local request = encode(name, args, step)
		local respond = select(4, host:dispatch(request))
		local reply, to_sender, to_others = typical_answer(name, args, push)
		requests:write(string.pack(">s2", request))
		answers:write(string.pack(">s2s2s2", "R" .. respond(reply), to_sender, to_others))
	end
end
