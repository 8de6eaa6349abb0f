// Tasks: the pool of coroutines, running a task, and the ways in which it can stop.
//
// A task is always in one of these states:
//   spare    in the dispatcher's list `spare`, with an empty coroutine
//   forked   in the list `forked`, with its function and arguments on its stack
//   running  `is_running` is set
//   waiting  its wait is active
//   woken    its wait is still active, and it is in the list `woken`
// A task whose function returns becomes spare again. A task that raises or is killed is left to the garbage collector.
// Every end passes through `finish`, which ends the wait, tells the origin, and fails an unanswered request.
#include "core/task.h"

#include "auxiliary.h"
#include "base/assert.h"
#include "base/footprint.h"
#include "core/dispatcher.h"
#include "core/failure.h"
#include "core/interrupt.h"
#include "core/profile.h"
#include "core/trace.h"
#include "core/wait.h"
#include "vm/touches.h"
#include "vm/yield.h"

#include <string.h>

// Spare tasks beyond the first few are freed if a whole garbage collection cycle has not needed them.
enum { SPARE_KEPT = 2, SPARE_MAX = 1024 };

// Whether nothing is left of the task's last use.
static inline bool is_clean(const struct task *task) {
	return !wait_is_active(&task->wait) && !task->has_token && !task->is_forked && task->origin == NULL &&
	       !task->request.exists && list_empty(&task->list_node);
}

static void discard(lua_State *L, struct task *task) {
	ASSERT(is_clean(task) && task != task->dispatcher->running);
	*extra_space(task->thread) = &task->dispatcher->self;
	luaL_unref(L, LUA_REGISTRYINDEX, task->origin_slot);
	luaL_unref(L, LUA_REGISTRYINDEX, task->reference);
}

// Runs at the next garbage collection: it is the finalizer of an object that nothing refers to.
static int trim_spares(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	for (; dispatcher->spare_unused > 0 && dispatcher->spare_count > SPARE_KEPT; dispatcher->spare_unused--) {
		dispatcher->spare_count--;
		discard(L, CONTAINER_OF(list_shift(&dispatcher->spare), struct task, list_node));
	}
	dispatcher->spare_unused = dispatcher->spare_count;
	dispatcher->is_trimming = false;
	return 0;
}

static int schedule_trim(lua_State *L) {
	lua_newuserdatauv(L, 0, 0);
	set_finalizer(L, trim_spares);
	dispatcher_of(L)->is_trimming = true;
	return 0;
}

// A service's first tasks usually set it up: the start function, and then a request such as an agent's load.
enum { SETUP_TASKS = 3 };

// An idle service would keep a deep stack and its garbage for ever.
static void tidy(lua_State *L, struct task *task) {
	task->tidies = false;
	skynet_vm_shrink_stack(task->thread);
	if (lua_gc(L, LUA_GCISRUNNING) > 0) {
		lua_gc(L, LUA_GCSTEP, 0);
	}
	skynet_vm_shrink_heap(task->dispatcher->vm);
}

static void recycle(lua_State *L, struct task *task) {
	struct dispatcher *dispatcher = task->dispatcher;
	ASSERT(is_clean(task) && !task->is_running);
	lua_settop(task->thread, 0);
	if (task->tidies) {
		tidy(L, task);
	} else if (dispatcher->tasks_ended < SETUP_TASKS) {
		dispatcher->tasks_ended++;
		skynet_vm_shrink_heap(dispatcher->vm);
	}
	if (dispatcher->spare_count == SPARE_MAX) {
		discard(L, task);
		return;
	}
	list_append(&dispatcher->spare, &task->list_node);
	if (++dispatcher->spare_count > SPARE_KEPT && !dispatcher->is_trimming) {
		lua_pushcfunction(L, schedule_trim);
		if (lua_pcall(L, 0, 0, 0) != LUA_OK) {
			lua_pop(L, 1);
		}
	}
}

static int add_spare(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	struct task *task = lua_newuserdatauv(L, sizeof *task, TASK_TOKEN);
	*task = (struct task){.dispatcher = dispatcher, .thread = lua_newthread(L)};
	lua_setiuservalue(L, -2, TASK_THREAD);
	lua_pushboolean(L, false);
	task->origin_slot = luaL_ref(L, LUA_REGISTRYINDEX);
	task->reference = luaL_ref(L, LUA_REGISTRYINDEX);
	*extra_space(task->thread) = &task->dispatcher;
	list_append(&dispatcher->spare, &task->list_node);
	dispatcher->spare_count++;
	return 0;
}

struct task *task_acquire(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	if (dispatcher->spare_count == 0) {
		add_spare(L);
	}
	ASSERT(dispatcher->spare_count > 0 && !list_empty(&dispatcher->spare));
	struct task *task = CONTAINER_OF(dispatcher->spare.previous, struct task, list_node);
	list_remove(&task->list_node);
	if (--dispatcher->spare_count < dispatcher->spare_unused) {
		dispatcher->spare_unused = dispatcher->spare_count;
	}
	return task;
}

struct task *task_try_acquire(lua_State *L) {
	if (dispatcher_of(L)->spare_count == 0) {
		lua_pushcfunction(L, add_spare);
		if (lua_pcall(L, 0, 0, 0) != LUA_OK) {
			log_failure(L);
			return NULL;
		}
	}
	return task_acquire(L);
}

void task_set_origin(lua_State *L, struct task *task, const struct task_callbacks *callbacks) {
	ASSERT(is_clean(task) && lua_type(L, -1) == LUA_TUSERDATA);
	task->origin = lua_touserdata(L, -1);
	task->callbacks = callbacks;
	lua_pushvalue(L, -1);
	lua_rawseti(L, LUA_REGISTRYINDEX, task->origin_slot);
}

void task_drop_token(lua_State *L, struct task *task) {
	ASSERT(task->has_token);
	task->has_token = false;
	lua_rawgeti(L, LUA_REGISTRYINDEX, task->reference);
	push_anchor(L, ANCHOR_TOKENS);
	lua_getiuservalue(L, -2, TASK_TOKEN);
	lua_pushnil(L);
	lua_rawset(L, -3);
	lua_pushnil(L);
	lua_setiuservalue(L, -3, TASK_TOKEN);
	lua_pop(L, 2);
}

// Ends the task's wait, if it has one.
static void stop_waiting(lua_State *L, struct task *task) {
	wait_end(task->dispatcher, &task->wait);
	list_remove(&task->list_node);
	task->outcome = OUTCOME_NONE;
	if (task->has_token) {
		task_drop_token(L, task);
	}
}

// In a message from another harbor, a label looks the same as the session of a call.
static bool may_be_awaited(const struct task *task) {
	return !task->request.is_label || skynet_isremote(NULL, task->request.source, NULL);
}

// Detaches a task from its wait, its origin and its request. `cause` is NULL for a normal end.
static void finish(lua_State *L, struct task *task, const char *cause) {
	struct dispatcher *dispatcher = task->dispatcher;
	if (wait_is_active(&task->wait) || task->has_token || task->is_forked) {
		stop_waiting(L, task);
		task->is_forked = false;
	}
	if (is_tracing(dispatcher)) {
		trace_step(L, task->thread, cause == NULL ? "end" : "error", 0);
	}
	if (task->origin != NULL) {
		task->callbacks->ended(L, task->origin, cause == NULL || dispatcher->is_exiting);
		task->origin = NULL;
		lua_pushboolean(L, false);
		lua_rawseti(L, LUA_REGISTRYINDEX, task->origin_slot);
	}
	if (task->request.redirect_failed) {
		cause = "the service that it was redirected to has ended";
	}
	if (task->request.redirect_failed || (cause != NULL && task->request.is_open && may_be_awaited(task))) {
		fail_request(dispatcher, task->request.source, task->request.session, cause);
	}
	memset(&task->request, 0, sizeof task->request);
	task->failure_code[0] = '\0';
}

void task_kill(lua_State *L, struct task *task, const char *cause) {
	struct dispatcher *dispatcher = task->dispatcher;
	lua_State *thread = task->thread;
	ASSERT(task != dispatcher->running);
	finish(L, task, cause);
	// Its variables' __close methods run on its own stack, and may try to kill it again.
	task->is_running = true;
	bool had_raised = lua_status(thread) > LUA_YIELD;
	interrupt_set_active(dispatcher, thread);
	int status = lua_closethread(thread, L);
	interrupt_set_active(dispatcher, L);
	if (status != LUA_OK && !had_raised) {
		lua_xmove(thread, L, 1);
		log_failure(L);
	}
	discard(L, task);
}

// (error, thread) -> text, text with traceback
static int describe_failure(lua_State *L) {
	luaL_traceback(L, lua_touserdata(L, 2), push_error_text(L, 1), 0);
	return 2;
}

// The error is at the top of the task's stack.
static void fail(lua_State *L, struct task *task) {
	task->is_running = true; // the error's __tostring, or a finalizer, may try to kill it
	bool must_report = task->origin != NULL && lua_status(task->thread) == LUA_ERRMEM;
	void (*ran_out_of_memory)(lua_State * L) = must_report ? task->callbacks->ran_out_of_memory : NULL;
	lua_pushcfunction(L, describe_failure);
	lua_xmove(task->thread, L, 1);
	lua_pushvalue(L, -1);
	lua_xmove(L, task->thread, 1); // for its __close methods
	lua_pushlightuserdata(L, task->thread);
	if (lua_pcall(L, 2, 2, 0) != LUA_OK) {
		lua_pushvalue(L, -1);
	}
	log_failure_of(L, task->thread);
	task_kill(L, task, lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "error in error handling");
	lua_pop(L, 1);
	if (ran_out_of_memory != NULL) {
		ran_out_of_memory(L);
	}
}

// (value yielded, coroutine): raises the error for a yield that did not come from a skynet function.
static int refuse_yield(lua_State *L) {
	bool is_users = lua_type(L, 1) == LUA_TSTRING && strcmp(lua_tostring(L, 1), "USER") == 0;
	luaL_traceback(L, lua_touserdata(L, 2),
	               is_users ? "skynet.coroutine.yield outside skynet.coroutine.resume"
	                        : "coroutine.yield in a coroutine that skynet runs",
	               0);
	return lua_error(L);
}

// The task yielded without waiting for anything. A yield with no value hands the coroutine over to the program, which
// will resume it. A yield with a value is an error.
static void on_bare_yield(lua_State *L, struct task *task, int values) {
	lua_State *thread = task->thread;
	if (values == 0 || lua_isnil(thread, -values)) {
		lua_pop(thread, values);
		finish(L, task, NULL);
		discard(L, task);
		return;
	}
	lua_pushcfunction(L, refuse_yield);
	lua_pop(thread, values - 1);
	lua_xmove(thread, L, 1);
	lua_pushlightuserdata(L, thread);
	lua_pcall(L, 2, 0, 0);
	log_failure(L);
	task_kill(L, task, "its handler yielded");
}

static void add_to_footprint(const struct task *task) {
	skynet_footprint_note(task->dispatcher, sizeof *task->dispatcher);
	skynet_footprint_note(task, sizeof *task);
	skynet_vm_note_touches(task->thread);
}

void task_run(lua_State *L, struct task *task, int arguments) {
	struct dispatcher *dispatcher = task->dispatcher;
	struct task *outer = dispatcher->running;
	lua_State *thread = task->thread;
	ASSERT(!task->is_running && !wait_is_active(&task->wait) && list_empty(&task->list_node));
	dispatcher->running = task;
	task->is_running = true;
	if (has_anchor(dispatcher, ANCHOR_STOPWATCHES)) {
		profile_switch(L, thread, true);
	}
	if (footprint_is_recording()) {
		add_to_footprint(task);
	}
	int values = 0;
	interrupt_set_active(dispatcher, thread);
	int status = lua_resume(thread, L, arguments, &values);
	interrupt_set_active(dispatcher, L);
	if (has_anchor(dispatcher, ANCHOR_STOPWATCHES)) {
		profile_switch(L, thread, false);
	}
	ASSERT(dispatcher->running == task);
	task->is_running = false;
	dispatcher->running = outer;

	if (status == LUA_OK) {
		finish(L, task, NULL);
		recycle(L, task);
	} else if (dispatcher->is_exiting) {
		task_kill(L, task, NULL);
	} else if (status != LUA_YIELD) {
		fail(L, task);
	} else if (!wait_is_active(&task->wait)) {
		on_bare_yield(L, task, values);
	} else if (values > 0) {
		lua_pop(thread, values);
	}
}

void task_run_ready(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	while (!dispatcher->is_exiting) {
		struct list_node *next = list_shift(list_empty(&dispatcher->woken) ? &dispatcher->forked : &dispatcher->woken);
		if (next == NULL) {
			return;
		}
		struct task *task = CONTAINER_OF(next, struct task, list_node);
		ASSERT(!task->is_forked || !wait_is_active(&task->wait));
		int arguments = task->is_forked ? lua_gettop(task->thread) - 1 : 0;
		task->is_forked = false;
		wait_end(dispatcher, &task->wait);
		// A program may have closed the coroutine, or be running it now.
		if (!task->is_running) {
			task_run(L, task, arguments < 0 ? 0 : arguments);
		}
	}
}

struct task *task_prepare_to_wait(lua_State *L) {
	struct task *task = dispatcher_of(L)->running;
	if (task == NULL) {
		luaL_error(L, "attempt to yield from outside a coroutine: a service can wait only after skynet.start");
	} else if (!lua_isyieldable(L)) {
		luaL_error(L, "attempt to yield across a C-call boundary");
	} else if (wait_is_active(&task->wait) || task->has_token) {
		stop_waiting(L, task); // a plain coroutine inside the task began that wait, and the task did not yield
	}
	return task;
}

int task_suspend(lua_State *L, lua_KFunction resumed) {
	ASSERT(dispatcher_of(L)->running != NULL && wait_is_active(&dispatcher_of(L)->running->wait));
	if (L == dispatcher_of(L)->running->thread) {
		return skynet_vm_yield(L, 0, resumed);
	}
	lua_pushliteral(L, "SUSPEND"); // skynet.coroutine yields this on to the dispatcher
	return skynet_vm_yield(L, 1, resumed);
}

enum outcome task_outcome(lua_State *L) {
	struct task *task = dispatcher_of(L)->running;
	if (task == NULL || task->outcome == OUTCOME_NONE) {
		luaL_error(L, "a coroutine was resumed while it waited in skynet; use skynet.coroutine for those that do");
		return OUTCOME_NONE;
	}
	enum outcome outcome = task->outcome;
	task->outcome = OUTCOME_NONE;
	if (is_tracing(task->dispatcher)) {
		trace_step(L, task->thread, "resume", 0);
	}
	return outcome;
}
