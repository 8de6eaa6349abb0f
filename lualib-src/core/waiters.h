// Who waits for whom, for libraries that follow a chain of calls from one service to the next.
#ifndef CORE_WAITERS_H
#define CORE_WAITERS_H

#include <lua.h>

// (session) -> the coroutine or event that waits for that reply, or nothing. If it is a coroutine whose own request is
// still unanswered, that request's source and session follow.
int l_find_waiter(lua_State *L);

// (coroutine, or function from skynet.response) -> the source and session of its request, if that is still unanswered
int l_request_of(lua_State *L);

// (value) -> whether it is shared data, which cannot hold a coroutine or anything else of this service
int l_is_shared(lua_State *L);

// (address) -> whether it is a Lua service of this node, and so answers debug commands
int l_is_lua_service(lua_State *L);

#endif
