/* A key as the hash table looks for it: hashed, with its first 16 bytes in two words.
 *
 * The commonest keys have a bare form, read straight from a vector; any other is its canonical
 * encoding. The form depends only on the key's value, so keys that are equal meet whatever kind
 * of vector, or list of encodings, they came in.
 */
#ifndef FLOWMR_KEY_PROBE_H
#define FLOWMR_KEY_PROBE_H

#include "keys.h"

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
    Probe probes[RUN_ROWS];
    const Text *texts; /* the whole of each key that is LONG */
    Encodings encodings;
} Probes;

static inline bool is_long(uint64_t mark) { return (mark & SIZE_BITS) == LONG; }

/* Replaces the probes by those for a run of `keys`, which are as `encode_run` takes them. */
int prepare_probes(Probes *run, Seed seed, PyObject *keys, Py_ssize_t start, Py_ssize_t count);

#endif
