// A link's sending role: writes requests in the order of its mailbox, and routes their replies back.
//
// Each call gets a session that is unique on the connection, and waits in the table `calls` for its reply. Every call
// is answered exactly once: by its reply, or by a failure when the connection ends. Requests that arrive while there is
// no connection wait in the link's output, and the sender asks clusterd to connect. The commands are:
//
//	(true, address, ...)                  a call or a send; the rest of the message is the payload, unchanged
//	("req"|"push", address, block, size)  the same, as the original skynet's senders take it
//	("fail", cause)                       clusterd could not connect
//	("reset")                             the node's address has changed
#include "sender.h"
#include "values.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "base/text.h"
#include "os/clock.h"
#include "skynet_failure.h"

#include <inttypes.h>
#include <limits.h>

enum { FIRST_CAPACITY = 16 };

// The codes of a failed call.
static const char NOT_SENT[] = "not_sent";                   // the peer cannot have seen the request
static const char LINK_LOST[] = "link_lost";                 // the peer may have handled the request
static const char NO_REMOTE_SERVICE[] = "no_remote_service"; // no service of the peer has that name
static const char REMOTE_FAILURE[] = "remote_failure";       // any other failure that the peer has sent

struct call {
	uint32_t session;   // on the wire; 0 in a free slot
	uint32_t name_hash; // of the name that was called; 0 for a handle
	struct caller caller;
	uint64_t pushes_before;  // how many sends came before the call; its reply shows that they have arrived
	uint64_t flushes_before; // while the link's count is the same, the call has not been sent
};

// The trace tag of a service's next call.
struct trace_tag {
	struct trace_tag *next;
	uint32_t source;
	char tag[];
};

struct sender {
	struct cluster_link link;
	// Indexed by the low bits of the session. A session whose slot is taken is skipped. The table is at most half full.
	struct call *calls;
	uint32_t capacity, count, last_session;
	uint64_t pushes_confirmed;
	int clusterd_watch;                   // the session of the watch on clusterd, or 0
	bool is_dialing;                      // clusterd has been asked for the current connection
	bool was_answered;                    // a reply has come on the current connection
	char peer_reason[LINK_TEXT_SIZE / 2]; // why the peer is about to close the connection, if it has said so
	struct trace_tag *trace_tags;
};

static struct call *slot_of(struct sender *sender, uint32_t session) {
	return &sender->calls[session & (sender->capacity - 1)];
}

static void grow(struct sender *sender) {
	struct call *old = sender->calls;
	uint32_t old_capacity = sender->capacity;
	sender->capacity = old_capacity > 0 ? old_capacity * 2 : FIRST_CAPACITY;
	sender->calls = must_calloc(sender->capacity, sizeof *old);
	for (uint32_t i = 0; i < old_capacity; i++) {
		if (old[i].session != 0) {
			ASSERT(slot_of(sender, old[i].session)->session == 0); // one more bit cannot make two sessions collide
			*slot_of(sender, old[i].session) = old[i];
		}
	}
	free(old);
}

static uint32_t new_session(struct sender *sender) {
	if (sender->count >= sender->capacity / 2) {
		grow(sender);
	}
	do {
		sender->last_session = sender->last_session % INT_MAX + 1;
	} while (slot_of(sender, sender->last_session)->session != 0);
	return sender->last_session;
}

static void fail_call(struct cluster_link *link, struct caller caller, const char *code, const char *cause) {
	char text[2 * LINK_TEXT_SIZE];
	(void)snprintf(text, sizeof text, "cluster node %s: %s", link->name, cause);
	skynet_send_failure(link->context, 0, caller.source, caller.session, code, text, strlen(text));
}

static void refuse(struct cluster_link *link, struct caller caller, const char *cause) {
	if (caller.session != 0) {
		fail_call(link, caller, NOT_SENT, cause);
	} else {
		link_report(link, "dropped", 1, cause);
	}
}

// Asks clusterd for a connection. The report's count is the service whose request needs the connection, or 0.
static void dial(struct sender *sender, uint32_t requester) {
	sender->is_dialing = true;
	if (sender->clusterd_watch == 0) {
		sender->clusterd_watch = skynet_watch(sender->link.context, sender->link.clusterd);
	}
	link_report(&sender->link, "dial", requester, "");
}

// Tracing

static struct trace_tag *take_trace_tag(struct sender *sender, uint32_t source) {
	for (struct trace_tag **place = &sender->trace_tags; *place != NULL; place = &(*place)->next) {
		struct trace_tag *found = *place;
		if (found->source == source) {
			*place = found->next;
			return found;
		}
	}
	return NULL;
}

static void set_trace_tag(struct sender *sender, uint32_t source, struct span tag) {
	free(take_trace_tag(sender, source));
	struct trace_tag *trace = must_calloc(1, sizeof *trace + tag.size + 1);
	trace->next = sender->trace_tags;
	trace->source = source;
	memcpy(trace->tag, tag.data, tag.size);
	sender->trace_tags = trace;
}

// A tag is unique only on its own node, so the first link that the tag crosses adds the node's name.
static void write_trace(struct cluster_link *link, const char *tag, uint32_t session) {
	char node[WIRE_NODE_NAME_SIZE];
	char qualified[2 * LINK_TEXT_SIZE];
	if (tag[0] != '(') {
		(void)snprintf(qualified, sizeof qualified, "(%s-%s-%u)%s", wire_node_name(node), link->name, session, tag);
		skynet_error(link->context, "<TRACE %s> %" PRIu64 " session %s", tag, clock_ns(), qualified);
		tag = qualified;
	}
	skynet_error(link->context, "<TRACE %s> %" PRIu64 " cluster %s", tag, clock_ns(), link->name);
	if (buffer_reserve(&link->output, wire_room(strlen(tag)))) {
		wire_write_trace(&link->output, span_of(tag));
	}
}

// Requests

static bool take_address(struct reader *values, struct wire_address *address) {
	*address = (struct wire_address){0};
	return take_handle(values, &address->handle) ||
	       (take_string(values, &address->name) && address->name.size > 0 && address->name.size <= WIRE_LONGEST_NAME);
}

// Every call by name pays for this, so it takes eight bytes at a time. A name ends at a zero byte, as for the receiver.
static uint32_t hash_name(struct span name) {
	if (name.size == 0 || name.size > WIRE_LONGEST_NAME) {
		return 0;
	}
	size_t size = strnlen(name.data, name.size);
	uint64_t hash = size;
	for (size_t start = 0; start < size; start += sizeof hash) {
		uint64_t word = 0;
		if (size < sizeof word) {
			memcpy(&word, name.data, size);
		} else { // the last word overlaps the one before it
			memcpy(&word, name.data + (start + sizeof word <= size ? start : size - sizeof word), sizeof word);
		}
		hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
		hash ^= hash >> 32;
	}
	return (uint32_t)hash | 1;
}

// Returns why the request cannot be sent, or NULL.
static const char *write_request(struct sender *sender, struct caller caller, struct wire_address to, struct span body,
                                 const struct trace_tag *trace) {
	struct cluster_link *link = &sender->link;
	if (body.size > link->decoder.limit) {
		return "the request is larger than cluster_message_limit";
	}
	if (link->state != LINK_OPEN && link->output.size >= link->decoder.limit) {
		return "more than cluster_message_limit already waits for a connection";
	}
	bool is_push = caller.session == 0;
	uint32_t session = !is_push || wire_request_has_parts(body.size) ? new_session(sender) : 0;
	if (trace != NULL && !is_push) {
		write_trace(link, trace->tag, session);
	}
	if (!buffer_reserve(&link->output, wire_room(body.size))) {
		return DECODER_NO_MEMORY;
	}
	wire_write_request(&link->output, to, session, is_push, body);
	if (is_push) {
		link->pushes++;
	} else {
		*slot_of(sender, session) = (struct call){session, hash_name(to.name), caller, link->pushes, link->flushes};
		skynet_figure_set(&link->calls_waiting, ++sender->count);
	}
	if (link->state == LINK_CLOSED && !sender->is_dialing) {
		dial(sender, caller.source);
	}
	link_schedule_flush(link);
	return NULL;
}

static void on_request(struct sender *sender, struct caller caller, struct reader values, bool has_block) {
	struct trace_tag *trace = take_trace_tag(sender, caller.source);
	const char *problem = "an address is a handle, or a name of 1 to 255 bytes";
	struct wire_address to;
	char *block = NULL;
	uint32_t size = 0;
	bool addressed = take_address(&values, &to);
	if (has_block && take_pointer(&values, &block) && take_integer(&values, &size) && addressed) {
		problem = write_request(sender, caller, to, (struct span){block, block != NULL ? size : 0}, trace);
	} else if (!has_block && addressed) {
		problem =
			write_request(sender, caller, to, (struct span){(const char *)values.next, reader_left(&values)}, trace);
	}
	if (problem != NULL) {
		refuse(&sender->link, caller, problem);
	}
	free(block);
	free(trace);
}

static void on_reset(struct sender *sender) {
	struct cluster_link *link = &sender->link;
	if (link->state != LINK_CLOSED) {
		link_flush(link);
		link_close(link, link->state == LINK_STARTING ? CLOSED_TO_REDIAL : CLOSED_BY_FAILURE,
		           "a reload has changed its address");
	}
}

// An open connection needs no clusterd. The next dial watches clusterd again, and that watch fails at once.
static void on_clusterd_gone(struct sender *sender) {
	sender->clusterd_watch = 0;
	if (sender->is_dialing && sender->link.state == LINK_CLOSED) {
		link_close(&sender->link, CLOSED_BY_FAILURE, "cannot connect, because the service clusterd has ended");
	}
}

static bool on_message(struct cluster_link *link, int type, struct caller from, struct span payload) {
	struct sender *sender = (struct sender *)link;
	struct reader values = reader_over(payload.data, payload.size);
	struct span cause;
	if (type == PTYPE_TRACE) {
		set_trace_tag(sender, from.source, payload);
		return true;
	}
	if (type == PTYPE_ERROR && from.source == link->clusterd && from.session != 0 &&
	    from.session == sender->clusterd_watch) {
		on_clusterd_gone(sender);
		return true;
	}
	if (type != PTYPE_RESERVED_LUA) {
		return false;
	}
	if (take_true(&values)) {
		on_request(sender, from, values, false);
	} else if (take_command(&values, "req") || take_command(&values, "push")) {
		on_request(sender, from, values, true);
	} else if (take_command(&values, "reset")) {
		on_reset(sender);
	} else if (take_command(&values, "fail") && take_string(&values, &cause)) {
		char text[LINK_TEXT_SIZE];
		text_copy(text, sizeof text, cause.data, cause.size);
		link_close(link, CLOSED_BY_FAILURE, text);
	} else {
		return false;
	}
	return true;
}

// Replies

// The name must match too: a service that did get the request may fail with the same words about another service.
static const char *code_of_failure(const struct call *call, struct span cause) {
	static const char prefix[] = WIRE_NO_SERVICE " ";
	size_t size = sizeof prefix - 1;
	bool is_absent = call->name_hash != 0 && cause.size > size && memcmp(cause.data, prefix, size) == 0 &&
	                 hash_name((struct span){cause.data + size, cause.size - size}) == call->name_hash;
	return is_absent ? NO_REMOTE_SERVICE : REMOTE_FAILURE;
}

// The node's name comes last, so that the text begins as it does on that node.
static void pass_failure_on(struct cluster_link *link, const struct call *call, struct span cause) {
	size_t capacity = cause.size + strlen(link->name) + sizeof " (on cluster node )";
	char *text = must_malloc(capacity);
	memcpy(text, cause.data, cause.size);
	(void)snprintf(text + cause.size, capacity - cause.size, " (on cluster node %s)", link->name);
	skynet_send_failure(link->context, 0, call->caller.source, call->caller.session, code_of_failure(call, cause), text,
	                    capacity - 1);
	free(text);
}

static void on_reply(struct decoder *decoder, const struct frame *reply) {
	struct sender *sender = (struct sender *)decoder;
	if (reply->session == 0 && reply->kind == FRAME_FAILURE) {
		text_copy(sender->peer_reason, sizeof sender->peer_reason, reply->body.data, reply->body.size);
	}
	struct call *call = sender->count > 0 && reply->session != 0 ? slot_of(sender, reply->session) : NULL;
	if (call == NULL || call->session != reply->session) {
		return; // a service has answered twice
	}
	ASSERT(call->pushes_before <= sender->link.pushes);
	call->session = 0;
	skynet_figure_set(&sender->link.calls_waiting, --sender->count);
	sender->was_answered = true;
	if (call->pushes_before > sender->pushes_confirmed) {
		sender->pushes_confirmed = call->pushes_before;
	}
	if (reply->kind == FRAME_FAILURE) {
		pass_failure_on(&sender->link, call, reply->body);
	} else {
		link_answer(&sender->link, call->caller, PTYPE_RESPONSE, reply->body);
	}
}

// Reports the sends that may be lost, fails every call, and starts again without a connection.
static void fail_all(struct sender *sender, const char *cause) {
	struct cluster_link *link = &sender->link;
	if (link->pushes_written > sender->pushes_confirmed) {
		link_report(link, "unconfirmed", link->pushes_written - sender->pushes_confirmed, cause);
	}
	if (link->pushes > link->pushes_written) {
		link_report(link, "dropped", link->pushes - link->pushes_written, cause);
	}
	for (uint32_t i = 1; i <= sender->capacity; i++) {
		const struct call *call = slot_of(sender, sender->last_session + i); // roughly the oldest first
		if (call->session != 0) {
			fail_call(link, call->caller, call->flushes_before == link->flushes ? NOT_SENT : LINK_LOST, cause);
		}
	}
	free(sender->calls);
	buffer_free(&link->output);
	link->pushes = link->pushes_written = 0;
	skynet_figure_set(&link->calls_waiting, 0);
	*sender = (struct sender){*link, .last_session = sender->last_session, .clusterd_watch = sender->clusterd_watch,
	                          .trace_tags = sender->trace_tags};
}

static void on_closed(struct cluster_link *link, enum link_close_reason reason, const char *cause) {
	struct sender *sender = (struct sender *)link;
	char explained[LINK_TEXT_SIZE];
	if (reason == CLOSED_TO_REDIAL) {
		dial(sender, 0);
	} else if (sender->peer_reason[0] != '\0') {
		(void)snprintf(explained, sizeof explained, "%s", sender->peer_reason);
		fail_all(sender, explained);
	} else if (!sender->was_answered && reason == CLOSED_BY_PEER) {
		(void)snprintf(explained, sizeof explained,
		               "%s without a reply; if it is up, its log says why (see cluster_allow)", cause);
		fail_all(sender, explained);
	} else {
		fail_all(sender, cause);
	}
}

static void release(struct cluster_link *link) {
	struct sender *sender = (struct sender *)link;
	if (link->pushes > link->pushes_written) {
		link_report(link, "dropped", link->pushes - link->pushes_written, "its sender has ended");
	}
	free(sender->calls);
	while (sender->trace_tags != NULL) {
		free(take_trace_tag(sender, sender->trace_tags->source));
	}
}

const struct link_role sender_role = {
	sizeof(struct sender), wire_read_reply, on_reply, NULL, on_message, on_closed, release,
};
