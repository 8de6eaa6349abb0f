// Memory that comes straight from the system. Only Linux is asked for huge pages.
#include "os/mapping.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

// Huge pages are allowed only during mapping_fill. At any other time, the kernel could replace a few resident pages
// with a whole huge page. A huge page that is already there stays.
static void allow_huge_pages(void *start, size_t size, bool allowed) {
#ifdef __linux__
	(void)madvise(start, size, allowed ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
#else
	(void)start, (void)size, (void)allowed;
#endif
}

void *mapping_new(size_t size) {
	char *wide = mmap(NULL, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
	if (wide == MAP_FAILED) {
		return NULL;
	}
	// Addresses are handed out downwards, so the highest aligned part touches the last mapping, and the two can merge.
	size_t after = (uintptr_t)wide % size;
	char *start = wide + size - after;
	mapping_delete(wide, size - after);
	if (after > 0) {
		mapping_delete(start + size, after);
	}
	allow_huge_pages(start, size, false);
	return start;
}

void mapping_delete(void *start, size_t size) {
	(void)munmap(start, size);
}

void mapping_fill(void *start, size_t size) {
	allow_huge_pages(start, size, true);
	for (size_t offset = 0, step = (size_t)sysconf(_SC_PAGESIZE); offset < size; offset += step) {
		((volatile char *)start)[offset] = 0;
	}
	allow_huge_pages(start, size, false);
}

void mapping_release(void *start, size_t size) {
#ifdef __linux__
	// This splits a huge page now. Otherwise the kernel would keep all of it until the system is short of memory.
	(void)madvise(start, size, MADV_FREE);
#endif
	(void)madvise(start, size, MADV_DONTNEED);
}
