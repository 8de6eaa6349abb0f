// Nearly always the agent's rows exist, and have the expected version. So each is first tried with an UPDATE, which
// finds, checks and overwrites a row in one search. Other statements run only if that has changed nothing.
#include "sqlite/agent_commit.h"

#include "sqlite/statement.h"
#include "state/packed_commit.h"

enum name { UPDATE_RECORD, FIND_CONFLICT, INSERT_RECORD, UPDATE_FIELD, INSERT_FIELD, DELETE_FIELD, NAME_COUNT };

_Static_assert(NAME_COUNT == (int)COMMIT_STATEMENTS, "a database has room for each");

// The parameters ?1 and ?2 are the manager and the id.
static const char *const texts[NAME_COUNT] = {
	[UPDATE_RECORD] = "UPDATE agent_records SET number = ?3, writer = ?4, schema = ?5, clock = ?6"
					  " WHERE manager = ?1 AND id = ?2 AND number = ?7 AND writer = ?8",
	[FIND_CONFLICT] = "SELECT ifnull(number, 0), ifnull(writer, 0)"
					  " FROM (SELECT 1) LEFT JOIN agent_records ON manager = ?1 AND id = ?2"
					  " WHERE ifnull(number, 0) != ?3 OR ifnull(writer, 0) != ?4",
	[INSERT_RECORD] = "INSERT INTO agent_records VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
	[UPDATE_FIELD] = "UPDATE agent_fields SET value = ?4 WHERE manager = ?1 AND id = ?2 AND key = ?3",
	[INSERT_FIELD] = "INSERT INTO agent_fields VALUES (?1, ?2, ?3, ?4)",
	[DELETE_FIELD] = "DELETE FROM agent_fields WHERE manager = ?1 AND id = ?2 AND key = ?3",
};

struct writer {
	struct database *database;
	struct packed_commit commit;
	int step;
};

static int bind_slice(sqlite3_stmt *statement, int place, struct slice slice) {
	return sqlite3_bind_blob64(statement, place, slice.data, slice.size, SQLITE_STATIC);
}

// Prepares a statement, and binds the manager and the id.
static int begin(const struct writer *writer, enum name name, sqlite3_stmt **statement) {
	sqlite3_stmt **prepared = &writer->database->commit_statements[name];
	int status = statement_prepare(writer->database, texts[name], prepared);
	*statement = *prepared;
	status = status == SQLITE_OK ? bind_slice(*statement, 1, writer->commit.manager) : status;
	return status == SQLITE_OK ? bind_slice(*statement, 2, writer->commit.id) : status;
}

static int run_with_integers(const struct writer *writer, enum name name, const int64_t *integers, int count) {
	sqlite3_stmt *statement;
	int status = begin(writer, name, &statement);
	for (int i = 0; status == SQLITE_OK && i < count; i++) {
		status = sqlite3_bind_int64(statement, 3 + i, integers[i]);
	}
	return statement_run(writer->database, statement, status, writer->step);
}

static int run_with_field(const struct writer *writer, enum name name, struct field field) {
	sqlite3_stmt *statement;
	int status = begin(writer, name, &statement);
	status = status == SQLITE_OK ? bind_slice(statement, 3, field.key) : status;
	status = status == SQLITE_OK && name != DELETE_FIELD ? bind_slice(statement, 4, field.value) : status;
	return statement_run(writer->database, statement, status, writer->step);
}

static bool has_found_nothing(const struct writer *writer, int status) {
	return status == SQLITE_OK && sqlite3_changes(writer->database->connection) == 0;
}

static int write_record(const struct writer *writer, bool *has_conflict) {
	const struct commit_head *head = &writer->commit.head;
	const int64_t values[] = {head->version.number, head->version.writer,  head->schema,
	                          head->clock,          head->expected.number, head->expected.writer};
	enum { STORED_VALUES = 4, EXPECTED_VALUES = 2 };
	int status = run_with_integers(writer, UPDATE_RECORD, values, STORED_VALUES + EXPECTED_VALUES);
	if (!has_found_nothing(writer, status)) {
		return status;
	}
	const size_t size_before = writer->database->results.size;
	status = run_with_integers(writer, FIND_CONFLICT, values + STORED_VALUES, EXPECTED_VALUES);
	*has_conflict = writer->database->results.size > size_before;
	return status != SQLITE_OK || *has_conflict ? status
	                                            : run_with_integers(writer, INSERT_RECORD, values, STORED_VALUES);
}

static int write_field(const struct writer *writer, struct field field) {
	if (field.value.data == NULL) {
		return run_with_field(writer, DELETE_FIELD, field);
	}
	const int status = run_with_field(writer, UPDATE_FIELD, field);
	return has_found_nothing(writer, status) ? run_with_field(writer, INSERT_FIELD, field) : status;
}

int agent_commit_run(struct database *database, const char *bytes, size_t size, int step) {
	struct writer writer = {.database = database, .step = step};
	if (!packed_commit_read((struct slice){bytes, size}, &writer.commit)) {
		return note_status(database, SQLITE_MISUSE);
	}
	bool has_conflict = false;
	int status = write_record(&writer, &has_conflict);
	for (struct field field; status == SQLITE_OK && !has_conflict && field_read(&writer.commit.fields, &field);) {
		status = write_field(&writer, field);
	}
	return status;
}
