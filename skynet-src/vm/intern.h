// Immortal strings: shared strings that are never freed, and that Lua's string interning can find. Any thread.
//
// A state creates a short string only if the text is neither here nor in its own string table. If both have it, the
// state's own string wins, so a string can be added here at any time.
#ifndef VM_INTERN_H
#define VM_INTERN_H

#include "vm/internals.h"

// The immortal string with this text and hash, or NULL.
TString *intern_find(const char *text, size_t length, unsigned hash);

// The immortal string, short or long, with this text. NULL when out of memory.
TString *intern_immortal(const char *text, size_t length);

// The immortal short strings form a list through `u.hnext`, newest first. Gives its head, and at least its length.
const TString *intern_newest(size_t *count);

// Makes an immortal copy of each short string that the state owns, so that later states need not create it. Does
// nothing if the state owns more than `limit`. False when out of memory.
bool intern_share_all(lua_State *L, int limit);

// Shares every short string that a new state makes while it runs `open`. False when out of memory.
bool intern_share_opened(lua_CFunction open);

#endif
