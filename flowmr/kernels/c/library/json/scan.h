/* The tokens of JSON, in padded text that stops at `end`.
 *
 * Each function gives where its token ends, or NULL if the token is invalid.
 */
#ifndef FLOWMR_JSON_SCAN_H
#define FLOWMR_JSON_SCAN_H

#include "scalar/short_decimal.h"
#include "text/text.h"

/* The escapes of one letter, and the characters that they stand for. */
#define ESCAPE_LETTERS "\"\\/bfnrt"
#define ESCAPED_CHARACTERS "\"\\/\b\f\n\r\t"

/* The next byte, or zero at the end. */
static inline char peek(const char *at, const char *end) { return LIKELY(at < end) ? *at : 0; }

static inline bool is_json_space(char byte) {
    return UNLIKELY(byte <= ' ') && (byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n');
}

static inline const char *skip_spaces(const char *at, const char *end) {
    while (is_json_space(peek(at, end))) at++;
    return at;
}

/* Past `token` and the spaces around it. `at` may be NULL. */
static inline const char *skip_token(const char *at, const char *end, char token) {
    if (!at) return NULL;
    at = skip_spaces(at, end);
    return peek(at, end) == token ? skip_spaces(at + 1, end) : NULL;
}

ALWAYS_INLINE const char *skip_word(const char *at, const char *end, const char *word) {
    Py_ssize_t size = strlen(word);
    return end - at >= size && !memcmp(at, word, size) ? at + size : NULL;
}

ALWAYS_INLINE Lanes find_specials(const char *at, bool ascii_only) {
    Lanes bytes = load_lanes(at);
    Lanes found = (Lanes)((bytes == '"') | (bytes == '\\') | (bytes < ' '));
    return ascii_only ? found | (Lanes)(bytes > '~') : found;
}

/* The next quote, backslash or control character, or else `end`. With `ascii_only`, it also stops
 * at any byte after `~`. */
ALWAYS_INLINE const char *next_special(const char *at, const char *end, bool ascii_only) {
    for (; LIKELY(simd_enabled) && at < end; at += 32) {
        uint32_t found =
            mask_lanes(find_specials(at, ascii_only), find_specials(at + 16, ascii_only));
        if (LIKELY(found)) return Py_MIN(at + __builtin_ctz(found), end);
    }
    for (; at < end; at += 8) {
        uint64_t word = load_word(at), quotes = word ^ EACH_BYTE('"');
        uint64_t slashes = word ^ EACH_BYTE('\\');
        uint64_t below = (quotes - EACH_BYTE(1)) | (slashes - EACH_BYTE(1));
        /* A borrow or a carry can mark a byte wrongly, but only after one that is rightly marked.
         */
        uint64_t found = (below | (word - EACH_BYTE(' '))) & ~word;
        if (ascii_only) found |= word | (word + EACH_BYTE(1));
        if ((found &= EACH_BYTE(0x80))) return Py_MIN(at + __builtin_ctzll(found) / 8, end);
    }
    return end;
}

/* `at` is a backslash. Gives the UTF-16 code unit that the escape stands for. */
static inline const char *scan_escape(const char *at, const char *end, uint32_t *unit) {
    if (end - at < 2) return NULL;
    if (at[1] != 'u') {
        for (int i = 0; ESCAPE_LETTERS[i]; i++) {
            if (at[1] == ESCAPE_LETTERS[i]) return *unit = ESCAPED_CHARACTERS[i], at + 2;
        }
        return NULL;
    }
    if (end - at < 6) return NULL;
    *unit = 0;
    for (int i = 2; i < 6; i++) {
        if (!Py_ISXDIGIT(at[i])) return NULL;
        *unit = *unit << 4 | ((at[i] & 15) + 9 * (at[i] >> 6));
    }
    return at + 6;
}

/* The rest of a string, through its closing quote. */
ALWAYS_INLINE const char *skip_string(const char *at, const char *end) {
    for (uint32_t unit; at;) {
        at = next_special(at, end, false);
        if (LIKELY(peek(at, end) == '"')) return at + 1;
        at = peek(at, end) == '\\' ? scan_escape(at, end, &unit) : NULL;
    }
    return NULL;
}

/* One or more digits, which it appends to `number`. That wraps after 19 of them. It takes eight at
 * a time, since a loop over single digits is mispredicted whenever their number varies. */
ALWAYS_INLINE const char *scan_digits(const char *start, const char *end, uint64_t *number) {
    static const uint32_t scales[] = {1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8};
    for (const char *at = start;; at += 8) {
        uint64_t word = load_word(at) ^ EACH_BYTE('0');
        uint64_t others = (word | (word + EACH_BYTE(0x76))) & EACH_BYTE(0x80);
        Py_ssize_t count = others ? __builtin_ctzll(others) / 8 : 8;
        if (UNLIKELY(count > end - at)) count = end - at;
        if (count == 0) return at > start ? at : NULL;
        *number = *number * scales[count] + number_of_digits(word << 8 * (8 - count));
        if (count < 8) return at + count;
    }
}

/* A number's magnitude is `mantissa * 10**exponent`, if it has at most 19 `digits`. */
typedef struct {
    uint64_t mantissa;
    Py_ssize_t digits, exponent;
    bool negative, is_float;
} Numeral;

/* The longest number at `at`. As in Python, that of `1.` or `01` is its first digit. */
ALWAYS_INLINE const char *scan_number(const char *at, const char *end, Numeral *numeral) {
    *numeral = (Numeral){.negative = peek(at, end) == '-'};
    const char *first = at + numeral->negative, *after;
    if (!(at = scan_digits(first, end, &numeral->mantissa))) return NULL;
    if (UNLIKELY((*first == '0') & (at > first + 1))) return numeral->mantissa = 0, first + 1;
    numeral->digits = at - first - (*first == '0');
    if (peek(at, end) == '.' && (after = scan_digits(at + 1, end, &numeral->mantissa))) {
        numeral->exponent = at + 1 - after;
        numeral->digits -= numeral->exponent;
        numeral->is_float = true;
        at = after;
    }
    if (LIKELY((peek(at, end) | 0x20) != 'e')) return at;
    char sign = peek(at + 1, end);
    uint64_t power = 0;
    first = at + 1 + (sign == '+' || sign == '-');
    if (!(after = scan_digits(first, end, &power))) return at;
    if (after - first > 4) numeral->digits = PY_SSIZE_T_MAX;
    numeral->exponent += (sign == '-' ? -1 : 1) * (Py_ssize_t)(uint16_t)power;
    numeral->is_float = true;
    return after;
}

#endif
