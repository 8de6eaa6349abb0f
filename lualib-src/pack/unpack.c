// The bytes of a message, which may come from anyone, to Lua values.
//
// An outermost table is read twice. The first pass (scan) checks its bytes and counts the keys of every table in it.
// The second pass (build) creates each table at its final size. So no table is rehashed, and no memory is allocated for
// a length before the scan has seen that many items.
//
// Most tables in a large message are *records*: they have no array, and a few short strings as keys. The scan also
// hashes each record's keys. Records with one hash nearly always have the same keys, and so share a shape
// (vm/records.h).
#include "pack.h"

#include "base/assert.h"
#include "base/reader.h"
#include "format.h"
#include "vm/records.h"

#include <lauxlib.h>
#include <limits.h>
#include <stdlib.h>

enum {
	TABLES_SMALL = 512, // outlines that fit on the C stack
	VALUES_PER_CHECK = 8,
	TABLE_SLOTS = 3, // a table, a key and a value
	SHAPE_COUNT = 8,
	TABLES_FOR_SHAPES = 4, // a shape is learnt from two records, so fewer tables than this cannot gain
	NOT_A_RECORD = 0,
};

// What the scan found out about a table.
struct outline {
	int key_count;
	uint32_t key_hash; // or NOT_A_RECORD
};

// When all are in use, a new kind of record takes the place of the oldest.
struct shapes {
	uint32_t key_hashes[SHAPE_COUNT];
	struct skynet_shape shapes[SHAPE_COUNT];
	unsigned next;
};

struct unpacker {
	lua_State *L;
	const uint8_t *start, *end;
	struct outline *outlines; // by table, in the order that they open
	size_t capacity;          // of outlines; the scan counts the tables beyond it but records nothing
	size_t tables;            // opened so far in this pass
	int depth_ready;          // the Lua stack has room for tables this deep
	struct shapes *shapes;    // or NULL
};

// The recursive functions take and return a position, so that each one's reader can live in registers.
static const uint8_t *scan_table(struct unpacker *unpacker, const uint8_t *position, unsigned detail, int depth);
static const uint8_t *build_table(struct unpacker *unpacker, const uint8_t *position, unsigned detail);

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

// Steps over what follows `tag`, inside a table that is nested `depth` deep.
HOT void scan_value(struct unpacker *unpacker, struct reader *in, unsigned tag, int depth) {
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

// A key's length and its two ends tell most keys apart.
HOT uint32_t add_to_hash(uint32_t hash, const char *key, unsigned length) {
	return (hash + (length << 16 | (uint8_t)key[0] << 8 | (uint8_t)key[length - 1])) * 0x9e3779b9U;
}

static const uint8_t *scan_table(struct unpacker *unpacker, const uint8_t *position, unsigned detail, int depth) {
	if (depth > UNPACK_DEPTH_MAX) {
		reject(unpacker, position, "tables are nested too deep");
	}
	if (depth > unpacker->depth_ready) {
		luaL_checkstack(unpacker->L, (depth + 2) * TABLE_SLOTS + 1, "unpacking a table");
		unpacker->depth_ready = depth + 2;
	}
	struct reader in = {position, unpacker->end};
	size_t ordinal = unpacker->tables++;
	const int length = read_array_length(unpacker, &in, detail);
	for (int left = length; left > 0; left--) {
		scan_value(unpacker, &in, read_tag(unpacker, &in), depth);
	}
	size_t keys = 0;
	uint32_t key_hash = 0;
	bool is_record = length == 0;
	for (unsigned tag; ((tag = read_tag(unpacker, &in)) & KIND_MASK) != KIND_NIL; keys++) {
		if ((tag & KIND_MASK) == KIND_SHORT_STRING && tag >> KIND_BITS > 0) {
			key_hash = add_to_hash(key_hash, read_bytes(unpacker, &in, tag >> KIND_BITS), tag >> KIND_BITS);
		} else {
			is_record = false;
			scan_value(unpacker, &in, tag, depth);
		}
		scan_value(unpacker, &in, read_tag(unpacker, &in), depth);
	}
	if (ordinal < unpacker->capacity) {
		is_record = is_record && keys > 0 && keys <= SKYNET_RECORD_KEYS_MAX;
		unpacker->outlines[ordinal] =
			(struct outline){keys < INT_MAX ? (int)keys : INT_MAX, is_record ? key_hash | 1 : NOT_A_RECORD};
	}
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

HOT void build_value(struct unpacker *unpacker, struct reader *in, unsigned tag) {
	if (!push_scalar(unpacker, in, tag)) {
		in->next = build_table(unpacker, in->next, tag >> KIND_BITS);
	}
}

HOT struct skynet_shape *find_shape(struct shapes *shapes, uint32_t key_hash) {
	for (int i = 0; i < SHAPE_COUNT; i++) {
		if (shapes->key_hashes[i] == key_hash) {
			return &shapes->shapes[i];
		}
	}
	const unsigned oldest = shapes->next++ % SHAPE_COUNT;
	shapes->key_hashes[oldest] = key_hash;
	shapes->shapes[oldest].has_model = false;
	return &shapes->shapes[oldest];
}

HOT void build_record(struct unpacker *unpacker, struct reader *in, struct outline outline) {
	struct skynet_shape *shape = find_shape(unpacker->shapes, outline.key_hash);
	skynet_record_push(unpacker->L, shape, outline.key_count);
	for (int i = 0; i < outline.key_count; i++) {
		const size_t length = read_tag(unpacker, in) >> KIND_BITS;
		const char *key = read_bytes(unpacker, in, length);
		build_value(unpacker, in, read_tag(unpacker, in));
		skynet_record_set(unpacker->L, shape, i, key, length);
	}
	read_tag(unpacker, in);
}

static const uint8_t *build_table(struct unpacker *unpacker, const uint8_t *position, unsigned detail) {
	lua_State *L = unpacker->L;
	struct reader in = {position, unpacker->end};
	int length = read_array_length(unpacker, &in, detail);
	ASSERT(unpacker->tables < unpacker->capacity);
	const struct outline outline = unpacker->outlines[unpacker->tables++];
	if (outline.key_hash != NOT_A_RECORD && unpacker->shapes != NULL) {
		build_record(unpacker, &in, outline);
		return in.next;
	}
	lua_createtable(L, length, outline.key_count);
	for (lua_Integer i = 1; i <= length; i++) {
		build_value(unpacker, &in, read_tag(unpacker, &in));
		lua_rawseti(L, -2, i);
	}
	for (unsigned tag; ((tag = read_tag(unpacker, &in)) & KIND_MASK) != KIND_NIL;) {
		build_value(unpacker, &in, tag);
		build_value(unpacker, &in, read_tag(unpacker, &in));
		lua_rawset(L, -3); // raises on a NaN key
	}
	return in.next;
}

static const uint8_t *build_with_shapes(struct unpacker *unpacker, const uint8_t *position, unsigned detail) {
	lua_State *L = unpacker->L;
	luaL_checkstack(L, SHAPE_COUNT + unpacker->depth_ready * TABLE_SLOTS + 1, "unpacking a table");
	const int first_slot = lua_gettop(L) + 1;
	lua_settop(L, first_slot + SHAPE_COUNT - 1);
	struct shapes shapes = {0};
	for (int i = 0; i < SHAPE_COUNT; i++) {
		shapes.shapes[i].slot = first_slot + i;
	}
	unpacker->shapes = &shapes;
	position = build_table(unpacker, position, detail);
	unpacker->shapes = NULL;
	lua_replace(L, first_slot);
	lua_settop(L, first_slot);
	return position;
}

static const uint8_t *push_outer_table(const struct unpacker *message, const uint8_t *position, unsigned detail) {
	struct outline small[TABLES_SMALL];
	struct unpacker unpacker = {message->L, message->start, message->end, small, TABLES_SMALL, 0, 0, NULL};
	scan_table(&unpacker, position, detail, 1);
	const size_t tables = unpacker.tables;
	if (tables > TABLES_SMALL) {
		// A userdata, so that the collector frees it after an error.
		unpacker.outlines = lua_newuserdatauv(unpacker.L, tables * sizeof(struct outline), 0);
		unpacker.capacity = tables;
		unpacker.tables = 0;
		scan_table(&unpacker, position, detail, 1);
	}
	unpacker.tables = 0;
	position = (tables >= TABLES_FOR_SHAPES ? build_with_shapes : build_table)(&unpacker, position, detail);
	if (tables > TABLES_SMALL) {
		lua_remove(unpacker.L, -2);
	}
	return position;
}

// Pushes at most `most` values, and subtracts their bytes from `*size`.
static inline int push_values(lua_State *L, const void *data, size_t *size, int most) {
	if (*size == 0) {
		return 0;
	}
	struct reader in = reader_over(data, *size);
	const struct unpacker message = {.L = L, .start = in.next, .end = in.end};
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
