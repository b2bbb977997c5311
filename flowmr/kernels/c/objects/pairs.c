/* The loops over Python objects that a keyed verb runs for every pair. */
#include "simd/simd.h"
#include "vector/vector.h"

static PyObject *item_of(PyObject *record, Py_ssize_t position) {
    if (PyTuple_CheckExact(record) && position < PyTuple_GET_SIZE(record)) {
        return Py_NewRef(PyTuple_GET_ITEM(record, position));
    }
    Py_INCREF(record); /* Its own `__getitem__` might remove it from the list. */
    PyObject *item = PySequence_GetItem(record, position);
    Py_DECREF(record);
    return item;
}

static PyObject *items_at(PyObject *module, PyObject *args) {
    PyObject *records;
    unsigned char position;
    if (!PyArg_ParseTuple(args, "O!b", &PyList_Type, &records, &position)) return NULL;
    PyObject *items = PyList_New(0);
    for (Py_ssize_t row = 0; items && row < PyList_GET_SIZE(records); row++) {
        PyObject *item = item_of(PyList_GET_ITEM(records, row), position);
        if (!item || PyList_Append(items, item) < 0) Py_CLEAR(items);
        Py_XDECREF(item);
    }
    return items;
}

typedef struct {
    PyObject *totals, *absent, *add, *zero;
} Fold;

static PyObject *fold_value(const Fold *fold, int64_t group, PyObject *value) {
    if ((uint64_t)group >= (uint64_t)PyList_GET_SIZE(fold->totals)) {
        return PyErr_Format(PyExc_IndexError, "no such group");
    }
    PyObject *total = PyList_GET_ITEM(fold->totals, group);
    if (total == fold->absent && fold->zero == Py_None) return Py_NewRef(value);
    total = total == fold->absent ? PyObject_CallNoArgs(fold->zero) : Py_NewRef(total);
    if (!total) return NULL;
    PyObject *arguments[] = {total, value};
    PyObject *result = PyObject_Vectorcall(fold->add, arguments, 2, NULL);
    Py_DECREF(total);
    return result;
}

/* With many keys, each total is out of the cache. Three loads lead to a tuple's items, and each
 * needs the one before, so they are started this many rows apart. */
#define PREFETCH_ROWS 4

static PyObject **find_total(const Fold *fold, const Vector *groups, Py_ssize_t row) {
    if (row >= groups->length) return NULL;
    uint64_t group = int_at(groups, row);
    bool exists = group < (uint64_t)PyList_GET_SIZE(fold->totals);
    return exists ? &PySequence_Fast_ITEMS(fold->totals)[group] : NULL;
}

/* Inlined by force, or else GCC drops the call as having no effect. */
ALWAYS_INLINE void prefetch_totals(const Fold *fold, const Vector *groups, Py_ssize_t row) {
    __builtin_prefetch(find_total(fold, groups, row + 3 * PREFETCH_ROWS));
    PyObject **total = find_total(fold, groups, row + 2 * PREFETCH_ROWS);
    if (total) {
        __builtin_prefetch((char *)*total - 2 * sizeof(void *)); /* the collector's header */
        __builtin_prefetch((char *)*total + sizeof(PyTupleObject));
    }
    total = find_total(fold, groups, row + PREFETCH_ROWS);
    if (!total || !PyTuple_CheckExact(*total)) return;
    for (Py_ssize_t i = 0; i < Py_MIN(PyTuple_GET_SIZE(*total), 8); i++) {
        __builtin_prefetch(PyTuple_GET_ITEM(*total, i));
    }
}

/* A tuple of numbers is in no cycle, and the collector would untrack it too. Doing so while it is
 * new saves writing to its two neighbours in the collector's list once they have left the cache. */
static void untrack_if_flat(PyObject *total) {
    if (!PyTuple_CheckExact(total)) return;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(total); i++) {
        if (PyType_IS_GC(Py_TYPE(PyTuple_GET_ITEM(total, i)))) return;
    }
    if (PyObject_GC_IsTracked(total)) PyObject_GC_UnTrack(total);
}

static PyObject *fold_objects(PyObject *module, PyObject *args) {
    Fold fold;
    Vector *groups;
    PyObject *values;
    if (!PyArg_ParseTuple(args, "O!OO!OOO", &PyList_Type, &fold.totals, &fold.absent, &VectorType,
                          &groups, &values, &fold.add, &fold.zero)) {
        return NULL;
    }
    if (groups->kind != KIND_INT || !PyIter_Check(values)) {
        return PyErr_Format(PyExc_TypeError, "expected group numbers and an iterator");
    }
    for (Py_ssize_t row = 0; row < groups->length; row++) {
        prefetch_totals(&fold, groups, row);
        PyObject *value = PyIter_Next(values);
        if (!value)
            return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "too few values");
        int64_t group = int_at(groups, row);
        PyObject *total = fold_value(&fold, group, value);
        Py_DECREF(value);
        if (!total) return NULL;
        untrack_if_flat(total);
        if (PyList_SetItem(fold.totals, group, total) < 0) return NULL;
    }
    Py_RETURN_NONE;
}

EXPORT_FUNCTIONS({"items_at", items_at, METH_VARARGS}, {"fold_objects", fold_objects, METH_VARARGS})
