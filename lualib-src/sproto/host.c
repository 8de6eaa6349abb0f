// The packets of a host: a header and a message, packed together. lualib/sproto.lua makes the host objects.
//
// Every packet of a game passes through here, so no Lua string or table is made for the header or the unpacked bytes.
#include "auxiliary.h"
#include "binding.h"

// Pushes a packet. The header's values are on top of the stack. `type` is NULL if the packet has no message.
static int push_packet(lua_State *L, const struct sproto_type *header_type, const struct sproto_type *type, int value) {
	const int header = lua_gettop(L) - SPROTO_ROLE_COUNT + 1;
	char storage[SPROTO_SCRATCH_BYTES];
	struct sproto_scratch plain = sproto_push_scratch(L, storage);
	sproto_encode_header(L, &plain, header_type, header);
	if (type != NULL) {
		sproto_encode(L, &plain, type, value);
	}
	sproto_push_packed(L, reader_over(plain.bytes.data, plain.bytes.size));
	return 1;
}

// The schema of the schema object at `index`. Raises if that object has been finalized.
static struct sproto_schema *schema_of(lua_State *L, int index) {
	lua_getfield(L, index, "__cobj");
	struct sproto_schema *schema = sproto_to_schema(L, -1);
	if (schema == NULL) {
		luaL_error(L, "sproto schema expected");
	}
	lua_pop(L, 1);
	return schema;
}

// Pushes the host's schema object, and gives its schema and the type of its headers.
static struct sproto_schema *open_host(lua_State *L, int host, const struct sproto_type **header_type) {
	lua_getfield(L, host, "__proto");
	struct sproto_schema *schema = schema_of(L, -1);
	lua_getfield(L, host, "__package");
	*header_type = sproto_check_type(L, -1);
	luaL_argexpected(L, *header_type != NULL, host, "sproto host");
	lua_pop(L, 1);
	return schema;
}

static const struct sproto_protocol *check_protocol(lua_State *L, const struct sproto_schema *schema, int key) {
	const struct sproto_protocol *protocol = lua_isstring(L, key) ? sproto_find_protocol(L, schema, key) : NULL;
	if (protocol == NULL) {
		luaL_error(L, "sproto protocol %s not found", luaL_tolstring(L, key, NULL));
	}
	return protocol;
}

// Requests

// The first upvalue of a function that makes requests. It holds both schemas, so no call needs to read a Lua table.
struct attachment {
	struct sproto_schema *own, *remote; // NULL once finalized
	const struct sproto_type *header_type;
};

static int detach(lua_State *L) {
	struct attachment *attachment = lua_touserdata(L, 1);
	if (attachment->own != NULL) {
		sproto_schema_release(attachment->own);
		sproto_schema_release(attachment->remote);
		*attachment = (struct attachment){0};
	}
	return 0;
}

static int make_request(lua_State *L) {
	enum { PROTOCOL = 1, VALUE, SESSION, UD };
	const struct attachment *attachment = lua_touserdata(L, lua_upvalueindex(1));
	if (attachment->own == NULL) {
		return luaL_error(L, "sproto schema expected");
	}
	lua_settop(L, UD);
	const struct sproto_protocol *protocol = check_protocol(L, attachment->remote, PROTOCOL);
	lua_pushinteger(L, protocol->tag);
	lua_pushvalue(L, SESSION);
	lua_pushvalue(L, UD);
	push_packet(L, attachment->header_type, protocol->request, VALUE);
	if (lua_toboolean(L, SESSION)) {
		lua_pushvalue(L, lua_upvalueindex(2));
		lua_pushvalue(L, PROTOCOL);
		lua_pushvalue(L, SESSION);
		lua_call(L, 2, 0);
	}
	return 1;
}

int sproto_lua_attach(lua_State *L) {
	enum { HOST = 1, REMOTE, ON_SESSION };
	static const luaL_Reg methods[] = {{"__gc", detach}, {NULL, NULL}};
	luaL_checktype(L, ON_SESSION, LUA_TFUNCTION);
	struct attachment *attachment = lua_newuserdatauv(L, sizeof *attachment, 0);
	*attachment = (struct attachment){0};
	set_metamethods(L, methods);
	struct attachment found = {.remote = schema_of(L, REMOTE)};
	found.own = open_host(L, HOST, &found.header_type);
	sproto_schema_retain(found.own);
	sproto_schema_retain(found.remote);
	*attachment = found;
	lua_pop(L, 1);
	lua_pushvalue(L, ON_SESSION);
	lua_pushcclosure(L, make_request, 2);
	return 1;
}

// Responses

enum { RESPONDER_SCHEMA = 1, RESPONDER_HEADER_TYPE, RESPONDER_TYPE, RESPONDER_SESSION, RESPONDER_UPVALUES = 4 };

static int make_response(lua_State *L) {
	enum { VALUE = 1, UD };
	lua_settop(L, UD);
	schema_of(L, lua_upvalueindex(RESPONDER_SCHEMA)); // the types are valid only as long as it is
	lua_pushnil(L);
	lua_pushvalue(L, lua_upvalueindex(RESPONDER_SESSION));
	lua_pushvalue(L, UD);
	return push_packet(L, lua_touserdata(L, lua_upvalueindex(RESPONDER_HEADER_TYPE)),
	                   lua_touserdata(L, lua_upvalueindex(RESPONDER_TYPE)), VALUE);
}

// Dispatching

// A packet whose header has been read. The numbers are places on the Lua stack.
struct arrival {
	int host, schema_object, header;
	const struct sproto_schema *schema;
	const struct sproto_type *header_type;
	struct reader message;
};

static void push_message(lua_State *L, const struct sproto_type *type, struct reader bytes) {
	if (type != NULL) {
		sproto_decode(L, type, bytes);
	} else {
		lua_pushnil(L);
	}
}

static int accept_request(lua_State *L, const struct arrival *packet) {
	const struct sproto_protocol *protocol = check_protocol(L, packet->schema, packet->header + SPROTO_ROLE_TYPE);
	lua_pushliteral(L, "REQUEST");
	lua_pushstring(L, protocol->name);
	push_message(L, protocol->request, packet->message);
	if (lua_toboolean(L, packet->header + SPROTO_ROLE_SESSION)) {
		lua_pushvalue(L, packet->schema_object);
		lua_pushlightuserdata(L, (void *)packet->header_type);
		lua_pushlightuserdata(L, (void *)protocol->response);
		lua_pushvalue(L, packet->header + SPROTO_ROLE_SESSION);
		lua_pushcclosure(L, make_response, RESPONDER_UPVALUES);
	} else {
		lua_pushnil(L);
	}
	lua_pushvalue(L, packet->header + SPROTO_ROLE_UD);
	return 5;
}

static int accept_response(lua_State *L, const struct arrival *packet) {
	const int session = packet->header + SPROTO_ROLE_SESSION;
	if (!lua_toboolean(L, session)) {
		return luaL_error(L, "the sproto packet has neither a type nor a session");
	}
	lua_getfield(L, packet->host, "__session");
	const int waiting = lua_gettop(L);
	lua_pushvalue(L, session);
	if (lua_gettable(L, waiting) == LUA_TNIL) {
		return luaL_error(L, "Unknown session %s in a sproto response", luaL_tolstring(L, session, NULL));
	}
	// The protocol stays on the stack, and keeps its schema alive.
	const struct sproto_type *type = lua_getfield(L, -1, "response") != LUA_TNIL ? sproto_check_type(L, -1) : NULL;
	lua_pushvalue(L, session);
	lua_pushnil(L);
	lua_settable(L, waiting);
	lua_pushliteral(L, "RESPONSE");
	lua_pushvalue(L, session);
	push_message(L, type, packet->message);
	lua_pushvalue(L, packet->header + SPROTO_ROLE_UD);
	return 4;
}

int sproto_lua_dispatch(lua_State *L) {
	struct arrival packet = {.host = 1};
	luaL_checktype(L, packet.host, LUA_TTABLE);
	char storage[SPROTO_SCRATCH_BYTES];
	packet.message = sproto_check_packed(L, 2, storage);
	packet.schema = open_host(L, packet.host, &packet.header_type);
	packet.schema_object = lua_gettop(L);
	packet.header = packet.schema_object + 1;
	reader_take(&packet.message, sproto_decode_header(L, packet.header_type, packet.message));
	return (lua_toboolean(L, packet.header + SPROTO_ROLE_TYPE) ? accept_request : accept_response)(L, &packet);
}
