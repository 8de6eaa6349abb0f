-- The orders that only a durable agent gets.
local jobs = require "agent_manager.internal.jobs"
local skynet = require "skynet"

local orders = {}

---@param deaths? table<string, integer>
---@param start integer when the manager began
function orders.deliver(deaths, start)
	jobs.requests:run(require("agent_manager.internal.durable.inbox").deliver, deaths, start)
end

-- From the agent itself, during a delivery.
function orders.run_item()
	require("agent_manager.internal.durable.items").handle()
end

---A try_call has run out of time. The answer does not wait for the store, as one from skynet.ret would.
---@param try_name string
function orders.withdraw(try_name)
	local awaited = jobs.durable.pass_turn and require("agent_manager.internal.durable.turns").withdraw(try_name)
	local source, session = skynet._take_request()
	skynet._answer(source, session, skynet.pack(awaited or nil))
end

---While its node may have lost the agent to another, the manager checks the requests that it passes on: see
---cluster/doubt.lua. A direct request must find out by itself. So it commits even if it changes nothing.
---@param is_in_doubt boolean
function orders.doubt(is_in_doubt)
	local function confirm_reads()
		if jobs.durable.pipeline then
			jobs.durable.pipeline:confirm_reads(is_in_doubt)
		end
	end
	jobs.on_direct = is_in_doubt and confirm_reads or nil
	if not is_in_doubt then
		confirm_reads()
	end
end

return orders
