/* The two encodings in Parquet's pages that Arrow's buffers do not share: runs, and plain text. */
#include "columnar/byte_reader.h"
#include "text/byte_masks.h"

#define WIDEST 32

/* `packed` is padded. */
static void unpack_bits(int64_t *restrict numbers, const char *packed, int width, size_t count) {
    uint64_t mask = (UINT64_C(1) << width) - 1;
    for (size_t i = 0, bit = 0; i < count; i++, bit += width) {
        numbers[i] = load_word(packed + bit / 8) >> bit % 8 & mask;
    }
}

/* A run either repeats one number, or packs groups of eight. A lone repeat makes a constant. */
static bool fill_runs(Vector *v, Cursor cursor, int width) {
    for (uint64_t filled = 0, total = v->length; filled < total;) {
        uint64_t head = (uint32_t)read_varint(&cursor);
        uint64_t count = Py_MIN(head & 1 ? 8 * (head >> 1) : head >> 1, total - filled);
        if (head & 1) {
            Text packed = read_bytes(&cursor, (head >> 1) * width);
            if (!cursor.overrun) unpack_bits(v->ints + filled, packed.data, width, count);
        } else {
            int64_t number = read_number(&cursor, (width + 7) / 8);
            if (count == total) v->row_mask = 0;
            for (uint64_t i = 0; i < (is_constant(v) ? 1 : count); i++) v->ints[filled + i] = number;
        }
        if (cursor.overrun || !count) return false;
        filled += count;
    }
    return true;
}

/* Each text follows its size. The sizes are wiped, so that one pass can check all the texts. */
static bool fill_texts(Vector *v, Cursor cursor) {
    const uint8_t *first = cursor.at;
    for (Py_ssize_t row = 0; row < v->length; row++) {
        void *prefix = (void *)cursor.at;
        v->texts[row] = read_bytes(&cursor, read_number(&cursor, 4));
        if (cursor.overrun) return false;
        memset(prefix, 0, 4);
    }
    Validity validity = check_utf8((const char *)first, cursor.at - first);
    v->ascii = validity == ASCII;
    return validity != NOT_UTF8;
}

static Cursor cursor_from(Buffer *page, Py_ssize_t start) {
    Cursor cursor = {(uint8_t *)page->data, (uint8_t *)page->data + page->size};
    read_bytes(&cursor, start);
    return cursor;
}

static PyObject *unpack_runs(PyObject *module, PyObject *args) {
    Buffer *page;
    Py_ssize_t start;
    int width, count;
    if (!PyArg_ParseTuple(args, "O!nii", &BlockType, &page, &start, &width, &count)) return NULL;
    if (width < 0 || width > WIDEST || count < 0) return damaged("Parquet");
    Vector *v = vector_new(KIND_INT, count);
    if (v && !fill_runs(v, cursor_from(page, start), width)) Py_SETREF(v, damaged("Parquet"));
    return (PyObject *)v;
}

static PyObject *unpack_texts(PyObject *module, PyObject *args) {
    Buffer *page;
    Py_ssize_t start;
    int count;
    if (!PyArg_ParseTuple(args, "O!ni", &BlockType, &page, &start, &count)) return NULL;
    if (count < 0) return damaged("Parquet");
    Vector *v = vector_new(KIND_STR, count);
    if (v && vector_keep(v, (PyObject *)page) < 0) Py_CLEAR(v);
    if (v && !fill_texts(v, cursor_from(page, start))) Py_SETREF(v, damaged("Parquet"));
    return (PyObject *)v;
}

static PyMethodDef functions[] = {
    {"unpack_runs", unpack_runs, METH_VARARGS},
    {"unpack_texts", unpack_texts, METH_VARARGS},
    {NULL},
};

int add_pages(PyObject *module) { return PyModule_AddFunctions(module, functions); }
