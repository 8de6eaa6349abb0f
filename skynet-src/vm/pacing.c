// Sets the pace of a service's generational collector, unless the program has set its own.
//
// Lua runs a minor collection whenever the heap has grown by a fifth. That is too often for a small, busy service, so
// its young generation slowly grows. A service that seldom collects can afford to do so twice as often, and a node may
// have thousands of those, so their young generation is halved.
//
// Minor collections pay only if most objects die young. In a service that keeps replacing long-lived objects, such as a
// cache, each minor collection marks everything new and frees nearly nothing. The heap then reaches the size for a
// major collection after only a few minor ones. When that happens, the state runs only major collections for a while,
// and then tries minor ones again. Either way, the heap grows to twice its live size.
#include "base/node_clock.h"
#include "os/clock.h"
#include "vm/internals.h"
#include "vm/state.h"

enum {
	BUSY_INTERVAL_MS = 2,
	QUIET_INTERVAL_MS = 500,
	BUSY_YOUNG_BYTES = 64 * 1024,
	// A service that goes idle keeps its garbage, so it must allocate this many bytes for each extra byte that it gets.
	GROWTH_DIVISOR = 128,
	LARGEST_HALVED_BYTES = 1024 * 1024,
	FEW_COLLECTIONS = 6, // five minor ones double the heap only if three quarters of the new objects survive
	MAJORS_IN_A_ROW = 8,
};

// NULL if the pace is not ours to set.
static struct pace *pace_of(const global_State *g) {
	struct skynet_vm *vm = vm_of(g->mainthread);
	bool is_default = g->genminormul == LUAI_GENMINORMUL && getgcparam(g->genmajormul) == LUAI_GENMAJORMUL;
	return vm != NULL && is_default ? &vm->pace : NULL;
}

void pacing_after_sweep(lua_State *L) {
	struct skynet_vm *vm = vm_of(L);
	if (vm != NULL) {
		vm->pace.collections++;
		small_heap_trim(&vm->heap);
	}
}

l_mem pacing_young_bytes(const global_State *g, l_mem usual) {
	struct pace *pace = pace_of(g);
	if (pace == NULL) {
		return usual;
	}
	uint64_t now = node_clock_ns(), interval_ms = (now - pace->collected_at) / NS_PER_MS;
	bool is_quiet = pace->collected_at == 0 || interval_ms >= QUIET_INTERVAL_MS;
	pace->collected_at = now;
	if (is_quiet) {
		pace->extra_bytes = 0;
		return usual <= LARGEST_HALVED_BYTES ? usual / 2 : usual;
	}
	if (interval_ms >= BUSY_INTERVAL_MS) {
		pace->extra_bytes /= 2;
	} else if (usual + pace->extra_bytes < BUSY_YOUNG_BYTES) {
		pace->extra_bytes += (int)(usual + pace->extra_bytes) / GROWTH_DIVISOR;
	}
	return usual + pace->extra_bytes;
}

lu_mem pacing_extra_bytes(const global_State *g) {
	const struct pace *pace = pace_of(g);
	return pace != NULL ? (lu_mem)pace->extra_bytes : 0;
}

bool pacing_skips_minors(const global_State *g) {
	struct pace *pace = pace_of(g);
	if (pace == NULL) {
		return false;
	}
	pace->majors_left = pace->collections <= FEW_COLLECTIONS ? MAJORS_IN_A_ROW : 0;
	pace->collections = 0;
	return pace->majors_left > 0;
}

bool pacing_still_skips_minors(const global_State *g) {
	struct pace *pace = pace_of(g);
	if (pace == NULL || pace->majors_left == 0) {
		return false;
	}
	pace->collections = 0;
	return --pace->majors_left > 0;
}
