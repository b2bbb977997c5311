/* Turning Python objects into a vector, a column at a time.
 *
 * Only exact types are taken, since a subclass could behave in any way. No user code runs here,
 * so the objects cannot change under us.
 */
#include "vector/vector.h"

/* Objects may share their parts, or contain themselves; a vector copies each part out. Past
 * these limits the objects are better left as they are. */
#define DEEPEST 8
#define MOST_VALUES (1 << 25)
#define MOST_TEXT_BYTES (1 << 28)

typedef enum { FAILED = -1, UNFIT, FITS } Outcome;

typedef struct {
    int depth;
    Py_ssize_t values, text_bytes;
} Tally;

static Outcome convert(PyObject *const *objects, Py_ssize_t count, Tally *tally, Vector **result);

/* Whether instances are nothing more than tuples with named fields. */
static bool is_plain_namedtuple(PyTypeObject *type) {
    static const char *const behaviours[] = {
        "__eq__",       "__ne__",   "__lt__",   "__le__",   "__gt__",      "__ge__",
        "__hash__",     "__iter__", "__len__",  "__bool__", "__getitem__", "__getattribute__",
        "__contains__", "__add__",  "__radd__", "__dict__", "__del__",
    };
    if (type->tp_base != &PyTuple_Type || PyTuple_GET_SIZE(type->tp_bases) != 1) return false;
    if (!type->tp_dict || !PyDict_GetItemString(type->tp_dict, "_make")) return false;
    for (size_t i = 0; i < sizeof behaviours / sizeof *behaviours; i++) {
        if (PyDict_GetItemString(type->tp_dict, behaviours[i])) return false;
    }
    return true;
}

static int kind_of(PyTypeObject *type) {
    if (type == &PyUnicode_Type) return KIND_STR;
    if (type == &PyLong_Type) return KIND_INT;
    if (type == &PyFloat_Type) return KIND_FLOAT;
    if (type == &PyBool_Type) return KIND_BOOL;
    if (type == &PyDict_Type) return KIND_DICT;
    if (type == &PyList_Type) return KIND_LIST;
    if (type == Py_TYPE(Py_None)) return KIND_NONE;
    return type == &PyTuple_Type || is_plain_namedtuple(type) ? KIND_TUPLE : -1;
}

static Outcome fill_numbers(Vector *v, PyObject *const *objects) {
    for (Py_ssize_t row = 0; row < v->length; row++) {
        PyObject *object = objects[row];
        int overflow = 0;
        if (object == Py_None) continue;
        if (v->kind == KIND_INT) v->ints[row] = PyLong_AsLongLongAndOverflow(object, &overflow);
        if (v->kind == KIND_FLOAT) v->floats[row] = PyFloat_AS_DOUBLE(object);
        if (v->kind == KIND_BOOL) v->bools[row] = object == Py_True;
        if (overflow) return UNFIT;
    }
    return FITS;
}

static Outcome fill_texts(Vector *v, PyObject *const *objects, Tally *tally) {
    Arena arena = {v};
    v->ascii = true;
    for (Py_ssize_t row = 0; row < v->length; row++) {
        PyObject *object = objects[row];
        if (object == Py_None) continue;
        Text text;
        if (LIKELY(PyUnicode_IS_COMPACT_ASCII(object))) {
            text = (Text){PyUnicode_DATA(object), PyUnicode_GET_LENGTH(object)};
        } else if ((text.data = PyUnicode_AsUTF8AndSize(object, &text.size))) {
            v->ascii = false;
        } else {
            if (!PyErr_ExceptionMatches(PyExc_UnicodeEncodeError)) return FAILED;
            PyErr_Clear(); /* a lone surrogate */
            return UNFIT;
        }
        if ((tally->text_bytes += text.size) > MOST_TEXT_BYTES) return UNFIT;
        char *room = arena_reserve(&arena, text.size);
        if (!room) return FAILED;
        memcpy(room, text.data, text.size);
        v->texts[row] = arena_commit(&arena, text.size);
    }
    return FITS;
}

static Outcome convert_child(Vector *v, Py_ssize_t index, PyObject *const *objects,
                             Py_ssize_t count, Tally *tally) {
    Vector *child = NULL;
    tally->depth++;
    Outcome outcome = convert(objects, count, tally, &child);
    tally->depth--;
    PyTuple_SET_ITEM(v->children, index, (PyObject *)child);
    return outcome;
}

/* These put field `i` of one record at `cells[i * v->length]`. */

static bool spread_tuple(const Vector *v, PyObject *tuple, PyObject **cells) {
    if (PyTuple_GET_SIZE(tuple) != child_count(v)) return false;
    for (Py_ssize_t i = 0; i < child_count(v); i++) {
        cells[i * v->length] = PyTuple_GET_ITEM(tuple, i);
    }
    return true;
}

static bool spread_dict(const Vector *v, PyObject *dict, PyObject **cells) {
    if (PyDict_GET_SIZE(dict) != child_count(v)) return false;
    PyObject *key;
    for (Py_ssize_t i = 0, position = 0; i < child_count(v); i++) {
        PyDict_Next(dict, &position, &key, &cells[i * v->length]);
        PyObject *name = PyTuple_GET_ITEM(v->names, i);
        if (!PyUnicode_CheckExact(key)) return false;
        if (key != name && PyUnicode_Compare(key, name) != 0) return false;
    }
    return true;
}

static Outcome fill_fields(Vector *v, PyObject *const *objects, PyObject *model, Tally *tally) {
    bool is_dict = v->kind == KIND_DICT;
    Py_ssize_t width = is_dict ? PyDict_GET_SIZE(model) : PyTuple_GET_SIZE(model);
    if (tally->values + width * v->length > MOST_VALUES) return UNFIT;
    if (!(v->children = PyTuple_New(width))) return FAILED;
    if (is_dict && !(v->names = PySequence_Tuple(model))) return FAILED;
    if (!is_dict && !PyTuple_CheckExact(model)) v->record_class = Py_NewRef(Py_TYPE(model));

    Buffer *block = block_new(width * v->length * sizeof(PyObject *));
    if (!block) return FAILED;
    PyObject **cells = (PyObject **)block->data;
    Outcome outcome = FITS;
    for (Py_ssize_t row = 0; outcome == FITS && row < v->length; row++) {
        if (objects[row] == Py_None) {
            for (Py_ssize_t i = 0; i < width; i++) cells[i * v->length + row] = Py_None;
        } else if (!(is_dict ? spread_dict : spread_tuple)(v, objects[row], cells + row)) {
            outcome = UNFIT;
        }
    }
    for (Py_ssize_t i = 0; outcome == FITS && i < width; i++) {
        outcome = convert_child(v, i, cells + i * v->length, v->length, tally);
    }
    Py_DECREF(block);
    return outcome;
}

static Outcome fill_lists(Vector *v, PyObject *const *objects, Tally *tally) {
    Py_ssize_t total = 0;
    for (Py_ssize_t row = 0; row < v->length; row++) {
        if (objects[row] == Py_None) continue;
        v->spans[row] = (Span){total, PyList_GET_SIZE(objects[row])};
        total += v->spans[row].size;
    }
    if (tally->values + total > MOST_VALUES) return UNFIT;
    if (!(v->children = PyTuple_New(1))) return FAILED;

    Buffer *block = block_new(total * sizeof(PyObject *));
    if (!block) return FAILED;
    PyObject **items = (PyObject **)block->data;
    for (Py_ssize_t row = 0; row < v->length; row++) {
        Span span = v->spans[row];
        for (Py_ssize_t i = 0; i < span.size; i++) {
            items[span.start + i] = PyList_GET_ITEM(objects[row], i);
        }
    }
    Outcome outcome = convert_child(v, 0, items, total, tally);
    Py_DECREF(block);
    return outcome;
}

static Outcome fill(Vector *v, PyObject *const *objects, PyObject *model, Tally *tally) {
    for (Py_ssize_t row = 0; row < v->length; row++) {
        if (LIKELY(Py_IS_TYPE(objects[row], Py_TYPE(model)))) continue;
        if (objects[row] != Py_None) return UNFIT;
        if (vector_set_null(v, row) < 0) return FAILED;
    }
    switch (v->kind) {
    case KIND_NONE: return FITS;
    case KIND_STR: return fill_texts(v, objects, tally);
    case KIND_TUPLE:
    case KIND_DICT: return fill_fields(v, objects, model, tally);
    case KIND_LIST: return fill_lists(v, objects, tally);
    default: return fill_numbers(v, objects);
    }
}

static Outcome convert(PyObject *const *objects, Py_ssize_t count, Tally *tally, Vector **result) {
    PyObject *model = Py_None;
    for (Py_ssize_t row = 0; row < count && model == Py_None; row++) model = objects[row];
    int kind = kind_of(Py_TYPE(model));
    if (kind < 0 || tally->depth > DEEPEST) return UNFIT;
    if (tally->depth) tally->values += count;
    Vector *v = vector_new(kind, count);
    Outcome outcome = v ? fill(v, objects, model, tally) : FAILED;
    if (outcome != FITS) Py_CLEAR(v);
    *result = v;
    return outcome;
}

PyObject *vector_from_objects(PyObject *const *objects, Py_ssize_t count) {
    Vector *v = NULL;
    int was_collecting = PyGC_Disable(); /* a collection could run a finalizer */
    Outcome outcome = convert(objects, count, &(Tally){0}, &v);
    if (was_collecting) PyGC_Enable();
    return outcome == UNFIT ? Py_NewRef(Py_None) : (PyObject *)v;
}
