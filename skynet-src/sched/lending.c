// Passes the poller between its owner and the workers.
#include "sched/lending.h"

#include "base/assert.h"

#define TICK_NS NS_PER_MS

// After this long without events, the owner's ticks cost more than the wake-ups that lending saves.
#define QUIET_NS (4 * NS_PER_MS)

void lending_offer(struct lending *lending, const struct sched_poller *poller) {
	ASSERT(lending->holder == LENDING_OFF);
	uint64_t now = clock_ns();
	lending->poller = poller;
	lending->left_at = now;
	lending->last_event = now;
	lending->holder = LENDING_OFFERED;
}

static bool take_back(struct lending *lending) {
	uint64_t now = clock_ns();
	int holder = atomic_load(&lending->holder);
	bool is_quiet = now > lending->last_event + QUIET_NS;
	if (holder > 0 && (is_quiet || now > lending->left_at + ALONE_NS)) {
		return atomic_compare_exchange_strong(&lending->holder, &holder, LENDING_OFF);
	}
	if (holder == LENDING_BORROWED && is_quiet &&
	    atomic_compare_exchange_strong(&lending->holder, &holder, LENDING_RECALLED)) {
		lending->poller->wake();
	}
	return holder == LENDING_OFF;
}

void lending_stand_by(struct lending *lending) {
	do {
		park(&lending->owner, clock_ns() + TICK_NS);
	} while (!take_back(lending));
}

bool lending_borrow(struct lending *lending) {
	int holder = atomic_load(&lending->holder);
	return holder > 0 && atomic_compare_exchange_strong(&lending->holder, &holder, LENDING_BORROWED);
}

bool lending_leave(struct lending *lending, int worker_number, enum poller_load load, uint64_t now) {
	atomic_store_explicit(&lending->left_at, now, memory_order_relaxed); // published by the change of `holder`
	if (load != POLLER_QUIET) {
		atomic_store_explicit(&lending->last_event, now, memory_order_relaxed);
	}
	if (load != POLLER_HEAVY &&
	    atomic_compare_exchange_strong(&lending->holder, &(int){LENDING_BORROWED}, worker_number)) {
		return true;
	}
	atomic_store(&lending->holder, LENDING_OFF);
	unpark(&lending->owner);
	return false;
}
