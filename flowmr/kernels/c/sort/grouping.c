/* For grouping by sorting: keys as text that is equal only for equal keys, and runs of equals. */
#include "hash/keys.h"

/* Each byte becomes the code point of that number, since a vector's text must be UTF-8. */
static Py_ssize_t write_as_text(char *target, Text bytes) {
    char *next = target;
    for (Py_ssize_t i = 0; i < bytes.size; i++) {
        uint8_t byte = bytes.data[i], wide = byte >> 7;
        next[0] = wide ? 0xc0 | byte >> 6 : byte;
        next[1] = byte & 0xbf;
        next += 1 + wide;
    }
    return next - target;
}

static int write_tile(Arena *arena, const Encodings *tile, Py_ssize_t start, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        char *room = arena_reserve(arena, 2 * tile->rows[i].size);
        if (!room) return -1;
        arena->vector->texts[start + i] = arena_commit(arena, write_as_text(room, tile->rows[i]));
    }
    return 0;
}

static Vector *encode_keys_as_text(PyObject *module, PyObject *keys) {
    Py_ssize_t count = count_keys(keys);
    Vector *texts = count < 0 ? NULL : vector_new(KIND_STR, count);
    Arena arena = {texts};
    Encodings tile = {0};
    for (Py_ssize_t start = 0; texts && start < count; start += TILE_ROWS) {
        Py_ssize_t rows = Py_MIN(TILE_ROWS, count - start);
        if (encode_tile(&tile, keys, start, rows) < 0 ||
            write_tile(&arena, &tile, start, rows) < 0) {
            Py_CLEAR(texts);
        }
    }
    array_free(tile.data);
    return texts;
}

static Vector *run_starts(PyObject *module, PyObject *object) {
    const Vector *v = (Vector *)object;
    if (!is_vector(object) || v->kind != KIND_STR) {
        PyErr_SetString(PyExc_TypeError, "expected a vector of strings");
        return NULL;
    }
    Vector *starts = vector_new(KIND_INT, v->length);
    if (!starts) return NULL;
    starts->length = 0;
    Text previous = {NO_BYTES, -1};
    for (Py_ssize_t row = 0; row < v->length; row++) {
        Text text = text_at(v, row);
        if (text.size != previous.size || memcmp(text.data, previous.data, text.size)) {
            starts->ints[starts->length++] = row;
        }
        previous = text;
    }
    return starts;
}

EXPORT_FUNCTIONS(
    {"encode_keys_as_text", (PyCFunction)encode_keys_as_text, METH_O},
    {"run_starts", (PyCFunction)run_starts, METH_O}
)
