// A datagram is sent at once if nothing is queued. A queued datagram is one chunk: its address, and then its bytes.
#include "net/datagram.h"

#include "skynet.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// Returns 0, or EAGAIN to try again later. Any other errno value means that the datagram is lost, and net_fail was
// called.
static int send_datagram(struct socket *socket, const struct address *to, const void *bytes, size_t size) {
	union system_address target;
	socklen_t target_size = address_unpack(to, &target);
	if (sendto(socket->fd, bytes, size, 0, &target.any, target_size) >= 0) {
		socket->bytes_written += size;
		socket->write_time = (uint32_t)skynet_now();
		net_note_use();
		return 0;
	}
	int error = errno == EINTR ? EAGAIN : errno;
	if (error != EAGAIN) {
		char text[ADDRESS_TEXT_SIZE];
		net_fail("%s: %s", address_text(to, true, text), strerror(error));
	}
	return error;
}

int datagram_write(struct socket *socket, const void *bytes, size_t size, enum send_priority priority,
                   const struct address *to) {
	ASSERT(socket->kind == SOCKET_UDP && socket_is_locked(socket));
	int id = socket_id(socket);
	to = to != NULL ? to : &socket->peer;
	if (to->family != socket->family) {
		return net_fail("socket %d: The address is missing, or not of the socket's family", id);
	}
	if (size > LARGEST_DATAGRAM) {
		return net_fail("socket %d: %s", id, strerror(EMSGSIZE));
	}
	int error = socket_unsent(socket) == 0 ? send_datagram(socket, to, bytes, size) : EAGAIN;
	if (error != EAGAIN) {
		return error == 0 ? 0 : -1;
	}
	// One socket serves many peers, so at the limit the datagram is dropped and the socket stays open.
	if (sizeof *to + size > net.options.send_limit - socket_unsent(socket)) {
		return net_fail("socket %d: Unsent bytes would pass socket_send_limit", id);
	}
	char *chunk = malloc(sizeof *to + size);
	if (chunk == NULL) {
		return net_fail("socket %d: %s", id, strerror(ENOMEM));
	}
	memcpy(chunk, to, sizeof *to);
	if (size > 0) {
		memcpy(chunk + sizeof *to, bytes, size);
	}
	send_queue_adopt(&socket->output, priority, chunk, sizeof *to + size, 0);
	return 0;
}

void datagram_flush(struct socket *socket) {
	ASSERT(net_on_socket_thread && socket_is_locked(socket));
	struct iovec chunk;
	for (int i = 0; i < DATAGRAMS_PER_EVENT && send_queue_peek(&socket->output, &chunk, 1) == 1; i++) {
		const struct address *to = chunk.iov_base;
		int error = send_datagram(socket, to, to + 1, chunk.iov_len - sizeof *to);
		if (error == EAGAIN) {
			return;
		}
		if (error != 0) {
			skynet_error(NULL, "socket %d drops a datagram for %s", socket_id(socket), skynet_socket_strerror());
		}
		send_queue_consume(&socket->output, chunk.iov_len);
	}
}
