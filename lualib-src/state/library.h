// What C code shares with the journal's Lua module.
#ifndef STATE_LIBRARY_H
#define STATE_LIBRARY_H

#include "journal.h"

// The service's journal. Raises unless a transaction may begin.
struct journal *journal_check_closed(lua_State *L);

// As lua_pcall, with the service's memory limit lifted.
int pcall_without_limit(lua_State *L, int arguments, int results);

// journal.rollback and journal.undo. They leave the stack as it was.
int journal_rollback(lua_State *L);
int journal_undo(lua_State *L);

#endif
