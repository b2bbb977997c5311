/* Declarations shared by the kernels that work by key. */
#ifndef FLOWMR_KEYS_H
#define FLOWMR_KEYS_H

#include "vector/vector.h"

/* Keys are worked on in tiles of this many rows, so that each pass over a tile stays in cache. */
#define TILE_ROWS 256

/* A size below this takes one byte of an encoding. A larger one is this byte, and eight more. */
#define LONG_SIZE 255

/* key_encoding.c */

/* The canonical encodings of a tile of keys, each followed by padding. Start with `{0}`, and
 * end with `array_free(data)`. */
typedef struct {
    char *data;
    Py_ssize_t size, capacity;
    Text rows[TILE_ROWS];
} Encodings;

/* Refills `tile`. `keys` is a Vector, or a list of bytes that are encodings already. */
int encode_tile(Encodings *tile, PyObject *keys, Py_ssize_t start, Py_ssize_t count);
/* The number of keys in such a Vector or list, or -1 if it is neither. */
Py_ssize_t count_keys(PyObject *keys);

/* vector/row_numbers.c */

/* A Vector of ints without nulls, with a slot for each row; else a TypeError. */
Vector *dense_ints(PyObject *object);

/* large_array.c */

/* An array of zeros. */
void *array_new(size_t count, size_t item_size);
/* Makes `*array` hold at least `needed` items, keeping those that it has. */
int reserve_items(void *array, Py_ssize_t *capacity, Py_ssize_t needed, size_t item_size);
void array_free(void *array);

/* Whether `v` is a vector of this kind with a slot for each row, and no nulls. */
static inline bool is_flat(const Vector *v, Kind kind) {
    return v && v->kind == kind && !v->nulls && !is_constant(v);
}

static inline bool is_int_pair(const Vector *v) {
    return is_flat(v, KIND_TUPLE) && child_count(v) == 2 && is_flat(child_at(v, 0), KIND_INT) &&
           is_flat(child_at(v, 1), KIND_INT);
}

#endif
