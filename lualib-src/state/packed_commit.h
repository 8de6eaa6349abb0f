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

// Writing. False means a lack of memory, or a slice of 4 GB.

static inline bool slice_append(struct buffer *bytes, struct slice slice) {
	const uint32_t size = htole32(slice.data != NULL ? (uint32_t)slice.size : SLICE_ABSENT);
	return slice.size < SLICE_ABSENT && buffer_append(bytes, &size, sizeof size) &&
	       (slice.data == NULL || buffer_append(bytes, slice.data, slice.size));
}

static inline bool field_append(struct buffer *bytes, struct field field) {
	return slice_append(bytes, field.key) && slice_append(bytes, field.value);
}

static inline size_t packed_commit_size(const struct packed_commit *commit) {
	return sizeof commit->head + 2 * sizeof(uint32_t) + commit->manager.size + commit->id.size +
	       reader_left(&commit->fields);
}

static inline bool packed_commit_append(struct buffer *bytes, const struct packed_commit *commit) {
	return buffer_reserve(bytes, packed_commit_size(commit)) &&
	       buffer_append(bytes, &commit->head, sizeof commit->head) && slice_append(bytes, commit->manager) &&
	       slice_append(bytes, commit->id) && buffer_append(bytes, commit->fields.next, reader_left(&commit->fields));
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
