// Lua files, compiled once for the whole process. A chunk is a segment, and its code never changes. Any thread.
#ifndef VM_CHUNK_H
#define VM_CHUNK_H

#include <lua.h>
#include <stdbool.h>
#include <stdint.h>

struct skynet_segment;

// The contents of a segment.
struct chunk {
	struct Proto *proto;
	uint64_t number; // a state created after this many chunks cannot own a twin of this chunk's constants
	bool from_binary;
	const char *text; // the source, which a hot fix compares with the next version. Empty for bytecode
	size_t text_size;
	const char *_Atomic module; // the name under which `require` has found it, or NULL. Never freed
};

// The number of chunks published so far. A state created later cannot own a twin of their strings.
uint64_t chunk_count(void);

// Pushes the chunk as a function. The state takes over a reference, even when this raises because it is out of memory.
void chunk_push(lua_State *L, struct skynet_segment *segment);

// As luaL_loadfilex, through the cache as far as the state's mode allows. Sets `*cached` to a new reference to the
// chunk, or to NULL if the file was loaded for this state alone.
int chunk_load(lua_State *L, const char *path, const char *mode, struct skynet_segment **cached);

// A new reference to a chunk that is not in the cache, made of the function on top of `scratch` and its source. NULL
// when out of memory.
struct skynet_segment *chunk_new(lua_State *scratch, const char *text, size_t size);

// Until the cache is cleared, a file with this real path that is not in the cache is taken from `chunk`.
void chunk_pin(const char *real_path, struct skynet_segment *chunk);

#endif
