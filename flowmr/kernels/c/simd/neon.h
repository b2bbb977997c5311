/* The primitives of simd.h for 64-bit Arm, where every processor has NEON. */
#include <arm_neon.h>

#define SIMD_TARGET
#define FAST(primitive) neon_##primitive

static inline uint8x16_t neon_load(const char *at) { return vld1q_u8((const uint8_t *)at); }

/* NEON has no instruction that takes a bit from each lane. So each lane keeps the bit for its place
 * in a byte of the mask, and three rounds of pairwise addition sum each eight lanes. This is the
 * first round, for two comparisons. */
static inline uint8x16_t neon_pair_bits(uint8x16_t low, uint8x16_t high) {
    uint8x16_t places = vreinterpretq_u8_u64(vdupq_n_u64(UINT64_C(0x8040201008040201)));
    return vpaddq_u8(vandq_u8(low, places), vandq_u8(high, places));
}

static inline uint64_t neon_mask(const uint8x16_t found[4]) {
    uint8x16_t fours =
        vpaddq_u8(neon_pair_bits(found[0], found[1]), neon_pair_bits(found[2], found[3]));
    return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(fours, fours)), 0);
}

static inline uint32_t neon_mask_lanes(Lanes low, Lanes high) {
    uint8x16_t twos = neon_pair_bits((uint8x16_t)low, (uint8x16_t)high);
    uint8x16_t fours = vpaddq_u8(twos, twos);
    return vgetq_lane_u32(vreinterpretq_u32_u8(vpaddq_u8(fours, fours)), 0);
}

static inline uint64_t neon_match_byte(const char *at, char byte) {
    uint8x16_t found[4];
    for (int i = 0; i < 4; i++) found[i] = vceqq_u8(neon_load(at + 16 * i), vdupq_n_u8(byte));
    return neon_mask(found);
}

static inline uint64_t neon_match_range(const char *at, char first, uint8_t count) {
    uint8x16_t found[4];
    for (int i = 0; i < 4; i++) {
        found[i] = vcltq_u8(vsubq_u8(neon_load(at + 16 * i), vdupq_n_u8(first)), vdupq_n_u8(count));
    }
    return neon_mask(found);
}

static inline Lanes neon_find_members(uint8x16_t bytes, const ByteSet *set) {
    uint8x16x2_t columns = {{vld1q_u8(set->columns[0]), vld1q_u8(set->columns[1])}};
    uint8x16_t index = vsliq_n_u8(bytes, vshrq_n_u8(bytes, 7), 4); /* 16 * h + c */
    int8x16_t row = vreinterpretq_s8_u8(vandq_u8(vshrq_n_u8(bytes, 4), vdupq_n_u8(7)));
    return (Lanes)vtstq_u8(vqtbl2q_u8(columns, index), vshlq_u8(vdupq_n_u8(1), row));
}

static inline uint32_t neon_match_set(const char *at, const ByteSet *set) {
    return neon_mask_lanes(neon_find_members(neon_load(at), set),
                           neon_find_members(neon_load(at + 16), set));
}
