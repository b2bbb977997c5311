/* A hash table that numbers keys 0, 1, 2... as it first sees them. A number is called a group. */
#ifndef FLOWMR_KEY_TABLE_H
#define FLOWMR_KEY_TABLE_H

#include "hash/key_probe.h"

typedef struct {
    PyObject_HEAD Slots slots;
    /* Key 0 equals no other; key `g + 1` is that of group `g`. Below its form, a long key has the
     * offset of its bytes in `overflow`. */
    Key *keys;
    Py_ssize_t count, key_capacity;
    char *overflow; /* for each long key, its size and then its bytes */
    Py_ssize_t overflow_size, overflow_capacity;
    PyObject *mapped; /* of an unpickled table, which is read-only: what holds its arrays */
} KeyTable;

static inline size_t slot_count(Slots slots) { return (size_t)slots.mask + 1; }

/* The whole of a long key that the table holds. */
static inline Text long_bytes(const KeyTable *table, Key key) {
    const char *size = table->overflow + (key.second & BELOW_FORM) - 8;
    return (Text){size + 8, load_word(size)};
}

/* key_lookup.c */

/* Makes room for `more` keys, at most TILE_ROWS. */
int reserve_keys(KeyTable *table, Py_ssize_t more);
/* Each key's group, or -1. With `new_rows`, inserts new keys instead, and lists their rows there.
 */
Vector *look_up_keys(KeyTable *table, PyObject *keys, Py_ssize_t length, Vector *new_rows);

/* stored_keys.c */

/* The keys of groups from `start` up to `stop`, for as long as they are all strs or all ints, and
 * until their text reaches `max_bytes`. */
Vector *read_keys(const KeyTable *table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t max_bytes);

#endif
