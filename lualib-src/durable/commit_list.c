// agent_manager.internal.commit_list: the packed commits of one group in the store, and whom to answer for each.
// commit_list.d.lua describes each function.
//
// Every commit of a node passes through the store's one service. So a commit that is simply stored goes from its
// message into the list, and from there to the database, and never becomes a Lua value of its own.
#include "auxiliary.h"
#include "base/node_clock.h"
#include "core/dispatcher.h"
#include "durable/commits.h"
#include "skynet.h"

#define CLASS "agent_store.CommitList"

enum { SELF = 1 };
enum { USER_CHAINS = 1, USER_GROUP, USER_COUNT = USER_GROUP };

struct entry {
	lua_Integer agent; // the key of its chain
	uint32_t sender;
	int session;
	uint64_t since;
	size_t offset, size; // of the commit in `bytes`
};

struct commit_list {
	struct buffer entries;
	struct buffer bytes; // a commit that is removed leaves its bytes here
	size_t most_entries, most_bytes;
};

static struct commit_list *check_list(lua_State *L) {
	return luaL_checkudata(L, SELF, CLASS);
}

static size_t count_of(const struct commit_list *list) {
	return list->entries.size / sizeof(struct entry);
}

static struct entry *entry_at(const struct commit_list *list, size_t index) {
	return (struct entry *)list->entries.data + index;
}

static struct entry *check_entry(lua_State *L, const struct commit_list *list) {
	const size_t place = check_size(L, 2);
	luaL_argcheck(L, place >= 1 && place <= count_of(list), 2, "there is no such place");
	return entry_at(list, place - 1);
}

static struct slice commit_of(const struct commit_list *list, const struct entry *entry) {
	return (struct slice){list->bytes.data + entry->offset, entry->size};
}

// Adding

static bool has_room(const struct commit_list *list, size_t size) {
	return count_of(list) == 0 || (count_of(list) < list->most_entries && list->bytes.size + size <= list->most_bytes);
}

// `sender` is the index of an argument, and the session is the next one.
static bool try_to_add(lua_State *L, struct slice bytes, int sender) {
	struct commit_list *list = check_list(L);
	struct packed_commit commit = {0};
	luaL_argcheck(L, packed_commit_read(bytes, &commit), 2, "not a packed commit");
	const struct entry entry = {
		.agent = commits_hash_agent(commit.manager, commit.id),
		.sender = (uint32_t)luaL_checkinteger(L, sender),
		.session = (int)luaL_checkinteger(L, sender + 1),
		.since = skynet_clock_hpc(),
		.offset = list->bytes.size,
		.size = bytes.size,
	};
	lua_getiuservalue(L, SELF, USER_CHAINS);
	if (!has_room(list, bytes.size) || lua_rawgeti(L, -1, entry.agent) != LUA_TNIL) {
		return false;
	}
	if (!buffer_reserve(&list->entries, sizeof entry) || !buffer_append(&list->bytes, bytes.data, bytes.size)) {
		luaL_error(L, "not enough memory");
	}
	lua_getiuservalue(L, SELF, USER_GROUP);
	lua_rawseti(L, -3, entry.agent);
	return buffer_append(&list->entries, &entry, sizeof entry);
}

static int add(lua_State *L) {
	struct slice bytes;
	bytes.data = luaL_checklstring(L, 2, &bytes.size);
	lua_pushboolean(L, try_to_add(L, bytes, 3));
	return 1;
}

static int add_message(lua_State *L) {
	const struct slice message = {lua_touserdata(L, 2), check_size(L, 3)};
	struct slice bytes;
	lua_pushboolean(L, commit_message_read(message, &bytes) && try_to_add(L, bytes, 4));
	return 1;
}

// Reading and removing

static int get_size(lua_State *L) {
	const struct commit_list *list = check_list(L);
	lua_pushinteger(L, (lua_Integer)count_of(list));
	lua_pushinteger(L, (lua_Integer)list->bytes.size);
	return 2;
}

static int find(lua_State *L) {
	const struct commit_list *list = check_list(L);
	const lua_Integer agent = luaL_checkinteger(L, 2);
	for (size_t i = 0; i < count_of(list); i++) {
		if (entry_at(list, i)->agent == agent) {
			lua_pushinteger(L, (lua_Integer)i + 1);
			return 1;
		}
	}
	return luaL_argerror(L, 2, "the list has no commit of this agent");
}

static int get_commit(lua_State *L) {
	const struct commit_list *list = check_list(L);
	const struct slice commit = commit_of(list, check_entry(L, list));
	lua_pushlstring(L, commit.data, commit.size);
	return 1;
}

static int get_request(lua_State *L) {
	const struct entry *entry = check_entry(L, check_list(L));
	lua_pushinteger(L, entry->sender);
	lua_pushinteger(L, entry->session);
	lua_pushinteger(L, (lua_Integer)entry->since);
	return 3;
}

static int get_series(lua_State *L) {
	const struct commit_list *list = check_list(L);
	luaL_Buffer series;
	char *start = luaL_buffinitsize(L, &series, list->bytes.size + count_of(list) * sizeof(uint32_t)), *end = start;
	for (size_t i = 0; i < count_of(list); i++) {
		end = slice_put(end, commit_of(list, entry_at(list, i)));
	}
	luaL_pushresultsize(&series, (size_t)(end - start));
	return 1;
}

static int remove_entry(lua_State *L) {
	struct commit_list *list = check_list(L);
	struct entry *entry = check_entry(L, list);
	*entry = *entry_at(list, count_of(list) - 1);
	list->entries.size -= sizeof *entry;
	return 0;
}

// Finishing

static int leave_chains(lua_State *L) {
	const struct commit_list *list = check_list(L);
	lua_getiuservalue(L, SELF, USER_CHAINS);
	for (size_t i = 0; i < count_of(list); i++) {
		lua_pushnil(L);
		lua_rawseti(L, -2, entry_at(list, i)->agent);
	}
	return 0;
}

static int answer(lua_State *L) {
	const struct commit_list *list = check_list(L);
	size_t size = 0;
	const char *payload = luaL_checklstring(L, 2, &size);
	for (size_t i = 0; i < count_of(list); i++) {
		const struct entry *entry = entry_at(list, i);
		skynet_send(dispatcher_of(L)->context, 0, entry->sender, PTYPE_RESPONSE, entry->session, (void *)payload, size);
	}
	return 0;
}

static int clear(lua_State *L) {
	struct commit_list *list = check_list(L);
	buffer_free(&list->entries);
	buffer_free(&list->bytes);
	return 0;
}

// (chains, group, most entries, most bytes)
static int new_list(lua_State *L) {
	luaL_checktype(L, USER_CHAINS, LUA_TTABLE);
	luaL_checktype(L, USER_GROUP, LUA_TTABLE);
	const struct commit_list list = {.most_entries = check_size(L, 3), .most_bytes = check_size(L, 4)};
	*(struct commit_list *)lua_newuserdatauv(L, sizeof list, USER_COUNT) = list;
	for (int i = 1; i <= USER_COUNT; i++) {
		lua_pushvalue(L, i);
		lua_setiuservalue(L, -2, i);
	}
	luaL_setmetatable(L, CLASS);
	return 1;
}

LUAMOD_API int luaopen_agent_manager_internal_commit_list(lua_State *L) {
	static const luaL_Reg methods[] = {
		{"add", add},
		{"add_message", add_message},
		{"size", get_size},
		{"find", find},
		{"commit_at", get_commit},
		{"request_at", get_request},
		{"series", get_series},
		{"remove", remove_entry},
		{"leave_chains", leave_chains},
		{"answer", answer},
		{"clear", clear},
		{"__gc", clear},
		{NULL, NULL},
	};
	luaL_newmetatable(L, CLASS);
	luaL_setfuncs(L, methods, 0);
	lua_pushvalue(L, -1);
	lua_setfield(L, -2, "__index");
	lua_pushcfunction(L, new_list);
	return 1;
}
