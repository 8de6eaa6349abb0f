// Builds many tables that have the same few string keys, for deserializers. Only the thread that runs the state may
// call these. They raise when out of memory.
#ifndef VM_RECORDS_H
#define VM_RECORDS_H

#include <lua.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SKYNET_RECORD_KEYS_MAX = 32 };

// What earlier records have taught about the next one. It only affects speed: a record may have any keys, in any order.
struct skynet_shape {
	int slot;       // a place on the stack, set by the caller, that keeps the latest record alive
	bool has_model; // that place holds a record; false at first
	uint8_t nodes[SKYNET_RECORD_KEYS_MAX]; // where each key was, in the order of setting
};

// Pushes an empty table with room for `key_count` keys, from 1 to SKYNET_RECORD_KEYS_MAX.
void skynet_record_push(lua_State *L, struct skynet_shape *shape, int key_count);

// Pops a value, and stores it under `key` in the record that is then on top of the stack. `position` counts the
// record's keys from 0. Needs one free stack slot.
void skynet_record_set(lua_State *L, struct skynet_shape *shape, int position, const char *key, size_t length);

#endif
