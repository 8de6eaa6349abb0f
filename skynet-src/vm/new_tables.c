// Short ways through the two steps that build most tables: sizing an empty table, and adding a named field. Each has
// the same result as Lua's general code, and declines the cases that are not simple.
#include "vm/internals.h"

enum { LARGEST_SIMPLE_SIZE = 1 << 16 };

bool new_tables_presize(lua_State *L, Table *table, unsigned array_size, unsigned key_count) {
	ASSERT(isdummy(table) && table->array == NULL);
	if ((array_size | key_count) >= LARGEST_SIMPLE_SIZE) {
		return false;
	}
	// Each part is complete before the next allocation, which may collect or raise.
	if (key_count > 0) {
		const unsigned log_size = key_count > 1 ? 32 - (unsigned)__builtin_clz(key_count - 1) : 0,
					   size = 1U << log_size;
		Node *nodes = luaM_newvector(L, size, Node);
		for (Node *node = nodes; node < nodes + size; node++) {
			gnext(node) = 0;
			setnilkey(node);
			setempty(gval(node));
		}
		table->node = nodes;
		table->lsizenode = (lu_byte)log_size;
		table->nextfree = size + 1;
	}
	if (array_size > 0) {
		TValue *values = luaM_newvector(L, array_size, TValue);
		for (TValue *value = values; value < values + array_size; value++) {
			setempty(value);
		}
		table->array = values;
		table->alimit = array_size;
	}
	return true;
}

static Node *main_position(const Table *table, const TString *key) {
	return gnode(table, key->hash & (sizenode(table) - 1U));
}

static Node *take_free_node(Table *table) {
	while (table->nextfree > 1) {
		Node *node = gnode(table, --table->nextfree - 1);
		if (keyisnil(node)) {
			return node;
		}
	}
	return NULL;
}

// `taken` is the main position of a new key. Gives the node for that key, or NULL. As in all of Lua's tables, a key
// that is not in its own main position makes way.
static Node *resolve_collision(Table *table, Node *taken) {
	Node *spare = keyisshrstr(taken) ? take_free_node(table) : NULL;
	if (spare == NULL) {
		return NULL;
	}
	const int distance = (int)(spare - taken), onward = gnext(taken) != 0 ? gnext(taken) - distance : 0;
	Node *previous = main_position(table, keystrval(taken));
	if (previous == taken) {
		gnext(spare) = onward;
		gnext(taken) = distance;
		return spare;
	}
	while (previous + gnext(previous) != taken) {
		previous += gnext(previous);
	}
	gnext(previous) += distance;
	*spare = *taken;
	gnext(spare) = onward;
	gnext(taken) = 0;
	return taken;
}

bool new_tables_add_field(Table *table, TString *key, const TValue *value) {
	// A black table would need a barrier.
	if (table->metatable != NULL || luai_isguarded(table) || isblack(table) || isdummy(table) || ttisnil(value)) {
		return false;
	}
	Node *node = main_position(table, key);
	if (!isempty(gval(node)) && (node = resolve_collision(table, node)) == NULL) {
		return false;
	}
	keyval(node).gc = obj2gco(key);
	keytt(node) = ctb(LUA_VSHRSTR);
	gval(node)->value_ = value->value_;
	gval(node)->tt_ = value->tt_;
	table->marked |= key->marked & TWIN_MARK;
	invalidateTMcache(table);
	return true;
}
