// What several bindings need and lauxlib.h lacks.
#ifndef AUXILIARY_H
#define AUXILIARY_H

#include <lauxlib.h>

static inline size_t check_size(lua_State *L, int index) {
	lua_Integer size = luaL_checkinteger(L, index);
	luaL_argcheck(L, size >= 0, index, "a size cannot be negative");
	return (size_t)size;
}

// Gives the value on top of the stack a metatable of its own, with only __gc. For an object of which a state has one at
// a time. Unlike set_metamethods, it adds nothing to the registry.
static inline void set_finalizer(lua_State *L, lua_CFunction finalizer) {
	lua_createtable(L, 0, 1);
	lua_pushcfunction(L, finalizer);
	lua_setfield(L, -2, "__gc");
	lua_setmetatable(L, -2);
}

// Gives the value on top of the stack a metatable of these functions. A state makes it once, and finds it again by the
// array's address, so the array must be static.
static inline void set_metamethods(lua_State *L, const luaL_Reg *metamethods) {
	if (lua_rawgetp(L, LUA_REGISTRYINDEX, metamethods) == LUA_TNIL) {
		lua_pop(L, 1);
		lua_newtable(L);
		luaL_setfuncs(L, metamethods, 0);
		lua_pushvalue(L, -1);
		lua_rawsetp(L, LUA_REGISTRYINDEX, metamethods);
	}
	lua_setmetatable(L, -2);
}

#endif
