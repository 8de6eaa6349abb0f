// The modules that every Lua service has without looking for a file. Most are built when first required.
#include "core/library.h"

#include "core/answer.h"
#include "core/call.h"
#include "core/control.h"
#include "core/dispatch.h"
#include "core/dispatcher.h"
#include "core/event.h"
#include "core/forward.h"
#include "core/log.h"
#include "core/node.h"
#include "core/outgoing.h"
#include "core/profile.h"
#include "core/relay.h"
#include "core/router.h"
#include "core/shard.h"
#include "core/start.h"
#include "core/trace.h"
#include "core/waiters.h"
#include "pack/pack.h"

// The table `skynet` ends up with about this many fields, and is made at that size rather than grown to it.
enum { SKYNET_FIELDS = 128 };

static const luaL_Reg skynet_functions[] = {
	{"start", l_start},
	{"exit", l_exit},
	{"call", l_call},
	{"timedcall", l_timedcall},
	{"rawcall", l_rawcall},
	{"send", l_send},
	{"rawsend", l_rawsend},
	{"redirect", l_redirect},
	{"ret", l_ret},
	{"retpack", l_retpack},
	{"_reply_if_awaited", l_reply_if_awaited},
	{"_hold_replies", l_hold_replies},
	{"_take_request", l_take_request},
	{"_tidy", l_tidy},
	{"_answer", l_answer},
	{"_expect", l_expect_values}, // here, because skynet.core's table would cost each durable agent 1.6 KB
	{"_running", l_running},      // likewise
	{"response", l_response},
	{"ignoreret", l_ignoreret},
	{"context", l_context},
	{"dispatch_message", l_dispatch_message},
	{"term", l_term},
	{"fork", l_fork},
	{"sleep", l_sleep},
	{"yield", l_yield},
	{"wait", l_wait},
	{"wakeup", l_wakeup},
	{"timeout", l_timeout},
	{"watch", l_watch},
	{"on_shutdown", l_on_shutdown},
	{"cancel", l_cancel},
	{"shutdown", l_shutdown},
	{"self", l_self},
	{"localname", l_localname},
	{"address", l_address},
	{"harbor", l_harbor},
	{"genid", l_genid},
	{"getenv", l_getenv},
	{"setenv", l_setenv},
	{"stat", l_stat},
	{"mqlen", l_mqlen},
	{"endless", l_endless},
	{"memlimit", l_memlimit},
	{"now", l_now},
	{"hpc", l_hpc},
	{"time", l_time},
	{"starttime", l_starttime},
	{"error", l_error},
	{"_report", l_report},
	{"_new_log", l_new_log},
	{"tracelog", l_tracelog},
	{"pack", pack_to_pointer},
	{"packstring", pack_to_string},
	{"unpack", unpack_message},
	{"tostring", l_tostring},
	{"trash", l_trash},
	{"newservice", l_newservice},
	{"uniqueservice", l_uniqueservice},
	{"queryservice", l_queryservice},
	{"info_func", l_info_func},
	{"killthread", l_killthread},
	{"task", l_task},
	{"uniqtask", l_uniqtask},
	{"request", l_request},
	{"dispatch_unknown_request", l_dispatch_unknown_request},
	{"dispatch_unknown_response", l_dispatch_unknown_response},
	{"trace", l_trace},
	{"tracetag", l_tracetag},
	{"tracecall", l_tracecall},
	{"traceproto", l_traceproto},
	{"trace_timeout", l_trace_timeout},
	{0},
};

static const luaL_Reg core_functions[] = {
	{"send", l_core_send},
	{"redirect", l_core_redirect},
	{"callback", l_callback},
	{"command", l_command},
	{"intcommand", l_intcommand},
	{"addresscommand", l_addresscommand},
	{"globalname", l_globalname},
	{"queryglobal", l_queryglobal},
	{"genid", l_genid},
	{"harbor", l_harbor},
	{"error", l_error},
	{"trace", l_tracelog},
	{"now", l_now},
	{"hpc", l_hpc},
	{"pack", pack_to_pointer},
	{"packstring", pack_to_string},
	{"unpack", unpack_message},
	{"tostring", l_tostring},
	{"trash", l_trash},
	// For the runtime's own libraries.
	{"seconds", l_seconds},
	{"expect", l_expect},
	{"call_failure", l_call_failure},
	{"message_failure", l_message_failure},
	{"fail", l_fail},
	{"watch", l_core_watch},
	{"unpack_head", unpack_head},
	{"new_router", l_new_router},
	{"new_relay", l_new_relay},
	{"shard_of", l_shard_of},
	{"find_waiter", l_find_waiter},
	{"request_of", l_request_of},
	{"is_in_wait", l_is_in_wait},
	{"find_sleeper", l_find_sleeper},
	{"fail_wait", l_fail_wait},
	{"is_shared", l_is_shared},
	{"is_lua_service", l_is_lua_service},
	{"shutdown_time_left", l_shutdown_time_left},
	{"is_alive", l_is_alive},
	{"read_text", l_read_text},
	{"kill", l_kill},
	{"count_requests", l_count_requests},
	{"count_waiting", l_count_waiting},
	{"list_waiting", l_list_waiting},
	{"thread_of", l_thread_of},
	{"running", l_running},
	{"set_tracer", l_set_tracer},
	{"mark_failed", l_mark_failed},
	{"label_agent", l_label_agent},
	{"expect_agents", l_expect_agents},
	{0},
};

// Lists a protocol in the table on top of the stack, under its name and its number.
static void add_protocol(lua_State *L, const char *name, int id, const luaL_Reg *functions) {
	lua_newtable(L);
	lua_pushstring(L, name);
	lua_setfield(L, -2, "name");
	lua_pushinteger(L, id);
	lua_setfield(L, -2, "id");
	luaL_setfuncs(L, functions, 0);
	lua_pushvalue(L, -1);
	lua_setfield(L, -3, name);
	lua_rawseti(L, -2, id);
}

static void push_protocols(lua_State *L) {
	static const luaL_Reg none[] = {{0}};
	static const luaL_Reg lua[] = {{"pack", pack_to_pointer}, {"unpack", unpack_message}, {0}};
	static const luaL_Reg debug[] = {
		{"pack", pack_to_pointer}, {"unpack", unpack_message}, {"dispatch", l_dispatch_debug}, {0}};
	lua_newtable(L);
	add_protocol(L, "lua", PTYPE_RESERVED_LUA, lua);
	add_protocol(L, "response", PTYPE_RESPONSE, none);
	add_protocol(L, "error", PTYPE_ERROR, none);
	add_protocol(L, "debug", PTYPE_RESERVED_DEBUG, debug);
}

static void push_skynet(lua_State *L) {
	static const struct {
		const char *name;
		int type;
	} types[] = {
		{"PTYPE_TEXT", 0},   {"PTYPE_RESPONSE", 1}, {"PTYPE_MULTICAST", 2}, {"PTYPE_CLIENT", 3}, {"PTYPE_SYSTEM", 4},
		{"PTYPE_HARBOR", 5}, {"PTYPE_SOCKET", 6},   {"PTYPE_ERROR", 7},     {"PTYPE_QUEUE", 8},  {"PTYPE_DEBUG", 9},
		{"PTYPE_LUA", 10},   {"PTYPE_SNAX", 11},    {"PTYPE_TRACE", 12},
	};
	lua_createtable(L, 0, SKYNET_FIELDS);
	luaL_setfuncs(L, skynet_functions, 0);
	for (size_t i = 0; i < sizeof types / sizeof types[0]; i++) {
		lua_pushinteger(L, types[i].type);
		lua_setfield(L, -2, types[i].name);
	}
	push_protocols(L);
	lua_setfield(L, -2, "_proto");
}

static int open_core(lua_State *L) {
	luaL_newlib(L, core_functions);
	return 1;
}

// () -> skynet. It is not part of skynet.core, so that a service builds that table only if it needs it.
static int bind(lua_State *L) {
	struct dispatcher *dispatcher = dispatcher_of(L);
	if (dispatcher->skynet_table != NULL) { // `skynet` is being loaded again
		push_skynet(L);
		set_anchor(L, ANCHOR_SKYNET);
	}
	push_anchor(L, ANCHOR_SKYNET);
	lua_getfield(L, -1, "_proto");
	dispatcher->protocols = lua_topointer(L, -1);
	set_anchor(L, ANCHOR_PROTOCOLS);
	dispatcher->skynet_table = lua_topointer(L, -1);
	dispatcher->id_key = skynet_vm_key(L, "id");
	dispatcher->dispatch_key = skynet_vm_key(L, "dispatch");
	dispatcher->pack_key = skynet_vm_key(L, "pack");
	dispatcher->unpack_key = skynet_vm_key(L, "unpack");
	dispatcher->ret_key = skynet_vm_key(L, "ret");
	return 1;
}

static int open_native(lua_State *L) {
	lua_pushcfunction(L, bind);
	return 1;
}

static int open_native_require(lua_State *L) {
	lua_pushcfunction(L, l_new_require);
	return 1;
}

// For the anchors that every state has, which has_anchor is never asked about.
static void preset_anchor(lua_State *L, enum anchor anchor) {
	lua_rawseti(L, LUA_REGISTRYINDEX, FIRST_ANCHOR_KEY + anchor);
}

void library_open(lua_State *L) {
	static const luaL_Reg modules[] = {{"skynet.internal.native", open_native},
	                                   {"skynet.internal.native.require", open_native_require},
	                                   {"skynet.core", open_core},
	                                   {"skynet.profile", open_profile},
	                                   {0}};
	luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
	luaL_setfuncs(L, modules, 0);
	lua_pop(L, 1);
	luaL_requiref(L, "skynet.internal.native", open_native, false);
	luaL_requiref(L, "skynet.internal.native.require", open_native_require, false);
	lua_pop(L, 2);
	replace_resume(L);

	do {
		lua_pushboolean(L, false);
	} while (luaL_ref(L, LUA_REGISTRYINDEX) < FIRST_ANCHOR_KEY + ANCHOR_COUNT - 1);
	push_skynet(L);
	preset_anchor(L, ANCHOR_SKYNET);
	lua_pushliteral(L, "_starting");
	preset_anchor(L, ANCHOR_STARTING);
	lua_newtable(L);
	preset_anchor(L, ANCHOR_EVENTS);
	lua_createtable(L, 0, 1);
	lua_pushliteral(L, "handle");
	lua_setfield(L, -2, "__name");
	preset_anchor(L, ANCHOR_EVENT_CLASS);
}
