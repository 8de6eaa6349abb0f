// The socket layer's data structures, alone: the id table, the send queue and the command queue.
#include "net/command_queue.h"
#include "net/id_table.h"
#include "net/send_queue.h"

#include <limits.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum { MANY = 200000 };

static struct id_entry entries[MANY];

static void the_table_grows_and_old_ids_stay_dead(void **state) {
	(void)state;
	struct id_table table = {.count = 0};
	assert_null(id_table_find(&table, 1));
	for (int i = 0; i < MANY; i++) {
		assert_int_equal(id_table_insert(&table, &entries[i]), i + 1);
	}
	int last = MANY;
	for (int round = 0; round < 5; round++) {
		for (int i = 0; i < MANY; i += 2) {
			int old = entries[i].id;
			id_table_remove(&table, &entries[i]);
			int id = id_table_insert(&table, &entries[i]);
			assert_true(id > last);
			assert_null(id_table_find(&table, old));
			last = id;
		}
	}
	for (int i = 0; i < MANY; i++) {
		assert_ptr_equal(id_table_find(&table, entries[i].id), &entries[i]);
	}
	assert_null(id_table_find(&table, 0));
	assert_null(id_table_find(&table, INT_MIN + 2));
	id_table_destroy(&table);
}

static void ids_wrap_past_those_in_use(void **state) {
	(void)state;
	struct id_table table = {.count = 0};
	assert_int_equal(id_table_insert(&table, &entries[0]), 1);
	table.last_id = INT_MAX - 1;
	assert_int_equal(id_table_insert(&table, &entries[1]), INT_MAX);
	assert_int_equal(id_table_insert(&table, &entries[2]), 2);
	id_table_destroy(&table);
}

static void *fill(void *table) {
	for (int i = 1; i < MANY; i++) {
		id_table_insert(table, &entries[i]);
	}
	return NULL;
}

static void a_reader_never_misses_while_the_table_grows(void **state) {
	(void)state;
	struct id_table table = {.count = 0};
	entries[MANY - 1].id = 0;
	int id = id_table_insert(&table, &entries[0]);
	pthread_t filler;
	assert_int_equal(pthread_create(&filler, NULL, fill, &table), 0);
	int misses = 0;
	while (entries[MANY - 1].id == 0) {
		misses += id_table_find(&table, id) != &entries[0];
	}
	pthread_join(filler, NULL);
	assert_int_equal(misses, 0);
	id_table_destroy(&table);
}

static void assert_queued(const struct send_queue *queue, int chunk_count, const char *wanted) {
	struct iovec chunks[8];
	char text[64] = "";
	assert_int_equal(send_queue_peek(queue, chunks, 8), chunk_count);
	for (int i = 0; i < chunk_count; i++) {
		strncat(text, chunks[i].iov_base, chunks[i].iov_len);
	}
	assert_string_equal(text, wanted);
	assert_int_equal(send_queue_size(queue), strlen(wanted));
}

static void a_partly_sent_low_packet_finishes_first(void **state) {
	(void)state;
	struct send_queue queue = {0};
	send_queue_adopt(&queue, SEND_LOW, strdup("low1"), 4, 0);
	send_queue_adopt(&queue, SEND_LOW, strdup("low2"), 4, 0);
	send_queue_adopt(&queue, SEND_HIGH, strdup("..A"), 3, 2);
	assert_queued(&queue, 3, "Alow1low2");
	send_queue_consume(&queue, 3);
	assert_true(send_queue_copy(&queue, SEND_HIGH, "B", 1));
	assert_true(send_queue_copy(&queue, SEND_HIGH, "C", 1));
	assert_queued(&queue, 3, "w1BClow2");
	send_queue_clear(&queue);
	assert_queued(&queue, 0, "");
}

static int commands_run;

static void count_in_order(const struct net_command *command) {
	assert_int_equal(command->id, commands_run++);
}

static enum command_posted post(struct command_queue *queue, int id) {
	return command_queue_post(queue, (struct net_command){.run = count_in_order, .id = id});
}

static void only_the_first_post_to_a_sleeper_wakes_it(void **state) {
	(void)state;
	struct command_queue queue = {0};
	command_queue_open(&queue);
	assert_int_equal(post(&queue, 0), COMMAND_QUEUED);
	assert_false(command_queue_may_sleep(&queue));
	command_queue_run(&queue);
	assert_true(command_queue_may_sleep(&queue));
	assert_int_equal(post(&queue, 1), COMMAND_NEEDS_WAKE);
	for (int i = 2; i < 10000; i++) {
		assert_int_equal(post(&queue, i), COMMAND_QUEUED);
	}
	command_queue_close(&queue);
	assert_int_equal(commands_run, 10000);
	assert_int_equal(post(&queue, 0), COMMAND_REFUSED);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_table_grows_and_old_ids_stay_dead),
		cmocka_unit_test(ids_wrap_past_those_in_use),
		cmocka_unit_test(a_reader_never_misses_while_the_table_grows),
		cmocka_unit_test(a_partly_sent_low_packet_finishes_first),
		cmocka_unit_test(only_the_first_post_to_a_sleeper_wakes_it),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
