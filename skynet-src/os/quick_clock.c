// The system's clock waits for all earlier instructions before it reads the processor's counter. That takes an eighth
// of the time of a small message. Reading the counter alone costs almost nothing. So each thread adds the counter's
// ticks to its last reading of the system's clock, and takes a new reading after a short time.
//
// The length of a tick comes from the last two readings. Ticks are counted from just before the first reading until
// just after the second. So the length is never overestimated, even if the thread was preempted. If the counter jumps
// or changes speed, as on another core, the result is wrong by at most READING_LASTS_NS, until the next reading.
#include "os/quick_clock.h"

#include "os/clock.h"

#include <sys/param.h>

#ifdef __x86_64__

#define READING_LASTS_NS (20 * NS_PER_US)

enum { READING_LASTS_TICKS = 1 << 15, FRACTION_BITS = 16 };

static _Thread_local struct {
	uint64_t ns;
	uint64_t ticks_before, ticks_after;
	uint64_t tick_length; // in nanoseconds, with FRACTION_BITS
} reading;

__attribute__((noinline)) static uint64_t take_reading(uint64_t ticks_before) {
	uint64_t ns = clock_ns(), ticks_after = __builtin_ia32_rdtsc();
	uint64_t tick_length = ((ns - reading.ns) << FRACTION_BITS) / ((ticks_after - reading.ticks_before) | 1);
	reading.tick_length = MIN(tick_length, (READING_LASTS_NS << FRACTION_BITS) / READING_LASTS_TICKS);
	reading.ns = ns;
	reading.ticks_before = ticks_before;
	reading.ticks_after = ticks_after;
	return ns;
}

static uint64_t estimate(void) {
	uint64_t ticks = __builtin_ia32_rdtsc(), passed = ticks - reading.ticks_after;
	return passed < READING_LASTS_TICKS ? reading.ns + (passed * reading.tick_length >> FRACTION_BITS)
	                                    : take_reading(ticks);
}

#else

static uint64_t estimate(void) {
	return clock_ns();
}

#endif

uint64_t quick_clock_ns(uint64_t earlier) {
	uint64_t now = estimate();
	return MAX(now, earlier);
}
