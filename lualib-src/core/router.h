// The fast path of a service that routes messages by id. See router.c.
#ifndef CORE_ROUTER_H
#define CORE_ROUTER_H

#include "core/dispatcher.h"

// (fallback, routes, counter, figure or nil, message type, two packed operations) -> a function for core.callback alone
//
// `routes` maps an id to { address, time of its last message in seconds }. `counter` is { messages passed on, time
// after which none may pass or nil }, and the figure is kept equal to that count. Bodies are sent as the given message
// type.
int l_new_router(lua_State *L);

// The shortcut of the function at `index`, or NULL if that is no router.
struct shortcut *router_shortcut(lua_State *L, int index);

#endif
