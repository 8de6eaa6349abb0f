// The thread of an SQLite connection: see database.h.
#include "sqlite/database.h"

#include "base/alloc.h"
#include "base/node_clock.h"
#include "skynet.h"
#include "sqlite/agent_commit.h"
#include "sqlite/statement.h"

#include <string.h>

enum { BUSY_TIMEOUT_MS = 1000 };

static int bind_value(sqlite3_stmt *statement, int place, struct value value, const char *bytes) {
	switch (value.type) {
	case SQLITE_INTEGER:
		return sqlite3_bind_int64(statement, place, value.integer);
	case SQLITE_FLOAT:
		return sqlite3_bind_double(statement, place, value.real);
	case SQLITE_BLOB:
		return sqlite3_bind_blob64(statement, place, bytes, value.size, SQLITE_STATIC);
	default:
		return sqlite3_bind_null(statement, place);
	}
}

// `values` is the step's parameters in the script.
static int run_step(struct database *database, struct step step, const char *values, int number) {
	struct statement *statement = (struct statement *)database->statements.data + step.statement;
	int status = statement_prepare(database, statement->sql, &statement->prepared);
	for (int place = 1; status == SQLITE_OK && place <= step.value_count; place++) {
		struct value value;
		const char *bytes = take_value(&values, &value);
		status = bind_value(statement->prepared, place, value, bytes);
	}
	status = statement_run(database, statement->prepared, status, number);
	if (statement->prepared != NULL) {
		sqlite3_clear_bindings(statement->prepared); // the next step may give fewer
	}
	return status;
}

static int add_commit(struct commit_writer *writer, const char *values, int number) {
	struct value value;
	const char *bytes = take_value(&values, &value);
	return agent_commit_add(writer, (struct slice){bytes, value.size}, number);
}

static int run_steps(struct database *database) {
	struct commit_writer writer = {.database = database};
	const char *next = database->script.data;
	int status = SQLITE_OK, condition = 1; // the last step without `if_no_rows`
	database->last_row_step = 0;
	for (int number = 1; status == SQLITE_OK && (size_t)(next - database->script.data) < database->script.size;
	     number++) {
		struct step step;
		take_bytes(&next, &step, sizeof step);
		condition = step.if_no_rows ? condition : number;
		if (step.statement == STEP_AGENT_COMMIT) {
			status = add_commit(&writer, next, number);
		} else {
			status = agent_commit_flush(&writer);
			if (status == SQLITE_OK && !(step.if_no_rows && database->last_row_step == condition)) {
				status = run_step(database, step, next, number);
			}
		}
		for (int i = 0; i < step.value_count; i++) {
			take_value(&next, &(struct value){0});
		}
	}
	return status == SQLITE_OK ? agent_commit_flush(&writer) : status;
}

static int open_file(struct database *database) {
	int status = sqlite3_open_v2(database->path, &database->connection, database->flags, NULL);
	status = note_status(database, status == SQLITE_OK ? agent_commit_install(database) : status);
	if (status == SQLITE_OK) {
		sqlite3_busy_timeout(database->connection, BUSY_TIMEOUT_MS);
	} else {
		sqlite3_close(database->connection);
		database->connection = NULL;
	}
	return status;
}

static int run_script(struct database *database) {
	int status = database->connection == NULL ? open_file(database) : SQLITE_OK;
	if (status != SQLITE_OK) {
		return status;
	}
	status = run_steps(database);
	if (status != SQLITE_OK && !sqlite3_get_autocommit(database->connection)) {
		sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
	}
	return status;
}

static void close_file(struct database *database) {
	struct statement *statements = (struct statement *)database->statements.data;
	for (size_t i = 0; i < database->statements.size / sizeof *statements; i++) {
		sqlite3_finalize(statements[i].prepared);
		free(statements[i].sql);
	}
	for (int i = 0; i < COMMIT_STATEMENTS; i++) {
		sqlite3_finalize(database->commit_statements[i]);
		database->commit_statements[i] = NULL;
	}
	sqlite3_close(database->connection);
	database->connection = NULL;
	database->statements.size = 0;
}

static void do_job(struct database *database, enum job job, int session) {
	if (job == JOB_RUN) {
		database->status = run_script(database);
	} else {
		close_file(database);
	}
	if (session != 0) {
		skynet_send(NULL, 0, database->owner, PTYPE_RESPONSE, session, NULL, 0);
	}
}

static void *run_thread(void *argument) {
	struct database *database = argument;
	enum job job = JOB_NONE;
	while (job != JOB_CLOSE) {
		pthread_mutex_lock(&database->lock);
		while (database->job == JOB_NONE) {
			pthread_cond_wait(&database->has_job, &database->lock);
		}
		job = database->job;
		int session = database->session;
		database->job = JOB_NONE;
		pthread_mutex_unlock(&database->lock);
		do_job(database, job, session);
	}
	return NULL;
}

int database_create(struct database *database, const char *path, int flags, uint32_t owner) {
	*database = (struct database){.path = must_strdup(path), .flags = flags | SQLITE_OPEN_NOMUTEX, .owner = owner};
	pthread_mutex_init(&database->lock, NULL);
	pthread_cond_init(&database->has_job, NULL);
	int error = pthread_create(&database->thread, NULL, run_thread, database);
	if (error != 0) {
		free(database->path);
	}
	return error;
}

void database_start(struct database *database, enum job job, int session) {
	if (session != 0 && skynet_clock_is_virtual()) { // the clock must not move while a response is still to come
		do_job(database, job, session);
		return;
	}
	pthread_mutex_lock(&database->lock);
	database->job = job;
	database->session = session;
	pthread_mutex_unlock(&database->lock);
	pthread_cond_signal(&database->has_job);
}

void database_destroy(struct database *database) {
	database_start(database, JOB_CLOSE, 0);
	pthread_join(database->thread, NULL);
	pthread_cond_destroy(&database->has_job);
	pthread_mutex_destroy(&database->lock);
	buffer_free(&database->statements);
	buffer_free(&database->script);
	buffer_free(&database->results);
	free(database->path);
}
