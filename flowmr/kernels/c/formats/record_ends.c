/* Where records end, so that a file can be cut without parsing it. Plain lines are the case of
 * CSV with no quote. */
#include "formats/csv_scan.h"

#define TAIL 4096

int syntax_from_tuple(PyObject *tuple, CsvSyntax *syntax) {
    const char *delimiter, *quote, *escape;
    if (!PyArg_Parse(tuple, "(yyyy#)", &delimiter, &quote, &escape, &syntax->comment,
                     &syntax->comment_size)) {
        return 0;
    }
    syntax->delimiter = delimiter[0];
    syntax->padded = delimiter[0] && delimiter[1] == ' ';
    syntax->quote = quote[0];
    syntax->escape = escape[0];
    return 1;
}

typedef struct {
    Py_ssize_t end; /* just past the last row end, or 0 */
    int state;
} ScanResult;

ALWAYS_INLINE ScanResult scan_stripes(bool simd, bool escapes, CsvSyntax syntax, char newline,
                                      Text text, ScanResult result) {
    Carry carry = carry_of(result.state);
    for (Py_ssize_t at = result.end; at < text.size; at += STRIPE) {
        CsvMasks found =
            scan_stripe(simd, escapes, &syntax, &carry, text.data + at, text.size - at);
        uint64_t ends = newline == '\n' ? found.line_feeds : found.returns;
        Py_ssize_t last = at + STRIPE - __builtin_clzll(ends | 1);
        result.end = ends ? last : result.end;
    }
    return (ScanResult){result.end, state_of(carry)};
}

ALWAYS_INLINE ScanResult scan(bool simd, CsvSyntax syntax, char newline, Text text,
                              ScanResult result) {
    return syntax.escape ? scan_stripes(simd, true, syntax, newline, text, result)
                         : scan_stripes(simd, false, syntax, newline, text, result);
}

COMPILE_TWICE(ScanResult, scan, (CsvSyntax syntax, char newline, Text text, ScanResult result),
              syntax, newline, text, result)

/* Whether the text has a newline at `at` that cannot be escaped, whatever came before the text. */
static inline bool is_bare_newline(CsvSyntax syntax, char newline, Text text, Py_ssize_t at) {
    return text.data[at] == newline &&
           (!syntax.escape || (at && text.data[at - 1] != syntax.escape));
}

/* Finds the last row end from the tail of the text alone, or gives an end of 0 if it is ambiguous.
 * After a bare newline a scan is either at a row's start or within quotes. If scans from both
 * reach the same row end, that is the true one. A quoted cell or two is usually enough. */
static ScanResult scan_tail(CsvSyntax syntax, char newline, Text text) {
    Py_ssize_t start = Py_MAX(text.size - TAIL, 0);
    do {
        const char *next = memchr(text.data + start, newline, text.size - start);
        if (!next) return (ScanResult){0};
        start = next + 1 - text.data;
    } while (!is_bare_newline(syntax, newline, text, start - 1));
    ScanResult outside = WITH_SIMD(scan)(syntax, newline, text, (ScanResult){start, ROW_START});
    if (!syntax.quote) return outside;
    ScanResult inside = WITH_SIMD(scan)(syntax, newline, text, (ScanResult){start, QUOTED});
    return outside.end == inside.end && inside.end > start ? outside : (ScanResult){0};
}

static ScanResult find_last_end(CsvSyntax syntax, char newline, Text text, int state) {
    ScanResult result = scan_tail(syntax, newline, text);
    if (result.end) return result;
    result.state = state;
    /* With no quote about, every bare newline ends a row, so the scan starts at the last one. */
    if (!carry_of(state).quoted && !(syntax.quote && memchr(text.data, syntax.quote, text.size))) {
        result.end = text.size;
        while (result.end && !is_bare_newline(syntax, newline, text, result.end - 1)) result.end--;
        if (result.end) result.state = ROW_START;
    }
    return WITH_SIMD(scan)(syntax, newline, text, result);
}

static PyObject *unambiguous_record_end(PyObject *module, PyObject *args) {
    Text text;
    CsvSyntax syntax;
    char newline;
    if (!PyArg_ParseTuple(args, "y#O&c", &text.data, &text.size, syntax_from_tuple, &syntax,
                          &newline)) {
        return NULL;
    }
    return PyLong_FromSsize_t(scan_tail(syntax, newline, text).end);
}

static PyObject *last_record_end(PyObject *module, PyObject *args) {
    Py_buffer chunk;
    CsvSyntax syntax;
    char newline;
    PyObject *earlier;
    if (!PyArg_ParseTuple(args, "y*O&cO", &chunk, syntax_from_tuple, &syntax, &newline, &earlier)) {
        return NULL;
    }
    long state = earlier == Py_None ? ROW_START : PyLong_AsLong(earlier);
    if (state < 0 || state >= ROW_START + Py_MAX(1, syntax.comment_size)) {
        PyBuffer_Release(&chunk);
        return PyErr_Format(PyExc_ValueError, "this is not the state of a scan");
    }
    ScanResult result;
    Py_BEGIN_ALLOW_THREADS
    result = find_last_end(syntax, newline, (Text){chunk.buf, chunk.len}, state);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&chunk);
    return Py_BuildValue("ni", result.end, result.state);
}

EXPORT_FUNCTIONS(
    {"last_record_end", last_record_end, METH_VARARGS},
    {"unambiguous_record_end", unambiguous_record_end, METH_VARARGS}
)
