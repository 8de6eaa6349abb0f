// Each level has 64 slots, and each slot of a level covers the time of the whole level below. Every entry of a level is
// due before any entry of the levels above. When time reaches a slot, its entries move down to finer levels, or expire.
#include "time/wheel.h"

#include "base/assert.h"

void wheel_init(struct wheel *wheel) {
	wheel->now = 0;
	list_init(&wheel->expired);
	for (int level = 0; level < WHEEL_LEVELS; level++) {
		wheel->occupied[level] = 0;
		for (int slot = 0; slot < WHEEL_SLOTS; slot++) {
			list_init(&wheel->slots[level][slot]);
		}
	}
}

void wheel_add(struct wheel *wheel, struct wheel_entry *entry) {
	if (entry->due <= wheel->now) {
		list_append(&wheel->expired, &entry->node);
		return;
	}
	int level = (63 - __builtin_clzll(entry->due ^ wheel->now)) / WHEEL_BITS;
	uint64_t slot = (entry->due >> (level * WHEEL_BITS)) % WHEEL_SLOTS;
	wheel->occupied[level] |= UINT64_C(1) << slot;
	list_append(&wheel->slots[level][slot], &entry->node);
}

static int lowest_level(const struct wheel *wheel) {
	int level = 0;
	while (level < WHEEL_LEVELS && wheel->occupied[level] == 0) {
		level++;
	}
	return level;
}

static uint64_t first_slot_time(const struct wheel *wheel, int level) {
	int shift = level * WHEEL_BITS;
	uint64_t higher_digits = (wheel->now >> shift) / WHEEL_SLOTS * WHEEL_SLOTS;
	return (higher_digits + (uint64_t)__builtin_ctzll(wheel->occupied[level])) << shift;
}

uint64_t wheel_next(const struct wheel *wheel) {
	if (!list_empty(&wheel->expired)) {
		return wheel->now;
	}
	int level = lowest_level(wheel);
	return level == WHEEL_LEVELS ? WHEEL_NEVER : first_slot_time(wheel, level);
}

// Moves time to the first occupied slot, whose entries then expire or move down. An entry that is alone there and is
// due by `now` need not pass through the finer levels.
static void open_first_slot(struct wheel *wheel, uint64_t now) {
	int level = lowest_level(wheel);
	ASSERT(level < WHEEL_LEVELS && first_slot_time(wheel, level) > wheel->now);
	struct list_node *slot = &wheel->slots[level][__builtin_ctzll(wheel->occupied[level])];
	const struct wheel_entry *only =
		slot->next != slot && slot->next == slot->previous ? CONTAINER_OF(slot->next, struct wheel_entry, node) : NULL;
	wheel->now = only != NULL && only->due <= now ? only->due : first_slot_time(wheel, level);
	wheel->occupied[level] &= wheel->occupied[level] - 1;
	if (level == 0) {
		list_splice(&wheel->expired, slot);
	}
	while (!list_empty(slot)) {
		wheel_add(wheel, CONTAINER_OF(list_shift(slot), struct wheel_entry, node));
	}
}

struct wheel_entry *wheel_expire(struct wheel *wheel, uint64_t now) {
	while (list_empty(&wheel->expired)) {
		uint64_t next = wheel_next(wheel);
		if (next > now || next == WHEEL_NEVER) {
			wheel->now = now > wheel->now ? now : wheel->now;
			return NULL;
		}
		open_first_slot(wheel, now);
	}
	struct wheel_entry *entry = CONTAINER_OF(list_shift(&wheel->expired), struct wheel_entry, node);
	ASSERT(entry->due <= wheel->now);
	return entry;
}
