// Runs a durable agent's code as transactions, and is the host of its pipeline. transactions.lua is the other half, and
// describes what Lua sees of this file.
//
// With thousands of agents, an agent's memory is seldom in the CPU's cache, so a message costs more the more memory it
// touches. Therefore a command that succeeds, and the store's answer that it is stored, run no Lua besides the command
// and make no garbage. transactions.lua and replies.lua handle all other cases.
#include "base/footprint.h"
#include "base/node_clock.h"
#include "core/stack.h"
#include "core/task.h"
#include "core/trace.h"
#include "durable/binding.h"
#include "durable/commits.h"
#include "pack/format.h"
#include "pack/pack.h"
#include "skynet.h"
#include "state/changes.h"
#include "state/check.h"
#include "state/commit.h"
#include "state/library.h"
#include "vm/touches.h"

#define REPLIES "agent_manager.internal.durable.replies"

// What every transaction looks up: in `skynet`, in `jobs`, and the rest in `transactions`.
enum name { NAME_TRANSACTION, NAME_COMMANDS, NAME_CHANGE, NAME_REPLIES, NAME_PASS_TURN, NAME_CLOSE, NAME_COUNT };
static const char *const names[NAME_COUNT] = {"_transaction", "commands", "change", "replies", "pass_turn", "__close"};

enum { MOST_NOTED_ENTRIES = 16 };

struct runner {
	struct binding binding;  // its host's table is `transactions`
	struct native_call call; // the sent commit
	struct dispatcher *dispatcher;
	const void *jobs; // a table
	// The request of the running transaction's command, unless that has returned and left it unanswered.
	bool has_request;
	uint32_t source;
	int session;
	int undos_to_forget;  // how many of the journal's oldest commits are stored
	bool reports_commits; // transactions.lua is told of each commit that is sent, and gets its answer
	const struct skynet_vm_key *keys[NAME_COUNT];
};

static struct runner *runner_of(struct pipeline *pipeline) {
	return CONTAINER_OF(pipeline, struct runner, binding.pipeline);
}

static struct runner *find_runner(lua_State *L) {
	struct native_call *call = dispatcher_of(L)->native_call;
	return call != NULL ? CONTAINER_OF(call, struct runner, call) : NULL;
}

static struct runner *check_runner(lua_State *L) {
	struct runner *runner = find_runner(L);
	if (runner == NULL) {
		luaL_error(L, "the agent is not loaded yet");
	}
	return runner;
}

static void push_name(lua_State *L, const struct runner *runner, enum name name) {
	if (runner->keys[name] != NULL) {
		skynet_vm_push_object(L, runner->keys[name]);
	} else {
		lua_pushstring(L, names[name]);
	}
}

// Pushes table[name], and returns whether it is neither nil nor false.
static bool push_field(lua_State *L, const struct runner *runner, const void *table, enum name name) {
	skynet_vm_push_object(L, table);
	push_name(L, runner, name);
	lua_rawget(L, -2);
	lua_replace(L, -2);
	return lua_toboolean(L, -1);
}

// Pops a value into table[name].
static void set_field(lua_State *L, const struct runner *runner, const void *table, enum name name) {
	skynet_vm_push_object(L, table);
	push_name(L, runner, name);
	lua_pushvalue(L, -3);
	lua_rawset(L, -3);
	lua_pop(L, 2);
}

static void clear_field(lua_State *L, const struct runner *runner, const void *table, enum name name) {
	lua_pushboolean(L, false);
	set_field(L, runner, table, name);
}

// Notes the runner's own memory, so that it is prefetched before the agent's next message.
static void note_runner(const struct runner *runner) {
	skynet_footprint_note(runner, (size_t)(runner->binding.id.data + runner->binding.id.size - (const char *)runner));
}

static void note_transaction(lua_State *L, const struct runner *runner) {
	note_runner(runner);
	skynet_vm_note_field(runner->dispatcher->skynet_table, runner->keys[NAME_TRANSACTION]);
	skynet_vm_note_field(runner->jobs, runner->keys[NAME_COMMANDS]);
	for (int name = NAME_CHANGE; name < NAME_COUNT; name++) {
		skynet_vm_note_field(runner->binding.host, runner->keys[name]);
	}
	const struct journal *journal = journal_find(L);
	skynet_footprint_note(journal, sizeof *journal);
	if (journal_has(journal, PART_LOG)) {
		// The last commit is still in the log, and the next will probably be as long.
		const int entries = journal->log_end < MOST_NOTED_ENTRIES ? journal->log_end : MOST_NOTED_ENTRIES;
		skynet_vm_note_items(journal->parts[PART_LOG - 1], (size_t)entries * ITEM_COUNT);
	}
}

// The pipeline's host

static double now(lua_State *L, struct pipeline *pipeline) {
	(void)L;
	(void)pipeline;
	return (double)skynet_clock_hpc() / 1e9;
}

static void send_commit(lua_State *L, struct pipeline *pipeline, struct packed_commit *commit, bool has_items) {
	struct runner *runner = runner_of(pipeline);
	struct dispatcher *dispatcher = dispatcher_of(L);
	struct packed items;
	items.data = items.small;
	items.size = 0;
	if (has_items) {
		binding_take_items(L, &runner->binding);
		pack_values(L, lua_gettop(L), &items);
		lua_pop(L, 1);
	}
	commit->manager = runner->binding.manager;
	commit->id = runner->binding.id;
	size_t size;
	char *message = commit_message_new(commit, (struct slice){items.data, items.size}, &size);
	packed_release(&items);
	if (message == NULL) {
		luaL_error(L, "not enough memory");
	}
	const int type = PTYPE_RESERVED_LUA | PTYPE_TAG_DONTCOPY | SKYNET_TAG_REQUEST;
	const int session = new_session(dispatcher);
	const bool is_sent = skynet_sendname(dispatcher->context, 0, ".agent_store", type, session, message, size) >= 0;
	runner->call.session = is_sent ? session : 0;
	if (runner->reports_commits || !is_sent) {
		lua_pushboolean(L, is_sent);
		binding_call_host(L, pipeline, "on_sent", 1, 0);
	}
}

static void send_reply(struct dispatcher *dispatcher, const struct waiter *waiter, const char *reply) {
	void *bytes = waiter->reply_size > 0 ? (void *)reply : NULL;
	skynet_send(dispatcher->context, 0, waiter->source, PTYPE_RESPONSE, waiter->session, bytes, waiter->reply_size);
}

// A waiter is a command's reply if it has a session, and otherwise a Lua value.
static void answer(lua_State *L, struct pipeline *pipeline, const struct waiter *waiter, const char *reply,
                   enum store_problem problem) {
	if (waiter->session == 0) {
		binding_answer(L, pipeline, waiter, reply, problem);
	} else if (problem == PROBLEM_NONE) {
		send_reply(runner_of(pipeline)->dispatcher, waiter, reply);
	} else {
		lua_pushinteger(L, waiter->source);
		lua_pushinteger(L, waiter->session);
		lua_pushboolean(L, waiter->is_try);
		binding_push_problem(L, problem);
		call_module(L, REPLIES, "fail_reply", 4, 0);
	}
}

static void undo(lua_State *L, struct pipeline *pipeline) {
	(void)pipeline;
	journal_undo(L);
}

// The journal is told when it is used next, so that the store's answer touches no Lua memory.
static void forget(lua_State *L, struct pipeline *pipeline, int count) {
	(void)L;
	runner_of(pipeline)->undos_to_forget += count;
}

static void forget_now(lua_State *L, struct runner *runner) {
	if (runner->undos_to_forget > 0) {
		commit_forget(L, journal_find(L), runner->undos_to_forget);
		runner->undos_to_forget = 0;
	}
}

static const struct pipeline_host host = {now, send_commit, binding_cancel, answer, undo, forget, binding_lost};

// The store's answer

static bool is_simply_stored(const struct runner *runner, const struct incoming *message) {
	static const uint8_t stored[] = {TAG(KIND_SHORT_STRING, 6), 's', 't', 'o', 'r', 'e', 'd'};
	return message->type == PTYPE_RESPONSE && message->size == sizeof stored &&
	       memcmp(message->payload, stored, sizeof stored) == 0 && runner->binding.pipeline.problem == PROBLEM_NONE &&
	       !runner->reports_commits;
}

static int take_answer(lua_State *L) {
	struct runner *runner = find_runner(L);
	struct pipeline *pipeline = &runner->binding.pipeline;
	const struct incoming *message = lua_touserdata(L, 1);
	if (is_simply_stored(runner, message)) {
		pipeline_settle(L, pipeline, COMMIT_STORED, pipeline->version);
	} else {
		lua_pushboolean(L, message->type == PTYPE_RESPONSE);
		lua_pushlstring(L, message->payload, message->size);
		binding_call_host(L, pipeline, "on_store_answer", 2, 0);
	}
	forget_now(L, runner);
	return 0;
}

// The answer cannot be tried again, so it may exceed the memory limit. If it still fails, callers would wait for ever.
static void on_answer(lua_State *L, struct native_call *call, const struct incoming *message) {
	struct runner *runner = CONTAINER_OF(call, struct runner, call);
	struct pipeline *pipeline = &runner->binding.pipeline;
	if (skynet_footprint_is_recording()) {
		note_runner(runner);
		skynet_footprint_note(runner->dispatcher, sizeof *runner->dispatcher);
	}
	if (is_simply_stored(runner, message) && !pipeline->sent.has_references && !batch_exists(&pipeline->next)) {
		pipeline_settle(L, pipeline, COMMIT_STORED, pipeline->version); // it only sends replies, so it cannot raise
		return;
	}
	struct dispatcher *dispatcher = runner->dispatcher;
	lua_pushcfunction(L, take_answer);
	lua_pushlightuserdata(L, (void *)message);
	if (pcall_without_limit(L, 1, 0) == LUA_OK) {
		return;
	}
	if (!dispatcher->is_exiting) {
		dispatcher->is_exiting = true;
		skynet_error(dispatcher->context, "error: a durable agent stops, because it could not finish a step: %s",
		             lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : luaL_typename(L, -1));
		char self[sizeof ":01234567"];
		(void)snprintf(self, sizeof self, ":%08x", dispatcher->handle);
		skynet_command(dispatcher->context, "KILL", self);
	}
	lua_pop(L, 1);
}

// Ending a transaction

// Returns whether the transaction ran for a send. If its task is being killed, the running task is the killer.
static bool end_request(lua_State *L, struct runner *runner) {
	const bool had_request = runner->has_request;
	runner->has_request = false;
	if (had_request && runner->session != 0 && !journal_find(L)->writer->request.is_open) {
		lua_pushinteger(L, runner->source);
		lua_pushinteger(L, runner->session);
		call_module(L, REPLIES, "fail_unless_stored", 2, 0);
	}
	return had_request && runner->session == 0;
}

// Commits or rolls back. Unless `is_ok`, it pops the error. It pushes the failure, or nil.
static void commit_or_roll_back(lua_State *L, struct runner *runner, bool is_ok, struct change *change) {
	struct buffer *scratch = &runner->binding.scratch;
	const size_t start = scratch->size;
	if (is_ok && commit_transaction(L, journal_find(L), scratch) != COMMIT_REFUSED) {
		change->fields = reader_of(scratch);
		reader_take(&change->fields, start);
		lua_pushnil(L);
	} else {
		journal_rollback(L);
		clear_field(L, runner, runner->binding.host, NAME_CHANGE);
		call_module(L, REPLIES, "transaction_failure", 1, 1);
	}
}

// Ends the running transaction, and passes the turn on. Unless `is_ok`, it pops the error. It pushes the failure, or
// nil.
static void conclude(lua_State *L, struct runner *runner, bool is_ok) {
	struct binding *binding = &runner->binding;
	struct change change = {.fields = reader_over("", 0), .is_send = end_request(L, runner)};
	commit_or_roll_back(L, runner, is_ok, &change);
	const int failure = lua_gettop(L), items = failure + 1, replies = failure + 2;
	if (push_field(L, runner, binding->host, NAME_CHANGE)) {
		change.has_items = binding_add_items(L, binding, items);
		clear_field(L, runner, binding->host, NAME_CHANGE);
	}
	if (push_field(L, runner, binding->host, NAME_REPLIES)) {
		clear_field(L, runner, binding->host, NAME_REPLIES);
	}
	clear_field(L, runner, dispatcher_of(L)->skynet_table, NAME_TRANSACTION);
	const enum store_problem problem = pipeline_finish(L, &binding->pipeline, &change);
	if (problem != PROBLEM_NONE) {
		binding_push_problem(L, problem);
		call_module(L, REPLIES, "store_failure", 1, 1);
		lua_replace(L, failure);
	}
	if (lua_toboolean(L, replies)) {
		lua_pushvalue(L, failure);
		lua_setfield(L, replies, "failure");
		binding_hold(L, binding);
	}
	if (push_field(L, runner, binding->host, NAME_PASS_TURN)) {
		lua_call(L, 0, 0);
	}
	lua_settop(L, failure);
}

// (transactions, problem): `__close`. Nearly always the transaction has ended, and there is nothing to do.
static int guard(lua_State *L) {
	struct runner *runner = find_runner(L);
	if (lua_toboolean(L, 2)) {
		lua_getfield(L, 1, "stop");
		lua_pushvalue(L, 2);
		lua_callk(L, 1, 0, 0, return_nothing);
	} else if (runner != NULL && runner->binding.pipeline.is_running) {
		push_field(L, runner, dispatcher_of(L)->skynet_table, NAME_TRANSACTION);
		if (lua_tothread(L, -1) == L) {
			lua_pushliteral(L, "its handler was killed");
			conclude(L, runner, false);
			buffer_free(&runner->binding.scratch);
		}
	}
	return 0;
}

// Running a transaction

// The stack, from the transaction's beginning on. The action is followed by its arguments. Later its results take
// their place.
enum { TERMS = 1, GUARD, HANDLER, ACTION, RESULTS = ACTION };

// The room that the end of a transaction needs above the results.
enum { SLOTS = 12 };

// How a transaction was begun. Its continuations get this as their context.
enum role { AS_ACTION, AS_COMMAND };

static int note_traceback(lua_State *L) {
	skynet_vm_push_object(L, find_runner(L)->binding.host);
	luaL_traceback(L, L, "", 1);
	lua_setfield(L, -2, "traceback");
	lua_settop(L, 1);
	return 1;
}

// Packing is part of the transaction: a later one must not change the reply, and it may raise.
static int pack_reply(lua_State *L) {
	struct runner *runner = find_runner(L);
	runner->has_request = false;
	struct packed reply;
	pack_values(L, 1, &reply);
	const bool is_kept = buffer_append(&runner->binding.scratch, reply.data, reply.size);
	packed_release(&reply);
	return is_kept ? 0 : luaL_error(L, "not enough memory for the reply");
}

// Pops a failure, and fails the command's request with it.
static int fail_command(lua_State *L) {
	lua_replace(L, TERMS + 1);
	lua_settop(L, TERMS + 1);
	push_from_module(L, REPLIES, "fail_command");
	lua_insert(L, TERMS);
	lua_callk(L, 2, 0, 0, return_nothing);
	return 0;
}

// The step that skynet.ret would report. The command is committed by now, so a failure to log it is ignored.
static void trace_response(lua_State *L, const struct task *task) {
	push_anchor(L, ANCHOR_TRACER);
	lua_pushliteral(L, "response");
	skynet_vm_push_object(L, task->thread);
	if (lua_pcall(L, 2, 0, 0) != LUA_OK) {
		lua_pop(L, 1);
	}
}

static int end_command(lua_State *L, struct runner *runner, bool is_ok) {
	struct buffer *scratch = &runner->binding.scratch;
	struct task *task = task_with_open_request(L);
	const bool is_awaited = is_ok && task != NULL && task->request.session != 0;
	if (is_awaited) {
		lua_pushcfunction(L, pack_reply);
		lua_insert(L, RESULTS);
		is_ok = lua_pcall(L, lua_gettop(L) - RESULTS, 0, HANDLER) == LUA_OK;
	}
	const size_t reply_size = scratch->size;
	conclude(L, runner, is_ok);
	const bool has_failed = !lua_isnil(L, -1);
	if (is_awaited && !has_failed) {
		const struct waiter waiter = {task->request.source, task->request.session, .is_try = !lua_isnil(L, TERMS),
		                              .reply_size = reply_size};
		if (is_tracing(runner->dispatcher)) {
			trace_response(L, task);
		}
		task_close_request(task);
		pipeline_hold(L, &runner->binding.pipeline, &waiter, scratch->data);
	}
	buffer_free(scratch);
	if (!has_failed) {
		return 0;
	}
	lua_closeslot(L, GUARD);
	return fail_command(L);
}

static int end_transaction(lua_State *L, int status, lua_KContext role) {
	struct runner *runner = find_runner(L);
	const bool is_ok = status == LUA_OK || status == LUA_YIELD;
	luaL_checkstack(L, SLOTS, NULL);
	char few_bytes[PACKED_SMALL];
	runner->binding.scratch = buffer_over(few_bytes, sizeof few_bytes);
	if (role == AS_COMMAND) {
		return end_command(L, runner, is_ok);
	}
	conclude(L, runner, is_ok);
	buffer_free(&runner->binding.scratch);
	lua_replace(L, HANDLER);
	return lua_gettop(L) - GUARD;
}

// (terms, action, arguments...)
static int begin_transaction(lua_State *L, struct runner *runner, enum role role) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	const struct task *task = dispatcher->running;
	if (task == NULL) {
		return luaL_error(L, "a transaction needs a coroutine that skynet runs");
	}
	struct journal *journal = journal_check_closed(L);
	if (skynet_footprint_is_recording()) {
		note_transaction(L, runner);
	}
	forget_now(L, runner);
	skynet_vm_push_object(L, runner->binding.host);
	lua_pushcfunction(L, note_traceback);
	lua_rotate(L, GUARD, 2);
	lua_toclose(L, GUARD);
	skynet_vm_push_object(L, task->thread);
	set_field(L, runner, dispatcher->skynet_table, NAME_TRANSACTION);
	pipeline_begin(&runner->binding.pipeline);
	changes_open(L, journal);
	runner->has_request = role == AS_COMMAND && task->request.is_open;
	runner->source = task->request.source;
	runner->session = task->request.session;
	const int status = lua_pcallk(L, lua_gettop(L) - ACTION, LUA_MULTRET, HANDLER, role, end_transaction);
	return end_transaction(L, status, role);
}

// (terms, action, arguments..., refusal or nil)
static int end_wait(lua_State *L, int status, lua_KContext role) {
	(void)status;
	if (lua_toboolean(L, -1)) {
		return role == AS_COMMAND ? fail_command(L) : 1;
	}
	lua_pop(L, 1);
	return begin_transaction(L, find_runner(L), (enum role)role);
}

// (terms, action, arguments...)
static int take_turn(lua_State *L, struct runner *runner, enum role role) {
	const bool is_taken = push_field(L, runner, dispatcher_of(L)->skynet_table, NAME_TRANSACTION);
	lua_pop(L, 1);
	if (!is_taken && runner->binding.pipeline.problem == PROBLEM_NONE) {
		return begin_transaction(L, runner, role);
	}
	push_from_module(L, "agent_manager.internal.durable.turns", "wait");
	lua_pushvalue(L, TERMS);
	lua_callk(L, 1, 1, role, end_wait);
	return end_wait(L, LUA_OK, role);
}

// A finalizer cannot wait for the store, and may run in the middle of another transaction's commit.
static int run(lua_State *L) {
	luaL_checkany(L, 2);
	if (lua_gc(L, LUA_GCISRUNNING) < 0) {
		return luaL_error(L, "a finalizer cannot begin a transaction");
	}
	return take_turn(L, check_runner(L), AS_ACTION);
}

static int run_command(lua_State *L) {
	enum { NAME = 2 };
	struct runner *runner = check_runner(L);
	lua_settop(L, lua_gettop(L) < NAME ? NAME : lua_gettop(L));
	push_field(L, runner, runner->jobs, NAME_COMMANDS);
	lua_pushvalue(L, NAME);
	lua_gettable(L, -2);
	if (skynet_footprint_is_recording() && lua_istable(L, -2)) {
		skynet_vm_note_field(lua_topointer(L, -2), lua_type(L, NAME) == LUA_TSTRING ? lua_topointer(L, NAME) : NULL);
	}
	if (!lua_toboolean(L, -1)) {
		lua_settop(L, NAME);
		push_from_module(L, REPLIES, "refuse_unknown");
		lua_insert(L, TERMS);
		lua_callk(L, 2, 0, 0, return_nothing);
		return 0;
	}
	lua_replace(L, NAME);
	lua_pop(L, 1);
	return take_turn(L, runner, AS_COMMAND);
}

// The other functions for Lua

static int mark_as_answered(lua_State *L) {
	struct runner *runner = find_runner(L);
	const bool is_own = runner != NULL && runner->has_request && runner->source == (uint32_t)luaL_checkinteger(L, 1) &&
	                    runner->session == luaL_checkinteger(L, 2);
	if (is_own) {
		runner->has_request = false;
	}
	lua_pushboolean(L, is_own);
	return 1;
}

static int report_commits(lua_State *L) {
	struct runner *runner = check_runner(L);
	runner->reports_commits = lua_toboolean(L, 1);
	forget_now(L, runner); // the agent may be idle from now on
	return 0;
}

// (transactions, manager, id, record, writer, schema, jobs)
static int open_pipeline(lua_State *L) {
	enum { JOBS = 7 };
	luaL_checktype(L, JOBS, LUA_TTABLE);
	luaL_argcheck(L, find_runner(L) == NULL, 1, "the agent has been loaded already");
	struct runner *runner = (struct runner *)binding_push_new(L, sizeof *runner, &host);
	runner->call.on_answer = on_answer;
	runner->dispatcher = dispatcher_of(L);
	runner->jobs = lua_topointer(L, JOBS);
	runner->reports_commits = true;
	for (int name = 0; name < NAME_COUNT; name++) {
		runner->keys[name] = skynet_vm_key(L, names[name]);
	}
	lua_pushvalue(L, -1);
	lua_pushvalue(L, JOBS);
	lua_rawset(L, LUA_REGISTRYINDEX); // keeps both alive
	dispatcher_of(L)->native_call = &runner->call;
	return 1;
}

// (transactions): gives it the functions of this file.
static int install(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"open", open_pipeline},
		{"run", run},
		{"run_command", run_command},
		{"mark_as_answered", mark_as_answered},
		{"__close", guard},
		{"report_commits", report_commits},
		{NULL, NULL},
	};
	luaL_checktype(L, 1, LUA_TTABLE);
	luaL_setfuncs(L, functions, 0);
	return 0;
}

LUAMOD_API int luaopen_agent_manager_internal_durable_runner(lua_State *L) {
	lua_pushcfunction(L, install);
	return 1;
}
