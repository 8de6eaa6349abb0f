// What is done about a handler that does not return.
#ifndef ACTOR_STUCK_H
#define ACTOR_STUCK_H

#include <stdint.h>

// The `still_busy` of a sched_client: logs the service every 5 s, and calls its module's `stuck` handler.
void stuck_report(uint32_t handle, uint32_t source, unsigned seconds);

#endif
