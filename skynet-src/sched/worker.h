// A worker thread.
#ifndef SCHED_WORKER_H
#define SCHED_WORKER_H

#include "sched/pool.h"

// The body of a worker's thread; returns when the pool stops.
void worker_run(struct pool *pool, struct worker *worker);

// Queues a job from the turn that `worker` is running.
void worker_ready(struct pool *pool, struct worker *worker, struct job *job);

// Wakes a worker if any job waits. Any thread.
void worker_wake_if_work_remains(struct pool *pool);

#endif
