/* One running sum, minimum or maximum for each group of a KeyTable.
 *
 * Nothing can go wrong in the middle of a batch: `accepts` looks at the values first, and ints
 * are added in 128 bits, which no possible number of rows can overflow.
 */
#include "keys.h"

#include <math.h>

typedef enum { ADD, MIN, MAX } Operation;

typedef union {
    __int128_t whole;
    double real;
    Text text; /* in memory of its own */
} Cell;

typedef struct {
    PyObject_HEAD
    Operation operation;
    Kind kind; /* KIND_NONE until the first values come */
    Cell *cells;
    Py_ssize_t count, capacity, text_bytes;
} Accumulator;

static bool has_nan(const Vector *v) {
    bool found = false;
    for (Py_ssize_t row = 0; row < v->length; row++) found |= isnan(float_at(v, row));
    return found;
}

static bool has_null(const Vector *v) {
    return v->nulls && memchr(v->nulls, 1, is_constant(v) ? 1 : v->length);
}

static bool fits(const Accumulator *self, const Vector *v) {
    if (has_null(v) || (self->kind != KIND_NONE && v->kind != self->kind)) return false;
    if (v->kind == KIND_STR) return self->operation != ADD;
    return v->kind == KIND_INT || v->kind == KIND_FLOAT;
}

static PyObject *accepts(Accumulator *self, Vector *values) {
    if (!is_vector(values)) return PyErr_Format(PyExc_TypeError, "expected a vector");
    /* Which of a NaN and a number is kept depends on just how the function was written. */
    bool ordered = self->operation == ADD || values->kind != KIND_FLOAT || !has_nan(values);
    return PyBool_FromLong(fits(self, values) && ordered);
}

/* UTF-8 sorts by its bytes as Python sorts by code points. */
static bool precedes(Text a, Text b) {
    int order = memcmp(a.data, b.data, Py_MIN(a.size, b.size));
    return order ? order < 0 : a.size < b.size;
}

static int keep_text(Accumulator *self, Cell *cell, Text text) {
    char *copy = PyMem_Realloc((char *)cell->text.data, text.size);
    if (!copy) {
        PyErr_NoMemory();
        return -1;
    }
    self->text_bytes += text.size - cell->text.size;
    cell->text = (Text){memcpy(copy, text.data, text.size), text.size};
    return 0;
}

static int open_group(Accumulator *self, int64_t group, const Vector *values, Py_ssize_t row) {
    if (group != self->count) {
        PyErr_SetString(PyExc_IndexError, "groups must first appear in order");
        return -1;
    }
    if (reserve_items(&self->cells, &self->capacity, group + 1, sizeof(Cell)) < 0) return -1;
    Cell *cell = &self->cells[group];
    cell->whole = self->kind == KIND_INT ? int_at(values, row) : 0;
    if (self->kind == KIND_FLOAT) cell->real = float_at(values, row);
    if (self->kind == KIND_STR && keep_text(self, cell, text_at(values, row)) < 0) return -1;
    self->count++;
    return 0;
}

#define COMBINED(operation, a, b) \
    ((operation) == ADD ? (a) + (b) : ((operation) == MIN ? (b) < (a) : (b) > (a)) ? (b) : (a))

/* Inlined with a constant kind and operation, so that each has a loop of its own. */
ALWAYS_INLINE int fold(Accumulator *self, const int64_t *groups, const Vector *values, Kind kind,
                       Operation operation) {
    const Vector v = *values; /* a copy, which the stores below cannot alias */
    for (Py_ssize_t row = 0; row < v.length; row++) {
        if (UNLIKELY((uint64_t)groups[row] >= (uint64_t)self->count)) {
            if (open_group(self, groups[row], values, row) < 0) return -1;
            continue;
        }
        Cell *cell = &self->cells[groups[row]];
        if (kind == KIND_INT) {
            cell->whole = COMBINED(operation, cell->whole, int_at(&v, row));
        } else if (kind == KIND_FLOAT) {
            cell->real = COMBINED(operation, cell->real, float_at(&v, row));
        } else {
            Text text = text_at(&v, row), kept = cell->text;
            bool better = operation == MIN ? precedes(text, kept) : precedes(kept, text);
            if (better && keep_text(self, cell, text) < 0) return -1;
        }
    }
    return 0;
}

ALWAYS_INLINE int fold_kind(Accumulator *self, const int64_t *groups, const Vector *values,
                            Kind kind) {
    switch (self->operation) {
    case ADD: return fold(self, groups, values, kind, ADD);
    case MIN: return fold(self, groups, values, kind, MIN);
    default: return fold(self, groups, values, kind, MAX);
    }
}

static PyObject *add(Accumulator *self, PyObject *args) {
    PyObject *given;
    Vector *values;
    if (!PyArg_ParseTuple(args, "OO!", &given, &VectorType, &values)) return NULL;
    Vector *groups = dense_ints(given);
    if (!groups) return NULL;
    int status = -1;
    if (groups->length != values->length || !fits(self, values)) {
        PyErr_SetString(PyExc_ValueError, "expected accepted values, one for each group");
    } else {
        self->kind = values->kind;
        status = self->kind == KIND_INT     ? fold_kind(self, groups->ints, values, KIND_INT)
                 : self->kind == KIND_FLOAT ? fold_kind(self, groups->ints, values, KIND_FLOAT)
                                            : fold_kind(self, groups->ints, values, KIND_STR);
    }
    Py_DECREF(groups);
    return status < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *large_int(__int128_t value) {
    __uint128_t size = value < 0 ? -(__uint128_t)value : (__uint128_t)value;
    char digits[34];
    snprintf(digits, sizeof digits, "%c%016llx%016llx", value < 0 ? '-' : '+',
             (unsigned long long)(size >> 64), (unsigned long long)size);
    return PyLong_FromString(digits, NULL, 16);
}

static PyObject *large_ints(const Cell *cells, Py_ssize_t count) {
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
    Vector *v = vector_new(self->kind, count);
    Arena arena = {v};
    for (Py_ssize_t i = 0; v && i < count; i++) {
        Cell cell = self->cells[start + i];
        if (self->kind == KIND_FLOAT) {
            v->floats[i] = cell.real;
        } else if (self->kind == KIND_STR) {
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
    static const char *const names[] = {[ADD] = "add", [MIN] = "min", [MAX] = "max"};
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    for (Operation operation = ADD; operation <= MAX; operation++) {
        if (strcmp(name, names[operation])) continue;
        Accumulator *self = (Accumulator *)type->tp_alloc(type, 0);
        if (self) self->operation = operation;
        return (PyObject *)self;
    }
    return PyErr_Format(PyExc_ValueError, "no such operation: %s", name);
}

static void accumulator_dealloc(Accumulator *self) {
    for (Py_ssize_t group = 0; self->kind == KIND_STR && group < self->count; group++) {
        PyMem_Free((char *)self->cells[group].text.data);
    }
    array_free(self->cells);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_nbytes(Accumulator *self, void *unused) {
    /* The allocator rounds each text up by about a cell. */
    Py_ssize_t cells = self->count * (self->kind == KIND_STR ? 2 : 1);
    return PyLong_FromSsize_t(cells * sizeof(Cell) + self->text_bytes);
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

int add_accumulator(PyObject *module) { return PyModule_AddType(module, &AccumulatorType); }
