// Lets another thread have a function called where a state's Lua code is now, without a signal. Lua's own files include
// this header, for the patch points.
#ifndef VM_SAFE_POINTS_H
#define VM_SAFE_POINTS_H

#include <lua.h>

// Runs on the state's own thread. `level` is that of the frame which has been running. It must not use the Lua stack.
typedef void (*safe_point_handler)(lua_State *L, int level);

// Has `handler` called at the next safe point of the coroutine in `*active`, if there is one. All callers must give the
// same handler. Any thread, while the state of `main_thread` exists.
void skynet_vm_request_safe_point(lua_State *main_thread, lua_State *_Atomic *active, safe_point_handler handler);

// The patch points

enum { SAFE_POINT_BIT = 1 << 7 }; // in a coroutine's `hookmask`, where Lua leaves it free

void safe_points_reach(lua_State *L, int level);
void safe_points_before_free(lua_State *L);

// A call, a return or a jump.
#define luai_safepoint(L, level) ((L)->hookmask & SAFE_POINT_BIT ? safe_points_reach(L, level) : (void)0)
// A coroutine is about to be freed.
#undef luai_userstatefree
#define luai_userstatefree(L, coroutine) safe_points_before_free(L)

#endif
