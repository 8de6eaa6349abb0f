-- Notices that this process has been stopped for a while, as by SIGSTOP or by the move of a virtual machine.
--
-- Its lease may have ended meanwhile, and its agents may be on other nodes. The store would refuse their changes, but
-- they could still answer from old state, and a load would disturb the new owner. So the node holds its requests until
-- etcd has confirmed the lease, or until there has been time to learn the newest map.
local members = require "skynet.cluster.internal.members"
local skynet = require "skynet"

local LEASE = tonumber(skynet.getenv "cluster_lease") or 10
-- Seconds. A lease is renewed long before half of it has passed.
local LONGEST_GAP, BETWEEN_BEATS = LEASE / 2, LEASE / 8
local TICKS_TO_CATCH_UP = 100

---@param on_doubt fun(is_in_doubt: boolean)
---@param on_beat? fun(time: number) until that time, requests may pass without `check`
---@return fun(now: number) check to be called before each request, because the timer may not be the first to wake
return function(on_doubt, on_beat)
	local last_beat, doubts = skynet.hpc() / 1e9, 0

	local function resolve()
		if not members.confirm() then
			skynet.sleep(TICKS_TO_CATCH_UP)
		end
		doubts = doubts - 1
		on_doubt(doubts > 0)
	end

	local function check(now)
		if now - last_beat > LONGEST_GAP then
			last_beat, doubts = now, doubts + 1
			on_doubt(true)
			skynet.timeout(0, resolve)
		end
	end

	local function beat()
		local now = skynet.hpc() / 1e9
		check(now)
		last_beat = now
		if on_beat then
			on_beat(now + LONGEST_GAP)
		end
		skynet.timeout(BETWEEN_BEATS * 100, beat)
	end

	beat()
	return check
end
