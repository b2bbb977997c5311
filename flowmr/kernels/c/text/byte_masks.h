/* Scanning text a stripe of 64 bytes at a time, as masks with a bit for each byte. */
#ifndef FLOWMR_BYTE_MASKS_H
#define FLOWMR_BYTE_MASKS_H

#include "vector/vector.h"

/* The bits of a stripe that are text, when `left` bytes of text remain. */
static inline uint64_t first_bits(Py_ssize_t left) {
    return left >= STRIPE ? UINT64_MAX : (UINT64_C(1) << left) - 1;
}

/* Bit `i` is set if an odd number of the bits up to and including `i` are. */
static inline uint64_t running_parity(uint64_t bits) {
    for (int shift = 1; shift < STRIPE; shift *= 2) bits ^= bits << shift;
    return bits;
}

#define EVEN_BITS UINT64_C(0x5555555555555555)

/* In each run of backslashes, the first, third and so on escape the byte after them. Adding a run's
 * first bit clears the run, which tells those that begin at an even bit from the others. */
static inline uint64_t find_escapers(uint64_t backslashes) {
    uint64_t even_starts = backslashes & ~(backslashes << 1) & EVEN_BITS;
    uint64_t odd_runs = backslashes & (backslashes + even_starts);
    return backslashes & (odd_runs ^ EVEN_BITS);
}

/* Appends the offsets of the set bits, and gives the new end. It writes `unroll` at a time, and
 * so up to `unroll` past that end: a loop over exactly the set bits would be mispredicted. */
ALWAYS_INLINE uint32_t *append_offsets(uint32_t *out, uint32_t base, uint64_t mask, int unroll) {
    uint32_t *end = out + __builtin_popcountll(mask);
    do {
        for (int i = 0; i < unroll; i++, mask &= mask - 1) {
            out[i] = base + __builtin_ctzll(mask | UINT64_C(1) << 63);
        }
        out += unroll;
    } while (mask);
    return end;
}

/* Appends the numbers of the rows whose bits are set, and gives the new end. */
static inline int64_t *append_rows(int64_t *out, int64_t base, uint64_t mask) {
    for (; mask; mask &= mask - 1) *out++ = base + __builtin_ctzll(mask);
    return out;
}

/* Room for an offset for each of `size` bytes, and more. Pages that are not used cost nothing. */
static inline Buffer *offsets_new(Py_ssize_t size) {
    if (size > INT32_MAX) return (Buffer *)PyErr_NoMemory();
    return buffer_new((size + STRIPE) * sizeof(uint32_t));
}

/* Whether `buffer` has `size` bytes. If not, an exception is set. */
static inline bool check_size(const Buffer *buffer, Py_ssize_t size) {
    if (size < 0 || size > buffer->size) PyErr_SetString(PyExc_ValueError, "size out of range");
    return size >= 0 && size <= buffer->size;
}

/* utf8.c */

typedef enum { NOT_UTF8, UTF8, ONLY_ASCII } Validity;

Validity check_utf8(const char *data, Py_ssize_t size);

#endif
