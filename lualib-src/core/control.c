// What a service does with its own tasks: fork, sleep, wake, kill, list, and end them all.
#include "core/control.h"

#include "core/dispatcher.h"
#include "core/event.h"
#include "core/sessions.h"
#include "core/stack.h"
#include "core/task.h"
#include "core/trace.h"
#include "core/wait.h"

int l_fork(lua_State *L) {
	check_callable(L, 1);
	int count = lua_gettop(L);
	struct task *task = task_acquire(L);
	task->is_forked = true;
	list_append(&task->dispatcher->forked, &task->list_node);
	if (!lua_checkstack(task->thread, count + 1)) {
		task_kill(L, task, NULL);
		return luaL_error(L, "not enough memory for the arguments of a fork");
	}
	lua_xmove(L, task->thread, count);
	push_thread(L, task->thread);
	return 1;
}

// The stack of a sleeping task holds only its token. The usual token is the task's own coroutine, which needs no entry
// in ANCHOR_TOKENS.
enum { TOKEN = 1 };

static void list_token(lua_State *L, struct task *task) {
	if (!has_anchor(task->dispatcher, ANCHOR_TOKENS)) {
		lua_newtable(L);
		set_anchor(L, ANCHOR_TOKENS);
	}
	push_anchor(L, ANCHOR_TOKENS);
	lua_pushvalue(L, TOKEN);
	if (lua_rawget(L, -2) != LUA_TNIL) {
		luaL_error(L, "token duplicative: another coroutine is waiting on it");
	}
	lua_pushvalue(L, TOKEN);
	lua_pushlightuserdata(L, task);
	lua_rawset(L, -4);
	lua_pop(L, 2);
	lua_rawgeti(L, LUA_REGISTRYINDEX, task->reference);
	lua_pushvalue(L, TOKEN);
	lua_setiuservalue(L, -2, TASK_TOKEN);
	lua_pop(L, 1);
	task->has_token = true;
}

static struct task *begin_sleep(lua_State *L) {
	struct task *task = task_prepare_to_wait(L);
	lua_settop(L, TOKEN);
	if (!lua_toboolean(L, TOKEN)) {
		lua_pushthread(L);
		lua_replace(L, TOKEN);
	}
	if (is_tracing(task->dispatcher)) {
		trace_step(L, task->thread, "sleep", 0);
	}
	if (lua_tothread(L, TOKEN) != task->thread) {
		list_token(L, task);
	}
	wait_begin(task->dispatcher, &task->wait, FOR_SLEEP, new_session(task->dispatcher));
	return task;
}

static enum outcome end_sleep(lua_State *L) {
	enum outcome outcome = task_outcome(L);
	struct task *task = dispatcher_of(L)->running;
	if (task->has_token) {
		task_drop_token(L, task);
	}
	return outcome;
}

static int after_sleep(lua_State *L, int status, lua_KContext unused) {
	(void)status;
	(void)unused;
	if (end_sleep(L) != OUTCOME_WOKEN) {
		return 0;
	}
	lua_pushliteral(L, "BREAK");
	return 1;
}

static int after_wait(lua_State *L, int status, lua_KContext unused) {
	(void)status;
	(void)unused;
	end_sleep(L);
	if (dispatcher_of(L)->running->wait_fails) {
		return luaL_error(L, "a circle of waits: the code that is to end this skynet.wait waits for this coroutine");
	}
	return 0;
}

static int sleep_for(lua_State *L, uint64_t delay) {
	struct task *task = begin_sleep(L);
	wait_set_timer(task->dispatcher, &task->wait, delay);
	return task_suspend(L, after_sleep);
}

int l_sleep(lua_State *L) {
	uint64_t delay = check_delay(L, 1);
	lua_remove(L, 1);
	return sleep_for(L, delay);
}

int l_yield(lua_State *L) {
	lua_settop(L, 0);
	return sleep_for(L, 0);
}

int l_wait(lua_State *L) {
	begin_sleep(L)->wait_fails = false;
	return task_suspend(L, after_wait);
}

// The task that a coroutine or a fired event stands for, or NULL.
static struct task *to_task(lua_State *L, int index) {
	if (lua_isthread(L, index)) {
		return task_of(lua_tothread(L, index));
	}
	struct event *event = to_event(L, index);
	return event != NULL ? event->task : NULL;
}

static bool is_asleep(const struct task *task) {
	return wait_is_active(&task->wait) && task->wait.session.purpose == FOR_SLEEP;
}

static struct task *find_sleeper(lua_State *L) {
	struct task *task = to_task(L, TOKEN);
	if (task != NULL && is_asleep(task) && !task->has_token) {
		return task;
	}
	if (!has_anchor(dispatcher_of(L), ANCHOR_TOKENS)) {
		return NULL;
	}
	push_anchor(L, ANCHOR_TOKENS);
	lua_pushvalue(L, TOKEN);
	lua_rawget(L, -2);
	task = lua_touserdata(L, -1);
	return task != NULL && is_asleep(task) ? task : NULL;
}

int l_wakeup(lua_State *L) {
	lua_settop(L, TOKEN);
	struct task *task = find_sleeper(L);
	if (task == NULL) {
		return 0;
	}
	if (task->outcome != OUTCOME_WOKEN) {
		task->outcome = OUTCOME_WOKEN;
		list_append(&task->dispatcher->woken, &task->list_node);
	}
	lua_pushboolean(L, true);
	return 1;
}

// Whether only skynet.wakeup can end the task's wait.
static bool is_in_wait(const struct task *task) {
	return task != NULL && is_asleep(task) && !task->wait.session.timer_due && task->outcome != OUTCOME_WOKEN;
}

// (coroutine) -> whether it is in skynet.wait
int l_is_in_wait(lua_State *L) {
	lua_pushboolean(L, is_in_wait(to_task(L, 1)));
	return 1;
}

// (token) -> the coroutine that is in skynet.wait on it, and the objects in which the dispatcher keeps the token
int l_find_sleeper(lua_State *L) {
	lua_settop(L, TOKEN);
	const struct task *task = find_sleeper(L);
	if (!is_in_wait(task)) {
		return 0;
	}
	push_thread(L, task->thread);
	lua_rawgeti(L, LUA_REGISTRYINDEX, task->reference);
	push_anchor(L, ANCHOR_TOKENS);
	return 3;
}

// (token): makes the skynet.wait on it raise an error
int l_fail_wait(lua_State *L) {
	lua_settop(L, TOKEN);
	struct task *task = find_sleeper(L);
	luaL_argcheck(L, is_in_wait(task), TOKEN, "no coroutine waits on it");
	task->wait_fails = true;
	return l_wakeup(L);
}

static bool is_busy(const struct task *task) {
	return task->is_running || is_executing(task->thread);
}

int l_kill(lua_State *L) {
	lua_settop(L, 1);
	struct event *event = to_event(L, 1);
	if (event != NULL && event_cancel(L, event)) {
		return 1;
	}
	struct task *task = to_task(L, 1);
	if (task == NULL || is_busy(task) || (!task->is_forked && !wait_is_active(&task->wait))) {
		return 0;
	}
	task_kill(L, task, "its handler was killed");
	return 1;
}

static struct task *waiting_task(struct session *session) {
	bool is_task = session->purpose == FOR_CALL || session->purpose == FOR_SLEEP;
	return is_task ? CONTAINER_OF(session, struct task, wait.session) : NULL;
}

// Closing a task runs the program's code, which may kill others, so they are listed first.
static void close_waiting_tasks(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	for (struct session *session = NULL; (session = sessions_next(&dispatcher->sessions, session)) != NULL;) {
		struct task *task = waiting_task(session);
		if (task != NULL && !task->is_running) {
			task->outcome = OUTCOME_WOKEN;
			list_remove(&task->list_node);
			list_append(&dispatcher->woken, &task->list_node);
		}
	}
	while (!list_empty(&dispatcher->woken)) {
		struct task *task = CONTAINER_OF(list_shift(&dispatcher->woken), struct task, list_node);
		if (!is_busy(task)) {
			task_kill(L, task, NULL);
		}
	}
}

// The runtime fails all pending requests. If the caller cannot yield, an error unwinds its stack and is not logged.
static int end_service(lua_State *L, int status, lua_KContext unused) {
	(void)status;
	(void)unused;
	struct dispatcher *dispatcher = dispatcher_of(L);
	if (!dispatcher->is_exiting && !dispatcher->is_closing) {
		dispatcher->is_exiting = true;
		close_waiting_tasks(L);
		skynet_command(dispatcher->context, "EXIT", dispatcher->has_failed ? "failed" : NULL);
	}
	if (!lua_isyieldable(L)) {
		return luaL_error(L, "the service has exited");
	}
	lua_pushliteral(L, "QUIT");
	return lua_yield(L, 1);
}

int l_exit(lua_State *L) {
	push_skynet_field(L, "send");
	lua_pushliteral(L, ".launcher");
	lua_pushliteral(L, "lua");
	lua_pushliteral(L, "REMOVE");
	lua_pushinteger(L, dispatcher_of(L)->handle);
	lua_pushboolean(L, false);
	lua_callk(L, 5, 0, 0, end_service);
	return end_service(L, LUA_OK, 0);
}

int l_mark_failed(lua_State *L) {
	dispatcher_of(L)->has_failed = true;
	return 0;
}

// Watches and shutdown hooks are not work in progress: a service that has only those is idle.
static bool is_work(const struct session *session) {
	return session->purpose != FOR_WATCH && session->purpose != FOR_SHUTDOWN && session->purpose != FOR_DROPPING;
}

// -> "lua" messages handled, calls not yet answered, and "lua" handlers that have not returned
int l_count_requests(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	lua_Integer handlers = 0;
	for (struct session *session = NULL; (session = sessions_next(&dispatcher->sessions, session)) != NULL;) {
		const struct task *task = waiting_task(session);
		handlers += task != NULL && task->request.exists && task->request.type == PTYPE_RESERVED_LUA;
	}
	lua_pushinteger(L, dispatcher->lua_messages);
	lua_pushinteger(L, (lua_Integer)skynet_pending_count(dispatcher->context));
	lua_pushinteger(L, handlers);
	return 3;
}

int l_count_waiting(lua_State *L) {
	struct sessions *sessions = &dispatcher_of(L)->sessions;
	lua_Integer count = 0;
	for (struct session *session = NULL; (session = sessions_next(sessions, session)) != NULL;) {
		count += is_work(session);
	}
	lua_pushinteger(L, count);
	return 1;
}

// Growing a table runs no finalizer, so the table of sessions cannot change meanwhile.
int l_list_waiting(lua_State *L) {
	struct sessions *sessions = &dispatcher_of(L)->sessions;
	lua_newtable(L);
	for (struct session *session = NULL; (session = sessions_next(sessions, session)) != NULL;) {
		struct task *task = waiting_task(session);
		if (task != NULL) {
			push_thread(L, task->thread);
		} else if (is_work(session)) {
			push_pending_event(L, CONTAINER_OF(session, struct event, wait.session));
		} else {
			continue;
		}
		lua_rawseti(L, -2, session->id);
	}
	return 1;
}

int l_thread_of(lua_State *L) {
	struct task *task = to_task(L, 1);
	if (task != NULL) {
		push_thread(L, task->thread);
	}
	return task != NULL;
}

int l_running(lua_State *L) {
	const struct task *task = dispatcher_of(L)->running;
	if (task != NULL) {
		push_thread(L, task->thread);
	}
	return task != NULL;
}

int l_tidy(lua_State *L) {
	struct task *task = dispatcher_of(L)->running;
	if (task != NULL) {
		task->tidies = true;
	}
	return 0;
}
