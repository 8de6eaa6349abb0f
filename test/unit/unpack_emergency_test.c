// Unpacking writes into Lua's tables directly. It must survive an emergency collection at each of its allocations.
#include "pack/pack.h"

#include <lauxlib.h>
#include <lualib.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static bool is_tight;

// While memory is tight, it refuses every second request. Lua then collects, and asks again.
static void *allocate(void *has_refused, void *block, size_t old_size, size_t size) {
	if (size == 0) {
		if (block != NULL) {
			explicit_bzero(block, old_size);
		}
		free(block);
		return NULL;
	}
	bool *refuses = has_refused;
	*refuses = is_tight && !*refuses;
	return *refuses ? NULL : realloc(block, size);
}

static int unpack_tightly(lua_State *L) {
	luaL_checkstack(L, 200, NULL); // Lua does not ask twice for a stack
	is_tight = true;
	int count = unpack_message(L);
	is_tight = false;
	return count;
}

// The code may call `pack`, and `unpack` with tight memory.
static void run(const char *code) {
	static const int modes[] = {LUA_GCINC, LUA_GCGEN};
	for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
		lua_State *L = lua_newstate(allocate, &(bool){false});
		luaL_openlibs(L);
		lua_gc(L, modes[i], 0, 0, 0);
		lua_register(L, "pack", pack_to_string);
		lua_register(L, "unpack", unpack_tightly);
		if (luaL_dostring(L, code) != LUA_OK) {
			fail_msg("%s", lua_tostring(L, -1));
		}
		lua_close(L);
	}
}

static void records_and_large_tables_arrive_whole(void **unused) {
	(void)unused;
	run("local sent = {}\n"
	    "for i = 1, 40 do\n"
	    "  sent[i] = { 'item' .. i, id = i, ['kind' .. i % 10] = { name = 'name' .. i } }\n"
	    "  sent['key' .. i], sent[i + 0.5] = 'value' .. i, { i }\n"
	    "end\n"
	    "local bytes = pack(sent)\n"
	    "sent = nil\n"
	    "local got = unpack(bytes)\n"
	    "for i = 1, 40 do\n"
	    "  assert(got[i][1] == 'item' .. i and got[i].id == i and got[i]['kind' .. i % 10].name == 'name' .. i)\n"
	    "  assert(got['key' .. i] == 'value' .. i and got[i + 0.5][1] == i)\n"
	    "end");
}

// No packer repeats a key, but the bytes may come from anyone. Each mention of a binary key makes a new string.
static void a_binary_key_may_come_twice(void **unused) {
	(void)unused;
	run("local key, list = '\\0\\1\\2\\3\\4\\5\\6\\7', pack { false, false, false }\n"
	    "local function record(n) return pack({}):sub(1, 1) .. pack(key, 0, key, n, 'new' .. 1, -n, nil) end\n"
	    "local got = unpack(list:sub(1, 1) .. record(1) .. record(2) .. record(3) .. pack(nil))\n"
	    "for n = 1, 3 do assert(got[n][key] == n and got[n]['new' .. 1] == -n) end");
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_and_large_tables_arrive_whole),
		cmocka_unit_test(a_binary_key_may_come_twice),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
