/* Reading bytes that came from a file. Past their end a cursor gives zeros, and notes that. */
#ifndef FLOWMR_CURSOR_H
#define FLOWMR_CURSOR_H

#include "vector/vector.h"

typedef struct {
    const uint8_t *at, *end;
    bool overrun;
} Cursor;

static inline Cursor cursor_over(const Py_buffer *buffer) {
    return (Cursor){buffer->buf, (const uint8_t *)buffer->buf + buffer->len};
}

static inline size_t bytes_left(const Cursor *cursor) { return cursor->end - cursor->at; }

static inline Text read_bytes(Cursor *cursor, uint64_t size) {
    if (UNLIKELY(size > bytes_left(cursor))) {
        *cursor = (Cursor){cursor->end, cursor->end, true};
        return EMPTY_TEXT;
    }
    cursor->at += size;
    return (Text){(const char *)cursor->at - size, size};
}

/* A little-endian number of at most eight bytes. */
static inline uint64_t read_number(Cursor *cursor, int size) {
    uint64_t number = 0;
    memcpy(&number, read_bytes(cursor, size).data, size);
    return number;
}

static inline uint8_t read_byte(Cursor *cursor) { return read_number(cursor, 1); }

/* Seven bits to a byte, the lowest first. */
static inline uint64_t read_varint(Cursor *cursor) {
    uint64_t number = 0, byte = 0x80;
    for (int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
        byte = read_byte(cursor);
        number |= (byte & 0x7f) << shift;
    }
    return number;
}

static inline void *damaged(const char *what) {
    return PyErr_Format(PyExc_ValueError, "%s data is damaged", what);
}

#endif
