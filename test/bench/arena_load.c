// Plays the arena game of services/arena.lua, in JSON over WebSocket. load/game.h describes its output.
//
// Each reply must have its request's number, the field that such a request asks for, and the player's right position.
#include "load/game.h"
#include "load/tool.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

enum { WHOLE_TEXT = 0x81, MASKED = 0x80, LONG_SIZE = 126, SHORT_HEADER = 2, LONG_HEADER = 4, MASK_BYTES = 4 };

struct request {
	const char *fields, *wanted;
	int move;
};

static const struct request MOVE = {"\"op\":\"move\",\"dx\":1,\"dy\":-1,\"facing\":1.25", "\"y\":", 1};
static const struct request SHOOT = {"\"op\":\"shoot\",\"weapon\":\"rifle\",\"aim\":[0.6,0.8]", "\"score\":", 0};
static const struct request LOOK = {"\"op\":\"look\"", "\"players\":[{", 0};
static const struct request TOP = {"\"op\":\"top\"", "\"top\":[{", 0};
static const struct request SAY = {"\"op\":\"say\",\"text\":\"cover me, I am going for the flag\"", "\"heard\":", 0};

// Of twenty requests, 12 are moves and 5 are shots.
static const struct request *request_at(int step) {
	static const struct request *const others[] = {&LOOK, &MOVE, &TOP, &MOVE, &SAY};
	return step % 4 == 1 ? &SHOOT : step % 4 == 3 ? others[step / 4 % 5] : &MOVE;
}

static bool contains(const uint8_t *bytes, size_t size, const char *text) {
	return memmem(bytes, size, text, strlen(text)) != NULL;
}

static bool has_number(const uint8_t *json, size_t size, const char *name, int number) {
	char field[64];
	size_t length = (size_t)snprintf(field, sizeof field, "\"%s\":%d", name, number);
	const uint8_t *found = memmem(json, size - 1, field, length);
	return found != NULL && (found[length] == ',' || found[length] == '}');
}

// The key and its answer are the example of RFC 6455.
static void greet(struct player *player) {
	static const char upgrade[] = "GET /play HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\n"
								  "Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
								  "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
	send_all(player->fd, upgrade, sizeof upgrade - 1);
	size_t size = 0;
	while (!contains(player->input, size, "\r\n\r\n")) { // the server pushes nothing before the first request
		ssize_t received = recv(player->fd, player->input + size, sizeof player->input - size, 0);
		if (received <= 0) {
			errx(1, "the server did not finish the handshake");
		}
		size += (size_t)received;
	}
	if (!contains(player->input, size, "s3pPLMBiTxaQ9kYGzzhZRbK+xOo=")) {
		errx(1, "the server refused the handshake");
	}
}

static void ask(struct player *player) {
	const struct request *request = request_at(player->step);
	uint8_t frame[SHORT_HEADER + MASK_BYTES + LONG_SIZE], *mask = frame + SHORT_HEADER, *text = mask + MASK_BYTES;
	size_t size = (size_t)snprintf((char *)text, LONG_SIZE, "{\"id\":%d,%s}", player->step, request->fields);
	frame[0] = WHOLE_TEXT;
	frame[1] = (uint8_t)(MASKED | size);
	memcpy(mask, &(uint32_t){(uint32_t)player->step * 2654435761U}, MASK_BYTES);
	for (size_t i = 0; i < size; i++) {
		text[i] ^= mask[i % MASK_BYTES];
	}
	player->position += request->move;
	send_all(player->fd, frame, SHORT_HEADER + MASK_BYTES + size);
}

static size_t packet_size(const uint8_t *bytes, size_t size) {
	if (size < LONG_HEADER) { // even the shortest frame of JSON is this long
		return 0;
	}
	if (bytes[0] != WHOLE_TEXT || bytes[1] > LONG_SIZE) {
		errx(1, "a frame is not a whole, unmasked text of less than 64 KB");
	}
	return bytes[1] < LONG_SIZE ? SHORT_HEADER + (size_t)bytes[1] : LONG_HEADER + (size_t)(bytes[2] << 8 | bytes[3]);
}

static bool is_reply(const struct player *player, const uint8_t *frame, size_t size) {
	if (contains(frame, size, "\"event\":")) {
		return false;
	}
	int step = player->step - 1;
	if (!has_number(frame, size, "reply", step) || !has_number(frame, size, "my_x", player->position) ||
	    !contains(frame, size, request_at(step)->wanted)) {
		errx(1, "a wrong reply to request %d", step);
	}
	return true;
}

int main(int argc, char **argv) {
	if (argc != 1 + GAME_ARGUMENTS) {
		errx(2, "usage: arena_load " GAME_USAGE);
	}
	struct game arena = {
		.least_pushes = 1, .greet = greet, .ask = ask, .packet_size = packet_size, .is_reply = is_reply};
	play_game(&arena, argv + 1);
	return 0;
}
