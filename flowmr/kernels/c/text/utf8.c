/* UTF-8 validation, as strict as Python's decoder.
 *
 * Whether a byte is in order depends on the three before it alone. So the check is one loop with
 * no branch and no state, which the compiler vectorises; stretches of ASCII skip even that.
 */
#include "text/byte_masks.h"

#define STRETCH 256

ALWAYS_INLINE uint8_t is_wrong(uint8_t third, uint8_t second, uint8_t previous, uint8_t byte) {
    uint8_t must_continue = (previous >= 0xc0) | (second >= 0xe0) | (third >= 0xf0);
    uint8_t continues = (byte & 0xc0) == 0x80;
    uint8_t overlong = ((byte & 0xfe) == 0xc0) | ((previous == 0xe0) & (byte < 0xa0)) |
                       ((previous == 0xf0) & (byte < 0x90));
    uint8_t surrogate = (previous == 0xed) & (byte >= 0xa0);
    uint8_t too_large = (byte > 0xf4) | ((previous == 0xf4) & (byte >= 0x90));
    return (must_continue ^ continues) | overlong | surrogate | too_large;
}

/* Checks the STRETCH bytes at `at`, looking three bytes back. */
ALWAYS_INLINE Validity check_stretch(const uint8_t *at) {
    uint8_t seen = at[-3] | at[-2] | at[-1], wrong = 0;
    for (int i = 0; i < STRETCH; i++) seen |= at[i];
    if (seen < 0x80) return ASCII;
    for (int i = 0; i < STRETCH; i++) wrong |= is_wrong(at[i - 3], at[i - 2], at[i - 1], at[i]);
    return wrong ? NOT_UTF8 : UTF8;
}

ALWAYS_INLINE Validity check(const uint8_t *data, Py_ssize_t size) {
    Validity validity = ASCII;
    for (Py_ssize_t at = 0; at <= size && validity != NOT_UTF8; at += STRETCH) {
        const uint8_t *stretch = data + at;
        uint8_t edge[3 + STRETCH];
        if (at == 0 || at + STRETCH > size) {
            /* Zeros stand for what is outside, so a sequence that the end cuts short is wrong. */
            Py_ssize_t before = at ? 3 : 0;
            memset(edge, 0, sizeof edge);
            memcpy(edge + 3 - before, stretch - before, before + Py_MIN(size - at, STRETCH));
            stretch = edge + 3;
        }
        Validity found = check_stretch(stretch);
        validity = Py_MIN(validity, found);
    }
    return validity;
}

static Validity check_portable(const uint8_t *data, Py_ssize_t size) { return check(data, size); }

#if HAVE_AVX2
AVX2 static Validity check_avx2(const uint8_t *data, Py_ssize_t size) { return check(data, size); }
#endif

Validity check_utf8(const char *data, Py_ssize_t size) {
    return WITH_SIMD(check_avx2, check_portable)((const uint8_t *)data, size);
}
