-- The requests of this node for one manager of the cluster, in the router's service. It turns each into calls to hosts,
-- as router.lua directs, and passes their answers on.
--
-- Even a send travels as a call, which its host answers on accepting it. So a send that is returned, or that never left
-- this node, can go to the next owner.
local Log = require "agent_manager.internal.log"
local Router = require "agent_manager.internal.cluster.router"
local core = require "skynet.core"
local failure = require "agent_manager.internal.failure"
local ids = require "agent_manager.internal.ids"
local shards = require "agent_manager.internal.cluster.shards"
local skynet = require "skynet"
local wire = require "agent_manager.internal.cluster.wire"

local NODE = skynet.getenv "cluster_node"
local LUA, RESPONSE, RETURNED = skynet.PTYPE_LUA, skynet.PTYPE_RESPONSE, wire.RETURNED
local WAIT_TIMEOUT, MOST_HELD = 30, 100000
-- Seconds for which a stopping node holds a request, if some host stays and if none does.
local TIMEOUT_IF_ONE_STAYS, TIMEOUT_IF_NONE_STAYS = 5, 0.5

local hpc, packstring, send = skynet.hpc, skynet.packstring, core.send

---What a caller has asked for, or the `whole` of the parts of that.
---@class agent_manager.cluster.Job: agent_manager.cluster.Routed
---@field forwarding agent_manager.cluster.Forwarding
---@field operation string
---@field subject any
---@field rest string
---@field source integer
---@field session integer 0 for a send
---@field is_repeatable? boolean it does no harm if it runs twice
---@field ids_by_shard? table<integer, agent_manager.Key[]>
---@field on_answer? fun(payload: string, request: agent_manager.cluster.Routed) takes the place of the reply
---@field on_failure? fun(text: string) likewise

---@class agent_manager.cluster.Link: agent_manager.cluster.Peer
---@field address integer of the service that carries its requests, or of the manager on this node
---@field head string what comes before a call to it
---@field prefix string and before a routed request
---@field prefix_version integer

---@class agent_manager.cluster.Forwarding
---@field name string
---@field router agent_manager.cluster.Router
---@field offers table<string, agent_manager.cluster.Offer> by node
---@field log agent_manager.Log
---@field stored_version integer of the map in etcd
---@field stored_revision integer of its key
---@field tries table<string, agent_manager.cluster.Routed> the try_calls that have been held, by name
---@field dropped integer sends
---@field last_stamp integer of the posts that were stored for this node
---@field on_advance? fun()
---@field private wait_timeout number
---@field private due number
---@field private timer? skynet.Handle
local Forwarding = {
	---@type table<integer, agent_manager.cluster.Routed> of all managers, by the session of the call to the host
	in_flight = {},
	---@type table<integer, true> the sessions whose answers are no longer wanted
	abandoned = {},
	---@type fun(node: string): integer
	sender_to = nil,
	is_stopping = false,
	---The routers send nothing more, and the links may be gone.
	has_stopped = false,
}
Forwarding.__index = Forwarding

local in_flight = Forwarding.in_flight

-- Failures

---@param job agent_manager.cluster.Job
---@param code string
---@param text string
function Forwarding:fail(job, code, text)
	if job.on_failure then
		job.on_failure(text)
	elseif job.session ~= 0 then
		core.fail(job.source, job.session, code, text)
	elseif not job.is_repeatable then
		self.dropped = self.dropped + 1
		self.log:write("dropped messages", ("dropped a message from %s: %s"):format(skynet.address(job.source), text))
	end
end

---@param job agent_manager.cluster.Job
---@param cause string
---@return string
function Forwarding:describe(job, cause)
	local id = job.shard and (type(job.subject) == "table" and job.subject.id or job.subject)
	return id and ids.describe(self.name, id, cause) or ("%s of %s: %s"):format(job.operation, self.name, cause)
end

---@return boolean has_host whether some node hosts the manager, and is not leaving
function Forwarding:has_host()
	for _, offer in pairs(self.offers) do
		if not offer.is_leaving then
			return true
		end
	end
	return false
end

---@param request agent_manager.cluster.Routed has not run
---@param code agent_manager.Code
---@param node? string
function Forwarding:refuse(request, code, node)
	local job = request.whole or request --[[@as agent_manager.cluster.Job]]
	local timeout = self.router.timeout
	local cause = ("timeout after %g s waiting for cluster node %s"):format(timeout, node)
	if code == "overloaded" then
		cause = ("too many waiting: %d on this node"):format(MOST_HELD)
	elseif Forwarding.is_stopping then
		code, cause = "shutdown", "this node is stopping, and no other has taken the request"
	elseif code == "no_manager" or not next(self.offers) then
		code, cause = "no_manager", ("no node of the cluster has hosted this manager for %g s"):format(timeout)
	elseif code == "unreachable" then
		cause = ("its cluster node %s cannot be reached"):format(node)
	end
	local text = self:describe(job, cause)
	if job.operation == "try" then
		return send(job.source, RESPONSE, job.session, skynet.pack(failure.MARK, failure.not_executed(code, text)))
	end
	self:fail(job, code, text)
end

---@private
---@param request agent_manager.cluster.Routed was sent, and may have run
---@param text string
function Forwarding:interrupt(request, text)
	local job = request.whole or request --[[@as agent_manager.cluster.Job]]
	if job.is_repeatable and request.place then
		self.router:returned(request)
	else
		self:fail(job, "link_lost", self:describe(job, text .. "; the request may have run"))
	end
end

-- Answers

---Passes on an answer that needs nothing else.
---@param request agent_manager.cluster.Routed
---@param answer string
---@return boolean is_passed
function Forwarding.pass_on(request, answer)
	local job = request.whole or request
	if answer == RETURNED or job.on_answer then
		return false
	elseif job.session ~= 0 then
		send(job.source, RESPONSE, job.session, answer)
	end
	return job.session ~= 0 or answer == ""
end

---@param request agent_manager.cluster.Routed
---@param answer string which `pass_on` has left
function Forwarding.on_response(request, answer)
	local job = request.whole or request
	if answer == RETURNED then
		job.forwarding.router:returned(request)
		job.forwarding:schedule()
	elseif job.on_answer then
		job.on_answer(answer, request)
	else
		job.forwarding.router:returned_for(request, skynet.unpack(answer))
		job.forwarding:schedule()
	end
end

---service-src/cluster_link/sender.c defines the codes of a link's failures.
---@param request agent_manager.cluster.Routed
---@param code? string
---@param text string
function Forwarding.on_error(request, code, text)
	local job = request.whole or request --[[@as agent_manager.cluster.Job]]
	local self, node = job.forwarding, request.peer.node
	if (code == "not_sent" or code == "no_remote_service") and request.place then
		self.router:returned(request, true)
	elseif code == "link_lost" then
		self:interrupt(request, text)
	else -- an error of the manager or an agent reads as it does on their node
		local origin = code == "remote_failure" and (" (on cluster node %s)"):format(node) or ""
		self:fail(job, code or "refused", text:sub(1, -#origin - 1))
	end
	self:schedule()
end

-- Sending

---@param address integer
---@param request agent_manager.cluster.Routed
---@param message string
local function transmit(address, request, message)
	local session = send(address, LUA, nil, message)
	if session then
		in_flight[session] = request
		return
	end
	skynet.timeout(0, function()
		Forwarding.on_error(request, session == false and "too_large" or "not_sent", "the request could not be sent")
	end)
end

---@param peer agent_manager.cluster.Link
---@param part agent_manager.cluster.Routed
---@return string body
local function pack_part(peer, part)
	local job = assert(part.whole)
	local subject = { shards = part.shards, source = peer.node == NODE and job.source or nil }
	if part.only then
		local is_wanted = shards.set(part.shards)
		subject.ids = {}
		for _, key in ipairs(part.only) do
			subject.ids[#subject.ids + 1] = is_wanted[shards.of(key)] and key or nil
		end
	elseif job.ids_by_shard then
		subject.ids = {}
		for _, shard in ipairs(part.shards) do
			local list = job.ids_by_shard[shard]
			table.move(list, 1, #list, #subject.ids + 1, subject.ids)
		end
	end
	return packstring(job.operation, subject) .. job.rest
end

---@param peer agent_manager.cluster.Link
---@param job agent_manager.cluster.Job
local function send_routed(peer, job)
	if peer.prefix_version ~= peer.version then
		peer.prefix, peer.prefix_version = peer.head .. packstring(wire.ROUTED, peer.version), peer.version
	end
	if job.whole then
		return transmit(peer.address, job, peer.prefix .. pack_part(peer, job))
	elseif job.session == 0 then
		job.subject.source = peer.node == NODE and job.source or nil
	end
	transmit(peer.address, job, peer.prefix .. packstring(job.operation, job.subject) .. job.rest)
end

---@param node string
---@return integer address, string head
function Forwarding:way_to(node)
	local name = ".agent_manager." .. self.name
	if node == NODE then
		return skynet.localname(name) or 0, ""
	end
	return Forwarding.sender_to(node), packstring(true, name)
end

---Sends a call to one host, whatever its map says. No other request waits for it, and it waits for none.
---@param job agent_manager.cluster.Job
---@param node string
function Forwarding:send_to(job, node)
	local address, head = self:way_to(node)
	job.peer = { node = node, run = "", sent = 0, returned = {} } -- stands for no run, so the router never sees it
	transmit(address, job, head .. packstring(wire.ROUTED, wire.ANY_VERSION, job.operation, job.subject) .. job.rest)
end

---@private
---@param peer agent_manager.cluster.Link
---@param text string
---@param done fun(is_serving?: boolean, text?: string)
function Forwarding:sync(peer, text, done)
	local function on_answer(ok, payload, size)
		if ok then
			done(skynet.unpack(payload, size))
		else
			done()
		end
		self:schedule()
	end
	if Forwarding.has_stopped then
		return
	end
	peer.address, peer.head = self:way_to(peer.node)
	local question = peer.head .. packstring(wire.CONTROL, "sync", text, peer.run)
	if peer.address == 0 or not core.expect(peer.address, "lua", on_answer, question) then
		skynet.timeout(0, on_answer)
	end
end

---@private
---@param peer agent_manager.cluster.Peer
function Forwarding:abandon(peer)
	for session, request in pairs(in_flight) do
		if request.peer == peer then
			in_flight[session], Forwarding.abandoned[session] = nil, true
			self:interrupt(request, ("its cluster node %s has left the cluster"):format(peer.node))
		end
	end
end

-- The router's events

---@param job agent_manager.cluster.Routed
---@param now number
function Forwarding:submit(job, now)
	if not self.router:submit(job, now) then
		self:schedule()
	end
end

---Has the router advance after the messages that are in the mailbox now.
---@param time? number or at this later time
function Forwarding:schedule(time)
	time = time or 0
	if time >= self.due then
		return
	end
	skynet.cancel(self.timer)
	self.due = time
	self.timer = skynet.timeout(time == 0 and 0 or math.max(time - hpc() / 1e9, 0.001) * 100, function()
		self.due = math.huge
		self:schedule(self.router:advance())
		if self.on_advance then
			self.on_advance()
		end
	end)
end

---A request waits for the longest `wait_timeout` of the hosts. A node that is stopping cannot wait for long.
function Forwarding:update_timeout()
	local longest = next(self.offers) and 0 or self.wait_timeout
	for _, offer in pairs(self.offers) do
		longest = math.max(longest, offer.wait_timeout)
	end
	self.wait_timeout = longest
	local limit = Forwarding.has_stopped and 0 or self:has_host() and TIMEOUT_IF_ONE_STAYS or TIMEOUT_IF_NONE_STAYS
	self.router.timeout = Forwarding.is_stopping and math.min(longest, limit) or longest
	self:schedule()
end

---@param name string
---@return agent_manager.cluster.Forwarding
function Forwarding.new(name)
	local self = { name = name, offers = {}, log = Log.new(name), dropped = 0, last_stamp = 0, due = math.huge }
	self.wait_timeout, self.stored_version, self.stored_revision = WAIT_TIMEOUT, 0, 0
	local host = { send = send_routed }
	self.tries = setmetatable({}, { __mode = "v" })
	function host.hold(request)
		if request.operation == "try" then
			self.tries[select(3, skynet.unpack(request.rest))] = request -- see try_call.lua
		end
	end
	function host.now()
		return hpc() / 1e9
	end
	for _, method in ipairs { "sync", "abandon", "refuse" } do
		host[method] = function(...)
			Forwarding[method](self, ...)
		end
	end
	self.router = Router.new(host, WAIT_TIMEOUT, MOST_HELD)
	return setmetatable(self, Forwarding)
end

return Forwarding
