// The allocator's controls, and the small helpers of skynet_malloc.h.
#include "base/memory.h"

#include "base/memory_heap.h"
#include "base/memory_pages.h"
#include "base/running.h"
#include "os/system.h"
#include "skynet.h"
#include "skynet_memory.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if !OS_REPLACE_MALLOC

int skynet_memory_control(const char *name, void *old_value, size_t *old_size, void *new_value, size_t new_size) {
	(void)name, (void)old_value, (void)old_size, (void)new_value, (void)new_size;
	return ENOENT;
}

void skynet_memory_print(const char *options) {
	(void)options;
	(void)fputs("skynet: this build has no jemalloc\n", stderr);
}

#else

#include <jemalloc/jemalloc.h>

// Programs watch these totals to see the whole process, so they include the pool of pages.
static void add_pages(const char *name, size_t *total) {
	if (strcmp(name, "stats.allocated") == 0) {
		size_t taken = pages_totals().taken, free_bytes = small_heaps_free_bytes();
		*total += taken > free_bytes ? taken - free_bytes : 0;
	} else if (strcmp(name, "stats.active") == 0) {
		*total += pages_totals().taken;
	} else if (strcmp(name, "stats.resident") == 0 || strcmp(name, "stats.mapped") == 0) {
		*total += pages_totals().resident;
	}
}

int skynet_memory_control(const char *name, void *old_value, size_t *old_size, void *new_value, size_t new_size) {
	int error = mallctl(name, old_value, old_size, new_value, new_size);
	if (error == 0 && old_value != NULL) {
		add_pages(name, old_value);
	}
	return error;
}

// Writes through stdio, so that a JSON log gets these lines as JSON.
static void print_part(void *stream, const char *text) {
	(void)fputs(text, stream);
}

void skynet_memory_print(const char *options) {
	malloc_stats_print(print_part, stderr, options);
}

#endif

void memory_after_fork(void) {
	bool wanted = false;
	size_t size = sizeof wanted;
	if (skynet_memory_control("opt.background_thread", &wanted, &size, NULL, 0) == 0) {
		(void)skynet_memory_control("background_thread", NULL, NULL, &wanted, sizeof wanted);
	}
}

bool memory_wants_small_heaps(void) {
	const char *junk = "";
	bool profiles = false;
	(void)skynet_memory_control("opt.junk", (void *)&junk, &(size_t){sizeof junk}, NULL, 0);
	(void)skynet_memory_control("opt.prof", &profiles, &(size_t){sizeof profiles}, NULL, 0);
	return OS_REPLACE_MALLOC && sysconf(_SC_PAGESIZE) == PAGE_BYTES && strcmp(junk, "true") != 0 && !profiles;
}

void memory_thread_idle(void) {
	pages_flush_cache();
	(void)skynet_memory_control("thread.tcache.flush", NULL, NULL, NULL, 0);
}

char *skynet_strdup(const char *text) {
	return strdup(text);
}

void skynet_debug_memory(const char *label) {
	(void)fprintf(stderr, "[:%08x] %s %zu\n", running_handle, label, skynet_memory_of(running_handle));
}
