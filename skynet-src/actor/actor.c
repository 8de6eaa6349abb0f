// Joins the parts of this folder, for the node.
#include "actor/actor.h"

#include "actor/service.h"
#include "actor/stuck.h"
#include "actor/turn.h"
#include "skynet_handle.h"

const struct sched_client actor_client = {.run = service_run, .still_busy = stuck_report};

static uint32_t handle_of(const void *service) {
	return ((const struct skynet_context *)service)->handle;
}

void actor_init(const struct actor_options *options) {
	actor_options = *options;
	handles_init(&service_handles, (uint32_t)options->harbor << HANDLE_REMOTE_SHIFT, HANDLE_MASK, handle_of);
}
