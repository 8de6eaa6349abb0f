// Runs before every write to a guarded table. Lua's fast paths test only the table's guard flag. The label, which is
// valid only with that flag, then says whether the write is refused or shown to the watcher.
#include "vm/guard.h"

#include "vm/borrowed.h"
#include "vm/shared_table.h"

#include <lauxlib.h>
#include <stdatomic.h>

static _Atomic lua_CFunction watcher;

uint32_t skynet_guard_label(const void *table) {
	const Table *self = table;
	return self->flags & GUARD_FLAG ? self->label : SKYNET_LABEL_NONE;
}

void skynet_guard_set_label(const void *table, uint32_t label) {
	if (skynet_guard_label(table) != SKYNET_LABEL_SEALED) {
		Table *self = (Table *)table;
		self->label = label;
		bool is_guarded = label != SKYNET_LABEL_NONE || luai_isborrowed(self);
		self->flags = (lu_byte)(is_guarded ? self->flags | GUARD_FLAG : self->flags & ~GUARD_FLAG);
	}
}

void skynet_guard_set_watcher(lua_CFunction function) {
	watcher = function;
}

// The watcher of sealed tables.
static int refuse(lua_State *L) {
	const struct skynet_segment *segment = skynet_shared_segment(L, 1);
	if (segment != NULL) {
		const TValue *key = lua_gettop(L) == 3 ? value_at(L, 2) : &(TValue){.tt_ = LUA_VNIL};
		return luaL_error(L, "attempt to change the shared table %s, at %s", segment->label,
		                  shared_table_push_path(L, lua_topointer(L, 1), key));
	}
	luaL_callmeta(L, 1, "__sealed");
	return luaL_error(L, "attempt to change a sealed table");
}

// It may move the stack.
static void call_watcher(lua_State *L, Table *table, const TValue *key, const TValue *value) {
	ASSERT(luai_isguarded(table));
	if (table->label == SKYNET_LABEL_NONE) {
		return; // it is guarded only because its hash part is borrowed
	}
	// As for a metamethod, EXTRA_STACK has room.
	StkId function = L->top.p;
	push_value(L, &(TValue){{.f = table->label == SKYNET_LABEL_SEALED ? refuse : watcher}, LUA_VLCF});
	push_object(L, table);
	if (key != NULL) {
		push_value(L, key);
	}
	push_value(L, value);
	luaD_callnoyield(L, function, 0);
}

static void store(lua_State *L, Table *table, const TValue *key, TValue *value) {
	ASSERT(!luai_isshared(table));
	if (luai_isborrowed(table)) {
		borrowed_copy(L, table);
	}
	luaH_set(L, table, key, value);
	invalidateTMcache(table);
	luaC_barrierback(L, obj2gco(table), value);
}

void skynet_guard_rawset(lua_State *L, int index) {
	store(L, hvalue(value_at(L, index)), value_at(L, -2), value_at(L, -1));
	L->top.p -= 2;
}

void guard_before_write(lua_State *L, Table *table, const TValue *key) {
	call_watcher(L, table, key, value_at(L, -1));
	if (key != NULL && luai_isborrowed(table)) {
		borrowed_copy(L, table);
	}
}

bool guard_assign(lua_State *L, Table *table, const TValue *key, const TValue *value) {
	if (fasttm(L, table->metatable, TM_NEWINDEX) != NULL && isempty(luaH_get(table, key))) {
		return false;
	}
	// The originals keep these values alive, but their addresses change if the stack moves.
	TValue key_copy = *key, value_copy = *value;
	call_watcher(L, table, key, value);
	push_object(L, table); // a weak metatable may have the only other reference, and a store may collect
	store(L, table, &key_copy, &value_copy);
	L->top.p--;
	return true;
}
