/* A kernel is one Python operation over vectors of certain kinds.
 *
 * It gives each row what Python would. Where Python would raise, or would give a value that the
 * result cannot hold, it *trips* the row and leaves any valid value in its slot.
 *
 * A signature has a letter for each operand, then `>` and a letter for the result:
 *
 *     b bool     i int or bool, as ints     d float     f any number, as floats
 *     s str      t tuple                    l list      * any number of operands
 *
 * A row where one of these is None has tripped before the kernel runs. A capital letter also takes
 * None, or no operand, and the kernel sees NULL. `x` takes anything, and leaves None to the kernel.
 * The result is b, i, d, s (new text) or v (views of the first operand's text), with slots to be
 * filled. If the signature names none, the kernel makes its own.
 */
#ifndef FLOWMR_KERNEL_H
#define FLOWMR_KERNEL_H

#include "vector/vector.h"

/* What has become of a row. A skipped one is an item that a comprehension leaves out. */
enum { LIVE = 0, TRIPPED = 1, SKIPPED = 2 };

typedef struct {
    const char *operation;
    Vector **operands;
    Py_ssize_t count;
    Py_ssize_t length;
    uint8_t *fates;
    int variant;
    Vector *result;
} Call;

typedef struct {
    const char *operation, *signature;
    int (*run)(Call *call);
    int variant; /* tells apart the operations that share a function */
} Kernel;

#define EACH_ROW(call) for (Py_ssize_t row = 0, rows = (call)->length; row < rows; row++)

static inline void trip(Call *call, Py_ssize_t row) { call->fates[row] |= TRIPPED; }

/* The kernel for operands that have none: every row trips. */
int trip_all(Call *call);
/* The kernel that gives its first operand. */
int identity(Call *call);

/* Trips the row if the pending exception is the fault of its values. Else gives -1. */
int trip_on_error(Call *call, Py_ssize_t row);
/* Stores what Python worked out for a row of the arena's vector. Steals `text`, which may be NULL.
 */
int store_str(Call *call, Arena *arena, Py_ssize_t row, PyObject *text);

#define RULE static inline bool

/* Defines a kernel from a rule for one row: `bool rule(a, [b,] &result)`, false to trip. The
 * operands are copied so that the compiler knows that no store changes them. */
#define UNARY_KERNEL(name, rule, read, slots)                                        \
    static int name(Call *call) {                                                    \
        const Vector a = *call->operands[0], result = *call->result;                 \
        EACH_ROW(call) {                                                             \
            result.slots[row] = 0;                                                   \
            if (UNLIKELY(!rule(read(&a, row), &result.slots[row]))) trip(call, row); \
        }                                                                            \
        return 0;                                                                    \
    }

#define BINARY_KERNEL(name, rule, read_a, read_b, slots)                                     \
    static int name(Call *call) {                                                            \
        const Vector a = *call->operands[0], b = *call->operands[1], result = *call->result; \
        EACH_ROW(call) {                                                                     \
            result.slots[row] = 0;                                                           \
            if (UNLIKELY(!rule(read_a(&a, row), read_b(&b, row), &result.slots[row]))) {     \
                trip(call, row);                                                             \
            }                                                                                \
        }                                                                                    \
        return 0;                                                                            \
    }

/* Python's rule for a bound of a slice. */
static inline Py_ssize_t clamp_bound(int64_t bound, Py_ssize_t size) {
    return bound < 0 ? Py_MAX(bound + size, 0) : Py_MIN(bound, size);
}

/* comparison.c */

typedef enum {
    LESS = 1,
    EQUAL = 2,
    GREATER = 4,
    UNORDERED = 8, /* a NaN: unequal, and neither less nor greater */
    UNLIKE = 16,   /* unequal, and ordering them raises */
    SAME = 32,     /* equal, and ordering them raises */
    UNKNOWN = 64,
} Order;

/* How one item compares with another inside a container, where a NaN equals itself by identity. */
Order order_of_items(const Vector *a, Py_ssize_t i, const Vector *b, Py_ssize_t j);

/* conversion.c */

bool truth_at(const Vector *v, Py_ssize_t row);

/* lists.c */

/* Which of the first operand's items a row gives, or -1 to trip. */
typedef Py_ssize_t (*Picker)(const Call *call, Py_ssize_t row, Span span);
int pick_items(Call *call, Picker pick);

/* numerals.c */

/* Rounds `value * 10**decimals` to a whole number, as if the product were exact. False if it, or
 * `decimals`, is out of range. */
bool round_scaled(double value, int64_t decimals, double *whole, double *scale);
/* Python's `format(value, ".Nf")`, written to NUMERAL_ROOM bytes. 0 means "ask Python". */
Py_ssize_t format_fixed(char *target, double value, int decimals);

#endif
