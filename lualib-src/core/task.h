// Tasks: the coroutines that the dispatcher runs.
#ifndef CORE_TASK_H
#define CORE_TASK_H

#include "core/dispatcher.h"
#include "core/wait.h"
#include "skynet_failure.h"

// A task's user values.
enum { TASK_THREAD = 1, TASK_TOKEN };

// How a task reports to its origin: the object that started it. Neither function may raise.
struct task_callbacks {
	void (*ended)(lua_State *L, void *origin, bool ok);
	// Follows `ended` if the task failed for lack of memory. The task and its origin are gone by then. May be NULL.
	void (*ran_out_of_memory)(lua_State *L);
};

// A userdata that holds its coroutine. The coroutine's extra space points back at it.
struct task {
	struct dispatcher *dispatcher; // see extra_space
	lua_State *thread;
	int reference;              // in the registry; keeps the task alive
	int origin_slot;            // in the registry; keeps the origin alive, even if a program closes the coroutine
	struct list_node list_node; // in the dispatcher's list of spare, forked or woken tasks
	bool is_running;            // its coroutine executes, or has resumed another
	bool is_forked;             // it has not run yet
	bool has_token;             // it is listed in ANCHOR_TOKENS
	bool wait_fails;            // its skynet.wait is in a circle, and raises when the task is resumed
	bool tidies;                // when it ends, its stack shrinks and the collector takes a step
	void *origin;               // NULL for a handler or a fork
	const struct task_callbacks *callbacks;

	struct session_wait wait;
	const char *callee_name;        // of a call by name; may be freed already, so only compare the pointer
	enum outcome outcome;           // why the task is being resumed
	const struct incoming *message; // the message that starts or resumes it
	char failure_code[sizeof((struct skynet_failure *)0)->code]; // of its latest call; empty unless that failed

	// The message that the task handles. All zero if the task is not a handler.
	struct {
		uint32_t source;
		int type, session;
		bool exists;
		bool is_open;         // `ret` may still be called
		bool is_label;        // `session` is a socket's id or the like, and no caller is known to wait for it
		bool redirect_failed; // the handler tried to redirect the request, and could not
	} request;
};

// NULL for a coroutine that the program made itself.
static inline struct task *task_of(lua_State *thread) {
	struct dispatcher **owner = *extra_space(thread);
	return owner == &(*owner)->self ? NULL : CONTAINER_OF(owner, struct task, dispatcher);
}

// The request has been answered, or somebody else will answer it.
static inline void task_close_request(struct task *task) {
	task->request.is_open = task->request.redirect_failed = false;
}

// The running task if it may still answer its request, or else NULL.
static inline struct task *task_with_open_request(lua_State *L) {
	struct task *task = dispatcher_of(L)->running;
	return task != NULL && task->request.is_open ? task : NULL;
}

// Both return a task with an empty coroutine. When memory is short, the first raises; the second logs and returns NULL.
struct task *task_acquire(lua_State *L);
struct task *task_try_acquire(lua_State *L);

// Makes the userdata at the top of the stack the origin of a task that has not run yet. Never raises.
void task_set_origin(lua_State *L, struct task *task, const struct task_callbacks *callbacks);

// Takes a task that has a token out of ANCHOR_TOKENS. Never raises.
void task_drop_token(lua_State *L, struct task *task);

// Starts or resumes a task from the coroutine L, and cleans up if the task ends. Never raises.
void task_run(lua_State *L, struct task *task, int arguments);

// Runs woken tasks, then forked ones, until there are none.
void task_run_ready(lua_State *L);

// Ends a task that is not running, closing its variables and failing its request.
void task_kill(lua_State *L, struct task *task, const char *cause);

// Returns the running task, with no active wait. Raises if L cannot yield to the dispatcher.
struct task *task_prepare_to_wait(lua_State *L);

// Yields until the wait ends. The caller must return the result to Lua at once. `resumed` must call task_outcome before
// anything else.
int task_suspend(lua_State *L, lua_KFunction resumed);
enum outcome task_outcome(lua_State *L);

#endif
