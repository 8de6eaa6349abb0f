#include "durable/binding.h"

#include "base/list.h"
#include "durable/commits.h"
#include "skynet_vm.h"

#include <lauxlib.h>

#define CLASS "agent_manager.Pipeline"

enum { USER_HOST = 1, USER_PARTS, USER_COUNT = USER_PARTS };

// Keys of `parts`, by their addresses. Its integer keys are references to waiters.
static const struct {
	char items;   // the posts and reminders of the next batch
	char changed; // the names of the reminders that have changed since `begin_reading`
} keys;

static struct binding *binding_of(struct pipeline *pipeline) {
	return CONTAINER_OF(pipeline, struct binding, pipeline);
}

static int push_parts(lua_State *L, const struct binding *binding) {
	skynet_vm_push_object(L, binding->parts);
	return lua_gettop(L);
}

void push_from_module(lua_State *L, const char *module, const char *name) {
	lua_getglobal(L, "require");
	lua_pushstring(L, module);
	lua_call(L, 1, 1);
	if (name != NULL) {
		lua_getfield(L, -1, name);
		lua_remove(L, -2);
	}
}

void call_module(lua_State *L, const char *module, const char *name, int arguments, int results) {
	push_from_module(L, module, name);
	lua_insert(L, -1 - arguments);
	lua_call(L, arguments, results);
}

void binding_call_host(lua_State *L, struct pipeline *pipeline, const char *name, int arguments, int results) {
	skynet_vm_push_object(L, binding_of(pipeline)->host);
	lua_getfield(L, -1, name);
	lua_remove(L, -2);
	lua_insert(L, -1 - arguments);
	lua_call(L, arguments, results);
}

void binding_push_problem(lua_State *L, enum store_problem problem) {
	static const char *const names[] = {[PROBLEM_STORE_FAILED] = "store_failed", [PROBLEM_STALE] = "stale"};
	lua_pushstring(L, names[problem]);
}

// Posts and reminders

bool binding_add_items(lua_State *L, struct binding *binding, int change) {
	struct pipeline *pipeline = &binding->pipeline;
	if (pipeline->must_fail) {
		return false;
	}
	const int parts = push_parts(L, binding);
	lua_pushvalue(L, change);
	if (pipeline->has_items) {
		lua_rawgetp(L, parts, &keys.items);
	} else {
		lua_pushnil(L);
	}
	lua_rawgetp(L, parts, &keys.changed);
	lua_pushinteger(L, pipeline->clock);
	lua_pushinteger(L, pipeline->writer);
	skynet_vm_push_object(L, binding->host);
	call_module(L, "agent_manager.internal.durable.add_items", NULL, 6, 2);
	pipeline->clock = lua_tointeger(L, -1);
	lua_pop(L, 1);
	const bool has_items = !lua_isnil(L, -1);
	if (has_items) {
		lua_rawsetp(L, parts, &keys.items);
	}
	lua_settop(L, parts - 1);
	return has_items;
}

void binding_take_items(lua_State *L, struct binding *binding) {
	const int parts = push_parts(L, binding);
	lua_rawgetp(L, parts, &keys.items);
	lua_pushnil(L);
	lua_rawsetp(L, parts, &keys.items);
	lua_remove(L, parts);
}

// Waiters

void binding_hold(lua_State *L, struct binding *binding) {
	push_parts(L, binding);
	lua_insert(L, -2);
	const struct waiter waiter = {.reference = luaL_ref(L, -2)};
	lua_pop(L, 1);
	pipeline_hold(L, &binding->pipeline, &waiter, "");
}

void binding_answer(lua_State *L, struct pipeline *pipeline, const struct waiter *waiter, const char *reply,
                    enum store_problem problem) {
	(void)reply;
	const int parts = push_parts(L, binding_of(pipeline));
	lua_rawgeti(L, parts, waiter->reference);
	luaL_unref(L, parts, waiter->reference);
	lua_remove(L, parts);
	binding_push_problem(L, problem);
	binding_call_host(L, pipeline, "answer", 2, 0);
}

// The rest of a host in Lua

void binding_cancel(lua_State *L, struct pipeline *pipeline) {
	binding_call_host(L, pipeline, "cancel", 0, 0);
}

void binding_lost(lua_State *L, struct pipeline *pipeline, struct transaction_counts counts) {
	lua_pushinteger(L, counts.transactions);
	lua_pushinteger(L, counts.sends);
	binding_call_host(L, pipeline, "lost", 2, 0);
}

static double now(lua_State *L, struct pipeline *pipeline) {
	binding_call_host(L, pipeline, "now", 0, 1);
	const double seconds = lua_tonumber(L, -1);
	lua_pop(L, 1);
	return seconds;
}

static void send_commit(lua_State *L, struct pipeline *pipeline, struct packed_commit *commit, bool has_items) {
	struct binding *binding = binding_of(pipeline);
	commit->manager = binding->manager;
	commit->id = binding->id;
	commits_push_packed(L, commit);
	if (has_items) {
		binding_take_items(L, binding);
	} else {
		lua_pushnil(L);
	}
	lua_pushnumber(L, pipeline->sent.since);
	binding_call_host(L, pipeline, "send", 3, 0);
}

static void undo(lua_State *L, struct pipeline *pipeline) {
	binding_call_host(L, pipeline, "undo", 0, 0);
}

static void forget(lua_State *L, struct pipeline *pipeline, int count) {
	lua_pushinteger(L, count);
	binding_call_host(L, pipeline, "forget", 1, 0);
}

static const struct pipeline_host lua_host = {now,  send_commit, binding_cancel, binding_answer,
                                              undo, forget,      binding_lost};

// Methods

static struct binding *check_binding(lua_State *L) {
	return luaL_checkudata(L, 1, CLASS);
}

static int begin(lua_State *L) {
	pipeline_begin(&check_binding(L)->pipeline);
	return 0;
}

static int finish(lua_State *L) {
	struct binding *binding = check_binding(L);
	struct change change = {.fields = reader_over("", 0), .is_send = lua_toboolean(L, 3)};
	if (lua_toboolean(L, 2)) {
		change.fields = commits_push_fields(L, 2);
		change.has_items = binding_add_items(L, binding, 2);
	}
	binding_push_problem(L, pipeline_finish(L, &binding->pipeline, &change));
	return 1;
}

static int hold(lua_State *L) {
	struct binding *binding = check_binding(L);
	luaL_argexpected(L, lua_toboolean(L, 2), 2, "waiter");
	lua_settop(L, 2);
	binding_hold(L, binding);
	return 0;
}

static int expire(lua_State *L) {
	pipeline_expire(L, &check_binding(L)->pipeline);
	return 0;
}

static int settle(lua_State *L) {
	static const char *const outcomes[] = {
		[COMMIT_STORED] = "stored", [COMMIT_CANCELLED] = "cancelled", [COMMIT_STALE] = "stale", NULL};
	struct pipeline *pipeline = &check_binding(L)->pipeline;
	luaL_argcheck(L, batch_exists(&pipeline->sent), 1, "no commit has been sent");
	const enum store_outcome outcome = luaL_checkoption(L, 2, NULL, outcomes);
	pipeline_settle(L, pipeline, outcome,
	                outcome == COMMIT_CANCELLED ? commits_check_version(L, 3) : pipeline->version);
	return 0;
}

static int confirm_reads(lua_State *L) {
	check_binding(L)->pipeline.confirms_reads = lua_toboolean(L, 2);
	return 0;
}

static int set_reading(lua_State *L, bool is_reading) {
	struct binding *binding = check_binding(L);
	const int parts = push_parts(L, binding);
	if (is_reading) {
		lua_newtable(L);
	} else {
		lua_pushnil(L);
	}
	lua_rawsetp(L, parts, &keys.changed);
	binding->pipeline.is_reading = is_reading;
	return 0;
}

static int begin_reading(lua_State *L) {
	return set_reading(L, true);
}

static int end_reading(lua_State *L) {
	return set_reading(L, false);
}

static int is_current(lua_State *L) {
	const struct binding *binding = check_binding(L);
	lua_settop(L, 2);
	lua_rawgetp(L, push_parts(L, binding), &keys.changed);
	lua_pushvalue(L, 2);
	lua_pushboolean(L, binding->pipeline.is_reading && lua_rawget(L, -2) == LUA_TNIL);
	return 1;
}

// A table of the methods would cost each agent memory.
static int get_member(lua_State *L) {
	static const luaL_Reg methods[] = {
		{"hold", hold},
		{"is_current", is_current},
		{"begin", begin},
		{"finish", finish},
		{"settle", settle},
		{"expire", expire},
		{"begin_reading", begin_reading},
		{"end_reading", end_reading},
		{"confirm_reads", confirm_reads},
	};
	const struct binding *binding = check_binding(L);
	const char *name = luaL_checkstring(L, 2);
	if (strcmp(name, "problem") == 0) {
		binding_push_problem(L, binding->pipeline.problem);
		return 1;
	}
	if (strcmp(name, "sent") == 0) {
		lua_pushnumber(L, binding->pipeline.sent.since);
		return batch_exists(&binding->pipeline.sent);
	}
	for (size_t i = 0; i < sizeof methods / sizeof *methods; i++) {
		if (strcmp(name, methods[i].name) == 0) {
			lua_pushcfunction(L, methods[i].func);
			return 1;
		}
	}
	const bool is_id = strcmp(name, "id") == 0;
	const struct slice text = is_id ? binding->id : binding->manager;
	lua_pushlstring(L, text.data, text.size);
	return is_id || strcmp(name, "manager") == 0;
}

static int collect(lua_State *L) {
	struct binding *binding = check_binding(L);
	pipeline_close(&binding->pipeline);
	buffer_free(&binding->scratch);
	return 0;
}

// Copies the string at `index`, and moves `*to` past it.
static struct slice copy_name(lua_State *L, int index, char **to) {
	const struct slice name = {*to, lua_rawlen(L, index)};
	memcpy(*to, lua_tostring(L, index), name.size);
	*to += name.size;
	return name;
}

struct binding *binding_push_new(lua_State *L, size_t size, const struct pipeline_host *host) {
	enum { HOST = 1, MANAGER, ID, RECORD, WRITER, SCHEMA };
	luaL_checktype(L, HOST, LUA_TTABLE);
	luaL_checktype(L, MANAGER, LUA_TSTRING);
	luaL_checktype(L, ID, LUA_TSTRING);
	const struct pipeline pipeline = {
		.host = host,
		.version = commits_get_version(L, RECORD, "version"),
		.clock = commits_get_integer(L, RECORD, "clock"),
		.writer = luaL_checkinteger(L, WRITER),
		.schema = luaL_checkinteger(L, SCHEMA),
	};
	struct binding *binding = lua_newuserdatauv(L, size + lua_rawlen(L, MANAGER) + lua_rawlen(L, ID), USER_COUNT);
	memset(binding, 0, size);
	char *names = (char *)binding + size;
	binding->pipeline = pipeline;
	binding->manager = copy_name(L, MANAGER, &names);
	binding->id = copy_name(L, ID, &names);
	binding->host = lua_topointer(L, HOST);
	lua_pushvalue(L, HOST);
	lua_setiuservalue(L, -2, USER_HOST);
	lua_newtable(L);
	binding->parts = lua_topointer(L, -1);
	lua_setiuservalue(L, -2, USER_PARTS);
	if (luaL_getmetatable(L, CLASS) == LUA_TNIL) {
		static const luaL_Reg metamethods[] = {{"__index", get_member}, {"__gc", collect}, {NULL, NULL}};
		lua_pop(L, 1);
		luaL_newlib(L, metamethods);
		lua_pushvalue(L, -1);
		lua_setfield(L, LUA_REGISTRYINDEX, CLASS);
	}
	lua_setmetatable(L, -2);
	return binding;
}

static int new_pipeline(lua_State *L) {
	binding_push_new(L, sizeof(struct binding), &lua_host);
	return 1;
}

LUAMOD_API int luaopen_agent_manager_internal_durable_pipeline(lua_State *L) {
	static const luaL_Reg functions[] = {{"new", new_pipeline}, {NULL, NULL}};
	luaL_newlib(L, functions);
	return 1;
}
