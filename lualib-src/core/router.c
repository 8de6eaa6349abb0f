// A callback that passes messages on by id without running any Lua.
//
// A message is a packed operation, a packed id, and a body. If the operation is one of those given and `routes[id]` is
// set, the body goes to that route's address in the sender's name. Any other message goes to the fallback function.
// The router decides nothing: the owner of `routes` adds an id while its messages may pass, and then removes it.
//
// Nothing can raise for an id that is an integer, so such a message passes in the dispatcher's shortcut.
#include "core/router.h"

#include "base/node_clock.h"
#include "census/figures.h"
#include "core/shard.h"

#include <string.h>

// The arguments of l_new_router. The callback's upvalues are the same, followed by the struct router.
enum { FALLBACK = 1, ROUTES, COUNTER, FIGURE, TYPE, FIRST_OPERATION, SECOND_OPERATION, ROUTER };

// The slots of a route, and of the counter.
enum { ROUTE_ADDRESS = 1, ROUTE_USED_AT };
enum { COUNTER_VALUE = 1, COUNTER_OPEN_UNTIL };

enum { CALLBACK_ARGUMENTS = 5, OPERATIONS = 2 };

// The callback's upvalues keep alive all that this points to.
struct router {
	struct shortcut shortcut;
	struct dispatcher *dispatcher;
	const void *routes, *counter; // tables
	struct lua_figure *published; // or NULL
	int type;
	struct reader operations[OPERATIONS];
};

// Gives the message from its id on, if its operation is one to pass on.
static bool match_operation(const struct router *router, const struct incoming *message, struct reader *rest) {
	for (int i = 0; message->type == PTYPE_RESERVED_LUA && i < OPERATIONS; i++) {
		const size_t size = reader_left(&router->operations[i]);
		if (size < message->size && memcmp(router->operations[i].next, message->payload, size) == 0) {
			*rest = reader_over((const char *)message->payload + size, message->size - size);
			return true;
		}
	}
	return false;
}

static void count_message(lua_State *L, const struct router *router, int counter) {
	lua_rawgeti(L, counter, COUNTER_VALUE);
	lua_Integer count = lua_tointeger(L, -1) + 1;
	lua_pushinteger(L, count);
	lua_rawseti(L, counter, COUNTER_VALUE);
	if (router->published != NULL) {
		skynet_figure_set(&router->published->figure, count);
	}
}

// The id is on top of the stack. It leaves values there, and allocates nothing in Lua.
static bool pass_on(lua_State *L, const struct router *router, const struct incoming *message, struct reader body) {
	const int route = lua_gettop(L), counter = route + 1;
	if (skynet_vm_replace_by_table(L, router->routes, route) == NULL) {
		return false;
	}
	skynet_vm_push_object(L, router->counter);
	lua_Number now = (lua_Number)skynet_clock_hpc() / 1e9;
	if (lua_rawgeti(L, counter, COUNTER_OPEN_UNTIL) == LUA_TNUMBER && now > lua_tonumber(L, -1)) {
		return false;
	}
	lua_rawgeti(L, route, ROUTE_ADDRESS);
	if (skynet_send(router->dispatcher->context, message->source, (uint32_t)lua_tointeger(L, -1), router->type,
	                message->session, (void *)body.next, reader_left(&body)) < 0) {
		return false;
	}
	lua_pushnumber(L, now);
	lua_rawseti(L, route, ROUTE_USED_AT);
	count_message(L, router, counter);
	return true;
}

static bool take_shortcut(struct shortcut *shortcut, const struct incoming *message) {
	const struct router *router = CONTAINER_OF(shortcut, struct router, shortcut);
	struct reader rest;
	int64_t id = 0;
	if (!match_operation(router, message, &rest) || !take_packed_integer(&rest, &id)) {
		return false;
	}
	lua_State *L = router->dispatcher->main;
	lua_pushinteger(L, id);
	const bool has_passed = pass_on(L, router, message, rest);
	lua_settop(L, 0);
	return has_passed;
}

static bool pass_by_string(lua_State *L, const struct router *router) {
	const struct incoming *message = router->dispatcher->message;
	struct reader rest, id;
	if (!match_operation(router, message, &rest) || !take_packed_string(&rest, &id)) {
		return false;
	}
	lua_pushlstring(L, (const char *)id.next, reader_left(&id));
	return pass_on(L, router, message, rest);
}

// Gets the messages that the shortcut has left.
static int route_message(lua_State *L) {
	if (!pass_by_string(L, lua_touserdata(L, lua_upvalueindex(ROUTER)))) {
		lua_settop(L, CALLBACK_ARGUMENTS);
		lua_pushvalue(L, lua_upvalueindex(FALLBACK));
		lua_insert(L, 1);
		lua_call(L, CALLBACK_ARGUMENTS, 0);
	}
	return 0;
}

int l_new_router(lua_State *L) {
	lua_settop(L, ROUTER - 1);
	luaL_checktype(L, FALLBACK, LUA_TFUNCTION);
	luaL_checktype(L, ROUTES, LUA_TTABLE);
	luaL_checktype(L, COUNTER, LUA_TTABLE);
	struct router *router = lua_newuserdatauv(L, sizeof *router, 0);
	*router = (struct router){
		.shortcut.handle = take_shortcut,
		.dispatcher = dispatcher_of(L),
		.routes = lua_topointer(L, ROUTES),
		.counter = lua_topointer(L, COUNTER),
		.published = lua_isnil(L, FIGURE) ? NULL : luaL_checkudata(L, FIGURE, FIGURE_TYPE),
		.type = (int)luaL_checkinteger(L, TYPE),
	};
	for (int i = 0; i < OPERATIONS; i++) {
		size_t size = 0;
		const char *packed = luaL_checklstring(L, FIRST_OPERATION + i, &size);
		router->operations[i] = reader_over(packed, size);
	}
	lua_pushcclosure(L, route_message, ROUTER);
	return 1;
}

struct shortcut *router_shortcut(lua_State *L, int index) {
	return shortcut_in_upvalue(L, index, route_message, ROUTER);
}
