/* KeyTable, as Python sees it. */
#include "hash/key_table.h"
#include "vector/mapped.h"

static PyObject *insert(KeyTable *table, PyObject *keys) {
    if (table->mapped) return PyErr_Format(PyExc_TypeError, "a mapped table is read-only");
    Py_ssize_t length = count_keys(keys);
    Vector *new_rows = length < 0 ? NULL : vector_new(KIND_INT, length);
    if (!new_rows) return NULL;
    new_rows->length = 0;
    return Py_BuildValue("NN", look_up_keys(table, keys, length, new_rows), new_rows);
}

static Vector *find(KeyTable *table, PyObject *keys) {
    Py_ssize_t length = count_keys(keys);
    return length < 0 ? NULL : look_up_keys(table, keys, length, NULL);
}

static Vector *stored_keys(KeyTable *table, PyObject *args) {
    Py_ssize_t start, stop, max_bytes;
    if (!PyArg_ParseTuple(args, "nnn", &start, &stop, &max_bytes)) return NULL;
    return read_keys(table, start, stop, max_bytes);
}

static PyObject *table_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    const char *seed;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "y#", &seed, &size)) return NULL;
    if (size != sizeof(Seed)) return PyErr_Format(PyExc_ValueError, "a seed is 16 bytes");
    KeyTable *table = (KeyTable *)type->tp_alloc(type, 0);
    if (!table) return NULL;
    memcpy(&table->slots.seed, seed, size);
    if (reserve_keys(table, 1) < 0) Py_CLEAR(table);
    if (table) table->keys[0] = key_of_form(FORM_NO_KEY, 0, 0);
    return (PyObject *)table;
}

/* For other processes of this run, which use the arrays in place. Checkpoints never hold it. */
static PyObject *reduce(KeyTable *table, PyObject *unused) {
    return Py_BuildValue(
        "N(y#NNN)", PyObject_GetAttrString((PyObject *)Py_TYPE(table), "_map"),
        (const char *)table + sizeof(PyObject), (Py_ssize_t)(sizeof *table - sizeof(PyObject)),
        export_array(table->slots.first, slot_count(table->slots) * sizeof(uint32_t)),
        export_array(table->keys, (table->count + 1) * sizeof(Key)),
        export_array(table->overflow, table->overflow_size));
}

static PyObject *map(PyTypeObject *type, PyObject *args) {
    Text fields;
    PyObject *slots, *keys, *overflow;
    if (!PyArg_ParseTuple(args, "y#OOO", &fields.data, &fields.size, &slots, &keys, &overflow)) {
        return NULL;
    }
    if (fields.size != sizeof(KeyTable) - sizeof(PyObject)) {
        return PyErr_Format(PyExc_ValueError, "a pickled table is damaged");
    }
    KeyTable *table = (KeyTable *)type->tp_alloc(type, 0);
    if (!table) return NULL;
    memcpy((char *)table + sizeof(PyObject), fields.data, fields.size);
    table->mapped = Py_NewRef(args);
    if (!(table->slots.first = import_array(slots, slot_count(table->slots) * sizeof(uint32_t))) ||
        !(table->keys = import_array(keys, (table->count + 1) * sizeof(Key))) ||
        (table->overflow && !(table->overflow = import_array(overflow, table->overflow_size)))) {
        Py_CLEAR(table);
    }
    return (PyObject *)table;
}

static void table_dealloc(KeyTable *table) {
    if (!table->mapped) {
        array_free(table->slots.first);
        array_free(table->keys);
        array_free(table->overflow);
    }
    Py_XDECREF(table->mapped);
    Py_TYPE(table)->tp_free(table);
}

static Py_ssize_t length(KeyTable *table) { return table->count; }

static PyObject *get_nbytes(KeyTable *table, void *unused) {
    size_t slot_bytes = slot_count(table->slots) * sizeof(uint32_t);
    return PyLong_FromSize_t(slot_bytes + table->count * sizeof(Key) + table->overflow_size);
}

static PyTypeObject KeyTableType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.KeyTable",
    .tp_basicsize = sizeof(KeyTable),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = table_new,
    .tp_dealloc = (destructor)table_dealloc,
    .tp_as_sequence = &(PySequenceMethods){.sq_length = (lenfunc)length},
    .tp_methods =
        (PyMethodDef[]){
            {"insert", (PyCFunction)insert, METH_O},
            {"find", (PyCFunction)find, METH_O},
            {"stored_keys", (PyCFunction)stored_keys, METH_VARARGS},
            {"__reduce__", (PyCFunction)reduce, METH_NOARGS},
            {"_map", (PyCFunction)map, METH_VARARGS | METH_CLASS},
            {NULL},
        },
    .tp_getset = (PyGetSetDef[]){{"nbytes", (getter)get_nbytes}, {NULL}},
};

EXPORT_TYPE(KeyTableType)
