// The node's counters as Lua tables. While the census walks the services, this file also keeps the ten that lead by CPU
// time, messages, mailbox length and memory. A rate is the difference from an earlier snapshot.
#include "auxiliary.h"
#include "os/clock.h"
#include "os/process.h"
#include "skynet_census.h"
#include "skynet_host.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

enum { LEADERS = 10, DESCRIPTION_SIZE = 128 };
enum { BY_CPU, BY_MESSAGES, BY_MAILBOX, BY_MEMORY, RANKINGS };

// However many pages ask, a service's rates are taken over at least this long.
#define SHORTEST_WINDOW_NS (500 * NS_PER_MS)

// What each service had done at one moment, by its place.
struct snapshot {
	struct start {
		uint32_t handle;
		uint64_t messages, cpu_ns;
	} * starts;
	size_t size;
	uint64_t taken_at;
};

// Rates are taken from `older`. Once `newer` is old enough for that, the two change places and `newer` is taken again.
struct window {
	struct snapshot older, newer;
};

struct leader {
	uint64_t score;
	struct skynet_reading reading; // its messages and CPU time are those of the window
	bool has_rates;
};

struct rankings {
	struct window *window;
	bool renews_window;
	struct leader leaders[RANKINGS][LEADERS]; // the best first
};

static void set_integer(lua_State *L, const char *key, uint64_t value) {
	lua_pushinteger(L, (lua_Integer)value);
	lua_setfield(L, -2, key);
}

static void set_number(lua_State *L, const char *key, double value) {
	lua_pushnumber(L, value);
	lua_setfield(L, -2, key);
}

static void set_string(lua_State *L, const char *key, const char *value) {
	lua_pushstring(L, value);
	lua_setfield(L, -2, key);
}

static void set_levels(lua_State *L, const struct skynet_usage *usage) {
	set_integer(L, "mailbox", usage->mailbox);
	set_integer(L, "lua_bytes", usage->lua_bytes);
	set_integer(L, "c_bytes", usage->c_bytes);
}

static void set_identity(lua_State *L, uint32_t handle) {
	char description[DESCRIPTION_SIZE] = "(gone)";
	skynet_describe(handle, description, sizeof description);
	set_integer(L, "handle", handle);
	set_string(L, "description", description);
}

static double seconds_of(uint64_t ns) {
	return (double)ns / (double)NS_PER_SECOND;
}

// NULL if memory is short.
static struct start *start_at(struct snapshot *snapshot, uint32_t place) {
	if (place >= snapshot->size) {
		size_t size = 2 * ((size_t)place + 1);
		struct start *starts = realloc(snapshot->starts, size * sizeof *starts);
		if (starts == NULL) {
			return NULL;
		}
		memset(starts + snapshot->size, 0, (size - snapshot->size) * sizeof *starts);
		snapshot->starts = starts;
		snapshot->size = size;
	}
	return &snapshot->starts[place];
}

static void rank(struct leader *leaders, uint64_t score, const struct leader *candidate) {
	int position = LEADERS;
	while (position > 0 && score > leaders[position - 1].score) {
		position--;
	}
	if (position < LEADERS) {
		memmove(&leaders[position + 1], &leaders[position], (size_t)(LEADERS - 1 - position) * sizeof *leaders);
		leaders[position] = *candidate;
		leaders[position].score = score;
	}
}

static uint64_t increase(uint64_t then, uint64_t now) {
	return now > then ? now - then : 0;
}

// A service that the window has not seen before has no rates yet.
static void rank_service(const struct skynet_reading *reading, void *argument) {
	struct rankings *rankings = argument;
	struct start *next = rankings->renews_window ? start_at(&rankings->window->newer, reading->place) : NULL;
	if (next != NULL) {
		*next = (struct start){reading->handle, reading->usage.messages, reading->usage.cpu_ns};
	}
	const struct start *start = start_at(&rankings->window->older, reading->place);
	struct leader candidate = {.reading = *reading, .has_rates = start != NULL && start->handle == reading->handle};
	struct skynet_usage *usage = &candidate.reading.usage;
	usage->messages = candidate.has_rates ? increase(start->messages, usage->messages) : 0;
	usage->cpu_ns = candidate.has_rates ? increase(start->cpu_ns, usage->cpu_ns) : 0;
	rank(rankings->leaders[BY_CPU], usage->cpu_ns, &candidate);
	rank(rankings->leaders[BY_MESSAGES], usage->messages, &candidate);
	rank(rankings->leaders[BY_MAILBOX], usage->mailbox, &candidate);
	rank(rankings->leaders[BY_MEMORY], usage->lua_bytes + usage->c_bytes, &candidate);
}

static void push_leaders(lua_State *L, const struct rankings *rankings, double seconds) {
	lua_newtable(L);
	for (int ranking = 0; ranking < RANKINGS; ranking++) {
		for (int i = 0; i < LEADERS && rankings->leaders[ranking][i].score > 0; i++) {
			const struct skynet_reading *reading = &rankings->leaders[ranking][i].reading;
			lua_newtable(L);
			set_identity(L, reading->handle);
			set_levels(L, &reading->usage);
			if (rankings->leaders[ranking][i].has_rates) {
				set_number(L, "message_rate", (double)reading->usage.messages / seconds);
				set_number(L, "cpu_share", seconds_of(reading->usage.cpu_ns) / seconds);
			}
			lua_rawseti(L, -2, reading->handle);
		}
	}
}

static void push_kinds(lua_State *L, const struct skynet_kind *kinds, size_t count) {
	lua_createtable(L, (int)count, 0);
	for (size_t i = 0; i < count; i++) {
		lua_newtable(L);
		set_string(L, "name", kinds[i].name);
		set_integer(L, "alive", kinds[i].alive);
		set_integer(L, "launched", kinds[i].launched);
		set_integer(L, "longest_mailbox", kinds[i].longest_mailbox);
		set_integer(L, "messages", kinds[i].usage.messages);
		set_number(L, "cpu_seconds", seconds_of(kinds[i].usage.cpu_ns));
		set_levels(L, &kinds[i].usage);
		lua_rawseti(L, -2, (lua_Integer)i + 1);
	}
}

static int census_services(lua_State *L) {
	struct skynet_kind kinds[SKYNET_MOST_KINDS];
	if (!lua_toboolean(L, 1)) {
		push_kinds(L, kinds, skynet_census(kinds, NULL, NULL));
		return 1;
	}
	struct window *window = lua_touserdata(L, lua_upvalueindex(1));
	uint64_t now = clock_ns();
	struct rankings rankings = {.window = window, .renews_window = now - window->newer.taken_at >= SHORTEST_WINDOW_NS};
	if (rankings.renews_window) {
		*window = (struct window){.older = window->newer, .newer = window->older};
		window->newer.taken_at = now;
	}
	push_kinds(L, kinds, skynet_census(kinds, rank_service, &rankings));
	push_leaders(L, &rankings, seconds_of(now - window->older.taken_at));
	return 2;
}

static int census_workers(lua_State *L) {
	lua_newtable(L);
	struct skynet_worker worker;
	for (int i = 0; skynet_read_worker(i, &worker); i++) {
		lua_newtable(L);
		set_number(L, "busy_seconds", seconds_of(worker.busy_ns));
		if (worker.stuck_service != 0) {
			char traceback[SKYNET_TRACEBACK_SIZE];
			lua_newtable(L);
			set_identity(L, worker.stuck_service);
			set_integer(L, "seconds", worker.stuck_seconds);
			set_string(L, "traceback", skynet_read_traceback(worker.stuck_service, traceback) ? traceback : NULL);
			lua_setfield(L, -2, "stuck");
		}
		lua_rawseti(L, -2, i + 1);
	}
	return 1;
}

static int census_sockets(lua_State *L) {
	struct skynet_socket_census sockets = skynet_socket_census();
	lua_newtable(L);
	set_integer(L, "unsent_bytes", sockets.unsent_bytes);
	set_integer(L, "accepted", sockets.accepted);
	set_integer(L, "received_bytes", sockets.received_bytes);
	set_integer(L, "sent_bytes", sockets.sent_bytes);
	lua_newtable(L);
	set_integer(L, "connecting", sockets.connecting);
	set_integer(L, "listening", sockets.listening);
	set_integer(L, "connected", sockets.connected);
	set_integer(L, "udp", sockets.udp);
	set_integer(L, "bound", sockets.bound);
	set_integer(L, "closing", sockets.closing);
	lua_setfield(L, -2, "states");
	return 1;
}

static int census_figures(lua_State *L) {
	size_t count = 0;
	const struct skynet_sum *sums = skynet_sums(&count);
	lua_createtable(L, (int)count, 0);
	for (size_t i = 0; i < count; i++) {
		lua_createtable(L, 0, 3);
		set_string(L, "name", sums[i].name);
		set_string(L, "subject", sums[i].subject);
		set_integer(L, "value", (uint64_t)__atomic_load_n(&sums[i].value, __ATOMIC_RELAXED));
		lua_rawseti(L, -2, (lua_Integer)i + 1);
	}
	return 1;
}

// nil if the system does not tell.
static int census_resident_bytes(lua_State *L) {
	lua_Integer bytes = (lua_Integer)skynet_resident_bytes();
	if (bytes > 0) {
		lua_pushinteger(L, bytes);
	} else {
		lua_pushnil(L);
	}
	return 1;
}

static int census_has_started(lua_State *L) {
	lua_pushboolean(L, skynet_has_started());
	return 1;
}

static int census_is_stopping(lua_State *L) {
	lua_pushboolean(L, skynet_is_stopping());
	return 1;
}

static int census_take_own_thread(lua_State *L) {
	lua_pushboolean(L, skynet_take_own_thread());
	return 1;
}

static int free_window(lua_State *L) {
	struct window *window = lua_touserdata(L, 1);
	free(window->older.starts);
	free(window->newer.starts);
	*window = (struct window){0};
	return 0;
}

int luaopen_skynet_internal_census(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"figures", census_figures},
		{"has_started", census_has_started},
		{"is_stopping", census_is_stopping},
		{"resident_bytes", census_resident_bytes},
		{"services", census_services},
		{"sockets", census_sockets},
		{"take_own_thread", census_take_own_thread},
		{"workers", census_workers},
		{NULL, NULL},
	};
	luaL_newlibtable(L, functions);
	*(struct window *)lua_newuserdatauv(L, sizeof(struct window), 0) = (struct window){0};
	set_finalizer(L, free_window);
	luaL_setfuncs(L, functions, 1);
	return 1;
}
