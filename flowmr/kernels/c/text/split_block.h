/* What splitting a row (split.c) and splitting a block of rows (split_block.c) share. */
#ifndef FLOWMR_SPLIT_BLOCK_H
#define FLOWMR_SPLIT_BLOCK_H

#include "text/byte_masks.h"
#include "text/text.h"

static inline int reserve_parts(Parts *parts, Py_ssize_t more) {
    if (LIKELY(parts->count + more <= parts->capacity)) return 0;
    return parts->grow(parts, 2 * (parts->count + more));
}

ALWAYS_INLINE uint64_t match_ascii_spaces(bool simd, const char *stripe) {
    return match_range(simd, stripe, '\t', 5) | match_range(simd, stripe, 0x1C, 5);
}

/* How many of `rows` make a block: at least one. A line break lies between each and the next. */
Py_ssize_t count_block_rows(const Text *rows, Py_ssize_t available);
/* These append the parts of a block of two or more rows, and give each row's span of them. `byte`
 * is neither CR nor LF. */
int split_block_at_byte(Parts *parts, const Text *rows, Py_ssize_t count, Span *spans, char byte);
int split_block_at_ascii_spaces(Parts *parts, const Text *rows, Py_ssize_t count, Span *spans);

#endif
