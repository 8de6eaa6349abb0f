-- The store on Redis. Each method runs one script of redis/scripts.lua, which also lists the keys.
local crypt = require "skynet.crypt"
local largest_body = require "agent_manager.internal.store.largest_body"
local places = require "agent_manager.internal.store.places"
local scripts = require "agent_manager.internal.store.redis.scripts"
local server = require "agent_manager.internal.store.redis.server"
local skynet = require "skynet"

local VERSION, HEAD, ERROR = ">i8i8", ">i8i8i8i8", ">s4"
local STEP_WORDS = 4
local PAGE_ITEMS, PAGE_BYTES = 500, 4 << 20
local DUMP_REST_SECONDS = 300
local ITEM_KINDS = { state = "agent", posts = "post", reminders = "reminder", failed = "failed" }
local COMMAND_BYTES = 16 << 20 -- a larger write goes in parts, to stay well below socket_send_limit
local BETWEEN_CHECKS = 100 -- ticks. CONFIG SET changes the settings of a running server

---@class agent_store.Redis: agent_store.Connection
---@field url agent_store.Url
---@field db? redis.Client
---@field checked_at? integer when a commit last checked the settings
local Connection = {}
Connection.__index = Connection

---Calls `fn` with the client and the arguments. After any error, the next call has a new connection.
---@param self agent_store.Redis
---@param fn fun(db: redis.Client, ...: any): any
---@param ... any
---@return any
local function use(self, fn, ...)
	local ok, result = pcall(function(...)
		self.db = self.db or server.connect(self.url)
		return fn(self.db, ...)
	end, ...)
	if not ok then
		self:close()
		error(server.error_of(result), 0)
	end
	return result
end

---@param db redis.Client
---@param script string
---@param words (string|integer)[]
---@return any
local function eval(db, script, words)
	return db:eval(table.move(words, 1, #words, 3, { script, 0 }))
end

---@param db redis.Client
---@param words string[]
---@return any
local function eval_write(db, words)
	local first, size = 1, 0
	for i, word in ipairs(words) do
		size = size + #word
		if size > COMMAND_BYTES or (i == #words and first > 1) then
			if first == 1 then
				db:multi()
			end
			db:rpush(table.move(words, first, i, 2, { scripts.PREFIX .. "arguments" }))
			first, size = i + 1, 0
		end
	end
	if first == 1 then
		return eval(db, scripts.write, words)
	end
	eval(db, scripts.write, {})
	return table.remove(db:exec())
end

---@param bytes string
---@return agent_store.Version
local function read_version(bytes)
	local number, writer = VERSION:unpack(bytes)
	return { number = number, writer = writer }
end

---@param hash string[] names and values in turn
---@return agent_store.Record
local function read_record(hash)
	local record = { version = { number = 0, writer = 0 }, schema = 0, clock = 0, fields = {} }
	for i = 1, #hash, 2 do
		if hash[i] == "head" then
			record.version.number, record.version.writer, record.schema, record.clock = HEAD:unpack(hash[i + 1])
		else
			record.fields[hash[i]:sub(2)] = hash[i + 1]
		end
	end
	return record
end

---@param name string
---@param value string
---@return agent_store.Reminder
local function read_reminder(name, value)
	return { name = name, due = places.read_time(value, 1), body = value:sub(places.TIME_SIZE + 1) }
end

---@param kind string
---@param place string
---@param values string[]
---@return agent_store.Item
local function read_item(kind, place, values)
	local manager, id, rest = places.read_agent(place)
	local value
	if kind == "agent" then
		value = read_record(values)
	elseif kind == "reminder" then
		value = read_reminder(rest:sub(places.TIME_SIZE + 1), values[1])
	elseif kind == "post" then
		value = { manager = manager, id = id, key = rest, body = values[1] }
	else
		local cause, position = ERROR:unpack(values[1])
		value = { manager = manager, id = id, key = rest, body = values[1]:sub(position), error = cause }
	end
	return { kind = kind, manager = manager, id = id, value = value }
end

---@param words string[]
---@param step string
---@param a string
---@param b? string
---@param c? string
local function add(words, step, a, b, c)
	local used = #words
	words[used + 1], words[used + 2], words[used + 3], words[used + 4] = step, a, b or "", c or ""
end

---@param words string[]
---@param agent string
---@param record agent_store.Record|agent_store.Commit
local function add_record(words, agent, record)
	add(words, "head", agent, HEAD:pack(record.version.number, record.version.writer, record.schema, record.clock))
	for key, value in pairs(record.fields or {}) do
		add(words, value and "set" or "unset", agent, key, value or nil)
	end
end

---@param words string[]
---@param agent string
---@param reminder agent_store.Reminder
local function add_reminder(words, agent, reminder)
	add(words, "remind", agent, reminder.name, places.time(reminder.due) .. reminder.body)
end

---@param words string[]
---@param post agent_store.Post
local function add_post(words, post)
	add(words, "put", "posts", places.agent(post.manager, post.id) .. post.key, post.body)
end

---@param words string[]
---@param post agent_store.Post
local function add_failed(words, post)
	add(words, "put", "failed", places.agent(post.manager, post.id) .. post.key, ERROR:pack(post.error) .. post.body)
end

---@param words string[]
---@param commit agent_store.Commit
local function add_commit(words, commit)
	local agent = places.agent(commit.manager, commit.id)
	add(words, "expect", agent, VERSION:pack(commit.expected.number, commit.expected.writer))
	local count_position = #words
	if commit.erases then
		add(words, "erase", agent)
	end
	add_record(words, agent, commit)
	for name, reminder in pairs(commit.reminders or {}) do
		if reminder then
			add_reminder(words, agent, reminder)
		else
			add(words, "forget", agent, name)
		end
	end
	for _, post in ipairs(commit.posts or {}) do
		add_post(words, post)
	end
	for _, key in ipairs(commit.consumed or {}) do
		add(words, "remove", "posts", agent .. key)
	end
	for _, post in ipairs(commit.failed or {}) do
		add(words, "remove", "posts", agent .. post.key)
		add_failed(words, post)
	end
	words[count_position] = tostring((#words - count_position) // STEP_WORDS)
end

---@param words (string|integer)[]
---@param agents { manager: string, id: string }[]
---@return (string|integer)[] words
local function add_agents(words, agents)
	for _, agent in ipairs(agents) do
		words[#words + 1] = places.agent(agent.manager, agent.id)
	end
	return words
end

function Connection:load(agents)
	local records = {}
	for i, hash in ipairs(use(self, eval, scripts.load, add_agents({}, agents))) do
		records[i] = read_record(hash)
	end
	return records
end

---@param commits agent_store.Commit[]
function Connection:commit(commits)
	if not self.checked_at or skynet.now() >= self.checked_at + BETWEEN_CHECKS then
		use(self, server.check_settings, self.url)
		self.checked_at = skynet.now()
	end
	local words, indexes, conflicts = {}, {}, {}
	for i, commit in ipairs(commits) do
		indexes[#words + 1] = i
		add_commit(words, commit)
	end
	for _, conflict in ipairs(use(self, eval_write, words)) do
		conflicts[indexes[conflict[1]]] = read_version(conflict[2])
	end
	return conflicts
end

function Connection:inboxes(agents, now, limit)
	local too_late = places.time(math.min(now, math.maxinteger - 1) + 1)
	local arguments, inboxes = add_agents({ too_late, limit, largest_body(2 * #agents * limit) }, agents), {}
	for i, found in ipairs(use(self, eval, scripts.inboxes, arguments)) do
		local posts, reminders = {}, {}
		for j, post in ipairs(found[1]) do
			posts[j] = { manager = agents[i].manager, id = agents[i].id, key = post[1], body = post[2] }
		end
		for j, reminder in ipairs(found[2]) do
			reminders[j] = reminder[2] and read_reminder(reminder[1]:sub(places.TIME_SIZE + 1), reminder[2])
				or { name = reminder[1]:sub(places.TIME_SIZE + 1), due = places.read_time(reminder[1], 1) }
		end
		inboxes[i] = { posts = posts, reminders = reminders }
	end
	return inboxes
end

function Connection:body(manager, id, key, name, is_failed)
	local map, place =
		name and "reminders" or is_failed and "failed" or "posts", places.agent(manager, id) .. (name or key)
	local value = use(self, eval, scripts.body, { map, place })[1]
	if value and is_failed then
		return read_item("failed", place, { value }).value.body
	end
	return value and name and read_reminder(name, value).body or value
end

function Connection:receivers(manager, after, limit)
	local prefix, ids = places.name(manager), {}
	local from = "[" .. (after and places.after(places.agent(manager, after)) or prefix)
	for i, agent in ipairs(use(self, eval, scripts.receivers, { from, "(" .. places.after(prefix), limit })) do
		ids[i] = places.read_name(agent, #prefix + 1)
	end
	return ids
end

function Connection:schedule(manager, after, limit)
	local prefix, reminders = places.name(manager), {}
	local from = "(" .. (after and places.slot(manager, after.due, after.id, after.name) or prefix)
	for i, slot in ipairs(use(self, eval, scripts.schedule, { from, "(" .. places.after(prefix), limit })) do
		reminders[i] = places.read_slot(slot)
	end
	return reminders
end

function Connection:failed(after, limit)
	local from, posts = after and "(" .. places.agent(after.manager, after.id) .. after.key or "-", {}
	for i, found in ipairs(use(self, eval, scripts.failed, { from, limit, largest_body(limit) })) do
		posts[i] = read_item("failed", found[1], { found[2] }).value
		posts[i].body = found[3] and posts[i].body
	end
	return posts
end

function Connection:retry(manager, id, key)
	return use(self, eval, scripts.retry, { places.agent(manager, id) .. key }) == 1
end

function Connection:count()
	local counts = {}
	for _, found in ipairs(use(self, eval, scripts.count, {})) do
		local manager = places.read_name(found[1], 1)
		counts[manager] = counts[manager] or { waiting = 0, failed = 0 }
		counts[manager][found[2] == "posts" and "waiting" or "failed"] = found[3]
	end
	return counts
end

---@param run fun(script: string, ...: any): any runs a script of this dump
---@param kind string
---@param emit fun(item: agent_store.Item)
local function dump_kind(run, kind, emit)
	local last = "" ---@type string?
	while last do
		local reply, done = run(scripts.dump_places, kind, last, PAGE_ITEMS), 0
		local page = reply[1]
		while done < #page do
			for _, values in ipairs(run(scripts.dump_values, kind, PAGE_BYTES, table.unpack(page, done + 1))) do
				done = done + 1
				if values[1] then
					emit(read_item(ITEM_KINDS[kind], page[done], values))
				end
			end
		end
		last = reply[2]
	end
end

function Connection:dump(emit)
	local name = crypt.randomkey()
	local function run(script, ...)
		local reply = use(self, eval, script, { name, DUMP_REST_SECONDS, ... })
		if not reply then
			local message = "the snapshot was dropped before it was read: another export began, "
				.. "or this one rested for %d s, or the server ran out of memory"
			error({ code = "refused", message = message:format(DUMP_REST_SECONDS) }, 0)
		end
		return reply
	end
	run(scripts.begin_dump)
	local _ <close> = setmetatable({}, {
		__close = function()
			pcall(run, scripts.end_dump) -- or the snapshot expires
		end,
	})
	for _, kind in ipairs { "state", "posts", "reminders", "failed" } do
		dump_kind(run, kind, emit)
	end
end

function Connection:restore(items)
	local words = {}
	for _, item in ipairs(items) do
		local agent, value = places.agent(item.manager, item.id), item.value --[[@as any]]
		if item.kind == "agent" then
			add_record(words, agent, value)
		elseif item.kind == "reminder" then
			add_reminder(words, agent, value)
		elseif item.kind == "post" then
			add_post(words, value)
		else
			add_failed(words, value)
		end
	end
	use(self, eval_write, words)
end

function Connection:clear()
	repeat
	until not use(self, eval, scripts.clear, {})
end

function Connection:get(name)
	return use(self, function(db)
		return db:hget(server.SETTINGS, name)
	end)
end

function Connection:set(name, value)
	use(self, function(db)
		return value and db:hset(server.SETTINGS, name, value) or db:hdel(server.SETTINGS, name)
	end)
end

function Connection:close()
	if self.db then
		self.db:disconnect()
		self.db = nil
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
