// Makes twins compare equal and find the same table keys. Twins are two short strings with the same text.
//
// Lua compares short strings by address. Shared tables break that rule in two ways. Their mortal strings are not
// interned at all. And a state may have made its own string before the same text became immortal.
//
// For speed, short strings of binary data are not interned either, and are called *loose*. A small network packet is
// used only once. Adding it to the string table would cost several cache misses, and so would removing it.
//
// The invariant: of two twins that one state can reach, at least one has TWIN_MARK, and so has each table with a marked
// key. A mortal or loose string is marked from the start, and an interned one by `twins_mark`. Texts are compared only
// when the addresses have failed to match and a mark is there, so other strings and tables pay for no more than that
// test.
#include "vm/twins.h"

#include "vm/holds.h"
#include "vm/intern.h"

#include <stdint.h>
#include <string.h>

static inline uint64_t word_before(const char *end) {
	uint64_t word;
	memcpy(&word, end - sizeof word, sizeof word);
	return word;
}

// Compares whole words from the end, which is much quicker than a call of memcmp. The word with the first bytes of a
// text begins in the string's header, and that part is shifted out.
static inline bool have_same_text(const TString *a, const TString *b) {
	if (a->hash != b->hash || a->shrlen != b->shrlen) {
		return false;
	}
	const char *left = (const char *)a + offsetof(TString, contents);
	const char *right = (const char *)b + offsetof(TString, contents);
	size_t rest = a->shrlen + 1U; // with the final zero, so that it is never empty
	for (; rest > sizeof(uint64_t); rest -= sizeof(uint64_t)) {
		if (word_before(left + rest) != word_before(right + rest)) {
			return false;
		}
	}
	uint64_t difference = word_before(left + rest) ^ word_before(right + rest);
	unsigned header_bits = (unsigned)(sizeof(uint64_t) - rest) * CHAR_BIT;
	return (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? difference >> header_bits : difference << header_bits) == 0;
}

bool twins_match(const TString *a, const TString *b) {
	return have_same_text(a, b);
}

__attribute__((noinline)) const TValue *twins_find(const Table *table, const TString *key, const TValue *absent) {
	for (const Node *node = gnode(table, lmod(key->hash, sizenode(table)));; node += gnext(node)) {
		if (keyisshrstr(node) && have_same_text(keystrval(node), key)) {
			return gval(node);
		}
		if (gnext(node) == 0) {
			return absent;
		}
	}
}

const TValue *twins_find_position(const Table *table, const TString *key, const TValue *absent) {
	const TValue *found = twins_find(table, key, absent);
	for (const Node *node = gnode(table, lmod(key->hash, sizenode(table))); found == absent; node += gnext(node)) {
		if (keyisdead(node) && gval(node)->value_.i == key->hash) {
			return gval(node);
		}
		if (gnext(node) == 0) {
			break;
		}
	}
	return found;
}

// A string is binary if one of its first 8 bytes is less than a tab. No name in Lua code has such a byte, so the parser
// can still compare names by address. Strings of fewer than 8 bytes stay interned, because they repeat too often.
bool twins_is_binary(const char *text, size_t length) {
	if (length < sizeof(uint64_t)) {
		return false;
	}
	const uint64_t ones = UINT64_MAX / UINT8_MAX, word = word_before(text + sizeof word);
	// Tests all 8 bytes at once. The subtraction sets a byte's top bit if that byte is less than a tab.
	return ((word - ones * '\t') & ~word & ones << (CHAR_BIT - 1)) != 0;
}

TString *twins_new_loose(lua_State *L, const char *text, size_t length) {
	GCObject *object = luaC_newobj(L, LUA_VSHRSTR, sizelstring(length));
	TString *string = gco2ts(object);
	string->marked |= TWIN_MARK;
	string->extra = 0;
	string->shrlen = (lu_byte)length;
	string->hash = luaS_hash(text, length, G(L)->seed);
	string->u.hnext = string; // see luai_isloose
	char *contents = (char *)object + offsetof(TString, contents);
	memcpy(contents, text, length);
	contents[length] = '\0';
	return string;
}

TString *twins_find_own(lua_State *L, const TString *string) {
	ASSERT(luai_isshared(string) && string->tt == LUA_VSHRSTR);
	const stringtable *strings = &G(L)->strt;
	for (TString *own = strings->hash[lmod(string->hash, strings->size)]; own != NULL; own = own->u.hnext) {
		if (have_same_text(own, string)) {
			if (isdead(G(L), own)) { // unreachable but not yet swept: bring it back
				changewhite(own);
			}
			return own;
		}
	}
	return NULL;
}

// Returns whether the mark is new.
static bool mark(TString *own) {
	bool is_new = !(own->marked & TWIN_MARK);
	own->marked |= TWIN_MARK;
	return is_new;
}

static bool mark_from_own_strings(lua_State *L) {
	const stringtable *strings = &G(L)->strt;
	bool any_new = false;
	for (int bucket = 0; bucket < strings->size; bucket++) {
		for (TString *own = strings->hash[bucket]; own != NULL; own = own->u.hnext) {
			any_new |= intern_find(getshrstr(own), own->shrlen, own->hash) != NULL && mark(own);
		}
	}
	return any_new;
}

static bool mark_from_immortals(lua_State *L, const TString *newest, const TString *known) {
	bool any_new = false;
	for (const TString *immortal = newest; immortal != known; immortal = immortal->u.hnext) {
		TString *own = twins_find_own(L, immortal);
		any_new |= own != NULL && mark(own);
	}
	return any_new;
}

static void mark_table(GCObject *object, void *unused) {
	(void)unused;
	if (object->tt != LUA_VTABLE) {
		return;
	}
	Table *table = gco2t(object);
	for (const Node *node = table->node, *end = node + allocsizenode(table); node < end; node++) {
		if (keyisshrstr(node)) {
			table->marked |= keystrval(node)->marked & TWIN_MARK;
		}
	}
}

void twins_mark(lua_State *L) {
	struct holds *holds = G(L)->holds;
	ASSERT(holds != NULL);
	size_t count;
	const TString *newest = intern_newest(&count);
	// Only immortal strings that are new since the last time can have unmarked twins. The shorter search finds them.
	bool any_new = count - holds->immortals_known < (size_t)G(L)->strt.nuse
	                   ? mark_from_immortals(L, newest, holds->newest_known)
	                   : mark_from_own_strings(L);
	holds->immortals_known = count;
	holds->newest_known = newest;
	if (any_new) {
		heap_each_object(L, mark_table, NULL);
	}
}
