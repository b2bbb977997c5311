/* Raw text holds arbitrary bytes in a vector: each code point stands for the byte of its number. */
#ifndef FLOWMR_RAW_TEXT_H
#define FLOWMR_RAW_TEXT_H

#include "text/text.h"

/* Whether `v` is a vector of strings. If not, an exception is set. */
static inline bool is_text(const Vector *v) {
    if (is_vector(v) && v->kind == KIND_STR) return true;
    PyErr_SetString(PyExc_TypeError, "expected a vector of strings");
    return false;
}

static inline uint8_t take_byte(const char **at) {
    uint8_t lead = *(*at)++;
    return LIKELY(lead < 0x80) ? lead : lead << 6 | (*(*at)++ & 0x3f);
}

#endif
