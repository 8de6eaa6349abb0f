// Answering requests.
#ifndef CORE_ANSWER_H
#define CORE_ANSWER_H

#include <lua.h>

// If the value is a function from skynet.response whose caller still waits, pushes the request's source and session.
// Returns how many values it has pushed.
int push_kept_request(lua_State *L, int index);

// The functions that Lua calls. lualib/skynet/internal/native.d.lua describes them.
int l_ret(lua_State *L);
int l_retpack(lua_State *L);
int l_reply_if_awaited(lua_State *L);
int l_response(lua_State *L);
int l_answer(lua_State *L);
int l_take_request(lua_State *L);
int l_fail(lua_State *L);
int l_hold_replies(lua_State *L);
int l_ignoreret(lua_State *L);
int l_context(lua_State *L);

#endif
