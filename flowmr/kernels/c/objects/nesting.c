/* Checks how deeply values nest, before they go to a library that would recurse without limit. */
#include "module.h"

#include <stdbool.h>

static bool is_deeper(PyObject *value, int levels) {
    if (PyTuple_Check(value) || PyList_Check(value)) {
        if (levels <= 0) return true;
        for (Py_ssize_t i = 0; i < Py_SIZE(value); i++) {
            if (is_deeper(PySequence_Fast_GET_ITEM(value, i), levels - 1)) return true;
        }
    } else if (PyDict_Check(value)) {
        if (levels <= 0) return true;
        PyObject *item;
        for (Py_ssize_t position = 0; PyDict_Next(value, &position, NULL, &item);) {
            if (is_deeper(item, levels - 1)) return true;
        }
    }
    return false;
}

static PyObject *any_deeper(PyObject *module, PyObject *args) {
    PyObject *values;
    unsigned char levels;
    if (!PyArg_ParseTuple(args, "O!b", &PyList_Type, &values, &levels)) return NULL;
    return PyBool_FromLong(is_deeper(values, levels + 1));
}

EXPORT_FUNCTIONS({"any_deeper", any_deeper, METH_VARARGS})
