// A socket's unsent bytes, in two priorities. All zeros is empty. Not synchronised.
#ifndef NET_SEND_QUEUE_H
#define NET_SEND_QUEUE_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/uio.h>

enum send_priority { SEND_HIGH, SEND_LOW, SEND_PRIORITIES };

// Chunks end only where packets do, and a partly sent chunk is always the first of SEND_HIGH: so no packet is split.
struct send_lists {
	struct send_chunk *last[SEND_PRIORITIES]; // each list is a ring: the first chunk follows the last
	size_t size;
};

struct send_queue {
	struct send_lists *lists; // NULL while the queue is empty, as it is for most sockets
};

static inline size_t send_queue_size(const struct send_queue *queue) {
	return queue->lists != NULL ? queue->lists->size : 0;
}

// Queues a copy, in the same chunk as the packet before if that has room. False when memory is short.
bool send_queue_copy(struct send_queue *queue, enum send_priority priority, const void *bytes, size_t size);

// Queues a block from malloc, all but its first `sent` bytes, as a chunk of its own, and frees it in the end.
void send_queue_adopt(struct send_queue *queue, enum send_priority priority, void *block, size_t size, size_t sent);

// Describes the next chunks to send, up to `most`, and returns how many.
int send_queue_peek(const struct send_queue *queue, struct iovec *chunks, int most);

// Drops the first `size` of the bytes that send_queue_peek has just described.
void send_queue_consume(struct send_queue *queue, size_t size);

void send_queue_clear(struct send_queue *queue);

#endif
