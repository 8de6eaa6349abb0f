-- Records that a cluster keeps in the agent store for itself. They have the manager name "", which no manager can have,
-- and ids with a space, which no node's name has. All functions block, through any outage of the store.
local Map = require "agent_manager.internal.cluster.map"
local crypt = require "skynet.crypt"
local skynet = require "skynet"

local STORE, MANAGER = ".agent_store", ""
local MAP = skynet.packstring "map"
local WRITER_MASK = (1 << 53) - 1

local stored_facts = {}

---@param id string
---@return agent_store.Record
local function load(id)
	return (skynet.call(STORE, "lua", "load", MANAGER, id))
end

---@param id string
---@return table<string, string> fields packed keys and values
function stored_facts.read(id)
	return load(id).fields
end

---Changes a record. Other nodes may change it too, so `change` may be called more than once.
---@param id string
---@param change fun(fields: table<string, string>): table<string, string|false> gives the fields to write or delete
function stored_facts.update(id, change)
	repeat
		local record = load(id)
		local fields, writer = change(record.fields), string.unpack("i8", crypt.randomkey()) & WRITER_MASK | 1
		local commit = {
			manager = MANAGER,
			id = id,
			expected = record.version,
			version = { number = record.version.number + 1, writer = writer },
			schema = 1,
			clock = 0,
			fields = fields,
		}
	until not next(fields) or skynet.call(STORE, "lua", "commit", commit) == "stored"
end

---@return string identity the same for all nodes that use this store, by whatever URL
function stored_facts.identify_store()
	local key, identity = skynet.packstring "identity", ""
	stored_facts.update("the store", function(fields)
		identity = fields[key] or skynet.packstring(crypt.hexencode(crypt.randomkey()))
		return { [key] = not fields[key] and identity or nil }
	end)
	return (skynet.unpack(identity))
end

---@param name string of a manager
---@return string? text of the newest map that a host has stored
function stored_facts.read_map(name)
	local packed = stored_facts.read(name .. " map")[MAP]
	return packed and skynet.unpack(packed)
end

---@param name string
---@param text string is ignored unless it is newer
function stored_facts.store_map(name, text)
	stored_facts.update(name .. " map", function(fields)
		local stored = Map.newer(Map.EMPTY, fields[MAP] and skynet.unpack(fields[MAP]))
		return { [MAP] = Map.newer(stored, text) ~= stored and skynet.packstring(text) or nil }
	end)
end

return stored_facts
