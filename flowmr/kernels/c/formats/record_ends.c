/* Where records end, so that a file can be cut without parsing it. Plain lines are the case of
 * CSV with no quote. */
#include "formats/csv_scan.h"

#define TAIL 4096

int syntax_from_tuple(PyObject *tuple, Syntax *syntax) {
    const char *delimiter, *quote;
    if (!PyArg_Parse(tuple, "(yyy#)", &delimiter, &quote, &syntax->comment,
                     &syntax->comment_size)) {
        return 0;
    }
    syntax->delimiter = delimiter[0];
    syntax->padded = delimiter[0] && delimiter[1] == ' ';
    syntax->quote = quote[0];
    return 1;
}

typedef struct {
    Py_ssize_t end; /* just past the last row end, or 0 */
    int state;
} Edge;

ALWAYS_INLINE Edge scan(Syntax syntax, char newline, Text text, Edge edge, Match match) {
    Carry carry = carry_of(edge.state);
    for (Py_ssize_t at = edge.end; at < text.size; at += WINDOW) {
        Structure found = scan_window(&syntax, &carry, text.data + at, text.size - at, match);
        uint64_t ends = newline == '\n' ? found.line_feeds : found.returns;
        Py_ssize_t last = at + WINDOW - __builtin_clzll(ends | 1);
        edge.end = ends ? last : edge.end;
    }
    return (Edge){edge.end, state_of(carry)};
}

static Edge scan_portable(Syntax syntax, char newline, Text text, Edge edge) {
    return scan(syntax, newline, text, edge, match_portable);
}

#if HAVE_AVX2
AVX2 static Edge scan_avx2(Syntax syntax, char newline, Text text, Edge edge) {
    return scan(syntax, newline, text, edge, match_avx2);
}
#endif

static Edge scan_from(Syntax syntax, char newline, Text text, Edge edge) {
    return WITH_SIMD(scan_avx2, scan_portable)(syntax, newline, text, edge);
}

/* The last edge, if the tail of the text settles it whatever came before; else its end is 0.
 * After a newline a scan is either at a row's start or within quotes. Where the scans from both
 * come to the same row end, so does the true one. A quoted cell or two is usually enough. */
static Edge settled_edge(Syntax syntax, char newline, Text text) {
    Py_ssize_t tail = Py_MIN(text.size, TAIL);
    const char *first = memchr(text.data + text.size - tail, newline, tail);
    if (!first) return (Edge){0};
    Py_ssize_t start = first + 1 - text.data;
    Edge outside = scan_from(syntax, newline, text, (Edge){start, ROW_START});
    if (!syntax.quote) return outside;
    Edge inside = scan_from(syntax, newline, text, (Edge){start, QUOTED});
    return outside.end == inside.end && inside.end > start ? outside : (Edge){0};
}

static Edge last_edge(Syntax syntax, char newline, Text text, int state) {
    Edge edge = settled_edge(syntax, newline, text);
    if (edge.end) return edge;
    edge.state = state;
    /* With no quote about, every newline ends a row, and only what follows the last one matters. */
    if (state != QUOTED && !(syntax.quote && memchr(text.data, syntax.quote, text.size))) {
        edge.end = text.size;
        while (edge.end && text.data[edge.end - 1] != newline) edge.end--;
        if (edge.end) edge.state = ROW_START;
    }
    return scan_from(syntax, newline, text, edge);
}

static PyObject *unambiguous_record_end(PyObject *module, PyObject *args) {
    Text text;
    Syntax syntax;
    char newline;
    if (!PyArg_ParseTuple(args, "y#O&c", &text.data, &text.size, syntax_from_tuple, &syntax,
                          &newline)) {
        return NULL;
    }
    return PyLong_FromSsize_t(settled_edge(syntax, newline, text).end);
}

static PyObject *last_record_end(PyObject *module, PyObject *args) {
    Py_buffer chunk;
    Syntax syntax;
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
    Edge edge;
    Py_BEGIN_ALLOW_THREADS
    edge = last_edge(syntax, newline, (Text){chunk.buf, chunk.len}, state);
    Py_END_ALLOW_THREADS
    PyBuffer_Release(&chunk);
    return Py_BuildValue("ni", edge.end, edge.state);
}

static PyMethodDef functions[] = {
    {"last_record_end", last_record_end, METH_VARARGS},
    {"unambiguous_record_end", unambiguous_record_end, METH_VARARGS},
    {0},
};

int add_record_ends(PyObject *module) { return PyModule_AddFunctions(module, functions); }
