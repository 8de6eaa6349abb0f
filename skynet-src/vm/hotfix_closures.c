// Finds, makes and replaces the closures of a state, for hot fixes.
//
// A closure is never changed in place, because a call in progress reads its code through it. A fix makes a new closure,
// and one walk of the heap replaces every reference to the old one. The walks that only search must not allocate from
// the state, so they first list addresses, and the collector waits until Lua has the list.
#include "base/buffer.h"
#include "vm/address_map.h"
#include "vm/chunk.h"
#include "vm/heap.h"
#include "vm/hotfix.h"
#include "vm/loops.h"
#include "vm/segment.h"

#include <lauxlib.h>

struct search {
	Table *wanted;              // of closures: a set of chunks' numbers
	TValue key, value;          // of tables: an entry
	struct buffer found;        // pointers
	struct address_map running; // closures that have a frame
	bool is_out_of_memory;
};

static void add_found(struct search *search, GCObject *object) {
	search->is_out_of_memory |= !buffer_append(&search->found, (const void *)&object, sizeof(void *));
}

// 0 for a function that is not from the code cache.
static lua_Integer version_of(const LClosure *closure) {
	const Proto *proto = closure->p != NULL && closure->p->origin != NULL ? closure->p->origin : closure->p;
	const struct skynet_segment *segment = proto != NULL ? segment_of((const GCObject *)proto) : NULL;
	const struct chunk *chunk = segment != NULL ? segment->contents : NULL;
	return chunk != NULL ? (lua_Integer)chunk->number : 0;
}

static void find_closure(GCObject *object, void *context) {
	struct search *search = context;
	if (object->tt == LUA_VLCL && !isempty(luaH_getint(search->wanted, version_of(gco2lcl(object))))) {
		add_found(search, object);
	} else if (object->tt == LUA_VTHREAD && gco2th(object)->status <= LUA_YIELD) {
		for (const CallInfo *frame = gco2th(object)->ci; frame != NULL; frame = frame->previous) {
			if (isLua(frame)) {
				search->is_out_of_memory |= !address_map_put(&search->running, ci_func(frame), frame);
			}
		}
	}
}

static void find_holder(GCObject *object, void *context) {
	struct search *search = context;
	const TValue *value = object->tt == LUA_VTABLE ? luaH_get(gco2t(object), &search->key) : NULL;
	if (value != NULL && !isempty(value) && luaV_rawequalobj(value, &search->value)) {
		add_found(search, object);
	}
}

static void find_table(GCObject *object, void *context) {
	if (object->tt == LUA_VTABLE) {
		add_found(context, object);
	}
}

static bool has_open_upvalue(const LClosure *closure) {
	for (int i = 0; i < closure->nupvalues; i++) {
		if (closure->upvals[i] != NULL && upisopen(closure->upvals[i])) {
			return true;
		}
	}
	return false;
}

static void push_closure_record(lua_State *L, const struct search *search, LClosure *closure) {
	lua_createtable(L, 0, 4);
	push_object(L, closure);
	lua_setfield(L, -2, "closure");
	lua_pushinteger(L, version_of(closure));
	lua_setfield(L, -2, "version");
	lua_pushinteger(L, closure->p->number);
	lua_setfield(L, -2, "number");
	const bool is_running = address_map_get(&search->running, closure) != NULL;
	if (is_running || has_open_upvalue(closure)) {
		lua_pushstring(L, is_running ? "running" : "made");
		lua_setfield(L, -2, "call");
	}
}

static int push_found(lua_State *L) {
	const struct search *search = lua_touserdata(L, 1);
	if (search->is_out_of_memory) {
		luaM_error(L);
	}
	const size_t count = search->found.size / sizeof(void *);
	lua_createtable(L, (int)count, 0);
	for (size_t i = 0; i < count; i++) {
		GCObject *object = ((GCObject **)search->found.data)[i];
		if (object->tt == LUA_VLCL) {
			push_closure_record(L, search, gco2lcl(object));
		} else {
			push_object(L, object);
		}
		lua_rawseti(L, -2, (lua_Integer)i + 1);
	}
	return 1;
}

static int run_search(lua_State *L, void (*visit)(GCObject *object, void *context), struct search *search) {
	const struct collector_pause pause = pause_collector(L);
	heap_each_object(L, visit, search);
	lua_pushcfunction(L, push_found);
	lua_pushlightuserdata(L, search);
	const int status = lua_pcall(L, 1, 1, 0);
	resume_collector(L, pause);
	buffer_free(&search->found);
	address_map_free(&search->running);
	return status == LUA_OK ? 1 : lua_error(L);
}

static int l_closures(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	return run_search(L, find_closure, &(struct search){.wanted = hvalue(value_at(L, 1))});
}

static int l_holders(lua_State *L) {
	luaL_checkany(L, 2);
	return run_search(L, find_holder, &(struct search){.key = *value_at(L, 1), .value = *value_at(L, 2)});
}

static int l_tables(lua_State *L) {
	return run_search(L, find_table, &(struct search){0});
}

static int l_new_closure(lua_State *L) {
	luaL_argcheck(L, lua_gettop(L) > 0 && ttisLclosure(value_at(L, 1)), 1, "a main function is needed");
	const lua_Integer number = luaL_checkinteger(L, 2);
	Proto *proto = clLvalue(value_at(L, 1))->p;
	while (proto->number != number) {
		int child = proto->sizep - 1;
		while (child >= 0 && proto->p[child]->number > number) {
			child--;
		}
		luaL_argcheck(L, child >= 0, 2, "no such function");
		proto = proto->p[child];
	}
	LClosure *closure = luaF_newLclosure(L, proto->sizeupvalues);
	closure->p = proto;
	push_object(L, closure);
	luaF_initupvals(L, closure);
	return 1;
}

static const TValue *successor(struct heap_visitor *visitor, LClosure *function) {
	const TValue key = object_value(function), *found = luaH_get((Table *)visitor->skipped, &key);
	return ttisLclosure(found) ? found : NULL;
}

static void ignore(struct heap_visitor *visitor, GCObject *shared) {
	(void)visitor, (void)shared;
}

static int l_replace(lua_State *L) {
	luaL_checktype(L, 1, LUA_TTABLE);
	struct heap_visitor visitor = {.replace_function = successor, .note = ignore, .skipped = hvalue(value_at(L, 1))};
	if (!loops_protect(L, &visitor) || !heap_walk(L, &visitor)) {
		luaM_error(L);
	}
	return 0;
}

void skynet_hotfix_open_closures(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"closures", l_closures}, {"holders", l_holders}, {"new_closure", l_new_closure},
		{"replace", l_replace},   {"tables", l_tables},   {NULL, NULL},
	};
	luaL_setfuncs(L, functions, 0);
}
