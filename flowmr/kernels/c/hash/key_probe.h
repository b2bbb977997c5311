/* A key as the hash table looks for it: hashed, with its first 16 bytes in two words.
 *
 * The commonest keys have a bare form, read straight from a vector; any other is its canonical
 * encoding. The form depends only on the key's value, so keys that are equal meet whatever kind
 * of vector, or list of encodings, they came in.
 */
#ifndef FLOWMR_KEY_PROBE_H
#define FLOWMR_KEY_PROBE_H

#include "hash/keys.h"

#define HEAD 16

/* A key's mark is its form plus its size. Every size past HEAD counts as LONG. */
enum { LONG = HEAD + 1, FORM_TEXT = 0, FORM_INTS = 32, FORM_ENCODED = 64, SIZE_BITS = 31 };

typedef struct {
    uint64_t head[2];
    uint32_t hash, mark;
} Probe;

typedef struct {
    uint64_t words[2];
} Seed;

typedef struct {
    uint32_t hash;
    uint32_t key; /* one more than the group, or 0 if the slot is free */
} Slot;

typedef struct {
    Seed seed;
    Slot *first;
    int bits; /* there are 2 ** bits slots */
} Slots;

typedef struct {
    Probe probes[RUN_ROWS];
    const Text *texts; /* the whole of each key that is LONG */
    Encodings encodings;
} Probes;

static inline bool is_long(uint64_t mark) { return (mark & SIZE_BITS) == LONG; }

ALWAYS_INLINE Slot *home_of(Slots slots, uint32_t hash) {
    return &slots.first[hash >> (32 - slots.bits)];
}

/* Makes the probes for a run of `keys`, given as to `encode_run`, and prefetches their homes. */
int prepare_probes(Probes *run, Slots slots, PyObject *keys, Py_ssize_t start, Py_ssize_t count);

#endif
