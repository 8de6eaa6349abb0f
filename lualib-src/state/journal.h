// The journal makes a tree of plain tables transactional. It is the state of a durable agent; a service has one.
//
// Every table of the state is guarded (vm/guard.h), so the journal sees each write before it happens. It refuses the
// write, or records the value that the key had when the transaction began. Those records are all that a rollback needs.
//
// A field is a key of the root, with its value. Fields are stored apart, so a commit must know which ones changed.
// The invariant: between transactions, each table of the state is at exactly one path, and its label is the number of
// its field. A commit therefore looks only at the fields whose tables have records. If it finds a table there whose
// label names an unchanged field, that table is at two paths.
//
// A file uses only packed_commit.h, and files that are listed above it:
//   journal    this record, and the numbers of fields
//   log        the records of writes
//   path       key paths for messages
//   tree       copying and labelling trees of tables
//   check      what can be stored
//   changes    recording writes, and taking them back
//   commit     commit and undo
//   load       defaults and stored fields
//   library    the Lua module
//
// Unless a comment says otherwise, a function may raise, and a stack index that it takes must be positive.
#ifndef STATE_JOURNAL_H
#define STATE_JOURNAL_H

#include "core/dispatcher.h"
#include "vm/guard.h"

#include <lauxlib.h>
#include <stdbool.h>

enum {
	LABEL_NEW = SKYNET_LABEL_WATCHED, // the open transaction has put the table into the state
	LABEL_DROPPED,                    // a variable may hold it as a part of the state, but no write would be stored
	LABEL_ROOT,
	LABEL_FIRST_FIELD,
	LABEL_SEEN = 1 << 30, // a bit that check.c adds to a field's label while a commit runs
};

// The Lua values of a journal. Each is a table or nil. An idle agent has only the first five.
enum part {
	PART_ROOT = 1,
	PART_NUMBERS,   // key -> number, for each field that is a table
	PART_KEYS,      // the reverse
	PART_DEFAULTED, // the set of keys that have a default
	PART_LOG,       // nil, or the log: see log.h
	PART_UNWRITTEN, // nil, or the set of keys whose default is in place but has never been stored
	PART_SPARE,     // nil, or key -> the default that a load has taken out
	PART_INDEX,     // nil, or the index of a long transaction's entries in the log
	PART_COUNT = PART_INDEX
};

struct journal {
	const struct task *writer; // the task that began the transaction
	int commits;               // those that can still be undone
	int log_start, log_end;    // the open transaction's entries. Between transactions they are equal
	int indexed;               // how many of those are in PART_INDEX
	bool is_open;
	bool is_undoing;               // an undo has run out of memory, and must be done again
	bool is_fresh;                 // nothing has been loaded or committed
	bool is_log_large;             // its array has grown
	bool has_new_labels;           // a field has been given a number since the last transaction ended
	const void *parts[PART_COUNT]; // the address of each part, or NULL
};

// Pushes an empty journal. `journal_install` pops it, and makes it the service's.
struct journal *journal_push_new(lua_State *L);
void journal_install(lua_State *L);

// NULL if the service has none.
static inline struct journal *journal_find(lua_State *L) {
	return dispatcher_of(L)->watcher_state;
}

static inline bool journal_has(const struct journal *journal, enum part part) {
	return journal->parts[part - 1] != NULL;
}

static inline bool journal_has_changes(const struct journal *journal) {
	return journal->log_end > journal->log_start;
}

// Pushes a part, and returns its index.
static inline int journal_push(lua_State *L, enum part part) {
	const struct journal *journal = journal_find(L);
	if (journal_has(journal, part)) {
		skynet_vm_push_object(L, journal->parts[part - 1]);
	} else {
		lua_pushnil(L);
	}
	return lua_gettop(L);
}

// These pop a value into a part: of the journal at a stack index, or of the service's. They never raise.
void journal_set_at(lua_State *L, int index, enum part part);
void journal_set(lua_State *L, enum part part);

static inline void journal_clear(lua_State *L, enum part part) {
	if (journal_has(journal_find(L), part)) {
		lua_pushnil(L);
		journal_set(L, part);
	}
}

// The label for the tables of a field. It stays the same until `journal_tidy_label` finds that the field is no table.
uint32_t journal_field_label(lua_State *L, int key);
void journal_tidy_label(lua_State *L, int key);

// Pushes the key of the field that has this label.
void journal_push_field_key(lua_State *L, uint32_t label);

// Any value that is not a table counts as sealed.
static inline uint32_t label_at(lua_State *L, int index) {
	return lua_istable(L, index) ? skynet_guard_label(lua_topointer(L, index)) : SKYNET_LABEL_SEALED;
}

static inline void set_label_at(lua_State *L, int index, uint32_t label) {
	skynet_guard_set_label(lua_topointer(L, index), label);
}

// Pushes table[key], and returns its type.
static inline int push_entry(lua_State *L, int table, int key) {
	lua_pushvalue(L, key);
	return lua_rawget(L, table);
}

static inline bool has_entry(lua_State *L, int table, int key) {
	const bool is_present = push_entry(L, table, key) != LUA_TNIL;
	lua_pop(L, 1);
	return is_present;
}

static inline bool is_empty(lua_State *L, int table) {
	lua_pushnil(L);
	const bool has_first = lua_next(L, table);
	lua_pop(L, has_first ? 2 : 0);
	return !has_first;
}

// Pops a value into table[key]. The journal does not see this write.
static inline void set_entry(lua_State *L, int table, int key) {
	lua_pushvalue(L, key);
	lua_insert(L, -2);
	skynet_guard_rawset(L, table);
}

// Returns the new table's index.
static inline int push_table(lua_State *L) {
	lua_newtable(L);
	return lua_gettop(L);
}

// A loop over a table. It declares the indices `key` and `value`, and drops what the body leaves above them.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define FOR_EACH(L, table, key, value)                                                                                 \
	for (const int key = (lua_pushnil(L), lua_gettop(L)), value __attribute__((unused)) = key + 1; lua_next(L, table); \
	     lua_settop(L, key))
// NOLINTEND(bugprone-macro-parentheses)

#endif
