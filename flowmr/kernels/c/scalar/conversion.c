/* Conversions between kinds: truth, `int`, `float`, `str` and `format`. */
#include "scalar/kernel.h"

bool truth_at(const Vector *v, Py_ssize_t row) {
    if (null_at(v, row)) return false;
    switch (v->kind) {
    case KIND_BOOL: return bool_at(v, row);
    case KIND_INT: return int_at(v, row) != 0;
    case KIND_FLOAT: return float_at(v, row) != 0;
    case KIND_STR: return text_at(v, row).size > 0;
    case KIND_LIST: return span_at(v, row).size > 0;
    default: return child_count(v) > 0;
    }
}

static int test_truth(Call *call) {
    const Vector v = *call->operands[0], result = *call->result;
    bool wanted = call->variant;
    EACH_ROW(call) result.bools[row] = truth_at(&v, row) == wanted;
    return 0;
}

static int test_none(Call *call) {
    const Vector v = *call->operands[0], result = *call->result;
    EACH_ROW(call) result.bools[row] = null_at(&v, row);
    return 0;
}

RULE int_in(Text text, int64_t *result) { return parse_int(text.data, text.size, result); }
RULE float_in(Text text, double *result) { return parse_float(text.data, text.size, result); }

UNARY_KERNEL(read_ints, int_in, text_at, ints)
UNARY_KERNEL(read_floats, float_in, text_at, floats)

static Py_ssize_t write_word(char *room, const char *word) { return stpcpy(room, word) - room; }

static Py_ssize_t write_scalar(char *room, const Vector *v, Py_ssize_t row) {
    if (null_at(v, row)) return write_word(room, "None");
    if (v->kind == KIND_BOOL) return write_word(room, bool_at(v, row) ? "True" : "False");
    if (v->kind == KIND_INT) return format_int(room, int_at(v, row));
    return format_float(room, float_at(v, row));
}

static int write_scalars(Call *call) {
    const Vector *v = call->operands[0];
    if (v->children) return trip_all(call);
    if (v->kind == KIND_STR && !v->nulls) return identity(call);
    if (!(call->result = vector_of_views(v, call->length))) return -1;
    call->result->ascii |= v->kind != KIND_STR;
    Arena arena = {call->result};
    EACH_ROW(call) {
        if (v->kind == KIND_STR && !null_at(v, row)) {
            call->result->texts[row] = text_at(v, row);
            continue;
        }
        char *room = arena_reserve(&arena, NUMERAL_ROOM);
        Py_ssize_t size = room ? write_scalar(room, v, row) : -1;
        if (size < 0) return -1;
        call->result->texts[row] = arena_commit(&arena, size);
    }
    return 0;
}

/* The commonest specifications: `[0][width]d` for ints, and `[0][width].[decimals]f`. */
typedef struct {
    char fill, type; /* the type of any other specification is 0 */
    int width, decimals;
} Layout;

static Layout layout_of(Text spec, Kind kind) {
    const char *at = spec.data, *end = at + spec.size;
    Layout layout = {.fill = at < end && *at == '0' ? *at++ : ' '};
    for (int digits = 0; at < end && Py_ISDIGIT(*at) && digits < 2; digits++) {
        layout.width = 10 * layout.width + (*at++ - '0');
    }
    if (kind == KIND_INT && (at == end || (end - at == 1 && *at == 'd'))) layout.type = 'd';
    if (end - at == 3 && at[0] == '.' && Py_ISDIGIT(at[1]) && at[2] == 'f') {
        layout.type = kind == KIND_INT || kind == KIND_FLOAT ? 'f' : 0;
        layout.decimals = at[1] - '0';
    }
    return layout;
}

/* Gives the size, or 0 to ask Python. */
static Py_ssize_t write_number(char *room, Layout layout, const Vector *v, Py_ssize_t row) {
    if (!layout.type || null_at(v, row)) return 0;
    double value = v->kind == KIND_INT ? (double)int_at(v, row) : float_at(v, row);
    Py_ssize_t size = layout.type == 'd' ? format_int(room, int_at(v, row))
                                         : format_fixed(room, value, layout.decimals);
    if (size == 0 || size >= layout.width) return size;
    Py_ssize_t sign = layout.fill == '0' && *room == '-', gap = layout.width - size;
    memmove(room + sign + gap, room + sign, size - sign);
    memset(room + sign, layout.fill, gap);
    return layout.width;
}

static PyObject *format_in_python(Vector *v, Py_ssize_t row, Text spec) {
    PyObject *value = vector_item(v, row);
    PyObject *specification = value ? text_to_object(spec) : NULL;
    PyObject *text = specification ? PyObject_Format(value, specification) : NULL;
    Py_XDECREF(value);
    Py_XDECREF(specification);
    return text;
}

static int format_scalars(Call *call) {
    Vector *v = call->operands[0], *specs = call->operands[1];
    if (v->children) return trip_all(call);
    Arena arena = {call->result};
    Layout layout = {0};
    call->result->ascii = true;
    EACH_ROW(call) {
        Text spec = text_at(specs, row);
        if (row == 0 || !is_constant(specs)) layout = layout_of(spec, v->kind);
        char *room = arena_reserve(&arena, NUMERAL_ROOM + layout.width);
        if (!room) return -1;
        Py_ssize_t size = write_number(room, layout, v, row);
        if (size) {
            call->result->texts[row] = arena_commit(&arena, size);
        } else if (store_str(call, &arena, row, format_in_python(v, row, spec)) < 0) {
            return -1;
        }
    }
    return 0;
}

const Kernel CONVERSION_KERNELS[] = {
    {"bool", "x>b", test_truth, true},  {"not", "x>b", test_truth, false},
    {"is_none", "x>b", test_none},      {"int", "s>i", read_ints},
    {"float", "s>d", read_floats},      {"str", "x", write_scalars},
    {"format", "xs>s", format_scalars}, {NULL},
};
