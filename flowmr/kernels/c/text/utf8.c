/* UTF-8 validation, as strict as Python's decoder.
 *
 * Whether a byte is valid depends only on the three before it. So the check is one loop with
 * no branch and no state, which the compiler vectorises; segments of ASCII skip even that.
 */
#include "text/byte_masks.h"

#define SEGMENT 256

ALWAYS_INLINE uint8_t is_invalid(uint8_t third, uint8_t second, uint8_t previous, uint8_t byte) {
    uint8_t must_continue = (previous >= 0xc0) | (second >= 0xe0) | (third >= 0xf0);
    uint8_t continues = (byte & 0xc0) == 0x80;
    uint8_t overlong = ((byte & 0xfe) == 0xc0) | ((previous == 0xe0) & (byte < 0xa0)) |
                       ((previous == 0xf0) & (byte < 0x90));
    uint8_t surrogate = (previous == 0xed) & (byte >= 0xa0);
    uint8_t too_large = (byte > 0xf4) | ((previous == 0xf4) & (byte >= 0x90));
    return (must_continue ^ continues) | overlong | surrogate | too_large;
}

/* The same where no sequence is longer than two bytes, as in Latin, Greek and Cyrillic text. */
ALWAYS_INLINE uint8_t is_invalid_pair(uint8_t previous, uint8_t byte) {
    return ((previous >= 0xc0) ^ ((byte & 0xc0) == 0x80)) | ((byte & 0xfe) == 0xc0);
}

/* Checks the SEGMENT bytes at `at`, looking three bytes back. */
ALWAYS_INLINE Validity check_segment(const uint8_t *at) {
    uint8_t highest = 0, invalid = 0;
    for (int i = 0; i < SEGMENT; i++) highest = Py_MAX(highest, at[i]);
    for (int i = -3; i < 0; i++) highest = Py_MAX(highest, at[i]);
    if (highest < 0x80) return ONLY_ASCII;
    if (highest < 0xe0) {
        for (int i = 0; i < SEGMENT; i++) invalid |= is_invalid_pair(at[i - 1], at[i]);
    } else {
        for (int i = 0; i < SEGMENT; i++) {
            invalid |= is_invalid(at[i - 3], at[i - 2], at[i - 1], at[i]);
        }
    }
    return invalid ? NOT_UTF8 : UTF8;
}

ALWAYS_INLINE Validity check(bool simd, const uint8_t *data, Py_ssize_t size) {
    Validity validity = ONLY_ASCII;
    for (Py_ssize_t at = 0; at <= size && validity != NOT_UTF8; at += SEGMENT) {
        const uint8_t *segment = data + at;
        uint8_t edge[3 + SEGMENT];
        if (at == 0 || at + SEGMENT > size) {
            /* Zeros pad both ends, so a sequence that the end cuts short is invalid. */
            Py_ssize_t before = at ? 3 : 0;
            memset(edge, 0, sizeof edge);
            memcpy(edge + 3 - before, segment - before, before + Py_MIN(size - at, SEGMENT));
            segment = edge + 3;
        }
        Validity found = check_segment(segment);
        validity = Py_MIN(validity, found);
    }
    return validity;
}

COMPILE_TWICE(Validity, check, (const uint8_t *data, Py_ssize_t size), data, size)

Validity check_utf8(const char *data, Py_ssize_t size) {
    return WITH_SIMD(check)((const uint8_t *)data, size);
}
