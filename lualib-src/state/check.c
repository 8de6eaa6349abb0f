#include "check.h"

#include "base/assert.h"
#include "path.h"
#include "tree.h"

enum { KEY_BYTES_MAX = 255, FIELD_BYTES_MAX = 15000000 };

// The walk over one field.
struct walk {
	lua_State *L;
	struct check *check;
	int field;
	uint32_t label;
	size_t least_bytes; // of the packed value. It ends the walk of a shared table that has very many paths
};

// The cause is on top of the stack. The message has no position, because the key path says more.
static void refuse(lua_State *L, int root, int table, int key) {
	const char *cause = lua_tostring(L, -1);
	lua_pushfstring(L, "cannot store %s: %s", path_push(L, root, table, key), cause);
	lua_error(L);
}

static void refuse_size(lua_State *L, int root, int key) {
	lua_pushfstring(L, "it packs to more than %d bytes", FIELD_BYTES_MAX);
	refuse(L, root, root, key);
}

static void add_bytes(struct walk *walk, size_t bytes) {
	walk->least_bytes += bytes;
	if (walk->least_bytes > FIELD_BYTES_MAX) {
		refuse_size(walk->L, walk->check->root, walk->field);
	}
}

const char *check_metatable(lua_State *L, int index) {
	// With the first, the table would not be stored as it is. With the second, the collector would change it.
	static const char *const refused[] = {"__pairs", "__mode"};
	for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
		lua_pushstring(L, refused[i]);
		const bool is_present = lua_rawget(L, index) != LUA_TNIL;
		lua_pop(L, 1);
		if (is_present) {
			return refused[i];
		}
	}
	return NULL;
}

// Whether the table with this label is also at a path that this commit has checked, or will not check.
static bool is_elsewhere(const struct walk *walk, uint32_t label) {
	if (label == LABEL_ROOT || label & LABEL_SEEN) {
		return true;
	}
	if (label < LABEL_FIRST_FIELD || label == walk->label) {
		return false;
	}
	const int field = push_marker(walk->L, FIELD);
	journal_push_field_key(walk->L, label);
	const bool is_unchanged = log_find(walk->L, walk->check->log, field, field + 1) < 0;
	lua_pop(walk->L, 2);
	return is_unchanged;
}

static void mark(struct walk *walk, int index, int holder, int key) {
	lua_State *L = walk->L;
	const struct visit visit = {lua_topointer(L, index), label_at(L, index)};
	if (visit.old_label == SKYNET_LABEL_SEALED) {
		walk->check->has_met_shared = true;
		return;
	}
	if (is_elsewhere(walk, visit.old_label)) {
		const int root = walk->check->root;
		const char *other = path_push_other(L, root, index, holder, key);
		lua_pushfstring(L, "the same table is also at %s, and a table can be at only one path", other);
		refuse(L, root, holder, key);
	}
	if (!buffer_append(&walk->check->visits, &visit, sizeof visit)) {
		luaL_error(L, "not enough memory to check the state");
	}
	skynet_guard_set_label(visit.table, walk->label | LABEL_SEEN);
}

static void check_value(struct walk *walk, int index, int holder, int key, int depth);

static void check_table(struct walk *walk, int index, int holder, int key, int depth) {
	lua_State *L = walk->L;
	tree_descend(L);
	if (lua_getmetatable(L, index)) {
		const char *name = check_metatable(L, lua_gettop(L));
		if (name != NULL) {
			lua_pushfstring(L, "its metatable has %s", name);
			refuse(L, walk->check->root, holder, key);
		}
		lua_pop(L, 1);
	}
	if (walk->check->log.journal != NULL) {
		mark(walk, index, holder, key);
	}
	if (depth > TREE_DEPTH_MAX) {
		lua_pushfstring(L, "tables are nested more than %d deep, or form a cycle", TREE_DEPTH_MAX);
		refuse(L, walk->check->root, holder, key);
	}
	add_bytes(walk, 1 + lua_rawlen(L, index)); // each item takes a byte, and so does each hole
	FOR_EACH(L, index, inner_key, value) {
		check_value(walk, inner_key, index, inner_key, depth);
		check_value(walk, value, index, inner_key, depth);
	}
}

// `index` is `key` itself, or the value of holder[key]. The holder is nested `depth` deep.
static inline void check_value(struct walk *walk, int index, int holder, int key, int depth) {
	lua_State *L = walk->L;
	const int type = lua_type(L, index);
	if (type == LUA_TSTRING) {
		add_bytes(walk, lua_rawlen(L, index));
	} else if (type == LUA_TTABLE) {
		check_table(walk, index, holder, key, depth + 1);
	} else if (type != LUA_TNUMBER && type != LUA_TBOOLEAN && type != LUA_TNIL) {
		const char *name = type == LUA_TLIGHTUSERDATA ? "light userdata" : lua_typename(L, type);
		lua_pushfstring(L, "%s is a %s", index == key ? "its key" : "it", name);
		refuse(L, walk->check->root, holder, key);
	}
}

void check_field(lua_State *L, struct check *check, int key) {
	struct walk walk = {.L = L, .check = check, .field = key};
	if (lua_istable(L, key)) {
		lua_pushliteral(L, "a top-level key must be a string, a number or a boolean");
		refuse(L, check->root, check->root, key);
	}
	check_value(&(struct walk){.L = L, .check = check, .field = key}, key, check->root, key, 0);
	if (push_entry(L, check->root, key) == LUA_TTABLE && check->log.journal != NULL) {
		walk.label = journal_field_label(L, key);
	}
	check_value(&walk, lua_gettop(L), check->root, key, 0);
	lua_pop(L, 1);
}

void check_finish(struct check *check, bool keeps_labels) {
	const struct visit *visits = (const struct visit *)check->visits.data;
	for (size_t i = 0; i < check->visits.size / sizeof *visits; i++) {
		const uint32_t new_label = skynet_guard_label(visits[i].table) & ~(uint32_t)LABEL_SEEN;
		skynet_guard_set_label(visits[i].table, keeps_labels ? new_label : visits[i].old_label);
	}
	buffer_free(&check->visits);
}

void check_pack_key(lua_State *L, int root, int key, struct packed *out) {
	lua_pushvalue(L, key);
	pack_values(L, lua_gettop(L), out);
	lua_pop(L, 1);
	if (out->size > KEY_BYTES_MAX) {
		packed_release(out);
		lua_pushfstring(L, "a top-level key must pack to at most %d bytes", KEY_BYTES_MAX);
		refuse(L, root, root, key);
	}
	ASSERT(out->data == out->small);
}

void check_pack_value(lua_State *L, int root, int key, struct packed *out) {
	push_entry(L, root, key);
	pack_values(L, lua_gettop(L), out);
	lua_pop(L, 1);
	if (out->size > FIELD_BYTES_MAX) {
		packed_release(out);
		refuse_size(L, root, key);
	}
}
