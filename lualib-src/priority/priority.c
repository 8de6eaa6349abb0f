// The methods of a binary heap of Lua values, for lualib/agent_manager/internal/heap.lua.
//
// Each item has a slot, a small number that stays the same while the item is in the heap. The heap orders slots, in C
// arrays, so moving an item touches no Lua table. `entries[1..count]` are the heap. The entries after them hold the
// free slots.
#include <lauxlib.h>
#include <stdint.h>

// The array part of a heap's table. Its field `count` is a copy for Lua to read.
enum { ORDER = 1, SLOT_OF_ITEM, ITEM_OF_SLOT };

// A method's arguments, and what the methods push after them.
enum { SELF = 1, ITEM, KEY, ORDER_AT, SLOTS_AT };

enum { FIRST_CAPACITY = 4 };

// The arrays by place and by slot are interleaved, as they have the same length.
struct entry {
	lua_Number key;         // of the item at this place
	uint32_t slot;          // of the item at this place
	uint32_t place_of_slot; // of the item that has this entry's index as its slot
};

struct order {
	uint32_t count, capacity;
	struct entry entries[]; // from 1
};

static void put(struct order *order, uint32_t place, uint32_t slot, lua_Number key) {
	order->entries[place].key = key;
	order->entries[place].slot = slot;
	order->entries[slot].place_of_slot = place;
}

// Puts a slot in the hole at `place`, or above or below it as its key demands.
static void settle(struct order *order, uint32_t place, uint32_t slot, lua_Number key) {
	const struct entry *entries = order->entries;
	for (; place > 1 && key < entries[place / 2].key; place /= 2) {
		put(order, place, entries[place / 2].slot, entries[place / 2].key);
	}
	for (uint32_t child; (child = place * 2) <= order->count; place = child) {
		child += child < order->count && entries[child + 1].key < entries[child].key;
		if (entries[child].key >= key) {
			break;
		}
		put(order, place, entries[child].slot, entries[child].key);
	}
	put(order, place, slot, key);
}

// Gives the heap at SELF a larger order, with the entries of the old one.
static struct order *grow(lua_State *L, const struct order *old) {
	if (old->capacity > UINT32_MAX / 4) {
		luaL_error(L, "a heap has too many items");
	}
	uint32_t capacity = old->capacity > 0 ? old->capacity * 2 : FIRST_CAPACITY;
	struct order *order = lua_newuserdatauv(L, sizeof *order + ((size_t)capacity + 1) * sizeof(struct entry), 0);
	*order = (struct order){old->count, capacity};
	for (uint32_t i = 1; i <= capacity; i++) {
		order->entries[i] = i <= old->capacity ? old->entries[i] : (struct entry){.slot = i};
	}
	lua_rawseti(L, SELF, ORDER);
	return order;
}

static struct order *push_order(lua_State *L) {
	luaL_checktype(L, SELF, LUA_TTABLE);
	luaL_argexpected(L, lua_rawgeti(L, SELF, ORDER) == LUA_TUSERDATA, SELF, "heap");
	return lua_touserdata(L, -1);
}

// Fills the stack up to SLOTS_AT. The item's slot is 0 if it is not in the heap.
static struct order *find_item(lua_State *L, uint32_t *slot) {
	lua_settop(L, KEY);
	struct order *order = push_order(L);
	lua_rawgeti(L, SELF, SLOT_OF_ITEM);
	lua_pushvalue(L, ITEM);
	*slot = lua_rawget(L, SLOTS_AT) == LUA_TNIL ? 0 : (uint32_t)lua_tointeger(L, -1);
	return order;
}

static void set_count(lua_State *L, struct order *order, uint32_t count) {
	order->count = count;
	lua_pushvalue(L, lua_upvalueindex(1));
	lua_pushinteger(L, count);
	lua_rawset(L, SELF);
}

// set(heap, item, key)
static int heap_set(lua_State *L) {
	lua_Number key = luaL_checknumber(L, KEY);
	uint32_t slot;
	struct order *order = find_item(L, &slot);
	if (slot != 0) {
		settle(order, order->entries[slot].place_of_slot, slot, key);
		return 0;
	}
	if (order->count == order->capacity) {
		order = grow(L, order);
	}
	slot = order->entries[order->count + 1].slot;
	lua_rawgeti(L, SELF, ITEM_OF_SLOT);
	lua_pushvalue(L, ITEM);
	lua_rawseti(L, -2, slot);
	lua_pushvalue(L, ITEM);
	lua_pushinteger(L, slot);
	lua_rawset(L, SLOTS_AT);
	set_count(L, order, order->count + 1);
	settle(order, order->count, slot, key);
	return 0;
}

// remove(heap, item) -> whether it was there
static int heap_remove(lua_State *L) {
	uint32_t slot;
	struct order *order = find_item(L, &slot);
	if (slot != 0) {
		lua_pushvalue(L, ITEM);
		lua_pushnil(L);
		lua_rawset(L, SLOTS_AT);
		lua_rawgeti(L, SELF, ITEM_OF_SLOT);
		lua_pushnil(L);
		lua_rawseti(L, -2, slot);

		uint32_t place = order->entries[slot].place_of_slot;
		struct entry last = order->entries[order->count];
		order->entries[order->count].slot = slot;
		set_count(L, order, order->count - 1);
		if (place <= order->count) {
			settle(order, place, last.slot, last.key);
		}
	}
	lua_pushboolean(L, slot != 0);
	return 1;
}

// key(heap, item) -> its key or nil
static int heap_key(lua_State *L) {
	uint32_t slot;
	const struct order *order = find_item(L, &slot);
	if (slot != 0) {
		lua_pushnumber(L, order->entries[order->entries[slot].place_of_slot].key);
	} else {
		lua_pushnil(L);
	}
	return 1;
}

// first(heap) -> the item with the least key and that key, or two nils
static int heap_first(lua_State *L) {
	const struct order *order = push_order(L);
	if (order->count == 0) {
		lua_pushnil(L);
		lua_pushnil(L);
	} else {
		lua_rawgeti(L, SELF, ITEM_OF_SLOT);
		lua_rawgeti(L, -1, order->entries[1].slot);
		lua_pushnumber(L, order->entries[1].key);
	}
	return 2;
}

// new() -> a heap without a metatable
static int heap_new(lua_State *L) {
	lua_settop(L, 0);
	lua_createtable(L, ITEM_OF_SLOT, 1);
	set_count(L, grow(L, &(struct order){0}), 0);
	lua_newtable(L);
	lua_rawseti(L, SELF, SLOT_OF_ITEM);
	lua_newtable(L);
	lua_rawseti(L, SELF, ITEM_OF_SLOT);
	return 1;
}

LUAMOD_API int luaopen_skynet_internal_priority(lua_State *L) {
	static const luaL_Reg functions[] = {
		{"new", heap_new}, {"set", heap_set},     {"remove", heap_remove},
		{"key", heap_key}, {"first", heap_first}, {NULL, NULL},
	};
	luaL_newlibtable(L, functions);
	lua_pushliteral(L, "count");
	luaL_setfuncs(L, functions, 1);
	return 1;
}
