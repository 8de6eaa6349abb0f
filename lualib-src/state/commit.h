// Committing a transaction, and taking a commit back.
#ifndef STATE_COMMIT_H
#define STATE_COMMIT_H

#include "base/buffer.h"
#include "journal.h"

enum commit_outcome { COMMIT_UNCHANGED, COMMIT_CHANGED, COMMIT_REFUSED };

// Ends the open transaction, and adds each changed field as in packed_commit.h. Never raises. After COMMIT_REFUSED
// the error is on the stack, `output` is of no use, and the transaction is still open.
//
// With NULL for `output`, the commit cannot be undone, and its fields are written with the next one.
enum commit_outcome commit_transaction(lua_State *L, struct journal *journal, struct buffer *output);

// The oldest `count` commits, at least one, will never be undone. A transaction may be open. Never raises.
void commit_forget(lua_State *L, struct journal *journal, int count);

// Takes back the newest commit. No transaction may be open. If it raises, it must be done again.
void commit_undo(lua_State *L, struct journal *journal);

#endif
