/* The run-time choice between the SIMD and the portable version of a kernel.
 *
 *     #if HAVE_AVX2
 *     AVX2 static size_t scan_avx2(...) { ... }
 *     #endif
 *     ... WITH_SIMD(scan_avx2, scan_portable)(...);
 */
#ifndef FLOWMR_SIMD_H
#define FLOWMR_SIMD_H

#include <stdbool.h>

/* True where the processor has AVX2, BMI and POPCNT, unless `use_simd(False)` was called. */
extern bool simd_enabled;

#if defined(__x86_64__)
#include <immintrin.h>
#define HAVE_AVX2 1
#define AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define WITH_SIMD(fast, portable) (simd_enabled ? (fast) : (portable))
#else
#define HAVE_AVX2 0
#define WITH_SIMD(fast, portable) (portable)
#endif

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

#endif
