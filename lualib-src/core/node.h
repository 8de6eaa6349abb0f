// What a service asks of its node.
#ifndef CORE_NODE_H
#define CORE_NODE_H

#include <lua.h>

// The functions that Lua calls. lualib/skynet/internal/native.d.lua describes them.
int l_command(lua_State *L);
int l_intcommand(lua_State *L);
int l_addresscommand(lua_State *L);
int l_self(lua_State *L);
int l_is_alive(lua_State *L);
int l_localname(lua_State *L);
int l_globalname(lua_State *L);
int l_queryglobal(lua_State *L);
int l_address(lua_State *L);
int l_harbor(lua_State *L);
int l_genid(lua_State *L);
int l_getenv(lua_State *L);
int l_read_text(lua_State *L);
int l_setenv(lua_State *L);
int l_stat(lua_State *L);
int l_mqlen(lua_State *L);
int l_endless(lua_State *L);
int l_now(lua_State *L);
int l_hpc(lua_State *L);
int l_seconds(lua_State *L);
int l_time(lua_State *L);
int l_starttime(lua_State *L);
int l_shutdown(lua_State *L);
int l_memlimit(lua_State *L);

// ([extend]) -> seconds left, and whether the deadline was moved. See skynet_extend_shutdown.
int l_shutdown_time_left(lua_State *L);

#endif
