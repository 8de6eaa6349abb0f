// The methods of a binary heap of Lua values, for lualib/agent_manager/internal/heap.lua.
//
// Each item has a slot, a small number that stays the same while the item is in the heap. The heap orders slots, in C
// arrays, so moving an item touches no Lua table. `entries[1..count]` are the heap. The entries after them hold the
// free slots. A chained hash table finds an item's slot by the item's identity: its address, or its value if it is an
// integer.
#include <lauxlib.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

// The array part of a heap's table. Its field `count` is a copy for Lua to read.
enum { ORDER = 1, ITEM_OF_SLOT };

// A method's arguments.
enum { SELF = 1, ITEM, KEY };

enum { FIRST_CAPACITY = 4 };

// The arrays by place, by slot and by bucket are interleaved, as they have the same length.
struct entry {
	// Of the item at this place.
	lua_Number key;
	uint32_t slot;
	// Of the item that has this slot.
	uint32_t place_of_slot;
	uint64_t identity;
	uint32_t next_in_bucket; // a slot, or 0
	// Of this bucket.
	uint32_t first_in_bucket;
};

struct order {
	uint32_t count, capacity; // the capacity is a power of two
	struct entry entries[];   // from 1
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

// The hash table

static uint32_t *bucket_of(struct order *order, uint64_t identity) {
	const uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
	return &order->entries[1 + (identity * golden_ratio >> 32 & (order->capacity - 1))].first_in_bucket;
}

// The link that holds the item's slot, or else the 0 at the end of its bucket.
static uint32_t *link_to(struct order *order, uint64_t identity) {
	uint32_t *link = bucket_of(order, identity);
	while (*link != 0 && order->entries[*link].identity != identity) {
		link = &order->entries[*link].next_in_bucket;
	}
	return link;
}

static void link_slot(struct order *order, uint32_t slot, uint64_t identity) {
	uint32_t *bucket = bucket_of(order, identity);
	order->entries[slot].identity = identity;
	order->entries[slot].next_in_bucket = *bucket;
	*bucket = slot;
}

// Gives the heap at SELF a larger order, with the entries of the old one, which is full.
static struct order *grow(lua_State *L, const struct order *old) {
	if (old->capacity > UINT32_MAX / 4) {
		luaL_error(L, "a heap has too many items");
	}
	uint32_t capacity = old->capacity > 0 ? old->capacity * 2 : FIRST_CAPACITY;
	struct order *order = lua_newuserdatauv(L, sizeof *order + ((size_t)capacity + 1) * sizeof(struct entry), 0);
	*order = (struct order){old->count, capacity};
	for (uint32_t i = 1; i <= capacity; i++) {
		order->entries[i] = i <= old->capacity ? old->entries[i] : (struct entry){.slot = i};
		order->entries[i].first_in_bucket = 0;
	}
	for (uint32_t slot = 1; slot <= old->capacity; slot++) {
		link_slot(order, slot, order->entries[slot].identity);
	}
	lua_rawseti(L, SELF, ORDER);
	return order;
}

// The methods

static struct order *push_order(lua_State *L) {
	luaL_checktype(L, SELF, LUA_TTABLE);
	luaL_argexpected(L, lua_rawgeti(L, SELF, ORDER) == LUA_TUSERDATA, SELF, "heap");
	return lua_touserdata(L, -1);
}

// Equal strings may have different addresses, so a string has no identity.
static uint64_t check_identity(lua_State *L) {
	const int type = lua_type(L, ITEM);
	if (type == LUA_TTABLE || type == LUA_TFUNCTION) {
		return (uintptr_t)lua_topointer(L, ITEM);
	}
	luaL_argexpected(L, lua_isinteger(L, ITEM), ITEM, "table, function or integer");
	return (uint64_t)lua_tointeger(L, ITEM);
}

static void set_count(lua_State *L, struct order *order, uint32_t count) {
	order->count = count;
	lua_pushvalue(L, lua_upvalueindex(1));
	lua_pushinteger(L, count);
	lua_rawset(L, SELF);
}

static int push_least_key(lua_State *L, const struct order *order) {
	lua_pushnumber(L, order->count > 0 ? order->entries[1].key : HUGE_VAL);
	return 1;
}

// set(heap, item, key) -> the least key
static int heap_set(lua_State *L) {
	const lua_Number key = luaL_checknumber(L, KEY);
	const uint64_t identity = check_identity(L);
	struct order *order = push_order(L);
	uint32_t slot = *link_to(order, identity);
	if (slot != 0) {
		settle(order, order->entries[slot].place_of_slot, slot, key);
		return push_least_key(L, order);
	}
	if (order->count == order->capacity) {
		order = grow(L, order);
	}
	slot = order->entries[order->count + 1].slot;
	lua_rawgeti(L, SELF, ITEM_OF_SLOT);
	lua_pushvalue(L, ITEM);
	lua_rawseti(L, -2, slot);
	link_slot(order, slot, identity);
	set_count(L, order, order->count + 1);
	settle(order, order->count, slot, key);
	return push_least_key(L, order);
}

// remove(heap, item) -> whether it was there, the least key
static int heap_remove(lua_State *L) {
	const uint64_t identity = check_identity(L);
	struct order *order = push_order(L);
	uint32_t *link = link_to(order, identity);
	const uint32_t slot = *link;
	if (slot != 0) {
		*link = order->entries[slot].next_in_bucket;
		lua_rawgeti(L, SELF, ITEM_OF_SLOT);
		lua_pushboolean(L, false); // not nil, so that the items stay in the table's array part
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
	return 1 + push_least_key(L, order);
}

// key(heap, item) -> its key or nil
static int heap_key(lua_State *L) {
	const uint64_t identity = check_identity(L);
	struct order *order = push_order(L);
	const uint32_t slot = *link_to(order, identity);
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
