// Waits: see wait.h.
//
// A wait expects at most two messages on its session: a reply and a timer. `reply_due` and `timer_due` say which are
// still to come. If a wait ends while a message can no longer be stopped, a placeholder (FOR_DROPPING) takes over the
// session until that message arrives. So a late message is dropped, and the session is not reused too early.
#include "core/wait.h"

#include "base/alloc.h"
#include "base/assert.h"
#include "base/node_clock.h"
#include "core/sessions.h"
#include "skynet_server.h"
#include "skynet_timer.h"

#include <math.h>

// A hundred million years, which leaves room to add the time of day.
#define LONGEST_DELAY_MS (UINT64_C(1) << 62)

void wait_begin(struct dispatcher *dispatcher, struct session_wait *wait, enum purpose purpose, int session) {
	if (wait->session.id != 0) {
		wait_end(dispatcher, wait); // a coroutine inside a pack function or a finalizer has just begun this wait
	}
	wait->session.purpose = (uint8_t)purpose;
	wait->session.reply_due = wait->session.timer_due = wait->on_wheel = false;
	wait->peer = 0;
	sessions_add(&dispatcher->sessions, &wait->session, session);
}

uint64_t check_delay(lua_State *L, int index) {
	lua_Number ms = luaL_checknumber(L, index) * MS_PER_TICK;
	luaL_argcheck(L, !isnan(ms), index, "the delay is not a number");
	if (ms <= 0) {
		return 0;
	}
	if (ms >= (lua_Number)LONGEST_DELAY_MS) {
		return LONGEST_DELAY_MS;
	}
	// Rounded up, but 1.1 ticks are 11 ms although the floating-point product is slightly more.
	uint64_t whole = (uint64_t)ms;
	return whole + (whole == 0 || ms - (lua_Number)whole > 1e-6);
}

static uint64_t later_of(uint64_t a, uint64_t b) {
	return a > b ? a : b;
}

// A delay normally counts from the next millisecond, so it is never too short. There is one exception: a delay of whole
// ticks, set less than a tick after the service's last timer was due, counts from that time. This lets a loop of
// sleep(1) run 100 times a second instead of 90. The base never decreases, so equal delays end in the order they began.
void wait_set_timer(struct dispatcher *dispatcher, struct session_wait *wait, uint64_t delay_ms) {
	ASSERT(wait_is_active(wait) && !wait->session.timer_due && !wait->on_wheel);
	wait->session.timer_due = true;
	if (delay_ms == 0) {
		skynet_timeout(dispatcher->handle, 0, wait->session.id);
		return;
	}
	uint64_t now = skynet_now_ms();
	bool is_periodic =
		delay_ms % MS_PER_TICK == 0 && dispatcher->last_fired != 0 && now - dispatcher->last_fired < MS_PER_TICK;
	uint64_t base = is_periodic ? later_of(dispatcher->last_fired, now - now % MS_PER_TICK) : now + 1;
	if (skynet_clock_is_virtual()) {
		base = now; // it is exactly on a millisecond
	}
	dispatcher->last_base = later_of(base, dispatcher->last_base);
	wait->on_wheel = true;
	skynet_alarm_set(&wait->alarm, dispatcher->handle, wait->session.id, dispatcher->last_base + delay_ms);
}

// Says whether the alarm was stopped before it fired.
static bool cancel_alarm(struct session_wait *wait) {
	bool stopped = wait->on_wheel && skynet_alarm_cancel(&wait->alarm);
	wait->on_wheel = false;
	return stopped;
}

enum outcome wait_match(struct dispatcher *dispatcher, struct session *session, const struct incoming *message) {
	ASSERT(session->id == message->session);
	if (session->timer_due && message->source == 0 && message->type == PTYPE_RESPONSE) {
		session->timer_due = false;
		struct session_wait *wait =
			session->purpose == FOR_DROPPING ? NULL : CONTAINER_OF(session, struct session_wait, session);
		if (wait == NULL || !wait->on_wheel) {
			return OUTCOME_TIMER;
		}
		// A reply from C code can have source 0 too. If the alarm has not fired yet, this message is such a reply.
		if (!cancel_alarm(wait)) {
			dispatcher->last_fired = wait->alarm.entry.due;
			return OUTCOME_TIMER;
		}
		if (!session->reply_due) {
			return OUTCOME_TIMER;
		}
	}
	if (!session->reply_due) {
		return OUTCOME_NONE;
	}
	session->reply_due = false;
	return message->type == PTYPE_RESPONSE ? OUTCOME_REPLY : OUTCOME_FAILURE;
}

// Cancels a watch or a shutdown hook. Returns true if its message will not come.
static bool cancel_reply(struct dispatcher *dispatcher, const struct session_wait *wait) {
	switch (wait->session.purpose) {
	case FOR_WATCH:
		return skynet_unwatch(dispatcher->context, wait->peer, wait->session.id);
	case FOR_SHUTDOWN:
		// When a service ends, the runtime itself finishes its shutdown hooks.
		return dispatcher->is_closing || skynet_shutdown_done(dispatcher->context, wait->session.id, true);
	default:
		return false;
	}
}

void wait_end(struct dispatcher *dispatcher, struct session_wait *wait) {
	int id = wait->session.id;
	if (id == 0) {
		return;
	}
	bool timer_due = wait->session.timer_due && !cancel_alarm(wait);
	bool reply_due = wait->session.reply_due && !cancel_reply(dispatcher, wait);
	if (dispatcher->is_closing) {
		wait->session.id = 0;
		return;
	}
	sessions_remove(&dispatcher->sessions, &wait->session);
	if (timer_due || reply_due) {
		struct session *placeholder = must_malloc(sizeof *placeholder);
		*placeholder = (struct session){.purpose = FOR_DROPPING, .timer_due = timer_due, .reply_due = reply_due};
		sessions_add(&dispatcher->sessions, placeholder, id);
	}
}
