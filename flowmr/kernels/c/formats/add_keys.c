/* Constant columns for dicts that differ in shape, and so have no columns of their own. */
#include "value/value.h"
#include "vector/vector.h"

#define MAX_HEAP_BYTES (256 << 20)

/* False if a row is no dict. */
static bool fill_rows(Heap *heap, const Vector *records, PyObject *defaults, Value *rows) {
    if (heap_overflows(heap)) return false;
    Value added = value_from_object(heap, defaults, true);
    if (added.type != TYPE_DICT) return false;
    for (Py_ssize_t row = 0; row < records->length; row++) {
        Value record = frozen_value_at(heap, records, row);
        if (record.type != TYPE_DICT) return false;
        rows[row] = dict_copy(heap, TYPE_DICT, record.dict);
        Dict *copy = rows[row].dict;
        for (uint32_t i = 0; i < added.dict->size; i++) {
            Py_ssize_t size = copy->size, position = dict_insert(heap, copy, added.dict->keys[i]);
            if (position < 0) return false;
            if (position == size) copy->values[position] = added.dict->values[i];
        }
        copy->frozen = true;
    }
    return true;
}

static PyObject *add_missing_keys(PyObject *module, PyObject *args) {
    Vector *records;
    PyObject *defaults, *result = NULL;
    Heap heap;
    if (!PyArg_ParseTuple(args, "O!O!", &VectorType, &records, &PyDict_Type, &defaults))
        return NULL;
    if (heap_init(&heap, MAX_HEAP_BYTES) < 0) return NULL;
    PyObject *owner =
        Py_BuildValue("(ONOO)", records, PyDict_Copy(defaults), heap.blocks, heap.objects);
    Buffer *rows = owner ? buffer_new(records->length * sizeof(Value)) : NULL;
    if (rows && fill_rows(&heap, records, defaults, (Value *)rows->data)) {
        result = (PyObject *)vector_from_values((Value *)rows->data, records->length, owner);
    }
    Py_XDECREF(rows);
    Py_XDECREF(owner);
    heap_free(&heap);
    return result || PyErr_Occurred() ? result : Py_NewRef(Py_None);
}

EXPORT_FUNCTIONS({"add_missing_keys", add_missing_keys, METH_VARARGS})
