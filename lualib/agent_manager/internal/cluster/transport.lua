-- Carries a manager object's requests to this node's router, which finds the node of each id.
local skynet = require "skynet"

local JOBS <const> = "agent_manager.internal.jobs"

local call, send, timedcall, loaded = skynet.call, skynet.send, skynet.timedcall, package.loaded

---@param name string of the manager
---@return agent_manager.Transport
return function(name)
	-- The address never changes, because the node stops with its router. A name would cost a look-up in each request.
	local router = assert(skynet.localname ".agent_router")

	---An agent's calls about itself must reach it even while it moves, because the move waits for those calls.
	---@param jobs agent_manager.Jobs
	---@return agent_manager.Id? id if this service is an agent of the manager
	local function own_id(jobs)
		local pipeline = jobs.durable and jobs.durable.pipeline
		return pipeline and pipeline.manager == name and jobs.id or nil
	end

	local transport = {}

	function transport.call(_, protocol, ...)
		local jobs = loaded[JOBS]
		return call(router, protocol, name, jobs and own_id(jobs), ...)
	end

	function transport.agent_call(_, id, command, ...)
		if not command then
			error(("a command's name is needed, not %s"):format(command), 2)
		end
		local jobs = loaded[JOBS]
		return call(router, "lua", name, jobs and own_id(jobs), "message", id, command, ...)
	end

	function transport.timedcall(ticks, _, protocol, ...)
		local jobs = loaded[JOBS]
		return timedcall(ticks, router, protocol, name, jobs and own_id(jobs), ...)
	end

	function transport.send(_, protocol, ...)
		return send(router, protocol, name, nil, ...)
	end

	return transport
end
