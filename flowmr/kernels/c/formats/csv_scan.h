/* Which bytes of a CSV file are delimiters and line ends, as Python's strict `csv.reader` sees it.
 *
 * `csv_step` is the definition: a state machine that takes one byte. `scan_stripe` gives the same
 * answer for 64 bytes at once by taking the parity of the quotes. Parity is right only where each
 * quote opens or closes a cell, which it checks; a stripe with a stray quote, as in `5" nail`,
 * goes through the state machine. Escaped bytes are taken out of every mask before that.
 */
#ifndef FLOWMR_CSV_SCAN_H
#define FLOWMR_CSV_SCAN_H

#include "text/byte_masks.h"

typedef struct {
    char delimiter;
    bool padded; /* spaces at the start of a cell are no part of it */
    char quote;  /* or 0, if there is none */
    char escape; /* makes the next byte ordinary text; or 0 */
    /* What a comment line begins with. It holds no delimiter, quote, escape or line end. */
    const char *comment;
    Py_ssize_t comment_size;
} CsvSyntax;

enum {
    CELL_START,
    IN_CELL,
    QUOTED,
    AFTER_QUOTE, /* the quote closed the cell, unless another follows */
    ESCAPED,     /* the last byte was an escape */
    ESCAPED_IN_QUOTES,
    IGNORING,  /* the rest of a comment, or of a line with text after a closing quote */
    ROW_START, /* ROW_START + n: n bytes of the comment prefix have been seen */
};

static inline int csv_step(const CsvSyntax *syntax, int state, char byte) {
    bool quote = syntax->quote && byte == syntax->quote;
    bool escape = syntax->escape && byte == syntax->escape;
    if (state == QUOTED) return quote ? AFTER_QUOTE : escape ? ESCAPED_IN_QUOTES : QUOTED;
    if (state == ESCAPED) return IN_CELL;
    if (state == ESCAPED_IN_QUOTES) return QUOTED;
    if (byte == '\n' || byte == '\r') return ROW_START;
    if (state == IGNORING) return IGNORING;
    if (byte == syntax->delimiter) return CELL_START;
    if (quote && (state == ROW_START || state == CELL_START || state == AFTER_QUOTE)) return QUOTED;
    if (state == AFTER_QUOTE) return IGNORING;
    if (escape) return ESCAPED;
    if (syntax->padded && byte == ' ' && (state == ROW_START || state == CELL_START)) {
        return CELL_START;
    }
    if (state >= ROW_START && syntax->comment_size && byte == syntax->comment[state - ROW_START]) {
        return state - ROW_START + 1 == syntax->comment_size ? IGNORING : state + 1;
    }
    return IN_CELL;
}

/* One stripe. The first three masks hold only what is outside quotes. */
typedef struct {
    uint64_t delimiters, line_feeds, returns;
    uint64_t doubled; /* the second quote of each doubled pair */
    bool ignored;     /* some of it is a comment or malformed */
} CsvMasks;

/* Not inlined, so that the loops that seldom call it keep their registers. */
__attribute__((noinline, cold)) static CsvMasks scan_bytes(const CsvSyntax *syntax, int *state,
                                                           const char *at, int size) {
    CsvMasks found = {0};
    for (int i = 0; i < size; i++) {
        int before = *state;
        *state = csv_step(syntax, before, at[i]);
        found.delimiters |= (uint64_t)(*state == CELL_START && at[i] == syntax->delimiter) << i;
        found.line_feeds |= (uint64_t)(*state == ROW_START && at[i] == '\n') << i;
        found.returns |= (uint64_t)(*state == ROW_START && at[i] == '\r') << i;
        found.doubled |= (uint64_t)(*state == QUOTED && before == AFTER_QUOTE) << i;
        found.ignored |= *state == IGNORING;
    }
    return found;
}

/* The state between stripes, as bits that say what the last byte was. With bits in place of a
 * state number, the common case has no branch that depends on where a stripe ends. */
typedef struct {
    uint64_t quoted; /* all ones, or zero */
    uint64_t closed, delimiter, line_end, escape;
    int unusual; /* any state that the bits cannot tell, or 0 */
} Carry;

static inline Carry carry_of(int state) {
    return (Carry){.quoted = -(uint64_t)(state == QUOTED || state == ESCAPED_IN_QUOTES),
                   .closed = state == AFTER_QUOTE,
                   .delimiter = state == CELL_START,
                   .line_end = state == ROW_START,
                   .escape = state == ESCAPED || state == ESCAPED_IN_QUOTES,
                   .unusual = state == IGNORING || state > ROW_START ? state : 0};
}

static inline int state_of(Carry carry) {
    if (carry.unusual) return carry.unusual;
    if (carry.escape) return carry.quoted ? ESCAPED_IN_QUOTES : ESCAPED;
    if (carry.quoted) return QUOTED;
    if (carry.closed) return AFTER_QUOTE;
    return carry.delimiter ? CELL_START : carry.line_end ? ROW_START : IN_CELL;
}

/* Scans the next stripe, or the `left` bytes that remain if they are fewer. `escapes` says whether
 * the syntax has an escape. It is a constant, so that a scan with none pays nothing for them. */
ALWAYS_INLINE CsvMasks scan_stripe(bool simd, bool escapes, const CsvSyntax *syntax, Carry *carry,
                                   const char *at, Py_ssize_t left) {
    if (LIKELY(left >= STRIPE && !carry->unusual)) {
        CsvMasks found = {match_byte(simd, at, syntax->delimiter), match_byte(simd, at, '\n'),
                          match_byte(simd, at, '\r')};
        uint64_t inside = 0, closers = 0, irregular = 0, escaped = 0, pending = 0;
        if (escapes) {
            uint64_t escapers =
                find_escapers(match_byte(simd, at, syntax->escape) & ~carry->escape);
            escaped = escapers << 1 | carry->escape;
            pending = escapers >> 63;
            found = (CsvMasks){found.delimiters & ~escaped, found.line_feeds & ~escaped,
                               found.returns & ~escaped};
        }
        if (syntax->quote) {
            uint64_t quotes = match_byte(simd, at, syntax->quote) & ~escaped;
            inside = running_parity(quotes) ^ carry->quoted;
            closers = quotes & ~inside;
            uint64_t openers = quotes & inside;
            uint64_t separators = found.delimiters | found.line_feeds | found.returns;
            uint64_t cell_starts = separators << 1 | carry->delimiter | carry->line_end;
            uint64_t after_closers = closers << 1 | carry->closed;
            irregular = (openers & ~cell_starts & ~after_closers) |
                        (after_closers & ~separators & ~quotes);
            found = (CsvMasks){found.delimiters & ~inside, found.line_feeds & ~inside,
                               found.returns & ~inside, openers & after_closers};
        }
        uint64_t line_ends = found.line_feeds | found.returns;
        if (syntax->comment_size) {
            irregular |=
                match_byte(simd, at, syntax->comment[0]) & (line_ends << 1 | carry->line_end);
        }
        if (syntax->padded) irregular |= at[STRIPE - 1] == ' ';
        if (LIKELY(!irregular)) {
            *carry = (Carry){-(inside >> 63), closers >> 63, found.delimiters >> 63,
                             line_ends >> 63, pending};
            return found;
        }
    }
    int state = state_of(*carry);
    CsvSyntax copy = *syntax;
    CsvMasks found = scan_bytes(&copy, &state, at, Py_MIN(left, STRIPE));
    *carry = carry_of(state);
    if (!escapes) carry->escape = 0;
    return found;
}

/* record_ends.c. A converter for "O&", from bytes: (delimiter, quote, escape, comment). */
int syntax_from_tuple(PyObject *tuple, CsvSyntax *syntax);

#endif
