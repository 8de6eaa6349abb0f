-- The store on MongoDB. mongodb/documents.lua lists the collections.
--
-- A commit reads the agents' versions and writes new ones in one transaction. If another writer changes one of those
-- agents in between, the server refuses the write, and the transaction runs again.
local bson = require "bson"
local documents = require "agent_manager.internal.store.mongodb.documents"
local largest_body = require "agent_manager.internal.store.largest_body"
local places = require "agent_manager.internal.store.places"
local server = require "agent_manager.internal.store.mongodb.server"

local text = documents.text

local FORMAT = "1"
local NAMESPACE_EXISTS, SNAPSHOT_TOO_OLD, DUPLICATE_KEY = 48, 239, 11000
local RECEIVERS_PAGE, CLEAR_PAGE = 1000, 2000
local WHOLE_BATCH = { batchSize = (1 << 31) - 1 } -- the server still ends a batch at 16 MB

---@class agent_store.MongoDB: agent_store.Connection
---@field url agent_store.Url
---@field server? agent_store.MongoServer
local Connection = {}
Connection.__index = Connection

---@param collection mongo.Collection
---@param filter table
---@param ... table further stages
---@return table[] documents
local function find(collection, filter, ...)
	local cursor <close> = collection:aggregate({ { ["$match"] = filter }, ... }, { cursor = WHOLE_BATCH })
	local found = {}
	while cursor:hasNext() do
		found[#found + 1] = cursor:next()
	end
	return found
end

---@param collection mongo.Collection
---@param filter table
---@param order bson.Document
---@param limit integer
---@param ... table further stages
---@return table[] documents
local function find_first(collection, filter, order, limit, ...)
	return find(collection, filter, { ["$sort"] = order }, { ["$limit"] = limit }, ...)
end

local BY_ID, BY_SLOT = bson.encode_order("_id", 1), bson.encode_order("slot", 1)
local POST_ORDER, REMINDER_ORDER = bson.encode_order("agent", 1, "_id", 1), bson.encode_order("agent", 1, "due", 1)

---@param list string[]
---@return table
local function one_of(list)
	return { ["$in"] = table.move(list, 1, #list, 1, bson.array()) }
end

---@param db mongo.Database
---@param name string
---@return string?
local function read_setting(db, name)
	local found = db.agent_settings:findOne { _id = text(name) }
	return found and documents.bytes(found.value)
end

---@param tolerated integer the code of the error that says another node has done it
---@param fn function
---@param ... any
local function unless_done(tolerated, fn, ...)
	local ok, err = pcall(fn, ...)
	if not ok and not (type(err) == "table" and err.code == tolerated) then
		error(err, 0)
	end
end

---The format is recorded last, so a store that has one is complete.
---@param db mongo.Database
local function set_up(db)
	if not read_setting(db, "format") then
		for name, indexes in pairs(documents.INDEXES) do
			unless_done(NAMESPACE_EXISTS, db.runCommand, db, "create", name)
			if indexes[1] then
				db[name]:createIndexes(table.unpack(indexes))
			end
		end
		unless_done(DUPLICATE_KEY, db.agent_settings.safe_insert, db.agent_settings, { _id = "format", value = FORMAT })
	end
	local format = read_setting(db, "format")
	if format ~= FORMAT then
		local message = ("the store has format %s, which is newer than format %s of this program"):format(
			format,
			FORMAT
		)
		error({ code = "refused", message = message }, 0)
	end
end

---After any error, the next call has a new connection.
---@param self agent_store.MongoDB
---@param fn fun(connected: agent_store.MongoServer): any
---@return any
local function use(self, fn)
	local ok, result = pcall(function()
		if not self.server then
			self.server = server.connect(self.url)
			set_up(self.server.db)
		end
		return fn(self.server)
	end)
	if not ok then
		self:close()
		error(server.error_of(result), 0)
	end
	return result
end

---@param self agent_store.MongoDB
---@param fn fun(db: mongo.Database): any may run more than once
---@return any
local function transact(self, fn)
	return use(self, function(connected)
		return connected:transact(fn)
	end)
end

---@param agents { manager: string, id: string }[]
---@return string[]
local function names_of(agents)
	local names = {}
	for i, agent in ipairs(agents) do
		names[i] = documents.agent(agent)
	end
	return names
end

---@param db mongo.Database
---@param names string[]
---@return table<string, agent_store.Record> records without their fields, also for absent agents
local function read_states(db, names)
	local records = {}
	for _, state in ipairs(find(db.agent_states, { _id = one_of(names) })) do
		records[state._id] = documents.to_record(state)
	end
	for _, name in ipairs(names) do
		records[name] = records[name] or documents.to_record()
	end
	return records
end

---@param a agent_store.Version
---@param b agent_store.Version
---@return boolean
local function is_same(a, b)
	return a.number == b.number and a.writer == b.writer
end

---The documents to write, by collection and `_id`. false deletes one.
---@alias agent_store.MongoWrites table<string, table<string, table|false>>

---@return agent_store.MongoWrites
local function new_writes()
	return { agent_states = {}, agent_fields = {}, agent_posts = {}, agent_failed = {}, agent_reminders = {} }
end

---@param written table<string, table|false>
---@param document table
local function put(written, document)
	written[document._id] = document
end

---@param writes agent_store.MongoWrites
---@param agent string
---@param record agent_store.Record|agent_store.Commit
local function add_record(writes, agent, record)
	put(writes.agent_states, documents.of_state(agent, record))
	for key, value in pairs(record.fields or {}) do
		writes.agent_fields[agent .. text(key)] = value and documents.of_field(agent, key, value)
	end
end

---@param writes agent_store.MongoWrites
---@param agent string
---@param commit agent_store.Commit
local function add_commit(writes, agent, commit)
	add_record(writes, agent, commit)
	for name, reminder in pairs(commit.reminders or {}) do
		writes.agent_reminders[agent .. text(name)] = reminder and documents.of_reminder(commit, reminder)
	end
	for _, post in ipairs(commit.posts or {}) do
		put(writes.agent_posts, documents.of_post(post))
	end
	for _, key in ipairs(commit.consumed or {}) do
		writes.agent_posts[agent .. text(key)] = false
	end
	for _, post in ipairs(commit.failed or {}) do
		writes.agent_posts[agent .. text(post.key)] = false
		put(writes.agent_failed, documents.of_post(post))
	end
end

---@param db mongo.Database
---@param writes agent_store.MongoWrites
local function write(db, writes)
	for name, written in pairs(writes) do
		local updates, deletes = {}, {}
		for id, document in pairs(written) do
			if document then
				updates[#updates + 1] = { query = { _id = id }, update = document, upsert = true }
			else
				deletes[#deletes + 1] = { _id = id }
			end
		end
		if updates[1] then
			db[name]:safe_batch_update(updates)
		end
		if deletes[1] then
			db[name]:safe_batch_delete(deletes, true)
		end
	end
end

---@param db mongo.Database
---@param agent string
local function erase(db, agent)
	for _, name in ipairs { "agent_fields", "agent_posts", "agent_failed", "agent_reminders" } do
		db[name]:safe_delete { _id = { ["$gte"] = agent, ["$lt"] = places.after(agent) } }
	end
end

function Connection:load(agents)
	local names = names_of(agents)
	return transact(self, function(db)
		local records, listed = read_states(db, names), {}
		for _, field in ipairs(find(db.agent_fields, { agent = one_of(names) })) do
			documents.add_field(records[field.agent], field)
		end
		for i, name in ipairs(names) do
			listed[i] = records[name]
		end
		return listed
	end)
end

---@param commits agent_store.Commit[]
function Connection:commit(commits)
	local names = names_of(commits)
	return transact(self, function(db)
		local records, writes, conflicts = read_states(db, names), new_writes(), {}
		for i, commit in ipairs(commits) do
			local stored = records[names[i]].version
			if not is_same(stored, commit.expected) then
				conflicts[i] = stored
			else
				if commit.erases then
					erase(db, names[i])
				end
				add_commit(writes, names[i], commit)
			end
		end
		write(db, writes)
		return conflicts
	end)
end

---@param count integer the most documents that a read can give
---@return table stage
local function without_large_bodies(count)
	local is_large = { ["$gt"] = { { ["$binarySize"] = "$body" }, largest_body(count) } }
	return { ["$set"] = { body = { ["$cond"] = { is_large, "$$REMOVE", "$body" } } } }
end

---The first `limit` documents of each agent. One query does it, unless some agents have many more than that.
---@param collection mongo.Collection
---@param names string[]
---@param filter table
---@param order bson.Document by agent first
---@param limit integer
---@return table<string, table[]>
local function first_of_each(collection, names, filter, order, limit)
	local lists, without_large = {}, without_large_bodies(2 * #names * limit)
	while names[1] do
		filter.agent = one_of(names)
		local most, left = #names * limit, {}
		local found = find_first(collection, filter, order, most, without_large)
		local last = found[most] and found[most].agent
		for _, document in ipairs(found) do
			local list = lists[document.agent] or {}
			lists[document.agent], list[#list + 1] = list, #list < limit and document or nil
		end
		if last and #lists[last] < limit then
			lists[last] = nil -- the query's limit may have cut this list short
		end
		for _, name in ipairs(last and names or {}) do
			left[#left + 1] = not lists[name] and name or nil
		end
		names = left
	end
	return lists
end

---@param list? table[]
---@param convert fun(document: table): any
---@return any[]
local function map(list, convert)
	local converted = {}
	for i, document in ipairs(list or {}) do
		converted[i] = convert(document)
	end
	return converted
end

function Connection:inboxes(agents, now, limit)
	local names = names_of(agents)
	return transact(self, function(db)
		local posts = first_of_each(db.agent_posts, names, {}, POST_ORDER, limit)
		local reminders = first_of_each(db.agent_reminders, names, { due = { ["$lte"] = now } }, REMINDER_ORDER, limit)
		return map(names, function(name)
			return {
				posts = map(posts[name], documents.to_post),
				reminders = map(reminders[name], documents.to_reminder),
			}
		end)
	end)
end

function Connection:body(manager, id, key, name, is_failed)
	local filter = { _id = text(places.agent(manager, id) .. (name or key)) }
	local found = transact(self, function(db)
		return find(name and db.agent_reminders or is_failed and db.agent_failed or db.agent_posts, filter)
	end)
	return found[1] and documents.body(found[1])
end

function Connection:receivers(manager, after, limit)
	local prefix = text(places.name(manager))
	return transact(self, function(db)
		local ids, last = {}, after and text(places.agent(manager, after)) or prefix
		repeat
			local filter = { agent = { ["$gt"] = last, ["$lt"] = places.after(prefix) } }
			local page =
				find_first(db.agent_posts, filter, POST_ORDER, RECEIVERS_PAGE, { ["$project"] = { agent = 1 } })
			for _, post in ipairs(page) do
				if post.agent ~= last and #ids < limit then
					last, ids[#ids + 1] = post.agent, select(2, places.read_agent(documents.bytes(post.agent)))
				end
			end
		until #ids == limit or #page < RECEIVERS_PAGE
		return ids
	end)
end

function Connection:schedule(manager, after, limit)
	local prefix = text(places.name(manager))
	local from = after and text(places.slot(manager, after.due, after.id, after.name)) or prefix
	local filter = { slot = { ["$gt"] = from, ["$lt"] = places.after(prefix) } }
	local found = transact(self, function(db)
		return find_first(db.agent_reminders, filter, BY_SLOT, limit, { ["$project"] = { _id = 0, slot = 1 } })
	end)
	return map(found, function(reminder)
		return places.read_slot(documents.bytes(reminder.slot))
	end)
end

function Connection:failed(after, limit)
	local filter = { _id = { ["$gt"] = after and documents.agent(after) .. text(after.key) or "" } }
	return transact(self, function(db)
		return map(find_first(db.agent_failed, filter, BY_ID, limit, without_large_bodies(limit)), documents.to_post)
	end)
end

function Connection:retry(manager, id, key)
	local place = text(places.agent(manager, id) .. key)
	return transact(self, function(db)
		local post = db.agent_failed:findOne({ _id = place }, { error = 0 })
		if post then
			write(db, { agent_posts = { [place] = post }, agent_failed = { [place] = false } })
		end
		return post ~= nil
	end)
end

function Connection:count()
	local by_manager = { ["$group"] = { _id = "$manager", count = { ["$sum"] = 1 } } }
	return transact(self, function(db)
		local counts = {}
		for kind, collection in pairs { waiting = db.agent_posts, failed = db.agent_failed } do
			for _, group in ipairs(find(collection, {}, by_manager)) do
				local manager = documents.bytes(group._id)
				counts[manager] = counts[manager] or { waiting = 0, failed = 0 }
				counts[manager][kind] = group.count
			end
		end
		return counts
	end)
end

---Iterates over a collection as it was at one moment, in order of `_id`.
---@param self agent_store.MongoDB
---@param name string
---@param moment any
---@return fun(): table?
local function snapshot(self, name, moment)
	local options = { readConcern = { level = "snapshot", atClusterTime = moment } }
	local cursor = self.server.db[name]:aggregate({ { ["$sort"] = BY_ID } }, options)
	local function read()
		local ok, has_next = pcall(cursor.hasNext, cursor)
		if not ok and type(has_next) == "table" and has_next.code == SNAPSHOT_TOO_OLD then
			local message = "the server dropped the snapshot before it was read. "
				.. "Raise its parameter minSnapshotHistoryWindowInSeconds above the time that an export takes"
			error({ code = "refused", message = message }, 0)
		elseif not ok then
			error(has_next, 0)
		end
		return has_next and cursor:next() or nil
	end
	return function()
		return use(self, read)
	end
end

function Connection:dump(emit)
	local moment = use(self, function(connected)
		return connected:now()
	end)
	local function give(kind, agent, value)
		local manager, id = places.read_agent(documents.bytes(agent))
		emit { kind = kind, manager = manager, id = id, value = value }
	end
	local next_field = snapshot(self, "agent_fields", moment)
	local field = next_field()
	for state in snapshot(self, "agent_states", moment) do
		local record = documents.to_record(state)
		while field and field.agent == state._id do
			documents.add_field(record, field)
			field = next_field()
		end
		give("agent", state._id, record)
	end
	if field then
		error(
			{ code = "refused", message = "the store is damaged: agent_fields has an agent that agent_states lacks" },
			0
		)
	end
	for post in snapshot(self, "agent_posts", moment) do
		give("post", post.agent, documents.to_post(post))
	end
	for reminder in snapshot(self, "agent_reminders", moment) do
		give("reminder", reminder.agent, documents.to_reminder(reminder))
	end
	for post in snapshot(self, "agent_failed", moment) do
		give("failed", post.agent, documents.to_post(post))
	end
end

function Connection:restore(items)
	local writes = new_writes()
	for _, item in ipairs(items) do
		local value = item.value --[[@as any]]
		if item.kind == "agent" then
			add_record(writes, documents.agent(item), value)
		elseif item.kind == "reminder" then
			put(writes.agent_reminders, documents.of_reminder(item, value))
		else
			put(item.kind == "post" and writes.agent_posts or writes.agent_failed, documents.of_post(value))
		end
	end
	transact(self, function(db)
		write(db, writes)
	end)
end

function Connection:clear()
	for _, name in ipairs { "agent_posts", "agent_failed", "agent_reminders", "agent_fields", "agent_states" } do
		repeat
			local deleted = transact(self, function(db)
				local collection = db[name]
				local last = table.remove(find_first(collection, {}, BY_ID, CLEAR_PAGE, { ["$project"] = { _id = 1 } }))
				return last and collection:safe_delete { _id = { ["$lte"] = last._id } }
			end)
		until not deleted
	end
end

function Connection:get(name)
	return transact(self, function(db)
		return read_setting(db, name)
	end)
end

function Connection:set(name, value)
	local id = text(name)
	transact(self, function(db)
		write(db, { agent_settings = { [id] = value and { _id = id, value = text(value) } or false } })
	end)
end

function Connection:close()
	if self.server then
		self.server.client:disconnect()
		self.server = nil
	end
end

---@type agent_store.Backend
return {
	open = function(url)
		local self = setmetatable({ url = url }, Connection)
		use(self, function() end)
		return self
	end,
}
