// Whether a node with one worker has anything to do. A virtual clock moves only when it has not.
#include "node/activity.h"

#include "actor/actor.h"
#include "net/net.h"
#include "skynet.h"
#include "skynet_census.h"
#include "skynet_host.h"
#include "time/alarm.h"

// The worker's. No clock runs while `handle` is 0.
static struct {
	uint32_t handle;
	uint64_t limit_ms;
} clock_run;

enum skynet_activity skynet_node_activity(void) {
	if (sched_has_waiting_job()) {
		return SKYNET_BUSY;
	}
	struct net_survey survey = net_settle();
	if (sched_has_waiting_job()) {
		return SKYNET_BUSY;
	}
	return survey.awaits_server ? SKYNET_AWAITS_SERVER : survey.has_connections ? SKYNET_CONNECTED : SKYNET_QUIET;
}

void skynet_clock_run(uint32_t handle, uint64_t limit_ms) {
	clock_run.handle = handle;
	clock_run.limit_ms = limit_ms;
}

static void move_clock_while_quiet(void) {
	while (clock_run.handle != 0) {
		enum skynet_activity activity = skynet_node_activity();
		if (activity == SKYNET_BUSY) {
			return;
		}
		if (activity == SKYNET_AWAITS_SERVER || skynet_is_stopping() || !skynet_alarm_step(clock_run.limit_ms)) {
			skynet_send(NULL, 0, clock_run.handle, PTYPE_SYSTEM, 0, NULL, 0);
			clock_run.handle = 0;
		}
	}
}

// The clock moves between turns. If a service moved it, each timer would cost one more turn, for that service.
static bool run_turn(struct job *job, struct turn *turn) {
	bool wants_another = actor_client.run(job, turn);
	if (!wants_another && sched_own_activity() != NULL) {
		move_clock_while_quiet();
	}
	return wants_another;
}

const struct sched_client *activity_client(void) {
	static struct sched_client client;
	client = actor_client;
	client.run = run_turn;
	return &client;
}
