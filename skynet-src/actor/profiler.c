// While a profile runs, a thread ticks at random intervals, so that it cannot keep step with a game's timers. A tick
// notes in each busy worker's activity that a sample is due, and tells the running service's module. At its next safe
// point the module records its stack, which takes the samples that are due. Those that are left at the end of a turn
// are counted without a stack.
//
// A module may be long in reaching a safe point, as in a slow call to C. Each tick meanwhile adds one to the samples
// that are due. So the profile shows how long code holds a worker, whether it computes or blocks.
#include "actor/profiler.h"

#include "actor/census.h"
#include "actor/service.h"
#include "base/random.h"
#include "base/text.h"
#include "os/parker.h"
#include "os/thread.h"
#include "skynet_census.h"

#include <errno.h>

#define TICK_NS (NS_PER_SECOND / SAMPLES_PER_SECOND)

static struct {
	pthread_mutex_t lock;
	// Under the lock.
	struct call_tree *tree; // NULL unless a profile runs
	uint32_t handle;
	char kind[SKYNET_CENSUS_NAME_SIZE]; // empty for any
	// Constant while the thread exists.
	pthread_t thread;
	uint64_t deadline;
	struct parker stopped;
} profiler = {.lock = PTHREAD_MUTEX_INITIALIZER};

// `frames` has room for two more. A stack without frames gets one named `place`.
static void record(uint32_t handle, unsigned kind, uint32_t samples, struct frame *frames, int depth,
                   const char *place) {
	if (samples == 0 || kind == NO_KIND) {
		return;
	}
	if (depth == 0) {
		frames[depth++] = (struct frame){.name = place};
	}
	const char *name = census_kind_name(kind);
	frames[depth++] = (struct frame){.name = name};
	pthread_mutex_lock(&profiler.lock);
	if (profiler.tree != NULL && (profiler.handle == 0 || profiler.handle == handle) &&
	    (profiler.kind[0] == '\0' || strcmp(profiler.kind, name) == 0)) {
		call_tree_add(profiler.tree, frames, depth, samples);
	}
	pthread_mutex_unlock(&profiler.lock);
}

void skynet_profiler_record(struct frame *frames, int depth) {
	struct activity *activity = sched_own_activity();
	struct skynet_context *service = running_service;
	if (activity != NULL && service != NULL) {
		record(service->handle, service->kind, atomic_exchange(&activity->samples_due, 0), frames, depth, "(runtime)");
	}
}

void profiler_end_turn(struct activity *activity, uint32_t handle, unsigned kind) {
	record(handle, kind, atomic_exchange(&activity->samples_due, 0), (struct frame[2]){0}, 0, "(runtime)");
}

// A module can miss a request that arrives while it finishes the previous sample, so each tick repeats it.
static void tick(struct activity *activity) {
	struct skynet_context *service = service_lock(atomic_load(&activity->service));
	if (service == NULL && atomic_load(&activity->service) == 0) {
		return;
	}
	atomic_fetch_add(&activity->samples_due, 1);
	if (service != NULL) {
		// Its module is released only after the last reference has gone, which takes this lock.
		const struct skynet_stuck_handlers *handlers = service->references > 0 ? service->stuck_handlers : NULL;
		if (handlers != NULL) {
			handlers->sample_due(service->instance);
		}
		spinlock_unlock(&service->lock);
	}
}

// For a worker that has reached no safe point by the end of the profile.
static void record_unfinished(struct activity *activity) {
	uint32_t handle = atomic_load(&activity->service);
	uint32_t samples = atomic_exchange(&activity->samples_due, 0);
	struct skynet_context *service = service_lock(handle);
	if (service != NULL) {
		unsigned kind = service->kind;
		spinlock_unlock(&service->lock);
		record(handle, kind, samples, (struct frame[2]){0}, 0, "(still in C)");
	}
}

static void *run_ticks(void *unused) {
	thread_set_name("profiler");
	uint64_t next = clock_ns();
	uint32_t random = (uint32_t)next;
	for (;;) {
		// A tick that is late is not made up for: the ticks behind it would all find the same code.
		uint64_t now = clock_ns();
		next = (next + TICK_NS / 2 > now ? next : now) + TICK_NS / 2 + random_below(&random, TICK_NS);
		if (next > profiler.deadline || park(&profiler.stopped, next)) {
			break;
		}
		sched_each_busy(tick);
	}
	sched_each_busy(record_unfinished);
	return unused;
}

int skynet_profiler_start(uint32_t handle, const char *kind, uint64_t ns, struct call_tree *tree) {
	pthread_mutex_lock(&profiler.lock);
	int error = EBUSY;
	if (profiler.tree == NULL) {
		profiler.handle = handle;
		text_copy(profiler.kind, sizeof profiler.kind, kind != NULL ? kind : "", kind != NULL ? strlen(kind) : 0);
		profiler.deadline = clock_ns() + ns;
		profiler.stopped = (struct parker){0};
		error = thread_start(&profiler.thread, run_ticks, NULL);
		profiler.tree = error == 0 ? tree : NULL;
	}
	pthread_mutex_unlock(&profiler.lock);
	return error;
}

void skynet_profiler_stop(void) {
	unpark(&profiler.stopped);
	pthread_join(profiler.thread, NULL);
	pthread_mutex_lock(&profiler.lock);
	profiler.tree = NULL;
	pthread_mutex_unlock(&profiler.lock);
}
