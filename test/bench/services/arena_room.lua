-- A room of the arena game. It serves its players' connections, and ten times a second tells them what has changed.
local cjson = require "cjson"
local skynet = require "skynet"
local socketdriver = require "skynet.socketdriver"
local websocket = require "http.websocket"

local TICK, FULL_HEALTH = 10, 100
local DAMAGE = { rifle = 35 }

local number, ranking = ...
number, ranking = tonumber(number), tonumber(ranking)

local players, changed = {}, {}
local request, handler = {}, {}

local function broadcast(event)
	local text, count = cjson.encode(event), 0
	for fd in pairs(players) do
		websocket.write(fd, text)
		count = count + 1
	end
	return count
end

local function values_of(set)
	local list = {}
	for _, player in pairs(set) do
		list[#list + 1] = player
	end
	return list
end

local function nearest_to(player)
	local nearest, least = player, math.huge
	for _, other in pairs(players) do
		local distance = (other.x - player.x) ^ 2 + (other.y - player.y) ^ 2
		if other ~= player and distance < least then
			nearest, least = other, distance
		end
	end
	return nearest
end

function request.move(player, args)
	player.x, player.y, player.facing = player.x + args.dx, player.y + args.dy, args.facing
	changed[player.name] = player
	return { y = player.y }
end

function request.shoot(player, args)
	local target = nearest_to(player)
	target.health = target.health - DAMAGE[args.weapon]
	changed[target.name] = target
	if target.health <= 0 then
		target.health, player.score = FULL_HEALTH, player.score + 1
		skynet.send(ranking, "lua", "score", player.name, player.score)
	end
	return { hit = target.name, score = player.score }
end

function request.look()
	return { players = values_of(players) }
end

function request.top()
	return { top = skynet.call(ranking, "lua", "top") }
end

function request.say(player, args)
	return { heard = broadcast { event = "said", name = player.name, text = args.text } }
end

local function enter(fd)
	players[fd] = { name = "player" .. fd, x = 0, y = 0, facing = 0, health = FULL_HEALTH, score = 0 }
	skynet.send(ranking, "lua", "score", players[fd].name, 0)
	return players[fd]
end

function handler.message(fd, text)
	local player, args = players[fd] or enter(fd), cjson.decode(text)
	local reply = request[args.op](player, args)
	reply.reply, reply.my_x = args.id, player.x
	websocket.write(fd, cjson.encode(reply))
end

function handler.close(fd)
	players[fd] = nil
end
handler.error = handler.close

local function tick_for_ever()
	skynet.sleep(number % TICK)
	while true do
		skynet.sleep(TICK)
		if next(changed) then
			broadcast { event = "tick", players = values_of(changed) }
			changed = {}
		end
	end
end

skynet.start(function()
	skynet.dispatch("lua", function(_, _, fd, address)
		socketdriver.nodelay(fd)
		websocket.accept(fd, handler, "ws", address)
	end)
	skynet.fork(tick_for_ever)
end)
