// What skynet-src/os/ promises. `make test PORTABLE=1` runs the same cases on the portable versions.
#include "os/clock.h"
#include "os/descriptor.h"
#include "os/parker.h"
#include "os/process.h"
#include "os/quick_clock.h"
#include "os/thread.h"
#include "os/wakeup.h"

#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static void a_parker_holds_one_permit(void **state) {
	(void)state;
	struct parker parker = {0};
	unpark(&parker);
	unpark(&parker);
	assert_true(park(&parker, PARK_FOREVER));
	uint64_t deadline = clock_ns() + 5 * NS_PER_MS;
	assert_false(park(&parker, deadline));
	assert_true(clock_ns() >= deadline);
	assert_false(park(&parker, 0));
}

static void the_quick_clock_stays_near_the_exact_one(void **state) {
	(void)state;
	uint64_t last = 0;
	for (int i = 1; i <= 100000; i++) {
		if (i % 10000 == 0) {
			park(&(struct parker){0}, clock_ns() + NS_PER_MS);
		}
		uint64_t before = clock_ns(), now = quick_clock_ns(last), after = clock_ns();
		assert_in_range(now, before - 50 * NS_PER_US, after + 20 * NS_PER_US);
		assert_true(now >= last);
		last = now;
	}
}

enum { ROUNDS = 1000 };

struct exchange {
	struct parker ping, pong;
	int count; // not atomic: only the parkers order the two threads' accesses
};

static void *answer(void *argument) {
	struct exchange *exchange = argument;
	for (int round = 0; round < ROUNDS && park(&exchange->ping, PARK_FOREVER); round++) {
		exchange->count++;
		unpark(&exchange->pong);
	}
	return NULL;
}

static void no_permit_is_lost_between_threads(void **state) {
	(void)state;
	struct exchange exchange = {0};
	pthread_t thread;
	assert_int_equal(thread_start(&thread, answer, &exchange), 0);
	for (int round = 1; round <= ROUNDS; round++) {
		unpark(&exchange.ping);
		assert_true(park(&exchange.pong, PARK_FOREVER));
		assert_int_equal(exchange.count, round);
	}
	pthread_join(thread, NULL);
}

static bool is_readable(int fd) {
	return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static void one_clear_takes_back_more_signals_than_a_pipe_holds(void **state) {
	(void)state;
	struct wakeup wakeup;
	assert_int_equal(wakeup_open(&wakeup), 0);
	assert_false(is_readable(wakeup.fd));
	for (int count = 0; count < 20000; count++) {
		wakeup_signal(&wakeup);
	}
	assert_true(is_readable(wakeup.fd));
	wakeup_clear(&wakeup);
	assert_false(is_readable(wakeup.fd));
	wakeup_clear(&wakeup);
	wakeup_close(&wakeup);
}

static void check_flags_and_close(int fd, enum descriptor_mode mode) {
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(fcntl(fd, F_GETFL) & O_NONBLOCK, mode == DESCRIPTOR_NONBLOCKING ? O_NONBLOCK : 0);
	close(fd);
}

static void descriptors_have_their_mode_and_are_not_inherited(void **state) {
	(void)state;
	for (enum descriptor_mode mode = DESCRIPTOR_BLOCKING; mode <= DESCRIPTOR_NONBLOCKING; mode++) {
		int ends[2];
		assert_int_equal(descriptor_pipe(ends, mode), 0);
		check_flags_and_close(ends[0], mode);
		check_flags_and_close(ends[1], mode);
		check_flags_and_close(descriptor_socket(AF_INET, SOCK_STREAM, mode), mode);
	}
}

static void a_process_knows_its_program_and_its_memory(void **state) {
	(void)state;
	char path[PATH_MAX];
	assert_true(process_executable(path));
	assert_string_equal(strrchr(path, '/'), "/os_test");
	assert_true(process_has_name(getpid(), "os_test"));
	assert_false(process_has_name(getpid(), "os"));
	assert_in_range(skynet_resident_bytes(), (size_t)1 << 18, (size_t)1 << 30);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_parker_holds_one_permit),
		cmocka_unit_test(the_quick_clock_stays_near_the_exact_one),
		cmocka_unit_test(no_permit_is_lost_between_threads),
		cmocka_unit_test(one_clear_takes_back_more_signals_than_a_pipe_holds),
		cmocka_unit_test(descriptors_have_their_mode_and_are_not_inherited),
		cmocka_unit_test(a_process_knows_its_program_and_its_memory),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
