#include "game.h"

#include "tool.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

// A prime, so that neighbours do not take their turns one after another.
enum { TURN_STRIDE = 7919 };

static const struct game *game;
static int poller;
static size_t pushes, bytes;

static void ask(struct player *player) {
	player->asked_at = now();
	game->ask(player);
	player->step++;
}

static void take_packet(struct player *player, const uint8_t *packet, size_t size) {
	bytes += size;
	if (!game->is_reply(player, packet, size)) {
		pushes++;
	} else if (player->asked_at == 0) {
		errx(1, "a reply came without a request");
	} else {
		note_latency(now() - player->asked_at);
		player->asked_at = 0;
	}
}

static void hear(struct player *player) {
	ssize_t received = read(player->fd, player->input + player->held, sizeof player->input - player->held);
	if (received <= 0) {
		errx(1, "the server hung up or fell silent");
	}
	const uint8_t *packet = player->input;
	size_t left = player->held + (size_t)received;
	for (size_t size; (size = game->packet_size(packet, left)) > 0 && size <= left; packet += size, left -= size) {
		take_packet(player, packet, size);
	}
	memmove(player->input, packet, left);
	player->held = left;
}

static void join(struct player *player, int port) {
	player->fd = dial(port, poller, player);
	if (game->greet != NULL) {
		game->greet(player);
	}
	ask(player);
	while (player->asked_at != 0) {
		hear(player);
	}
}

static void play(struct player *players, size_t count, double rate, double seconds) {
	forget_latencies();
	pushes = bytes = 0;
	double begin = now(), elapsed;
	for (size_t turn = 0; (elapsed = now() - begin) < seconds;) {
		for (; (double)turn < elapsed * rate; turn++) {
			struct player *player = &players[turn * TURN_STRIDE % count];
			if (player->asked_at == 0) {
				ask(player);
			}
		}
		struct epoll_event ready[BATCH];
		for (int i = epoll_wait(poller, ready, BATCH, 1); i-- > 0;) {
			hear(ready[i].data.ptr);
		}
	}
}

void play_game(const struct game *chosen, char **arguments) {
	int port = (int)read_argument(arguments[0], 1, UINT16_MAX);
	pid_t server = (pid_t)read_argument(arguments[1], 1, INT32_MAX);
	size_t count = (size_t)read_argument(arguments[2], 1, UINT16_MAX);
	double rate = read_argument(arguments[3], 1, 1e7);
	double seconds = read_argument(arguments[4], 0.01, 3600);

	game = chosen;
	allow_most_descriptors();
	poller = epoll_create1(0);
	struct player *players = calloc(count, sizeof *players);
	if (poller < 0 || players == NULL) {
		err(1, "setting up");
	}

	double kb_before = resident_kb(server);
	for (size_t i = 0; i < count; i++) {
		players[i].step = (int)i;
		join(&players[i], port);
	}
	play(players, count, rate, seconds * 2 / 5);
	double cpu_before = cpu_seconds(server);
	play(players, count, rate, seconds);
	double cpu = cpu_seconds(server) - cpu_before, replies = (double)latency_count();
	if (replies < rate * seconds / 2 || (double)pushes < replies * game->least_pushes) {
		errx(1, "the server fell behind: %.0f replies and %zu pushes", replies, pushes);
	}
	printf("cpu_us %.2f\np99_us %.0f\n", cpu / replies * 1e6, percentile_us(99));
	printf("kb %.2f\n", (resident_kb(server) - kb_before) / (double)count);
	printf("packets %.2f\nbytes %.1f\n", 1 + (double)pushes / replies, (double)bytes / replies);
	free(players);
}
