// The bytes of a message, which may come from anyone, to Lua values.
//
// Each table is created at its final size, so none is rehashed. The bytes give an array's length, but not how many keys
// follow. So the values of the first keys wait on the Lua stack, and nearly always those are all (vm/fill.h). A *scan*
// reads ahead without building anything. It counts the remaining keys of a larger table. It also proves a long array
// before memory is allocated for it.
#include "pack.h"

#include "base/reader.h"
#include "format.h"
#include "vm/fill.h"

#include <lauxlib.h>
#include <limits.h>
#include <stdlib.h>

enum {
	VALUES_PER_CHECK = 8,
	TABLE_SLOTS = 4,       // a table, a key, a value, and one for skynet_fill
	ITEMS_ON_TRUST = 1024, // array items that may be allocated before their bytes have been seen
	BYTES_FOR_SHAPES = 64, // a shorter message has too few tables to gain from shapes
};

struct unpacker {
	lua_State *L;
	const uint8_t *start, *end;
	const uint8_t *proven;        // a scan has accepted the arrays that open before this
	size_t trust;                 // what is left of ITEMS_ON_TRUST
	int last_slot;                // the Lua stack is known to reach this index
	struct skynet_shapes *shapes; // or NULL
};

// The recursive functions take and return a position, so that each one's reader can live in registers. `depth` counts
// the table itself, and `index` is where it goes on the Lua stack.
static const uint8_t *scan_table(const struct unpacker *unpacker, const uint8_t *position, unsigned detail, int depth);
static const uint8_t *build_table(struct unpacker *unpacker, const uint8_t *position, unsigned detail, int depth,
                                  int index);

static _Noreturn void reject(const struct unpacker *unpacker, const uint8_t *position, const char *cause) {
	luaL_error(unpacker->L, "invalid serialize stream: %s at byte %I of %I", cause,
	           (lua_Integer)(position - unpacker->start), (lua_Integer)(unpacker->end - unpacker->start));
	abort();
}

HOT uint64_t read_number(const struct unpacker *unpacker, struct reader *in, size_t width) {
	uint64_t number;
	if (!reader_little(in, width, &number)) {
		reject(unpacker, in->next, "a value is cut short");
	}
	return number;
}

HOT unsigned read_tag(const struct unpacker *unpacker, struct reader *in) {
	return (unsigned)read_number(unpacker, in, 1);
}

HOT const char *read_bytes(const struct unpacker *unpacker, struct reader *in, size_t size) {
	if (size > reader_left(in)) {
		reject(unpacker, in->next, "a value is cut short");
	}
	return (const char *)reader_take(in, size);
}

HOT lua_Integer read_integer(const struct unpacker *unpacker, struct reader *in, unsigned form) {
	switch (form) {
	case NUMBER_ZERO:
		return 0;
	case NUMBER_U8:
		return (lua_Integer)read_number(unpacker, in, 1);
	case NUMBER_U16:
		return (lua_Integer)read_number(unpacker, in, 2);
	case NUMBER_I32:
		return (int32_t)read_number(unpacker, in, 4);
	case NUMBER_I64:
		return (lua_Integer)read_number(unpacker, in, 8);
	default:
		reject(unpacker, in->next, "an unknown form of integer");
	}
}

HOT double read_float(const struct unpacker *unpacker, struct reader *in) {
	uint64_t bits = read_number(unpacker, in, 8);
	double value;
	memcpy(&value, &bits, sizeof value);
	return value;
}

HOT size_t read_string_length(const struct unpacker *unpacker, struct reader *in, unsigned width) {
	if (width != 2 && width != 4) {
		reject(unpacker, in->next, "an unknown form of string");
	}
	return width == 2 ? read_number(unpacker, in, 2) : read_number(unpacker, in, 4);
}

HOT int read_array_length(const struct unpacker *unpacker, struct reader *in, unsigned detail) {
	if (detail != LONG_ARRAY) {
		return (int)detail;
	}
	unsigned tag = read_tag(unpacker, in);
	lua_Integer length = (tag & KIND_MASK) == KIND_NUMBER ? read_integer(unpacker, in, tag >> KIND_BITS) : -1;
	if (length < 0 || length > INT_MAX || (size_t)length > reader_left(in)) {
		reject(unpacker, in->next, "an impossible array length");
	}
	return (int)length;
}

HOT void check_depth(const struct unpacker *unpacker, const uint8_t *position, int depth) {
	if (depth > UNPACK_DEPTH_MAX) {
		reject(unpacker, position, "tables are nested too deep");
	}
}

// Steps over what follows `tag`, inside a table that is nested `depth` deep.
HOT void scan_value(const struct unpacker *unpacker, struct reader *in, unsigned tag, int depth) {
	unsigned kind = tag & KIND_MASK, detail = tag >> KIND_BITS;
	if (kind == KIND_SHORT_STRING) {
		read_bytes(unpacker, in, detail);
	} else if (tag == TAG(KIND_NUMBER, NUMBER_FLOAT) || kind == KIND_POINTER) {
		read_bytes(unpacker, in, 8);
	} else if (kind == KIND_NUMBER) {
		read_integer(unpacker, in, detail);
	} else if (kind == KIND_TABLE) {
		in->next = scan_table(unpacker, in->next, detail, depth + 1);
	} else if (kind == KIND_LONG_STRING) {
		read_bytes(unpacker, in, read_string_length(unpacker, in, detail));
	} else if (kind > KIND_TABLE) {
		reject(unpacker, in->next, "an unknown type");
	}
}

// Steps over keys and values, and the nil that ends them. Returns the number of keys.
HOT size_t scan_keys(const struct unpacker *unpacker, struct reader *in, int depth) {
	size_t keys = 0;
	for (unsigned tag; ((tag = read_tag(unpacker, in)) & KIND_MASK) != KIND_NIL; keys++) {
		scan_value(unpacker, in, tag, depth);
		scan_value(unpacker, in, read_tag(unpacker, in), depth);
	}
	return keys;
}

static const uint8_t *scan_table(const struct unpacker *unpacker, const uint8_t *position, unsigned detail, int depth) {
	check_depth(unpacker, position, depth);
	struct reader in = {position, unpacker->end};
	for (int left = read_array_length(unpacker, &in, detail); left > 0; left--) {
		scan_value(unpacker, &in, read_tag(unpacker, &in), depth);
	}
	scan_keys(unpacker, &in, depth);
	return in.next;
}

// Pushes anything but a table, for which it returns false.
HOT bool push_scalar(const struct unpacker *unpacker, struct reader *in, unsigned tag) {
	lua_State *L = unpacker->L;
	unsigned kind = tag & KIND_MASK, detail = tag >> KIND_BITS;
	if (kind == KIND_SHORT_STRING) {
		lua_pushlstring(L, read_bytes(unpacker, in, detail), detail);
	} else if (tag == TAG(KIND_NUMBER, NUMBER_FLOAT)) {
		lua_pushnumber(L, read_float(unpacker, in));
	} else if (kind == KIND_NUMBER) {
		lua_pushinteger(L, read_integer(unpacker, in, detail));
	} else if (kind == KIND_TABLE) {
		return false;
	} else if (kind == KIND_BOOLEAN) {
		lua_pushboolean(L, (int)detail);
	} else if (kind == KIND_NIL) {
		lua_pushnil(L);
	} else if (kind == KIND_LONG_STRING) {
		size_t length = read_string_length(unpacker, in, detail);
		lua_pushlstring(L, read_bytes(unpacker, in, length), length);
	} else if (kind == KIND_POINTER) {
		lua_pushlightuserdata(L, (void *)(uintptr_t)read_number(unpacker, in, 8)); // NOLINT(performance-no-int-to-ptr)
	} else {
		reject(unpacker, in->next, "an unknown type");
	}
	return true;
}

// Pushes the value that follows `tag`, inside a table that is nested `depth` deep. It lands at `index`.
HOT void build_value(struct unpacker *unpacker, struct reader *in, unsigned tag, int depth, int index) {
	if (!push_scalar(unpacker, in, tag)) {
		in->next = build_table(unpacker, in->next, tag >> KIND_BITS, depth + 1, index);
	}
}

// Makes room for TABLE_SLOTS more values on a stack whose top is `top`.
HOT void check_stack(struct unpacker *unpacker, int top) {
	if (top + TABLE_SLOTS > unpacker->last_slot) {
		luaL_checkstack(unpacker->L, 2 * TABLE_SLOTS, "unpacking a table");
		unpacker->last_slot = top + 2 * TABLE_SLOTS;
	}
}

// Pushes a table with its array items.
HOT void build_array(struct unpacker *unpacker, struct reader *in, unsigned detail, int depth, int index) {
	const uint8_t *position = in->next;
	const int length = read_array_length(unpacker, in, detail);
	const size_t trust = unpacker->trust;
	if ((size_t)length <= trust) {
		unpacker->trust -= (size_t)length;
	} else if (position >= unpacker->proven) {
		unpacker->proven = scan_table(unpacker, position, detail, depth);
	}
	lua_createtable(unpacker->L, length, 0);
	for (lua_Integer i = 1; i <= length; i++) {
		build_value(unpacker, in, read_tag(unpacker, in), depth, index + 1);
		skynet_fill_item(unpacker->L, index, i);
	}
	unpacker->trust = trust;
}

// Finishes a table that may have more keys than those whose values wait on the stack.
static const uint8_t *build_large_table(struct unpacker *unpacker, const uint8_t *position,
                                        const struct skynet_key keys[], int count, int depth, int index) {
	struct reader in = {position, unpacker->end}, ahead = in;
	skynet_fill(unpacker->L, index, keys, count, scan_keys(unpacker, &ahead, depth), NULL);
	for (unsigned tag; ((tag = read_tag(unpacker, &in)) & KIND_MASK) != KIND_NIL;) {
		build_value(unpacker, &in, tag, depth, index + 1);
		build_value(unpacker, &in, read_tag(unpacker, &in), depth, index + 2);
		lua_rawset(unpacker->L, index); // raises on a NaN key
	}
	return in.next;
}

static const uint8_t *build_table(struct unpacker *unpacker, const uint8_t *position, unsigned detail, int depth,
                                  int index) {
	check_depth(unpacker, position, depth);
	check_stack(unpacker, index - 1);
	struct reader in = {position, unpacker->end};
	build_array(unpacker, &in, detail, depth, index);
	struct skynet_key keys[SKYNET_FILL_KEYS];
	int count = 0, top = index;
	for (unsigned tag; ((tag = read_tag(unpacker, &in)) & KIND_MASK) != KIND_NIL;) {
		check_stack(unpacker, top);
		if ((tag & KIND_MASK) == KIND_SHORT_STRING) {
			keys[count++] = (struct skynet_key){read_bytes(unpacker, &in, tag >> KIND_BITS), tag >> KIND_BITS};
		} else {
			keys[count++] = (struct skynet_key){0};
			build_value(unpacker, &in, tag, depth, ++top);
		}
		build_value(unpacker, &in, read_tag(unpacker, &in), depth, ++top);
		if (top - index >= SKYNET_FILL_KEYS) {
			return build_large_table(unpacker, in.next, keys, count, depth, index);
		}
	}
	if (count > 0) {
		skynet_fill(unpacker->L, index, keys, count, 0, unpacker->shapes);
	}
	return in.next;
}

static const uint8_t *push_outer_table(struct unpacker *unpacker, const uint8_t *position, unsigned detail) {
	lua_State *L = unpacker->L;
	const int index = lua_gettop(L) + 1;
	if (unpacker->end - position < BYTES_FOR_SHAPES) {
		return build_table(unpacker, position, detail, 1, index);
	}
	struct skynet_shapes shapes;
	luaL_checkstack(L, SKYNET_SHAPE_COUNT, "unpacking a table");
	skynet_shapes_open(L, &shapes);
	unpacker->shapes = &shapes;
	position = build_table(unpacker, position, detail, 1, index + SKYNET_SHAPE_COUNT);
	unpacker->shapes = NULL;
	lua_copy(L, -1, index);
	lua_settop(L, index);
	return position;
}

// Pushes at most `most` values, and subtracts their bytes from `*size`.
static inline int push_values(lua_State *L, const void *data, size_t *size, int most) {
	if (*size == 0) {
		return 0;
	}
	struct reader in = reader_over(data, *size);
	struct unpacker message = {.L = L, .start = in.next, .end = in.end, .proven = in.next, .trust = ITEMS_ON_TRUST};
	int count = 0;
	for (; reader_left(&in) > 0 && count < most; count++) {
		if (count % VALUES_PER_CHECK == 0 && !lua_checkstack(L, VALUES_PER_CHECK)) {
			return luaL_error(L, "no stack space to unpack more than %d values", count);
		}
		unsigned tag = read_tag(&message, &in);
		if (!push_scalar(&message, &in, tag)) {
			in.next = push_outer_table(&message, in.next, tag >> KIND_BITS);
		}
	}
	*size = reader_left(&in);
	return count;
}

int unpack_values(lua_State *L, const void *data, size_t size) {
	return push_values(L, data, &size, INT_MAX);
}

int unpack_some(lua_State *L, const void *data, size_t *size, int most) {
	return push_values(L, data, size, most);
}

int unpack_head(lua_State *L) {
	const char *data = lua_touserdata(L, 1);
	lua_Integer size = luaL_checkinteger(L, 2);
	lua_Integer count = luaL_checkinteger(L, 3);
	luaL_argcheck(L, size >= 0 && (data != NULL || size == 0), 2, "not a payload");
	luaL_argcheck(L, count >= 0 && count < LUA_MINSTACK, 3, "too many values");
	lua_settop(L, 0);
	size_t left = (size_t)size;
	push_values(L, data, &left, (int)count);
	lua_settop(L, (int)count);
	lua_pushlstring(L, left > 0 ? data + ((size_t)size - left) : "", left);
	return (int)count + 1;
}

int unpack_message(lua_State *L) {
	int type = lua_type(L, 1);
	if (type == LUA_TNONE || type == LUA_TNIL) {
		return 0;
	}
	if (type == LUA_TSTRING) {
		size_t length;
		const char *text = lua_tolstring(L, 1, &length);
		return unpack_values(L, text, length);
	}
	luaL_argexpected(L, type == LUA_TLIGHTUSERDATA || type == LUA_TUSERDATA, 1, "string or userdata");
	const void *data = lua_touserdata(L, 1);
	lua_Integer size = luaL_checkinteger(L, 2);
	bool fits = size >= 0 && (type == LUA_TLIGHTUSERDATA || (lua_Unsigned)size <= lua_rawlen(L, 1));
	luaL_argcheck(L, fits, 2, "size out of range");
	luaL_argcheck(L, data != NULL || size == 0, 1, "null pointer");
	return unpack_values(L, data, (size_t)size);
}
