/* Building vectors. vector.h states what a finished one must promise. */
#include "vector/vector.h"

#define FIRST_TEXT_BLOCK 256
#define LARGEST_TEXT_BLOCK (128 << 10)

const char NO_BYTES[PADDING];

Vector *vector_new(Kind kind, Py_ssize_t length) {
    static uint8_t always_null = 1;
    Vector *v = (Vector *)VectorType.tp_alloc(&VectorType, 0);
    if (!v) return NULL;
    v->kind = kind;
    v->length = length;
    v->row_mask = kind == KIND_NONE ? 0 : -1;
    if (kind == KIND_NONE) v->nulls = &always_null;
    if (!slot_size(kind)) return v;
    if (!(v->value_block = block_new(length * slot_size(kind)))) {
        Py_DECREF(v);
        return NULL;
    }
    v->values = v->value_block->data;
    return v;
}

/* Makes `*block` at least `needed` bytes long, keeping the first `used`. */
static int enlarge(Buffer **block, Py_ssize_t used, Py_ssize_t needed) {
    if (needed <= (*block)->size) return 0;
    Buffer *larger = block_new(Py_MAX(needed, (*block)->size + (*block)->size / 2));
    if (!larger) return -1;
    memcpy(larger->data, (*block)->data, used);
    Py_SETREF(*block, larger);
    return 0;
}

int vector_resize(Vector *v, Py_ssize_t length) {
    Py_ssize_t size = slot_size(v->kind);
    if (v->value_block) {
        if (enlarge(&v->value_block, v->length * size, length * size) < 0) return -1;
        v->values = v->value_block->data;
    }
    if (v->null_block && length > v->length) {
        if (enlarge(&v->null_block, v->length, length) < 0) return -1;
        v->nulls = (uint8_t *)v->null_block->data;
        memset(v->nulls + v->length, 0, length - v->length);
    }
    v->length = length;
    return 0;
}

int vector_set_null(Vector *v, Py_ssize_t row) {
    if (v->kind == KIND_NONE) return 0;
    if (!v->nulls) {
        if (!(v->null_block = block_new(v->length))) return -1;
        v->nulls = memset(v->null_block->data, 0, v->length);
    }
    v->nulls[row] = 1;
    Py_ssize_t size = slot_size(v->kind);
    if (v->kind == KIND_STR) {
        v->texts[row] = EMPTY_TEXT;
    } else if (size) {
        memset((char *)v->values + row * size, 0, size);
    }
    return 0;
}

int vector_keep(Vector *v, PyObject *owner) {
    if (!v->text_owners && !(v->text_owners = PyList_New(0))) return -1;
    return PyList_Append(v->text_owners, owner);
}

int vector_borrow(Vector *v, const Vector *source) {
    return source->text_owners ? vector_keep(v, source->text_owners) : 0;
}

Vector *vector_of_views(const Vector *source, Py_ssize_t length) {
    Vector *v = vector_new(KIND_STR, length);
    if (!v) return NULL;
    v->ascii = source->ascii;
    if (vector_borrow(v, source) < 0) Py_CLEAR(v);
    return v;
}

Vector *vector_of_fields(Py_ssize_t length, PyObject *children, PyObject *names,
                         PyObject *record_class) {
    Vector *v = vector_new(names ? KIND_DICT : KIND_TUPLE, length);
    if (!v) return NULL;
    v->children = Py_NewRef(children);
    v->names = Py_XNewRef(names);
    v->record_class = Py_XNewRef(record_class);
    return v;
}

Vector *vector_of_lists(Py_ssize_t length, Vector *items) {
    Vector *v = vector_new(KIND_LIST, length);
    if (v && !(v->children = PyTuple_Pack(1, items))) Py_CLEAR(v);
    return v;
}

Vector *vector_alias(const Vector *v) {
    Vector *alias = (Vector *)VectorType.tp_alloc(&VectorType, 0);
    if (!alias) return NULL;
    memcpy((PyObject *)alias + 1, (PyObject *)v + 1, sizeof(Vector) - sizeof(PyObject));
    Py_XINCREF(v->children);
    Py_XINCREF(v->names);
    Py_XINCREF(v->record_class);
    Py_XINCREF(v->value_block);
    Py_XINCREF(v->null_block);
    Py_XINCREF(v->text_owners);
    return alias;
}

char *arena_grow(Arena *arena, Py_ssize_t size) {
    Py_ssize_t guess = Py_MAX(FIRST_TEXT_BLOCK, 8 * arena->vector->length);
    arena->block_size = Py_MIN(Py_MAX(guess, 2 * arena->block_size), LARGEST_TEXT_BLOCK);
    Buffer *block = block_new(Py_MAX(size, arena->block_size));
    if (!block) return NULL;
    int status = vector_keep(arena->vector, (PyObject *)block);
    arena->next = block->data;
    arena->end = block->data + block->size;
    Py_DECREF(block);
    return status < 0 ? NULL : arena->next;
}
