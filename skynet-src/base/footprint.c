// With thousands of services, a message finds its service's memory out of the cache. Its handler then follows one
// pointer after another, and waits for each line in turn. But it touches mostly the same lines every time. So some runs
// record their lines, and every run begins by prefetching the usual ones, which then arrive in parallel.
//
// A line's address has six spare bits. They are its history: which of the last six recordings touched it. A line is
// usual if two of them did. That leaves out objects that live for only one message. A line that is out of date costs
// one useless prefetch, and never faults.
#include "base/footprint.h"

#include "base/alloc.h"
#include "skynet_malloc.h"

#include <string.h>

enum { LINE = 64, HISTORY = LINE - 1 };

// A recording covers the start of a long run, up to these limits.
enum { MOST_TOUCHED = 128, MOST_STEPS = 400 };

enum { MOST_KEPT = 160 };

// Work that runs only a few times is never recorded, and costs no memory.
enum { FIRST_RECORDED_RUN = 4, RUNS_PER_RECORDING = 32 };

_Thread_local struct footprint *footprint_in_recording;

static _Thread_local struct {
	unsigned count, steps;
	uintptr_t lines[MOST_TOUCHED];    // in the order of their first touch
	uint8_t places[2 * MOST_TOUCHED]; // a hash table of indexes in `lines`, plus 1
} touched;

void footprint_begin(struct footprint *footprint) {
	for (unsigned i = 0; i < footprint->usual; i++) {
		__builtin_prefetch((const void *)footprint->lines[i]); // NOLINT(performance-no-int-to-ptr)
	}
	unsigned run = ++footprint->runs;
	if (run % RUNS_PER_RECORDING == FIRST_RECORDED_RUN || run == FIRST_RECORDED_RUN + 1) {
		touched.count = touched.steps = 0;
		memset(touched.places, 0, sizeof touched.places);
		footprint_in_recording = footprint;
	}
}

// The line's entry in `touched.places`, which is 0 if the line has not been touched.
static uint8_t *place_of(uintptr_t line) {
	size_t index = (line / LINE ^ line / LINE / 128) % sizeof touched.places;
	while (touched.places[index] != 0 && touched.lines[touched.places[index] - 1] != line) {
		index = (index + 1) % sizeof touched.places;
	}
	return &touched.places[index];
}

void skynet_footprint_note(const void *start, size_t size) {
	if (!footprint_is_recording()) {
		return;
	}
	for (uintptr_t line = (uintptr_t)start & ~(uintptr_t)HISTORY; line < (uintptr_t)start + size; line += LINE) {
		uint8_t *place = place_of(line);
		if (*place == 0 && touched.count < MOST_TOUCHED) {
			touched.lines[touched.count++] = line;
			*place = (uint8_t)touched.count;
		}
	}
}

bool skynet_footprint_is_recording(void) {
	return footprint_is_recording();
}

bool footprint_step(void) {
	return ++touched.steps <= MOST_STEPS && touched.count < MOST_TOUCHED;
}

static bool is_usual(uintptr_t line) {
	uintptr_t history = line & HISTORY;
	return (history & (history - 1)) != 0;
}

// Lists the touched lines and then the footprint's other lines, each with its new history. Returns how many.
static unsigned merge(const struct footprint *footprint, uintptr_t *lines) {
	unsigned count = touched.count;
	for (unsigned i = 0; i < count; i++) {
		lines[i] = touched.lines[i] | 1;
	}
	for (unsigned i = 0; i < footprint->count; i++) {
		uintptr_t line = footprint->lines[i] & ~(uintptr_t)HISTORY, history = footprint->lines[i] << 1 & HISTORY;
		unsigned place = *place_of(line);
		if (place != 0) {
			lines[place - 1] |= history;
		} else if (count < MOST_KEPT && (is_usual(history) || history == 2)) { // a new line gets a second chance
			lines[count++] = line | history;
		}
	}
	return count;
}

static void resize(struct footprint *footprint, unsigned count) {
	size_t size = count * sizeof(uintptr_t);
	if (count != footprint->count) {
		footprint->lines = skynet_lalloc(footprint->lines, footprint->count * sizeof(uintptr_t), size);
		footprint->lines = count > 0 ? must_have(footprint->lines, size) : NULL;
		footprint->count = (uint8_t)count;
	}
}

void footprint_end(void) {
	struct footprint *footprint = footprint_in_recording;
	if (footprint == NULL) {
		return;
	}
	footprint_in_recording = NULL;
	uintptr_t lines[MOST_KEPT];
	unsigned count = merge(footprint, lines), front = 0, back = count;
	resize(footprint, count);
	for (unsigned i = 0; i < count; i++) {
		footprint->lines[is_usual(lines[i]) ? front++ : --back] = lines[i];
	}
	footprint->usual = (uint8_t)front;
}

void footprint_free(struct footprint *footprint) {
	resize(footprint, 0);
	*footprint = (struct footprint){0};
}
