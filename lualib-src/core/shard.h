// Which shard an agent's id belongs to. See shard.c.
#ifndef CORE_SHARD_H
#define CORE_SHARD_H

#include "base/reader.h"

#include <lua.h>

enum { SHARD_COUNT = 1024 };

// Takes a packed string of up to 65,535 bytes. After a failure, `values` is of no further use.
bool take_packed_string(struct reader *values, struct reader *text);
bool take_packed_integer(struct reader *values, int64_t *integer);

// Takes a packed id, and returns its shard, from 1. Returns 0 for nil, and -1 for any other value, as a failure.
int take_shard(struct reader *values);

// (id) -> shard
int l_shard_of(lua_State *L);

#endif
