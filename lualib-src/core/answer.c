// Answering the request that a task was started for, at once or later.
#include "core/answer.h"

#include "core/dispatcher.h"
#include "core/failure.h"
#include "core/outgoing.h"
#include "core/stack.h"
#include "core/task.h"
#include "core/trace.h"

#include <string.h>

// Returns whether the reply was sent.
static bool send_reply(struct dispatcher *dispatcher, struct outgoing *reply, uint32_t source, int session) {
	int result = outgoing_send(dispatcher, reply, 0, (struct address){.handle = source}, PTYPE_RESPONSE, session);
	if (result == SEND_TOO_LARGE) {
		fail_request(dispatcher, source, session, "the reply is too large");
	}
	return result != SEND_TOO_LARGE && result != SEND_NO_SERVICE;
}

// Its address is a key of the registry. An anchor would cost every service memory.
static const char holder_key;

// (function): from now on it is offered each reply that the program gives, other than those of the debug protocol.
// If it returns true, it has taken the reply over and must send it later.
int l_hold_replies(lua_State *L) {
	luaL_checktype(L, 1, LUA_TFUNCTION);
	lua_settop(L, 1);
	lua_rawsetp(L, LUA_REGISTRYINDEX, &holder_key);
	dispatcher_of(L)->holds_replies = true;
	return 0;
}

// Offers the string at the top of the stack to that function, and leaves it there.
static bool is_held(lua_State *L, uint32_t source, int session, int type) {
	lua_rawgetp(L, LUA_REGISTRYINDEX, &holder_key);
	lua_pushinteger(L, source);
	lua_pushinteger(L, session);
	lua_pushinteger(L, type);
	lua_pushvalue(L, -5);
	lua_call(L, 4, 1);
	bool is_taken = lua_toboolean(L, -1);
	lua_pop(L, 1);
	return is_taken;
}

static int push_bytes(lua_State *L) {
	const struct outgoing *reply = lua_touserdata(L, 1);
	lua_pushlstring(L, reply->bytes.data, reply->bytes.size);
	return 1;
}

// As send_reply, in a service that has called skynet._hold_replies.
static bool hold_or_send_reply(lua_State *L, struct outgoing *reply, uint32_t source, int session) {
	lua_pushcfunction(L, push_bytes);
	lua_pushlightuserdata(L, reply);
	int status = lua_pcall(L, 1, 1, 0);
	if (reply->is_owned) {
		free(reply->bytes.data);
	}
	if (status != LUA_OK) {
		lua_error(L);
	}
	if (is_held(L, source, session, PTYPE_RESPONSE)) {
		return true;
	}
	outgoing_from_raw(L, lua_gettop(L), reply);
	return send_reply(dispatcher_of(L), reply, source, session);
}

static int refuse_to_answer(lua_State *L) {
	struct task *task = dispatcher_of(L)->running;
	bool is_handler = task != NULL && task->request.exists;
	return luaL_error(L, "No session: %s", is_handler ? "the request has been answered" : "this is not a handler");
}

static int reply_now(lua_State *L, struct outgoing *reply) {
	struct task *task = task_with_open_request(L);
	bool is_awaited = task != NULL && task->request.session != 0;
	if (!is_awaited && reply->is_owned) {
		free(reply->bytes.data);
	}
	if (task == NULL) {
		return refuse_to_answer(L);
	}
	if (is_tracing(task->dispatcher)) {
		trace_step(L, task->thread, "response", 0);
	}
	if (is_awaited && task->dispatcher->holds_replies && task->request.type != PTYPE_RESERVED_DEBUG) {
		is_awaited = hold_or_send_reply(L, reply, task->request.source, task->request.session);
	} else if (is_awaited) {
		is_awaited = send_reply(task->dispatcher, reply, task->request.source, task->request.session);
	}
	task_close_request(task);
	lua_pushboolean(L, is_awaited);
	return 1;
}

int l_ret(lua_State *L) {
	struct outgoing reply;
	if (lua_toboolean(L, 1)) {
		outgoing_from_raw(L, 1, &reply);
	} else {
		reply.bytes.data = NULL;
		reply.bytes.size = 0;
		reply.is_owned = false;
	}
	return reply_now(L, &reply);
}

// Programs replace skynet.ret and skynet.pack to see every reply, so this calls the replacements if there are any.
int l_retpack(lua_State *L) {
	const struct dispatcher *dispatcher = dispatcher_of(L);
	if (skynet_vm_peek_function(dispatcher->skynet_table, dispatcher->ret_key) == l_ret &&
	    skynet_vm_peek_function(dispatcher->skynet_table, dispatcher->pack_key) == pack_to_pointer) {
		struct outgoing reply;
		outgoing_from_values(L, 1, &reply);
		return reply_now(L, &reply);
	}
	int count = lua_gettop(L);
	push_anchor(L, ANCHOR_SKYNET);
	lua_getfield(L, count + 1, "pack");
	lua_getfield(L, count + 1, "ret");
	lua_insert(L, 1);
	lua_insert(L, 2);
	lua_pop(L, 1);
	lua_call(L, count, LUA_MULTRET);
	lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
	return lua_gettop(L);
}

// As retpack, but does nothing for a send, or for a request that has been answered or passed to skynet.response.
int l_reply_if_awaited(lua_State *L) {
	const struct task *task = task_with_open_request(L);
	return task != NULL && task->request.session != 0 ? l_retpack(L) : 0;
}

// The upvalues of `respond`. PACKER becomes nil once it has been used.
enum { SOURCE_UPVALUE = 2, SESSION_UPVALUE };
#define PACKER lua_upvalueindex(1)
#define SOURCE lua_upvalueindex(SOURCE_UPVALUE)
#define SESSION lua_upvalueindex(SESSION_UPVALUE)

static bool is_test(lua_State *L) {
	return lua_type(L, 1) == LUA_TSTRING && strcmp(lua_tostring(L, 1), "TEST") == 0;
}

static int respond(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	uint32_t source = (uint32_t)lua_tointeger(L, SOURCE);
	int session = (int)lua_tointeger(L, SESSION);
	bool is_used = lua_isnil(L, PACKER);
	bool is_awaited = !is_used && skynet_is_pending(dispatcher->context, source, session);
	if (is_test(L)) {
		lua_pushboolean(L, is_awaited);
		return 1;
	}
	if (is_used) {
		return luaL_error(L, "Can't response more than once");
	}
	bool may_hold = dispatcher->holds_replies;
	if (!is_awaited) {
		skynet_pending_remove(dispatcher->context, source, session);
	} else if (lua_toboolean(L, 1)) {
		struct outgoing reply;
		lua_pushvalue(L, PACKER);
		outgoing_from_packer(L, 2, &reply);
		is_awaited =
			may_hold ? hold_or_send_reply(L, &reply, source, session) : send_reply(dispatcher, &reply, source, session);
	} else {
		const char *cause = lua_isnoneornil(L, 2) ? lua_pushliteral(L, "") : push_error_text(L, 2);
		if (!may_hold || !is_held(L, source, session, PTYPE_ERROR)) {
			fail_request(dispatcher, source, session, cause);
		}
	}
	lua_pushnil(L);
	lua_replace(L, PACKER);
	lua_pushboolean(L, is_awaited);
	return 1;
}

int push_kept_request(lua_State *L, int index) {
	if (lua_tocfunction(L, index) != respond) {
		return 0;
	}
	lua_getupvalue(L, index, SOURCE_UPVALUE);
	lua_getupvalue(L, index, SESSION_UPVALUE);
	if (skynet_is_pending(dispatcher_of(L)->context, (uint32_t)lua_tointeger(L, -2), (int)lua_tointeger(L, -1))) {
		return 2;
	}
	lua_pop(L, 2);
	return 0;
}

static int respond_to_nobody(lua_State *L) {
	(void)L;
	return 0;
}

int l_response(lua_State *L) {
	struct task *task = task_with_open_request(L);
	if (task == NULL) {
		return refuse_to_answer(L);
	}
	if (task->request.session == 0) {
		lua_pushcfunction(L, respond_to_nobody);
	} else {
		lua_settop(L, 1);
		if (!lua_toboolean(L, 1)) {
			push_anchor(L, ANCHOR_SKYNET);
			lua_getfield(L, 2, "pack");
		}
		lua_pushinteger(L, task->request.source);
		lua_pushinteger(L, task->request.session);
		lua_pushcclosure(L, respond, 3);
		skynet_pending_add(task->dispatcher->context, task->request.source, task->request.session);
	}
	task_close_request(task);
	return 1;
}

// (source, session, payload): answers any pending request, and does not offer the reply to be held.
int l_answer(lua_State *L) {
	uint32_t source = (uint32_t)luaL_checkinteger(L, 1);
	int session = (int)luaL_checkinteger(L, 2);
	struct outgoing reply;
	outgoing_from_raw(L, 3, &reply);
	send_reply(dispatcher_of(L), &reply, source, session);
	return 0;
}

// -> source, session. As l_response, but the caller answers through l_answer or l_fail.
int l_take_request(lua_State *L) {
	struct task *task = task_with_open_request(L);
	if (task == NULL) {
		return refuse_to_answer(L);
	}
	task_close_request(task);
	lua_pushinteger(L, task->request.source);
	lua_pushinteger(L, task->request.session);
	return 2;
}

// (source, session, code, text)
int l_fail(lua_State *L) {
	uint32_t source = (uint32_t)luaL_checkinteger(L, 1);
	int session = (int)luaL_checkinteger(L, 2);
	size_t code_size = 0;
	const char *code = luaL_checklstring(L, 3, &code_size);
	luaL_argcheck(L, code_size > 0 && code_size < sizeof((struct skynet_failure *)0)->code, 3, "empty or too long");
	size_t size = 0;
	const char *text = luaL_checklstring(L, 4, &size);
	if (source != 0 && session != 0) {
		skynet_send_failure(dispatcher_of(L)->context, 0, source, session, code, text, size);
	}
	return 0;
}

int l_ignoreret(lua_State *L) {
	struct task *task = task_with_open_request(L);
	if (task != NULL) {
		task->request.is_open = false;
		if (task->request.session != 0 && !task->request.is_label) {
			skynet_pending_remove(task->dispatcher->context, task->request.source, task->request.session);
		}
	}
	return 0;
}

int l_context(lua_State *L) {
	struct task *task = dispatcher_of(L)->running;
	lua_settop(L, 0);
	lua_settop(L, 2);
	if (task != NULL && task->request.is_open) {
		lua_pushinteger(L, task->request.session);
		lua_replace(L, 1);
	}
	if (task != NULL && task->request.exists) {
		lua_pushinteger(L, task->request.source);
		lua_replace(L, 2);
	}
	return 2;
}
