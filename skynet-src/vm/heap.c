// Finds, and can replace, the references in a state's heap.
//
// The walk follows the collector's lists of objects, not the references between objects. So it needs no stack and no
// set of visited objects. Garbage is visited too, except garbage that a collection has already found, because the
// objects that it refers to may be freed. Weak references to shared tables are decided in a second pass, when all
// strong references are known.
#include "vm/heap.h"

#include "vm/segment.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct walk {
	lua_State *L;
	struct heap_visitor *visitor;
	bool is_complete, has_deferred;
};

enum holder { HELD_BY_LUA, HELD_BY_C };

static inline void each_object(lua_State *L, void (*visit)(GCObject *object, void *context), void *context) {
	const global_State *g = G(L);
	// At the end of marking every white object is garbage. Afterwards, those of the other white are.
	const int garbage = g->gcstate == GCSatomic ? WHITEBITS : otherwhite(g);
	GCObject *const lists[] = {g->allgc, g->finobj, g->tobefnz};
	for (size_t i = 0; i < sizeof lists / sizeof lists[0]; i++) {
		for (GCObject *object = lists[i]; object != NULL; object = object->next) {
			if (!(object->marked & garbage)) {
				visit(object, context);
			}
		}
	}
}

void heap_each_object(lua_State *L, void (*visit)(GCObject *object, void *context), void *context) {
	each_object(L, visit, context);
}

// `object` may be NULL.
static inline void note(const struct walk *walk, void *object) {
	if (object != NULL && segment_of(object) != NULL) {
		walk->visitor->note(walk->visitor, object);
	}
}

static inline const TValue *replacement(const struct walk *walk, Table *table) {
	return walk->visitor->replace != NULL ? walk->visitor->replace(walk->visitor, table) : NULL;
}

static inline void visit_value(const struct walk *walk, GCObject *owner, TValue *value, enum holder holder) {
	const TValue *new = heap_replacement(walk->visitor, value);
	if (new != NULL && (holder == HELD_BY_LUA || rawtt(new) == rawtt(value))) {
		setobj(walk->L, value, new);
		luaC_barrier(walk->L, owner, new);
	}
	if (iscollectable(value)) {
		note(walk, gcvalue(value));
	}
}

static void visit_metatable(const struct walk *walk, GCObject *owner, Table **metatable) {
	const TValue *new = *metatable != NULL ? replacement(walk, *metatable) : NULL;
	if (new != NULL) {
		*metatable = ttistable(new) ? hvalue(new) : NULL;
		luaC_barrier(walk->L, owner, new);
	}
	note(walk, *metatable);
}

// Empties the hash part and inserts its entries again. Their number is the same or lower, so the table does not grow.
static void rekey(struct walk *walk, Table *table) {
	ASSERT(!luai_isshared(table) && !isdummy(table));
	const size_t size = sizenode(table);
	Node *entries = malloc(size * sizeof *entries);
	if (entries == NULL) {
		walk->is_complete = false;
		return;
	}
	memcpy(entries, table->node, size * sizeof *entries);
	for (size_t i = 0; i < size; i++) {
		table->node[i] = (Node){.u.tt_ = LUA_VEMPTY};
	}
	table->nextfree = (unsigned)size + 1;
	for (Node *entry = entries; entry < entries + size; entry++) {
		if (isempty(gval(entry))) {
			continue;
		}
		TValue old;
		getnodekey(walk->L, &old, entry);
		const TValue *new = heap_key_replacement(walk->visitor, entry), *key = new != NULL ? new : &old;
		if (!ttisnil(key) && !(ttisfloat(key) && isnan(fltvalue(key)))) {
			luaH_set(walk->L, table, key, gval(entry));
			note(walk, iscollectable(key) ? gcvalue(key) : NULL);
		}
	}
	invalidateTMcache(table);
	free(entries);
}

struct weakness {
	bool keys, values;
};

static struct weakness weakness_of(const struct walk *walk, const Table *table) {
	const TValue *mode = gfasttm(G(walk->L), table->metatable, TM_MODE);
	const char *text = mode != NULL && ttisshrstring(mode) ? getshrstr(tsvalue(mode)) : "";
	return (struct weakness){strchr(text, 'k') != NULL, strchr(text, 'v') != NULL};
}

// Handles one key or value of a weak table. A weak reference to a shared table is deferred to the last pass. Returns
// true if the entry must be cleared.
static bool visit_weak_slot(struct walk *walk, const TValue *value, bool is_weak, bool is_last_pass) {
	if (is_weak && ttistable(value) && luai_isshared(hvalue(value))) {
		walk->has_deferred = true;
		if (!is_last_pass || walk->visitor->is_unused(walk->visitor, hvalue(value))) {
			return is_last_pass;
		}
	}
	note(walk, iscollectable(value) ? gcvalue(value) : NULL);
	return false;
}

// Returns false for a table that is not weak.
static bool visit_weak_table(struct walk *walk, Table *table, bool is_last_pass) {
	const struct weakness weak = weakness_of(walk, table);
	if (!weak.keys && !weak.values) {
		return false;
	}
	for (unsigned i = 0, size = luaH_realasize(table); i < size; i++) {
		if (visit_weak_slot(walk, &table->array[i], weak.values, is_last_pass)) {
			setempty(&table->array[i]);
		}
	}
	for (Node *node = table->node, *end = node + allocsizenode(table); node < end; node++) {
		TValue key = {node->u.key_val, keytt(node)};
		if (isempty(gval(node)) || visit_weak_slot(walk, &key, weak.keys, is_last_pass) ||
		    visit_weak_slot(walk, gval(node), weak.values, is_last_pass)) {
			setempty(gval(node));
			if (keyiscollectable(node)) {
				luai_keydies(node);
				setdeadkey(node);
			}
		}
	}
	return true;
}

static void finish_weak_table(GCObject *object, void *walk) {
	if (object->tt == LUA_VTABLE) {
		visit_weak_table(walk, gco2t(object), true);
	}
}

static void visit_table(struct walk *walk, Table *table) {
	if (table == walk->visitor->skipped) {
		return;
	}
	GCObject *owner = obj2gco(table);
	visit_metatable(walk, owner, &table->metatable);
	if (walk->visitor->is_unused != NULL && visit_weak_table(walk, table, false)) {
		return;
	}
	for (unsigned i = 0, size = luaH_realasize(table); i < size; i++) {
		visit_value(walk, owner, &table->array[i], HELD_BY_LUA);
	}
	bool has_old_keys = false;
	for (Node *node = table->node, *end = node + allocsizenode(table); node < end; node++) {
		visit_value(walk, owner, gval(node), HELD_BY_LUA);
		if (!keyiscollectable(node)) {
			continue;
		}
		if (isempty(gval(node))) {
			luai_keydies(node);
			setdeadkey(node); // as a collection does, so that nothing reads the key once it is freed
		} else if (heap_key_replacement(walk->visitor, node) != NULL) {
			has_old_keys = true;
		} else {
			note(walk, gckey(node));
		}
	}
	if (has_old_keys) {
		rekey(walk, table);
	}
}

static void visit_thread(const struct walk *walk, lua_State *thread) {
	if (thread->stack.p == NULL) {
		return;
	}
	// A later collection may look at what is now above the top.
	for (StkId slot = thread->top.p; slot < thread->stack_last.p + EXTRA_STACK; slot++) {
		setnilvalue(s2v(slot));
	}
	StkId slot = thread->top.p;
	for (const CallInfo *frame = thread->ci; frame != NULL; frame = frame->previous) {
		// A function's variable arguments lie below its frame. The base frame holds the arguments of a new coroutine.
		const Proto *proto = isLua(frame) ? ci_func(frame)->p : NULL;
		StkId start = frame->func.p;
		if (proto != NULL && proto->is_vararg && frame->u.l.savedpc > proto->code + 1) {
			start -= frame->u.l.nextraargs + proto->numparams + 1;
		}
		enum holder holder = proto != NULL || frame->previous == NULL ? HELD_BY_LUA : HELD_BY_C;
		while (slot > start) {
			if (--slot != frame->func.p || proto == NULL) {
				visit_value(walk, obj2gco(thread), s2v(slot), holder);
			} else {
				note(walk, ci_func(frame));
			}
		}
	}
}

// A state's own prototype may be a copy of a shared one.
static void visit_proto(const struct walk *walk, Proto *proto) {
	note(walk, proto->origin);
	note(walk, proto->source);
	for (int i = 0; i < proto->sizek; i++) {
		note(walk, iscollectable(&proto->k[i]) ? gcvalue(&proto->k[i]) : NULL);
	}
	for (int i = 0; i < proto->sizep; i++) {
		note(walk, proto->p[i]);
	}
	for (int i = 0; i < proto->sizeupvalues; i++) {
		note(walk, proto->upvalues[i].name);
	}
	for (int i = 0; i < proto->sizelocvars; i++) {
		note(walk, proto->locvars[i].varname);
	}
}

static void visit_object(GCObject *object, void *context) {
	struct walk *walk = context;
	switch (object->tt) {
	case LUA_VTABLE:
		visit_table(walk, gco2t(object));
		break;
	case LUA_VLCL:
		note(walk, gco2lcl(object)->p);
		break;
	case LUA_VUPVAL:
		visit_value(walk, object, gco2upv(object)->v.p, HELD_BY_LUA);
		break;
	case LUA_VCCL:
		for (int i = 0; i < gco2ccl(object)->nupvalues; i++) {
			visit_value(walk, object, &gco2ccl(object)->upvalue[i], HELD_BY_C);
		}
		break;
	case LUA_VUSERDATA:
		visit_metatable(walk, object, &gco2u(object)->metatable);
		for (int i = 0; i < gco2u(object)->nuvalue; i++) {
			visit_value(walk, object, &gco2u(object)->uv[i].uv, HELD_BY_C);
		}
		break;
	case LUA_VTHREAD:
		visit_thread(walk, gco2th(object));
		break;
	case LUA_VPROTO:
		visit_proto(walk, gco2p(object));
		break;
	default:
		break;
	}
}

bool heap_walk(lua_State *L, struct heap_visitor *visitor) {
	struct walk walk = {L, visitor, .is_complete = true};
	each_object(L, visit_object, &walk);
	for (int type = 0; type < LUA_NUMTYPES; type++) {
		visit_metatable(&walk, obj2gco(G(L)->mainthread), &G(L)->mt[type]);
	}
	if (walk.has_deferred) {
		each_object(L, finish_weak_table, &walk);
	}
	return walk.is_complete;
}
