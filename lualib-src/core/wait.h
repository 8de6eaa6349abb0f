// Waiting on a session for a reply, a timer, or whichever of them comes first. Only check_delay raises.
#ifndef CORE_WAIT_H
#define CORE_WAIT_H

#include "core/dispatcher.h"
#include "skynet_server.h"
#include "time/alarm.h"

// What a session is used for. It tells which struct the session is part of.
enum purpose {
	FOR_CALL,     // a task
	FOR_SLEEP,    // a task
	FOR_TIMER,    // an event
	FOR_REPLY,    // an event
	FOR_WATCH,    // an event
	FOR_SHUTDOWN, // an event
	FOR_DROPPING, // none: the session is allocated alone, and drops the late messages of a wait that has ended
};

// Why a wait has ended.
enum outcome { OUTCOME_NONE, OUTCOME_REPLY, OUTCOME_FAILURE, OUTCOME_TIMER, OUTCOME_WOKEN };

struct session_wait {
	struct session session;
	struct skynet_alarm alarm;
	uint32_t peer; // the service whose reply or end is awaited, or 0 if only its name is known
	bool on_wheel; // the alarm has been set, and may still be in the timer wheel
};

static inline bool wait_is_active(const struct session_wait *wait) {
	return wait->session.id != 0;
}

// Returns a session that is not in use.
static inline int new_session(struct dispatcher *dispatcher) {
	int session = 0;
	do {
		session = skynet_context_newsession(dispatcher->context);
	} while (sessions_find(&dispatcher->sessions, session) != NULL);
	return session;
}

void wait_begin(struct dispatcher *dispatcher, struct session_wait *wait, enum purpose purpose, int session);

// Reads a delay in ticks, and returns it in milliseconds.
uint64_t check_delay(lua_State *L, int index);

// Adds a timer to an active wait.
void wait_set_timer(struct dispatcher *dispatcher, struct session_wait *wait, uint64_t delay_ms);

// Returns what a message on this session means for its wait: OUTCOME_NONE if the message was not expected.
enum outcome wait_match(struct dispatcher *dispatcher, struct session *session, const struct incoming *message);

// Ends a wait, if it is active. Messages that are still on their way to it will be dropped.
void wait_end(struct dispatcher *dispatcher, struct session_wait *wait);

#endif
