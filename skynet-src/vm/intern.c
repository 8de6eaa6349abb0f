// The process's set of immortal strings, and the hash seed that all states have in common.
//
// With many services, a state's own string table is seldom in the processor's cache, and this set always is. So a state
// searches here first. Immortal strings are numbered in the order of their creation. A state's field `twinless` is how
// many of them existed when its own string table was last empty. Since then the state has always found those strings
// here, so it owns no copy of them. For those strings, the state need not search its own table.
#include "vm/intern.h"

#include "skynet_vm.h"
#include "vm/immortal.h"
#include "vm/string_set.h"

#include <lauxlib.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

enum { NAME_CACHE_BITS = 8 };

// Comes just before each immortal string.
struct prefix {
	_Alignas(TString) unsigned number;
};

// Written under immortal_lock. The release store pairs with the acquire load in `intern_find`.
static struct string_set *_Atomic immortals;

// How many strings the set has. Stored after `immortals`; the release pairs with the acquire in `intern_find_for`.
static atomic_uint published;

// Under immortal_lock.
static TString *newest;

// Written once, by `start`, which every new state waits for.
static unsigned seed;
static _Thread_local bool is_starting;

// The immortal strings that this thread has lately made from C strings, by the address of the C string.
static _Thread_local TString *names[1 << NAME_CACHE_BITS];

TString *intern_find(const char *text, size_t length, unsigned hash) {
	return string_set_find(atomic_load_explicit(&immortals, memory_order_acquire), text, length, hash);
}

TString *intern_find_for(global_State *g, const char *text, size_t length, unsigned hash) {
	if (g->strt.nuse == 0) {
		g->twinless = atomic_load_explicit(&published, memory_order_acquire);
	}
	return intern_find(text, length, hash);
}

bool intern_is_only_copy(const global_State *g, const TString *immortal) {
	return ((const struct prefix *)immortal - 1)->number < g->twinless;
}

static TString **name_slot(const char *name) {
	return &names[(point2uint(name) * 0x9e3779b9U) >> (32 - NAME_CACHE_BITS)];
}

TString *intern_recall_name(const global_State *g, const char *name) {
	TString *string = *name_slot(name);
	return string != NULL && intern_is_only_copy(g, string) && strcmp(name, getshrstr(string)) == 0 ? string : NULL;
}

TString *intern_remember_name(const char *name, TString *string) {
	if (luai_isshared(string)) {
		*name_slot(name) = string;
	}
	return string;
}

static TString *publish(const char *text, size_t length, lu_byte reserved_word) {
	ASSERT(immortal_is_locked());
	unsigned hash = luaS_hash(text, length, seed);
	TString *string = intern_find(text, length, hash);
	if (string != NULL) {
		return string;
	}
	struct string_set *set = string_set_with_room(immortals, immortal_alloc);
	struct prefix *prefix = set != NULL ? immortal_alloc(sizeof *prefix + sizelstring(length)) : NULL;
	if (prefix == NULL) {
		return NULL;
	}
	prefix->number = (unsigned)set->count;
	string = shared_string_init(prefix + 1, text, length, hash);
	if (string->tt == LUA_VSHRSTR) {
		string->extra = reserved_word;
		string->u.hnext = newest;
		newest = string;
	}
	string_set_add(set, string);
	atomic_store_explicit(&immortals, set, memory_order_release);
	atomic_store_explicit(&published, (unsigned)set->count, memory_order_release);
	return string;
}

TString *intern_immortal(const char *text, size_t length) {
	immortal_lock();
	TString *string = publish(text, length, 0);
	immortal_unlock();
	return string;
}

const TString *intern_newest(size_t *count) {
	immortal_lock();
	const TString *string = newest;
	*count = immortals->count;
	immortal_unlock();
	return string;
}

void skynet_vm_push_constant(lua_State *L, const char *text) {
	// A short one goes through interning, since the state may own its twin.
	TString *string = text != NULL && strlen(text) > LUAI_MAXSHORTLEN ? intern_immortal(text, strlen(text)) : NULL;
	if (string != NULL) {
		push_object(L, string);
	} else {
		lua_pushstring(L, text);
	}
}

bool intern_share_all(lua_State *L, int limit) {
	const stringtable *strings = &G(L)->strt;
	if (strings->nuse > limit) {
		return true;
	}
	bool done = true;
	immortal_lock();
	for (int bucket = 0; bucket < strings->size; bucket++) {
		for (const TString *own = strings->hash[bucket]; done && own != NULL; own = own->u.hnext) {
			done = publish(getshrstr(own), own->shrlen, own->extra) != NULL;
		}
	}
	immortal_unlock();
	return done;
}

bool intern_share_opened(lua_CFunction open) {
	lua_State *L = luaL_newstate();
	if (L == NULL) {
		return false;
	}
	lua_gc(L, LUA_GCSTOP);
	lua_pushcfunction(L, open);
	bool done = lua_pcall(L, 0, 0, 0) == LUA_OK && intern_share_all(L, INT_MAX);
	lua_close(L);
	return done;
}

static int open_nothing(lua_State *L) {
	(void)L;
	return 0;
}

// The lexer and the metamethods rely on the strings of an empty state having no twins, so those are shared first.
static void start(void) {
	if (getentropy(&seed, sizeof seed) != 0) {
		seed = (unsigned)(uintptr_t)&seed;
	}
	is_starting = true;
	if (!intern_share_opened(open_nothing)) {
		(void)fputs("skynet: not enough memory to start Lua\n", stderr);
		_Exit(EXIT_FAILURE);
	}
	is_starting = false;
}

unsigned intern_seed(void) {
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	if (!is_starting) {
		pthread_once(&once, start);
	}
	return seed;
}
