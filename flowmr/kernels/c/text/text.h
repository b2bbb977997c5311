/* Working with padded UTF-8. Python counts code points; a Text counts bytes. */
#ifndef FLOWMR_TEXT_H
#define FLOWMR_TEXT_H

#include "vector/vector.h"

typedef enum { FROM_LEFT = 1, FROM_RIGHT = 2 } Side;

static inline Text text_between(const char *start, const char *end) {
    return (Text){start, end - start};
}

static inline const char *end_of(Text text) { return text.data + text.size; }

/* The first `size` bytes at `data`, at most eight, as a word padded with zeros. */
static inline uint64_t load_head(const char *data, Py_ssize_t size) {
    return load_word(data) & head_mask(Py_MIN(size, 8), 0);
}

static inline bool same_bytes(const char *a, const char *b, Py_ssize_t size) {
    if (load_head(a, size) != load_head(b, size)) return false;
    return size <= 8 || memcmp(a + 8, b + 8, size - 8) == 0;
}

/* Whether the first `size` bytes of `text`, a row of `v`, are a code point each. */
static inline bool starts_ascii(const Vector *v, Text text, Py_ssize_t size) {
    return v->ascii || text_is_ascii((Text){text.data, Py_MIN(size, text.size)});
}

static inline bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/* The bytes in the code point that starts with `byte`. */
static inline int code_point_size(char byte) {
    return LIKELY((uint8_t)byte < 0x80) ? 1
           : (uint8_t)byte < 0xE0       ? 2
           : (uint8_t)byte < 0xF0       ? 3
                                        : 4;
}

/* The start of the code point that ends at `end`. */
static inline const char *code_point_before(const char *end) {
    while (is_continuation(*--end)) continue;
    return end;
}

static inline Py_ssize_t count_code_points(Text text) {
    if (LIKELY(text_is_ascii(text))) return text.size;
    Py_ssize_t count = 0;
    for (Py_ssize_t i = 0; i < text.size; i++) count += !is_continuation(text.data[i]);
    return count;
}

/* Where a bound of a slice falls in `text`, a row of `v`. */
static inline const char *text_bound(const Vector *v, Text text, int64_t bound) {
    const char *start = text.data, *end = end_of(text);
    if (bound >= 0) {
        if (starts_ascii(v, text, bound)) return start + Py_MIN(bound, text.size);
        for (; bound > 0 && start < end; bound--) start += code_point_size(*start);
        return start;
    }
    const char *guess = start + Py_MAX(bound + text.size, 0);
    if (v->ascii || text_is_ascii(text_between(guess, end))) return guess;
    for (; bound < 0 && start < end; bound++) end = code_point_before(end);
    return end;
}

static inline bool is_ascii_space(char byte) {
    return (uint8_t)(byte - '\t') < 5 || (uint8_t)(byte - 0x1C) < 5;
}

/* Whether the code point at `at` is white space to `str.split` and `str.strip`. */
static inline bool is_space_at(const char *at) {
    int size = code_point_size(*at);
    if (LIKELY(size == 1)) return is_ascii_space(*at);
    Py_UCS4 point = *at & (0x7F >> size);
    for (int i = 1; i < size; i++) point = point << 6 | (at[i] & 0x3F);
    return Py_UNICODE_ISSPACE(point);
}

/* search.c: the first and the last occurrence of `needle` in `text`, or NULL. */

const char *find_text(Text text, Text needle);
const char *rfind_text(Text text, Text needle);

#endif
