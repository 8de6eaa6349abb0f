// What senders and receivers have in common: the socket, its encryption, the shutdown hook, and gathering frames into
// few writes.
#include "link.h"
#include "values.h"

#include "base/assert.h"
#include "os/clock.h"
#include "skynet_socket.h"

#include <errno.h>
#include <inttypes.h>

enum {
	FLUSH_AT = 32 * 1024,       // this much output is written at once
	KEPT_CAPACITY = 128 * 1024, // a larger output buffer is freed after each write
};

// For how long a write may wait for more output.
#define GATHER_NS (50 * NS_PER_US)

static const char PEER_CLOSED[] = "the peer closed the connection";

void link_answer(struct cluster_link *link, struct caller to, int type, struct span payload) {
	if (to.session != 0) {
		skynet_send(link->context, 0, to.source, type, to.session, (void *)payload.data, payload.size);
	}
}

void link_report(struct cluster_link *link, const char *event, uint64_t count, const char *cause) {
	char line[LINK_TEXT_SIZE], text[3 * LINK_TEXT_SIZE];
	(void)snprintf(line, sizeof line, "%s", cause);
	make_one_line(line, strlen(line));
	(void)snprintf(text, sizeof text, "%s %" PRIu64 " %s\n%s", event, count, link->name, line);
	skynet_send(link->context, 0, link->clusterd, PTYPE_TEXT, 0, text, strlen(text));
}

// A failure needs no check here: it also arrives as the socket's last event.
static void write_bytes(struct cluster_link *link, const struct buffer *bytes) {
	struct socket_sendbuffer block = {link->socket, SOCKET_BUFFER_RAWPOINTER, bytes->data, bytes->size};
	skynet_socket_sendbuffer(link->context, &block);
	skynet_figure_add(&link->sent_bytes, (int64_t)bytes->size);
}

static void write_encrypted(struct cluster_link *link, const struct buffer *frames) {
	struct buffer records = {0};
	if (link->cipher->encrypt(link->cipher, frames->data, frames->size, &records) == NULL) {
		write_bytes(link, &records);
	} else {
		skynet_socket_shutdown(link->context, link->socket); // the decoder may be running, so close at the last event
	}
	buffer_free(&records);
}

void link_flush(struct cluster_link *link) {
	if (link->state != LINK_OPEN || link->output.size == 0) {
		return;
	}
	ASSERT(link->pushes_written <= link->pushes);
	if (link->cipher != NULL) {
		write_encrypted(link, &link->output);
	} else {
		write_bytes(link, &link->output);
	}
	link->pushes_written = link->pushes;
	link->flushes++;
	link->output.size = 0;
	if (link->output.capacity > KEPT_CAPACITY) {
		buffer_free(&link->output);
	}
}

static void ask_for_flush(struct cluster_link *link) {
	link->flush_due = true;
	link->size_when_asked = link->output.size;
	skynet_send(link->context, 0, link->self, PTYPE_SYSTEM, 0, NULL, 0);
}

void link_schedule_flush(struct cluster_link *link) {
	if (link->output.size >= FLUSH_AT) {
		link_flush(link);
	} else if (link->state == LINK_OPEN && !link->flush_due) {
		link->gather_until = clock_ns() + GATHER_NS;
		ask_for_flush(link);
	}
}

// A write costs as much as many messages. So while more output keeps coming, the write waits for a short time.
static void flush_unless_gathering(struct cluster_link *link) {
	if (link->output.size > link->size_when_asked && clock_ns() < link->gather_until) {
		ask_for_flush(link);
	} else {
		link->flush_due = false;
		link_flush(link);
	}
}

static void answer_attacher(struct cluster_link *link) {
	link_answer(link, link->attacher, PTYPE_RESPONSE, span_of(""));
	link->attacher.session = 0;
}

void link_drop_connection(struct cluster_link *link) {
	if (link->state != LINK_CLOSED) {
		skynet_socket_close(link->context, link->socket);
	}
	if (link->cipher != NULL) {
		link->cipher->free(link->cipher);
	}
	link->cipher = NULL;
	link->socket = -1;
	link->state = LINK_CLOSED;
	skynet_figure_set(&link->connected, 0);
	decoder_clear(&link->decoder);
}

void link_close(struct cluster_link *link, enum link_close_reason reason, const char *cause) {
	link_drop_connection(link);
	answer_attacher(link);
	link->role->on_closed(link, reason, cause);
}

static const char *decode(struct cluster_link *link, struct span input) {
	const char *problem = link->role->screen != NULL ? link->role->screen(link, input) : NULL;
	return problem != NULL ? problem : decoder_feed(&link->decoder, input);
}

// The records before a bad one are authentic, so their frames are delivered.
static const char *decode_encrypted(struct cluster_link *link, struct span input, char text[LINK_TEXT_SIZE]) {
	struct buffer frames = {0};
	const char *failure = link->cipher->decrypt(link->cipher, input.data, input.size, &frames);
	const char *problem =
		frames.size > 0 ? decoder_feed(&link->decoder, (struct span){frames.data, frames.size}) : NULL;
	buffer_free(&frames);
	if (problem != NULL || failure == NULL) {
		return problem;
	}
	(void)snprintf(text, LINK_TEXT_SIZE, "its input cannot be decrypted: %s", failure);
	return text;
}

static void on_input(struct cluster_link *link, struct span input) {
	skynet_figure_add(&link->received_bytes, (int64_t)input.size);
	char text[LINK_TEXT_SIZE];
	const char *problem = link->cipher != NULL ? decode_encrypted(link, input, text) : decode(link, input);
	if (problem != NULL) {
		link_report(link, "broken", 1, problem);
		link_flush(link);
		link_close(link, CLOSED_BY_FAILURE, problem);
	}
}

static void on_socket_error(struct cluster_link *link, const struct skynet_socket_message *event, size_t text_size) {
	// Depending on its timing, a peer's close can also show as a socket that is gone before it starts, or as a reset.
	if (link->state == LINK_STARTING || event->error == ECONNRESET || event->error == EPIPE) {
		link_close(link, CLOSED_BY_PEER, PEER_CLOSED);
		return;
	}
	char cause[LINK_TEXT_SIZE];
	(void)snprintf(cause, sizeof cause, "the connection is lost: %.*s", (int)text_size, (const char *)(event + 1));
	link_close(link, CLOSED_BY_FAILURE, cause);
}

static void on_socket_event(struct cluster_link *link, const struct skynet_socket_message *event, size_t text_size) {
	switch (event->id == link->socket ? event->type : 0) {
	case SKYNET_SOCKET_TYPE_DATA:
		on_input(link, (struct span){event->buffer, (size_t)event->ud});
		break;
	case SKYNET_SOCKET_TYPE_CONNECT:
		link->state = LINK_OPEN;
		skynet_figure_set(&link->connected, 1);
		answer_attacher(link);
		link_flush(link);
		break;
	case SKYNET_SOCKET_TYPE_CLOSE:
		link_close(link, CLOSED_BY_PEER, PEER_CLOSED);
		break;
	case SKYNET_SOCKET_TYPE_ERROR:
		on_socket_error(link, event, text_size);
		break;
	default:
		break;
	}
	free(event->buffer);
}

// ("attach", socket [, cipher]) is answered when this service owns the socket, or when the socket has closed.
static bool attach(struct cluster_link *link, struct caller from, struct span command) {
	struct reader values = reader_over(command.data, command.size);
	uint32_t id;
	if (!take_command(&values, "attach") || !take_integer(&values, &id)) {
		return false;
	}
	char *cipher;
	link->cipher = take_pointer(&values, &cipher) ? (void *)cipher : NULL;
	link->socket = (int)id;
	link->state = LINK_STARTING;
	link->attacher = from;
	skynet_socket_start(link->context, link->socket);
	return true;
}

int link_on_message(struct skynet_context *context, void *instance, int type, int session, uint32_t source,
                    const void *payload, size_t size) {
	struct cluster_link *link = instance;
	struct caller from = {source, session};
	struct span bytes = {payload != NULL ? payload : "", payload != NULL ? size : 0};
	if (type == PTYPE_SOCKET && bytes.size >= sizeof(struct skynet_socket_message)) {
		on_socket_event(link, (const void *)bytes.data, size - sizeof(struct skynet_socket_message));
	} else if (type == PTYPE_SYSTEM && source == link->self) {
		flush_unless_gathering(link);
	} else if (type == PTYPE_RESPONSE && source == 0 && session == link->shutdown_session) {
		link->is_shutting_down = true;
	} else if (!link->role->on_message(link, type, from, bytes) && type != PTYPE_RESPONSE && type != PTYPE_ERROR &&
	           !(type == PTYPE_RESERVED_LUA && source == link->clusterd && attach(link, from, bytes))) {
		link_answer(link, from, PTYPE_ERROR, span_of("a cluster link takes no such request"));
	}
	ASSERT(link->state != LINK_CLOSED || link->socket == -1);
	if (link->is_shutting_down && link->output.size == 0) {
		link->is_shutting_down = false;
		skynet_shutdown_done(context, link->shutdown_session, true);
	}
	return 0;
}
