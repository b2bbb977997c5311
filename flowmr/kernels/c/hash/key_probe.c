/* Hashes a tile (up to TILE_ROWS keys) into probes, and prefetches each one's slot meanwhile. */
#include "hash/key_probe.h"
#include "hash/encoding.h"

/* Word `index` of the padding for a str of `size` bytes. */
ALWAYS_INLINE uint64_t tail_mask(Py_ssize_t size, int index) {
    static const uint64_t zeros_then_ones[] = {0, 0, UINT64_MAX, UINT64_MAX};
    return load_word((const char *)zeros_then_ones + KEY_BYTES - size + 8 * index);
}

/* `text` has at least KEY_BYTES. */
ALWAYS_INLINE Key long_key(Seed seed, Text text, Form form) {
    const char *last = text.data + text.size - KEY_BYTES;
    uint64_t state = text.size;
    for (const char *at = text.data; at < last; at += KEY_BYTES) {
        state += mix(seed, load_word(at), load_word(at + 8) ^ state);
    }
    return key_of_form(form, state + mix(seed, load_word(last), load_word(last + 8) ^ state), 0);
}

ALWAYS_INLINE Key text_key(Seed seed, Text text) {
    if (UNLIKELY(text.size > KEY_BYTES)) return long_key(seed, text, FORM_LONG_TEXT);
    return (Key){load_word(text.data) | tail_mask(text.size, 0),
                 load_word(text.data + 8) | tail_mask(text.size, 1)};
}

ALWAYS_INLINE Key int_key(uint64_t value) { return key_of_form(FORM_INT, value, 0); }

ALWAYS_INLINE Key date_key(uint64_t ordinal) { return key_of_form(FORM_DATE, ordinal, 0); }

ALWAYS_INLINE bool fits_below_form(uint64_t value) { return value + BELOW_FORM / 2 <= BELOW_FORM; }

ALWAYS_INLINE Key int_pair_key(uint64_t first, uint64_t second) {
    return key_of_form(FORM_INT_PAIR, first, second & BELOW_FORM);
}

/* Narrows `encoding` to the text alone, if the key is a string. */
ALWAYS_INLINE Key encoded_key(Seed seed, Text *encoding) {
    const char *bytes = encoding->data;
    Py_ssize_t size = encoding->size;
    if (bytes[0] == 'i') return int_key(load_word(bytes + 1));
    if (bytes[0] == 's' && size >= 2) {
        Py_ssize_t header = size < 2 + LONG_SIZE ? 2 : 10;
        *encoding = (Text){bytes + header, size - header};
        return text_key(seed, *encoding);
    }
    if (size < KEY_BYTES) {
        return key_of_form(FORM_ENCODED + size, load_word(bytes) & head_mask(size, 0),
                           load_word(bytes + 8) & head_mask(size, 1));
    }
    if (size == 20 && !memcmp(bytes, "t\2i", 3) && bytes[11] == 'i' &&
        fits_below_form(load_word(bytes + 12))) {
        return int_pair_key(load_word(bytes + 3), load_word(bytes + 12));
    }
    if (size == 17 && !memcmp(bytes, DATE_PREFIX, 9)) return date_key(load_word(bytes + 9));
    return long_key(seed, *encoding, FORM_LONG_ENCODED);
}

ALWAYS_INLINE void store_probe(Probes *tile, Py_ssize_t i, Slots slots, Key key) {
    uint32_t hash = hash_key(slots.seed, key);
    tile->keys[i] = key;
    tile->hashes[i] = hash;
    __builtin_prefetch(&slots.first[hash & slots.mask]);
}

static bool all_fit_below_form(const int64_t *ints, Py_ssize_t count) {
    bool fit = true;
    for (Py_ssize_t i = 0; i < count; i++) fit &= fits_below_form(ints[i]);
    return fit;
}

int prepare_probes(Probes *tile, Slots slots, PyObject *keys, Py_ssize_t start, Py_ssize_t count) {
    const Vector *v = is_vector(keys) ? (Vector *)keys : NULL;
    if (is_flat(v, KIND_STR)) {
        const Text *texts = tile->texts = v->texts + start;
#pragma GCC unroll 4
        for (Py_ssize_t i = 0; i < count; i++) {
            store_probe(tile, i, slots, text_key(slots.seed, texts[i]));
        }
    } else if (is_flat(v, KIND_INT)) {
        const int64_t *ints = v->ints + start;
        for (Py_ssize_t i = 0; i < count; i++) store_probe(tile, i, slots, int_key(ints[i]));
    } else if (is_flat(v, KIND_DATE)) {
        const int64_t *days = v->ints + start;
        for (Py_ssize_t i = 0; i < count; i++) {
            store_probe(tile, i, slots, date_key(days[i] + UNIX_ORDINAL));
        }
    } else if (is_int_pair(v) && all_fit_below_form(child_at(v, 1)->ints + start, count)) {
        const int64_t *firsts = child_at(v, 0)->ints, *seconds = child_at(v, 1)->ints;
        for (Py_ssize_t i = 0, row = start; i < count; i++, row++) {
            store_probe(tile, i, slots, int_pair_key(firsts[row], seconds[row]));
        }
    } else {
        if (encode_tile(&tile->encodings, keys, start, count) < 0) return -1;
        Text *texts = tile->encodings.rows;
        for (Py_ssize_t i = 0; i < count; i++) {
            store_probe(tile, i, slots, encoded_key(slots.seed, &texts[i]));
        }
        tile->texts = texts;
    }
    return 0;
}
