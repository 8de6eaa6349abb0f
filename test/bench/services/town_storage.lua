-- Stands in for a database driver: it encodes each saved player, and keeps the bytes.
local skynet = require "skynet"

local rows = {} -- luacheck: ignore 241 (they are kept, as a database would, and never read)

skynet.start(function()
	skynet.dispatch("lua", function(_, _, key, player)
		rows[key] = skynet.packstring(player)
		skynet.retpack(#player.bag)
	end)
end)
