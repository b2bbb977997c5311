/* A block of CSV rows as column vectors.
 *
 * One pass lists where every cell ends, a second checks that the cells make whole rows, and then
 * only the columns asked for are built. Anything unusual (a comment, a row of another width, a
 * lone carriage return, bad UTF-8) declines the block, and Python reads it and names the fault.
 */
#include "formats/csv_scan.h"
#include "scalar/short_decimal.h"

/* Cells seldom end more often than this in one window. */
#define STRIDE 8

typedef struct {
    Syntax syntax;
    Buffer *text;
    Py_ssize_t size;
    bool ascii, escapes;
    /* bounds[0] is -1, and the rest are the offsets of the delimiters and line feeds. */
    int32_t *bounds;
    Py_ssize_t cells, lines;
    /* For each row, the index of the bound before its first cell. */
    uint32_t *firsts;
    Py_ssize_t rows, width;
} Table;

ALWAYS_INLINE bool find_cells(Table *table, Match match) {
    const Syntax syntax = table->syntax;
    const char *data = table->text->data;
    Py_ssize_t size = table->size, lines = 0;
    uint32_t *start = (uint32_t *)table->bounds + 1, *next = start;
    uint64_t unusual = 0, escapes = 0, after_return = 0;
    Carry carry = carry_of(ROW_START);
    for (Py_ssize_t at = 0; at < size; at += WINDOW) {
        Structure found = scan_window(&syntax, &carry, data + at, size - at, match);
        next = append_offsets(next, at, found.delimiters | found.line_feeds, STRIDE);
        lines += __builtin_popcountll(found.line_feeds);
        unusual |= found.ignored | ((found.returns << 1 | after_return) & ~found.line_feeds);
        after_return = found.returns >> 63;
        escapes |= found.escapes;
    }
    if (data[size - 1] != '\n') {
        *next++ = size;
        lines++;
    }
    table->bounds[0] = -1;
    table->cells = next - start;
    table->lines = lines;
    table->escapes = escapes;
    return !unusual && !after_return && !carry.quoted;
}

static bool find_cells_portable(Table *table) { return find_cells(table, match_portable); }

#if HAVE_AVX2
AVX2 static bool find_cells_avx2(Table *table) { return find_cells(table, match_avx2); }
#endif

/* The bytes between two bounds, without the return of a CRLF. */
static inline Text between(const Table *table, Py_ssize_t first, Py_ssize_t last, bool line_end) {
    const char *start = table->text->data + (table->bounds[first] + 1);
    Py_ssize_t size = table->bounds[last] - table->bounds[first] - 1;
    return (Text){start, size - (line_end && size && start[size - 1] == '\r')};
}

static inline bool ends_line(const Table *table, Py_ssize_t bound) {
    int32_t offset = table->bounds[bound];
    return offset == table->size || table->text->data[offset] == '\n';
}

/* Each turn finds one line end. If the turns add up to all of them, no row hides a second. */
static bool find_rows(Table *table) {
    Py_ssize_t width = table->width, lines = 0, rows = 0;
    for (Py_ssize_t first = 0; first < table->cells; lines++) {
        if (UNLIKELY(table->bounds[first + 1] - table->bounds[first] <= 2) &&
            ends_line(table, first + 1) && between(table, first, first + 1, true).size == 0) {
            first++;
            continue;
        }
        Py_ssize_t last = first + width;
        if (last > table->cells || !ends_line(table, last)) return false;
        bool only_delimiters = between(table, first, last, true).size < width;
        table->firsts[rows] = first;
        rows += !only_delimiters;
        first = last;
    }
    table->rows = rows;
    return lines == table->lines;
}

/* A cell without its outer quotes. The quotes within it are still doubled if it is `quoted`. */
static inline Text cell_at(const Table *table, Py_ssize_t row, Py_ssize_t column, bool *quoted) {
    Py_ssize_t before = table->firsts[row] + column;
    Text cell = between(table, before, before + 1, column == table->width - 1);
    while (table->syntax.padded && cell.size && cell.data[0] == ' ') cell.data++, cell.size--;
    *quoted = table->syntax.quote && cell.size && cell.data[0] == table->syntax.quote;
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

static PyObject *text_column(const Table table, Py_ssize_t column) {
    Vector *texts = vector_new(KIND_STR, table.rows);
    if (!texts || vector_keep(texts, (PyObject *)table.text) < 0) goto failed;
    texts->ascii = table.ascii;
    Arena arena = {texts};
    Text *cells = texts->texts;
    for (Py_ssize_t row = 0; row < table.rows; row++) {
        bool quoted;
        cells[row] = cell_at(&table, row, column, &quoted);
        char quote = table.syntax.quote;
        bool escaped = table.escapes && quoted && memchr(cells[row].data, quote, cells[row].size);
        if (escaped && unescape(&arena, &cells[row], quote) < 0) goto failed;
    }
    return (PyObject *)texts;
failed:
    Py_XDECREF(texts);
    return NULL;
}

/* Numbers, with None for empty cells. If any cell needs Python, the column comes as text. */
static PyObject *number_column(const Table table, Py_ssize_t column, Kind kind) {
    Vector *numbers = vector_new(kind, table.rows);
    for (Py_ssize_t row = 0; numbers && row < table.rows; row++) {
        bool quoted;
        Text cell = cell_at(&table, row, column, &quoted);
        if (UNLIKELY(cell.size == 0)) {
            if (vector_set_null(numbers, row) < 0) Py_CLEAR(numbers);
        } else if (kind == KIND_INT ? !parse_padded_int(cell, &numbers->ints[row])
                                    : !parse_padded_float(cell, &numbers->floats[row])) {
            Py_DECREF(numbers);
            return text_column(table, column);
        }
    }
    return (PyObject *)numbers;
}

static PyObject *build_column(const Table *table, PyObject *request) {
    Py_ssize_t column;
    PyTypeObject *type;
    if (!PyArg_Parse(request, "(nO)", &column, &type)) return NULL;
    if (column < 0 || column >= table->width) {
        return PyErr_Format(PyExc_IndexError, "no such column");
    }
    if (type == &PyLong_Type) return number_column(*table, column, KIND_INT);
    if (type == &PyFloat_Type) return number_column(*table, column, KIND_FLOAT);
    return text_column(*table, column);
}

static PyObject *build_columns(const Table *table, PyObject *requests) {
    PyObject *columns = PyList_New(PyTuple_GET_SIZE(requests));
    for (Py_ssize_t i = 0; columns && i < PyTuple_GET_SIZE(requests); i++) {
        PyObject *column = build_column(table, PyTuple_GET_ITEM(requests, i));
        if (column) {
            PyList_SET_ITEM(columns, i, column);
        } else {
            Py_CLEAR(columns);
        }
    }
    return columns ? Py_BuildValue("nN", table->rows, columns) : NULL;
}

static PyObject *read_table(Table *table, PyObject *requests) {
    if (!WITH_SIMD(find_cells_avx2, find_cells_portable)(table)) Py_RETURN_NONE;
    Buffer *firsts = offsets_new(table->lines);
    if (!firsts) return NULL;
    table->firsts = (uint32_t *)firsts->data;
    PyObject *result = find_rows(table) ? build_columns(table, requests) : Py_NewRef(Py_None);
    Py_DECREF(firsts);
    return result;
}

static PyObject *csv_columns(PyObject *module, PyObject *args) {
    Table table = {0};
    PyObject *requests;
    if (!PyArg_ParseTuple(args, "O!nO&nO!", &BlockType, &table.text, &table.size, syntax_from_tuple,
                          &table.syntax, &table.width, &PyTuple_Type, &requests) ||
        !holds(table.text, table.size)) {
        return NULL;
    }
    Buffer *text = table.text;
    Validity validity = check_utf8(text->data, table.size);
    if (validity == NOT_UTF8 || table.size == 0 || table.width < 1) Py_RETURN_NONE;
    table.ascii = validity == ASCII;
    if (!memchr(text->data, table.syntax.quote, table.size)) table.syntax.quote = 0;

    Buffer *bounds = offsets_new(table.size);
    if (!bounds) return NULL;
    table.bounds = (int32_t *)bounds->data;
    PyObject *result = read_table(&table, requests);
    Py_DECREF(bounds);
    return result;
}

static PyMethodDef functions[] = {{"csv_columns", csv_columns, METH_VARARGS}, {0}};

int add_csv_columns(PyObject *module) { return PyModule_AddFunctions(module, functions); }
