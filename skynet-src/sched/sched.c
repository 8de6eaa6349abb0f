// Starts and stops the threads of the process's one pool, and routes each ready job to them.
#include "base/alloc.h"
#include "base/assert.h"
#include "base/high_water.h"
#include "os/clock.h"
#include "os/thread.h"
#include "sched/monitor.h"
#include "sched/worker.h"

static struct pool pool = {.idle.parked = {&pool.idle.parked, &pool.idle.parked}};
static _Thread_local struct worker *this_worker;

static void note_thread_exit(void) {
	if (atomic_fetch_sub(&pool.running, 1) == 1) {
		unpark(&pool.stopped);
	}
}

// Runs a worker, or the monitor if `worker` is NULL.
static void *run_thread(void *worker) {
	thread_set_name(worker != NULL ? "worker" : "monitor");
	this_worker = worker;
	if (worker != NULL) {
		this_worker->thread = pthread_self(); // set here, because the worker may read it before thread_start returns
		worker_run(&pool, worker);
	} else {
		monitor_run(&pool);
	}
	note_thread_exit();
	return NULL;
}

int sched_start(const struct sched_client *client, const int *weights, int workers) {
	ASSERT(pool.workers == NULL && workers > 0);
	size_t size = (size_t)workers * sizeof *pool.workers;
	pool.client = client;
	pool.workers = memset(must_have(aligned_alloc(CACHE_LINE, size), size), 0, size);
	for (int i = 0; i < workers; i++) {
		struct worker *worker = &pool.workers[i];
		worker->turn = (struct turn){.weight = weights[i], .activity = &worker->activity};
		worker->number = i + 1;
		list_init(&worker->sleeper.node);
	}
	pool.running = workers + 1;
	pool.worker_count = workers;
	int error = thread_start(&pool.monitor, run_thread, NULL);
	for (int i = 0; error == 0 && i < workers; i++) {
		pthread_t thread;
		error = thread_start(&thread, run_thread, &pool.workers[i]);
	}
	return error;
}

void sched_ready(struct job *job) {
	// The thread that makes a job ready has synchronized with its last turn, which is where `dedicated_job` changes.
	if (job == atomic_load_explicit(&pool.dedicated_job, memory_order_relaxed)) {
		atomic_store(&pool.dedicated_ready, job);
		unpark(&pool.dedicated_parker);
	} else if (this_worker != NULL) {
		worker_ready(&pool, this_worker, job);
	} else {
		pool_enqueue(&pool, job);
	}
}

void sched_set_low_priority(struct job *job) {
	atomic_store(&pool.low_priority_job, job);
}

bool sched_is_idle(void) {
	int parked = atomic_load(&pool.idle.parked_count);
	return parked > 0 && parked == pool.worker_count;
}

void sched_lend_poller(const struct sched_poller *poller) {
	lending_offer(&pool.lending, poller);
	if (sched_is_idle()) {
		idle_wake(&pool.idle); // only a worker that is awake sees the offer
	}
	lending_stand_by(&pool.lending);
	worker_wake_if_work_remains(&pool);
}

bool sched_has_waiting_job(void) {
	ASSERT(pool.worker_count == 1);
	return !run_queue_empty(&pool.queue) || atomic_load(&pool.workers[0].slot) != NULL ||
	       atomic_load(&pool.low_priority_slot) != NULL;
}

static struct job *take_any_job(void) {
	struct job *job = atomic_exchange(&pool.low_priority_slot, NULL);
	if (job == NULL) {
		job = run_queue_pop(&pool.queue);
	}
	for (int i = 0; job == NULL && i < pool.worker_count; i++) {
		job = atomic_exchange(&pool.workers[i].slot, NULL);
	}
	return job;
}

static bool run_unmonitored(const struct sched_client *client, struct job *job) {
	struct activity unmonitored = {0};
	return client->run(job, &(struct turn){.activity = &unmonitored, .now = clock_ns()});
}

bool sched_run_one(const struct sched_client *client) {
	ASSERT(this_worker == NULL);
	struct job *job = take_any_job();
	if (job != NULL && run_unmonitored(client, job)) {
		pool_enqueue(&pool, job);
	}
	return job != NULL;
}

static void *run_dedicated(void *unused) {
	thread_set_name("dedicated");
	while (!atomic_load(&pool.stopping)) {
		struct job *job = atomic_exchange(&pool.dedicated_ready, NULL);
		if (job == NULL) {
			park(&pool.dedicated_parker, PARK_FOREVER);
		} else if (run_unmonitored(pool.client, job)) {
			sched_ready(job);
		}
	}
	note_thread_exit();
	return unused;
}

bool sched_dedicate_thread(struct job *job) {
	if (!atomic_compare_exchange_strong(&pool.dedicated_job, &(struct job *){NULL}, job)) {
		return false;
	}
	if (!atomic_load(&pool.has_dedicated_thread)) {
		atomic_fetch_add(&pool.running, 1);
		if (thread_start(&pool.dedicated_thread, run_dedicated, NULL) != 0) {
			note_thread_exit();
			sched_release_thread(job);
			return false;
		}
		atomic_store(&pool.has_dedicated_thread, true);
	}
	return true;
}

void sched_release_thread(struct job *job) {
	if (atomic_load(&pool.dedicated_job) == job) {
		atomic_store(&pool.dedicated_job, NULL);
	}
}

bool sched_read_worker(int index, struct worker_reading *reading) {
	if (index < 0 || index >= pool.worker_count) {
		return false;
	}
	struct worker *worker = &pool.workers[index];
	uint64_t busy = atomic_load(&worker->busy);
	if (busy & STOPWATCH_RUNNING) {
		busy = clock_ns() - (busy & ~STOPWATCH_RUNNING);
	}
	uint64_t seen = atomic_load(&worker->sample.version);
	unsigned seconds = atomic_load(&worker->sample.seconds);
	uint32_t service = atomic_load(&worker->activity.service);
	bool still_busy = service != 0 && atomic_load(&worker->activity.version) == seen;
	*reading =
		(struct worker_reading){high_water_raise(&worker->busy_reported, busy), service, still_busy ? seconds : 0};
	return true;
}

void sched_each_busy(void (*visit)(struct activity *activity)) {
	for (int i = 0; i < pool.worker_count && !atomic_load(&pool.stopping); i++) {
		struct worker *worker = &pool.workers[i];
		if (atomic_load(&worker->busy) & STOPWATCH_RUNNING) {
			visit(&worker->activity);
		}
	}
}

struct activity *sched_own_activity(void) {
	return this_worker != NULL ? &this_worker->activity : NULL;
}

bool sched_stop(uint64_t deadline) {
	atomic_store(&pool.stopping, true);
	unpark(&pool.monitor_parker);
	unpark(&pool.dedicated_parker);
	for (int i = 0; i < pool.worker_count; i++) {
		unpark(&pool.workers[i].sleeper.parker);
	}
	if (!park(&pool.stopped, deadline)) {
		return false;
	}
	pthread_join(pool.monitor, NULL);
	if (atomic_load(&pool.has_dedicated_thread)) {
		pthread_join(pool.dedicated_thread, NULL);
	}
	for (int i = 0; i < pool.worker_count; i++) {
		pthread_join(pool.workers[i].thread, NULL);
	}
	return true;
}
