-- The collections of the store on MongoDB, and their documents.
--
-- MongoDB sorts binary values by length first. So a place (see places.lua) is stored as text, with each byte as the
-- character of that number, which sorts as the bytes do. Such text is only ever a value, never a field's name.
--
--   agent_states      _id = AGENT        number, writer, schema, clock
--   agent_fields      _id = AGENT KEY    agent, value
--   agent_posts       _id = AGENT KEY    agent, manager, body
--   agent_failed      _id = AGENT KEY    agent, manager, body, error
--   agent_reminders   _id = AGENT NAME   agent, due, slot, body
--   agent_settings    _id = NAME         value
local bson = require "bson"
local places = require "agent_manager.internal.store.places"

local binary = bson.binary

local CHARACTERS, BYTES = {}, {}
for code = 128, 255 do
	CHARACTERS[string.char(code)], BYTES[utf8.char(code)] = utf8.char(code), string.char(code)
end

local documents = {}

---The indexes of each collection that holds items, besides the one on `_id`.
documents.INDEXES = {
	agent_states = {},
	agent_fields = { { "agent" } },
	agent_posts = { { "agent", "_id" } },
	agent_failed = {},
	agent_reminders = { { "agent", "due" }, { "slot" } },
}

---@param bytes string
---@return string
local function text(bytes)
	return (bytes:gsub("[\128-\255]", CHARACTERS))
end
documents.text = text

---@param stored string what `text` gave
---@return string
local function bytes(stored)
	return (stored:gsub("[\194\195].", BYTES))
end
documents.bytes = bytes

---@param value string a binary value of BSON
---@return string
local function contents(value)
	return (select(2, bson.type(value)))
end

---@param document table of a post or a reminder
---@return string body nil if the query has left it out
function documents.body(document)
	return document.body and contents(document.body)
end

---@param agent { manager: string, id: string }
---@return string
function documents.agent(agent)
	return text(places.agent(agent.manager, agent.id))
end

---@param document table
---@return string
local function own_name(document)
	return bytes(document._id:sub(#document.agent + 1))
end

---@param agent string
---@param record agent_store.Record|agent_store.Commit
---@return table
function documents.of_state(agent, record)
	local version = record.version
	return {
		_id = agent,
		number = version.number,
		writer = version.writer,
		schema = record.schema,
		clock = record.clock,
	}
end

---@param state? table nil for an absent agent
---@return agent_store.Record record without its fields
function documents.to_record(state)
	state = state or { number = 0, writer = 0, schema = 0, clock = 0 }
	local version = { number = state.number, writer = state.writer }
	return { version = version, schema = state.schema, clock = state.clock, fields = {} }
end

---@param agent string
---@param key string
---@param value string
---@return table
function documents.of_field(agent, key, value)
	return { _id = agent .. text(key), agent = agent, value = binary(value) }
end

---@param record agent_store.Record
---@param field table
function documents.add_field(record, field)
	record.fields[own_name(field)] = contents(field.value)
end

---@param post agent_store.Post
---@return table
function documents.of_post(post)
	local agent = documents.agent(post)
	return {
		_id = agent .. text(post.key),
		agent = agent,
		manager = text(post.manager),
		body = binary(post.body),
		error = post.error and binary(post.error),
	}
end

---@param document table
---@return agent_store.Post
function documents.to_post(document)
	local manager, id, key = places.read_agent(bytes(document._id))
	local cause = document.error and contents(document.error)
	return { manager = manager, id = id, key = key, body = documents.body(document), error = cause }
end

---@param owner { manager: string, id: string }
---@param reminder agent_store.Reminder
---@return table
function documents.of_reminder(owner, reminder)
	local agent = documents.agent(owner)
	return {
		_id = agent .. text(reminder.name),
		agent = agent,
		due = reminder.due,
		slot = text(places.slot(owner.manager, reminder.due, owner.id, reminder.name)),
		body = binary(reminder.body),
	}
end

---@param document table
---@return agent_store.Reminder
function documents.to_reminder(document)
	return { name = own_name(document), due = document.due, body = documents.body(document) }
end

return documents
