// Timers that can be cancelled, to the millisecond, for the runtime's own modules. Any thread.
#ifndef TIME_ALARM_H
#define TIME_ALARM_H

#include "actor/uptime.h"
#include "time/wheel.h"

#include <stdatomic.h>

// The caller's memory, which must stay in place until the alarm has rung or is cancelled. It rings as skynet_timeout's
// timers do.
struct skynet_alarm {
	struct wheel_entry entry; // the timer thread's, under its lock
	uint32_t handle;
	int session;
	bool disposable;      // freed when it rings
	atomic_bool has_rung; // once it is set, the timer thread no longer uses the alarm
};

// `due_ms` is a value of skynet_now_ms.
void skynet_alarm_set(struct skynet_alarm *alarm, uint32_t handle, int session, uint64_t due_ms);

// For an alarm that has been set. False if it has rung: its message has arrived, or will.
bool skynet_alarm_cancel(struct skynet_alarm *alarm);

// Moves a virtual clock to the earliest alarm, and rings it. If none is due by `limit_ms`, moves the clock there
// instead and returns false. One thread at a time.
bool skynet_alarm_step(uint64_t limit_ms);

#endif
