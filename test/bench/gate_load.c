// Holds connections to an echo server on loopback, sends length-prefixed packets on them, and checks every byte.
//
// usage: gate_load PORT CONNECTIONS SECONDS RATE [PID]; prints a "name value" line for each figure.
//
// The connections take turns to send RATE packets a second in all. A packet's latency counts from when it was due, so
// a server that falls behind cannot hide it. With RATE 0, each connection sends as soon as it is answered. With the
// server's PID, it also reports how much that process grew for each connection.
#include "load/tool.h"

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>

enum { HEADER = 2, SMALLEST_BODY = 8, LARGEST_PACKET = 256 };

struct connection {
	int fd;
	size_t size, answered; // of the packet in flight; the size is 0 without one
	double due;
	uint8_t packet[LARGEST_PACKET];
};

static int poller;
static size_t in_flight;

// Xorshift. No two packets are alike, so one that is repeated or misdelivered is noticed.
static uint64_t next_random(void) {
	static uint64_t state = 1;
	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

static void ask(struct connection *connection, double due) {
	size_t body = SMALLEST_BODY + next_random() % (LARGEST_PACKET - HEADER - SMALLEST_BODY + 1);
	for (size_t at = 0; at < HEADER + body; at += sizeof(uint64_t)) {
		memcpy(connection->packet + at, &(uint64_t){next_random()}, sizeof(uint64_t));
	}
	memcpy(connection->packet, &(uint16_t){htons((uint16_t)body)}, HEADER);
	connection->size = HEADER + body;
	connection->answered = 0;
	connection->due = due;
	in_flight++;
	send_all(connection->fd, connection->packet, connection->size);
}

// True once the whole answer has come.
static bool hear(struct connection *connection) {
	uint8_t answer[LARGEST_PACKET + 1];
	ssize_t size = recv(connection->fd, answer, sizeof answer, 0);
	if (size <= 0) {
		errx(1, "the server dropped a connection");
	}
	if ((size_t)size > connection->size - connection->answered ||
	    memcmp(answer, connection->packet + connection->answered, (size_t)size) != 0) {
		errx(1, "an echo differs from its packet");
	}
	connection->answered += (size_t)size;
	if (connection->answered < connection->size) {
		return false;
	}
	connection->size = connection->answered = 0;
	in_flight--;
	note_latency(now() - connection->due);
	return true;
}

// Takes one batch of answers, waiting up to `seconds` for it. Returns whether there was one.
static bool collect(double seconds, bool ask_again) {
	struct epoll_event ready[BATCH];
	long long nanoseconds = seconds > 0 ? (long long)(seconds * 1e9) : 0;
	struct timespec timeout = {nanoseconds / 1000000000, nanoseconds % 1000000000};
	int count = epoll_pwait2(poller, ready, BATCH, &timeout, NULL);
	if (count < 0) {
		err(1, "epoll_pwait2");
	}
	for (int i = 0; i < count; i++) {
		if (hear(ready[i].data.ptr) && ask_again) {
			ask(ready[i].data.ptr, now());
		}
	}
	return count > 0;
}

static void await_answers(bool ask_again) {
	if (!collect(WAIT_TIMEOUT_SECONDS, ask_again)) {
		errx(1, "%zu packets are unanswered after %d s", in_flight, WAIT_TIMEOUT_SECONDS);
	}
}

static void await_all_but(size_t count) {
	while (in_flight > count) {
		await_answers(false);
	}
}

static void load_at_rate(struct connection *connections, size_t count, double seconds, double rate) {
	double begin = now();
	for (size_t sent = 0; (double)sent < seconds * rate; sent++) {
		struct connection *connection = &connections[sent % count];
		double due = begin + (double)sent / rate;
		do {
			collect(due - now(), false);
		} while (now() < due);
		while (connection->size > 0) {
			await_answers(false);
		}
		ask(connection, due);
	}
}

static void load_flat_out(struct connection *connections, size_t count, double seconds) {
	double begin = now();
	for (size_t i = 0; i < count; i++) {
		ask(&connections[i], now());
	}
	while (now() - begin < seconds) {
		await_answers(true);
	}
}

int main(int argc, char **argv) {
	if (argc != 5 && argc != 6) {
		errx(2, "usage: gate_load PORT CONNECTIONS SECONDS RATE [PID]");
	}
	int port = (int)read_argument(argv[1], 1, UINT16_MAX);
	size_t count = (size_t)read_argument(argv[2], 1, UINT16_MAX);
	double seconds = read_argument(argv[3], 0.01, 3600);
	double rate = read_argument(argv[4], 0, 1e7);
	pid_t pid = argc == 6 ? (pid_t)read_argument(argv[5], 1, INT32_MAX) : 0;

	allow_most_descriptors();
	prctl(PR_SET_TIMERSLACK, 1); // or its own lateness counts as the server's
	poller = epoll_create1(0);
	struct connection *connections = calloc(count, sizeof *connections);
	if (poller < 0 || connections == NULL) {
		err(1, "setting up");
	}

	double kb_before = pid != 0 ? resident_kb(pid) : 0;
	double begin = now();
	for (size_t i = 0; i < count; i++) {
		connections[i].fd = dial(port, poller, &connections[i]);
		ask(&connections[i], now());
		await_all_but(BATCH); // stays within the listener's backlog
	}
	await_all_but(0);
	printf("connects %.0f\n", (double)count / (now() - begin));

	forget_latencies();
	begin = now();
	if (rate > 0) {
		load_at_rate(connections, count, seconds, rate);
	} else {
		load_flat_out(connections, count, seconds);
	}
	await_all_but(0);
	printf("round_trips %.0f\n", (double)latency_count() / (now() - begin));
	printf("p50_us %.0f\np99_us %.0f\n", percentile_us(50), percentile_us(99));
	if (pid != 0) {
		printf("connection_kb %.2f\n", (resident_kb(pid) - kb_before) / (double)count);
	}
	free(connections);
	return 0;
}
