/* The partition of each key. This must agree with the Python in operators/keys/partitioner.py. */
#include "hash/keys.h"

/* The 32-bit MurmurHash3, a step at a time. */

ALWAYS_INLINE uint32_t rotate(uint32_t word, int bits) {
    return word << bits | word >> (32 - bits);
}

ALWAYS_INLINE uint32_t scramble(uint32_t word) {
    return rotate(word * 0xcc9e2d51, 15) * 0x1b873593;
}

ALWAYS_INLINE uint32_t absorb(uint32_t hash, uint32_t word) {
    return rotate(hash ^ scramble(word), 13) * 5 + 0xe6546b64;
}

ALWAYS_INLINE uint32_t finish(uint32_t hash, uint32_t last_bytes, uint32_t size) {
    hash ^= scramble(last_bytes) ^ size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

/* Finishes an encoding of `size` bytes, of which `text` is what `hash` has not absorbed. */
ALWAYS_INLINE uint32_t hash_rest(uint32_t hash, Text text, uint32_t size) {
    Py_ssize_t at = 0;
    for (; at + 4 <= text.size; at += 4) hash = absorb(hash, load_word(text.data + at));
    return finish(hash, load_word(text.data + at) & ((1u << 8 * (text.size - at)) - 1), size);
}

/* The encodings of strs, ints and pairs of ints have one layout, and need not be written out. */

ALWAYS_INLINE uint32_t hash_text(uint32_t hash, Text text) {
    uint32_t size = 2 + text.size, head = 's' | text.size << 8;
    if (UNLIKELY(text.size >= LONG_SIZE)) {
        hash = absorb(hash, 's' | LONG_SIZE << 8 | text.size << 16);
        hash = absorb(hash, text.size >> 16);
        size += 8, head = text.size >> 48;
    }
    head |= (load_word(text.data) & head_mask(Py_MIN(text.size, 2), 0)) << 16;
    if (text.size < 2) return finish(hash, head, size);
    return hash_rest(absorb(hash, head), (Text){text.data + 2, text.size - 2}, size);
}

ALWAYS_INLINE uint32_t hash_int(uint32_t hash, uint64_t value) {
    return finish(absorb(absorb(hash, 'i' | value << 8), value >> 24), value >> 56, 9);
}

ALWAYS_INLINE uint32_t hash_int_pair(uint32_t hash, uint64_t first, uint64_t second) {
    hash = absorb(hash, 't' | 2 << 8 | 'i' << 16 | first << 24);
    hash = absorb(absorb(hash, first >> 8), first >> 40 | 'i' << 24);
    return finish(absorb(absorb(hash, second), second >> 32), 0, 20);
}

ALWAYS_INLINE int64_t to_partition(uint32_t hash, uint32_t count) {
    return (uint64_t)hash * count >> 32;
}

ALWAYS_INLINE void partition_ints(bool simd, int64_t *restrict partitions, const Vector *keys,
                                  uint32_t count, uint32_t seed) {
    Py_ssize_t length = keys->length;
    if (keys->kind == KIND_INT) {
        const int64_t *ints = keys->ints;
        for (Py_ssize_t i = 0; i < length; i++) {
            partitions[i] = to_partition(hash_int(seed, ints[i]), count);
        }
        return;
    }
    const int64_t *firsts = child_at(keys, 0)->ints, *seconds = child_at(keys, 1)->ints;
    for (Py_ssize_t i = 0; i < length; i++) {
        partitions[i] = to_partition(hash_int_pair(seed, firsts[i], seconds[i]), count);
    }
}

COMPILE_TWICE(void, partition_ints,
              (int64_t *partitions, const Vector *keys, uint32_t count, uint32_t seed), partitions,
              keys, count, seed)

static int partition_encodings(int64_t *partitions, Vector *keys, uint32_t count, uint32_t seed) {
    Encodings tile = {0};
    int status = 0;
    for (Py_ssize_t start = 0; status == 0 && start < keys->length; start += TILE_ROWS) {
        Py_ssize_t rows = Py_MIN(TILE_ROWS, keys->length - start);
        status = encode_tile(&tile, (PyObject *)keys, start, rows);
        for (Py_ssize_t i = 0; status == 0 && i < rows; i++) {
            partitions[start + i] =
                to_partition(hash_rest(seed, tile.rows[i], tile.rows[i].size), count);
        }
    }
    array_free(tile.data);
    return status;
}

static Vector *partition_keys(PyObject *module, PyObject *args) {
    Vector *keys;
    unsigned int count, seed;
    if (!PyArg_ParseTuple(args, "O!II", &VectorType, &keys, &count, &seed)) return NULL;
    Vector *partitions = vector_new(KIND_INT, keys->length);
    if (!partitions) return NULL;
    if (is_flat(keys, KIND_INT) || is_int_pair(keys)) {
        WITH_SIMD(partition_ints)(partitions->ints, keys, count, seed);
    } else if (is_flat(keys, KIND_STR)) {
        for (Py_ssize_t i = 0, length = keys->length; i < length; i++) {
            partitions->ints[i] = to_partition(hash_text(seed, keys->texts[i]), count);
        }
    } else if (partition_encodings(partitions->ints, keys, count, seed) < 0) {
        Py_CLEAR(partitions);
    }
    return partitions;
}

EXPORT_FUNCTIONS({"partition_keys", (PyCFunction)partition_keys, METH_VARARGS})
