// Yielding by returning. Lua's own files include this header, for the patch points.
#ifndef VM_YIELD_H
#define VM_YIELD_H

#include <lua.h>

// As lua_yieldk, in a coroutine that can yield and outside a debug hook. But it returns, and the calling lua_CFunction
// or continuation must return its result to Lua at once.
int skynet_vm_yield(lua_State *L, int values, lua_KFunction resumed);

// For the last step of a coroutine's body: calls a function, drops its results, and then calls `after`. The body must
// return the result at once. Unlike lua_callk, it lets a yield return through it.
int skynet_vm_call_last(lua_State *L, int arguments, lua_KFunction after);

// The patch points

enum { STATUS_YIELDING = LUA_ERRERR + 2 }; // a coroutine's `status`, where Lua leaves it free

// Whether a yield is on its way back to lua_resume. Each of Lua's functions on that way returns at once.
#define luai_isyielding(L) luai_unlikely((L)->status == STATUS_YIELDING)

#endif
