/* Steps through the characters of a subject, which is UTF-8 or bytes. */
#ifndef FLOWMR_SUBJECT_H
#define FLOWMR_SUBJECT_H

#include "library/regex/regex.h"

typedef struct {
    Run *run;
    const char *start, *end;
    bool wide; /* a character may take several bytes */
} Subject;

static inline bool may_be_wide(Value text) {
    return text.type == TYPE_STR && !(text.flags & ASCII);
}

static inline Subject subject_of(Run *run, const Matcher *matcher) {
    const char *start = matcher->subject.data;
    return (Subject){run, start, start + matcher->end, may_be_wide(matcher->subject)};
}

ALWAYS_INLINE const char *after_character(Subject s, const char *at) {
    return LIKELY((uint8_t)*at < 0x80) || !s.wide ? at + 1 : at + code_point_size(*at);
}

ALWAYS_INLINE const char *before_character(Subject s, const char *at) {
    return s.wide ? code_point_before(at) : at - 1;
}

ALWAYS_INLINE bool member_at(Subject s, CharClass *members, const char *at) {
    return at < s.end && is_member(&s.run->heap, members, at);
}

ALWAYS_INLINE bool member_before(Subject s, CharClass *members, const char *at) {
    return at > s.start && is_member(&s.run->heap, members, before_character(s, at));
}

/* The end of the run of members that starts at `at`. */
ALWAYS_INLINE const char *skip_members(bool simd, Subject s, CharClass *members, const char *at) {
    for (;;) {
        at = find_member(simd, &members->stops, at, s.end);
        const char *stop = at;
        while (UNLIKELY((uint8_t)*at >= 0x80) && member_at(s, members, at)) {
            at = after_character(s, at);
        }
        if (LIKELY(at == stop)) return at;
    }
}

#endif
