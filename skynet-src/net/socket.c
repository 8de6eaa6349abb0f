// The life of a socket's record: created, found, locked, moved between states, and destroyed.
//
// Other threads find a record without a lock, so its memory must stay a record for ever. A destroyed socket's record
// goes to a free list. A thread that locks a record then checks that the record still has the id that it looked for.
#include "net/socket.h"

#include "net/event.h"
#include "net/node_memory.h"
#include "os/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

// Sockets share these locks. That cannot deadlock, because a thread locks one socket at a time.
enum { LOCK_COUNT = 1024 };
static pthread_mutex_t locks[LOCK_COUNT];

static struct id_table table;
static struct skynet_socket_census past_traffic; // the socket thread's
static _Thread_local const struct socket *locked_socket;

static struct {
	struct spinlock lock;
	struct list_node records;
} free_list = {.records = {&free_list.records, &free_list.records}};

static void create_locks(void) {
	for (size_t i = 0; i < LOCK_COUNT; i++) {
		pthread_mutex_init(&locks[i], NULL);
	}
}

static pthread_mutex_t *lock_of(const struct socket *socket) {
	return &locks[(uintptr_t)socket / sizeof *socket % LOCK_COUNT];
}

struct socket *socket_new(enum socket_kind kind, int fd) {
	static pthread_once_t locks_created = PTHREAD_ONCE_INIT;
	pthread_once(&locks_created, create_locks);
	spinlock_lock(&free_list.lock);
	struct list_node *reused = list_shift(&free_list.records);
	spinlock_unlock(&free_list.lock);

	struct socket *socket;
	if (reused != NULL) {
		// A thread with an old id may be using the fields before `kind` right now, so those are kept.
		socket = CONTAINER_OF(reused, struct socket, by_owner);
		memset((char *)socket + offsetof(struct socket, kind), 0, sizeof *socket - offsetof(struct socket, kind));
		socket->forwarded = 0;
	} else {
		socket = node_memory_grow(NULL, 0, sizeof *socket);
	}
	socket->kind = kind;
	socket->fd = fd;
	socket->substitute_fd = -1;
	list_init(&socket->by_owner);
	return socket;
}

int socket_publish(struct socket *socket) {
	return id_table_insert(&table, &socket->entry);
}

struct socket *socket_find(int id) {
	struct id_entry *entry = id_table_find(&table, id);
	return entry != NULL ? CONTAINER_OF(entry, struct socket, entry) : NULL;
}

struct socket *socket_find_and_lock(int id) {
	struct socket *socket = socket_find(id);
	if (socket == NULL) {
		return NULL;
	}
	socket_lock(socket);
	if (socket_id(socket) != id) {
		socket_unlock(socket);
		return NULL;
	}
	return socket;
}

void socket_lock(struct socket *socket) {
	ASSERT(locked_socket == NULL);
	pthread_mutex_lock(lock_of(socket));
	locked_socket = socket;
}

void socket_unlock(struct socket *socket) {
	ASSERT(socket_is_locked(socket));
	locked_socket = NULL;
	pthread_mutex_unlock(lock_of(socket));
}

bool socket_is_locked(const struct socket *socket) {
	return locked_socket == socket;
}

static bool may_enter(const struct socket *socket, enum socket_state next) {
	bool is_connection = socket->kind == SOCKET_TCP || socket->kind == SOCKET_BORROWED;
	switch (next) {
	case SOCKET_BACKING_OFF:
		return socket->kind == SOCKET_LISTENER && socket->state == SOCKET_OPEN;
	case SOCKET_ABANDONED:
		return is_connection && (socket->state == SOCKET_OPEN || socket->state == SOCKET_ABANDONED);
	case SOCKET_ORPHANED:
		return is_connection && !socket_is_closing(socket);
	case SOCKET_DRAINING:
		return socket->kind == SOCKET_TCP && socket->peer_state == PEER_OPEN && socket_is_closing(socket);
	case SOCKET_OPEN:
	case SOCKET_FLUSHING:
		return !socket_is_closing(socket);
	}
	return false;
}

static void free_timer(struct socket *socket) {
	if (socket->timer != NULL) {
		list_remove(&socket->timer->node);
		free(socket->timer);
		socket->timer = NULL;
	}
}

void socket_set_state(struct socket *socket, enum socket_state state) {
	ASSERT(net_on_socket_thread && may_enter(socket, state));
	if (state == SOCKET_OPEN) {
		free_timer(socket);
	} else if (socket->timer == NULL) {
		socket->timer = must_malloc(sizeof *socket->timer);
		*socket->timer = (struct socket_timer){.socket = socket};
		list_init(&socket->timer->node);
	} else {
		list_remove(&socket->timer->node);
	}
	socket->state = state;
}

void socket_set_peer_state(struct socket *socket, enum peer_state state) {
	ASSERT(net_on_socket_thread);
	ASSERT((socket->peer_state == PEER_CONNECTING && state == PEER_OPEN) ||
	       (socket->peer_state == PEER_OPEN && state == PEER_CLOSED));
	socket_lock(socket);
	socket->peer_state = state;
	socket_unlock(socket);
}

void socket_set_read_state(struct socket *socket, enum read_state state) {
	ASSERT(net_on_socket_thread);
	ASSERT(state == READ_STARTED || (state == READ_PAUSED && socket->read_state != READ_NOT_STARTED));
	socket->read_state = state;
}

void socket_set_write_state(struct socket *socket, enum write_state state) {
	ASSERT(socket_is_locked(socket));
	ASSERT(state == WRITE_CLOSED || (socket->write_state == WRITE_OPEN && state == WRITE_FLUSH_POSTED) ||
	       (socket->write_state == WRITE_FLUSH_POSTED && state == WRITE_OPEN && net_on_socket_thread));
	socket->write_state = state;
}

bool socket_backlog_full(const struct socket *socket) {
	size_t limit = net.options.receive_limit;
	return socket->backlogs[BACKLOG_OWNER].waiting > limit || socket->backlogs[BACKLOG_FORWARDED].waiting > limit;
}

bool socket_wants_input(const struct socket *socket) {
	if (socket->peer_state != PEER_OPEN) {
		return false;
	}
	if (socket_is_closing(socket)) {
		return socket->kind == SOCKET_TCP; // the input is dropped; linger.c explains why it must be read
	}
	return socket->state == SOCKET_OPEN && socket->read_state == READ_STARTED && !socket_backlog_full(socket);
}

static int poll_for(struct socket *socket, unsigned events) {
	ASSERT(net_on_socket_thread && !socket_is_locked(socket));
	int fd = socket->substitute_fd >= 0 ? socket->substitute_fd : socket->fd;
	int error = poller_change(net.poller, fd, socket_id(socket), socket->polled, events);
	if (error == 0) {
		socket->polled = (uint8_t)events;
	}
	return error;
}

void socket_update_poller(struct socket *socket) {
	if (socket->fd < 0) {
		return;
	}
	bool writing = socket->peer_state == PEER_CONNECTING || socket->is_unflushed;
	int error = poll_for(socket, (socket_wants_input(socket) ? POLLER_READ : 0) | (writing ? POLLER_WRITE : 0));
	if (error != 0) {
		socket_fail(socket, error, NULL);
	}
}

void socket_reset_on_close(struct socket *socket) {
	if (socket->kind == SOCKET_TCP && socket->fd >= 0) {
		struct linger abortive = {.l_onoff = 1, .l_linger = 0};
		(void)setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &abortive, sizeof abortive);
	}
}

void socket_close_descriptor(struct socket *socket) {
	// epoll keeps a closed descriptor while a copy exists, as one does in a forked child or for a borrowed descriptor.
	(void)poll_for(socket, 0);
	socket_lock(socket);
	int fd = socket->fd;
	socket->fd = -1;
	if (socket->peer_state != PEER_CONNECTING) {
		socket_set_write_state(socket, WRITE_CLOSED);
	}
	socket_unlock(socket);
	if (fd >= 0) {
		close(fd);
	}
}

void socket_free_connect_request(struct socket *socket) {
	if (socket->connect != NULL && socket->connect->found.list != NULL) {
		freeaddrinfo(socket->connect->found.list);
	}
	free(socket->connect);
	socket->connect = NULL;
}

void socket_destroy(struct socket *socket) {
	socket_close_descriptor(socket);
	socket_lock(socket);
	id_table_remove(&table, &socket->entry);
	socket_add_traffic(socket, &past_traffic);
	socket_unlock(socket);

	if (socket->substitute_fd >= 0) {
		close(socket->substitute_fd);
	}
	send_queue_clear(&socket->output);
	socket_free_connect_request(socket);
	free_timer(socket);
	list_remove(&socket->by_owner);
	spinlock_lock(&free_list.lock);
	list_append(&free_list.records, &socket->by_owner);
	spinlock_unlock(&free_list.lock);
}

void socket_fail(struct socket *socket, int error, const char *cause) {
	char peer[ADDRESS_TEXT_SIZE];
	char text[EVENT_TEXT_SIZE];
	socket_lock(socket);
	address_text(&socket->peer, true, peer);
	socket_unlock(socket);
	(void)snprintf(text, sizeof text, "%s%s%s", peer, peer[0] != '\0' ? ": " : "",
	               cause != NULL ? cause : strerror(error));

	int id = socket_id(socket);
	uint32_t owner = socket->owner;
	bool had_close = socket_input_ended(socket);
	bool was_open = socket->peer_state != PEER_CONNECTING;
	socket_destroy(socket);
	if (!had_close) {
		event_send_error(owner, id, error, text);
		if (was_open) {
			event_send(owner, SKYNET_SOCKET_TYPE_CLOSE, id, 0, NULL);
		}
	}
}

void socket_schedule(struct socket *socket, enum socket_state state, struct list_node *timers, uint64_t delay_ms) {
	ASSERT(state != SOCKET_OPEN);
	socket_set_state(socket, state);
	uint64_t now = clock_ns();
	struct socket_timer *timer = socket->timer;
	timer->deadline = delay_ms < (UINT64_MAX - now) / NS_PER_MS ? now + delay_ms * NS_PER_MS : UINT64_MAX;
	ASSERT(list_empty(timers) ||
	       CONTAINER_OF(timers->previous, struct socket_timer, node)->deadline <= timer->deadline);
	list_append(timers, &timer->node);
}

uint64_t socket_expire(struct list_node *timers, void (*expire)(struct socket *socket)) {
	while (!list_empty(timers)) {
		struct socket_timer *timer = CONTAINER_OF(timers->next, struct socket_timer, node);
		if (timer->deadline > clock_ns()) {
			return timer->deadline;
		}
		expire(timer->socket);
	}
	return UINT64_MAX;
}

void socket_add_traffic(const struct socket *socket, struct skynet_socket_census *census) {
	ASSERT(net_on_socket_thread && socket_is_locked(socket));
	*(socket->kind == SOCKET_LISTENER ? &census->accepted : &census->received_bytes) += socket->bytes_read;
	census->sent_bytes += socket->bytes_written;
}

struct skynet_socket_census socket_past_traffic(void) {
	ASSERT(net_on_socket_thread);
	return past_traffic;
}
