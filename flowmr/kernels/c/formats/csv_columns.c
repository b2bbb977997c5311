/* A chunk of CSV rows as column vectors.
 *
 * One pass lists where every cell ends, a second checks that the cells make whole rows, and then
 * only the columns asked for are built. Anything unusual (a comment, a row of another width, a
 * lone carriage return, bad UTF-8) gives None, and Python reads the chunk and names the fault.
 */
#include "formats/csv_scan.h"
#include "library/calendar/text.h"
#include "scalar/short_decimal.h"
#include "value/decimal.h"

/* Cells seldom end more often than this in one stripe. */
#define UNROLL 8

typedef struct {
    CsvSyntax syntax;
    Buffer *text;
    Py_ssize_t size;
    bool ascii, escapes;
    /* bounds[0] is -1, and the rest are the offsets of the delimiters and line feeds. */
    int32_t *bounds;
    Py_ssize_t cells, lines;
    /* For each row, the index of the bound before its first cell. */
    uint32_t *firsts;
    Py_ssize_t rows, width;
} CsvCells;

ALWAYS_INLINE bool find_cells(bool simd, CsvCells *csv) {
    const CsvSyntax syntax = csv->syntax;
    const char *data = csv->text->data;
    Py_ssize_t size = csv->size, lines = 0;
    uint32_t *start = (uint32_t *)csv->bounds + 1, *next = start;
    uint64_t unusual = 0, escapes = 0, after_return = 0;
    Carry carry = carry_of(ROW_START);
    for (Py_ssize_t at = 0; at < size; at += STRIPE) {
        CsvMasks found = scan_stripe(simd, &syntax, &carry, data + at, size - at);
        next = append_offsets(next, at, found.delimiters | found.line_feeds, UNROLL);
        lines += __builtin_popcountll(found.line_feeds);
        unusual |= found.ignored | ((found.returns << 1 | after_return) & ~found.line_feeds);
        after_return = found.returns >> 63;
        escapes |= found.escapes;
    }
    if (data[size - 1] != '\n') {
        *next++ = size;
        lines++;
    }
    csv->bounds[0] = -1;
    csv->cells = next - start;
    csv->lines = lines;
    csv->escapes = escapes;
    return !unusual && !after_return && !carry.quoted;
}

COMPILE_TWICE(bool, find_cells, (CsvCells *csv), csv)

/* The bytes between two bounds, without the return of a CRLF. */
static inline Text between(const CsvCells *csv, Py_ssize_t first, Py_ssize_t last, bool line_end) {
    const char *start = csv->text->data + (csv->bounds[first] + 1);
    Py_ssize_t size = csv->bounds[last] - csv->bounds[first] - 1;
    return (Text){start, size - (line_end && size && start[size - 1] == '\r')};
}

static inline bool ends_line(const CsvCells *csv, Py_ssize_t bound) {
    int32_t offset = csv->bounds[bound];
    return offset == csv->size || csv->text->data[offset] == '\n';
}

/* Checks that each row's last cell ends a line. If that accounts for all the line ends, no row
 * has one in its middle. */
static bool find_rows(CsvCells *csv) {
    Py_ssize_t width = csv->width, lines = 0, rows = 0;
    for (Py_ssize_t first = 0; first < csv->cells; lines++) {
        if (UNLIKELY(csv->bounds[first + 1] - csv->bounds[first] <= 2) &&
            ends_line(csv, first + 1) && between(csv, first, first + 1, true).size == 0) {
            first++;
            continue;
        }
        Py_ssize_t last = first + width;
        if (last > csv->cells || !ends_line(csv, last)) return false;
        bool only_delimiters = between(csv, first, last, true).size < width;
        csv->firsts[rows] = first;
        rows += !only_delimiters;
        first = last;
    }
    csv->rows = rows;
    return lines == csv->lines;
}

/* A cell without its outer quotes. The quotes within it are still doubled if it is `quoted`. */
static inline Text cell_at(const CsvCells *csv, Py_ssize_t row, Py_ssize_t column, bool *quoted) {
    Py_ssize_t before = csv->firsts[row] + column;
    Text cell = between(csv, before, before + 1, column == csv->width - 1);
    while (csv->syntax.padded && cell.size && cell.data[0] == ' ') cell.data++, cell.size--;
    *quoted = csv->syntax.quote && cell.size && cell.data[0] == csv->syntax.quote;
    return (Text){cell.data + *quoted, cell.size - 2 * *quoted};
}

static int unescape(Arena *arena, Text *cell, char quote) {
    char *target = arena_reserve(arena, cell->size);
    if (!target) return -1;
    Py_ssize_t size = 0;
    for (Py_ssize_t at = 0; at < cell->size; at += 1 + (cell->data[at] == quote)) {
        target[size++] = cell->data[at];
    }
    *cell = arena_commit(arena, size);
    return 0;
}

static PyObject *text_column(const CsvCells csv, Py_ssize_t column) {
    Vector *texts = vector_new(KIND_STR, csv.rows);
    if (!texts || vector_keep(texts, (PyObject *)csv.text) < 0) goto failed;
    texts->ascii = csv.ascii;
    Arena arena = {texts};
    Text *cells = texts->texts;
    for (Py_ssize_t row = 0; row < csv.rows; row++) {
        bool quoted;
        cells[row] = cell_at(&csv, row, column, &quoted);
        char quote = csv.syntax.quote;
        bool escaped = csv.escapes && quoted && memchr(cells[row].data, quote, cells[row].size);
        if (escaped && unescape(&arena, &cells[row], quote) < 0) goto failed;
    }
    return (PyObject *)texts;
failed:
    Py_XDECREF(texts);
    return NULL;
}

/* Numbers, with None for empty cells. If any cell needs Python, the column comes as text. */
static PyObject *number_column(const CsvCells csv, Py_ssize_t column, Kind kind) {
    Vector *numbers = vector_new(kind, csv.rows);
    for (Py_ssize_t row = 0; numbers && row < csv.rows; row++) {
        bool quoted;
        Text cell = cell_at(&csv, row, column, &quoted);
        if (UNLIKELY(cell.size == 0)) {
            if (vector_set_null(numbers, row) < 0) Py_CLEAR(numbers);
        } else if (kind == KIND_INT ? !parse_padded_int(cell, &numbers->ints[row])
                                    : !parse_padded_float(cell, &numbers->floats[row])) {
            Py_DECREF(numbers);
            return text_column(csv, column);
        }
    }
    return (PyObject *)numbers;
}

/* The same for Decimals and ISO text. Datetimes whose offsets differ make a mixed column. */
static PyObject *value_column(const CsvCells csv, Py_ssize_t column, ValueType type) {
    Buffer *buffer = buffer_new(csv.rows * sizeof(Value));
    if (!buffer) return NULL;
    Value *values = (Value *)buffer->data;
    bool quoted, parsed = true;
    for (Py_ssize_t row = 0; parsed && row < csv.rows; row++) {
        Text cell = cell_at(&csv, row, column, &quoted);
        values[row] = NONE;
        if (UNLIKELY(cell.size == 0)) continue;
        parsed = type == TYPE_DECIMAL ? parse_decimal(cell.data, cell.size, &values[row])
                                      : parse_iso(type, cell.data, cell.size, &values[row]) == DONE;
    }
    PyObject *result =
        parsed ? (PyObject *)vector_from_values(values, csv.rows, NULL) : text_column(csv, column);
    Py_DECREF(buffer);
    return result;
}

static PyObject *build_column(const CsvCells *csv, PyObject *request) {
    Py_ssize_t column;
    PyTypeObject *type;
    if (!PyArg_Parse(request, "(nO)", &column, &type)) return NULL;
    if (column < 0 || column >= csv->width) {
        return PyErr_Format(PyExc_IndexError, "no such column");
    }
    if (type == &PyLong_Type) return number_column(*csv, column, KIND_INT);
    if (type == &PyFloat_Type) return number_column(*csv, column, KIND_FLOAT);
    switch (PyType_Check(type) ? identify_class(type) : CLASS_COUNT) {
    case CLASS_DECIMAL: return value_column(*csv, column, TYPE_DECIMAL);
    case CLASS_DATE: return value_column(*csv, column, TYPE_DATE);
    case CLASS_TIME: return value_column(*csv, column, TYPE_TIME);
    case CLASS_DATETIME: return value_column(*csv, column, TYPE_DATETIME);
    default: return text_column(*csv, column);
    }
}

static PyObject *build_columns(const CsvCells *csv, PyObject *requests) {
    PyObject *columns = PyList_New(PyTuple_GET_SIZE(requests));
    for (Py_ssize_t i = 0; columns && i < PyTuple_GET_SIZE(requests); i++) {
        PyObject *column = build_column(csv, PyTuple_GET_ITEM(requests, i));
        if (column) {
            PyList_SET_ITEM(columns, i, column);
        } else {
            Py_CLEAR(columns);
        }
    }
    return columns ? Py_BuildValue("nN", csv->rows, columns) : NULL;
}

static PyObject *read_columns(CsvCells *csv, PyObject *requests) {
    if (!WITH_SIMD(find_cells)(csv)) Py_RETURN_NONE;
    Buffer *firsts = offsets_new(csv->lines);
    if (!firsts) return NULL;
    csv->firsts = (uint32_t *)firsts->data;
    PyObject *result = find_rows(csv) ? build_columns(csv, requests) : Py_NewRef(Py_None);
    Py_DECREF(firsts);
    return result;
}

static PyObject *csv_columns(PyObject *module, PyObject *args) {
    CsvCells csv = {0};
    PyObject *requests;
    if (!PyArg_ParseTuple(args, "O!nO&nO!", &BufferType, &csv.text, &csv.size, syntax_from_tuple,
                          &csv.syntax, &csv.width, &PyTuple_Type, &requests) ||
        !check_size(csv.text, csv.size)) {
        return NULL;
    }
    Buffer *text = csv.text;
    Validity validity = check_utf8(text->data, csv.size);
    if (validity == NOT_UTF8 || csv.size == 0 || csv.width < 1) Py_RETURN_NONE;
    csv.ascii = validity == ONLY_ASCII;
    if (!memchr(text->data, csv.syntax.quote, csv.size)) csv.syntax.quote = 0;

    Buffer *bounds = offsets_new(csv.size);
    if (!bounds) return NULL;
    csv.bounds = (int32_t *)bounds->data;
    PyObject *result = read_columns(&csv, requests);
    Py_DECREF(bounds);
    return result;
}

EXPORT_FUNCTIONS({"csv_columns", csv_columns, METH_VARARGS})
