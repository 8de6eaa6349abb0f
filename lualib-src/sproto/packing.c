// Packs and unpacks a word at a time, with no branch on single bytes.
#include "packing.h"
#include "os/endian.h"

enum {
	WORD = 8,
	RUN_MASK = 0xff,
	RUN_WORDS_MAX = 256,
	RUN_KEEPS = 6, // a word with this many nonzero bytes stays in an open run
};

#define ALL_FLAGS UINT64_C(0x0101010101010101)

// A run costs 2 bytes more than its words, and a word that ends one early saves at least that. The rest is for the
// padding, and for pack_word() to write past its result.
size_t sproto_pack_room(size_t size) {
	return size + 2 * (size / WORD / RUN_WORDS_MAX + 1) + (size_t)2 * WORD;
}

size_t sproto_unpack_room(size_t size) {
	return size * WORD;
}

// 1 in each byte of the word that is not zero.
static inline uint64_t nonzero_flags(uint64_t word) {
	const uint64_t low_bits = 0x7f7f7f7f7f7f7f7f;
	return ((((word & low_bits) + low_bits) | word) & ~low_bits) >> 7;
}

// Each byte of the result counts the flags up to and including its own.
static inline uint64_t running_counts(uint64_t flags) {
	return flags * ALL_FLAGS;
}

// The multiplication gathers the flags side by side in the top byte.
static inline uint8_t mask_of_flags(uint64_t flags) {
	return (uint8_t)(flags * 0x0102040810204080 >> 56);
}

// Works on pairs of bytes. Where the first of a pair is zero the second takes its place. Each pair is then written
// whole, after the nonzero bytes that come before it.
static inline uint8_t *pack_word(uint8_t *out, uint64_t word, uint64_t flags) {
	const uint64_t firsts = 0x0001000100010001;
	const uint64_t pairs = word | (word >> 8 & (~flags & firsts) * 0xff), counts = running_counts(flags);
	*out++ = mask_of_flags(flags);
#pragma GCC unroll 4
	for (int shift = 0; shift < 64; shift += 16) {
		uint16_t pair = htole16((uint16_t)(pairs >> shift));
		memcpy(out + (uint8_t)(counts << 8 >> shift), &pair, sizeof pair);
	}
	return out + (counts >> 56);
}

// `*run_count` points to the count of the open run, or is NULL.
static inline uint8_t *add_word(uint8_t *out, uint64_t word, uint8_t **run_count) {
	const uint64_t flags = nonzero_flags(word);
	if (*run_count != NULL && running_counts(flags) >> 56 >= RUN_KEEPS && **run_count < RUN_WORDS_MAX - 1) {
		++**run_count;
	} else if (flags == ALL_FLAGS) {
		*out++ = RUN_MASK;
		*run_count = out++;
		**run_count = 0;
	} else {
		*run_count = NULL;
		return pack_word(out, word, flags);
	}
	word = htole64(word);
	return (uint8_t *)memcpy(out, &word, WORD) + WORD;
}

size_t sproto_pack(struct reader plain, uint8_t *out) {
	const uint8_t *start = out;
	uint8_t *run_count = NULL;
	uint64_t word = 0;
	while (reader_little(&plain, WORD, &word)) {
		out = add_word(out, word, &run_count);
	}
	if (reader_left(&plain) > 0) {
		word = 0;
		for (int shift = 0; reader_left(&plain) > 0; shift += 8) {
			word |= (uint64_t)*reader_take(&plain, 1) << shift;
		}
		out = add_word(out, word, &run_count);
	}
	return (size_t)(out - start);
}

// Writes one word, reading up to a word of `bytes`. Returns how many of them the mask called for.
static inline size_t unpack_word(uint8_t *out, unsigned mask, const uint8_t *bytes) {
	size_t used = 0;
#pragma GCC unroll 8
	for (int i = 0; i < WORD; i++) {
		unsigned present = mask >> i & 1;
		out[i] = (uint8_t)(bytes[used] & -present);
		used += present;
	}
	return used;
}

bool sproto_unpack(struct reader packed, uint8_t *out, size_t *size) {
	const uint8_t *start = out;
	uint8_t tail[2 * WORD] = {0};
	bool in_tail = false;
	uint64_t mask;
	while (reader_little(&packed, 1, &mask)) {
		if (mask == RUN_MASK) {
			uint64_t count;
			if (!reader_little(&packed, 1, &count) || reader_left(&packed) < (count + 1) * WORD) {
				return false;
			}
			size_t length = (count + 1) * WORD;
			out = (uint8_t *)memcpy(out, reader_take(&packed, length), length) + length;
			continue;
		}
		// The last few bytes move to where unpack_word() may read past them.
		if (reader_left(&packed) < WORD && !in_tail) {
			packed = reader_over(memcpy(tail, packed.next, reader_left(&packed)), reader_left(&packed));
			in_tail = true;
		}
		if (reader_take(&packed, unpack_word(out, (unsigned)mask, packed.next)) == NULL) {
			return false;
		}
		out += WORD;
	}
	*size = (size_t)(out - start);
	return true;
}
