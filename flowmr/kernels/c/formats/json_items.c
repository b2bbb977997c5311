/* Where the items of a JSON array end, found from its quotes and brackets alone.
 *
 * An item's text runs from the comma or bracket before it, up to the next comma at depth 1. A
 * record also ends before a bracket that opens at depth 0, which begins a second value in the file.
 * The byte at such an end tells the depth there, so a scan can start at one with no other state.
 */
#include "text/byte_masks.h"

/* The last end in a chunk is first looked for in about this many of its last bytes. */
#define TAIL 4096

typedef struct {
    Py_ssize_t depth;
    uint64_t quoted;  /* all ones within a string, or zero */
    uint64_t escaped; /* 1 if a backslash escapes the next byte */
} ScanState;

/* One stripe. The masks hold only what is outside strings. */
typedef struct {
    uint64_t openers, closers, commas;
} JsonMasks;

typedef struct {
    bool commas, openers; /* which of these are ends */
    bool is_guess;        /* the depth is unknown, so the least that has been seen is taken for 1 */
} Wanted;

/* Scans the next stripe, or the `left` bytes that remain. It does not change the depth. */
ALWAYS_INLINE JsonMasks scan_stripe(bool simd, ScanState *state, const char *at, Py_ssize_t left) {
    char padded[STRIPE];
    int last = STRIPE - 1;
    if (UNLIKELY(left < STRIPE)) {
        at = memcpy(memset(padded, 0, STRIPE), at, left);
        last = left - 1;
    }
    uint64_t escapers = find_escapers(match_byte(simd, at, '\\') & ~state->escaped);
    uint64_t quotes = match_byte(simd, at, '"') & ~(escapers << 1 | state->escaped);
    uint64_t inside = running_parity(quotes) ^ state->quoted;
    state->escaped = escapers >> last & 1;
    state->quoted = -(inside >> 63);
    return (JsonMasks){(match_byte(simd, at, '{') | match_byte(simd, at, '[')) & ~inside,
                       (match_byte(simd, at, '}') | match_byte(simd, at, ']')) & ~inside,
                       match_byte(simd, at, ',') & ~inside};
}

static inline int count_bits(uint64_t mask) { return __builtin_popcountll(mask); }

/* The state after the text. No branch depends on what it holds. */
ALWAYS_INLINE ScanState skip_text(bool simd, Text text, ScanState state) {
    for (Py_ssize_t at = 0; at < text.size; at += STRIPE) {
        JsonMasks found = scan_stripe(simd, &state, text.data + at, text.size - at);
        state.depth += count_bits(found.openers) - count_bits(found.closers);
    }
    return state;
}

COMPILE_TWICE(ScanState, skip_text, (Text text, ScanState state), text, state)

/* Writes the offsets of the ends, and gives their number. */
ALWAYS_INLINE Py_ssize_t list_ends(bool simd, Text text, Wanted wanted, ScanState *carried,
                                   uint32_t *ends) {
    ScanState state = *carried;
    uint32_t *next = ends;
    for (Py_ssize_t at = 0; at < text.size; at += STRIPE) {
        JsonMasks found = scan_stripe(simd, &state, text.data + at, text.size - at);
        uint64_t commas = wanted.commas ? found.commas : 0, hits = 0;
        /* The depth is the same all through `stretch`, which runs up to and includes a bracket. */
        for (uint64_t brackets = found.openers | found.closers, seen = 0;;) {
            uint64_t bracket = brackets & -brackets, stretch = (brackets ^ (brackets - 1)) & ~seen;
            hits |= commas & stretch & -(uint64_t)(state.depth == 1);
            if (!brackets) break;
            if (UNLIKELY(state.depth == 0) && wanted.openers) hits |= bracket & found.openers;
            state.depth += bracket & found.openers ? 1 : -1;
            if (wanted.is_guess && state.depth < 1) state.depth = 1;
            seen |= stretch, brackets ^= bracket;
        }
        next = append_offsets(next, at, hits, 2);
    }
    *carried = state;
    return next - ends;
}

COMPILE_TWICE(Py_ssize_t, list_ends, (Text text, Wanted wanted, ScanState *state, uint32_t *ends),
              text, wanted, state, ends)

/* The offset of the last end, or -1. `ends` is room to work in. */
static Py_ssize_t find_last_end(Text text, Wanted wanted, ScanState *state, uint32_t *ends) {
    Text head = {text.data, wanted.is_guess ? 0 : Py_MAX(0, text.size - TAIL)};
    Text tail = {text.data + head.size, text.size - head.size};
    ScanState first = *state;
    *state = WITH_SIMD(skip_text)(head, first);
    Py_ssize_t count = WITH_SIMD(list_ends)(tail, wanted, state, ends);
    if (count) return head.size + ends[count - 1];
    count = WITH_SIMD(list_ends)(head, wanted, &first, ends);
    return count ? (Py_ssize_t)ends[count - 1] : -1;
}

static PyObject *offset_or_none(Py_ssize_t offset) {
    return offset < 0 ? Py_NewRef(Py_None) : PyLong_FromSsize_t(offset);
}

static PyObject *last_json_end(PyObject *module, PyObject *args) {
    Py_buffer chunk;
    Py_ssize_t depth, end;
    int in_array, quoted, escaped;
    if (!PyArg_ParseTuple(args, "y*p(npp)", &chunk, &in_array, &depth, &quoted, &escaped)) {
        return NULL;
    }
    ScanState state = {depth, -(uint64_t)quoted, escaped};
    Buffer *room = offsets_new(chunk.len);
    if (!room) return PyBuffer_Release(&chunk), NULL;
    Py_BEGIN_ALLOW_THREADS end =
        find_last_end((Text){chunk.buf, chunk.len}, (Wanted){in_array, .openers = true}, &state,
                      (uint32_t *)room->data);
    Py_END_ALLOW_THREADS Py_DECREF(room);
    PyBuffer_Release(&chunk);
    return Py_BuildValue("N(nNN)", offset_or_none(end), state.depth,
                         PyBool_FromLong(state.quoted != 0), PyBool_FromLong(state.escaped));
}

static PyObject *guess_json_end(PyObject *module, PyObject *args) {
    Text text;
    if (!PyArg_ParseTuple(args, "y#", &text.data, &text.size)) return NULL;
    Buffer *room = offsets_new(text.size);
    if (!room) return NULL;
    Py_ssize_t end = find_last_end(text, (Wanted){.commas = true, .is_guess = true},
                                   &(ScanState){.depth = 1}, (uint32_t *)room->data);
    Py_DECREF(room);
    return offset_or_none(end);
}

/* The items in a buffer: the text after its first byte, and where the commas in that are. */
typedef struct {
    Buffer *buffer, *room;
    Text text;
    uint32_t *ends; /* the last is the text's size */
    Py_ssize_t count;
} Items;

static bool find_items(PyObject *args, Items *items) {
    Py_ssize_t size;
    if (!PyArg_ParseTuple(args, "O!n", &BufferType, &items->buffer, &size)) return false;
    if (!check_size(items->buffer, size ? size : -1)) return false;
    if (!(items->room = offsets_new(size))) return false;
    items->text = (Text){items->buffer->data + 1, size - 1};
    items->ends = (uint32_t *)items->room->data;
    items->count = WITH_SIMD(list_ends)(items->text, (Wanted){.commas = true},
                                        &(ScanState){.depth = 1}, items->ends);
    items->ends[items->count++] = items->text.size;
    return true;
}

static PyObject *split_json_items(PyObject *module, PyObject *args) {
    Items items;
    if (!find_items(args, &items)) return NULL;
    Validity validity = check_utf8(items.text.data, items.text.size);
    Vector *texts = validity == NOT_UTF8 ? NULL : vector_new(KIND_STR, items.count);
    for (Py_ssize_t row = 0, start = 0; texts && row < items.count; start = items.ends[row++] + 1) {
        texts->texts[row] = (Text){items.text.data + start, items.ends[row] - start};
    }
    Py_DECREF(items.room);
    if (validity == NOT_UTF8) Py_RETURN_NONE;
    if (texts && vector_keep(texts, (PyObject *)items.buffer) < 0) Py_CLEAR(texts);
    if (texts) texts->ascii = validity == ONLY_ASCII;
    return (PyObject *)texts;
}

static PyObject *json_item_ends(PyObject *module, PyObject *args) {
    Items items;
    if (!find_items(args, &items)) return NULL;
    Vector *ends = vector_new(KIND_INT, items.count);
    for (Py_ssize_t row = 0; ends && row < items.count; row++) {
        ends->ints[row] = items.ends[row] + 1;
    }
    Py_DECREF(items.room);
    return (PyObject *)ends;
}

EXPORT_FUNCTIONS({"last_json_end", last_json_end, METH_VARARGS},
                 {"guess_json_end", guess_json_end, METH_VARARGS},
                 {"split_json_items", split_json_items, METH_VARARGS},
                 {"json_item_ends", json_item_ends, METH_VARARGS})
