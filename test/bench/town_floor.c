// The least that the town game can cost: a server on one thread that makes the game's reads and writes, and no more.
//
// usage: town_floor PORT, in the folder where services/town.lua has written its requests and a typical answer to each.
#include "load/script.h"
#include "load/tool.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

enum { SCENE_SIZE = 5, MOST_PLAYERS = 20000 };

// The packets of an answer. A push with an empty body is not sent.
enum { REPLY, PUSH_TO_SENDER, PUSH_TO_OTHERS, ANSWER_PACKETS };

static struct packet requests[TOWN_STEPS], answers[TOWN_STEPS * ANSWER_PACKETS];
static int players[MOST_PLAYERS]; // their sockets, in the order of joining
static size_t player_count;

static const struct packet *answer_to(const uint8_t *request, size_t size) {
	for (size_t step = 0; step < TOWN_STEPS; step++) {
		if (requests[step].size == size && memcmp(requests[step].bytes, request, size) == 0) {
			return &answers[step * ANSWER_PACKETS];
		}
	}
	errx(1, "a request is not in the script");
}

// A write fails only when the load tool has ended.
static void tell(int fd, struct packet packet) {
	if (packet.size > SIZE_BYTES) {
		send(fd, packet.bytes, packet.size, MSG_NOSIGNAL);
	}
}

// A player has one small request in flight, so each read gives a whole request.
static void serve(int *player) {
	uint8_t request[256];
	ssize_t size = read(*player, request, sizeof request);
	if (size <= 0) {
		close(*player);
		*player = -1;
		return;
	}
	const struct packet *answer = answer_to(request, (size_t)size);
	tell(*player, answer[REPLY]);
	size_t first = (size_t)(player - players) / SCENE_SIZE * SCENE_SIZE;
	for (size_t i = first; i < first + SCENE_SIZE && i < player_count; i++) {
		tell(players[i], answer[&players[i] == player ? PUSH_TO_SENDER : PUSH_TO_OTHERS]);
	}
}

static void admit(int listener, int poller) {
	if (player_count == MOST_PLAYERS) {
		errx(1, "more than %d players", MOST_PLAYERS);
	}
	int *player = &players[player_count++];
	*player = accept(listener, NULL, NULL);
	if (*player < 0) {
		err(1, "accept");
	}
	watch(poller, *player, player);
}

int main(int argc, char **argv) {
	if (argc != 2) {
		errx(2, "usage: town_floor PORT");
	}
	read_script("town.requests", requests, TOWN_STEPS);
	read_script("town.answers", answers, TOWN_STEPS * ANSWER_PACKETS);
	allow_most_descriptors();
	struct sockaddr_in address = loopback((int)read_argument(argv[1], 1, UINT16_MAX));
	int listener = socket(AF_INET, SOCK_STREAM, 0), poller = epoll_create1(0);
	if (bind(listener, (struct sockaddr *)&address, sizeof address) != 0 || listen(listener, BATCH) != 0) {
		err(1, "listen");
	}
	watch(poller, listener, NULL);
	puts("BENCH ready");
	(void)fflush(stdout);
	for (;;) {
		struct epoll_event ready[BATCH];
		int count = epoll_wait(poller, ready, BATCH, -1);
		for (int i = 0; i < count; i++) {
			if (ready[i].data.ptr == NULL) {
				admit(listener, poller);
			} else {
				serve(ready[i].data.ptr);
			}
		}
	}
}
