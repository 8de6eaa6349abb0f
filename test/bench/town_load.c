// Plays the town game of services/town.lua. It runs in the server's folder, and load/game.h describes its output.
#include "load/game.h"
#include "load/script.h"
#include "load/tool.h"

#include <err.h>

static struct packet requests[TOWN_STEPS];

static void ask(struct player *player) {
	struct packet request = requests[player->step % TOWN_STEPS];
	send_all(player->fd, request.bytes, request.size);
}

static bool is_reply(const struct player *player, const uint8_t *packet, size_t size) {
	(void)player;
	if (size == SIZE_BYTES || (packet[SIZE_BYTES] != 'R' && packet[SIZE_BYTES] != 'P')) {
		errx(1, "a packet is neither a reply nor a push");
	}
	return packet[SIZE_BYTES] == 'R';
}

int main(int argc, char **argv) {
	if (argc != 1 + GAME_ARGUMENTS) {
		errx(2, "usage: town_load " GAME_USAGE);
	}
	read_script("town.requests", requests, TOWN_STEPS);
	struct game town = {.least_pushes = 2, .ask = ask, .packet_size = prefixed_size, .is_reply = is_reply};
	play_game(&town, argv + 1);
	return 0;
}
