-- Whole games, on the original's API alone. Each returns "ready", and leaves the measuring to its load tool.
local skynet = require "skynet"

local port = tonumber(skynet.getenv "port")
local workload = {}

function workload.town()
	require "town"(port)
	return "ready"
end

function workload.arena()
	require "arena"(port)
	return "ready"
end

return workload
