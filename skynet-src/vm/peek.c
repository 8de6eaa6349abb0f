// Reads a table's field without Lua's stack, at a fifth of the cost, for checks that are made on every message.
#include "skynet_vm.h"
#include "vm/internals.h"

const struct skynet_vm_key *skynet_vm_key(lua_State *L, const char *name) {
	const TString *string = luaS_new(L, name);
	// Only an immortal string outlives every reference to it.
	return luai_isshared(string) ? (const void *)string : NULL;
}

lua_CFunction skynet_vm_peek_function(const void *table, const struct skynet_vm_key *key) {
	const TValue *value = key != NULL ? luaH_getshortstr((Table *)table, (TString *)key) : NULL;
	return value != NULL && ttislcf(value) ? fvalue(value) : NULL;
}

lua_Integer skynet_vm_peek_integer(const void *table, const struct skynet_vm_key *key) {
	const TValue *value = key != NULL ? luaH_getshortstr((Table *)table, (TString *)key) : NULL;
	return value != NULL && ttisinteger(value) ? ivalue(value) : 0;
}

void skynet_vm_push_object(lua_State *L, const void *object) {
	push_object(L, (void *)object);
}
