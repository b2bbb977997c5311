/* From a Vector to the buffers of an Arrow array: bool, int64, double, string, list or struct. */
#include "vector/vector.h"

/* A bit for each byte, set where the byte is `wanted`. */
static PyObject *pack_bits(const uint8_t *bytes, Py_ssize_t length, uint8_t wanted) {
    PyObject *buffer = PyBytes_FromStringAndSize(NULL, (length + 7) / 8);
    if (!buffer) return NULL;
    uint8_t *bits = memset(PyBytes_AS_STRING(buffer), 0, PyBytes_GET_SIZE(buffer));
    for (Py_ssize_t row = 0; row < length; row++) {
        bits[row / 8] |= (bytes[row] == wanted) << row % 8;
    }
    return buffer;
}

static PyObject *pack_offsets(const Vector *v, Py_ssize_t *total) {
    PyObject *buffer = PyBytes_FromStringAndSize(NULL, (v->length + 1) * sizeof(int32_t));
    if (!buffer) return NULL;
    int32_t *offsets = (int32_t *)PyBytes_AS_STRING(buffer);
    offsets[0] = *total = 0;
    for (Py_ssize_t row = 0; row < v->length; row++) {
        *total += v->kind == KIND_STR ? v->texts[row].size : v->spans[row].size;
        offsets[row + 1] = (int32_t)*total;
    }
    if (*total <= INT32_MAX) return buffer;
    Py_DECREF(buffer);
    return PyErr_Format(PyExc_OverflowError, "one batch holds more than an Arrow array can");
}

static PyObject *pack_text(const Vector *v, Py_ssize_t total) {
    PyObject *buffer = PyBytes_FromStringAndSize(NULL, total);
    if (!buffer) return NULL;
    char *next = PyBytes_AS_STRING(buffer);
    for (Py_ssize_t row = 0; row < v->length; row++) {
        memcpy(next, v->texts[row].data, v->texts[row].size);
        next += v->texts[row].size;
    }
    return buffer;
}

static PyObject *pack(const Vector *v, PyObject *validity) {
    PyObject *offsets;
    Py_ssize_t total;
    switch (v->kind) {
    case KIND_BOOL: return Py_BuildValue("(ON)", validity, pack_bits(v->bools, v->length, 1));
    case KIND_INT:
    case KIND_FLOAT:
        return Py_BuildValue("(ON)", validity, PyBytes_FromStringAndSize(v->values, v->length * 8));
    case KIND_LIST: return Py_BuildValue("(ON)", validity, pack_offsets(v, &total));
    case KIND_STR:
        if (!(offsets = pack_offsets(v, &total))) return NULL;
        return Py_BuildValue("(ONN)", validity, offsets, pack_text(v, total));
    default: return PyTuple_Pack(1, validity);
    }
}

static PyObject *pack_arrow(PyObject *module, PyObject *vector) {
    if (!is_vector(vector)) return PyErr_Format(PyExc_TypeError, "expected a Vector");
    Vector *v = vector_dense((Vector *)vector);
    if (!v) return NULL;
    PyObject *validity = v->nulls ? pack_bits(v->nulls, v->length, 0) : Py_NewRef(Py_None);
    PyObject *buffers = validity ? pack(v, validity) : NULL;
    Py_XDECREF(validity);
    Py_DECREF(v);
    return buffers;
}

EXPORT_FUNCTIONS({"pack_arrow", pack_arrow, METH_O})
