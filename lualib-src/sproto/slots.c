// Numbered slots through which all of a process's Lua states share schemas.
//
// A slot holds a reference to its schema. So does each state that has loaded it, until the state closes: scripts keep
// bare pointers to types, so no earlier moment is known to be safe. The library is linked never to unload, so that the
// slots outlast the service that filled them.
#include "auxiliary.h"
#include "binding.h"

#include <pthread.h>

enum { SLOT_COUNT = 256 };

static pthread_mutex_t slots_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sproto_schema *slots[SLOT_COUNT]; // under slots_lock

// The upvalue of this file's Lua functions: the list of schemas that the state holds.
struct held_schemas {
	struct sproto_schema **schemas;
	size_t count;
};

static int release_kept(lua_State *L) {
	struct held_schemas *held = lua_touserdata(L, 1);
	for (size_t i = 0; i < held->count; i++) {
		sproto_schema_release(held->schemas[i]);
	}
	free((void *)held->schemas);
	*held = (struct held_schemas){0};
	return 0;
}

// Takes over one of the caller's references, also when it raises.
static void keep(lua_State *L, struct sproto_schema *schema) {
	struct held_schemas *held = lua_touserdata(L, lua_upvalueindex(1));
	for (size_t i = held->count; i > 0; i--) {
		if (held->schemas[i - 1] == schema) {
			sproto_schema_release(schema);
			return;
		}
	}
	struct sproto_schema **schemas = realloc(held->schemas, (held->count + 1) * sizeof(void *));
	if (schemas == NULL) {
		sproto_schema_release(schema);
		luaL_error(L, "not enough memory to keep a sproto schema");
		return;
	}
	held->schemas = schemas;
	schemas[held->count++] = schema;
}

static lua_Integer check_slot(lua_State *L, int index) {
	lua_Integer slot = luaL_optinteger(L, index, 0);
	if (slot < 0 || slot >= SLOT_COUNT) {
		luaL_error(L, "there is no sproto slot %I: they run from 0 to %d", slot, SLOT_COUNT - 1);
	}
	return slot;
}

static int save_schema(lua_State *L) {
	struct sproto_schema *schema = sproto_check_schema(L, 1);
	lua_Integer slot = check_slot(L, 2);
	sproto_schema_retain(schema);
	pthread_mutex_lock(&slots_lock);
	struct sproto_schema *replaced = slots[slot];
	slots[slot] = schema;
	pthread_mutex_unlock(&slots_lock);
	if (replaced != NULL) {
		sproto_schema_release(replaced);
	}
	return 0;
}

static int load_schema(lua_State *L) {
	lua_Integer slot = check_slot(L, 1);
	pthread_mutex_lock(&slots_lock);
	struct sproto_schema *schema = slots[slot];
	if (schema != NULL) {
		sproto_schema_retain(schema);
	}
	pthread_mutex_unlock(&slots_lock);
	if (schema == NULL) {
		return luaL_error(L, "sproto slot %I is empty", slot);
	}
	lua_pushlightuserdata(L, schema);
	keep(L, schema);
	return 1;
}

static int keep_schema(lua_State *L) {
	struct sproto_schema *schema = sproto_check_schema(L, 1);
	sproto_schema_retain(schema);
	keep(L, schema);
	return 0;
}

void sproto_open_slots(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"saveproto", save_schema},
		{"loadproto", load_schema},
		{"keepproto", keep_schema},
		{NULL, NULL},
	};
	// Finalizers run newest first, so a list made now outlives the objects that go on to use the library.
	*(struct held_schemas *)lua_newuserdatauv(L, sizeof(struct held_schemas), 0) = (struct held_schemas){0};
	set_finalizer(L, release_kept);
	// The registry holds it too, as a reload may drop the module while its schemas are in use.
	lua_pushvalue(L, -1);
	luaL_ref(L, LUA_REGISTRYINDEX);
	luaL_setfuncs(L, functions, 1);
}
