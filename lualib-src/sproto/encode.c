// Encodes Lua values as a message, by recursive descent over the type (wire.h has the layout). Positions in the output
// are kept as offsets, because the buffer moves when it grows.
#include "binding.h"
#include "os/endian.h"
#include "wire.h"

#include <math.h>

enum { MESSAGE_MEGABYTES_MAX = 256 };

struct encoder {
	lua_State *L;
	struct sproto_scratch out;
	int depth;
	int depth_with_stack; // the Lua stack is known to suffice down to this depth
	int header;           // where the Lua stack has the values for FROM_HEADER
};

// Where a record's values are.
enum source {
	FROM_TOP_TABLE,
	FROM_TOP_PAIR, // the key and value on top of the stack are the type's two fields
	FROM_HEADER,
};

#define FAIL(encoder, path, ...) sproto_fail((encoder)->L, "encode error", path, __VA_ARGS__)

static void put_record(struct encoder *encoder, const struct sproto_type *type, enum source source,
                       const struct sproto_path *path);

// Refuses the value on top of the stack.
static _Noreturn void fail_type(struct encoder *encoder, const struct sproto_path *path, const char *expected) {
	FAIL(encoder, path, "%s expected, got %s", expected, luaL_typename(encoder->L, -1));
}

static __attribute__((noinline)) void grow(struct encoder *encoder, size_t extra) {
	const size_t size_max = (size_t)MESSAGE_MEGABYTES_MAX << 20;
	struct buffer *bytes = &encoder->out.bytes;
	if (extra > size_max - bytes->size) {
		luaL_error(encoder->L, "encode error: the message is larger than %d MB", MESSAGE_MEGABYTES_MAX);
	}
	sproto_scratch_grow(encoder->L, &encoder->out, extra);
	if (bytes->capacity > size_max) {
		bytes->capacity = size_max; // so that passing the limit leads here
	}
}

// Adds `size` bytes for the caller to fill, and returns their offset.
static inline size_t extend(struct encoder *encoder, size_t size) {
	if (!buffer_has_room(&encoder->out.bytes, size)) {
		grow(encoder, size);
	}
	encoder->out.bytes.size += size;
	return encoder->out.bytes.size - size;
}

static inline void store(struct encoder *encoder, size_t offset, uint64_t number, size_t width) {
	number = htole64(number);
	memcpy(encoder->out.bytes.data + offset, &number, width);
}

static inline void put(struct encoder *encoder, uint64_t number, size_t width) {
	store(encoder, extend(encoder, width), number, width);
}

static inline size_t begin_block(struct encoder *encoder) {
	return extend(encoder, BLOCK_SIZE_BYTES);
}

static inline void end_block(struct encoder *encoder, size_t block) {
	store(encoder, block, encoder->out.bytes.size - block - BLOCK_SIZE_BYTES, BLOCK_SIZE_BYTES);
}

static inline void put_number_block(struct encoder *encoder, uint64_t bits, size_t width) {
	put(encoder, width, BLOCK_SIZE_BYTES);
	put(encoder, bits, width);
}

static inline bool fits_32_bits(int64_t number) {
	return number >= INT32_MIN && number <= INT32_MAX;
}

static inline double to_number(struct encoder *encoder, const struct sproto_path *path) {
	int is_number;
	double number = lua_tonumberx(encoder->L, -1, &is_number);
	if (!is_number) {
		fail_type(encoder, path, "number");
	}
	return number;
}

static inline uint64_t to_double_bits(struct encoder *encoder, const struct sproto_path *path) {
	double number = to_number(encoder, path);
	uint64_t bits;
	memcpy(&bits, &number, sizeof bits);
	return bits;
}

static int64_t to_fixed(struct encoder *encoder, const struct sproto_field *field, const struct sproto_path *path) {
	double number = to_number(encoder, path);
	double scaled = round(number * field->scale);
	if (!(scaled >= -0x1p63 && scaled < 0x1p63)) {
		FAIL(encoder, path, "%f is out of range for a fixed-point number", number);
	}
	return (int64_t)scaled;
}

static inline int64_t to_integer(struct encoder *encoder, const struct sproto_field *field,
                                 const struct sproto_path *path) {
	if (field->kind == SPROTO_FIXED) {
		return to_fixed(encoder, field, path);
	}
	int is_integer;
	lua_Integer integer = lua_tointegerx(encoder->L, -1, &is_integer);
	if (!is_integer) {
		if (lua_type(encoder->L, -1) == LUA_TNUMBER) {
			FAIL(encoder, path, "integer expected, got %f", lua_tonumber(encoder->L, -1));
		}
		fail_type(encoder, path, "integer");
	}
	return integer;
}

static inline bool to_boolean(struct encoder *encoder, int lua_kind, const struct sproto_path *path) {
	if (lua_kind != LUA_TBOOLEAN) {
		fail_type(encoder, path, "boolean");
	}
	return lua_toboolean(encoder->L, -1);
}

// A userdata with the metamethod will do for a table.
static inline void check_table(struct encoder *encoder, int lua_kind, const char *metamethod,
                               const struct sproto_path *path) {
	if (lua_kind == LUA_TTABLE) {
		return;
	}
	if (lua_kind != LUA_TUSERDATA || luaL_getmetafield(encoder->L, -1, metamethod) == LUA_TNIL) {
		fail_type(encoder, path, "table");
	}
	lua_pop(encoder->L, 1);
}

static inline void put_string_block(struct encoder *encoder, int lua_kind, const struct sproto_path *path) {
	if (lua_kind != LUA_TSTRING) {
		fail_type(encoder, path, "string");
	}
	size_t length;
	const char *text = lua_tolstring(encoder->L, -1, &length);
	size_t block = extend(encoder, BLOCK_SIZE_BYTES + length);
	store(encoder, block, length, BLOCK_SIZE_BYTES);
	memcpy(encoder->out.bytes.data + block + BLOCK_SIZE_BYTES, text, length);
}

static void put_struct(struct encoder *encoder, const struct sproto_type *type, int lua_kind,
                       const struct sproto_path *path) {
	// Programs pass nil, or anything else, for a type without fields.
	if (type->field_count > 0) {
		check_table(encoder, lua_kind, "__index", path);
	}
	put_record(encoder, type, FROM_TOP_TABLE, path);
}

// Rewrites the 4-byte integers from `first` on as 8-byte ones.
static void widen(struct encoder *encoder, size_t first) {
	size_t count = (encoder->out.bytes.size - first) / 4;
	extend(encoder, count * 4);
	while (count-- > 0) {
		uint32_t narrow;
		memcpy(&narrow, encoder->out.bytes.data + first + count * 4, 4);
		store(encoder, first + count * 8, (uint64_t)(int32_t)le32toh(narrow), 8);
	}
}

// A list of numbers that is not empty opens with their width, here at the offset `list`.
static inline void put_listed_number(struct encoder *encoder, uint64_t bits, bool wide, size_t list) {
	if (encoder->out.bytes.size == list) {
		put(encoder, 4, 1);
	}
	if (encoder->out.bytes.data[list] == 4) {
		if (!wide) {
			put(encoder, bits, 4);
			return;
		}
		store(encoder, list, 8, 1);
		widen(encoder, list + 1);
	}
	put(encoder, bits, 8);
}

static void put_list(struct encoder *encoder, const struct sproto_field *field, struct sproto_path *path) {
	lua_State *L = encoder->L;
	size_t list = encoder->out.bytes.size;
	int lua_kind;
	for (path->index = 1; (lua_kind = lua_geti(L, -1, path->index)) != LUA_TNIL; path->index++) {
		switch (field->kind) {
		case SPROTO_INTEGER:
		case SPROTO_FIXED: {
			int64_t number = to_integer(encoder, field, path);
			put_listed_number(encoder, (uint64_t)number, !fits_32_bits(number), list);
			break;
		}
		case SPROTO_DOUBLE:
			put_listed_number(encoder, to_double_bits(encoder, path), true, list);
			break;
		case SPROTO_BOOLEAN:
			put(encoder, to_boolean(encoder, lua_kind, path), 1);
			break;
		case SPROTO_STRING:
		case SPROTO_BINARY:
			put_string_block(encoder, lua_kind, path);
			break;
		case SPROTO_STRUCT: {
			size_t block = begin_block(encoder);
			put_struct(encoder, field->type, lua_kind, path);
			end_block(encoder, block);
			break;
		}
		}
		lua_pop(L, 1);
	}
	lua_pop(L, 1);
}

// As lua_next, with the iterator and state that __pairs returned below the key.
static bool next_by_iterator(lua_State *L) {
	lua_pushvalue(L, -3);
	lua_pushvalue(L, -3);
	lua_rotate(L, -3, -1);
	lua_call(L, 2, 2);
	return !lua_isnil(L, -2);
}

static void put_map(struct encoder *encoder, const struct sproto_field *field, struct sproto_path *path) {
	lua_State *L = encoder->L;
	int map = lua_gettop(L);
	bool has_iterator = luaL_getmetafield(L, map, "__pairs") != LUA_TNIL;
	if (has_iterator) {
		lua_pushvalue(L, map);
		lua_call(L, 1, 3);
	} else {
		lua_pushnil(L);
	}
	path->key_slot = lua_gettop(L);
	while (has_iterator ? next_by_iterator(L) : lua_next(L, map)) {
		size_t block = begin_block(encoder);
		if (field->shape == SPROTO_PAIRS) {
			put_record(encoder, field->type, FROM_TOP_PAIR, path);
		} else {
			put_struct(encoder, field->type, lua_type(L, -1), path);
		}
		end_block(encoder, block);
		lua_pop(L, 1);
	}
	lua_settop(L, map);
}

static void put_container_block(struct encoder *encoder, const struct sproto_field *field, int lua_kind,
                                struct sproto_path *path) {
	size_t block = begin_block(encoder);
	if (field->shape == SPROTO_SINGLE) {
		put_struct(encoder, field->type, lua_kind, path);
	} else if (field->shape == SPROTO_LIST) {
		check_table(encoder, lua_kind, "__index", path);
		put_list(encoder, field, path);
	} else {
		check_table(encoder, lua_kind, "__pairs", path);
		put_map(encoder, field, path);
	}
	end_block(encoder, block);
}

// Adds the block of the value on top of the stack, if it needs one. Returns its entry.
static inline unsigned put_field(struct encoder *encoder, const struct sproto_field *field, int lua_kind,
                                 struct sproto_path *path) {
	if (field->shape != SPROTO_SINGLE || field->kind == SPROTO_STRUCT) {
		put_container_block(encoder, field, lua_kind, path);
	} else if (field->kind == SPROTO_INTEGER || field->kind == SPROTO_FIXED) {
		int64_t number = to_integer(encoder, field, path);
		if (number >= 0 && number <= SMALL_MAX) {
			return entry_for_small((unsigned)number);
		}
		if (fits_32_bits(number)) {
			put_number_block(encoder, (uint64_t)number, 4);
		} else {
			put_number_block(encoder, (uint64_t)number, 8);
		}
	} else if (field->kind == SPROTO_BOOLEAN) {
		return entry_for_small(to_boolean(encoder, lua_kind, path));
	} else if (field->kind == SPROTO_DOUBLE) {
		put_number_block(encoder, to_double_bits(encoder, path), 8);
	} else {
		put_string_block(encoder, lua_kind, path);
	}
	return ENTRY_IN_BLOCK;
}

static inline void descend(struct encoder *encoder, const struct sproto_path *path) {
	if (++encoder->depth > encoder->depth_with_stack) {
		if (encoder->depth > SPROTO_DEPTH_MAX) {
			FAIL(encoder, path, "nested more than %d deep", SPROTO_DEPTH_MAX);
		}
		// Counts from the root, as a later value at this depth may stand higher on the stack than this one.
		int top = encoder->out.slot + encoder->depth * SPROTO_LEVEL_SLOTS;
		luaL_checkstack(encoder->L, top - lua_gettop(encoder->L), NULL);
		encoder->depth_with_stack = encoder->depth;
	}
}

// Pushes the value of a field of a pair or a header, and returns its Lua type.
static __attribute__((noinline)) int push_from_stack(struct encoder *encoder, const struct sproto_type *type, size_t i,
                                                     enum source source) {
	lua_State *L = encoder->L;
	const struct sproto_field *field = &type->fields[i];
	if (source == FROM_TOP_PAIR) {
		lua_pushvalue(L, (int)i - 2);
	} else if (field->role != SPROTO_NO_ROLE) {
		lua_pushvalue(L, encoder->header + (int)field->role);
	} else {
		lua_pushnil(L);
	}
	return lua_type(L, -1);
}

static void put_record(struct encoder *encoder, const struct sproto_type *type, enum source source,
                       const struct sproto_path *parent) {
	lua_State *L = encoder->L;
	descend(encoder, parent);
	size_t record = extend(encoder, (1 + type->entries_max) * ENTRY_BYTES);
	size_t blocks = encoder->out.bytes.size;
	size_t entry = record + ENTRY_BYTES;
	uint32_t next_tag = 0;
	for (size_t i = 0; i < type->field_count; i++) {
		const struct sproto_field *field = &type->fields[i];
		int lua_kind =
			source == FROM_TOP_TABLE ? lua_getfield(L, -1, field->name) : push_from_stack(encoder, type, i, source);
		if (lua_kind != LUA_TNIL) {
			if (field->tag > next_tag) {
				store(encoder, entry, entry_for_skip(field->tag - next_tag), ENTRY_BYTES);
				entry += ENTRY_BYTES;
			}
			struct sproto_path path = {.parent = parent, .name = field->name};
			store(encoder, entry, put_field(encoder, field, lua_kind, &path), ENTRY_BYTES);
			entry += ENTRY_BYTES;
			next_tag = field->tag + 1;
		}
		lua_pop(L, 1);
	}
	store(encoder, record, (entry - record) / ENTRY_BYTES - 1, ENTRY_BYTES);
	if (entry < blocks) {
		struct buffer *bytes = &encoder->out.bytes;
		memmove(bytes->data + entry, bytes->data + blocks, bytes->size - blocks);
		bytes->size -= blocks - entry;
	}
	encoder->depth--;
}

// Leaves the value on top of the stack.
static inline void put_message(struct encoder *encoder, const struct sproto_type *type, int index) {
	lua_pushvalue(encoder->L, index);
	put_struct(encoder, type, lua_type(encoder->L, -1), &(struct sproto_path){.name = type->name});
}

void sproto_encode(lua_State *L, struct sproto_scratch *out, const struct sproto_type *type, int index) {
	struct encoder encoder = {.L = L, .out = *out};
	put_message(&encoder, type, index);
	lua_pop(L, 1);
	*out = encoder.out;
}

void sproto_encode_header(lua_State *L, struct sproto_scratch *out, const struct sproto_type *type, int first) {
	struct encoder encoder = {.L = L, .out = *out, .header = first};
	put_record(&encoder, type, FROM_HEADER, &(struct sproto_path){.name = type->name});
	*out = encoder.out;
}

// Encodes the arguments (type, value) into a new scratch.
static inline struct reader encode_arguments(lua_State *L, char storage[static SPROTO_SCRATCH_BYTES]) {
	enum { TYPE = 1, VALUE, SCRATCH_SLOT };
	const struct sproto_type *type = sproto_check_type(L, TYPE);
	lua_settop(L, SCRATCH_SLOT);
	struct encoder encoder = {.L = L, .out = {buffer_over(storage, SPROTO_SCRATCH_BYTES), SCRATCH_SLOT, NULL}};
	if (type != NULL) {
		put_message(&encoder, type, VALUE);
	}
	return reader_over(encoder.out.bytes.data, encoder.out.bytes.size);
}

int sproto_lua_encode(lua_State *L) {
	char storage[SPROTO_SCRATCH_BYTES];
	struct reader plain = encode_arguments(L, storage);
	lua_pushlstring(L, (const char *)plain.next, reader_left(&plain));
	return 1;
}

int sproto_lua_encode_packed(lua_State *L) {
	char storage[SPROTO_SCRATCH_BYTES];
	sproto_push_packed(L, encode_arguments(L, storage));
	return 1;
}
