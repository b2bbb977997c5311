/* Arithmetic on ints and bools. A row whose result needs more than 64 bits falls back. */
#include "scalar/kernel.h"

ROW_FUNCTION sum(int64_t a, int64_t b, int64_t *result) {
    return !__builtin_add_overflow(a, b, result);
}

ROW_FUNCTION difference(int64_t a, int64_t b, int64_t *result) {
    return !__builtin_sub_overflow(a, b, result);
}

ROW_FUNCTION product(int64_t a, int64_t b, int64_t *result) {
    return !__builtin_mul_overflow(a, b, result);
}

ROW_FUNCTION can_divide(int64_t a, int64_t b) { return b != 0 && !(a == INT64_MIN && b == -1); }

/* C rounds a quotient towards zero, and Python towards minus infinity. */
ROW_FUNCTION rounds_up(int64_t a, int64_t b) { return a % b != 0 && (a ^ b) < 0; }

ROW_FUNCTION floor_quotient(int64_t a, int64_t b, int64_t *result) {
    if (!can_divide(a, b)) return false;
    *result = a / b - rounds_up(a, b);
    return true;
}

ROW_FUNCTION modulus(int64_t a, int64_t b, int64_t *result) {
    if (!can_divide(a, b)) return false;
    *result = a % b + (rounds_up(a, b) ? b : 0);
    return true;
}

ROW_FUNCTION is_exact_as_float(int64_t a) {
    return a >= -(INT64_C(1) << 53) && a <= INT64_C(1) << 53;
}

/* Python rounds the exact quotient once, so the operands must not be rounded first. */
ROW_FUNCTION true_quotient(int64_t a, int64_t b, double *result) {
    if (b == 0 || !is_exact_as_float(a) || !is_exact_as_float(b)) return false;
    *result = (double)a / (double)b;
    return true;
}

ROW_FUNCTION power(int64_t base, int64_t exponent, int64_t *result) {
    if (exponent < 0) return false;
    for (*result = 1; exponent; exponent >>= 1) {
        if ((exponent & 1) && !product(*result, base, result)) return false;
        if (exponent > 1 && !product(base, base, &base)) return false;
    }
    return true;
}

ROW_FUNCTION shifted_left(int64_t a, int64_t bits, int64_t *result) {
    return bits >= 0 && bits < 63 && product(a, INT64_C(1) << bits, result);
}

ROW_FUNCTION shifted_right(int64_t a, int64_t bits, int64_t *result) {
    if (bits < 0) return false;
    *result = a >> Py_MIN(bits, 63);
    return true;
}

ROW_FUNCTION negation(int64_t a, int64_t *result) { return difference(0, a, result); }
ROW_FUNCTION inversion(int64_t a, int64_t *result) { return difference(-1, a, result); }
ROW_FUNCTION magnitude(int64_t a, int64_t *result) { return product(a, a < 0 ? -1 : 1, result); }

ROW_FUNCTION least(int64_t a, int64_t b, int64_t *result) {
    *result = Py_MIN(a, b);
    return true;
}

ROW_FUNCTION greatest(int64_t a, int64_t b, int64_t *result) {
    *result = Py_MAX(a, b);
    return true;
}

/* Rounding an int to tens or hundreds is left to Python. */
ROW_FUNCTION rounded(int64_t a, int64_t decimals, int64_t *result) {
    *result = a;
    return decimals >= 0;
}

BINARY_KERNEL(add, sum, int_at, int_at, ints)
BINARY_KERNEL(subtract, difference, int_at, int_at, ints)
BINARY_KERNEL(multiply, product, int_at, int_at, ints)
BINARY_KERNEL(floor_divide, floor_quotient, int_at, int_at, ints)
BINARY_KERNEL(modulo, modulus, int_at, int_at, ints)
BINARY_KERNEL(true_divide, true_quotient, int_at, int_at, floats)
BINARY_KERNEL(exponentiate, power, int_at, int_at, ints)
BINARY_KERNEL(shift_left, shifted_left, int_at, int_at, ints)
BINARY_KERNEL(shift_right, shifted_right, int_at, int_at, ints)
BINARY_KERNEL(minimum, least, int_at, int_at, ints)
BINARY_KERNEL(maximum, greatest, int_at, int_at, ints)
BINARY_KERNEL(round_to_decimals, rounded, int_at, int_at, ints)
UNARY_KERNEL(negate, negation, int_at, ints)
UNARY_KERNEL(invert, inversion, int_at, ints)
UNARY_KERNEL(absolute, magnitude, int_at, ints)

static inline int64_t combine_bits(int symbol, int64_t a, int64_t b) {
    return symbol == '&' ? a & b : symbol == '|' ? a | b : a ^ b;
}

static int combine_ints(KernelCall *call) {
    const Vector *a = call->operands[0], *b = call->operands[1];
    EACH_ROW(call) {
        call->result->ints[row] = combine_bits(call->variant, int_at(a, row), int_at(b, row));
    }
    return 0;
}

static int combine_bools(KernelCall *call) {
    const Vector *a = call->operands[0], *b = call->operands[1];
    EACH_ROW(call) {
        call->result->bools[row] = combine_bits(call->variant, bool_at(a, row), bool_at(b, row));
    }
    return 0;
}

REGISTER_KERNELS(
    {"add", "ii>i", add},
    {"sub", "ii>i", subtract},
    {"mul", "ii>i", multiply},
    {"floordiv", "ii>i", floor_divide},
    {"mod", "ii>i", modulo},
    {"truediv", "ii>d", true_divide},
    {"pow", "ii>i", exponentiate},
    {"lshift", "ii>i", shift_left},
    {"rshift", "ii>i", shift_right},
    {"min", "ii>i", minimum},
    {"max", "ii>i", maximum},
    {"and", "bb>b", combine_bools, '&'},
    {"or", "bb>b", combine_bools, '|'},
    {"xor", "bb>b", combine_bools, '^'},
    {"and", "ii>i", combine_ints, '&'},
    {"or", "ii>i", combine_ints, '|'},
    {"xor", "ii>i", combine_ints, '^'},
    {"neg", "i>i", negate},
    {"invert", "b", fall_back_all}, /* Python warns that this is deprecated */
    {"invert", "i>i", invert},
    {"abs", "i>i", absolute},
    {"round", "ii>i", round_to_decimals},
    {"round", "iI", identity},
    {"pos", "i", identity},
    {"int", "i", identity},
    {"math.floor", "i", identity},
    {"math.ceil", "i", identity}
)
