// The allocator of a service's Lua state. It counts the state's memory, enforces its limit and logs warnings.
#include "vm/state.h"

#include "base/memory.h"
#include "skynet.h"
#include "skynet_malloc.h"
#include "vm/internals.h"

#include <pthread.h>
#include <string.h>

enum { MEGABYTE = 1024 * 1024, FIRST_WARNING = 32 * MEGABYTE };

enum block_kind { PACKED, ALIGNED, FOR_MODULES };

size_t vm_small_sizes; // written once, before the first state is made

static void set_watermark(struct skynet_vm *vm) {
	vm->watermark = vm->limit < vm->warning ? vm->limit : vm->warning;
}

static void warn(struct skynet_vm *vm, size_t used) {
	while (used > vm->warning) {
		vm->warning *= 2;
	}
	set_watermark(vm);
	skynet_error(vm->owner, "Memory warning %.2f M", (double)used / MEGABYTE);
}

static void *new_block(struct skynet_vm *vm, size_t size, enum block_kind kind) {
	if (!vm_is_small(size) || kind == FOR_MODULES) {
		return skynet_lalloc(NULL, 0, size);
	}
	return kind == ALIGNED ? small_allocate_aligned(&vm->heap, size) : small_allocate(&vm->heap, size);
}

// A block's size tells where it came from. For modules, only its address does.
static void *resize_block(struct skynet_vm *vm, void *block, size_t old_size, size_t new_size, enum block_kind kind) {
	if (kind == FOR_MODULES && !(vm_is_small(old_size) && pages_contain(block))) {
		return memory_resize_unsized(block, new_size);
	}
	if (!vm_is_small(old_size) && !vm_is_small(new_size)) {
		return skynet_lalloc(block, old_size, new_size);
	}
	void *moved = NULL;
	if (new_size > 0 && (moved = new_block(vm, new_size, kind)) == NULL) {
		return NULL;
	}
	if (block == NULL) {
		return moved;
	}
	if (moved != NULL) {
		memcpy(moved, block, old_size < new_size ? old_size : new_size);
	}
	if (vm_is_small(old_size)) {
		small_free(&vm->heap, block, old_size);
	} else {
		skynet_lalloc(block, old_size, 0);
	}
	return moved;
}

static void *allocate(struct skynet_vm *vm, void *block, size_t old_size, size_t new_size, enum block_kind kind) {
	if (block == NULL) {
		old_size = 0; // for a new object, Lua passes its type here
	}
	size_t used = skynet_vm_used(vm) - old_size + new_size;
	if (new_size > old_size && used > vm->watermark && used > vm->limit) {
		return NULL;
	}
	block = resize_block(vm, block, old_size, new_size, kind);
	if (block == NULL && new_size != 0) {
		return NULL;
	}
	atomic_store_explicit(&vm->used, used, memory_order_relaxed);
	if (used > vm->watermark && used > vm->warning && used <= SIZE_MAX / 2) { // wrong sizes can make it wrap
		warn(vm, used);
	}
	return block;
}

void *vm_allocate(void *self, void *block, size_t old_size, size_t new_size) {
	return allocate(self, block, old_size, new_size, ALIGNED);
}

void *vm_allocate_packed(void *self, void *block, size_t old_size, size_t new_size) {
	return allocate(self, block, old_size, new_size, PACKED);
}

void *vm_allocate_for_modules(void *self, void *block, size_t old_size, size_t new_size) {
	return allocate(self, block, old_size, new_size, FOR_MODULES);
}

static void choose_small_sizes(void) {
	vm_small_sizes = memory_wants_small_heaps() ? LARGEST_BLOCK - SMALLEST_BLOCK + 1 : 0;
}

void vm_init(struct skynet_vm *vm, struct skynet_context *owner, uint64_t chunks_at_creation) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, choose_small_sizes);
	*vm = (struct skynet_vm){
		.limit = SIZE_MAX, .warning = FIRST_WARNING, .owner = owner, .chunks_at_creation = chunks_at_creation};
	small_heap_init(&vm->heap);
	set_watermark(vm);
}

struct skynet_vm *vm_of(lua_State *L) {
	const global_State *g = G(L);
	struct skynet_vm *vm = g->ud;
	// A module may have put the allocator back, or have made a state of its own with it.
	return g->frealloc == vm_allocate || (g->frealloc == vm_allocate_for_modules && vm->L == g->mainthread) ? vm : NULL;
}

void vm_note_cache_addition(lua_State *L) {
	struct skynet_vm *vm = vm_of(L);
	if (vm != NULL) {
		vm->added_to_cache = true;
	}
}

size_t skynet_vm_used(const struct skynet_vm *vm) {
	return atomic_load_explicit(&vm->used, memory_order_relaxed);
}

void skynet_vm_limit(struct skynet_vm *vm, size_t bytes) {
	vm->limit = bytes != 0 ? bytes : SIZE_MAX;
	set_watermark(vm);
}
