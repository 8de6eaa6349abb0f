// skynet.internal.virtual_time: what the services of `skynet --test` need from the runtime.
#include "actor/uptime.h"
#include "base/node_clock.h"
#include "os/clock.h"
#include "skynet_host.h"
#include "time/alarm.h"

#include <lauxlib.h>
#include <unistd.h>

static int l_now(lua_State *L) {
	lua_pushinteger(L, (lua_Integer)skynet_now_ms());
	return 1;
}

static int l_step(lua_State *L) {
	lua_pushboolean(L, skynet_alarm_step((uint64_t)luaL_checkinteger(L, 1)));
	return 1;
}

static int l_run(lua_State *L) {
	skynet_clock_run((uint32_t)luaL_checkinteger(L, 1), (uint64_t)luaL_checkinteger(L, 2));
	return 0;
}

static int l_activity(lua_State *L) {
	static const char *const names[] = {[SKYNET_BUSY] = "busy",
	                                    [SKYNET_AWAITS_SERVER] = "awaits_server",
	                                    [SKYNET_CONNECTED] = "connected",
	                                    [SKYNET_QUIET] = "quiet"};
	lua_pushstring(L, names[skynet_node_activity()]);
	return 1;
}

static int l_pause(lua_State *L) {
	(void)L;
	usleep(NS_PER_MS / NS_PER_US);
	return 0;
}

static int l_real_seconds(lua_State *L) {
	lua_pushnumber(L, (lua_Number)clock_ns() / NS_PER_SECOND);
	return 1;
}

static int l_limit(lua_State *L) {
	alarm((unsigned)luaL_checkinteger(L, 1));
	return 0;
}

LUAMOD_API int luaopen_skynet_internal_virtual_time(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"now", l_now},     {"step", l_step},   {"activity", l_activity},
		{"pause", l_pause}, {"limit", l_limit}, {"real_seconds", l_real_seconds},
		{"run", l_run},     {NULL, NULL},
	};
	if (!skynet_clock_is_virtual()) {
		return luaL_error(L, "only skynet --test has a virtual clock");
	}
	luaL_newlib(L, functions);
	return 1;
}
