// Declarations common to the files of sproto.core: argument checks, scratch space, and errors that name a place in a
// message.
#ifndef SPROTO_BINDING_H
#define SPROTO_BINDING_H

#include "base/buffer.h"
#include "base/reader.h"
#include "schema.h"

#include <lauxlib.h>

enum {
	SPROTO_DEPTH_MAX = 128,
	SPROTO_LEVEL_SLOTS = 12, // Lua stack that one level of nesting needs
	SPROTO_SCRATCH_BYTES = 4096,
};

// NULL if the value is not a schema.
struct sproto_schema *sproto_to_schema(lua_State *L, int index);
struct sproto_schema *sproto_check_schema(lua_State *L, int index);
// Returns NULL for the null pointer, which is the type of a `response nil`.
const struct sproto_type *sproto_check_type(lua_State *L, int index);
// A string, or a pointer and a size.
struct reader sproto_check_bytes(lua_State *L, int index);
// The protocol with the name or tag at `index`, or NULL.
const struct sproto_protocol *sproto_find_protocol(lua_State *L, const struct sproto_schema *schema, int index);

// Bytes that start on the C stack. If they outgrow it, a guard in the Lua stack's `slot` frees them when the running C
// function returns or raises, so nothing lingers.
struct sproto_scratch {
	struct buffer bytes;
	int slot;
	void **guarded;
};

// An empty scratch, whose slot it pushes.
struct sproto_scratch sproto_push_scratch(lua_State *L, char storage[static SPROTO_SCRATCH_BYTES]);
void sproto_scratch_grow(lua_State *L, struct sproto_scratch *scratch, size_t extra);

// Pushes a scratch's slot, and then the packed bytes as a string.
void sproto_push_packed(lua_State *L, struct reader plain);
// Unpacks the bytes at `index` into a new scratch.
struct reader sproto_check_packed(lua_State *L, int index, char storage[static SPROTO_SCRATCH_BYTES]);

// A step on the way from a message's root to a value.
struct sproto_path {
	const struct sproto_path *parent;
	const char *name;  // of the field; at the root, of the type
	lua_Integer index; // in the field's list, or 0
	int key_slot;      // where the Lua stack holds the key in the field's map, or 0
};

// Raises "`what` at Type.field[1].field: cause". The format is lua_pushfstring's.
_Noreturn void sproto_fail(lua_State *L, const char *what, const struct sproto_path *path, const char *format, ...);

// Appends the value at `index` to `out`, whose slot must be on top of the stack.
void sproto_encode(lua_State *L, struct sproto_scratch *out, const struct sproto_type *type, int index);
// The same for a header. Its values are on the stack from `first` on, one for each sproto_role.
void sproto_encode_header(lua_State *L, struct sproto_scratch *out, const struct sproto_type *type, int first);

// Pushes a new table, and returns how many bytes it has read.
size_t sproto_decode(lua_State *L, const struct sproto_type *type, struct reader bytes);
// The same for a header. It pushes one value for each sproto_role.
size_t sproto_decode_header(lua_State *L, const struct sproto_type *type, struct reader bytes);

int sproto_lua_encode(lua_State *L);
int sproto_lua_encode_packed(lua_State *L);
int sproto_lua_decode(lua_State *L);
int sproto_lua_decode_packed(lua_State *L);
int sproto_lua_attach(lua_State *L);
int sproto_lua_dispatch(lua_State *L);
int sproto_lua_default(lua_State *L);
int sproto_lua_dump(lua_State *L);

// Adds saveproto, loadproto and keepproto to the table on top of the stack.
void sproto_open_slots(lua_State *L);

#endif
