// A callback that passes calls on by shard, and their answers back, without running any Lua.
//
// A request is a name, the caller's own id or nil, an operation, an id, and a body. If it is a call, and the id's shard
// has an open route, the route's address gets a call: the route's prefix, and the request from its operation on. Any
// other message goes to the fallback function. So do a failure, and the one answer that is reserved.
//
// The relay decides nothing. It keeps each call until its answer, so that the fallback can take the calls over, in
// order, and go on as if it had sent them itself. The fallback must do so before it sends a request or closes a route.
//
// Only the fallback changes the routes. So the relay keeps a copy of each route that it has read, until the fallback
// runs next. With that copy a message passes in the dispatcher's shortcut, and does not enter the Lua state at all.
#include "core/relay.h"

#include "auxiliary.h"
#include "base/alloc.h"
#include "base/list.h"
#include "core/shard.h"
#include "core/wait.h"
#include "os/clock.h"
#include "pack/pack.h"

#include <stdlib.h>
#include <string.h>

// The upvalues of the callback. `take` has only the first.
enum { RELAY = 1, FALLBACK, ROUTERS, OPERATIONS, RESERVED, UPVALUES = RESERVED };

// The callback's stack: its five arguments, and what leads to a route.
enum { ARGUMENTS = 5, OPERATION, ROUTER, NAME, OPEN, ROUTE, ADDRESS, PREFIX };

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

struct head {
	struct reader name, operation;
	struct reader passed_on; // the request from its operation on
	int shard;
};

// Its texts are Lua strings, which the tables of routes and operations keep alive.
struct route {
	uint64_t era;
	uint32_t address;
	struct reader name, operation, prefix;
};

struct relay {
	struct shortcut shortcut;
	struct dispatcher *dispatcher;
	struct reader reserved;
	struct list_node calls; // oldest first
	uint64_t checked_at;
	uint64_t era;              // grows whenever the fallback runs
	struct call *slots[SLOTS]; // by onward session. A request whose slot is taken goes to the fallback
	struct route routes[SHARD_COUNT + 1];
};

static struct call **slot_of(struct relay *relay, int onward_session) {
	return &relay->slots[(unsigned)onward_session % SLOTS];
}

static void forget(struct relay *relay, struct call *call) {
	*slot_of(relay, call->onward_session) = NULL;
	list_remove(&call->node);
	free(call);
}

static bool are_equal(struct reader left, struct reader right) {
	return reader_left(&left) == reader_left(&right) && memcmp(left.next, right.next, reader_left(&left)) == 0;
}

static struct reader text_at(lua_State *L, int index) {
	size_t size = 0;
	const char *text = lua_tolstring(L, index, &size);
	return reader_over(text, size);
}

// Returns false unless the message is a call for one agent. An agent's call about itself takes another way.
static bool read_head(const struct incoming *message, struct head *head) {
	if (message->type != PTYPE_RESERVED_LUA || message->session == 0 || message->size == 0) {
		return false;
	}
	struct reader values = reader_over(message->payload, message->size);
	int own_shard = take_packed_string(&values, &head->name) ? take_shard(&values) : -1;
	head->passed_on = values;
	head->shard = own_shard >= 0 && take_packed_string(&values, &head->operation) ? take_shard(&values) : -1;
	return head->shard > 0 && head->shard != own_shard;
}

static int push_entry(lua_State *L, int upvalue, struct reader key) {
	lua_pushlstring(L, (const char *)key.next, reader_left(&key));
	return lua_rawget(L, lua_upvalueindex(upvalue));
}

// Returns false if the request has no open route.
static bool copy_route(lua_State *L, struct relay *relay, const struct head *head) {
	bool is_open = push_entry(L, OPERATIONS, head->operation) == LUA_TSTRING &&
	               push_entry(L, ROUTERS, head->name) == LUA_TTABLE && lua_getfield(L, ROUTER, "name") == LUA_TSTRING &&
	               lua_getfield(L, ROUTER, "open") == LUA_TTABLE && lua_rawgeti(L, OPEN, head->shard) == LUA_TTABLE &&
	               lua_getfield(L, ROUTE, "address") == LUA_TNUMBER && lua_getfield(L, ROUTE, "prefix") == LUA_TSTRING;
	if (is_open) {
		relay->routes[head->shard] = (struct route){relay->era, (uint32_t)lua_tointeger(L, ADDRESS), text_at(L, NAME),
		                                            text_at(L, OPERATION), text_at(L, PREFIX)};
	}
	return is_open;
}

static bool send_along_route(struct relay *relay, const struct route *route, int session, struct reader bytes) {
	size_t prefix_size = reader_left(&route->prefix), size = prefix_size + reader_left(&bytes);
	char small[PACKED_SMALL];
	bool is_small = size <= sizeof small;
	char *whole = is_small ? small : must_malloc(size);
	memcpy(whole, route->prefix.next, prefix_size);
	memcpy(whole + prefix_size, bytes.next, reader_left(&bytes));
	int type = PTYPE_RESERVED_LUA | SKYNET_TAG_REQUEST | (is_small ? 0 : PTYPE_TAG_DONTCOPY);
	return skynet_send(relay->dispatcher->context, 0, route->address, type, session, whole, size) >= 0;
}

static bool pass_request(struct relay *relay, const struct incoming *message, const struct head *head) {
	const struct route *route = &relay->routes[head->shard];
	uint64_t now = clock_coarse_ns();
	if (now - relay->checked_at > BETWEEN_CHECKS_NS || route->era != relay->era ||
	    !are_equal(route->name, head->name) || !are_equal(route->operation, head->operation)) {
		return false;
	}
	int session = new_session(relay->dispatcher);
	struct call **slot = slot_of(relay, session);
	if (*slot != NULL || !send_along_route(relay, route, session, head->passed_on)) {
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

static bool pass_answer(struct relay *relay, const struct incoming *message) {
	struct call *call = *slot_of(relay, message->session);
	if (call == NULL || call->onward_session != message->session ||
	    (message->size > 0 && are_equal(reader_over(message->payload, message->size), relay->reserved))) {
		return false;
	}
	skynet_send(relay->dispatcher->context, 0, call->source, PTYPE_RESPONSE, call->session, (void *)message->payload,
	            message->size);
	forget(relay, call);
	return true;
}

static bool take_shortcut(struct shortcut *shortcut, const struct incoming *message) {
	struct relay *relay = CONTAINER_OF(shortcut, struct relay, shortcut);
	struct head head;
	return message->type == PTYPE_RESPONSE ? pass_answer(relay, message)
	                                       : read_head(message, &head) && pass_request(relay, message, &head);
}

// Gets the messages that the shortcut has left.
static int relay_message(lua_State *L) {
	struct relay *relay = lua_touserdata(L, lua_upvalueindex(RELAY));
	const struct incoming *message = relay->dispatcher->message;
	struct head head;
	if (read_head(message, &head)) {
		if (copy_route(L, relay, &head) && pass_request(relay, message, &head)) {
			return 0;
		}
		relay->checked_at = clock_coarse_ns();
	}
	relay->era++;
	lua_settop(L, ARGUMENTS);
	lua_pushvalue(L, lua_upvalueindex(FALLBACK));
	lua_insert(L, 1);
	lua_call(L, ARGUMENTS, 0);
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
	relay->shortcut.handle = take_shortcut;
	relay->dispatcher = dispatcher_of(L);
	relay->reserved = text_at(L, RESERVED - 1);
	relay->era = 1; // no route has been copied
	set_finalizer(L, close_relay);
	lua_pushvalue(L, -1);
	lua_insert(L, RELAY);
	lua_pushcclosure(L, take, 1);
	lua_insert(L, 1);
	lua_pushcclosure(L, relay_message, UPVALUES);
	lua_insert(L, 1);
	return 2;
}

struct shortcut *relay_shortcut(lua_State *L, int index) {
	return shortcut_in_upvalue(L, index, relay_message, RELAY);
}
