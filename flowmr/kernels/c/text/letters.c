/* Case, and classes of characters. Beyond ASCII, both come from CPython's own Unicode tables. */
#include "text/letters.h"
#include "scalar/kernel.h"

#define CAPITAL_DOTTED_I 0x130
#define CAPITAL_SIGMA 0x3A3

/* These cover each letter whose capital is several letters or differs from its title case, or that
 * folds to something other than its small letter. */
static const Py_UCS4 SPECIAL_CASING[][2] = {
    {0xB5, 0xB5},     {0xDF, 0xDF},     {0x130, 0x130},   {0x149, 0x149},   {0x17F, 0x17F},
    {0x1C4, 0x1CC},   {0x1F0, 0x1F3},   {0x345, 0x345},   {0x390, 0x390},   {0x3B0, 0x3B0},
    {0x3C2, 0x3C2},   {0x3D0, 0x3F5},   {0x587, 0x587},   {0x10D0, 0x10FF}, {0x13A0, 0x13FD},
    {0x1C80, 0x1C88}, {0x1E96, 0x1E9E}, {0x1F50, 0x1FFC}, {0xAB70, 0xABBF}, {0xFB00, 0xFB17},
};

static bool has_special_casing(Py_UCS4 point) {
    for (size_t i = 0; i < Py_ARRAY_LENGTH(SPECIAL_CASING) && point >= SPECIAL_CASING[i][0]; i++) {
        if (point <= SPECIAL_CASING[i][1]) return true;
    }
    return false;
}

/* Gives -1 to leave the letter to Python. */
static inline int32_t change_letter(Py_UCS4 point, CaseChange change, bool is_initial) {
    if (change == TO_SWAPPED) {
        if (!Py_UNICODE_ISLOWER(point) && !Py_UNICODE_ISUPPER(point)) return point;
        change = Py_UNICODE_ISUPPER(point) ? TO_LOWER : TO_UPPER;
    }
    if (change == TO_LOWER || (change >= TO_CAPITALIZED && !is_initial)) {
        if (point == CAPITAL_DOTTED_I || point == CAPITAL_SIGMA) return -1;
        return Py_UNICODE_TOLOWER(point);
    }
    if (has_special_casing(point)) return -1;
    return change == TO_FOLDED ? Py_UNICODE_TOLOWER(point) : Py_UNICODE_TOUPPER(point);
}

Py_ssize_t change_unicode_case(char *room, Text text, CaseChange change) {
    char *next = room;
    bool is_initial = true;
    for (const char *at = text.data, *end = end_of(text); at < end;) {
        if (change <= TO_UPPER && (uint8_t)*at < 0x80) {
            uint64_t word = load_word(at), wide = word & EACH_BYTE(0x80);
            Py_ssize_t size = Py_MIN(wide ? __builtin_ctzll(wide) / 8 : 8, end - at);
            word = flip_letters(word, change == TO_UPPER ? 'a' : 'A');
            memcpy(next, &word, 8);
            at += size, next += size;
            continue;
        }
        Py_UCS4 point = code_point_at(at);
        int32_t changed = change_letter(point, change, is_initial);
        if (changed < 0) return -1;
        next = put_code_point(next, changed);
        at += code_point_size(*at);
        is_initial = change == TO_TITLE && !is_cased(point);
    }
    return next - room;
}

/* The class of a character, as far as this test needs to know it. */
static inline int class_of(Py_UCS4 point, ClassTest test) {
    switch (test) {
    case IS_DIGIT: return Py_UNICODE_ISDIGIT(point) ? DIGITS : OTHERS;
    case IS_DECIMAL: return Py_UNICODE_ISDECIMAL(point) ? DIGITS : OTHERS;
    case IS_NUMERIC: return Py_UNICODE_ISNUMERIC(point) ? DIGITS : OTHERS;
    case IS_ALPHA: return Py_UNICODE_ISALPHA(point) ? LOWERS : OTHERS;
    case IS_ALNUM: return Py_UNICODE_ISALNUM(point) ? LOWERS : OTHERS;
    case IS_SPACE: return Py_UNICODE_ISSPACE(point) ? SPACES : OTHERS;
    default:
        if (Py_UNICODE_ISTITLE(point)) return LOWERS | UPPERS;
        return (Py_UNICODE_ISLOWER(point) ? LOWERS : 0) | (Py_UNICODE_ISUPPER(point) ? UPPERS : 0);
    }
}

bool test_unicode_classes(Text text, ClassTest test) {
    ClassRule rule = rule_of(test);
    int seen = 0;
    for (const char *at = text.data; at < end_of(text); at += code_point_size(*at)) {
        seen |= class_of(code_point_at(at), test);
        if (seen & ~rule.allowed) return false;
    }
    return seen & rule.needed;
}

static PyObject *call_python_method(const KernelCall *call, Text text) {
    const char *method = call->operation + strlen("str.");
    PyObject *object = text_to_object(text);
    PyObject *answer = object ? PyObject_CallMethod(object, method, NULL) : NULL;
    Py_XDECREF(object);
    return answer;
}

/* Changes the case of the 26 letters from `first` on, into padded room. Gives whether the text is
 * all ASCII, and so whether that is the whole change. */
ALWAYS_INLINE bool flip_if_ascii(char *room, Text text, uint8_t first) {
    for (;; room += sizeof(Lanes), text.data += sizeof(Lanes), text.size -= sizeof(Lanes)) {
        Lanes bytes = load_lanes(text.data);
        Lanes flipped = bytes ^ ((Lanes)(bytes - first < 26) & 0x20);
        memcpy(room, &flipped, sizeof flipped);
        uint32_t wide = mask_lanes((Lanes)(bytes >= 0x80), (Lanes){0});
        if (text.size <= (Py_ssize_t)sizeof(Lanes)) return !(wide & ((1u << text.size) - 1));
        if (wide) return false;
    }
}

/* Gives false, having perhaps written to `room`, unless the text is ASCII. */
ALWAYS_INLINE bool change_case_if_ascii(char *room, Text text, CaseChange change) {
    if (LIKELY(change <= TO_UPPER))
        return flip_if_ascii(room, text, change == TO_UPPER ? 'a' : 'A');
    if (!text_is_ascii(text)) return false;
    change_ascii_case(room, text, change);
    return true;
}

/* A line feed follows each result, so that a split can take them in blocks (split_block.c). */
static int change_case(KernelCall *call) {
    const Vector texts = *call->operands[0];
    CaseChange change = call->variant;
    Arena arena = {call->result};
    Text *results = call->result->texts;
    call->result->ascii = true;
    EACH_ROW(call) {
        Text text = text_at(&texts, row);
        char *room = arena_reserve(&arena, room_for_case_change(text) + 1);
        if (!room) return -1;
        Py_ssize_t size = text.size;
        if (UNLIKELY(!change_case_if_ascii(room, text, change))) {
            if ((size = change_unicode_case(room, text, change)) < 0) {
                if (store_str(call, &arena, row, call_python_method(call, text)) < 0) return -1;
                continue;
            }
            call->result->ascii = false;
        }
        arena_commit(&arena, size + 1);
        room[size] = '\n';
        results[row] = (Text){room, size};
    }
    return 0;
}

static int test_classes(KernelCall *call) {
    const Vector texts = *call->operands[0];
    ClassRule rule = rule_of(call->variant);
    EACH_ROW(call) {
        Text text = text_at(&texts, row);
        call->result->bools[row] = LIKELY(texts.ascii || text_is_ascii(text))
                                       ? test_ascii_classes(text, rule)
                                       : test_unicode_classes(text, call->variant);
    }
    return 0;
}

REGISTER_KERNELS(
    {"str.lower", "s>s", change_case, TO_LOWER},
    {"str.casefold", "s>s", change_case, TO_FOLDED},
    {"str.upper", "s>s", change_case, TO_UPPER},
    {"str.capitalize", "s>s", change_case, TO_CAPITALIZED},
    {"str.title", "s>s", change_case, TO_TITLE},
    {"str.isdigit", "s>b", test_classes, IS_DIGIT},
    {"str.isdecimal", "s>b", test_classes, IS_DECIMAL},
    {"str.isnumeric", "s>b", test_classes, IS_NUMERIC},
    {"str.isalpha", "s>b", test_classes, IS_ALPHA},
    {"str.isalnum", "s>b", test_classes, IS_ALNUM},
    {"str.isspace", "s>b", test_classes, IS_SPACE},
    {"str.islower", "s>b", test_classes, IS_LOWER},
    {"str.isupper", "s>b", test_classes, IS_UPPER}
)
