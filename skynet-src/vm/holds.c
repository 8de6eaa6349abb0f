// Decides when a state releases shared code and data.
//
// The collector ignores shared objects, so a state takes a reference to a whole segment before it sees any object in
// it. Invariant: every shared object that the state can reach is kept alive by a segment or a string that the state
// holds.
//
// A scan walks the heap, takes references to the segments and strings that it finds, and drops the old references. A
// scan runs on each update of shared tables, and on each full collection of a state that holds a retired segment or a
// single string. Other states pay nothing.
#include "vm/holds.h"

#include "vm/chunk.h"

#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

enum { CAPACITY_STEP = 8 };

static bool is_retired(const struct skynet_segment *segment) {
	return atomic_load_explicit(&segment->is_retired, memory_order_relaxed);
}

static bool is_held(const struct holds *holds, const struct skynet_segment *segment) {
	for (unsigned i = 0; holds != NULL && i < holds->count; i++) {
		if (holds->segments[i] == segment) {
			return true;
		}
	}
	return false;
}

static size_t retired_size(const struct holds *holds) {
	size_t size = 0;
	for (unsigned i = 0; i < holds->count; i++) {
		const struct skynet_segment *segment = holds->segments[i];
		if (is_retired(segment)) {
			size += segment->size + (segment->functions != NULL ? segment->functions->size : 0);
		}
	}
	return size;
}

static size_t size_for(size_t capacity) {
	return sizeof(struct holds) + capacity * sizeof(struct skynet_segment *);
}

// Shared memory does not count towards the collector's pace, so a service that does little else but reload would keep
// every version. It collects once the segments retired since its last scan outweigh its heap.
static void collect_if_worthwhile(lua_State *L) {
	global_State *g = G(L);
	unsigned retirements = segment_retirements();
	if (g->holds == NULL || g->holds->retirements_known == retirements || !gcrunning(g)) {
		return;
	}
	g->holds->retirements_known = retirements;
	if (retired_size(g->holds) > g->holds->retired_size + gettotalbytes(g)) {
		luaC_fullgc(L, false);
	}
}

static bool make_room(global_State *g) {
	if (g->holds != NULL && g->holds->count < g->holds->capacity) {
		return true;
	}
	unsigned capacity = g->holds != NULL ? g->holds->capacity + g->holds->capacity / 4 + CAPACITY_STEP : CAPACITY_STEP;
	struct holds *holds = realloc(g->holds, size_for(capacity));
	if (holds == NULL) {
		return false;
	}
	if (g->holds == NULL) {
		*holds = (struct holds){0};
	}
	holds->capacity = capacity;
	g->holds = holds;
	return true;
}

void holds_add(lua_State *L, struct skynet_segment *segment) {
	ASSERT(skynet_segment_references(segment) > 0);
	global_State *g = G(L);
	collect_if_worthwhile(L);
	if (is_held(g->holds, segment)) {
		skynet_segment_release(segment);
	} else if (make_room(g)) {
		g->holds->segments[g->holds->count++] = segment;
	} else {
		skynet_segment_release(segment);
		luaM_error(L);
	}
	g->holds->incoming = segment;
}

static void release_all(struct holds *holds) {
	for (unsigned i = 0; i < holds->count; i++) {
		skynet_segment_release(holds->segments[i]);
	}
	for (size_t i = 0; i < holds->string_count; i++) {
		mortal_string_release(holds->strings[i]);
	}
	free((void *)holds->strings);
	free(holds);
}

void holds_close(lua_State *L) {
	if (G(L)->holds != NULL) {
		release_all(G(L)->holds);
	}
}

// The scan

static void record(struct heap_scan *scan, struct address_map *map, void *address) {
	scan->is_out_of_memory |= !address_map_put(map, address, address);
}

static void note(struct heap_visitor *visitor, GCObject *object) {
	struct heap_scan *scan = (struct heap_scan *)visitor;
	struct skynet_segment *segment = segment_of(object);
	if (segment == scan->latest) {
		return;
	}
	// A string holds its whole segment if that is current and already held. Otherwise only the string is held, so that
	// the segment can be freed.
	if (novariant(object->tt) == LUA_TSTRING && (is_retired(segment) || !is_held(scan->holds, segment))) {
		record(scan, &scan->strings, object);
	} else {
		record(scan, &scan->segments, segment);
		scan->latest = segment;
	}
}

// Takes references to what the scan found. NULL when out of memory.
static struct holds *hold_scanned(const struct heap_scan *scan) {
	struct holds *holds = malloc(size_for(scan->segments.count));
	TString **strings = scan->strings.count > 0 ? (TString **)malloc(scan->strings.count * sizeof(void *)) : NULL;
	if (holds == NULL || (strings == NULL && scan->strings.count > 0)) {
		free(holds);
		free((void *)strings);
		return NULL;
	}
	*holds = *scan->holds;
	holds->count = 0;
	holds->capacity = (unsigned)scan->segments.count;
	holds->strings = strings;
	holds->string_count = 0;
	for (size_t i = 0; i < scan->segments.size; i++) {
		struct skynet_segment *segment = scan->segments.entries[i].key;
		if (segment != NULL) {
			skynet_segment_retain(segment);
			holds->segments[holds->count++] = segment;
		}
	}
	for (size_t i = 0; strings != NULL && i < scan->strings.size; i++) {
		TString *string = scan->strings.entries[i].key;
		if (string != NULL && address_map_get(&scan->segments, segment_of(obj2gco(string))) == NULL) {
			mortal_string_retain(string);
			strings[holds->string_count++] = string;
		}
	}
	ASSERT(holds->count == holds->capacity);
	holds->retired_size = retired_size(holds);
	return holds;
}

static const struct chunk *module_in(const struct skynet_segment *segment) {
	const struct chunk *chunk = segment->is_code ? segment->contents : NULL;
	return chunk != NULL && chunk->module != NULL && !chunk->from_binary ? chunk : NULL;
}

// Makes no string, so it is safe in a collection.
static const TValue *field_named(const TValue *table, const char *name) {
	for (int i = 0; table != NULL && ttistable(table) && i < allocsizenode(hvalue(table)); i++) {
		const Node *node = gnode(hvalue(table), i);
		if (!isempty(gval(node)) && novariant(keytt(node)) == LUA_TSTRING &&
		    strcmp(getstr(keystrval(node)), name) == 0) {
			return gval(node);
		}
	}
	return NULL;
}

// Whether the module is still in `package.loaded`, and the state has loaded no later version.
static bool is_loaded_module(lua_State *L, const struct skynet_segment *segment) {
	const struct holds *holds = G(L)->holds;
	const struct chunk *chunk = module_in(segment);
	for (unsigned i = 0; chunk != NULL && i < holds->count; i++) {
		const struct chunk *other = module_in(holds->segments[i]);
		if (other != NULL && other->number > chunk->number &&
		    strcmp(getstr(other->proto->source), getstr(chunk->proto->source)) == 0) {
			return false;
		}
	}
	return chunk != NULL && field_named(field_named(&G(L)->l_registry, LUA_LOADED_TABLE), chunk->module) != NULL;
}

// A hot fix must learn which code the state has loaded, even if no function is left. Current code is in memory anyway.
// A module's values outlive its code, and a fix compares the text that made them.
static void keep_loaded_code(lua_State *L, struct heap_scan *scan) {
	for (unsigned i = 0; i < scan->holds->count; i++) {
		struct skynet_segment *segment = scan->holds->segments[i];
		if (segment->is_code && address_map_get(&scan->segments, segment) == NULL &&
		    (!is_retired(segment) || is_loaded_module(L, segment))) {
			record(scan, &scan->segments, segment);
		}
	}
}

bool holds_rescan(lua_State *L, struct heap_scan *scan) {
	ASSERT(scan->segments.count == 0 && scan->strings.count == 0);
	if (G(L)->holds == NULL && !make_room(G(L))) {
		return false;
	}
	struct holds *old = G(L)->holds;
	scan->visitor.note = note;
	scan->holds = old;
	if (old->incoming != NULL) {
		record(scan, &scan->segments, old->incoming);
	}
	const bool is_walked = heap_walk(L, &scan->visitor);
	keep_loaded_code(L, scan);
	struct holds *new = is_walked && !scan->is_out_of_memory ? hold_scanned(scan) : NULL;
	address_map_free(&scan->segments);
	address_map_free(&scan->strings);
	if (new != NULL) {
		G(L)->holds = new;
		release_all(old);
	}
	return new != NULL;
}

// Nothing but weak tables refers to the table's version, and no query will give it again.
static bool is_unused(struct heap_visitor *visitor, Table *table) {
	const struct heap_scan *scan = (struct heap_scan *)visitor;
	const struct skynet_segment *segment = segment_of(obj2gco(table));
	return is_retired(segment) && !scan->is_out_of_memory && address_map_get(&scan->segments, segment) == NULL;
}

void holds_after_marking(lua_State *L) {
	const struct holds *holds = G(L)->holds;
	// In generational mode a major collection runs as KGC_INC.
	bool is_minor = G(L)->gckind == KGC_GEN;
	if (!is_minor && holds != NULL && (holds->string_count > 0 || retired_size(holds) > 0)) {
		holds_rescan(L, &(struct heap_scan){.visitor.is_unused = is_unused});
	}
}
