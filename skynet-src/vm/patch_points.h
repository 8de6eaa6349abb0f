// The macros that Lua expands at the patch points which 3rd/patches/ adds. This header is compiled into every file of
// Lua, so it has only the quick tests for the rare cases. Each function that handles such a case has its file's name as
// a prefix.
#ifndef VM_PATCH_POINTS_H
#define VM_PATCH_POINTS_H

#include "vm/state.h"

#include <lobject.h>
#include <stdbool.h>

// Bits that Lua leaves free.
enum {
	SHARED_AGE = 7,     // in an object's `marked`: an age that the collector never gives
	TWIN_MARK = 1 << 7, // in the `marked` of a string or a table: see twins.c
	GUARD_FLAG = 1 << 6 // in a table's `flags`
};

// Shared objects

struct global_State;

unsigned intern_seed(void);
TString *intern_find_for(struct global_State *g, const char *text, size_t length, unsigned hash);
bool intern_is_only_copy(const struct global_State *g, const TString *immortal);
TString *intern_recall_name(const struct global_State *g, const char *name);
TString *intern_remember_name(const char *name, TString *string);
void holds_after_marking(lua_State *L);
void holds_close(lua_State *L);

#define luai_isshared(object) (((object)->marked & SHARED_AGE) == SHARED_AGE)
// Every state hashes alike, so a shared string's hash is good in all of them.
#define luai_makeseed(L) intern_seed()
// The state needs a short string with this text. Gives a shared one, or NULL.
#define luai_findshared intern_find_for
// True if the state cannot own a string with the same text, so that Lua need not search for one.
#define luai_isonlycopy intern_is_only_copy
// A cache in front of the state's own cache of the C strings that the API is given. A miss gives NULL.
#define luai_recallname intern_recall_name
// Lets that cache remember the Lua string that was made from a C string. Gives the Lua string.
#define luai_remembername intern_remember_name
// The length of a shared table whose array ends in an empty slot. Lua would search for it, and store a hint.
#define luai_sharedlength(table) ((lua_Unsigned)(table)->array[(table)->alimit - 1].value_.i)
// A collection has marked all that is alive, and has freed nothing yet.
#define luai_marked holds_after_marking
// The state's finalizers have run, and its objects are freed.
#undef luai_userstateclose
#define luai_userstateclose holds_close

// Twin strings

bool twins_match(const TString *a, const TString *b);
const TValue *twins_find(const Table *table, const TString *key, const TValue *absent);
const TValue *twins_find_position(const Table *table, const TString *key, const TValue *absent);
bool twins_is_binary(const char *text, size_t length);
TString *twins_new_loose(lua_State *L, const char *text, size_t length);

#define has_twin_mark(a, b) luai_unlikely(((a)->marked | (b)->marked) & TWIN_MARK)
// Whether two short strings at different addresses are equal.
#define luai_aretwins(a, b) (has_twin_mark(a, b) && twins_match(a, b))
// The table has no key at the address of the short string `key`. Gives the value under its twin, or `absent`.
#define luai_findtwin(table, key, absent) (has_twin_mark(table, key) ? twins_find(table, key, absent) : (absent))
// The same for `next`, which also continues from a key that has been removed.
#define luai_findposition(table, key, absent)                                                                          \
	(has_twin_mark(table, key) ? twins_find_position(table, key, absent) : (absent))
// The collector is about to mark an empty node's key as dead, and may then free the key. The key's hash is saved in the
// node's unused value, where luai_findposition looks for it.
#define luai_keydies(node) (keyisshrstr(node) ? (void)(gval(node)->value_.i = keystrval(node)->hash) : (void)0)
// The table has a new key.
#define luai_newkey(table, key)                                                                                        \
	(ttisshrstring(key) ? (void)((table)->marked |= tsvalue(key)->marked & TWIN_MARK) : (void)0)
// With its patch point, luaH_getshortstr is so long that the compiler inlines it only when asked.
#define luai_inline inline
// A new short string that is binary data becomes a *loose* string: one that is not in the string table.
#define luai_isbinary twins_is_binary
#define luai_newloose twins_new_loose
#define luai_isloose(string) ((string)->u.hnext == (string))

// Guarded tables

void guard_before_write(lua_State *L, Table *table, const TValue *key);
bool guard_assign(lua_State *L, Table *table, const TValue *key, const TValue *value);

#define luai_isguarded(table) luai_unlikely((table)->flags &GUARD_FLAG)
// Takes over an assignment to a guarded table. Does nothing, and gives false, if the assignment is for `__newindex`.
#define luai_guardedset guard_assign
// Comes before a raw write or, with a NULL key, a change of metatable. The new value is on top of the stack.
#define luai_beforewrite(L, table, key) (luai_isguarded(table) ? guard_before_write(L, table, key) : (void)0)
#define luai_beforewritei(L, table, index) luai_beforewrite(L, table, (&(TValue){{.i = (index)}, LUA_VNUMINT}))

// Borrowed hash parts

enum { BORROWED_NODES = 1024 };
extern Node borrowed_nodes[BORROWED_NODES];

// The table does not own its hash part. Such a table is always guarded.
#define luai_isborrowed(table)                                                                                         \
	luai_unlikely((uintptr_t)(table)->node - (uintptr_t)borrowed_nodes < sizeof borrowed_nodes)

// Speed

unsigned tuning_hash_size(const Table *table, unsigned key_count);
int tuning_format_integer(char *buffer, lua_Integer value);

#define luai_hashsize tuning_hash_size
#define luai_formatinteger(buffer, size, value) tuning_format_integer(buffer, value)

// New tables

bool new_tables_presize(lua_State *L, Table *table, unsigned array_size, unsigned key_count);
bool new_tables_add_field(Table *table, TString *key, const TValue *value);

// Each takes over a step, or does nothing and gives false. The first sizes a new table. The second assigns to a short
// string that is no key of the table, and never raises.
#define luai_presize new_tables_presize
#define luai_addfield new_tables_add_field

// Memory

// Calls the state's allocator. A userdata must be aligned as by malloc.
#define luai_reallocate(g, block, old_size, new_size)                                                                  \
	(luai_likely((g)->frealloc == vm_allocate && ((block) != NULL || (old_size) != LUA_TUSERDATA))                     \
	     ? vm_allocate_inline((g)->ud, block, old_size, new_size)                                                      \
	     : (g)->frealloc((g)->ud, block, old_size, new_size))
// What lua_getallocf gives.
#define luai_publicallocator(allocator) ((allocator) == vm_allocate ? vm_allocate_for_modules : (allocator))

struct global_State;
void pacing_after_sweep(lua_State *L);
l_mem pacing_young_bytes(const struct global_State *g, l_mem usual);
lu_mem pacing_extra_bytes(const struct global_State *g);
bool pacing_skips_minors(const struct global_State *g);
bool pacing_still_skips_minors(const struct global_State *g);

// A collection has freed all that was dead.
#define luai_swept pacing_after_sweep
// How much the heap may grow until the next minor collection.
#define luai_youngbytes pacing_young_bytes
// How much of that growth does not count towards a major collection.
#define luai_extrabytes pacing_extra_bytes
// A major collection has freed much. Whether to go on with major ones, as Lua does after one that has freed little.
#define luai_skipminors pacing_skips_minors
// In such a series, whether to go on although Lua would now return to minor collections.
#define luai_stillskipminors pacing_still_skips_minors

// Errors

// Lua raises errors and yields with _longjmp, which GCC's ThreadSanitizer does not intercept. Its own copy of the call
// stack would keep every frame that a jump skips, until it overflows.
#ifdef __SANITIZE_THREAD__
#define LUAI_THROW(L, jump) longjmp((jump)->b, 1)
#define LUAI_TRY(L, jump, body)                                                                                        \
	if (setjmp((jump)->b) == 0) {                                                                                      \
		body                                                                                                           \
	}
#define luai_jmpbuf jmp_buf
#endif

#endif
