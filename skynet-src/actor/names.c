// The table of names: a chained hash table under one lock.
//
// A local name is also on its service's list, and is removed when that service ends. A global name is never removed.
// Until a global name has a handle it holds the messages that were sent to it, and then delivers them in order.
#include "actor/names.h"

#include "actor/deliver.h"
#include "actor/discard.h"
#include "actor/remote.h"
#include "base/alloc.h"
#include "base/assert.h"
#include "base/hash.h"
#include "skynet_handle.h"

enum { FIRST_BUCKETS = 64, MOST_HELD = 1 << 20, CACHED_NAMES = 8 };

struct name {
	struct name *next_in_bucket, *next_of_service;
	uint32_t hash;
	uint32_t handle; // 0 while a global name is awaited
	bool is_global;
	bool was_queried; // ".cslave" has been told that messages wait for it
	struct inbox held;
	char text[];
};

// Everything here, and every name, is under the lock.
static struct {
	struct spinlock lock;
	struct name **buckets;
	uint32_t bucket_count, name_count, held_count;
} names;

// How often local names have been removed. It is raised under the lock, and the relaxed load in
// skynet_handle_findname needs no more: whoever has learnt of a removal has synchronized with it.
static _Alignas(64) _Atomic uint64_t removals;

// The local names that this thread has found lately, by the address of the text that was asked for. A name keeps its
// handle until it is removed, so an entry is good as long as `removals` is unchanged.
static _Thread_local struct cached_name {
	uint64_t removals;
	uint32_t handle; // 0 for an empty entry
	char text[52];
} cached_names[CACHED_NAMES];

static struct name **bucket_of(uint32_t hash) {
	return &names.buckets[hash & (names.bucket_count - 1)];
}

static struct name *find(const char *text, bool is_global) {
	ASSERT(spinlock_is_held(&names.lock));
	uint32_t hash = hash_text(text);
	struct name *name = names.name_count == 0 ? NULL : *bucket_of(hash);
	while (name != NULL && (name->hash != hash || name->is_global != is_global || strcmp(name->text, text) != 0)) {
		name = name->next_in_bucket;
	}
	return name;
}

static void insert(struct name *name) {
	name->next_in_bucket = *bucket_of(name->hash);
	*bucket_of(name->hash) = name;
}

static void grow(void) {
	struct name **old = names.buckets;
	uint32_t old_count = names.bucket_count;
	names.bucket_count = old_count == 0 ? FIRST_BUCKETS : old_count * 2;
	names.buckets = must_calloc(names.bucket_count, sizeof(struct name *));
	for (uint32_t i = 0; i < old_count; i++) {
		while (old[i] != NULL) {
			struct name *name = old[i];
			old[i] = name->next_in_bucket;
			insert(name);
		}
	}
	free(old);
}

static struct name *add(const char *text, bool is_global) {
	ASSERT(spinlock_is_held(&names.lock));
	if (names.name_count++ == names.bucket_count) {
		grow();
	}
	size_t size = strlen(text) + 1;
	struct name *name = must_calloc(1, sizeof *name + size);
	name->hash = hash_text(text);
	name->is_global = is_global;
	memcpy(name->text, text, size);
	insert(name);
	return name;
}

static uint32_t look_up(const char *text, bool is_global) {
	spinlock_lock(&names.lock);
	struct name *name = find(text, is_global);
	uint32_t handle = name != NULL ? name->handle : 0;
	spinlock_unlock(&names.lock);
	return handle;
}

uint32_t skynet_handle_findname(const char *name) {
	struct cached_name *cached = &cached_names[(uintptr_t)name / 16 % CACHED_NAMES];
	const uint64_t removed = atomic_load_explicit(&removals, memory_order_relaxed);
	if (cached->handle != 0 && cached->removals == removed && strcmp(cached->text, name) == 0) {
		return cached->handle;
	}
	const uint32_t handle = look_up(name, false);
	const size_t size = strlen(name) + 1;
	if (size <= sizeof cached->text) {
		*cached = (struct cached_name){.removals = removed, .handle = handle};
		memcpy(cached->text, name, size);
	}
	return handle;
}

uint32_t skynet_query_global(const char *name) {
	return look_up(name, true);
}

// Returns the service if it is alive, else NULL. Its end will now call names_release.
static struct skynet_context *mark_has_names(uint32_t handle) {
	ASSERT(spinlock_is_held(&names.lock));
	struct skynet_context *service = service_lock(handle);
	if (service == NULL) {
		return NULL;
	}
	bool alive = service->ending == 0;
	if (alive) {
		service->has_names = true;
	}
	spinlock_unlock(&service->lock);
	return alive ? service : NULL;
}

const char *skynet_handle_namehandle(uint32_t handle, const char *name) {
	struct name *added = NULL;
	spinlock_lock(&names.lock);
	struct skynet_context *service = mark_has_names(handle);
	if (find(name, false) == NULL && (service != NULL || skynet_isremote(NULL, handle, NULL))) {
		added = add(name, false);
		added->handle = handle;
		if (service != NULL) {
			added->next_of_service = service->names;
			service->names = added;
		}
	}
	spinlock_unlock(&names.lock);
	return added != NULL ? added->text : NULL;
}

void names_release(struct skynet_context *service) {
	ASSERT(service_has_ended(service));
	spinlock_lock(&names.lock);
	atomic_fetch_add_explicit(&removals, 1, memory_order_relaxed);
	while (service->names != NULL) {
		struct name *name = service->names;
		service->names = name->next_of_service;
		struct name **place = bucket_of(name->hash);
		while (*place != name) {
			place = &(*place)->next_in_bucket;
		}
		*place = name->next_in_bucket;
		names.name_count--;
		free(name);
	}
	spinlock_unlock(&names.lock);
}

// Under the lock, so that no later message to the name overtakes these.
static void deliver_held(struct name *name) {
	ASSERT(spinlock_is_held(&names.lock));
	struct batch held = {0};
	batch_refill(&held, &name->held);
	names.held_count -= batch_left(&held);
	while (batch_left(&held) > 0) {
		struct message *message = batch_pop(&held);
		if (!deliver(name->handle, message) && !remote_deliver(name->handle, message)) {
			discard_message(
				message, name->handle,
				&(struct cause){{.code = SKYNET_FAILURE_NO_SERVICE}, "the service with that global name has ended"});
		}
	}
	batch_trim(&held, 0);
}

bool skynet_name_global(const char *name, uint32_t handle, bool overrule) {
	spinlock_lock(&names.lock);
	struct name *entry = find(name, true);
	if (entry == NULL) {
		entry = add(name, true);
	}
	bool vacant = overrule || !service_alive(entry->handle);
	if (vacant) {
		entry->handle = handle;
		deliver_held(entry);
	}
	spinlock_unlock(&names.lock);
	return vacant;
}

// ".cslave" may know where to find the name: with the master, or by starting the service.
static void query_name(uint32_t resolver, const char *name) {
	size_t size = strlen(name) + sizeof "Q ";
	char *query = must_malloc(size);
	(void)snprintf(query, size, "Q %s", name);
	skynet_send(running_service, 0, resolver, PTYPE_TEXT | PTYPE_TAG_DONTCOPY, 0, query, size - 1);
}

int64_t names_route(const char *name, const struct message *message) {
	spinlock_lock(&names.lock);
	struct name *entry = find(name, true);
	bool first_to_wait = false;
	uint32_t resolver = 0;
	int64_t route = NAME_REFUSED;
	if (entry != NULL && entry->handle != 0) {
		route = entry->handle;
	} else if (names.held_count < MOST_HELD) {
		first_to_wait = entry == NULL;
		entry = first_to_wait ? add(name, true) : entry;
		inbox_push(&entry->held, message);
		const struct name *slave = entry->was_queried ? NULL : find("cslave", false);
		if (slave != NULL) {
			entry->was_queried = true;
			resolver = slave->handle;
		}
		names.held_count++;
		route = NAME_HELD;
	}
	spinlock_unlock(&names.lock);
	if (resolver != 0) {
		query_name(resolver, name);
	} else if (first_to_wait) {
		skynet_error(running_service, "Messages wait for the global name %s to be registered", name);
	} else if (route == NAME_REFUSED) {
		skynet_error(running_service, "Message to %s refused: %d already wait for global names", name, MOST_HELD);
	}
	return route;
}
