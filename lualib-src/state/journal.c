// A service's journal is a userdata in its registry. The parts are its user values.
// A transaction finds both by their addresses, which saves cache misses.
#include "journal.h"

static const char journal_key; // its address is a key of the registry

struct journal *journal_push_new(lua_State *L) {
	struct journal *journal = lua_newuserdatauv(L, sizeof *journal, PART_COUNT);
	*journal = (struct journal){.is_fresh = true};
	return journal;
}

void journal_install(lua_State *L) {
	struct journal *journal = lua_touserdata(L, -1);
	lua_rawsetp(L, LUA_REGISTRYINDEX, &journal_key);
	dispatcher_of(L)->watcher_state = journal;
}

void journal_set_at(lua_State *L, int index, enum part part) {
	struct journal *journal = lua_touserdata(L, index);
	journal->parts[part - 1] = lua_topointer(L, -1);
	lua_setiuservalue(L, index, (int)part);
}

void journal_set(lua_State *L, enum part part) {
	lua_rawgetp(L, LUA_REGISTRYINDEX, &journal_key);
	lua_insert(L, -2);
	journal_set_at(L, lua_gettop(L) - 1, part);
	lua_pop(L, 1);
}

uint32_t journal_field_label(lua_State *L, int key) {
	const int numbers = journal_push(L, PART_NUMBERS);
	if (push_entry(L, numbers, key) == LUA_TNIL) {
		journal_find(L)->has_new_labels = true;
		const int keys = journal_push(L, PART_KEYS);
		lua_pushvalue(L, key);
		lua_pushinteger(L, luaL_ref(L, keys));
		lua_pushvalue(L, -1);
		set_entry(L, numbers, key);
	}
	const uint32_t number = (uint32_t)lua_tointeger(L, -1);
	lua_settop(L, numbers - 1);
	return LABEL_FIRST_FIELD + number;
}

void journal_tidy_label(lua_State *L, int key) {
	const int numbers = journal_push(L, PART_NUMBERS);
	if (push_entry(L, numbers, key) != LUA_TNIL && push_entry(L, journal_push(L, PART_ROOT), key) != LUA_TTABLE) {
		luaL_unref(L, journal_push(L, PART_KEYS), (int)lua_tointeger(L, numbers + 1));
		lua_pushnil(L);
		set_entry(L, numbers, key);
	}
	lua_settop(L, numbers - 1);
}

void journal_push_field_key(lua_State *L, uint32_t label) {
	lua_rawgeti(L, journal_push(L, PART_KEYS), label - LABEL_FIRST_FIELD);
	lua_replace(L, -2);
}
