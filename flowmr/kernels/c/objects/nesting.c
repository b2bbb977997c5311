/* How deep values nest. Asked before a library that would recurse without limit is given them. */
#include <Python.h>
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
        for (Py_ssize_t place = 0; PyDict_Next(value, &place, NULL, &item);) {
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

static PyMethodDef functions[] = {
    {"any_deeper", any_deeper, METH_VARARGS},
    {NULL},
};

int add_nesting(PyObject *module) { return PyModule_AddFunctions(module, functions); }
