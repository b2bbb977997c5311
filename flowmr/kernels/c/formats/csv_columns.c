/* A chunk of CSV rows as column vectors.
 *
 * Only the columns asked for are built. Irregular rows (see csv_cells.h) or bad UTF-8 give None,
 * and Python reads the chunk and names the fault.
 */
#include "formats/csv_cells.h"
#include "library/calendar/text.h"
#include "scalar/short_decimal.h"
#include "value/decimal.h"

/* The spellings of None. */
typedef struct {
    PyObject *spellings; /* a tuple of bytes */
    /* For each first byte, a bit for each size (modulo 8) of a spelling that begins with it. */
    uint8_t sizes[256];
} NullValues;

typedef struct {
    CsvCells csv;
    const NullValues *nulls;
    Py_ssize_t index;
    bool typed; /* spaces around a spelling of None are then ignored */
} Column;

static bool index_nulls(NullValues *nulls) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(nulls->spellings); i++) {
        char *data;
        Py_ssize_t size;
        if (PyBytes_AsStringAndSize(PyTuple_GET_ITEM(nulls->spellings, i), &data, &size) < 0) {
            return false;
        }
        for (int byte = 0; byte < 256; byte++) {
            if (!size || byte == (uint8_t)data[0]) nulls->sizes[byte] |= 1 << size % 8;
        }
    }
    return true;
}

static inline bool spells_null(const NullValues *nulls, Text cell) {
    if (!(nulls->sizes[(uint8_t)cell.data[0]] >> (cell.size & 7) & 1)) return false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(nulls->spellings); i++) {
        PyObject *spelling = PyTuple_GET_ITEM(nulls->spellings, i);
        if (PyBytes_GET_SIZE(spelling) == cell.size &&
            !memcmp(PyBytes_AS_STRING(spelling), cell.data, cell.size)) {
            return true;
        }
    }
    return false;
}

/* Gives a cell without its outer quotes, but with its escapes and doubled quotes; or false if it is
 * None. `nullable` is a constant, so that a file with no `pad` or `null_values` pays for neither.
 */
ALWAYS_INLINE bool read_cell(const Column *column, bool nullable, Py_ssize_t row, Text *found,
                             bool *quoted) {
    const CsvCells *csv = &column->csv;
    Py_ssize_t width = nullable && csv->widths ? csv->widths[row] : csv->width;
    if (nullable && column->index >= width) return false;
    Py_ssize_t before = csv->firsts[row] + column->index;
    Text cell = between(csv, before, before + 1, column->index == width - 1);
    while (csv->syntax.padded && cell.size && cell.data[0] == ' ') cell.data++, cell.size--;
    *quoted = csv->syntax.quote && cell.size && cell.data[0] == csv->syntax.quote;
    *found = cell = (Text){cell.data + *quoted, cell.size - 2 * *quoted};
    if (!nullable) return true;
    if (spells_null(column->nulls, cell)) return false;
    while (column->typed && cell.size && cell.data[0] == ' ') cell.data++, cell.size--;
    while (column->typed && cell.size && cell.data[cell.size - 1] == ' ') cell.size--;
    return cell.size == found->size || !spells_null(column->nulls, cell);
}

/* What a backslash before this byte stands for. dialect.py has the same list. */
static char decode_control(char byte) {
    static const char letters[] = "0bfnrtv", controls[] = "\0\b\f\n\r\t\v";
    const char *found = memchr(letters, byte, sizeof letters - 1);
    return found ? controls[found - letters] : byte;
}

/* Drops each `quote` or `escape` that stands before another byte. Either may be 0, for none.
 * A cell that ends in an escape has lost its escaped return to `between`, and gets it back here. */
static int unescape(Arena *arena, Text *cell, char quote, char escape) {
    char *target = arena_reserve(arena, cell->size);
    if (!target) return -1;
    Py_ssize_t size = 0;
    for (Py_ssize_t at = 0; at < cell->size; at++) {
        char byte = cell->data[at];
        at += byte && (byte == quote || byte == escape);
        bool is_backslash = byte == '\\' && byte == escape;
        target[size++] = is_backslash ? decode_control(cell->data[at]) : cell->data[at];
    }
    *cell = arena_commit(arena, size);
    return 0;
}

ALWAYS_INLINE PyObject *fill_texts(const Column column, bool nullable, char escape) {
    const CsvCells *csv = &column.csv;
    Vector *texts = vector_new(KIND_STR, csv->rows);
    if (!texts || vector_keep(texts, (PyObject *)csv->text) < 0) goto failed;
    texts->ascii = csv->ascii;
    Arena arena = {texts};
    Text *cells = texts->texts;
    for (Py_ssize_t row = 0; row < csv->rows; row++) {
        bool quoted;
        Text *cell = &cells[row];
        if (!read_cell(&column, nullable, row, cell, &quoted)) {
            if (vector_set_null(texts, row) < 0) goto failed;
            continue;
        }
        char quote = csv->syntax.quote;
        bool escaped = (csv->doubled && quoted && memchr(cell->data, quote, cell->size)) ||
                       (escape && memchr(cell->data, escape, cell->size));
        if (escaped && unescape(&arena, cell, quoted ? quote : 0, escape) < 0) goto failed;
    }
    return (PyObject *)texts;
failed:
    Py_XDECREF(texts);
    return NULL;
}

static bool is_nullable(const Column *column) {
    return column->csv.widths || PyTuple_GET_SIZE(column->nulls->spellings);
}

static PyObject *text_column(const Column *column) {
    char escape = column->csv.syntax.escape;
    return escape || is_nullable(column) ? fill_texts(*column, true, escape)
                                         : fill_texts(*column, false, 0);
}

/* 12.0 or 12.00, as a column of ints is written after it has been floats. 12.000 may be 12000,
 * and a float past 2**53 has lost digits. */
__attribute__((noinline)) static bool parse_whole_float(Text cell, int64_t *value) {
    const int64_t inexact = INT64_C(1) << 53;
    Py_ssize_t point = cell.size - 2;
    if (point > 0 && cell.data[point] == '0') point--;
    return point > 0 && cell.data[point] == '.' && cell.data[cell.size - 1] == '0' &&
           Py_ISDIGIT(cell.data[point - 1]) && parse_padded_int((Text){cell.data, point}, value) &&
           *value < inexact && *value > -inexact;
}

ALWAYS_INLINE PyObject *fill_numbers(const Column *given, bool nullable, Kind kind) {
    const Column column = *given;
    Vector *numbers = vector_new(kind, column.csv.rows);
    for (Py_ssize_t row = 0; numbers && row < column.csv.rows; row++) {
        bool quoted;
        Text cell;
        if (UNLIKELY(!read_cell(&column, nullable, row, &cell, &quoted) || cell.size == 0)) {
            if (vector_set_null(numbers, row) < 0) Py_CLEAR(numbers);
        } else if (kind == KIND_INT ? !parse_padded_int(cell, &numbers->ints[row]) &&
                                          !parse_whole_float(cell, &numbers->ints[row])
                                    : !parse_padded_float(cell, &numbers->floats[row])) {
            Py_DECREF(numbers);
            return text_column(given);
        }
    }
    return (PyObject *)numbers;
}

/* Numbers, with None for empty cells. If any cell needs Python, the column comes as text. */
ALWAYS_INLINE PyObject *number_column(const Column *column, Kind kind) {
    return is_nullable(column) ? fill_numbers(column, true, kind)
                               : fill_numbers(column, false, kind);
}

/* The same for Decimals and ISO text. Datetimes whose offsets differ make a mixed column. */
static PyObject *value_column(const Column column, ValueType type) {
    Py_ssize_t rows = column.csv.rows;
    Buffer *buffer = buffer_new(rows * sizeof(Value));
    if (!buffer) return NULL;
    Value *values = (Value *)buffer->data;
    bool quoted, parsed = true, nullable = is_nullable(&column);
    for (Py_ssize_t row = 0; parsed && row < rows; row++) {
        Text cell;
        values[row] = NONE;
        if (UNLIKELY(!read_cell(&column, nullable, row, &cell, &quoted) || !cell.size)) continue;
        parsed = type == TYPE_DECIMAL ? parse_decimal(cell.data, cell.size, &values[row])
                                      : parse_iso(type, cell.data, cell.size, &values[row]) == DONE;
    }
    PyObject *result =
        parsed ? (PyObject *)vector_from_values(values, rows, NULL) : text_column(&column);
    Py_DECREF(buffer);
    return result;
}

static PyObject *build_column(const CsvCells *csv, const NullValues *nulls, PyObject *request) {
    Column column = {*csv, nulls};
    PyTypeObject *type;
    if (!PyArg_Parse(request, "(nO)", &column.index, &type)) return NULL;
    if (column.index < 0 || column.index >= csv->width) {
        return PyErr_Format(PyExc_IndexError, "no such column");
    }
    column.typed = (PyObject *)type != Py_None;
    if (type == &PyLong_Type) return number_column(&column, KIND_INT);
    if (type == &PyFloat_Type) return number_column(&column, KIND_FLOAT);
    switch (PyType_Check(type) ? identify_class(type) : CLASS_COUNT) {
    case CLASS_DECIMAL: return value_column(column, TYPE_DECIMAL);
    case CLASS_DATE: return value_column(column, TYPE_DATE);
    case CLASS_TIME: return value_column(column, TYPE_TIME);
    case CLASS_DATETIME: return value_column(column, TYPE_DATETIME);
    default: return text_column(&column);
    }
}

static PyObject *build_columns(const CsvCells *csv, const NullValues *nulls, PyObject *requests) {
    PyObject *columns = PyList_New(PyTuple_GET_SIZE(requests));
    for (Py_ssize_t i = 0; columns && i < PyTuple_GET_SIZE(requests); i++) {
        PyObject *column = build_column(csv, nulls, PyTuple_GET_ITEM(requests, i));
        if (column) {
            PyList_SET_ITEM(columns, i, column);
        } else {
            Py_CLEAR(columns);
        }
    }
    return columns ? Py_BuildValue("nNn", csv->rows, columns, csv->repeats) : NULL;
}

static PyObject *read_columns(CsvCells *csv, bool pad, const NullValues *nulls,
                              PyObject *requests) {
    if (!WITH_SIMD(find_cells)(csv)) Py_RETURN_NONE;
    Buffer *firsts = offsets_new(csv->lines * (1 + pad));
    if (!firsts) return NULL;
    csv->firsts = (uint32_t *)firsts->data;
    csv->widths = pad ? csv->firsts + csv->lines : NULL;
    PyObject *result = find_rows(csv) ? build_columns(csv, nulls, requests) : Py_NewRef(Py_None);
    Py_DECREF(firsts);
    return result;
}

static PyObject *csv_columns(PyObject *module, PyObject *args) {
    CsvCells csv = {0};
    NullValues nulls = {0};
    PyObject *requests;
    int pad;
    if (!PyArg_ParseTuple(args, "O!nO&nO!O!py#", &BufferType, &csv.text, &csv.size,
                          syntax_from_tuple, &csv.syntax, &csv.width, &PyTuple_Type, &requests,
                          &PyTuple_Type, &nulls.spellings, &pad, &csv.header.data,
                          &csv.header.size) ||
        !check_size(csv.text, csv.size) || !index_nulls(&nulls)) {
        return NULL;
    }
    Buffer *text = csv.text;
    Validity validity = check_utf8(text->data, csv.size);
    if (validity == NOT_UTF8 || csv.size == 0 || csv.width < 1) Py_RETURN_NONE;
    csv.ascii = validity == ONLY_ASCII;
    if (!memchr(text->data, csv.syntax.quote, csv.size)) csv.syntax.quote = 0;
    if (csv.syntax.escape && !memchr(text->data, csv.syntax.escape, csv.size))
        csv.syntax.escape = 0;

    Buffer *bounds = offsets_new(csv.size);
    if (!bounds) return NULL;
    csv.bounds = (int32_t *)bounds->data;
    PyObject *result = read_columns(&csv, pad, &nulls, requests);
    Py_DECREF(bounds);
    return result;
}

EXPORT_FUNCTIONS({"csv_columns", csv_columns, METH_VARARGS})
