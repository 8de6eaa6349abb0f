// Heaps of small blocks, and the pool of pages under them.
#include "base/memory_heap.h"
#include "base/random.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

// A heap, and blocks that are each filled with one byte.
struct user {
	struct small_heap heap;
	uint32_t seed;
	size_t bytes, damaged, slots;
	struct block {
		unsigned char *start, fill;
		size_t size;
	} blocks[];
};

static size_t below(struct user *user, size_t limit) {
	return random_below(&user->seed, (uint32_t)limit);
}

static struct user *new_user(uint32_t seed, size_t slots) {
	struct user *user = calloc(1, sizeof *user + slots * sizeof *user->blocks);
	small_heap_init(&user->heap);
	user->seed = seed;
	user->slots = slots;
	return user;
}

static void drop(struct user *user, size_t slot) {
	struct block *block = &user->blocks[slot];
	if (block->start != NULL) {
		user->damaged += block->start[0] != block->fill || memcmp(block->start, block->start + 1, block->size - 1) != 0;
		small_free(&user->heap, block->start, block->size);
		user->bytes -= block->size;
		block->start = NULL;
	}
}

static void put(struct user *user, size_t slot, size_t size) {
	drop(user, slot);
	bool is_aligned = below(user, 16) == 0;
	unsigned char *start = (is_aligned ? small_allocate_aligned : small_allocate)(&user->heap, size);
	user->damaged += (uintptr_t)start % (is_aligned ? 16 : GRAIN) != 0;
	user->blocks[slot] = (struct block){start, (unsigned char)below(user, 256), size};
	memset(start, user->blocks[slot].fill, size);
	user->bytes += size;
}

static size_t any_size(struct user *user) {
	return SMALLEST_BLOCK + below(user, below(user, 8) == 0 ? LARGEST_BLOCK - SMALLEST_BLOCK + 1 : 100);
}

// Returns how many blocks were misaligned or overwritten.
static size_t delete_user(struct user *user) {
	for (size_t slot = 0; slot < user->slots; slot++) {
		drop(user, slot);
	}
	small_heap_close(&user->heap);
	size_t damaged = user->damaged;
	free(user);
	return damaged;
}

static size_t taken_bytes(void) {
	pages_flush_cache();
	return pages_totals().taken;
}

// Fills the first slots, and keeps a tenth of the blocks.
static void spike(struct user *user, size_t slots) {
	for (size_t slot = 0; slot < slots; slot++) {
		put(user, slot, any_size(user));
	}
	for (size_t slot = 0; slot < slots; slot++) {
		if (below(user, 10) != 0) {
			drop(user, slot);
		}
	}
	small_heap_trim(&user->heap);
}

// Must come first: the pool has no used pages yet, so it can only grow.
static void other_heaps_fill_the_gaps_between_survivors(void **unused) {
	(void)unused;
	enum { USERS = 60, SLOTS = 4000 };
	struct user *users[USERS];
	size_t bytes = 0;
	for (size_t i = 0; i < USERS; i++) {
		users[i] = new_user((uint32_t)i, SLOTS);
		spike(users[i], SLOTS);
		bytes += users[i]->bytes;
	}
	assert_in_range(taken_bytes(), bytes, bytes * 5 / 2); // each heap alone would keep ten times its bytes
	assert_in_range(taken_bytes() - small_heaps_free_bytes(), bytes, bytes * 6 / 5);
	for (size_t i = 0; i < USERS; i++) {
		assert_int_equal(delete_user(users[i * 7 % USERS]), 0);
	}
	assert_int_equal(small_heaps_free_bytes(), 0);
	assert_int_equal(taken_bytes(), 0);
}

static void blocks_that_are_made_together_lie_together(void **unused) {
	(void)unused;
	struct small_heap heap;
	small_heap_init(&heap);
	char *first = small_allocate(&heap, 56), *second = small_allocate(&heap, 27), *third = small_allocate(&heap, 16);
	assert_ptr_equal(second, first + 56);
	assert_ptr_equal(third, second + 32);
	small_free(&heap, second, 27);
	small_free(&heap, first, 56);
	small_free(&heap, third, 16);
	small_heap_trim(&heap);
	assert_int_equal(taken_bytes(), 0);
	small_heap_close(&heap);
}

// Each phase prefers another size, so the holes of the last phase never fit exactly.
static void a_long_life_does_not_fragment_a_heap(void **unused) {
	(void)unused;
	enum { SLOTS = 20000 };
	struct user *user = new_user(7, SLOTS);
	size_t most_bytes = 0;
	for (size_t phase = 0; phase < 40; phase++) {
		size_t favorite = SMALLEST_BLOCK + phase * 37 % 200;
		for (size_t step = 1; step <= SLOTS; step++) {
			put(user, below(user, SLOTS), below(user, 2) == 0 ? favorite : any_size(user));
			most_bytes = user->bytes > most_bytes ? user->bytes : most_bytes;
			if (step % (SLOTS / 4) == 0) {
				small_heap_trim(&user->heap);
			}
		}
		assert_in_range(taken_bytes(), user->bytes, most_bytes * 3 / 2);
	}
	assert_int_equal(delete_user(user), 0);
	assert_int_equal(taken_bytes(), 0);
}

// As under an LRU policy: each new heap replaces the oldest, whose pages leave the pool never empty.
static void heaps_that_come_and_go_do_not_grow_the_process(void **unused) {
	(void)unused;
	enum { USERS = 1000, TURNOVERS = 6, BLOCKS = 200 };
	struct user *users[USERS] = {0};
	size_t first_bytes = 0;
	for (uint32_t turnover = 0; turnover < TURNOVERS; turnover++) {
		for (uint32_t i = 0; i < USERS; i++) {
			assert_true(users[i] == NULL || delete_user(users[i]) == 0);
			users[i] = new_user(turnover * USERS + i, BLOCKS);
			for (size_t step = 0; step < BLOCKS + BLOCKS / 2; step++) {
				put(users[i], step < BLOCKS ? step : below(users[i], BLOCKS), any_size(users[i]));
			}
			small_heap_shrink(&users[i]->heap);
		}
		first_bytes = turnover == 0 ? taken_bytes() : first_bytes;
		assert_in_range(taken_bytes(), 1, first_bytes * 9 / 8);
	}
	for (size_t i = 0; i < USERS; i++) {
		assert_int_equal(delete_user(users[i]), 0);
	}
	assert_int_equal(taken_bytes(), 0);
}

static void *spike_and_end_many_heaps(void *damaged) {
	enum { USERS = 4, SLOTS = 2000 };
	struct user *users[USERS] = {0};
	for (size_t round = 0; round < 200 + USERS; round++) {
		struct user **user = &users[round % USERS];
		if (*user != NULL && (round >= 200 || below(*user, 3) == 0)) {
			*(size_t *)damaged += delete_user(*user);
			*user = NULL;
		}
		if (round < 200) {
			*user = *user != NULL ? *user : new_user((uint32_t)round, SLOTS);
			spike(*user, 1 + below(*user, SLOTS));
		}
	}
	return NULL;
}

static void pages_and_strays_move_between_threads(void **unused) {
	(void)unused;
	enum { THREADS = 4 };
	pthread_t threads[THREADS];
	size_t damaged[THREADS] = {0};
	for (size_t i = 0; i < THREADS; i++) {
		assert_int_equal(pthread_create(&threads[i], NULL, spike_and_end_many_heaps, &damaged[i]), 0);
	}
	for (size_t i = 0; i < THREADS; i++) {
		pthread_join(threads[i], NULL);
		assert_int_equal(damaged[i], 0);
	}
	assert_int_equal(taken_bytes(), 0);
}

int main(void) {
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(other_heaps_fill_the_gaps_between_survivors),
		cmocka_unit_test(blocks_that_are_made_together_lie_together),
		cmocka_unit_test(a_long_life_does_not_fragment_a_heap),
		cmocka_unit_test(heaps_that_come_and_go_do_not_grow_the_process),
		cmocka_unit_test(pages_and_strays_move_between_threads),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
