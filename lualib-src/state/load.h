// Filling the state: with defaults, and with stored fields.
#ifndef STATE_LOAD_H
#define STATE_LOAD_H

#include "journal.h"

// Raises if the defaults cannot be stored.
void load_check_defaults(lua_State *L, int defaults);

// Makes the service's journal, and pushes its root: a copy of `defaults`.
void load_defaults(lua_State *L, int defaults);

// Gives a live state the defaults of the keys that are new to it. That is no part of an open transaction, so a rollback
// leaves them. They are stored with the next change.
void load_more_defaults(lua_State *L, int defaults);

// Shows such defaults in the state, read-only, and pushes a table of those that it has put there. They must be taken
// back before anything else uses the journal.
void load_lend_defaults(lua_State *L, int defaults);
void load_take_back_defaults(lua_State *L, int lent);

// Puts the fields, a map of packed keys to packed values, in place of the defaults. If they are damaged, it raises
// before it changes anything.
void load_fields(lua_State *L, int fields);

// Puts back each default that the load took out, unless its key has been written since. Only in a transaction is
// this a change.
void load_spare_defaults(lua_State *L, struct journal *journal);

#endif
