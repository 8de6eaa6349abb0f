// Moves workers between searching and parked.
#include "sched/idle.h"

#include "base/assert.h"
#include "base/memory.h"
#include "os/clock.h"

// The longest that a job waits behind a busy worker while another is idle.
#define NAP_NS (100 * NS_PER_US)

// The worker is counted as searching first. Otherwise a sender could see no searcher, and wake a second worker.
static void make_searcher(struct idle *idle, struct sleeper *sleeper) {
	ASSERT(spinlock_is_held(&idle->lock) && !list_empty(&sleeper->node));
	idle_begin_search(idle);
	list_remove(&sleeper->node);
	sleeper->wake_poller = NULL;
	atomic_fetch_sub(&idle->parked_count, 1);
	if (atomic_load(&idle->napper) == sleeper) {
		atomic_store(&idle->napper, NULL);
	}
}

// Lists a searcher just before `next`. The last sleeper of the list is woken first.
static void make_sleeper(struct idle *idle, struct sleeper *sleeper, struct list_node *next) {
	ASSERT(spinlock_is_held(&idle->lock) && list_empty(&sleeper->node) && atomic_load(&idle->searching) > 0);
	list_append(next, &sleeper->node);
	atomic_fetch_add(&idle->parked_count, 1);
	atomic_fetch_sub(&idle->searching, 1);
}

void idle_wake_parked(struct idle *idle) {
	struct sleeper *sleeper = NULL;
	void (*wake_poller)(void) = NULL;
	spinlock_lock(&idle->lock);
	if (atomic_load(&idle->searching) == 0 && !list_empty(&idle->parked)) {
		sleeper = CONTAINER_OF(idle->parked.previous, struct sleeper, node);
		wake_poller = sleeper->wake_poller;
		make_searcher(idle, sleeper);
	}
	spinlock_unlock(&idle->lock);
	if (wake_poller != NULL) {
		wake_poller();
	} else if (sleeper != NULL) {
		unpark(&sleeper->parker);
	}
}

bool idle_prepare_to_park(struct idle *idle, struct sleeper *sleeper, bool offers_to_nap) {
	spinlock_lock(&idle->lock);
	bool is_napper = offers_to_nap && atomic_load(&idle->napper) == NULL;
	if (is_napper) {
		atomic_store(&idle->napper, sleeper);
	}
	make_sleeper(idle, sleeper, &idle->parked);
	spinlock_unlock(&idle->lock);
	return is_napper;
}

void idle_sleep(struct idle *idle, struct sleeper *sleeper, bool is_napper) {
	if (!park(&sleeper->parker, clock_ns() + (is_napper ? NAP_NS : NS_PER_SECOND)) && !is_napper) {
		memory_thread_idle();
		park(&sleeper->parker, PARK_FOREVER);
	}
	idle_resume(idle, sleeper);
}

void idle_prepare_to_poll(struct idle *idle, struct sleeper *sleeper, void (*wake_poller)(void)) {
	spinlock_lock(&idle->lock);
	sleeper->wake_poller = wake_poller;
	make_sleeper(idle, sleeper, idle->parked.next);
	spinlock_unlock(&idle->lock);
}

void idle_resume(struct idle *idle, struct sleeper *sleeper) {
	spinlock_lock(&idle->lock);
	if (!list_empty(&sleeper->node)) {
		make_searcher(idle, sleeper);
	}
	spinlock_unlock(&idle->lock);
}
