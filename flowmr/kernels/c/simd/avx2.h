/* The primitives of simd.h for x86-64. */
#include <immintrin.h>

#define SIMD_TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define FAST(primitive) avx2_##primitive

SIMD_TARGET static inline __m256i avx2_load(const char *at) {
    return _mm256_loadu_si256((const __m256i *)at);
}

SIMD_TARGET static inline uint64_t avx2_mask(__m256i low, __m256i high) {
    return (uint32_t)_mm256_movemask_epi8(low) | (uint64_t)_mm256_movemask_epi8(high) << 32;
}

SIMD_TARGET static inline uint64_t avx2_match_byte(const char *at, char byte) {
    __m256i wanted = _mm256_set1_epi8(byte);
    return avx2_mask(_mm256_cmpeq_epi8(avx2_load(at), wanted),
                     _mm256_cmpeq_epi8(avx2_load(at + 32), wanted));
}

SIMD_TARGET static inline uint64_t avx2_match_range(const char *at, char first, uint8_t count) {
    /* AVX2 compares only signed bytes, so the range is moved to start at the least of those. */
    __m256i shift = _mm256_set1_epi8(first + 128), end = _mm256_set1_epi8(count - 128);
    return avx2_mask(_mm256_cmpgt_epi8(end, _mm256_sub_epi8(avx2_load(at), shift)),
                     _mm256_cmpgt_epi8(end, _mm256_sub_epi8(avx2_load(at + 32), shift)));
}

/* Gives zero where an index has its high bit set. */
SIMD_TARGET static inline __m256i avx2_look_up(const uint8_t *table, __m256i indices) {
    __m256i lanes = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return _mm256_shuffle_epi8(lanes, indices);
}

SIMD_TARGET static inline uint32_t avx2_match_set(const char *at, const ByteSet *set) {
    __m256i bytes = avx2_load(at), flipped = _mm256_xor_si256(bytes, _mm256_set1_epi8(-128));
    __m256i column = _mm256_or_si256(avx2_look_up(set->columns[0], bytes),
                                     avx2_look_up(set->columns[1], flipped));
    __m256i row = _mm256_and_si256(_mm256_srli_epi16(bytes, 4), _mm256_set1_epi8(7));
    __m256i bit = _mm256_shuffle_epi8(_mm256_set1_epi64x(UINT64_C(0x8040201008040201)), row);
    return _mm256_movemask_epi8(_mm256_cmpeq_epi8(_mm256_and_si256(column, bit), bit));
}

static inline uint32_t avx2_mask_lanes(Lanes low, Lanes high) {
    return _mm_movemask_epi8((__m128i)low) | (uint32_t)_mm_movemask_epi8((__m128i)high) << 16;
}
