// Guarded tables: tables whose every write is seen first, whether it comes from the interpreter or from the C API.
// Only the thread that runs the state may call these. A `table` is what lua_topointer gives.
#ifndef VM_GUARD_H
#define VM_GUARD_H

#include <lua.h>
#include <stdint.h>

// Each table has a label, which takes no memory.
enum {
	SKYNET_LABEL_NONE,   // an ordinary table
	SKYNET_LABEL_SEALED, // every write raises. Shared tables are sealed; another table's `__sealed` may raise first
	SKYNET_LABEL_WATCHED // this label, and each higher one, sends every write to the watcher first
};

uint32_t skynet_guard_label(const void *table);

// Does nothing to a sealed table.
void skynet_guard_set_label(const void *table, uint32_t label);

// The watcher is called with (table, key, value) before a write, and with (table, metatable) before a change of
// metatable. It raises to refuse. Set it before any table is watched. The process has one watcher.
void skynet_guard_set_watcher(lua_CFunction function);

// As lua_rawset, for a table that is not sealed. The watcher is not called. `index` must be a place on the stack.
void skynet_guard_rawset(lua_State *L, int index);

#endif
