-- A whole small game of another shape: JSON over WebSocket, rooms of eight that tick, and no agent for a player.
local skynet = require "skynet"
local socket = require "skynet.socket"

local ROOM_SIZE = 8

return function(port)
	local ranking = skynet.newservice "arena_ranking"
	local admit, players, room = require "skynet.queue"(), 0, nil
	socket.start(socket.listen("127.0.0.1", port, 4096), function(fd, address)
		admit(function()
			room = players % ROOM_SIZE == 0 and skynet.newservice("arena_room", players // ROOM_SIZE, ranking) or room
			players = players + 1
			skynet.send(room, "lua", fd, address)
		end)
	end)
end
