/* A Vector is a column of Python values, held without their objects. The values have one shape,
 * except in a mixed column, which holds whatever the typed ones cannot.
 *
 * Invariants:
 * - Once Python has seen a vector, it never changes.
 * - A constant stores one value for all of its rows. Read rows with `int_at` and the like, or
 *   index the arrays of `vector_dense(v)`.
 * - A row is null if and only if it is Python's None. Its slot holds zero, EMPTY_TEXT, an empty
 *   span or NONE.
 * - A str is valid UTF-8. PADDING bytes of no particular value may be read past the end of text.
 * - A function that fails returns NULL or -1 with an exception set. Results are new references,
 *   and arguments are borrowed. Everything here needs the GIL.
 */
#ifndef FLOWMR_VECTOR_H
#define FLOWMR_VECTOR_H

#include "module.h"

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "simd/simd.h"

#define PADDING 64

/* value/value.h and value/heap.h define these. */
typedef struct Value Value;
typedef struct Dict Dict;
typedef struct Heap Heap;

/* buffer.c: padded memory, pooled so that a steady stream of batches causes no page faults. */

typedef struct {
    PyObject_HEAD
    char *data;
    Py_ssize_t size;
} Buffer;

extern PyTypeObject BufferType;

/* The bytes are not cleared. */
Buffer *buffer_new(Py_ssize_t size);

/* vector.c */

/* Pickles hold these numbers, and widening relies on the order bool, int, float. */
typedef enum {
    KIND_NONE, /* every row is null */
    KIND_BOOL,
    KIND_INT,
    KIND_FLOAT,
    KIND_STR,
    KIND_TUPLE,
    KIND_DICT,
    KIND_LIST,
    KIND_BYTES, /* `texts` */
    KIND_DATE,  /* These four have `ints`, which are as in a Value. */
    KIND_TIME,
    KIND_TIMEDELTA,
    KIND_DATETIME, /* with one `zone`, and no fold */
    KIND_DECIMAL,  /* `cells` */
    KIND_INSTANCE, /* of `record_class`, with a field for each attribute in `names` */
    KIND_MIXED,    /* `cells` of any type, which are frozen */
    KIND_COUNT,
} Kind;

typedef struct {
    const char *data;
    Py_ssize_t size;
} Text;

/* The rows of a list vector's only child that make up one list. Spans may overlap. */
typedef struct {
    Py_ssize_t start, size;
} Span;

typedef struct {
    PyObject_HEAD
    Kind kind;
    bool ascii;    /* all the text is known to be ASCII; false means unknown */
    uint32_t zone; /* of datetimes; else 0 */
    Py_ssize_t length;
    Py_ssize_t row_mask; /* row `i` is in slot `i & row_mask`: 0 for a constant, else -1 */
    union {
        void *values;
        uint8_t *bools; /* 0 or 1 */
        int64_t *ints;
        double *floats;
        Text *texts;
        Span *spans;
        Value *cells;
    };
    uint8_t *nulls;         /* 0 or 1 for each slot; NULL if no row is null */
    PyObject *children;     /* a tuple of Vectors: the fields, or a list's items; else NULL */
    PyObject *names;        /* a dict's keys or an instance's attributes, as a tuple of str */
    PyObject *record_class; /* a tuple's namedtuple class, or an instance's class; else NULL */
    Buffer *value_buffer, *null_buffer;
    PyObject *text_owners; /* a list of whatever keeps the text and the cells' contents alive */
    Dict *model; /* the `names` as keys for `value_at` to share; NULL until it needs them */
    PyObject *model_blocks;
} Vector;

extern PyTypeObject VectorType;
extern const char NO_BYTES[PADDING];

#define EMPTY_TEXT ((Text){NO_BYTES, 0})
#define is_vector(object) Py_IS_TYPE(object, &VectorType)

static inline bool is_constant(const Vector *v) { return v->row_mask == 0; }
static inline bool has_fields(const Vector *v) {
    return v->kind == KIND_TUPLE || v->kind == KIND_DICT || v->kind == KIND_INSTANCE;
}
static inline bool has_texts(const Vector *v) {
    return v->kind == KIND_STR || v->kind == KIND_BYTES;
}
static inline bool has_cells(const Vector *v) {
    return v->kind == KIND_DECIMAL || v->kind == KIND_MIXED;
}
static inline bool is_calendar_kind(Kind kind) {
    return kind >= KIND_DATE && kind <= KIND_DATETIME;
}
static inline Py_ssize_t stored_rows(const Vector *v) { return is_constant(v) ? 1 : v->length; }
static inline bool has_nulls(const Vector *v) {
    return v->length && v->nulls && memchr(v->nulls, 1, stored_rows(v));
}
static inline bool null_at(const Vector *v, Py_ssize_t row) {
    return v->nulls && v->nulls[row & v->row_mask];
}
static inline bool bool_at(const Vector *v, Py_ssize_t row) { return v->bools[row & v->row_mask]; }
static inline int64_t int_at(const Vector *v, Py_ssize_t row) { return v->ints[row & v->row_mask]; }
static inline double float_at(const Vector *v, Py_ssize_t row) {
    return v->floats[row & v->row_mask];
}
static inline Text text_at(const Vector *v, Py_ssize_t row) { return v->texts[row & v->row_mask]; }
static inline Span span_at(const Vector *v, Py_ssize_t row) { return v->spans[row & v->row_mask]; }
static inline Py_ssize_t child_count(const Vector *v) {
    return v->children ? PyTuple_GET_SIZE(v->children) : 0;
}
static inline Vector *child_at(const Vector *v, Py_ssize_t index) {
    return (Vector *)PyTuple_GET_ITEM(v->children, index);
}

/* The bytes in one slot; zero for None, and for the kinds that have fields. */
static inline Py_ssize_t slot_size(Kind kind) {
    static const uint8_t sizes[KIND_COUNT] = {
        [KIND_BOOL] = 1,      [KIND_INT] = 8,      [KIND_FLOAT] = 8,    [KIND_STR] = 16,
        [KIND_LIST] = 16,     [KIND_BYTES] = 16,   [KIND_DATE] = 8,     [KIND_TIME] = 8,
        [KIND_TIMEDELTA] = 8, [KIND_DATETIME] = 8, [KIND_DECIMAL] = 16, [KIND_MIXED] = 16,
    };
    return sizes[kind];
}

/* The result of filling a vector from data that may not fit one. DECLINED leaves the data to
 * Python, and FAILED means that an exception is set. */
typedef enum { FAILED = -1, DECLINED, FILLED } FillResult;

/* A vector whose slots the caller must fill. It may lower `length` afterwards. */
Vector *vector_new(Kind kind, Py_ssize_t length);
/* Changes the length of a vector that is being built, keeping its rows. The arrays may move. */
int vector_resize(Vector *v, Py_ssize_t length);
/* Makes a row of a vector that is being built null, and fills its slot. */
int vector_set_null(Vector *v, Py_ssize_t row);
/* Keeps `owner`, which holds text that `v` points into, alive for as long as `v`. */
int vector_keep(Vector *v, PyObject *owner);
/* Keeps the text of `source` alive for as long as `v`. */
int vector_borrow(Vector *v, const Vector *source);
/* A str vector to be filled with parts of the text of `source`. */
Vector *vector_of_views(const Vector *source, Py_ssize_t length);
/* Tuples; or with `names`, dicts; or with a class too, its instances. `children` is a tuple of
 * Vectors, each `length` long. */
Vector *vector_of_fields(Py_ssize_t length, PyObject *children, PyObject *names,
                         PyObject *record_class);
/* Lists of `items`, whose spans the caller must fill. */
Vector *vector_of_lists(Py_ssize_t length, Vector *items);
/* A vector of the shape of `v`, with its children and text, and slots to be filled. */
Vector *vector_like(const Vector *v, Py_ssize_t length);
/* The same rows in a new object, which shares the arrays of `v`. */
Vector *vector_alias(const Vector *v);

/* Writes new text for a str vector, in buffers that never move. Start with `{vector}`. */
typedef struct {
    Vector *vector;
    char *next, *end;
    Py_ssize_t buffer_size;
} Arena;

char *arena_grow(Arena *arena, Py_ssize_t size);

/* Room for `size` bytes, and for PADDING more that may be overwritten. */
static inline char *arena_reserve(Arena *arena, Py_ssize_t size) {
    return LIKELY(arena->end - arena->next > size) ? arena->next : arena_grow(arena, size);
}

/* Keeps the first `size` bytes of the room last reserved. */
static inline Text arena_commit(Arena *arena, Py_ssize_t size) {
    Text text = {arena->next, size};
    arena->next += size;
    return text;
}

/* A comprehension repeats an outer string for each of its items. Kernels test for that, so as to
 * copy or measure a long string only once. */
static inline bool same_view(Text a, Text b) { return a.data == b.data && a.size == b.size; }

/* Copies padded text to padded room, and gives the end of the copy. */
static inline char *copy_text(char *target, Text text) {
    if (LIKELY(text.size <= 32)) {
        char bytes[32]; /* GCC would call the library for a memmove of this size */
        memcpy(target, memcpy(bytes, text.data, 32), 32);
    } else {
        memcpy(target, text.data, text.size);
    }
    return target + text.size;
}

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

static inline uint64_t load_word(const char *data) {
    uint64_t word;
    memcpy(&word, data, 8);
    return word;
}

/* Word `index` (0 or 1) of a mask for the first `size` bytes (0 to 16). A table avoids a branch on
 * the size, which varies too much to be predicted. */
static inline uint64_t head_mask(Py_ssize_t size, int index) {
    static const uint64_t ones_then_zeros[] = {UINT64_MAX, UINT64_MAX, 0, 0};
    return load_word((const char *)ones_then_zeros + 16 - size + 8 * index);
}

/* Whether padded text is all ASCII. */
static inline bool text_is_ascii(Text text) {
    uint64_t seen = 0;
    for (; text.size > 16; text.data += 16, text.size -= 16) {
        seen |= load_word(text.data) | load_word(text.data + 8);
    }
    seen |= load_word(text.data) & head_mask(text.size, 0);
    seen |= load_word(text.data + 8) & head_mask(text.size, 1);
    return !(seen & EACH_BYTE(0x80));
}

/* take.c. Rows and bounds must be in range. */

Vector *vector_slice(Vector *v, Py_ssize_t start, Py_ssize_t stop);
Vector *vector_take(Vector *v, const int64_t *rows, Py_ssize_t count);
/* A vector like `v`, which must have children, but with `function(child, context)` for each. */
typedef Vector *(*ChildFunction)(Vector *child, void *context);
Vector *vector_map_children(const Vector *v, ChildFunction function, void *context);
/* The same rows, with a slot for each. Children may still be constants. */
Vector *vector_dense(Vector *v);
/* The items of all the lists, in order. */
Vector *vector_flatten(Vector *lists);
/* The same rows in memory of their own, which keeps no other vector's memory alive. */
Vector *vector_compact(Vector *v);
/* About the bytes that `vector_compact(v)` holds. */
Py_ssize_t vector_nbytes(const Vector *v);

/* concat.c. There must be at least one part. */

/* Gives Py_None if the parts differ in shape. */
PyObject *vector_concat(Vector *const *parts, Py_ssize_t count);
/* The columns in which the parts differ become mixed. */
Vector *vector_concat_mixed(Vector *const *parts, Py_ssize_t count);

/* to_values.c. What these give points into `v`, which must outlive it. */

/* One row. New containers go in `heap`; text and a mixed column's frozen values are not copied. */
Value value_at(Heap *heap, const Vector *v, Py_ssize_t row);
/* The same, but the new containers are frozen too. */
Value frozen_value_at(Heap *heap, const Vector *v, Py_ssize_t row);
/* The rows of the parts, in one mixed column. */
Vector *vector_mix(Vector *const *parts, Py_ssize_t count);

/* from_values.c */

/* Columns nest no deeper than this. What is deeper lies in a mixed column. */
#define MAX_COLUMN_DEPTH 8

/* Typed columns where the rows agree, and mixed ones where not. The values are frozen copies, and
 * `owner`, unless it is NULL, keeps alive all that they point to. */
Vector *vector_from_values(const Value *values, Py_ssize_t count, PyObject *owner);
/* The same rows, in typed columns wherever those of a mixed column agree. */
Vector *vector_retype(Vector *v);

/* Writes each of `v->cells`, with a new heap for what they point to. */
typedef FillResult (*CellWriter)(Heap *heap, Vector *v, void *context);
/* Runs `write`, and then marks the nulls of `v` and gives it the heap's memory. If that would be
 * more than `limit` bytes, this gives DECLINED. */
FillResult fill_cells(Vector *v, size_t limit, CellWriter write, void *context);
/* The same, but all that cannot be filled is a MemoryError. */
int fill_all_cells(Vector *v, CellWriter write, void *context);

/* from_objects.c */

/* Gives Py_None if the objects are too large or too deep, or if most of them would be opaque and
 * that is not allowed. */
PyObject *vector_from_objects(PyObject *const *objects, Py_ssize_t count, bool allow_opaque);

/* opaque.c */

/* A list of the objects that the mixed columns hold as they are. */
PyObject *vector_opaque_objects(const Vector *v);
/* The same rows, with `function(object)` in each of those places. */
Vector *vector_map_opaque(Vector *v, PyObject *function);

/* to_objects.c */

PyObject *vector_to_list(Vector *v);
PyObject *vector_item(Vector *v, Py_ssize_t row);
PyObject *text_to_object(Text text);

/* pickle.c */

/* Gives a mixed `copy` the first cells of `v`, in memory of its own. */
int copy_cells(Vector *copy, const Vector *v);
PyObject *vector_reduce(Vector *v, PyObject *unused);
PyObject *vector_restore(PyObject *type, PyObject *args);

/* scalar/numerals.c. These touch no byte beyond those they are given, and raise nothing. */

/* Python's `int(text)` and `float(text)`. False leaves it to Python: the text is invalid, or too
 * large, or in a rare form such as `1_000`, or is a float longer than MAX_FLOAT_TEXT. */
#define MAX_FLOAT_TEXT 64
bool parse_int(const char *data, Py_ssize_t size, int64_t *value);
bool parse_float(const char *data, Py_ssize_t size, double *value);
/* `mantissa * 10**exponent`, correctly rounded. False if the exponent is too far from zero. */
bool scale_mantissa(uint64_t mantissa, Py_ssize_t exponent, double *value);

/* Python's `repr`, written to MAX_NUMBER_TEXT bytes. Gives the size. Only `format_float` can fail,
 * with -1 and a MemoryError. */
#define MAX_NUMBER_TEXT 32
Py_ssize_t format_int(char *target, int64_t value);
Py_ssize_t format_float(char *target, double value);

#endif
