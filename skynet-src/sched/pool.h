// The state that the workers and the monitor have in common.
#ifndef SCHED_POOL_H
#define SCHED_POOL_H

#include "sched/idle.h"
#include "sched/lending.h"
#include "sched/run_queue.h"

#include <pthread.h>
#include <stdalign.h>

enum { CACHE_LINE = 64 };

// What the monitor last saw of a worker. Only the monitor writes it, and it clears `seconds` before it changes
// `version`.
struct sample {
	_Atomic uint64_t version;
	atomic_uint seconds; // for which the version has stood still
};

// A stopwatch in one word, so that any thread can read it. While it runs, this bit is set, and the other bits are the
// current time minus the total. While it is stopped, they are the total.
#define STOPWATCH_RUNNING (UINT64_C(1) << 63)

struct worker {
	// The first job that the running one made ready. It usually is the other half of a call, and runs best right here,
	// next. Only this worker fills the slot; anyone may empty it.
	alignas(CACHE_LINE) struct job *_Atomic slot;
	_Atomic uint32_t fills; // counts the jobs put in the slot: if it stands still, one job has been waiting there

	alignas(CACHE_LINE) struct activity activity;
	struct sleeper sleeper;
	_Atomic pthread_t thread;
	_Atomic uint64_t busy;          // a stopwatch, which only the worker starts and stops
	_Atomic uint64_t busy_reported; // the readers' high-water mark
	struct sample sample;

	// The worker's own.
	struct turn turn;
	int number;                  // counted from 1
	uint64_t alone_until;        // 0 unless it works alone (lending.h)
	uint64_t slice_end;          // when the global queue is next served ahead of the slot
	uint32_t fills_seen;         // every worker's fills, summed at the last search
	int steal_target;            // the worker whose slot it checks at the end of this slice
	uint32_t steal_target_fills; // that worker's `fills` at the start of the slice
};

struct pool {
	alignas(CACHE_LINE) struct run_queue queue;
	alignas(CACHE_LINE) struct idle idle;
	alignas(CACHE_LINE) struct lending lending;

	// The low-priority job waits here for an idle worker, or for the end of a slice if none is idle.
	alignas(CACHE_LINE) struct job *_Atomic low_priority_slot;
	_Atomic uint32_t low_priority_fills;

	alignas(CACHE_LINE) const struct sched_client *client;
	struct job *_Atomic low_priority_job;
	struct job *_Atomic dedicated_job;
	struct worker *workers;
	atomic_int worker_count; // set once `workers` is ready to be read
	atomic_bool stopping;
	atomic_int running;    // threads that have not yet returned
	struct parker stopped; // the main thread waits here for them

	pthread_t monitor;
	struct parker monitor_parker;
	atomic_bool monitor_paused; // it stops ticking while every worker is parked

	// The dedicated thread, which exists from the first sched_dedicate_thread.
	pthread_t dedicated_thread;
	atomic_bool has_dedicated_thread;
	struct job *_Atomic dedicated_ready; // ready, and not yet taken
	struct parker dedicated_parker;
};

static inline void pool_enqueue(struct pool *pool, struct job *job) {
	run_queue_push(&pool->queue, job);
	idle_wake(&pool->idle);
}

#endif
