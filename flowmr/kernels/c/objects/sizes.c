/* Estimating the memory that records take, from a sample, in a time that does not grow with them.
 *
 * Text counts for each record that holds it, since a vector's pickle has a copy for each. Any other
 * object counts once, however many records share it.
 */
#include "value/value.h"
#include "vector/mixed.h"

#define SAMPLED_ROWS 16
/* A record's parts share an allowance of samples, but each container may have a few. */
#define MAX_SAMPLES 64
#define MIN_SAMPLES 4
#define MAX_DEPTH 7
#define MAX_SEEN 64
#define MIN_SEEN_BYTES 128

/* The sizes of CPython's objects, without their contents. */
enum { POINTER = 8, NUMBER = 32, HEADER = 48, DICT_HEADER = 144, DICT_ENTRY = 32 };
/* A key in a mixed column, with its text and its share of the index. */
enum { DICT_KEY = 48 };

/* The objects that have been counted. They are only compared, so no reference is held. */
typedef struct {
    PyObject *objects[MAX_SEEN];
    int count;
} Seen;

typedef struct {
    Seen *seen;
    int allowance, depth;
} Walk;

/* The first item is kept apart, since it has the bytes of all that the items share. */
typedef struct {
    double first, rest;
    Py_ssize_t count;
} Sample;

static void add_size(Sample *sample, double size) {
    *(sample->count++ ? &sample->rest : &sample->first) += size;
}

static double size_of_rest(Sample sample, Py_ssize_t items) {
    return sample.count > 1 ? sample.rest / (sample.count - 1) * (items - 1) : 0;
}

static double size_of_all(Sample sample, Py_ssize_t items) {
    return sample.first + size_of_rest(sample, items);
}

/* An odd stride does not fall into step with items that alternate. */
static Py_ssize_t stride_for(Py_ssize_t items, int samples) { return items / samples | 1; }

/* Each half of a pair has the whole allowance, since a record's key is often beside it. */
static Walk enter(Walk walk, Py_ssize_t items) {
    int allowance = Py_MAX(walk.allowance / Py_MAX(items / 2, 1), MIN_SAMPLES);
    return (Walk){walk.seen, allowance, walk.depth + 1};
}

/* Python objects */

static double size_of_object(PyObject *object, Walk walk);

/* References to some of an object's parts. Measuring a part may run code that changes the whole. */
typedef struct {
    PyObject *items[2 * MAX_SAMPLES];
    int count, limit;
} Referents;

static int collect_part(PyObject *part, void *context) {
    Referents *parts = context;
    parts->items[parts->count++] = Py_NewRef(part);
    return parts->count == parts->limit;
}

/* Collects some parts, and gives the number of them all. */
static Py_ssize_t collect_parts(PyObject *object, Referents *parts) {
    if (PyTuple_Check(object) || PyList_Check(object)) {
        Py_ssize_t stride = stride_for(Py_SIZE(object), parts->limit);
        for (Py_ssize_t i = 0; i < Py_SIZE(object); i += stride) {
            collect_part(PySequence_Fast_ITEMS(object)[i], parts);
        }
        return Py_SIZE(object);
    }
    if (PyDict_Check(object)) {
        PyObject *item;
        Py_ssize_t position = 0;
        while (PyDict_Next(object, &position, NULL, &item) && !collect_part(item, parts)) continue;
        return PyDict_GET_SIZE(object);
    }
    if (!PyObject_IS_GC(object)) return 0;
    parts->limit *= 2; /* for the class, and other parts that count for nothing */
    if (!Py_TYPE(object)->tp_traverse(object, collect_part, parts)) return parts->count;
    bool is_long = PyAnySet_Check(object) || !strcmp(Py_TYPE(object)->tp_name, "collections.deque");
    Py_ssize_t length = is_long ? PyObject_Size(object) : 0;
    PyErr_Clear();
    return Py_MAX(length, parts->count);
}

static double size_of_parts(PyObject *object, Walk walk) {
    Referents parts;
    parts.count = 0, parts.limit = walk.allowance;
    Py_ssize_t count = collect_parts(object, &parts);
    Sample sample = {0};
    for (int i = 0; i < parts.count; i++) {
        add_size(&sample, size_of_object(parts.items[i], enter(walk, count)));
        Py_DECREF(parts.items[i]);
    }
    return size_of_all(sample, count);
}

/* A `__sizeof__` that is written in Python is not called: that of pandas reads every value. */
static double size_without_parts(PyObject *object) {
    static PyObject *name;
    if (PyTuple_Check(object) || PyList_Check(object)) return HEADER + POINTER * Py_SIZE(object);
    if (PyDict_Check(object)) return DICT_HEADER + DICT_ENTRY * PyDict_GET_SIZE(object);
    if (!name) name = PyUnicode_InternFromString("__sizeof__");
    PyObject *method = name ? _PyType_Lookup(Py_TYPE(object), name) : NULL;
    bool is_compiled = method && !PyFunction_Check(method);
    PyObject *answer = is_compiled ? PyObject_CallMethodNoArgs(object, name) : NULL;
    double size = answer ? PyLong_AsDouble(answer) : 0;
    Py_XDECREF(answer);
    PyErr_Clear();
    return HEADER + Py_MAX(size, 0);
}

static double size_of_container(PyObject *object, Walk walk) {
    /* An array that was unpickled does not own its data, so its `__sizeof__` leaves that out. */
    if (PyObject_CheckBuffer(object)) {
        Py_buffer view;
        if (PyObject_GetBuffer(object, &view, PyBUF_STRIDES) == 0) {
            double size = 2 * HEADER + view.len;
            PyBuffer_Release(&view);
            return size;
        }
        PyErr_Clear();
    }
    return size_without_parts(object) + (walk.depth < MAX_DEPTH ? size_of_parts(object, walk) : 0);
}

static double size_of_object(PyObject *object, Walk walk) {
    if (PyUnicode_Check(object))
        return HEADER + PyUnicode_GET_LENGTH(object) * PyUnicode_KIND(object);
    if (PyBytes_Check(object)) return HEADER + PyBytes_GET_SIZE(object);
    if (PyFloat_Check(object)) return NUMBER;
    if (PyLong_CheckExact(object)) {
        int overflow;
        PyLong_AsLongLongAndOverflow(object, &overflow);
        if (!overflow) return NUMBER;
    }
    if (object == Py_None || PyBool_Check(object) || PyType_Check(object) ||
        PyModule_Check(object) || PyFunction_Check(object)) {
        return 0;
    }
    Seen *seen = walk.seen;
    for (int i = 0; i < seen->count; i++) {
        if (seen->objects[i] == object) return 0;
    }
    double size = size_of_container(object, walk);
    if (size >= MIN_SEEN_BYTES && seen->count < MAX_SEEN) seen->objects[seen->count++] = object;
    return size;
}

/* Vectors */

static double size_of_values(const Value *values, Py_ssize_t count, Walk walk) {
    Sample sample = {0};
    Walk inner = enter(walk, count);
    for (Py_ssize_t i = 0; i < count; i += stride_for(count, walk.allowance)) {
        Value value = values[i];
        double size = sizeof(Value) + (is_text(value) ? value.size : 0);
        if (value.type == TYPE_OBJECT) {
            size += size_of_object(value.object, inner);
        } else if (has_list(value) && walk.depth < MAX_DEPTH) {
            size += sizeof(List) + size_of_values(value.list->items, value.list->size, inner);
        } else if (has_dict(value) && walk.depth < MAX_DEPTH) {
            const Dict *dict = value.dict;
            size += sizeof(Dict) +
                    size_of_values(dict->keys, dict->shares_keys ? 0 : dict->size, inner);
            size += size_of_values(dict->values, dict->is_set ? 0 : dict->size, inner);
        }
        add_size(&sample, size);
    }
    return size_of_all(sample, count);
}

static double size_of_row(const Vector *v, Py_ssize_t row, Walk walk) {
    if (v->kind == KIND_MIXED) return size_of_values(&v->cells[row & v->row_mask], 1, walk);
    double size = slot_size(v->kind) + (has_texts(v) ? text_at(v, row).size : 0);
    if (v->kind == KIND_LIST) {
        Span span = span_at(v, row);
        Sample sample = {0};
        for (Py_ssize_t i = 0; i < span.size; i += stride_for(span.size, MIN_SAMPLES)) {
            add_size(&sample, size_of_row(child_at(v, 0), span.start + i, enter(walk, span.size)));
        }
        return size + size_of_all(sample, span.size);
    }
    for (Py_ssize_t i = 0; i < child_count(v); i++) size += size_of_row(child_at(v, i), row, walk);
    return size;
}

static PyObject *sample_sizes(PyObject *module, PyObject *records) {
    if (!is_vector(records) && !PyList_Check(records))
        return PyErr_Format(PyExc_TypeError, "expected a list or a Vector");
    Seen seen;
    seen.count = 0;
    Walk walk = {&seen, MAX_SAMPLES};
    Sample sample = {0};
    Py_ssize_t count = PyObject_Size(records);
    for (Py_ssize_t row = 0; row < count; row += stride_for(count, SAMPLED_ROWS)) {
        if (is_vector(records)) {
            add_size(&sample, size_of_row((Vector *)records, row, walk));
        } else if (row < PyList_GET_SIZE(records)) {
            PyObject *record = Py_NewRef(PyList_GET_ITEM(records, row));
            add_size(&sample, POINTER + size_of_object(record, walk));
            Py_DECREF(record);
        }
    }
    return Py_BuildValue("NN", PyLong_FromDouble(sample.first),
                         PyLong_FromDouble(size_of_rest(sample, count)));
}

/* The keys of the dicts in one cell, which stand for those that a column's dicts share. */
static Py_ssize_t size_of_keys(Value cell) {
    if (!is_container(cell) || is_set(cell)) return 0;
    const Value *parts = has_list(cell) ? cell.list->items : cell.dict->values;
    Py_ssize_t count = has_list(cell) ? cell.list->size : cell.dict->size;
    Py_ssize_t size = has_dict(cell) ? count * DICT_KEY : 0;
    for (Py_ssize_t i = 0; i < Py_MIN(count, MIN_SAMPLES); i++) size += size_of_keys(parts[i]);
    return size;
}

static Py_ssize_t size_of_shape(const Vector *v) {
    Py_ssize_t size = sizeof(Vector) + sizeof(Buffer) + PADDING;
    if (v->kind == KIND_MIXED && v->length) size += size_of_keys(v->cells[0]);
    for (Py_ssize_t i = 0; i < child_count(v); i++) size += size_of_shape(child_at(v, i));
    return size;
}

static PyObject *shape_bytes(PyObject *module, PyObject *records) {
    return PyLong_FromSsize_t(is_vector(records) ? size_of_shape((Vector *)records) : 0);
}

static PyObject *is_typed(PyObject *module, PyObject *records) {
    return PyBool_FromLong(is_vector(records) && !has_mixed_column((Vector *)records));
}

EXPORT_FUNCTIONS({"sample_sizes", sample_sizes, METH_O}, {"shape_bytes", shape_bytes, METH_O},
                 {"is_typed", is_typed, METH_O})
