// Uses the allocator of the calling Lua state, in the ways that modules do.
#include <lauxlib.h>
#include <string.h>

// (text, claimed size) -> the text, after it has been in a block that was resized and freed with the claimed size
static int copy(lua_State *L) {
	size_t size, claimed = (size_t)luaL_checkinteger(L, 2);
	const char *text = luaL_checklstring(L, 1, &size);
	void *context;
	lua_Alloc allocate = lua_getallocf(L, &context);
	char *block = memcpy(allocate(context, NULL, 0, size), text, size);
	block = allocate(context, block, claimed, 2 * size);
	lua_pushlstring(L, block, size);
	allocate(context, block, claimed, 0);
	return 1;
}

// (code) -> the integer that the code returns in a new state with this state's allocator
static int run_in_new_state(lua_State *L) {
	const char *code = luaL_checkstring(L, 1);
	void *context;
	lua_Alloc allocate = lua_getallocf(L, &context);
	lua_State *other = lua_newstate(allocate, context);
	lua_pushinteger(L, luaL_dostring(other, code) == LUA_OK ? lua_tointeger(other, -1) : -1);
	lua_close(other);
	return 1;
}

int luaopen_allocator_user(lua_State *L) {
	static const luaL_Reg functions[] = {{"copy", copy}, {"run_in_new_state", run_in_new_state}, {NULL, NULL}};
	luaL_newlib(L, functions);
	return 1;
}
