// Ends a service, in two steps.
//
// skynet_retire, on any thread, closes the mailbox and makes the service ready. From then on `scheduled` stays true, so
// no sender makes it ready again. A worker then runs service_finish, which drops the reference that the service held on
// itself. The service is destroyed when no reference is left.
#include "actor/end.h"

#include "actor/census.h"
#include "actor/discard.h"
#include "actor/message_log.h"
#include "actor/names.h"
#include "actor/pending.h"
#include "actor/send.h"
#include "base/assert.h"
#include "skynet_handle.h"
#include "skynet_server.h"

bool skynet_retire(uint32_t handle, enum skynet_ending ending) {
	ASSERT(ending >= SKYNET_EXITED && ending <= SKYNET_FAILED_TO_START);
	struct skynet_context *service = service_lock(handle);
	if (service == NULL) {
		return false;
	}
	if (service->ending != 0) {
		spinlock_unlock(&service->lock);
		return false;
	}
	service->ending = (uint8_t)ending;
	service->alive_as = 0;
	bool was_idle = !service->scheduled;
	bool has_names = service->has_names;
	service->scheduled = true;
	service->references += has_names;
	spinlock_unlock(&service->lock);
	if (was_idle) {
		sched_ready(&service->job);
	}
	if (has_names) {
		names_release(service);
		skynet_context_release(service);
	}
	return true;
}

int skynet_handle_retire(uint32_t handle) {
	return skynet_retire(handle, SKYNET_KILLED);
}

// Empties the batch and then the inbox. Senders have stopped, but may still lock the record.
static void empty_mailbox(struct skynet_context *service, const struct cause *cause) {
	for (int array = 0; array < 2; array++) {
		while (batch_left(&service->batch) > 0) {
			struct message *message = batch_pop(&service->batch);
			service->stats.unread += message->source != 0 && !message->is_request && !message_is_answer(message);
			discard_message(message, service->handle, cause);
		}
		batch_trim(&service->batch, 0);
		spinlock_lock(&service->lock);
		batch_refill(&service->batch, &service->inbox);
		spinlock_unlock(&service->lock);
	}
}

struct failing {
	uint32_t service;
	const struct cause *cause;
};

static void fail_request(request_id request, void *argument) {
	const struct failing *failing = argument;
	send_failure(failing->service, request_source(request), request_session(request), failing->cause);
}

static void destroy(struct skynet_context *service, const struct cause *cause) {
	// Its finalizers may send, and answer; the requests that are still pending after them fail.
	if (service->instance != NULL && service->module->release != NULL) {
		struct skynet_context *outer = service_enter(service);
		service->module->release(service->instance);
		service_enter(outer);
	}
	message_log_close(service);

	spinlock_lock(&service->lock);
	ASSERT(service->references == 0 && service->scheduled);
	service->known_as = 0;
	spinlock_unlock(&service->lock);
	census_remove(service);
	sched_release_thread(&service->job);
	pending_drain(service, fail_request, &(struct failing){service->handle, cause});

	uint32_t handle = service->handle;
	enum skynet_ending ending = service->ending;
	bool had_sockets = service->has_sockets;
	for (int i = 0; i < MESSAGE_CLASSES; i++) {
		footprint_free(&service->footprints[i]);
	}
	log_label_free(&service->log_label);
	free(service->description);
	service_delete(service);
	actor_options.gone(handle, ending, had_sockets);
}

void service_finish(struct skynet_context *service) {
	ASSERT(service_has_ended(service) && service->alive_as == 0);
	static const struct cause endings[] = {
		[SKYNET_EXITED] = {{.code = SKYNET_FAILURE_EXITED}, "exited"},
		[SKYNET_KILLED] = {{.code = SKYNET_FAILURE_KILLED}, "was killed"},
		[SKYNET_FAILED_TO_START] = {{.code = SKYNET_FAILURE_FAILED_TO_START}, "failed to start"},
	};
	struct cause cause = endings[atomic_load(&service->ending)];
	char text[96];
	int length = snprintf(text, sizeof text, "service :%08x %s", service->handle, cause.text);
	cause.text = text;
	empty_mailbox(service, &cause);
	cause.failure.unread = service->stats.unread;
	if (cause.failure.unread > 0) {
		// Nobody waits for those messages, so only the service's watchers can account for them.
		(void)snprintf(text + length, sizeof text - (size_t)length, ", leaving %u unread", cause.failure.unread);
	}
	spinlock_lock(&service->lock);
	bool unreferenced = service->references == 0 || --service->references == 0;
	spinlock_unlock(&service->lock);
	if (unreferenced) {
		destroy(service, &cause);
	}
}
