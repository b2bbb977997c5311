/* A key as the hash table looks for it: two words, and their hash.
 *
 * The words depend only on the key's value, so equal keys match whatever kind of vector, or list of
 * encodings, they came in. The last of their 16 bytes gives the form:
 *
 *     a str of up to 16 bytes          its UTF-8, padded with 0xFF, which UTF-8 never holds
 *     an int or a date                 its number, then the form
 *     a pair of ints                   both, if the second leaves a byte for the form
 *     another encoding, up to 15       the encoding padded with zeros, then the form plus its size
 *     a longer str or encoding         a hash of all its bytes, then the form
 *
 * No UTF-8 ends in a form's byte. So keys that are not long are equal if and only if their words
 * are.
 */
#ifndef FLOWMR_KEY_PROBE_H
#define FLOWMR_KEY_PROBE_H

#include "hash/keys.h"

#define KEY_BYTES 16
#define FORM_SHIFT 56
#define BELOW_FORM ((UINT64_C(1) << FORM_SHIFT) - 1)

typedef enum {
    FORM_ENCODED = 0xC0,
    FORM_INT = 0xD0,
    FORM_INT_PAIR,
    FORM_DATE,
    FORM_NO_KEY,
    FORM_LONG_TEXT = 0xE0,
    FORM_LONG_ENCODED,
} Form;

typedef struct {
    uint64_t first, second;
} Key;

typedef struct {
    uint64_t words[2];
} Seed;

/* A key's home slot is `hash & mask`. A slot holds the rest of the hash, and in the bits of the
 * mask one more than the key's group. A free slot is zero. */
typedef struct {
    Seed seed;
    uint32_t *first;
    uint32_t mask;
} Slots;

typedef struct {
    Key keys[TILE_ROWS];
    uint32_t hashes[TILE_ROWS];
    const Text *texts; /* the whole of each key that is long */
    Encodings encodings;
} Probes;

static inline Key key_of_form(Form form, uint64_t first, uint64_t second) {
    return (Key){first, second | (uint64_t)form << FORM_SHIFT};
}

static inline bool is_long(Key key) { return (key.second >> FORM_SHIFT | 1) == FORM_LONG_ENCODED; }

ALWAYS_INLINE uint64_t mix(Seed seed, uint64_t first, uint64_t second) {
    __uint128_t product = (__uint128_t)(first ^ seed.words[0]) * (second ^ seed.words[1]);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Which keys collide depends on the seed. CRC32C is a little quicker, but the same keys collide in
 * it under every seed. */
ALWAYS_INLINE uint32_t hash_key(Seed seed, Key key) {
    return mix(seed, key.first, key.second) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* Makes the probes for a tile, and prefetches their home slots. `keys` is as for `encode_tile`. */
int prepare_probes(Probes *tile, Slots slots, PyObject *keys, Py_ssize_t start, Py_ssize_t count);

#endif
