// The record that the runtime keeps for each service's Lua state. lifecycle.c creates and deletes it.
#ifndef VM_STATE_H
#define VM_STATE_H

#include "base/memory_heap.h"
#include "skynet_vm.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// What pacing.c remembers of a state's collections.
struct pace {
	uint64_t collected_at; // 0 until the collection that ends start-up
	int extra_bytes;       // of the young generation, beyond Lua's own choice
	unsigned collections;  // since the last major one
	unsigned majors_left;  // before minor ones are tried again
};

// Only the thread that runs the state may use it. Any thread may read `used`.
struct skynet_vm {
	atomic_size_t used;
	size_t watermark; // the lower of `limit` and `warning`: allocations below it take the fast path
	struct small_heap heap;
	size_t limit, warning;
	lua_State *L;
	struct skynet_context *owner;
	uint64_t chunks_at_creation;            // chunk_count() from before the state existed
	struct close_callback *close_callbacks; // to be run after lua_close
	struct pace pace;
	bool closing;
	bool added_to_cache; // it was the first to load some file
};

// Sets every field but `L`.
void vm_init(struct skynet_vm *vm, struct skynet_context *owner, uint64_t chunks_at_creation);

// A lua_Alloc. `self` is the struct skynet_vm.
void *vm_allocate(void *self, void *block, size_t old_size, size_t new_size);

// The lua_Alloc that C modules get. Some of them pass a wrong `old_size`, which most allocators ignore. So its new
// blocks never come from the state's own heap. It also takes Lua's blocks, since a module may put its own allocator in
// front.
void *vm_allocate_for_modules(void *self, void *block, size_t old_size, size_t new_size);

// How many sizes, from SMALLEST_BLOCK up, come from a state's own heap. 0 if all blocks come from skynet_lalloc.
extern size_t vm_small_sizes;

static inline bool vm_is_small(size_t size) {
	return size - SMALLEST_BLOCK < vm_small_sizes;
}

// As vm_allocate, but small blocks are aligned only to 8 bytes, which is enough for Lua's own objects.
void *vm_allocate_packed(void *self, void *block, size_t old_size, size_t new_size);

// The same, with the usual cases inline.
__attribute__((always_inline)) static inline void *vm_allocate_inline(struct skynet_vm *vm, void *block,
                                                                      size_t old_size, size_t new_size) {
	size_t used = atomic_load_explicit(&vm->used, memory_order_relaxed);
	if (new_size == 0 && block == NULL) {
		return NULL;
	}
	if (new_size == 0 && vm_is_small(old_size)) {
		atomic_store_explicit(&vm->used, used - old_size, memory_order_relaxed);
		small_free(&vm->heap, block, old_size);
		return NULL;
	}
	if (block == NULL && vm_is_small(new_size) && used + new_size <= vm->watermark) {
		block = small_allocate(&vm->heap, new_size);
		if (block != NULL) {
			atomic_store_explicit(&vm->used, used + new_size, memory_order_relaxed);
		}
		return block;
	}
	return vm_allocate_packed(vm, block, old_size, new_size);
}

// NULL for a state that skynet_vm_new did not make, or while a module has replaced its allocator.
struct skynet_vm *vm_of(lua_State *L);

// Records that the state added code to the cache. More states like it will probably follow, so its strings are worth
// sharing.
void vm_note_cache_addition(lua_State *L);

#endif
