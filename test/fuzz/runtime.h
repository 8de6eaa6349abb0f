// Stands in for the runtime around one C service, with no thread, socket or clock, and plays a fuzzer's input to it.
//
// An input is a series of steps, parted by "~~". A step's first byte is its kind. These are known here, and their
// second byte picks one of a few sockets:
//
//	d bytes  input            k  it has connected       c  it has closed
//	e text   it has failed    a text  it was accepted   w  its output is backing up
//
// Any other kind is the target's own.
#ifndef FUZZ_RUNTIME_H
#define FUZZ_RUNTIME_H

#include "base/reader.h"
#include "fuzz.h"
#include "skynet.h"

// The node is harbor 1. Of its services only these exist, the last two also as ".owner" and ".caller".
enum { NODE_ID = 1, SELF = 0x1000001, OWNER, CALLER };
enum { SOCKETS = 4, LISTENER = SOCKETS + 1 }; // ids start at 1

struct sent {
	uint32_t source, destination;
	int type, session;
	struct reader payload;
	bool arrived;
};

struct fuzzed_service {
	// Gets the first step as text. False if the service did not start; `release` follows in any case.
	bool (*start)(const char *text);
	void (*release)(void);
	void (*on_step)(uint8_t kind, struct reader bytes);
	// These see what the service does, and may be NULL.
	void (*on_send)(const struct sent *sent);
	void (*on_write)(int socket, struct reader bytes);
};

// Runs the input twice, the second time with each socket's input cut in pieces. Checks that the service does the same
// both times, that its memory follows its input, and that it closes every socket that it has accepted or started.
void runtime_play(const struct fuzzed_service *service, const uint8_t *data, size_t size);

// Hands the service a message, unless it has ended.
void runtime_deliver(uint32_t source, int type, int session, const void *payload, size_t size);

// Whether the service has started that socket.
bool runtime_is_started(int socket);

// The socket that a byte picks: '1' is 1.
static inline int runtime_socket(uint8_t byte) {
	return (byte + SOCKETS - 1) % SOCKETS + 1;
}

#endif
