// Which shard an agent's id belongs to. See shard.c.
#ifndef CORE_SHARD_H
#define CORE_SHARD_H

#include <lua.h>

enum { SHARD_COUNT = 1024 };

// The shard, from 1, of the integer or string at `index`; 0 for any other value.
int shard_at(lua_State *L, int index);

// (id) -> shard
int l_shard_of(lua_State *L);

#endif
