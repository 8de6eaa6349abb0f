// Plays a game on loopback at a steady rate, and measures what that costs the server.
//
// The players join one after another, and then take turns to send a request. A player who still awaits a reply misses
// its turn. They warm the server up for two fifths of SECONDS, and are then measured for SECONDS.
#ifndef BENCH_GAME_H
#define BENCH_GAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct player {
	int fd;
	int step;        // starts at the player's number, and grows by one after each request
	int position;    // for the game's own use
	double asked_at; // 0 when no reply is awaited
	size_t held;     // bytes in `input`
	uint8_t input[8192];
};

struct game {
	// Fewer pushes than this for each reply fail the run.
	double least_pushes;
	// Optional. Runs on a new connection, before its first request.
	void (*greet)(struct player *);
	void (*ask)(struct player *);
	// The size of the packet that these bytes start with, or 0 if they are too few to tell.
	size_t (*packet_size)(const uint8_t *bytes, size_t size);
	// True for a reply, and false for a push. Ends the program if the packet is wrong.
	bool (*is_reply)(const struct player *, const uint8_t *packet, size_t size);
};

#define GAME_USAGE "PORT SERVER_PID PLAYERS REQUESTS_PER_SECOND SECONDS"
enum { GAME_ARGUMENTS = 5 };

// Takes the arguments of GAME_USAGE, and prints a "name value" line for each figure:
//
//   cpu_us          the server's CPU time for each request
//   p99_us          the 99th percentile of the wait for a reply
//   kb              the growth of the server's resident memory, for each player
//   packets, bytes  what the server sent, for each request
void play_game(const struct game *, char **arguments);

#endif
