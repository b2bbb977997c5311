/* Taking lists apart, and putting them together. */
#include "scalar/kernel.h"

static int length(KernelCall *call) {
    EACH_ROW(call) call->result->ints[row] = span_at(call->operands[0], row).size;
    return 0;
}

static int slice(KernelCall *call) {
    const Vector *lists = call->operands[0], *starts = call->operands[1],
                 *stops = call->operands[2];
    if (!(call->result = vector_of_lists(call->length, child_at(lists, 0)))) return -1;
    EACH_ROW(call) {
        Span span = span_at(lists, row);
        Py_ssize_t start = starts ? clamp_bound(int_at(starts, row), span.size) : 0;
        Py_ssize_t stop = stops ? clamp_bound(int_at(stops, row), span.size) : span.size;
        call->result->spans[row] = (Span){span.start + start, Py_MAX(stop - start, 0)};
    }
    return 0;
}

int pick_items(KernelCall *call, Picker pick) {
    Vector *items = child_at(call->operands[0], 0);
    if (items->length == 0) return fall_back_all(call);
    Vector *picks = vector_new(KIND_INT, call->length);
    if (!picks) return -1;
    EACH_ROW(call) {
        Py_ssize_t item = pick(call, row, span_at(call->operands[0], row));
        if (UNLIKELY(item < 0)) fall_back(call, row);
        picks->ints[row] = Py_MAX(item, 0);
    }
    call->result = vector_take(items, picks->ints, call->length);
    Py_DECREF(picks);
    return call->result ? 0 : -1;
}

static Py_ssize_t indexed_item(const KernelCall *call, Py_ssize_t row, Span span) {
    int64_t index = int_at(call->operands[1], row);
    if (index < 0) index += span.size;
    return index >= 0 && index < span.size ? span.start + index : -1;
}

static int pick_by_index(KernelCall *call) { return pick_items(call, indexed_item); }

/* Rearranges the items of lists that are being built. */
static int take_items(Vector *lists, const int64_t *order, Py_ssize_t count) {
    Vector *items = vector_take(child_at(lists, 0), order, count);
    Py_SETREF(lists->children, Py_BuildValue("(N)", items));
    return lists->children ? 0 : -1;
}

/* The items of the operands, end to end. If this gives NULL, the kernel must return `*status`. */
static Vector *concat_items(KernelCall *call, Vector *const *sources, int *status) {
    PyObject *all_items = vector_concat(sources, call->count);
    if (all_items && all_items != Py_None) return (Vector *)all_items;
    *status = all_items ? fall_back_all(call) : -1;
    Py_XDECREF(all_items);
    return NULL;
}

/* Builds each row's list from every operand in turn: from its value, or with `are_lists` from its
 * list's items. `sources[i]` holds those values or items of operand `i`, in row order. */
static int interleave(KernelCall *call, Vector *const *sources, bool are_lists) {
    int status = -1;
    Vector *all_items = concat_items(call, sources, &status);
    if (!all_items) return status;
    Vector *order = vector_new(KIND_INT, all_items->length);
    Vector *cursors = vector_new(KIND_INT, call->count);
    call->result = order && cursors ? vector_of_lists(call->length, all_items) : NULL;
    if (call->result) {
        for (Py_ssize_t i = 0, start = 0; i < call->count; start += sources[i++]->length) {
            cursors->ints[i] = start;
        }
        Py_ssize_t placed = 0;
        EACH_ROW(call) {
            Py_ssize_t first = placed;
            for (Py_ssize_t i = 0; i < call->count; i++) {
                Py_ssize_t size = are_lists ? span_at(call->operands[i], row).size : 1;
                while (size--) order->ints[placed++] = cursors->ints[i]++;
            }
            call->result->spans[row] = (Span){first, placed - first};
        }
        status = take_items(call->result, order->ints, placed);
    }
    Py_DECREF(all_items);
    Py_XDECREF(order);
    Py_XDECREF(cursors);
    return status;
}

static int build(KernelCall *call) { return interleave(call, call->operands, false); }

static int concatenate(KernelCall *call) {
    Vector *items[2] = {vector_flatten(call->operands[0])};
    items[1] = items[0] ? vector_flatten(call->operands[1]) : NULL;
    int status = items[1] ? interleave(call, items, true) : -1;
    Py_XDECREF(items[0]);
    Py_XDECREF(items[1]);
    return status;
}

static int flatten(KernelCall *call) {
    Vector *outer = call->operands[0];
    if (child_at(outer, 0)->length == 0) return identity(call);
    if (child_at(outer, 0)->kind != KIND_LIST) return fall_back_all(call);
    Vector *inner = vector_flatten(outer);
    Vector *items = inner ? vector_flatten(inner) : NULL;
    call->result = items ? vector_of_lists(call->length, items) : NULL;
    Py_ssize_t list = 0, placed = 0;
    for (Py_ssize_t row = 0; call->result && row < call->length; row++) {
        Py_ssize_t first = placed;
        for (Py_ssize_t left = span_at(outer, row).size; left > 0; left--, list++) {
            placed += span_at(inner, list).size;
            if (null_at(inner, list)) fall_back(call, row);
        }
        call->result->spans[row] = (Span){first, placed - first};
    }
    Py_XDECREF(inner);
    Py_XDECREF(items);
    return call->result ? 0 : -1;
}

/* The first items of each of `lists`, as many as the result's list has. */
static Vector *leading_items(const KernelCall *call, const Vector *lists, Py_ssize_t total) {
    Vector *picks = vector_new(KIND_INT, total);
    if (!picks) return NULL;
    EACH_ROW(call) {
        Span span = call->result->spans[row];
        Py_ssize_t first = span_at(lists, row).start;
        for (Py_ssize_t i = 0; i < span.size; i++) picks->ints[span.start + i] = first + i;
    }
    Py_SETREF(picks, vector_take(child_at(lists, 0), picks->ints, total));
    return picks;
}

static Vector *item_numbers(KernelCall *call, const Vector *starts, Py_ssize_t total) {
    Vector *numbers = vector_new(KIND_INT, total);
    if (!numbers) return NULL;
    EACH_ROW(call) {
        Span span = call->result->spans[row];
        for (int64_t i = 0, *next = numbers->ints + span.start; i < span.size; i++) {
            if (__builtin_add_overflow(int_at(starts, row), i, next + i)) fall_back(call, row);
        }
    }
    return numbers;
}

/* Lists of tuples, as long as the shortest operand. An int operand counts up, for `enumerate`. */
static int zip(KernelCall *call) {
    if (!(call->result = vector_new(KIND_LIST, call->length))) return -1;
    Py_ssize_t total = 0;
    EACH_ROW(call) {
        Py_ssize_t size = PY_SSIZE_T_MAX;
        for (Py_ssize_t i = 0; i < call->count; i++) {
            const Vector *each = call->operands[i];
            if (each->kind == KIND_LIST) size = Py_MIN(size, span_at(each, row).size);
        }
        call->result->spans[row] = (Span){total, size};
        total += size;
    }
    PyObject *fields = PyTuple_New(call->count);
    for (Py_ssize_t i = 0; fields && i < call->count; i++) {
        const Vector *each = call->operands[i];
        Vector *field = each->kind == KIND_LIST ? leading_items(call, each, total)
                                                : item_numbers(call, each, total);
        PyTuple_SET_ITEM(fields, i, (PyObject *)field);
        if (!field) Py_CLEAR(fields);
    }
    if (!fields) return -1;
    call->result->children = Py_BuildValue("(N)", vector_of_fields(total, fields, NULL, NULL));
    Py_DECREF(fields);
    return call->result->children ? 0 : -1;
}

/* A stable merge sort of row numbers. False if it meets two items that have no order. */
static bool sort_items(const Vector *items, int64_t *order, int64_t *spare, Py_ssize_t count) {
    if (count < 2) return true;
    Py_ssize_t half = count / 2;
    bool ordered = sort_items(items, order, spare, half) &&
                   sort_items(items, order + half, spare, count - half);
    memcpy(spare, order, half * sizeof *order);
    for (Py_ssize_t left = 0, right = half; left < half;) {
        Order comparison =
            right < count ? order_of_items(items, order[right], items, spare[left]) : EQUAL;
        int64_t *next = order + left + right - half;
        *next = comparison == LESS ? order[right++] : spare[left++];
        ordered &= (comparison & (LESS | EQUAL | GREATER)) != 0;
    }
    return ordered;
}

static int sort(KernelCall *call) {
    Vector *items = vector_flatten(call->operands[0]);
    Vector *order = items ? vector_new(KIND_INT, 2 * items->length) : NULL;
    call->result = order ? vector_of_lists(call->length, items) : NULL;
    int status = -1;
    if (call->result) {
        for (Py_ssize_t item = 0; item < items->length; item++) order->ints[item] = item;
        Py_ssize_t start = 0;
        EACH_ROW(call) {
            Py_ssize_t size = span_at(call->operands[0], row).size;
            if (!sort_items(items, order->ints + start, order->ints + items->length, size)) {
                fall_back(call, row);
            }
            call->result->spans[row] = (Span){start, size};
            start += size;
        }
        status = take_items(call->result, order->ints, items->length);
    }
    Py_XDECREF(items);
    Py_XDECREF(order);
    return status;
}

REGISTER_KERNELS(
    {"len", "l>i", length},
    {"slice", "lII", slice},
    {"getitem", "li", pick_by_index},
    {"list", "l", identity},
    {"list_of", "x*", build},
    {"add", "ll", concatenate},
    {"zip", "l*", zip},
    {"enumerate", "il", zip},
    {"sorted", "l", sort},
    {"flatten", "l", flatten}
)
