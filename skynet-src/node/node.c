// The order in which the node's parts start and stop.
//
// Start: the daemon's fork, signals, the timer and socket threads, the logger, the bootstrap service, and last the
// workers, so that no service runs before the node knows those two handles. Then the main thread sleeps.
//
// Stop. Each step needs only the parts that later steps stop:
//  1. Shutdown hooks run, stage by stage, while every service still works. An abort skips this.
//  2. Every service but the logger is killed, and released; finalizers may still write to sockets and to the log.
//  3. The logger writes its queued lines, perhaps to a socket. Then sockets are flushed and closed.
//  4. The logger writes the lines of step 3, and is released.
//  5. The workers and the timer stop.
// The main thread runs no service's code and each of its waits has a deadline, so no service can prevent the exit.
#include "node/node.h"

#include "actor/actor.h"
#include "actor/log_level.h"
#include "base/alloc.h"
#include "node/activity.h"
#include "node/config.h"
#include "node/daemon.h"
#include "node/events.h"
#include "node/shutdown_hooks.h"
#include "node/stop.h"
#include "node/supervisor.h"
#include "os/clock.h"
#include "os/thread.h"
#include "skynet_census.h"
#include "skynet_handle.h"
#include "time/timer.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/param.h>
#include <unistd.h>

#define SHORTEST_WAIT_NS NS_PER_SECOND    // for any step, even after shutdown_timeout has passed
#define STUCK_NS (5 * NS_PER_SECOND)      // how long a last handler or finalizer may take
#define RESCUE_AFTER_NS (200 * NS_PER_MS) // a wait this long may mean that every worker is stuck
#define RESCUE_PAUSE_US 1000

// Any thread may set these; it then wakes the main thread.
static struct {
	_Atomic uint32_t logger, bootstrap; // 0 once gone
	atomic_bool started, log_drained;
} node;

// The rescue thread runs services in the last steps of a shutdown, in case every worker is stuck.
static struct {
	pthread_t thread;
	bool is_started; // only the main thread uses it
	atomic_bool should_stop;
} rescue;

void node_abort(void) {
	shutdown_hooks_close();
	stop_mark_aborted();
	actor_retire_all(atomic_load(&node.logger));
	skynet_shutdown(EXIT_SUCCESS);
}

static void on_gone(uint32_t handle, enum skynet_ending ending, bool had_sockets) {
	if (had_sockets) {
		net_owner_gone(handle);
	}
	shutdown_hooks_forget(handle, ending);
	bool is_logger = handle == atomic_load(&node.logger);
	bool is_bootstrap = handle == atomic_load(&node.bootstrap);
	if ((is_logger || is_bootstrap) && ending == SKYNET_FAILED_TO_START) {
		skynet_error(NULL, "error: the %s service failed to start", is_logger ? "log" : "bootstrap");
		skynet_shutdown(EXIT_FAILURE);
	}
	if (is_logger) { // handles are reused
		atomic_store(&node.logger, 0);
		actor_set_logger(0);
	}
	if (is_bootstrap) {
		atomic_store(&node.bootstrap, 0);
		atomic_store(&node.started, true);
	}
	if (is_logger || is_bootstrap || actor_count() <= 1) {
		events_wake();
	}
}

// As events_wait. The log can be rotated, and orphans reaped, in any phase.
static bool sleep_until(uint64_t deadline) {
	supervisor_reap();
	bool in_time = events_wait(deadline);
	uint32_t logger = atomic_load(&node.logger);
	if (events_take_hangup() && logger != 0) {
		skynet_send(NULL, 0, logger, PTYPE_SYSTEM, 0, NULL, 0);
	}
	return in_time;
}

static bool check_started(const char *part, int error) {
	if (error != 0) {
		(void)fprintf(stderr, "skynet: cannot start %s: %s\n", part, strerror(error));
	}
	return error == 0;
}

static bool launch_logger(const struct config *config) {
	if (config->json_log && strcmp(config->log_service, "logger") == 0) {
		log_use_members();
	}
	enum log_level level = skynet_log_level_named(config->log_level);
	skynet_log_set_threshold(level != LEVEL_NONE ? level : LEVEL_INFO);
	uint32_t logger = skynet_launch(config->log_service, config->log_argument);
	if (logger == 0) {
		return false;
	}
	atomic_store(&node.logger, logger);
	skynet_handle_namehandle(logger, "logger");
	// A test writes each line at once. An endless loop on its one worker would keep the logger from showing where it
	// is.
	actor_set_logger(config->clock.is_virtual ? 0 : logger);
	if (level == LEVEL_NONE) { // not refused: a program for the original skynet may have its own levels under this key
		skynet_error(NULL, "log_level \"%s\" is not debug, info, warn or error, so skynet.log uses info",
		             config->log_level);
	}
	return true;
}

static bool launch_bootstrap(const char *command) {
	static const char blanks[] = " \t";
	char *module = must_strdup(command + strspn(command, blanks));
	char *rest = module;
	(void)strsep(&rest, blanks);
	uint32_t bootstrap = skynet_launch(module, rest != NULL ? rest + strspn(rest, blanks) : "");
	free(module);
	atomic_store(&node.bootstrap, bootstrap);
	if (bootstrap == 0) {
		skynet_error(NULL, "error: cannot launch the bootstrap service \"%s\"", command);
	}
	return bootstrap != 0;
}

// False if a thread could not be started. After any other failure all threads run, and the node stops in the usual way.
static bool start(const struct config *config) {
	actor_init(&(struct actor_options){
		.harbor = config->harbor, .profile = config->profile, .module_path = config->module_path, .gone = on_gone});
	if (!check_started("signal handling", events_start()) || !check_started("the timer thread", timer_start()) ||
	    !check_started("the socket thread", net_start(&config->net))) {
		return false;
	}
	if (!launch_logger(config) || !launch_bootstrap(config->bootstrap)) {
		skynet_shutdown(EXIT_FAILURE);
	} else {
		daemon_detach();
	}
	if (config->clock.offset_seconds != 0) {
		skynet_error(NULL, "clock_offset shifts this node's calendar by %+" PRId64 " s", config->clock.offset_seconds);
	}
	const struct sched_client *client = skynet_clock_is_virtual() ? activity_client() : &actor_client;
	return check_started("the workers", sched_start(client, config->weights, config->workers));
}

bool skynet_has_started(void) {
	return atomic_load(&node.started);
}

static void serve(void) {
	while (!stop_is_requested() && actor_count() > 0) {
		if (atomic_load(&node.started) && stop_status() == 0) {
			daemon_report(EXIT_SUCCESS);
			supervisor_ready();
		}
		sleep_until(EVENTS_FOREVER);
	}
	if (stop_status() != 0) {
		daemon_report(stop_status());
	}
}

// Returns the deadline of the shutdown hooks, which they may have extended.
static uint64_t run_shutdown_hooks(uint64_t timeout, bool is_extensible) {
	enum { STEPS_OF_A_SHUTDOWN = 5 }; // each may take the whole timeout: see `stop`
	shutdown_hooks_set_deadline(timeout, is_extensible);
	uint64_t deadline = shutdown_hooks_deadline();
	while (!shutdown_hooks_advance()) {
		bool in_time = sleep_until(deadline);
		if (shutdown_hooks_deadline() != deadline) {
			deadline = shutdown_hooks_deadline();
			supervisor_extend_timeout(STEPS_OF_A_SHUTDOWN * timeout);
		} else if (!in_time) {
			shutdown_hooks_close();
			shutdown_hooks_report_late();
		}
	}
	return deadline;
}

static void *run_rescue_thread(void *unused) {
	while (!atomic_load(&rescue.should_stop)) {
		if (!sched_run_one(&actor_client)) {
			usleep(RESCUE_PAUSE_US);
		}
	}
	return unused;
}

// Waits for something that needs a worker, and returns whether it happened within `timeout`.
static bool await(bool (*condition)(void), uint64_t timeout) {
	uint64_t began = clock_ns();
	while (!condition() && sleep_until(began + RESCUE_AFTER_NS)) {
	}
	if (!condition() && !rescue.is_started) {
		rescue.is_started = thread_start(&rescue.thread, run_rescue_thread, NULL) == 0;
	}
	while (!condition() && sleep_until(began + timeout)) {
	}
	return condition();
}

static size_t services_left(void) {
	size_t loggers = atomic_load(&node.logger) != 0;
	size_t count = actor_count();
	return count > loggers ? count - loggers : 0;
}

static bool services_are_gone(void) {
	return services_left() == 0;
}

// Releasing very many services takes a while, so the wait ends only when a whole timeout passes in which none ends.
static bool end_services(uint64_t timeout) {
	actor_retire_all(atomic_load(&node.logger));
	for (size_t before = services_left(); !await(services_are_gone, timeout); before = services_left()) {
		if (services_left() == before) {
			skynet_error(NULL, "error: exiting without %zu service(s), stuck in a handler or a finalizer", before);
			return false;
		}
	}
	return true;
}

static void on_log_mark(uint64_t mark) {
	(void)mark;
	atomic_store(&node.log_drained, true);
	events_wake();
}

static bool log_is_drained(void) {
	return atomic_load(&node.log_drained);
}

static bool drain_log(uint64_t timeout) {
	atomic_store(&node.log_drained, false);
	return !skynet_when_reached(atomic_load(&node.logger), on_log_mark, 0) || await(log_is_drained, timeout);
}

static bool logger_is_gone(void) {
	return atomic_load(&node.logger) == 0;
}

static bool end_logger(uint64_t timeout) {
	skynet_retire(atomic_load(&node.logger), SKYNET_EXITED);
	return await(logger_is_gone, timeout);
}

static void close_sockets(uint64_t deadline) {
	uint64_t soonest = clock_ns() + SHORTEST_WAIT_NS;
	if (!net_stop(MAX(deadline, soonest))) {
		skynet_error(NULL, "some peers had not taken all of their output within shutdown_timeout");
	}
}

static bool stop_threads(void) {
	if (rescue.is_started) {
		atomic_store(&rescue.should_stop, true);
		pthread_join(rescue.thread, NULL);
	}
	if (!sched_stop(clock_ns() + STUCK_NS)) {
		return false;
	}
	timer_stop();
	return true;
}

// False if some thread is still in a service's code.
static bool stop(const struct config *config) {
	uint64_t timeout = config->shutdown_timeout_ms * NS_PER_MS;
	uint64_t log_timeout = MAX(timeout, STUCK_NS);

	uint64_t deadline = run_shutdown_hooks(timeout, !config->is_shutdown_timeout_set);
	bool services_ended = end_services(MAX(MIN(timeout, STUCK_NS), SHORTEST_WAIT_NS));
	bool logger_works = drain_log(log_timeout);
	close_sockets(deadline);
	bool logger_ended = logger_works && drain_log(log_timeout) && end_logger(log_timeout);
	return services_ended && logger_ended && stop_threads();
}

int node_run(const struct config *config) {
	bool supervised = supervisor_init();
	if ((config->pid_file != NULL && !daemon_start(config->pid_file, supervised)) || !start(config)) {
		daemon_remove_pid_file();
		_exit(EXIT_FAILURE);
	}
	serve();
	supervisor_stopping();
	bool clean = stop(config);
	if (!clean && !stop_is_aborted()) {
		stop_set_status(EXIT_FAILURE);
	}
	int status = stop_status();
	daemon_remove_pid_file();
	daemon_report(status);
	if (!clean) {
		_exit(status); // exit handlers could free what the stuck thread uses, or wait for its locks
	}
	return status;
}
