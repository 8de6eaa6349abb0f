// Writes an agent's packed commit to the tables of store/sqlite.lua, on the connection's thread.
#ifndef SQLITE_AGENT_COMMIT_H
#define SQLITE_AGENT_COMMIT_H

#include "sqlite/database.h"

// If the stored version is not the expected one, it writes nothing, and gives the row (number, writer) for `step`.
// Returns one of SQLite's result codes.
int agent_commit_run(struct database *database, const char *bytes, size_t size, int step);

#endif
