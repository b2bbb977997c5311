/* Reading bytes that came from a file. Past their end a reader gives zeros, and sets `overrun`. */
#ifndef FLOWMR_BYTE_READER_H
#define FLOWMR_BYTE_READER_H

#include "vector/vector.h"

typedef struct {
    const uint8_t *at, *end;
    bool overrun;
} ByteReader;

static inline ByteReader reader_over(const Py_buffer *buffer) {
    return (ByteReader){buffer->buf, (const uint8_t *)buffer->buf + buffer->len};
}

static inline size_t bytes_left(const ByteReader *reader) { return reader->end - reader->at; }

static inline Text read_bytes(ByteReader *reader, uint64_t size) {
    if (UNLIKELY(size > bytes_left(reader))) {
        *reader = (ByteReader){reader->end, reader->end, true};
        return EMPTY_TEXT;
    }
    reader->at += size;
    return (Text){(const char *)reader->at - size, size};
}

/* A little-endian number of at most eight bytes. */
static inline uint64_t read_number(ByteReader *reader, int size) {
    uint64_t number = 0;
    memcpy(&number, read_bytes(reader, size).data, size);
    return number;
}

static inline uint8_t read_byte(ByteReader *reader) { return read_number(reader, 1); }

/* Seven bits to a byte, the lowest first. */
static inline uint64_t read_varint(ByteReader *reader) {
    uint64_t number = 0, byte = 0x80;
    for (int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
        byte = read_byte(reader);
        number |= (byte & 0x7f) << shift;
    }
    return number;
}

static inline void *damaged(const char *what) {
    return PyErr_Format(PyExc_ValueError, "%s data is damaged", what);
}

#endif
