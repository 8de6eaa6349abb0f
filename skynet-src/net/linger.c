// Closing without losing output.
//
// A closed socket first writes the rest of its queue (SOCKET_FLUSHING). That is not enough: once the descriptor is
// closed, any input from the peer makes the kernel reset the connection and drop the output that it still holds. So the
// socket then sends its FIN, and reads and drops input until the peer has acknowledged everything or has closed too
// (SOCKET_DRAINING). One deadline covers both states.
#include "net/linger.h"

#include "os/clock.h"
#include "os/tcp.h"
#include "skynet.h"

enum {
	SWEEP_MS = 50,           // the poller cannot report that all output is acknowledged, so we ask this often
	DRAIN_AT_STOP_MS = 1000, // the kernel keeps sending after the process exits, so the wait can be short
};

static struct list_node flushing = {&flushing, &flushing}; // by deadline
static struct list_node draining = {&draining, &draining};
static uint64_t next_sweep;
static bool lost_output;

void linger_begin(struct socket *socket) {
	socket_schedule(socket, SOCKET_FLUSHING, &flushing, net.options.linger_ms);
}

void linger_flushed(struct socket *socket) {
	ASSERT(socket_is_closing(socket) && !socket->is_unflushed);
	bool connected = socket->kind == SOCKET_TCP && socket->peer_state == PEER_OPEN;
	if (!connected || !(tcp_has_unacknowledged_output(socket->fd) || tcp_has_unread_input(socket->fd))) {
		socket_destroy(socket);
		return;
	}
	shutdown(socket->fd, SHUT_WR);
	socket_set_state(socket, SOCKET_DRAINING);
	list_append(&draining, &socket->timer->node);
	socket_update_poller(socket);
}

static void sweep(uint64_t now) {
	for (struct list_node *node = draining.next, *next; node != &draining; node = next) {
		next = node->next;
		struct socket_timer *timer = CONTAINER_OF(node, struct socket_timer, node);
		if (net.stopping && timer->deadline > now + DRAIN_AT_STOP_MS * NS_PER_MS) {
			timer->deadline = now + DRAIN_AT_STOP_MS * NS_PER_MS;
		}
		if (now >= timer->deadline || !tcp_has_unacknowledged_output(timer->socket->fd)) {
			socket_destroy(timer->socket);
		}
	}
}

static void drop_unsent(struct socket *socket) {
	char peer[ADDRESS_TEXT_SIZE];
	socket_lock(socket);
	size_t unsent = socket_unsent(socket);
	address_text(&socket->peer, true, peer);
	socket_unlock(socket);
	skynet_error(NULL, "socket %d (%s) of :%08x is cut off: %zu bytes are still unsent after its close (socket_linger)",
	             socket_id(socket), peer, socket->owner, unsent);
	lost_output = true;
	socket_reset_on_close(socket);
	socket_destroy(socket);
}

uint64_t linger_expire(void) {
	uint64_t deadline = socket_expire(&flushing, drop_unsent);
	if (list_empty(&draining)) {
		return deadline;
	}
	uint64_t now = clock_ns();
	if (now >= next_sweep) {
		sweep(now);
		next_sweep = now + SWEEP_MS * NS_PER_MS;
	}
	return next_sweep < deadline ? next_sweep : deadline;
}

bool linger_pending(void) {
	return !list_empty(&flushing) || !list_empty(&draining);
}

bool linger_lost_output(void) {
	bool lost = lost_output;
	lost_output = false;
	return lost;
}
