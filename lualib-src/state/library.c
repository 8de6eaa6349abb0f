// agent_manager.internal.journal. journal.d.lua describes each function.
#include "library.h"

#include "changes.h"
#include "commit.h"
#include "load.h"

static struct journal *check_journal(lua_State *L) {
	struct journal *journal = journal_find(L);
	if (journal == NULL) {
		luaL_error(L, "this service has no state");
	}
	return journal;
}

struct journal *journal_check_closed(lua_State *L) {
	struct journal *journal = check_journal(L);
	if (journal->is_open || journal->is_undoing) {
		luaL_error(L, journal->is_open ? "a transaction is open" : "an undo has failed");
	}
	return journal;
}

int pcall_without_limit(lua_State *L, int arguments, int results) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	const size_t limit = dispatcher->memory_limit;
	if (limit == 0) {
		return lua_pcall(L, arguments, results, 0);
	}
	dispatcher->memory_limit = 0; // a nested call must not put it back
	skynet_vm_limit(dispatcher->vm, 0);
	const int status = lua_pcall(L, arguments, results, 0);
	dispatcher->memory_limit = limit;
	skynet_vm_limit(dispatcher->vm, dispatcher->is_loading ? 0 : limit);
	return status;
}

static int new_journal(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	if (journal_find(L) != NULL) {
		journal_check_closed(L);
	}
	load_defaults(L, 1);
	return 1;
}

static int load(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	struct journal *journal = journal_check_closed(L);
	if (!journal->is_fresh) {
		return luaL_error(L, "the state can be loaded only once, and before any commit");
	}
	load_fields(L, 1);
	journal->is_fresh = false;
	return 0;
}

static int fill_defaults(lua_State *L) {
	load_spare_defaults(L, check_journal(L));
	return 0;
}

static int check_defaults(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	load_check_defaults(L, 1);
	return 0;
}

static int add_defaults(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	check_journal(L);
	load_more_defaults(L, 1);
	return 0;
}

static int lend_defaults(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	check_journal(L);
	load_lend_defaults(L, 1);
	return 1;
}

static int take_back_defaults(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	check_journal(L);
	load_take_back_defaults(L, 1);
	return 0;
}

static int is_shared(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	lua_pushboolean(L, label_at(L, 1) == SKYNET_LABEL_SEALED);
	return 1;
}

static int drop(lua_State *L) {
	check_journal(L);
	if (label_at(L, 1) == SKYNET_LABEL_NONE) {
		set_label_at(L, 1, LABEL_DROPPED);
	}
	return 0;
}

static int begin(lua_State *L) {
	changes_open(L, journal_check_closed(L));
	return 0;
}

static int commit(lua_State *L) {
	struct journal *journal = check_journal(L);
	if (!journal->is_open) {
		return luaL_error(L, "no transaction is open");
	}
	struct buffer output = {0};
	const enum commit_outcome outcome = commit_transaction(L, journal, &output);
	if (outcome != COMMIT_CHANGED) {
		buffer_free(&output);
		return outcome == COMMIT_REFUSED ? lua_error(L) : 0;
	}
	lua_pushlightuserdata(L, output.data);
	lua_pushinteger(L, (lua_Integer)output.size);
	return 2;
}

static int forget(lua_State *L) {
	struct journal *journal = check_journal(L);
	const lua_Integer count = luaL_checkinteger(L, 1);
	luaL_argcheck(L, count > 0 && count <= journal->commits - journal->is_undoing, 1, "there are not so many commits");
	commit_forget(L, journal, (int)count);
	return 0;
}

// Putting a key back may need memory, and a transaction may have failed just because the service is at its limit.
static int call_without_limit(lua_State *L, lua_CFunction function) {
	lua_pushcfunction(L, function);
	return pcall_without_limit(L, 0, 0) == LUA_OK ? 0 : lua_error(L);
}

static int run_rollback(lua_State *L) {
	changes_roll_back(L, check_journal(L));
	return 0;
}

int journal_rollback(lua_State *L) {
	return call_without_limit(L, run_rollback);
}

static int run_undo(lua_State *L) {
	struct journal *journal = check_journal(L);
	if (journal->is_open || journal->commits == 0) {
		return luaL_error(L, journal->is_open ? "a transaction is open" : "there is no commit to undo");
	}
	commit_undo(L, journal);
	return 0;
}

int journal_undo(lua_State *L) {
	return call_without_limit(L, run_undo);
}

LUAMOD_API int luaopen_agent_manager_internal_journal(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"new", new_journal},
		{"load", load},
		{"fill_defaults", fill_defaults},
		{"begin", begin},
		{"rollback", journal_rollback},
		{"commit", commit},
		{"undo", journal_undo},
		{"forget", forget},
		{"check_defaults", check_defaults},
		{"add_defaults", add_defaults},
		{"lend_defaults", lend_defaults},
		{"take_back_defaults", take_back_defaults},
		{"is_shared", is_shared},
		{"drop", drop},
		{NULL, NULL},
	};
	luaL_newlib(L, functions);
	return 1;
}
