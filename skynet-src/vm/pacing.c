// Follows the collections of a service's state.
//
// Minor collections pay only if most objects die young. In a service that keeps replacing long-lived objects, such as a
// cache, each minor collection marks everything new and frees nearly nothing. The heap then reaches the size for a
// major collection after only a few minor ones. When that happens, the state runs only major collections for a while,
// and then tries minor ones again. Either way, the heap grows to twice its live size.
#include "vm/internals.h"
#include "vm/state.h"

enum {
	FEW_COLLECTIONS = 6, // five minor ones double the heap only if three quarters of the new objects survive
	MAJORS_IN_A_ROW = 8,
};

void pacing_after_sweep(lua_State *L) {
	struct skynet_vm *vm = vm_of(L);
	if (vm != NULL) {
		vm->collections++;
		small_heap_trim(&vm->heap);
	}
}

bool pacing_skips_minors(lua_State *L) {
	struct skynet_vm *vm = vm_of(L);
	const global_State *g = G(L);
	if (vm == NULL || g->genminormul != LUAI_GENMINORMUL || getgcparam(g->genmajormul) != LUAI_GENMAJORMUL) {
		return false;
	}
	vm->majors_left = vm->collections <= FEW_COLLECTIONS ? MAJORS_IN_A_ROW : 0;
	vm->collections = 0;
	return vm->majors_left > 0;
}

bool pacing_still_skips_minors(lua_State *L) {
	struct skynet_vm *vm = vm_of(L);
	if (vm == NULL || vm->majors_left == 0) {
		return false;
	}
	vm->collections = 0;
	return --vm->majors_left > 0;
}
