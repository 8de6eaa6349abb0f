-- A durable agent for the tests of placement. It keeps each sender's latest number, and counts those out of order.
local agent = require "agent_manager.agent"
local agent_manager = require "agent_manager"
local skynet = require "skynet"

local state = agent.state { gold = 0, latest = {}, disorder = 0 }
local id
local commands = {}

function commands.add(amount)
	state.gold = state.gold + amount
	return state.gold
end

function commands.follow(sender, number)
	state.disorder = state.disorder + (number == (state.latest[sender] or 0) + 1 and 0 or 1)
	state.latest[sender] = number
end

function commands.latest(sender)
	return state.latest[sender] or 0, state.disorder
end

function commands.gold()
	return state.gold
end

function commands.echo(...)
	state.gold = state.gold + 1
	return ...
end

function commands.node()
	return skynet.getenv "cluster_node", id
end

function commands.raise(problem)
	error(problem, 0)
end

function commands.pay(manager, friend, amount)
	state.gold = state.gold - amount
	agent.post(manager, friend, "add", amount)
end

function commands.remind(seconds, amount)
	agent.remind("add", skynet.time() + seconds, "add", amount)
end

-- Calls a method of a manager.
function commands.use(manager, method, ...)
	manager = agent_manager.open(manager)
	return manager[method](manager, ...)
end

-- Logs that it has begun, waits until the node has the service name ".released", and then runs another command.
function commands.hold(command, ...)
	skynet.error("holding", id)
	while not skynet.localname ".released" do
		skynet.sleep(1)
	end
	return commands[command](...)
end

-- Answers after a time, or never.
function commands.later(ticks)
	local respond = skynet.response()
	skynet.error("put off", id)
	skynet.timeout(ticks, function()
		respond(true, "late")
	end)
end

agent.start {
	commands = commands,
	on_load = function(given)
		id = given
		if id == "slow" then
			commands.hold "gold"
		end
	end,
	on_save = function(reason)
		return not (id == "stubborn" and reason == "move"), "it will not go"
	end,
	on_stop = function(reason)
		if id == "witness" then
			agent_manager.open("players"):agent_send("diary", "add", reason == "move" and 1 or 1000)
		end
	end,
}
