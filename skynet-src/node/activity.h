// The workers of a node with a virtual clock.
#ifndef NODE_ACTIVITY_H
#define NODE_ACTIVITY_H

#include "sched/sched.h"

// As actor_client, and between turns it moves the clock for skynet_clock_run. Main thread, once.
const struct sched_client *activity_client(void);

#endif
