/* Vectors of row numbers, with which the keyed operators select and partition rows. */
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

static PyObject *split_rows(const Vector *partitions, Py_ssize_t count, Py_ssize_t *sizes) {
    for (Py_ssize_t row = 0; row < partitions->length; row++) {
        if ((uint64_t)partitions->ints[row] >= (uint64_t)count) {
            return PyErr_Format(PyExc_IndexError, "no such partition");
        }
        sizes[partitions->ints[row]]++;
    }
    Vector *rows = vector_new(KIND_INT, partitions->length);
    if (!rows) return NULL;
    Py_ssize_t *next = sizes;
    for (Py_ssize_t partition = 0, start = 0; partition < count; partition++) {
        Py_ssize_t size = sizes[partition];
        next[partition] = start;
        start += size;
    }
    for (Py_ssize_t row = 0; row < partitions->length; row++) {
        rows->ints[next[partitions->ints[row]]++] = row;
    }

    PyObject *parts = PyList_New(count);
    for (Py_ssize_t partition = 0; parts && partition < count; partition++) {
        Vector *part = vector_slice(rows, partition ? next[partition - 1] : 0, next[partition]);
        PyList_SET_ITEM(parts, partition, (PyObject *)part);
        if (!part) Py_CLEAR(parts);
    }
    Py_DECREF(rows);
    return parts;
}

static PyObject *rows_by_partition(PyObject *module, PyObject *args) {
    PyObject *given;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "On", &given, &count)) return NULL;
    Vector *partitions = dense_ints(given);
    if (!partitions) return NULL;
    Py_ssize_t *sizes = PyMem_Calloc(count, sizeof *sizes);
    PyObject *parts = sizes ? split_rows(partitions, count, sizes) : PyErr_NoMemory();
    PyMem_Free(sizes);
    Py_DECREF(partitions);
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
        for (Py_ssize_t at = 0; at < groups->length; at += STRIPE) {
            Py_ssize_t count = Py_MIN(STRIPE, groups->length - at);
            uint64_t missing = 0;
            for (int i = 0; i < count; i++) missing |= (uint64_t)groups->ints[at + i] >> 63 << i;
            next = append_rows(next, at, (wanted ? ~missing : missing) & first_bits(count));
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

EXPORT_FUNCTIONS(
    {"count_from", (PyCFunction)count_from, METH_VARARGS},
    {"rows_by_partition", rows_by_partition, METH_VARARGS},
    {"rows_found", (PyCFunction)rows_found, METH_VARARGS},
    {"first_non_pair", first_non_pair, METH_O}
)
