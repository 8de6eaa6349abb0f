// Walks over trees of tables.
#ifndef STATE_TREE_H
#define STATE_TREE_H

#include "pack/format.h"

#include <lauxlib.h>
#include <stdint.h>

// A field's own table has depth 1.
enum { TREE_DEPTH_MAX = PACK_DEPTH_MAX };

// The stack that one level of a walk needs.
enum { TREE_LEVEL_SLOTS = 8 };

// The stack grows only as the walk goes deeper, because an idle agent's coroutine keeps its stack.
static inline void tree_descend(lua_State *L) {
	luaL_checkstack(L, TREE_LEVEL_SLOTS, NULL);
}

// The others take any value that check.c has accepted.

// Pushes a deep copy, which has the same metatables and no shared table.
void tree_push_copy(lua_State *L, int index);

// Gives the label to every table of the value.
void tree_label(lua_State *L, int index, uint32_t label);

// Labels the field that has this key in the root.
void tree_label_field(lua_State *L, int root, int key);

// Makes `table` equal to `source`, which it takes apart. Where both have a table at one path, the table stays. Its
// other tables get LABEL_DROPPED.
void tree_merge(lua_State *L, int table, int source);

#endif
