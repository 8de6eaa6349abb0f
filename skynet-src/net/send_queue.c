// Each priority is a list of chunks. Small packets are copied together into one chunk, so the memory in use stays close
// to the number of bytes. A low-priority chunk moves to the empty high-priority list when its first byte is sent, so
// that no later packet can come between its bytes.
#include "net/send_queue.h"

#include "base/alloc.h"
#include "base/assert.h"

enum { SMALL_PACKETS_CHUNK_SIZE = 2048 };

struct send_chunk {
	struct send_chunk *next;
	char *bytes; // `own`, or an adopted block
	size_t sent, size, capacity;
	char own[];
};

static void append(struct send_chunk **last, struct send_chunk *chunk) {
	if (*last == NULL) {
		chunk->next = chunk;
	} else {
		chunk->next = (*last)->next;
		(*last)->next = chunk;
	}
	*last = chunk;
}

static struct send_chunk *shift(struct send_chunk **last) {
	struct send_chunk *first = (*last)->next;
	if (first == *last) {
		*last = NULL;
	} else {
		(*last)->next = first->next;
	}
	return first;
}

static void add_chunk(struct send_queue *queue, enum send_priority priority, struct send_chunk *chunk) {
	if (queue->lists == NULL) {
		queue->lists = must_calloc(1, sizeof *queue->lists);
	}
	append(&queue->lists->last[priority], chunk);
}

bool send_queue_copy(struct send_queue *queue, enum send_priority priority, const void *bytes, size_t size) {
	ASSERT(size > 0);
	struct send_chunk *chunk = queue->lists != NULL ? queue->lists->last[priority] : NULL;
	if (chunk == NULL || chunk->capacity - chunk->size < size) {
		size_t room = SMALL_PACKETS_CHUNK_SIZE - sizeof *chunk;
		size_t capacity = size < room / 4 ? room : size;
		chunk = malloc(sizeof *chunk + capacity);
		if (chunk == NULL) {
			return false;
		}
		*chunk = (struct send_chunk){.bytes = chunk->own, .capacity = capacity};
		add_chunk(queue, priority, chunk);
	}
	memcpy(chunk->bytes + chunk->size, bytes, size);
	chunk->size += size;
	queue->lists->size += size;
	return true;
}

void send_queue_adopt(struct send_queue *queue, enum send_priority priority, void *block, size_t size, size_t sent) {
	struct send_chunk *chunk = must_malloc(sizeof *chunk + 1); // the extra byte keeps `own` from being equal to `block`
	*chunk = (struct send_chunk){.bytes = block, .sent = sent, .size = size, .capacity = size};
	add_chunk(queue, priority, chunk);
	queue->lists->size += size - sent;
}

int send_queue_peek(const struct send_queue *queue, struct iovec *chunks, int most) {
	int count = 0;
	for (int priority = 0; queue->lists != NULL && priority < SEND_PRIORITIES; priority++) {
		struct send_chunk *last = queue->lists->last[priority], *chunk = last != NULL ? last->next : NULL;
		while (chunk != NULL && count < most) {
			chunks[count++] = (struct iovec){chunk->bytes + chunk->sent, chunk->size - chunk->sent};
			chunk = chunk != last ? chunk->next : NULL;
		}
	}
	return count;
}

static void drop_bytes(struct send_lists *lists, size_t size) {
	struct send_chunk **high = &lists->last[SEND_HIGH];
	lists->size -= size;
	while (size > 0) {
		if (*high == NULL) {
			append(high, shift(&lists->last[SEND_LOW]));
		}
		struct send_chunk *chunk = (*high)->next;
		size_t unsent = chunk->size - chunk->sent;
		if (size < unsent) {
			chunk->sent += size;
			return;
		}
		size -= unsent;
		shift(high);
		if (chunk->bytes != chunk->own) {
			free(chunk->bytes);
		}
		free(chunk);
	}
}

void send_queue_consume(struct send_queue *queue, size_t size) {
	ASSERT(size <= send_queue_size(queue));
	if (size == 0) {
		return;
	}
	drop_bytes(queue->lists, size);
	if (queue->lists->size == 0) {
		free(queue->lists);
		queue->lists = NULL;
	}
}

void send_queue_clear(struct send_queue *queue) {
	send_queue_consume(queue, send_queue_size(queue));
}
