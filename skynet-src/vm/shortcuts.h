// Short cuts for the commonest cases of some instructions. Only Lua's interpreter includes this header, through its
// patch points. Each short cut gives exactly what the instruction would, or says that it does not apply.
#ifndef VM_SHORTCUTS_H
#define VM_SHORTCUTS_H

#include <lstate.h>
#include <ltable.h>
#include <lvm.h>

// The iterators of `pairs` and `ipairs`.
LUAI_FUNC int luaB_next(lua_State *L);
LUAI_FUNC int luaB_ipairsaux(lua_State *L);

// The registers of a generic `for`.
enum { FOR_ITERATOR, FOR_TABLE, FOR_KEY, FOR_CLOSING, FOR_VARIABLES };

// Whether C's `/` and `%` give what Lua's `//` and `%` do.
#define luai_isplaindivision(dividend, divisor) luai_likely((dividend) >= 0 && (divisor) > 0)

// A numeric loop jumps back by a distance that is stored in its instruction. So each round would have to wait for that
// instruction to load. The distance is nearly always the same as last time. So the jump uses a saved copy, and the
// processor can run ahead while it compares the two.
#define luai_declareloop volatile int last_distance = 0;
#define luai_loopdistance(distance)                                                                                    \
	(luai_unlikely(last_distance != (distance)) ? (void)(last_distance = (distance)) : (void)0, last_distance)

// Lua reaches each instruction by an indirect jump. A processor remembers the targets of only a few thousand of those,
// which is enough for a loop but not for the handlers of many services. It remembers far more conditional jumps. So
// some instructions first compare the next opcode with those that usually follow. These use the interpreter's `i`.
#define try_opcode(opcode)                                                                                             \
	if (GET_OPCODE(i) == (opcode)) {                                                                                   \
		goto L_##opcode;                                                                                               \
	}
#define luai_tryopcodes(first, second, third) try_opcode(first) try_opcode(second) try_opcode(third)
#define luai_breakto(first, second, third)                                                                             \
	vmfetch();                                                                                                         \
	luai_tryopcodes(first, second, third) vmdispatch(GET_OPCODE(i))

// Whether the two values are known to be equal or to differ, without a call. `*are_equal` then says which.
static inline bool luai_quickequal(const TValue *a, const TValue *b, int *are_equal) {
	if (ttisinteger(a) && ttisinteger(b)) {
		*are_equal = ivalue(a) == ivalue(b);
		return true;
	}
	if (ttisshrstring(a) && ttisshrstring(b)) {
		*are_equal = tsvalue(a) == tsvalue(b);
		return *are_equal || !has_twin_mark(tsvalue(a), tsvalue(b));
	}
	return false;
}

// luaH_get, with the search for a short string inlined.
static inline const TValue *luai_get(Table *table, const TValue *key) {
	return ttisshrstring(key) ? luaH_getshortstr(table, tsvalue(key)) : luaH_get(table, key);
}

// Finds a method in an object, or in the first classes of its chain of `__index` tables. Else gives NULL.
static inline const TValue *luai_quickmethod(lua_State *L, const TValue *object, TString *name) {
	for (int depth = 0; depth < 8 && ttistable(object) && name->tt == LUA_VSHRSTR; depth++) {
		const TValue *method = luaH_getshortstr(hvalue(object), name);
		if (!isempty(method)) {
			return method;
		}
		if (hvalue(object)->metatable == NULL) {
			break;
		}
		object = luaH_getshortstr(hvalue(object)->metatable, G(L)->tmname[TM_INDEX]);
	}
	return NULL;
}

// Makes the frame for a call of a Lua function, if nothing has to grow for it. Else gives NULL.
static inline CallInfo *luai_quickcall(lua_State *L, const CallInfo *caller, StkId function, int results) {
	CallInfo *frame = caller->next;
	if (!ttisLclosure(s2v(function)) || luai_unlikely(frame == NULL)) {
		return NULL;
	}
	const Proto *proto = clLvalue(s2v(function))->p;
	if (luai_unlikely(L->stack_last.p - L->top.p <= proto->maxstacksize || L->top.p <= function + proto->numparams)) {
		return NULL;
	}
	frame->func.p = function;
	frame->top.p = function + 1 + proto->maxstacksize;
	frame->u.l.savedpc = proto->code;
	frame->nresults = (short)results;
	frame->callstatus = 0;
	return L->ci = frame;
}

// `next` must look the last key up to find its node. A loop's closing value is nil, so the unused bytes of that value
// can store the node's index. The index is only a guess: it starts as garbage, and the table may have changed.
static inline Value *last_node_of(StkId loop) {
	return &s2v(loop + FOR_CLOSING)->value_;
}

// The place of the key that the loop is at, plus 1, among the array's slots and then the nodes. False if unknown.
static inline bool find_place(StkId loop, const Table *table, unsigned array_size, lua_Unsigned *place) {
	const TValue *key = s2v(loop + FOR_KEY);
	if (ttisnil(key) || (ttisinteger(key) && (lua_Unsigned)ivalue(key) - 1 < array_size)) {
		*place = ttisnil(key) ? 0 : (lua_Unsigned)ivalue(key);
		return true;
	}
	lua_Unsigned guess = (lua_Unsigned)last_node_of(loop)->i & (lua_Unsigned)(sizenode(table) - 1);
	const Node *node = gnode(table, guess);
	*place = array_size + guess + 1;
	return keytt(node) == rawtt(key) && keyival(node) == key->value_.i;
}

static inline bool step_pairs(lua_State *L, StkId loop, const Table *table) {
	unsigned array_size = luaH_realasize(table);
	lua_Unsigned place = 0;
	if (!ttisnil(s2v(loop + FOR_CLOSING)) || !find_place(loop, table, array_size, &place)) {
		return false;
	}
	for (; place < array_size; place++) {
		if (!isempty(&table->array[place])) {
			setivalue(s2v(loop + FOR_VARIABLES), (lua_Integer)place + 1);
			setobj2s(L, loop + FOR_VARIABLES + 1, &table->array[place]);
			return true;
		}
	}
	for (place -= array_size; place < (lua_Unsigned)sizenode(table); place++) {
		const Node *node = gnode(table, place);
		if (!isempty(gval(node))) {
			last_node_of(loop)->i = (lua_Integer)place;
			getnodekey(L, s2v(loop + FOR_VARIABLES), node);
			setobj2s(L, loop + FOR_VARIABLES + 1, gval(node));
			return true;
		}
	}
	setnilvalue(s2v(loop + FOR_VARIABLES));
	return true;
}

enum { RECORDS_AHEAD = 2 };

static inline bool step_ipairs(lua_State *L, StkId loop, const Table *table) {
	const TValue *key = s2v(loop + FOR_KEY);
	if (!ttisinteger(key) || (lua_Unsigned)ivalue(key) >= table->alimit || isempty(&table->array[ivalue(key)])) {
		return false;
	}
	setivalue(s2v(loop + FOR_VARIABLES), ivalue(key) + 1);
	setobj2s(L, loop + FOR_VARIABLES + 1, &table->array[ivalue(key)]);
	// In an agent that has been idle, each record of a list is out of the cache. So the loop asks for them early.
	const lua_Unsigned ahead = (lua_Unsigned)ivalue(key) + RECORDS_AHEAD;
	if (ahead < table->alimit && ttistable(&table->array[ahead])) {
		__builtin_prefetch(hvalue(&table->array[ahead]));
	}
	return true;
}

// Takes one step of a loop over `pairs` or `ipairs` without calling the iterator, unless a hook would see that call.
// The frame has room for the iterator's arguments, and so for a second variable.
static inline bool luai_quickstep(lua_State *L, StkId loop, int variables) {
	const TValue *iterator = s2v(loop + FOR_ITERATOR), *table = s2v(loop + FOR_TABLE);
	if (!ttislcf(iterator) || !ttistable(table) || variables > 2 || L->hookmask != 0) {
		return false;
	}
	return fvalue(iterator) == luaB_next ? step_pairs(L, loop, hvalue(table))
	                                     : fvalue(iterator) == luaB_ipairsaux && step_ipairs(L, loop, hvalue(table));
}

#endif
