// Hands a service its messages, one at a time, until its share of the backlog is done or its time is up (pace.h).
#include "actor/turn.h"

#include "actor/discard.h"
#include "actor/end.h"
#include "actor/message_log.h"
#include "actor/pending.h"
#include "actor/profiler.h"
#include "actor/service.h"
#include "actor/waits.h"
#include "base/assert.h"
#include "base/list.h"
#include "os/clock.h"
#include "os/quick_clock.h"

enum { MESSAGES_PER_READING = 16 };

// After this long without a message of some class, other services have probably pushed its memory out of the cache.
enum { COLD_AFTER_US = 2000 };

static void set_callback(struct skynet_context *service, void *userdata, skynet_cb callback, bool borrows) {
	service->callback = callback;
	service->userdata = userdata;
	service->borrows = borrows;
}

void skynet_callback(struct skynet_context *context, void *userdata, skynet_cb callback) {
	set_callback(context, userdata, callback, false);
}

void skynet_callback_borrowing(struct skynet_context *context, void *userdata, skynet_cb callback) {
	set_callback(context, userdata, callback, true);
}

static void dispatch(struct skynet_context *service, struct message *message) {
	ASSERT(service_is_running_here(service));
	ASSERT(service->pending.current == 0);
	if (message->form == FORM_MARKER || service->callback == NULL) {
		discard_message(message, service->handle,
		                &(struct cause){{.code = SKYNET_FAILURE_NO_CALLBACK}, "the service handles no messages"});
		return;
	}
	if (message->weight != 0) {
		waits_end(message, service->kind);
	}
	if (!service->borrows) {
		message_own_payload(message);
	}
	if (atomic_load_explicit(&service->message_log, memory_order_relaxed) != NULL) {
		message_log_write(service, message);
	}
	counter_add(&service->stats.messages, 1);
	if (message->is_request) {
		atomic_store_explicit(&service->pending.current, request_of(message->source, message->session),
		                      memory_order_relaxed);
	}
	bool kept = service->callback(service, service->userdata, message->type, message->session, message->source,
	                              message_payload(message), message->size);
	if (atomic_load_explicit(&service->pending.current, memory_order_relaxed) != 0) {
		pending_defer_current(service);
	}
	if (!kept) {
		message_free_payload(message);
	}
}

const struct skynet_failure *skynet_current_failure(struct skynet_context *context) {
	ASSERT(service_is_running_here(context) && context->batch.next != context->batch.items);
	const struct message *message = context->batch.next - 1;
	return message->has_failure ? &message->failure : NULL;
}

static void refill_if_empty(struct skynet_context *service) {
	if (batch_left(&service->batch) == 0) {
		spinlock_lock(&service->lock);
		batch_refill(&service->batch, &service->inbox);
		spinlock_unlock(&service->lock);
	}
}

static uint32_t share_of(uint32_t backlog, int weight) {
	uint32_t share = weight < 0 || weight >= 32 ? 0 : backlog >> weight;
	return share > 0 ? share : 1;
}

// The exact clock costs a fifth of a short message. It is read after 1, 2, 4 and 8 messages and then after every 16,
// and whenever the coarse clock has ticked, which catches slow messages that follow quick ones.
static uint64_t time_after(uint32_t handled, uint64_t last_reading) {
	bool is_due = handled % MESSAGES_PER_READING == 0 || (handled & (handled - 1)) == 0;
	return is_due || clock_coarse_ns() > last_reading ? clock_ns() : last_reading;
}

static void show_activity(struct activity *activity, const struct skynet_context *service, uint32_t source) {
	counter_add(&activity->version, 1);
	atomic_store_explicit(&activity->source, source, memory_order_relaxed);
	atomic_store_explicit(&activity->service, service->handle, memory_order_release);
}

// Handles messages until its share is done or its time is up, and advances `turn->now`.
static void run_share(struct skynet_context *service, struct turn *turn) {
	struct activity *activity = turn->activity;
	uint32_t backlog = batch_left(&service->batch) + inbox_count(&service->inbox);
	uint32_t share = share_of(backlog, turn->weight), handled = 0;
	struct turn_limit limit = pace_begin(&service->pace, backlog, turn->now, turn->overtime_from);
	service->stats.turn_began = service->stats.message_began = turn->now;
	do {
		refill_if_empty(service);
		struct message *message = batch_pop(&service->batch);
		show_activity(activity, service, message->source);
		dispatch(service, message);
		if (++handled == share || service_has_ended(service)) {
			break;
		}
		service->stats.message_began = time_after(handled, service->stats.message_began);
	} while (service->stats.message_began < pace_deadline(&limit, handled));
	atomic_store_explicit(&activity->service, 0, memory_order_relaxed);
	turn->now = quick_clock_ns(service->stats.message_began);
	pace_end(&service->pace, &limit, backlog > handled ? backlog - handled : 0, turn->now, &turn->overtime_from);
}

static void leave_no_samples(struct activity *activity, uint32_t handle, unsigned kind) {
	if (atomic_load_explicit(&activity->samples_due, memory_order_relaxed) != 0) {
		profiler_end_turn(activity, handle, kind);
	}
}

static struct footprint *footprint_of_next_message(struct skynet_context *service) {
	refill_if_empty(service);
	const struct message *next = service->batch.next;
	enum message_class class = message_is_answer(next) ? CLASS_ANSWER : CLASS_OTHER;
	return &service->footprints[next->type == PTYPE_RESERVED_LUA ? CLASS_LUA : class];
}

bool service_run(struct job *job, struct turn *turn) {
	ASSERT(running_service == NULL);
	struct skynet_context *service = CONTAINER_OF(job, struct skynet_context, job);
	if (service_has_ended(service)) {
		show_activity(turn->activity, service, 0);
		uint32_t handle = service->handle;
		unsigned kind = service->kind;
		service_finish(service);
		leave_no_samples(turn->activity, handle, kind);
		atomic_store_explicit(&turn->activity->service, 0, memory_order_relaxed);
		turn->now = clock_ns();
		return false;
	}
	struct footprint *footprint = footprint_of_next_message(service);
	bool is_cold = (uint32_t)(turn->now / 1000) - footprint->ended_us > COLD_AFTER_US;
	if (is_cold) {
		footprint_begin(footprint);
	}
	if (actor_options.profile) {
		cpu_time_begin_turn(&service->stats, turn->now);
	}
	service_enter(service);
	run_share(service, turn);
	service_enter(NULL);
	footprint->ended_us = (uint32_t)(turn->now / 1000);
	if (is_cold) {
		footprint_end();
	}
	leave_no_samples(turn->activity, service->handle, service->kind);
	if (actor_options.profile) {
		cpu_time_end_turn(&service->stats, turn->now);
	}
	return service_yield(service);
}
