/* The primitives of simd.h in plain C. */

static inline uint64_t portable_match_byte(const char *at, char byte) {
    const uint64_t low_bits = UINT64_C(0x7f7f7f7f7f7f7f7f);
    uint64_t mask = 0;
    for (int i = 0; i < STRIPE; i += 8) {
        uint64_t word;
        memcpy(&word, at + i, 8);
        word ^= UINT64_C(0x0101010101010101) * (uint8_t)byte;
        uint64_t zero_bytes = ~(((word & low_bits) + low_bits) | word | low_bits);
        /* The product gathers the eight high bits in its top byte. */
        mask |= (zero_bytes * UINT64_C(0x0002040810204081)) >> 56 << i;
    }
    return mask;
}

static inline uint64_t portable_match_range(const char *at, char first, uint8_t count) {
    char matched[STRIPE];
    for (int i = 0; i < STRIPE; i++) matched[i] = (uint8_t)(at[i] - first) < count;
    return portable_match_byte(matched, 1);
}

static inline uint32_t portable_match_set(const char *at, const ByteSet *set) {
    uint32_t mask = 0;
    for (int i = 0; i < HALF_STRIPE; i++) mask |= (uint32_t)set->has[(uint8_t)at[i]] << i;
    return mask;
}

static inline uint32_t portable_mask_lanes(Lanes low, Lanes high) {
    uint32_t mask = 0;
    for (int i = 0; i < 16; i++) mask |= (low[i] & 1u) << i | (high[i] & 1u) << (16 + i);
    return mask;
}
