/* `csv.reader`. A field is a view of its line, unless it has escapes or runs into the next line. */
#include "library/csv/reader.h"
#include "library/iterators/iterators.h"
#include "text/byte_masks.h"

/* Stands for a quote or an escape that the dialect lacks. UTF-8 never has this byte. */
#define NO_CHARACTER ((char)0xFF)

enum { QUOTE_MINIMAL, QUOTE_ALL, QUOTE_NONNUMERIC, QUOTE_NONE };

/* A place in a line. A mark is a delimiter, a quote, an escape or a line end. */
typedef struct {
    Value text;
    const char *at, *end;
    const char *stripe;
    uint64_t marks; /* those of the stripe that have not been passed */
} Line;

ALWAYS_INLINE uint64_t find_marks(bool simd, const CsvReader *reader, const char *at) {
    return match_byte(simd, at, reader->delimiter) | match_byte(simd, at, reader->quote) |
           match_byte(simd, at, reader->escape) | match_byte(simd, at, '\n') |
           match_byte(simd, at, '\r');
}

COMPILE_TWICE(uint64_t, find_marks, (const CsvReader *reader, const char *at), reader, at)

/* Goes on from `at`, which is not beyond the end. */
ALWAYS_INLINE void scan_from(const CsvReader *reader, Line *line, const char *at) {
    line->stripe = at;
    line->marks = WITH_SIMD(find_marks)(reader, at) & first_bits(line->end - at);
}

/* Passes the next mark from `line->at` on, and gives its address, or else the end. */
ALWAYS_INLINE const char *next_mark(const CsvReader *reader, Line *line) {
    for (;;) {
        while (UNLIKELY(!line->marks)) {
            if (line->end - line->stripe <= STRIPE) return line->end;
            scan_from(reader, line, line->stripe + STRIPE);
        }
        const char *mark = line->stripe + __builtin_ctzll(line->marks);
        line->marks &= line->marks - 1;
        if (LIKELY(mark >= line->at)) return mark;
    }
}

ALWAYS_INLINE Outcome read_line(Run *run, const CsvReader *reader, Line *line) {
    Value text;
    TRY(pull(run, reader->lines, &text));
    if (text.type != TYPE_STR) return ABANDONED;
    spend_on_scan(run, text);
    *line = (Line){with_ascii_flag(text), text.data, text.data + text.size};
    scan_from(reader, line, text.data);
    return DONE;
}

static inline bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }

/* Whether a field that has no open quote ends at `at`. */
static inline bool ends_field(const CsvReader *reader, const char *at, const char *end) {
    return at == end || *at == reader->delimiter || is_line_end(*at);
}

/* Reads any field, and stops at what ends it. */
static Outcome copy_field(Run *run, const CsvReader *reader, Line *line, Value *field) {
    TextWriter out = {&run->heap};
    bool quoted = *line->at == reader->quote;
    scan_from(reader, line, line->at += quoted);
    for (;;) {
        const char *mark = next_mark(reader, line), *after = mark + 1;
        write_bytes(&out, line->at, mark - line->at);
        line->at = mark;
        if (!quoted && ends_field(reader, mark, line->end)) break;
        if (mark == line->end) {
            TRY(spend(run, 1));
            Outcome outcome = read_line(run, reader, line);
            if (outcome == EXHAUSTED && !reader->is_strict) break;
            if (outcome != DONE) return outcome == EXHAUSTED ? ABANDONED : outcome;
            continue;
        }
        if (*mark == reader->escape) {
            if (after == line->end || is_line_end(*after)) return ABANDONED;
            write_byte(&out, *after++);
        } else if (!quoted || *mark != reader->quote) {
            write_byte(&out, *mark);
        } else if (!reader->doubles_quotes || ends_field(reader, after, line->end)) {
            quoted = false;
        } else {
            /* Whatever follows a closing quote is taken as it is, even an escape. */
            quoted = *after == reader->quote;
            if (!quoted && reader->is_strict) return ABANDONED;
            write_byte(&out, *after++);
        }
        line->at = after;
    }
    return give(field, with_ascii_flag(make_str(written_text(&out), false)));
}

/* Reads a field that is a run of its line's text, in quotes or not. False for any other. */
ALWAYS_INLINE bool view_field(const CsvReader *reader, Line *line, bool quoted, Value *field) {
    const char *start = line->at, *mark = next_mark(reader, line), *after = mark;
    if (quoted) {
        do {
            mark = next_mark(reader, line);
        } while (mark < line->end && *mark != reader->quote && *mark != reader->escape);
        if (mark == line->end || *mark != reader->quote) return false;
        start++, after = mark + 1;
        next_mark(reader, line);
    }
    if (!ends_field(reader, after, line->end)) return false;
    *field = part_of(line->text, text_between(start, mark));
    line->at = after;
    return true;
}

static Outcome read_number(Value *field) {
    double number;
    return parse_float(field->data, field->size, &number) ? give(field, make_float(number))
                                                          : ABANDONED;
}

Outcome read_row(Run *run, Iterator *self, Value *row) {
    const CsvReader *reader = (CsvReader *)self;
    Line line;
    TRY(read_line(run, reader, &line));
    *row = new_list(&run->heap, TYPE_LIST, 24);
    for (bool more = line.at < line.end && !is_line_end(*line.at); more; line.at += more) {
        while (UNLIKELY(reader->skips_spaces) && line.at < line.end && *line.at == ' ') line.at++;
        bool quoted = line.at < line.end && *line.at == reader->quote;
        Value field;
        if (UNLIKELY(!view_field(reader, &line, quoted, &field))) {
            /* Only copies have their address taken, so that the originals stay in registers. */
            Line place = line;
            Value copy;
            TRY(copy_field(run, reader, &place, &copy));
            line = place, field = copy;
        }
        if (UNLIKELY(field.size > reader->field_limit)) return ABANDONED;
        list_append(&run->heap, row->list, field);
        if (UNLIKELY(reader->reads_numbers) && !quoted && field.size) {
            TRY(read_number(&row->list->items[row->list->size - 1]));
        }
        more = line.at < line.end && *line.at == reader->delimiter;
    }
    while (line.at < line.end && is_line_end(*line.at)) line.at++;
    return line.at == line.end ? DONE : ABANDONED;
}

/* `csv.field_size_limit()`, which is asked once for each place in a program. -1 if that fails. */
static Py_ssize_t field_limit(PyObject **state) {
    if (UNLIKELY(!*state || !PyLong_CheckExact(*state))) {
        PyObject *module = PyImport_ImportModule("csv");
        Py_XSETREF(*state, module ? PyObject_CallMethod(module, "field_size_limit", NULL) : NULL);
        Py_XDECREF(module);
    }
    return *state ? PyLong_AsSsize_t(*state) : -1;
}

static inline bool choose_character(Value given, char usual, char *chosen) {
    *chosen = given.type == TYPE_MISSING ? usual : NO_CHARACTER;
    if (is_absent(given)) return true;
    if (given.size != 1) return false;
    *chosen = *given.data;
    return *chosen && !is_line_end(*chosen);
}

static inline bool choose_flag(Value given, bool usual) {
    return is_absent(given) ? usual : given.integer != 0;
}

/* Versions of Python differ on which dialects they refuse, so each doubtful one is left to it. */
static bool choose_dialect(CsvReader *reader, const Value *dialect) {
    Value quoting = dialect[6], terminator = dialect[7];
    int64_t style = is_absent(quoting) ? QUOTE_MINIMAL : quoting.integer;
    if (!choose_character(dialect[0], ',', &reader->delimiter) ||
        !choose_character(dialect[1], '"', &reader->quote) ||
        !choose_character(dialect[2], NO_CHARACTER, &reader->escape)) {
        return false;
    }
    char quote = reader->quote, escape = reader->escape;
    if (quote == reader->delimiter || escape == reader->delimiter) return false;
    if (quote == ' ' || escape == ' ' || (quote == escape && quote != NO_CHARACTER)) return false;
    if (quoting.type == TYPE_BOOL || style < QUOTE_MINIMAL || style > QUOTE_NONE) return false;
    if (quote == NO_CHARACTER && style != QUOTE_NONE) return false;
    for (uint32_t i = 0; !is_absent(terminator) && i < terminator.size; i++) {
        if (!is_line_end(terminator.data[i])) return false;
    }
    if (style == QUOTE_NONE) reader->quote = NO_CHARACTER;
    reader->doubles_quotes = choose_flag(dialect[3], true);
    reader->skips_spaces = choose_flag(dialect[4], false);
    reader->is_strict = choose_flag(dialect[5], false);
    reader->reads_numbers = style == QUOTE_NONNUMERIC;
    return !reader->reads_numbers || escape == NO_CHARACTER;
}

Outcome start_reader(Run *run, const Call *call, const Value *dialect, CsvReader *reader) {
    if (!choose_dialect(reader, dialect)) return UNHANDLED;
    if ((reader->field_limit = field_limit(call->state)) < 0) return ABANDONED;
    reader->base = (Iterator){read_row};
    return iterate(run, call->args[0], &reader->lines);
}

static Outcome new_reader(Run *run, const Call *call, Value *result) {
    CsvReader *reader = heap_alloc(&run->heap, sizeof *reader);
    TRY(start_reader(run, call, call->args + 1, reader));
    return give(result, make_iterator(&reader->base));
}

REGISTER_OPERATIONS({"csv.reader", "iterable, " DIALECT, new_reader})
