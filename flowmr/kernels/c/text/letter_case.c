/* Case, and classes of characters. ASCII is handled here, eight bytes at a time; any other string
 * is given to Python's own method, which knows Unicode's rules.
 */
#include "scalar/kernel.h"
#include "text/text.h"

/* The top bit of each ASCII byte that is from `first` to `last`. No sum carries out of its byte. */
static inline uint64_t bytes_within(uint64_t word, char first, char last) {
    return (word + EACH_BYTE(0x80 - first)) & ~(word + EACH_BYTE(0x7F - last)) & EACH_BYTE(0x80);
}

static PyObject *call_python_method(const KernelCall *call, Text text) {
    const char *method = call->operation + strlen("str.");
    PyObject *object = text_to_object(text);
    PyObject *answer = object ? PyObject_CallMethod(object, method, NULL) : NULL;
    Py_XDECREF(object);
    return answer;
}

/* Copies ASCII text, changing the case of the 26 letters from `first` on. */
static inline void flip_letters(char *room, Text text, char first) {
    Py_ssize_t at = 0;
    do {
        uint64_t words[2] = {load_word(text.data + at), load_word(text.data + at + 8)};
        for (int i = 0; i < 2; i++) words[i] ^= bytes_within(words[i], first, first + 25) >> 2;
        memcpy(room + at, words, 16);
    } while ((at += 16) < text.size);
}

/* Which letters end up as capitals. */
enum { NO_LETTER, EVERY_LETTER, FIRST_LETTER, INITIALS };

static int change_case(KernelCall *call) {
    const Vector texts = *call->operands[0];
    int capitals = call->variant;
    Arena arena = {call->result};
    call->result->ascii = true;
    EACH_ROW(call) {
        Text text = text_at(&texts, row);
        if (UNLIKELY(!starts_ascii(&texts, text, text.size))) {
            if (store_str(call, &arena, row, call_python_method(call, text)) < 0) return -1;
            continue;
        }
        char *room = arena_reserve(&arena, text.size);
        if (!room) return -1;
        flip_letters(room, text, capitals == EVERY_LETTER ? 'a' : 'A');
        if (capitals == FIRST_LETTER || capitals == INITIALS) room[0] = Py_TOUPPER(room[0]);
        for (Py_ssize_t at = 1; capitals == INITIALS && at < text.size; at++) {
            if (!Py_ISALPHA(room[at - 1])) room[at] = Py_TOUPPER(room[at]);
        }
        call->result->texts[row] = arena_commit(&arena, text.size);
    }
    return 0;
}

enum { LOWER = 1, UPPER = 2, DIGIT = 4, SPACE = 8, OTHER = 16 };

/* A string passes if it has a character of a `needed` class, and all are of `allowed` classes. */
typedef struct {
    int needed, allowed;
} ClassTest;

enum { IS_DIGIT, IS_ALPHA, IS_ALNUM, IS_SPACE, IS_LOWER, IS_UPPER };

static const ClassTest TESTS[] = {
    [IS_DIGIT] = {DIGIT, DIGIT},
    [IS_ALPHA] = {LOWER | UPPER, LOWER | UPPER},
    [IS_ALNUM] = {LOWER | UPPER | DIGIT, LOWER | UPPER | DIGIT},
    [IS_SPACE] = {SPACE, SPACE},
    [IS_LOWER] = {LOWER, ~UPPER},
    [IS_UPPER] = {UPPER, ~LOWER},
};

/* The classes of the bytes of `word` that `mask` covers. */
static inline int classes_in(uint64_t word, uint64_t mask) {
    uint64_t lower = bytes_within(word, 'a', 'z'), upper = bytes_within(word, 'A', 'Z');
    uint64_t digit = bytes_within(word, '0', '9');
    uint64_t space = bytes_within(word, '\t', '\r') | bytes_within(word, 0x1C, ' ');
    uint64_t other = EACH_BYTE(0x80) & ~(lower | upper | digit | space);
    return !!(lower & mask) * LOWER | !!(upper & mask) * UPPER | !!(digit & mask) * DIGIT |
           !!(space & mask) * SPACE | !!(other & mask) * OTHER;
}

static int test_classes(KernelCall *call) {
    const Vector texts = *call->operands[0];
    ClassTest test = TESTS[call->variant];
    EACH_ROW(call) {
        Text text = text_at(&texts, row);
        if (UNLIKELY(!starts_ascii(&texts, text, text.size))) {
            PyObject *answer = call_python_method(call, text);
            if (!answer) return -1;
            call->result->bools[row] = answer == Py_True;
            Py_DECREF(answer);
            continue;
        }
        int seen = 0;
        for (Py_ssize_t at = 0; at < text.size && !(seen & ~test.allowed); at += 8) {
            seen |= classes_in(load_word(text.data + at), head_mask(Py_MIN(text.size - at, 8), 0));
        }
        call->result->bools[row] = ((seen & test.needed) != 0) & !(seen & ~test.allowed);
    }
    return 0;
}

REGISTER_KERNELS(
    {"str.lower", "s>s", change_case, NO_LETTER},
    {"str.casefold", "s>s", change_case, NO_LETTER},
    {"str.upper", "s>s", change_case, EVERY_LETTER},
    {"str.capitalize", "s>s", change_case, FIRST_LETTER},
    {"str.title", "s>s", change_case, INITIALS},
    {"str.isdigit", "s>b", test_classes, IS_DIGIT},
    {"str.isdecimal", "s>b", test_classes, IS_DIGIT},
    {"str.isnumeric", "s>b", test_classes, IS_DIGIT},
    {"str.isalpha", "s>b", test_classes, IS_ALPHA},
    {"str.isalnum", "s>b", test_classes, IS_ALNUM},
    {"str.isspace", "s>b", test_classes, IS_SPACE},
    {"str.islower", "s>b", test_classes, IS_LOWER},
    {"str.isupper", "s>b", test_classes, IS_UPPER}
)
