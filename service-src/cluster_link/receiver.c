// A link's receiving role: passes a peer's requests to this node's services, and writes their replies.
//
// A request keeps the peer's session, which is unique on its connection, so nothing is remembered about it here.
//
//	("name", name, handle)  a name has been registered, or unregistered if the handle is 0
#include "receiver.h"
#include "values.h"

#include "base/alloc.h"

#include <search.h>

// The next two sessions are -2 and -1 as ints, which skynet_send returns for a failure.
static const uint32_t LAST_SESSION = UINT32_MAX - 2;

struct registration {
	struct span name;
	uint32_t handle;
	char bytes[];
};

struct receiver {
	struct cluster_link link;
	void *names;       // registrations, in a tree of <search.h>
	struct buffer tag; // the trace tag of the next call, if it has one
	char start[3];     // the connection's first bytes
	size_t start_size;
};

static int compare_names(const void *one, const void *other) {
	const struct span *left = one;
	const struct span *right = other;
	if (left->size != right->size) {
		return left->size < right->size ? -1 : 1;
	}
	return memcmp(left->data, right->data, left->size);
}

static struct registration *find_name(struct receiver *receiver, struct span name) {
	struct registration **node = (struct registration **)tfind(&name, &receiver->names, compare_names);
	return node != NULL ? *node : NULL;
}

static void set_name(struct receiver *receiver, struct span name, uint32_t handle) {
	struct registration *entry = find_name(receiver, name);
	if (entry != NULL) {
		tdelete(entry, &receiver->names, compare_names);
		free(entry);
	}
	if (handle != 0) {
		entry = must_malloc(sizeof *entry + name.size);
		entry->name = (struct span){memcpy(entry->bytes, name.data, name.size), name.size};
		entry->handle = handle;
		must_have(tsearch(entry, &receiver->names, compare_names), sizeof *entry);
	}
}

static void reply(struct cluster_link *link, uint32_t session, bool ok, struct span body) {
	if (ok && body.size > link->decoder.limit) {
		ok = false;
		body = span_of("the reply is larger than cluster_message_limit");
	} else if (!buffer_reserve(&link->output, wire_room(body.size))) {
		ok = false;
		body = span_of(DECODER_NO_MEMORY);
	}
	must_have(buffer_reserve(&link->output, wire_room(body.size)) ? link : NULL, body.size);
	wire_write_reply(&link->output, session, ok, body);
	link_schedule_flush(link);
}

static void refuse(struct cluster_link *link, const struct frame *request, const char *what, struct span subject) {
	char cause[LINK_TEXT_SIZE];
	(void)snprintf(cause, sizeof cause, "%s %.*s", what, (int)subject.size, subject.data);
	if (request->is_push) {
		link_report(link, "undeliverable", 1, cause);
	} else {
		reply(link, request->session, false, span_of(cause));
	}
}

// The reply is the handle as a packed integer, in its shortest form.
static void answer_query(struct receiver *receiver, const struct frame *request) {
	struct reader values = reader_over(request->body.data, request->body.size);
	struct span name = span_of("");
	const struct registration *entry = take_string(&values, &name) ? find_name(receiver, name) : NULL;
	if (entry == NULL || request->is_push) {
		refuse(&receiver->link, request,
		       request->is_push ? WIRE_NO_SERVICE : "name not found:", request->is_push ? span_of(":00000000") : name);
		return;
	}
	uint32_t handle = entry->handle;
	int form = handle <= UINT8_MAX ? NUMBER_U8 : handle <= UINT16_MAX ? NUMBER_U16 : NUMBER_I32;
	form = handle > INT32_MAX ? NUMBER_I64 : form;
	uint64_t bits = htole64(handle);
	char packed[1 + sizeof bits] = {(char)TAG(KIND_NUMBER, form)};
	memcpy(packed + 1, &bits, sizeof bits);
	size_t width = form == NUMBER_I64 ? sizeof bits : (size_t)form; // the other forms are named by their width
	reply(&receiver->link, request->session, true, (struct span){packed, 1 + width});
}

// Sends to the handle, or to the name if the handle is 0. Returns false if there is no such service.
static bool post(struct cluster_link *link, uint32_t handle, const char *name, int type, int session,
                 struct span payload) {
	void *bytes = (void *)payload.data;
	return handle != 0 ? skynet_send(link->context, 0, handle, type, session, bytes, payload.size) == session
	                   : skynet_sendname(link->context, 0, name, type, session, bytes, payload.size) == session;
}

static void pass_on(struct receiver *receiver, const struct frame *request, uint32_t handle, const char *name) {
	struct cluster_link *link = &receiver->link;
	if (receiver->tag.size > 0 && !request->is_push) {
		post(link, handle, name, PTYPE_TRACE, 0, (struct span){receiver->tag.data, receiver->tag.size});
	}
	if (!post(link, handle, name, PTYPE_RESERVED_LUA, request->is_push ? 0 : (int)request->session, request->body)) {
		char address[sizeof ":ffffffff"];
		(void)snprintf(address, sizeof address, ":%08x", handle);
		refuse(link, request, WIRE_NO_SERVICE, span_of(name != NULL ? name : address));
	}
}

static void pass_on_by_name(struct receiver *receiver, const struct frame *request) {
	struct span name = request->address.name;
	char text[WIRE_LONGEST_NAME + 1];
	memcpy(text, name.data, name.size);
	text[name.size] = '\0';
	if (text[0] == '@') {
		const struct registration *entry = find_name(receiver, (struct span){name.data + 1, name.size - 1});
		if (entry != NULL) {
			pass_on(receiver, request, entry->handle, text);
		} else {
			refuse(&receiver->link, request, "Invalid name", name);
		}
	} else if (name.size == 0 || strlen(text) != name.size) {
		refuse(&receiver->link, request, "Invalid name", name);
	} else {
		// Lua takes such a string for a handle.
		bool is_decimal = text[0] != '.' && strspn(text, "0123456789") == name.size;
		pass_on(receiver, request, is_decimal ? (uint32_t)strtoul(text, NULL, 10) : 0, text);
	}
}

static void on_request(struct decoder *decoder, const struct frame *request) {
	struct receiver *receiver = (struct receiver *)decoder;
	if (request->kind == FRAME_TRACE) {
		receiver->tag.size = 0;
		(void)buffer_append(&receiver->tag, request->body.data, request->body.size);
		make_one_line(receiver->tag.data, receiver->tag.size);
		return;
	}
	if (!request->is_push && request->session > LAST_SESSION) {
		refuse(&receiver->link, request, "the session is out of range:", span_of("the last is 2^32 - 3"));
	} else if (request->address.name.data != NULL) {
		pass_on_by_name(receiver, request);
	} else if (request->address.handle != 0) {
		pass_on(receiver, request, request->address.handle, NULL);
	} else {
		answer_query(receiver, request);
	}
	receiver->tag.size = request->is_push ? receiver->tag.size : 0;
}

// A peer with a secret begins with a TLS record. As a frame, that is malformed, but it is too short to be read to its
// end, so both sides would wait.
static const char *refuse_tls(struct cluster_link *link, struct span input) {
	struct receiver *receiver = (struct receiver *)link;
	for (size_t i = 0; i < input.size && receiver->start_size < sizeof receiver->start; i++) {
		receiver->start[receiver->start_size++] = input.data[i];
	}
	if (memcmp(receiver->start, "\x16\x03\x01", sizeof receiver->start) != 0) {
		return NULL;
	}
	reply(link, 0, false, span_of("it has no cluster_secret"));
	return "the peer has a cluster_secret and this node has none";
}

static bool on_message(struct cluster_link *link, int type, struct caller from, struct span payload) {
	if ((type == PTYPE_RESPONSE || type == PTYPE_ERROR) && from.session != 0) {
		bool unexplained = type == PTYPE_ERROR && payload.size == 0;
		reply(link, (uint32_t)from.session, type == PTYPE_RESPONSE, unexplained ? span_of("refused") : payload);
		return true;
	}
	struct reader values = reader_over(payload.data, payload.size);
	struct span name;
	uint32_t handle;
	if (type != PTYPE_RESERVED_LUA || from.source != link->clusterd || !take_command(&values, "name") ||
	    !take_string(&values, &name) || !take_integer(&values, &handle)) {
		return false;
	}
	set_name((struct receiver *)link, name, handle);
	return true;
}

static void on_closed(struct cluster_link *link, enum link_close_reason reason, const char *cause) {
	(void)reason;
	(void)cause;
	skynet_retire(link->self, SKYNET_EXITED);
}

static void release(struct cluster_link *link) {
	struct receiver *receiver = (struct receiver *)link;
	while (receiver->names != NULL) { // a node of the tree begins with its key
		set_name(receiver, (*(struct registration **)receiver->names)->name, 0);
	}
	buffer_free(&receiver->tag);
}

const struct link_role receiver_role = {
	sizeof(struct receiver), wire_read_request, on_request, refuse_tls, on_message, on_closed, release,
};
