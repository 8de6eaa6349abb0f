// jemalloc's allocations as they are, with no header and charged to no service. Any thread.
#ifndef BASE_MEMORY_RAW_H
#define BASE_MEMORY_RAW_H

#include <stddef.h>
#include <string.h>

// jemalloc's own functions, which ours hide. The first allocation fills this table, before there is a second thread.
extern struct jemalloc {
	void *(*malloc)(size_t size);
	void *(*mallocx)(size_t size, int flags);
	void *(*rallocx)(void *allocation, size_t size, int flags);
	size_t (*xallocx)(void *allocation, size_t size, size_t extra, int flags);
	size_t (*sallocx)(const void *allocation, int flags);
	void (*sdallocx)(void *allocation, size_t size, int flags);
} jemalloc;

// Up to this size, a new block from the thread's cache and a copy are faster than rallocx.
#define RAW_SMALL_SIZE 4096

static inline void *raw_resize(void *block, size_t old_size, size_t new_size) {
	if (old_size > RAW_SMALL_SIZE && new_size > RAW_SMALL_SIZE) {
		return jemalloc.rallocx(block, new_size, 0);
	}
	void *moved = jemalloc.malloc(new_size);
	if (moved != NULL) {
		memcpy(moved, block, old_size < new_size ? old_size : new_size);
		jemalloc.sdallocx(block, old_size, 0);
	}
	return moved;
}

#endif
