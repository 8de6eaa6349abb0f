// A service's record: how to find it, lock it, and put a message in its mailbox.
//
// A service is alive from its launch, ended once it is retired, and gone once its module has been released. Records are
// reused but never freed, so any thread may lock one that it found in the handle table, and then check whose it is.
//
// Lock order: the table of names, a service's `lock`, its `pending.lock`.
#ifndef ACTOR_SERVICE_H
#define ACTOR_SERVICE_H

#include "actor/cpu_time.h"
#include "actor/handles.h"
#include "actor/log_label.h"
#include "actor/mailbox.h"
#include "actor/modules.h"
#include "actor/options.h"
#include "actor/pace.h"
#include "actor/request_set.h"
#include "base/footprint.h"
#include "sched/sched.h"
#include "spinlock.h"

#include <stdalign.h>
#include <stdio.h>

// The mailbox length at which overload is first reported.
enum { OVERLOAD_MARK = 1024 };

// The `kind` of a service that the census does not count yet.
enum { NO_KIND = UINT16_MAX };

// Messages of one class mostly run the same code, so they share a footprint.
enum message_class { CLASS_LUA, CLASS_ANSWER, CLASS_OTHER, MESSAGE_CLASSES };

struct name;

// See pending.h.
struct pending {
	struct spinlock lock;
	struct request_set requests, watchers; // under the lock
	// The request being handled, which is added to `requests` only if its handler returns without answering. The
	// service's own turn may touch it freely; other threads take the lock.
	_Atomic request_id current;
};

struct skynet_context {
	// What senders touch, on a cache line of its own, under `lock`.
	alignas(64) struct spinlock lock;
	_Atomic uint32_t alive_as; // its handle while it is alive, else 0; also read without the lock
	uint32_t known_as;         // its handle until it is gone, else 0
	uint32_t overload_mark;
	struct inbox inbox;
	struct job job;
	int references; // one for being alive, and one for each grab
	bool scheduled; // it is queued, running, being launched or ended: nobody else may make it ready
	bool has_names, has_sockets;
	struct name *names; // under the names' lock

	// Only the service's own turn writes these, unless marked.
	alignas(64) struct batch batch;
	skynet_cb callback;
	void *userdata;
	uint32_t handle; // constant
	int last_session;
	_Atomic uint8_t ending; // an enum skynet_ending, or 0; written under `lock`
	bool borrows;           // the callback never keeps a payload
	_Atomic uint16_t kind;  // what the census counts it under; set once, during its launch
	FILE *_Atomic message_log;
	struct pending pending;
	struct service_stats stats;
	struct pace pace;
	struct footprint footprints[MESSAGE_CLASSES];
	char result[24]; // the result of its last skynet_command

	// Constant from its launch.
	const struct module *module;
	void *_Atomic instance; // NULL until it is created
	char *description;
	const struct skynet_stuck_handlers *_Atomic stuck_handlers;

	struct stored_label log_label; // set at most once, under `lock`
};

extern struct handles service_handles;

// The service whose code this thread is running, or NULL.
extern _Thread_local struct skynet_context *_Atomic running_service;

// True may be out of date as soon as it is returned; false stands. Any thread.
static inline bool service_alive(uint32_t handle) {
	struct skynet_context *service = handles_guess(&service_handles, handle);
	return service != NULL && handle != 0 && atomic_load_explicit(&service->alive_as, memory_order_relaxed) == handle;
}

// Whether this thread is running the service's init, callback or release.
static inline bool service_is_running_here(const struct skynet_context *service) {
	return service == atomic_load_explicit(&running_service, memory_order_relaxed);
}

static inline bool service_has_ended(const struct skynet_context *service) {
	return atomic_load_explicit(&service->ending, memory_order_relaxed) != 0;
}

// A record with a new handle, which no other thread can lock yet; or NULL if every handle is in use.
struct skynet_context *service_new(void);

// Gives back the handle and the record of a service that is gone.
void service_delete(struct skynet_context *service);

// Makes `service`, which may be NULL, the running service of this thread. Returns the one before, to enter afterwards.
struct skynet_context *service_enter(struct skynet_context *service);

// Locks and returns a service that is not yet gone, or returns NULL.
struct skynet_context *service_lock(uint32_t handle);

// Keeps a service from being gone until skynet_context_release. NULL if it is too late for that.
struct skynet_context *service_grab(uint32_t handle);

// Moves the message into the service's mailbox, and makes the service ready. `*overload` is set to the mailbox's length
// if that should be reported, else to 0. False, and the message is still the caller's, if the service is not alive.
bool service_push(uint32_t handle, const struct message *message, uint32_t *overload);

// Ends a turn or a launch, and says whether there is more to do. If not, the next message makes the service ready
// again.
bool service_yield(struct skynet_context *service);

#endif
