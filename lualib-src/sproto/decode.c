// Decodes a message to Lua values, by recursive descent over the type (wire.h has the layout). The input is not
// trusted: a table is sized by the bytes that are present, never by a count in the input.
#include "binding.h"
#include "wire.h"

#include <limits.h>
#include <math.h>

struct decoder {
	lua_State *L;
	int depth;
};

// Where a record's values go.
enum target {
	INTO_NEW_TABLE,
	INTO_TOP_TABLE,
	INTO_TOP_PAIR,   // the two slots on top of the stack
	INTO_TOP_HEADER, // a slot on top of the stack for each sproto_role
};

#define FAIL(decoder, path, ...) sproto_fail((decoder)->L, "decode error", path, __VA_ARGS__)

static const char CUT_SHORT[] = "the data is cut short";

static size_t read_record(struct decoder *decoder, const struct sproto_type *type, struct reader bytes,
                          enum target target, const struct sproto_path *parent);

static inline int size_hint(size_t count) {
	return count < INT_MAX ? (int)count : 0;
}

static inline void push_integer(lua_State *L, const struct sproto_field *field, int64_t number) {
	if (field->kind == SPROTO_FIXED) {
		lua_pushnumber(L, (double)number / field->scale);
	} else {
		lua_pushinteger(L, number);
	}
}

static inline void check_width(struct decoder *decoder, const struct sproto_field *field, size_t width,
                               const struct sproto_path *path) {
	if (width != 8 && (width != 4 || field->kind == SPROTO_DOUBLE)) {
		FAIL(decoder, path, "a number of %I bytes", (lua_Integer)width);
	}
}

// The caller has checked the width, and that so many bytes are left.
static inline void push_number(lua_State *L, const struct sproto_field *field, struct reader *bytes, size_t width) {
	uint64_t bits = 0;
	if (width == 4) {
		reader_little(bytes, 4, &bits);
		push_integer(L, field, (int32_t)bits);
		return;
	}
	reader_little(bytes, 8, &bits);
	if (field->kind == SPROTO_DOUBLE) {
		double number;
		memcpy(&number, &bits, sizeof number);
		lua_pushnumber(L, number);
	} else {
		push_integer(L, field, (int64_t)bits);
	}
}

static void read_nested(struct decoder *decoder, const struct sproto_type *type, struct reader block,
                        enum target target, const struct sproto_path *path) {
	if (read_record(decoder, type, block, target, path) > 0) {
		FAIL(decoder, path, "stray bytes follow the struct");
	}
}

static inline void push_string_or_struct(struct decoder *decoder, const struct sproto_field *field, struct reader block,
                                         const struct sproto_path *path) {
	if (field->kind == SPROTO_STRUCT) {
		read_nested(decoder, field->type, block, INTO_NEW_TABLE, path);
	} else {
		lua_pushlstring(decoder->L, (const char *)block.next, reader_left(&block));
	}
}

static void push_numbers(struct decoder *decoder, const struct sproto_field *field, struct reader list,
                         const struct sproto_path *path) {
	lua_State *L = decoder->L;
	uint64_t width;
	if (!reader_little(&list, 1, &width) || reader_left(&list) == 0) {
		lua_newtable(L);
		return;
	}
	check_width(decoder, field, width, path);
	size_t count = reader_left(&list) / (width == 4 ? 4 : 8);
	if (count * width != reader_left(&list)) {
		FAIL(decoder, path, CUT_SHORT);
	}
	lua_createtable(L, size_hint(count), 0);
	for (size_t i = 1; i <= count; i++) {
		push_number(L, field, &list, width);
		lua_rawseti(L, -2, (lua_Integer)i);
	}
}

static void push_booleans(lua_State *L, struct reader list) {
	lua_createtable(L, size_hint(reader_left(&list)), 0);
	uint64_t byte;
	for (lua_Integer i = 1; reader_little(&list, 1, &byte); i++) {
		lua_pushboolean(L, byte != 0);
		lua_rawseti(L, -2, i);
	}
}

static void push_key_and_value(struct decoder *decoder, const struct sproto_field *map, struct reader block,
                               const struct sproto_path *path) {
	lua_State *L = decoder->L;
	if (map->shape == SPROTO_PAIRS) {
		lua_pushnil(L);
		lua_pushnil(L);
		read_nested(decoder, map->type, block, INTO_TOP_PAIR, path);
		if (lua_isnil(L, -1)) {
			FAIL(decoder, path, "the value '%s' is missing", map->type->fields[1].name);
		}
	} else {
		read_nested(decoder, map->type, block, INTO_NEW_TABLE, path);
		lua_getfield(L, -1, map->key->name);
		lua_insert(L, -2);
	}
	if (lua_isnil(L, -2) || (map->key->kind == SPROTO_DOUBLE && isnan(lua_tonumber(L, -2)))) {
		FAIL(decoder, path, "the key '%s' is %s", map->key->name, lua_isnil(L, -2) ? "missing" : "NaN");
	}
}

// A list of strings or structs, or a map.
static void push_blocks(struct decoder *decoder, const struct sproto_field *field, struct reader list,
                        struct sproto_path *path) {
	lua_State *L = decoder->L;
	size_t count;
	if (!block_count(list, &count)) {
		FAIL(decoder, path, CUT_SHORT);
	}
	bool is_map = field->shape != SPROTO_LIST;
	lua_createtable(L, is_map ? 0 : size_hint(count), is_map ? size_hint(count) : 0);
	struct reader block;
	for (path->index = 1; block_take(&list, &block); path->index++) {
		if (is_map) {
			push_key_and_value(decoder, field, block, path);
			lua_rawset(L, -3);
		} else {
			push_string_or_struct(decoder, field, block, path);
			lua_rawseti(L, -2, path->index);
		}
	}
}

static inline bool is_numeric(const struct sproto_field *field) {
	return field->kind == SPROTO_INTEGER || field->kind == SPROTO_FIXED || field->kind == SPROTO_DOUBLE;
}

static inline void push_block(struct decoder *decoder, const struct sproto_field *field, struct reader block,
                              struct sproto_path *path) {
	if (field->shape != SPROTO_SINGLE) {
		if (is_numeric(field)) {
			push_numbers(decoder, field, block, path);
		} else if (field->kind == SPROTO_BOOLEAN) {
			push_booleans(decoder->L, block);
		} else {
			push_blocks(decoder, field, block, path);
		}
	} else if (is_numeric(field)) {
		check_width(decoder, field, reader_left(&block), path);
		push_number(decoder->L, field, &block, reader_left(&block));
	} else if (field->kind == SPROTO_BOOLEAN) {
		FAIL(decoder, path, "a block of bytes where a boolean belongs");
	} else {
		push_string_or_struct(decoder, field, block, path);
	}
}

static inline void push_small(struct decoder *decoder, const struct sproto_field *field, unsigned small,
                              const struct sproto_path *path) {
	if (field->shape == SPROTO_SINGLE && (field->kind == SPROTO_INTEGER || field->kind == SPROTO_FIXED)) {
		push_integer(decoder->L, field, small);
	} else if (field->shape == SPROTO_SINGLE && field->kind == SPROTO_BOOLEAN) {
		lua_pushboolean(decoder->L, small != 0);
	} else {
		FAIL(decoder, path, "a small number where a block of bytes belongs");
	}
}

// Returns how many of the bytes follow the record.
static size_t read_record(struct decoder *decoder, const struct sproto_type *type, struct reader bytes,
                          enum target target, const struct sproto_path *parent) {
	lua_State *L = decoder->L;
	if (++decoder->depth > SPROTO_DEPTH_MAX) {
		FAIL(decoder, parent, "nested more than %d deep", SPROTO_DEPTH_MAX);
	}
	luaL_checkstack(L, SPROTO_LEVEL_SLOTS, NULL);
	struct record record;
	if (!record_open(&record, bytes)) {
		FAIL(decoder, parent, CUT_SHORT);
	}
	if (target == INTO_NEW_TABLE) {
		size_t length = record_length(&record);
		lua_createtable(L, 0, size_hint(length < type->field_count ? length : type->field_count));
	}
	const struct sproto_field *field = type->fields, *end = field + type->field_count;
	struct item item;
	enum record_step step;
	while ((step = record_next(&record, &item)) == RECORD_ITEM) {
		while (field < end && field->tag < item.tag) {
			field++;
		}
		if (field == end || field->tag != item.tag) {
			continue; // the sender's schema has a field that ours lacks
		}
		struct sproto_path path = {.parent = parent, .name = field->name};
		if (item.in_block) {
			push_block(decoder, field, item.block, &path);
		} else {
			push_small(decoder, field, item.small, &path);
		}
		if (target == INTO_TOP_PAIR) {
			lua_replace(L, field == type->fields ? -3 : -2);
		} else if (target != INTO_TOP_HEADER) {
			lua_setfield(L, -2, field->name);
		} else if (field->role != SPROTO_NO_ROLE) {
			lua_replace(L, (int)field->role - SPROTO_ROLE_COUNT - 1);
		} else {
			lua_pop(L, 1);
		}
	}
	if (step == RECORD_CUT_SHORT) {
		FAIL(decoder, parent, CUT_SHORT);
	}
	decoder->depth--;
	return reader_left(&record.blocks);
}

// Returns how many bytes it has read.
static size_t read_message(lua_State *L, const struct sproto_type *type, struct reader bytes, enum target target) {
	struct decoder decoder = {.L = L};
	return reader_left(&bytes) - read_record(&decoder, type, bytes, target, &(struct sproto_path){.name = type->name});
}

size_t sproto_decode(lua_State *L, const struct sproto_type *type, struct reader bytes) {
	return read_message(L, type, bytes, INTO_NEW_TABLE);
}

size_t sproto_decode_header(lua_State *L, const struct sproto_type *type, struct reader bytes) {
	lua_settop(L, lua_gettop(L) + SPROTO_ROLE_COUNT);
	return read_message(L, type, bytes, INTO_TOP_HEADER);
}

int sproto_lua_decode(lua_State *L) {
	const struct sproto_type *type = sproto_check_type(L, 1);
	if (type == NULL) {
		return 0;
	}
	struct reader bytes = sproto_check_bytes(L, 2);
	lua_pushinteger(L, (lua_Integer)read_message(L, type, bytes, lua_istable(L, -1) ? INTO_TOP_TABLE : INTO_NEW_TABLE));
	return 2;
}

int sproto_lua_decode_packed(lua_State *L) {
	const struct sproto_type *type = sproto_check_type(L, 1);
	if (type == NULL) {
		return 0;
	}
	char storage[SPROTO_SCRATCH_BYTES];
	lua_pushinteger(L, (lua_Integer)sproto_decode(L, type, sproto_check_packed(L, 2, storage)));
	return 2;
}
