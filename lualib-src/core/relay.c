// A callback that passes calls on by shard, and their answers back, without running any Lua.
//
// A request is a name, the caller's own id or nil, an operation, an id, and a body. If it is a call, and the id's shard
// has an open route, the route's address gets a call: the route's prefix, and the request from its operation on. Any
// other message goes to the fallback function. So do a failure, and the one answer that is reserved.
//
// The relay decides nothing. It keeps each call until its answer, so that the fallback can take the calls over, in
// order, and go on as if it had sent them itself. The fallback must do so before it sends a request or closes a route.
#include "core/relay.h"

#include "base/alloc.h"
#include "base/list.h"
#include "core/dispatcher.h"
#include "core/shard.h"
#include "core/wait.h"
#include "os/clock.h"
#include "pack/pack.h"

#include <stdlib.h>
#include <string.h>

// The upvalues of the callback. `take` has only the first.
enum { RELAY = 1, FALLBACK, ROUTERS, OPERATIONS, RESERVED, UPVALUES = RESERVED };

// The callback's stack: its five arguments, the head of a request, and what leads to its route.
enum { ARGUMENTS = 5, NAME, OWN_ID, OPERATION, ID, ROUTER, OPEN, ROUTE, ADDRESS, PREFIX };

enum { SLOTS = 4096 };

// The fallback gets one request in this time, so that it can notice a pause of the process before any request passes.
#define BETWEEN_CHECKS_NS UINT64_C(100000000)

struct call {
	struct list_node node;
	uint64_t since;
	uint32_t source;
	int session, onward_session;
	size_t size;
	char request[];
};

struct relay {
	struct list_node calls; // oldest first
	uint64_t checked_at;
	struct call *slots[SLOTS]; // by onward session. A request whose slot is taken goes to the fallback
};

static struct call **slot_of(struct relay *relay, int onward_session) {
	return &relay->slots[(unsigned)onward_session % SLOTS];
}

static void forget(struct relay *relay, struct call *call) {
	*slot_of(relay, call->onward_session) = NULL;
	list_remove(&call->node);
	free(call);
}

// Fills the stack up to PREFIX, and returns the size of the request from its operation on. Returns 0 without a route.
static size_t find_route(lua_State *L, const struct incoming *message) {
	const char *end = (const char *)message->payload + message->size;
	size_t left = message->size;
	if (unpack_some(L, end - left, &left, 2) != 2) {
		return 0;
	}
	size_t passed_on = left;
	if (unpack_some(L, end - left, &left, 2) != 2) {
		return 0;
	}
	int shard = shard_at(L, ID);
	lua_pushvalue(L, OPERATION);
	// An agent's call about itself takes another way.
	if (shard == shard_at(L, OWN_ID) || lua_rawget(L, lua_upvalueindex(OPERATIONS)) == LUA_TNIL) {
		return 0;
	}
	lua_copy(L, NAME, ROUTER);
	bool is_open = lua_rawget(L, lua_upvalueindex(ROUTERS)) == LUA_TTABLE &&
	               lua_getfield(L, ROUTER, "open") == LUA_TTABLE && lua_rawgeti(L, OPEN, shard) == LUA_TTABLE &&
	               lua_getfield(L, ROUTE, "address") == LUA_TNUMBER && lua_getfield(L, ROUTE, "prefix") == LUA_TSTRING;
	return is_open ? passed_on : 0;
}

static bool send_along_route(lua_State *L, int session, const char *bytes, size_t size) {
	size_t prefix_size = 0;
	const char *prefix = lua_tolstring(L, PREFIX, &prefix_size);
	char small[PACKED_SMALL];
	bool is_small = prefix_size + size <= sizeof small;
	char *whole = is_small ? small : must_malloc(prefix_size + size);
	memcpy(whole, prefix, prefix_size);
	memcpy(whole + prefix_size, bytes, size);
	int type = PTYPE_RESERVED_LUA | SKYNET_TAG_REQUEST | (is_small ? 0 : PTYPE_TAG_DONTCOPY);
	uint32_t address = (uint32_t)lua_tointeger(L, ADDRESS);
	return skynet_send(dispatcher_of(L)->context, 0, address, type, session, whole, prefix_size + size) >= 0;
}

static bool pass_request(lua_State *L, struct relay *relay, const struct incoming *message) {
	uint64_t now = clock_coarse_ns();
	if (now - relay->checked_at > BETWEEN_CHECKS_NS) {
		relay->checked_at = now;
		return false;
	}
	size_t size = message->session != 0 && message->size > 0 ? find_route(L, message) : 0;
	if (size == 0) {
		return false;
	}
	int session = new_session(dispatcher_of(L));
	struct call **slot = slot_of(relay, session);
	if (*slot != NULL || !send_along_route(L, session, (const char *)message->payload + (message->size - size), size)) {
		return false;
	}
	struct call *call = must_malloc(sizeof *call + message->size);
	*call = (struct call){.since = now,
	                      .source = message->source,
	                      .session = message->session,
	                      .onward_session = session,
	                      .size = message->size};
	memcpy(call->request, message->payload, message->size);
	list_append(&relay->calls, &call->node);
	*slot = call;
	return true;
}

static bool pass_answer(lua_State *L, struct relay *relay, const struct incoming *message) {
	struct call *call = *slot_of(relay, message->session);
	size_t size = 0;
	const char *reserved = lua_tolstring(L, lua_upvalueindex(RESERVED), &size);
	if (call == NULL || call->onward_session != message->session ||
	    (message->size == size && memcmp(message->payload, reserved, size) == 0)) {
		return false;
	}
	skynet_send(dispatcher_of(L)->context, 0, call->source, PTYPE_RESPONSE, call->session, (void *)message->payload,
	            message->size);
	forget(relay, call);
	return true;
}

static int relay_message(lua_State *L) {
	struct relay *relay = lua_touserdata(L, lua_upvalueindex(RELAY));
	const struct incoming *message = dispatcher_of(L)->message;
	bool has_passed = (message->type == PTYPE_RESERVED_LUA && pass_request(L, relay, message)) ||
	                  (message->type == PTYPE_RESPONSE && pass_answer(L, relay, message));
	if (!has_passed) {
		lua_settop(L, ARGUMENTS);
		lua_pushvalue(L, lua_upvalueindex(FALLBACK));
		lua_insert(L, 1);
		lua_call(L, ARGUMENTS, 0);
	}
	return 0;
}

static int take(lua_State *L) {
	struct relay *relay = lua_touserdata(L, lua_upvalueindex(RELAY));
	if (list_empty(&relay->calls)) {
		return 0;
	}
	struct call *call = CONTAINER_OF(relay->calls.next, struct call, node);
	size_t left = call->size;
	lua_settop(L, 0);
	lua_pushinteger(L, call->onward_session);
	lua_pushnumber(L, (lua_Number)call->since / 1e9);
	lua_pushinteger(L, call->source);
	lua_pushinteger(L, call->session);
	unpack_some(L, call->request, &left, 4);
	lua_pushlstring(L, call->request + (call->size - left), left);
	forget(relay, call);
	return lua_gettop(L);
}

static int close_relay(lua_State *L) {
	struct relay *relay = lua_touserdata(L, 1);
	for (int slot = 0; slot < SLOTS; slot++) {
		if (relay->slots[slot] != NULL) {
			forget(relay, relay->slots[slot]);
		}
	}
	return 0;
}

int l_new_relay(lua_State *L) {
	lua_settop(L, UPVALUES - 1);
	luaL_checktype(L, FALLBACK - 1, LUA_TFUNCTION);
	luaL_checktype(L, ROUTERS - 1, LUA_TTABLE);
	luaL_checktype(L, OPERATIONS - 1, LUA_TTABLE);
	luaL_checktype(L, RESERVED - 1, LUA_TSTRING);
	struct relay *relay = lua_newuserdatauv(L, sizeof *relay, 0);
	memset(relay, 0, sizeof *relay);
	list_init(&relay->calls);
	lua_createtable(L, 0, 1);
	lua_pushcfunction(L, close_relay);
	lua_setfield(L, -2, "__gc");
	lua_setmetatable(L, -2);
	lua_pushvalue(L, -1);
	lua_insert(L, RELAY);
	lua_pushcclosure(L, take, 1);
	lua_insert(L, 1);
	lua_pushcclosure(L, relay_message, UPVALUES);
	lua_insert(L, 1);
	return 2;
}
