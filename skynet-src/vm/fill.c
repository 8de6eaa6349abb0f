// Fills a table from a list of keys, if possible as a copy of an earlier table with the same keys.
//
// Most tables in a large message are records: the elements of a list, with the same few string keys in the same order.
// The first of a kind is filled in the ordinary way, and becomes a *model*. Each later one gets a copy of the model's
// nodes, with its own values. So its keys are only compared, and not hashed, interned or inserted.
#include "vm/fill.h"

#include "vm/internals.h"

#include <string.h>

void skynet_shapes_open(lua_State *L, struct skynet_shapes *shapes) {
	shapes->first_slot = lua_gettop(L) + 1;
	shapes->learned = 0;
	lua_settop(L, lua_gettop(L) + SKYNET_SHAPE_COUNT);
}

// Keys are a few bytes long, for which two comparisons that may overlap cost less than a call of memcmp.
static inline bool have_same_bytes(const char *a, const char *b, size_t length) {
	if (length > 8) {
		return memcmp(a, b, length) == 0;
	}
	if (length >= 4) {
		return memcmp(a, b, 4) == 0 && memcmp(a + length - 4, b + length - 4, 4) == 0;
	}
	return length == 0 || (a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1]);
}

static inline bool has_keys(const struct skynet_shape *shape, const struct skynet_key keys[], int count) {
	if (shape->key_count != count) {
		return false;
	}
	const Node *nodes = ((const Table *)shape->model)->node;
	for (int i = 0; i < count; i++) {
		const TString *name = keystrval(&nodes[shape->nodes[i]]);
		if (keys[i].text == NULL || name->shrlen != keys[i].length ||
		    !have_same_bytes(getshrstr(name), keys[i].text, keys[i].length)) {
			return false;
		}
	}
	return true;
}

static inline const struct skynet_shape *find_shape(const struct skynet_shapes *shapes, const struct skynet_key keys[],
                                                    int count) {
	for (unsigned age = 1; age <= shapes->learned && age <= SKYNET_SHAPE_COUNT; age++) {
		const struct skynet_shape *shape = &shapes->shapes[(shapes->learned - age) % SKYNET_SHAPE_COUNT];
		if (has_keys(shape, keys, count)) {
			return shape;
		}
	}
	return NULL;
}

// A loose string (twins.c) is no name. If its text is already a key, the table does not keep this copy alive.
static inline bool is_name(const TValue *key) {
	return ttisshrstring(key) && !luai_isloose(tsvalue(key));
}

// The table must have a value under each name, which also keeps that name alive and in its node.
static void learn_shape(lua_State *L, struct skynet_shapes *shapes, Table *table, TString *const names[], int count) {
	const unsigned place = shapes->learned++ % SKYNET_SHAPE_COUNT;
	struct skynet_shape *shape = &shapes->shapes[place];
	shape->model = table;
	shape->key_count = count;
	for (int i = 0; i < count; i++) {
		const TValue *value = luaH_getshortstr(table, names[i]);
		ASSERT(!isempty(value));
		shape->nodes[i] = (uint8_t)(nodefromval(value) - table->node);
	}
	sethvalue(L, value_at(L, shapes->first_slot + (int)place), table);
}

// The write barrier: the collector may already have marked the table.
static inline void note_writes(lua_State *L, Table *table) {
	if (isblack(table)) {
		luaC_barrierback_(L, obj2gco(table));
	}
}

void skynet_fill_item(lua_State *L, int index, lua_Integer position) {
	Table *table = hvalue(s2v(L->ci->func.p + index));
	ASSERT(position >= 1 && position <= table->alimit && !luai_isguarded(table));
	L->top.p--;
	setobj2t(L, &table->array[position - 1], s2v(L->top.p));
	note_writes(L, table);
}

static inline void fill_as_model(lua_State *L, Table *table, const struct skynet_shape *shape, StkId values) {
	const Table *model = shape->model;
	const int size = sizenode(model);
	Node *nodes = luaM_newvector(L, size, Node);
	for (int i = 0; i < size; i++) {
		nodes[i] = model->node[i];
	}
	for (int i = 0; i < shape->key_count; i++) {
		setobj2t(L, gval(&nodes[shape->nodes[i]]), s2v(values + i));
	}
	table->node = nodes;
	table->lsizenode = model->lsizenode;
	table->nextfree = model->nextfree;
	table->marked |= model->marked & TWIN_MARK;
	note_writes(L, table);
}

static __attribute__((noinline)) void fill_by_key(lua_State *L, StkId place, const struct skynet_key keys[], int count,
                                                  size_t more, struct skynet_shapes *shapes) {
	Table *table = hvalue(s2v(place));
	luaH_resize(L, table, luaH_realasize(table), (unsigned)count + (more < INT_MAX ? (unsigned)more : INT_MAX));
	TString *names[SKYNET_FILL_KEYS];
	bool is_record = true;
	for (int i = 0; i < count; i++) {
		TValue key = keys[i].text != NULL ? object_value(luaS_newlstr(L, keys[i].text, keys[i].length)) : *s2v(++place);
		TValue *value = s2v(++place);
		push_value(L, &key);
		luaH_set(L, table, &key, value);
		note_writes(L, table);
		L->top.p--;
		is_record = is_record && keys[i].text != NULL && is_name(&key) && !ttisnil(value);
		names[i] = is_record ? tsvalue(&key) : NULL;
	}
	if (is_record && shapes != NULL) {
		learn_shape(L, shapes, table, names, count);
	}
}

// Only an emergency collection can run in here, and that does not move the stack.
void skynet_fill(lua_State *L, int index, const struct skynet_key keys[], int count, size_t more,
                 struct skynet_shapes *shapes) {
	ASSERT(count >= 1 && count <= SKYNET_FILL_KEYS && (more == 0 || shapes == NULL));
	StkId place = L->ci->func.p + index;
	Table *table = hvalue(s2v(place));
	ASSERT(isdummy(table) && !luai_isguarded(table));
	invalidateTMcache(table);
	const struct skynet_shape *shape = shapes != NULL ? find_shape(shapes, keys, count) : NULL;
	if (shape != NULL) {
		fill_as_model(L, table, shape, place + 1);
	} else {
		fill_by_key(L, place, keys, count, more, shapes);
	}
	L->top.p = place + 1;
}
