// Takes an agent's finished transactions to its store. It has no clock or services of its own, and acts through a host.
//
// Finished transactions gather in a batch, and a batch becomes one commit. One batch at most is in flight (`sent`); the
// transactions that finish meanwhile gather in `next`. A waiter, such as a reply, joins the newest batch, so it is
// answered only when everything before it is stored.
//
// When the sent batch has waited for too long, all waiters fail and `next` is undone. The sent batch may still be
// stored, so no transaction begins until the store has said whether it was. A transaction that is running then has seen
// changes that may be lost. It fails too, and nothing is undone until it has ended.
//
// The files of this folder, each of which uses only those above it:
//   commits      packed commits, to and from Lua's tables and messages
//   commit_list  the commits of a group, in the store
//   pipeline     these rules
//   binding      a pipeline as a Lua object, with a host that is written in Lua
//   runner       a durable agent's transactions, and the host of its pipeline
#ifndef DURABLE_PIPELINE_H
#define DURABLE_PIPELINE_H

#include "state/packed_commit.h"

#include <lua.h>

enum store_problem { PROBLEM_NONE, PROBLEM_STORE_FAILED, PROBLEM_STALE };

enum store_outcome { COMMIT_STORED, COMMIT_CANCELLED, COMMIT_STALE };

// What one transaction did.
struct change {
	struct reader fields; // as in a packed commit. If there are any, the host can undo them
	bool has_items;       // posts or reminders, which the host keeps until they are sent
	bool is_send;         // it ran for skynet.send, so no caller would learn of a failure
};

// The pipeline only keeps a waiter, and the `reply_size` bytes that come with it. The host gives them their meaning.
struct waiter {
	uint32_t source;
	int session;
	int reference; // or 0
	bool is_try;
	size_t reply_size;
};

// How many transactions there are, and how many of those ran for a send, or changed a field.
struct transaction_counts {
	int transactions, sends, undos;
};

struct batch {
	struct transaction_counts counts; // a batch without transactions does not exist
	bool has_references;              // some of its waiters are Lua values
	double since;                     // when its first transaction finished
	struct buffer waiters;            // each is followed by its reply
};

struct pipeline;

// No function of the host may block, or call the pipeline. If one raises, the pipeline cannot be used again.
struct pipeline_host {
	// Seconds, on a clock that never goes back.
	double (*now)(lua_State *L, struct pipeline *pipeline);
	// The commit has no manager or id. `pipeline_settle` must follow, and `pipeline_expire` if that takes too long.
	void (*send)(lua_State *L, struct pipeline *pipeline, struct packed_commit *commit, bool has_items);
	// Asks the store to settle the sent commit, without storing it if possible.
	void (*cancel)(lua_State *L, struct pipeline *pipeline);
	void (*answer)(lua_State *L, struct pipeline *pipeline, const struct waiter *waiter, const char *reply,
	               enum store_problem problem);
	// Takes back the newest change of fields.
	void (*undo)(lua_State *L, struct pipeline *pipeline);
	// The oldest changes of fields are stored.
	void (*forget)(lua_State *L, struct pipeline *pipeline, int count);
	// These transactions were finished, and will never be stored.
	void (*lost)(lua_State *L, struct pipeline *pipeline, struct transaction_counts counts);
};

struct pipeline {
	const struct pipeline_host *host;
	enum store_problem problem; // while there is one, no transaction may begin. PROBLEM_STALE is final
	bool is_running;
	bool must_fail;               // the running transaction will fail
	bool is_reading;              // the agent reads its inbox, and nothing has been undone since that began
	bool has_items;               // `next` has posts or reminders
	bool confirms_reads;          // a transaction that changes nothing is committed too, which a stale copy cannot do
	struct agent_version version; // the stored one
	int64_t writer, schema, clock;
	struct batch sent, next;
	struct buffer fields;              // of `next`, oldest first
	size_t merged_size;                // the size of `fields` after the last merge, which leaves each key once
	struct transaction_counts to_undo; // to be undone when the running transaction ends
};

static inline bool batch_exists(const struct batch *batch) {
	return batch->counts.transactions > 0;
}

// Begins a transaction. No other may be running, and there must be no problem.
static inline void pipeline_begin(struct pipeline *pipeline) {
	pipeline->is_running = true;
}

// Ends the running transaction, whose change may be empty. With a problem, it has failed and has been undone.
enum store_problem pipeline_finish(lua_State *L, struct pipeline *pipeline, const struct change *change);

// Has the host answer a waiter once every finished transaction is stored, which may be at once.
void pipeline_hold(lua_State *L, struct pipeline *pipeline, const struct waiter *waiter, const char *reply);

// The sent commit has waited for too long.
void pipeline_expire(lua_State *L, struct pipeline *pipeline);

// Takes the store's answer to the sent commit. `version` is the one to go on from, after COMMIT_CANCELLED.
void pipeline_settle(lua_State *L, struct pipeline *pipeline, enum store_outcome outcome, struct agent_version version);

// Frees its memory, and leaves it stale.
void pipeline_close(struct pipeline *pipeline);

#endif
