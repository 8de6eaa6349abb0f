// A heap for the small blocks of one owner, such as a Lua state. memory_heap.c explains how it works.
// A heap belongs to one thread at a time. A block must be freed through the heap that gave it, and with its size.
#ifndef BASE_MEMORY_HEAP_H
#define BASE_MEMORY_HEAP_H

#include "base/list.h"
#include "base/memory_pages.h"

#include <stdatomic.h>
#include <stdint.h>

enum {
	GRAIN = 8, // every block's address and size are multiples of this
	SMALLEST_BLOCK = 16,
	LARGEST_TINY_BLOCK = 64,
	LARGEST_BLOCK = 1000,
	BIN_COUNT = 23,
};

// The header of a page. Only its owner may use it, but any thread may read `owner`.
struct page {
	struct list_node node;
	struct small_heap *_Atomic owner;
	uint32_t free_bytes;
	uint32_t review_at;                      // when `free_bytes` reaches this, the page changes its list
	uint64_t edges[PAGE_BYTES / GRAIN / 64]; // a bit for each grain of `bytes`, set where a hole starts or ends
	char bytes[];
};

// What is left of the span that blocks are being cut from.
struct cursor {
	char *next, *end;
};

struct small_heap {
	struct cursor cursors[2];   // for tiny blocks, and for the others
	size_t free_bytes;          // the sum for all its pages
	struct span *_Atomic inbox; // strays in its pages, which other heaps have freed; written under the common lock
	uint32_t page_count;
	uint32_t filled_bins; // a bit for each bin that has a span
	struct span *bins[BIN_COUNT];
	struct list_node open_pages, closed_pages;
	struct span *outbox; // strays that it has freed
	size_t outbox_count;
	size_t counted_bytes; // `free_bytes` when it was last trimmed or shrunk
};

void small_heap_init(struct small_heap *heap);

// Call it when every block has been freed.
void small_heap_close(struct small_heap *heap);

// Call it after many blocks have been freed. If much of the heap is free now, this lets other heaps use that space.
void small_heap_trim(struct small_heap *heap);

// Lets other heaps use nearly all of its free space. For a heap that may now be idle for long.
void small_heap_shrink(struct small_heap *heap);

// The free bytes in the pages of all heaps, as of when each was last trimmed or shrunk. Any thread.
size_t small_heaps_free_bytes(void);

// Like small_allocate, but aligned to 16 bytes.
void *small_allocate_aligned(struct small_heap *heap, size_t size);

// The slow parts of the functions below.
void *small_allocate_slowly(struct small_heap *heap, size_t size);
void small_free_stray(struct small_heap *heap, void *block, size_t size);
void small_heap_review(struct small_heap *heap, struct page *page);

static inline size_t in_whole_grains(size_t size) {
	return (size + GRAIN - 1) / GRAIN * GRAIN;
}

static inline struct cursor *cursor_for(struct small_heap *heap, size_t size) {
	return &heap->cursors[size > LARGEST_TINY_BLOCK];
}

static inline size_t cursor_room(const struct cursor *cursor) {
	return (uintptr_t)cursor->end - (uintptr_t)cursor->next;
}

// `size` is from SMALLEST_BLOCK to LARGEST_BLOCK. NULL when out of memory.
static inline void *small_allocate(struct small_heap *heap, size_t size) {
	size = in_whole_grains(size);
	struct cursor *cursor = cursor_for(heap, size);
	if (__builtin_expect(size > cursor_room(cursor), 0)) {
		return small_allocate_slowly(heap, size);
	}
	cursor->next += size;
	return cursor->next - size;
}

static inline struct page *page_of(const void *block) {
	return (struct page *)((const char *)block - (uintptr_t)block % PAGE_BYTES);
}

// Turns the grains from `start` to `end` from used space into a hole, or back.
static inline void page_flip(struct page *page, size_t start, size_t end) {
	page->edges[start / 64] ^= (uint64_t)1 << start % 64;
	page->edges[end / 64] ^= (uint64_t)1 << end % 64;
}

// Frees whole grains in one of the heap's own pages.
static inline void small_free_own(struct small_heap *heap, const void *start, size_t size) {
	struct page *page = page_of(start);
	size_t first = (size_t)((const char *)start - page->bytes) / GRAIN;
	page_flip(page, first, first + size / GRAIN);
	heap->free_bytes += size;
	page->free_bytes += (uint32_t)size;
	if (__builtin_expect(page->free_bytes >= page->review_at, 0)) {
		small_heap_review(heap, page);
	}
}

static inline void small_free(struct small_heap *heap, void *block, size_t size) {
	// Only this heap makes itself a page's owner, or ends that, so the answer cannot be out of date.
	if (__builtin_expect(atomic_load_explicit(&page_of(block)->owner, memory_order_relaxed) == heap, 1)) {
		small_free_own(heap, block, in_whole_grains(size));
	} else {
		small_free_stray(heap, block, in_whole_grains(size));
	}
}

#endif
