// The process's pool of pages, from which the heaps of memory_heap.h take their memory. Any thread.
#ifndef BASE_MEMORY_PAGES_H
#define BASE_MEMORY_PAGES_H

#include <stdbool.h>
#include <stddef.h>

// A page's size and its alignment. The pool works only on a system whose own pages have this size.
enum { PAGE_BYTES = 4096 };

// A page that has been used before and is still resident, or NULL.
void *pages_take_used(void);

// A page that makes the process larger. NULL when out of memory.
void *pages_take_new(void);

void pages_give_back(void *page);

// Whether the address is in one of the pool's pages. It takes the pool's lock.
bool pages_contain(const void *address);

// Empties the calling thread's cache, so that its pages can return to the system.
void pages_flush_cache(void);

// Between these two, no other thread is in the middle of changing the pool.
void pages_before_fork(void);
void pages_after_fork(bool in_child);

struct page_totals {
	size_t taken, resident; // bytes
};

struct page_totals pages_totals(void);

#endif
