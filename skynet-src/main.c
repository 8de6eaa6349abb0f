// The command line.
#include "base/output.h"
#include "node/config.h"
#include "node/events.h"
#include "node/node.h"
#include "node/project.h"
#include "node/test_files.h"
#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VERSION "0.2.0"

static const char usage[] =
	"usage: skynet CONFIG [ARGUMENT...]  run a node; the arguments only label the process\n"
	"       skynet --check CONFIG        validate a config, and look for the files it needs\n"
	"       skynet --new NAME            write a small working project into a new folder\n"
	"       skynet --test CONFIG FILE... run Lua test files; --junit FILE also writes the results as XML\n"
	"       skynet --export CONFIG       write the durable agents to standard output, as JSON lines\n"
	"       skynet --import CONFIG       fill an empty agent_store from an export on standard input\n"
	"       skynet --version\n"
	"       skynet --help\n";

static void prepare_descriptors(void) {
	// If a standard stream were closed, a socket would take its number, and the log would go to a client.
	for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
		if (fcntl(stream, F_GETFD) < 0) {
			(void)open("/dev/null", O_RDWR);
		}
	}
	(void)setvbuf(stdout, NULL, _IOLBF, 0); // so that io.write keeps its place among the log's lines
	process_raise_descriptor_limit();
}

static int run(const char *path) {
	static struct config config;
	prepare_descriptors();
	if (!config_load(&config, path)) {
		return EXIT_FAILURE;
	}
	if (config.json_log) {
		output_switch_to_json();
	}
	return node_run(&config);
}

// Runs a node whose start service is `service`. That service ends it, with skynet.shutdown(status).
static int run_tool(const char *path, const char *service) {
	static struct config config;
	prepare_descriptors();
	if (!config_load_for_tool(&config, path, service)) {
		return EXIT_FAILURE;
	}
	config.log_level = "warn"; // a tool's user has no interest in its services
	int status = node_run(&config);
	if (events_terminated()) { // a server that is told to stop has succeeded, but a tool has not
		(void)fputs("skynet: interrupted\n", stderr);
		return EXIT_FAILURE;
	}
	return status;
}

static int run_test_node(const char *path) {
	static struct config config;
	if (!config_load_for_test(&config, path)) {
		return EXIT_FAILURE;
	}
	alarm(config.test_timeout); // for the start; the service test_file sets it again for each case
	return node_run(&config);
}

// The data gets a descriptor of its own. Standard output then leads to standard error, so that no log line or print can
// get into an export.
static int transfer(const char *path, const char *direction, int stream) {
	int data = fcntl(stream, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	prepare_descriptors();
	if (data < 0 || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) {
		(void)fprintf(stderr, "skynet: cannot %s: %s\n", direction, strerror(errno));
		return EXIT_FAILURE;
	}
	char service[sizeof "agent_transfer export 2147483647"];
	(void)snprintf(service, sizeof service, "agent_transfer %s %d", direction, data);
	return run_tool(path, service);
}

static int export_store(const char *path) {
	return transfer(path, "export", STDOUT_FILENO);
}

static int import_store(const char *path) {
	return transfer(path, "import", STDIN_FILENO);
}

static int check(const char *path) {
	struct config config;
	if (!config_load(&config, path) || !config_check(&config, path)) {
		return EXIT_FAILURE;
	}
	(void)printf("%s: ok\n", path);
	return EXIT_SUCCESS;
}

static int new_project(const char *name) {
	return project_create(name) ? EXIT_SUCCESS : EXIT_FAILURE;
}

// The options that take one argument.
static const struct {
	const char *name, *argument;
	int (*run)(const char *argument);
} commands[] = {
	{"--check", "config file", check},
	{"--export", "config file", export_store},
	{"--import", "config file", import_store},
	{"--new", "name", new_project},
};

int main(int argc, char *argv[]) {
	if (argc < 2) {
		(void)fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	const char *first = argv[1];
	if (first[0] != '-') {
		return run(first);
	}
	if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
		(void)fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	if (strcmp(first, "--version") == 0) {
		(void)puts("skynet " VERSION);
		return EXIT_SUCCESS;
	}
	if (strcmp(first, "--test") == 0) {
		prepare_descriptors();
		return test_files_run(argc - 2, argv + 2, run_test_node);
	}
	for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
		if (strcmp(first, commands[i].name) != 0) {
			continue;
		}
		if (argc != 3) {
			(void)fprintf(stderr, "skynet: %s takes one %s\n", first, commands[i].argument);
			return EXIT_FAILURE;
		}
		return commands[i].run(argv[2]);
	}
	(void)fprintf(stderr, "skynet: unknown option %s (try --help)\n", first);
	return EXIT_FAILURE;
}
