-- The town game's sproto schemas, parsed once and shared through slots 1 (requests) and 2 (pushes).
local sprotoloader = require "sprotoloader"
local sprotoparser = require "sprotoparser"

local COMMON = [[
.package { type 0 : integer  session 1 : integer }
.Position { x 0 : integer  y 1 : integer  facing 2 : integer }
.Item { id 0 : integer  kind 1 : integer  count 2 : integer  bound 3 : boolean }
]]

local REQUESTS = COMMON
	.. [[
move 1 { request { step 0 : Position } response { at 0 : Position } }
fight 2 { request { skill 0 : integer } response { damage 0 : integer  loot 1 : *Item } }
bag 3 { response { items 0 : *Item } }
say 4 { request { text 0 : string } response { heard 0 : integer } }
]]

local PUSHES = COMMON
	.. [[
moved 1 { request { player 0 : integer  at 1 : Position } }
said 2 { request { name 0 : string  text 1 : string } }
]]

local protocol = {}

function protocol.publish()
	sprotoloader.save(sprotoparser.parse(REQUESTS), 1)
	sprotoloader.save(sprotoparser.parse(PUSHES), 2)
end

-- Returns the host that reads requests, and the encoder of slot `slot`.
function protocol.open(slot)
	local host = sprotoloader.load(1):host "package"
	return host, host:attach(sprotoloader.load(slot))
end

return protocol
