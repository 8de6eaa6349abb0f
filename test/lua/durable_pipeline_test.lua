-- The bytes that a pipeline sends. agent_durable_sim_test.lua judges its rules.
local Pipeline = require "agent_manager.internal.durable.pipeline"
local commits = require "agent_manager.internal.commits"
local testing = require "support.testing"

local case, equal, raises = testing.case, testing.equal, testing.raises

local function nothing() end

case("the transactions that finish meanwhile become one commit, with the newest value of each field", function()
	local sent, host = {}, { now = os.clock, forget = nothing }
	function host.send(commit)
		sent[#sent + 1] = commit
	end
	local pipeline = Pipeline.new(host, "m", "1", { version = { number = 4, writer = 9 }, clock = 3 }, 7, 2)
	local newest = {}
	for i = 0, 2000 do
		local key = ("k"):rep(i % 3) .. i % 50
		local value = i % 7 ~= 0 and ("v"):rep(i % 300)
		newest[key] = value
		pipeline:begin()
		pipeline:finish { fields = { [key] = value } }
	end
	equal(#sent, 1)
	pipeline:settle "stored"
	local second = {
		manager = "m",
		id = "1",
		expected = { number = 5, writer = 7 },
		version = { number = 6, writer = 7 },
		schema = 2,
		clock = 3,
		fields = newest,
	}
	equal(commits.unpack(sent[2]), second)
	equal(#sent[2], #commits.pack(second), "a field is there twice")
	pipeline:settle "stored"
	equal({ #sent, pipeline.sent }, { 2 })
end)

case("a packed commit's agent has the hash of its names, and other bytes are refused", function()
	local version = { number = 0, writer = 0 }
	local packed =
		commits.pack { manager = "ab", id = "c", expected = version, version = version, schema = 0, clock = 0 }
	equal(commits.hash_agent_of(packed), commits.hash_agent("ab", "c"))
	assert(commits.hash_agent("a", "bc") ~= commits.hash_agent("ab", "c"))
	for size = 0, #packed - 1 do
		raises("not a packed commit", commits.unpack, packed:sub(1, size))
	end
end)

testing.run()
