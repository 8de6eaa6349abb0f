// Argument checks, scratch space and error messages for sproto.core.
#include "binding.h"

#include "auxiliary.h"
#include "packing.h"

#include <stdarg.h>

static void *to_marked(lua_State *L, int index, enum sproto_mark mark) {
	enum sproto_mark *pointer = lua_islightuserdata(L, index) ? lua_touserdata(L, index) : NULL;
	return pointer != NULL && *pointer == mark ? pointer : NULL;
}

struct sproto_schema *sproto_to_schema(lua_State *L, int index) {
	return to_marked(L, index, SPROTO_SCHEMA_MARK);
}

struct sproto_schema *sproto_check_schema(lua_State *L, int index) {
	struct sproto_schema *schema = sproto_to_schema(L, index);
	luaL_argexpected(L, schema != NULL, index, "sproto schema");
	return schema;
}

const struct sproto_type *sproto_check_type(lua_State *L, int index) {
	const struct sproto_type *type = to_marked(L, index, SPROTO_TYPE_MARK);
	luaL_argexpected(L, type != NULL || (lua_islightuserdata(L, index) && lua_touserdata(L, index) == NULL), index,
	                 "sproto type");
	return type;
}

const struct sproto_protocol *sproto_find_protocol(lua_State *L, const struct sproto_schema *schema, int index) {
	if (lua_type(L, index) != LUA_TNUMBER) {
		return sproto_protocol_named(schema, luaL_checkstring(L, index));
	}
	lua_Number tag = lua_tonumber(L, index);
	bool in_range = tag >= 0 && tag <= UINT32_MAX && tag == (uint32_t)tag;
	return in_range ? sproto_protocol_tagged(schema, (uint32_t)tag) : NULL;
}

struct reader sproto_check_bytes(lua_State *L, int index) {
	int type = lua_type(L, index);
	if (type == LUA_TSTRING) {
		size_t length;
		const char *text = lua_tolstring(L, index, &length);
		return reader_over(text, length);
	}
	luaL_argexpected(L, type == LUA_TLIGHTUSERDATA || type == LUA_TUSERDATA, index, "string or pointer");
	const void *data = lua_touserdata(L, index);
	lua_Unsigned size = (lua_Unsigned)luaL_checkinteger(L, index + 1);
	lua_Unsigned size_max = type == LUA_TUSERDATA ? lua_rawlen(L, index) : data != NULL ? UINT32_MAX : 0;
	luaL_argcheck(L, size <= size_max, index + 1, "size out of range");
	return reader_over(data != NULL ? data : "", size);
}

static int free_guarded(lua_State *L) {
	void **guarded = lua_touserdata(L, 1);
	free(*guarded);
	*guarded = NULL;
	return 0;
}

static void **push_guard(lua_State *L) {
	// A coroutine that dies of an error does not close its slots, hence __gc.
	static const luaL_Reg methods[] = {{"__close", free_guarded}, {"__gc", free_guarded}, {NULL, NULL}};
	void **guarded = lua_newuserdatauv(L, sizeof *guarded, 0);
	*guarded = NULL;
	set_metamethods(L, methods);
	return guarded;
}

struct sproto_scratch sproto_push_scratch(lua_State *L, char storage[static SPROTO_SCRATCH_BYTES]) {
	lua_pushnil(L);
	return (struct sproto_scratch){.bytes = buffer_over(storage, SPROTO_SCRATCH_BYTES), .slot = lua_gettop(L)};
}

void sproto_scratch_grow(lua_State *L, struct sproto_scratch *scratch, size_t extra) {
	if (scratch->guarded == NULL) {
		luaL_checkstack(L, LUA_MINSTACK, NULL);
		scratch->guarded = push_guard(L);
		lua_replace(L, scratch->slot);
		lua_toclose(L, scratch->slot);
	}
	if (!buffer_reserve(&scratch->bytes, extra)) {
		luaL_error(L, "not enough memory for a sproto message");
	}
	*scratch->guarded = scratch->bytes.data;
}

// `size` bytes that last until the running function ends: `storage` itself, if they fit there.
static inline uint8_t *push_room(lua_State *L, char storage[static SPROTO_SCRATCH_BYTES], size_t size) {
	struct sproto_scratch scratch = sproto_push_scratch(L, storage);
	if (!buffer_has_room(&scratch.bytes, size)) {
		sproto_scratch_grow(L, &scratch, size);
	}
	return (uint8_t *)scratch.bytes.data;
}

void sproto_push_packed(lua_State *L, struct reader plain) {
	char storage[SPROTO_SCRATCH_BYTES];
	uint8_t *out = push_room(L, storage, sproto_pack_room(reader_left(&plain)));
	lua_pushlstring(L, (char *)out, sproto_pack(plain, out));
}

struct reader sproto_check_packed(lua_State *L, int index, char storage[static SPROTO_SCRATCH_BYTES]) {
	struct reader packed = sproto_check_bytes(L, index);
	uint8_t *out = push_room(L, storage, sproto_unpack_room(reader_left(&packed)));
	size_t size = 0;
	if (!sproto_unpack(packed, out, &size)) {
		luaL_error(L, "unpack error: the data is cut short");
	}
	return reader_over(out, size);
}

static void add_path(luaL_Buffer *text, const struct sproto_path *path) {
	lua_State *L = text->L;
	if (path->parent != NULL) {
		add_path(text, path->parent);
		luaL_addchar(text, '.');
	}
	luaL_addstring(text, path->name);
	if (path->index != 0) {
		lua_pushfstring(L, "[%I]", path->index);
		luaL_addvalue(text);
	} else if (path->key_slot != 0) {
		bool quoted = lua_type(L, path->key_slot) == LUA_TSTRING;
		luaL_addstring(text, quoted ? "[\"" : "[");
		luaL_tolstring(L, path->key_slot, NULL);
		luaL_addvalue(text);
		luaL_addstring(text, quoted ? "\"]" : "]");
	}
}

_Noreturn void sproto_fail(lua_State *L, const char *what, const struct sproto_path *path, const char *format, ...) {
	luaL_checkstack(L, LUA_MINSTACK, NULL);
	va_list arguments;
	va_start(arguments, format);
	const char *cause = lua_pushvfstring(L, format, arguments);
	va_end(arguments);
	luaL_Buffer place;
	luaL_buffinit(L, &place);
	add_path(&place, path);
	luaL_pushresult(&place);
	luaL_error(L, "%s at %s: %s", what, lua_tostring(L, -1), cause);
	abort();
}
