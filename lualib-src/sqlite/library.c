// skynet_sqlite: the Lua side of database.h, and a lock on a file. Only agent_manager/internal/sqlite.lua uses it.
#include "base/alloc.h"
#include "skynet.h"
#include "sqlite/database.h"
#include "state/packed_commit.h"

#include <errno.h>
#include <fcntl.h>
#include <lauxlib.h>
#include <sys/file.h>
#include <unistd.h>

#define HANDLE "sqlite database"

enum { SELF = 1, SQL, FIRST_PARAMETER };
enum { KEPT_BUFFER_SIZE = 1 << 20 };

// Its user value maps each statement's text to its index.
struct handle {
	struct database database;
	enum { CLOSED, IDLE, RUNNING } state;
	int step_count;
	int lock_file; // -1 for none
};

static struct handle *check_idle(lua_State *L) {
	struct handle *handle = luaL_checkudata(L, SELF, HANDLE);
	if (handle->state != IDLE) {
		luaL_error(L, handle->state == CLOSED ? "the database is closed" : "the database is in use");
	}
	return handle;
}

static void empty(struct buffer *buffer) {
	buffer->size = 0;
	if (buffer->capacity > KEPT_BUFFER_SIZE) {
		buffer_free(buffer);
	}
}

static int find_statement(lua_State *L, struct database *database) {
	const char *sql = luaL_checkstring(L, SQL);
	lua_getiuservalue(L, SELF, 1);
	lua_pushvalue(L, SQL);
	if (lua_rawget(L, -2) == LUA_TNUMBER) {
		return (int)lua_tointeger(L, -1);
	}
	int index = (int)(database->statements.size / sizeof(struct statement));
	struct statement statement = {.sql = must_strdup(sql)};
	if (!buffer_append(&database->statements, &statement, sizeof statement)) {
		out_of_memory(sizeof statement);
	}
	lua_pushvalue(L, SQL);
	lua_pushinteger(L, index);
	lua_rawset(L, -4);
	return index;
}

static bool append_parameter(lua_State *L, struct buffer *script, int index) {
	struct value value = {.type = SQLITE_NULL};
	const char *bytes = NULL;
	if (lua_type(L, index) == LUA_TSTRING) {
		value.type = SQLITE_BLOB;
		bytes = lua_tolstring(L, index, &value.size);
	} else if (lua_isinteger(L, index)) {
		value = (struct value){.type = SQLITE_INTEGER, .integer = lua_tointeger(L, index)};
	} else if (!lua_isnil(L, index)) {
		value = (struct value){.type = SQLITE_FLOAT, .real = luaL_checknumber(L, index)};
	}
	return append_value(script, value, bytes);
}

static int add_step(lua_State *L, bool if_no_rows) {
	struct handle *handle = check_idle(L);
	const int count = lua_gettop(L) - SQL;
	const struct step step = {find_statement(L, &handle->database), count, if_no_rows};
	bool ok = buffer_append(&handle->database.script, &step, sizeof step);
	for (int i = 0; ok && i < count; i++) {
		ok = append_parameter(L, &handle->database.script, FIRST_PARAMETER + i);
	}
	if (!ok) {
		return luaL_error(L, "not enough memory");
	}
	lua_pushinteger(L, ++handle->step_count);
	return 1;
}

static int add_commits(lua_State *L) {
	struct handle *handle = check_idle(L);
	struct buffer *script = &handle->database.script;
	const struct step step = {.statement = STEP_AGENT_COMMIT, .value_count = 1};
	size_t size = 0;
	const char *bytes = luaL_checklstring(L, 2, &size);
	lua_pushinteger(L, handle->step_count + 1);
	for (struct reader series = reader_over(bytes, size); reader_left(&series) > 0; handle->step_count++) {
		struct slice commit;
		luaL_argcheck(L, slice_read(&series, &commit) && commit.data != NULL, 2, "not a series of commits");
		const struct value value = {.type = SQLITE_BLOB, .size = commit.size};
		if (!buffer_append(script, &step, sizeof step) || !append_value(script, value, commit.data)) {
			return luaL_error(L, "not enough memory");
		}
	}
	lua_pushinteger(L, handle->step_count);
	return 2;
}

static int add(lua_State *L) {
	return add_step(L, false);
}

static int add_if_no_rows(lua_State *L) {
	return add_step(L, true);
}

// Begins a script, and forgets any that an error left unfinished.
static int reset(lua_State *L) {
	struct handle *handle = check_idle(L);
	empty(&handle->database.script);
	empty(&handle->database.results);
	handle->step_count = 0;
	return 0;
}

// (session, closes)
static int start(lua_State *L) {
	struct handle *handle = check_idle(L);
	database_start(&handle->database, lua_toboolean(L, 3) ? JOB_CLOSE : JOB_RUN, (int)luaL_checkinteger(L, 2));
	handle->state = RUNNING;
	return 0;
}

static void push_row(lua_State *L, const char **next, int value_count) {
	lua_createtable(L, value_count, 0);
	for (int column = 1; column <= value_count; column++) {
		struct value value;
		const char *bytes = take_value(next, &value);
		if (value.type == SQLITE_INTEGER) {
			lua_pushinteger(L, value.integer);
		} else if (value.type == SQLITE_FLOAT) {
			lua_pushnumber(L, value.real);
		} else if (value.type == SQLITE_BLOB) {
			lua_pushlstring(L, bytes, value.size);
		} else {
			lua_pushnil(L);
		}
		lua_rawseti(L, -2, column);
	}
}

// Call it when the response has come. Returns the rows of each step that gave any, or nil, a code and a message.
static int finish(lua_State *L) {
	struct handle *handle = luaL_checkudata(L, SELF, HANDLE);
	luaL_argcheck(L, handle->state == RUNNING, SELF, "no script has been started");
	handle->state = IDLE;
	const struct database *database = &handle->database;
	if (database->status != SQLITE_OK) {
		lua_pushnil(L);
		lua_pushinteger(L, database->status);
		lua_pushstring(L, database->message);
		return 3;
	}
	lua_newtable(L);
	for (const char *next = database->results.data; (size_t)(next - database->results.data) < database->results.size;) {
		struct row row;
		take_bytes(&next, &row, sizeof row);
		if (lua_rawgeti(L, -1, row.step) == LUA_TNIL) {
			lua_pop(L, 1);
			lua_newtable(L);
			lua_pushvalue(L, -1);
			lua_rawseti(L, -3, row.step);
		}
		push_row(L, &next, row.value_count);
		lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
		lua_pop(L, 1);
	}
	return 1;
}

// (path) Locks a file until the database is closed. Returns true, false if it is locked already, or nil and a cause.
static int lock(lua_State *L) {
	struct handle *handle = check_idle(L);
	luaL_argcheck(L, handle->lock_file < 0, SELF, "it has a lock already");
	int file = open(luaL_checkstring(L, 2), O_RDONLY | O_CREAT | O_CLOEXEC, 0644);
	int error = file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0 ? 0 : errno;
	if (error == 0) {
		handle->lock_file = file;
	} else if (file >= 0) {
		close(file);
	}
	if (error != 0 && error != EWOULDBLOCK) {
		errno = error;
		return luaL_fileresult(L, 0, lua_tostring(L, 2));
	}
	lua_pushboolean(L, error == 0);
	return 1;
}

static int destroy(lua_State *L) {
	struct handle *handle = luaL_checkudata(L, SELF, HANDLE);
	if (handle->state != CLOSED) {
		handle->state = CLOSED;
		database_destroy(&handle->database);
		if (handle->lock_file >= 0) {
			close(handle->lock_file);
		}
	}
	return 0;
}

// (path, is_read_only)
static int create(lua_State *L) {
	const char *path = luaL_checkstring(L, 1);
	int flags = lua_toboolean(L, 2) ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
	struct handle *handle = lua_newuserdatauv(L, sizeof *handle, 1);
	*handle = (struct handle){.state = CLOSED, .lock_file = -1};
	lua_newtable(L);
	lua_setiuservalue(L, -2, 1);
	luaL_setmetatable(L, HANDLE);
	int error = database_create(&handle->database, path, flags, skynet_current_handle());
	if (error != 0) {
		return luaL_error(L, "cannot start a thread for SQLite: %s", strerror(error));
	}
	handle->state = IDLE;
	return 1;
}

LUAMOD_API int luaopen_skynet_sqlite(lua_State *L) {
	static const luaL_Reg methods[] = {
		{"add", add},         {"add_if_no_rows", add_if_no_rows},
		{"destroy", destroy}, {"finish", finish},
		{"lock", lock},       {"reset", reset},
		{"start", start},     {"add_commits", add_commits},
		{NULL, NULL},
	};
	luaL_newmetatable(L, HANDLE);
	luaL_newlib(L, methods);
	lua_setfield(L, -2, "__index");
	lua_pushcfunction(L, destroy);
	lua_setfield(L, -2, "__gc");
	lua_pushcfunction(L, create);
	return 1;
}
