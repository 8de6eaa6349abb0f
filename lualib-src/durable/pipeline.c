#include "durable/pipeline.h"

#include "base/assert.h"

#include <lauxlib.h>

// Fields are merged when their bytes have doubled, and grown by this much.
enum { LEAST_GROWTH = 4096 };

static void check_memory(lua_State *L, bool ok) {
	if (!ok) {
		luaL_error(L, "not enough memory");
	}
}

// Merging fields

struct place {
	struct slice key;
	size_t size; // of the whole field, which begins with the size of its key
};

static int compare_addresses(const void *a, const void *b) {
	const struct place *first = a, *second = b;
	return (first->key.data > second->key.data) - (first->key.data < second->key.data);
}

static int compare_keys(struct slice a, struct slice b) {
	return a.size != b.size ? (a.size > b.size) - (a.size < b.size) : memcmp(a.data, b.data, a.size);
}

static int compare_places(const void *a, const void *b) {
	const int order = compare_keys(((const struct place *)a)->key, ((const struct place *)b)->key);
	return order != 0 ? order : compare_addresses(a, b);
}

// Keeps only the newest value of each key.
static void merge_fields(lua_State *L, struct pipeline *pipeline) {
	struct place few_places[64];
	struct buffer list = buffer_over((char *)few_places, sizeof few_places);
	struct reader fields = reader_of(&pipeline->fields);
	struct field field;
	for (const uint8_t *start = fields.next; field_read(&fields, &field); start = fields.next) {
		if (!buffer_append(&list, &(struct place){field.key, (size_t)(fields.next - start)}, sizeof(struct place))) {
			buffer_free(&list);
			check_memory(L, false);
			return;
		}
	}
	struct place *places = (struct place *)list.data;
	const size_t count = list.size / sizeof *places;
	qsort(places, count, sizeof *places, compare_places);
	size_t kept = 0, size = 0;
	for (size_t i = 0; i < count; i++) {
		if (i + 1 == count || compare_keys(places[i].key, places[i + 1].key) != 0) {
			places[kept++] = places[i];
		}
	}
	qsort(places, kept, sizeof *places, compare_addresses);
	for (size_t i = 0; i < kept; i++) {
		memmove(pipeline->fields.data + size, places[i].key.data - sizeof(uint32_t), places[i].size);
		size += places[i].size;
	}
	pipeline->fields.size = pipeline->merged_size = size;
	buffer_free(&list);
}

// Batches

static struct agent_version next_version(const struct pipeline *pipeline) {
	return (struct agent_version){(int64_t)((uint64_t)pipeline->version.number + 1), pipeline->writer};
}

// `next` becomes the sent batch, with these fields.
static void send_next(lua_State *L, struct pipeline *pipeline, struct reader fields) {
	ASSERT(!batch_exists(&pipeline->sent) && batch_exists(&pipeline->next));
	struct packed_commit commit = {
		.head = {pipeline->version, next_version(pipeline), pipeline->schema, pipeline->clock},
		.fields = fields,
	};
	const bool has_items = pipeline->has_items;
	pipeline->sent = pipeline->next;
	pipeline->next = (struct batch){0};
	pipeline->has_items = false;
	pipeline->host->send(L, pipeline, &commit, has_items);
}

static void add_counts(struct transaction_counts *sum, struct transaction_counts more) {
	sum->transactions += more.transactions;
	sum->sends += more.sends;
	sum->undos += more.undos;
}

static void add(lua_State *L, struct pipeline *pipeline, const struct change *change) {
	const size_t size = reader_left(&change->fields);
	if (!batch_exists(&pipeline->next)) {
		pipeline->next.since = pipeline->host->now(L, pipeline);
		pipeline->merged_size = size;
	}
	add_counts(&pipeline->next.counts, (struct transaction_counts){1, change->is_send, size > 0});
	pipeline->has_items |= change->has_items;
	if (!batch_exists(&pipeline->sent)) {
		send_next(L, pipeline, change->fields);
		return;
	}
	check_memory(L, buffer_append(&pipeline->fields, change->fields.next, size));
	if (pipeline->fields.size > 2 * pipeline->merged_size + LEAST_GROWTH) {
		merge_fields(L, pipeline);
	}
}

static void undo_transactions(lua_State *L, struct pipeline *pipeline, struct transaction_counts counts) {
	if (pipeline->must_fail) {
		add_counts(&pipeline->to_undo, counts);
	} else if (counts.transactions > 0) {
		for (int i = 0; i < counts.undos; i++) {
			pipeline->host->undo(L, pipeline);
		}
		pipeline->host->lost(L, pipeline, counts);
	}
}

// The host may run a finalizer that gives a reply, so the list may grow meanwhile.
static void answer(lua_State *L, struct pipeline *pipeline, struct batch *batch, enum store_problem problem) {
	for (size_t offset = 0; offset < batch->waiters.size;) {
		struct waiter waiter;
		memcpy(&waiter, batch->waiters.data + offset, sizeof waiter);
		offset += sizeof waiter;
		pipeline->host->answer(L, pipeline, &waiter, batch->waiters.data + offset, problem);
		offset += waiter.reply_size;
	}
	buffer_free(&batch->waiters);
}

static void fail(lua_State *L, struct pipeline *pipeline, enum store_problem problem) {
	pipeline->problem = problem;
	pipeline->is_reading = pipeline->has_items = false;
	pipeline->must_fail |= pipeline->is_running;
	buffer_free(&pipeline->fields);
	answer(L, pipeline, &pipeline->sent, problem);
	answer(L, pipeline, &pipeline->next, problem);
	const struct transaction_counts unsent = pipeline->next.counts;
	pipeline->next = (struct batch){0};
	undo_transactions(L, pipeline, unsent);
}

enum store_problem pipeline_finish(lua_State *L, struct pipeline *pipeline, const struct change *change) {
	const enum store_problem problem = pipeline->problem;
	const bool has_fields = reader_left(&change->fields) > 0;
	pipeline->is_running = false;
	if (pipeline->must_fail) {
		const struct transaction_counts to_undo = pipeline->to_undo;
		pipeline->must_fail = false;
		pipeline->to_undo = (struct transaction_counts){0};
		if (has_fields) {
			pipeline->host->undo(L, pipeline);
		}
		undo_transactions(L, pipeline, to_undo);
		pipeline->problem = batch_exists(&pipeline->sent) || problem == PROBLEM_STALE ? problem : PROBLEM_NONE;
	} else if (has_fields || change->has_items || pipeline->confirms_reads) {
		add(L, pipeline, change);
	}
	return problem;
}

void pipeline_hold(lua_State *L, struct pipeline *pipeline, const struct waiter *waiter, const char *reply) {
	struct batch *batch = batch_exists(&pipeline->next) ? &pipeline->next : &pipeline->sent;
	if (!batch_exists(batch) || pipeline->problem != PROBLEM_NONE) {
		pipeline->host->answer(L, pipeline, waiter, reply, pipeline->problem);
		return;
	}
	batch->has_references |= waiter->reference != 0;
	check_memory(L, buffer_reserve(&batch->waiters, sizeof *waiter + waiter->reply_size) &&
	                    buffer_append(&batch->waiters, waiter, sizeof *waiter) &&
	                    buffer_append(&batch->waiters, reply, waiter->reply_size));
}

void pipeline_expire(lua_State *L, struct pipeline *pipeline) {
	if (batch_exists(&pipeline->sent) && pipeline->problem == PROBLEM_NONE) {
		fail(L, pipeline, PROBLEM_STORE_FAILED);
		pipeline->host->cancel(L, pipeline);
	}
}

void pipeline_settle(lua_State *L, struct pipeline *pipeline, enum store_outcome outcome,
                     struct agent_version version) {
	ASSERT(batch_exists(&pipeline->sent));
	const struct transaction_counts counts = pipeline->sent.counts;
	if (outcome == COMMIT_STORED) {
		pipeline->version = next_version(pipeline);
		if (counts.undos > 0) {
			pipeline->host->forget(L, pipeline, counts.undos);
		}
		answer(L, pipeline, &pipeline->sent, PROBLEM_NONE);
	} else {
		pipeline->version = outcome == COMMIT_CANCELLED ? version : pipeline->version;
		fail(L, pipeline, outcome == COMMIT_STALE ? PROBLEM_STALE : PROBLEM_STORE_FAILED);
		undo_transactions(L, pipeline, counts);
	}
	if (!pipeline->must_fail && outcome != COMMIT_STALE) {
		pipeline->problem = PROBLEM_NONE;
	}
	pipeline->sent = (struct batch){0};
	if (batch_exists(&pipeline->next)) {
		if (pipeline->fields.size > pipeline->merged_size) {
			merge_fields(L, pipeline);
		}
		send_next(L, pipeline, reader_of(&pipeline->fields));
		buffer_free(&pipeline->fields);
	}
}

void pipeline_close(struct pipeline *pipeline) {
	pipeline->problem = PROBLEM_STALE;
	buffer_free(&pipeline->sent.waiters);
	buffer_free(&pipeline->next.waiters);
	buffer_free(&pipeline->fields);
}
