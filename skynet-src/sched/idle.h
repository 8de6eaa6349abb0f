// Who to wake. A worker without a job is searching (awake, looking) or parked. One parked worker may be the napper,
// which sleeps only briefly, and then looks for jobs that wait in a busy worker's slot.
//
// No wake-up is lost because both sides write first and read second, all sequentially consistent. A thread that
// adds a job publishes it, and then calls idle_wake or idle_ensure_napper. A worker that stops searching records that
// here, and then looks for work again.
#ifndef SCHED_IDLE_H
#define SCHED_IDLE_H

#include "base/list.h"
#include "os/parker.h"
#include "spinlock.h"

struct sleeper {
	struct list_node node; // under the lock; listed while parked
	struct parker parker;
	void (*wake_poller)(void); // under the lock; NULL unless it waits in a poller instead of its parker
};

struct idle {
	struct spinlock lock;
	struct list_node parked;        // under the lock; the last to park has the warmest cache and wakes first
	atomic_int parked_count;        // written under the lock
	struct sleeper *_Atomic napper; // written under the lock
	atomic_int searching;
};

void idle_wake_parked(struct idle *idle);

// There is a job for anyone to take. One searcher is enough: if it finds work and more is left, it wakes the next.
static inline void idle_wake(struct idle *idle) {
	if (atomic_load(&idle->searching) == 0 && atomic_load(&idle->parked_count) > 0) {
		idle_wake_parked(idle);
	}
}

// There is a job in a slot. If no worker is napping, one wakes, and then steals the job or becomes the napper.
static inline void idle_ensure_napper(struct idle *idle) {
	if (atomic_load(&idle->napper) == NULL) {
		idle_wake(idle);
	}
}

static inline void idle_begin_search(struct idle *idle) {
	atomic_fetch_add(&idle->searching, 1);
}

// The searcher has found a job. True if it was the last one, which must look for more work.
static inline bool idle_end_search(struct idle *idle) {
	return atomic_fetch_sub(&idle->searching, 1) == 1;
}

// The searcher gives up. Returns whether it is now the napper. It must look for work once more, and then pass that
// result to idle_sleep.
bool idle_prepare_to_park(struct idle *idle, struct sleeper *sleeper, bool offers_to_nap);

// Returns as a searcher again.
void idle_sleep(struct idle *idle, struct sleeper *sleeper, bool is_napper);

// The same for a searcher that will wait in a poller. It counts as parked, and is the last to be woken. It must look
// for work once more, wait, and then call idle_resume.
void idle_prepare_to_poll(struct idle *idle, struct sleeper *sleeper, void (*wake_poller)(void));

void idle_resume(struct idle *idle, struct sleeper *sleeper);

#endif
