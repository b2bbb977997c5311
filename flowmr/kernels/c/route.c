/* The share that each key belongs to. This must agree with `share_of` in operators/routing.py. */
#include "keys.h"

static inline uint32_t rotate(uint32_t value, int bits) { return value << bits | value >> (32 - bits); }

static inline uint32_t scramble(uint32_t block) { return rotate(block * 0xcc9e2d51, 15) * 0x1b873593; }

/* The 32-bit MurmurHash3 of padded text. */
static inline uint32_t murmur3(Text text, uint32_t hash) {
    Py_ssize_t at = 0;
    for (; at + 4 <= text.size; at += 4) {
        hash = rotate(hash ^ scramble(word_at(text.data + at)), 13) * 5 + 0xe6546b64;
    }
    hash ^= scramble(word_at(text.data + at) & ((1u << 8 * (text.size - at)) - 1));
    hash ^= (uint32_t)text.size;
    hash = (hash ^ hash >> 16) * 0x85ebca6b;
    hash = (hash ^ hash >> 13) * 0xc2b2ae35;
    return hash ^ hash >> 16;
}

static Vector *shares_of(PyObject *module, PyObject *args) {
    Vector *keys;
    unsigned int count, seed;
    if (!PyArg_ParseTuple(args, "O!II", &VectorType, &keys, &count, &seed)) return NULL;
    Vector *shares = vector_new(KIND_INT, keys->length);
    Encodings run = {0};
    for (Py_ssize_t start = 0; shares && start < keys->length; start += RUN_ROWS) {
        Py_ssize_t rows = Py_MIN(RUN_ROWS, keys->length - start);
        if (encode_run(&run, (PyObject *)keys, start, rows) < 0) Py_CLEAR(shares);
        for (Py_ssize_t i = 0; shares && i < rows; i++) {
            shares->ints[start + i] = (uint64_t)murmur3(run.rows[i], seed) * count >> 32;
        }
    }
    PyMem_RawFree(run.data);
    return shares;
}

static PyMethodDef functions[] = {{"shares_of", (PyCFunction)shares_of, METH_VARARGS}, {NULL}};

int add_route(PyObject *module) { return PyModule_AddFunctions(module, functions); }
