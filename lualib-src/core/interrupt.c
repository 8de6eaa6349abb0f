// Interrupting Lua code that does not return, at no cost to code that does.
//
// Another thread sets a bit in `requests`, and asks for a safe point (vm/safe_points.h) in the active coroutine. The
// profiler's sample is taken right there. A C function that yields does not return, so a switch of coroutines takes a
// sample too.
//
// The other requests need the Lua stack, so the safe point sets a debug hook for them. If another coroutine is resumed
// before the debug hook has run, the debug hook moves there. At most one coroutine has it at a time. A debug hook that
// the coroutine had before, such as the debugger's, still gets its events.
#include "core/interrupt.h"

#include "core/dispatcher.h"
#include "core/sample.h"
#include "core/task.h"
#include "vm/frames.h"
#include "vm/safe_points.h"

static void on_debug_hook(lua_State *L, lua_Debug *event);

static void arm(struct interrupt *interrupt, lua_State *L) {
	interrupt->hook = lua_gethook(L) == on_debug_hook ? NULL : lua_gethook(L);
	interrupt->mask = interrupt->hook != NULL ? lua_gethookmask(L) : 0;
	interrupt->count = lua_gethookcount(L);
	interrupt->countdown = skynet_vm_hook_countdown(L);
	lua_sethook(L, on_debug_hook, LUA_MASKCOUNT | interrupt->mask, 1);
}

static void disarm(const struct interrupt *interrupt, lua_State *L) {
	if (lua_gethook(L) == on_debug_hook) { // else the program has set another meanwhile
		lua_sethook(L, interrupt->hook, interrupt->mask, interrupt->count);
		skynet_vm_set_hook_countdown(L, interrupt->countdown);
	}
}

// Puts our debug hook on the active coroutine if there are requests. Any other coroutine gets its own debug hook back.
static void rearm(struct interrupt *interrupt) {
	if (interrupt->armed != NULL) {
		disarm(interrupt, interrupt->armed);
	}
	interrupt->armed = interrupt->requests & ~(unsigned)INTERRUPT_SAMPLE ? interrupt->active : NULL;
	if (interrupt->armed != NULL) {
		arm(interrupt, interrupt->armed);
	}
}

static void sample_if_due(struct dispatcher *dispatcher, lua_State *L, int level) {
	if (atomic_fetch_and(&dispatcher->interrupt.requests, ~(unsigned)INTERRUPT_SAMPLE) & INTERRUPT_SAMPLE) {
		sample_stack(dispatcher->running != NULL ? dispatcher->running->thread : dispatcher->main, L, level);
	}
}

void interrupt_switch(struct dispatcher *dispatcher, lua_State *previous) {
	if (previous != NULL && !dispatcher->is_closing) {
		sample_if_due(dispatcher, previous, 0);
	}
	rearm(&dispatcher->interrupt);
}

// Gives a call, a return or a line to the debug hook that ours has replaced.
static void pass_on(const struct interrupt *interrupt, lua_State *L, lua_Debug *event) {
	int bit = event->event == LUA_HOOKTAILCALL ? LUA_MASKCALL : 1 << event->event;
	lua_Hook hook = lua_gethook(L);
	if (hook == on_debug_hook) {
		hook = interrupt->mask & bit ? interrupt->hook : NULL;
	} else if (!(lua_gethookmask(L) & bit)) {
		hook = NULL;
	}
	if (hook != NULL) {
		hook(L, event);
	}
}

static void on_debug_hook(lua_State *L, lua_Debug *event) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	struct interrupt *interrupt = &dispatcher->interrupt;
	bool is_count = event->event == LUA_HOOKCOUNT;
	unsigned requests = is_count ? atomic_fetch_and(&interrupt->requests, INTERRUPT_ALWAYS | INTERRUPT_SAMPLE) : 0;
	if (L != interrupt->armed) {
		lua_sethook(L, NULL, 0, 0); // a new coroutine inherits the debug hook of its creator
	}
	rearm(interrupt);
	if (!is_count) {
		pass_on(interrupt, L, event);
	}
	if (requests & INTERRUPT_TRACEBACK) {
		luaL_traceback(L, L, "The handler is still running:", 0);
		skynet_error(dispatcher->context, "%s", lua_tostring(L, -1));
		skynet_note_traceback(dispatcher->context, lua_tostring(L, -1));
		lua_pop(L, 1);
	}
	if (requests & INTERRUPT_ALWAYS) {
		dispatcher->is_exiting = true;
	}
	if (requests & (INTERRUPT_ONCE | INTERRUPT_ALWAYS)) {
		luaL_error(L, "signal 0");
	}
}

static void on_safe_point(lua_State *L, int level) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	sample_if_due(dispatcher, L, level);
	rearm(&dispatcher->interrupt);
}

void interrupt_request(struct dispatcher *dispatcher, unsigned request) {
	dispatcher->interrupt.requests |= request;
	struct skynet_vm *vm = dispatcher->vm;
	if (vm != NULL) {
		skynet_vm_request_safe_point(skynet_vm_state(vm), &dispatcher->interrupt.active, on_safe_point);
	}
}

// A service that has been killed is stopped again at every instruction, so no pcall can keep it going.
static void on_stuck(void *dispatcher, bool ended) {
	interrupt_request(dispatcher, ended ? INTERRUPT_ALWAYS : INTERRUPT_TRACEBACK);
}

static void on_sample_due(void *dispatcher) {
	interrupt_request(dispatcher, INTERRUPT_SAMPLE);
}

static size_t heap_size(void *instance) {
	const struct skynet_vm *vm = ((struct dispatcher *)instance)->vm;
	return vm != NULL ? skynet_vm_used(vm) : 0;
}

const struct skynet_stuck_handlers interrupt_handlers = {
	.stuck = on_stuck, .heap_size = heap_size, .sample_due = on_sample_due};
