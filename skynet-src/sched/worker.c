// The worker loop: which job runs next.
//
// A ready job is in exactly one place: a worker's slot, the low-priority slot, or the global queue. After a turn, a
// worker takes the job in its own slot, or else the head of the global queue. Once per time slice the global queue goes
// first, so that two jobs which keep calling each other cannot starve it. A worker that has no job searches for a short
// time, steals a job that has waited in another worker's slot, and then parks (idle.h), or waits in the
// poller (lending.h).
#include "sched/worker.h"

#include "base/assert.h"
#include "os/clock.h"
#include "sched/monitor.h"

// How long jobs may hand the worker to each other through its slot while others wait in the global queue.
#define SLICE_NS (20 * NS_PER_US)

// The slice after a backlog's turn lasts as long as that turn, up to this. Otherwise each half of a call would go to
// the queue's tail, and wait for another such turn.
#define LONGEST_SLICE_NS NS_PER_MS

// A job that stays in a slot this long may be stolen: its worker is not about to finish its turn.
#define STEAL_AFTER_NS (4 * NS_PER_US)

// A searcher looks this long before it parks: about what parking and waking would cost.
#define SEARCH_NS (10 * NS_PER_US)

static bool works_alone(struct pool *pool, const struct worker *worker) {
	return worker->alone_until != 0 && lending_was_left_by(&pool->lending, worker->number);
}

static void enqueue(struct pool *pool, struct worker *worker, struct job *job) {
	run_queue_push(&pool->queue, job);
	if (!works_alone(pool, worker)) {
		idle_wake(&pool->idle);
	}
}

static bool put_low_priority(struct pool *pool, struct job *job) {
	if (!atomic_compare_exchange_strong(&pool->low_priority_slot, &(struct job *){NULL}, job)) {
		return false; // it holds an earlier low-priority job
	}
	atomic_fetch_add_explicit(&pool->low_priority_fills, 1, memory_order_relaxed);
	return true;
}

static struct job *take_low_priority(struct pool *pool) {
	return atomic_load(&pool->low_priority_slot) == NULL ? NULL : atomic_exchange(&pool->low_priority_slot, NULL);
}

static bool put_in_slot(struct worker *worker, struct job *job) {
	if (atomic_load_explicit(&worker->slot, memory_order_relaxed) != NULL) {
		return false;
	}
	uint32_t fills = atomic_load_explicit(&worker->fills, memory_order_relaxed);
	atomic_store_explicit(&worker->fills, fills + 1, memory_order_relaxed);
	atomic_store(&worker->slot, job);
	return true;
}

void worker_ready(struct pool *pool, struct worker *worker, struct job *job) {
	ASSERT(pthread_equal(worker->thread, pthread_self()));
	bool is_low_priority = job == atomic_load_explicit(&pool->low_priority_job, memory_order_relaxed);
	if (!(is_low_priority && put_low_priority(pool, job)) && !put_in_slot(worker, job)) {
		enqueue(pool, worker, job);
	} else if (!works_alone(pool, worker)) {
		idle_ensure_napper(&pool->idle);
	}
}

static struct job *empty_slot(struct worker *worker) {
	return atomic_load(&worker->slot) == NULL ? NULL : atomic_exchange(&worker->slot, NULL);
}

static uint32_t fills_of(struct worker *worker) {
	return atomic_load_explicit(&worker->fills, memory_order_relaxed);
}

static struct job *steal_if_waiting(struct worker *victim) {
	uint32_t fills = fills_of(victim);
	uint64_t deadline = 0;
	while (atomic_load(&victim->slot) != NULL && fills_of(victim) == fills) {
		uint64_t now = clock_ns();
		if (deadline == 0) {
			deadline = now + STEAL_AFTER_NS;
		} else if (now >= deadline) {
			return empty_slot(victim);
		}
	}
	return NULL;
}

// With no worker idle there is no napper. So each busy worker checks one slot per slice, and moves a job that has
// waited there for the whole slice to the global queue.
static void check_steal_target(struct pool *pool, struct worker *worker) {
	struct worker *steal_target = &pool->workers[worker->steal_target];
	struct job *waiting = fills_of(steal_target) == worker->steal_target_fills ? empty_slot(steal_target) : NULL;
	if (waiting != NULL) {
		pool_enqueue(pool, waiting);
	}
	struct job *low_priority = take_low_priority(pool);
	if (low_priority != NULL) {
		pool_enqueue(pool, low_priority);
	}
	worker->steal_target = (worker->steal_target + 1) % pool->worker_count;
	worker->steal_target_fills = fills_of(&pool->workers[worker->steal_target]);
}

// Senders skip the wake-up while a worker searches, so the last searcher must look for work again.
void worker_wake_if_work_remains(struct pool *pool) {
	if (!run_queue_empty(&pool->queue)) {
		idle_wake(&pool->idle);
		return;
	}
	bool needs_napper = atomic_load(&pool->low_priority_slot) != NULL;
	for (int i = 0; !needs_napper && i < pool->worker_count; i++) {
		needs_napper = atomic_load(&pool->workers[i].slot) != NULL;
	}
	if (needs_napper) {
		idle_ensure_napper(&pool->idle);
	}
}

// Whether another worker is running, and has been filling slots.
static bool slots_in_use(struct pool *pool, struct worker *worker) {
	uint32_t fills = atomic_load_explicit(&pool->low_priority_fills, memory_order_relaxed);
	for (int i = 0; i < pool->worker_count; i++) {
		fills += fills_of(&pool->workers[i]);
	}
	bool changed = fills != worker->fills_seen;
	worker->fills_seen = fills;
	return changed && atomic_load(&pool->idle.parked_count) + atomic_load(&pool->idle.searching) < pool->worker_count;
}

static struct job *search(struct pool *pool, uint64_t deadline) {
	struct job *job = run_queue_pop(&pool->queue);
	if (job == NULL) {
		job = take_low_priority(pool);
	}
	for (int i = 0; job == NULL && i < pool->worker_count; i++) {
		job = steal_if_waiting(&pool->workers[i]);
	}
	while (job == NULL && clock_ns() < deadline) {
		job = run_queue_pop(&pool->queue);
	}
	return job;
}

// Starts a stopped stopwatch, or stops a running one. The same subtraction does both.
static void toggle_stopwatch(struct worker *worker) {
	uint64_t state = atomic_load_explicit(&worker->busy, memory_order_relaxed);
	uint64_t rest = worker->turn.now - (state & ~STOPWATCH_RUNNING);
	atomic_store_explicit(&worker->busy, rest | (~state & STOPWATCH_RUNNING), memory_order_relaxed);
}

// Runs the poller that the worker has borrowed, and waits in it unless that makes a job ready.
static void poll_for_jobs(struct pool *pool, struct worker *worker) {
	const struct sched_poller *poller = pool->lending.poller;
	enum poller_load load = poller->run();
	if (atomic_load(&worker->slot) == NULL) {
		idle_prepare_to_poll(&pool->idle, &worker->sleeper, poller->wake);
		worker_wake_if_work_remains(pool);
		poller->wait();
		idle_resume(&pool->idle, &worker->sleeper);
		load = poller->run();
	}
	uint64_t now = clock_ns();
	bool is_vacant = lending_leave(&pool->lending, worker->number, load, now);
	worker->alone_until = is_vacant && load == POLLER_LIGHT ? now + ALONE_NS : 0;
}

static void wait_for_work(struct pool *pool, struct worker *worker) {
	bool offers_to_nap = slots_in_use(pool, worker);
	worker->alone_until = 0;
	if (!offers_to_nap && lending_borrow(&pool->lending)) {
		poll_for_jobs(pool, worker);
	} else {
		bool is_napper = idle_prepare_to_park(&pool->idle, &worker->sleeper, offers_to_nap);
		worker_wake_if_work_remains(pool);
		idle_sleep(&pool->idle, &worker->sleeper, is_napper);
	}
	monitor_resume(pool);
}

// NULL when the pool stops.
static struct job *await_job(struct pool *pool, struct worker *worker) {
	toggle_stopwatch(worker);
	idle_begin_search(&pool->idle);
	struct job *job = search(pool, works_alone(pool, worker) ? 0 : worker->turn.now + SEARCH_NS);
	while (job == NULL && !atomic_load(&pool->stopping)) {
		wait_for_work(pool, worker);
		job = empty_slot(worker);
		if (job == NULL) {
			job = search(pool, 0);
		}
	}
	if (idle_end_search(&pool->idle) && !works_alone(pool, worker)) {
		worker_wake_if_work_remains(pool);
	}
	worker->turn.now = clock_ns();
	toggle_stopwatch(worker);
	return job;
}

static uint64_t slice_after(uint64_t turn_ns) {
	uint64_t slice = turn_ns < LONGEST_SLICE_NS ? turn_ns : LONGEST_SLICE_NS;
	return slice > SLICE_NS ? slice : SLICE_NS;
}

// `unfinished` is the job that has just run for `turn_ns`, if it wants another turn.
static struct job *next_job(struct pool *pool, struct worker *worker, struct job *unfinished, uint64_t turn_ns) {
	struct job *job = empty_slot(worker);
	if (worker->turn.now >= worker->slice_end) {
		worker->slice_end = worker->turn.now + (unfinished != NULL ? slice_after(turn_ns) : SLICE_NS);
		if (atomic_load(&pool->idle.parked_count) == 0) {
			check_steal_target(pool, worker);
		}
		if (job != NULL && !run_queue_empty(&pool->queue)) {
			enqueue(pool, worker, job);
			job = NULL;
		}
	}
	if (job == NULL) {
		job = run_queue_pop(&pool->queue);
	}
	if (job == NULL) {
		return unfinished != NULL ? unfinished : await_job(pool, worker);
	}
	if (unfinished != NULL) {
		enqueue(pool, worker, unfinished);
	}
	return job;
}

void worker_run(struct pool *pool, struct worker *worker) {
	worker->turn.now = clock_ns();
	toggle_stopwatch(worker);
	struct job *job = await_job(pool, worker);
	while (job != NULL && !atomic_load_explicit(&pool->stopping, memory_order_relaxed)) {
		uint64_t began = worker->turn.now;
		bool again = pool->client->run(job, &worker->turn);
		job = next_job(pool, worker, again ? job : NULL, worker->turn.now - began);
		if (worker->alone_until != 0 && worker->turn.now >= worker->alone_until) {
			worker->alone_until = 0;
			worker_wake_if_work_remains(pool);
		}
	}
}
