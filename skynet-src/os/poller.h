// Waits until descriptors are ready to be read or written. It is level-triggered: a descriptor is reported by every
// wait for as long as it is ready. The build has one of poller_epoll.c, poller_kqueue.c and poller_poll.c.
//
// One thread at a time uses a poller. Other threads may only call poller_wake.
#ifndef OS_POLLER_H
#define OS_POLLER_H

#include "os/clock.h"

#include <limits.h>
#include <stdint.h>

enum { POLLER_READ = 1, POLLER_WRITE = 2 };
enum { POLLER_BATCH = 256 };

struct poller;

// One wait may report a descriptor twice, once for each flag. After an error or a hang-up, the descriptor is reported
// as ready for all that it is polled for, and perhaps for more. The next read or write then finds the cause.
struct poller_event {
	int id;
	unsigned ready;
};

// NULL, with errno set, if it fails. A poller lasts as long as the process.
struct poller *poller_open(void);

// Changes the flags that `fd` is polled for from `before` to `after`. With 0 it is not polled, and only then may it be
// closed. Its events carry `id`, which is positive. Returns 0 or an errno value.
int poller_change(struct poller *poller, int fd, int id, unsigned before, unsigned after);

// Some descriptors, such as files and /dev/null, never block and cannot be polled. For those, this returns a new
// descriptor that is always ready, which the caller polls instead and later closes. For others it returns -1.
int poller_open_substitute(struct poller *poller, int fd);

// Waits for events, for poller_wake or until `deadline` (clock_ns; UINT64_MAX for never). Returns the number of events.
int poller_wait(struct poller *poller, struct poller_event events[POLLER_BATCH], uint64_t deadline);

// Ends the current wait, or else the next one. Any thread.
void poller_wake(struct poller *poller);

// For the implementations: the milliseconds until `deadline`, rounded up, or -1 for never.
static inline int poller_timeout_ms(uint64_t deadline) {
	if (deadline == UINT64_MAX) {
		return -1;
	}
	uint64_t now = clock_ns();
	if (deadline <= now) {
		return 0;
	}
	uint64_t rounded_up = (deadline - now) / NS_PER_MS + 1;
	return rounded_up < INT_MAX ? (int)rounded_up : INT_MAX;
}

#endif
