// A safe point is a call, a return or a jump. Lua looks at the coroutine's `hookmask` there anyway, so a request is one
// more bit in that mask. A signal would do as well, but it would end a C module's poll or nanosleep with EINTR.
//
// The requester may find a coroutine that has just stopped running. The bit does no harm there, but the coroutine must
// still exist. So a request holds the state's lock, and the collector passes through that lock before it frees one.
#include "vm/safe_points.h"

#include "vm/internals.h"

#include <sched.h>
#include <stdatomic.h>

static _Atomic safe_point_handler handler_of_requests;

static void lock(global_State *g) {
	while (__atomic_exchange_n(&g->requestlock, 1, __ATOMIC_ACQUIRE) != 0) {
		sched_yield();
	}
}

static void unlock(global_State *g) {
	__atomic_store_n(&g->requestlock, 0, __ATOMIC_RELEASE);
}

// Lua reads the mask as a volatile int, which ThreadSanitizer would take for a race.
__attribute__((no_sanitize("thread"), noinline)) static void set_bit(lua_State *L) {
	__atomic_fetch_or(&L->hookmask, SAFE_POINT_BIT, __ATOMIC_SEQ_CST);
}

void skynet_vm_request_safe_point(lua_State *main_thread, lua_State *_Atomic *active, safe_point_handler handler) {
	handler_of_requests = handler;
	lock(G(main_thread));
	lua_State *L = *active;
	if (L != NULL) {
		set_bit(L);
	}
	unlock(G(main_thread));
}

void safe_points_reach(lua_State *L, int level) {
	__atomic_fetch_and(&L->hookmask, ~SAFE_POINT_BIT, __ATOMIC_SEQ_CST);
	const safe_point_handler handler = atomic_load(&handler_of_requests);
	handler(L, level);
}

void safe_points_before_free(lua_State *L) {
	lock(G(L));
	unlock(G(L));
}
