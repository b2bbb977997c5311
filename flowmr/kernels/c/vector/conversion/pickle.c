/* The pickled form of a vector, which crosses rings and is stored in checkpoints:
 *
 *     Vector._restore(kind, length, constant, ascii, nulls, numbers, text, children, shape)
 *
 * `numbers` has one little-endian number for each slot: the value, or the size of the text or
 * list. All have the least width (1, 2, 4 or 8 bytes) that holds them. `text` is the strings end
 * to end. `shape` is a dict's names, a namedtuple's class, an instance's names and class, the
 * tzinfo of datetimes, or None.
 *
 * Cells have no `nulls` or `numbers`. Their `text` and `shape` are what value/pack.c makes of them.
 */
#include "value/calendar.h"

/* The last eight bytes of each slot, as a strided array: the value, or a text's or list's size. */
typedef struct {
    char *first;
    Py_ssize_t stride, count;
} Numbers;

_Static_assert(offsetof(Text, size) == 8 && offsetof(Span, size) == 8, "sizes end their slots");
_Static_assert(PY_LITTLE_ENDIAN, "narrowing keeps the first bytes of a number");

static Numbers numbers_of(const Vector *v) {
    Py_ssize_t stride = slot_size(v->kind);
    return (Numbers){(char *)v->values + stride - 8, stride, stored_rows(v)};
}

static int least_width(Numbers numbers) {
    uint64_t magnitudes = 0;
    for (Py_ssize_t i = 0; i < numbers.count; i++) {
        int64_t number;
        memcpy(&number, numbers.first + i * numbers.stride, 8);
        magnitudes |= number ^ (number >> 63);
    }
    return magnitudes <= INT8_MAX    ? 1
           : magnitudes <= INT16_MAX ? 2
           : magnitudes <= INT32_MAX ? 4
                                     : 8;
}

ALWAYS_INLINE void narrow(char *packed, Numbers numbers, int width) {
    for (Py_ssize_t i = 0; i < numbers.count; i++) {
        memcpy(packed + i * width, numbers.first + i * numbers.stride, width);
    }
}

ALWAYS_INLINE void widen(const char *packed, Numbers numbers, int width) {
    for (Py_ssize_t i = 0; i < numbers.count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, packed + i * width, width);
        int64_t number = (int64_t)(bits << (64 - 8 * width)) >> (64 - 8 * width);
        memcpy(numbers.first + i * numbers.stride, &number, 8);
    }
}

#define AT_WIDTH(convert, packed, numbers, width) \
    ((width) == 1   ? convert(packed, numbers, 1) \
     : (width) == 2 ? convert(packed, numbers, 2) \
     : (width) == 4 ? convert(packed, numbers, 4) \
                    : convert(packed, numbers, 8))

static PyObject *pack_numbers(const Vector *v) {
    if (slot_size(v->kind) < 8) {
        return PyBytes_FromStringAndSize(v->values, slot_size(v->kind) * stored_rows(v));
    }
    Numbers numbers = numbers_of(v);
    int width = least_width(numbers);
    PyObject *packed = PyBytes_FromStringAndSize(NULL, numbers.count * width);
    if (packed) AT_WIDTH(narrow, PyBytes_AS_STRING(packed), numbers, width);
    return packed;
}

static PyObject *pack_text(const Vector *v) {
    Py_ssize_t count = has_texts(v) ? stored_rows(v) : 0, total = 0;
    for (Py_ssize_t slot = 0; slot < count; slot++) total += v->texts[slot].size;
    PyObject *packed = PyBytes_FromStringAndSize(NULL, total + PADDING);
    if (!packed) return NULL;
    char *next = PyBytes_AS_STRING(packed);
    for (Py_ssize_t slot = 0; slot < count; slot++) next = copy_text(next, v->texts[slot]);
    _PyBytes_Resize(&packed, total);
    return packed;
}

static PyObject *pack_children(Vector *v) {
    if (v->kind != KIND_LIST) return Py_NewRef(v->children ? v->children : Py_None);
    Vector *slots = vector_slice(v, 0, stored_rows(v));
    Vector *items = slots ? vector_flatten(slots) : NULL;
    Py_XDECREF(slots);
    return Py_BuildValue("(N)", items);
}

static PyObject *pack_shape(const Vector *v) {
    if (v->kind == KIND_INSTANCE) return PyTuple_Pack(2, v->names, v->record_class);
    return Py_NewRef(v->names          ? v->names
                     : v->record_class ? v->record_class
                                       : tzinfo_of_zone(v->zone));
}

/* The bytes and the objects of the first `count` cells. */
static PyObject *pack_cells(const Vector *v, Py_ssize_t count) {
    Heap heap;
    if (heap_init(&heap, UINT32_MAX) < 0) return NULL;
    PyObject *volatile packed = NULL;
    if (heap_overflows(&heap)) {
        PyErr_NoMemory();
    } else {
        Text text = pack_values(&heap, v->cells, count);
        packed = Py_BuildValue("y#O", text.data, text.size, heap.objects);
    }
    heap_free(&heap);
    return packed;
}

/* Always the same object, so that a pickle of many columns names it once. Borrowed. */
static PyObject *restorer(void) {
    static PyObject *method;
    if (!method) method = PyObject_GetAttrString((PyObject *)&VectorType, "_restore");
    return method;
}

static PyObject *reduce_cells(const Vector *v) {
    PyObject *packed = pack_cells(v, stored_rows(v));
    if (!packed) return NULL;
    PyObject *reduction =
        Py_BuildValue("O(iniiyyOOO)", restorer(), (int)v->kind, v->length, (int)is_constant(v), 0,
                      "", "", PyTuple_GET_ITEM(packed, 0), Py_None, PyTuple_GET_ITEM(packed, 1));
    Py_DECREF(packed);
    return reduction;
}

PyObject *vector_reduce(Vector *v, PyObject *unused) {
    if (has_cells(v)) return reduce_cells(v);
    const char *nulls = v->null_buffer ? (const char *)v->nulls : "";
    return Py_BuildValue("O(iniiy#NNNN)", restorer(), (int)v->kind, v->length, (int)is_constant(v),
                         (int)v->ascii, nulls, v->null_buffer ? v->length : 0, pack_numbers(v),
                         pack_text(v), pack_children(v), pack_shape(v));
}

static int damaged(void) {
    PyErr_SetString(PyExc_ValueError, "a pickled vector is damaged");
    return -1;
}

static int restore_numbers(Vector *v, Text packed) {
    Py_ssize_t width = v->length ? packed.size / v->length : 0;
    if (width * v->length != packed.size) return damaged();
    if (!v->length || !v->values) return 0;
    if (v->kind == KIND_BOOL && width == 1) {
        memcpy(v->bools, packed.data, packed.size);
        return 0;
    }
    if (v->kind == KIND_BOOL || (width != 1 && width != 2 && width != 4 && width != 8)) {
        return damaged();
    }
    AT_WIDTH(widen, packed.data, numbers_of(v), width);
    return 0;
}

/* A padded copy of `packed`, which `v` keeps. */
static char *keep_copy(Vector *v, Text packed) {
    Buffer *buffer = buffer_new(packed.size);
    int status = buffer ? vector_keep(v, (PyObject *)buffer) : -1;
    Py_XDECREF(buffer);
    return status < 0 ? NULL : memcpy(buffer->data, packed.data, packed.size);
}

typedef struct {
    Text text;
    PyObject *objects;
} PackedCells;

static FillResult restore_cells(Heap *heap, Vector *v, void *context) {
    PackedCells packed = *(PackedCells *)context;
    if (!PyList_CheckExact(packed.objects)) return damaged();
    if (v->kind == KIND_MIXED) {
        packed.text.data = keep_copy(v, packed.text);
        if (!packed.text.data || vector_keep(v, packed.objects) < 0) return FAILED;
    }
    if (!unpack_values(heap, packed.text, packed.objects, v->cells, v->length)) return damaged();
    for (Py_ssize_t row = 0; v->kind == KIND_DECIMAL && row < v->length; row++) {
        if (v->cells[row].type != TYPE_DECIMAL && v->cells[row].type != TYPE_NONE) return damaged();
    }
    return FILLED;
}

/* Packing gathers the text, and lets dicts with the same keys share them. */
int copy_cells(Vector *copy, const Vector *v) {
    PyObject *packed = pack_cells(v, copy->length);
    if (!packed) return -1;
    PyObject *bytes = PyTuple_GET_ITEM(packed, 0);
    Text text = {PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes)};
    int status =
        fill_all_cells(copy, restore_cells, &(PackedCells){text, PyTuple_GET_ITEM(packed, 1)});
    Py_DECREF(packed);
    return status;
}

static int restore_text(Vector *v, Text packed) {
    char *next = keep_copy(v, packed);
    if (!next) return -1;
    char *end = next + packed.size;
    for (Text *text = v->texts; text < v->texts + v->length; next += text++->size) {
        if (text->size < 0 || text->size > end - next) return damaged();
        text->data = next;
    }
    return 0;
}

static int restore_children(Vector *v, PyObject *children, PyObject *shape) {
    if (!PyTuple_CheckExact(children)) return damaged();
    v->children = Py_NewRef(children);
    for (Py_ssize_t i = 0; i < child_count(v); i++) {
        if (!is_vector(PyTuple_GET_ITEM(children, i))) return damaged();
        if (has_fields(v) && child_at(v, i)->length != v->length) return damaged();
    }
    if (v->kind == KIND_INSTANCE) {
        PyObject *cls;
        if (!PyTuple_CheckExact(shape) ||
            !PyArg_ParseTuple(shape, "OO!", &shape, &PyType_Type, &cls))
            return damaged();
        v->record_class = Py_NewRef(cls);
    }
    if (v->kind == KIND_DICT || v->kind == KIND_INSTANCE) {
        if (!PyTuple_CheckExact(shape) || PyTuple_GET_SIZE(shape) != child_count(v)) {
            return damaged();
        }
        v->names = Py_NewRef(shape);
    } else if (v->kind == KIND_TUPLE && shape != Py_None) {
        if (!PyType_Check(shape) || !PyType_IsSubtype((PyTypeObject *)shape, &PyTuple_Type)) {
            return damaged();
        }
        v->record_class = Py_NewRef(shape);
    } else if (v->kind == KIND_LIST) {
        if (child_count(v) != 1) return damaged();
        Py_ssize_t next = 0, end = child_at(v, 0)->length;
        for (Span *span = v->spans; span < v->spans + v->length; next += span++->size) {
            if (span->size < 0 || span->size > end - next) return damaged();
            span->start = next;
        }
    }
    return 0;
}

static int restore_nulls(Vector *v, Text nulls) {
    if (nulls.size != v->length) return damaged();
    for (Py_ssize_t row = 0; row < v->length; row++) {
        if (nulls.data[row] && vector_set_null(v, row) < 0) return -1;
    }
    return 0;
}

static int restore_slots(Vector *v, Text numbers, Text text, PyObject *shape) {
    if (has_cells(v)) return fill_all_cells(v, restore_cells, &(PackedCells){text, shape});
    if (v->kind == KIND_DATETIME && !zone_of_tzinfo(shape, &v->zone)) return damaged();
    if (restore_numbers(v, numbers) < 0) return -1;
    return has_texts(v) ? restore_text(v, text) : 0;
}

PyObject *vector_restore(PyObject *type, PyObject *args) {
    int kind, constant, ascii;
    Py_ssize_t length;
    Text nulls, numbers, text;
    PyObject *children, *shape;
    if (!PyArg_ParseTuple(args, "inppy#y#y#OO", &kind, &length, &constant, &ascii, &nulls.data,
                          &nulls.size, &numbers.data, &numbers.size, &text.data, &text.size,
                          &children, &shape)) {
        return NULL;
    }
    if (kind < KIND_NONE || kind >= KIND_COUNT || length < 0 || length > PY_SSIZE_T_MAX / 16) {
        damaged();
        return NULL;
    }
    constant = constant && slot_size(kind);
    Vector *v = vector_new(kind, constant ? 1 : length);
    if (!v) return NULL;
    if (restore_slots(v, numbers, text, shape) < 0 ||
        ((has_fields(v) || kind == KIND_LIST) && restore_children(v, children, shape) < 0) ||
        (nulls.size && restore_nulls(v, nulls) < 0)) {
        Py_DECREF(v);
        return NULL;
    }
    v->ascii = ascii;
    v->length = length;
    if (constant) v->row_mask = 0;
    return (PyObject *)v;
}
