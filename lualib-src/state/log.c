#include "log.h"

#include <limits.h>

enum {
	FIRST_ENTRIES = 3, // of a commit of one field
	KEPT_ENTRIES = 21, // an array that has held more is not used again
	MOST_SEARCHED = 12,
};

const char log_markers[MARKER_COUNT];

struct log log_push(lua_State *L, struct journal *journal) {
	if (!journal_has(journal, PART_LOG)) {
		lua_createtable(L, FIRST_ENTRIES * ITEM_COUNT, 0);
		journal_set(L, PART_LOG);
	}
	return (struct log){journal, journal_push(L, PART_LOG)};
}

void log_append(lua_State *L, struct log log, int subject, int key) {
	struct journal *journal = log.journal;
	if (journal->log_end == INT_MAX) {
		luaL_error(L, "the transaction has too many changes");
	}
	const lua_Integer before = (lua_Integer)journal->log_end * ITEM_COUNT;
	lua_pushvalue(L, subject);
	lua_rawseti(L, log.array, before + ITEM_SUBJECT);
	lua_pushvalue(L, key);
	lua_rawseti(L, log.array, before + ITEM_KEY);
	lua_rawseti(L, log.array, before + ITEM_OLD);
	journal->is_log_large |= ++journal->log_end > KEPT_ENTRIES;
}

static bool item_is(lua_State *L, struct log log, int entry, enum item item, int value) {
	log_push_item(L, log, entry, item);
	const bool is_equal = lua_rawequal(L, -1, value);
	lua_pop(L, 1);
	return is_equal;
}

// The index maps a subject and then a key to an entry, counted from the transaction's first.
static int push_whole_index(lua_State *L, struct log log) {
	struct journal *journal = log.journal;
	luaL_checkstack(L, 8, NULL);
	if (!journal_has(journal, PART_INDEX)) {
		lua_newtable(L);
		journal_set(L, PART_INDEX);
	}
	const int index = journal_push(L, PART_INDEX);
	FOR_ENTRIES(L, log, entry, journal->log_start + journal->indexed, journal->log_end, subject, key, old) {
		if (!is_marker(L, key, IS_NEW)) {
			if (push_entry(L, index, subject) == LUA_TNIL) {
				lua_pushvalue(L, push_table(L));
				set_entry(L, index, subject);
			}
			lua_pushinteger(L, entry - journal->log_start);
			set_entry(L, lua_gettop(L) - 1, key);
		}
		journal->indexed++;
	}
	return index;
}

int log_find(lua_State *L, struct log log, int subject, int key) {
	const struct journal *journal = log.journal;
	if (journal->log_end - journal->log_start > MOST_SEARCHED) {
		const int index = push_whole_index(L, log);
		const bool is_found = push_entry(L, index, subject) != LUA_TNIL && push_entry(L, index + 1, key) != LUA_TNIL;
		const int entry = is_found ? journal->log_start + (int)lua_tointeger(L, -1) : -1;
		lua_settop(L, index - 1);
		return entry;
	}
	for (int entry = journal->log_start; entry < journal->log_end; entry++) {
		if (item_is(L, log, entry, ITEM_SUBJECT, subject) && item_is(L, log, entry, ITEM_KEY, key)) {
			return entry;
		}
	}
	return -1;
}

void log_drop_index(lua_State *L, struct journal *journal) {
	journal->indexed = 0;
	journal_clear(L, PART_INDEX);
}

void log_keep(lua_State *L, struct journal *journal) {
	journal->log_start = journal->log_end;
	log_drop_index(L, journal);
}

static void shorten(lua_State *L, struct log log, int end) {
	struct journal *journal = log.journal;
	if (end == 0 && journal->is_log_large) {
		journal->is_log_large = false;
		journal_clear(L, PART_LOG);
	} else {
		for (lua_Integer i = (lua_Integer)journal->log_end * ITEM_COUNT; i > (lua_Integer)end * ITEM_COUNT; i--) {
			lua_pushnil(L);
			lua_rawseti(L, log.array, i);
		}
	}
	journal->log_end = end;
}

void log_truncate(lua_State *L, struct log log, int first) {
	shorten(L, log, first);
	log_keep(L, log.journal);
}

void log_shift(lua_State *L, struct log log, int count) {
	struct journal *journal = log.journal;
	for (int entry = count; entry < journal->log_end; entry++) {
		for (enum item item = ITEM_SUBJECT; item <= ITEM_COUNT; item++) {
			log_push_item(L, log, entry, item);
			log_set_item(L, log, entry - count, item);
		}
	}
	journal->log_start -= count;
	shorten(L, log, journal->log_end - count);
}
