/* Looking for one string in another. */
#include "scalar/kernel.h"
#include "text/byte_masks.h"
#include "text/text.h"

/* A longer needle goes to memmem, whose worst case is linear. */
#define MAX_SIMD_NEEDLE 32

/* Tests a stripe of positions for the needle's first and last bytes, and only then for the rest. */
ALWAYS_INLINE const char *search(bool simd, Text text, Text needle) {
    if (!simd || needle.size == 0 || needle.size > MAX_SIMD_NEEDLE) {
        return memmem(text.data, text.size, needle.data, needle.size);
    }
    Py_ssize_t last = needle.size - 1, positions = text.size - last;
    for (Py_ssize_t at = 0; at < positions; at += STRIPE) {
        uint64_t hits = match_byte(simd, text.data + at, needle.data[0]) &
                        match_byte(simd, text.data + at + last, needle.data[last]);
        for (hits &= first_bits(positions - at); hits; hits &= hits - 1) {
            const char *start = text.data + at + __builtin_ctzll(hits);
            if (same_bytes(start, needle.data, needle.size)) return start;
        }
    }
    return NULL;
}

COMPILE_TWICE(const char *, search, (Text text, Text needle), text, needle)

const char *find_text(Text text, Text needle) { return WITH_SIMD(search)(text, needle); }

const char *rfind_text(Text text, Text needle) {
    for (Py_ssize_t position = text.size - needle.size; position >= 0; position--) {
        if (same_bytes(text.data + position, needle.data, needle.size)) return text.data + position;
    }
    return NULL;
}

static Py_ssize_t count_byte(Text text, char byte) {
    Py_ssize_t count = 0;
    for (; text.size > 0; text.data += 8, text.size -= 8) {
        uint64_t word = load_word(text.data) ^ EACH_BYTE((uint8_t)byte);
        uint64_t zero_bytes = ~(((word & EACH_BYTE(0x7F)) + EACH_BYTE(0x7F)) | word) >> 7;
        /* The product adds up the eight low bits in its top byte. */
        count +=
            (zero_bytes & EACH_BYTE(1) & head_mask(Py_MIN(text.size, 8), 0)) * EACH_BYTE(1) >> 56;
    }
    return count;
}

Py_ssize_t count_text(Text text, Text needle) {
    if (needle.size == 1) return count_byte(text, *needle.data);
    Py_ssize_t count = 0;
    for (const char *at; (at = find_text(text, needle)); count++) {
        text = text_between(at + needle.size, end_of(text));
    }
    return count;
}

ROW_FUNCTION contains(Text text, Text needle, uint8_t *result) {
    *result = find_text(text, needle) != NULL;
    return true;
}

ROW_FUNCTION occurrences(Text text, Text needle, int64_t *result) {
    *result = needle.size ? count_text(text, needle) : count_code_points(text) + 1;
    return true;
}

BINARY_KERNEL(test_contains, contains, text_at, text_at, bools)
BINARY_KERNEL(count_occurrences, occurrences, text_at, text_at, ints)

static int find(KernelCall *call) {
    const Vector *texts = call->operands[0], *starts = call->operands[2];
    EACH_ROW(call) {
        Text text = text_at(texts, row), needle = text_at(call->operands[1], row), rest = text;
        if (starts) {
            rest = text_between(text_bound(texts->ascii, text, int_at(starts, row)), end_of(text));
        }
        const char *at = find_from(call->variant, rest, needle);
        /* Not even the empty string is found beyond the end. */
        if (starts && !needle.size && int_at(starts, row) > count_code_points(text)) at = NULL;
        call->result->ints[row] = !at            ? -1
                                  : texts->ascii ? at - text.data
                                                 : count_code_points(text_between(text.data, at));
    }
    return 0;
}

static int find_or_fall_back(KernelCall *call) {
    find(call);
    EACH_ROW(call) {
        if (call->result->ints[row] < 0) fall_back(call, row);
    }
    return 0;
}

static int test_affix(KernelCall *call) {
    const Vector texts = *call->operands[0], affixes = *call->operands[1], result = *call->result;
    Side side = call->variant;
    EACH_ROW(call)
        result.bools[row] = has_affix(text_at(&texts, row), text_at(&affixes, row), side);
    return 0;
}

static int remove_affix(KernelCall *call) {
    EACH_ROW(call) {
        Text text = text_at(call->operands[0], row), affix = text_at(call->operands[1], row);
        call->result->texts[row] = without_affix(text, affix, call->variant);
    }
    return 0;
}

static int partition(KernelCall *call) {
    const Vector *texts = call->operands[0];
    PyObject *parts =
        Py_BuildValue("NNN", vector_of_views(texts, call->length),
                      vector_of_views(texts, call->length), vector_of_views(texts, call->length));
    call->result = parts ? vector_of_fields(call->length, parts, NULL, NULL) : NULL;
    Py_XDECREF(parts);
    if (!call->result) return -1;
    EACH_ROW(call) {
        Text text = text_at(texts, row), separator = text_at(call->operands[1], row);
        if (separator.size == 0) fall_back(call, row);
        Text middle = partition_middle(text, separator, call->variant);
        child_at(call->result, 0)->texts[row] = text_between(text.data, middle.data);
        child_at(call->result, 1)->texts[row] = middle;
        child_at(call->result, 2)->texts[row] = text_between(end_of(middle), end_of(text));
    }
    return 0;
}

REGISTER_KERNELS(
    {"contains", "ss>b", test_contains},
    {"str.count", "ss>i", count_occurrences},
    {"str.find", "ssI>i", find, FROM_LEFT},
    {"str.rfind", "ssI>i", find, FROM_RIGHT},
    {"str.index", "ssI>i", find_or_fall_back, FROM_LEFT},
    {"str.startswith", "ss>b", test_affix, FROM_LEFT},
    {"str.endswith", "ss>b", test_affix, FROM_RIGHT},
    {"str.removeprefix", "ss>v", remove_affix, FROM_LEFT},
    {"str.removesuffix", "ss>v", remove_affix, FROM_RIGHT},
    {"str.partition", "ss", partition, FROM_LEFT},
    {"str.rpartition", "ss", partition, FROM_RIGHT}
)
