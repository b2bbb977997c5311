/* Making new strings from the pieces of others. Each row is measured, and then written. */
#include "scalar/kernel.h"
#include "text/text.h"

static bool all_ascii(const KernelCall *call) {
    bool ascii = true;
    for (Py_ssize_t i = 0; i < call->count; i++) {
        const Vector *v = call->operands[i];
        ascii &= v->kind == KIND_LIST ? child_at(v, 0)->ascii : v->ascii;
    }
    return ascii;
}

static int concatenate(KernelCall *call) {
    Arena arena = {call->result};
    call->result->ascii = all_ascii(call);
    EACH_ROW(call) {
        Py_ssize_t size = 0;
        for (Py_ssize_t i = 0; i < call->count; i++) size += text_at(call->operands[i], row).size;
        char *next = arena_reserve(&arena, size);
        if (!next) return -1;
        for (Py_ssize_t i = 0; i < call->count; i++) {
            next = copy_text(next, text_at(call->operands[i], row));
        }
        call->result->texts[row] = arena_commit(&arena, size);
    }
    return 0;
}

static int join(KernelCall *call) {
    const Vector *lists = call->operands[1], *items = child_at(lists, 0);
    if (items->kind != KIND_STR && items->length > 0) return fall_back_all(call);
    Arena arena = {call->result};
    call->result->ascii = all_ascii(call);
    EACH_ROW(call) {
        Text separator = text_at(call->operands[0], row);
        Span span = span_at(lists, row);
        Py_ssize_t size = separator.size * Py_MAX(span.size - 1, 0);
        for (Py_ssize_t item = span.start; item < span.start + span.size; item++) {
            size += text_at(items, item).size;
            if (null_at(items, item)) fall_back(call, row);
        }
        char *next = arena_reserve(&arena, size);
        if (!next) return -1;
        for (Py_ssize_t item = span.start; item < span.start + span.size; item++) {
            if (item > span.start) next = copy_text(next, separator);
            next = copy_text(next, text_at(items, item));
        }
        call->result->texts[row] = arena_commit(&arena, size);
    }
    return 0;
}

static Py_ssize_t room_for_replacing(Text text, Text old, Text new) {
    Py_ssize_t size = text.size;
    for (const char *at; new.size > old.size && (at = find_text(text, old));) {
        size += new.size - old.size;
        text = text_between(at + old.size, end_of(text));
    }
    return size;
}

/* A string in which nothing is replaced stays a view. */
static int replace(KernelCall *call) {
    Arena arena = {call->result};
    call->result->ascii = all_ascii(call);
    EACH_ROW(call) {
        Text text = call->result->texts[row] = text_at(call->operands[0], row);
        Text old = text_at(call->operands[1], row), new = text_at(call->operands[2], row);
        if (old.size == 0) fall_back(call, row);
        const char *at = old.size ? find_text(text, old) : NULL;
        if (!at) continue;
        char *start = arena_reserve(&arena, room_for_replacing(text, old, new)), *next = start;
        if (!start) return -1;
        for (; at; at = find_text(text, old)) {
            next = copy_text(copy_text(next, text_between(text.data, at)), new);
            text = text_between(at + old.size, end_of(text));
        }
        call->result->texts[row] = arena_commit(&arena, copy_text(next, text) - start);
    }
    return 0;
}

REGISTER_KERNELS(
    {"add", "ss>s", concatenate},
    {"concat", "s*>s", concatenate},
    {"str.join", "sl>s", join},
    {"str.replace", "sss>v", replace}
)
