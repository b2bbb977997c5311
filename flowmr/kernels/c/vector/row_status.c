/* The bookkeeping of the interpreter's branches and comprehensions: which rows go where, and what
 * becomes of them. Fates are a bytearray, with LIVE, TRIPPED or SKIPPED for each row.
 */
#include "scalar/kernel.h"
#include "text/byte_masks.h"

typedef struct {
    uint8_t *of;
    Py_ssize_t length;
} Fates;

static int to_fates(PyObject *object, Fates *fates) {
    if (!PyByteArray_Check(object)) {
        PyErr_SetString(PyExc_TypeError, "fates must be a bytearray");
        return false;
    }
    *fates = (Fates){(uint8_t *)PyByteArray_AS_STRING(object), PyByteArray_GET_SIZE(object)};
    return true;
}

static void *mismatch(void) {
    PyErr_SetString(PyExc_ValueError, "the vectors and the fates do not match");
    return NULL;
}

static bool is_row(int64_t row, Py_ssize_t length) { return (uint64_t)row < (uint64_t)length; }

static Vector *rows_where(PyObject *module, PyObject *args) {
    Fates fates;
    Vector *given;
    int wanted;
    if (!PyArg_ParseTuple(args, "O&O!p", to_fates, &fates, &VectorType, &given, &wanted)) {
        return NULL;
    }
    if (given->kind != KIND_BOOL || given->length != fates.length) return mismatch();
    Vector *rows = vector_new(KIND_INT, fates.length);
    if (!rows) return NULL;
    int64_t *next = rows->ints;
    for (Py_ssize_t at = 0; at < fates.length; at += WINDOW) {
        char last_fates[WINDOW];
        const char *some = (const char *)fates.of + at;
        if (fates.length - at < WINDOW) some = memcpy(last_fates, some, fates.length - at);
        uint64_t chosen = is_constant(given) ? -(uint64_t)(given->bools[0] == wanted)
                                             : match_portable((char *)given->bools + at, wanted);
        chosen &= match_portable(some, LIVE) & within(fates.length - at);
        next = append_rows(next, at, chosen);
    }
    rows->length = next - rows->ints;
    return rows;
}

static PyObject *propagate_status(PyObject *module, PyObject *args) {
    Fates outer, inner;
    Vector *rows;
    int passed;
    if (!PyArg_ParseTuple(args, "O&O&O!i", to_fates, &outer, to_fates, &inner, &VectorType, &rows,
                          &passed)) {
        return NULL;
    }
    if (rows->kind != KIND_INT || rows->length != inner.length) return mismatch();
    for (Py_ssize_t i = 0; i < inner.length; i++) {
        if (!is_row(int_at(rows, i), outer.length)) return mismatch();
        outer.of[int_at(rows, i)] |= inner.of[i] & passed;
    }
    Py_RETURN_NONE;
}

static bool number_rows(Vector *order, const Vector *rows, Py_ssize_t first) {
    if (rows->kind != KIND_INT) return false;
    for (Py_ssize_t i = 0; i < rows->length; i++) {
        if (!is_row(int_at(rows, i), order->length)) return false;
        order->ints[int_at(rows, i)] = first + i;
    }
    return true;
}

static Vector *merge_order(PyObject *module, PyObject *args) {
    Py_ssize_t length;
    Vector *first, *second = NULL;
    if (!PyArg_ParseTuple(args, "nO!|O!", &length, &VectorType, &first, &VectorType, &second)) {
        return NULL;
    }
    Vector *order = vector_new(KIND_INT, length);
    if (!order) return NULL;
    memset(order->ints, 0, length * sizeof(int64_t));
    if (number_rows(order, first, 0) && (!second || number_rows(order, second, first->length))) {
        return order;
    }
    Py_DECREF(order);
    return mismatch();
}

static Py_ssize_t total_items(const Vector *lists) {
    Py_ssize_t total = 0;
    for (Py_ssize_t row = 0; row < lists->length; row++) total += span_at(lists, row).size;
    return total;
}

static bool are_lists(PyObject *object) {
    return is_vector(object) && ((Vector *)object)->kind == KIND_LIST;
}

static PyObject *count_items(PyObject *module, PyObject *lists) {
    return are_lists(lists) ? PyLong_FromSsize_t(total_items((Vector *)lists)) : mismatch();
}

static Vector *rows_of_items(PyObject *module, Vector *lists) {
    if (!are_lists((PyObject *)lists)) return mismatch();
    Vector *rows = vector_new(KIND_INT, total_items(lists));
    for (Py_ssize_t row = 0, item = 0; rows && row < lists->length; row++) {
        for (Py_ssize_t left = span_at(lists, row).size; left > 0; left--) rows->ints[item++] = row;
    }
    return rows;
}

static Vector *regroup(PyObject *module, PyObject *args) {
    Vector *lists, *items;
    Fates fates;
    if (!PyArg_ParseTuple(args, "O!O!O&", &VectorType, &lists, &VectorType, &items, to_fates,
                          &fates)) {
        return NULL;
    }
    if (lists->kind != KIND_LIST || total_items(lists) != fates.length) return mismatch();
    Vector *groups = vector_of_lists(lists->length, items);
    if (!groups) return NULL;
    bool all_live = items->length == fates.length;
    Py_ssize_t seen = 0, kept = 0;
    for (Py_ssize_t row = 0; row < lists->length; row++) {
        Py_ssize_t size = span_at(lists, row).size, live = all_live ? size : 0;
        for (Py_ssize_t i = 0; !all_live && i < size; i++) live += fates.of[seen++] == LIVE;
        groups->spans[row] = (Span){kept, live};
        kept += live;
    }
    if (kept == items->length) return groups;
    Py_DECREF(groups);
    return mismatch();
}

int add_fates(PyObject *module) {
    static PyMethodDef functions[] = {
        {"rows_where", (PyCFunction)rows_where, METH_VARARGS},
        {"propagate_status", propagate_status, METH_VARARGS},
        {"merge_order", (PyCFunction)merge_order, METH_VARARGS},
        {"count_items", count_items, METH_O},
        {"rows_of_items", (PyCFunction)rows_of_items, METH_O},
        {"regroup", (PyCFunction)regroup, METH_VARARGS},
        {NULL},
    };
    return PyModule_AddFunctions(module, functions);
}
