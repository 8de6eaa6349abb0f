// Lets another thread stop a handler that does not return, and lets the profiler see where a handler is.
#ifndef CORE_INTERRUPT_H
#define CORE_INTERRUPT_H

#include "core/dispatcher.h"

enum {
	INTERRUPT_TRACEBACK = 1, // log where the code is, and let it go on
	INTERRUPT_ONCE = 2,      // raise an error
	INTERRUPT_ALWAYS = 4,    // raise an error at every instruction
	INTERRUPT_SAMPLE = 8,    // give the profiler the stack
};

extern const struct skynet_stuck_handlers interrupt_handlers;

// Any thread.
void interrupt_request(struct dispatcher *dispatcher, unsigned request);

// The slow path of interrupt_set_active.
void interrupt_switch(struct dispatcher *dispatcher, lua_State *previous);

// Records which coroutine executes from now on. Call it before and after every resume.
static inline void interrupt_set_active(struct dispatcher *dispatcher, lua_State *thread) {
	struct interrupt *interrupt = &dispatcher->interrupt;
	lua_State *previous = atomic_load_explicit(&interrupt->active, memory_order_relaxed);
	atomic_store_explicit(&interrupt->active, thread, memory_order_release); // for a request's load
	// Stops only the compiler, as a full fence would slow every switch. A request that crosses this very switch may
	// then wait for the next switch, or for the next request.
	atomic_signal_fence(memory_order_seq_cst);
	if (atomic_load_explicit(&interrupt->requests, memory_order_relaxed) != 0 || interrupt->armed != NULL) {
		interrupt_switch(dispatcher, previous);
	}
}

#endif
