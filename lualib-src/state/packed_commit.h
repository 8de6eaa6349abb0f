// A packed commit: the bytes in which an agent's version and changed fields travel to the store's service, and on to
// SQLite's thread. They never leave the process. store/types.d.lua describes a commit as a table.
//
// The head comes first. Then come slices, each a 32-bit size and that many bytes: the manager's name, the id, and the
// key and the value of each field. The value of a deleted field has the size SLICE_ABSENT, and no bytes.
#ifndef STATE_PACKED_COMMIT_H
#define STATE_PACKED_COMMIT_H

#include "base/buffer.h"
#include "base/reader.h"

#define SLICE_ABSENT UINT32_MAX

struct slice {
	const char *data; // NULL if it is absent
	size_t size;
};

struct agent_version {
	int64_t number, writer;
};

struct commit_head {
	struct agent_version expected, version;
	int64_t schema, clock;
};

struct field {
	struct slice key, value;
};

struct packed_commit {
	struct commit_head head;
	struct slice manager, id;
	struct reader fields;
};

// Writing. A function that puts something needs room for its size, and returns where that ends. A slice must be shorter
// than SLICE_ABSENT.

static inline size_t slice_size(struct slice slice) {
	return sizeof(uint32_t) + (slice.data != NULL ? slice.size : 0);
}

static inline char *slice_put(char *to, struct slice slice) {
	const uint32_t size = htole32(slice.data != NULL ? (uint32_t)slice.size : SLICE_ABSENT);
	memcpy(to, &size, sizeof size);
	if (slice.data != NULL) {
		memcpy(to + sizeof size, slice.data, slice.size);
	}
	return to + slice_size(slice);
}

static inline size_t field_size(struct field field) {
	return slice_size(field.key) + slice_size(field.value);
}

static inline char *field_put(char *to, struct field field) {
	return slice_put(slice_put(to, field.key), field.value);
}

static inline size_t packed_commit_size(const struct packed_commit *commit) {
	return sizeof commit->head + slice_size(commit->manager) + slice_size(commit->id) + reader_left(&commit->fields);
}

static inline char *packed_commit_put(char *to, const struct packed_commit *commit) {
	memcpy(to, &commit->head, sizeof commit->head);
	to = slice_put(slice_put(to + sizeof commit->head, commit->manager), commit->id);
	memcpy(to, commit->fields.next, reader_left(&commit->fields));
	return to + reader_left(&commit->fields);
}

// Reading. False means the end of the bytes, or bytes that are not in this format.

static inline struct reader reader_of(const struct buffer *bytes) {
	return reader_over(bytes->data != NULL ? bytes->data : "", bytes->size);
}

static inline bool slice_read(struct reader *reader, struct slice *slice) {
	uint64_t size = 0;
	*slice = (struct slice){0};
	if (!reader_little(reader, sizeof(uint32_t), &size)) {
		return false;
	}
	if (size != SLICE_ABSENT) {
		*slice = (struct slice){(const char *)reader_take(reader, size), size};
	}
	return size == SLICE_ABSENT || slice->data != NULL;
}

static inline bool field_read(struct reader *fields, struct field *field) {
	return slice_read(fields, &field->key) && field->key.data != NULL && slice_read(fields, &field->value);
}

static inline bool packed_commit_read(struct slice bytes, struct packed_commit *commit) {
	commit->fields = reader_over(bytes.data, bytes.size);
	const uint8_t *head = reader_take(&commit->fields, sizeof commit->head);
	if (head == NULL) {
		return false;
	}
	memcpy(&commit->head, head, sizeof commit->head);
	return slice_read(&commit->fields, &commit->manager) && commit->manager.data != NULL &&
	       slice_read(&commit->fields, &commit->id) && commit->id.data != NULL;
}

#endif
