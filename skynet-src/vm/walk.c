// Reads a table's array and nodes in batches.
#include "vm/walk.h"

#include "vm/internals.h"

#include <string.h>

enum { FEW_NODES = 8 };

static inline __attribute__((always_inline)) void describe(const TValue *from, struct skynet_value *value) {
	value->type = ttype(from);
	if (ttisstring(from)) {
		value->text = getstr(tsvalue(from));
		value->length = tsslen(tsvalue(from));
	} else if (ttisinteger(from)) {
		value->type = SKYNET_TINTEGER;
		value->integer = ivalue(from);
	} else if (ttistable(from)) {
		value->pointer = hvalue(from);
	} else if (ttisboolean(from)) {
		value->boolean = ttistrue(from);
	} else if (ttisfloat(from)) {
		value->number = fltvalue(from);
	} else if (ttislightuserdata(from)) {
		value->pointer = pvalue(from);
	}
}

void skynet_value_at(lua_State *L, int index, struct skynet_value *value) {
	describe(value_at(L, index), value);
}

// Compares texts, because making the string "__pairs" could allocate.
static bool has_pairs(lua_State *L, const Table *metatable) {
	static const char name[] = "__pairs";
	const unsigned hash = luaS_hash(name, sizeof name - 1, G(L)->seed);
	for (const Node *node = gnode(metatable, lmod(hash, sizenode(metatable)));; node += gnext(node)) {
		if (!isempty(gval(node)) && keyisshrstr(node) && keystrval(node)->shrlen == sizeof name - 1 &&
		    memcmp(getshrstr(keystrval(node)), name, sizeof name - 1) == 0) {
			return true;
		}
		if (gnext(node) == 0) {
			return false;
		}
	}
}

// luaH_getn looks up the key 1, and hashing an integer costs a division. Most tables are small, and have no integer
// key.
static inline lua_Unsigned length_of(Table *table) {
	bool may_have_items = table->array != NULL || sizenode(table) > FEW_NODES;
	for (int i = 0; i < sizenode(table) && !may_have_items; i++) {
		may_have_items = keyisinteger(gnode(table, i));
	}
	return may_have_items ? luaH_getn(table) : 0;
}

bool skynet_walk_begin(lua_State *L, struct skynet_walk *walk, void *table) {
	Table *self = table;
	if (self->metatable != NULL && has_pairs(L, self->metatable)) {
		return false;
	}
	*walk = (struct skynet_walk){.table = table, .length = length_of(self)};
	return true;
}

size_t skynet_walk_next(struct skynet_walk *walk, struct skynet_value values[static SKYNET_WALK_BATCH]) {
	Table *table = walk->table;
	const lua_Unsigned length = walk->length;
	const size_t array_size = table->array != NULL ? luaH_realasize(table) : 0;
	struct skynet_value *next = values, *const end = values + SKYNET_WALK_BATCH;

	lua_Unsigned item = walk->items_done;
	for (; item < length && next < end; item++) {
		describe(item < array_size ? &table->array[item] : luaH_getint(table, l_castU2S(item + 1)), next++);
	}
	walk->items_done = item;

	// The slots are the rest of the array, and then the nodes.
	const size_t array_rest = length < array_size ? array_size - length : 0;
	const size_t slot_count = array_rest + allocsizenode(table);
	size_t slot = walk->slots_done;
	for (; slot < array_rest && end - next >= 2; slot++) {
		if (!isempty(&table->array[length + slot])) {
			*next++ = (struct skynet_value){.type = SKYNET_TINTEGER, .integer = l_castU2S(length + slot + 1)};
			describe(&table->array[length + slot], next++);
		}
	}
	for (; slot < slot_count && end - next >= 2; slot++) {
		const Node *node = gnode(table, slot - array_rest);
		if (!isempty(gval(node)) && !(keyisinteger(node) && l_castS2U(keyival(node)) - 1 < length)) {
			describe(&(TValue){keyval(node), keytt(node)}, next++);
			describe(gval(node), next++);
		}
	}
	walk->slots_done = slot;
	walk->finished = item == length && slot == slot_count;
	return (size_t)(next - values);
}
