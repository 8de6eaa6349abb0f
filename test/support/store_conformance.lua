-- What every kind of store must do: the interface of lualib/agent_manager/internal/store/types.d.lua.
--
--   require("support.store_conformance").add { url = "mysql://...", server = "mysql" }
--   testing.run()
--
-- `server` is a name for support.servers, and adds the cases that restart it. `prefix` opens each case's name.
local open = require "agent_manager.internal.store.open"
local races = require "support.store_conformance.races"
local testing = require "support.testing"

-- Each part has its cases by name. A case gets a connection to an empty store, and the options.
local PARTS = {
	require "support.store_conformance.commits",
	require "support.store_conformance.inboxes",
	require "support.store_conformance.whole",
	races.cases,
}

local function describe(failure)
	return debug.traceback(type(failure) == "table" and ("%s: %s"):format(failure.code, failure.message) or failure, 2)
end

local function run(fn, options)
	local db = open(options.url)
	local _ <close> = setmetatable({}, {
		__close = function()
			db:close()
		end,
	})
	db:clear()
	fn(db, options)
end

local function add_part(cases, options)
	local names = {}
	for name in pairs(cases) do
		names[#names + 1] = name
	end
	table.sort(names)
	for _, name in ipairs(names) do
		testing.case((options.prefix or "") .. name, function()
			assert(xpcall(run, describe, cases[name], options))
		end)
	end
end

local conformance = {}

function conformance.add(options)
	for _, cases in ipairs(PARTS) do
		add_part(cases, options)
	end
	if options.server then
		add_part(races.server_cases, options)
	end
end

return conformance
