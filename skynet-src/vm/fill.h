// Gives a new table all its keys at once, for deserializers. Only the thread that runs the state may call these.
#ifndef VM_FILL_H
#define VM_FILL_H

#include <lua.h>
#include <stddef.h>
#include <stdint.h>

enum { SKYNET_FILL_KEYS = 32, SKYNET_SHAPE_COUNT = 8 };

// A string that has not been made yet. If `text` is NULL, the key is on the stack instead, just below its value.
struct skynet_key {
	const char *text;
	size_t length;
};

// Remembers some tables, so that later ones with the same string keys are filled faster. The fields are private.
struct skynet_shapes {
	int first_slot;   // of the places on the stack that keep the models alive
	unsigned learned; // how many shapes, ever; a new one takes the place of the oldest
	struct skynet_shape {
		const void *model;
		int key_count;
		uint8_t nodes[SKYNET_FILL_KEYS]; // where each key is in the model
	} shapes[SKYNET_SHAPE_COUNT];
};

// Pushes SKYNET_SHAPE_COUNT values. While `shapes` is in use, those must stay, and no filled table may change.
void skynet_shapes_open(lua_State *L, struct skynet_shapes *shapes);

// As lua_rawseti, for a new table at the absolute `index` whose array was made with room for `position`.
void skynet_fill_item(lua_State *L, int index, lua_Integer position);

// Pops the values of `count` keys, 1 to SKYNET_FILL_KEYS, into the table at the absolute `index`, which is just below
// them. That table must be new, and may have only array items so far. It gets room for `more` further keys. `shapes`
// must be NULL if there are any, and may always be. Needs one free stack slot. Raises as lua_rawset does.
void skynet_fill(lua_State *L, int index, const struct skynet_key keys[], int count, size_t more,
                 struct skynet_shapes *shapes);

#endif
