/* Arithmetic on floats, with Python's rules for zeros, signs and rounding. */
#include "scalar/kernel.h"

ROW_FUNCTION sum(double a, double b, double *result) {
    *result = a + b;
    return true;
}

ROW_FUNCTION difference(double a, double b, double *result) {
    *result = a - b;
    return true;
}

ROW_FUNCTION product(double a, double b, double *result) {
    *result = a * b;
    return true;
}

ROW_FUNCTION quotient(double a, double b, double *result) {
    *result = a / b;
    return b != 0;
}

/* A remainder takes the sign of the divisor, even when it is zero. */
ROW_FUNCTION modulus(double a, double b, double *result) {
    double rest = fmod(a, b);
    *result = rest == 0 ? copysign(0, b) : (rest < 0) == (b < 0) ? rest : rest + b;
    return b != 0;
}

/* The quotient that matches `modulus`. `floor(a / b)` can differ from it by rounding. */
ROW_FUNCTION floor_quotient(double a, double b, double *result) {
    double rest = fmod(a, b);
    double times = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0));
    double below = floor(times);
    *result = times == 0 ? copysign(0, a / b) : times - below > 0.5 ? below + 1 : below;
    return b != 0;
}

/* Wherever Python raises or differs from C, an operand or the result is not finite. */
ROW_FUNCTION power(double base, double exponent, double *result) {
    *result = pow(base, exponent);
    return isfinite(base) && isfinite(exponent) && isfinite(*result);
}

/* As in Python, `min` and `max` keep the first on a tie. That matters for NaN and signed zeros. */

ROW_FUNCTION least(double a, double b, double *result) {
    *result = b < a ? b : a;
    return true;
}

ROW_FUNCTION greatest(double a, double b, double *result) {
    *result = b > a ? b : a;
    return true;
}

ROW_FUNCTION negation(double a, double *result) {
    *result = -a;
    return true;
}

ROW_FUNCTION magnitude(double a, double *result) {
    *result = fabs(a);
    return true;
}

ROW_FUNCTION is_nan(double a, uint8_t *result) {
    *result = a != a;
    return true;
}

ROW_FUNCTION truncated(double a, int64_t *result) {
    if (!(a >= -0x1p63 && a < 0x1p63)) return false;
    *result = (int64_t)a;
    return true;
}

ROW_FUNCTION rounded_down(double a, int64_t *result) { return truncated(floor(a), result); }
ROW_FUNCTION rounded_up(double a, int64_t *result) { return truncated(ceil(a), result); }
ROW_FUNCTION rounded_to_even(double a, int64_t *result) { return truncated(rint(a), result); }

ROW_FUNCTION rounded(double a, int64_t decimals, double *result) {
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

/* `math` calls the same functions of the C library, and raises only if a result is not finite. */
static int apply_function(KernelCall *call) {
    static double (*const functions[])(double) = {
        [SQRT] = sqrt,   [EXP] = exp, [LOG] = log, [LOG2] = log2,
        [LOG10] = log10, [SIN] = sin, [COS] = cos,
    };
    EACH_ROW(call) {
        call->result->floats[row] = functions[call->variant](float_at(call->operands[0], row));
        if (!isfinite(call->result->floats[row])) fall_back(call, row);
    }
    return 0;
}

REGISTER_KERNELS(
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
    {"float", "f", identity}
)
