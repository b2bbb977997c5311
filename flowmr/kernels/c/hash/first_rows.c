/* The row of least rank in each group of a KeyTable.
 *
 * The caller keeps the rows themselves. Each row that takes the lead is given the next ticket,
 * counting from 0, and a ticket is marked when its row is overtaken.
 */
#include "hash/keys.h"

typedef struct {
    int64_t rank;
    Py_ssize_t ticket;
} Leader;

typedef struct {
    PyObject_HEAD
    Leader *leaders;
    Py_ssize_t count, capacity;
    bool *overtaken;
    Py_ssize_t tickets, ticket_capacity;
} FirstRows;

static Vector *rows_that_lead(FirstRows *self, const Vector *groups, const Vector *ranks) {
    Py_ssize_t length = groups->length;
    if (ranks->length != length) return (Vector *)PyErr_Format(PyExc_ValueError, "lengths differ");
    if (reserve_items(&self->leaders, &self->capacity, self->count + length, sizeof(Leader)) < 0 ||
        reserve_items(&self->overtaken, &self->ticket_capacity, self->tickets + length, 1) < 0) {
        return NULL;
    }
    Vector *rows = vector_new(KIND_INT, length);
    if (!rows) return NULL;
    rows->length = 0;
    for (Py_ssize_t row = 0; row < length; row++) {
        int64_t group = groups->ints[row], rank = ranks->ints[row];
        if ((uint64_t)group < (uint64_t)self->count) {
            if (rank >= self->leaders[group].rank) continue;
            self->overtaken[self->leaders[group].ticket] = true;
        } else if (group == self->count) {
            self->count++;
        } else {
            Py_DECREF(rows);
            return (Vector *)PyErr_Format(PyExc_IndexError, "groups must first appear in order");
        }
        self->leaders[group] = (Leader){rank, self->tickets};
        self->overtaken[self->tickets++] = false;
        rows->ints[rows->length++] = row;
    }
    return rows;
}

static Vector *offer(FirstRows *self, PyObject *args) {
    PyObject *given_groups, *given_ranks;
    if (!PyArg_ParseTuple(args, "OO", &given_groups, &given_ranks)) return NULL;
    Vector *groups = dense_ints(given_groups);
    Vector *ranks = groups ? dense_ints(given_ranks) : NULL;
    Vector *rows = ranks ? rows_that_lead(self, groups, ranks) : NULL;
    Py_XDECREF(groups);
    Py_XDECREF(ranks);
    return rows;
}

static Vector *still_first(FirstRows *self, PyObject *args) {
    Py_ssize_t start, stop;
    if (!PyArg_ParseTuple(args, "nn", &start, &stop)) return NULL;
    Py_ssize_t count = PySlice_AdjustIndices(self->tickets, &start, &stop, 1);
    Vector *rows = vector_new(KIND_INT, count);
    if (!rows) return NULL;
    rows->length = 0;
    for (Py_ssize_t row = 0; row < count; row++) {
        if (!self->overtaken[start + row]) rows->ints[rows->length++] = row;
    }
    return rows;
}

static void leaders_dealloc(FirstRows *self) {
    array_free(self->leaders);
    array_free(self->overtaken);
    Py_TYPE(self)->tp_free(self);
}

static PyObject *get_nbytes(FirstRows *self, void *unused) {
    return PyLong_FromSsize_t(self->count * sizeof(Leader) + self->tickets);
}

static PyTypeObject LeadersType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.FirstRows",
    .tp_basicsize = sizeof(FirstRows),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = PyType_GenericNew,
    .tp_dealloc = (destructor)leaders_dealloc,
    .tp_methods = (PyMethodDef[]){
        {"offer", (PyCFunction)offer, METH_VARARGS},
        {"still_first", (PyCFunction)still_first, METH_VARARGS},
        {NULL},
    },
    .tp_getset = (PyGetSetDef[]){{"nbytes", (getter)get_nbytes}, {NULL}},
};

int add_leaders(PyObject *module) { return PyModule_AddType(module, &LeadersType); }
