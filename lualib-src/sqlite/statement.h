// Running one statement, on the connection's thread. Each function returns one of SQLite's result codes.
#ifndef SQLITE_STATEMENT_H
#define SQLITE_STATEMENT_H

#include "sqlite/database.h"

// Keeps the message of a failure, which the connection's next call would replace. Returns `status`.
int note_status(struct database *database, int status);

// Does nothing if `*prepared` is set already.
int statement_prepare(struct database *database, const char *sql, sqlite3_stmt **prepared);

// Runs a statement unless `status`, that of binding its parameters, is a failure. Its rows are added to the results as
// those of `step`. The parameters stay bound, though their bytes may go: each run must bind them all.
int statement_run(struct database *database, sqlite3_stmt *statement, int status, int step);

#endif
