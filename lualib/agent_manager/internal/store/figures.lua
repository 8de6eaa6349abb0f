-- Publishes the store's figures for the observer. Only a node that has one loads this module.
local new_figure = require("skynet.figures").new
local skynet = require "skynet"

-- The upper bounds of the histogram of the commits' delays, in microseconds.
local BOUNDS = { 500, 1000, 2500, 5000, 10000, 25000, 50000, 100000, 250000, 1000000, 5000000 }
-- Counting the posts reads them all. So the pause after a count is at least this many times as long as the count.
local PAUSE_FOR_COUNTING, SHORTEST_PAUSE = 50, 100

local commits, delay = new_figure "agent_store_commits_total", new_figure "agent_store_delay_microseconds_total"
local waiting, up = new_figure "agent_store_waiting_commits", new_figure "agent_store_up"
local transactions, failures = new_figure "agent_store_transactions_total", new_figure "agent_store_failures_total"
local buckets = {}
for i, bound in ipairs(BOUNDS) do
	buckets[i] = new_figure("agent_store_delay_total:le_" .. bound)
end

---@type table<string, { waiting: skynet.Figure, failed: skynet.Figure }>
local posts = {}

local figures = {}

function figures.count_arrival()
	waiting:add(1)
end

---@param since integer when the commit arrived, by skynet.hpc
---@param is_stored boolean
function figures.count_answer(since, is_stored)
	waiting:add(-1)
	if not is_stored then
		return
	end
	local microseconds = (skynet.hpc() - since) // 1000
	commits:add()
	delay:add(microseconds)
	for i = #BOUNDS, 1, -1 do
		if microseconds > BOUNDS[i] then
			break
		end
		buckets[i]:add()
	end
end

---@type table<agent_store.Lane|"count", true?> the connections whose last call failed
local failing = {}

---@param name agent_store.Lane|"count"
---@param is_failing boolean
function figures.set_failing(name, is_failing)
	failing[name] = is_failing or nil
	up:set(next(failing) and 0 or 1)
end

---@param lane agent_store.Lane
---@param has_failed boolean
function figures.count_attempt(lane, has_failed)
	figures.set_failing(lane, has_failed)
	if has_failed then
		failures:add()
	elseif lane == "write" then
		transactions:add()
	end
end

---Has a manager's counts of posts published, also while they are 0.
---@param manager string
function figures.add_manager(manager)
	posts[manager] = posts[manager]
		or { waiting = new_figure("agent_posts:waiting", manager), failed = new_figure("agent_posts:failed", manager) }
end

---@param counts table<string, { waiting: integer, failed: integer }>
local function publish_posts(counts)
	for manager in pairs(counts) do
		figures.add_manager(manager)
	end
	for manager, own in pairs(posts) do
		own.waiting:set(counts[manager] and counts[manager].waiting or 0)
		own.failed:set(counts[manager] and counts[manager].failed or 0)
	end
end

---Counts the posts again and again, on a connection of its own, so that no load waits for that. Never returns.
---@param connect fun(): agent_store.Connection
function figures.follow_posts(connect)
	local connection
	while true do
		local began = skynet.hpc()
		local ok = pcall(function()
			connection = connection or connect()
			publish_posts(connection:count())
		end)
		figures.set_failing("count", not ok)
		local ticks = ok and (skynet.hpc() - began) / 1e7 or 0
		skynet.sleep(math.max(ticks * PAUSE_FOR_COUNTING, SHORTEST_PAUSE))
	end
end

return figures
