// Which shard an agent's id belongs to. All nodes of a cluster must agree on this function, and the store keeps rosters
// by shard. So it can never change.
#include "core/shard.h"

#include "pack/format.h"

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

bool take_packed_string(struct reader *values, struct reader *text) {
	const uint8_t *tag = reader_take(values, 1);
	uint64_t size = tag != NULL ? *tag >> KIND_BITS : 0;
	bool is_string = tag != NULL && ((*tag & KIND_MASK) == KIND_SHORT_STRING ||
	                                 (*tag == TAG(KIND_LONG_STRING, 2) && reader_little(values, 2, &size)));
	const uint8_t *bytes = is_string ? reader_take(values, size) : NULL;
	if (bytes != NULL) {
		*text = reader_over(bytes, size);
	}
	return bytes != NULL;
}

bool take_packed_integer(struct reader *values, int64_t *integer) {
	const uint8_t *tag = reader_take(values, 1);
	uint64_t bits = 0;
	bool is_read = false;
	switch (tag != NULL ? *tag : -1) {
	case TAG(KIND_NUMBER, NUMBER_ZERO):
		is_read = true;
		break;
	case TAG(KIND_NUMBER, NUMBER_U8):
		is_read = reader_little(values, 1, &bits);
		break;
	case TAG(KIND_NUMBER, NUMBER_U16):
		is_read = reader_little(values, 2, &bits);
		break;
	case TAG(KIND_NUMBER, NUMBER_I32):
		is_read = reader_little(values, 4, &bits);
		bits = (uint64_t)(int32_t)bits;
		break;
	case TAG(KIND_NUMBER, NUMBER_I64):
		is_read = reader_little(values, 8, &bits);
		break;
	default:
		break;
	}
	*integer = (int64_t)bits;
	return is_read;
}

int take_shard(struct reader *values) {
	const struct reader start = *values;
	struct reader text;
	if (take_packed_string(values, &text)) {
		return shard_of_bits(bits_of_string(text.next, reader_left(&text)));
	}
	*values = start;
	int64_t integer = 0;
	if (take_packed_integer(values, &integer)) {
		return shard_of_bits((uint64_t)integer);
	}
	return reader_left(&start) > 0 && *start.next == TAG(KIND_NIL, 0) ? 0 : -1;
}

int l_shard_of(lua_State *L) {
	size_t size = 0;
	const char *text = lua_type(L, 1) == LUA_TSTRING ? lua_tolstring(L, 1, &size) : NULL;
	uint64_t bits =
		text != NULL ? bits_of_string((const unsigned char *)text, size) : (uint64_t)luaL_checkinteger(L, 1);
	lua_pushinteger(L, shard_of_bits(bits));
	return 1;
}
