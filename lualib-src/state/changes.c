#include "changes.h"

#include "check.h"
#include "path.h"
#include "tree.h"

#include <math.h>
#include <string.h>

static void push_old_value(lua_State *L, int old) {
	if (is_marker(L, old, WAS_NIL)) {
		lua_pushnil(L);
	} else {
		lua_pushvalue(L, old);
	}
}

// Recording

void changes_open(lua_State *L, struct journal *journal) {
	journal->writer = dispatcher_of(L)->running;
	journal->is_open = true;
}

static void push_metatable_record(lua_State *L, int table) {
	if (!lua_getmetatable(L, table)) {
		push_marker(L, WAS_NIL);
	}
}

static void record_key(lua_State *L, struct log log, int table, int key) {
	if (label_at(L, table) == LABEL_NEW || log_find(L, log, table, key) >= 0) {
		return;
	}
	if (is_marker(L, key, METATABLE)) {
		push_metatable_record(L, table);
	} else if (push_entry(L, table, key) == LUA_TNIL) {
		lua_pop(L, 1);
		push_marker(L, WAS_NIL);
	}
	log_append(L, log, table, key);
}

// Guards a table that is entering the state, so that no other task writes to it while the transaction blocks.
static void adopt(lua_State *L, struct log log, int index, int depth) {
	const uint32_t label = label_at(L, index);
	if ((label != SKYNET_LABEL_NONE && label != LABEL_DROPPED) || depth > TREE_DEPTH_MAX) {
		return;
	}
	tree_descend(L);
	const int is_new = push_marker(L, IS_NEW);
	lua_pushboolean(L, label == LABEL_DROPPED);
	log_append(L, log, index, is_new);
	lua_pop(L, 1);
	set_label_at(L, index, LABEL_NEW);
	FOR_EACH(L, index, key, value) {
		adopt(L, log, key, depth + 1);
		adopt(L, log, value, depth + 1);
	}
}

// Gives a key the form that it has in a table, where 1.0 is 1. Returns false for nil and NaN, which are no keys.
static bool normalize_key(lua_State *L, int key) {
	const int type = lua_type(L, key);
	if (type != LUA_TNUMBER || lua_isinteger(L, key)) {
		return type != LUA_TNIL;
	}
	int is_whole;
	const lua_Integer integer = lua_tointegerx(L, key, &is_whole);
	if (is_whole) {
		lua_pushinteger(L, integer);
		lua_replace(L, key);
	}
	return !isnan(lua_tonumber(L, key));
}

// A finalizer runs in whichever task happens to allocate, so it belongs to no transaction.
static bool may_write(lua_State *L, const struct journal *journal) {
	const bool is_finalizer = lua_gc(L, LUA_GCISRUNNING) < 0;
	return journal->is_open && journal->writer == dispatcher_of(L)->running && !is_finalizer;
}

// A metatable is not stored, so it may be set at any time, as at the top of an agent's file.
static int watch_metatable(lua_State *L, struct journal *journal) {
	enum { TABLE = 1, NEW_METATABLE, KEY };
	const char *name = lua_istable(L, NEW_METATABLE) ? check_metatable(L, NEW_METATABLE) : NULL;
	if (name != NULL) {
		const char *path = path_push(L, journal_push(L, PART_ROOT), TABLE, 0);
		return luaL_error(L, "cannot give %s a metatable that has %s", path, name);
	}
	if (may_write(L, journal)) {
		push_marker(L, METATABLE);
		record_key(L, log_push(L, journal), TABLE, KEY);
	}
	return 0;
}

int changes_watch(lua_State *L) {
	enum { TABLE = 1, KEY, VALUE };
	struct journal *journal = journal_find(L);
	if (lua_gettop(L) < VALUE) {
		return watch_metatable(L, journal);
	}
	if (!may_write(L, journal)) {
		const char *path = path_push(L, journal_push(L, PART_ROOT), TABLE, KEY);
		return luaL_error(L, "attempt to change %s outside a transaction", path);
	}
	if (skynet_guard_label(lua_topointer(L, TABLE)) == LABEL_DROPPED) {
		return luaL_error(L, "attempt to change a table that the load has left out, such as a default that the stored "
		                     "state does not have: first put it into the state, as in on_load");
	}
	if (!normalize_key(L, KEY)) {
		return 0; // the write itself raises
	}
	const struct log log = log_push(L, journal);
	record_key(L, log, TABLE, KEY);
	if (!lua_isnil(L, VALUE)) {
		adopt(L, log, KEY, 1);
		adopt(L, log, VALUE, 1);
	}
	return 0;
}

void changes_record_contents(lua_State *L, struct log log, int table) {
	const int contents = push_marker(L, CONTENTS), copy = push_table(L);
	FOR_EACH(L, table, key, value) {
		set_entry(L, copy, key);
	}
	push_metatable_record(L, table);
	lua_rawsetp(L, copy, &log_markers[METATABLE]);
	log_append(L, log, table, contents);
	lua_pop(L, 1);
}

// Reading entries

// Whether the two values on top of the stack would be stored alike. 1 and 1.0 are not, nor 0.0 and -0.0.
static bool are_alike(lua_State *L) {
	if (lua_type(L, -1) != LUA_TNUMBER || lua_type(L, -2) != LUA_TNUMBER) {
		return lua_rawequal(L, -1, -2);
	}
	if (lua_isinteger(L, -1) || lua_isinteger(L, -2)) {
		return lua_isinteger(L, -1) == lua_isinteger(L, -2) && lua_rawequal(L, -1, -2);
	}
	const lua_Number numbers[] = {lua_tonumber(L, -1), lua_tonumber(L, -2)};
	uint64_t bits[2];
	memcpy(bits, numbers, sizeof bits);
	return bits[0] == bits[1];
}

bool changes_differ(lua_State *L, int subject, int key, int old) {
	if (!lua_istable(L, subject) || is_any_marker(L, key)) {
		return false;
	}
	push_old_value(L, old);
	push_entry(L, subject, key);
	const bool differ = !are_alike(L);
	lua_pop(L, 2);
	return differ;
}

// Restoring

static void restore_metatable(lua_State *L, int table, int old) {
	const uint32_t label = label_at(L, table);
	set_label_at(L, table, SKYNET_LABEL_NONE);
	push_old_value(L, old);
	lua_setmetatable(L, table);
	set_label_at(L, table, label);
}

static void restore_key(lua_State *L, int table, int key, int old) {
	if (is_marker(L, key, METATABLE)) {
		restore_metatable(L, table, old);
	} else {
		push_old_value(L, old);
		set_entry(L, table, key);
	}
}

static void restore_contents(lua_State *L, int table, int copy) {
	FOR_EACH(L, table, key, value) {
		if (!has_entry(L, copy, key)) {
			lua_pushnil(L);
			set_entry(L, table, key);
		}
	}
	FOR_EACH(L, copy, key, old) {
		restore_key(L, table, key, old);
	}
}

void changes_restore(lua_State *L, struct log log, int first) {
	for (int entry = log.journal->log_end - 1; entry >= first; entry--) {
		const int subject = log_push_entry(L, log, entry), key = subject + 1, old = subject + 2;
		if (is_marker(L, key, CONTENTS)) {
			restore_contents(L, subject, old);
		} else if (lua_istable(L, subject) && !is_marker(L, key, IS_NEW)) {
			restore_key(L, subject, key, old);
		}
		lua_settop(L, subject - 1);
	}
}

void changes_close(lua_State *L, struct journal *journal, bool keeps_entries) {
	journal->is_open = false;
	if (!journal_has_changes(journal)) {
		return;
	}
	const struct log log = log_push(L, journal);
	FOR_ENTRIES(L, log, entry, journal->log_start, journal->log_end, subject, key, old) {
		const uint32_t label = label_at(L, subject);
		if (label == LABEL_NEW && is_marker(L, key, IS_NEW)) {
			set_label_at(L, subject, lua_toboolean(L, old) ? LABEL_DROPPED : SKYNET_LABEL_NONE);
		} else if (label == LABEL_ROOT && (journal->has_new_labels || lua_istable(L, old))) {
			journal_tidy_label(L, key);
		}
	}
	journal->has_new_labels = false;
	if (keeps_entries) {
		log_keep(L, journal);
	} else {
		log_truncate(L, log, journal->log_start);
	}
	lua_pop(L, 1);
}

void changes_roll_back(lua_State *L, struct journal *journal) {
	if (journal_has_changes(journal)) {
		changes_restore(L, log_push(L, journal), journal->log_start);
		lua_pop(L, 1);
	}
	changes_close(L, journal, false);
}
