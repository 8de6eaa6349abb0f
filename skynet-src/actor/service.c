// Service records, and the two ends of a mailbox.
//
// `scheduled` is the invariant that keeps a service on one worker. The sender that changes it from false to true makes
// the service ready. Only service_yield changes it back, under the same lock and only when the mailbox is empty.
#include "actor/service.h"

#include "actor/actor.h"
#include "actor/waits.h"
#include "base/alloc.h"
#include "base/assert.h"
#include "base/list.h"
#include "base/running.h"
#include "base/text.h"
#include "skynet_handle.h"
#include "skynet_server.h"

#include <limits.h>

enum { RECORDS_PER_SLAB = 64 };

// An idle service keeps mailbox arrays up to this size, and frees larger ones.
enum { IDLE_CAPACITY = 16 };

struct actor_options actor_options;
struct handles service_handles;
_Thread_local struct skynet_context *_Atomic running_service;

static struct {
	atomic_size_t count; // of services that are not yet gone
	struct spinlock lock;
	struct job *spare; // under the lock: unused records
} services;

size_t actor_count(void) {
	return atomic_load(&services.count);
}

int skynet_context_total(void) {
	return (int)actor_count();
}

uint32_t skynet_context_handle(struct skynet_context *context) {
	return context->handle;
}

struct skynet_context *service_enter(struct skynet_context *service) {
	struct skynet_context *outer = atomic_load_explicit(&running_service, memory_order_relaxed);
	atomic_store_explicit(&running_service, service, memory_order_relaxed);
	running_handle = service != NULL ? service->handle : 0;
	return outer;
}

struct skynet_context *service_lock(uint32_t handle) {
	struct skynet_context *service = handles_guess(&service_handles, handle);
	if (service == NULL || handle == 0) {
		return NULL;
	}
	spinlock_lock(&service->lock);
	if (service->known_as != handle) {
		spinlock_unlock(&service->lock);
		return NULL;
	}
	return service;
}

static void recycle_record(struct skynet_context *service) {
	spinlock_lock(&services.lock);
	service->job.next = services.spare;
	services.spare = &service->job;
	spinlock_unlock(&services.lock);
}

static struct skynet_context *unused_record(void) {
	spinlock_lock(&services.lock);
	struct job *spare = services.spare;
	if (spare != NULL) {
		services.spare = spare->next;
	}
	spinlock_unlock(&services.lock);
	if (spare != NULL) {
		return CONTAINER_OF(spare, struct skynet_context, job);
	}
	size_t size = RECORDS_PER_SLAB * sizeof(struct skynet_context);
	struct skynet_context *slab = memset(must_have(aligned_alloc(alignof(struct skynet_context), size), size), 0, size);
	for (int i = RECORDS_PER_SLAB - 1; i > 0; i--) {
		recycle_record(&slab[i]);
	}
	return slab;
}

struct skynet_context *service_new(void) {
	struct skynet_context *service = unused_record();
	if (!handles_add(&service_handles, service, &service->handle)) {
		recycle_record(service);
		return NULL;
	}
	atomic_fetch_add(&services.count, 1);
	return service;
}

void service_delete(struct skynet_context *service) {
	ASSERT(service->alive_as == 0 && service->names == NULL);
	handles_remove(&service_handles, service->handle);
	recycle_record(service);
	atomic_fetch_sub(&services.count, 1);
}

// Returns the backlog if it is to be reported, else 0.
static uint32_t note_overload(struct skynet_context *service) {
	ASSERT(spinlock_is_held(&service->lock));
	if (inbox_count(&service->inbox) <= service->overload_mark) {
		return 0;
	}
	service->overload_mark *= 2;
	return inbox_count(&service->inbox) + batch_left(&service->batch);
}

// The record has probably left the cache, and this thread will probably run the turn.
static void prefetch_for_turn(const struct skynet_context *service) {
	for (size_t at = offsetof(struct skynet_context, batch); at < offsetof(struct skynet_context, result); at += 64) {
		__builtin_prefetch((const char *)service + at);
	}
}

bool service_push(uint32_t handle, const struct message *message, uint32_t *overload) {
	struct skynet_context *service = handles_guess(&service_handles, handle);
	if (service == NULL || handle == 0) {
		return false;
	}
	spinlock_lock(&service->lock);
	if (atomic_load_explicit(&service->alive_as, memory_order_relaxed) != handle) {
		spinlock_unlock(&service->lock);
		return false;
	}
	inbox_push(&service->inbox, message);
	if (atomic_load_explicit(&waits_are_timed, memory_order_relaxed)) {
		waits_begin(&service->inbox.items[inbox_count(&service->inbox) - 1]);
	}
	*overload = note_overload(service);
	bool was_idle = !service->scheduled;
	if (was_idle) {
		prefetch_for_turn(service);
		batch_refill(&service->batch, &service->inbox); // which saves the turn from taking the lock
	}
	service->scheduled = true;
	spinlock_unlock(&service->lock);
	if (was_idle) {
		sched_ready(&service->job);
	}
	return true;
}

bool service_yield(struct skynet_context *service) {
	if (batch_left(&service->batch) > 0) {
		return true;
	}
	spinlock_lock(&service->lock);
	ASSERT(service->scheduled);
	bool more = inbox_count(&service->inbox) > 0 || service_has_ended(service);
	if (!more) {
		if (service->batch.capacity > IDLE_CAPACITY || service->inbox.capacity > IDLE_CAPACITY) {
			batch_trim(&service->batch, IDLE_CAPACITY);
			batch_refill(&service->batch, &service->inbox);
			batch_trim(&service->batch, IDLE_CAPACITY);
			service->overload_mark = OVERLOAD_MARK;
		}
		service->scheduled = false;
	}
	spinlock_unlock(&service->lock);
	return more;
}

struct skynet_context *service_grab(uint32_t handle) {
	struct skynet_context *service = service_lock(handle);
	if (service == NULL) {
		return NULL;
	}
	bool in_time = service->references > 0;
	service->references += in_time;
	spinlock_unlock(&service->lock);
	return in_time ? service : NULL;
}

struct skynet_context *skynet_handle_grab(uint32_t handle) {
	return service_alive(handle) ? service_grab(handle) : NULL;
}

void skynet_context_grab(struct skynet_context *context) {
	spinlock_lock(&context->lock);
	context->references++;
	spinlock_unlock(&context->lock);
}

struct skynet_context *skynet_context_release(struct skynet_context *context) {
	spinlock_lock(&context->lock);
	ASSERT(context->references > 0);
	bool last = --context->references == 0;
	spinlock_unlock(&context->lock);
	if (last) {
		sched_ready(&context->job);
	}
	return last ? NULL : context;
}

bool skynet_take_own_thread(void) {
	struct skynet_context *service = running_service;
	return service != NULL && sched_dedicate_thread(&service->job);
}

bool skynet_is_alive(uint32_t handle) {
	return service_alive(handle);
}

bool skynet_describe(uint32_t handle, char *text, size_t size) {
	struct skynet_context *service = service_lock(handle);
	if (service != NULL) {
		text_copy(text, size, service->description, strlen(service->description));
		spinlock_unlock(&service->lock);
	}
	return service != NULL;
}

const char *skynet_module_of(uint32_t handle) {
	struct skynet_context *service = service_lock(handle);
	if (service == NULL) {
		return NULL;
	}
	const char *name = service->module->name;
	spinlock_unlock(&service->lock);
	return name;
}

bool actor_mark_socket_owner(uint32_t handle) {
	struct skynet_context *service = service_lock(handle);
	if (service == NULL) {
		return false;
	}
	bool alive = service->ending == 0;
	if (alive) {
		service->has_sockets = true;
	}
	spinlock_unlock(&service->lock);
	return alive;
}

int skynet_context_newsession(struct skynet_context *context) {
	context->last_session = context->last_session == INT_MAX ? 1 : context->last_session + 1;
	return context->last_session;
}

void skynet_set_session(struct skynet_context *context, int session) {
	ASSERT(service_is_running_here(context));
	context->last_session = session;
}
