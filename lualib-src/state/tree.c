#include "tree.h"

#include "journal.h"

void tree_push_copy(lua_State *L, int index) {
	if (!lua_istable(L, index)) {
		lua_pushvalue(L, index);
		return;
	}
	tree_descend(L);
	const int copy = push_table(L);
	FOR_EACH(L, index, key, value) {
		tree_push_copy(L, key);
		tree_push_copy(L, value);
		lua_rawset(L, copy);
	}
	if (lua_getmetatable(L, index)) {
		lua_setmetatable(L, copy);
	}
}

void tree_label(lua_State *L, int index, uint32_t label) {
	if (label_at(L, index) != SKYNET_LABEL_SEALED) {
		tree_descend(L);
		set_label_at(L, index, label);
		FOR_EACH(L, index, key, value) {
			tree_label(L, key, label);
			tree_label(L, value, label);
		}
	}
}

void tree_label_field(lua_State *L, int root, int key) {
	if (push_entry(L, root, key) == LUA_TTABLE) {
		tree_label(L, lua_gettop(L), journal_field_label(L, key));
	} else {
		journal_tidy_label(L, key);
	}
	lua_pop(L, 1);
}

void tree_merge(lua_State *L, int table, int source) {
	tree_descend(L);
	FOR_EACH(L, table, key, value) {
		const int type = push_entry(L, source, key);
		if (type != LUA_TTABLE) {
			tree_label(L, value, LABEL_DROPPED);
		}
		if (type == LUA_TNIL) {
			lua_pushnil(L);
			set_entry(L, table, key);
		}
	}
	FOR_EACH(L, source, key, value) {
		if (lua_istable(L, value) && push_entry(L, table, key) == LUA_TTABLE) {
			tree_merge(L, value + 1, value);
		} else {
			lua_pushvalue(L, value);
			set_entry(L, table, key);
		}
	}
}
