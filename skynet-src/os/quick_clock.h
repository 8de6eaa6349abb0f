// clock_ns for a thread that reads it every microsecond or so.
#ifndef OS_QUICK_CLOCK_H
#define OS_QUICK_CLOCK_H

#include <stdint.h>

// It may be some microseconds behind. Never less than `earlier`, which is a reading of either clock.
uint64_t quick_clock_ns(uint64_t earlier);

#endif
