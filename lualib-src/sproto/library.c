// The module sproto.core: schemas, look-ups and packing. It needs only Lua, so a stand-alone client can load it.
#include "binding.h"

static int new_schema(lua_State *L) {
	size_t size;
	const char *compiled = luaL_checklstring(L, 1, &size);
	const char *problem;
	struct sproto_schema *schema = sproto_schema_read(compiled, size, &problem);
	if (schema == NULL) {
		luaL_pushfail(L);
		lua_pushfstring(L, "invalid compiled sproto schema: %s", problem);
		return 2;
	}
	lua_pushlightuserdata(L, schema);
	return 1;
}

static int delete_schema(lua_State *L) {
	sproto_schema_release(sproto_check_schema(L, 1));
	return 0;
}

static int find_type(lua_State *L) {
	const struct sproto_schema *schema = sproto_check_schema(L, 1);
	const struct sproto_type *type = sproto_type_named(schema, luaL_checkstring(L, 2));
	if (type == NULL) {
		return 0;
	}
	lua_pushlightuserdata(L, (void *)type);
	return 1;
}

static void push_type(lua_State *L, const struct sproto_type *type, bool declared) {
	if (type != NULL || declared) {
		lua_pushlightuserdata(L, (void *)type);
	} else {
		lua_pushnil(L);
	}
}

static int find_protocol(lua_State *L) {
	const struct sproto_schema *schema = sproto_check_schema(L, 1);
	const struct sproto_protocol *protocol = sproto_find_protocol(L, schema, 2);
	if (protocol == NULL) {
		return 0;
	}
	if (lua_type(L, 2) == LUA_TNUMBER) {
		lua_pushstring(L, protocol->name);
	} else {
		lua_pushinteger(L, protocol->tag);
	}
	push_type(L, protocol->request, false);
	push_type(L, protocol->response, protocol->confirmed);
	return 3;
}

static int pack(lua_State *L) {
	sproto_push_packed(L, sproto_check_bytes(L, 1));
	return 1;
}

static int unpack(lua_State *L) {
	char storage[SPROTO_SCRATCH_BYTES];
	struct reader plain = sproto_check_packed(L, 1, storage);
	lua_pushlstring(L, (const char *)plain.next, reader_left(&plain));
	return 1;
}

int luaopen_sproto_core(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"newproto", new_schema},
		{"deleteproto", delete_schema},
		{"dumpproto", sproto_lua_dump},
		{"querytype", find_type},
		{"protocol", find_protocol},
		{"default", sproto_lua_default},
		{"encode", sproto_lua_encode},
		{"decode", sproto_lua_decode},
		{"pencode", sproto_lua_encode_packed},
		{"pdecode", sproto_lua_decode_packed},
		{"attach", sproto_lua_attach},
		{"dispatch", sproto_lua_dispatch},
		{"pack", pack},
		{"unpack", unpack},
		{NULL, NULL},
	};
	luaL_newlib(L, functions);
	sproto_open_slots(L);
	return 1;
}
