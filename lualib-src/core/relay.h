// The fast path of a service that passes calls on by shard. See relay.c.
#ifndef CORE_RELAY_H
#define CORE_RELAY_H

#include "core/dispatcher.h"

// (fallback, routers, operations, reserved answer) -> a function for core.callback alone, and the function `take`
//
// `routers[name].open[shard]` is a route, with the fields `address` and `prefix`. `routers[name].name` is that name.
// `operations` maps each operation's name to itself.
//
// take() removes the oldest call that has no answer yet. It returns nothing if there is none, or else: the session that
// its answer will have, when it came in seconds, its source and session, its four head values, and its body.
int l_new_relay(lua_State *L);

// The shortcut of the function at `index`, or NULL if that is no relay.
struct shortcut *relay_shortcut(lua_State *L, int index);

#endif
