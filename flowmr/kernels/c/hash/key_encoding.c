/* The canonical encoding of keys in vectors: byte for byte what operators/keys/encoding.py writes.
 *
 * A dict's fields are written in the order that they have, so the caller must have sorted them.
 */
#include "hash/keys.h"

#include <math.h>

_Static_assert(PY_LITTLE_ENDIAN, "encodings are little-endian");

/* The most that a tag and a number take. */
#define HEADER 10

/* Room for `size` more bytes, and for padding after them. */
ALWAYS_INLINE char *room(Encodings *tile, Py_ssize_t size) {
    Py_ssize_t needed = tile->size + size + PADDING;
    if (LIKELY(needed <= tile->capacity)) return tile->data + tile->size;
    return reserve_items(&tile->data, &tile->capacity, needed, 1) < 0 ? NULL
                                                                      : tile->data + tile->size;
}

ALWAYS_INLINE char *put_word(char *next, char tag, uint64_t word) {
    *next = tag;
    memcpy(next + 1, &word, 8);
    return next + 9;
}

ALWAYS_INLINE char *put_size(char *next, char tag, Py_ssize_t size) {
    *next = tag;
    if (UNLIKELY(size >= LONG_SIZE)) return put_word(next + 1, (char)LONG_SIZE, size);
    next[1] = (char)size;
    return next + 2;
}

/* A float that equals an int is that int. One too large for 64 bits stays a float. */
ALWAYS_INLINE char *put_float(char *next, double value) {
    if (isnan(value)) return put_word(next, 'f', UINT64_MAX);
    if (value >= -0x1p63 && value < 0x1p63 && value == (double)(int64_t)value) {
        return put_word(next, 'i', (int64_t)value);
    }
    return put_word(next, 'f', load_word((const char *)&value));
}

static int write_name(Encodings *tile, PyObject *name) {
    Text text;
    if (!(text.data = PyUnicode_AsUTF8AndSize(name, &text.size))) return -1;
    char *next = room(tile, HEADER + text.size);
    if (!next) return -1;
    next = memcpy(put_size(next, 's', text.size), text.data, text.size);
    tile->size = next + text.size - tile->data;
    return 0;
}

static int write_parts(Encodings *tile, const Vector *v, Py_ssize_t row);

ALWAYS_INLINE int write_value(Encodings *tile, const Vector *v, Py_ssize_t row) {
    Text text = v->kind == KIND_STR ? text_at(v, row) : EMPTY_TEXT;
    char *next = room(tile, HEADER + text.size);
    if (!next) return -1;
    switch (null_at(v, row) ? KIND_NONE : v->kind) {
    case KIND_NONE: *next++ = 'N'; break;
    case KIND_BOOL: next = put_word(next, 'i', bool_at(v, row)); break;
    case KIND_INT: next = put_word(next, 'i', int_at(v, row)); break;
    case KIND_FLOAT: next = put_float(next, float_at(v, row)); break;
    case KIND_STR: next = copy_text(put_size(next, 's', text.size), text); break;
    default: return write_parts(tile, v, row);
    }
    tile->size = next - tile->data;
    return 0;
}

/* Writes a tuple, a dict or a list. There is room for its header. */
static int write_parts(Encodings *tile, const Vector *v, Py_ssize_t row) {
    bool is_list = v->kind == KIND_LIST;
    Span parts = is_list ? span_at(v, row) : (Span){0, child_count(v)};
    char tag = is_list ? 'l' : v->names ? 'd' : 't';
    tile->size = put_size(tile->data + tile->size, tag, parts.size) - tile->data;
    for (Py_ssize_t i = 0; i < parts.size; i++) {
        if (v->names && write_name(tile, PyTuple_GET_ITEM(v->names, i)) < 0) return -1;
        if (write_value(tile, child_at(v, is_list ? 0 : i), is_list ? parts.start + i : row) < 0) {
            return -1;
        }
    }
    return 0;
}

static int write_encoded(Encodings *tile, PyObject *encoding) {
    if (!PyBytes_Check(encoding) || PyBytes_GET_SIZE(encoding) == 0) {
        PyErr_SetString(PyExc_TypeError, "expected the encoding of a key");
        return -1;
    }
    char *next = room(tile, PyBytes_GET_SIZE(encoding));
    if (!next) return -1;
    memcpy(next, PyBytes_AS_STRING(encoding), PyBytes_GET_SIZE(encoding));
    tile->size += PyBytes_GET_SIZE(encoding);
    return 0;
}

int encode_tile(Encodings *tile, PyObject *keys, Py_ssize_t start, Py_ssize_t count) {
    tile->size = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        Py_ssize_t before = tile->size;
        int status = is_vector(keys) ? write_value(tile, (Vector *)keys, start + i)
                                     : write_encoded(tile, PyList_GET_ITEM(keys, start + i));
        if (status < 0) return -1;
        tile->rows[i].size = tile->size - before;
    }
    /* Only now has the buffer stopped moving. */
    for (Py_ssize_t i = 0, offset = 0; i < count; offset += tile->rows[i++].size) {
        tile->rows[i].data = tile->data + offset;
    }
    return 0;
}

Py_ssize_t count_keys(PyObject *keys) {
    if (is_vector(keys)) return ((Vector *)keys)->length;
    if (PyList_Check(keys)) return PyList_GET_SIZE(keys);
    PyErr_SetString(PyExc_TypeError, "expected a vector of keys, or a list of their encodings");
    return -1;
}
