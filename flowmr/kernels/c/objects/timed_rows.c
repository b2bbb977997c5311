/* TimedRows: an iterator over a list, which ends early once some seconds have passed.
 *
 * It lets a Python loop notice that its rows have become slow, at no cost for each row in Python.
 */
#include "module.h"

#include <time.h>

/* The clock is read once in this many rows. */
#define CLOCK_ROWS 16

typedef struct {
    PyObject_HEAD
    PyObject *rows;
    Py_ssize_t next;
    double deadline;
} TimedRows;

static double read_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static PyObject *rows_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *rows;
    double seconds;
    if (!PyArg_ParseTuple(args, "O!d", &PyList_Type, &rows, &seconds)) return NULL;
    TimedRows *self = (TimedRows *)type->tp_alloc(type, 0);
    if (!self) return NULL;
    self->rows = Py_NewRef(rows);
    self->deadline = read_clock() + seconds;
    return (PyObject *)self;
}

static PyObject *next_row(TimedRows *self) {
    if (self->next >= PyList_GET_SIZE(self->rows)) return NULL;
    if (self->next % CLOCK_ROWS == CLOCK_ROWS - 1 && read_clock() > self->deadline) return NULL;
    return Py_NewRef(PyList_GET_ITEM(self->rows, self->next++));
}

static PyObject *get_taken(TimedRows *self, void *unused) { return PyLong_FromSsize_t(self->next); }

static void rows_dealloc(TimedRows *self) {
    Py_DECREF(self->rows);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject TimedRowsType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.TimedRows",
    .tp_basicsize = sizeof(TimedRows),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = rows_new,
    .tp_dealloc = (destructor)rows_dealloc,
    .tp_iter = PyObject_SelfIter,
    .tp_iternext = (iternextfunc)next_row,
    .tp_getset = (PyGetSetDef[]){{"taken", (getter)get_taken}, {NULL}},
};

EXPORT_TYPE(TimedRowsType)
