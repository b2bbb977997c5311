/* `str.isascii`. */
#include "scalar/kernel.h"

ROW_FUNCTION is_ascii(Text text, uint8_t *result) {
    *result = text_is_ascii(text);
    return true;
}

UNARY_KERNEL(test_ascii, is_ascii, text_at, bools)

REGISTER_KERNELS({"str.isascii", "s>b", test_ascii})
