-- In an agent that is about to move: waits for the replies that its commands have put off with skynet.response. They
-- cannot move with it, so those calls fail when it stops.
local core = require "skynet.core"
local skynet = require "skynet"

-- The order to stop has yet to be answered too.
local OWN = 1

---@param seconds number at most
return function(seconds)
	local deadline = skynet.now() + seconds * 100
	while select(2, core.count_requests()) > OWN and skynet.now() < deadline do
		skynet.sleep(1)
		-- This count leaves out the calls that only wait for the service's end.
		if select(2, skynet.call(skynet.self(), "debug", "CALLS")) <= OWN then
			return
		end
	end
end
