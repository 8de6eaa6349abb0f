// Takes a snapshot of a Lua state, and creates new states from it.
//
// A state that is not running consists only of the blocks from its allocator. A snapshot stores the bytes of those
// blocks, and a relocation for each pointer from one block into another. A copy allocates new blocks, copies the bytes
// and applies the relocations. Invariant: every other pointer refers to a C function, a shared string or a borrowed
// hash part, and so is valid in every copy.
#include "vm/snapshot.h"

#include "vm/borrowed.h"
#include "vm/immortal.h"
#include "vm/intern.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BLOCKS = 256, MOST_RELOCATIONS = 1024, ARENA_BYTES = 256 * 1024 };

struct block {
	char *bytes;
	size_t size;
};

struct place {
	uint32_t block, offset;
};

struct relocation {
	struct place at, to;
};

struct snapshot {
	int block_count, relocation_count;
	struct place state;
	struct block blocks[MOST_BLOCKS];
	struct relocation relocations[MOST_RELOCATIONS];
};

// A bump allocator for the template state that the snapshot is taken from. No address is used twice, so a stale pointer
// to a freed block is never mistaken for a pointer to a live one.
struct arena {
	int block_count;
	struct block blocks[MOST_BLOCKS]; // the live ones
	size_t used;
	_Alignas(max_align_t) char bytes[ARENA_BYTES];
};

// Finds the block that contains `address`. The address just past a block counts too, so the allocator leaves a gap
// between blocks.
static bool locate(const struct arena *arena, uintptr_t address, struct place *place) {
	for (int i = 0; i < arena->block_count; i++) {
		uintptr_t offset = address - (uintptr_t)arena->blocks[i].bytes;
		if (offset <= arena->blocks[i].size) {
			*place = (struct place){(uint32_t)i, (uint32_t)offset};
			return true;
		}
	}
	return false;
}

static void *allocate_in_arena(void *self, void *old, size_t old_size, size_t size) {
	struct arena *arena = self;
	char *bytes = NULL;
	if (size > 0) {
		if (arena->block_count == MOST_BLOCKS || size >= ARENA_BYTES - arena->used) {
			return NULL;
		}
		bytes = arena->bytes + arena->used;
		arena->used += (size / sizeof(max_align_t) + 1) * sizeof(max_align_t);
		arena->blocks[arena->block_count++] = (struct block){bytes, size};
	}
	struct place place;
	if (old != NULL && locate(arena, (uintptr_t)old, &place)) {
		if (bytes != NULL) {
			memcpy(bytes, old, old_size < size ? old_size : size);
		}
		arena->blocks[place.block] = arena->blocks[--arena->block_count];
	}
	return bytes;
}

static bool save_block(struct snapshot *snapshot, const struct arena *arena, struct block block) {
	struct relocation pointer = {.at.block = (uint32_t)snapshot->block_count};
	for (; pointer.at.offset + sizeof(uintptr_t) <= block.size; pointer.at.offset += sizeof(uintptr_t)) {
		uintptr_t word;
		memcpy(&word, block.bytes + pointer.at.offset, sizeof word);
		if (locate(arena, word, &pointer.to)) {
			if (snapshot->relocation_count == MOST_RELOCATIONS) {
				return false;
			}
			snapshot->relocations[snapshot->relocation_count++] = pointer;
		}
	}
	char *kept = immortal_alloc(block.size);
	if (kept == NULL) {
		return false;
	}
	snapshot->blocks[snapshot->block_count++] = (struct block){memcpy(kept, block.bytes, block.size), block.size};
	return true;
}

static const struct snapshot *save_state(const struct arena *arena, lua_State *L) {
	immortal_lock();
	struct snapshot *snapshot = immortal_alloc(sizeof *snapshot);
	bool ok = snapshot != NULL && locate(arena, (uintptr_t)L, &snapshot->state);
	for (int i = 0; ok && i < arena->block_count; i++) {
		ok = save_block(snapshot, arena, arena->blocks[i]);
	}
	immortal_unlock();
	return ok ? snapshot : NULL;
}

const struct snapshot *snapshot_take(lua_CFunction set_up) {
	// A first run of `set_up` makes all its short strings shared, so that the template state owns none.
	struct arena *arena = intern_share_opened(set_up) ? calloc(1, sizeof *arena) : NULL;
	lua_State *L = arena != NULL ? lua_newstate(allocate_in_arena, arena) : NULL;
	const struct snapshot *snapshot = NULL;
	if (L != NULL) {
		lua_pushcfunction(L, set_up);
		if (lua_pcall(L, 0, 0, 0) == LUA_OK) {
			lua_gc(L, LUA_GCGEN, 0, 0); // which collects
			borrowed_lend_all(L);
			snapshot = save_state(arena, L);
		}
		lua_close(L);
	}
	free(arena);
	return snapshot;
}

lua_State *snapshot_copy(const struct snapshot *snapshot, lua_Alloc allocate, void *allocator_data) {
	char *copies[MOST_BLOCKS];
	for (int i = 0; i < snapshot->block_count; i++) {
		copies[i] = allocate(allocator_data, NULL, 0, snapshot->blocks[i].size);
		if (copies[i] == NULL) {
			while (i-- > 0) {
				allocate(allocator_data, copies[i], snapshot->blocks[i].size, 0);
			}
			return NULL;
		}
		memcpy(copies[i], snapshot->blocks[i].bytes, snapshot->blocks[i].size);
	}
	for (int i = 0; i < snapshot->relocation_count; i++) {
		const struct relocation *pointer = &snapshot->relocations[i];
		ASSERT(pointer->to.offset <= snapshot->blocks[pointer->to.block].size);
		char *address = copies[pointer->to.block] + pointer->to.offset;
		memcpy(copies[pointer->at.block] + pointer->at.offset, (const void *)&address, sizeof address);
	}
	lua_State *L = (lua_State *)(copies[snapshot->state.block] + snapshot->state.offset);
	lua_setallocf(L, allocate, allocator_data);
	return L;
}
