// agent_manager.internal.commits. commits.d.lua describes each function.
#include "durable/commits.h"

#include "pack/format.h"

#include <lauxlib.h>

int64_t commits_get_integer(lua_State *L, int table, const char *name) {
	int is_integer;
	lua_getfield(L, table, name);
	const int64_t value = lua_tointegerx(L, -1, &is_integer);
	if (!is_integer) {
		luaL_error(L, "'%s' must be an integer", name);
	}
	lua_pop(L, 1);
	return value;
}

struct agent_version commits_check_version(lua_State *L, int index) {
	return (struct agent_version){commits_get_integer(L, index, "number"), commits_get_integer(L, index, "writer")};
}

struct agent_version commits_get_version(lua_State *L, int table, const char *name) {
	lua_getfield(L, table, name);
	const struct agent_version version = commits_check_version(L, lua_gettop(L));
	lua_pop(L, 1);
	return version;
}

// A string, or false for an absent slice.
static struct slice to_slice(lua_State *L, int index, bool may_be_absent) {
	struct slice slice = {0};
	if (lua_type(L, index) == LUA_TSTRING) {
		slice.data = lua_tolstring(L, index, &slice.size);
		if (slice.size >= SLICE_ABSENT) {
			luaL_error(L, "a commit has a string of 4 GB");
		}
	} else if (!may_be_absent || lua_toboolean(L, index)) {
		luaL_error(L, "a commit has a %s in the place of a string", luaL_typename(L, index));
	}
	return slice;
}

// The key and the value are on top of the stack.
static struct field to_field(lua_State *L) {
	return (struct field){to_slice(L, -2, false), to_slice(L, -1, true)};
}

// A userdata holds the bytes, so an error leaks nothing.
struct reader commits_push_fields(lua_State *L, int table) {
	if (lua_getfield(L, table, "fields") == LUA_TNIL) {
		return reader_over("", 0);
	}
	const int fields = lua_gettop(L);
	luaL_checktype(L, fields, LUA_TTABLE);
	size_t size = 0;
	for (lua_pushnil(L); lua_next(L, fields); lua_pop(L, 1)) {
		size += field_size(to_field(L));
	}
	char *bytes = lua_newuserdatauv(L, size, 0), *end = bytes;
	for (lua_pushnil(L); lua_next(L, fields); lua_pop(L, 1)) {
		const struct field field = to_field(L);
		if (field_size(field) > size - (size_t)(end - bytes)) {
			luaL_error(L, "a finalizer has changed the fields");
		}
		end = field_put(end, field);
	}
	lua_replace(L, fields);
	return reader_over(bytes, (size_t)(end - bytes));
}

void commits_push_packed(lua_State *L, const struct packed_commit *commit) {
	luaL_Buffer text;
	packed_commit_put(luaL_buffinitsize(L, &text, packed_commit_size(commit)), commit);
	luaL_pushresultsize(&text, packed_commit_size(commit));
}

static int pack(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	struct packed_commit commit = {.fields = commits_push_fields(L, 1)};
	commit.head.expected = commits_get_version(L, 1, "expected");
	commit.head.version = commits_get_version(L, 1, "version");
	commit.head.schema = commits_get_integer(L, 1, "schema");
	commit.head.clock = commits_get_integer(L, 1, "clock");
	lua_getfield(L, 1, "manager");
	commit.manager = to_slice(L, -1, false);
	lua_getfield(L, 1, "id");
	commit.id = to_slice(L, -1, false);
	commits_push_packed(L, &commit);
	return 1;
}

static struct packed_commit check_packed(lua_State *L, int index) {
	struct slice bytes;
	bytes.data = luaL_checklstring(L, index, &bytes.size);
	struct packed_commit commit = {0};
	luaL_argcheck(L, packed_commit_read(bytes, &commit), index, "not a packed commit");
	return commit;
}

static void push_slice(lua_State *L, struct slice slice) {
	if (slice.data != NULL) {
		lua_pushlstring(L, slice.data, slice.size);
	} else {
		lua_pushboolean(L, false);
	}
}

// FNV-1a, over the size and the bytes.
static uint64_t add_to_hash(uint64_t hash, struct slice slice) {
	static const uint64_t prime = UINT64_C(1099511628211);
	hash = (hash ^ slice.size) * prime;
	for (size_t i = 0; i < slice.size; i++) {
		hash = (hash ^ (uint8_t)slice.data[i]) * prime;
	}
	return hash;
}

lua_Integer commits_hash_agent(struct slice manager, struct slice id) {
	return (lua_Integer)add_to_hash(add_to_hash(UINT64_C(14695981039346656037), manager), id);
}

static int hash_agent(lua_State *L) {
	struct slice manager, id;
	manager.data = luaL_checklstring(L, 1, &manager.size);
	id.data = luaL_checklstring(L, 2, &id.size);
	lua_pushinteger(L, commits_hash_agent(manager, id));
	return 1;
}

static int hash_agent_of(lua_State *L) {
	const struct packed_commit commit = check_packed(L, 1);
	lua_pushinteger(L, commits_hash_agent(commit.manager, commit.id));
	return 1;
}

// A string with a length of 4 bytes follows these, which is also the form of a slice.
static const uint8_t message_start[] = {TAG(KIND_SHORT_STRING, 6), 'c', 'o', 'm', 'm', 'i', 't',
                                        TAG(KIND_LONG_STRING, 4)};

char *commit_message_new(const struct packed_commit *commit, struct slice items, size_t *size) {
	const uint32_t length = htole32((uint32_t)packed_commit_size(commit)); // a message of 4 GB is never delivered
	*size = sizeof message_start + sizeof length + packed_commit_size(commit) + items.size;
	char *message = malloc(*size);
	if (message != NULL) {
		memcpy(message, message_start, sizeof message_start);
		memcpy(message + sizeof message_start, &length, sizeof length);
		memcpy(packed_commit_put(message + sizeof message_start + sizeof length, commit), items.data, items.size);
	}
	return message;
}

bool commit_message_read(struct slice message, struct slice *commit) {
	if (message.size < sizeof message_start || memcmp(message.data, message_start, sizeof message_start) != 0) {
		return false;
	}
	struct reader rest = reader_over(message.data + sizeof message_start, message.size - sizeof message_start);
	return slice_read(&rest, commit) && commit->data != NULL && reader_left(&rest) == 0;
}

// These set a field of the table on top of the stack.

static void set_integer(lua_State *L, const char *name, int64_t value) {
	lua_pushinteger(L, value);
	lua_setfield(L, -2, name);
}

static void set_version(lua_State *L, const char *name, struct agent_version version) {
	lua_createtable(L, 0, 2);
	set_integer(L, "number", version.number);
	set_integer(L, "writer", version.writer);
	lua_setfield(L, -2, name);
}

static void set_fields(lua_State *L, struct reader fields) {
	lua_createtable(L, 0, 1);
	for (struct field field; field_read(&fields, &field);) {
		push_slice(L, field.key);
		push_slice(L, field.value);
		lua_rawset(L, -3);
	}
	lua_setfield(L, -2, "fields");
}

static int unpack(lua_State *L) {
	const struct packed_commit commit = check_packed(L, 1);
	lua_settop(L, 2);
	if (lua_isnil(L, 2)) {
		lua_createtable(L, 0, 7);
	}
	push_slice(L, commit.manager);
	lua_setfield(L, -2, "manager");
	push_slice(L, commit.id);
	lua_setfield(L, -2, "id");
	set_version(L, "expected", commit.head.expected);
	set_version(L, "version", commit.head.version);
	set_integer(L, "schema", commit.head.schema);
	set_integer(L, "clock", commit.head.clock);
	if (reader_left(&commit.fields) > 0) {
		set_fields(L, commit.fields);
	}
	return 1;
}

LUAMOD_API int luaopen_agent_manager_internal_commits(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"pack", pack}, {"unpack", unpack}, {"hash_agent", hash_agent}, {"hash_agent_of", hash_agent_of}, {NULL, NULL},
	};
	luaL_newlib(L, functions);
	return 1;
}
