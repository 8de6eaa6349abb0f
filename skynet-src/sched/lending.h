// Lends the poller to the workers, so that the thread which reads a request also handles it.
//
// Waking a thread costs more than a small request does. A request would wake three: the poller's owner, a worker, and a
// second worker to help the first. So while events are frequent and the workers have time to spare, the owner lends
// its poller and stands by. An idle worker then waits in the poller instead of parking. When events come, that worker
// handles them, leaves the poller vacant, and *works alone*: for up to ALONE_NS, its new jobs wake no other worker.
//
// The owner looks once every tick. It takes the poller back if no worker has polled for ALONE_NS, or if the events have
// stopped. So a long turn delays other input and jobs by at most ALONE_NS and one tick. Under heavy load, the worker
// gives the poller back at once.
//
// No job is forgotten, by the argument of idle.h. A worker publishes a job, and then reads whether it still works
// alone. Whoever takes the poller first changes `holder`, and then looks for jobs.
#ifndef SCHED_LENDING_H
#define SCHED_LENDING_H

#include "os/clock.h"
#include "os/parker.h"
#include "sched/sched.h"

#include <limits.h>

#define ALONE_NS (400 * NS_PER_US)

// A `holder` above zero means that the poller is vacant. It is the number of the worker that left it, counted from 1.
enum {
	LENDING_OFF = 0,
	LENDING_BORROWED = -1,
	LENDING_RECALLED = -2,     // borrowed, and the owner waits for it
	LENDING_OFFERED = INT_MAX, // vacant, and no worker has had it yet
};

// All zeros is not lent.
struct lending {
	atomic_int holder;                         // each change passes the poller's state on to the next thread
	const struct sched_poller *_Atomic poller; // set before it is first lent
	_Atomic uint64_t left_at;                  // when it last became vacant
	_Atomic uint64_t last_event;
	struct parker owner;
};

// The owner's side. lending_stand_by returns when the owner has the poller again.
void lending_offer(struct lending *lending, const struct sched_poller *poller);
void lending_stand_by(struct lending *lending);

// A worker's side. False if the poller is not vacant.
bool lending_borrow(struct lending *lending);

// Leaves the poller, whose last run gave `load`. False if the poller has gone back to its owner.
bool lending_leave(struct lending *lending, int worker_number, enum poller_load load, uint64_t now);

// Whether nobody has taken the poller since this worker left it.
static inline bool lending_was_left_by(struct lending *lending, int worker_number) {
	return atomic_load(&lending->holder) == worker_number;
}

#endif
