/* The rows of a join's build side, listed by group, so that a probe gives pairs of row numbers.
 *
 * A probe's groups come from `KeyTable.find`. A group that is out of range has no rows.
 */
#include "hash/keys.h"
#include "vector/mapped.h"

typedef struct {
    PyObject_HEAD
    Py_ssize_t group_count, row_count;
    uint32_t *starts; /* group `g` has `rows[starts[g]]` up to `rows[starts[g + 1]]` */
    uint32_t *rows;
    bool *matched;
    PyObject *mapped; /* if it was unpickled, what holds `starts` and `rows` */
} BuildRows;

static bool is_group(const BuildRows *self, int64_t group) {
    return (uint64_t)group < (uint64_t)self->group_count;
}

static int fill(BuildRows *self, const Vector *groups) {
    if (self->group_count < 0 || (self->row_count = groups->length) > UINT32_MAX) {
        PyErr_SetString(PyExc_OverflowError, "too many rows for one index");
        return -1;
    }
    if (!(self->starts = array_new((size_t)self->group_count + 1, sizeof(uint32_t))) ||
        !(self->rows = array_new(self->row_count, sizeof(uint32_t))) ||
        !(self->matched = array_new(self->group_count, sizeof(bool)))) {
        return -1;
    }
    for (Py_ssize_t row = 0; row < self->row_count; row++) {
        if (!is_group(self, groups->ints[row])) {
            PyErr_SetString(PyExc_IndexError, "no such group");
            return -1;
        }
        self->starts[groups->ints[row]]++;
    }
    /* Each start first holds its group's end, and is decremented as the rows are placed. */
    for (Py_ssize_t group = 0; group < self->group_count; group++) {
        self->starts[group + 1] += self->starts[group];
    }
    for (Py_ssize_t row = self->row_count - 1; row >= 0; row--) {
        self->rows[--self->starts[groups->ints[row]]] = row;
    }
    return 0;
}

static PyObject *build_rows_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *given;
    Py_ssize_t group_count;
    if (!PyArg_ParseTuple(args, "On", &given, &group_count)) return NULL;
    Vector *groups = dense_ints(given);
    if (!groups) return NULL;
    BuildRows *self = (BuildRows *)type->tp_alloc(type, 0);
    if (self) self->group_count = group_count;
    if (self && fill(self, groups) < 0) Py_CLEAR(self);
    Py_DECREF(groups);
    return (PyObject *)self;
}

/* Where to resume: a probe row, and how many of its matches have been emitted. */
typedef struct {
    Py_ssize_t row, emitted;
} MatchPosition;

static MatchPosition list_matches(const BuildRows *self, const Vector *groups,
                                  MatchPosition position, Vector *probed, Vector *built) {
    int64_t *restrict probed_rows = probed->ints, *restrict built_rows = built->ints;
    Py_ssize_t count = 0, limit = probed->length;
    for (; position.row < groups->length; position = (MatchPosition){position.row + 1, 0}) {
        int64_t group = groups->ints[position.row];
        if (!is_group(self, group)) continue;
        Py_ssize_t first = self->starts[group] + position.emitted;
        Py_ssize_t left = self->starts[group + 1] - first;
        Py_ssize_t taken = Py_MIN(left, limit - count);
        for (Py_ssize_t i = 0; i < taken; i++, count++) {
            probed_rows[count] = position.row;
            built_rows[count] = self->rows[first + i];
        }
        if (taken < left) {
            position.emitted += taken;
            break;
        }
    }
    probed->length = built->length = count;
    return position;
}

static PyObject *matches(BuildRows *self, PyObject *args) {
    PyObject *given;
    MatchPosition position;
    Py_ssize_t limit;
    if (!PyArg_ParseTuple(args, "O(nn)n", &given, &position.row, &position.emitted, &limit)) {
        return NULL;
    }
    if (position.row < 0 || position.emitted < 0 || position.emitted > self->row_count ||
        limit < 1) {
        return PyErr_Format(PyExc_ValueError, "expected a position and a limit");
    }
    Vector *groups = dense_ints(given);
    Vector *probed = groups ? vector_new(KIND_INT, limit) : NULL;
    Vector *built = probed ? vector_new(KIND_INT, limit) : NULL;
    if (built) position = list_matches(self, groups, position, probed, built);
    Py_XDECREF(groups);
    return Py_BuildValue("NN(nn)", probed, built, position.row, position.emitted);
}

static PyObject *mark_matched(BuildRows *self, PyObject *given) {
    Vector *groups = dense_ints(given);
    if (!groups) return NULL;
    for (Py_ssize_t row = 0; row < groups->length; row++) {
        if (is_group(self, groups->ints[row])) self->matched[groups->ints[row]] = true;
    }
    Py_DECREF(groups);
    Py_RETURN_NONE;
}

static Vector *matched_rows(BuildRows *self, PyObject *wanted) {
    Vector *rows = vector_new(KIND_INT, self->row_count);
    if (!rows) return NULL;
    rows->length = 0;
    for (Py_ssize_t group = 0; group < self->group_count; group++) {
        if (self->matched[group] != (wanted == Py_True)) continue;
        for (uint32_t at = self->starts[group]; at < self->starts[group + 1]; at++) {
            rows->ints[rows->length++] = self->rows[at];
        }
    }
    return rows;
}

/* Like a KeyTable's. Which groups were matched is each process's own. */
static PyObject *reduce(BuildRows *self, PyObject *unused) {
    return Py_BuildValue("N(nnNN)", PyObject_GetAttrString((PyObject *)Py_TYPE(self), "_map"),
                         self->group_count, self->row_count,
                         export_array(self->starts, (self->group_count + 1) * sizeof(uint32_t)),
                         export_array(self->rows, self->row_count * sizeof(uint32_t)));
}

static PyObject *map(PyTypeObject *type, PyObject *args) {
    BuildRows *self = (BuildRows *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->mapped = Py_NewRef(args);
    PyObject *starts, *rows;
    if (!PyArg_ParseTuple(args, "nnOO", &self->group_count, &self->row_count, &starts, &rows) ||
        !(self->matched = array_new(self->group_count, sizeof(bool))) ||
        !(self->starts = import_array(starts, (self->group_count + 1) * sizeof(uint32_t))) ||
        !(self->rows = import_array(rows, self->row_count * sizeof(uint32_t)))) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void build_rows_dealloc(BuildRows *self) {
    if (!self->mapped) {
        array_free(self->starts);
        array_free(self->rows);
    }
    Py_XDECREF(self->mapped);
    array_free(self->matched);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_nbytes(BuildRows *self, void *unused) {
    Py_ssize_t numbers = self->group_count + self->row_count;
    return PyLong_FromSsize_t(numbers * sizeof(uint32_t) + self->group_count * sizeof(bool));
}

static PyTypeObject BuildRowsType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.BuildRows",
    .tp_basicsize = sizeof(BuildRows),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = build_rows_new,
    .tp_dealloc = (destructor)build_rows_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"matches", (PyCFunction)matches, METH_VARARGS},
        {"mark_matched", (PyCFunction)mark_matched, METH_O},
        {"matched_rows", (PyCFunction)matched_rows, METH_O},
        {"__reduce__", (PyCFunction)reduce, METH_NOARGS},
        {"_map", (PyCFunction)map, METH_VARARGS | METH_CLASS},
        {NULL},
    },
    .tp_getset = (PyGetSetDef[]){{"nbytes", (getter)get_nbytes}, {NULL}},
};

EXPORT_TYPE(BuildRowsType)
