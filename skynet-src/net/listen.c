// Listening and accepting.
//
// When the process has no free descriptor, accept fails and the connection keeps waiting. So one spare descriptor is
// kept open. It is closed for a moment to accept the connection and close it, which tells the peer at once. After any
// other failure, the listener backs off for a short time.
#include "net/listen.h"

#include "net/event.h"
#include "net/owner.h"
#include "os/clock.h"
#include "os/descriptor.h"
#include "skynet.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

enum { ACCEPTS_PER_EVENT = 64, BACK_OFF_MS = 100, LOG_INTERVAL_MS = 5000 };

static struct list_node backing_off = {&backing_off, &backing_off}; // by deadline
static int spare_fd = -1;
static uint64_t next_log_time;
static uint64_t rejected;

// Returns the descriptor, or -1 with errno set.
static int bind_to(const struct addrinfo *candidate, bool reuse, struct address *bound) {
	int fd = descriptor_socket(candidate->ai_family, candidate->ai_socktype, DESCRIPTOR_NONBLOCKING);
	if (fd < 0) {
		return -1;
	}
	union system_address local = {0};
	socklen_t size = sizeof local;
	if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){reuse}, sizeof(int)) != 0 ||
	    bind(fd, candidate->ai_addr, candidate->ai_addrlen) != 0 || getsockname(fd, &local.any, &size) != 0) {
		int error = errno;
		close(fd);
		errno = error;
		return -1;
	}
	*bound = address_pack(&local.any);
	return fd;
}

int listen_bind(const char *host, int port, int type, struct address *bound) {
	if (host == NULL || host[0] == '\0') {
		host = "0.0.0.0";
	}
	struct lookup found = address_lookup(host, port, (struct addrinfo){.ai_socktype = type});
	if (found.list == NULL) {
		return net_fail("%s:%d: %s", host, port, found.failure);
	}
	int fd = -1;
	int error = 0;
	for (const struct addrinfo *candidate = found.list; candidate != NULL; candidate = candidate->ai_next) {
		// With reuse, a UDP socket that asks for any free port can be given one that is in use.
		fd = bind_to(candidate, type == SOCK_STREAM || port != 0, bound);
		error = errno;
		// Skip only an address that this machine does not have. A port that is in use is an error.
		if (fd >= 0 || (error != EAFNOSUPPORT && error != EADDRNOTAVAIL)) {
			break;
		}
	}
	freeaddrinfo(found.list);
	return fd >= 0 ? fd : net_fail_with(error, "%s:%d: %s", host, port, strerror(error));
}

static void run_listen(const struct net_command *command) {
	struct socket *listener = owner_adopt(command);
	if (listener != NULL) {
		char host[ADDRESS_TEXT_SIZE];
		event_send(listener->owner, SKYNET_SOCKET_TYPE_CONNECT, command->id, address_port(&listener->peer),
		           address_text(&listener->peer, false, host));
	}
}

int skynet_socket_listen(struct skynet_context *context, const char *host, int port, int backlog) {
	struct address bound;
	int fd = listen_bind(host, port, SOCK_STREAM, &bound);
	if (fd < 0) {
		return -1;
	}
	// Accepted sockets inherit the keep-alive. The kernel lowers the backlog to its own limit (somaxconn).
	if (setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int)) != 0 ||
	    listen(fd, backlog > 0 ? backlog : INT_MAX) != 0) {
		const char *cause = strerror(errno);
		char text[ADDRESS_TEXT_SIZE];
		close(fd);
		return net_fail("%s: %s", address_text(&bound, true, text), cause);
	}
	struct socket *listener = socket_new(SOCKET_LISTENER, fd);
	listener->peer = bound;
	return owner_post(context, socket_publish(listener), run_listen);
}

void listen_open_spare(void) {
	if (spare_fd < 0) {
		spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	}
}

// Closes one waiting connection, so that its peer does not hang. Returns 0, or accept's errno.
static int reject_one(struct socket *listener) {
	if (spare_fd >= 0) {
		close(spare_fd);
		spare_fd = -1;
	}
	int fd = descriptor_accept(listener->fd, NULL, NULL, DESCRIPTOR_BLOCKING);
	int error = fd < 0 ? errno : 0;
	if (fd >= 0) {
		close(fd);
		rejected++;
	}
	listen_open_spare();
	return error;
}

static void log_accept_error(struct socket *listener, int error) {
	uint64_t now = clock_ns();
	if (now >= next_log_time) {
		char text[ADDRESS_TEXT_SIZE];
		next_log_time = now + LOG_INTERVAL_MS * NS_PER_MS;
		skynet_error(NULL, "socket %d cannot accept on %s: %s (%llu connections turned away so far)",
		             socket_id(listener), address_text(&listener->peer, true, text), strerror(error),
		             (unsigned long long)rejected);
	}
}

// Returns whether to go on accepting. If not, the listener may have been destroyed.
static bool handle_accept_error(struct socket *listener, int error) {
	if (error == EAGAIN) {
		return false;
	}
	if (error == EINTR || error == ECONNABORTED) {
		return true;
	}
	// Linux reports the lack of descriptors even when nobody is waiting.
	int remaining = error == EMFILE || error == ENFILE ? reject_one(listener) : error;
	if (remaining == EAGAIN) {
		return false;
	}
	log_accept_error(listener, error);
	if (remaining != 0) { // the connection may still be there, and the poller would report it again and again
		socket_schedule(listener, SOCKET_BACKING_OFF, &backing_off, BACK_OFF_MS);
		socket_update_poller(listener);
	}
	return remaining == 0;
}

// False if the listener's owner has ended.
static bool add_connection(struct socket *listener, int fd, const struct sockaddr *peer) {
	struct socket *socket = socket_new(SOCKET_TCP, fd);
	socket->peer = address_pack(peer);
	socket->splitter = listener->splitter;
	owner_assign(socket, listener->owner);
	int id = socket_publish(socket);
	listener->bytes_read++;
	listener->read_time = (uint32_t)net.ticks;
	char text[ADDRESS_TEXT_SIZE];
	address_text(&socket->peer, true, text);
	if (!event_send(listener->owner, SKYNET_SOCKET_TYPE_ACCEPT, socket_id(listener), id, text)) {
		socket_destroy(socket);
		return false;
	}
	return true;
}

void listen_accept(struct socket *listener) {
	listen_open_spare();
	for (int i = 0; i < ACCEPTS_PER_EVENT; i++) {
		union system_address peer = {0};
		socklen_t size = sizeof peer;
		int fd = descriptor_accept(listener->fd, &peer.any, &size, DESCRIPTOR_NONBLOCKING);
		if (fd < 0) {
			if (!handle_accept_error(listener, errno)) {
				return;
			}
		} else if (!add_connection(listener, fd, &peer.any)) {
			owner_lost(listener);
			return;
		}
	}
}

static void end_back_off(struct socket *listener) {
	socket_set_state(listener, SOCKET_OPEN);
	socket_update_poller(listener);
}

uint64_t listen_expire(void) {
	return socket_expire(&backing_off, end_back_off);
}
