// The index of the code cache: one hash table of records, under one lock.
//
// Records are never removed. Clearing the cache marks them all as outdated and starts a new epoch. Invariant: a current
// record holds a value that was read from the file system since the last clearing, or put there by a hot fix.
#include "vm/cache.h"

#include "base/hash.h"
#include "base/running.h"
#include "vm/segment.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// Every record has a weak reference to its chunk. A current record also has a strong one. An outdated record lets us
// reuse a chunk that some state still runs, if its file has not changed.
struct record {
	struct cache_key key;
	struct cache_value value;
	bool is_current;
	struct record *next; // in its bucket
	struct record *older;
	char text[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct record *buckets[1024];
static struct record *newest;   // the same records, as a list
static _Atomic uint64_t clears; // written under the lock

static const char mode_key;

enum cache_mode cache_mode(lua_State *L) {
	bool chosen = lua_rawgetp(L, LUA_REGISTRYINDEX, &mode_key) == LUA_TNUMBER;
	enum cache_mode mode = chosen ? (enum cache_mode)lua_tointeger(L, -1) : CACHE_ON;
	lua_pop(L, 1);
	return mode;
}

void cache_set_mode(lua_State *L, enum cache_mode mode) {
	lua_pushinteger(L, mode);
	lua_rawsetp(L, LUA_REGISTRYINDEX, &mode_key);
}

uint64_t cache_epoch(void) {
	return atomic_load(&clears);
}

static struct record **bucket_of(const struct cache_key *key) {
	return &buckets[hash_text(key->name) % (sizeof buckets / sizeof *buckets)];
}

static bool are_equal(const struct cache_key *a, const struct cache_key *b) {
	return a->kind == b->kind && strcmp(a->name, b->name) == 0 && strcmp(a->path, b->path) == 0;
}

static struct record *find(const struct cache_key *key) {
	ASSERT(pthread_mutex_trylock(&lock) != 0); // the caller holds the lock
	struct record *record = *bucket_of(key);
	while (record != NULL && !are_equal(&record->key, key)) {
		record = record->next;
	}
	return record;
}

static struct record *add(const struct cache_key *key) {
	size_t name_size = strlen(key->name) + 1, path_size = strlen(key->path) + 1;
	struct record *record = calloc(1, sizeof *record + name_size + path_size);
	if (record == NULL) {
		return NULL;
	}
	record->key.kind = key->kind;
	record->key.name = memcpy(record->text, key->name, name_size);
	record->key.path = memcpy(record->text + name_size, key->path, path_size);
	record->next = *bucket_of(key);
	*bucket_of(key) = record;
	record->older = newest;
	newest = record;
	return record;
}

bool cache_get(struct cache_key key, struct cache_value *value) {
	pthread_mutex_lock(&lock);
	const struct record *record = find(&key);
	bool is_current = record != NULL && record->is_current;
	*value = is_current ? record->value : (struct cache_value){0};
	if (value->chunk != NULL) {
		skynet_segment_retain(value->chunk);
	}
	pthread_mutex_unlock(&lock);
	return is_current;
}

bool cache_get_earlier(struct cache_key key, struct skynet_segment **chunk) {
	pthread_mutex_lock(&lock);
	const struct record *record = find(&key);
	bool is_kept = record != NULL && record->value.chunk != NULL && segment_try_retain(record->value.chunk);
	*chunk = is_kept ? record->value.chunk : NULL;
	pthread_mutex_unlock(&lock);
	return record != NULL;
}

static void set_value(struct record *record, struct cache_value value) {
	ASSERT(value.chunk == NULL || value.chunk->is_code);
	if (value.chunk != NULL) {
		skynet_segment_retain(value.chunk);
		segment_retain_weakly(value.chunk);
		atomic_store_explicit(&value.chunk->is_retired, false, memory_order_relaxed);
	}
	if (record->value.chunk != NULL) {
		skynet_segment_release(record->is_current ? record->value.chunk : NULL);
		segment_release_weakly(record->value.chunk);
	}
	record->value = value;
	record->is_current = true;
}

void cache_put(struct cache_key key, struct cache_value value, uint64_t epoch) {
	// A record outlives the service that happened to need it first, and must not look like that service's leak.
	uint32_t service = running_handle;
	running_handle = 0;
	pthread_mutex_lock(&lock);
	struct record *record = find(&key);
	if (record == NULL) {
		record = add(&key);
	}
	if (record != NULL && epoch == cache_epoch()) {
		set_value(record, value);
	}
	pthread_mutex_unlock(&lock);
	running_handle = service;
}

static void outdate(struct record *record) {
	if (record->is_current && record->value.chunk != NULL) {
		skynet_segment_retire(record->value.chunk);
		skynet_segment_release(record->value.chunk);
	}
	record->is_current = false;
}

void cache_clear(void) {
	pthread_mutex_lock(&lock);
	atomic_fetch_add(&clears, 1);
	for (struct record *record = newest; record != NULL; record = record->older) {
		outdate(record);
	}
	pthread_mutex_unlock(&lock);
}

void cache_forget(struct skynet_segment *chunk) {
	pthread_mutex_lock(&lock);
	atomic_fetch_add(&clears, 1);
	for (struct record *record = newest; record != NULL; record = record->older) {
		if (record->value.chunk == chunk) {
			outdate(record);
		}
	}
	skynet_segment_retire(chunk);
	pthread_mutex_unlock(&lock);
}

void cache_each_module(void (*visit)(const struct cache_key *key, const char *filename, void *context), void *context) {
	pthread_mutex_lock(&lock);
	for (const struct record *record = newest; record != NULL; record = record->older) {
		if (record->key.kind == CACHED_MODULE && record->value.filename != NULL) {
			visit(&record->key, record->value.filename, context);
		}
	}
	pthread_mutex_unlock(&lock);
}
