// Tables that borrow their hash part until their first write. patch_points.h has the test for such a table.
#ifndef VM_BORROWED_H
#define VM_BORROWED_H

#include "vm/internals.h"

// Makes each table of the state borrow its hash part, if that holds only values which are the same in every state.
// The lent memory is never freed.
void borrowed_lend_all(lua_State *L);

// Gives a table that borrows its hash part a copy of its own. Raises when out of memory.
void borrowed_copy(lua_State *L, Table *table);

#endif
