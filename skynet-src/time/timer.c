// The timer thread. Alarms wait in a timing wheel, under one lock. The thread sleeps until the earliest is due.
// Adding an earlier alarm wakes it. To ring an alarm is to send its service a PTYPE_RESPONSE, outside the lock.
//
// A virtual clock has no thread: whoever moves the clock rings the alarms.
#include "time/timer.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "base/node_clock.h"
#include "os/parker.h"
#include "os/thread.h"
#include "skynet.h"
#include "skynet_timer.h"
#include "spinlock.h"
#include "time/alarm.h"

#include <pthread.h>
#include <sys/param.h>

// Alarms that are taken out under the lock at a time, to be rung outside it.
enum { RING_BATCH = 256 };

// Waking once a day for nothing keeps far deadlines from overflowing as nanoseconds.
#define LONGEST_SLEEP_MS UINT64_C(86400000)

static struct {
	struct spinlock lock;
	struct wheel wheel; // under the lock
	uint64_t wakes_at;  // under the lock; 0 once the thread has been told to wake sooner
	struct parker parker;
	atomic_bool stopping;
	pthread_t thread;
} timer;

static void add(struct skynet_alarm *alarm) {
	spinlock_lock(&timer.lock);
	wheel_add(&timer.wheel, &alarm->entry);
	bool sooner = alarm->entry.due < timer.wakes_at;
	if (sooner) {
		timer.wakes_at = 0;
	}
	spinlock_unlock(&timer.lock);
	if (sooner) {
		unpark(&timer.parker);
	}
}

void skynet_alarm_set(struct skynet_alarm *alarm, uint32_t handle, int session, uint64_t due_ms) {
	*alarm = (struct skynet_alarm){.entry.due = due_ms, .handle = handle, .session = session};
	add(alarm);
}

bool skynet_alarm_cancel(struct skynet_alarm *alarm) {
	ASSERT(!alarm->disposable); // the timer thread may have freed such an alarm
	// Pairs with the release in `take`.
	if (atomic_load_explicit(&alarm->has_rung, memory_order_acquire)) {
		return false;
	}
	spinlock_lock(&timer.lock);
	bool pending = !list_empty(&alarm->entry.node);
	list_remove(&alarm->entry.node);
	spinlock_unlock(&timer.lock);
	return pending;
}

static int ring(uint32_t handle, int session) {
	return skynet_send(NULL, 0, handle, PTYPE_RESPONSE, session, NULL, 0);
}

int skynet_timeout(uint32_t handle, int ticks, int session) {
	if (ticks <= 0) {
		return ring(handle, session);
	}
	struct skynet_alarm *alarm = must_malloc(sizeof *alarm);
	uint64_t due = (skynet_now() + (uint64_t)ticks) * MS_PER_TICK;
	*alarm = (struct skynet_alarm){.entry.due = due, .handle = handle, .session = session, .disposable = true};
	add(alarm);
	return session;
}

struct ringing {
	uint32_t handle;
	int session;
};

// Under the lock, since the owner of an alarm that has left the wheel may free it.
static struct ringing take(struct wheel_entry *entry) {
	struct skynet_alarm *alarm = CONTAINER_OF(entry, struct skynet_alarm, entry);
	struct ringing ringing = {alarm->handle, alarm->session};
	if (alarm->disposable) {
		free(alarm);
	} else {
		atomic_store_explicit(&alarm->has_rung, true, memory_order_release);
	}
	return ringing;
}

// Rings a batch of alarms. `*next` is when to look again.
static void ring_due_alarms(uint64_t now, uint64_t *next) {
	struct ringing batch[RING_BATCH];
	int count = 0;
	spinlock_lock(&timer.lock);
	for (; count < RING_BATCH; count++) {
		struct wheel_entry *entry = wheel_expire(&timer.wheel, now);
		if (entry == NULL) {
			break;
		}
		batch[count] = take(entry);
	}
	*next = wheel_next(&timer.wheel);
	timer.wakes_at = *next;
	spinlock_unlock(&timer.lock);
	for (int i = 0; i < count; i++) {
		ring(batch[i].handle, batch[i].session);
	}
}

bool skynet_alarm_step(uint64_t limit_ms) {
	spinlock_lock(&timer.lock);
	struct wheel_entry *entry = wheel_expire(&timer.wheel, MAX(limit_ms, timer.wheel.now));
	uint64_t now = timer.wheel.now;
	struct ringing first = entry != NULL ? take(entry) : (struct ringing){0};
	bool has_more = !list_empty(&timer.wheel.expired);
	spinlock_unlock(&timer.lock);
	node_clock_move_to(uptime_to_clock_ns(now));
	if (entry != NULL) {
		ring(first.handle, first.session);
	}
	if (has_more) {
		ring_due_alarms(now, &(uint64_t){0});
	}
	return entry != NULL;
}

static void *run_timer(void *unused) {
	thread_set_name("timer");
	while (!atomic_load(&timer.stopping)) {
		uint64_t now = skynet_now_ms();
		uint64_t next = 0;
		ring_due_alarms(now, &next);
		if (next > now) {
			uint64_t until = next - now > LONGEST_SLEEP_MS ? now + LONGEST_SLEEP_MS : next;
			park(&timer.parker, uptime_to_clock_ns(until));
		}
	}
	return unused;
}

int timer_start(void) {
	uptime_start();
	wheel_init(&timer.wheel);
	return skynet_clock_is_virtual() ? 0 : thread_start(&timer.thread, run_timer, NULL);
}

void timer_stop(void) {
	if (skynet_clock_is_virtual()) {
		return;
	}
	atomic_store(&timer.stopping, true);
	unpark(&timer.parker);
	pthread_join(timer.thread, NULL);
}
