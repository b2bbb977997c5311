/* Comparing values as Python does: ints with floats exactly, strings by code point (which is the
 * order of their UTF-8), and tuples and lists by their first difference.
 */
#include "library/calendar/fields.h"
#include "library/decimal/arithmetic.h"
#include "scalar/kernel.h"
#include "vector/scalars.h"

static inline bool holds_numbers(const Vector *v) {
    return v->kind >= KIND_BOOL && v->kind <= KIND_FLOAT;
}

static inline int64_t int_or_bool_at(const Vector *v, Py_ssize_t row) {
    return v->kind == KIND_BOOL ? bool_at(v, row) : int_at(v, row);
}

static Order order_of_numbers(const Vector *a, Py_ssize_t i, const Vector *b, Py_ssize_t j) {
    if (a->kind == KIND_FLOAT) {
        return b->kind == KIND_FLOAT ? order_of_floats(float_at(a, i), float_at(b, j))
                                     : order_of_float_and_int(float_at(a, i), int_or_bool_at(b, j));
    }
    return b->kind == KIND_FLOAT ? order_of_int_and_float(int_or_bool_at(a, i), float_at(b, j))
                                 : order_of_ints(int_or_bool_at(a, i), int_or_bool_at(b, j));
}

static Order order_of_tuples(const Vector *a, Py_ssize_t i, const Vector *b, Py_ssize_t j) {
    for (Py_ssize_t k = 0; k < Py_MIN(child_count(a), child_count(b)); k++) {
        Order order = order_of_items(child_at(a, k), i, child_at(b, k), j);
        if (!(order & (EQUAL | EQUAL_ONLY))) return order;
    }
    return order_of_ints(child_count(a), child_count(b));
}

static Order order_of_lists(const Vector *a, Py_ssize_t i, const Vector *b, Py_ssize_t j) {
    Span left = span_at(a, i), right = span_at(b, j);
    for (Py_ssize_t k = 0; k < Py_MIN(left.size, right.size); k++) {
        Order order =
            order_of_items(child_at(a, 0), left.start + k, child_at(b, 0), right.start + k);
        if (!(order & (EQUAL | EQUAL_ONLY))) return order;
    }
    return order_of_ints(left.size, right.size);
}

/* Such a row may be a container of any type, or have an `__eq__` of its own. */
static inline bool may_equal_anything(const Vector *v) {
    return v->kind == KIND_MIXED || v->kind == KIND_INSTANCE;
}

static Order order_of_rows(const Vector *a, Py_ssize_t i, const Vector *b, Py_ssize_t j) {
    if (a->kind > KIND_LIST || b->kind > KIND_LIST) {
        if (!a->children && !b->children) return order_of_values(scalar_at(a, i), scalar_at(b, j));
        if (may_equal_anything(a) || may_equal_anything(b)) return UNKNOWN;
    }
    if (null_at(a, i) || null_at(b, j)) {
        return null_at(a, i) && null_at(b, j) ? EQUAL_ONLY : UNEQUAL_ONLY;
    }
    if (holds_numbers(a) && holds_numbers(b)) return order_of_numbers(a, i, b, j);
    if (a->kind != b->kind) return UNEQUAL_ONLY;
    switch (a->kind) {
    case KIND_STR: return order_of_texts(text_at(a, i), text_at(b, j));
    case KIND_TUPLE: return order_of_tuples(a, i, b, j);
    case KIND_LIST: return order_of_lists(a, i, b, j);
    default: return UNKNOWN;
    }
}

Order order_of_items(const Vector *a, Py_ssize_t i, const Vector *b, Py_ssize_t j) {
    Order order = order_of_rows(a, i, b, j);
    return order == UNORDERED ? UNKNOWN : order;
}

/* A comparison's variant is the set of orders that make it true. */
#define COMPARISON(name, order, read_a, read_b)                                              \
    static void name(KernelCall *call) {                                                     \
        const Vector a = *call->operands[0], b = *call->operands[1], result = *call->result; \
        int wanted = call->variant;                                                          \
        EACH_ROW(call)                                                                       \
            result.bools[row] = (order(read_a(&a, row), read_b(&b, row)) & wanted) != 0;     \
    }

COMPARISON(compare_ints, order_of_ints, int_at, int_at)
COMPARISON(compare_floats, order_of_floats, float_at, float_at)
COMPARISON(compare_int_with_float, order_of_int_and_float, int_at, float_at)
COMPARISON(compare_float_with_int, order_of_float_and_int, float_at, int_at)
COMPARISON(compare_texts, order_of_texts, text_at, text_at)
COMPARISON(match_texts, equality_of_texts, text_at, text_at)
COMPARISON(compare_decimals, order_of_decimals, decimal_at, decimal_at)

/* A column against a constant, as most filters have it, in a loop that can be vectorised. */
ALWAYS_INLINE void compare_with_bound(bool simd, KernelCall *call) {
    bool is_reversed = is_constant(call->operands[0]);
    const int64_t *restrict ints = call->operands[is_reversed]->ints;
    int64_t bound = call->operands[!is_reversed]->ints[0];
    uint8_t *restrict bools = call->result->bools;
    uint8_t below = (call->variant & (is_reversed ? GREATER : LESS)) != 0;
    uint8_t above = (call->variant & (is_reversed ? LESS : GREATER)) != 0;
    uint8_t equal = (call->variant & EQUAL) != 0;
    if (below == above) {
        EACH_ROW(call) bools[row] = (ints[row] == bound) ? equal : below;
    } else if (equal == above) {
        EACH_ROW(call) bools[row] = (ints[row] < bound) ^ above;
    } else {
        EACH_ROW(call) bools[row] = (ints[row] > bound) ^ below;
    }
}

COMPILE_TWICE(void, compare_with_bound, (KernelCall *call), call)

/* Datetimes in two zones whose offsets never change. */
static void compare_instants(KernelCall *call) {
    const Vector a = *call->operands[0], b = *call->operands[1], result = *call->result;
    int64_t shift;
    subtract_datetimes(make_datetime(0, a.zone), make_datetime(0, b.zone), &shift);
    int wanted = call->variant;
    EACH_ROW(call) {
        result.bools[row] = (order_of_ints(int_at(&a, row) + shift, int_at(&b, row)) & wanted) != 0;
    }
}

static void order_decimals_and_floats(KernelCall *call) {
    DecimalContext context = {0};
    EACH_ROW(call) {
        Value a = scalar_at(call->operands[0], row), b = scalar_at(call->operands[1], row);
        Order order = call->row_status[row] == LIVE ? order_with_float(&context, a, b) : UNORDERED;
        call->result->bools[row] = (order & call->variant) != 0;
        if (order == UNKNOWN) fall_back(call, row);
    }
}

static bool is_ordering(const KernelCall *call) {
    return !(call->variant & (EQUAL_ONLY | UNEQUAL_ONLY));
}

static void compare_anything(KernelCall *call) {
    int unanswerable = is_ordering(call) ? UNKNOWN | EQUAL_ONLY | UNEQUAL_ONLY : UNKNOWN;
    EACH_ROW(call) {
        Order order = order_of_rows(call->operands[0], row, call->operands[1], row);
        call->result->bools[row] = (order & call->variant) != 0;
        if (order & unanswerable) fall_back(call, row);
    }
}

static int compare(KernelCall *call) {
    Kind a = call->operands[0]->kind, b = call->operands[1]->kind;
    void (*loop)(KernelCall *) = compare_anything;
    uint32_t left_zone = call->operands[0]->zone, right_zone = call->operands[1]->zone;
    if (is_fixed_zone(left_zone) && is_fixed_zone(right_zone)) loop = compare_instants;
    if (a == b && is_calendar_kind(a) && left_zone == right_zone) loop = compare_ints;
    if (a == KIND_DECIMAL && (b == KIND_DECIMAL || b == KIND_INT)) loop = compare_decimals;
    if (a == KIND_INT && b == KIND_DECIMAL) loop = compare_decimals;
    if (Py_MIN(a, b) == KIND_FLOAT && Py_MAX(a, b) == KIND_DECIMAL && is_ordering(call)) {
        loop = order_decimals_and_floats;
    }
    if (a == KIND_INT && b == KIND_INT) loop = compare_ints;
    if (a == KIND_INT && b == KIND_FLOAT) loop = compare_int_with_float;
    if (a == KIND_FLOAT && b == KIND_INT) loop = compare_float_with_int;
    if (a == KIND_FLOAT && b == KIND_FLOAT) loop = compare_floats;
    if (a == b && has_texts(call->operands[0])) {
        loop = is_ordering(call) ? compare_texts : match_texts;
    }
    if (call->operands[0]->nulls || call->operands[1]->nulls) loop = compare_anything;
    if (loop == compare_ints && is_constant(call->operands[0]) != is_constant(call->operands[1])) {
        loop = WITH_SIMD(compare_with_bound);
    }
    loop(call);
    return 0;
}

static int search_tuples(KernelCall *call) {
    const Vector *tuples = call->operands[0], *wanted = call->operands[1];
    EACH_ROW(call) {
        int orders = 0;
        for (Py_ssize_t k = 0; k < child_count(tuples); k++) {
            orders |= order_of_items(child_at(tuples, k), row, wanted, row);
        }
        call->result->bools[row] = (orders & IS_EQUAL) != 0;
        if (orders & UNKNOWN) fall_back(call, row);
    }
    return 0;
}

static int search_lists(KernelCall *call) {
    const Vector *lists = call->operands[0], *wanted = call->operands[1];
    EACH_ROW(call) {
        Span span = span_at(lists, row);
        int orders = 0;
        for (Py_ssize_t k = 0; k < span.size && !(orders & IS_EQUAL); k++) {
            orders |= order_of_items(child_at(lists, 0), span.start + k, wanted, row);
        }
        call->result->bools[row] = (orders & IS_EQUAL) != 0;
        if (orders & UNKNOWN) fall_back(call, row);
    }
    return 0;
}

REGISTER_KERNELS(
    {"eq", "xx>b", compare, IS_EQUAL},
    {"ne", "xx>b", compare, IS_UNEQUAL},
    {"lt", "xx>b", compare, LESS},
    {"le", "xx>b", compare, LESS | EQUAL},
    {"gt", "xx>b", compare, GREATER},
    {"ge", "xx>b", compare, GREATER | EQUAL},
    {"contains", "tx>b", search_tuples},
    {"contains", "lx>b", search_lists}
)
