// Which cache lines a footprint keeps.
#include "base/footprint.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdarg.h>

#include <cmocka.h>

enum { LINE = 64, LINES = 1000 };

static alignas(LINE) char memory[LINES][LINE];

// Runs the work until a run is recorded, and leaves that run open. Returns how many runs it took.
static int run_until_recorded(struct footprint *footprint) {
	int runs = 1;
	for (footprint_begin(footprint); !footprint_is_recording(); footprint_begin(footprint)) {
		skynet_footprint_note(memory[LINES - 1], 1);
		footprint_end();
		runs++;
	}
	return runs;
}

static void record(struct footprint *footprint, int line, int other_line) {
	run_until_recorded(footprint);
	skynet_footprint_note(&memory[line][LINE - 1], 1);
	skynet_footprint_note(memory[other_line], 1);
	footprint_end();
	assert_false(footprint_is_recording());
}

static void assert_only_usual_line(const struct footprint *footprint, int line) {
	assert_int_equal(footprint->usual, 1);
	assert_int_equal(footprint->lines[0] / LINE, (uintptr_t)memory[line] / LINE);
}

static void it_follows_the_lines_that_recur(void **state) {
	(void)state;
	struct footprint footprint = {0};
	int fresh = 10;
	record(&footprint, 0, fresh++);
	assert_int_equal(footprint.usual, 0);
	for (int i = 0; i < 20; i++) {
		record(&footprint, 0, fresh++);
		assert_only_usual_line(&footprint, 0);
		assert_in_range(footprint.count, 2, 3);
	}
	for (int i = 0; i < 6; i++) {
		record(&footprint, 1, fresh++);
	}
	assert_only_usual_line(&footprint, 1);
	footprint_free(&footprint);
}

static void its_size_and_cost_are_bounded(void **state) {
	(void)state;
	struct footprint footprint = {0};
	int runs = 0;
	for (int i = 0; i < 40; i++) {
		runs += run_until_recorded(&footprint);
		assert_true(footprint_step());
		skynet_footprint_note(memory[i % 2 * LINES / 2], sizeof memory / 2);
		assert_false(footprint_step());
		footprint_end();
		assert_in_range(footprint.count, 128, 160);
	}
	assert_true(runs > 40 * 20);
	footprint_free(&footprint);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_follows_the_lines_that_recur),
		cmocka_unit_test(its_size_and_cost_are_bounded),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
