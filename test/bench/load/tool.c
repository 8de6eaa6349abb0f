#include "tool.h"

#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

double read_argument(const char *text, double least, double most) {
	char *end;
	double number = strtod(text, &end);
	if (end == text || *end != '\0' || !(number >= least && number <= most)) {
		errx(2, "%s is not a number from %g to %g", text, least, most);
	}
	return number;
}

void allow_most_descriptors(void) {
	struct rlimit descriptors;
	getrlimit(RLIMIT_NOFILE, &descriptors);
	descriptors.rlim_cur = descriptors.rlim_max;
	setrlimit(RLIMIT_NOFILE, &descriptors);
}

// Clocks and memory

static double seconds_on(clockid_t clock) {
	struct timespec time;
	if (clock_gettime(clock, &time) != 0) {
		err(1, "clock_gettime");
	}
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

double now(void) {
	return seconds_on(CLOCK_MONOTONIC);
}

double cpu_seconds(pid_t process) {
	clockid_t clock;
	if (clock_getcpuclockid(process, &clock) != 0) {
		errx(1, "no process %d", process);
	}
	return seconds_on(clock);
}

double resident_kb(pid_t process) {
	char text[128];
	(void)snprintf(text, sizeof text, "/proc/%d/statm", process);
	FILE *file = fopen(text, "r");
	if (file == NULL || fgets(text, sizeof text, file) == NULL) {
		err(1, "process %d", process);
	}
	(void)fclose(file);
	return strtod(text + strcspn(text, " "), NULL) * getpagesize() / 1024;
}

// Sockets

struct sockaddr_in loopback(int port) {
	return (struct sockaddr_in){
		.sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

void watch(int poller, int fd, void *owner) {
	if (setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) != 0 ||
	    epoll_ctl(poller, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = owner}}) != 0) {
		err(1, "watching a socket");
	}
}

int dial(int port, int poller, void *owner) {
	struct sockaddr_in to = loopback(port);
	struct timeval timeout = {.tv_sec = WAIT_TIMEOUT_SECONDS};
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	if (fd < 0 || connect(fd, (struct sockaddr *)&to, sizeof to) != 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) != 0) {
		err(1, "connect");
	}
	watch(poller, fd, owner);
	return fd;
}

void send_all(int fd, const void *bytes, size_t size) {
	if (send(fd, bytes, size, MSG_NOSIGNAL) != (ssize_t)size) {
		err(1, "send");
	}
}

// Latencies

static struct {
	double *seconds;
	size_t count, capacity;
} latencies;

void note_latency(double seconds) {
	if (latencies.count == latencies.capacity) {
		latencies.capacity = latencies.capacity * 2 + BATCH;
		latencies.seconds = reallocarray(latencies.seconds, latencies.capacity, sizeof(double));
		if (latencies.seconds == NULL) {
			err(1, "latencies");
		}
	}
	latencies.seconds[latencies.count++] = seconds;
}

void forget_latencies(void) {
	latencies.count = 0;
}

size_t latency_count(void) {
	return latencies.count;
}

static int compare_doubles(const void *one, const void *other) {
	return (*(const double *)one > *(const double *)other) - (*(const double *)one < *(const double *)other);
}

double percentile_us(size_t percent) {
	if (latencies.count == 0) {
		errx(1, "no request was answered");
	}
	qsort(latencies.seconds, latencies.count, sizeof(double), compare_doubles);
	return latencies.seconds[(latencies.count - 1) * percent / 100] * 1e6;
}
