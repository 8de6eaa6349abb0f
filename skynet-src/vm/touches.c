// A bit in a coroutine's `hookmask` makes Lua stop before each instruction, as it does for a debug hook. The operands
// then show which closures, upvalues and parts of tables the instruction will touch. Nothing is changed, and no Lua
// code can notice. The first instruction after the recording clears the bit.
#include "vm/touches.h"

#include "base/footprint.h"
#include "vm/internals.h"

#include <lopcodes.h>

// Of a larger array, set of nodes or userdata, nobody knows which part a C function reads.
enum { SMALL_BYTES = 200 };

// How many tables of a chain of `__index` are followed.
enum { LONGEST_CHAIN = 3 };

#define note(object) skynet_footprint_note(object, sizeof *(object))

static void note_if_small(const void *start, size_t size) {
	if (size > 0 && size <= SMALL_BYTES) {
		skynet_footprint_note(start, size);
	}
}

void skynet_vm_note_table(const void *address) {
	const Table *table = address;
	note(table);
	note_if_small(table->array, table->alimit * sizeof(TValue));
	note_if_small(table->node, (size_t)allocsizenode(table) * sizeof(Node));
}

// For a value that is given to a C function. Other services keep shared objects in the cache.
static void note_object(const TValue *value) {
	if (!iscollectable(value) || luai_isshared(gcvalue(value))) {
		return;
	}
	if (ttistable(value)) {
		skynet_vm_note_table(hvalue(value));
	} else if (ttisfulluserdata(value)) {
		note(uvalue(value));
		note_if_small(uvalue(value), sizeudata(uvalue(value)->nuvalue, uvalue(value)->len));
	} else {
		note(gcvalue(value));
	}
}

static const TValue *note_field(Table *table, const TValue *key) {
	note(table);
	const TValue *value = luaH_get(table, key);
	note(value);
	if (ttisshrstring(key)) {
		const Node *node = gnode(table, lmod(tsvalue(key)->hash, sizenode(table)));
		for (note(node); gval(node) != value && gnext(node) != 0; note(node)) {
			node += gnext(node);
		}
	}
	return value;
}

void skynet_vm_note_items(const void *address, size_t count) {
	const Table *table = address;
	note(table);
	skynet_footprint_note(table->array, (count < table->alimit ? count : table->alimit) * sizeof(TValue));
}

void skynet_vm_note_field(const void *table, const void *key) {
	if (key != NULL) {
		const TValue value = object_value((void *)key);
		note_field((Table *)table, &value);
	}
}

static void note_access(lua_State *L, const TValue *subject, const TValue *key) {
	const TValue index = object_value(G(L)->tmname[TM_INDEX]);
	for (int i = 0; i < LONGEST_CHAIN && !isempty(subject); i++) {
		if (ttistable(subject) && (luai_isshared(hvalue(subject)) || !isempty(note_field(hvalue(subject), key)))) {
			return;
		}
		Table *metatable = ttistable(subject)          ? hvalue(subject)->metatable
		                   : ttisfulluserdata(subject) ? uvalue(subject)->metatable
		                                               : G(L)->mt[ttype(subject)];
		if (metatable == NULL) {
			return;
		}
		note(&G(L)->tmname[TM_INDEX]);
		subject = note_field(metatable, &index);
	}
}

static const TValue *note_upvalue(const LClosure *closure, int index) {
	note(&closure->upvals[index]);
	note(closure->upvals[index]);
	note(closure->upvals[index]->v.p);
	return closure->upvals[index]->v.p;
}

static void note_call(lua_State *L, StkId function, StkId end) {
	if (L->ci->next != NULL) {
		note(L->ci->next);
	}
	skynet_footprint_note(function, (size_t)(end - function + 2) * sizeof *function);
	if (ttisLclosure(s2v(function))) {
		note(clLvalue(s2v(function)));
		return;
	}
	if (ttisCclosure(s2v(function))) {
		const CClosure *closure = clCvalue(s2v(function));
		skynet_footprint_note(closure, sizeCclosure(closure->nupvalues));
		for (int i = 0; i < closure->nupvalues; i++) {
			note_object(&closure->upvalue[i]);
		}
	}
	for (StkId argument = function + 1; argument < end; argument++) {
		note_object(s2v(argument));
	}
}

static void note_closer(lua_State *L, const TValue *value) {
	if (ttistable(value) && hvalue(value)->metatable != NULL) {
		const TValue name = object_value(G(L)->tmname[TM_CLOSE]);
		note(&G(L)->tmname[TM_CLOSE]);
		note_object(note_field(hvalue(value)->metatable, &name));
	}
}

static void note_instruction(lua_State *L, Instruction instruction) {
	const LClosure *closure = ci_func(L->ci);
	const TValue *constants = closure->p->k;
	StkId base = L->ci->func.p + 1;
	int a = GETARG_A(instruction), b = getarg(instruction, POS_B, SIZE_B), c = getarg(instruction, POS_C, SIZE_C);
	note(L->ci);
	note(base + a);
	switch (GET_OPCODE(instruction)) {
	case OP_GETUPVAL:
	case OP_SETUPVAL:
		note_upvalue(closure, b);
		break;
	case OP_GETTABUP:
		note_access(L, note_upvalue(closure, b), &constants[c]);
		break;
	case OP_SETTABUP:
		note_access(L, note_upvalue(closure, a), &constants[b]);
		break;
	case OP_GETTABLE:
		note_access(L, s2v(base + b), s2v(base + c));
		break;
	case OP_SETTABLE:
		note_access(L, s2v(base + a), s2v(base + b));
		break;
	case OP_GETI:
		note_access(L, s2v(base + b), &(TValue){{.i = c}, LUA_VNUMINT});
		break;
	case OP_SETI:
		note_access(L, s2v(base + a), &(TValue){{.i = b}, LUA_VNUMINT});
		break;
	case OP_GETFIELD:
		note_access(L, s2v(base + b), &constants[c]);
		break;
	case OP_SETFIELD:
		note_access(L, s2v(base + a), &constants[b]);
		break;
	case OP_SELF:
		note_access(L, s2v(base + b), TESTARG_k(instruction) ? &constants[c] : s2v(base + c));
		break;
	case OP_CALL:
	case OP_TAILCALL:
		note_call(L, base + a, b != 0 ? base + a + b : L->top.p);
		break;
	case OP_TFORCALL:
		note_call(L, base + a, base + a + 2);
		break;
	case OP_TBC:
		note_closer(L, s2v(base + a));
		break;
	default:
		break;
	}
}

// Another thread may be setting the bit of a safe point.
int touches_before(lua_State *L, uint32_t instruction) {
	if (!footprint_is_recording() || !footprint_step()) {
		__atomic_fetch_and(&L->hookmask, ~TOUCHES_BIT, __ATOMIC_RELAXED);
		return false;
	}
	note(ci_func(L->ci));
	note_instruction(L, instruction);
	return true;
}

static void note_thread(const lua_State *L) {
	skynet_footprint_note((const char *)L - LUA_EXTRASPACE, LUA_EXTRASPACE + sizeof *L);
	note(L->ci);
	if (L->ci->next != NULL) {
		note(L->ci->next);
	}
	skynet_footprint_note(L->top.p - 1, LUA_MINSTACK / 2 * sizeof *L->top.p);
}

void skynet_vm_note_touches(lua_State *L) {
	const global_State *g = G(L);
	note_thread(L);
	skynet_footprint_note(g->mainthread, offsetof(lua_State, stack_last));
	note(&g->mainthread->nCcalls);
	skynet_footprint_note(g, offsetof(global_State, sweepgc));
	skynet_footprint_note(g->ud, 64); // what the allocator uses most
	note(&g->mt[LUA_TSTRING]);
	skynet_vm_note_table(hvalue(&g->l_registry));
	__atomic_fetch_or(&L->hookmask, TOUCHES_BIT, __ATOMIC_RELAXED);
}
