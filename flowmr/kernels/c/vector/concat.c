/* Joining vectors end to end. A part that is all None, or empty, fits any shape. */
#include "vector/vector.h"

static bool has_shape(const Vector *v) { return v->kind != KIND_NONE && v->length > 0; }

static int same_shape(const Vector *a, const Vector *b) {
    if (a->kind != b->kind || a->record_class != b->record_class) return false;
    if (child_count(a) != child_count(b)) return false;
    return a->names ? PyObject_RichCompareBool(a->names, b->names, Py_EQ) : true;
}

/* What a part gives to child `index` of the whole. */
static Vector *share_of_child(Vector *part, const Vector *whole, Py_ssize_t index) {
    if (!has_shape(part)) return vector_new(KIND_NONE, has_fields(whole) ? part->length : 0);
    return has_fields(whole) ? (Vector *)Py_NewRef(child_at(part, index)) : vector_flatten(part);
}

static PyObject *concat_child(Vector *const *parts, Py_ssize_t count, const Vector *whole,
                              Py_ssize_t index) {
    PyObject *shares = PyTuple_New(count);
    for (Py_ssize_t i = 0; shares && i < count; i++) {
        Vector *share = share_of_child(parts[i], whole, index);
        PyTuple_SET_ITEM(shares, i, (PyObject *)share);
        if (!share) Py_CLEAR(shares);
    }
    if (!shares) return NULL;
    PyObject *child = vector_concat((Vector **)PySequence_Fast_ITEMS(shares), count);
    Py_DECREF(shares);
    return child;
}

static int place(Vector *whole, Py_ssize_t start, Vector *part) {
    Py_ssize_t size = slot_size(whole->kind);
    if (has_shape(part) && size) {
        Vector *dense = vector_dense(part);
        if (!dense) return -1;
        memcpy((char *)whole->values + start * size, dense->values, part->length * size);
        Py_DECREF(dense);
        whole->ascii &= part->ascii;
    }
    for (Py_ssize_t row = 0; part->nulls && row < part->length; row++) {
        if (null_at(part, row) && vector_set_null(whole, start + row) < 0) return -1;
    }
    return vector_borrow(whole, part);
}

PyObject *vector_concat(Vector *const *parts, Py_ssize_t count) {
    Vector *model = NULL;
    Py_ssize_t length = 0;
    for (Py_ssize_t i = 0; i < count; i++) {
        length += parts[i]->length;
        if (!has_shape(parts[i])) continue;
        int same = model ? same_shape(model, parts[i]) : true;
        if (same <= 0) return same < 0 ? NULL : Py_NewRef(Py_None);
        model = parts[i];
    }
    if (!model) return length ? (PyObject *)vector_new(KIND_NONE, length) : Py_NewRef(parts[0]);
    if (model->length == length) return Py_NewRef(model);

    Vector *whole = vector_new(model->kind, length);
    if (!whole) return NULL;
    whole->ascii = whole->kind == KIND_STR;
    whole->names = Py_XNewRef(model->names);
    whole->record_class = Py_XNewRef(model->record_class);
    if (model->children && !(whole->children = PyTuple_New(child_count(model)))) goto fail;
    for (Py_ssize_t i = 0; i < child_count(model); i++) {
        PyObject *child = concat_child(parts, count, whole, i);
        if (!child || child == Py_None) {
            Py_DECREF(whole);
            return child;
        }
        PyTuple_SET_ITEM(whole->children, i, child);
    }
    for (Py_ssize_t i = 0, start = 0; i < count; start += parts[i++]->length) {
        if (place(whole, start, parts[i]) < 0) goto fail;
    }
    for (Py_ssize_t row = 0, start = 0; whole->kind == KIND_LIST && row < length; row++) {
        whole->spans[row].start = start;
        start += whole->spans[row].size;
    }
    return (PyObject *)whole;
fail:
    Py_DECREF(whole);
    return NULL;
}
