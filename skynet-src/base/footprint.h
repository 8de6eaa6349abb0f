// The cache lines that a piece of work usually touches, so that they can all be fetched at once before it runs again.
#ifndef BASE_FOOTPRINT_H
#define BASE_FOOTPRINT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// All zeros is empty. It belongs to one thread at a time.
struct footprint {
	uintptr_t *lines;
	uint8_t count;
	uint8_t usual;     // how many of the first lines are worth fetching
	uint8_t runs;      // it wraps
	uint32_t ended_us; // for its owner: when the work last ran. It wraps
};

// The footprint that this thread is recording, or NULL.
extern _Thread_local struct footprint *footprint_in_recording;

// The two ends of a run of the work, for when its memory has probably left the cache.
void footprint_begin(struct footprint *footprint);
void footprint_end(void);

// Whether this run of the work is being recorded. Few are.
static inline bool footprint_is_recording(void) {
	return __builtin_expect(footprint_in_recording != NULL, 0);
}

// The same, for a library.
bool skynet_footprint_is_recording(void);

// Notes that the work touches these bytes, if it is being recorded. They are not read, and may be freed at any time.
void skynet_footprint_note(const void *start, size_t size);

// While recording: counts a step of the work. False once the recording has seen enough.
bool footprint_step(void);

// Leaves it empty.
void footprint_free(struct footprint *footprint);

#endif
