// The pool of pages.
//
// Memory comes from the system in regions of 2 MB. A region's first page says which of the others are free, and in
// which stock each of those is. Each thread also caches a few free pages, so most pages change hands without the lock.
//
// A background thread, the keeper, does what is slow. It releases the pages that nobody has needed for a second. While
// the pool grows fast, it also fills the next region ahead of time. So that region can be one huge page, and no worker
// waits for the kernel to find and clear it. Filling can occupy a core for milliseconds, which delays messages more
// than the page faults of slow growth do. A small pool has no keeper and no huge pages.
#include "base/memory_pages.h"

#include "base/assert.h"
#include "base/list.h"
#include "base/running.h"
#include "os/clock.h"
#include "os/mapping.h"
#include "os/parker.h"
#include "os/thread.h"
#include "spinlock.h"

#include <string.h>

enum {
	REGION_BYTES = 2 * 1024 * 1024,
	REGION_PAGES = REGION_BYTES / PAGE_BYTES,
	USABLE_PAGES = REGION_PAGES - 1,
	SMALL_POOL_PAGES = REGION_PAGES,      // up to this size, no region is filled
	LARGE_POOL_PAGES = 32 * REGION_PAGES, // from this size on, filled pages stay when the pool stops growing
	LEAST_RESERVE_PAGES = 256,
	LAP_PAGES = 256, // growth is timed in laps of this many pages
	FAST_LAP_MS = 10,
	CACHED_PAGES = 64,
	CACHE_LINE = 64,
	REGION_BUCKETS = 512,
};

// The kinds of free pages.
enum stock {
	USED,   // resident, because a heap has used it
	FILLED, // resident, because the keeper has filled its region
	ABSENT, // not resident
	STOCK_COUNT
};

struct page_set {
	uint64_t bits[REGION_PAGES / 64];
	size_t count;
};

struct region {
	struct share {
		struct list_node node; // in the stock's list, unless `pages` is empty
		struct page_set pages;
	} shares[STOCK_COUNT];
	struct region *next_in_bucket;
};

static struct {
	struct spinlock lock; // guards the rest, and every struct region
	struct list_node shares[STOCK_COUNT];
	size_t counts[STOCK_COUNT];
	size_t taken;
	size_t unneeded; // the lowest that counts[USED] has been in this second
	bool has_grown;  // since the keeper last released pages
	struct {
		size_t pages;
		uint64_t began_at;
		bool last_was_fast;
	} lap;
	bool has_keeper;
	bool keeper_will_release; // it has set itself a time for that
	struct parker keeper;
} pool = {.shares = {{&pool.shares[USED], &pool.shares[USED]},
                     {&pool.shares[FILLED], &pool.shares[FILLED]},
                     {&pool.shares[ABSENT], &pool.shares[ABSENT]}}};

// A hash table of all regions, by address. Under the pool's lock.
static struct region *regions[REGION_BUCKETS];

// Stocks

static struct region *region_of(const void *address) {
	return (struct region *)((const char *)address - (uintptr_t)address % REGION_BYTES);
}

// The link that points to the region, or else the NULL at the end of its bucket.
static struct region **link_to(const struct region *region) {
	struct region **link = &regions[(uintptr_t)region / REGION_BYTES % REGION_BUCKETS];
	while (*link != NULL && *link != region) {
		link = &(*link)->next_in_bucket;
	}
	return link;
}

bool pages_contain(const void *address) {
	spinlock_lock(&pool.lock);
	bool contains = *link_to(region_of(address)) != NULL;
	spinlock_unlock(&pool.lock);
	return contains;
}

static char *page_at(struct region *region, size_t index) {
	return (char *)region + index * PAGE_BYTES;
}

static bool has_page(const struct page_set *set, size_t index) {
	return index < REGION_PAGES && (set->bits[index / 64] >> index % 64 & 1) != 0;
}

static void put(enum stock stock, char *page) {
	struct region *region = region_of(page);
	struct share *share = &region->shares[stock];
	size_t index = (size_t)(page - (char *)region) / PAGE_BYTES;
	ASSERT(index > 0 && !has_page(&share->pages, index));
	share->pages.bits[index / 64] |= (uint64_t)1 << index % 64;
	if (share->pages.count++ == 0) {
		list_append(&pool.shares[stock], &share->node);
	}
	pool.counts[stock]++;
}

// Takes from the region that joined the stock last. So the others gather free pages, and may become wholly free.
static char *take(enum stock stock) {
	if (pool.counts[stock] == 0) {
		return NULL;
	}
	struct share *share = CONTAINER_OF(pool.shares[stock].previous, struct share, node);
	size_t word = 0;
	while (share->pages.bits[word] == 0) {
		word++;
	}
	size_t index = word * 64 + (size_t)__builtin_ctzll(share->pages.bits[word]);
	share->pages.bits[word] &= share->pages.bits[word] - 1;
	if (--share->pages.count == 0) {
		list_remove(&share->node);
	}
	pool.counts[stock]--;
	pool.taken++;
	return page_at(region_of(share), index);
}

static struct page_set take_share(struct region *region, enum stock stock) {
	struct share *share = &region->shares[stock];
	struct page_set pages = share->pages;
	if (pages.count > 0) {
		list_remove(&share->node);
		share->pages = (struct page_set){0};
		pool.counts[stock] -= pages.count;
	}
	return pages;
}

// Called without the lock.
static bool add_region(enum stock stock) {
	struct region *region = mapping_new(REGION_BYTES);
	if (region == NULL) {
		return false;
	}
	if (stock == FILLED) {
		mapping_fill(region, REGION_BYTES);
	}
	*region = (struct region){0}; // takes the page fault outside the lock
	spinlock_lock(&pool.lock);
	*link_to(region) = region;
	for (size_t index = 1; index < REGION_PAGES; index++) {
		put(stock, page_at(region, index));
	}
	spinlock_unlock(&pool.lock);
	return true;
}

// The keeper

// Used pages up to this number stay resident. Releasing a page splits its huge page, so small changes should not.
static size_t reserve(void) {
	return LEAST_RESERVE_PAGES + pool.taken / 32;
}

// Absent pages are used up before the pool grows, except for a region's worth. A worker adds such a region when the
// keeper is late, and the keeper must not then wait until the worker has taken a fault for each of its pages.
static bool needs_filled_region(void) {
	return pool.has_grown && pool.lap.last_was_fast && pool.taken > SMALL_POOL_PAGES &&
	       pool.counts[FILLED] < REGION_PAGES / 2 && pool.counts[ABSENT] < REGION_PAGES;
}

static bool has_spare_filled_pages(void) {
	return pool.taken < LARGE_POOL_PAGES && pool.counts[FILLED] > 0;
}

static bool may_release(void) {
	return pool.counts[USED] > reserve() || has_spare_filled_pages();
}

static void release_runs(struct region *region, const struct page_set *pages) {
	for (size_t start = 0, end = 0; start < REGION_PAGES; start = ++end) {
		while (has_page(pages, end)) {
			end++;
		}
		if (end > start) {
			mapping_release(page_at(region, start), (end - start) * PAGE_BYTES);
		}
	}
}

// Releases the pages that one region has in the stock, and returns their number. Unlocks meanwhile.
static size_t release_share(enum stock stock) {
	struct region *region = region_of(pool.shares[stock].next);
	const struct page_set pages = take_share(region, stock);
	bool is_empty = pages.count + region->shares[ABSENT].pages.count == USABLE_PAGES;
	if (is_empty) {
		take_share(region, ABSENT);
		*link_to(region) = region->next_in_bucket;
	}
	spinlock_unlock(&pool.lock);
	if (is_empty) {
		mapping_delete(region, REGION_BYTES);
	} else {
		release_runs(region, &pages);
	}
	spinlock_lock(&pool.lock);
	for (size_t index = 0; !is_empty && index < REGION_PAGES; index++) {
		if (has_page(&pages, index)) {
			put(ABSENT, page_at(region, index));
		}
	}
	return pages.count;
}

static void release_unneeded(void) {
	for (size_t released = 0; pool.unneeded > reserve() + released && pool.counts[USED] > 0;) {
		released += release_share(USED);
	}
	while (!pool.has_grown && has_spare_filled_pages()) {
		release_share(FILLED);
	}
	pool.has_grown = false;
}

static void *keep(void *unused) {
	thread_set_name("pages");
	for (uint64_t release_at = PARK_FOREVER;;) {
		uint64_t now = clock_ns();
		spinlock_lock(&pool.lock);
		if (now >= release_at) {
			release_unneeded();
			release_at = PARK_FOREVER;
		}
		if (release_at == PARK_FOREVER && may_release()) {
			pool.unneeded = pool.counts[USED];
			release_at = now + NS_PER_SECOND;
		}
		pool.keeper_will_release = release_at != PARK_FOREVER;
		bool fills = needs_filled_region();
		spinlock_unlock(&pool.lock);
		if (!fills || !add_region(FILLED)) {
			park(&pool.keeper, release_at);
		}
	}
	return unused;
}

static void unlock_and_call_keeper(bool has_work) {
	bool starts = has_work && !pool.has_keeper;
	pool.has_keeper |= starts;
	spinlock_unlock(&pool.lock);
	if (starts) {
		uint32_t service = running_handle;
		running_handle = 0; // the thread's memory is no service's leak
		pthread_t thread;
		bool started = thread_start(&thread, keep, NULL) == 0 && pthread_detach(thread) == 0;
		running_handle = service;
		spinlock_lock(&pool.lock);
		pool.has_keeper = started;
		spinlock_unlock(&pool.lock);
	} else if (has_work) {
		unpark(&pool.keeper);
	}
}

// Each thread's cache

static _Thread_local struct cache {
	atomic_size_t count; // only its own thread changes it
	bool is_open;
	struct list_node node;     // in `caches`, while it is open
	char *pages[CACHED_PAGES]; // the last is the most recently used
} cache;

static struct list_node caches = {&caches, &caches}; // under the pool's lock

static void set_cache_count(size_t count) {
	atomic_store_explicit(&cache.count, count, memory_order_relaxed);
}

static void flush_oldest(size_t count) {
	spinlock_lock(&pool.lock);
	for (size_t i = 0; i < count; i++) {
		put(USED, cache.pages[i]);
	}
	pool.taken -= count;
	unlock_and_call_keeper(!pool.keeper_will_release && may_release());
	set_cache_count(cache.count - count);
	memmove((void *)cache.pages, (void *)&cache.pages[count], cache.count * sizeof *cache.pages);
}

void pages_flush_cache(void) {
	flush_oldest(cache.count);
}

static pthread_key_t exit_key;

static void flush_at_exit(void *unused) {
	(void)unused;
	pages_flush_cache();
	spinlock_lock(&pool.lock);
	list_remove(&cache.node);
	spinlock_unlock(&pool.lock);
	cache.is_open = false;
}

static void create_exit_key(void) {
	(void)pthread_key_create(&exit_key, flush_at_exit);
}

static void open_cache(void) {
	if (cache.is_open) {
		return;
	}
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, create_exit_key);
	cache.is_open = pthread_setspecific(exit_key, &cache) == 0;
	if (cache.is_open) {
		spinlock_lock(&pool.lock);
		list_append(&caches, &cache.node);
		spinlock_unlock(&pool.lock);
	}
}

static void refill_cache(void) {
	open_cache();
	spinlock_lock(&pool.lock);
	set_cache_count(pool.counts[USED] < CACHED_PAGES / 2 ? pool.counts[USED] : CACHED_PAGES / 2);
	for (size_t i = cache.count; i-- > 0;) {
		cache.pages[i] = take(USED); // to be used by rising address
	}
	if (pool.unneeded > pool.counts[USED]) {
		pool.unneeded = pool.counts[USED];
	}
	spinlock_unlock(&pool.lock);
}

void *pages_take_used(void) {
	if (cache.count == 0) {
		refill_cache();
	}
	if (cache.count == 0) {
		return NULL;
	}
	set_cache_count(cache.count - 1);
	return cache.pages[cache.count];
}

static void note_growth(void) {
	pool.has_grown = true;
	if (++pool.lap.pages == LAP_PAGES) {
		uint64_t now = clock_ns();
		pool.lap.last_was_fast = (now - pool.lap.began_at) / NS_PER_MS < FAST_LAP_MS;
		pool.lap.began_at = now;
		pool.lap.pages = 0;
	}
}

void *pages_take_new(void) {
	char *page;
	do {
		spinlock_lock(&pool.lock);
		page = take(pool.counts[FILLED] > 0 ? FILLED : ABSENT);
		note_growth();
		unlock_and_call_keeper(needs_filled_region());
	} while (page == NULL && add_region(ABSENT));
	// The keeper has cleared the page on another core. Asked for together, its lines arrive in parallel.
	for (size_t offset = 0; page != NULL && offset < PAGE_BYTES; offset += CACHE_LINE) {
		__builtin_prefetch(page + offset, 1);
	}
	return page;
}

void pages_give_back(void *page) {
	open_cache();
	if (cache.count == CACHED_PAGES) {
		flush_oldest(CACHED_PAGES / 2);
	}
	cache.pages[cache.count] = page;
	set_cache_count(cache.count + 1);
}

void pages_before_fork(void) {
	spinlock_lock(&pool.lock);
}

void pages_after_fork(bool in_child) {
	if (in_child) {
		pool.has_keeper = pool.keeper_will_release = false;
		list_init(&caches); // the other threads do not exist here
		cache.is_open = false;
		list_init(&cache.node);
	}
	spinlock_unlock(&pool.lock);
}

struct page_totals pages_totals(void) {
	spinlock_lock(&pool.lock);
	size_t taken = pool.taken, resident = taken + pool.counts[USED] + pool.counts[FILLED];
	for (const struct list_node *node = caches.next; node != &caches; node = node->next) {
		size_t cached = CONTAINER_OF(node, struct cache, node)->count;
		taken -= cached < taken ? cached : taken; // a thread may have just flushed these pages
	}
	spinlock_unlock(&pool.lock);
	return (struct page_totals){taken * PAGE_BYTES, resident * PAGE_BYTES};
}
