// The journal's log: what a rollback or an undo must put back. It is one Lua array, which is used again and again, so
// a transaction makes no garbage.
//
// An entry has three items: a subject, a key and an old value. The entries of the commits that are not yet forgotten
// come first, and those of the open transaction last. A transaction has at most one entry for a subject and a key, so
// a key that is written many times costs one entry. A short transaction is searched, and a long one gets an index.
//
//   subject      key            old value
//   a table      one of its     what it was, or WAS_NIL
//   a table      METATABLE      what it was, or WAS_NIL
//   a table      IS_NEW         whether it was dropped       it has entered the state
//   a table      CONTENTS       a copy of all that it has    it has left the state
//   FIELD        a field's key  -                            the commit writes this field
//   END          their number   PART_UNWRITTEN, or false     ends the entries of a commit
//   VOID         -              -                            made by a commit that failed
#ifndef STATE_LOG_H
#define STATE_LOG_H

#include "journal.h"

// Light userdata. No program can have these addresses.
enum marker { WAS_NIL, METATABLE, IS_NEW, CONTENTS, FIELD, END, VOID, MARKER_COUNT };
extern const char log_markers[MARKER_COUNT];

enum item { ITEM_SUBJECT = 1, ITEM_KEY, ITEM_OLD, ITEM_COUNT = ITEM_OLD };

static inline int push_marker(lua_State *L, enum marker marker) {
	lua_pushlightuserdata(L, (void *)&log_markers[marker]);
	return lua_gettop(L);
}

static inline bool is_marker(lua_State *L, int index, enum marker marker) {
	return lua_touserdata(L, index) == &log_markers[marker];
}

static inline bool is_any_marker(lua_State *L, int index) {
	return (uintptr_t)lua_touserdata(L, index) - (uintptr_t)log_markers < MARKER_COUNT;
}

// The log as a C function sees it. Entries are numbered from 0.
struct log {
	struct journal *journal;
	int array; // on the stack
};

// Pushes the array. It raises only if the log is empty.
struct log log_push(lua_State *L, struct journal *journal);

// Returns the item's type. Never raises.
static inline int log_push_item(lua_State *L, struct log log, int entry, enum item item) {
	return lua_rawgeti(L, log.array, (lua_Integer)entry * ITEM_COUNT + item);
}

// Pushes the three items, and returns the index of the first. Never raises.
static inline int log_push_entry(lua_State *L, struct log log, int entry) {
	log_push_item(L, log, entry, ITEM_SUBJECT);
	log_push_item(L, log, entry, ITEM_KEY);
	log_push_item(L, log, entry, ITEM_OLD);
	return lua_gettop(L) - 2;
}

// Pops a value into an item that is in use. Never raises.
static inline void log_set_item(lua_State *L, struct log log, int entry, enum item item) {
	lua_rawseti(L, log.array, (lua_Integer)entry * ITEM_COUNT + item);
}

// Pops an old value, and adds an entry with it.
void log_append(lua_State *L, struct log log, int subject, int key);

// The open transaction's entry for a subject and a key, or -1. It is not for IS_NEW.
int log_find(lua_State *L, struct log log, int subject, int key);

// None of these raises.

// Call it after changing the subject of an entry.
void log_drop_index(lua_State *L, struct journal *journal);

// The open transaction's entries become those of a commit.
void log_keep(lua_State *L, struct journal *journal);

// Removes the entries from `first` on. There is no open transaction afterwards.
void log_truncate(lua_State *L, struct log log, int first);

// Removes the first `count` entries, which are of commits.
void log_shift(lua_State *L, struct log log, int count);

// A loop over the entries from `first` to before `end`. It declares the indices `subject`, `key` and `old`, and drops
// what the body leaves above them. The body must not break out.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define FOR_ENTRIES(L, log, entry, first, end, subject, key, old)                                                      \
	for (int entry = (first), subject = lua_gettop(L) + 1, key __attribute__((unused)) = subject + 1,                  \
	         old __attribute__((unused)) = subject + 2;                                                                \
	     entry < (end) && log_push_entry(L, log, entry); lua_settop(L, subject - 1), entry++)
// NOLINTEND(bugprone-macro-parentheses)

#endif
