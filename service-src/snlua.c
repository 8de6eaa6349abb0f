// snlua: a service whose logic is Lua, in a state of its own. The code is in the daemon. This module gives it a name on
// `cpath`, where a project may put another.
#include "core/service.h"

struct dispatcher *snlua_create(void) {
	return skynet_snlua_create();
}

int snlua_init(struct dispatcher *dispatcher, struct skynet_context *context, const char *line) {
	return skynet_snlua_init(dispatcher, context, line);
}

void snlua_release(struct dispatcher *dispatcher) {
	skynet_snlua_release(dispatcher);
}

void snlua_signal(struct dispatcher *dispatcher, int signal) {
	skynet_snlua_signal(dispatcher, signal);
}
