// Who waits for whom: see waiters.h.
#include "core/waiters.h"

#include "core/answer.h"
#include "core/dispatcher.h"
#include "core/event.h"
#include "core/sessions.h"
#include "core/stack.h"
#include "core/task.h"
#include "vm/sharing.h"

#include <string.h>

static int push_request(lua_State *L, const struct task *task) {
	if (!task->request.exists || task->request.session == 0 || task->request.is_label ||
	    !(task->request.is_open ||
	      skynet_is_pending(task->dispatcher->context, task->request.source, task->request.session))) {
		return 0;
	}
	lua_pushinteger(L, task->request.source);
	lua_pushinteger(L, task->request.session);
	return 2;
}

int l_request_of(lua_State *L) {
	const struct task *task = lua_isthread(L, 1) ? task_of(lua_tothread(L, 1)) : NULL;
	return task != NULL ? push_request(L, task) : push_kept_request(L, 1);
}

int l_find_waiter(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	struct session *session = sessions_find(&dispatcher->sessions, (int)luaL_checkinteger(L, 1));
	if (session != NULL && session->purpose == FOR_REPLY) {
		push_pending_event(L, CONTAINER_OF(session, struct event, wait.session));
		return 1;
	}
	if (session == NULL || session->purpose != FOR_CALL) {
		return 0;
	}
	const struct task *task = CONTAINER_OF(session, struct task, wait.session);
	push_thread(L, task->thread);
	return 1 + push_request(L, task);
}

int l_is_shared(lua_State *L) {
	lua_pushboolean(L, lua_istable(L, 1) && skynet_shared_segment(L, 1) != NULL);
	return 1;
}

int l_is_lua_service(lua_State *L) {
	const char *module = skynet_module_of((uint32_t)luaL_checkinteger(L, 1));
	lua_pushboolean(L, module != NULL && strcmp(module, "snlua") == 0);
	return 1;
}
