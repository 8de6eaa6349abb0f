// The table of sessions: a hash table with chaining, whose size is a power of two.
//
// It grows by 4 when it is full, and shrinks by 16 when it is less than 1/64 full. No id is in it twice, and a
// session's id is 0 exactly when the session is not in the table.
#include "core/sessions.h"

#include "base/alloc.h"
#include "base/assert.h"

enum { PREFETCH_AHEAD = 32 }; // buckets

void sessions_init(struct sessions *sessions) {
	*sessions = (struct sessions){.buckets = sessions->inline_buckets, .mask = SESSIONS_INLINE - 1};
}

static void insert(struct sessions *sessions, struct session *session) {
	struct session **bucket = &sessions->buckets[(uint32_t)session->id & sessions->mask];
	session->next = *bucket;
	*bucket = session;
	sessions->count++;
}

struct session *sessions_drain(struct sessions *sessions) {
	struct session *all = NULL;
	for (uint32_t i = 0; i <= sessions->mask; i++) {
		while (sessions->buckets[i] != NULL) {
			struct session *session = sessions->buckets[i];
			sessions->buckets[i] = session->next;
			session->next = all;
			all = session;
		}
	}
	if (sessions->buckets != sessions->inline_buckets) {
		free(sessions->buckets);
	}
	sessions_init(sessions);
	return all;
}

static void resize(struct sessions *sessions, uint32_t size) {
	struct sessions old = *sessions;
	struct session **buckets = old.buckets == sessions->inline_buckets ? old.inline_buckets : old.buckets;
	sessions_init(sessions);
	if (size > SESSIONS_INLINE) {
		sessions->buckets = must_calloc(size, sizeof(struct session *));
		sessions->mask = size - 1;
	}
	for (uint32_t i = 0; i <= old.mask; i++) {
		__builtin_prefetch(buckets[(i + PREFETCH_AHEAD) & old.mask]);
		for (struct session *session = buckets[i], *next = NULL; session != NULL; session = next) {
			next = session->next;
			insert(sessions, session);
		}
	}
	if (buckets != old.inline_buckets) {
		free(buckets);
	}
}

void sessions_add(struct sessions *sessions, struct session *session, int id) {
	ASSERT(id != 0 && sessions_find(sessions, id) == NULL);
	if (sessions->count > sessions->mask) {
		resize(sessions, (sessions->mask + 1) * 4);
	}
	session->id = id;
	insert(sessions, session);
}

void sessions_remove(struct sessions *sessions, struct session *session) {
	ASSERT(sessions_find(sessions, session->id) == session);
	struct session **place = &sessions->buckets[(uint32_t)session->id & sessions->mask];
	while (*place != session) {
		place = &(*place)->next;
	}
	*place = session->next;
	session->id = 0;
	if (--sessions->count < sessions->mask / 64) {
		resize(sessions, (sessions->mask + 1) / 16);
	}
}

struct session *sessions_next(const struct sessions *sessions, const struct session *previous) {
	if (previous != NULL && previous->next != NULL) {
		return previous->next;
	}
	for (uint32_t i = previous != NULL ? ((uint32_t)previous->id & sessions->mask) + 1 : 0; i <= sessions->mask; i++) {
		if (sessions->buckets[i] != NULL) {
			return sessions->buckets[i];
		}
	}
	return NULL;
}
