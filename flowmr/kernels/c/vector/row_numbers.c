/* Vectors of row numbers, with which the keyed operators choose and divide rows. */
#include "hash/keys.h"
#include "text/byte_masks.h"

Vector *dense_ints(PyObject *object) {
    Vector *v = (Vector *)object;
    if (is_vector(object) && v->length == 0) return vector_new(KIND_INT, 0);
    if (is_vector(object) && v->kind == KIND_INT && !v->nulls) return vector_dense(v);
    PyErr_SetString(PyExc_TypeError, "expected a vector of ints");
    return NULL;
}

static Vector *count_from(PyObject *module, PyObject *args) {
    long long first;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "Ln", &first, &count)) return NULL;
    Vector *numbers = vector_new(KIND_INT, Py_MAX(count, 0));
    for (Py_ssize_t i = 0; numbers && i < count; i++) numbers->ints[i] = (uint64_t)first + i;
    return numbers;
}

static PyObject *fill_shares(const Vector *shares, Py_ssize_t count, Py_ssize_t *sizes) {
    for (Py_ssize_t row = 0; row < shares->length; row++) {
        if ((uint64_t)shares->ints[row] >= (uint64_t)count) {
            return PyErr_Format(PyExc_IndexError, "no such share");
        }
        sizes[shares->ints[row]]++;
    }
    Vector *rows = vector_new(KIND_INT, shares->length);
    if (!rows) return NULL;
    Py_ssize_t *next = sizes;
    for (Py_ssize_t share = 0, start = 0; share < count; share++) {
        Py_ssize_t size = sizes[share];
        next[share] = start;
        start += size;
    }
    for (Py_ssize_t row = 0; row < shares->length; row++) {
        rows->ints[next[shares->ints[row]]++] = row;
    }

    PyObject *parts = PyList_New(count);
    for (Py_ssize_t share = 0; parts && share < count; share++) {
        Vector *part = vector_slice(rows, share ? next[share - 1] : 0, next[share]);
        PyList_SET_ITEM(parts, share, (PyObject *)part);
        if (!part) Py_CLEAR(parts);
    }
    Py_DECREF(rows);
    return parts;
}

static PyObject *rows_by_partition(PyObject *module, PyObject *args) {
    PyObject *given;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "On", &given, &count)) return NULL;
    Vector *shares = dense_ints(given);
    if (!shares) return NULL;
    Py_ssize_t *sizes = PyMem_Calloc(count, sizeof *sizes);
    PyObject *parts = sizes ? fill_shares(shares, count, sizes) : PyErr_NoMemory();
    PyMem_Free(sizes);
    Py_DECREF(shares);
    return parts;
}

static Vector *rows_found(PyObject *module, PyObject *args) {
    PyObject *given;
    int wanted;
    if (!PyArg_ParseTuple(args, "Op", &given, &wanted)) return NULL;
    Vector *groups = dense_ints(given);
    if (!groups) return NULL;
    Vector *rows = vector_new(KIND_INT, groups->length);
    if (rows) {
        int64_t *next = rows->ints;
        for (Py_ssize_t at = 0; at < groups->length; at += WINDOW) {
            Py_ssize_t count = Py_MIN(WINDOW, groups->length - at);
            uint64_t missing = 0;
            for (int i = 0; i < count; i++) missing |= (uint64_t)groups->ints[at + i] >> 63 << i;
            next = append_rows(next, at, (wanted ? ~missing : missing) & within(count));
        }
        rows->length = next - rows->ints;
    }
    Py_DECREF(groups);
    return rows;
}

static PyObject *first_non_pair(PyObject *module, PyObject *records) {
    if (!PyList_Check(records)) return PyErr_Format(PyExc_TypeError, "expected a list");
    for (Py_ssize_t row = 0; row < PyList_GET_SIZE(records); row++) {
        PyObject *record = PyList_GET_ITEM(records, row);
        if (!(PyTuple_Check(record) || PyList_Check(record)) || Py_SIZE(record) != 2) {
            return PyLong_FromSsize_t(row);
        }
    }
    Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
    {"count_from", (PyCFunction)count_from, METH_VARARGS},
    {"rows_by_partition", rows_by_partition, METH_VARARGS},
    {"rows_found", (PyCFunction)rows_found, METH_VARARGS},
    {"first_non_pair", first_non_pair, METH_O},
    {NULL},
};

int add_row_numbers(PyObject *module) { return PyModule_AddFunctions(module, functions); }
