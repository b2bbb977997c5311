/* The few SIMD primitives that kernels use. No file outside this folder has an intrinsic.
 *
 * A kernel is written once, as an ALWAYS_INLINE function that passes its first argument, `simd`,
 * on to the primitives. It is compiled with each value, and one version is chosen at run time:
 *
 *     ALWAYS_INLINE int count_tabs(bool simd, const char *at) {
 *         return __builtin_popcountll(match_byte(simd, at, '\t'));
 *     }
 *     COMPILE_TWICE(int, count_tabs, (const char *at), at)
 *     ... WITH_SIMD(count_tabs)(at);
 *
 * portable.h defines what each primitive gives, and avx2.h and neon.h give the same.
 */
#ifndef FLOWMR_SIMD_H
#define FLOWMR_SIMD_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* How many bytes `match_byte` and `match_range` read, and how many `match_set` does. */
#define STRIPE 64
#define HALF_STRIPE 32

/* Any set of bytes. */
typedef struct {
    uint8_t has[256];
    /* Bit `r` of `columns[h][c]` is `has[128 * h + 16 * r + c]`. */
    uint8_t columns[2][16];
} ByteSet;

/* Bytes that C's operators work on together. A comparison makes each lane all ones, or zero. */
typedef uint8_t Lanes __attribute__((vector_size(16)));

#include "simd/portable.h"
#if defined(__x86_64__)
#include "simd/avx2.h"
#elif defined(__aarch64__)
#include "simd/neon.h"
#else
#define SIMD_TARGET
#define FAST(primitive) portable_##primitive
#endif

/* True where the processor has the instructions, unless `use_simd(False)` was called. */
extern bool simd_enabled;

#define COMPILE_TWICE(type, name, parameters, ...)                                                 \
    static type name##_portable parameters { return name(false, __VA_ARGS__); }                    \
    SIMD_TARGET static type name##_simd parameters { return name(true, __VA_ARGS__); }

#define WITH_SIMD(name) (simd_enabled ? name##_simd : name##_portable)

/* Which bytes of a stripe equal `byte`. The first byte is the lowest bit. */
ALWAYS_INLINE uint64_t match_byte(bool simd, const char *at, char byte) {
    return simd ? FAST(match_byte)(at, byte) : portable_match_byte(at, byte);
}

/* Which bytes of a stripe are among the `count` values from `first` on. */
ALWAYS_INLINE uint64_t match_range(bool simd, const char *at, char first, uint8_t count) {
    return simd ? FAST(match_range)(at, first, count) : portable_match_range(at, first, count);
}

/* Which bytes of half a stripe are members of `set`. */
ALWAYS_INLINE uint32_t match_set(bool simd, const char *at, const ByteSet *set) {
    return simd ? FAST(match_set)(at, set) : portable_match_set(at, set);
}

/* Every processor of a family has the instructions for lanes, so a function that uses only these
 * two need not be compiled twice. */

ALWAYS_INLINE Lanes load_lanes(const char *at) {
    Lanes lanes;
    memcpy(&lanes, at, sizeof lanes);
    return lanes;
}

/* A bit for each lane of two comparisons. */
ALWAYS_INLINE uint32_t mask_lanes(Lanes low, Lanes high) { return FAST(mask_lanes)(low, high); }

#endif
