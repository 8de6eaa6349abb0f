// The files of packets that services/town.lua writes. Each packet starts with the size of its body, in two bytes.
#ifndef BENCH_SCRIPT_H
#define BENCH_SCRIPT_H

#include <stddef.h>
#include <stdint.h>

enum { SIZE_BYTES = 2, TOWN_STEPS = 20 };

struct packet {
	const uint8_t *bytes;
	size_t size;
};

// The whole size of the packet that these bytes start with, or 0 if they are too few to tell.
size_t prefixed_size(const uint8_t *bytes, size_t size);
// Ends the program unless the file has `count` packets. Their bytes are never freed.
void read_script(const char *path, struct packet *packets, size_t count);

#endif
