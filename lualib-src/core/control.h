// Forking, sleeping, waking, killing and listing tasks.
#ifndef CORE_CONTROL_H
#define CORE_CONTROL_H

#include <lua.h>

// The functions that Lua calls. lualib/skynet/internal/native.d.lua describes them.
int l_fork(lua_State *L);
int l_sleep(lua_State *L);
int l_yield(lua_State *L);
int l_wait(lua_State *L);
int l_wakeup(lua_State *L);
int l_is_in_wait(lua_State *L);
int l_find_sleeper(lua_State *L);
int l_fail_wait(lua_State *L);
int l_kill(lua_State *L);
int l_exit(lua_State *L);
int l_mark_failed(lua_State *L);
int l_count_requests(lua_State *L);
int l_count_waiting(lua_State *L);
int l_list_waiting(lua_State *L);
int l_thread_of(lua_State *L);
int l_running(lua_State *L);
int l_tidy(lua_State *L);

#endif
