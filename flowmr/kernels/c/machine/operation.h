/* An operation is one Python operator, function, method or attribute, on one row's values.
 *
 * A file declares its operations with REGISTER_OPERATIONS, and needs no Python: the compiler asks
 * `has_operation` for these names.
 *
 *     "add", "getitem", "contains"    an operator, named as in Python's `operator` module
 *     "len", "re.findall"             a builtin, or the public name of a library's callable
 *     ".split()", ".year"             a method or an attribute, whose first operand is its owner
 *
 * A signature lists the operands, and the function gets them in that order however they were given:
 *
 *     "str, sep?: str|None"                 a name allows a keyword; `?` gives MISSING if absent
 *     "iterable, *, key?: callable|None"    after `*`, only keywords
 *     "str, any..., default?: any"          an operand that comes any number of times, or none
 *     "str, any..., **"                     and every keyword, where no operand has a name
 *
 * The types are in registry.c. `int` takes a bool too. An operation may have many signatures, in
 * any files: of those that fit a call, the one that takes the fewest types is chosen.
 */
#ifndef FLOWMR_OPERATION_H
#define FLOWMR_OPERATION_H

#include "library/decimal/context.h"
#include "value/value.h"

typedef enum {
    DONE,
    /* Python raises here, and `run->error_type` is the exact class. A handler may catch it. */
    RAISED,
    /* Nothing has been changed or consumed. Python may do this one operation, or else the row. It
     * is always right, so it suits any rare case, an error too. */
    UNHANDLED,
    /* The row must fall back. If an exception is set, such as an interrupt, the batch ends. */
    ABANDONED,
    /* Only from an iterator: it has no more items. */
    EXHAUSTED,
} Outcome;

#define TRY(expression)                                  \
    do {                                                 \
        Outcome outcome_ = (expression);                 \
        if (UNLIKELY(outcome_ != DONE)) return outcome_; \
    } while (0)

/* What the operations of one row share. */
typedef struct Run {
    Heap heap;
    PyObject *error_type;
    PyObject *error; /* the exception itself, in the heap; NULL if only its class is known */
    int64_t fuel;    /* the work left before the next check for an interrupt */
    int nesting;     /* how many iterators are waiting for each other; 0 at the start of a row */
    /* Calls any value, such as a sort's key. Never gives UNHANDLED. */
    Outcome (*call)(struct Run *run, Value callee, const Value *args, int count, Value *result);
    DecimalContext decimals; /* all zero at the start of each batch */
} Run;

#define MAX_OPERANDS 32

typedef struct {
    const Value *args;
    int count; /* every operand of the signature, MISSING or not, and those that repeat */
    int variant;
    /* A reference, at first NULL, that lasts as long as this call's place in the program. It is
     * for state that is prepared once. The operation that set it may differ from this one. */
    PyObject **state;
    PyObject *keywords; /* for a signature with `**`: the names of the last operands, or NULL */
} Call;

/* `result` overlaps no operand. */
typedef Outcome (*OperationFunction)(Run *run, const Call *call, Value *result);

typedef struct Operation {
    const char *name, *signature;
    OperationFunction function;
    int variant;            /* tells apart the operations that share a function */
    struct Operation *next; /* set by the registry */
} Operation;

void register_operations(Operation *operations, size_t count);

/* Takes one or more of `{name, signature, function[, variant]}`. */
#define REGISTER_OPERATIONS(...)                                                 \
    ON_LOAD(register_file_operations) {                                          \
        static Operation operations[] = {__VA_ARGS__};                           \
        register_operations(operations, sizeof operations / sizeof *operations); \
    }

static inline Outcome give(Value *result, Value value) {
    *result = value;
    return DONE;
}

static inline Outcome raise_error(Run *run, PyObject *type) {
    run->error_type = type;
    run->error = NULL;
    return RAISED;
}

/* registry.c */

/* The operation that fits a call, and where each of its operands is among those given. */
typedef struct {
    const Operation *operation;
    int count;
    int8_t sources[MAX_OPERANDS]; /* -1 for MISSING */
} Binding;

/* `keywords` is NULL, or a tuple that names the last of `given`. False if no signature fits. Which
 * one does depends only on the operands' types, so a caller can keep the answer. */
bool bind_operation(const char *name, const Value *given, int count, PyObject *keywords,
                    Binding *binding);

/* run.c */

/* Turns the exception that Python has set into RAISED, or ABANDONED if it is not an `Exception`. */
Outcome catch_python_error(Run *run);
/* Takes what a call to Python gave, which may be NULL. Steals it. */
Outcome give_object(Run *run, Value *result, PyObject *object);
Outcome check_interrupt(Run *run);
/* ABANDONED, with an exception set, once the thread has passed the time given to `set_deadline`. */
Outcome check_deadline(void);

/* Counts work, in steps of a few nanoseconds. A loop that may not end calls this on each turn. */
static inline Outcome spend(Run *run, int64_t steps) {
    return LIKELY((run->fuel -= steps) > 0) ? DONE : check_interrupt(run);
}

/* iteration.c */

/* Lazy, as in Python. One with more state has this as its first member. */
typedef struct Iterator {
    /* Gives DONE, EXHAUSTED (from then on), RAISED or ABANDONED. */
    Outcome (*next)(Run *run, struct Iterator *self, Value *item);
} Iterator;

static inline Value make_iterator(Iterator *iterator) {
    return (Value){TYPE_ITERATOR, .iterator = iterator};
}

static inline Outcome next_item(Run *run, Iterator *iterator, Value *item) {
    return iterator->next(run, iterator, item);
}

/* `iter(iterable)`. */
Outcome iterate(Run *run, Value iterable, Iterator **iterator);
/* All the items, which the caller must not change: they may be a list's own. If `iterable` was an
 * iterator it is now consumed, so the caller can no longer give UNHANDLED. */
Outcome all_items(Run *run, Value iterable, const List **items);

/* truth.c */

/* `bool(value)`. UNHANDLED if that would run Python code. */
Outcome truth_of(Value value, bool *truth);

#endif
