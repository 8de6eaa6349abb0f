// Finds jemalloc's own functions, and builds skynet_lalloc on them.
#include "base/memory_raw.h"

#include "base/memory.h"
#include "os/system.h"
#include "skynet_malloc.h"

#if !OS_REPLACE_MALLOC

// The system's malloc is in use, or a sanitizer's.
void *skynet_lalloc(void *block, size_t old_size, size_t new_size) {
	(void)old_size;
	if (new_size == 0) {
		free(block);
		return NULL;
	}
	return realloc(block, new_size);
}

void *memory_resize_unsized(void *block, size_t new_size) {
	return skynet_lalloc(block, 0, new_size);
}

#else

#include <dlfcn.h>
#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

static void look_up(void *library, const char *name, void *function) {
	void *symbol = dlsym(library, name);
	memcpy(function, (const void *)&symbol, sizeof symbol);
}

// jemalloc reads the clock while it starts. A preloaded clock, such as libfaketime, starts at its first reading and
// allocates then, which would deadlock. So the clock is read once before jemalloc starts, and any allocation during
// that reading comes from here. Only if there was one do the functions that know this memory stay in the table.
static struct {
	alignas(max_align_t) char bytes[128 * 1024];
	size_t used;
	struct jemalloc real;
} early;

static void *allocate_early(size_t size, int flags) {
	enum { ALIGNMENT_BITS = 0x3f };
	size_t alignment = alignof(max_align_t);
	if ((size_t)1 << (flags & ALIGNMENT_BITS) > alignment || size > sizeof early.bytes - early.used) {
		return NULL;
	}
	void *allocation = early.bytes + early.used;
	early.used += (size + alignment - 1) / alignment * alignment;
	return allocation;
}

static bool is_early(const void *allocation) {
	return (uintptr_t)allocation - (uintptr_t)early.bytes < sizeof early.bytes;
}

static void free_unless_early(void *allocation, size_t size, int flags) {
	if (!is_early(allocation)) {
		early.real.sdallocx(allocation, size, flags);
	}
}

static void *resize_maybe_early(void *allocation, size_t size, int flags) {
	if (!is_early(allocation)) {
		return early.real.rallocx(allocation, size, flags);
	}
	size_t readable = (size_t)(early.bytes + early.used - (char *)allocation);
	void *moved = jemalloc.mallocx(size, flags);
	return moved != NULL ? memcpy(moved, allocation, size < readable ? size : readable) : NULL;
}

static void start_clock(void) {
	early.real = jemalloc;
	jemalloc.mallocx = allocate_early;
	jemalloc.rallocx = resize_maybe_early;
	jemalloc.sdallocx = free_unless_early;
	clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
	jemalloc.mallocx = early.real.mallocx;
	if (early.used == 0) {
		jemalloc = early.real;
	}
}

// The process's first allocation, which may come before any constructor.
static void *allocate_first(size_t size, int flags) {
	static bool is_looking;
	if (is_looking) {
		return NULL; // before glibc 2.34 dlsym allocates, and works if that fails
	}
	is_looking = true;
	look_up(RTLD_NEXT, "rallocx", (void *)&jemalloc.rallocx);
	look_up(RTLD_NEXT, "xallocx", (void *)&jemalloc.xallocx);
	look_up(RTLD_NEXT, "sallocx", (void *)&jemalloc.sallocx);
	look_up(RTLD_NEXT, "sdallocx", (void *)&jemalloc.sdallocx);
	look_up(RTLD_NEXT, "mallocx", (void *)&jemalloc.mallocx);
	start_clock();
	return jemalloc.mallocx(size, flags);
}

static void *allocate_slowly(size_t size) {
	return jemalloc.mallocx(size, 0);
}

struct jemalloc jemalloc = {.malloc = allocate_slowly, .mallocx = allocate_first};

// jemalloc's malloc has a fast path that mallocx lacks. The next `malloc` after ours might be a preloaded library's.
__attribute__((constructor)) static void find_fast_path(void) {
	void *first = jemalloc.mallocx(1, 0); // fills the table, if nothing has allocated yet
	jemalloc.sdallocx(first, 1, 0);
	void *library = dlopen("libjemalloc.so.2", RTLD_LAZY | RTLD_NOLOAD);
	if (library != NULL) {
		look_up(library, "malloc", (void *)&jemalloc.malloc);
	}
}

void *skynet_lalloc(void *block, size_t old_size, size_t new_size) {
	if (block == NULL) {
		return new_size == 0 ? NULL : jemalloc.malloc(new_size);
	}
	if (new_size == 0) {
		jemalloc.sdallocx(block, old_size, 0);
		return NULL;
	}
	return raw_resize(block, old_size, new_size);
}

void *memory_resize_unsized(void *block, size_t new_size) {
	return skynet_lalloc(block, block != NULL ? jemalloc.sallocx(block, 0) : 0, new_size);
}

#endif
