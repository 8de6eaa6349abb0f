// Addresses, protocols and payloads, as Lua gives them.
#include "core/outgoing.h"

#include "auxiliary.h"
#include "core/dispatcher.h"

#include <ctype.h>

struct address check_address(lua_State *L, int index) {
	// Trying to read a string as a number costs more than looking the name up.
	const char *name = lua_type(L, index) == LUA_TSTRING ? lua_tostring(L, index) : "";
	if (name[0] == '.' && !isdigit((unsigned char)name[1])) {
		return (struct address){.name = name};
	}
	uint32_t handle = (uint32_t)lua_tointeger(L, index);
	if (handle != 0) {
		return (struct address){.handle = handle};
	}
	if (lua_type(L, index) == LUA_TNUMBER) {
		luaL_error(L, "Invalid service address %s", luaL_tolstring(L, index, NULL));
	} else if (lua_type(L, index) != LUA_TSTRING) {
		luaL_error(L, "dest address type (%s) must be a string or number", luaL_typename(L, index));
	}
	return (struct address){.name = lua_tostring(L, index)};
}

int check_protocol(lua_State *L, int index) {
	if (lua_gettop(L) < index) {
		luaL_argerror(L, index, "protocol expected");
	}
	const void *protocol = skynet_vm_replace_by_table(L, dispatcher_of(L)->protocols, index);
	if (protocol == NULL) {
		luaL_error(L, "the protocol '%s' is not registered", luaL_tolstring(L, index, NULL));
	}
	lua_Integer type = skynet_vm_peek_integer(protocol, dispatcher_of(L)->id_key);
	if (type == 0) {
		lua_getfield(L, index, "id");
		type = lua_tointeger(L, -1);
		lua_pop(L, 1);
	}
	return (int)(type & UINT8_MAX);
}

bool push_unpacker(lua_State *L, int protocol) {
	if (skynet_vm_peek_function(lua_topointer(L, protocol), dispatcher_of(L)->unpack_key) == unpack_message) {
		return false;
	}
	if (lua_getfield(L, protocol, "unpack") == LUA_TNIL) {
		lua_getfield(L, protocol, "name");
		luaL_error(L, "the protocol '%s' has no unpack function", luaL_tolstring(L, -1, NULL));
	}
	return true;
}

void outgoing_from_raw(lua_State *L, int index, struct outgoing *outgoing) {
	struct packed *bytes = &outgoing->bytes;
	outgoing->is_owned = lua_type(L, index) == LUA_TLIGHTUSERDATA;
	if (outgoing->is_owned) {
		bytes->data = lua_touserdata(L, index);
		bytes->size = check_size(L, index + 1);
	} else if (lua_type(L, index) == LUA_TSTRING) {
		const char *text = lua_tolstring(L, index, &bytes->size);
		bytes->data = bytes->size > 0 ? (char *)text : NULL;
	} else {
		luaL_error(L, "invalid param %s: a payload is a string, or a pointer and a size", luaL_typename(L, index));
	}
}

void outgoing_from_values(lua_State *L, int first, struct outgoing *outgoing) {
	pack_values(L, first, &outgoing->bytes);
	outgoing->is_owned = outgoing->bytes.data != outgoing->bytes.small;
}

void outgoing_from_packer(lua_State *L, int first, struct outgoing *outgoing) {
	if (lua_tocfunction(L, -1) == pack_to_pointer) {
		lua_pop(L, 1);
		outgoing_from_values(L, first, outgoing);
		return;
	}
	if (lua_isnil(L, -1)) {
		luaL_error(L, "the protocol has no pack function");
	}
	lua_insert(L, first);
	lua_call(L, lua_gettop(L) - first, 2);
	outgoing_from_raw(L, first, outgoing);
}

int outgoing_send(struct dispatcher *dispatcher, struct outgoing *outgoing, uint32_t source, struct address destination,
                  int type, int session) {
	struct packed *bytes = &outgoing->bytes;
	type |= outgoing->is_owned ? PTYPE_TAG_DONTCOPY : 0;
	if (destination.name != NULL) {
		return skynet_sendname(dispatcher->context, source, destination.name, type, session, bytes->data, bytes->size);
	}
	return skynet_send(dispatcher->context, source, destination.handle, type, session, bytes->data, bytes->size);
}

int l_tostring(lua_State *L) {
	if (lua_isnoneornil(L, 1)) {
		return 0;
	}
	if (lua_type(L, 1) == LUA_TSTRING) {
		lua_settop(L, 1);
		return 1;
	}
	const char *payload = lua_touserdata(L, 1);
	size_t size = check_size(L, 2);
	luaL_argexpected(L, payload != NULL || size == 0, 1, "pointer");
	lua_pushlstring(L, payload, size);
	return 1;
}

int l_trash(lua_State *L) {
	struct outgoing unsent;
	outgoing_from_raw(L, 1, &unsent);
	if (unsent.is_owned) {
		free(unsent.bytes.data);
	}
	return 0;
}
