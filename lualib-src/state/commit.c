// A commit first does all that can fail: it finds the changed fields, checks and packs them, and adds to the log what
// an undo will need. Only then does it change the journal.
//
// A table that has left the state is an ordinary table again, and the program may change it. So the log gets a copy of
// all that it has, and not only of the keys that the transaction wrote.
#include "commit.h"

#include "changes.h"
#include "check.h"
#include "packed_commit.h"
#include "tree.h"

// The stack of `prepare`.
enum { COMMIT = 1, LOG, ROOT, FIELD_MARKER };

struct commit {
	struct check check;
	struct buffer *output;
	int first_field, end_of_fields; // the log's entries for the changed fields
	bool has_departures;
};

static void add_field(lua_State *L, struct log log, int key) {
	if (log_find(L, log, FIELD_MARKER, key) < 0) {
		lua_pushboolean(L, true);
		log_append(L, log, FIELD_MARKER, key);
	}
}

// Returns whether any field has changed.
static bool find_fields(lua_State *L, struct log log, struct commit *commit) {
	struct journal *journal = log.journal;
	uint32_t latest = SKYNET_LABEL_NONE; // of a field that has been added
	FOR_ENTRIES(L, log, entry, journal->log_start, commit->first_field, table, key, old) {
		const uint32_t label = label_at(L, table);
		if (label == latest || !changes_differ(L, table, key, old)) {
			continue;
		}
		if (label == LABEL_ROOT) {
			add_field(L, log, key);
		} else {
			journal_push_field_key(L, label);
			add_field(L, log, old + 1);
			latest = label;
		}
	}
	if (journal->log_end > commit->first_field && journal_has(journal, PART_UNWRITTEN)) {
		const int unwritten = journal_push(L, PART_UNWRITTEN);
		FOR_EACH(L, unwritten, key, value) {
			add_field(L, log, key);
		}
		lua_pop(L, 1);
	}
	commit->end_of_fields = journal->log_end;
	return commit->end_of_fields > commit->first_field;
}

// A loop over the changed fields, as FOR_ENTRIES.
#define FOR_FIELDS(L, commit, key)                                                                                     \
	FOR_ENTRIES(L, (commit)->check.log, entry, (commit)->first_field, (commit)->end_of_fields, marker, key, unused)

static void copy_shared(lua_State *L, int table, int key);

// The keys are replaced after the loop, because a loop over a table cannot add keys to it.
static void copy_shared_inside(lua_State *L, int table) {
	tree_descend(L);
	lua_pushnil(L);
	const int shared_keys = lua_gettop(L);
	FOR_EACH(L, table, key, value) {
		copy_shared(L, table, key);
		if (lua_istable(L, key) && label_at(L, key) == SKYNET_LABEL_SEALED) {
			if (lua_isnil(L, shared_keys)) {
				lua_copy(L, push_table(L), shared_keys);
			}
			push_entry(L, table, key);
			set_entry(L, shared_keys, key);
		} else if (lua_istable(L, key)) {
			copy_shared_inside(L, key);
		}
	}
	if (lua_istable(L, shared_keys)) {
		FOR_EACH(L, shared_keys, key, value) {
			tree_push_copy(L, key);
			lua_pushvalue(L, value);
			lua_rawset(L, table);
			lua_pushvalue(L, key);
			lua_pushnil(L);
			lua_rawset(L, table);
		}
	}
	lua_pop(L, 1);
}

// Replaces each shared table at or below table[key] with a copy, as a load would. The state must not follow an update
// of shared data, which the store would know nothing of. These are writes of the transaction.
static void copy_shared(lua_State *L, int table, int key) {
	tree_descend(L);
	const int top = lua_gettop(L), inner = top + 1;
	if (push_entry(L, table, key) == LUA_TTABLE && label_at(L, inner) == SKYNET_LABEL_SEALED) {
		lua_pushvalue(L, key);
		tree_push_copy(L, inner);
		lua_rawset(L, table);
	} else if (lua_istable(L, inner)) {
		copy_shared_inside(L, inner);
	}
	lua_settop(L, top);
}

static void check_fields(lua_State *L, struct commit *commit) {
	FOR_FIELDS(L, commit, key) {
		check_field(L, &commit->check, key);
	}
}

static void write_field(lua_State *L, struct buffer *output, int key) {
	struct packed name, value;
	check_pack_key(L, ROOT, key, &name);
	check_pack_value(L, ROOT, key, &value);
	const bool is_stored = has_entry(L, ROOT, key) || has_entry(L, journal_push(L, PART_DEFAULTED), key);
	const struct field field = {{name.data, name.size}, {is_stored ? value.data : NULL, value.size}};
	const bool has_room = output == NULL || buffer_reserve(output, field_size(field));
	if (output != NULL && has_room) {
		field_put(output->data + output->size, field);
		output->size += field_size(field);
	}
	packed_release(&value);
	if (!has_room) {
		luaL_error(L, "not enough memory to pack the state");
	}
}

// The value was in a changed field when the transaction began. If the check has not seen it, it has left the state.
static void note_departure(lua_State *L, struct commit *commit, int index) {
	const uint32_t label = label_at(L, index);
	if (label < LABEL_FIRST_FIELD || label & LABEL_SEEN) {
		return;
	}
	const struct log log = commit->check.log;
	tree_descend(L);
	const bool is_noted = log_find(L, log, index, push_marker(L, CONTENTS)) >= 0;
	lua_pop(L, 1);
	if (is_noted) {
		return;
	}
	changes_record_contents(L, log, index);
	commit->has_departures = true;
	FOR_EACH(L, index, key, value) {
		const int entry = lua_istable(L, key) || lua_istable(L, value) ? log_find(L, log, index, key) : -1;
		if (entry >= 0) {
			log_push_item(L, log, entry, ITEM_OLD);
			lua_replace(L, value);
		}
		if (!is_marker(L, value, WAS_NIL)) {
			note_departure(L, commit, key);
			note_departure(L, commit, value);
		}
	}
}

static void find_departures(lua_State *L, struct commit *commit) {
	const struct log log = commit->check.log;
	const int end = log.journal->log_end;
	FOR_ENTRIES(L, log, entry, log.journal->log_start, end, table, key, old) {
		const bool had_table = lua_istable(L, old) || (lua_istable(L, key) && !is_marker(L, old, WAS_NIL));
		if (had_table && changes_differ(L, table, key, old)) {
			note_departure(L, commit, key);
			note_departure(L, commit, old);
		}
	}
}

// Pushes what PART_UNWRITTEN is to be after the commit.
static void push_unwritten(lua_State *L, const struct commit *commit) {
	if (commit->output != NULL) {
		lua_pushnil(L);
		return;
	}
	const int set = push_table(L);
	FOR_FIELDS(L, commit, key) {
		lua_pushboolean(L, true);
		set_entry(L, set, key);
	}
}

static void append_end(lua_State *L, struct log log) {
	const struct journal *journal = log.journal;
	const int end = push_marker(L, END);
	lua_pushinteger(L, journal->log_end - journal->log_start + 1);
	if (journal_has(journal, PART_UNWRITTEN)) {
		journal_push(L, PART_UNWRITTEN);
	} else {
		lua_pushboolean(L, false);
	}
	log_append(L, log, end, end + 1);
	lua_pop(L, 2);
}

// (commit) -> the next PART_UNWRITTEN
static int prepare(lua_State *L) {
	struct commit *commit = lua_touserdata(L, COMMIT);
	const struct log log = commit->check.log = log_push(L, journal_find(L));
	journal_push(L, PART_ROOT);
	push_marker(L, FIELD);
	if (!find_fields(L, log, commit)) {
		return 0;
	}
	check_fields(L, commit);
	if (commit->check.has_met_shared) {
		check_finish(&commit->check, false);
		FOR_FIELDS(L, commit, key) {
			copy_shared(L, ROOT, key);
		}
		check_fields(L, commit);
	}
	find_departures(L, commit);
	FOR_FIELDS(L, commit, key) {
		write_field(L, commit->output, key);
	}
	push_unwritten(L, commit);
	append_end(L, log);
	return 1;
}

// The transaction goes on, so the log must not keep what a failed commit has found out.
static void erase_findings(lua_State *L, struct log log, int first) {
	FOR_ENTRIES(L, log, entry, first, log.journal->log_end, subject, key, old) {
		if (is_marker(L, subject, FIELD) || is_marker(L, key, CONTENTS)) {
			for (enum item item = ITEM_SUBJECT; item <= ITEM_COUNT; item++) {
				push_marker(L, VOID);
				log_set_item(L, log, entry, item);
			}
		}
	}
	log_drop_index(L, log.journal);
}

// Nothing here allocates.
static void apply(lua_State *L, const struct commit *commit) {
	const struct log log = commit->check.log;
	struct journal *journal = log.journal;
	if (commit->has_departures) {
		FOR_ENTRIES(L, log, entry, commit->end_of_fields, journal->log_end, table, key, old) {
			if (is_marker(L, key, CONTENTS)) {
				set_label_at(L, table, SKYNET_LABEL_NONE);
			}
		}
	}
	if (journal_has(journal, PART_SPARE)) {
		const int spare = journal_push(L, PART_SPARE);
		FOR_FIELDS(L, commit, key) {
			lua_pushnil(L);
			set_entry(L, spare, key);
		}
		if (is_empty(L, spare)) {
			journal_clear(L, PART_SPARE);
		}
		lua_pop(L, 1);
	}
	journal->commits += commit->output != NULL;
	journal->is_fresh = false;
}

enum commit_outcome commit_transaction(lua_State *L, struct journal *journal, struct buffer *output) {
	if (!journal_has_changes(journal)) {
		changes_close(L, journal, false);
		return COMMIT_UNCHANGED;
	}
	struct visit few_visits[64];
	struct commit commit = {.check = {.root = ROOT, .visits = buffer_over((char *)few_visits, sizeof few_visits)},
	                        .output = output,
	                        .first_field = journal->log_end};
	lua_pushcfunction(L, prepare);
	lua_pushlightuserdata(L, &commit);
	const bool is_prepared = lua_pcall(L, 1, 1, 0) == LUA_OK;
	check_finish(&commit.check, is_prepared);
	commit.check.log = log_push(L, journal);
	if (!is_prepared) {
		erase_findings(L, commit.check.log, commit.first_field);
		lua_pop(L, 1);
		return COMMIT_REFUSED;
	}
	const bool has_changed = commit.end_of_fields > commit.first_field;
	if (has_changed) {
		apply(L, &commit);
	}
	lua_pop(L, 1);
	if (has_changed && (output == NULL || journal_has(journal, PART_UNWRITTEN))) {
		journal_set(L, PART_UNWRITTEN);
	} else {
		lua_pop(L, 1);
	}
	changes_close(L, journal, has_changed && output != NULL);
	return has_changed ? COMMIT_CHANGED : COMMIT_UNCHANGED;
}

// The first entry of the commit whose entries end before `end`.
static int first_entry(lua_State *L, struct log log, int end) {
	log_push_item(L, log, end - 1, ITEM_KEY);
	const int count = (int)lua_tointeger(L, -1);
	lua_pop(L, 1);
	return end - count;
}

void commit_forget(lua_State *L, struct journal *journal, int count) {
	const struct log log = log_push(L, journal);
	int end = journal->log_start;
	journal->commits -= count;
	for (int i = 0; i < journal->commits; i++) {
		end = first_entry(L, log, end);
	}
	log_shift(L, log, end);
	lua_pop(L, 1);
}

static void restore_unwritten(lua_State *L, struct log log) {
	const int older = lua_gettop(L) + 1;
	if (log_push_item(L, log, log.journal->log_end - 1, ITEM_OLD) != LUA_TTABLE) {
		return;
	}
	if (journal_has(log.journal, PART_UNWRITTEN)) {
		const int newer = journal_push(L, PART_UNWRITTEN);
		FOR_EACH(L, newer, key, value) {
			set_entry(L, older, key);
		}
	}
	lua_pushvalue(L, older);
	journal_set(L, PART_UNWRITTEN);
}

void commit_undo(lua_State *L, struct journal *journal) {
	luaL_checkstack(L, (TREE_DEPTH_MAX + 1) * TREE_LEVEL_SLOTS + LUA_MINSTACK, NULL);
	const struct log log = log_push(L, journal);
	const int root = journal_push(L, PART_ROOT), end = journal->log_end, first = first_entry(L, log, end);
	// Each table that the commit brought into the state must lose its label. Those that stay are labelled again.
	FOR_ENTRIES(L, log, entry, first, end, subject, key, old) {
		if (!journal->is_undoing && is_marker(L, subject, FIELD)) {
			push_entry(L, root, key);
			tree_label(L, old + 1, SKYNET_LABEL_NONE);
		}
	}
	journal->is_undoing = true;
	changes_restore(L, log, first);
	FOR_ENTRIES(L, log, entry, first, end, subject, key, old) {
		if (is_marker(L, subject, FIELD)) {
			tree_label_field(L, root, key);
		} else if (is_marker(L, key, IS_NEW) && lua_toboolean(L, old)) {
			set_label_at(L, subject, LABEL_DROPPED);
		}
	}
	restore_unwritten(L, log);
	log_truncate(L, log, first);
	journal->commits--;
	journal->is_undoing = false;
}
