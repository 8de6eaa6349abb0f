// What the allocator needs from the runtime in order to give memory back to the system.
#ifndef BASE_MEMORY_H
#define BASE_MEMORY_H

#include <stdbool.h>
#include <stddef.h>

// Whether Lua states should use memory_heap.h. They should not if a sanitizer or jemalloc is to check or to profile
// each block.
bool memory_wants_small_heaps(void);

// As skynet_lalloc, for a caller that does not know the block's size.
void *memory_resize_unsized(void *block, size_t new_size);

// Restarts jemalloc's background thread, which does not survive a fork. Call it in the child.
void memory_after_fork(void);

// Frees the calling thread's cached blocks, each of which keeps its pages resident. For a thread that has been idle
// for a while.
void memory_thread_idle(void);

#endif
