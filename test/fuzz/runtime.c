// The stand-in's side of the C API, and the player of steps.
#include "runtime.h"

#include "base/alloc.h"
#include "base/list.h"
#include "skynet_failure.h"
#include "skynet_handle.h"
#include "skynet_host.h"
#include "skynet_socket.h"

#include <stdarg.h>
#include <time.h>

enum { FREE_BYTES = 32 * 1024, BYTES_PER_INPUT_BYTE = 128, MOST_TEXT = 256 };

// What the service sent to itself, or with `reached` a call that it asked for. Each waits for the end of the step.
struct postponed {
	struct list_node node;
	void (*reached)(uint64_t token);
	uint64_t token;
	struct sent sent;
	uint8_t payload[];
};

static struct run {
	const struct fuzzed_service *service;
	skynet_cb callback; // NULL once the service has ended
	void *userdata;
	struct list_node postponed;
	struct {
		bool accepted, started, closed;
	} sockets[LISTENER + 1]; // 0 stands for all other ids
	uint64_t history;        // a hash of all that the service has done
	size_t input_size, input_cost;
} run;

static void record(const void *bytes, size_t size) {
	for (size_t i = 0; i < size; i++) {
		run.history = (run.history ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	}
}

static int slot_of(int socket) {
	return socket > 0 && socket <= LISTENER ? socket : 0;
}

int __real_clock_gettime(clockid_t clock, struct timespec *now);

// The linker's --wrap leads here. Time stands still for the service, so that its input alone decides what it does.
int __wrap_clock_gettime(clockid_t clock, struct timespec *now) {
	*now = (struct timespec){0};
	return run.callback != NULL ? 0 : __real_clock_gettime(clock, now);
}

// Services

static struct postponed *postpone(size_t size) {
	struct postponed *postponed = must_calloc(1, sizeof *postponed + size);
	list_append(&run.postponed, &postponed->node);
	return postponed;
}

bool skynet_is_alive(uint32_t handle) {
	return handle >= SELF && handle <= CALLER;
}

int skynet_send(struct skynet_context *context, uint32_t source, uint32_t destination, int type, int session,
                void *payload, size_t size) {
	(void)context;
	struct sent sent = {source,
	                    destination,
	                    type & UINT8_MAX,
	                    session,
	                    reader_over(payload != NULL ? payload : "", size),
	                    skynet_is_alive(destination)};
	record((uint32_t[]){source, destination, (uint32_t)type, (uint32_t)session}, 4 * sizeof(uint32_t));
	record(payload, size);
	if (run.service->on_send != NULL) {
		run.service->on_send(&sent);
	}
	if (destination == SELF) {
		struct postponed *postponed = postpone(size);
		postponed->sent = sent;
		postponed->sent.payload = reader_over(memcpy(postponed->payload, sent.payload.next, size), size);
	}
	free(type & PTYPE_TAG_DONTCOPY ? payload : NULL);
	return sent.arrived ? session : -1;
}

int skynet_send_failure(struct skynet_context *context, uint32_t source, uint32_t destination, int session,
                        const char *code, const char *text, size_t size) {
	(void)code;
	return skynet_send(context, source, destination, PTYPE_ERROR, session, (void *)text, size);
}

uint32_t skynet_queryname(struct skynet_context *context, const char *name) {
	(void)context;
	if (name[0] == ':') {
		return (uint32_t)strtoul(name + 1, NULL, 16);
	}
	return strcmp(name, ".owner") == 0 ? OWNER : strcmp(name, ".caller") == 0 ? CALLER : 0;
}

int skynet_sendname(struct skynet_context *context, uint32_t source, const char *destination, int type, int session,
                    void *payload, size_t size) {
	return skynet_send(context, source, skynet_queryname(context, destination), type, session, payload, size);
}

bool skynet_when_reached(uint32_t handle, void (*reached)(uint64_t token), uint64_t token) {
	if (skynet_is_alive(handle)) {
		struct postponed *postponed = postpone(0);
		postponed->reached = reached;
		postponed->token = token;
	}
	return skynet_is_alive(handle);
}

void skynet_callback_borrowing(struct skynet_context *context, void *userdata, skynet_cb callback) {
	(void)context;
	run.userdata = userdata;
	run.callback = callback;
}

bool skynet_retire(uint32_t handle, enum skynet_ending ending) {
	CHECK(handle == SELF && ending == SKYNET_EXITED);
	run.callback = NULL;
	return true;
}

int skynet_isremote(struct skynet_context *context, uint32_t handle, int *harbor) {
	(void)context;
	*harbor = (int)(handle >> HANDLE_REMOTE_SHIFT);
	return *harbor != 0 && *harbor != NODE_ID;
}

// Formatted so that the sanitizers see its arguments.
void skynet_error(struct skynet_context *context, const char *format, ...) {
	(void)context;
	char line[MOST_TEXT];
	va_list arguments;
	va_start(arguments, format);
	CHECK(vsnprintf(line, sizeof line, format, arguments) > 0);
	va_end(arguments);
}

// Sockets

int skynet_socket_listen(struct skynet_context *context, const char *host, int port, int backlog) {
	(void)context, (void)backlog;
	CHECK(port >= 0 && port <= UINT16_MAX);
	return strchr(host, '?') == NULL ? LISTENER : -1;
}

void skynet_socket_start(struct skynet_context *context, int id) {
	(void)context;
	run.sockets[slot_of(id)].started = true;
}

void skynet_socket_close(struct skynet_context *context, int id) {
	(void)context;
	record(&id, sizeof id);
	run.sockets[slot_of(id)].closed = true;
}

void skynet_socket_close_confirmed(struct skynet_context *context, int id) {
	skynet_socket_close(context, id);
}

void skynet_socket_shutdown(struct skynet_context *context, int id) {
	skynet_socket_close(context, id);
}

int skynet_socket_sendbuffer(struct skynet_context *context, struct socket_sendbuffer *buffer) {
	(void)context;
	record(buffer->buffer, buffer->sz);
	if (run.service->on_write != NULL) {
		run.service->on_write(buffer->id, reader_over(buffer->buffer, buffer->sz));
	}
	free(buffer->type == SOCKET_BUFFER_MEMORY ? (void *)buffer->buffer : NULL);
	return 0;
}

bool runtime_is_started(int socket) {
	return run.sockets[slot_of(socket)].started;
}

// Steps

void runtime_deliver(uint32_t source, int type, int session, const void *payload, size_t size) {
	if (run.callback != NULL) {
		void *copy = fuzz_copy(payload, size);
		CHECK(run.callback(NULL, run.userdata, type, session, source, copy, size) == 0);
		free(copy);
	}
}

static void deliver_event(struct skynet_socket_message event, struct reader text) {
	struct {
		struct skynet_socket_message event;
		char text[MOST_TEXT];
	} message = {event, ""};
	size_t size = reader_left(&text) < MOST_TEXT ? reader_left(&text) : MOST_TEXT;
	for (size_t i = 0; i < size; i++) {
		message.text[i] = (char)(text.next[i] < ' ' ? ' ' : text.next[i]); // the system's words, never a peer's
	}
	runtime_deliver(0, PTYPE_SOCKET, 0, &message, sizeof event + size);
}

static void deliver_input(int socket, struct reader bytes, bool in_pieces) {
	size_t allocated = fuzz_allocated;
	run.input_size += reader_left(&bytes);
	for (size_t count = 0; reader_left(&bytes) > 0 && run.callback != NULL; count++) {
		size_t dice = *bytes.next + count;
		size_t size = dice % 4 == 0 ? dice + 1 : dice % 4;
		size = in_pieces && size < reader_left(&bytes) ? size : reader_left(&bytes);
		char *piece = fuzz_copy(reader_take(&bytes, size), size);
		deliver_event((struct skynet_socket_message){SKYNET_SOCKET_TYPE_DATA, socket, (int)size, .buffer = piece},
		              reader_over("", 0));
	}
	run.input_cost += fuzz_allocated - allocated;
	CHECK(run.input_cost <= FREE_BYTES + BYTES_PER_INPUT_BYTE * run.input_size);
}

static void take_socket_step(uint8_t kind, int socket, struct reader bytes, bool in_pieces) {
	struct skynet_socket_message event = {.id = socket};
	if (kind == 'd') {
		deliver_input(socket, bytes, in_pieces);
		return;
	}
	if (kind == 'a') {
		if (!run.sockets[LISTENER].started || run.sockets[socket].accepted) {
			return; // an id never comes twice
		}
		run.sockets[socket].accepted = true;
		event = (struct skynet_socket_message){.type = SKYNET_SOCKET_TYPE_ACCEPT, .id = LISTENER, .ud = socket};
	} else if (kind == 'w') {
		event = (struct skynet_socket_message){.type = SKYNET_SOCKET_TYPE_WARNING, .id = socket, .ud = 1024};
	} else {
		event.type = kind == 'k' ? SKYNET_SOCKET_TYPE_CONNECT
		                         : (kind == 'c' ? SKYNET_SOCKET_TYPE_CLOSE : SKYNET_SOCKET_TYPE_ERROR);
	}
	deliver_event(event, bytes);
}

static void catch_up(void) {
	for (struct list_node *node; (node = list_shift(&run.postponed)) != NULL;) {
		struct postponed *postponed = CONTAINER_OF(node, struct postponed, node);
		const struct sent *sent = &postponed->sent;
		if (postponed->reached != NULL) {
			postponed->reached(postponed->token);
		} else {
			runtime_deliver(sent->source != 0 ? sent->source : SELF, sent->type, sent->session, postponed->payload,
			                reader_left(&sent->payload));
		}
		free(postponed);
	}
}

static struct reader next_step(struct reader *steps) {
	const uint8_t *end = memmem(steps->next, reader_left(steps), "~~", 2);
	struct reader step = {steps->next, end != NULL ? end : steps->end};
	steps->next = end != NULL ? end + 2 : steps->end;
	return step;
}

static uint64_t play_once(const struct fuzzed_service *service, struct reader steps, bool in_pieces) {
	run = (struct run){.service = service};
	list_init(&run.postponed);
	struct reader step = next_step(&steps);
	char *text = must_have(strndup((const char *)step.next, reader_left(&step)), reader_left(&step));
	for (bool started = service->start(text); started && run.callback != NULL && reader_left(&steps) > 0;) {
		step = next_step(&steps);
		const uint8_t *kind = reader_take(&step, 1);
		if (kind != NULL && strchr("dkceaw", *kind) == NULL) {
			service->on_step(*kind, step);
		} else if (reader_left(&step) > 0) {
			int socket = runtime_socket(*reader_take(&step, 1));
			take_socket_step(*kind, socket, step, in_pieces);
		}
		catch_up();
	}
	free(text);
	service->release();
	run.callback = NULL;
	catch_up();
	for (int id = 1; id <= LISTENER; id++) {
		CHECK(run.sockets[id].closed || !(run.sockets[id].accepted || run.sockets[id].started));
	}
	return run.history;
}

void runtime_play(const struct fuzzed_service *service, const uint8_t *data, size_t size) {
	uint64_t whole = play_once(service, reader_over(data, size), false);
	CHECK(play_once(service, reader_over(data, size), true) == whole);
}
