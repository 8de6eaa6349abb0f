// Reports and interrupts stuck services, and keeps their tracebacks for the census.
#include "actor/stuck.h"

#include "actor/log.h"
#include "actor/service.h"
#include "base/assert.h"
#include "base/text.h"
#include "skynet_census.h"
#include "skynet_server.h"

#include <string.h>

enum { REPORT_EVERY_SECONDS = 5, KEPT_TRACEBACKS = 64 };

// A ring of the latest tracebacks. They are kept here so that a service which is never stuck pays nothing.
static struct {
	struct spinlock lock;
	unsigned next;
	struct traceback {
		uint32_t handle;
		uint64_t message; // the service's count, which tells this message from an earlier one that was stuck
		char text[SKYNET_TRACEBACK_SIZE];
	} kept[KEPT_TRACEBACKS];
} tracebacks;

void skynet_on_stuck(struct skynet_context *context, const struct skynet_stuck_handlers *handlers) {
	context->stuck_handlers = handlers;
}

void stuck_report(uint32_t handle, uint32_t source, unsigned seconds) {
	struct skynet_context *service = service_grab(handle);
	bool due = seconds % REPORT_EVERY_SECONDS == 0;
	if (service == NULL) {
		char description[256];
		if (due && skynet_describe(handle, description, sizeof description)) {
			log_at(LEVEL_ERROR, NULL,
			       "The release of [ :%08x ] maybe in an endless loop (%s, for %u s): see its finalizers", handle,
			       description, seconds);
		}
		return;
	}
	bool ended = service->ending != 0;
	if (due) {
		service->stats.seemed_stuck = true;
		log_at(LEVEL_ERROR, NULL, "A message from [ :%08x ] to [ :%08x ] maybe in an endless loop (%s, for %u s)",
		       source, handle, service->description, seconds);
	}
	const struct skynet_stuck_handlers *handlers = service->stuck_handlers;
	if (handlers != NULL && (due || ended)) {
		handlers->stuck(service->instance, ended);
	}
	skynet_context_release(service);
}

void skynet_note_traceback(struct skynet_context *context, const char *text) {
	ASSERT(service_is_running_here(context));
	spinlock_lock(&tracebacks.lock);
	struct traceback *traceback = &tracebacks.kept[tracebacks.next++ % KEPT_TRACEBACKS];
	traceback->handle = context->handle;
	traceback->message = context->stats.messages;
	text_copy(traceback->text, sizeof traceback->text, text, strlen(text));
	spinlock_unlock(&tracebacks.lock);
}

bool skynet_read_traceback(uint32_t handle, char text[SKYNET_TRACEBACK_SIZE]) {
	struct skynet_context *service = service_lock(handle);
	if (service == NULL) {
		return false;
	}
	uint64_t message = service->stats.messages;
	spinlock_unlock(&service->lock);

	bool found = false;
	spinlock_lock(&tracebacks.lock);
	for (unsigned age = 1; !found && age <= KEPT_TRACEBACKS; age++) {
		const struct traceback *traceback = &tracebacks.kept[(tracebacks.next - age) % KEPT_TRACEBACKS];
		found = traceback->handle == handle && traceback->message == message;
		if (found) {
			memcpy(text, traceback->text, SKYNET_TRACEBACK_SIZE);
		}
	}
	spinlock_unlock(&tracebacks.lock);
	return found;
}

bool skynet_read_worker(int index, struct skynet_worker *worker) {
	struct worker_reading reading;
	if (!sched_read_worker(index, &reading)) {
		return false;
	}
	*worker = (struct skynet_worker){.busy_ns = reading.busy_ns};
	if (reading.busy_seconds >= REPORT_EVERY_SECONDS) {
		worker->stuck_service = reading.service;
		worker->stuck_seconds = reading.busy_seconds;
	}
	return true;
}
