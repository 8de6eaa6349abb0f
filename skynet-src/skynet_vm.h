// Lua states whose compiled code is shared, for modules that host Lua as snlua does.
// A state belongs to one thread at a time; functions that others may call say so.
#ifndef SKYNET_VM_H
#define SKYNET_VM_H

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>

struct skynet_context;
struct skynet_vm;
struct skynet_vm_snapshot;
struct skynet_vm_key;

// Takes a snapshot of a state after `open` has run in it. `open` must call skynet_vm_openlibs. It may also add C
// functions, and tables whose keys are not objects. It runs more than once, in states that have no owner.
//
// Returns NULL if `open` fails or allocates too much; each state must then run `open` itself. The snapshot is never
// freed. Any thread.
const struct skynet_vm_snapshot *skynet_vm_snapshot(lua_CFunction open);

// A copy of the snapshot or, without one, a state without libraries. NULL when out of memory. Memory warnings are
// logged in the name of `owner`, which may be NULL. The state's extra space is the caller's.
struct skynet_vm *skynet_vm_new(struct skynet_context *owner, const struct skynet_vm_snapshot *snapshot);

// Closes the state, running its finalizers.
void skynet_vm_delete(struct skynet_vm *vm);

// For use in a finalizer. If skynet_vm_delete is closing the state, arranges for `run` to be called after the last
// finalizer, and returns true.
bool skynet_vm_after_close(lua_State *L, void (*run)(void *argument), void *argument);

lua_State *skynet_vm_state(const struct skynet_vm *vm);

// Opens the standard libraries, with `loadfile`, `dofile` and `require` going through the code cache, and makes
// `skynet.codecache` available. Call it before setting any global. Raises when out of memory.
void skynet_vm_openlibs(lua_State *L);

// Collects the garbage of start-up and sets the collector to its normal pace. Before this call the collector ignores
// the first few megabytes, because nearly all that start-up allocates stays alive. Call it once, after the service's
// main chunk has run. It also frees room that lua_checkstack reserved on an empty stack. Never raises.
void skynet_vm_finish_startup(lua_State *L);

// Gives a coroutine that runs nothing, and has an empty stack, the size of a new one. Never raises.
void skynet_vm_shrink_stack(lua_State *L);

// Lets other states use the free space in this one's heap. For a state that may now be idle for long. Never raises.
void skynet_vm_shrink_heap(struct skynet_vm *vm);

// Like lua_pushstring, for a text that many states keep permanently. They share one copy, which is never freed.
void skynet_vm_push_constant(lua_State *L, const char *text);

// As luaL_loadfilex, through the code cache. Never raises.
int skynet_vm_loadfile(lua_State *L, const char *path, const char *mode);

// A short field name for the functions below, good for the life of the state. It may be NULL. Raises when memory is
// short.
const struct skynet_vm_key *skynet_vm_key(lua_State *L, const char *name);

// Reads a field without metamethods or the Lua stack. `table` is from lua_topointer. NULL or 0 does not prove that the
// field is absent: the caller must then use Lua's API.
lua_CFunction skynet_vm_peek_function(const void *table, const struct skynet_vm_key *key);
lua_Integer skynet_vm_peek_integer(const void *table, const struct skynet_vm_key *key);

// Pushes such a field, if it is a function. False does not prove that it is none.
bool skynet_vm_push_function(lua_State *L, const void *table, const struct skynet_vm_key *key);

// Both read a value of `table` without metamethods, and give its address if it is a table. The first then pushes it.
// The second finds its key at a positive `index` of the stack, and puts the value there. Else they give NULL.
const void *skynet_vm_push_table_at(lua_State *L, const void *table, lua_Integer key);
const void *skynet_vm_replace_by_table(lua_State *L, const void *table, int index);

// Pushes a key that is not NULL, or a table or a coroutine by its address from lua_topointer. The caller keeps it alive
// by other means. It saves the cache misses of a look-up in the registry.
void skynet_vm_push_object(lua_State *L, const void *object);

// Bytes that the state holds. Any thread.
size_t skynet_vm_used(const struct skynet_vm *vm);

// Makes allocations past `bytes` fail, as Lua memory errors. 0 lifts the limit.
void skynet_vm_limit(struct skynet_vm *vm, size_t bytes);

#endif
