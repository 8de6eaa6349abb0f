// The socket thread: its loop, its start and its stop.
//
// The thread waits for the poller, and then runs a round: it handles the events, runs the posted commands, and acts on
// the deadlines that have passed. Under light load it lends both steps to the workers (sched/lending.h). In this
// folder, "the socket thread" means whichever thread has the poller.
//
// To stop, the thread closes every socket, and continues until they have flushed or the time is up.
#include "net/net.h"

#include "net/closing.h"
#include "net/connect.h"
#include "net/dead_peer.h"
#include "net/input.h"
#include "net/linger.h"
#include "net/listen.h"
#include "net/output.h"
#include "net/owner.h"
#include "net/settle.h"
#include "net/udp.h"
#include "os/clock.h"
#include "os/thread.h"
#include "sched/sched.h"
#include "skynet.h"

#include <errno.h>

// With more events than this at once, it is faster to read them and to handle them on different threads.
enum { FEW_EVENTS = 16 };

// Events that come this close together make it worth lending the poller.
#define FREQUENT_NS (2 * NS_PER_MS)

static pthread_t thread;
static bool all_output_sent; // the thread's result

// The socket thread's.
static uint64_t stop_deadline, next_deadline;
static struct {
	struct poller_event events[POLLER_BATCH];
	int count;
	bool nothing_at_all; // no event, and no command waited either
} found;                 // by the last wait, until the next round

static void read_from(struct socket *socket) {
	if (socket->kind == SOCKET_LISTENER) {
		listen_accept(socket);
	} else if (socket->kind == SOCKET_UDP) {
		udp_read(socket);
	} else {
		input_read(socket);
	}
}

static void handle_event(struct poller_event event) {
	struct socket *socket = socket_find(event.id);
	if (socket == NULL) {
		return;
	}
	if (socket->peer_state == PEER_CONNECTING) {
		connect_finish(socket);
		return;
	}
	if (event.ready & socket->polled & POLLER_READ) {
		read_from(socket);
	}
	if (event.ready & POLLER_WRITE && socket_id(socket) == event.id && socket->is_unflushed) {
		output_flush(socket);
	}
}

static uint64_t earlier(uint64_t one, uint64_t other) {
	return one < other ? one : other;
}

// Acts on the deadlines that have passed, and returns the next.
static uint64_t expire(void) {
	uint64_t next = earlier(earlier(listen_expire(), owner_expire()), dead_peer_expire());
	return earlier(earlier(next, stop_deadline), linger_expire()); // last, because the others start closes
}

static void discard(struct socket *socket, void *unused) {
	(void)unused;
	if (socket->is_unflushed) {
		all_output_sent = false;
		socket_reset_on_close(socket);
	}
	socket_destroy(socket);
}

static void wait_for_events(void) {
	bool is_idle = command_queue_may_sleep(&net.commands);
	found.count = poller_wait(net.poller, found.events, is_idle && !settle_is_wanted() ? next_deadline : 0);
	found.nothing_at_all = is_idle && found.count == 0;
}

static enum poller_load run_round(void) {
	net_on_socket_thread = true;
	int count = found.count;
	if (count > 0) {
		net_note_use();
		net.ticks = skynet_now();
	} else if (found.nothing_at_all && settle_is_wanted()) {
		settle_finish();
	}
	for (int i = 0; i < count; i++) {
		handle_event(found.events[i]);
	}
	found.count = 0;
	found.nothing_at_all = false;
	command_queue_run(&net.commands);
	next_deadline = expire();
	net_on_socket_thread = false;
	if (count > FEW_EVENTS || net.stopping) {
		return POLLER_HEAVY;
	}
	return count > 0 ? POLLER_LIGHT : POLLER_QUIET;
}

static void end_wait(void) {
	poller_wake(net.poller);
}

static void serve(void) {
	static const struct sched_poller poller = {wait_for_events, run_round, end_wait};
	uint64_t last_event = 0;
	run_round();
	while (!net.stopping || (linger_pending() && clock_ns() < stop_deadline)) {
		wait_for_events();
		bool workers_were_idle = sched_is_idle();
		if (run_round() != POLLER_LIGHT) {
			continue;
		}
		uint64_t now = clock_ns();
		bool woke_a_worker = workers_were_idle && !sched_is_idle();
		if (woke_a_worker && now - last_event < FREQUENT_NS) {
			sched_lend_poller(&poller);
			run_round();
		}
		last_event = now;
	}
}

static void *run(void *unused) {
	(void)unused;
	thread_set_name("socket");
	serve();
	net_on_socket_thread = true;
	command_queue_close(&net.commands);
	all_output_sent = !linger_lost_output();
	owner_each_socket(discard, NULL);
	return NULL;
}

int net_start(const struct net_options *options) {
	if (net.poller == NULL) {
		net.poller = poller_open();
		if (net.poller == NULL) {
			return errno;
		}
	}
	net.options = *options;
	net.stopping = false;
	stop_deadline = UINT64_MAX;
	owner_init();
	listen_open_spare();
	command_queue_open(&net.commands);
	return thread_start(&thread, run, NULL);
}

static void close_for_stop(struct socket *socket, void *unused) {
	(void)unused;
	closing_begin(socket);
}

static void run_stop(const struct net_command *command) {
	net.stopping = true;
	stop_deadline = command->number;
	(void)linger_lost_output(); // earlier losses were logged, and do not make the shutdown fail
	owner_each_socket(close_for_stop, NULL);
}

bool net_stop(uint64_t deadline) {
	net_post((struct net_command){.run = run_stop, .number = deadline});
	pthread_join(thread, NULL);
	return all_output_sent;
}
