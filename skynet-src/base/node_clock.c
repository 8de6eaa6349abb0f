// The system's clocks with an offset, or a virtual clock.
#include "base/node_clock.h"

#include "base/assert.h"
#include "os/clock.h"

#include <stdatomic.h>

// Programs order events, and make unique numbers, by skynet.hpc. The step survives a conversion to seconds in a double.
enum { NS_PER_VIRTUAL_READING = 10 };

static struct clock_options settings; // constant once configured

// A virtual clock counts from 0, at a whole second of the calendar.
static struct {
	uint64_t calendar_at_zero;
	_Atomic uint64_t ns, readings;
} virtual_clock;

static uint64_t shifted_calendar_ns(void) {
	return clock_read(CLOCK_REALTIME) + (uint64_t)settings.offset_seconds * NS_PER_SECOND;
}

void node_clock_configure(struct clock_options options) {
	settings = options;
	virtual_clock.calendar_at_zero = shifted_calendar_ns() / NS_PER_SECOND * NS_PER_SECOND;
}

uint64_t node_clock_ns(void) {
	return settings.is_virtual ? atomic_load(&virtual_clock.ns) : clock_ns();
}

uint64_t node_clock_calendar_ns(void) {
	return settings.is_virtual ? virtual_clock.calendar_at_zero + node_clock_ns() : shifted_calendar_ns();
}

bool node_clock_has_own_calendar(void) {
	return settings.is_virtual || settings.offset_seconds != 0;
}

void node_clock_move_to(uint64_t ns) {
	ASSERT(settings.is_virtual && ns >= node_clock_ns());
	atomic_store_explicit(&virtual_clock.ns, ns, memory_order_relaxed); // a message orders it for other threads
}

bool skynet_clock_is_virtual(void) {
	return settings.is_virtual;
}

uint64_t skynet_clock_hpc(void) {
	if (!settings.is_virtual) {
		return clock_ns();
	}
	return node_clock_ns() + (atomic_fetch_add(&virtual_clock.readings, 1) + 1) * NS_PER_VIRTUAL_READING;
}
