// What the runtime's own modules need beyond skynet.h. Not a stable interface.
#ifndef SKYNET_HOST_H
#define SKYNET_HOST_H

#include "skynet.h"

#include <stdbool.h>

// A flag for skynet_send: the message is a request even if its type is PTYPE_CLIENT or PTYPE_MULTICAST.
#define SKYNET_TAG_REQUEST 0x40000
// The opposite: the message needs no answer, and its session is only a label.
#define SKYNET_TAG_NOTICE 0x80000

enum skynet_ending { SKYNET_EXITED = 1, SKYNET_KILLED, SKYNET_FAILED_TO_START };

// Starts a service of the C module `module`, and returns its handle, or 0 after logging why not. Any thread.
uint32_t skynet_launch(const char *module, const char *arguments);

// Ends a service: sends to it fail from now on, and it handles no further message. False if it had ended. Any thread.
bool skynet_retire(uint32_t handle, enum skynet_ending ending);

// Whether a service of this node has not ended. True may be out of date at once; false stands. Any thread.
bool skynet_is_alive(uint32_t handle);

// Writes "module arguments" of a service that is not yet gone, cut to fit. False if it is gone. Any thread.
bool skynet_describe(uint32_t handle, char *text, size_t size);

// The name of the C module of a service that is not yet gone, or NULL. The name is never freed. Any thread.
const char *skynet_module_of(uint32_t handle);

// Has the census count the service under this name, in place of its module's. At most once, from the module's init.
void skynet_set_kind(struct skynet_context *context, const char *text, size_t size);

// Calls `reached(token)` once the service has handled everything that is in its mailbox now, or has ended. It runs on a
// worker under no lock, and is not counted as a message. Returns false, and never calls, if the service has already
// ended. Any thread.
bool skynet_when_reached(uint32_t handle, void (*reached)(uint64_t token), uint64_t token);

// As skynet_callback, for a callback that never keeps a payload, and so may be lent one that was never allocated.
void skynet_callback_borrowing(struct skynet_context *context, void *userdata, skynet_cb callback);

// Room for a payload that any number of messages can carry without a copy, or NULL. The caller fills it, sends it and
// then calls skynet_payload_release; it is freed once the last message has been handled or dropped. Any thread.
void *skynet_payload_new(size_t size);
void skynet_payload_release(void *payload);

// Queues such a payload, with no session, for a service of this node. False if that has ended. Any thread.
bool skynet_payload_send(uint32_t source, uint32_t destination, int type, void *payload);

// Logs `size` bytes as one line from `source`. Any thread.
void skynet_log(uint32_t source, const char *text, size_t size);

// Makes the service's next session the one after `session`. Own turn.
void skynet_set_session(struct skynet_context *context, int session);

// Nanoseconds until the node gives up on its shutdown hooks. Any thread, once the first of them has started.
uint64_t skynet_shutdown_time_left(void);

// For a shutdown hook that is making progress: gives the shutdown hooks the whole of shutdown_timeout again, and tells
// systemd. Returns false and does nothing if the config sets shutdown_timeout. Any thread, once the first of them has
// started.
bool skynet_extend_shutdown(void);

// As skynet_watch, with a session of the caller's choosing.
void skynet_watch_as(struct skynet_context *context, uint32_t handle, int session);

// Adds a pending request, to be answered later, whatever its message looked like. Own turn.
void skynet_pending_add(struct skynet_context *context, uint32_t source, int session);

// Whether the message that is being handled is a request that has yet to be answered or made pending. Own turn.
bool skynet_handles_request(struct skynet_context *context);

// How many earlier requests the service has yet to answer, from sources that are still there. Own turn.
size_t skynet_pending_count(struct skynet_context *context);

// Whether the service has a request to answer, from a source that is still there. Own turn.
bool skynet_is_pending(struct skynet_context *context, uint32_t source, int session);

// Removes a pending request that will not be answered, so that it does not fail when the service ends. Own turn.
void skynet_pending_remove(struct skynet_context *context, uint32_t source, int session);

// The same for every request from `source`. Its watches stay.
void skynet_pending_remove_source(struct skynet_context *context, uint32_t source);

// Gives a handle a name without a leading dot, and delivers what was waiting for it. False if a live service of this
// node has the name, unless told to `overrule` that. Any thread.
bool skynet_name_global(const char *name, uint32_t handle, bool overrule);

// The handle that was last given this global name, or 0. Any thread.
uint32_t skynet_query_global(const char *name);

// Says that another harbor is gone for good, so that its services' requests are no longer pending. Any thread.
void skynet_harbor_lost(int harbor);

// Lets the monitor do more about a handler that does not return than report it.
struct skynet_stuck_handlers {
	// On the monitor's thread: every 5 s, or every second once the service has `ended`.
	void (*stuck)(void *instance, bool ended);
	// For the census, on any thread and under the service's lock: the bytes of its Lua heap.
	size_t (*heap_size)(void *instance);
	// On the profiler's thread and under the service's lock: the profiler wants its stack.
	void (*sample_due)(void *instance);
};

// From the module's init.
void skynet_on_stuck(struct skynet_context *context, const struct skynet_stuck_handlers *handlers);

// Says where the current message is stuck, for the census. Own turn.
void skynet_note_traceback(struct skynet_context *context, const char *text);

// Gives the running service a thread of its own for its later turns, so that it runs even when every worker is stuck.
// The monitor does not watch that thread. False if another service has it. Own turn.
bool skynet_take_own_thread(void);

enum skynet_activity { SKYNET_BUSY, SKYNET_AWAITS_SERVER, SKYNET_CONNECTED, SKYNET_QUIET };

// What a node with one worker is doing, besides the caller's turn. It waits for the socket thread. Own turn.
enum skynet_activity skynet_node_activity(void);

// From now on, whenever that node is quiet, its virtual clock moves to the next timer and fires it. That ends when no
// timer is due by `limit_ms`, when the node awaits a server, or when it stops. Then the service gets an empty
// PTYPE_SYSTEM message. A later call replaces this one. Own turn.
void skynet_clock_run(uint32_t handle, uint64_t limit_ms);

// The errno value that goes with skynet_socket_strerror, if the call could not open or bind a socket for its address.
// Otherwise 0.
int skynet_socket_errno(void);

#endif
