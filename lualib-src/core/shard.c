// Which shard an agent's id belongs to. All nodes of a cluster must agree on this function, and the store keeps rosters
// by shard. So it can never change.
#include "core/shard.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <stdint.h>

// The finishing step of SplitMix64: each bit of the input affects every bit of the result.
static uint64_t mix(uint64_t bits) {
	bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
	return bits ^ bits >> 31;
}

// Whether the text is exactly how Lua prints an integer. Such a string is the same id as that integer.
static bool read_integer(const unsigned char *text, size_t size, uint64_t *bits) {
	size_t first = size > 0 && text[0] == '-';
	if (size == first || size - first > 19 || (text[first] == '0' && size > 1)) {
		return false;
	}
	uint64_t magnitude = 0;
	for (size_t i = first; i < size; i++) {
		if (text[i] < '0' || text[i] > '9') {
			return false;
		}
		magnitude = magnitude * 10 + (uint64_t)(text[i] - '0');
	}
	*bits = first == 1 ? 0 - magnitude : magnitude;
	return magnitude <= (uint64_t)INT64_MAX + first;
}

static uint64_t bits_of_string(const unsigned char *text, size_t size) {
	uint64_t bits = 0;
	if (read_integer(text, size, &bits)) {
		return bits;
	}
	bits = size;
	for (size_t start = 0; start < size; start += 8) {
		uint64_t word = 0;
		for (size_t i = 0; i < 8 && start + i < size; i++) {
			word |= (uint64_t)text[start + i] << 8 * i;
		}
		bits = mix(bits ^ word);
	}
	return bits;
}

static int shard_of_bits(uint64_t bits) {
	return (int)(mix(bits) % SHARD_COUNT) + 1;
}

int shard_at(lua_State *L, int index) {
	if (lua_type(L, index) != LUA_TSTRING) {
		return lua_isinteger(L, index) ? shard_of_bits((uint64_t)lua_tointeger(L, index)) : 0;
	}
	size_t size = 0;
	const char *text = lua_tolstring(L, index, &size);
	return shard_of_bits(bits_of_string((const unsigned char *)text, size));
}

int l_shard_of(lua_State *L) {
	int shard = shard_at(L, 1);
	lua_pushinteger(L, shard != 0 ? shard : shard_of_bits((uint64_t)luaL_checkinteger(L, 1)));
	return 1;
}
