// Lua values to the bytes of a message. format.h describes the bytes.
//
// One pass writes the values into a buffer, which starts on the C stack and moves to the heap when it grows. An error
// must not leak that memory. Plain data is read in place (vm/walk.h), which runs no Lua code, so the only errors are
// this file's, and they free the buffer first. A table with __pairs anywhere inside it is packed through Lua's API
// instead, under lua_pcall.
#include "pack.h"

#include "base/buffer.h"
#include "format.h"
#include "os/endian.h"
#include "vm/walk.h"

#include <lauxlib.h>

#define MESSAGE_MAX ((size_t)UINT32_MAX)

enum {
	HEAD_MAX = 9,       // a tag and the widest number
	SPARE_DIVISOR = 64, // a message keeps at most 1/64 of its size as spare room
	TABLE_SLOTS = 6,    // Lua stack that one level of nesting needs; __pairs takes the most
};

struct packer {
	lua_State *L;
	struct buffer bytes;
	char *limit;   // the end of the buffer's room
	int last_slot; // the Lua stack is known to reach this index
};

static char *put_table(struct packer *packer, char *out, void *table, int depth);
static void pack_table(struct packer *packer, int table, int top, int depth);

static _Noreturn void free_and_raise(struct packer *packer, const char *format, const char *detail) {
	buffer_free(&packer->bytes);
	luaL_error(packer->L, format, detail);
	abort();
}

static void check_size(struct packer *packer, size_t extra) {
	if (extra > MESSAGE_MAX || packer->bytes.size > MESSAGE_MAX - extra) {
		free_and_raise(packer, "cannot serialize %s", "a message of 4 GB or more");
	}
}

// The functions that write take the position in the buffer, `out`, and return the new one, so that it can live in a
// register. The buffer's own size is up to date only outside them.
HOT char *end_of_bytes(const struct packer *packer) {
	return packer->bytes.data + packer->bytes.size;
}

HOT void set_end_of_bytes(struct packer *packer, const char *out) {
	packer->bytes.size = (size_t)(out - packer->bytes.data);
}

static __attribute__((noinline)) char *grow(struct packer *packer, const char *out, size_t extra) {
	set_end_of_bytes(packer, out);
	check_size(packer, extra);
	if (!buffer_reserve(&packer->bytes, extra)) {
		free_and_raise(packer, "%s to serialize a message", "not enough memory");
	}
	packer->limit = packer->bytes.data + packer->bytes.capacity;
	return end_of_bytes(packer);
}

HOT char *make_room(struct packer *packer, char *out, size_t size) {
	return size <= (size_t)(packer->limit - out) ? out : grow(packer, out, size);
}

// Writes a tag and the low `width` bytes of `number`. Like each function without a packer, it needs HEAD_MAX of room.
HOT char *put_head(char *out, unsigned tag, uint64_t number, size_t width) {
	out[0] = (char)tag;
	if (width > 0) {
		number = htole64(number);
		memcpy(out + 1, &number, sizeof number);
	}
	return out + 1 + width;
}

HOT char *put_tag(char *out, unsigned tag) {
	return put_head(out, tag, 0, 0);
}

HOT char *put_integer(char *out, lua_Integer value) {
	uint64_t bits = (uint64_t)value;
	if (bits == 0) {
		return put_tag(out, TAG(KIND_NUMBER, NUMBER_ZERO));
	}
	if (bits <= UINT8_MAX) {
		return put_head(out, TAG(KIND_NUMBER, NUMBER_U8), bits, 1);
	}
	if (bits <= UINT16_MAX) {
		return put_head(out, TAG(KIND_NUMBER, NUMBER_U16), bits, 2);
	}
	if (value >= INT32_MIN && value <= INT32_MAX) {
		return put_head(out, TAG(KIND_NUMBER, NUMBER_I32), bits, 4);
	}
	return put_head(out, TAG(KIND_NUMBER, NUMBER_I64), bits, 8);
}

HOT char *put_float(char *out, double value) {
	uint64_t bits;
	memcpy(&bits, &value, sizeof bits);
	return put_head(out, TAG(KIND_NUMBER, NUMBER_FLOAT), bits, 8);
}

// Most strings are keys of a few bytes, for which two moves that may overlap cost less than a call of memcpy.
HOT void copy_text(char *to, const char *from, size_t length) {
	if (length > 16) {
		memcpy(to, from, length);
	} else if (length >= 8) {
		memcpy(to, from, 8);
		memcpy(to + length - 8, from + length - 8, 8);
	} else if (length >= 4) {
		memcpy(to, from, 4);
		memcpy(to + length - 4, from + length - 4, 4);
	} else if (length > 0) {
		to[0] = from[0];
		to[length / 2] = from[length / 2];
		to[length - 1] = from[length - 1];
	}
}

HOT char *put_string(struct packer *packer, char *out, const char *text, size_t length) {
	out = make_room(packer, out, HEAD_MAX + length);
	if (length <= DETAIL_MAX) {
		out = put_tag(out, TAG(KIND_SHORT_STRING, (unsigned)length));
	} else {
		unsigned width = length <= UINT16_MAX ? 2 : 4;
		out = put_head(out, TAG(KIND_LONG_STRING, width), length, width);
	}
	copy_text(out, text, length);
	return out + length;
}

HOT char *begin_table(struct packer *packer, char *out, lua_Unsigned length) {
	out = make_room(packer, out, 1 + HEAD_MAX);
	if (length < LONG_ARRAY) {
		return put_tag(out, TAG(KIND_TABLE, (unsigned)length));
	}
	set_end_of_bytes(packer, out);
	check_size(packer, length); // a table with a few dozen chosen keys can report a huge length
	return put_integer(put_tag(out, TAG(KIND_TABLE, LONG_ARRAY)), (lua_Integer)length);
}

HOT char *end_table(struct packer *packer, char *out) {
	return put_tag(make_room(packer, out, HEAD_MAX), KIND_NIL);
}

// Writes a value that lies inside `depth` tables. Gives up, and returns NULL, when it meets a __pairs metamethod.
HOT char *put_value(struct packer *packer, char *out, const struct skynet_value *value, int depth) {
	const int type = value->type;
	if (type == LUA_TSTRING) {
		return put_string(packer, out, value->text, value->length);
	}
	out = make_room(packer, out, HEAD_MAX);
	if (type == SKYNET_TINTEGER) {
		return put_integer(out, value->integer);
	}
	switch (type) {
	case LUA_TTABLE:
		return put_table(packer, out, value->pointer, depth + 1);
	case LUA_TBOOLEAN:
		return put_tag(out, TAG(KIND_BOOLEAN, (unsigned)value->boolean));
	case LUA_TNUMBER:
		return put_float(out, value->number);
	case LUA_TNIL:
		return put_tag(out, KIND_NIL);
	case LUA_TLIGHTUSERDATA:
		return put_head(out, KIND_POINTER, (uintptr_t)value->pointer, 8);
	default:
		free_and_raise(packer, "cannot serialize a %s value", lua_typename(packer->L, type));
	}
}

// For the keys and values of a table that is nested `depth` deep.
HOT void check_depth(struct packer *packer, int depth) {
	if (depth > PACK_DEPTH_MAX) {
		buffer_free(&packer->bytes);
		luaL_error(packer->L, "cannot serialize tables nested more than %d deep, or a cycle", PACK_DEPTH_MAX);
	}
}

// Inlining the walk, where the linker can, keeps its state in registers.
static __attribute__((flatten)) char *put_table(struct packer *packer, char *out, void *table, int depth) {
	struct skynet_walk walk;
	struct skynet_value members[SKYNET_WALK_BATCH];
	if (!skynet_walk_begin(packer->L, &walk, table)) {
		return NULL;
	}
	out = begin_table(packer, out, walk.length);
	do {
		size_t count = skynet_walk_next(&walk, members);
		if (count > 0) {
			check_depth(packer, depth);
		}
		for (size_t i = 0; i < count; i++) {
			out = put_value(packer, out, &members[i], depth);
			if (out == NULL) {
				return NULL;
			}
		}
	} while (!walk.finished);
	return end_table(packer, out);
}

// Packs the value at `index`, which lies inside `depth` tables. If that needs __pairs, adds nothing and returns false.
HOT bool pack_plain(struct packer *packer, int index, int depth) {
	struct skynet_value value;
	skynet_value_at(packer->L, index, &value);
	const size_t start = packer->bytes.size;
	const char *out = put_value(packer, end_of_bytes(packer), &value, depth);
	set_end_of_bytes(packer, out != NULL ? out : packer->bytes.data + start);
	return out != NULL;
}

// Packs a key or a value of a table that is nested `depth` deep. `top` is the stack's top, to save asking Lua.
static void pack_member(struct packer *packer, int index, int top, int depth) {
	check_depth(packer, depth);
	if (!pack_plain(packer, index, depth)) {
		pack_table(packer, index, top, depth + 1);
	}
}

// The __pairs metamethod is above `top`. All that it yields is packed as keys and values, with no array part.
static void pack_by_pairs(struct packer *packer, int table, int top, int depth) {
	lua_State *L = packer->L;
	const int iterator = top + 1, state = top + 2, key = top + 3, value = top + 4;
	set_end_of_bytes(packer, begin_table(packer, end_of_bytes(packer), 0));
	lua_pushvalue(L, table);
	lua_call(L, 1, 3);
	for (;;) {
		lua_pushvalue(L, iterator);
		lua_pushvalue(L, state);
		lua_rotate(L, key, -1);
		lua_call(L, 2, 2);
		if (lua_isnil(L, key)) {
			break;
		}
		pack_member(packer, key, value, depth);
		pack_member(packer, value, value, depth);
		lua_settop(L, key);
	}
	lua_settop(L, top);
}

// As put_table, for a table whose members may run Lua code.
static void pack_raw(struct packer *packer, int table, int top, int depth) {
	lua_State *L = packer->L;
	const int key = top + 1, value = top + 2;
	const lua_Unsigned length = lua_rawlen(L, table);
	set_end_of_bytes(packer, begin_table(packer, end_of_bytes(packer), length));
	for (lua_Unsigned i = 1; i <= length; i++) {
		lua_rawgeti(L, table, (lua_Integer)i);
		pack_member(packer, top + 1, top + 1, depth);
		lua_pop(L, 1);
	}
	for (lua_pushnil(L); lua_next(L, table); lua_pop(L, 1)) {
		if (!lua_isinteger(L, key) || (lua_Unsigned)lua_tointeger(L, key) - 1 >= length) {
			pack_member(packer, key, value, depth);
			pack_member(packer, value, value, depth);
		}
	}
}

static void pack_table(struct packer *packer, int table, int top, int depth) {
	lua_State *L = packer->L;
	if (top + TABLE_SLOTS > packer->last_slot) {
		luaL_checkstack(L, LUA_MINSTACK, "serializing a table");
		packer->last_slot = top + LUA_MINSTACK;
	}
	if (luaL_getmetafield(L, table, "__pairs") == LUA_TNIL) {
		pack_raw(packer, table, top, depth);
	} else {
		pack_by_pairs(packer, table, top, depth);
	}
	set_end_of_bytes(packer, end_table(packer, end_of_bytes(packer)));
}

static int pack_outer_table(lua_State *L) {
	struct packer *packer = lua_touserdata(L, 1);
	packer->last_slot = LUA_MINSTACK;
	pack_table(packer, 2, 2, 1);
	return 0;
}

// Walking a table can raise in many ways (__pairs, memory, a change under lua_next), and the bytes must not leak.
static void pack_protected(struct packer *packer, int table) {
	lua_State *L = packer->L;
	if (!lua_checkstack(L, 3)) {
		free_and_raise(packer, "%s to serialize a table", "not enough stack");
	}
	lua_pushcfunction(L, pack_outer_table);
	lua_pushlightuserdata(L, packer);
	lua_pushvalue(L, table);
	if (lua_pcall(L, 2, 0, 0) != LUA_OK) {
		buffer_free(&packer->bytes);
		lua_error(L);
	}
}

// Returns how much spare room follows the bytes.
static size_t pack_untrimmed(lua_State *L, int first, struct packed *out) {
	struct packer packer = {.L = L, .bytes = buffer_over(out->small, sizeof out->small)};
	packer.limit = out->small + sizeof out->small;
	for (int index = first, top = lua_gettop(L); index <= top; index++) {
		if (!pack_plain(&packer, index, 0)) {
			pack_protected(&packer, index);
		}
	}
	check_size(&packer, 0);
	out->data = packer.bytes.data;
	out->size = packer.bytes.size;
	return packer.bytes.capacity - packer.bytes.size;
}

// A message may wait in a mailbox among a million others, so a large spare room is given back.
void pack_values(lua_State *L, int first, struct packed *out) {
	size_t spare = pack_untrimmed(L, first, out);
	if (out->data != out->small && spare > out->size / SPARE_DIVISOR) {
		char *fitted = realloc(out->data, out->size);
		out->data = fitted != NULL ? fitted : out->data;
	}
}

int pack_to_pointer(lua_State *L) {
	struct packed packed;
	pack_values(L, 1, &packed);
	if (packed.data == packed.small) {
		packed.data = malloc(packed.size > 0 ? packed.size : 1);
		if (packed.data == NULL) {
			return luaL_error(L, "not enough memory to serialize a message");
		}
		memcpy(packed.data, packed.small, packed.size);
	}
	lua_pushlightuserdata(L, packed.data);
	lua_pushinteger(L, (lua_Integer)packed.size);
	return 2;
}

static int push_packed(lua_State *L) {
	const struct packed *packed = lua_touserdata(L, 1);
	lua_pushlstring(L, packed->data, packed->size);
	return 1;
}

int pack_to_string(lua_State *L) {
	struct packed packed;
	pack_untrimmed(L, 1, &packed);
	if (packed.data == packed.small) {
		lua_pushlstring(L, packed.data, packed.size);
		return 1;
	}
	lua_pushcfunction(L, push_packed);
	lua_pushlightuserdata(L, &packed);
	int status = lua_pcall(L, 1, 1, 0);
	free(packed.data);
	return status == LUA_OK ? 1 : lua_error(L);
}
