// The bytes of one WebSocket frame (RFC 6455, section 5.2), for lualib/http/websocket/internal/frames.lua.
//
// A frame is two bytes of flags, opcode and size; 2 or 8 more bytes if the size is over 125; a mask of 4 bytes if a
// client sent it; and the payload, XORed with the repeated mask.
#include "auxiliary.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { FINAL = 0x80, RESERVED = 0x70, OPCODE = 0x0f, CONTROL = 0x08 }; // the first byte
enum { MASKED = 0x80, SIZE = 0x7f };                                   // the second
enum { LARGEST_SHORT_SIZE = 125, SIZE_IN_2_BYTES, SIZE_IN_8_BYTES };
enum { TEXT = 1, BINARY = 2, PONG = 10 };
enum { SHORTEST_HEADER = 2, MASK_SIZE = 4, LONGEST_HEADER = SHORTEST_HEADER + 8 + MASK_SIZE };
enum { PROTOCOL_ERROR = 1002, TOO_BIG = 1009 };

static void copy_masked(uint8_t *to, const uint8_t *from, size_t size, const uint8_t *mask) {
	uint32_t half;
	memcpy(&half, mask, MASK_SIZE);
	uint64_t word, repeated = (uint64_t)half << 32 | half;
	size_t at = 0;
	for (; size - at >= sizeof word; at += sizeof word) {
		memcpy(&word, from + at, sizeof word);
		word ^= repeated;
		memcpy(to + at, &word, sizeof word);
	}
	for (; at < size; at++) {
		to[at] = from[at] ^ mask[at % MASK_SIZE];
	}
}

// Text

static size_t count_ascii(const uint8_t *bytes, size_t size) {
	size_t count = 0;
	for (uint64_t word; size - count >= sizeof word; count += sizeof word) {
		memcpy(&word, bytes + count, sizeof word);
		if ((word & 0x8080808080808080) != 0) {
			break;
		}
	}
	while (count < size && bytes[count] < 0x80) {
		count++;
	}
	return count;
}

// The size of the character of 2 to 4 bytes that starts here, or 0 if there is none.
static size_t wide_character_size(const uint8_t *bytes, size_t left) {
	static const uint32_t least_code[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
	size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || size > left) {
		return 0;
	}
	uint32_t code = bytes[0] & (0x7fU >> size);
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80) {
			return 0;
		}
		code = code << 6 | (bytes[i] & 0x3fU);
	}
	bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
	return code >= least_code[size] && code <= 0x10ffff && !is_surrogate ? size : 0;
}

static bool is_utf8(const uint8_t *bytes, size_t size) {
	size_t at = 0, step = 1;
	while (at < size && step > 0) {
		step = bytes[at] < 0x80 ? count_ascii(bytes + at, size - at) : wide_character_size(bytes + at, size - at);
		at += step;
	}
	return at == size;
}

// is_text(bytes): whether they are UTF-8.
static int is_text(lua_State *L) {
	size_t size;
	const uint8_t *bytes = (const uint8_t *)luaL_checklstring(L, 1, &size);
	lua_pushboolean(L, is_utf8(bytes, size));
	return 1;
}

// Encoding

static size_t count_size_bytes(uint8_t short_size) {
	return short_size == SIZE_IN_8_BYTES ? 8 : short_size == SIZE_IN_2_BYTES ? 2 : 0;
}

// encode(opcode, payload, mask): a final frame. Without an opcode it is text if the payload is UTF-8, or else binary.
static int encode(lua_State *L) {
	size_t size, mask_size;
	const uint8_t *payload = (const uint8_t *)luaL_checklstring(L, 2, &size);
	const uint8_t *mask = (const uint8_t *)luaL_optlstring(L, 3, NULL, &mask_size);
	luaL_argcheck(L, mask == NULL || mask_size == MASK_SIZE, 3, "a mask has 4 bytes");
	lua_Integer opcode = !lua_isnil(L, 1) ? luaL_checkinteger(L, 1) : is_utf8(payload, size) ? TEXT : BINARY;
	uint8_t short_size = size <= LARGEST_SHORT_SIZE ? size : size <= UINT16_MAX ? SIZE_IN_2_BYTES : SIZE_IN_8_BYTES;

	luaL_Buffer buffer;
	uint8_t *frame = (uint8_t *)luaL_buffinitsize(L, &buffer, LONGEST_HEADER + size), *to = frame;
	*to++ = FINAL | (opcode & OPCODE);
	*to++ = (mask != NULL ? MASKED : 0) | short_size;
	for (size_t i = count_size_bytes(short_size); i-- > 0;) {
		*to++ = (uint8_t)((uint64_t)size >> (8 * i));
	}
	if (mask != NULL) {
		memcpy(to, mask, MASK_SIZE);
		to += MASK_SIZE;
		copy_masked(to, payload, size, mask);
	} else {
		memcpy(to, payload, size);
	}
	luaL_pushresultsize(&buffer, (size_t)(to - frame) + size);
	return 1;
}

// Decoding

static int return_missing(lua_State *L, uint64_t count) {
	lua_pushnil(L);
	lua_pushinteger(L, (lua_Integer)count);
	return 2;
}

static int return_refusal(lua_State *L, int code, const char *cause) {
	lua_pushboolean(L, false);
	lua_pushinteger(L, code);
	lua_pushstring(L, cause);
	return 3;
}

// The rule that a frame's first two bytes break, or NULL.
static const char *find_broken_rule(const uint8_t *frame, bool must_be_masked) {
	int opcode = frame[0] & OPCODE;
	if ((frame[0] & RESERVED) != 0 || opcode > PONG || (opcode > BINARY && opcode < CONTROL)) {
		return "a frame has a reserved opcode or bit";
	}
	if (((frame[1] & MASKED) != 0) != must_be_masked) {
		return must_be_masked ? "a client's frame is not masked" : "a server's frame is masked";
	}
	if ((opcode & CONTROL) != 0 && ((frame[1] & SIZE) > LARGEST_SHORT_SIZE || (frame[0] & FINAL) == 0)) {
		return "a control frame is fragmented or too long";
	}
	return NULL;
}

static void push_unmasked(lua_State *L, const uint8_t *payload, size_t size) {
	luaL_Buffer buffer;
	copy_masked((uint8_t *)luaL_buffinitsize(L, &buffer, size), payload, size, payload - MASK_SIZE);
	luaL_pushresultsize(&buffer, size);
}

// decode(input, taken, is_masked, room) reads the frame that follows the first `taken` bytes. It returns one of:
//
//   opcode, payload, is_final, the bytes taken by now
//   nil, how many more bytes it needs to go on
//   false, the code to close with, the cause
//
// A frame that is not a control frame may have `room` bytes. A bad frame is refused as soon as its bytes show that.
static int decode(lua_State *L) {
	size_t input_size, taken = check_size(L, 2);
	const uint8_t *input = (const uint8_t *)luaL_checklstring(L, 1, &input_size);
	luaL_argcheck(L, taken <= input_size, 2, "past the end of the input");
	bool is_masked = lua_toboolean(L, 3);
	lua_Number room = luaL_checknumber(L, 4);
	const uint8_t *frame = input + taken;
	size_t left = input_size - taken;

	if (left < SHORTEST_HEADER) {
		return return_missing(L, SHORTEST_HEADER - left);
	}
	const char *broken_rule = find_broken_rule(frame, is_masked);
	if (broken_rule != NULL) {
		return return_refusal(L, PROTOCOL_ERROR, broken_rule);
	}

	size_t header_size = SHORTEST_HEADER + count_size_bytes(frame[1] & SIZE);
	if (left < header_size) {
		return return_missing(L, header_size - left);
	}
	uint64_t size = header_size == SHORTEST_HEADER ? frame[1] & SIZE : 0;
	for (size_t i = SHORTEST_HEADER; i < header_size; i++) {
		size = size << 8 | frame[i];
	}
	if (size > INT64_MAX) {
		return return_refusal(L, PROTOCOL_ERROR, "a frame's length has its top bit set");
	}
	if ((frame[0] & CONTROL) == 0 && (lua_Number)size > room) {
		return return_refusal(L, TOO_BIG, "a message is too large");
	}

	header_size += is_masked ? MASK_SIZE : 0;
	if (left < header_size) {
		return return_missing(L, header_size - left);
	}
	if (left - header_size < size) {
		return return_missing(L, size - (left - header_size));
	}
	lua_pushinteger(L, frame[0] & OPCODE);
	if (is_masked) {
		push_unmasked(L, frame + header_size, size);
	} else {
		lua_pushlstring(L, (const char *)frame + header_size, size);
	}
	lua_pushboolean(L, (frame[0] & FINAL) != 0);
	taken += header_size + size;
	lua_pushinteger(L, (lua_Integer)taken);
	return 4;
}

LUAMOD_API int luaopen_skynet_internal_websocket(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"encode", encode},
		{"decode", decode},
		{"is_text", is_text},
		{NULL, NULL},
	};
	luaL_newlib(L, functions);
	return 1;
}
