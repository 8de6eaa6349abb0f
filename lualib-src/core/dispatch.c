// Incoming messages.
//
// A request starts a task. An answer (a reply, an error or a timer) finds its wait by session, and resumes a task or
// fires an event. After either, all woken and forked tasks run. So between two messages no task is running, and the
// main coroutine's stack is empty.
#include "core/dispatch.h"

#include "base/assert.h"
#include "base/text.h"
#include "core/dispatcher.h"
#include "core/event.h"
#include "core/failure.h"
#include "core/forward.h"
#include "core/interrupt.h"
#include "core/outgoing.h"
#include "core/relay.h"
#include "core/router.h"
#include "core/sessions.h"
#include "core/stack.h"
#include "core/task.h"
#include "core/trace.h"
#include "core/wait.h"
#include "skynet_server.h"
#include "vm/yield.h"

#include <string.h>

void dispatch_close(struct dispatcher *dispatcher) {
	ASSERT(dispatcher->running == NULL && !dispatcher->is_closing);
	dispatcher->is_closing = true;
	dispatcher->interrupt.requests = 0;
	interrupt_set_active(dispatcher, NULL);
	for (struct session *next = sessions_drain(&dispatcher->sessions); next != NULL;) {
		struct session *session = next;
		next = session->next;
		if (session->purpose == FOR_DROPPING) {
			free(session);
		} else {
			wait_end(dispatcher, CONTAINER_OF(session, struct session_wait, session));
		}
	}
}

static bool is_answer(const struct incoming *message) {
	return message->type == PTYPE_RESPONSE || message->type == PTYPE_ERROR;
}

// Fails the message if it is a pending request. The cause is the error at the top of the stack, raised outside any
// task.
static void fail_if_pending(lua_State *L, const struct incoming *message) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	if (!is_answer(message) && skynet_is_pending(dispatcher->context, message->source, message->session)) {
		const char *text = lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "";
		char cause[256];
		text_copy(cause, sizeof cause, text, strcspn(text, "\n"));
		fail_request(dispatcher, message->source, message->session, cause);
	}
}

// Pops a function and calls it with a message's five values.
static void call_with_message(lua_State *L, const struct incoming *message) {
	lua_pushcfunction(L, add_traceback);
	lua_insert(L, -2);
	lua_pushinteger(L, message->type);
	lua_pushlightuserdata(L, (void *)message->payload);
	lua_pushinteger(L, (lua_Integer)message->size);
	lua_pushinteger(L, message->session);
	lua_pushinteger(L, message->source);
	if (lua_pcall(L, 5, 0, -7) != LUA_OK) {
		if (dispatcher_of(L)->is_exiting) {
			lua_pop(L, 1);
		} else {
			fail_if_pending(L, message);
			log_failure(L);
		}
	}
	lua_pop(L, 1);
}

// The stack of `run_handler`.
enum { PROTOCOL = 1, HANDLER };

// Pushes the protocol and the handler for a type of message. False if there is none.
static bool push_handler(lua_State *L, const struct dispatcher *dispatcher, int type) {
	const void *protocol = skynet_vm_push_table_at(L, dispatcher->protocols, type);
	return protocol != NULL && (skynet_vm_push_function(L, protocol, dispatcher->dispatch_key) ||
	                            lua_getfield(L, PROTOCOL, "dispatch") > LUA_TBOOLEAN);
}

// Runs after the handler. It reports a forgotten reply through skynet.error, which programs replace to route their
// logs.
static int after_handler(lua_State *L, int status, lua_KContext unused) {
	(void)status;
	(void)unused;
	struct task *task = task_of(L);
	if (task != NULL && task->request.is_open && task->request.session != 0 && !task->dispatcher->is_exiting) {
		lua_Debug where = {.source = "?"};
		if (lua_isfunction(L, HANDLER)) {
			lua_pushvalue(L, HANDLER);
			lua_getinfo(L, ">S", &where);
		}
		char source[16];
		(void)snprintf(source, sizeof source, ":%08x", task->request.source);
		push_anchor(L, ANCHOR_SKYNET);
		lua_getfield(L, -1, "error");
		lua_pushfstring(L, "Maybe forgot response session %d from %s : %s:%d", task->request.session, source,
		                where.source, where.linedefined);
		lua_callk(L, 1, 0, 0, return_nothing);
	}
	return 0;
}

// The body of a task that handles a request.
static int run_handler(lua_State *L) {
	struct task *task = task_of(L);
	const struct incoming *message = task->message;
	if (!push_handler(L, task->dispatcher, message->type)) {
		task->request.is_open = false;
		lua_pushcfunction(L, l_stray);
		call_with_message(L, message);
		return 0;
	}
	if (is_tracing(task->dispatcher)) {
		lua_pushinteger(L, message->source);
		lua_pushvalue(L, PROTOCOL);
		trace_step(L, task->thread, "request", 2);
	}
	lua_pushvalue(L, HANDLER);
	lua_pushinteger(L, message->session);
	lua_pushinteger(L, message->source);
	if (push_unpacker(L, PROTOCOL)) {
		lua_pushlightuserdata(L, (void *)message->payload);
		lua_pushinteger(L, (lua_Integer)message->size);
		lua_call(L, 2, LUA_MULTRET);
	} else {
		unpack_values(L, message->payload, message->size);
	}
	return skynet_vm_call_last(L, lua_gettop(L) - HANDLER - 1, after_handler);
}

static void on_request(lua_State *L, const struct incoming *message) {
	dispatcher_of(L)->lua_messages += message->type == PTYPE_RESERVED_LUA;
	struct task *task = task_try_acquire(L);
	if (task == NULL) {
		fail_request(dispatcher_of(L), message->source, message->session, "not enough memory");
		return;
	}
	task->message = message;
	task->request.source = message->source;
	task->request.session = message->session;
	task->request.type = message->type;
	task->request.is_label = (message->type == PTYPE_CLIENT || message->type == PTYPE_MULTICAST) &&
	                         !skynet_handles_request(dispatcher_of(L)->context);
	task->request.exists = task->request.is_open = true;
	lua_pushcfunction(task->thread, run_handler);
	task_run(L, task, 0);
}

static void fail_as_down(struct dispatcher *dispatcher, const struct session *call, uint32_t peer) {
	static const char cause[] = "the service is down";
	skynet_send_failure(dispatcher->context, peer, dispatcher->handle, call->id, SKYNET_FAILURE_NO_SERVICE, cause,
	                    sizeof cause - 1);
}

// For a service that is reported to be down: forgets its pending requests, and fails the calls to it.
static void fail_calls_to(struct dispatcher *dispatcher, uint32_t peer) {
	skynet_pending_remove_source(dispatcher->context, peer);
	for (struct session *session = NULL; (session = sessions_next(&dispatcher->sessions, session)) != NULL;) {
		bool is_call = session->purpose == FOR_CALL || session->purpose == FOR_REPLY;
		if (is_call && peer != 0 && CONTAINER_OF(session, struct session_wait, session)->peer == peer) {
			fail_as_down(dispatcher, session, peer);
		}
	}
}

// Lua keeps one copy of each string of up to 40 bytes, so equal names have equal pointers.
static void fail_calls_to_name(struct dispatcher *dispatcher, const char *name) {
	for (struct session *session = NULL; (session = sessions_next(&dispatcher->sessions, session)) != NULL;) {
		if (session->purpose == FOR_CALL && CONTAINER_OF(session, struct task, wait.session)->callee_name == name) {
			fail_as_down(dispatcher, session, 0);
		}
	}
}

static void on_answer(lua_State *L, const struct incoming *message) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	struct native_call *call = dispatcher->native_call;
	if (call != NULL && call->session != 0 && call->session == message->session) {
		call->session = 0;
		call->on_answer(L, call, message);
		return;
	}
	struct session *session = sessions_find(&dispatcher->sessions, message->session);
	enum outcome outcome = session != NULL ? wait_match(dispatcher, session, message) : OUTCOME_NONE;
	if (outcome == OUTCOME_NONE) {
		if (message->type == PTYPE_RESPONSE) {
			lua_pushcfunction(L, l_stray);
			call_with_message(L, message);
		} else if (message->session == 0) {
			fail_calls_to(dispatcher, message->source);
		}
	} else if (session->purpose == FOR_DROPPING) {
		if (!session->reply_due && !session->timer_due) {
			sessions_remove(&dispatcher->sessions, session);
			free(session);
		}
	} else if (session->purpose == FOR_CALL || session->purpose == FOR_SLEEP) {
		struct task *task = CONTAINER_OF(session, struct task, wait.session);
		wait_end(dispatcher, &task->wait);
		list_remove(&task->list_node);
		if (!task->is_running) {
			task->outcome = outcome;
			task->message = message;
			task_run(L, task, 0);
		}
	} else {
		event_fire(L, CONTAINER_OF(session, struct event, wait.session), outcome);
	}
}

static void dispatch(lua_State *L, const struct incoming *message) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	const struct incoming *outer = dispatcher->message;
	dispatcher->message = message;
	if (is_answer(message)) {
		on_answer(L, message);
	} else {
		on_request(L, message);
	}
	if (!list_empty(&dispatcher->woken) || !list_empty(&dispatcher->forked)) {
		task_run_ready(L);
	}
	dispatcher->message = outer;
}

int l_dispatch_message(lua_State *L) {
	struct incoming message = {
		.type = (int)luaL_checkinteger(L, 1),
		.size = (size_t)luaL_optinteger(L, 3, 0),
		.session = (int)luaL_checkinteger(L, 4),
		.source = (uint32_t)luaL_checkinteger(L, 5),
	};
	message.payload = lua_type(L, 2) == LUA_TSTRING ? lua_tolstring(L, 2, &message.size) : lua_touserdata(L, 2);
	if (!dispatcher_of(L)->is_exiting && !dispatcher_of(L)->is_closing) {
		dispatch(L, &message);
	}
	return 0;
}

int l_term(lua_State *L) {
	struct address service = check_address(L, 1);
	if (service.name != NULL) {
		fail_calls_to_name(dispatcher_of(L), service.name);
	} else {
		fail_calls_to(dispatcher_of(L), service.handle);
	}
	return 0;
}

static inline bool is_between_messages(const struct dispatcher *dispatcher) {
	return dispatcher->running == NULL && dispatcher->message == NULL && lua_gettop(dispatcher->main) == 0;
}

static void begin_message(struct dispatcher *dispatcher) {
	ASSERT(skynet_current_handle() == dispatcher->handle);
	ASSERT(is_between_messages(dispatcher) && !dispatcher->is_closing);
	// A traceback that is still requested was meant for the previous message.
	if (atomic_load_explicit(&dispatcher->interrupt.requests, memory_order_relaxed) != 0) {
		dispatcher->interrupt.requests &= ~(unsigned)INTERRUPT_TRACEBACK;
		interrupt_set_active(dispatcher, dispatcher->main);
	}
}

static int dispatch_directly(struct skynet_context *context, void *userdata, int type, int session, uint32_t source,
                             const void *payload, size_t size) {
	(void)context;
	struct dispatcher *dispatcher = userdata;
	begin_message(dispatcher);
	dispatch(dispatcher->main, &(struct incoming){type, session, source, payload, size});
	ASSERT(is_between_messages(dispatcher));
	return 0;
}

static int pass_to_lua(struct skynet_context *context, void *userdata, int type, int session, uint32_t source,
                       const void *payload, size_t size) {
	(void)context;
	struct dispatcher *dispatcher = userdata;
	struct incoming message = {type, session, source, payload, size};
	if (dispatcher->shortcut != NULL && dispatcher->shortcut->handle(dispatcher->shortcut, &message)) {
		return 0;
	}
	begin_message(dispatcher);
	dispatcher->message = &message;
	push_anchor(dispatcher->main, ANCHOR_CALLBACK);
	call_with_message(dispatcher->main, &message);
	dispatcher->message = NULL;
	ASSERT(is_between_messages(dispatcher));
	return 0;
}

// As pass_to_lua, but the Lua function takes over the payload.
static int give_to_lua(struct skynet_context *context, void *userdata, int type, int session, uint32_t source,
                       const void *payload, size_t size) {
	return !pass_to_lua(context, userdata, type, session, source, payload, size);
}

int l_callback(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	luaL_checktype(L, 1, LUA_TFUNCTION);
	bool keeps_payloads = lua_toboolean(L, 2);
	if (!keeps_payloads && lua_tocfunction(L, 1) == l_dispatch_message) {
		skynet_callback_borrowing(dispatcher->context, dispatcher, dispatch_directly);
		return 0;
	}
	lua_settop(L, 1);
	struct shortcut *shortcut = router_shortcut(L, 1);
	dispatcher->shortcut = shortcut != NULL ? shortcut : relay_shortcut(L, 1);
	set_anchor(L, ANCHOR_CALLBACK);
	if (keeps_payloads) {
		skynet_callback(dispatcher->context, dispatcher, give_to_lua);
	} else {
		skynet_callback_borrowing(dispatcher->context, dispatcher, pass_to_lua);
	}
	return 0;
}
