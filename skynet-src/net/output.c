// A thread that writes takes the socket's lock. If nothing is queued, it writes straight to the descriptor. It queues
// whatever is left, and posts a flush, after which the socket thread writes the queue whenever there is room. Direct
// writes and the queue are under the same lock, so a direct write never overtakes queued bytes.
#include "net/output.h"

#include "net/borrowed.h"
#include "net/datagram.h"
#include "net/event.h"
#include "net/linger.h"
#include "skynet.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
	FIRST_WARNING = 1024 * 1024,
	WORTH_ADOPTING = 1024, // it is cheaper to copy a smaller block
	CHUNKS_PER_WRITE = 256,
};

// Returns the bytes written, which may be none. A failure goes to `write_error`.
static size_t write_chunks(struct socket *socket, struct iovec *chunks, int count) {
	ASSERT(socket_is_locked(socket) && socket->peer_state != PEER_CONNECTING);
	ssize_t written;
	if (socket->kind == SOCKET_BORROWED) {
		written = borrowed_write(socket, chunks, count);
	} else if (count == 1) {
		written = send(socket->fd, chunks->iov_base, chunks->iov_len, MSG_NOSIGNAL);
	} else {
		written = sendmsg(socket->fd, &(struct msghdr){.msg_iov = chunks, .msg_iovlen = (size_t)count}, MSG_NOSIGNAL);
	}
	if (written < 0) {
		if (errno != EAGAIN && errno != EINTR) {
			socket->write_error = (int16_t)errno;
		}
		return 0;
	}
	socket->bytes_written += (size_t)written;
	socket->write_time = (uint32_t)skynet_now();
	atomic_store_explicit(&socket->has_written_last, true, memory_order_relaxed);
	net_note_use();
	return (size_t)written;
}

static const char *describe(int write_error) {
	return write_error == SEND_LIMIT_PASSED ? "Unsent bytes passed socket_send_limit" : strerror(write_error);
}

// If the queue takes over the block at `*owned`, `*owned` becomes NULL.
static int write_stream(struct socket *socket, struct iovec packet, enum send_priority priority, void **owned) {
	size_t sent = 0;
	if (socket_unsent(socket) == 0) {
		priority = SEND_HIGH; // nothing is ahead of it, and a partly sent packet must stay first
		if (socket->peer_state != PEER_CONNECTING && packet.iov_len > 0) {
			sent = write_chunks(socket, &packet, 1);
		}
	}
	size_t rest = packet.iov_len - sent;
	if (rest > 0 && socket->write_error == 0) {
		if (rest > net.options.send_limit - socket_unsent(socket)) {
			socket->write_error = SEND_LIMIT_PASSED;
		} else if (*owned != NULL && rest >= WORTH_ADOPTING) {
			send_queue_adopt(&socket->output, priority, *owned, packet.iov_len, sent);
			*owned = NULL;
		} else if (!send_queue_copy(&socket->output, priority, (char *)packet.iov_base + sent, rest)) {
			socket->write_error = ENOMEM;
		}
	}
	if (socket->write_error != 0) {
		send_queue_clear(&socket->output);
		return net_fail("socket %d: %s", socket_id(socket), describe(socket->write_error));
	}
	return 0;
}

static bool warning_due(const struct socket *socket) {
	return socket_unsent(socket) >> socket->warning_level >= FIRST_WARNING;
}

static void run_flush(const struct net_command *command) {
	struct socket *socket = socket_find(command->id);
	if (socket != NULL) {
		output_flush(socket);
	}
}

static const char *why_unwritable(const struct socket *socket, const struct address *to) {
	if (socket->write_error != 0) {
		return describe(socket->write_error);
	}
	if (socket->write_state == WRITE_CLOSED) {
		return "Closed";
	}
	if (socket->kind == SOCKET_LISTENER) {
		return "A listener cannot be written to";
	}
	return to != NULL && socket->kind != SOCKET_UDP ? "Not a UDP socket" : NULL;
}

static int write_packet(int id, struct iovec packet, enum send_priority priority, const struct address *to,
                        void **owned) {
	struct socket *socket = socket_find_and_lock(id);
	if (socket == NULL) {
		return net_fail("socket %d: Closed", id);
	}
	const char *cause = why_unwritable(socket, to);
	if (cause != NULL) {
		socket_unlock(socket);
		return net_fail("socket %d: %s", id, cause);
	}
	bool was_idle = socket_unsent(socket) == 0;
	int result = socket->kind == SOCKET_UDP ? datagram_write(socket, packet.iov_base, packet.iov_len, priority, to)
	                                        : write_stream(socket, packet, priority, owned);
	bool needs_flush = (was_idle && socket_unsent(socket) > 0) || socket->write_error != 0 || warning_due(socket);
	bool post = needs_flush && socket->write_state == WRITE_OPEN;
	if (post) {
		socket_set_write_state(socket, WRITE_FLUSH_POSTED);
	}
	socket_unlock(socket);
	if (post) {
		net_post((struct net_command){.run = run_flush, .id = id});
	}
	return result;
}

int output_send(const struct socket_sendbuffer *buffer, enum send_priority priority, const struct address *to) {
	if (buffer->type != SOCKET_BUFFER_MEMORY && buffer->type != SOCKET_BUFFER_RAWPOINTER) {
		return net_fail("socket %d: The buffer has no size", buffer->id);
	}
	struct iovec packet = {(void *)buffer->buffer, buffer->sz};
	void *owned = buffer->type == SOCKET_BUFFER_MEMORY ? packet.iov_base : NULL;
	int result = write_packet(buffer->id, packet, priority, to, &owned);
	free(owned);
	return result;
}

int skynet_socket_sendbuffer(struct skynet_context *context, struct socket_sendbuffer *buffer) {
	(void)context;
	return output_send(buffer, SEND_HIGH, NULL);
}

int skynet_socket_sendbuffer_lowpriority(struct skynet_context *context, struct socket_sendbuffer *buffer) {
	(void)context;
	return output_send(buffer, SEND_LOW, NULL);
}

static void flush_stream(struct socket *socket) {
	struct iovec chunks[CHUNKS_PER_WRITE];
	int count = send_queue_peek(&socket->output, chunks, CHUNKS_PER_WRITE);
	size_t written = write_chunks(socket, chunks, count);
	send_queue_consume(&socket->output, socket->write_error == 0 ? written : socket_unsent(socket));
}

// The `ud` of the WARNING to send: the KB that are queued, or 0 once the queue is empty again. -1 if none is due.
static int next_warning(struct socket *socket) {
	ASSERT(socket_is_locked(socket));
	size_t size = socket_unsent(socket);
	if (warning_due(socket)) {
		while (warning_due(socket)) {
			socket->warning_level++;
		}
		size_t kilobytes = (size + 1023) / 1024;
		return kilobytes < INT_MAX ? (int)kilobytes : INT_MAX;
	}
	if (size == 0 && socket->warning_level > 0) {
		socket->warning_level = 0;
		return 0;
	}
	return -1;
}

static bool will_be_read(const struct socket *socket) {
	bool open = socket->kind == SOCKET_TCP && socket->peer_state == PEER_OPEN && !socket_is_closing(socket);
	return open && socket->read_state == READ_STARTED;
}

static void handle_write_error(struct socket *socket, int error) {
	if (error == SEND_LIMIT_PASSED) {
		char peer[ADDRESS_TEXT_SIZE];
		skynet_error(NULL, "socket %d (%s) of :%08x is cut off: over %zu bytes are unsent (socket_send_limit)",
		             socket_id(socket), address_text(&socket->peer, true, peer), socket->owner, net.options.send_limit);
		socket_reset_on_close(socket);
	} else if (will_be_read(socket)) {
		// The peer's last input may be unread. Reading continues, and reports the error at the end of the input.
		shutdown(socket->fd, SHUT_RDWR);
		socket_update_poller(socket);
		return;
	}
	socket_fail(socket, error == SEND_LIMIT_PASSED ? ENOBUFS : error, describe(error));
}

void output_flush(struct socket *socket) {
	ASSERT(net_on_socket_thread);
	socket_lock(socket);
	if (socket->write_state == WRITE_FLUSH_POSTED) {
		socket_set_write_state(socket, WRITE_OPEN);
	}
	if (socket_unsent(socket) > 0 && socket->peer_state != PEER_CONNECTING) {
		if (socket->kind == SOCKET_UDP) {
			datagram_flush(socket);
		} else {
			flush_stream(socket);
		}
	}
	ASSERT(socket->write_error == 0 || socket_unsent(socket) == 0);
	socket->is_unflushed = socket_unsent(socket) > 0;
	int warning = next_warning(socket);
	int error = socket->write_error;
	socket_unlock(socket);

	if (error != 0) {
		handle_write_error(socket, error);
	} else if (socket_is_closing(socket) && !socket->is_unflushed) {
		linger_flushed(socket);
	} else {
		if (warning >= 0 && !socket_is_closing(socket)) {
			event_send(socket->owner, SKYNET_SOCKET_TYPE_WARNING, socket_id(socket), warning, NULL);
		}
		socket_update_poller(socket);
	}
}
