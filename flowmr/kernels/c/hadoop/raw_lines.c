/* Converts lines of bytes to raw text and back, and bundles each key's lines into one row. */
#include "hadoop/raw_text.h"

static inline bool is_ascii_word(const char *at) { return !(load_word(at) & EACH_BYTE(0x80)); }

static PyObject *widen_bytes(PyObject *module, PyObject *data) {
    char *at;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(data, &at, &size) < 0) return NULL;
    Py_ssize_t wide = 0;
    for (Py_ssize_t i = 0; i < size; i++) wide += (uint8_t)at[i] >> 7;
    Buffer *buffer = buffer_new(size + wide);
    if (!buffer) return NULL;
    char *next = buffer->data;
    for (const char *end = at + size; at < end;) {
        if (end - at >= 8 && is_ascii_word(at)) {
            memcpy(next, at, 8);
            at += 8, next += 8;
            continue;
        }
        uint8_t byte = *at++;
        if (byte >= 0x80) *next++ = 0xc0 | byte >> 6;
        *next++ = byte >= 0x80 ? byte & 0xbf : byte;
    }
    return Py_BuildValue("Nn", buffer, size + wide);
}

static inline char *put_narrow(char *next, Text text) {
    if (LIKELY(text_is_ascii(text))) return copy_text(next, text);
    for (const char *at = text.data; at < end_of(text);) *next++ = take_byte(&at);
    return next;
}

static PyObject *narrow_lines(PyObject *module, Vector *lines) {
    if (!is_text(lines)) return NULL;
    Py_ssize_t room = lines->length + PADDING;
    for (Py_ssize_t row = 0; row < lines->length; row++) room += text_at(lines, row).size;
    PyObject *bytes = PyBytes_FromStringAndSize(NULL, room);
    if (!bytes) return NULL;
    char *next = PyBytes_AS_STRING(bytes);
    for (Py_ssize_t row = 0; row < lines->length; row++) {
        next = put_narrow(next, text_at(lines, row));
        *next++ = '\n';
    }
    _PyBytes_Resize(&bytes, next - PyBytes_AS_STRING(bytes));
    return bytes;
}

/* Gives each bundle the size of its lines, each with a line feed. Gives the total, or -1. */
static Py_ssize_t measure(Vector *bundles, const Vector *lines, const Vector *groups) {
    Py_ssize_t total = 0;
    for (Py_ssize_t group = 0; group < bundles->length; group++) bundles->texts[group] = EMPTY_TEXT;
    for (Py_ssize_t row = 0; row < lines->length; row++) {
        int64_t group = int_at(groups, row);
        if (group < 0 || group >= bundles->length) {
            PyErr_SetString(PyExc_ValueError, "group out of range");
            return -1;
        }
        bundles->texts[group].size += text_at(lines, row).size + 1;
        total += text_at(lines, row).size + 1;
    }
    return total;
}

static void fill(Vector *bundles, const Vector *lines, const Vector *groups, char *room) {
    for (Text *bundle = bundles->texts; bundle < bundles->texts + bundles->length; bundle++) {
        Py_ssize_t size = bundle->size;
        *bundle = (Text){room, size ? -1 : 0};
        room += size;
    }
    for (Py_ssize_t row = 0; row < lines->length; row++) {
        Text line = text_at(lines, row), *bundle = &bundles->texts[int_at(groups, row)];
        char *next = (char *)bundle->data + bundle->size + 1;
        memcpy(next, line.data, line.size);
        next[line.size] = '\n';
        bundle->size += line.size + 1;
    }
}

static Vector *bundle_lines(PyObject *module, PyObject *args) {
    Vector *lines, *groups;
    Py_ssize_t count;
    if (!PyArg_ParseTuple(args, "OO!n", &lines, &VectorType, &groups, &count)) return NULL;
    if (!is_text(lines)) return NULL;
    if (groups->kind != KIND_INT || groups->length != lines->length || count < 0) {
        return (Vector *)PyErr_Format(PyExc_ValueError, "expected a group for each line");
    }
    Vector *bundles = vector_new(KIND_STR, count);
    Py_ssize_t total = bundles ? measure(bundles, lines, groups) : -1;
    char *room = total < 0 ? NULL : arena_reserve(&(Arena){bundles}, total);
    if (!room) {
        Py_XDECREF(bundles);
        return NULL;
    }
    fill(bundles, lines, groups, room);
    bundles->ascii = lines->ascii;
    return bundles;
}

EXPORT_FUNCTIONS(
    {"widen_bytes", widen_bytes, METH_O},
    {"narrow_lines", (PyCFunction)narrow_lines, METH_O},
    {"bundle_lines", (PyCFunction)bundle_lines, METH_VARARGS}
)
