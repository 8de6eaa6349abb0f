-- What a store does when connections race, and when its server is killed.
local databases = require "support.databases"
local open = require "agent_manager.internal.store.open"
local samples = require "support.store_samples"
local servers = require "support.servers"
local skynet = require "skynet"
local testing = require "support.testing"

local equal, commit, contents, fill = testing.equal, samples.commit, samples.contents, samples.fill
local inbox, load, post, version = samples.inbox, samples.load, samples.post, samples.version

local cases, server_cases = {}, {}

-- Returns nil if the store was unavailable.
local function attempt(fn, ...)
	local ok, result = pcall(fn, ...)
	if not ok then
		assert(
			type(result) == "table" and result.code == "unavailable",
			type(result) == "table" and result.message or result
		)
		skynet.sleep(2)
	end
	return ok and result or nil
end

-- Adds 1 to two agents' counters, `times` times each. Each commit also sends a post. A commit is repeated until it is
-- settled, and the `log` field tells whether it was stored.
local function count_up(db, writer, times, ids)
	local left = { [ids[1]] = times, [ids[2]] = times }
	while left[ids[1]] + left[ids[2]] > 0 do
		local records = attempt(db.load, db, { { manager = "m", id = ids[1] }, { manager = "m", id = ids[2] } })
		local commits = {}
		for i, record in ipairs(records or {}) do
			local number, fields = record.version.number, record.fields
			equal({ fields.count or "0", #(fields.log or "") }, { tostring(number), number }, "a record in part")
			left[ids[i]] = times - select(2, (fields.log or ""):gsub(writer, ""))
			if left[ids[i]] > 0 then
				local changes = { expected = record.version, version = version(number + 1, writer) }
				changes.fields = { count = tostring(number + 1), log = (fields.log or "") .. writer }
				changes.posts = { post("to " .. ids[i], (number + 1) * 10 + writer) }
				commits[#commits + 1] = commit(ids[i], 0, changes)
			end
		end
		attempt(db.commit, db, commits)
	end
end

local function check_counters(db, total)
	for _, id in ipairs { "a", "b" } do
		equal({ load(db, id).fields.count, #inbox(db, "to " .. id, 0, 2 * total).posts }, { tostring(total), total })
	end
	equal(db:count(), { m = { waiting = 2 * total, failed = 0 } })
end

cases["two connections that race lose no update"] = function(db, options)
	databases.together(2, function(writer)
		local own = open(options.url)
		count_up(own, writer, 25, writer == 1 and { "a", "b" } or { "b", "a" })
		own:close()
	end)()
	check_counters(db, 50)
end

cases["of two first commits, one wins"] = function(db, options)
	local connections = { db, (open(options.url)) }
	for round = 1, 10 do
		local id, winners = tostring(round), {}
		databases.together(2, function(writer)
			local own = connections[writer]
			local first = commit(id, 1, { version = version(1, writer), fields = { ["by " .. writer] = "" } })
			local conflicts = testing.wait_for(function()
				return attempt(own.commit, own, { first })
			end)
			winners[writer] = (conflicts[1] or first.version).writer
		end)()
		equal(winners[1], winners[2])
		equal(load(db, id).fields, { ["by " .. winners[1]] = "" })
	end
	connections[2]:close()
end

server_cases["a server that is down is unavailable, and has every commit when it is back"] = function(db, options)
	fill(db, "a", "m")
	local before = contents(db)
	servers.kill(options.server)
	local failures = { select(2, pcall(load, db, "a")), select(2, pcall(db.commit, db, { commit("a", 2) })) }
	failures[3] = select(2, pcall(open, options.url))
	servers.start(options.server)
	for i = 1, 3 do
		equal(failures[i].code, "unavailable")
		equal(type(failures[i].message), "string")
	end
	testing.wait_for(function()
		return attempt(load, db, "a")
	end)
	equal(contents(db), before)
end

server_cases["commits are whole and stored once when the server is killed among them"] = function(db, options)
	local own = open(options.url)
	local join = databases.together(1, function()
		count_up(own, 1, 200, { "a", "b" })
	end)
	repeat
		local record = attempt(load, db, "a")
	until record and record.version.number >= 20
	servers.kill(options.server)
	servers.start(options.server)
	join()
	own:close()
	testing.wait_for(function()
		return attempt(load, db, "a")
	end)
	check_counters(db, 200)
end

return { cases = cases, server_cases = server_cases }
