-- Loads or destroys many ids for one caller. They are given to the lifecycle a window at a time, so that any number
-- fits within the limits on waiting.
local Fifo = require "agent_manager.internal.fifo"

---@class agent_manager.BulkJob
---@field kind "login"|"destroy"
---@field ids agent_manager.Id[]
---@field incoming agent_manager.Incoming
---@field finish fun(results: table, errors: table)
---@field window integer
---@field started integer
---@field answered integer
---@field results table<agent_manager.Id, any>
---@field errors table<agent_manager.Id, string>
---@field common_trace agent_manager.CommonTrace
---@field is_ready? boolean it is in `ready`

-- The jobs that have room in their window, or have ended.
local ready = Fifo.new()

local bulk = { ready = ready }

---@param job agent_manager.BulkJob
local function make_ready(job)
	if not job.is_ready then
		job.is_ready = true
		ready:push(job)
	end
end

---@param settings agent_manager.Settings
---@param kind "login"|"destroy"
---@param ids agent_manager.Id[]
---@param incoming agent_manager.Incoming
---@param finish fun(results: table, errors: table)
function bulk.begin(settings, kind, ids, incoming, finish)
	local at_once = kind == "login" and settings.max_loading or settings.max_stopping
	make_ready {
		kind = kind,
		ids = ids,
		incoming = incoming,
		finish = finish,
		window = math.min(at_once, (settings.max_waiting_total + 1) // 2),
		started = 0,
		answered = 0,
		results = {},
		errors = {},
		common_trace = {},
	}
end

---@param lifecycle agent_manager.Lifecycle
---@param job agent_manager.BulkJob
local function start_one(lifecycle, job)
	job.started = job.started + 1
	local id = job.ids[job.started]
	lifecycle:request {
		kind = job.kind,
		id = id,
		source = job.incoming.source,
		session = job.incoming.session,
		common_trace = job.common_trace,
		reply = function(result, cause)
			job.answered, job.results[id], job.errors[id] = job.answered + 1, result, not result and cause or nil
			make_ready(job)
		end,
	}
end

---Called after an event, if `ready` has jobs.
---Answers come from inside the lifecycle, which must not be entered again from there.
---@param lifecycle agent_manager.Lifecycle
function bulk.advance(lifecycle)
	while ready.count > 0 do
		local job = ready:shift()
		while job.started < #job.ids and job.started - job.answered < job.window do
			start_one(lifecycle, job)
		end
		job.is_ready = false
		if job.answered == #job.ids then
			job.finish(job.results, job.errors)
		end
	end
end

return bulk
