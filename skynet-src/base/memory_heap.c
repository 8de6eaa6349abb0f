// A heap for the small blocks of one owner.
//
// The heap owns whole pages. It cuts blocks of all sizes, one after another, from a span of free bytes, so objects that
// are made together stay together. Tiny blocks are cut from a span of their own, so they fill the gaps that are too
// small for the others.
//
// A block has no header. Its page has a bitmap of edges, the places where used space meets a hole. A free flips the
// bits at the block's two ends, and so also joins the holes next to it. A page with enough free bytes is open, and a
// wholly free one goes back to the pool. When no span fits a request, the heap harvests an open page: it turns the
// holes into spans, and sorts those into bins by size. To its page, a span is used space. Trimming turns all spans back
// into holes.
//
// A few survivors can hold many pages that their owner will never fill again. So a heap with much free space gives its
// sparse pages to the common heap, and any heap adopts pages from there before it makes the process larger. The old
// owner's blocks in such a page are strays. It frees them in batches, by sending each to the page's present owner.
//
// An empty page is faster to fill than holes are. But while heaps come and go there is always an empty page, and the
// holes would only grow. So once the common heap has much free space, its pages are taken first.
#include "base/memory_heap.h"

#include "base/assert.h"
#include "spinlock.h"

#include <pthread.h>

enum {
	CAPACITY = PAGE_BYTES - sizeof(struct page),
	OPENING_BYTES = 256,         // a closed page opens when it has gained this many free bytes
	SHARABLE_BYTES = 400,        // the free bytes that make a page useful to another heap
	SPARSE_BYTES = CAPACITY / 4, // the free bytes for which a busy heap gives a page away
	MOST_HARVESTS = 8,           // for one request, which may be too large for every hole
	FEW_PAGES = 8,
	TOLERATED_BYTES = 1 << 20, // free in the common heap
	OUTBOX_CAPACITY = 64,
};

// Free bytes in a bin, or a freed stray on its way.
struct span {
	struct span *next;
	size_t size;
};

// A page changes its owner only under this lock, unless it is wholly free.
static struct spinlock common_lock;
static struct small_heap common = {.open_pages = {&common.open_pages, &common.open_pages},
                                   .closed_pages = {&common.closed_pages, &common.closed_pages}};

// Whether `common` has more than TOLERATED_BYTES free. Written under the lock, and read without it as a hint.
static atomic_bool is_common_sparse;

// The sum of `counted_bytes` over all heaps but the common one.
static atomic_size_t counted_free_bytes;

static void unlock_common(void) {
	atomic_store_explicit(&is_common_sparse, common.free_bytes > TOLERATED_BYTES, memory_order_relaxed);
	spinlock_unlock(&common_lock);
}

static void before_fork(void) {
	spinlock_lock(&common_lock);
	pages_before_fork();
}

static void in_parent(void) {
	pages_after_fork(false);
	spinlock_unlock(&common_lock);
}

static void in_child(void) {
	pages_after_fork(true);
	spinlock_unlock(&common_lock);
}

// A module may fork and go on running Lua: the child must not inherit a lock that another thread held.
__attribute__((constructor)) static void guard_forks(void) {
	(void)pthread_atfork(before_fork, in_parent, in_child);
}

void small_heap_init(struct small_heap *heap) {
	*heap = (struct small_heap){0};
	list_init(&heap->open_pages);
	list_init(&heap->closed_pages);
}

// Pages

static struct page *first_page(const struct list_node *list) {
	return list_empty(list) ? NULL : CONTAINER_OF(list->next, struct page, node);
}

static struct page *last_page(const struct list_node *list) {
	return list_empty(list) ? NULL : CONTAINER_OF(list->previous, struct page, node);
}

static void list_page(struct small_heap *heap, struct page *page, bool is_open) {
	list_append(is_open ? &heap->open_pages : &heap->closed_pages, &page->node);
	size_t opens_at = heap == &common ? SHARABLE_BYTES : page->free_bytes + (size_t)OPENING_BYTES;
	page->review_at = (uint32_t)(is_open || opens_at > CAPACITY ? CAPACITY : opens_at);
}

static void add_page(struct small_heap *heap, struct page *page, bool is_open) {
	atomic_store_explicit(&page->owner, heap, memory_order_relaxed);
	heap->page_count++;
	heap->free_bytes += page->free_bytes;
	list_page(heap, page, is_open);
}

static void remove_page(struct small_heap *heap, struct page *page) {
	list_remove(&page->node);
	heap->page_count--;
	heap->free_bytes -= page->free_bytes;
}

void small_heap_review(struct small_heap *heap, struct page *page) {
	ASSERT(page->free_bytes <= CAPACITY);
	if (page->free_bytes == CAPACITY) {
		remove_page(heap, page);
		pages_give_back(page);
	} else {
		list_remove(&page->node);
		list_page(heap, page, true);
	}
}

// Strays

static void send_outbox(struct small_heap *heap) {
	spinlock_lock(&common_lock);
	for (struct span *stray; (stray = heap->outbox) != NULL;) {
		heap->outbox = stray->next;
		struct small_heap *owner = atomic_load_explicit(&page_of(stray)->owner, memory_order_relaxed);
		if (owner == &common) {
			small_free_own(&common, stray, stray->size);
		} else {
			stray->next = atomic_load_explicit(&owner->inbox, memory_order_relaxed);
			atomic_store_explicit(&owner->inbox, stray, memory_order_relaxed);
		}
	}
	unlock_common();
	heap->outbox_count = 0;
}

void small_free_stray(struct small_heap *heap, void *block, size_t size) {
	struct span *stray = block;
	*stray = (struct span){heap->outbox, size};
	heap->outbox = stray;
	if (++heap->outbox_count == OUTBOX_CAPACITY) {
		send_outbox(heap);
	}
}

static void receive_inbox(struct small_heap *heap) {
	if (atomic_load_explicit(&heap->inbox, memory_order_relaxed) == NULL) {
		return;
	}
	spinlock_lock(&common_lock);
	struct span *strays = atomic_exchange_explicit(&heap->inbox, NULL, memory_order_relaxed);
	spinlock_unlock(&common_lock);
	for (struct span *stray = strays; stray != NULL; stray = strays) {
		strays = stray->next;
		small_free(heap, stray, stray->size); // it may have given the page away since
	}
}

// Spans

// Each size up to 64 bytes has a bin. Above that, four bins share each doubling.
static unsigned bin_of(size_t size) {
	unsigned grains = (unsigned)(size / GRAIN), shift = 29 - (unsigned)__builtin_clz(grains | 4);
	unsigned bin = 4 * shift + (grains >> shift) - SMALLEST_BLOCK / GRAIN;
	return bin < BIN_COUNT ? bin : BIN_COUNT - 1;
}

static void put_span(struct small_heap *heap, void *start, size_t size) {
	unsigned bin = bin_of(size);
	struct span *span = start;
	*span = (struct span){heap->bins[bin], size};
	heap->bins[bin] = span;
	heap->filled_bins |= 1U << bin;
}

// About the smallest span of at least `size` bytes, or NULL.
static struct span *take_span(struct small_heap *heap, size_t size) {
	unsigned bin = bin_of(size);
	if (heap->bins[bin] == NULL || heap->bins[bin]->size < size) {
		uint32_t larger = heap->filled_bins >> bin >> 1;
		if (larger == 0) {
			return NULL;
		}
		bin += 1 + (unsigned)__builtin_ctz(larger);
	}
	struct span *span = heap->bins[bin];
	heap->bins[bin] = span->next;
	heap->filled_bins ^= (uint32_t)(span->next == NULL) << bin;
	return span;
}

static void drop_cursor(struct small_heap *heap, struct cursor *cursor) {
	size_t room = cursor_room(cursor);
	if (room >= SMALLEST_BLOCK) {
		put_span(heap, cursor->next, room);
	} else if (room > 0) {
		small_free_own(heap, cursor->next, room);
	}
	*cursor = (struct cursor){0};
}

static void drop_spans(struct small_heap *heap) {
	drop_cursor(heap, &heap->cursors[0]);
	drop_cursor(heap, &heap->cursors[1]);
	for (struct span *span; (span = take_span(heap, SMALLEST_BLOCK)) != NULL;) {
		small_free_own(heap, span, span->size);
	}
}

// Closes the page. A hole that is too small for a span stays a hole.
static void harvest(struct small_heap *heap, struct page *page) {
	remove_page(heap, page);
	size_t start = SIZE_MAX;
	for (size_t word = 0; word < sizeof page->edges / sizeof *page->edges; word++) {
		for (uint64_t edges = page->edges[word]; edges != 0; edges &= edges - 1) {
			size_t edge = word * 64 + (size_t)__builtin_ctzll(edges);
			if (start == SIZE_MAX) {
				start = edge;
				continue;
			}
			size_t size = (edge - start) * GRAIN;
			if (size >= SMALLEST_BLOCK) {
				put_span(heap, page->bytes + start * GRAIN, size);
				page_flip(page, start, edge);
				page->free_bytes -= (uint32_t)size;
			}
			start = SIZE_MAX;
		}
	}
	add_page(heap, page, false);
}

// Allocation

// Takes the page that opened last. It is still in the cache, and its strays may live about as long as the new blocks.
static bool adopt_page(struct small_heap *heap) {
	spinlock_lock(&common_lock);
	struct page *page = last_page(&common.open_pages);
	if (page != NULL) {
		remove_page(&common, page);
		add_page(heap, page, true);
	}
	unlock_common();
	if (page != NULL) {
		harvest(heap, page);
	}
	return page != NULL;
}

static struct span *adopt_span(struct small_heap *heap, size_t size) {
	// A small heap may never fill the pages that do not fit this request.
	const size_t most_adoptions = heap->page_count < FEW_PAGES ? 1 : MOST_HARVESTS;
	struct span *span = NULL;
	for (size_t i = 0; span == NULL && i < most_adoptions && adopt_page(heap); i++) {
		span = take_span(heap, size);
	}
	return span;
}

// `page` may be NULL.
static struct span *add_empty_page(struct small_heap *heap, struct page *page) {
	if (page == NULL) {
		return NULL;
	}
	*page = (struct page){0};
	add_page(heap, page, false);
	struct span *span = (struct span *)(void *)page->bytes;
	span->size = CAPACITY;
	return span;
}

static struct span *find_more_spans(struct small_heap *heap, size_t size) {
	struct span *span = NULL;
	receive_inbox(heap);
	for (size_t i = 0; span == NULL && i < MOST_HARVESTS && !list_empty(&heap->open_pages); i++) {
		harvest(heap, first_page(&heap->open_pages));
		span = take_span(heap, size);
	}
	if (span == NULL && atomic_load_explicit(&is_common_sparse, memory_order_relaxed)) {
		span = adopt_span(heap, size);
	}
	if (span == NULL) {
		span = add_empty_page(heap, pages_take_used());
	}
	if (span == NULL) {
		span = adopt_span(heap, size);
	}
	return span != NULL ? span : add_empty_page(heap, pages_take_new());
}

static bool refill_cursor(struct small_heap *heap, struct cursor *cursor, size_t size) {
	drop_cursor(heap, cursor);
	struct span *span = take_span(heap, size);
	if (span == NULL && (span = find_more_spans(heap, size)) == NULL) {
		return false;
	}
	ASSERT(span->size >= size && page_of(span)->owner == heap);
	*cursor = (struct cursor){(char *)span, (char *)span + span->size};
	return true;
}

static void *cut_block(struct cursor *cursor, size_t size) {
	cursor->next += size;
	return cursor->next - size;
}

void *small_allocate_slowly(struct small_heap *heap, size_t size) {
	struct cursor *cursor = cursor_for(heap, size);
	return refill_cursor(heap, cursor, size) ? cut_block(cursor, size) : NULL;
}

void *small_allocate_aligned(struct small_heap *heap, size_t size) {
	enum { ALIGNMENT = 2 * GRAIN };
	size = in_whole_grains(size);
	struct cursor *cursor = cursor_for(heap, size);
	if (size + (uintptr_t)cursor->next % ALIGNMENT > cursor_room(cursor) &&
	    !refill_cursor(heap, cursor, size + GRAIN)) {
		return NULL;
	}
	if ((uintptr_t)cursor->next % ALIGNMENT != 0) {
		small_free_own(heap, cut_block(cursor, GRAIN), GRAIN);
	}
	return cut_block(cursor, size);
}

// Giving space away

static void give_away(struct small_heap *heap, struct page *page) {
	remove_page(heap, page);
	spinlock_lock(&common_lock);
	add_page(&common, page, page->free_bytes >= SHARABLE_BYTES);
	unlock_common();
}

static bool has_free_share(const struct small_heap *heap, size_t sixteenths) {
	return heap->free_bytes > (size_t)heap->page_count * CAPACITY / 16 * sixteenths;
}

// Gives away pages with `least_free` bytes free, as long as more than `sixteenths` of the heap is free.
static void give_away_until(struct small_heap *heap, size_t least_free, size_t sixteenths) {
	for (struct list_node *node = heap->open_pages.next;
	     node != &heap->open_pages && has_free_share(heap, sixteenths);) {
		struct page *page = CONTAINER_OF(node, struct page, node);
		node = node->next;
		if (page->free_bytes >= least_free) {
			give_away(heap, page);
		}
	}
}

static void count_free_bytes(struct small_heap *heap) {
	if (heap->free_bytes != heap->counted_bytes) {
		atomic_fetch_add_explicit(&counted_free_bytes, heap->free_bytes - heap->counted_bytes, memory_order_relaxed);
		heap->counted_bytes = heap->free_bytes;
	}
}

size_t small_heaps_free_bytes(void) {
	spinlock_lock(&common_lock);
	size_t bytes = common.free_bytes;
	spinlock_unlock(&common_lock);
	return bytes + atomic_load_explicit(&counted_free_bytes, memory_order_relaxed);
}

// Makes all free space of the heap's pages into holes.
static void gather(struct small_heap *heap) {
	drop_spans(heap);
	if (heap->outbox != NULL) {
		send_outbox(heap);
	}
	receive_inbox(heap);
}

// Without its sparse pages, a heap is at most a quarter free. So many frees come between two searches for them.
void small_heap_trim(struct small_heap *heap) {
	gather(heap);
	if (has_free_share(heap, 5)) {
		give_away_until(heap, SPARSE_BYTES, 3);
	}
	count_free_bytes(heap);
}

void small_heap_shrink(struct small_heap *heap) {
	gather(heap);
	give_away_until(heap, SHARABLE_BYTES, 0);
	count_free_bytes(heap);
}

// The pages that remain hold the strays of other heaps.
void small_heap_close(struct small_heap *heap) {
	drop_spans(heap);
	list_splice(&heap->open_pages, &heap->closed_pages);
	for (struct page *page; (page = first_page(&heap->open_pages)) != NULL;) {
		give_away(heap, page);
	}
	receive_inbox(heap);
	send_outbox(heap);
	count_free_bytes(heap);
}
