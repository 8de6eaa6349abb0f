// A socket's record and its states.
//
// Services call the functions of skynet_socket.h on their own threads. Most of those post a command, which the socket
// thread runs; the two halves are next to each other in the source. Commands and poller events carry ids, never
// pointers, so one that arrives after its socket is destroyed finds nothing.
//
// The functions in this folder are for the socket thread unless they say otherwise. After one that "may destroy the
// socket", the caller must not use the record.
//
// The files depend on each other in one direction. From the top: net.c (the loop); listen, connect, udp, bind, info,
// dead_peer and lookup; input; owner; closing; output; linger, datagram, borrowed, pressure and options; socket; event
// and thread.
#ifndef NET_SOCKET_H
#define NET_SOCKET_H

#include "base/assert.h"
#include "base/list.h"
#include "net/address.h"
#include "net/id_table.h"
#include "net/send_queue.h"
#include "net/thread.h"
#include "skynet_census.h"
#include "skynet_socket.h"

#include <pthread.h>

#define ONE_BYTE __attribute__((packed))

enum ONE_BYTE socket_kind {
	SOCKET_TCP,
	SOCKET_LISTENER,
	SOCKET_UDP,
	SOCKET_BORROWED, // any descriptor, from skynet_socket_bind
};

// A socket has four states, which change independently. socket.c lists the legal changes of each.

// Our side. In every state but the first, the socket has a deadline and is in that state's list of timers.
enum ONE_BYTE socket_state {
	SOCKET_OPEN,
	SOCKET_BACKING_OFF, // a listener that failed to accept, and tries again soon
	SOCKET_ABANDONED,   // waits for a new owner; at the deadline it goes back to the present one
	SOCKET_ORPHANED,    // waits for a new owner because the present one has ended; at the deadline it closes
	SOCKET_FLUSHING,    // closed; writes the rest of its queue. From here on the owner gets no events
	SOCKET_DRAINING,    // closed and flushed; drops input until the peer has acknowledged the output
};

// The other side. Listeners and UDP sockets are always PEER_OPEN.
enum ONE_BYTE peer_state {
	PEER_OPEN,
	PEER_CONNECTING,
	PEER_CLOSED, // its FIN has arrived and the owner has had CLOSE, but writes still work
};

// Whether the owner wants input.
enum ONE_BYTE read_state {
	READ_NOT_STARTED,
	READ_STARTED,
	READ_PAUSED,
};

// What a thread that writes must do.
enum ONE_BYTE write_state {
	WRITE_OPEN,         // if it leaves work for the socket thread, it posts a flush
	WRITE_FLUSH_POSTED, // a flush is on its way already
	WRITE_CLOSED,       // the write fails
};

// An upper bound on the socket's input that waits in one mailbox. pressure.c explains it.
struct backlog {
	uint64_t waiting : 48;
	uint64_t epoch : 16; // changes at each reset, so that an older marker is ignored
	uint32_t marked;     // at least this much of `waiting` is ahead of our marker in the mailbox; 0 without a marker
	uint32_t service;    // whose mailbox
};

enum { BACKLOG_OWNER, BACKLOG_FORWARDED, BACKLOGS };

// Options that services have asked for. Zero leaves an option alone.
struct tcp_options {
	bool nodelay;
	int probe_seconds;   // for tcp_probe_peer
	int timeout_seconds; // for tcp_set_timeout
};

// An outgoing connection that is not open yet.
struct connect_request {
	struct lookup found;
	const struct addrinfo *untried;
	struct tcp_options options; // set once it is open
	int port;
	char host[];
};

struct socket_timer {
	struct list_node node; // in the list that belongs to the socket's `state`
	struct socket *socket;
	uint64_t deadline;
};

enum { SEND_LIMIT_PASSED = -1 }; // a `write_error` besides the errno values

// Records are reused and never freed, as id_table requires. A node may have 100,000, so what few of them need is
// behind pointers.
struct socket {
	struct id_entry entry; // cleared under the lock
	atomic_uint forwarded; // bytes that the owner has forwarded and BACKLOG_FORWARDED does not count yet; any thread

	// Fixed before the socket is first polled.
	enum socket_kind kind;
	uint8_t family;               // of a UDP socket, as in struct address
	bool is_outgoing;             // from skynet_socket_connect
	atomic_bool has_written_last; // rather than read; any thread
	int substitute_fd;            // from poller_open_substitute, or -1

	// Only the socket thread changes these, under the lock.
	int fd; // -1 between attempts to connect
	enum peer_state peer_state;

	// Under the lock.
	enum write_state write_state;
	uint8_t warning_level; // the owner is warned when output passes FIRST_WARNING << this; 0 before the first warning
	struct address peer;   // for a listener, its own address. Other threads change it only in a UDP socket
	int16_t write_error;   // once set, `output` stays empty
	struct send_queue output;
	uint64_t bytes_written;
	uint32_t write_time; // the low bits of skynet_now, as is read_time

	// The socket thread's.
	enum socket_state state;
	enum read_state read_state;
	uint8_t polled;        // the flags that the poller has
	bool is_unflushed : 1; // the last flush left some output
	bool is_watched : 1;   // by dead_peer.c
	uint32_t owner;
	uint32_t splitter; // the service that splits the input into packets, or 0; a connection gets its listener's
	uint32_t read_time;
	uint64_t bytes_read;
	struct backlog backlogs[BACKLOGS];
	struct list_node by_owner;       // in owner.c's table, or in the list of free records
	struct socket_timer *timer;      // NULL in SOCKET_OPEN
	struct connect_request *connect; // while PEER_CONNECTING
};

// Creating and finding. Any thread.

// A record that only the caller knows, and that owns `fd`. The caller sets its first states directly.
struct socket *socket_new(enum socket_kind kind, int fd);

// Gives the socket an id, and returns the id. From here on the record belongs to the socket thread.
int socket_publish(struct socket *socket);

// NULL if there is none. On other threads than the socket thread, the record may be reused at any moment.
struct socket *socket_find(int id);

static inline int socket_id(const struct socket *socket) {
	return socket->entry.id;
}

// Locking. Any thread, and a thread locks one socket at a time. The lock is held during writes, so reading must not
// need it.

// NULL if there is none.
struct socket *socket_find_and_lock(int id);

void socket_lock(struct socket *socket);
void socket_unlock(struct socket *socket);

// Whether this thread holds the lock. For assertions.
bool socket_is_locked(const struct socket *socket);

// Under the lock.
static inline size_t socket_unsent(const struct socket *socket) {
	return send_queue_size(&socket->output);
}

// States.

// Also takes the socket out of the old state's list of timers.
void socket_set_state(struct socket *socket, enum socket_state state);

// Takes the lock.
void socket_set_peer_state(struct socket *socket, enum peer_state state);

void socket_set_read_state(struct socket *socket, enum read_state state);

// Under the lock, any thread.
void socket_set_write_state(struct socket *socket, enum write_state state);

static inline bool socket_is_closing(const struct socket *socket) {
	return socket->state == SOCKET_FLUSHING || socket->state == SOCKET_DRAINING;
}

// Whether either side has closed. The owner then has had its CLOSE.
static inline bool socket_input_ended(const struct socket *socket) {
	return socket_is_closing(socket) || socket->peer_state == PEER_CLOSED;
}

// Whether more than `socket_receive_limit` of its input waits in a mailbox.
bool socket_backlog_full(const struct socket *socket);

bool socket_wants_input(const struct socket *socket);

// Tells the poller what the states require. Call it after changing them. May destroy the socket.
void socket_update_poller(struct socket *socket);

// Timers.

// Sets the state, and puts the socket at the end of `timers` with a deadline in `delay_ms`. All delays in one list must
// be equal, which keeps the list sorted.
void socket_schedule(struct socket *socket, enum socket_state state, struct list_node *timers, uint64_t delay_ms);

// Passes each socket whose deadline has passed to `expire`, which must change its state or destroy it. Returns the next
// deadline, or UINT64_MAX.
uint64_t socket_expire(struct list_node *timers, void (*expire)(struct socket *socket));

// Destroying.

// Makes the close of the descriptor a TCP reset, so that the peer cannot mistake a cut stream for a complete one.
void socket_reset_on_close(struct socket *socket);

void socket_close_descriptor(struct socket *socket);

void socket_free_connect_request(struct socket *socket);

// Closes the descriptor, drops the output and releases the record. It sends no event.
void socket_destroy(struct socket *socket);

// Destroys the socket, and sends the owner ERROR and CLOSE unless it has had CLOSE. `error` is an errno value. A NULL
// `cause` means the system's text for it.
void socket_fail(struct socket *socket, int error, const char *cause);

// Traffic.

// Under the lock.
void socket_add_traffic(const struct socket *socket, struct skynet_socket_census *census);

// The traffic of all sockets that have been destroyed.
struct skynet_socket_census socket_past_traffic(void);

#endif
