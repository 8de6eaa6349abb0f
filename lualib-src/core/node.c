// What a service asks of the node: commands, names, the environment and time.
#include "core/node.h"

#include "base/node_clock.h"
#include "core/dispatcher.h"
#include "core/wait.h"
#include "node/text_file.h"
#include "skynet_env.h"
#include "skynet_timer.h"
#include "skynet_vm.h"

#include <string.h>

enum { TICKS_PER_SECOND = 1000 / MS_PER_TICK };

static const char *run_command(lua_State *L, const char *command, const char *argument) {
	return skynet_command(dispatcher_of(L)->context, command, argument);
}

static const char *run_given_command(lua_State *L) {
	return run_command(L, luaL_checkstring(L, 1), luaL_optstring(L, 2, NULL));
}

static int push_if_any(lua_State *L, const char *text) {
	lua_pushstring(L, text);
	return text != NULL;
}

static int push_as_number(lua_State *L, const char *result) {
	if (result == NULL) {
		return 0;
	}
	if (lua_stringtonumber(L, *result != '\0' ? result : "0") == 0) {
		return luaL_error(L, "Invalid result %s", result);
	}
	return 1;
}

static int push_handle(lua_State *L, uint32_t handle) {
	lua_pushinteger(L, handle);
	return handle != 0;
}

int l_command(lua_State *L) {
	return push_if_any(L, run_given_command(L));
}

int l_intcommand(lua_State *L) {
	return push_as_number(L, run_given_command(L));
}

int l_addresscommand(lua_State *L) {
	const char *result = run_given_command(L);
	return push_handle(L, result != NULL && result[0] == ':' ? skynet_queryname(NULL, result) : 0);
}

int l_self(lua_State *L) {
	return push_handle(L, dispatcher_of(L)->handle);
}

int l_is_alive(lua_State *L) {
	lua_pushboolean(L, skynet_is_alive((uint32_t)luaL_checkinteger(L, 1)));
	return 1;
}

int l_localname(lua_State *L) {
	const char *name = luaL_checkstring(L, 1);
	return push_handle(L, name[0] == '.' ? skynet_queryname(NULL, name) : 0);
}

int l_globalname(lua_State *L) {
	const char *name = luaL_checkstring(L, 1);
	uint32_t handle = (uint32_t)luaL_checkinteger(L, 2);
	luaL_argcheck(L, handle != 0, 2, "0 is not an address");
	lua_pushboolean(L, skynet_name_global(name, handle, lua_toboolean(L, 3)));
	return 1;
}

int l_queryglobal(lua_State *L) {
	return push_handle(L, skynet_query_global(luaL_checkstring(L, 1)));
}

int l_address(lua_State *L) {
	lua_settop(L, 1);
	if (lua_type(L, 1) == LUA_TNUMBER) {
		char text[24];
		(void)snprintf(text, sizeof text, ":%08llx", (unsigned long long)luaL_checkinteger(L, 1));
		lua_pushstring(L, text);
	} else {
		luaL_tolstring(L, 1, NULL);
	}
	return 1;
}

int l_harbor(lua_State *L) {
	int harbor = 0;
	bool is_remote = skynet_isremote(NULL, (uint32_t)luaL_checkinteger(L, 1), &harbor);
	lua_pushinteger(L, harbor);
	lua_pushboolean(L, is_remote);
	return 2;
}

// With an argument, it sets the last session used.
int l_genid(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	if (lua_isinteger(L, 1)) {
		lua_Integer last = lua_tointeger(L, 1);
		luaL_argcheck(L, last >= 0 && last <= INT32_MAX, 1, "not a session");
		skynet_set_session(dispatcher->context, (int)last);
		lua_settop(L, 1);
	} else {
		lua_pushinteger(L, new_session(dispatcher));
	}
	return 1;
}

int l_getenv(lua_State *L) {
	lua_pushstring(L, skynet_getenv(luaL_checkstring(L, 1)));
	return 1;
}

int l_setenv(lua_State *L) {
	const char *key = luaL_checkstring(L, 1);
	const char *value = luaL_checkstring(L, 2);
	if (skynet_getenv(key) == NULL) {
		skynet_setenv(key, value);
		if (strcmp(skynet_getenv(key), value) == 0) { // another service may have come first
			return 0;
		}
	}
	return luaL_error(L, "Can't setenv exist key : %s", key);
}

int l_read_text(lua_State *L) {
	skynet_push_text_file(L, luaL_checkstring(L, 1));
	return 1;
}

int l_stat(lua_State *L) {
	return push_as_number(L, run_command(L, "STAT", luaL_checkstring(L, 1)));
}

int l_mqlen(lua_State *L) {
	return push_as_number(L, run_command(L, "STAT", "mqlen"));
}

int l_endless(lua_State *L) {
	lua_pushboolean(L, strcmp(run_command(L, "STAT", "endless"), "1") == 0);
	return 1;
}

int l_now(lua_State *L) {
	lua_pushinteger(L, (lua_Integer)skynet_now());
	return 1;
}

int l_hpc(lua_State *L) {
	lua_pushinteger(L, (lua_Integer)skynet_clock_hpc());
	return 1;
}

int l_seconds(lua_State *L) {
	lua_pushnumber(L, (lua_Number)skynet_clock_hpc() / 1e9);
	return 1;
}

int l_time(lua_State *L) {
	lua_pushnumber(L, (lua_Number)skynet_now() / TICKS_PER_SECOND + skynet_starttime());
	return 1;
}

int l_starttime(lua_State *L) {
	lua_pushinteger(L, skynet_starttime());
	return 1;
}

int l_shutdown_time_left(lua_State *L) {
	bool is_extended = lua_toboolean(L, 1) && skynet_extend_shutdown();
	lua_pushnumber(L, (lua_Number)skynet_shutdown_time_left() / 1e9);
	lua_pushboolean(L, is_extended);
	return 2;
}

int l_shutdown(lua_State *L) {
	lua_Integer status = luaL_optinteger(L, 1, 0);
	luaL_argcheck(L, status >= 0 && status <= UINT8_MAX, 1, "an exit status is from 0 to 255");
	skynet_shutdown((int)status);
	return 0;
}

// Lua creates these strings outside any lua_pcall, where a failed allocation would end the process. If they exist
// already, it needs no allocation.
static void intern_error_messages(lua_State *L) {
	static const char *const messages[] = {"cannot resume dead coroutine", "cannot resume non-suspended coroutine",
	                                       "C stack overflow", "error in error handling"};
	for (size_t i = 0; i < sizeof messages / sizeof messages[0]; i++) {
		lua_pushstring(L, messages[i]);
		luaL_ref(L, LUA_REGISTRYINDEX);
	}
}

// Removes itself, so that code which is loaded later cannot lift the limit.
int l_memlimit(lua_State *L) {
	lua_Number bytes = luaL_checknumber(L, 1);
	luaL_argcheck(L, bytes >= 0 && bytes < (lua_Number)INT64_MAX, 1, "not a number of bytes");
	intern_error_messages(L);
	push_anchor(L, ANCHOR_SKYNET);
	lua_pushnil(L);
	lua_setfield(L, -2, "memlimit");
	dispatcher_of(L)->memory_limit = (size_t)bytes;
	dispatcher_apply_memory_limit(dispatcher_of(L));
	return 0;
}
