#include "sqlite/statement.h"

#include <stdio.h>

static bool append_column(struct buffer *results, sqlite3_stmt *statement, int column) {
	struct value value = {.type = sqlite3_column_type(statement, column)};
	const void *bytes = NULL;
	if (value.type == SQLITE_INTEGER) {
		value.integer = sqlite3_column_int64(statement, column);
	} else if (value.type == SQLITE_FLOAT) {
		value.real = sqlite3_column_double(statement, column);
	} else if (value.type != SQLITE_NULL) {
		value.type = SQLITE_BLOB;
		bytes = sqlite3_column_blob(statement, column);
		if (bytes == NULL && sqlite3_errcode(sqlite3_db_handle(statement)) == SQLITE_NOMEM) {
			return false;
		}
		value.size = bytes != NULL ? (size_t)sqlite3_column_bytes(statement, column) : 0;
	}
	return append_value(results, value, bytes);
}

static bool append_row(struct database *database, sqlite3_stmt *statement, int step) {
	struct row row = {step, sqlite3_column_count(statement)};
	bool ok = begin_row(database, row);
	for (int column = 0; ok && column < row.value_count; column++) {
		ok = append_column(&database->results, statement, column);
	}
	return ok;
}

int note_status(struct database *database, int status) {
	if (status != SQLITE_OK) {
		bool is_ours = status == SQLITE_NOMEM || status == SQLITE_MISUSE;
		const char *text = is_ours ? sqlite3_errstr(status) : sqlite3_errmsg(database->connection);
		bool is_system_error = status == SQLITE_IOERR || status == SQLITE_CANTOPEN;
		int error = is_system_error ? sqlite3_system_errno(database->connection) : 0;
		(void)snprintf(database->message, sizeof database->message, error != 0 ? "%s (%s)" : "%s", text,
		               strerror(error));
	}
	return status;
}

int statement_prepare(struct database *database, const char *sql, sqlite3_stmt **prepared) {
	return *prepared != NULL
	           ? SQLITE_OK
	           : sqlite3_prepare_v3(database->connection, sql, -1, SQLITE_PREPARE_PERSISTENT, prepared, NULL);
}

int statement_run(struct database *database, sqlite3_stmt *statement, int status, int step) {
	while (status == SQLITE_OK && (status = sqlite3_step(statement)) == SQLITE_ROW) {
		status = append_row(database, statement, step) ? SQLITE_OK : SQLITE_NOMEM;
	}
	status = note_status(database, status == SQLITE_DONE ? SQLITE_OK : status);
	sqlite3_reset(statement);
	return status;
}
