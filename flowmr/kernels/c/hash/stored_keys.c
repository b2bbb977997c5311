/* Reading str and int keys back from a KeyTable, so that nobody need keep a second copy. */
#include "hash/key_table.h"

static inline Form form_of(Key key) { return key.second >> FORM_SHIFT; }

static inline bool is_text_key(Key key) {
    return form_of(key) < FORM_ENCODED || form_of(key) == FORM_LONG_TEXT || form_of(key) == 0xFF;
}

static inline int count_padding(uint64_t word) { return ~word ? __builtin_clzll(~word) / 8 : 8; }

/* The text of a short key is not padded. */
static inline Text text_of(const KeyTable *table, const Key *key) {
    if (is_long(*key)) return long_bytes(table, *key);
    int padding = count_padding(key->second) + (~key->second ? 0 : count_padding(key->first));
    return (Text){(const char *)key, KEY_BYTES - padding};
}

static Vector *read_texts(const KeyTable *table, const Key *keys, Py_ssize_t limit,
                          Py_ssize_t max_bytes) {
    Py_ssize_t count = 0, bytes = 0;
    while (count < limit && is_text_key(keys[count]) && bytes < max_bytes) {
        bytes += text_of(table, &keys[count++]).size;
    }
    Buffer *buffer = buffer_new(bytes);
    Vector *v = buffer ? vector_new(KIND_STR, count) : NULL;
    if (v && vector_keep(v, (PyObject *)buffer) < 0) Py_CLEAR(v);
    Py_XDECREF(buffer);
    if (!v) return NULL;
    char *next = buffer->data;
    for (Py_ssize_t i = 0; i < count; i++) {
        Text text = text_of(table, &keys[i]);
        if (is_long(keys[i])) {
            copy_text(next, text);
        } else {
            memcpy(next, text.data, KEY_BYTES);
        }
        v->texts[i] = (Text){next, text.size};
        next += text.size;
    }
    v->ascii = text_is_ascii((Text){buffer->data, bytes});
    return v;
}

static Vector *read_ints(const Key *keys, Py_ssize_t limit) {
    Vector *v = vector_new(KIND_INT, limit);
    if (!v) return NULL;
    Py_ssize_t count = 0;
    for (; count < limit && form_of(keys[count]) == FORM_INT; count++) {
        v->ints[count] = keys[count].first;
    }
    v->length = count;
    return v;
}

Vector *read_keys(const KeyTable *table, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t max_bytes) {
    if (start < 0 || start >= stop || stop > table->count) {
        return (Vector *)PyErr_Format(PyExc_IndexError, "no such groups");
    }
    const Key *keys = table->keys + 1 + start;
    return is_text_key(*keys) ? read_texts(table, keys, stop - start, max_bytes)
                              : read_ints(keys, stop - start);
}
