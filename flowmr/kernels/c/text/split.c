/* Splitting strings into lists of views.
 *
 * The usual splits, at one byte or at ASCII white space, turn 64 bytes at a time into a mask with
 * a bit for each separator, and then walk the bits. The others search for one separator at a time.
 * split_block.c does the usual splits faster, for rows that are consecutive lines.
 */
#include "scalar/kernel.h"
#include "text/split_block.h"

/* Fewer rows than this are split faster one by one. */
#define MIN_BLOCK_ROWS 4

static inline int add_part(Parts *parts, const char *start, const char *end) {
    if (reserve_parts(parts, 1) < 0) return -1;
    parts->texts[parts->count++] = text_between(start, end);
    return 0;
}

ALWAYS_INLINE int split_at_byte(bool simd, Parts *parts, Text text, char separator) {
    const char *start = text.data, *end = end_of(text);
    for (const char *stripe = text.data; stripe < end; stripe += STRIPE) {
        if (reserve_parts(parts, STRIPE) < 0) return -1;
        Text *next = parts->texts + parts->count;
        uint64_t mask = match_byte(simd, stripe, separator) & first_bits(end - stripe);
        for (; mask; mask &= mask - 1) {
            const char *at = stripe + __builtin_ctzll(mask);
            *next++ = text_between(start, at);
            start = at + 1;
        }
        parts->count = next - parts->texts;
    }
    return add_part(parts, start, end);
}

/* Each word is written when it starts, and is given its size when it ends. */
ALWAYS_INLINE int split_at_ascii_spaces(bool simd, Parts *parts, Text text) {
    uint64_t in_word = 0;
    for (const char *stripe = text.data; stripe <= end_of(text); stripe += STRIPE) {
        if (reserve_parts(parts, STRIPE) < 0) return -1;
        uint64_t letters = ~match_ascii_spaces(simd, stripe) & first_bits(end_of(text) - stripe);
        uint64_t after_letters = letters << 1 | in_word;
        Text *next = parts->texts + parts->count, *open = next - in_word;
        for (uint64_t starts = letters & ~after_letters; starts; starts &= starts - 1) {
            next++->data = stripe + __builtin_ctzll(starts);
        }
        for (uint64_t ends = after_letters & ~letters; ends; ends &= ends - 1, open++) {
            open->size = stripe + __builtin_ctzll(ends) - open->data;
        }
        parts->count = next - parts->texts;
        in_word = letters >> 63;
    }
    return 0;
}

/* From here on, a negative `limit` is no limit: counting down from it never reaches zero. */

static int split_at_spaces(Parts *parts, Text text, int64_t limit) {
    for (const char *at = text.data, *end = end_of(text);; limit--) {
        while (at < end && is_space_at(at)) at += code_point_size(*at);
        if (at == end) return 0;
        if (limit == 0) return add_part(parts, at, end);
        const char *start = at;
        while (at < end && !is_space_at(at)) at += code_point_size(*at);
        if (add_part(parts, start, at) < 0) return -1;
    }
}

static int rsplit_at_spaces(Parts *parts, Text text, int64_t limit) {
    for (const char *at = end_of(text), *start = text.data;; limit--) {
        while (at > start && is_space_at(code_point_before(at))) at = code_point_before(at);
        if (at == start) return 0;
        if (limit == 0) return add_part(parts, start, at);
        const char *end = at;
        while (at > start && !is_space_at(code_point_before(at))) at = code_point_before(at);
        if (add_part(parts, at, end) < 0) return -1;
    }
}

static int split_at_text(Parts *parts, Text text, Text separator, int64_t limit) {
    for (const char *at; limit != 0 && (at = find_text(text, separator)); limit--) {
        if (add_part(parts, text.data, at) < 0) return -1;
        text = text_between(at + separator.size, end_of(text));
    }
    return add_part(parts, text.data, end_of(text));
}

static int rsplit_at_text(Parts *parts, Text text, Text separator, int64_t limit) {
    for (const char *at; limit != 0 && (at = rfind_text(text, separator)); limit--) {
        if (add_part(parts, at + separator.size, end_of(text)) < 0) return -1;
        text = text_between(text.data, at);
    }
    return add_part(parts, text.data, end_of(text));
}

static int split_by_searching(Parts *parts, Text text, Text separator, int64_t limit, Side side) {
    if (side == FROM_LEFT) {
        return separator.data ? split_at_text(parts, text, separator, limit)
                              : split_at_spaces(parts, text, limit);
    }
    Py_ssize_t first = parts->count;
    int status = separator.data ? rsplit_at_text(parts, text, separator, limit)
                                : rsplit_at_spaces(parts, text, limit);
    Text *texts = parts->texts;
    for (Py_ssize_t last = parts->count - 1; first < last; first++, last--) {
        Text part = texts[first];
        texts[first] = texts[last];
        texts[last] = part;
    }
    return status;
}

/* White space beyond ASCII starts with one of four bytes. */
ALWAYS_INLINE bool has_wide_space(bool simd, Text text) {
    for (const char *stripe = text.data; stripe < end_of(text); stripe += STRIPE) {
        uint64_t mask =
            match_byte(simd, stripe, (char)0xC2) | match_range(simd, stripe, (char)0xE1, 3);
        for (mask &= first_bits(end_of(text) - stripe); mask; mask &= mask - 1) {
            if (is_space_at(stripe + __builtin_ctzll(mask))) return true;
        }
    }
    return false;
}

ALWAYS_INLINE int split_row(bool simd, Parts *parts, Text text, bool ascii, Text separator,
                            int64_t limit, Side side) {
    if (separator.size == 1 && limit < 0) return split_at_byte(simd, parts, text, *separator.data);
    if (!separator.data && limit < 0 && (LIKELY(ascii) || !has_wide_space(simd, text))) {
        return split_at_ascii_spaces(simd, parts, text);
    }
    return split_by_searching(parts, text, separator, Py_MAX(limit, -1), side);
}

ALWAYS_INLINE int split_each_row(bool simd, KernelCall *call, Parts *parts, Py_ssize_t start,
                                 Py_ssize_t stop) {
    const Vector *texts = call->operands[0], *separators = call->operands[1];
    const Vector *limits = call->operands[2];
    for (Py_ssize_t row = start; row < stop; row++) {
        Text separator = separators ? text_at(separators, row) : (Text){0};
        Py_ssize_t first = parts->count;
        if (separators && separator.size == 0) {
            fall_back(call, row);
        } else if (split_row(simd, parts, text_at(texts, row), texts->ascii, separator,
                             limits ? int_at(limits, row) : -1, call->variant) < 0) {
            return -1;
        }
        call->result->spans[row] = (Span){first, parts->count - first};
    }
    return 0;
}

/* Whether every row is split at all white space, or at each of one byte that breaks no line. */
static bool can_split_blocks(const KernelCall *call) {
    const Vector *separators = call->operands[1];
    if (call->operands[2] || is_constant(call->operands[0])) return false;
    if (!separators) return true;
    Text separator = is_constant(separators) ? separators->texts[0] : EMPTY_TEXT;
    return separator.size == 1 && *separator.data != '\n' && *separator.data != '\r';
}

ALWAYS_INLINE int split_rows(bool simd, KernelCall *call, Parts *parts) {
    const Vector *texts = call->operands[0], *separators = call->operands[1];
    bool by_blocks = can_split_blocks(call);
    int status = 0;
    for (Py_ssize_t row = 0, count; status == 0 && row < call->length; row += count) {
        const Text *rows = texts->texts + row;
        Span *spans = call->result->spans + row;
        count = by_blocks ? count_block_rows(rows, call->length - row) : call->length;
        bool is_block = by_blocks && count >= MIN_BLOCK_ROWS;
        if (is_block && separators) {
            status = split_block_at_byte(parts, rows, count, spans, *separators->texts[0].data);
        } else if (is_block &&
                   (texts->ascii ||
                    !has_wide_space(simd, text_between(rows->data, end_of(rows[count - 1]))))) {
            status = split_block_at_ascii_spaces(parts, rows, count, spans);
        } else {
            status = split_each_row(simd, call, parts, row, row + count);
        }
    }
    return status;
}

COMPILE_TWICE(int, split_row,
              (Parts *parts, Text text, bool ascii, Text separator, int64_t limit, Side side),
              parts, text, ascii, separator, limit, side)
COMPILE_TWICE(int, split_rows, (KernelCall *call, Parts *parts), call, parts)

int split_text(Parts *parts, Text text, bool ascii, Text separator, int64_t limit, Side side) {
    return WITH_SIMD(split_row)(parts, text, ascii, separator, limit, side);
}

static int grow_vector(Parts *parts, Py_ssize_t capacity) {
    Vector *vector = parts->owner;
    if (vector_resize(vector, capacity) < 0) return -1;
    parts->texts = vector->texts;
    parts->capacity = capacity;
    return 0;
}

/* Makes the kernel's result, lists of `parts`. Their vector's length is its capacity until
 * `finish_lists`. */
static int start_lists(KernelCall *call, Py_ssize_t capacity, Parts *parts) {
    Vector *vector = vector_of_views(call->operands[0], capacity);
    if (!vector) return -1;
    *parts = (Parts){vector->texts, 0, capacity, grow_vector, vector};
    call->result = vector_of_lists(call->length, vector);
    Py_DECREF(vector);
    return call->result ? 0 : -1;
}

static int finish_lists(const Parts *parts) {
    ((Vector *)parts->owner)->length = parts->count;
    return 0;
}

/* A first capacity, enough for prose. Pages that are not used cost nothing. */
static Py_ssize_t likely_parts(const KernelCall *call) {
    Py_ssize_t bytes = 0;
    EACH_ROW(call) bytes += text_at(call->operands[0], row).size;
    return STRIPE + call->length + Py_MIN(bytes / 4, 1 << 18);
}

static int split(KernelCall *call) {
    Parts parts;
    if (start_lists(call, likely_parts(call), &parts) < 0) return -1;
    if (WITH_SIMD(split_rows)(call, &parts) < 0) return -1;
    return finish_lists(&parts);
}

static int split_into_characters(KernelCall *call) {
    Parts parts;
    if (start_lists(call, call->length, &parts) < 0) return -1;
    EACH_ROW(call) {
        Text text = text_at(call->operands[0], row);
        Py_ssize_t first = parts.count;
        for (const char *at = text.data; at < end_of(text); at += code_point_size(*at)) {
            if (add_part(&parts, at, at + code_point_size(*at)) < 0) return -1;
        }
        call->result->spans[row] = (Span){first, parts.count - first};
    }
    return finish_lists(&parts);
}

REGISTER_KERNELS(
    {"str.split", "sS", split, FROM_LEFT},
    {"str.split", "sSi", split, FROM_LEFT},
    {"str.rsplit", "sS", split, FROM_RIGHT},
    {"str.rsplit", "sSi", split, FROM_RIGHT},
    {"list", "s", split_into_characters}
)
