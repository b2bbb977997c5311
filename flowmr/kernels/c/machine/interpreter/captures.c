/* The values of what a function captured, which are converted once and frozen.
 *
 * An instance that something else refers to stays an object. Its attributes are read from there.
 */
#include "machine/interpreter/machine.h"

static Value address_of(PyObject *object) { return make_int((intptr_t)object); }

Value convert_captured(Machine *machine, PyObject *object) {
    Heap *heap = &machine->program;
    Py_ssize_t first = PyList_GET_SIZE(heap->objects);
    Value value = value_from_object(heap, object, true);
    for (Py_ssize_t i = first; i < PyList_GET_SIZE(heap->objects); i++) {
        dict_insert(heap, machine->captured_objects, address_of(PyList_GET_ITEM(heap->objects, i)));
    }
    return value;
}

/* A container that is converted outside any machine, so that it outlives them. */
typedef struct {
    PyObject_HEAD
    Heap heap;
    Value value;
} ConvertedCapture;

static int convert_into(ConvertedCapture *self, PyObject *container) {
    if (heap_overflows(&self->heap)) return PyErr_NoMemory(), -1;
    self->value = value_from_object(&self->heap, container, true);
    return 0;
}

static PyObject *converted_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    PyObject *container;
    if (!PyArg_ParseTuple(args, "O", &container)) return NULL;
    ConvertedCapture *self = (ConvertedCapture *)type->tp_alloc(type, 0);
    if (self && (heap_init(&self->heap, UINT32_MAX) < 0 || convert_into(self, container) < 0)) {
        Py_CLEAR(self);
    }
    return (PyObject *)self;
}

static void converted_dealloc(ConvertedCapture *self) {
    heap_free(&self->heap);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject ConvertedCaptureType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "flowmr.kernels._native.ConvertedCapture",
    .tp_basicsize = sizeof(ConvertedCapture),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = converted_new,
    .tp_dealloc = (destructor)converted_dealloc,
};

EXPORT_TYPE(ConvertedCaptureType)

Value load_captured(Machine *machine, PyObject *object) {
    if (Py_IS_TYPE(object, &ConvertedCaptureType)) return ((ConvertedCapture *)object)->value;
    Py_ssize_t found = dict_find(machine->captured, address_of(object));
    if (found >= 0) return machine->captured->values[found];
    heap_own(&machine->program, Py_NewRef(object));
    Value value = convert_captured(machine, object);
    dict_store(&machine->program, machine->captured, address_of(object), value);
    return value;
}

/* A new reference, or NULL with no exception set. It runs none of the class's code. */
static PyObject *find_stored(PyObject *object, PyObject *name) {
    PyObject *member = _PyType_Lookup(Py_TYPE(object), name), *found = NULL;
    if (member && Py_IS_TYPE(member, &PyMemberDescr_Type)) {
        found = PyMemberDescr_Type.tp_descr_get(member, object, NULL);
    } else if (!member || !Py_TYPE(member)->tp_descr_set) {
        PyObject *attributes = PyObject_GenericGetDict(object, NULL);
        found = attributes ? Py_XNewRef(PyDict_GetItemWithError(attributes, name)) : NULL;
        Py_XDECREF(attributes);
    }
    if (!found) PyErr_Clear();
    return found;
}

bool read_stored(Machine *machine, PyObject *object, PyObject *name, Value *result) {
    PyObject *stored = heap_own(&machine->run.heap, find_stored(object, name));
    if (!stored) return false;
    *result = dict_find(machine->captured_objects, address_of(object)) >= 0
                  ? load_captured(machine, stored)
                  : value_from_object(&machine->run.heap, stored, true);
    return true;
}
