// The workers and the monitor. They run jobs, and know nothing of what a job is.
#ifndef SCHED_SCHED_H
#define SCHED_SCHED_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

// Embedded in whatever is to be run. Its owner keeps it from being made ready again until it has begun to run.
struct job {
	struct job *next; // the global queue's
};

// What a worker is doing. Written by the job that it runs; read by the monitor.
struct activity {
	_Atomic uint64_t version; // advanced for each message
	_Atomic uint32_t service; // 0 between turns
	_Atomic uint32_t source;
	_Atomic uint32_t samples_due; // the profiler's, which any thread may change
};

struct turn {
	int weight; // run at most `backlog >> weight` messages, and at least one; just one if negative
	struct activity *activity;
	uint64_t now; // clock_ns as the turn begins; the job advances it as it ends, so that a turn costs one reading
	uint64_t overtime_from; // kept for the jobs from turn to turn, to limit this worker's time in long turns
};

struct sched_client {
	// Runs one turn, and says whether the job wants another.
	bool (*run)(struct job *job, struct turn *turn);
	// Called on the monitor's thread each second that one message has kept a worker, with the count of those seconds.
	void (*still_busy)(uint32_t service, uint32_t source, unsigned seconds);
};

// Starts one worker for each weight, and the monitor. Returns 0 or an errno value. Main thread, once.
int sched_start(const struct sched_client *client, const int *weights, int workers);

// Queues a job; before sched_start it waits for the workers. Any thread.
void sched_ready(struct job *job);

// Names the one job, or NULL, that is made ready often and that nobody waits for. It takes no worker from the job that
// would run next, and wakes none while one is napping; in return it may start up to one nap late. Any thread.
void sched_set_low_priority(struct job *job);

// Has one job run on a thread of its own whenever it is next made ready, so that it waits for no worker. False if
// another job has that thread, or the thread cannot be created. From the job's turn.
bool sched_dedicate_thread(struct job *job);

// Frees the dedicated thread, if this job has it. From the job's last turn.
void sched_release_thread(struct job *job);

enum poller_load {
	POLLER_QUIET, // there were no events
	POLLER_LIGHT,
	POLLER_HEAVY, // it needs a thread of its own again
};

// A source of events that one thread owns, and may lend to the workers (lending.h). One thread at a time calls `wait`
// and `run`.
struct sched_poller {
	void (*wait)(void);            // until there are events, or `wake` is called. It makes no job ready
	enum poller_load (*run)(void); // handles what `wait` found, and whatever else is due
	void (*wake)(void);            // ends the current wait, or else the next one. Any thread
};

// Whether every worker is parked. Any thread.
bool sched_is_idle(void);

// Lends the poller to the workers, and returns when it is back. From its owner, which is not a worker.
void sched_lend_poller(const struct sched_poller *poller);

struct worker_reading {
	uint64_t busy_ns;      // its time so far, without searching and waiting for jobs; it never goes down
	uint32_t service;      // whose message it is on,
	unsigned busy_seconds; // and for how long the monitor has seen it there
};

// False if there is no such worker. Any thread.
bool sched_read_worker(int index, struct worker_reading *reading);

// Runs one waiting job on the calling thread, which is not a worker, and says whether there was one. With this the log
// can be drained while every worker is stuck.
bool sched_run_one(const struct sched_client *client);

// Whether any job is ready and not running. From a turn of the pool's only worker, which alone takes jobs.
bool sched_has_waiting_job(void);

// Calls `visit` for each worker that is not waiting for a job. Any thread.
void sched_each_busy(void (*visit)(struct activity *activity));

// The calling thread's activity, or NULL if it is not a worker.
struct activity *sched_own_activity(void);

// Stops the threads after their current turns. False if one was still busy at `deadline` (clock_ns). Main thread.
bool sched_stop(uint64_t deadline);

#endif
