// Back-pressure: a socket is not read while too much of its input waits in a mailbox. There are two backlogs: the
// owner's mailbox, and the mailbox of the service that the owner forwards the input to.
//
// A service does not report each message that it handles. A backlog only counts up, and at half the limit it puts a
// marker in the mailbox. When the service reaches the marker, all input that was ahead of the marker is subtracted. A
// service that keeps up reaches the marker long before the other half arrives. A backlog has at most one marker at a
// time.
#include "net/pressure.h"

#include "skynet_host.h"

enum {
	MESSAGE_OVERHEAD = 80,   // a slot in a mailbox, and the header and padding of a block
	SMALLEST_PACKET = 2,     // a header alone
	FORWARD_STEP = 32 * 1024 // forwarded bytes are reported to the socket thread in steps of this size
};

static void run_reached(const struct net_command *command);

// A token is the socket's id, the backlog's epoch and the backlog's index, in 32, 16 and 16 bits.
static void reached(uint64_t token) {
	net_post((struct net_command){.run = run_reached, .id = (int)(token >> 32), .number = token});
}

static void mark_if_due(struct socket *socket, unsigned index) {
	struct backlog *backlog = &socket->backlogs[index];
	ASSERT(net_on_socket_thread && backlog->marked <= backlog->waiting);
	if (backlog->marked > 0 || backlog->waiting <= net.options.receive_limit / 2) {
		return;
	}
	uint64_t token = (uint64_t)socket_id(socket) << 32 | (uint64_t)backlog->epoch << 16 | index;
	if (skynet_when_reached(backlog->service, reached, token)) {
		backlog->marked = backlog->waiting < UINT32_MAX ? (uint32_t)backlog->waiting : UINT32_MAX;
	} else {
		backlog->waiting = 0;
	}
}

static void run_reached(const struct net_command *command) {
	struct socket *socket = socket_find(command->id);
	unsigned index = (uint16_t)command->number;
	if (socket == NULL || socket->backlogs[index].epoch != (uint16_t)(command->number >> 16)) {
		return;
	}
	struct backlog *backlog = &socket->backlogs[index];
	backlog->waiting -= backlog->marked;
	backlog->marked = 0;
	mark_if_due(socket, index);
	socket_update_poller(socket);
}

static void count(struct socket *socket, unsigned index, uint32_t service, size_t size) {
	socket->backlogs[index].service = service;
	socket->backlogs[index].waiting += size;
	mark_if_due(socket, index);
}

bool pressure_add(struct socket *socket, size_t size) {
	// A splitter forwards its waiting input even after reading stops. So count the most messages that the input can
	// become.
	size_t messages = socket->owner == socket->splitter ? 1 + size / SMALLEST_PACKET : 1;
	count(socket, BACKLOG_OWNER, socket->owner, size + messages * MESSAGE_OVERHEAD);
	return socket_backlog_full(socket);
}

static void reset(struct backlog *backlog) {
	*backlog = (struct backlog){.epoch = (uint16_t)(backlog->epoch + 1)};
}

void pressure_reset(struct socket *socket) {
	for (int i = 0; i < BACKLOGS; i++) {
		reset(&socket->backlogs[i]);
	}
}

static void run_set_splitter(const struct net_command *command) {
	struct socket *listener = socket_find(command->id);
	if (listener != NULL) {
		listener->splitter = command->service;
	}
}

void skynet_socket_gated(int listener, uint32_t splitter) {
	net_post((struct net_command){.run = run_set_splitter, .id = listener, .service = splitter});
}

static void run_rerouted(const struct net_command *command) {
	struct socket *socket = socket_find(command->id);
	if (socket != NULL) {
		reset(&socket->backlogs[BACKLOG_FORWARDED]);
		socket_update_poller(socket);
	}
}

void skynet_socket_rerouted(int id) {
	net_post((struct net_command){.run = run_rerouted, .id = id});
}

static void run_forwarded(const struct net_command *command) {
	struct socket *socket = socket_find(command->id);
	if (socket != NULL) {
		count(socket, BACKLOG_FORWARDED, command->service, command->number);
		socket_update_poller(socket);
	}
}

// This does not take the lock, because the receiver may hold it during a write. If the record is reused meanwhile,
// another socket's count is wrong once, by less than FORWARD_STEP.
void skynet_socket_forwarded(int id, uint32_t receiver, size_t size) {
	struct socket *socket = socket_find(id);
	if (socket == NULL) {
		return;
	}
	size_t total = atomic_load_explicit(&socket->forwarded, memory_order_relaxed) + size + MESSAGE_OVERHEAD;
	bool due = total >= FORWARD_STEP;
	atomic_store_explicit(&socket->forwarded, due ? 0 : (unsigned)total, memory_order_relaxed);
	if (due) {
		net_post((struct net_command){.run = run_forwarded, .id = id, .service = receiver, .number = total});
	}
}
