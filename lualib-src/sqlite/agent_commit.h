// Writes agents' packed commits to the tables of store/sqlite.lua, on the connection's thread.
#ifndef SQLITE_AGENT_COMMIT_H
#define SQLITE_AGENT_COMMIT_H

#include "sqlite/database.h"
#include "state/packed_commit.h"

// Starting and ending a statement costs SQLite about as much as writing a row, so one statement writes this many.
enum { ROWS_AT_ONCE = 16 };

struct waiting_commit {
	struct packed_commit commit;
	int step;
	bool has_record;             // the agent had a record before the statement ran
	struct agent_version stored; // that record's version, or zeroes
};

struct waiting_field {
	struct slice manager, id;
	struct field field;
};

// What has not been written yet. Only `database` needs to be set at first.
struct commit_writer {
	struct database *database;
	int commit_count, field_count;
	int search_start; // the index in `commits` at which `is_expected` looks first
	struct waiting_commit commits[ROWS_AT_ONCE];
	struct waiting_field fields[ROWS_AT_ONCE];
};

// Each returns one of SQLite's result codes.

// Call it once for a connection.
int agent_commit_install(struct database *database);

// If the stored version is not the expected one, nothing of the commit is written, and `step` gets the row (number,
// writer). The bytes must stay until the flush, and no agent may come twice before it.
int agent_commit_add(struct commit_writer *writer, struct slice bytes, int step);

// Writes what waits. Until then, no other statement may run.
int agent_commit_flush(struct commit_writer *writer);

#endif
