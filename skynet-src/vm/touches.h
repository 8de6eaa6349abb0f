// Tells a footprint's recording which memory Lua code touches. Lua's own files include this header, for the patch
// points.
#ifndef VM_TOUCHES_H
#define VM_TOUCHES_H

#include <lua.h>
#include <stdint.h>

// For a thread that is recording. Notes the coroutine and its state, and from now on what its instructions touch.
void skynet_vm_note_touches(lua_State *L);

// As skynet_footprint_note, for a table's address from lua_topointer. A small table's contents are noted too.
void skynet_vm_note_table(const void *table);

// The same for the first items of a table.
void skynet_vm_note_items(const void *table, size_t count);

// The same for one field of a table, whose key is a string. `key` is its address, and may be NULL.
void skynet_vm_note_field(const void *table, const void *key);

// The patch points

enum { TOUCHES_BIT = 1 << 6 }; // in a coroutine's `hookmask`, where Lua leaves it free

int touches_before(lua_State *L, uint32_t instruction);

// The coroutine has no line hook or count hook. True if it should still stop before each instruction.
#define luai_keepstracing(L, instruction) ((L)->hookmask & TOUCHES_BIT && touches_before(L, instruction))
// What lua_gethookmask gives.
#define luai_hookmask(L) ((L)->hookmask & ~TOUCHES_BIT)

#endif
