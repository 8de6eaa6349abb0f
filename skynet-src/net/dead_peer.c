// Fails a connection whose peer's host has vanished, but not one whose peer is only slow to read.
//
// A live host acknowledges everything that TCP sends it: data, the keep-alive probes of an idle connection, and the
// probes of a full window. So a periodic sweep asks the kernel when each peer was last heard from, and whether an
// answer is overdue. tcp_set_timeout cannot do this job. It also ends a connection whose window stays full, as a
// database's does during a slow query, and it starts counting again when an idle connection is written to.
#include "net/dead_peer.h"

#include "base/alloc.h"
#include "net/options.h"
#include "os/clock.h"
#include "os/tcp.h"

#include <errno.h>

enum { SWEEP_MS = 500 };

// A watch may outlast its socket. The next sweep then frees it.
struct watch {
	struct list_node node;
	int id;
	uint32_t limit_ms;
	uint64_t next_check;
};

static struct list_node watches = {&watches, &watches};
static uint64_t next_sweep;

// May destroy the socket.
static void check(struct socket *socket, struct watch *watch, uint64_t now) {
	struct tcp_silence silence;
	if (socket->peer_state == PEER_CONNECTING || !tcp_read_silence(socket->fd, &silence)) {
		return;
	}
	if (silence.ms < watch->limit_ms) {
		watch->next_check = now + (uint64_t)(watch->limit_ms - silence.ms) * NS_PER_MS;
	} else if (silence.answer_overdue) {
		socket_reset_on_close(socket);
		socket_fail(socket, ETIMEDOUT, "the host has stopped answering");
	}
}

static void sweep(uint64_t now) {
	for (struct list_node *node = watches.next, *next; node != &watches; node = next) {
		next = node->next;
		struct watch *watch = CONTAINER_OF(node, struct watch, node);
		struct socket *socket = socket_find(watch->id);
		if (socket == NULL || socket_is_closing(socket)) {
			list_remove(node);
			free(watch);
		} else if (now >= watch->next_check) {
			check(socket, watch, now);
		}
	}
}

uint64_t dead_peer_expire(void) {
	if (list_empty(&watches)) {
		return UINT64_MAX;
	}
	uint64_t now = clock_ns();
	if (now >= next_sweep) {
		next_sweep = now + SWEEP_MS * NS_PER_MS;
		sweep(now);
	}
	return next_sweep;
}

static struct watch *watch_of(struct socket *socket) {
	for (struct list_node *node = watches.next; socket->is_watched && node != &watches; node = node->next) {
		struct watch *watch = CONTAINER_OF(node, struct watch, node);
		if (watch->id == socket_id(socket)) {
			return watch;
		}
	}
	struct watch *watch = must_malloc(sizeof *watch);
	*watch = (struct watch){.id = socket_id(socket)};
	list_append(&watches, &watch->node);
	socket->is_watched = true;
	return watch;
}

static void run_watch_host(const struct net_command *command) {
	struct socket *socket = socket_find(command->id);
	if (socket == NULL || socket->kind != SOCKET_TCP) {
		return;
	}
	options_set(socket, (struct tcp_options){.probe_seconds = (int)command->number});
	struct watch *watch = watch_of(socket);
	// Leave time for two sweeps: one may come just before the limit, and the next may be late.
	watch->limit_ms = (uint32_t)command->number * 1000 - 2 * SWEEP_MS;
	watch->next_check = 0;
}

void skynet_socket_watch_host(int id, int seconds) {
	net_post((struct net_command){.run = run_watch_host, .id = id, .number = (uint64_t)seconds});
}
