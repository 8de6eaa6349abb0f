// A module that blocks in calls which a signal would end early. It is a function: f(ms) gives how many were.
#include <lauxlib.h>
#include <poll.h>
#include <time.h>

static int nap(lua_State *L) {
	const int ms = (int)luaL_checkinteger(L, 1);
	const struct timespec length = {.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L};
	lua_pushinteger(L, (poll(NULL, 0, ms) != 0) + (nanosleep(&length, NULL) != 0));
	return 1;
}

LUAMOD_API int luaopen_napping(lua_State *L) {
	lua_pushcfunction(L, nap);
	return 1;
}
