/* Splitting a block of rows in one scan, when they are consecutive lines of one buffer.
 *
 * Row by row, the ends of the loops over stripes and over bits are mispredicted, and that takes
 * most of the time. Here each pass is one long loop: mark the bytes at which parts end, unpack the
 * marks into offsets, and make a view of each part. A row's parts are found by counting the marks
 * up to its end.
 */
#include "text/split_block.h"

/* A block is shorter than this, so that its passes stay in the first-level cache. */
#define BLOCK_BYTES 4096
#define BLOCK_STRIPES (BLOCK_BYTES / STRIPE)
/* Up to this many marks in a stripe, on average, are unpacked a bit at a time. */
#define FEW_MARKS 4

typedef uint16_t EightOffsets __attribute__((vector_size(16)));

typedef struct {
    const char *start;
    Py_ssize_t size, stripes, count;
    uint64_t masks[BLOCK_STRIPES];
    uint32_t counts_before[BLOCK_STRIPES];
    uint16_t offsets[BLOCK_BYTES + 8];
} Marks;

/* The positions of the set bits in each byte. */
static EightOffsets bit_positions[256];

ON_LOAD(list_bit_positions) {
    for (int byte = 0; byte < 256; byte++) {
        for (int bits = byte, i = 0; bits; bits &= bits - 1) {
            bit_positions[byte][i++] = __builtin_ctz(bits);
        }
    }
}

Py_ssize_t count_block_rows(const Text *rows, Py_ssize_t available) {
    uintptr_t limit = (uintptr_t)rows[0].data + BLOCK_BYTES;
    Py_ssize_t count = 1;
    for (; count < available; count++) {
        const char *end = end_of(rows[count - 1]), *line_feed = end + (*end == '\r');
        if (rows[count].data != line_feed + 1 || *line_feed != '\n') break;
        if ((uintptr_t)end_of(rows[count]) >= limit) break;
    }
    return count;
}

/* The stripes include the byte after the last row, which may get a mark. */
ALWAYS_INLINE void start_marks(Marks *marks, const Text *rows, Py_ssize_t count) {
    marks->start = rows[0].data;
    marks->size = end_of(rows[count - 1]) - rows[0].data;
    marks->stripes = marks->size / STRIPE + 1;
}

ALWAYS_INLINE void unpack_few(uint16_t *out, uint16_t base, uint64_t mask) {
    do {
        for (int i = 0; i < FEW_MARKS; i++, mask &= mask - 1) {
            *out++ = base + __builtin_ctzll(mask | UINT64_C(1) << 63);
        }
    } while (mask);
}

ALWAYS_INLINE void unpack_many(uint16_t *out, uint16_t base, const uint8_t *mask) {
    EightOffsets bases = (EightOffsets){0} + base;
    for (int i = 0; i < 8; i++, bases += 8) {
        EightOffsets offsets = bit_positions[mask[i]] + bases;
        int count = __builtin_popcount(mask[i]);
        memcpy(out, &offsets, sizeof offsets);
        out += count;
    }
}

/* Fills in the rest of `marks` from its masks. */
ALWAYS_INLINE void unpack_marks(Marks *marks) {
    Py_ssize_t stripes = marks->stripes, count = 0;
    for (Py_ssize_t i = 0; i < stripes; i++) {
        marks->counts_before[i] = count;
        count += __builtin_popcountll(marks->masks[i]);
    }
    marks->count = count;
    for (Py_ssize_t i = 0; i < stripes; i++) {
        uint16_t *out = marks->offsets + marks->counts_before[i];
        if (count <= FEW_MARKS * stripes) {
            unpack_few(out, i * STRIPE, marks->masks[i]);
        } else {
            unpack_many(out, i * STRIPE, (const uint8_t *)&marks->masks[i]);
        }
    }
}

/* Makes `text` the bytes from `from` up to `to`. The compiler vectorises stores to two fields only
 * if they have one type. */
ALWAYS_INLINE void store_view(Text *text, const char *start, uintptr_t from, uintptr_t to) {
    typedef uintptr_t __attribute__((may_alias)) Field;
    Field *fields = (Field *)text;
    fields[0] = (uintptr_t)start + from;
    fields[1] = to - from;
}

/* How many marks there are up to the byte after `row`, and on it. */
ALWAYS_INLINE Py_ssize_t count_marks_through(const Marks *marks, Text row) {
    size_t offset = end_of(row) - marks->start;
    uint64_t mask = marks->masks[offset / STRIPE] << (STRIPE - 1 - offset % STRIPE);
    return marks->counts_before[offset / STRIPE] + __builtin_popcountll(mask);
}

/* Each separator has a mark, and so has the byte after each row. */
ALWAYS_INLINE int split_at_byte(bool simd, Parts *parts, const Text *rows, Py_ssize_t count,
                                Span *spans, char byte) {
    Marks marks;
    start_marks(&marks, rows, count);
    const char *start = marks.start;
    for (Py_ssize_t i = 0; i < marks.stripes; i++) {
        Py_ssize_t at = i * STRIPE;
        marks.masks[i] = match_byte(simd, start + at, byte) & first_bits(marks.size - at);
    }
    for (Py_ssize_t row = 0; row < count; row++) {
        size_t offset = end_of(rows[row]) - start;
        marks.masks[offset / STRIPE] |= UINT64_C(1) << offset % STRIPE;
    }
    unpack_marks(&marks);

    if (reserve_parts(parts, marks.count) < 0) return -1;
    Py_ssize_t earlier = parts->count;
    Text *texts = parts->texts + earlier;
    for (Py_ssize_t i = 1, stop = marks.count; i < stop; i++) {
        store_view(&texts[i], start, marks.offsets[i - 1] + (uintptr_t)1, marks.offsets[i]);
    }
    for (Py_ssize_t row = 0, first = 0; row < count; row++) {
        Py_ssize_t stop = count_marks_through(&marks, rows[row]);
        /* A row's first part starts after the line break, which may be two bytes. */
        texts[first] = text_between(rows[row].data, start + marks.offsets[first]);
        spans[row] = (Span){earlier + first, stop - first};
        first = stop;
    }
    parts->count += marks.count;
    return 0;
}

/* Each word has two marks: on its first byte, and after its last. Line breaks are white space. */
ALWAYS_INLINE int split_at_spaces(bool simd, Parts *parts, const Text *rows, Py_ssize_t count,
                                  Span *spans) {
    Marks marks;
    start_marks(&marks, rows, count);
    const char *start = marks.start;
    uint64_t in_word = 0;
    for (Py_ssize_t i = 0; i < marks.stripes; i++) {
        uint64_t letters =
            ~match_ascii_spaces(simd, start + i * STRIPE) & first_bits(marks.size - i * STRIPE);
        marks.masks[i] = letters ^ (letters << 1 | in_word);
        in_word = letters >> 63;
    }
    unpack_marks(&marks);

    Py_ssize_t earlier = parts->count, words = marks.count / 2;
    if (reserve_parts(parts, words) < 0) return -1;
    Text *texts = parts->texts + earlier;
    for (Py_ssize_t i = 0; i < words; i++) {
        store_view(&texts[i], start, marks.offsets[2 * i], marks.offsets[2 * i + 1]);
    }
    for (Py_ssize_t row = 0, first = 0; row < count; row++) {
        Py_ssize_t stop = count_marks_through(&marks, rows[row]) >> 1;
        spans[row] = (Span){earlier + first, stop - first};
        first = stop;
    }
    parts->count += words;
    return 0;
}

COMPILE_TWICE(int, split_at_byte,
              (Parts * parts, const Text *rows, Py_ssize_t count, Span *spans, char byte), parts,
              rows, count, spans, byte)
COMPILE_TWICE(int, split_at_spaces,
              (Parts * parts, const Text *rows, Py_ssize_t count, Span *spans), parts, rows, count,
              spans)

int split_block_at_byte(Parts *parts, const Text *rows, Py_ssize_t count, Span *spans, char byte) {
    return WITH_SIMD(split_at_byte)(parts, rows, count, spans, byte);
}

int split_block_at_ascii_spaces(Parts *parts, const Text *rows, Py_ssize_t count, Span *spans) {
    return WITH_SIMD(split_at_spaces)(parts, rows, count, spans);
}
