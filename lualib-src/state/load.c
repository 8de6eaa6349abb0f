// A load takes out each default whose key is not stored, so that a migration sees only what was stored. The default is
// kept as a spare and put back later: the agent's file may already have its table in a local variable.
#include "load.h"

#include "changes.h"
#include "check.h"
#include "commit.h"
#include "pack/pack.h"
#include "path.h"
#include "tree.h"

static void push_key_set(lua_State *L, int table) {
	const int set = push_table(L);
	FOR_EACH(L, table, key, value) {
		lua_pushboolean(L, true);
		set_entry(L, set, key);
	}
}

void load_check_defaults(lua_State *L, int defaults) {
	const char *name = lua_getmetatable(L, defaults) ? check_metatable(L, lua_gettop(L)) : NULL;
	if (name != NULL) {
		luaL_error(L, "cannot store the state: its metatable has %s", name);
	}
	FOR_EACH(L, defaults, key, value) {
		check_field(L, &(struct check){.root = defaults}, key);
		struct packed packed;
		check_pack_key(L, defaults, key, &packed);
		check_pack_value(L, defaults, key, &packed);
		packed_release(&packed);
	}
}

void load_defaults(lua_State *L, int defaults) {
	load_check_defaults(L, defaults);
	skynet_guard_set_watcher(changes_watch);
	journal_push_new(L);
	const int journal = lua_gettop(L), root = journal + 1;
	tree_push_copy(L, defaults);
	lua_pushvalue(L, root);
	journal_set_at(L, journal, PART_ROOT);
	lua_newtable(L);
	journal_set_at(L, journal, PART_NUMBERS);
	lua_newtable(L);
	journal_set_at(L, journal, PART_KEYS);
	push_key_set(L, root);
	lua_pushvalue(L, -1);
	journal_set_at(L, journal, PART_DEFAULTED);
	journal_set_at(L, journal, PART_UNWRITTEN);
	if (journal_find(L) != NULL) {
		tree_label(L, journal_push(L, PART_ROOT), SKYNET_LABEL_NONE);
	}
	lua_pushvalue(L, journal);
	journal_install(L);
	set_label_at(L, root, LABEL_ROOT);
	FOR_EACH(L, root, key, value) {
		tree_label_field(L, root, key);
	}
	lua_settop(L, root);
}

// The log's first entry for a field, if that says that the field did not exist. Otherwise -1.
static int find_creation(lua_State *L, struct log log, int root, int key) {
	for (int entry = 0; entry < log.journal->log_end; entry++) {
		const int subject = log_push_entry(L, log, entry);
		const bool is_found = lua_rawequal(L, subject, root) && lua_rawequal(L, subject + 1, key);
		const bool was_nil = is_marker(L, subject + 2, WAS_NIL);
		lua_settop(L, subject - 1);
		if (is_found) {
			return was_nil ? entry : -1;
		}
	}
	return -1;
}

// A change that has created the field may yet be taken back. It then leaves the default, and not nil.
static void default_if_taken_back(lua_State *L, int root, int unwritten, int key, int value) {
	struct journal *journal = journal_find(L);
	if (journal->log_end == 0) {
		return;
	}
	const struct log log = log_push(L, journal);
	const int entry = find_creation(L, log, root, key);
	if (entry < 0) {
		return;
	}
	lua_pushboolean(L, true);
	set_entry(L, unwritten, key);
	tree_push_copy(L, value);
	if (entry >= journal->log_start &&
	    lua_istable(L, -1)) { // an undo labels what it puts back, but a rollback does not
		const int copy = lua_gettop(L);
		tree_label(L, copy, journal_field_label(L, key));
		lua_settop(L, copy);
	}
	log_set_item(L, log, entry, ITEM_OLD);
}

void load_more_defaults(lua_State *L, int defaults) {
	load_check_defaults(L, defaults);
	const int root = journal_push(L, PART_ROOT), defaulted = journal_push(L, PART_DEFAULTED);
	const int unwritten = journal_push(L, PART_UNWRITTEN);
	if (lua_isnil(L, unwritten)) {
		lua_copy(L, push_table(L), unwritten);
		journal_set(L, PART_UNWRITTEN);
	}
	FOR_EACH(L, defaults, key, value) {
		if (has_entry(L, defaulted, key)) {
			continue;
		}
		default_if_taken_back(L, root, unwritten, key, value);
		if (!has_entry(L, root, key)) {
			lua_pushboolean(L, true);
			set_entry(L, unwritten, key);
			if (label_at(L, value) == LABEL_DROPPED) { // it has been lent, so variables may hold it
				lua_pushvalue(L, value);
			} else {
				tree_push_copy(L, value);
			}
			set_entry(L, root, key);
			tree_label_field(L, root, key);
		}
		lua_pushboolean(L, true);
		set_entry(L, defaulted, key);
	}
}

void load_lend_defaults(lua_State *L, int defaults) {
	load_check_defaults(L, defaults);
	const int root = journal_push(L, PART_ROOT), defaulted = journal_push(L, PART_DEFAULTED), lent = push_table(L);
	FOR_EACH(L, defaults, key, value) {
		if (!has_entry(L, defaulted, key) && !has_entry(L, root, key)) {
			tree_push_copy(L, value);
			tree_label(L, value + 1, LABEL_DROPPED);
			set_entry(L, lent, key);
		}
	}
	FOR_EACH(L, lent, key, value) {
		set_entry(L, root, key);
	}
}

void load_take_back_defaults(lua_State *L, int lent) {
	const int root = journal_push(L, PART_ROOT);
	FOR_EACH(L, lent, key, value) {
		lua_pushnil(L);
		set_entry(L, root, key);
	}
}

// Pushes the one value in the packed string at `index`.
static void push_unpacked(lua_State *L, int index) {
	size_t size;
	const char *bytes = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &size) : NULL;
	if (bytes == NULL || unpack_some(L, bytes, &size, 1) != 1 || size != 0) {
		lua_pushliteral(L, "it is not one packed value");
		lua_error(L);
	}
}

// (values, known, packed key, packed value). `known` also gets the key of a field that is stored as nil.
static int unpack_field(lua_State *L) {
	enum { VALUES = 1, KNOWN, PACKED_KEY, PACKED_VALUE, KEY };
	push_unpacked(L, PACKED_KEY);
	lua_pushboolean(L, true);
	set_entry(L, KNOWN, KEY);
	push_unpacked(L, PACKED_VALUE);
	set_entry(L, VALUES, KEY);
	check_field(L, &(struct check){.root = VALUES}, KEY);
	// A commit could never replace or delete a field whose key is packed in another way.
	int is_integer;
	const lua_Integer integer = lua_tointegerx(L, KEY, &is_integer);
	if (is_integer && lua_type(L, KEY) == LUA_TNUMBER) {
		lua_pushinteger(L, integer);
		lua_replace(L, KEY);
	}
	struct packed usual;
	check_pack_key(L, VALUES, KEY, &usual);
	lua_pushlstring(L, usual.data, usual.size);
	if (!lua_rawequal(L, -1, PACKED_KEY)) {
		lua_pushliteral(L, "its key is not in the usual form");
		lua_error(L);
	}
	return 0;
}

static int unpack_key(lua_State *L) {
	push_unpacked(L, 1);
	return 1;
}

// The cause is on top of the stack.
static void raise_damaged(lua_State *L, int values, int packed_key) {
	const char *cause = lua_tostring(L, -1);
	lua_pushcfunction(L, unpack_key);
	lua_pushvalue(L, packed_key);
	const char *path = lua_pcall(L, 1, 1, 0) == LUA_OK ? path_push(L, values, values, lua_gettop(L)) : "a key";
	lua_pushfstring(L, "the stored state is damaged, at %s: %s", path, cause);
	lua_error(L);
}

static void unpack_fields(lua_State *L, int fields, int values, int known) {
	FOR_EACH(L, fields, packed_key, packed_value) {
		lua_pushcfunction(L, unpack_field);
		lua_pushvalue(L, values);
		lua_pushvalue(L, known);
		lua_pushvalue(L, packed_key);
		lua_pushvalue(L, packed_value);
		const int status = lua_pcall(L, 4, 0, 0);
		if (status == LUA_ERRMEM) {
			lua_error(L);
		} else if (status != LUA_OK) {
			raise_damaged(L, values, packed_key);
		}
	}
}

void load_fields(lua_State *L, int fields) {
	const int values = push_table(L), known = push_table(L), spare = push_table(L), root = journal_push(L, PART_ROOT);
	unpack_fields(L, fields, values, known);
	FOR_EACH(L, root, key, value) {
		tree_label(L, value, SKYNET_LABEL_NONE);
		if (!has_entry(L, known, key)) {
			set_entry(L, spare, key);
		}
	}
	tree_merge(L, root, values);
	FOR_EACH(L, spare, key, value) {
		tree_label(L, value, SKYNET_LABEL_NONE);
	}
	const int defaulted = journal_push(L, PART_DEFAULTED);
	FOR_EACH(L, defaulted, key, value) {
		journal_tidy_label(L, key);
	}
	FOR_EACH(L, root, key, value) {
		tree_label_field(L, root, key);
	}
	if (!is_empty(L, spare)) {
		lua_pushvalue(L, spare);
		journal_set(L, PART_SPARE);
	}
	journal_clear(L, PART_UNWRITTEN);
}

static void write_spares(lua_State *L) {
	const int root = journal_push(L, PART_ROOT), spare = journal_push(L, PART_SPARE);
	FOR_EACH(L, spare, key, value) {
		if (!has_entry(L, root, key)) {
			lua_pushvalue(L, key);
			lua_pushvalue(L, value);
			lua_rawset(L, root);
		}
	}
}

// A spare is an ordinary table, which the program may have changed. So it needs all the checks of a commit.
static int commit_spares(lua_State *L) {
	struct journal *journal = journal_find(L);
	write_spares(L);
	return commit_transaction(L, journal, NULL) == COMMIT_REFUSED ? lua_error(L) : 0;
}

void load_spare_defaults(lua_State *L, struct journal *journal) {
	if (lua_isnil(L, journal_push(L, PART_SPARE))) {
		return;
	}
	if (journal->is_open) { // a migration may have put stored values into a spare, so it is stored with the migration
		write_spares(L);
		return;
	}
	changes_open(L, journal);
	lua_pushcfunction(L, commit_spares);
	if (lua_pcall(L, 0, 0, 0) != LUA_OK) {
		changes_roll_back(L, journal);
		lua_error(L);
	}
}
