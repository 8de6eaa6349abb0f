// A callback that passes messages on by id without running any Lua.
//
// A message is a packed operation, a packed id, and a body. If the operation is one of those given and `routes[id]` is
// set, the body goes to that route's address in the sender's name. Any other message goes to the fallback function.
// The router decides nothing: the owner of `routes` adds an id while its messages may pass, and then removes it.
#include "core/router.h"

#include "base/node_clock.h"
#include "census/figures.h"
#include "core/dispatcher.h"
#include "pack/pack.h"

#include <string.h>

// The arguments of l_new_router, which become the callback's upvalues.
enum { FALLBACK = 1, ROUTES, COUNTER, FIGURE, TYPE, FIRST_OPERATION };

// The slots of a route, and of the counter.
enum { ROUTE_ADDRESS = 1, ROUTE_USED_AT };
enum { COUNTER_VALUE = 1, COUNTER_OPEN_UNTIL };

// The stack: the callback's five arguments, and then the message's route.
enum { ARGUMENTS = 5, ROUTE };

// The size of the message's packed operation, or 0 if it is not one to pass on.
static size_t match_operation(lua_State *L, const struct incoming *message) {
	size_t size = 0;
	const char *packed = NULL;
	for (int i = FIRST_OPERATION; (packed = lua_tolstring(L, lua_upvalueindex(i), &size)) != NULL; i++) {
		if (size < message->size && memcmp(packed, message->payload, size) == 0) {
			return size;
		}
	}
	return 0;
}

static void count_message(lua_State *L) {
	lua_rawgeti(L, lua_upvalueindex(COUNTER), COUNTER_VALUE);
	lua_Integer count = lua_tointeger(L, -1) + 1;
	lua_pushinteger(L, count);
	lua_rawseti(L, lua_upvalueindex(COUNTER), COUNTER_VALUE);
	struct lua_figure *published = lua_touserdata(L, lua_upvalueindex(FIGURE));
	if (published != NULL) {
		skynet_figure_set(&published->figure, count);
	}
}

static bool forward_message(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	const struct incoming *message = dispatcher->message;
	size_t skipped = message->type == PTYPE_RESERVED_LUA ? match_operation(L, message) : 0;
	size_t left = message->size - skipped;
	if (skipped == 0 || unpack_some(L, (const char *)message->payload + skipped, &left, 1) != 1 ||
	    lua_rawget(L, lua_upvalueindex(ROUTES)) != LUA_TTABLE) {
		return false;
	}
	lua_Number now = (lua_Number)skynet_clock_hpc() / 1e9;
	if (lua_rawgeti(L, lua_upvalueindex(COUNTER), COUNTER_OPEN_UNTIL) == LUA_TNUMBER && now > lua_tonumber(L, -1)) {
		return false;
	}
	lua_rawgeti(L, ROUTE, ROUTE_ADDRESS);
	uint32_t address = (uint32_t)lua_tointeger(L, -1);
	int type = (int)lua_tointeger(L, lua_upvalueindex(TYPE));
	char *body = (char *)message->payload + (message->size - left);
	if (skynet_send(dispatcher->context, message->source, address, type, message->session, body, left) < 0) {
		return false;
	}
	lua_pushnumber(L, now);
	lua_rawseti(L, ROUTE, ROUTE_USED_AT);
	count_message(L);
	return true;
}

static int route(lua_State *L) {
	if (!forward_message(L)) {
		lua_settop(L, ARGUMENTS);
		lua_pushvalue(L, lua_upvalueindex(FALLBACK));
		lua_insert(L, 1);
		lua_call(L, ARGUMENTS, 0);
	}
	return 0;
}

int l_new_router(lua_State *L) {
	luaL_checktype(L, FALLBACK, LUA_TFUNCTION);
	luaL_checktype(L, ROUTES, LUA_TTABLE);
	luaL_checktype(L, COUNTER, LUA_TTABLE);
	if (!lua_isnil(L, FIGURE)) {
		luaL_checkudata(L, FIGURE, FIGURE_TYPE);
	}
	luaL_checkinteger(L, TYPE);
	for (int i = FIRST_OPERATION; i <= lua_gettop(L); i++) {
		luaL_checktype(L, i, LUA_TSTRING);
	}
	lua_pushcclosure(L, route, lua_gettop(L));
	return 1;
}
