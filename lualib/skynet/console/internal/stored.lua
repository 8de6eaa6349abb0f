-- What the console shows of the store of durable agents. Stored text comes from players, so it is quoted and escaped.
local literals = require "skynet.internal.literals"
local skynet = require "skynet"

local quote, show = literals.quote, literals.show

local MOST_SHOWN = 100
local END_OF_TIME = (1 << 53) - 1

local stored = {}

---@param session console.Session
---@return any ...
local function ask_store(session, ...)
	local store = skynet.localname ".agent_store" or error("this node has no durable manager", 0)
	return session:ask(store, "lua", ...)
end

---@param packed string
---@param first integer the values before this one are left out
---@return string
local function show_packed(packed, first)
	local values, shown = table.pack(pcall(skynet.unpack, packed)), {}
	if not values[1] then
		return ("damaged (%d bytes)"):format(#packed)
	end
	for index = first + 1, values.n do
		shown[#shown + 1] = show(values[index])
	end
	return table.concat(shown, ", ")
end

---@param name string of a manager, or an id
---@return string
local function show_name(name)
	return name:find "^[%w_.:-]+$" and name or quote(name)
end

---@param key string of a post
---@return string
local function show_key(key)
	return ("%02x"):rep(#key):format(key:byte(1, -1))
end

---@param time integer in milliseconds
---@return string
local function show_time(time)
	local is_date, date = pcall(os.date, "!%Y-%m-%dT%H:%M:%S", time // 1000)
	return is_date and ("%s.%03dZ"):format(date, time % 1000) or tostring(time / 1000)
end

---The store leaves a large body out of a list. Only its command is shown, so that the list stays small.
---@param session console.Session
---@param body? string
---@param ... any what the store's `body` takes
---@return string
local function show_body(session, body, ...)
	if body then
		return show_packed(body, 2)
	end
	body = ask_store(session, "body", ...)
	if not body then
		return "(it has just been deleted)"
	end
	local is_readable, _, command = pcall(skynet.unpack, body)
	return ("%s (%d bytes)"):format(is_readable and show(command) .. ", ..." or "damaged", #body)
end

---@param lines string[]
---@param items table[] has one more than is shown, if there are more
---@param show_item fun(item: table): string
local function add_lines(lines, items, show_item)
	for index, item in ipairs(items) do
		lines[#lines + 1] = index <= MOST_SHOWN and show_item(item) or "... and more"
	end
end

---One agent's stored state, reminders and waiting posts.
---@param session console.Session
---@param manager string
---@param id string
---@return string
function stored.agent(session, manager, id)
	local record = ask_store(session, "load", manager, id, false, 0)
	local inbox = ask_store(session, "inbox", manager, id, END_OF_TIME, MOST_SHOWN + 1)
	local lines = {}
	for key, value in pairs(record.fields) do
		lines[#lines + 1] = ("field\t%s\t%s"):format(show_packed(key, 1), show_packed(value, 1))
	end
	table.sort(lines)
	table.insert(lines, 1, lines[1] and "version\t" .. record.schema or "no state is stored")
	add_lines(lines, inbox.reminders, function(reminder)
		local body = show_body(session, reminder.body, manager, id, nil, reminder.name)
		return ("reminder\t%s\t%s\t%s"):format(quote(reminder.name), show_time(reminder.due), body)
	end)
	add_lines(lines, inbox.posts, function(post)
		return "post\t" .. show_body(session, post.body, manager, id, post.key)
	end)
	return table.concat(lines, "\n")
end

---The first posts that have been set aside.
---@param session console.Session
---@param most integer
---@param manager? string only this manager's,
---@param id? string and only this agent's
---@param after? { manager: string, id: string, key: string }
---@return agent_store.Post[]
local function read_failed(session, most, manager, id, after)
	after = after or manager and { manager = manager, id = id or "", key = "" }
	local posts = {}
	for _, post in ipairs(ask_store(session, "failed", after, most)) do
		posts[#posts + 1] = post.manager == (manager or post.manager) and post.id == (id or post.id) and post or nil
	end
	return posts
end

---@param session console.Session
---@param manager? string
---@param id? string
---@return string?
function stored.failed(session, manager, id)
	local lines = {}
	add_lines(lines, read_failed(session, MOST_SHOWN + 1, manager, id), function(post)
		local columns = {
			show_name(post.manager),
			show_name(post.id),
			show_key(post.key),
			show_body(session, post.body, post.manager, post.id, post.key, nil, true),
			quote(post.error or ""),
		}
		return table.concat(columns, "\t")
	end)
	return lines[1] and table.concat(lines, "\n")
end

---Makes posts that were set aside wait again. It only moves forward, so a post that fails again is not retried twice.
---@param session console.Session
---@param manager string
---@param id? string
---@param key? string as `failed` shows it
---@return string
function stored.retry(session, manager, id, key)
	local count, posts = 0, read_failed(session, MOST_SHOWN, manager, id)
	while posts[1] do
		for _, post in ipairs(posts) do
			if (not key or show_key(post.key) == key) and ask_store(session, "retry", manager, post.id, post.key) then
				count = count + 1
			end
		end
		local last = posts[#posts]
		posts = read_failed(session, MOST_SHOWN, manager, id, { manager = manager, id = last.id, key = last.key })
	end
	return count > 0 and ("retried %d"):format(count) or error("no such post has been set aside", 0)
end

return stored
