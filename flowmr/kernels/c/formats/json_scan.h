/* Skipping strict JSON in padded text. Each function gives where its part ends, or NULL.
 *
 * NULL leaves it to Python: the text is invalid, or holds something rare, such as NaN.
 */
#ifndef FLOWMR_JSON_SCAN_H
#define FLOWMR_JSON_SCAN_H

#include "vector/vector.h"

#define MAX_JSON_DEPTH 100
#define MAX_NUMBER_SIZE 64

static inline const char *skip_spaces(const char *at, const char *end) {
    while (at < end && UNLIKELY(*at <= ' ') && (*at == ' ' || *at == '\t' || *at == '\r')) at++;
    return at;
}

/* Past `token` and the spaces around it. */
static inline const char *skip_token(const char *at, const char *end, char token) {
    if (!at) return NULL;
    at = skip_spaces(at, end);
    return at < end && *at == token ? skip_spaces(at + 1, end) : NULL;
}

/* The next quote, backslash or control character, if it comes before `end`. */
static inline const char *next_special(const char *at, const char *end) {
    for (; at < end; at += 8) {
        uint64_t word = load_word(at), quotes = word ^ EACH_BYTE('"');
        uint64_t slashes = word ^ EACH_BYTE('\\');
        uint64_t below = (quotes - EACH_BYTE(1)) | (slashes - EACH_BYTE(1));
        below |= word - EACH_BYTE(' ');
        /* A borrow can mark a byte wrongly, but only after one that is rightly marked. */
        uint64_t found = below & ~word & EACH_BYTE(0x80);
        if (!found) continue;
        at += __builtin_ctzll(found) / 8;
        return at < end ? at : NULL;
    }
    return NULL;
}

static inline const char *skip_escape(const char *at, const char *end) {
    if (end - at < 2) return NULL;
    if (at[1] != 'u') return memchr("\"\\/bfnrt", at[1], 8) ? at + 2 : NULL;
    for (int i = 2; i < 6; i++) {
        if (at + i == end || !Py_ISXDIGIT(at[i])) return NULL;
    }
    return at + 6;
}

/* `at` is the opening quote. */
static inline const char *skip_string(const char *at, const char *end) {
    for (at++; at && (at = next_special(at, end));) {
        if (LIKELY(*at == '"')) return at + 1;
        at = *at == '\\' ? skip_escape(at, end) : NULL;
    }
    return NULL;
}

/* NULL unless there is at least one digit. */
static inline const char *skip_digits(const char *at, const char *end) {
    const char *start = at;
    while (at < end && (uint8_t)(*at - '0') < 10) at++;
    return at > start ? at : NULL;
}

static inline const char *skip_number(const char *start, const char *end) {
    const char *at = start + (*start == '-');
    at = at < end && *at == '0' ? at + 1 : skip_digits(at, end);
    if (at && at < end && *at == '.') at = skip_digits(at + 1, end);
    if (at && at < end && (*at | 0x20) == 'e') {
        at = skip_digits(at + 1 + (at + 1 < end && (at[1] == '+' || at[1] == '-')), end);
    }
    return at && at - start <= MAX_NUMBER_SIZE ? at : NULL;
}

static inline const char *skip_word(const char *at, const char *end, const char *word) {
    Py_ssize_t size = strlen(word);
    return end - at >= size && !memcmp(at, word, size) ? at + size : NULL;
}

static const char *skip_container(const char *at, const char *end, int depth);

static inline const char *skip_value(const char *at, const char *end, int depth) {
    if (!at || at == end) return NULL;
    switch (*at) {
    case '"': return skip_string(at, end);
    case '{':
    case '[': return skip_container(at, end, depth + 1);
    case 't': return skip_word(at, end, "true");
    case 'f': return skip_word(at, end, "false");
    case 'n': return skip_word(at, end, "null");
    default: return skip_number(at, end);
    }
}

static const char *skip_container(const char *at, const char *end, int depth) {
    if (depth > MAX_JSON_DEPTH) return NULL;
    char closer = *at == '{' ? '}' : ']';
    at = skip_spaces(at + 1, end);
    if (at < end && *at == closer) return at + 1;
    for (; at && at < end; at = skip_token(at, end, ',')) {
        if (closer == '}') at = *at == '"' ? skip_token(skip_string(at, end), end, ':') : NULL;
        if (!(at = skip_value(at, end, depth))) return NULL;
        at = skip_spaces(at, end);
        if (at < end && *at == closer) return at + 1;
    }
    return NULL;
}

#endif
