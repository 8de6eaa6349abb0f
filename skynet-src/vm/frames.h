// What a profiler needs of a coroutine, and Lua's API does not give. None of it allocates or uses the Lua stack.
#ifndef VM_FRAMES_H
#define VM_FRAMES_H

#include <lua.h>

// The C function of a frame from lua_getstack, or NULL if it has a Lua function.
lua_CFunction skynet_vm_frame_function(const lua_Debug *frame);

// The instructions that are left until the count hook runs. lua_sethook resets them.
int skynet_vm_hook_countdown(const lua_State *L);
void skynet_vm_set_hook_countdown(lua_State *L, int instructions);

#endif
