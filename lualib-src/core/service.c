// The life of a Lua service: its state, the loading of its file, its signals and its release.
#include "core/service.h"

#include "core/dispatch.h"
#include "core/dispatcher.h"
#include "core/failure.h"
#include "core/interrupt.h"
#include "core/library.h"
#include "core/log.h"
#include "pack/pack.h"
#include "skynet_env.h"
#include "skynet_vm.h"

#include <pthread.h>
#include <string.h>

// Sets up the libraries and globals that every service starts with.
static int open_state(lua_State *L) {
	static const struct {
		const char *global, *setting;
	} paths[] = {{"LUA_PATH", "lua_path"}, {"LUA_CPATH", "lua_cpath"}, {"LUA_SERVICE", "luaservice"}};
	skynet_vm_openlibs(L);
	library_open(L);
	lua_pushlightuserdata(L, NULL);
	lua_setfield(L, LUA_REGISTRYINDEX, "skynet_context");
	for (size_t i = 0; i < sizeof paths / sizeof paths[0]; i++) {
		skynet_vm_push_constant(L, skynet_getenv(paths[i].setting));
		lua_setglobal(L, paths[i].global);
	}
	return 0;
}

// Written once, before the first state is made. NULL when each state must be opened.
static const struct skynet_vm_snapshot *snapshot;

static void take_snapshot(void) {
	snapshot = skynet_vm_snapshot(open_state);
}

// (error text): reports a failed load to the launcher, with the same message as a failed start function.
static int report_to_launcher(lua_State *L) {
	lua_pushliteral(L, "ERROR");
	lua_insert(L, 1);
	struct packed report;
	pack_values(L, 1, &report);
	int ownership = report.data != report.small ? PTYPE_TAG_DONTCOPY : 0;
	skynet_sendname(dispatcher_of(L)->context, 0, ".launcher", PTYPE_RESERVED_LUA | ownership, 0, report.data,
	                report.size);
	return 0;
}

// (launch line as a pointer, its size)
static int run_loader(lua_State *L) {
	if (snapshot == NULL) {
		open_state(L);
	}
	lua_pushlightuserdata(L, dispatcher_of(L)->context);
	lua_setfield(L, LUA_REGISTRYINDEX, "skynet_context");
	// Not in the snapshot: `preload` has no default, so a program may set it at any time.
	const char *preload = skynet_getenv("preload");
	if (preload != NULL) {
		lua_pushstring(L, preload);
		lua_setglobal(L, "LUA_PRELOAD");
	}
	if (skynet_vm_loadfile(L, skynet_getenv("lualoader"), NULL) != LUA_OK) {
		return lua_error(L);
	}
	lua_pushlstring(L, lua_touserdata(L, 1), (size_t)lua_tointeger(L, 2));
	lua_call(L, 1, 0);
	return 0;
}

static bool load_service(struct dispatcher *dispatcher, const void *line, size_t size) {
	lua_State *L = dispatcher->main = skynet_vm_state(dispatcher->vm);
	*extra_space(L) = &dispatcher->self;
	interrupt_set_active(dispatcher, L);
	lua_pushcfunction(L, add_traceback);
	lua_pushcfunction(L, run_loader);
	lua_pushlightuserdata(L, (void *)line);
	lua_pushinteger(L, (lua_Integer)size);
	dispatcher->is_loading = true;
	bool ok = lua_pcall(L, 2, 0, 1) == LUA_OK || dispatcher->is_exiting;
	dispatcher->is_loading = false;
	if (!ok) {
		log_error(dispatcher, NULL, "lua loader error : ", lua_isstring(L, -1) ? lua_tostring(L, -1) : "");
		lua_pushcfunction(L, report_to_launcher);
		lua_insert(L, -2);
		lua_pcall(L, 1, 0, 0);
	}
	lua_settop(L, 0);
	skynet_vm_finish_startup(L);
	dispatcher_apply_memory_limit(dispatcher);
	return ok;
}

// The first message is the launch line. Loading here, not in init, lets services start on all workers at once.
static int on_launch_line(struct skynet_context *context, void *userdata, int type, int session, uint32_t source,
                          const void *line, size_t size) {
	struct dispatcher *dispatcher = userdata;
	if (source != dispatcher->handle || type != PTYPE_TEXT) {
		fail_request(dispatcher, source, session, "the service has not started");
		return 0;
	}
	skynet_callback(context, NULL, NULL);
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, take_snapshot);
	dispatcher->vm = skynet_vm_new(context, snapshot);
	if (dispatcher->vm == NULL) {
		skynet_error(context, "lua loader error : not enough memory");
	}
	if (dispatcher->vm == NULL || !load_service(dispatcher, line, size)) {
		skynet_command(context, "EXIT", "failed");
	}
	return 0;
}

struct dispatcher *skynet_snlua_create(void) {
	return calloc(1, sizeof(struct dispatcher));
}

// The census counts a service under its script's name: "agent 7" is an "agent". A script that only hosts other code
// keeps its first argument too, which names that code.
static void set_kind(struct skynet_context *context, const char *line) {
	static const char blanks[] = " \t\r\n";
	static const char *const hosts[] = {"snaxd ", "service_cell "};
	const char *script = line + strspn(line, blanks);
	size_t length = strcspn(script, blanks);
	for (size_t i = 0; i < sizeof hosts / sizeof hosts[0]; i++) {
		if (strncmp(script, hosts[i], strlen(hosts[i])) == 0) {
			length += 1 + strcspn(script + length + 1, blanks);
		}
	}
	if (length > 0) {
		skynet_set_kind(context, script, length);
	}
}

int skynet_snlua_init(struct dispatcher *dispatcher, struct skynet_context *context, const char *line) {
	dispatcher_init(dispatcher, context);
	set_kind(context, line != NULL ? line : "");
	skynet_on_stuck(context, &interrupt_handlers);
	skynet_callback_borrowing(context, dispatcher, on_launch_line);
	skynet_send(context, 0, dispatcher->handle, PTYPE_TEXT, 0, (void *)line, line != NULL ? strlen(line) : 0);
	return 0;
}

void skynet_snlua_release(struct dispatcher *dispatcher) {
	dispatch_close(dispatcher);
	if (dispatcher->vm != NULL) {
		skynet_vm_delete(dispatcher->vm);
	}
	free(dispatcher);
}

void skynet_snlua_signal(struct dispatcher *dispatcher, int signal) {
	struct skynet_vm *vm = dispatcher->vm;
	if (vm == NULL) {
		return;
	}
	skynet_error(dispatcher->context, "recv a signal %d", signal);
	if (signal == 0) {
		interrupt_request(dispatcher, INTERRUPT_ONCE);
	} else if (signal == 1) {
		skynet_error(dispatcher->context, "Current Memory %.3fK", (double)skynet_vm_used(vm) / 1024);
	}
}
