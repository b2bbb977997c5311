/* Which windows each row goes into. Windows are known here by their numbers alone. */
#include "hash/keys.h"

/* Numbers stay within this, so that no sum of two overflows. */
#define FARTHEST (INT64_C(1) << 61)

static bool is_near(int64_t number) { return number >= -FARTHEST && number <= FARTHEST; }

typedef struct {
    const Vector *before, *last, *due;
    long long width, closed;
    Py_ssize_t count, late;
} Sweep;

/* Counts the places of the rows, and writes them down if there is somewhere to. */
static bool sweep(Sweep *s, int64_t *rows, int64_t *numbers) {
    for (Py_ssize_t row = 0; row < s->last->length; row++) {
        int64_t before = s->before->ints[row], last = s->last->ints[row], due = s->due->ints[row];
        if (!is_near(before) || !is_near(last) || !is_near(due)) return false;
        before -= s->width;
        s->late += Py_MAX(0, Py_MIN(last, s->closed) - before);
        for (int64_t number = Py_MAX(before, s->closed) + 1; number <= last; number++, s->count++) {
            if (rows) rows[s->count] = row, numbers[s->count] = number;
        }
        s->closed = Py_MAX(s->closed, due - s->width);
    }
    return true;
}

static PyObject *places_of(Sweep s) {
    Sweep trial = s;
    bool alike = s.before->length == s.last->length && s.due->length == s.last->length;
    if (!alike || !is_near(s.width) || !is_near(s.closed) || !sweep(&trial, NULL, NULL)) {
        return PyErr_Format(PyExc_ValueError, "these are not the numbers of windows");
    }
    Vector *rows = vector_new(KIND_INT, trial.count);
    Vector *numbers = rows ? vector_new(KIND_INT, trial.count) : NULL;
    if (!numbers) {
        Py_XDECREF(rows);
        return NULL;
    }
    sweep(&s, rows->ints, numbers->ints);
    return Py_BuildValue("NNnL", rows, numbers, s.late, s.closed);
}

static PyObject *assign_windows(PyObject *module, PyObject *args) {
    PyObject *given[3];
    Sweep s = {0};
    if (!PyArg_ParseTuple(args, "OOOLL", given, given + 1, given + 2, &s.width, &s.closed)) {
        return NULL;
    }
    s.before = dense_ints(given[0]);
    s.last = s.before ? dense_ints(given[1]) : NULL;
    s.due = s.last ? dense_ints(given[2]) : NULL;
    PyObject *places = s.due ? places_of(s) : NULL;
    Py_XDECREF(s.before);
    Py_XDECREF(s.last);
    Py_XDECREF(s.due);
    return places;
}

static PyObject *greatest_int(PyObject *module, PyObject *given) {
    Vector *v = dense_ints(given);
    if (!v) return NULL;
    int64_t greatest = INT64_MIN;
    for (Py_ssize_t row = 0; row < v->length; row++) greatest = Py_MAX(greatest, v->ints[row]);
    Py_DECREF(v);
    return PyLong_FromLongLong(greatest);
}

static PyMethodDef functions[] = {
    {"assign_windows", assign_windows, METH_VARARGS},
    {"greatest_int", greatest_int, METH_O},
    {NULL},
};

int add_windows(PyObject *module) { return PyModule_AddFunctions(module, functions); }
