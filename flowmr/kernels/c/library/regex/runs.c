/* Finds the matches of a pattern such as `\w+` many at a time, as the edges in a mask of members.
 */
#include "library/regex/subject.h"
#include "text/byte_masks.h"

/* Which of the `size` bytes at `at` are part of a member. `at` may be within a character. */
ALWAYS_INLINE uint64_t mask_members(bool simd, Subject s, CharClass *members, const char *at,
                                    Py_ssize_t size) {
    uint64_t stops = match_set(simd, at, &members->stops);
    if (size > HALF_STRIPE)
        stops |= (uint64_t)match_set(simd, at + HALF_STRIPE, &members->stops) << HALF_STRIPE;
    uint64_t mask = ~stops & first_bits(size);
    if (!s.wide || !members->test || text_is_ascii((Text){at, size})) return mask;
    for (Py_ssize_t i = 0; i < size;) {
        uint64_t high_bits = load_word(at + i) & EACH_BYTE(0x80);
        i += high_bits ? __builtin_ctzll(high_bits) / 8 : 8;
        if (!high_bits || i >= size) continue;
        const char *character = code_point_before(at + i + 1);
        Py_ssize_t end = Py_MIN(after_character(s, character) - at, size);
        if (member_at(s, members, character)) mask |= first_bits(end) & ~first_bits(i);
        i = end;
    }
    return mask;
}

/* Gives how many edges it found. They come in pairs, and `matcher->at` moves past the last. */
ALWAYS_INLINE uint32_t find_edges(bool simd, Subject s, Matcher *matcher) {
    uint32_t *out = matcher->edges;
    size_t base = matcher->at;
    uint64_t inside = 0;
    for (; base <= matcher->end && out < matcher->edges + MAX_EDGES; base += STRIPE) {
        Py_ssize_t size = Py_MIN(matcher->end - base, STRIPE);
        uint64_t mask = mask_members(simd, s, matcher->regex->runs.members, s.start + base, size);
        out = append_offsets(out, base, mask ^ (mask << 1 | inside), 8);
        inside = mask >> 63;
    }
    /* A run that is not finished is found again by the next call. */
    matcher->at = inside ? *--out : Py_MIN(base, matcher->end);
    return out - matcher->edges;
}

/* Keeps the runs that are long enough and have the boundaries wanted. Gives their edges' count. */
ALWAYS_INLINE uint32_t filter_runs(Subject s, const Runs *runs, uint32_t *edges, uint32_t count) {
    uint32_t kept = 0;
    for (uint32_t i = 0; i < count; i += 2) {
        uint32_t start = edges[kept] = edges[i], end = edges[kept + 1] = edges[i + 1];
        Text text = {s.start + start, end - start};
        bool counts_characters = s.wide && runs->minimum > 1;
        bool keep = (counts_characters ? count_code_points(text) : text.size) >= runs->minimum;
        if (runs->not_before) keep &= !member_before(s, runs->not_before, text.data);
        if (runs->not_after) keep &= !member_at(s, runs->not_after, end_of(text));
        kept += 2 * keep;
    }
    return kept;
}

ALWAYS_INLINE Outcome fill_edges(bool simd, Run *run, Matcher *matcher) {
    const Subject s = subject_of(run, matcher);
    const Runs *runs = &matcher->regex->runs;
    matcher->last_group = matcher->regex->groups;
    while (matcher->at < matcher->end) {
        uint32_t count = find_edges(simd, s, matcher);
        TRY(spend(run, count));
        if (runs->minimum > 1 || runs->not_before || runs->not_after) {
            count = filter_runs(s, runs, matcher->edges, count);
        }
        matcher->next_edge = 0;
        if ((matcher->edge_count = count)) return DONE;
    }
    return EXHAUSTED;
}

COMPILE_TWICE(Outcome, fill_edges, (Run *run, Matcher *matcher), run, matcher)

Outcome find_runs(Run *run, Matcher *matcher) { return WITH_SIMD(fill_edges)(run, matcher); }
