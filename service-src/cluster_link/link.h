// The C service `cluster_link`: carries messages over one connection at a time, which clusterd has opened and checked.
//
// A sender takes this node's requests to one other node, and outlives its connections. A receiver serves one accepted
// connection, and ends with it. Both take "lua" commands, and report to clusterd as text: "EVENT COUNT NAME\nCAUSE".
//
// module.c launches a link in one of the two roles. sender.c and receiver.c are the roles. They build on link.c, which
// knows them only as a struct link_role. All functions run in the service's own turn.
#ifndef CLUSTER_LINK_LINK_H
#define CLUSTER_LINK_LINK_H

#include "cluster/decoder.h"
#include "ltls/cipher.h"
#include "skynet_census.h"
#include "skynet_host.h"

struct cluster_link;

struct caller {
	uint32_t source;
	int session; // 0 for a send
};

enum link_close_reason {
	CLOSED_BY_PEER,
	CLOSED_TO_REDIAL, // the node's address changed before the socket opened, so the output can go to the new address
	CLOSED_BY_FAILURE,
};

enum link_state {
	LINK_CLOSED,   // there is no socket
	LINK_STARTING, // the socket is being handed to this service; output waits
	LINK_OPEN,
};

// What differs between a sender and a receiver.
struct link_role {
	size_t size; // of the role's struct, which starts with a struct cluster_link
	bool (*read)(struct span bytes, struct frame *frame);
	void (*on_frame)(struct decoder *decoder, const struct frame *frame);
	// If not NULL, sees the input before the decoder does. Returns why the connection must end, or NULL.
	const char *(*screen)(struct cluster_link *link, struct span input);
	// Gets the messages that link.c does not handle. Returns false if the role does not know the message either.
	bool (*on_message)(struct cluster_link *link, int type, struct caller from, struct span payload);
	// The socket is closed and `output` still holds what was never written.
	void (*on_closed)(struct cluster_link *link, enum link_close_reason reason, const char *cause);
	void (*release)(struct cluster_link *link);
};

struct cluster_link {
	struct decoder decoder; // first, so that a pointer to the decoder is a pointer to the link
	const struct link_role *role;
	struct skynet_context *context;
	uint32_t self, clusterd;
	char *name; // a sender's node, or a receiver's peer
	enum link_state state;
	int socket;                // -1 in LINK_CLOSED
	struct tls_cipher *cipher; // of this connection; NULL without cluster_secret
	uint64_t flushes;          // how often output has been handed to the socket
	struct caller attacher;    // the "attach" call, which is answered when LINK_STARTING ends
	struct buffer output;
	uint64_t pushes, pushes_written; // how many sends have entered `output`, and how many have left it
	bool flush_due;                  // a message that asks for a flush is in this service's mailbox
	size_t size_when_asked;          // of the output, when that message was sent
	uint64_t gather_until;           // by clock_ns
	int shutdown_session;            // of the shutdown hook
	bool is_shutting_down;           // the shutdown hook has begun, and ends when `output` is empty
	struct skynet_figure connected, sent_bytes, received_bytes, calls_waiting;
};

enum { LINK_TEXT_SIZE = 512 };
enum { PTYPE_TRACE = 12 }; // as in Lua: the payload is the tag of its source's next request

static inline struct span span_of(const char *text) {
	return (struct span){text, strlen(text)};
}

// Replaces control characters, so that a peer's text cannot add lines to the log.
static inline void make_one_line(char *text, size_t size) {
	for (size_t i = 0; i < size; i++) {
		text[i] = (char)((unsigned char)text[i] < ' ' ? '?' : text[i]);
	}
}

// The service's callback. `instance` is the link.
int link_on_message(struct skynet_context *context, void *instance, int type, int session, uint32_t source,
                    const void *payload, size_t size);

// Call it after adding frames to `output`. They are written after the messages that are now in the mailbox have been
// handled, or a little later if those add more frames. So many frames take one write.
void link_schedule_flush(struct cluster_link *link);

// Writes `output` now, if the link is open.
void link_flush(struct cluster_link *link);

// Closes the socket, if there is one.
void link_drop_connection(struct cluster_link *link);

// Closes the socket, if there is one, and tells the role.
void link_close(struct cluster_link *link, enum link_close_reason reason, const char *cause);

// Sends a report to clusterd.
void link_report(struct cluster_link *link, const char *event, uint64_t count, const char *cause);

// Does nothing for a send.
void link_answer(struct cluster_link *link, struct caller to, int type, struct span payload);

#endif
