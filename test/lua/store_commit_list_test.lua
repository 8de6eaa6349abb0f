-- The list in which the packed commits of a group wait.
local commits = require "agent_manager.internal.commits"
local new_list = require "agent_manager.internal.commit_list"
local samples = require "support.store_samples"
local skynet = require "skynet"
local testing = require "support.testing"

local equal, raises = testing.equal, testing.raises

local GROUP, SENDER = {}, 0xff000001

local function packed(id, size)
	return commits.pack(samples.commit(id, 1, { fields = { f = ("x"):rep(size or 0) } }))
end

local function key_of(id)
	return commits.hash_agent("m", id)
end

testing.case("a list is bounded in count and in bytes, but an empty one takes any commit", function()
	local size = #packed "a"
	local list = new_list({}, GROUP, 2, 100 * size)
	equal({ list:add(packed "a", 1, 1), list:add(packed "b", 1, 2), list:add(packed "c", 1, 3) }, { true, true, false })
	equal({ list:size() }, { 2, 2 * size })

	local chains = {}
	list = new_list(chains, GROUP, 9, 2 * size)
	equal({ list:add(packed "a", 1, 1), list:add(packed("b", 1), 1, 2) }, { true, false })
	equal({ list:add(packed "c", 1, 3), chains[key_of "b"] }, { true })

	list = new_list({}, GROUP, 9, size)
	equal({ list:add(packed("a", 1000), 1, 1), list:add(packed "b", 1, 2) }, { true, false })
end)

testing.case("a list takes no commit of an agent that has a chain, and ends only the chains of its commits", function()
	local chains = { [key_of "busy"] = "operation" }
	local list = new_list(chains, GROUP, 9, 1 << 20)
	for id, is_added in pairs { a = true, b = true, busy = false } do
		equal({ list:add(packed(id), 1, 1), list:add(packed(id), 1, 2) }, { is_added, false })
	end
	assert(chains[key_of "a"] == GROUP and chains[key_of "b"] == GROUP)
	list:remove(list:find(key_of "a"))
	list:leave_chains()
	equal(chains, { [key_of "busy"] = "operation", [key_of "a"] = GROUP })
end)

testing.case("a commit keeps its bytes and its request when another is removed", function()
	local list, before = new_list({}, GROUP, 9, 1 << 20), skynet.hpc()
	for i, id in ipairs { "a", "b", "c", "d" } do
		assert(list:add(packed(id, 100 * i), SENDER + i, i))
	end
	list:remove(2)
	list:remove(3)
	local sender, session, since = list:request_at(2)
	equal({ list:find(key_of "d"), list:commit_at(2), sender, session }, { 2, packed("d", 400), SENDER + 4, 4 })
	assert(before <= since and since <= skynet.hpc())
	equal(list:series(), string.pack("<s4s4", packed("a", 100), packed("d", 400)))
	raises("no commit of this agent", list.find, list, key_of "b")
	for _, method in ipairs { "commit_at", "request_at", "remove" } do
		raises("there is no such place", list[method], list, 0)
		raises("there is no such place", list[method], list, 3)
	end
	list:clear()
	equal({ list:series(), list:size() }, { "", 0, 0 })
end)

testing.case("a list takes a message only if it is a whole commit and nothing more", function()
	local list, bytes = new_list({}, GROUP, 9, 1 << 20), packed("a", 1 << 16)
	local function add(missing, ...)
		local payload, size = skynet.pack(...)
		local _, result = pcall(list.add_message, list, payload, size - missing, SENDER, 1)
		skynet.trash(payload, size)
		return result
	end
	local whole = #skynet.packstring("commit", bytes)
	for _, missing in ipairs { 1, #bytes, #bytes + 1, #bytes + 4, #bytes + 5, whole } do
		equal(add(missing, "commit", bytes), false)
	end
	equal({ add(0, "cancel", bytes), add(0, "commit", bytes, {}), add(0, "commit", {}) }, { false, false, false })
	assert(add(0, "commit", ("\xff"):rep(1 << 16)):find "not a packed commit")
	equal({ list:size() }, { 0, 0 })
	equal({ add(0, "commit", bytes), list:commit_at(1) }, { true, bytes })
end)

testing.run()
