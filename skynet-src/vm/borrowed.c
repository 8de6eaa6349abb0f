// Tables that borrow their hash part.
//
// Every state has the tables `string`, `os` and so on, and few states ever change them. So the copies of a snapshot all
// point to one hash part for each such table. That saves memory, and keeps the hash part in the processor's cache. The
// table is guarded, and its first write gives it a copy. Invariant: borrowed nodes refer to no collectable object and
// hold no removed key, so no collector has a reason to write to them.
#include "vm/borrowed.h"

#include "vm/guard.h"

#include <stdatomic.h>
#include <string.h>

Node borrowed_nodes[BORROWED_NODES];
static atomic_size_t lent;

static bool is_same_everywhere(const TValue *value) {
	return !iscollectable(value) || (ttisstring(value) && luai_isshared(tsvalue(value)));
}

static bool can_borrow(const Table *table) {
	if (isdummy(table) || luai_isguarded(table)) {
		return false;
	}
	for (const Node *node = table->node, *end = node + sizenode(table); node < end; node++) {
		const TValue key = {node->u.key_val, keytt(node)};
		if (isempty(gval(node)) ? !keyisnil(node) : !is_same_everywhere(&key) || !is_same_everywhere(gval(node))) {
			return false;
		}
	}
	return true;
}

static void lend(lua_State *L, Table *table) {
	size_t count = sizenode(table), first = atomic_fetch_add(&lent, count);
	if (first + count <= BORROWED_NODES) {
		memcpy(&borrowed_nodes[first], table->node, count * sizeof(Node));
		luaM_freearray(L, table->node, count);
		table->node = &borrowed_nodes[first];
		table->flags |= GUARD_FLAG;
		table->label = SKYNET_LABEL_NONE;
	}
}

void borrowed_lend_all(lua_State *L) {
	for (GCObject *object = G(L)->allgc; object != NULL; object = object->next) {
		if (object->tt == LUA_VTABLE && can_borrow(gco2t(object))) {
			lend(L, gco2t(object));
		}
	}
}

void borrowed_copy(lua_State *L, Table *table) {
	ASSERT(luai_isborrowed(table));
	Node *nodes = luaM_newvector(L, sizenode(table), Node);
	table->node = memcpy(nodes, table->node, sizenode(table) * sizeof(Node));
	if (table->label == SKYNET_LABEL_NONE) {
		table->flags &= (lu_byte)~GUARD_FLAG;
	}
}
