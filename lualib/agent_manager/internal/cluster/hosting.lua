-- This node's part in placing one manager's shards, in the router's service: its offer to host, the planning of new
-- maps, and the drain. etcd has two kinds of key:
--
--   agents/hosts/NODE/MANAGER   an offer, which lasts as long as its node's lease
--   agents/maps/MANAGER         the map, which any host may replace by compare-and-set
local balance = require "agent_manager.internal.cluster.balance"
local core = require "skynet.core"
local members = require "skynet.cluster.internal.members"
local skynet = require "skynet"
local wire = require "agent_manager.internal.cluster.wire"

local NODE = skynet.getenv "cluster_node"
-- Ticks. Only one host can write the next map, so each waits for those whose names come before its own.
local TURN, AFTER_FAILED_SWAP = 10, 10
local BETWEEN_POLLS = 2
-- About how many agents one step moves. A request waits for those at worst, and each step costs etcd two writes.
local AGENTS_IN_A_STEP = 256
-- Shares of a drain's time. When the first is left, all shards move at once. The second is for the agents that stay.
local SHARE_TO_HURRY, SHARE_AFTER_DRAIN = 2 / 3, 1 / 3
-- Seconds for which a drain waits for the next map, and for the next agent to leave.
local FOR_A_MAP, FOR_AN_AGENT = 5, 10
local FOR_ROUTERS = 1

---What the manager says of itself.
---@class agent_manager.cluster.Progress
---@field agents integer
---@field leaving integer agents that have yet to be handed over
---@field is_stopping? boolean one of those is stopping, and still has time
---@field is_watched? boolean another node's router takes this host for serving

---@class agent_manager.cluster.Hosting
---@field offer agent_manager.cluster.Offer
---@field private forwarding agent_manager.cluster.Forwarding
---@field private address integer of the manager
---@field private shown? agent_manager.cluster.Map the latest that the manager was given
---@field private is_planning? boolean
---@field private is_hurried? boolean
---@field private has_ended? boolean
local Hosting = { OFFERS = "agents/hosts/", MAPS = "agents/maps/", has_lease = true, is_settling = false }
Hosting.__index = Hosting

---@return number seconds
local function now()
	return skynet.hpc() / 1e9
end

---@param settings agent_manager.Settings
---@return string summary
local function summarize(settings)
	return ("service %s, policy %s, %s grace"):format(settings.service, settings.policy, settings.grace and "a" or "no")
end

---@param forwarding agent_manager.cluster.Forwarding
---@param address integer
---@param settings agent_manager.Settings
---@return agent_manager.cluster.Hosting
function Hosting.new(forwarding, address, settings)
	local offer = { run = settings.run, store = settings.store, clean_at = 0, ready_at = 0 }
	offer.wait_timeout, offer.summary = settings.wait_timeout, summarize(settings)
	for node, other in pairs(forwarding.offers) do
		if other.summary ~= offer.summary and node ~= NODE then
			local line = "agent manager %s has (%s) here, but (%s) on %s; each agent follows the options of its node"
			skynet.error(line:format(settings.name, offer.summary, other.summary, node))
			break
		end
	end
	return setmetatable({ forwarding = forwarding, address = address, offer = offer }, Hosting)
end

---Writes the offer, or deletes it once hosting has ended. Blocks.
function Hosting:publish()
	local key = ("%s%s/%s"):format(Hosting.OFFERS, NODE, self.forwarding.name)
	if self.has_ended then
		members.delete(key)
	else
		members.put_leased(key, skynet.packstring(self.offer))
	end
end

---@param ... any
function Hosting:tell(...)
	skynet.send(self.address, "lua", wire.CONTROL, ...)
end

---@private
---@return agent_manager.cluster.Progress
function Hosting:ask_progress()
	local ok, progress = pcall(skynet.call, self.address, "lua", wire.CONTROL, "progress")
	return ok and progress or { agents = 0, leaving = 0 }
end

---@private
---@return integer shards that this host has in the manager's map
function Hosting:count_shards()
	local me = self.shown and self.shown.hosts[NODE]
	return me and me.run == self.offer.run and #me.shards or 0
end

-- Planning

---@private
---@param size integer of a step, in shards
---@return agent_manager.cluster.Map? map the one that etcd should have, if it does not
---@return integer? place of this host among those that may plan a step
function Hosting:plan(size)
	local forwarding = self.forwarding
	local offer = forwarding.offers[NODE]
	if self.has_ended or not (offer and offer.run == self.offer.run) then
		return nil
	end
	for node in pairs(forwarding.router.map.hosts) do
		if Hosting.is_settling and not forwarding.offers[node] then
			return nil -- it may have lost etcd just as this node did
		end
	end
	local step = not self.is_hurried and { planner = NODE, size = size } or nil
	local map, givers = balance(forwarding.router.map, forwarding.offers, step)
	local place
	for index, node in ipairs(givers) do
		place = node == NODE and index or place
	end
	return map.version > forwarding.stored_version and map or nil, place
end

---@private
---@return agent_manager.cluster.Map? map
function Hosting:plan_in_full()
	local map, place = self:plan(1)
	if not place then
		return map
	end
	local agents = math.max(self:ask_progress().agents, 1)
	local size = AGENTS_IN_A_STEP * self:count_shards() // agents
	return (self:plan(math.max(size, 1)))
end

---@private
---@param place? integer
function Hosting:keep_planning(place)
	local forwarding, turn = self.forwarding, 0
	for node in pairs(forwarding.offers) do
		turn = turn + (node < NODE and TURN or 0)
	end
	if not self.offer.is_leaving then -- no other host plans its steps
		skynet.sleep(place and (place - 1) * TURN or turn, self)
	end
	for map in self.plan_in_full, self do
		local ok, is_set = pcall(members.swap, Hosting.MAPS .. forwarding.name, forwarding.stored_revision, map.text)
		skynet.sleep(ok and is_set and 0 or AFTER_FAILED_SWAP)
	end
	self.is_planning = false
end

---Call this when the offers, the map or the lease have changed.
function Hosting:on_change()
	local clean_at = {}
	for _, offer in pairs(self.forwarding.offers) do
		clean_at[offer.run] = offer.clean_at
	end
	self.shown = self.forwarding.router.map
	self:tell("view", self.shown.text, clean_at, Hosting.has_lease)
	if not self.is_planning then
		local map, place = self:plan(1)
		self.is_planning = map ~= nil
		if map then
			skynet.fork(self.keep_planning, self, place)
		end
	end
end

---The router may have learned of a map from another node.
function Hosting:on_advance()
	if self.shown ~= self.forwarding.router.map then
		self:on_change()
	end
end

-- Leaving

---@private
---@return boolean
function Hosting:has_successor()
	for node, offer in pairs(self.forwarding.offers) do
		if node ~= NODE and not offer.is_leaving then
			return true
		end
	end
	return false
end

---@param is_leaving boolean
function Hosting:set_leaving(is_leaving)
	self.offer.is_leaving = is_leaving or nil
	skynet.wakeup(self)
	skynet.fork(self.publish, self)
end

---Hands all agents to the other hosts. Blocks.
---@param time_left? fun(): number seconds. It is called on each sign of progress, which may extend the time
---@return string? cause for which some agents stay
function Hosting:drain(time_left)
	self:set_leaving(true)
	local whole, deadline, last_owned, last_leaving = time_left and time_left(), math.huge, -1, 0
	while self.offer.is_leaving do
		local owned, progress = self:count_shards(), self:ask_progress()
		if owned == 0 and progress.leaving == 0 then
			return nil
		elseif not self:has_successor() then
			return "no other node hosts it"
		elseif owned ~= last_owned or progress.leaving < last_leaving or progress.is_stopping then
			local share = time_left and time_left() / whole or 1
			deadline = share > SHARE_AFTER_DRAIN and now() + (progress.leaving > 0 and FOR_AN_AGENT or FOR_A_MAP) or 0
			if share < SHARE_TO_HURRY and not self.is_hurried then
				self.is_hurried = true
				self:on_change()
			end
		end
		if now() > deadline then
			return progress.leaving > 0 and ("%d agents have not moved"):format(progress.leaving)
				or "etcd has not recorded a new owner"
		end
		last_owned, last_leaving = owned, progress.leaving
		skynet.sleep(BETWEEN_POLLS)
	end
	return "the drain was cancelled"
end

function Hosting:withdraw()
	self.has_ended = true
	skynet.fork(self.publish, self)
end

---Waits until the other nodes have stopped sending, so that the node's exit cuts off no request.
function Hosting:await_routers()
	local deadline = now() + FOR_ROUTERS
	while core.is_alive(self.address) and self:ask_progress().is_watched and now() < deadline do
		skynet.sleep(BETWEEN_POLLS)
	end
end

return Hosting
