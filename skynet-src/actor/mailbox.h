// A service's messages, in two arrays. Senders append to the inbox, under the service's lock. When the batch is empty
// the reader swaps the two arrays, and then reads the batch without that lock. For an idle service, the sender swaps
// them.
#ifndef ACTOR_MAILBOX_H
#define ACTOR_MAILBOX_H

#include "actor/message.h"
#include "base/assert.h"

#include <stdatomic.h>
#include <stddef.h>

// For both: all zeros is empty. The counts are atomic so that the other side may estimate the backlog.
struct inbox {
	struct message *items;
	uint32_t capacity;
	_Atomic uint32_t count;
};

struct batch {
	struct message *items;
	uint32_t capacity;
	_Atomic uint32_t left;
	struct message *next;
};

void inbox_grow(struct inbox *inbox);

static inline uint32_t inbox_count(const struct inbox *inbox) {
	return atomic_load_explicit(&inbox->count, memory_order_relaxed);
}

static inline uint32_t batch_left(const struct batch *batch) {
	return atomic_load_explicit(&batch->left, memory_order_relaxed);
}

static inline void inbox_push(struct inbox *inbox, const struct message *message) {
	uint32_t count = inbox_count(inbox);
	if (count == inbox->capacity) {
		inbox_grow(inbox);
	}
	inbox->items[count] = *message;
	atomic_store_explicit(&inbox->count, count + 1, memory_order_relaxed);
}

static inline void batch_refill(struct batch *batch, struct inbox *inbox) {
	ASSERT(batch_left(batch) == 0);
	struct message *empty = batch->items;
	uint32_t empty_capacity = batch->capacity;
	batch->items = batch->next = inbox->items;
	batch->capacity = inbox->capacity;
	atomic_store_explicit(&batch->left, inbox_count(inbox), memory_order_relaxed);
	inbox->items = empty;
	inbox->capacity = empty_capacity;
	atomic_store_explicit(&inbox->count, 0, memory_order_relaxed);
}

// The message stays in place until the next refill or trim.
static inline struct message *batch_pop(struct batch *batch) {
	ASSERT(batch_left(batch) > 0);
	atomic_store_explicit(&batch->left, batch_left(batch) - 1, memory_order_relaxed);
	return batch->next++;
}

// Frees an empty batch's array if it holds more than `capacity` messages.
void batch_trim(struct batch *batch, uint32_t capacity);

#endif
