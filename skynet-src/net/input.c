// Reads from connections, and sends the input to the owner.
#include "net/input.h"

#include "net/borrowed.h"
#include "net/event.h"
#include "net/output.h"
#include "net/owner.h"
#include "net/pressure.h"
#include "skynet.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void input_deliver(struct socket *socket, int type, size_t ud, size_t size) {
	ASSERT(socket->state == SOCKET_OPEN && socket->read_state == READ_STARTED);
	struct skynet_socket_message message = {
		.type = type, .id = socket_id(socket), .ud = (int)ud, .buffer = malloc(size)};
	if (message.buffer == NULL) {
		socket_fail(socket, ENOMEM, NULL);
		return;
	}
	memcpy(message.buffer, net.read_buffer, size);
	socket->bytes_read += ud;
	socket->read_time = (uint32_t)net.ticks;
	atomic_store_explicit(&socket->has_written_last, false, memory_order_relaxed);
	if (skynet_send(NULL, 0, socket->owner, PTYPE_SOCKET, 0, &message, sizeof message) < 0) {
		free(message.buffer);
		owner_lost(socket);
	} else if (pressure_add(socket, size)) {
		socket_update_poller(socket);
	}
}

static void end_input(struct socket *socket) {
	socket_lock(socket);
	int write_error = socket->write_error;
	socket_unlock(socket);
	if (write_error > 0) { // the kernel reports an error only once, and a write got it
		socket_fail(socket, write_error, NULL);
		return;
	}
	if (write_error == 0) {
		socket_set_peer_state(socket, PEER_CLOSED);
		if (!socket_is_closing(socket)) {
			event_send(socket->owner, SKYNET_SOCKET_TYPE_CLOSE, socket_id(socket), 0, NULL);
		}
	}
	output_flush(socket);
}

// One read for each event: the poller reports what is left again, after every other socket has had its turn.
void input_read(struct socket *socket) {
	ssize_t size = socket->kind == SOCKET_TCP ? recv(socket->fd, net.read_buffer, NET_READ_SIZE, 0)
	                                          : borrowed_read(socket, net.read_buffer, NET_READ_SIZE);
	if (size > 0) {
		if (!socket_is_closing(socket)) {
			input_deliver(socket, SKYNET_SOCKET_TYPE_DATA, (size_t)size, (size_t)size);
		}
	} else if (size == 0) {
		end_input(socket);
	} else if (errno != EAGAIN && errno != EINTR) {
		socket_fail(socket, errno, NULL);
	}
}

static void run_set_read_state(const struct net_command *command) {
	struct socket *socket = socket_find(command->id);
	if (socket != NULL && socket->read_state != READ_NOT_STARTED) {
		socket_set_read_state(socket, (enum read_state)command->number);
		socket_update_poller(socket);
	}
}

void skynet_socket_pause(struct skynet_context *context, int id) {
	(void)context;
	net_post((struct net_command){.run = run_set_read_state, .id = id, .number = READ_PAUSED});
}

void skynet_socket_resume(struct skynet_context *context, int id) {
	(void)context;
	net_post((struct net_command){.run = run_set_read_state, .id = id, .number = READ_STARTED});
}
