// Packed commits, to and from Lua's tables and messages. A stack index must be positive, and each function may raise.
#ifndef DURABLE_COMMITS_H
#define DURABLE_COMMITS_H

#include "state/packed_commit.h"

#include <lua.h>

// These read table[name].
int64_t commits_get_integer(lua_State *L, int table, const char *name);
struct agent_version commits_get_version(lua_State *L, int table, const char *name);

struct agent_version commits_check_version(lua_State *L, int index);

// Pushes the bytes of table.fields, which may be nil, and returns them.
struct reader commits_push_fields(lua_State *L, int table);

// Pushes the bytes as a string.
void commits_push_packed(lua_State *L, const struct packed_commit *commit);

// The key of an agent's chain in the store. Never raises.
lua_Integer commits_hash_agent(struct slice manager, struct slice id);

// A commit's message is "commit", the packed commit, and any packed `items`, as skynet.pack would write them. Neither
// function raises. The first gives NULL for lack of memory. The second gives false unless it is one without items.
char *commit_message_new(const struct packed_commit *commit, struct slice items, size_t *size);
bool commit_message_read(struct slice message, struct slice *commit);

#endif
