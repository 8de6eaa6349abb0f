// The state of one Lua service. The files of this folder are the C half of `skynet`: they turn the service's messages
// into coroutines that run, wait and run again.
//
// A task is a coroutine that the dispatcher runs: a handler, a fork or an event's function. An event is a timer, a
// watch, a shutdown hook or an expected reply; it has no coroutine until it fires. Both wait on a session.
//
// A file uses only files that are listed above it:
//   sessions, stack, sample          the table of sessions; helpers for the Lua stack; stacks for the profiler
//   dispatcher                       this state
//   log_line, log                    log lines
//   failure, wait, interrupt         logging errors; waiting on a session; stopping an endless loop
//   profile, trace, outgoing         CPU time; tracing; reading a message from Lua's arguments
//   task
//   event
//   node, forward, answer, control   the functions that Lua calls
//   call, waiters, router, shard, relay
//   dispatch                         incoming messages
//   start, library                   starting a service; the tables of functions
//   service                          what the module snlua calls
//
// Three rules hold in all of them:
// - Only the thread that runs the service touches this state. `vm` and `interrupt` are the exceptions.
// - Outside a task, no lua_pcall is active. Code there calls only what cannot raise, or uses lua_pcall itself.
// - Any Lua allocation may run a finalizer that calls these functions again. So nothing allocates while a list or the
//   table of sessions is half changed.
#ifndef CORE_DISPATCHER_H
#define CORE_DISPATCHER_H

#include "base/list.h"
#include "core/sessions.h"
#include "skynet_host.h"
#include "skynet_vm.h"

#include <lauxlib.h>
#include <lua.h>
#include <stdatomic.h>

// Lua values that C needs. They are anchored at integer keys of the registry.
enum anchor {
	ANCHOR_SKYNET,      // the table `skynet`
	ANCHOR_PROTOCOLS,   // name or message type -> protocol
	ANCHOR_STARTING,    // the string "_starting"
	ANCHOR_EVENTS,      // keeps pending events alive
	ANCHOR_EVENT_CLASS, // the metatable of events
	ANCHOR_TOKENS,      // token -> the task that sleeps on it
	ANCHOR_CALLBACK,    // core.callback's function
	ANCHOR_TRACER,      // core.set_tracer's function
	ANCHOR_STOPWATCHES, // coroutine -> skynet.profile's record
	ANCHOR_INITS,       // the functions of skynet.init that wait for the start, or false after the start
	ANCHOR_YIELDING,    // the part of skynet.require that loads in coroutines
	ANCHOR_COUNT
};

// Anchors come after Lua's own entries and after the free list of luaL_ref.
enum { FIRST_ANCHOR_KEY = LUA_RIDX_LAST + 2 };

// A message, valid until the callback that brought it returns.
struct incoming {
	int type, session;
	uint32_t source;
	const void *payload;
	size_t size;
};

// The state of interrupt.c.
struct interrupt {
	atomic_uint requests;       // INTERRUPT_ bits; any thread may set them
	lua_State *_Atomic active;  // the coroutine that is executing
	lua_State *armed;           // the coroutine that has our debug hook, or NULL
	lua_Hook hook;              // the debug hook that `armed` had before,
	int mask, count, countdown; // and its settings
};

// A call that a C library has sent by itself, and whose answer needs no task.
struct native_call {
	int session; // 0 while no answer is expected
	// Gets the reply or the error, outside any task. It must not raise.
	void (*on_answer)(lua_State *L, struct native_call *call, const struct incoming *answer);
};

// Part of a function for core.callback. It sees each message first, and returns whether it has handled it. It must not
// run Lua code or raise.
struct shortcut {
	bool (*handle)(struct shortcut *shortcut, const struct incoming *message);
};

struct task;

struct dispatcher {
	struct dispatcher *self; // see extra_space
	struct skynet_context *context;
	uint32_t handle;
	uint32_t lua_messages; // handled so far; it wraps
	lua_State *main;
	struct skynet_vm *_Atomic vm;

	struct task *running;                  // the innermost task that is running, or NULL
	const struct incoming *message;        // the message that is being dispatched, or NULL
	struct list_node woken, forked, spare; // lists of tasks
	struct sessions sessions;
	unsigned anchors_set; // a bit for each anchor that set_anchor has set

	// Programs may replace skynet.pack and the like at any time, so every message looks them up. These keys make it
	// fast.
	const struct skynet_vm_key *id_key, *dispatch_key, *pack_key, *unpack_key, *ret_key;
	const void *skynet_table, *protocols; // their anchors keep them alive

	// For a C library that works on every message. Both are NULL until it sets them, and it keeps them alive.
	struct native_call *native_call;
	void *watcher_state; // what the watcher of guarded tables needs

	struct shortcut *shortcut; // of core.callback's function, or NULL

	int spare_count;
	int spare_unused;               // the lowest spare_count since the last garbage collection
	int event_count, event_peak;    // entries of ANCHOR_EVENTS
	uint64_t last_fired, last_base; // see wait_set_timer
	size_t memory_limit;            // from skynet.memlimit, or 0
	bool is_loading;                // the service's file is running
	bool holds_replies;             // skynet._hold_replies has been called
	bool has_failed;                // the start function has raised
	bool is_exiting;                // the service has ended; no task is resumed any more
	bool is_closing;                // the Lua state is being closed
	bool is_trimming;               // the next garbage collection frees unused spare tasks
	uint8_t tasks_ended;            // counts only the first few

	struct interrupt interrupt;
};

void dispatcher_init(struct dispatcher *dispatcher, struct skynet_context *context);

// Puts `memory_limit` into effect, unless the service is still loading.
void dispatcher_apply_memory_limit(struct dispatcher *dispatcher);

// A coroutine's extra space holds the address of a pointer to the dispatcher. That pointer is the field `dispatcher` of
// the coroutine's task or, for a coroutine that has no task, the dispatcher's field `self`.
static inline struct dispatcher ***extra_space(lua_State *L) {
	return (struct dispatcher ***)lua_getextraspace(L);
}

static inline struct dispatcher *dispatcher_of(lua_State *L) {
	return **extra_space(L);
}

static inline bool has_anchor(const struct dispatcher *dispatcher, enum anchor anchor) {
	return (dispatcher->anchors_set & 1U << anchor) != 0;
}

// Returns the value's type.
static inline int push_anchor(lua_State *L, enum anchor anchor) {
	return lua_rawgeti(L, LUA_REGISTRYINDEX, FIRST_ANCHOR_KEY + anchor);
}

// Pops a value into an anchor.
static inline void set_anchor(lua_State *L, enum anchor anchor) {
	lua_rawseti(L, LUA_REGISTRYINDEX, FIRST_ANCHOR_KEY + anchor);
	dispatcher_of(L)->anchors_set |= 1U << anchor;
}

// If the value at `index` is a closure of `function`, gives the userdata in this upvalue, which begins with a shortcut.
static inline struct shortcut *shortcut_in_upvalue(lua_State *L, int index, lua_CFunction function, int upvalue) {
	if (lua_tocfunction(L, index) != function) {
		return NULL;
	}
	lua_getupvalue(L, index, upvalue);
	struct shortcut *shortcut = lua_touserdata(L, -1);
	lua_pop(L, 1);
	return shortcut;
}

// Pushes skynet[name]. Programs replace these functions, so C must not call its own versions directly.
static inline void push_skynet_field(lua_State *L, const char *name) {
	push_anchor(L, ANCHOR_SKYNET);
	lua_getfield(L, -1, name);
	lua_remove(L, -2);
}

#endif
