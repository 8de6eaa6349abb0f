// Reads values and tables without Lua's stack, for serializers. Only the thread that runs the state may call these.
//
// Nothing here allocates or raises. A walk, and the texts and tables that it gives, are valid only until the state next
// allocates memory or runs Lua code.
#ifndef VM_WALK_H
#define VM_WALK_H

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>

// The type of an integer. LUA_TNUMBER stands for a float.
enum { SKYNET_TINTEGER = LUA_NUMTYPES };

struct skynet_value {
	int type;
	size_t length; // of a string
	union {
		bool boolean;
		lua_Integer integer;
		lua_Number number;
		const char *text;
		void *pointer; // a table or a light userdata
	};
};

// `index` must be a place on the stack.
void skynet_value_at(lua_State *L, int index, struct skynet_value *value);

// A walk gives a table's items from 1 to `length`, with nil for a hole. Then it gives each other key followed by its
// value, in the order of `next`.
struct skynet_walk {
	void *table;
	lua_Unsigned length; // as lua_rawlen gives it
	lua_Unsigned items_done;
	size_t slots_done;
	bool finished;
};

enum { SKYNET_WALK_BATCH = 32 };

// False if the table has a __pairs metamethod.
bool skynet_walk_begin(lua_State *L, struct skynet_walk *walk, void *table);

// Gives the next values and returns their count, which may be 0. Call it until the walk is `finished`.
size_t skynet_walk_next(struct skynet_walk *walk, struct skynet_value values[static SKYNET_WALK_BATCH]);

#endif
