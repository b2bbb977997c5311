/* Tracks rows through the branches and comprehensions of a compiled function.
 *
 * A row status is a bytearray with a byte for each row: LIVE, or the bits FALLBACK and SKIPPED.
 */
#include "scalar/kernel.h"
#include "text/byte_masks.h"

typedef struct {
    uint8_t *bytes;
    Py_ssize_t length;
} RowStatus;

static int to_row_status(PyObject *object, RowStatus *status) {
    if (!PyByteArray_Check(object)) {
        PyErr_SetString(PyExc_TypeError, "a row status must be a bytearray");
        return false;
    }
    *status = (RowStatus){(uint8_t *)PyByteArray_AS_STRING(object), PyByteArray_GET_SIZE(object)};
    return true;
}

static void *mismatch(void) {
    PyErr_SetString(PyExc_ValueError, "the vectors and the row status do not match");
    return NULL;
}

static bool is_row(int64_t row, Py_ssize_t length) { return (uint64_t)row < (uint64_t)length; }

static Vector *rows_where(PyObject *module, PyObject *args) {
    RowStatus status;
    Vector *given;
    int wanted;
    if (!PyArg_ParseTuple(args, "O&O!p", to_row_status, &status, &VectorType, &given, &wanted)) {
        return NULL;
    }
    if (given->kind != KIND_BOOL || given->length != status.length) return mismatch();
    Vector *rows = vector_new(KIND_INT, status.length);
    if (!rows) return NULL;
    int64_t *next = rows->ints;
    for (Py_ssize_t at = 0; at < status.length; at += STRIPE) {
        char last_stripe[STRIPE];
        const char *stripe = (const char *)status.bytes + at;
        if (status.length - at < STRIPE) stripe = memcpy(last_stripe, stripe, status.length - at);
        uint64_t chosen = is_constant(given) ? -(uint64_t)(given->bools[0] == wanted)
                                             : match_byte(false, (char *)given->bools + at, wanted);
        chosen &= match_byte(false, stripe, LIVE) & first_bits(status.length - at);
        next = append_rows(next, at, chosen);
    }
    rows->length = next - rows->ints;
    return rows;
}

static PyObject *propagate_status(PyObject *module, PyObject *args) {
    RowStatus outer, inner;
    Vector *rows;
    int bits;
    if (!PyArg_ParseTuple(args, "O&O&O!i", to_row_status, &outer, to_row_status, &inner,
                          &VectorType, &rows, &bits)) {
        return NULL;
    }
    if (rows->kind != KIND_INT || rows->length != inner.length) return mismatch();
    for (Py_ssize_t i = 0; i < inner.length; i++) {
        if (!is_row(int_at(rows, i), outer.length)) return mismatch();
        outer.bytes[int_at(rows, i)] |= inner.bytes[i] & bits;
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
    RowStatus status;
    if (!PyArg_ParseTuple(args, "O!O!O&", &VectorType, &lists, &VectorType, &items, to_row_status,
                          &status)) {
        return NULL;
    }
    if (lists->kind != KIND_LIST || total_items(lists) != status.length) return mismatch();
    Vector *groups = vector_of_lists(lists->length, items);
    if (!groups) return NULL;
    bool all_live = items->length == status.length;
    Py_ssize_t seen = 0, kept = 0;
    for (Py_ssize_t row = 0; row < lists->length; row++) {
        Py_ssize_t size = span_at(lists, row).size, live = all_live ? size : 0;
        for (Py_ssize_t i = 0; !all_live && i < size; i++) live += status.bytes[seen++] == LIVE;
        groups->spans[row] = (Span){kept, live};
        kept += live;
    }
    if (kept == items->length) return groups;
    Py_DECREF(groups);
    return mismatch();
}

EXPORT_FUNCTIONS(
    {"rows_where", (PyCFunction)rows_where, METH_VARARGS},
    {"propagate_status", propagate_status, METH_VARARGS},
    {"merge_order", (PyCFunction)merge_order, METH_VARARGS},
    {"count_items", count_items, METH_O},
    {"rows_of_items", (PyCFunction)rows_of_items, METH_O},
    {"regroup", (PyCFunction)regroup, METH_VARARGS}
)
