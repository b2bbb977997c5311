/* Finding and inserting the keys of a KeyTable, by linear probing.
 *
 * A tile goes through short loops, each of which prefetches what the next one reads: the slots, the
 * keys, and the bytes of long keys. In one long loop, few of those cache misses would overlap.
 */
#include "hash/key_table.h"

#define FIRST_SLOTS 2048
/* A table with fewer slots than this stays in cache anyway. It grows when an eighth full, so that
 * nearly every row finds its key in the home slot. A larger one grows when half full. */
#define CACHED_SLOTS (1 << 19)
#define MAX_SLOTS (UINT64_C(1) << 32)

static bool is_sparse(const KeyTable *table) {
    return (size_t)table->count <= slot_count(table->slots) / 4;
}

/* The first slot from `at` on that is free, or has this hash. */
ALWAYS_INLINE uint32_t *next_candidate(Slots slots, uint32_t hash, uint32_t at) {
    for (;; at++) {
        uint32_t *slot = &slots.first[at & slots.mask];
        if (!*slot || (*slot ^ hash) <= slots.mask) return slot;
    }
}

ALWAYS_INLINE uint32_t slot_for(Slots slots, uint32_t hash, uint32_t number) {
    return (hash & ~slots.mask) | number;
}

/* Keys go in by group, so the earlier ones get their home slots. They are likelier to be the
 * frequent ones. */
static void fill_slots(Slots slots, const Key *keys, Py_ssize_t count) {
    for (Py_ssize_t start = 1; start <= count; start += TILE_ROWS) {
        Py_ssize_t rows = Py_MIN(TILE_ROWS, count + 1 - start);
        uint32_t hashes[TILE_ROWS];
        for (Py_ssize_t i = 0; i < rows; i++) {
            Key key = keys[start + i];
            if (is_long(key)) key.second &= ~BELOW_FORM;
            hashes[i] = hash_key(slots.seed, key);
            __builtin_prefetch(&slots.first[hashes[i] & slots.mask]);
        }
        for (Py_ssize_t i = 0; i < rows; i++) {
            uint32_t at = hashes[i];
            while (slots.first[at & slots.mask]) at++;
            slots.first[at & slots.mask] = slot_for(slots, hashes[i], start + i);
        }
    }
}

static int grow_slots(KeyTable *table) {
    size_t count = Py_MAX(FIRST_SLOTS, 2 * slot_count(table->slots));
    if (count > MAX_SLOTS) {
        PyErr_SetString(PyExc_OverflowError, "too many keys for one table");
        return -1;
    }
    Slots slots = {table->slots.seed, array_new(count, sizeof *slots.first), count - 1};
    if (!slots.first) return -1;
    array_free(table->slots.first);
    table->slots = slots;
    fill_slots(slots, table->keys, table->count);
    return 0;
}

int reserve_keys(KeyTable *table, Py_ssize_t more) {
    size_t needed = table->count + more, slots = slot_count(table->slots);
    size_t limit = slots / (slots < CACHED_SLOTS ? 8 : 2);
    if (needed > limit && grow_slots(table) < 0) return -1;
    return reserve_items(&table->keys, &table->key_capacity, needed + 1, sizeof(Key));
}

/* Gives each row the likeliest group, or -1. With no `places`, it looks only in the home slot.
 * Otherwise it notes there how far it probed. */
ALWAYS_INLINE void guess_groups(const KeyTable *table, const Probes *tile, Py_ssize_t count,
                                int64_t *restrict groups, uint32_t *restrict places) {
    const Slots slots = table->slots;
    const Key *keys = table->keys;
#pragma GCC unroll 4
    for (Py_ssize_t i = 0; i < count; i++) {
        uint32_t hash = tile->hashes[i];
        const uint32_t *slot =
            places ? next_candidate(slots, hash, hash) : &slots.first[hash & slots.mask];
        groups[i] = (int64_t)(*slot & slots.mask) - 1;
        if (places) places[i] = slot - slots.first;
        __builtin_prefetch(&keys[groups[i] + 1]);
    }
}

/* Two cache lines, since even a short run of bytes often crosses one's end. If `key` is a wrong
 * guess and not long, the address is harmless nonsense. */
ALWAYS_INLINE void prefetch_long_bytes(const KeyTable *table, Key key) {
    uintptr_t bytes = (uintptr_t)table->overflow + (key.second & BELOW_FORM);
    __builtin_prefetch((void *)(bytes - 8));
    __builtin_prefetch((void *)(bytes + 32));
}

/* Lists the rows whose guess is not proved right. That is all the long keys, since the words of a
 * stored one have its offset too. */
static Py_ssize_t list_misses(const KeyTable *table, const Probes *tile, Py_ssize_t count,
                              const int64_t *groups, uint32_t *restrict misses) {
    const Key *keys = table->keys + 1;
    uint32_t *next = misses;
#pragma GCC unroll 4
    for (Py_ssize_t i = 0; i < count; i++) {
        Key key = keys[groups[i]];
        if (UNLIKELY((key.first ^ tile->keys[i].first) | (key.second ^ tile->keys[i].second))) {
            if (is_long(tile->keys[i])) prefetch_long_bytes(table, key);
            *next++ = i;
        }
    }
    return next - misses;
}

/* For at least KEY_BYTES. Hashes have matched, so there is no gain in stopping at a difference. */
ALWAYS_INLINE bool same_long_bytes(const char *a, const char *b, Py_ssize_t size) {
    Py_ssize_t last = size - sizeof(Lanes);
    Lanes differ = load_lanes(a + last) ^ load_lanes(b + last);
    for (Py_ssize_t at = 0; at < last; at += sizeof(Lanes)) {
        differ |= load_lanes(a + at) ^ load_lanes(b + at);
    }
    return !mask_lanes((Lanes)(differ != 0), (Lanes){0});
}

ALWAYS_INLINE bool matches(const KeyTable *table, Key stored, const Probes *tile, Py_ssize_t i) {
    Key key = tile->keys[i];
    if (stored.first != key.first) return false;
    if (!is_long(key)) return stored.second == key.second;
    if ((stored.second & ~BELOW_FORM) != key.second) return false;
    Text bytes = long_bytes(table, stored), text = tile->texts[i];
    return bytes.size == text.size && same_long_bytes(bytes.data, text.data, text.size);
}

/* The slot that holds the key of probe `i`, or else the free one where it belongs. It is not
 * before `at`. */
ALWAYS_INLINE uint32_t *seek(const KeyTable *table, const Probes *tile, Py_ssize_t i, uint32_t at) {
    const Slots slots = table->slots;
    for (uint32_t hash = tile->hashes[i];;) {
        uint32_t *slot = next_candidate(slots, hash, at);
        if (!*slot || matches(table, table->keys[*slot & slots.mask], tile, i)) return slot;
        at = slot - slots.first + 1;
    }
}

ALWAYS_INLINE int occupy(KeyTable *table, uint32_t *slot, const Probes *tile, Py_ssize_t i) {
    Key key = tile->keys[i];
    if (is_long(key)) {
        Text text = tile->texts[i];
        Py_ssize_t start = table->overflow_size + 8, end = start + text.size;
        if (end + PADDING > table->overflow_capacity &&
            reserve_items(&table->overflow, &table->overflow_capacity, end + PADDING, 1) < 0) {
            return -1;
        }
        memcpy(table->overflow + start - 8, &text.size, 8);
        copy_text(table->overflow + start, text);
        table->overflow_size = end;
        key.second |= start;
    }
    table->keys[++table->count] = key;
    *slot = slot_for(table->slots, tile->hashes[i], table->count);
    return 0;
}

static int look_up_tile(KeyTable *table, const Probes *tile, Py_ssize_t start, Py_ssize_t count,
                        int64_t *groups, Vector *new_rows) {
    uint32_t probed[TILE_ROWS], misses[TILE_ROWS];
    const uint32_t *places = probed;
    if (is_sparse(table)) {
        guess_groups(table, tile, count, groups, NULL);
        places = tile->hashes;
    } else {
        guess_groups(table, tile, count, groups, probed);
    }
    Py_ssize_t left = list_misses(table, tile, count, groups, misses);
    for (Py_ssize_t next = 0; next < left; next++) {
        Py_ssize_t i = misses[next];
        uint32_t *slot = seek(table, tile, i, places[i]);
        if (new_rows && !*slot) {
            if (occupy(table, slot, tile, i) < 0) return -1;
            new_rows->ints[new_rows->length++] = start + i;
        }
        groups[i] = (int64_t)(*slot & table->slots.mask) - 1;
    }
    return 0;
}

Vector *look_up_keys(KeyTable *table, PyObject *keys, Py_ssize_t length, Vector *new_rows) {
    Vector *groups = vector_new(KIND_INT, length);
    Probes tile;
    tile.encodings.data = NULL;
    tile.encodings.capacity = 0;
    for (Py_ssize_t start = 0; groups && start < length; start += TILE_ROWS) {
        Py_ssize_t count = Py_MIN(TILE_ROWS, length - start);
        if ((new_rows && reserve_keys(table, count) < 0) ||
            prepare_probes(&tile, table->slots, keys, start, count) < 0 ||
            look_up_tile(table, &tile, start, count, groups->ints + start, new_rows) < 0) {
            Py_CLEAR(groups);
        }
    }
    array_free(tile.encodings.data);
    return groups;
}
