-- The scripts that Redis runs for the store, in its own Lua 5.1. Names and values reach them only as arguments.
--
-- Redis runs a script alone, and appends all its writes to its file as one transaction. But it does not undo a script
-- that fails. So `check` rules out a missing permission and a key of another type, and the first line of each script
-- makes Redis refuse it as a whole on a replica. When memory is full, Redis refuses only `write`, also as a whole.
--
-- Redis has no snapshot to read, so the scripts keep one. While the key `dump` exists, each saves an item's old value
-- before its first change. A dump reads the saved value where there is one, and the current value elsewhere.
--
-- The keys, after PREFIX. An index is a sorted set whose scores are all 0, so it sorts by bytes (see places.lua).
--
--   state:AGENT  hash    "head" -> version, schema and clock; "." KEY -> value
--   agents       index   AGENT
--   posts        hash    AGENT KEY -> body             posts:order    index   AGENT KEY
--   failed       hash    AGENT KEY -> error and body   failed:order   index   AGENT KEY
--   reminders    hash    AGENT NAME -> DUE body        reminders:own  index   AGENT DUE NAME
--                                                      reminders:all  index   MANAGER DUE ID NAME
--   settings     hash
--   dump         string  names the dump under way, and expires if that dump stops reading
--   saved        hash    KIND PLACE -> values          saved:order    index   KIND PLACE
--   arguments    list    exists only inside the transaction of a very large write
local PREFIX = "agent_store:"

local COMMON = ("local PREFIX = %q\n"):format(PREFIX)
	.. [[
local function call(command, key, ...)
	return redis.call(command, PREFIX .. key, ...)
end
local function range(index, from, to, limit)
	return call("ZRANGEBYLEX", index, from, to, "LIMIT", 0, limit)
end
local function after(prefix)
	return prefix:sub(1, -2) .. "\2"
end
local function under(index, prefix, limit)
	return range(index, "[" .. prefix, "(" .. after(prefix), limit)
end
local function first_name(place)
	return place:sub(1, select(2, place:find("\0\1", 1, true)))
end
]]

-- An item has a kind, which is the name of its map, a place in the index of that kind, and a list of values. The list
-- is empty if the item is absent.
local ITEMS = [[
local INDEXES = { state = "agents", posts = "posts:order", failed = "failed:order", reminders = "reminders:own" }
local function values_of(kind, place)
	if kind == "state" then
		return call("HGETALL", "state:" .. place)
	elseif kind ~= "reminders" then
		return { call("HGET", kind, place) or nil }
	end
	local manager = first_name(place)
	local size = #manager + #first_name(place:sub(#manager + 1))
	local value = call("HGET", "reminders", place:sub(1, size) .. place:sub(size + 9))
	return { value and value:sub(1, 8) == place:sub(size + 1, size + 8) and value or nil }
end
]]

local WRITING = ITEMS
	.. [[
local is_dumping = call("GET", "dump")
if not is_dumping then
	call("UNLINK", "saved", PREFIX .. "saved:order")
end
local function save(kind, place)
	if is_dumping and call("ZADD", "saved:order", 0, kind .. place) == 1 then
		call("HSET", "saved", kind .. place, cmsgpack.pack(values_of(kind, place)))
	end
end
local function put(map, place, value)
	save(map, place)
	call("HSET", map, place, value)
	call("ZADD", map .. ":order", 0, place)
end
local function remove(map, place)
	save(map, place)
	call("HDEL", map, place)
	call("ZREM", map .. ":order", place)
end
local function slot(agent, due, name)
	local manager = first_name(agent)
	return manager .. due .. agent:sub(#manager + 1) .. name
end
local function forget(agent, name)
	local old = call("HGET", "reminders", agent .. name)
	if old then
		save("reminders", agent .. old:sub(1, 8) .. name)
		call("HDEL", "reminders", agent .. name)
		call("ZREM", "reminders:own", agent .. old:sub(1, 8) .. name)
		call("ZREM", "reminders:all", slot(agent, old:sub(1, 8), name))
	end
end
local function version_of(agent)
	return (call("HGET", "state:" .. agent, "head") or ("\0"):rep(16)):sub(1, 16)
end
]]

---@param body string
---@return string
local function script(body)
	return "#!lua flags=allow-oom\n" .. COMMON .. body
end

local scripts = { PREFIX = PREFIX }

-- Returns what would make another script fail halfway, or nothing.
scripts.check = script [[
local USES = {
	hash = { "state: posts failed reminders settings saved", "HSET 1 1", "HGET 1", "HDEL 1", "HGETALL", "DEL", "UNLINK" },
	zset = {
		"agents posts:order failed:order reminders:own reminders:all saved:order",
		"ZADD 0 1", "ZREM 1", "ZRANGEBYLEX - +", "ZLEXCOUNT - +", "UNLINK",
	},
	string = { "dump", "SET 1", "GET", "UNLINK" },
	list = { "arguments", "RPUSH 1", "LRANGE 0 1", "DEL" },
}
for kind, use in pairs(USES) do
	for key in use[1]:gmatch "%S+" do
		local found = call("TYPE", key).ok
		if found ~= "none" and found ~= kind then
			return ("the key %s%s is a %s, and the store needs it as a %s"):format(PREFIX, key, found, kind)
		end
		for i = 2, #use do
			local words = {}
			use[i]:gsub("%S+", function(word) words[#words + 1] = word end)
			if not redis.acl_check_cmd(words[1], PREFIX .. key, unpack(words, 2)) then
				return ("the user may not run %s on the keys %s*"):format(words[1], PREFIX)
			end
		end
	end
end
]]

-- Takes steps of four words each. The step "expect" skips the next `count` steps unless an agent has that version.
-- Returns the position and the stored version of each "expect" that skipped.
scripts.write = "#!lua\n"
	.. COMMON
	.. WRITING
	.. [[
local words = ARGV
if #words == 0 then
	words = call("LRANGE", "arguments", 0, -1)
	call("DEL", "arguments")
end
local STEPS = { put = put, remove = remove, forget = forget }
function STEPS.head(agent, head) -- it comes before each "set" and "unset" of the agent
	save("state", agent)
	if call("HSET", "state:" .. agent, "head", head) == 1 then
		call("ZADD", "agents", 0, agent)
	end
end
function STEPS.set(agent, key, value)
	call("HSET", "state:" .. agent, "." .. key, value)
end
function STEPS.unset(agent, key)
	call("HDEL", "state:" .. agent, "." .. key)
end
function STEPS.remind(agent, name, value)
	forget(agent, name)
	save("reminders", agent .. value:sub(1, 8) .. name)
	call("HSET", "reminders", agent .. name, value)
	call("ZADD", "reminders:own", 0, agent .. value:sub(1, 8) .. name)
	call("ZADD", "reminders:all", 0, slot(agent, value:sub(1, 8), name))
end
function STEPS.erase(agent)
	save("state", agent)
	call("UNLINK", "state:" .. agent)
	for _, map in ipairs { "posts", "failed" } do
		for _, place in ipairs(under(map .. ":order", agent, -1)) do
			remove(map, place)
		end
	end
	for _, place in ipairs(under("reminders:own", agent, -1)) do
		forget(agent, place:sub(#agent + 9))
	end
end
local conflicts, i = {}, 1
while i < #words do
	if words[i] ~= "expect" then
		STEPS[ words[i] ](words[i + 1], words[i + 2], words[i + 3])
	elseif version_of(words[i + 1]) ~= words[i + 2] then
		conflicts[#conflicts + 1] = { i, version_of(words[i + 1]) }
		i = i + 4 * words[i + 3]
	end
	i = i + 4
end
return conflicts
]]

-- Takes a failed post's place. Returns 1 if it was there.
scripts.retry = script(WRITING .. [[
local value = call("HGET", "failed", ARGV[1])
if value then
	put("posts", ARGV[1], value:sub(5 + struct.unpack(">I4", value)))
	remove("failed", ARGV[1])
	return 1
end
]])

-- Deletes some of the items. Returns 1 while there may be more.
scripts.clear = script [[
call("UNLINK", "dump", PREFIX .. "saved", PREFIX .. "saved:order")
for key in ("posts posts:order failed failed:order reminders reminders:own reminders:all"):gmatch "%S+" do
	call("UNLINK", key)
end
local agents = range("agents", "-", "+", 1000)
for _, agent in ipairs(agents) do
	call("DEL", "state:" .. agent)
	call("ZREM", "agents", agent)
end
return #agents > 0
]]

-- Takes agents. Returns the hash of each.
scripts.load = script [[
local states = {}
for i, agent in ipairs(ARGV) do
	states[i] = call("HGETALL", "state:" .. agent)
end
return states
]]

-- Takes a time, a limit, the size of the largest body, and agents. Returns for each agent its posts and its due
-- reminders. Each is its place without the agent, and its value unless that is too large.
scripts.inboxes = script [[
local function value_of(map, place, head_size)
	return call("HSTRLEN", map, place) - head_size <= tonumber(ARGV[3]) and call("HGET", map, place) or nil
end
local inboxes = {}
for i = 4, #ARGV do
	local agent, posts, reminders = ARGV[i], {}, {}
	for j, place in ipairs(under("posts:order", agent, ARGV[2])) do
		posts[j] = { place:sub(#agent + 1), value_of("posts", place, 0) }
	end
	for j, place in ipairs(range("reminders:own", "[" .. agent, "(" .. agent .. ARGV[1], ARGV[2])) do
		reminders[j] = { place:sub(#agent + 1), value_of("reminders", agent .. place:sub(#agent + 9), 8) }
	end
	inboxes[i - 3] = { posts, reminders }
end
return inboxes
]]

-- Takes a map and a place. Returns a list of its value, or an empty one.
scripts.body = script [[
return { call("HGET", ARGV[1], ARGV[2]) or nil }
]]

-- Takes two bounds and a limit. Returns the agents between the bounds that have posts.
scripts.receivers = script [[
local agents, from = {}, ARGV[1]
for i = 1, tonumber(ARGV[3]) do
	local place = range("posts:order", from, ARGV[2], 1)[1]
	if not place then
		break
	end
	agents[i] = place:sub(1, -17)
	from = "[" .. after(agents[i])
end
return agents
]]

-- Takes two bounds and a limit.
scripts.schedule = script [[
return range("reminders:all", ARGV[1], ARGV[2], ARGV[3])
]]

-- Returns lists of a manager, "posts" or "failed", and how many of those the manager has.
scripts.count = script [[
local counts = {}
for _, map in ipairs { "posts", "failed" } do
	local index = map .. ":order"
	local place = range(index, "-", "+", 1)[1]
	while place do
		local manager = first_name(place)
		counts[#counts + 1] = { manager, map, call("ZLEXCOUNT", index, "[" .. manager, "(" .. after(manager)) }
		place = range(index, "[" .. after(manager), "+", 1)[1]
	end
end
return counts
]]

-- Takes a lower bound, a limit, and the size of the largest body. Returns for each failed post its place, its value
-- and 1; or, if its body is too large, its place and its value without the body.
scripts.failed = script [[
local posts = {}
for i, place in ipairs(range("failed:order", ARGV[1], "+", ARGV[2])) do
	local value = call("HGET", "failed", place)
	local head_size = 4 + struct.unpack(">I4", value)
	posts[i] = #value - head_size <= tonumber(ARGV[3]) and { place, value, 1 } or { place, value:sub(1, head_size) }
end
return posts
]]

-- The scripts of a dump take its name, and how many seconds it may rest. They return nothing if its snapshot is lost.
local DUMPING = ITEMS
	.. [[
if call("GET", "dump") ~= ARGV[1] then
	return
end
call("SET", "dump", ARGV[1], "EX", ARGV[2])
]]

scripts.begin_dump = script [[
call("UNLINK", "saved", PREFIX .. "saved:order")
return call("SET", "dump", ARGV[1], "EX", ARGV[2])
]]

scripts.end_dump = script(DUMPING .. [[
return call("UNLINK", "dump", PREFIX .. "saved", PREFIX .. "saved:order")
]])

-- Also takes a kind, the last place so far or "", and a limit. Returns the next places where the snapshot may have an
-- item, in no order, and the last of them unless there are no more.
scripts.dump_places = script(DUMPING .. [[
local kind, from, limit = ARGV[3], ARGV[4], tonumber(ARGV[5])
local current = range(INDEXES[kind], "(" .. from, "+", limit)
local last = current[limit]
local to = last and "[" .. kind .. last or "(" .. kind:sub(1, -2) .. string.char(kind:byte(-1) + 1)
local saved = range("saved:order", "(" .. kind .. from, to, limit)
if saved[limit] then
	last = saved[limit]:sub(#kind + 1)
	current = range(INDEXES[kind], "(" .. from, "[" .. last, limit)
end
local is_listed = {}
for _, place in ipairs(current) do
	is_listed[kind .. place] = true
end
for _, name in ipairs(saved) do
	current[#current + 1] = not is_listed[name] and name:sub(#kind + 1) or nil
end
return { current, last }
]])

-- Also takes a kind, a number of bytes, and places. Returns the values of the first places, up to about those bytes.
scripts.dump_values = script(DUMPING .. [[
local kind, room, found = ARGV[3], tonumber(ARGV[4]), {}
for i = 5, #ARGV do
	local saved = call("HGET", "saved", kind .. ARGV[i])
	found[i - 4] = saved and cmsgpack.unpack(saved) or values_of(kind, ARGV[i])
	for _, value in ipairs(found[i - 4]) do
		room = room - #value
	end
	if room < 0 then
		break
	end
end
return found
]])

return scripts
