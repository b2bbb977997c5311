/* Turning a run of keys into probes. Their slots are fetched while later keys are hashed. */
#include "hash/key_probe.h"

/* Sixteen bytes read from `HEAD - size` onwards keep the first `size` bytes of a head. */
static const uint64_t MASKS[] = {UINT64_MAX, UINT64_MAX, 0, 0};

ALWAYS_INLINE uint64_t mix(Seed seed, uint64_t first, uint64_t second) {
    __uint128_t product = (__uint128_t)(first ^ seed.words[0]) * (second ^ seed.words[1]);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

ALWAYS_INLINE uint32_t finish(uint64_t mixed) { return mixed * UINT64_C(0x9e3779b97f4a7c15) >> 32; }

ALWAYS_INLINE Probe short_probe(Seed seed, uint64_t first, uint64_t second, uint32_t mark) {
    return (Probe){{first, second}, finish(mix(seed, first, second) + mark), mark};
}

static uint32_t hash_long(Seed seed, Text text) {
    uint64_t state = text.size;
    for (Py_ssize_t at = 0; at < text.size; at += HEAD) {
        const char *block = text.data + Py_MIN(at, text.size - HEAD);
        state = mix(seed, word_at(block), word_at(block + 8) ^ state) + state;
    }
    return finish(state);
}

ALWAYS_INLINE Probe text_probe(Seed seed, Text text, uint32_t form) {
    uint64_t first = word_at(text.data), second = word_at(text.data + 8);
    if (UNLIKELY(text.size > HEAD)) {
        return (Probe){{first, second}, hash_long(seed, text), form + LONG};
    }
    const char *mask = (const char *)MASKS + HEAD - text.size;
    return short_probe(seed, first & word_at(mask), second & word_at(mask + 8), form + text.size);
}

ALWAYS_INLINE Probe int_probe(Seed seed, uint64_t value) {
    return short_probe(seed, value, 0, FORM_INTS + 8);
}

ALWAYS_INLINE Probe int_pair_probe(Seed seed, uint64_t first, uint64_t second) {
    return short_probe(seed, first, second, FORM_INTS + 16);
}

/* Narrows `encoding` to the bare text, if that is the key's form. */
ALWAYS_INLINE Probe encoded_probe(Seed seed, Text *encoding) {
    const char *bytes = encoding->data;
    if (bytes[0] == 'i') return int_probe(seed, word_at(bytes + 1));
    if (encoding->size == 20 && !memcmp(bytes, "t\2i", 3) && bytes[11] == 'i') {
        return int_pair_probe(seed, word_at(bytes + 3), word_at(bytes + 12));
    }
    if (bytes[0] != 's' || encoding->size < 2) return text_probe(seed, *encoding, FORM_ENCODED);
    Py_ssize_t header = encoding->size < 2 + LONG_SIZE ? 2 : 10;
    *encoding = (Text){bytes + header, encoding->size - header};
    return text_probe(seed, *encoding, FORM_TEXT);
}

ALWAYS_INLINE void launch(Probe *target, Slots slots, Probe probe) {
    *target = probe;
    __builtin_prefetch(home_of(slots, probe.hash));
}

int prepare_probes(Probes *run, Slots slots, PyObject *keys, Py_ssize_t start, Py_ssize_t count) {
    const Vector *v = is_vector(keys) ? (Vector *)keys : NULL;
    Probe *probes = run->probes;
    if (is_bare(v, KIND_STR)) {
        const Text *texts = run->texts = v->texts + start;
        for (Py_ssize_t i = 0; i < count; i++) {
            launch(&probes[i], slots, text_probe(slots.seed, texts[i], FORM_TEXT));
        }
    } else if (is_bare(v, KIND_INT)) {
        const int64_t *ints = v->ints + start;
        for (Py_ssize_t i = 0; i < count; i++) {
            launch(&probes[i], slots, int_probe(slots.seed, ints[i]));
        }
    } else if (is_int_pair(v)) {
        const int64_t *firsts = child_at(v, 0)->ints, *seconds = child_at(v, 1)->ints;
        for (Py_ssize_t i = 0, row = start; i < count; i++, row++) {
            launch(&probes[i], slots, int_pair_probe(slots.seed, firsts[row], seconds[row]));
        }
    } else {
        if (encode_run(&run->encodings, keys, start, count) < 0) return -1;
        Text *texts = run->encodings.rows;
        for (Py_ssize_t i = 0; i < count; i++) {
            launch(&probes[i], slots, encoded_probe(slots.seed, &texts[i]));
        }
        run->texts = texts;
    }
    return 0;
}
