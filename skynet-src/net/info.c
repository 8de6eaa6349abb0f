// The list of sockets for netstat, and their totals. The socket thread collects both while the caller waits, so that
// reading from a socket needs no lock for its figures.
#include "base/alloc.h"
#include "net/owner.h"
#include "os/parker.h"
#include "skynet.h"

struct query {
	void (*visit)(struct socket *socket, void *query);
	struct socket_info *list;
	struct skynet_socket_census census;
	struct parker done;
};

struct socket_info *socket_info_create(struct socket_info *rest) {
	struct socket_info *info = must_calloc(1, sizeof *info);
	info->next = rest;
	return info;
}

void socket_info_release(struct socket_info *list) {
	for (struct socket_info *next; list != NULL; list = next) {
		next = list->next;
		free(list);
	}
}

static int type_of(const struct socket *socket) {
	static const int by_kind[] = {
		[SOCKET_TCP] = SOCKET_INFO_TCP,
		[SOCKET_LISTENER] = SOCKET_INFO_LISTEN,
		[SOCKET_UDP] = SOCKET_INFO_UDP,
		[SOCKET_BORROWED] = SOCKET_INFO_BIND,
	};
	if (socket->peer_state == PEER_CONNECTING) {
		return SOCKET_INFO_UNKNOWN;
	}
	return socket_input_ended(socket) ? SOCKET_INFO_CLOSING : by_kind[socket->kind];
}

// The last time whose low bits are these.
static uint64_t whole_time(uint32_t low_bits) {
	uint64_t now = skynet_now();
	return low_bits != 0 ? now - (uint32_t)(now - low_bits) : 0;
}

static void describe(struct socket *socket, void *argument) {
	struct query *query = argument;
	struct socket_info *info = query->list = socket_info_create(query->list);
	info->id = socket_id(socket);
	info->type = type_of(socket);
	info->opaque = socket->owner;
	info->read = socket->bytes_read;
	info->rtime = whole_time(socket->read_time);
	info->reading = (socket->polled & POLLER_READ) != 0;
	info->writing = (socket->polled & POLLER_WRITE) != 0;
	socket_lock(socket);
	info->write = socket->bytes_written;
	info->wtime = whole_time(socket->write_time);
	info->wbuffer = (int64_t)socket_unsent(socket);
	address_text(&socket->peer, true, info->name);
	socket_unlock(socket);
}

static void count(struct socket *socket, void *argument) {
	struct skynet_socket_census *census = &((struct query *)argument)->census;
	uint64_t *const by_type[] = {
		[SOCKET_INFO_UNKNOWN] = &census->connecting, [SOCKET_INFO_LISTEN] = &census->listening,
		[SOCKET_INFO_TCP] = &census->connected,      [SOCKET_INFO_UDP] = &census->udp,
		[SOCKET_INFO_BIND] = &census->bound,         [SOCKET_INFO_CLOSING] = &census->closing,
	};
	++*by_type[type_of(socket)];
	socket_lock(socket);
	socket_add_traffic(socket, census);
	census->unsent_bytes += socket_unsent(socket);
	socket_unlock(socket);
}

static void run_query(const struct net_command *command) {
	struct query *query = command->pointer;
	query->census = socket_past_traffic();
	owner_each_socket(query->visit, query);
	unpark(&query->done);
}

static void post_and_wait(struct query *query) {
	ASSERT(!net_on_socket_thread);
	if (net_post((struct net_command){.run = run_query, .pointer = query})) {
		park(&query->done, PARK_FOREVER);
	}
}

struct socket_info *skynet_socket_info(void) {
	struct query query = {.visit = describe};
	post_and_wait(&query);
	return query.list;
}

struct skynet_socket_census skynet_socket_census(void) {
	struct query query = {.visit = count};
	post_and_wait(&query);
	return query.census;
}
