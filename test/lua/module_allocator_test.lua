-- The allocator that a C module gets from lua_getallocf.
local allocator_user = require "allocator_user"
local failing_lua_memory = require "failing_lua_memory"
local testing = require "support.testing"

local case, equal = testing.case, testing.equal

case("a module may pass a wrong size for its own block", function()
	for _, size in ipairs { 8, 24, 300, 5000 } do
		for _, claimed in ipairs { 0, 16, size } do
			for round = 1, 300 do
				local text = string.char(round % 256):rep(size)
				equal(allocator_user.copy(text, claimed), text)
			end
		end
	end
end)

case("a module may make a state with it", function()
	equal(allocator_user.run_in_new_state "local t = {} for i = 1, 20000 do t[i % 100 + 1] = { i } end return #t", 100)
end)

case("blocks survive when a module puts its own allocator in front, and removes it", function()
	local lists = {}
	local function grow_and_replace(round)
		for i = 1, 200 do
			lists[i] = (i + round) % 7 ~= 0 and lists[i] or { first = round }
			table.insert(lists[i], round)
		end
		collectgarbage()
	end
	for round = 1, 30 do
		if round % 10 < 5 then
			grow_and_replace(round)
		else
			equal({ failing_lua_memory(0, 0, grow_and_replace, round) }, { 0, true })
		end
		for _, list in ipairs(lists) do
			assert(list[1] == list.first and list[#list] == round and #list == round - list.first + 1)
		end
	end
end)

testing.run()
