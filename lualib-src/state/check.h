// Decides whether a field can be stored. Each refusal names a key path.
#ifndef STATE_CHECK_H
#define STATE_CHECK_H

#include "base/buffer.h"
#include "log.h"
#include "pack/pack.h"

// A table that a commit's check has marked.
struct visit {
	const void *table;
	uint32_t old_label;
};

struct check {
	int root;       // the table whose fields are checked
	struct log log; // only for a commit: it names the changed fields. Then the check also looks for tables at two paths
	bool has_met_shared;
	struct buffer visits; // of struct visit
};

// Checks root[key]. For a commit it also gives the field's tables its label, with LABEL_SEEN. Then, even after an
// error, the caller must call `check_finish`.
void check_field(lua_State *L, struct check *check, int key);

// Keeps the new labels, or puts the old ones back. Never raises.
void check_finish(struct check *check, bool keeps_labels);

// The metamethod that a table of the state must not have, if the metatable at `index` has one. Otherwise NULL.
const char *check_metatable(lua_State *L, int index);

// These pack the key and the value of a field that has been checked. They refuse what is too long. A key is always in
// `out->small`.
void check_pack_key(lua_State *L, int root, int key, struct packed *out);
void check_pack_value(lua_State *L, int root, int key, struct packed *out);

static inline void packed_release(struct packed *packed) {
	if (packed->data != packed->small) {
		free(packed->data);
	}
}

#endif
