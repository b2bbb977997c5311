/* The tables of the portable CRC. */
#include "module.h"
#include "simd/simd.h"

#define CASTAGNOLI 0x82f63b78

uint32_t crc32c_tables[8][256];

ON_LOAD(fill_crc32c_tables) {
    for (int byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int zeros = 0; zeros < 8; zeros++) {
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? CASTAGNOLI : 0);
            crc32c_tables[zeros][byte] = crc;
        }
    }
}
