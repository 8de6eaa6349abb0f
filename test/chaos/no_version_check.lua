-- A `preload` that takes the version check out of the store: a commit that conflicts is simply written on top.
-- Nor does a node without a lease learn from the store that it has been replaced. The chaos test's checker must notice.

local FACTS = "agent_manager.internal.cluster.stored_facts"
package.preload[FACTS] = function()
	local stored_facts = dofile(assert(package.searchpath(FACTS, package.path)))
	function stored_facts.read_map() end
	return stored_facts
end

local function without_check(commit)
	return function(connection, commits)
		while commits[1] do
			local again = {}
			for index, stored in pairs(commit(connection, commits)) do
				commits[index].expected = stored
				again[#again + 1] = commits[index]
			end
			commits = again
		end
		return {}
	end
end

for _, scheme in ipairs { "redis", "mysql", "mongodb" } do
	local name = "agent_manager.internal.store." .. scheme
	package.preload[name] = function()
		local backend = dofile(assert(package.searchpath(name, package.path)))
		local open = backend.open
		function backend.open(url)
			local connection = open(url)
			local methods = getmetatable(connection).__index
			local changed = setmetatable({ commit = without_check(methods.commit) }, { __index = methods })
			return setmetatable(connection, { __index = changed })
		end
		return backend
	end
end
