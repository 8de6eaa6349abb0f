// A connection to an SQLite file, with a thread of its own, so that a wait for the disk holds no worker.
//
// The owner, a service, writes a script: statements with their parameters. The thread runs the whole script, collects
// the rows, and sends the owner an empty response. From `database_start` until that response, the thread alone touches
// the script, the statements and the results; at all other times the owner does.
#ifndef SQLITE_DATABASE_H
#define SQLITE_DATABASE_H

#include "base/buffer.h"

#include <pthread.h>
#include <sqlite3.h>

enum { STEP_AGENT_COMMIT = -1, COMMIT_STATEMENTS = 6 };

// A script is a series of steps, and the results are a series of rows. Each is followed by its values.
struct step {
	int statement;   // an index in `statements`; or STEP_AGENT_COMMIT, whose one value is a packed commit
	int value_count; // its parameters
	bool if_no_rows; // it runs only if the last step without this flag gave no row
};

struct row {
	int step; // counted from 1
	int value_count;
};

// An SQLITE_BLOB is followed by its bytes.
struct value {
	int type;
	union {
		int64_t integer;
		double real;
		size_t size;
	};
};

struct statement {
	char *sql;
	sqlite3_stmt *prepared; // NULL until it first runs
};

enum job { JOB_NONE, JOB_RUN, JOB_CLOSE };

struct database {
	char *path;
	int flags;
	sqlite3 *connection; // the thread's; NULL until the first script
	uint32_t owner;
	pthread_t thread;

	struct buffer statements;                           // of struct statement
	sqlite3_stmt *commit_statements[COMMIT_STATEMENTS]; // agent_commit.c's
	struct commit_writer *commit_writer;                // while it writes records
	struct buffer script, results;
	int last_row_step; // of the last row in `results`
	int status;        // of the last script
	char message[256];

	pthread_mutex_t lock; // guards the rest
	pthread_cond_t has_job;
	enum job job;
	int session; // of the response; 0 for none
};

// Starts the thread; the file is opened by the first script. Returns 0 or an errno value.
int database_create(struct database *database, const char *path, int flags, uint32_t owner);

// After a script fails, the rest of it is skipped and any open transaction is rolled back.
void database_start(struct database *database, enum job job, int session);

// Waits until the thread has closed the file, which is quick once JOB_CLOSE has been answered.
void database_destroy(struct database *database);

// Copies the next `size` bytes of a script or of results, which are not aligned, and moves `*next` past them.
static inline void take_bytes(const char **next, void *to, size_t size) {
	memcpy(to, *next, size);
	*next += size;
}

// Reads a value, and returns where a blob's bytes are.
static inline const char *take_value(const char **next, struct value *value) {
	take_bytes(next, value, sizeof *value);
	const char *bytes = *next;
	*next += value->type == SQLITE_BLOB ? value->size : 0;
	return bytes;
}

static inline bool append_value(struct buffer *buffer, struct value value, const void *bytes) {
	return buffer_append(buffer, &value, sizeof value) &&
	       (value.type != SQLITE_BLOB || buffer_append(buffer, bytes, value.size));
}

// The row's values must follow.
static inline bool begin_row(struct database *database, struct row row) {
	database->last_row_step = row.step;
	return buffer_append(&database->results, &row, sizeof row);
}

#endif
