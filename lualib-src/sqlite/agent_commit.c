// Records and fields are written by statements of ROWS_AT_ONCE rows, and those that are left over one by one.
//
// The statement for records inserts a row, or updates it if the function `is_expected` agrees. That function sees the
// stored version, and so finds the conflicts. A row that has been inserted had no stored version. If its commit
// expected one, it is deleted again.
#include "sqlite/agent_commit.h"

#include "sqlite/statement.h"

enum name { PUT_RECORD, PUT_RECORDS, PUT_FIELD, PUT_FIELDS, DELETE_RECORD, DELETE_FIELD, NAME_COUNT };

_Static_assert(NAME_COUNT == (int)COMMIT_STATEMENTS, "a database has room for each");
_Static_assert(ROWS_AT_ONCE == 16, "the macro SIXTEEN must match");

#define FOUR(row) row "," row "," row "," row
#define SIXTEEN(row) FOUR(FOUR(row))

// A failure rolls the whole transaction back. With OR FAIL, SQLite keeps no journal to undo just one statement.
#define RECORD_ROW "(?, ?, ?, ?, ?, ?)"
#define PUT_RECORD_ROWS(rows)                                                                                          \
	"INSERT OR FAIL INTO agent_records VALUES " rows " ON CONFLICT (manager, id) DO UPDATE"                            \
	" SET number = excluded.number, writer = excluded.writer, schema = excluded.schema, clock = excluded.clock"        \
	" WHERE is_expected(manager, id, number, writer)"
#define FIELD_ROW "(?, ?, ?, ?)"
#define PUT_FIELD_ROWS(rows)                                                                                           \
	"INSERT OR FAIL INTO agent_fields VALUES " rows                                                                    \
	" ON CONFLICT (manager, id, key) DO UPDATE SET value = excluded.value"

static const char *const texts[NAME_COUNT] = {
	[PUT_RECORD] = PUT_RECORD_ROWS(RECORD_ROW),
	[PUT_RECORDS] = PUT_RECORD_ROWS(SIXTEEN(RECORD_ROW)),
	[PUT_FIELD] = PUT_FIELD_ROWS(FIELD_ROW),
	[PUT_FIELDS] = PUT_FIELD_ROWS(SIXTEEN(FIELD_ROW)),
	[DELETE_RECORD] = "DELETE FROM agent_records WHERE manager = ? AND id = ?",
	[DELETE_FIELD] = "DELETE FROM agent_fields WHERE manager = ? AND id = ? AND key = ?",
};

// One run of a statement. After a failure, the functions that take it do nothing.
struct run {
	struct database *database;
	sqlite3_stmt *statement;
	int bound; // parameters
	int status;
};

static struct run begin(struct database *database, enum name name) {
	const int status = statement_prepare(database, texts[name], &database->commit_statements[name]);
	return (struct run){database, database->commit_statements[name], 0, status};
}

static void bind_slice(struct run *run, struct slice slice) {
	if (run->status == SQLITE_OK) {
		run->status = sqlite3_bind_blob64(run->statement, ++run->bound, slice.data, slice.size, SQLITE_STATIC);
	}
}

static void bind_integer(struct run *run, int64_t value) {
	if (run->status == SQLITE_OK) {
		run->status = sqlite3_bind_int64(run->statement, ++run->bound, value);
	}
}

static int finish(const struct run *run) {
	return statement_run(run->database, run->statement, run->status, 0);
}

// Fields

static void bind_field_key(struct run *run, const struct waiting_field *waiting) {
	bind_slice(run, waiting->manager);
	bind_slice(run, waiting->id);
	bind_slice(run, waiting->field.key);
}

static int flush_fields(struct commit_writer *writer) {
	const int rows = writer->field_count == ROWS_AT_ONCE ? ROWS_AT_ONCE : 1;
	int status = SQLITE_OK;
	for (int first = 0; status == SQLITE_OK && first < writer->field_count; first += rows) {
		struct run run = begin(writer->database, rows == 1 ? PUT_FIELD : PUT_FIELDS);
		for (int i = first; i < first + rows; i++) {
			bind_field_key(&run, &writer->fields[i]);
			bind_slice(&run, writer->fields[i].field.value);
		}
		status = finish(&run);
	}
	writer->field_count = 0;
	return status;
}

static int add_field(struct commit_writer *writer, const struct waiting_field *waiting) {
	if (waiting->field.value.data == NULL) {
		struct run run = begin(writer->database, DELETE_FIELD);
		bind_field_key(&run, waiting);
		return finish(&run);
	}
	writer->fields[writer->field_count++] = *waiting;
	return writer->field_count == ROWS_AT_ONCE ? flush_fields(writer) : SQLITE_OK;
}

// Records

static bool is_value(sqlite3_value *value, struct slice slice) {
	const void *bytes = sqlite3_value_blob(value);
	return (size_t)sqlite3_value_bytes(value) == slice.size &&
	       (slice.size == 0 || (bytes != NULL && memcmp(bytes, slice.data, slice.size) == 0));
}

static bool is_as_expected(const struct waiting_commit *waiting) {
	const struct agent_version expected = waiting->commit.head.expected;
	return waiting->stored.number == expected.number && waiting->stored.writer == expected.writer;
}

// is_expected(manager, id, number, writer). SQLite promises no order of the rows, so it may search every commit.
static void is_expected(sqlite3_context *context, int count, sqlite3_value **values) {
	(void)count;
	struct commit_writer *writer = ((struct database *)sqlite3_user_data(context))->commit_writer;
	for (int i = 0; writer != NULL && i < writer->commit_count; i++) {
		const int place = (writer->search_start + i) % writer->commit_count;
		struct waiting_commit *waiting = &writer->commits[place];
		if (!waiting->has_record && is_value(values[1], waiting->commit.id) &&
		    is_value(values[0], waiting->commit.manager)) {
			waiting->has_record = true;
			waiting->stored = (struct agent_version){sqlite3_value_int64(values[2]), sqlite3_value_int64(values[3])};
			writer->search_start = place + 1;
			sqlite3_result_int(context, is_as_expected(waiting));
			return;
		}
	}
	sqlite3_result_error(context, "a record has no commit", -1);
}

static int put_records(struct commit_writer *writer) {
	const int rows = writer->commit_count == ROWS_AT_ONCE ? ROWS_AT_ONCE : 1;
	int status = SQLITE_OK;
	writer->search_start = 0;
	writer->database->commit_writer = writer;
	for (int first = 0; status == SQLITE_OK && first < writer->commit_count; first += rows) {
		struct run run = begin(writer->database, rows == 1 ? PUT_RECORD : PUT_RECORDS);
		for (int i = first; i < first + rows; i++) {
			const struct packed_commit *commit = &writer->commits[i].commit;
			bind_slice(&run, commit->manager);
			bind_slice(&run, commit->id);
			bind_integer(&run, commit->head.version.number);
			bind_integer(&run, commit->head.version.writer);
			bind_integer(&run, commit->head.schema);
			bind_integer(&run, commit->head.clock);
		}
		status = finish(&run);
	}
	writer->database->commit_writer = NULL;
	return status;
}

static int report_conflict(struct database *database, const struct waiting_commit *waiting) {
	const struct row row = {waiting->step, 2};
	const struct value number = {.type = SQLITE_INTEGER, .integer = waiting->stored.number};
	const struct value writer = {.type = SQLITE_INTEGER, .integer = waiting->stored.writer};
	if (!begin_row(database, row) || !append_value(&database->results, number, "") ||
	    !append_value(&database->results, writer, "")) {
		return note_status(database, SQLITE_NOMEM);
	}
	if (waiting->has_record) {
		return SQLITE_OK;
	}
	struct run run = begin(database, DELETE_RECORD);
	bind_slice(&run, waiting->commit.manager);
	bind_slice(&run, waiting->commit.id);
	return finish(&run);
}

static int flush_commits(struct commit_writer *writer) {
	int status = put_records(writer);
	for (int i = 0; status == SQLITE_OK && i < writer->commit_count; i++) {
		struct waiting_commit *waiting = &writer->commits[i];
		if (!is_as_expected(waiting)) {
			status = report_conflict(writer->database, waiting);
			continue;
		}
		struct waiting_field next = {.manager = waiting->commit.manager, .id = waiting->commit.id};
		while (status == SQLITE_OK && field_read(&waiting->commit.fields, &next.field)) {
			status = add_field(writer, &next);
		}
	}
	writer->commit_count = 0;
	return status;
}

int agent_commit_install(struct database *database) {
	return sqlite3_create_function(database->connection, "is_expected", 4, SQLITE_UTF8 | SQLITE_DIRECTONLY, database,
	                               is_expected, NULL, NULL);
}

int agent_commit_add(struct commit_writer *writer, struct slice bytes, int step) {
	struct waiting_commit *waiting = &writer->commits[writer->commit_count];
	*waiting = (struct waiting_commit){.step = step};
	if (!packed_commit_read(bytes, &waiting->commit)) {
		return note_status(writer->database, SQLITE_MISUSE);
	}
	return ++writer->commit_count == ROWS_AT_ONCE ? flush_commits(writer) : SQLITE_OK;
}

int agent_commit_flush(struct commit_writer *writer) {
	const int status = flush_commits(writer);
	return status == SQLITE_OK ? flush_fields(writer) : status;
}
