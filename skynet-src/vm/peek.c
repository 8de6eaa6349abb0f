// Reads a table's field without Lua's stack, at a fifth of the cost, for checks that are made on every message.
#include "base/footprint.h"
#include "skynet_vm.h"
#include "vm/internals.h"
#include "vm/touches.h"

const struct skynet_vm_key *skynet_vm_key(lua_State *L, const char *name) {
	const TString *string = luaS_new(L, name);
	// Only an immortal string outlives every reference to it.
	return luai_isshared(string) ? (const void *)string : NULL;
}

static inline const TValue *noted(const void *table, const TValue *value) {
	if (footprint_is_recording()) {
		skynet_vm_note_table(table);
		skynet_footprint_note(value, sizeof *value);
	}
	return value;
}

static inline const TValue *field_of(const void *table, const struct skynet_vm_key *key) {
	return key != NULL ? noted(table, luaH_getshortstr((Table *)table, (TString *)key)) : NULL;
}

lua_CFunction skynet_vm_peek_function(const void *table, const struct skynet_vm_key *key) {
	const TValue *value = field_of(table, key);
	return value != NULL && ttislcf(value) ? fvalue(value) : NULL;
}

lua_Integer skynet_vm_peek_integer(const void *table, const struct skynet_vm_key *key) {
	const TValue *value = field_of(table, key);
	return value != NULL && ttisinteger(value) ? ivalue(value) : 0;
}

bool skynet_vm_push_function(lua_State *L, const void *table, const struct skynet_vm_key *key) {
	const TValue *value = field_of(table, key);
	if (value == NULL || !ttisfunction(value)) {
		return false;
	}
	push_value(L, value);
	return true;
}

const void *skynet_vm_push_table_at(lua_State *L, const void *table, lua_Integer key) {
	const TValue *value = noted(table, luaH_getint((Table *)table, key));
	if (!ttistable(value)) {
		return NULL;
	}
	push_value(L, value);
	return hvalue(value);
}

const void *skynet_vm_replace_by_table(lua_State *L, const void *table, int index) {
	TValue *key = value_at(L, index);
	const TValue *value = noted(table, luaH_get((Table *)table, key));
	if (!ttistable(value)) {
		return NULL;
	}
	setobj(L, key, value);
	return hvalue(value);
}

void skynet_vm_push_object(lua_State *L, const void *object) {
	push_object(L, (void *)object);
}
