// A pipeline as a Lua object. pipeline.d.lua describes its methods, and its host's.
#ifndef DURABLE_BINDING_H
#define DURABLE_BINDING_H

#include "durable/pipeline.h"

// A userdata. Its names follow it in the same block.
struct binding {
	struct pipeline pipeline;
	struct slice manager, id;
	const void *host;      // the host's table
	const void *parts;     // a table: the Lua values that the pipeline keeps
	struct buffer scratch; // for the host. It is freed with the binding, so an error cannot leak it
};

// Takes the arguments of Pipeline.new at 1 to 6, and pushes a userdata of `size` bytes that begins with a binding.
struct binding *binding_push_new(lua_State *L, size_t size, const struct pipeline_host *host);

// Calls a function of the host's table with the arguments on top of the stack.
void binding_call_host(lua_State *L, struct pipeline *pipeline, const char *name, int arguments, int results);

// Takes over the posts and reminders of the running transaction's change, which is the table at a positive index.
// Returns whether there are any.
bool binding_add_items(lua_State *L, struct binding *binding, int change);

// Pushes the posts and reminders of the batch that is being sent, and keeps them no longer.
void binding_take_items(lua_State *L, struct binding *binding);

// Pops a value, and makes it a waiter.
void binding_hold(lua_State *L, struct binding *binding);

// Pushes nil, "store_failed" or "stale".
void binding_push_problem(lua_State *L, enum store_problem problem);

// Functions for a pipeline_host, which pass the call on to the host's table.
void binding_cancel(lua_State *L, struct pipeline *pipeline);
void binding_answer(lua_State *L, struct pipeline *pipeline, const struct waiter *waiter, const char *reply,
                    enum store_problem problem);
void binding_lost(lua_State *L, struct pipeline *pipeline, struct transaction_counts counts);

// Pushes require(module)[name], or without a name the module itself.
void push_from_module(lua_State *L, const char *module, const char *name);

// Calls that function with the arguments on top of the stack.
void call_module(lua_State *L, const char *module, const char *name, int arguments, int results);

#endif
