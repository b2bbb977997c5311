/* A buffer of UTF-8 as a vector of its lines, which are views of the buffer. */
#include "text/byte_masks.h"
#include "text/text.h"

/* Prose and logs seldom have more line ends than this in a stripe of 64 bytes. */
#define UNROLL 3

ALWAYS_INLINE Py_ssize_t find_ends(bool simd, const char *data, Py_ssize_t size, uint32_t *ends) {
    uint32_t *next = ends;
    for (Py_ssize_t at = 0; at < size; at += STRIPE) {
        next = append_offsets(next, at, match_byte(simd, data + at, '\n') & first_bits(size - at),
                              UNROLL);
    }
    return next - ends;
}

COMPILE_TWICE(Py_ssize_t, find_ends, (const char *data, Py_ssize_t size, uint32_t *ends), data,
              size, ends)

static Vector *lines_of(Buffer *buffer, Py_ssize_t bytes, const uint32_t *ends, Py_ssize_t count) {
    const char *start = buffer->data, *stop = start + bytes;
    bool unended = start < stop && stop[-1] != '\n';
    Vector *lines = vector_new(KIND_STR, count + unended);
    if (!lines) return NULL;
    for (Py_ssize_t row = 0; row < count; row++) {
        const char *end = buffer->data + ends[row];
        Py_ssize_t size = end - start;
        lines->texts[row] = (Text){start, size - (end[-(size > 0)] == '\r')};
        start = end + 1;
    }
    if (unended) lines->texts[count] = (Text){start, stop - start};
    if (vector_keep(lines, (PyObject *)buffer) < 0) Py_CLEAR(lines);
    return lines;
}

static PyObject *split_lines(PyObject *module, PyObject *args) {
    Buffer *buffer;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O!n", &BufferType, &buffer, &size)) return NULL;
    if (!check_size(buffer, size)) return NULL;
    Validity validity = check_utf8(buffer->data, size);
    if (validity == NOT_UTF8) Py_RETURN_NONE;
    Buffer *offsets = offsets_new(size);
    if (!offsets) return NULL;
    uint32_t *ends = (uint32_t *)offsets->data;
    Py_ssize_t count = WITH_SIMD(find_ends)(buffer->data, size, ends);
    Vector *lines = lines_of(buffer, size, ends, count);
    Py_DECREF(offsets);
    if (lines) lines->ascii = validity == ONLY_ASCII;
    return (PyObject *)lines;
}

static PyObject *holds_bytes(PyObject *module, PyObject *args) {
    Buffer *buffer;
    Py_ssize_t size;
    Text needle;
    if (!PyArg_ParseTuple(args, "O!ny#", &BufferType, &buffer, &size, &needle.data, &needle.size) ||
        !check_size(buffer, size)) {
        return NULL;
    }
    Buffer *padded = buffer_new(needle.size);
    if (!padded) return NULL;
    needle.data = memcpy(padded->data, needle.data, needle.size);
    bool is_found = find_text((Text){buffer->data, size}, needle) != NULL;
    Py_DECREF(padded);
    return PyBool_FromLong(is_found);
}

EXPORT_FUNCTIONS({"split_lines", split_lines, METH_VARARGS},
                 {"holds_bytes", holds_bytes, METH_VARARGS})
