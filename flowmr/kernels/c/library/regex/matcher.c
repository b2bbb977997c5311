/* Runs a program. Its choices go on an explicit stack, which the heap's limit bounds.
 *
 * A choice is made only if the next byte allows both ways, so most matches push nothing. Work is
 * paid for at each jump, failure and new start, since the program runs forwards between those.
 */
#include "library/regex/subject.h"

#define LOCAL_FRAMES 128
#define BYTES_PER_STEP 16

typedef struct {
    Frame *base, *top, *limit;
} Stack;

static void enlarge_frames(Heap *heap, Matcher *matcher, const Frame *frames, size_t count) {
    size_t size = count * sizeof(Frame);
    matcher->frames = heap_enlarge(heap, (void *)frames, size, size, 2 * size);
    matcher->frame_capacity = 2 * count;
}

ALWAYS_INLINE void push(Run *run, Matcher *matcher, Stack *stack, Frame frame) {
    if (UNLIKELY(stack->top == stack->limit)) {
        size_t count = stack->top - stack->base;
        enlarge_frames(&run->heap, matcher, stack->base, count);
        *stack = (Stack){matcher->frames, matcher->frames + count, matcher->frames + 2 * count};
    }
    *stack->top++ = frame;
}

/* Drops the choices from `kept` up, and keeps the frames that undo. Gives the new top. */
static Frame *drop_choices(Frame *kept, const Frame *top) {
    for (const Frame *frame = kept; frame < top; frame++) {
        if (frame->from->opcode >= OP_OPEN) *kept++ = *frame;
    }
    return kept;
}

static Py_UCS4 lower_case_at(Subject s, const char *at, bool unicode) {
    Py_UCS4 point = s.wide ? code_point_at(at) : (uint8_t)*at;
    return point < 0x80 ? (Py_UCS4)Py_TOLOWER(point) : unicode ? Py_UNICODE_TOLOWER(point) : point;
}

/* The end of a repetition of the group with these bounds, or NULL. */
static const char *skip_reference(Subject s, const Instruction *step, const uint32_t *bounds,
                                  const char *at) {
    if (bounds[1] == UNSET) return NULL;
    const char *group = s.start + bounds[0], *end = s.start + bounds[1];
    s.run->fuel -= end - group;
    if (step->opcode == OP_REFERENCE) {
        bool same = s.end - at >= end - group && !memcmp(at, group, end - group);
        return same ? at + (end - group) : NULL;
    }
    for (; group < end; group = after_character(s, group), at = after_character(s, at)) {
        if (at == s.end) return NULL;
        if (lower_case_at(s, at, step->flag) != lower_case_at(s, group, step->flag)) return NULL;
    }
    return at;
}

ALWAYS_INLINE bool may_follow(Subject s, const ByteSet *set, const char *at) {
    return at == s.end || has_byte(set, *at);
}

/* The first place from `at` where a lazy run may end, or NULL. */
ALWAYS_INLINE const char *extend_lazily(bool simd, Subject s, const Instruction *step,
                                        const char *at) {
    for (;; at = after_character(s, at)) {
        const char *from = at;
        at = find_member(simd, step->other, at, s.end);
        s.run->fuel -= 1 + (size_t)(at - from) / BYTES_PER_STEP;
        if (may_follow(s, step->following, at)) return at;
        if (!member_at(s, step->members, at)) return NULL;
    }
}

#define PUSH(first, second) push(s.run, matcher, &stack, (Frame){step, first, second})
#define REQUIRE(condition) \
    if (!(condition)) goto backtrack
#define OFFSET(at) ((uint32_t)((at) - s.start))

/* Tries for a match that starts at `start`. A failure leaves the optional groups unset. */
ALWAYS_INLINE Outcome match_at(bool simd, Subject s, Matcher *matcher, Frame *local_frames,
                               const char *start) {
    Frame *frames = matcher->frames ? matcher->frames : local_frames;
    Stack stack = {frames, frames,
                   frames + (matcher->frames ? matcher->frame_capacity : LOCAL_FRAMES)};
    uint32_t *const slots = matcher->slots;
    const Instruction *step = matcher->regex->program;
    const char *at = start, *shortest;
    matcher->last_group = 0;
    for (;;) {
        switch (step->opcode) {
        case OP_MATCH:
            REQUIRE(matcher->method != BY_FULLMATCH || at == s.end);
            REQUIRE(!matcher->after_empty || OFFSET(at) != matcher->at);
            slots[0] = OFFSET(start);
            slots[1] = matcher->at = OFFSET(at);
            matcher->after_empty = at == start;
            return DONE;
        case OP_FAIL: goto backtrack;
        case OP_JUMP: TRY(spend(s.run, 4)); goto jump;
        case OP_LITERAL:
            REQUIRE(s.end - at >= step->literal.size);
            REQUIRE(step->literal.size == 1
                        ? *at == *step->literal.data
                        : same_bytes(at, step->literal.data, step->literal.size));
            at += step->literal.size;
            break;
        case OP_CHARACTER:
            REQUIRE(member_at(s, step->members, at));
            at = after_character(s, at);
            break;
        case OP_START: REQUIRE(at == s.start); break;
        case OP_END: REQUIRE(at == s.end); break;
        case OP_LINE_START: REQUIRE(at == s.start || at[-1] == '\n'); break;
        case OP_LINE_END:
            REQUIRE(at == s.end || (*at == '\n' && (step->flag || at + 1 == s.end)));
            break;
        case OP_BOUNDARY:
            REQUIRE(member_before(s, step->members, at) != member_at(s, step->members, at));
            break;
        case OP_NOT_BOUNDARY:
            REQUIRE(step->flag || s.start < s.end);
            REQUIRE(member_before(s, step->members, at) == member_at(s, step->members, at));
            break;
        case OP_REFERENCE:
        case OP_FOLDED_REFERENCE:
            REQUIRE(at = skip_reference(s, step, &slots[step->slot], at));
            break;
        case OP_IF_GROUP:
            if (slots[step->slot + 1] == UNSET) goto jump;
            break;
        case OP_MARK:
            slots[step->slot] = stack.top - stack.base;
            slots[step->slot + 1] = OFFSET(at);
            break;
        case OP_CUT:
            stack.top = drop_choices(stack.base + slots[step->slot], stack.top);
            if (step->flag) at = s.start + slots[step->slot + 1];
            break;
        case OP_BACK:
            REQUIRE(OFFSET(at) >= step->minimum);
            s.run->fuel -= step->minimum;
            for (uint32_t i = 0; i < step->minimum; i++, at = before_character(s, at)) {
                REQUIRE(at > s.start);
            }
            break;
        case OP_SPLIT:
            if (!may_follow(s, step->following, at)) goto jump;
            if (may_follow(s, step->other, at)) PUSH(OFFSET(at), 0);
            break;
        case OP_COUNTED: {
            uint32_t count = 0;
            for (shortest = at; count < step->maximum && member_at(s, step->members, at);) {
                at = after_character(s, at);
                if (++count == step->minimum) shortest = at;
            }
            s.run->fuel -= count;
            REQUIRE(count >= step->minimum);
            if (step->flag) break;
            goto end_run;
        }
        case OP_RUN:
            shortest = at;
            at = skip_members(simd, s, step->members, at);
            if (UNLIKELY(at - shortest > HALF_STRIPE))
                s.run->fuel -= (at - shortest) / BYTES_PER_STEP;
            REQUIRE(at - shortest >= step->minimum);
            if (step->flag) break;
            /* If that is within a character, no run ends there: `following` lacks such bytes. */
            shortest += step->minimum;
        end_run:
            if (!may_follow(s, step->following, at)) {
            shorten_run:
                REQUIRE(at = rfind_member(simd, step->following, shortest, at));
            }
            if (at > shortest) PUSH(OFFSET(at), OFFSET(shortest));
            break;
        case OP_LAZY_RUN:
        extend_run:
            REQUIRE(at = extend_lazily(simd, s, step, at));
            if (member_at(s, step->members, at)) PUSH(OFFSET(after_character(s, at)), 0);
            break;
        case OP_OPEN:
            if (step->flag) PUSH(slots[step->slot], 0);
            slots[step->slot] = OFFSET(at);
            break;
        case OP_CLOSE:
            if (step->flag) PUSH(slots[step->slot], matcher->last_group);
            slots[step->slot] = OFFSET(at);
            matcher->last_group = step->slot / 2;
            break;
        case OP_RESET:
            PUSH(slots[step->slot], slots[step->slot + 1]);
            slots[step->slot] = 0;
            slots[step->slot + 1] = UNSET;
            break;
        case OP_REQUIRE:
            if (slots[step->slot] >= step->minimum) break;
            PUSH(slots[step->slot], slots[step->slot + 1]);
            slots[step->slot]++;
            goto jump;
        case OP_LIMIT:
            if (slots[step->slot] == step->maximum || slots[step->slot + 1] == OFFSET(at))
                goto jump;
            PUSH(slots[step->slot], slots[step->slot + 1]);
            slots[step->slot]++;
            slots[step->slot + 1] = OFFSET(at);
            break;
        default: __builtin_unreachable();
        }
        step++;
        continue;

    backtrack:
        TRY(spend(s.run, 4));
        for (;;) {
            if (stack.top == stack.base) return EXHAUSTED;
            Frame frame = *--stack.top;
            step = frame.from;
            if (step->opcode < OP_OPEN) {
                at = s.start + frame.first;
                shortest = s.start + frame.second;
                break;
            }
            slots[step->slot] = frame.first;
            if (step->opcode == OP_CLOSE) matcher->last_group = frame.second;
            if (step->opcode > OP_CLOSE) slots[step->slot + 1] = frame.second;
        }
        if (step->opcode == OP_LAZY_RUN) goto extend_run;
        if (step->opcode != OP_SPLIT) goto shorten_run;
    jump:
        step = step->target;
    }
}

/* The first place from `at` where a match may start, or NULL. */
ALWAYS_INLINE const char *find_start(bool simd, Subject s, const Regex *regex, const char *at) {
    const Instruction *opening = regex->opening;
    if (opening->opcode == OP_START) return at == s.start ? at : NULL;
    if (opening->opcode == OP_LITERAL) return find_text(text_between(at, s.end), opening->literal);
    return find_member(simd, regex->first, at, s.end);
}

ALWAYS_INLINE Outcome search(bool simd, Run *run, Matcher *matcher) {
    const Regex *regex = matcher->regex;
    const Subject s = subject_of(run, matcher);
    const bool anchored = matcher->method < BY_SEARCH;
    Frame local_frames[LOCAL_FRAMES];
    memset(matcher->slots, 0xFF, 2 * (regex->groups + 1) * sizeof *matcher->slots); /* UNSET */
    for (const char *at = s.start + matcher->at;;) {
        if (!anchored && !(at = find_start(simd, s, regex, at))) return EXHAUSTED;
        Outcome outcome = match_at(simd, s, matcher, local_frames, at);
        if (outcome != EXHAUSTED || anchored || at == s.end) return outcome;
        const char *past =
            regex->skips_run ? skip_members(simd, s, regex->opening->members, at) : at;
        at = past > at ? past : after_character(s, at);
    }
}

COMPILE_TWICE(Outcome, search, (Run *run, Matcher *matcher), run, matcher)

Outcome execute(Run *run, Matcher *matcher) { return WITH_SIMD(search)(run, matcher); }
