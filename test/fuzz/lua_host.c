// Runs the target that is written in Lua and has this program's name. That returns a function of (bytes, pointer), and
// any error from the function is a finding.
#include "fuzz.h"

#include "pack/pack.h"
#include "skynet_socket.h"
#include "socket/buffer.h"

#include <errno.h>
#include <lauxlib.h>
#include <lualib.h>

int luaopen_bson(lua_State *L);
int luaopen_skynet_cluster_core(lua_State *L);
int luaopen_skynet_crypt(lua_State *L);
int luaopen_skynet_internal_websocket(lua_State *L);
int luaopen_skynet_netpack(lua_State *L);
int luaopen_sproto_core(lua_State *L);

static int open_pack(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"packstring", pack_to_string},
		{"unpack", unpack_message},
		{"head", unpack_head},
		{NULL, NULL},
	};
	luaL_newlib(L, functions);
	return 1;
}

static int open_socket_buffer(lua_State *L) {
	lua_newtable(L);
	socketdriver_add_buffer(L);
	return 1;
}

static int allocated(lua_State *L) {
	lua_pushinteger(L, (lua_Integer)fuzz_allocated);
	return 1;
}

// block(string) -> a copy from malloc, and its size
static int block(lua_State *L) {
	size_t size;
	const char *bytes = luaL_checklstring(L, 1, &size);
	lua_pushlightuserdata(L, fuzz_copy(bytes, size));
	lua_pushinteger(L, (lua_Integer)size);
	return 2;
}

// socket_message(id, input or nil for the close) -> message, size. It lasts until the next one.
static int socket_message(lua_State *L) {
	static struct skynet_socket_message message;
	message = (struct skynet_socket_message){.type = SKYNET_SOCKET_TYPE_CLOSE, .id = (int)luaL_checkinteger(L, 1)};
	if (lua_isstring(L, 2)) {
		message.type = SKYNET_SOCKET_TYPE_DATA;
		message.ud = (int)lua_rawlen(L, 2);
		message.buffer = fuzz_copy(lua_tostring(L, 2), lua_rawlen(L, 2));
	}
	lua_pushlightuserdata(L, &message);
	lua_pushinteger(L, sizeof message);
	return 2;
}

static int open_host(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"allocated", allocated},
		{"block", block},
		{"socket_message", socket_message},
		{NULL, NULL},
	};
	luaL_newlib(L, functions);
	return 1;
}

static void call(lua_State *L, int arguments, int results) {
	if (lua_pcall(L, arguments, results, 1) != LUA_OK) {
		fuzz_fail(__FILE__, __LINE__, lua_tostring(L, -1));
	}
}

// Its stack holds debug.traceback and the target's function.
static lua_State *load_target(void) {
	static const luaL_Reg modules[] = {
		{"bson", luaopen_bson},
		{"fuzz.host", open_host},
		{"fuzz.pack", open_pack},
		{"fuzz.socket_buffer", open_socket_buffer},
		{"skynet.cluster.core", luaopen_skynet_cluster_core},
		{"skynet.crypt", luaopen_skynet_crypt},
		{"skynet.internal.websocket", luaopen_skynet_internal_websocket},
		{"skynet.netpack", luaopen_skynet_netpack},
		{"sproto.core", luaopen_sproto_core},
		{NULL, NULL},
	};
	static const char loader[] = "local root = os.getenv 'TEST_ROOT' or '.'\n"
								 "package.path = root .. '/test/?.lua;' .. root .. '/lualib/?.lua'\n"
								 "return require('fuzz.targets.' .. ...)";
	lua_State *L = luaL_newstate();
	luaL_openlibs(L);
	luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
	luaL_setfuncs(L, modules, 0);
	lua_pop(L, 1);
	CHECK(luaL_dostring(L, "return debug.traceback") == LUA_OK && luaL_loadstring(L, loader) == LUA_OK);
	lua_pushstring(L, program_invocation_short_name);
	call(L, 1, 1);
	return L;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
	static lua_State *L;
	if (L == NULL) {
		L = load_target();
	}
	lua_pushvalue(L, 2);
	lua_pushlstring(L, (const char *)data, size);
	lua_pushlightuserdata(L, (void *)data);
	call(L, 2, 0);
	lua_gc(L, LUA_GCCOLLECT); // so that each input pays for its own memory, and its leaks show at once
	return 0;
}
