/* One running value for each group of a KeyTable: a sum, or a field of its least or greatest row.
 *
 * No row needs Python in the middle of a batch: `accepts` checks the values first. Ints are added
 * in 128 bits, which no possible number of rows can overflow, and other exact sums have a bound.
 */
#include "hash/groups/fold_contents.h"
#include "hash/keys.h"
#include "library/decimal/arithmetic.h"

#define UNROLL 6
/* A sum is prefetched this many rows before its turn. Even a small table has left the cache since
 * the last batch. */
#define ROWS_AHEAD 64

typedef union {
    __int128_t whole;
    struct {
        uint64_t low, high; /* `whole`, on a little-endian machine */
    };
    double real;
    Text text;   /* in memory of its own */
    Value value; /* which points to nothing */
} GroupValue;

typedef struct {
    PyObject_HEAD
    bool sums;
    Contents contents;
    GroupValue *cells;
    Py_ssize_t count, capacity, text_bytes;
} Accumulator;

static PyTypeObject AccumulatorType;

static inline bool holds_ints(const Accumulator *self) {
    return self->contents.kind == KIND_INT || is_calendar_kind(self->contents.kind);
}

static inline bool holds_texts(const Accumulator *self) {
    return self->contents.kind == KIND_STR || self->contents.kind == KIND_BYTES;
}

/* The contents, restated as mixed if the totals are ints or floats and `v` is of another kind. */
static Contents contents_for(const Accumulator *self, const Vector *v) {
    Kind kind = self->contents.kind;
    bool are_numbers = kind == KIND_INT || kind == KIND_FLOAT;
    if (!are_numbers || v->kind == kind || !families_of(v)) return self->contents;
    Contents mixed = {KIND_MIXED, NAIVE, kind == KIND_INT ? NUMBERS | DECIMALS : NUMBERS};
    for (Py_ssize_t group = 0; kind == KIND_INT && group < self->count; group++) {
        mixed.bound.ints += fabs((double)self->cells[group].whole);
    }
    return mixed;
}

static void set_contents(Accumulator *self, Contents contents) {
    Kind old = self->contents.kind;
    for (Py_ssize_t group = 0; old != contents.kind && group < self->count; group++) {
        GroupValue *cell = &self->cells[group];
        cell->value = old == KIND_INT ? make_int(cell->whole) : make_float(cell->real);
    }
    self->contents = contents;
}

static PyObject *accepts(Accumulator *self, Vector *values) {
    if (!is_vector(values)) return PyErr_Format(PyExc_TypeError, "expected a vector");
    /* Which of a NaN and a number is kept depends on just how the function was written. */
    if (!self->sums && has_nan(values)) Py_RETURN_FALSE;
    Contents contents = contents_for(self, values);
    return PyBool_FromLong(admit(&contents, self->sums, values, &(DecimalContext){0}));
}

static int store(Accumulator *self, GroupValue *cell, const Vector *values, Py_ssize_t row) {
    if (holds_ints(self)) cell->whole = int_at(values, row);
    if (self->contents.kind == KIND_FLOAT) cell->real = float_at(values, row);
    if (self->contents.kind == KIND_MIXED) cell->value = scalar_at(values, row);
    if (!holds_texts(self)) return 0;
    Text text = text_at(values, row);
    char *copy = PyMem_Realloc((char *)cell->text.data, text.size);
    if (!copy) {
        PyErr_NoMemory();
        return -1;
    }
    self->text_bytes += text.size - cell->text.size;
    cell->text = (Text){memcpy(copy, text.data, text.size), text.size};
    return 0;
}

static int out_of_order(void) {
    PyErr_SetString(PyExc_IndexError, "groups must first appear in order");
    return -1;
}

/* Makes a row the value of `group`, which may be the next new one. */
static int put(Accumulator *self, int64_t group, const Vector *values, Py_ssize_t row) {
    if ((uint64_t)group > (uint64_t)self->count) return out_of_order();
    if (group == self->count) {
        if (group == self->capacity &&
            reserve_items(&self->cells, &self->capacity, group + 1, sizeof(GroupValue)) < 0) {
            return -1;
        }
        self->cells[self->count++].whole = 0;
    }
    return store(self, &self->cells[group], values, row);
}

/* Checks what Python gave, and adds it to the accumulator's contents. */
static int check_values(Accumulator *self, Vector *values, const Vector *groups, bool sums,
                        DecimalContext *context) {
    bool valid = Py_IS_TYPE(self, &AccumulatorType) && self->sums == sums && is_vector(values) &&
                 values->length == groups->length;
    Contents contents = valid ? contents_for(self, values) : (Contents){0};
    if (!valid || !admit(&contents, sums, values, context)) {
        PyErr_SetString(PyExc_ValueError, "expected accepted values, one for each group");
        return -1;
    }
    set_contents(self, contents);
    return 0;
}

/* A hot key's additions wait on each other, so the high word is touched only when it changes. */
ALWAYS_INLINE void add_int(GroupValue *cell, int64_t value) {
    bool carry = __builtin_add_overflow(cell->low, (uint64_t)value, &cell->low);
    if (UNLIKELY(carry != (value < 0))) cell->high += carry - (value < 0);
}

/* What `add_rows` adds. A count is one int for all the rows, which is not negative. */
typedef enum { COUNTS, INTS, FLOATS } Terms;

ALWAYS_INLINE void add_row(GroupValue *cell, const Vector *values, Py_ssize_t row, Terms terms,
                           int64_t first) {
    if (terms == COUNTS)
        add_int(cell, first & INT64_MAX); /* the mask shows the compiler its sign */
    if (terms == INTS) add_int(cell, int_at(values, row));
    if (terms == FLOATS) cell->real += float_at(values, row);
}

/* Gives a sum of nothing to each group that first appears in these rows. Which rows those are is
 * hard to predict, so no branch depends on it. */
static int start_sums(Accumulator *self, const int64_t *groups, Py_ssize_t rows) {
    uint64_t count = self->count;
    for (Py_ssize_t row = 0; row < rows; row++) {
        if (UNLIKELY((uint64_t)groups[row] > count)) return out_of_order();
        count += (uint64_t)groups[row] == count;
    }
    if (reserve_items(&self->cells, &self->capacity, count, sizeof(GroupValue)) < 0) return -1;
    /* Adding a float to -0.0 gives that float, even if it is a zero. */
    GroupValue nothing = holds_ints(self) ? (GroupValue){.whole = 0} : (GroupValue){.real = -0.0};
    for (uint64_t group = self->count; group < count; group++) self->cells[group] = nothing;
    self->count = count;
    return 0;
}

/* Adds rows from `row` on, UNROLL at a time, and gives the row at which it stopped: near the end,
 * or shortly before a new group. Their groups are read before any sum is stored: where speculative
 * store bypass is disabled, as in many virtual machines, a load waits for the address of every
 * earlier store. */
ALWAYS_INLINE Py_ssize_t add_to_known_groups(Accumulator *self, const int64_t *groups,
                                             const Vector *values, Py_ssize_t row, Terms terms,
                                             int64_t first) {
    const Vector v = *values; /* a copy, which the stores below cannot alias */
    GroupValue *cells = self->cells;
    for (uint64_t count = self->count; row + ROWS_AHEAD + UNROLL <= v.length; row += UNROLL) {
        uint64_t some[UNROLL];
        for (int i = 0; i < UNROLL; i++) {
            if (UNLIKELY((some[i] = groups[row + i]) >= count)) return row;
        }
        for (int i = 0; i < UNROLL; i++) {
            uintptr_t later = groups[row + ROWS_AHEAD + i];
            __builtin_prefetch((void *)((uintptr_t)cells + later * sizeof *cells));
        }
        for (int i = 0; i < UNROLL; i++) add_row(&cells[some[i]], &v, row + i, terms, first);
    }
    return row;
}

/* Inlined with constant `terms`, so that each has a loop of its own. */
ALWAYS_INLINE int add_rows(Accumulator *self, const int64_t *groups, const Vector *values,
                           Terms terms) {
    int64_t first = terms == COUNTS ? values->ints[0] : 0;
    Py_ssize_t row = 0, left;
    do {
        row = add_to_known_groups(self, groups, values, row, terms, first);
        left = values->length - row;
        if (start_sums(self, groups + row, Py_MIN(left, ROWS_AHEAD + UNROLL)) < 0) return -1;
    } while (left >= ROWS_AHEAD + UNROLL);
    for (; row < values->length; row++) {
        add_row(&self->cells[groups[row]], values, row, terms, first);
    }
    return 0;
}

static int add_numbers(Accumulator *self, const int64_t *groups, const Vector *values) {
    if (!holds_ints(self)) return add_rows(self, groups, values, FLOATS);
    bool are_counts = values->length && is_constant(values) && values->ints[0] >= 0;
    return are_counts ? add_rows(self, groups, values, COUNTS)
                      : add_rows(self, groups, values, INTS);
}

static inline double as_double(Value number) {
    return is_integer(number) ? (double)number.integer : number.real;
}

/* Adds Decimals from `row` on, for as long as each has its total's sign and exponent, and nothing
 * carries. The bound has shown that no sum is rounded. Gives the row at which it stopped. */
static Py_ssize_t add_amounts(Accumulator *self, const int64_t *groups, const Vector *values,
                              Py_ssize_t row) {
    GroupValue *cells = self->cells;
    const Value *terms = values->cells;
    uint64_t count = self->count, total;
    for (Py_ssize_t length = values->length; row < length; row++) {
        if (UNLIKELY((uint64_t)groups[row] >= count)) break;
        Value *sum = &cells[groups[row]].value;
        if (UNLIKELY(first_word_of(sum) != first_word_of(&terms[row]) || sum->high ||
                     __builtin_add_overflow(sum->low, terms[row].low, &total))) {
            break;
        }
        sum->low = total;
    }
    return row;
}

static int add_cells(Accumulator *self, const int64_t *groups, const Vector *values,
                     DecimalContext *context) {
    bool are_decimals = values->kind == KIND_DECIMAL && !is_constant(values);
    for (Py_ssize_t row = 0; row < values->length; row++) {
        if (are_decimals && (row = add_amounts(self, groups, values, row)) == values->length) break;
        if ((uint64_t)groups[row] >= (uint64_t)self->count) {
            if (put(self, groups[row], values, row) < 0) return -1;
            continue;
        }
        Value term = scalar_at(values, row), *sum = &self->cells[groups[row]].value;
        if (is_integer(*sum) && is_integer(term)) {
            *sum = make_int(sum->integer + term.integer);
        } else if (self->contents.families & NUMBERS) {
            *sum = make_float(as_double(*sum) + as_double(term));
        } else if (!add_decimals(context, as_decimal(*sum), as_decimal(term), sum)) {
            PyErr_SetString(PyExc_SystemError, "a sum of Decimals went past its bound");
            return -1;
        }
    }
    return 0;
}

static PyObject *add(Accumulator *self, PyObject *args) {
    PyObject *given;
    Vector *values;
    if (!PyArg_ParseTuple(args, "OO", &given, &values)) return NULL;
    Vector *groups = dense_ints(given);
    DecimalContext context = {0};
    int status = groups ? check_values(self, values, groups, true, &context) : -1;
    if (status == 0) {
        status = self->contents.kind == KIND_MIXED ? add_cells(self, groups->ints, values, &context)
                                                   : add_numbers(self, groups->ints, values);
    }
    Py_XDECREF(groups);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* Whether a row is above (1) or below (-1) a group's value. UTF-8 sorts as its code points do. */
ALWAYS_INLINE int compare(const Accumulator *self, int64_t group, const Vector *v, Py_ssize_t row) {
    const GroupValue *cell = &self->cells[group];
    if (holds_ints(self)) return ORDER(int_at(v, row), (int64_t)cell->whole);
    if (self->contents.kind == KIND_FLOAT) return ORDER(float_at(v, row), cell->real);
    if (self->contents.kind == KIND_MIXED) {
        Order order = order_of_values(scalar_at(v, row), cell->value);
        return (order == GREATER) - (order == LESS);
    }
    Text text = text_at(v, row);
    int order = memcmp(text.data, cell->text.data, Py_MIN(text.size, cell->text.size));
    return order ? ORDER(order, 0) : ORDER(text.size, cell->text.size);
}

typedef struct {
    Accumulator **kept;
    Vector **fields;
    Py_ssize_t width, compared;
    int greatest, takes_ties;
} Extremes;

static int keep_extreme_rows(Extremes extremes, const Vector *groups) {
    for (Py_ssize_t i = 0; i < extremes.width; i++) {
        if (check_values(extremes.kept[i], extremes.fields[i], groups, false, NULL) < 0) return -1;
    }
    for (Py_ssize_t row = 0; row < groups->length; row++) {
        int64_t group = groups->ints[row];
        int order = 0, winning = extremes.greatest ? 1 : -1;
        for (Py_ssize_t i = 0; !order && i < extremes.compared; i++) {
            bool known = (uint64_t)group < (uint64_t)extremes.kept[i]->count;
            order = known ? compare(extremes.kept[i], group, extremes.fields[i], row) : winning;
        }
        if (order ? order != winning : !extremes.takes_ties) continue;
        for (Py_ssize_t i = 0; i < extremes.width; i++) {
            if (put(extremes.kept[i], group, extremes.fields[i], row) < 0) return -1;
        }
    }
    return 0;
}

static PyObject *keep_extremes(PyObject *module, PyObject *args) {
    PyObject *kept, *given, *fields;
    Extremes extremes;
    if (!PyArg_ParseTuple(args, "O!OO!npp", &PyTuple_Type, &kept, &given, &PyTuple_Type, &fields,
                          &extremes.compared, &extremes.greatest, &extremes.takes_ties)) {
        return NULL;
    }
    extremes.kept = (Accumulator **)PySequence_Fast_ITEMS(kept);
    extremes.fields = (Vector **)PySequence_Fast_ITEMS(fields);
    extremes.width = PyTuple_GET_SIZE(kept);
    if (PyTuple_GET_SIZE(fields) != extremes.width || extremes.compared > extremes.width) {
        return PyErr_Format(PyExc_ValueError, "expected an accumulator for each field");
    }
    Vector *groups = dense_ints(given);
    int status = groups ? keep_extreme_rows(extremes, groups) : -1;
    Py_XDECREF(groups);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *large_int(__int128_t value) {
    __uint128_t size = value < 0 ? -(__uint128_t)value : (__uint128_t)value;
    char digits[34];
    snprintf(digits, sizeof digits, "%c%016llx%016llx", value < 0 ? '-' : '+',
             (unsigned long long)(size >> 64), (unsigned long long)size);
    return PyLong_FromString(digits, NULL, 16);
}

static PyObject *large_ints(const GroupValue *cells, Py_ssize_t count) {
    PyObject *list = PyList_New(count);
    for (Py_ssize_t i = 0; list && i < count; i++) {
        PyObject *number = large_int(cells[i].whole);
        PyList_SET_ITEM(list, i, number);
        if (!number) Py_CLEAR(list);
    }
    return list;
}

static PyObject *values(Accumulator *self, PyObject *args) {
    Py_ssize_t start, stop;
    if (!PyArg_ParseTuple(args, "nn", &start, &stop)) return NULL;
    Py_ssize_t count = PySlice_AdjustIndices(self->count, &start, &stop, 1);
    if (self->contents.kind == KIND_MIXED) {
        return (PyObject *)vector_from_values(&self->cells[start].value, count, NULL);
    }
    Vector *v = vector_new(self->contents.kind, count);
    if (v) v->zone = self->contents.zone;
    Arena arena = {v};
    for (Py_ssize_t i = 0; v && i < count; i++) {
        GroupValue cell = self->cells[start + i];
        if (self->contents.kind == KIND_FLOAT) {
            v->floats[i] = cell.real;
        } else if (holds_texts(self)) {
            char *room = arena_reserve(&arena, cell.text.size);
            if (!room) {
                Py_CLEAR(v);
                break;
            }
            memcpy(room, cell.text.data, cell.text.size);
            v->texts[i] = arena_commit(&arena, cell.text.size);
        } else if ((v->ints[i] = (int64_t)cell.whole) != cell.whole) {
            Py_DECREF(v);
            return large_ints(self->cells + start, count);
        }
    }
    return (PyObject *)v;
}

static PyObject *accumulator_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    int sums;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "p", (char *[]){"sums", NULL}, &sums)) {
        return NULL;
    }
    Accumulator *self = (Accumulator *)type->tp_alloc(type, 0);
    if (self) self->sums = sums;
    return (PyObject *)self;
}

static void accumulator_dealloc(Accumulator *self) {
    for (Py_ssize_t group = 0; holds_texts(self) && group < self->count; group++) {
        PyMem_Free((char *)self->cells[group].text.data);
    }
    array_free(self->cells);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_nbytes(Accumulator *self, void *unused) {
    /* The allocator rounds each text up by about the size of a GroupValue. */
    Py_ssize_t cells = self->count * (holds_texts(self) ? 2 : 1);
    return PyLong_FromSsize_t(cells * sizeof(GroupValue) + self->text_bytes);
}

static PyTypeObject AccumulatorType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.Accumulator",
    .tp_basicsize = sizeof(Accumulator),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = accumulator_new,
    .tp_dealloc = (destructor)accumulator_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"accepts", (PyCFunction)accepts, METH_O},
        {"add", (PyCFunction)add, METH_VARARGS},
        {"values", (PyCFunction)values, METH_VARARGS},
        {NULL},
    },
    .tp_getset = (PyGetSetDef[]){{"nbytes", (getter)get_nbytes}, {NULL}},
};

EXPORT_FUNCTIONS({"keep_extremes", keep_extremes, METH_VARARGS})
EXPORT_TYPE(AccumulatorType)
