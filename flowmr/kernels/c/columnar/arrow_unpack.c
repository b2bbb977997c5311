/* From the buffers of an Arrow array to a Vector.
 *
 * Everything is copied, since Arrow promises no padding, and checked, since it comes from a file.
 * An array that is invalid, or that a vector cannot hold, gives None and is left to pyarrow.
 */
#include "vector/vector.h"

typedef struct {
    Py_ssize_t offset, length;
    Py_buffer validity, values;
} ArrowBuffers;

static inline bool bit_at(const void *bits, Py_ssize_t index) {
    return ((const uint8_t *)bits)[index / 8] >> index % 8 & 1;
}

static bool holds(const Py_buffer *buffer, Py_ssize_t count, int bits) {
    return buffer->buf && count <= buffer->len * 8 / bits;
}

/* Arrow's buffers need not be aligned. */
#define COPY_AS(type, target)                                                    \
    do {                                                                         \
        if (!holds(&array->values, array->offset + length, 8 * sizeof(type)))    \
            return DECLINED;                                                     \
        const char *first = (char *)array->values.buf + array->offset * sizeof(type); \
        for (Py_ssize_t row = 0; row < length; row++) {                          \
            type value;                                                          \
            memcpy(&value, first + row * sizeof(type), sizeof(type));            \
            (target)[row] = value;                                               \
        }                                                                        \
    } while (0)

static FillResult fill_numbers(Vector *v, const ArrowBuffers *array, char layout) {
    Py_ssize_t length = array->length;
    int64_t *ints = v->ints;
    double *floats = v->floats;
    switch (layout) {
    case 'c': COPY_AS(int8_t, ints); break;
    case 'C': COPY_AS(uint8_t, ints); break;
    case 's': COPY_AS(int16_t, ints); break;
    case 'S': COPY_AS(uint16_t, ints); break;
    case 'i': COPY_AS(int32_t, ints); break;
    case 'I': COPY_AS(uint32_t, ints); break;
    case 'l':
    case 'L': COPY_AS(int64_t, ints); break;
    case 'f': COPY_AS(float, floats); break;
    case 'g': COPY_AS(double, floats); break;
    default: return DECLINED;
    }
    for (Py_ssize_t row = 0; layout == 'L' && row < length; row++) {
        if (ints[row] < 0) return DECLINED;
    }
    return FILLED;
}

static FillResult fill_bools(Vector *v, const ArrowBuffers *array) {
    if (!holds(&array->values, array->offset + array->length, 1)) return DECLINED;
    for (Py_ssize_t row = 0; row < array->length; row++) {
        v->bools[row] = bit_at(array->values.buf, array->offset + row);
    }
    return FILLED;
}

/* Where a row's text or items begin. `wide` offsets have 64 bits. */
ALWAYS_INLINE int64_t start_of(const ArrowBuffers *array, Py_ssize_t row, bool wide) {
    const char *at = (char *)array->values.buf + (array->offset + row) * (wide ? 8 : 4);
    int64_t large;
    int32_t small;
    return wide ? (memcpy(&large, at, 8), large) : (memcpy(&small, at, 4), small);
}

static bool offsets_ascend(const ArrowBuffers *array, bool wide) {
    if (!holds(&array->values, array->offset + array->length + 1, wide ? 64 : 32)) return false;
    int descends = start_of(array, 0, wide) < 0;
    for (Py_ssize_t row = 0; row < array->length; row++) {
        descends |= start_of(array, row + 1, wide) < start_of(array, row, wide);
    }
    return !descends;
}

/* The rows lie end to end, so each is valid if the whole is and none begins inside a character. */
static FillResult check_rows_are_utf8(const Vector *v, Text whole) {
    for (Py_ssize_t row = 0; row < v->length; row++) {
        if (v->texts[row].size && (v->texts[row].data[0] & 0xC0) == 0x80) return DECLINED;
    }
    PyObject *decoded = PyUnicode_DecodeUTF8(whole.data, whole.size, NULL);
    Py_XDECREF(decoded);
    if (decoded) return FILLED;
    if (!PyErr_ExceptionMatches(PyExc_UnicodeDecodeError)) return FAILED;
    PyErr_Clear();
    return DECLINED;
}

static FillResult copy_texts(Vector *v, const ArrowBuffers *array, bool wide,
                             const Py_buffer *content) {
    if (!offsets_ascend(array, wide)) return DECLINED;
    int64_t first = start_of(array, 0, wide), end = start_of(array, array->length, wide);
    if (end > content->len) return DECLINED;
    Arena arena = {v};
    char *copy = arena_reserve(&arena, end - first);
    if (!copy) return FAILED;
    if (end > first) memcpy(copy, (char *)content->buf + first, end - first);
    Text whole = arena_commit(&arena, end - first), *texts = v->texts;
    for (Py_ssize_t row = 0, start = 0; row < array->length; row++) {
        Py_ssize_t stop = start_of(array, row + 1, wide) - first;
        texts[row] = (Text){copy + start, stop - start};
        start = stop;
    }
    v->ascii = text_is_ascii(whole);
    return v->ascii ? FILLED : check_rows_are_utf8(v, whole);
}

static int view_of(PyObject *object, Py_buffer *view) {
    return object == Py_None ? 0 : PyObject_GetBuffer(object, view, PyBUF_SIMPLE);
}

static FillResult fill_texts(Vector *v, const ArrowBuffers *array, bool wide, PyObject *content) {
    Py_buffer view = {0};
    if (view_of(content, &view) < 0) return FAILED;
    FillResult status = copy_texts(v, array, wide, &view);
    PyBuffer_Release(&view);
    return status;
}

static FillResult fill_spans(Vector *v, const ArrowBuffers *array, bool wide) {
    if (!offsets_ascend(array, wide)) return DECLINED;
    int64_t first = start_of(array, 0, wide);
    if (start_of(array, array->length, wide) - first > child_at(v, 0)->length) return DECLINED;
    for (Py_ssize_t row = 0; row < array->length; row++) {
        int64_t start = start_of(array, row, wide);
        v->spans[row] = (Span){start - first, start_of(array, row + 1, wide) - start};
    }
    return FILLED;
}

static FillResult fill_nulls(Vector *v, const ArrowBuffers *array) {
    if (!array->validity.buf) return FILLED;
    if (!holds(&array->validity, array->offset + array->length, 1)) return DECLINED;
    for (Py_ssize_t row = 0; row < array->length; row++) {
        if (bit_at(array->validity.buf, array->offset + row)) continue;
        if (vector_set_null(v, row) < 0) return FAILED;
    }
    return FILLED;
}

static PyObject *unpack(const char *layout, const ArrowBuffers *array, PyObject *content) {
    Vector *v;
    FillResult status;
    if (layout[0] == '+') {
        if (!is_vector(content)) return PyErr_Format(PyExc_TypeError, "items must be a Vector");
        if (!(v = vector_of_lists(array->length, (Vector *)content))) return NULL;
        status = fill_spans(v, array, layout[1] == 'L');
    } else if (layout[0] == 'u' || layout[0] == 'U') {
        if (!(v = vector_new(KIND_STR, array->length))) return NULL;
        status = fill_texts(v, array, layout[0] == 'U', content);
    } else if (layout[0] == 'b') {
        if (!(v = vector_new(KIND_BOOL, array->length))) return NULL;
        status = fill_bools(v, array);
    } else {
        Kind kind = layout[0] == 'f' || layout[0] == 'g' ? KIND_FLOAT : KIND_INT;
        if (!(v = vector_new(kind, array->length))) return NULL;
        status = fill_numbers(v, array, layout[0]);
    }
    if (status == FILLED) status = fill_nulls(v, array);
    if (status == FILLED) return (PyObject *)v;
    Py_DECREF(v);
    return status == DECLINED ? Py_NewRef(Py_None) : NULL;
}

static PyObject *unpack_arrow(PyObject *module, PyObject *args) {
    const char *layout;
    PyObject *validity, *values, *content, *result = NULL;
    ArrowBuffers array = {0};
    if (!PyArg_ParseTuple(args, "snnOOO", &layout, &array.offset, &array.length, &validity, &values,
                          &content))
        return NULL;
    if (array.offset < 0 || array.length < 0 || array.offset >= PY_SSIZE_T_MAX - array.length) {
        return PyErr_Format(PyExc_ValueError, "the offset or the length is out of range");
    }
    if (view_of(validity, &array.validity) == 0 && view_of(values, &array.values) == 0) {
        result = unpack(layout, &array, content);
    }
    PyBuffer_Release(&array.validity);
    PyBuffer_Release(&array.values);
    return result;
}

EXPORT_FUNCTIONS({"unpack_arrow", unpack_arrow, METH_VARARGS})
