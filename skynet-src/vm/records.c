// Makes a record as a copy of the previous one's nodes, with the keys but without the values.
//
// To Lua, such a table is one whose fields have all been set to nil. Setting a field then needs no hashing, interning
// or insertion: the shape says which node to try, and the node's key is compared with the wanted text. If they differ,
// or if the collector has meanwhile cleared the unused key, the field is set in the ordinary way.
#include "vm/records.h"

#include "vm/internals.h"

static void copy_keys(lua_State *L, Table *record, const Table *model) {
	const int size = sizenode(model);
	Node *nodes = luaM_newvector(L, size, Node);
	for (int i = 0; i < size; i++) {
		nodes[i] = model->node[i];
		setempty(gval(&nodes[i]));
	}
	// The keys need no barrier, because a key without a value keeps nothing alive.
	record->node = nodes;
	record->lsizenode = model->lsizenode;
	record->nextfree = model->nextfree;
	record->marked |= model->marked & TWIN_MARK;
}

void skynet_record_push(lua_State *L, struct skynet_shape *shape, int key_count) {
	ASSERT(key_count >= 1 && key_count <= SKYNET_RECORD_KEYS_MAX);
	const Table *model = shape->has_model ? hvalue(value_at(L, shape->slot)) : NULL;
	Table *record = luaH_new(L);
	push_object(L, record);
	invalidateTMcache(record);
	if (model != NULL && !isdummy(model) && sizenode(model) >= key_count && sizenode(model) < 2 * key_count) {
		copy_keys(L, record, model);
	} else {
		luaH_resize(L, record, 0, (unsigned)key_count);
	}
	sethvalue(L, value_at(L, shape->slot), record);
	shape->has_model = true;
	luaC_checkGC(L);
}

// Keys are a few bytes long, for which a call of memcmp costs more than this loop.
static inline bool has_key(const Node *node, const char *key, size_t length) {
	if (!keyisshrstr(node) || keystrval(node)->shrlen != length) {
		return false;
	}
	const char *text = getshrstr(keystrval(node));
	size_t i = 0;
	while (i < length && text[i] == key[i]) {
		i++;
	}
	return i == length;
}

static __attribute__((noinline)) void set_and_learn(lua_State *L, uint8_t *node, const char *key, size_t length) {
	push_object(L, luaS_newlstr(L, key, length));
	Table *record = hvalue(value_at(L, -3));
	TValue *value = value_at(L, -2), *name = value_at(L, -1);
	const TValue *slot = luaH_getstr(record, tsvalue(name));
	if (!isabstkey(slot)) {
		*node = (uint8_t)(nodefromval(slot) - record->node);
	}
	luaH_finishset(L, record, name, slot, value);
	luaC_barrierback(L, obj2gco(record), name);
	luaC_barrierback(L, obj2gco(record), value);
	L->top.p -= 2;
}

void skynet_record_set(lua_State *L, struct skynet_shape *shape, int position, const char *key, size_t length) {
	ASSERT(position >= 0 && position < SKYNET_RECORD_KEYS_MAX);
	Table *record = hvalue(value_at(L, -2));
	Node *node = gnode(record, shape->nodes[position] & (sizenode(record) - 1));
	if (!has_key(node, key, length)) {
		set_and_learn(L, &shape->nodes[position], key, length);
		return;
	}
	const TValue *value = value_at(L, -1);
	setobj2t(L, gval(node), value);
	luaC_barrierback(L, obj2gco(record), value);
	L->top.p--;
}
