-- The standard gate: tells a watchdog of each connection, and sends its packets to an agent. See docs/gates.md.
local skynet = require "skynet"
local driver = require "skynet.socketdriver"
local gateserver = require "snax.gateserver"
local netpack = require "skynet.netpack"

local redirect, forwarded = skynet.redirect, driver.forwarded

-- Each connection's agent, or false while its packets go to the watchdog.
local agents = {} ---@type table<integer, integer|string|false>
-- The source that the agent sees, unless that is the gate.
local senders = {} ---@type table<integer, integer>
-- Connections whose agent has been found dead.
local lost = {} ---@type table<integer, true>
local watchdog ---@type integer|string

local function tell_watchdog(...)
	skynet.send(watchdog, "lua", "socket", ...)
end

local handler = {}

function handler.open(source, conf)
	watchdog = conf.watchdog or source
	return conf.address, conf.port
end

function handler.connect(fd, address)
	agents[fd] = false
	tell_watchdog("open", fd, address)
end

function handler.message(fd, block, size)
	local agent = agents[fd]
	if not agent then
		tell_watchdog("data", fd, netpack.tostring(block, size))
		forwarded(fd, watchdog, size)
	elseif redirect(agent, senders[fd] or 0, "client", fd, block, size) then
		forwarded(fd, agent, size)
	elseif not lost[fd] then
		lost[fd] = true
		skynet.error(
			("gate: packets from socket %d are dropped: its agent %s is gone"):format(fd, skynet.address(agent))
		)
	end
end

function handler.disconnect(fd)
	agents[fd], senders[fd], lost[fd] = nil, nil, nil
	tell_watchdog("close", fd)
end

function handler.error(fd, cause)
	tell_watchdog("error", fd, cause)
end

function handler.warning(fd, kilobytes)
	tell_watchdog("warning", fd, kilobytes)
end

---@param fd integer
---@param agent integer|string|false
---@param sender? integer
local function set_route(fd, agent, sender)
	if agents[fd] == nil then
		error(("the gate has no connection %s"):format(fd))
	elseif agents[fd] ~= agent then
		driver.rerouted(fd)
	end
	agents[fd], senders[fd], lost[fd] = agent, sender, nil
	gateserver.openclient(fd)
end

local commands = {}

-- Checked here, where the caller gets the error, and not for each packet.
function commands.forward(source, fd, sender, agent)
	agent, sender = agent or source, math.tointeger(sender or 0)
	assert(sender, "forward: the client must be an address")
	assert(type(agent) == "string" or (math.tointeger(agent) or 0) > 0, "forward: the agent must be an address")
	set_route(fd, agent, sender ~= 0 and sender or nil)
end

function commands.accept(_, fd)
	set_route(fd, false)
end

function commands.kick(_, fd)
	gateserver.closeclient(fd)
end

function handler.command(name, source, ...)
	local command = commands[name] or error(("the gate has no command %s"):format(name))
	return command(source, ...)
end

skynet.register_protocol { name = "client", id = skynet.PTYPE_CLIENT }
gateserver.start(handler)
