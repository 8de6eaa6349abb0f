// Recording a transaction's writes in the log, and taking them back.
#ifndef STATE_CHANGES_H
#define STATE_CHANGES_H

#include "log.h"

// Begins a transaction of the running task.
void changes_open(lua_State *L, struct journal *journal);

// The watcher of the state's tables.
int changes_watch(lua_State *L);

// Whether an entry is about a table's key, and the table now has another value there.
bool changes_differ(lua_State *L, int subject, int key, int old);

// Records all that a table has now, and its metatable.
void changes_record_contents(lua_State *L, struct log log, int table);

// Takes back the entries from `first` on, the newest first. If that raises, it can be done again.
void changes_restore(lua_State *L, struct log log, int first);

// Ends the transaction. It frees each new table that a commit has not labelled. Never raises.
void changes_close(lua_State *L, struct journal *journal, bool keeps_entries);

// Restores and closes.
void changes_roll_back(lua_State *L, struct journal *journal);

#endif
