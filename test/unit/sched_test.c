// The scheduler alone, under seeded stress. SEED in the environment picks another run.
#include "base/list.h"
#include "os/clock.h"
#include "os/parker.h"
#include "os/thread.h"
#include "sched/sched.h"
#include "spinlock.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { ACTORS = 32, MOST_WORKERS = 8, ROUNDS = 1500, BLOCKING_ROUNDS = 40 };

#define WAIT_TIMEOUT_NS (20 * NS_PER_SECOND)

// A job whose mailbox is a count.
struct actor {
	struct job job;
	struct spinlock lock;
	int pending; // under the lock, as is the next
	bool scheduled;
	atomic_bool inside;
	uint64_t random; // its turn's: unguarded, so that ThreadSanitizer sees whether turns are ordered
	void (*handle)(struct actor *self);
	struct actor *peer;
	struct parker parker;
};

static struct actor actors[ACTORS];
static uint64_t main_random;
static atomic_int outstanding, hops_left, absent;
static struct parker finished;

// cmocka's checks cannot leave another thread or process.
static void require(bool condition, const char *otherwise) {
	if (!condition) {
		(void)fprintf(stderr, "%s\n", otherwise);
		_exit(1);
	}
}

static uint32_t random_below(uint64_t *state, uint32_t bound) {
	*state = *state * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(*state >> 33) % bound;
}

// Lets workers get to any point between searching, napping and sleeping.
static void dawdle(uint64_t *random) {
	uint64_t until = clock_ns() + random_below(random, UINT32_C(1) << random_below(random, 19));
	while (clock_ns() < until) {
	}
}

static void send_message(struct actor *actor) {
	spinlock_lock(&actor->lock);
	actor->pending++;
	bool was_idle = !actor->scheduled;
	actor->scheduled = true;
	spinlock_unlock(&actor->lock);
	if (was_idle) {
		sched_ready(&actor->job);
	}
}

static bool run_actor(struct job *job, struct turn *turn) {
	struct actor *actor = CONTAINER_OF(job, struct actor, job);
	require(!atomic_exchange_explicit(&actor->inside, true, memory_order_relaxed), "two workers ran one job");
	actor->handle(actor);
	atomic_store_explicit(&actor->inside, false, memory_order_relaxed);
	spinlock_lock(&actor->lock);
	require(actor->pending > 0, "a job ran that was not ready");
	bool more = actor->scheduled = --actor->pending > 0;
	spinlock_unlock(&actor->lock);
	turn->now = clock_ns();
	return more;
}

static void finish_one(void) {
	if (atomic_fetch_sub(&outstanding, 1) == 1) {
		unpark(&finished);
	}
}

static void await(struct parker *parker, const char *otherwise) {
	require(park(parker, clock_ns() + WAIT_TIMEOUT_NS), otherwise);
}

// A poller whose events are messages for the actors. Its owner lends it whenever it has it.
static struct {
	atomic_bool is_used;
	atomic_int events[ACTORS];
	struct parker parker;
	pthread_t owner;
	atomic_int runs_on_workers;
	atomic_bool inside;
	uint64_t random; // unguarded, so that ThreadSanitizer sees whether its holders are ordered
} poller;

static void poller_wait(void) {
	require(!atomic_exchange_explicit(&poller.inside, true, memory_order_relaxed), "two threads had the poller");
	park(&poller.parker, PARK_FOREVER);
	atomic_store_explicit(&poller.inside, false, memory_order_relaxed);
}

static enum poller_load poller_run(void) {
	require(!atomic_load_explicit(&poller.inside, memory_order_relaxed), "the poller ran during a wait");
	enum poller_load load = POLLER_QUIET;
	for (int i = 0; i < ACTORS; i++) {
		for (int count = atomic_exchange(&poller.events[i], 0); count > 0; count--) {
			send_message(&actors[i]);
			load = random_below(&poller.random, 50) == 0 ? POLLER_HEAVY : POLLER_LIGHT;
		}
	}
	poller.runs_on_workers += sched_own_activity() != NULL;
	return load;
}

static void poller_wake(void) {
	unpark(&poller.parker);
}

static void *own_poller(void *unused) {
	static const struct sched_poller lent = {poller_wait, poller_run, poller_wake};
	for (;;) {
		poller_wait();
		poller_run();
		sched_lend_poller(&lent);
	}
	return unused;
}

// A message from outside the pool.
static void send_input(struct actor *actor) {
	if (poller.is_used) {
		poller.events[actor - actors]++;
		poller_wake();
	} else {
		send_message(actor);
	}
}

static void scatter(struct actor *self) {
	for (uint32_t count = random_below(&self->random, 4); count > 0 && atomic_fetch_sub(&hops_left, 1) > 0; count--) {
		outstanding++;
		send_message(&actors[random_below(&self->random, ACTORS)]);
	}
	if (random_below(&self->random, 16) == 0) {
		dawdle(&self->random);
	}
	finish_one();
}

// Each round ends in silence, so no later job can make up for a lost wake-up.
static void run_bursts(int workers) {
	(void)workers;
	sched_set_low_priority(&actors[0].job);
	for (int i = 0; i < ACTORS; i++) {
		actors[i].handle = scatter;
	}
	for (int round = 0; round < ROUNDS; round++) {
		int count = 1 + (int)random_below(&main_random, 3);
		hops_left = (int)random_below(&main_random, 60);
		outstanding = count;
		while (count-- > 0) {
			dawdle(&main_random);
			send_input(&actors[random_below(&main_random, ACTORS)]);
		}
		await(&finished, "a wake-up was lost");
	}
}

static void post_to_peer(struct actor *self) {
	send_message(self->peer);
}

static void release_peer(struct actor *self) {
	unpark(&self->peer->parker);
}

// Holds its worker until the job that it put in that worker's slot has run.
static void block_on_peer(struct actor *self) {
	dawdle(&self->random);
	send_message(self->peer);
	await(&self->parker, "a job was stranded behind a long one");
	finish_one();
}

static void report(struct actor *self) {
	(void)self;
	finish_one();
}

static void pair_up(struct actor *pair, void (*first)(struct actor *), void (*second)(struct actor *)) {
	pair[0].handle = first;
	pair[1].handle = second;
	pair[0].peer = &pair[1];
	pair[1].peer = &pair[0];
}

// Up to all workers but one are blocked at a time. A lone worker is only asked to get round to a job.
static void run_blockers(int workers) {
	sched_set_low_priority(
		&actors[1].job); // the first blocker waits for the low-priority job, the others for their slots
	for (size_t i = 0; i < MOST_WORKERS; i++) {
		pair_up(&actors[2 * i], workers > 1 ? block_on_peer : report, release_peer);
	}
	for (int round = 0; round < BLOCKING_ROUNDS; round++) {
		size_t count = 1 + (workers > 1 ? random_below(&main_random, (uint32_t)workers - 1) : 0);
		outstanding = (int)count;
		while (count-- > 0) {
			dawdle(&main_random);
			send_input(&actors[2 * count]);
		}
		await(&finished, "a job starved");
	}
}

// Endless rallies leave no worker idle, and always have a job for the slot.
static void run_blockers_in_traffic(int workers) {
	for (size_t i = 0; i < (size_t)workers; i++) {
		struct actor *pair = &actors[2 * (MOST_WORKERS + i)];
		pair_up(pair, post_to_peer, post_to_peer);
		send_message(pair);
	}
	run_blockers(workers);
}

static void meet_the_others(struct actor *self) {
	if (atomic_fetch_sub(&absent, 1) == 1) {
		for (struct actor *other = self->peer; other != self; other = other->peer) {
			unpark(&other->parker);
		}
	} else {
		await(&self->parker, "a job waited while a worker slept");
	}
	finish_one();
}

// Jobs that are queued together wake only one worker, which has to wake the next.
static void run_meetings(int workers) {
	for (int i = 0; i < workers; i++) {
		actors[i].handle = meet_the_others;
		actors[i].peer = &actors[(i + 1) % workers];
	}
	for (int round = 0; round < BLOCKING_ROUNDS; round++) {
		outstanding = absent = workers;
		dawdle(&main_random);
		for (int i = 0; i < workers; i++) {
			send_input(&actors[i]);
		}
		await(&finished, "a meeting did not end");
	}
}

// Holds its worker until the poller's owner has handled an event.
static void block_on_poller(struct actor *self) {
	send_input(self->peer);
	uint64_t deadline = clock_ns() + WAIT_TIMEOUT_NS;
	while (poller.events[self->peer - actors] > 0) {
		require(clock_ns() < deadline, "input waited for a long turn");
		park(&self->parker, clock_ns() + NS_PER_MS);
	}
}

static void run_until_a_worker_has_polled(int workers) {
	(void)workers;
	pair_up(actors, block_on_poller, report);
	uint64_t deadline = clock_ns() + WAIT_TIMEOUT_NS;
	while (poller.runs_on_workers < BLOCKING_ROUNDS) {
		require(clock_ns() < deadline, "the workers did not borrow the poller");
		outstanding = 1;
		send_input(&actors[random_below(&main_random, 4) == 0 ? 0 : 1]);
		await(&finished, "an event was lost");
	}
}

// A process has one pool, which starts once.
static void run_in_child(void (*scenario)(int workers), int workers) {
	static const struct sched_client client = {.run = run_actor};
	static const int weights[MOST_WORKERS];
	(void)fflush(NULL);
	pid_t child = fork();
	assert_true(child >= 0);
	if (child == 0) {
		const char *seed = getenv("SEED");
		main_random = seed != NULL ? strtoull(seed, NULL, 10) : 1;
		for (int i = 0; i < ACTORS; i++) {
			actors[i].random = random_below(&main_random, UINT32_MAX);
		}
		require(sched_start(&client, weights, workers) == 0, "the workers did not start");
		require(!poller.is_used || thread_start(&poller.owner, own_poller, NULL) == 0, "the poller did not start");
		scenario(workers);
		require(sched_stop(clock_ns() + WAIT_TIMEOUT_NS), "the workers did not stop");
		_exit(0);
	}
	int status = 0;
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static void run_on_each_pool(void (*scenario)(int workers)) {
	for (int through_poller = 0; through_poller <= 1; through_poller++) {
		poller.is_used = through_poller;
		run_in_child(scenario, 1);
		run_in_child(scenario, 2);
		run_in_child(scenario, MOST_WORKERS);
	}
}

static void every_job_runs_and_on_one_worker_at_a_time(void **state) {
	(void)state;
	run_on_each_pool(run_bursts);
}

static void an_idle_worker_takes_the_job_behind_a_long_one(void **state) {
	(void)state;
	run_on_each_pool(run_blockers);
}

static void no_job_starves_or_is_stranded_while_all_workers_are_busy(void **state) {
	(void)state;
	run_on_each_pool(run_blockers_in_traffic);
}

static void a_burst_reaches_every_worker(void **state) {
	(void)state;
	run_on_each_pool(run_meetings);
}

static void a_worker_borrows_the_poller_and_its_long_turn_stops_no_input(void **state) {
	(void)state;
	poller.is_used = true;
	run_in_child(run_until_a_worker_has_polled, 1);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_job_runs_and_on_one_worker_at_a_time),
		cmocka_unit_test(an_idle_worker_takes_the_job_behind_a_long_one),
		cmocka_unit_test(no_job_starves_or_is_stranded_while_all_workers_are_busy),
		cmocka_unit_test(a_burst_reaches_every_worker),
		cmocka_unit_test(a_worker_borrows_the_poller_and_its_long_turn_stops_no_input),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
