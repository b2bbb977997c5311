/* Scans for the members of a set of bytes. They are the matcher's only use of SIMD. */
#ifndef FLOWMR_BYTE_SET_H
#define FLOWMR_BYTE_SET_H

#include "text/text.h"

static inline bool has_byte(const ByteSet *set, char byte) { return set->has[(uint8_t)byte]; }

/* The first member from `at`, or `end`. */
ALWAYS_INLINE const char *find_member(bool simd, const ByteSet *set, const char *at,
                                      const char *end) {
    for (; at < end; at += HALF_STRIPE) {
        uint32_t mask = match_set(simd, at, set);
        if (LIKELY(mask)) return Py_MIN(at + __builtin_ctz(mask), end);
    }
    return end;
}

/* The last member from `start` and before `end`, or NULL. */
ALWAYS_INLINE const char *rfind_member(bool simd, const ByteSet *set, const char *start,
                                       const char *end) {
    while (start < end) {
        int size = Py_MIN(end - start, HALF_STRIPE);
        uint32_t mask = match_set(simd, end -= size, set) & UINT32_MAX >> (HALF_STRIPE - size);
        if (mask) return end + (HALF_STRIPE - 1 - __builtin_clz(mask));
    }
    return NULL;
}

#endif
