/* Arithmetic on floats, with Python's rules for zeros, signs and rounding. */
#include "scalar/kernel.h"

RULE sum(double a, double b, double *result) {
    *result = a + b;
    return true;
}

RULE difference(double a, double b, double *result) {
    *result = a - b;
    return true;
}

RULE product(double a, double b, double *result) {
    *result = a * b;
    return true;
}

RULE quotient(double a, double b, double *result) {
    *result = a / b;
    return b != 0;
}

/* A remainder takes the sign of the divisor, even when it is zero. */
RULE modulus(double a, double b, double *result) {
    double rest = fmod(a, b);
    *result = rest == 0 ? copysign(0, b) : (rest < 0) == (b < 0) ? rest : rest + b;
    return b != 0;
}

/* The whole number that goes with that remainder, which `floor(a / b)` sometimes is not. */
RULE floor_quotient(double a, double b, double *result) {
    double rest = fmod(a, b);
    double times = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    double below = floor(times);
    *result = times == 0 ? copysign(0, a / b) : times - below > 0.5 ? below + 1 : below;
    return b != 0;
}

/* Errors, complex results and the special cases all have a term that is not finite. */
RULE power(double base, double exponent, double *result) {
    *result = pow(base, exponent);
    return isfinite(base) && isfinite(exponent) && isfinite(*result);
}

/* Unless the second is strictly better the first is kept, which decides NaNs and signed zeros. */

RULE least(double a, double b, double *result) {
    *result = b < a ? b : a;
    return true;
}

RULE greatest(double a, double b, double *result) {
    *result = b > a ? b : a;
    return true;
}

RULE negation(double a, double *result) {
    *result = -a;
    return true;
}

RULE magnitude(double a, double *result) {
    *result = fabs(a);
    return true;
}

RULE is_nan(double a, uint8_t *result) {
    *result = a != a;
    return true;
}

RULE truncated(double a, int64_t *result) {
    if (!(a >= -0x1p63 && a < 0x1p63)) return false;
    *result = (int64_t)a;
    return true;
}

RULE rounded_down(double a, int64_t *result) { return truncated(floor(a), result); }
RULE rounded_up(double a, int64_t *result) { return truncated(ceil(a), result); }
RULE rounded_to_even(double a, int64_t *result) { return truncated(rint(a), result); }

RULE rounded(double a, int64_t decimals, double *result) {
    double whole, scale;
    if (!round_scaled(a, decimals, &whole, &scale)) return false;
    *result = whole / scale;
    return true;
}

BINARY_KERNEL(add, sum, float_at, float_at, floats)
BINARY_KERNEL(subtract, difference, float_at, float_at, floats)
BINARY_KERNEL(multiply, product, float_at, float_at, floats)
BINARY_KERNEL(true_divide, quotient, float_at, float_at, floats)
BINARY_KERNEL(floor_divide, floor_quotient, float_at, float_at, floats)
BINARY_KERNEL(modulo, modulus, float_at, float_at, floats)
BINARY_KERNEL(exponentiate, power, float_at, float_at, floats)
BINARY_KERNEL(minimum, least, float_at, float_at, floats)
BINARY_KERNEL(maximum, greatest, float_at, float_at, floats)
BINARY_KERNEL(round_to_decimals, rounded, float_at, int_at, floats)
UNARY_KERNEL(negate, negation, float_at, floats)
UNARY_KERNEL(absolute, magnitude, float_at, floats)
UNARY_KERNEL(test_nan, is_nan, float_at, bools)
UNARY_KERNEL(round_to_zero, truncated, float_at, ints)
UNARY_KERNEL(round_down, rounded_down, float_at, ints)
UNARY_KERNEL(round_up, rounded_up, float_at, ints)
UNARY_KERNEL(round_to_even, rounded_to_even, float_at, ints)

enum { SQRT, EXP, LOG, LOG2, LOG10, SIN, COS };

/* `math` calls the same functions of the C library, and raises only where one gives no number. */
static int apply_function(Call *call) {
    static double (*const functions[])(double) = {
        [SQRT] = sqrt,   [EXP] = exp, [LOG] = log, [LOG2] = log2,
        [LOG10] = log10, [SIN] = sin, [COS] = cos,
    };
    EACH_ROW(call) {
        call->result->floats[row] = functions[call->variant](float_at(call->operands[0], row));
        if (!isfinite(call->result->floats[row])) trip(call, row);
    }
    return 0;
}

const Kernel FLOAT_KERNELS[] = {
    {"add", "ff>d", add},
    {"sub", "ff>d", subtract},
    {"mul", "ff>d", multiply},
    {"truediv", "ff>d", true_divide},
    {"floordiv", "ff>d", floor_divide},
    {"mod", "ff>d", modulo},
    {"pow", "ff>d", exponentiate},
    {"min", "dd>d", minimum},
    {"max", "dd>d", maximum},
    {"neg", "d>d", negate},
    {"abs", "d>d", absolute},
    {"math.isnan", "f>b", test_nan},
    {"math.sqrt", "f>d", apply_function, SQRT},
    {"math.exp", "f>d", apply_function, EXP},
    {"math.log", "f>d", apply_function, LOG},
    {"math.log2", "f>d", apply_function, LOG2},
    {"math.log10", "f>d", apply_function, LOG10},
    {"math.sin", "f>d", apply_function, SIN},
    {"math.cos", "f>d", apply_function, COS},
    {"int", "d>i", round_to_zero},
    {"math.floor", "d>i", round_down},
    {"math.ceil", "d>i", round_up},
    {"round", "di>d", round_to_decimals},
    {"round", "dI>i", round_to_even},
    {"pos", "d", identity},
    {"float", "f", identity},
    {NULL},
};
