/* Where the cells and rows of a chunk of CSV are.
 *
 * One pass lists where every cell ends, and a second checks that the cells make whole rows. Either
 * gives false for anything unusual: a comment, a row of another width, a lone carriage return.
 */
#ifndef FLOWMR_CSV_CELLS_H
#define FLOWMR_CSV_CELLS_H

#include "formats/csv_scan.h"

/* Cells seldom end more often than this in one stripe. */
#define UNROLL 8
#define BOM "\xef\xbb\xbf"
#define BOM_SIZE 3

typedef struct {
    CsvSyntax syntax;
    Buffer *text;
    Py_ssize_t size;
    bool ascii, doubled; /* `doubled`: some quoted cell holds a doubled quote */
    /* bounds[0] is -1, and the rest are the offsets of the delimiters and line feeds. */
    int32_t *bounds;
    Py_ssize_t cells, lines;
    /* For each row, the index of the bound before its first cell. */
    uint32_t *firsts;
    /* For each row, the number of its cells. NULL unless short rows are allowed. */
    uint32_t *widths;
    Py_ssize_t rows, width;
    /* The header's line, or an empty text; and how many copies of it were left out of the rows. */
    Text header;
    Py_ssize_t repeats;
} CsvCells;

ALWAYS_INLINE bool scan_cells(bool simd, bool escapes, CsvCells *csv) {
    const CsvSyntax syntax = csv->syntax;
    const char *data = csv->text->data;
    Py_ssize_t size = csv->size, lines = 0;
    uint32_t *start = (uint32_t *)csv->bounds + 1, *next = start;
    uint64_t unusual = 0, doubled = 0, after_return = 0;
    Carry carry = carry_of(ROW_START);
    for (Py_ssize_t at = 0; at < size; at += STRIPE) {
        CsvMasks found = scan_stripe(simd, escapes, &syntax, &carry, data + at, size - at);
        next = append_offsets(next, at, found.delimiters | found.line_feeds, UNROLL);
        lines += __builtin_popcountll(found.line_feeds);
        unusual |= found.ignored | ((found.returns << 1 | after_return) & ~found.line_feeds);
        after_return = found.returns >> 63;
        doubled |= found.doubled;
    }
    if (data[size - 1] != '\n') {
        *next++ = size;
        lines++;
    } else if (!carry.line_end) {
        return false;
    }
    csv->bounds[0] = -1;
    csv->cells = next - start;
    csv->lines = lines;
    csv->doubled = doubled;
    return !unusual && !after_return && !carry.quoted && !carry.escape;
}

ALWAYS_INLINE bool find_cells(bool simd, CsvCells *csv) {
    return csv->syntax.escape ? scan_cells(simd, true, csv) : scan_cells(simd, false, csv);
}

COMPILE_TWICE(bool, find_cells, (CsvCells * csv), csv)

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

/* Bytes are compared with this bit set, which makes ASCII letters lower case. */
#define LOWER_CASE 0x20

typedef enum { DATA, HEADER, LIKE_HEADER } LineKind;

/* LIKE_HEADER may be the header's names in another order or letter case. Python judges it. */
__attribute__((noinline)) static LineKind compare_with_header(Text line, Text header,
                                                              const bool *in_header) {
    if (line.size == header.size + BOM_SIZE && !memcmp(line.data, BOM, BOM_SIZE)) {
        line = (Text){line.data + BOM_SIZE, header.size};
    }
    if (line.size != header.size) return DATA;
    int64_t difference = 0;
    for (Py_ssize_t at = 0; at < line.size; at++) {
        int found = (uint8_t)line.data[at] | LOWER_CASE,
            wanted = (uint8_t)header.data[at] | LOWER_CASE;
        if (!in_header[found]) return DATA;
        difference += found * found * found - wanted * wanted * wanted;
    }
    return difference ? DATA : memcmp(line.data, header.data, line.size) ? LIKE_HEADER : HEADER;
}

static bool is_blank(Text line, char delimiter) {
    for (Py_ssize_t at = 0; at < line.size; at++) {
        char byte = line.data[at];
        if (byte != delimiter && byte != ' ' && byte != '\t') return false;
    }
    return true;
}

/* Checks that each row's last cell ends a line. If that accounts for all the line ends, no row
 * has one in its middle. With `pad`, a row ends at its first line end. */
ALWAYS_INLINE bool list_rows(CsvCells *found, bool pad) {
    const CsvCells copy = *found, *csv = &copy;
    bool in_header[256] = {0};
    for (Py_ssize_t at = 0; at < csv->header.size; at++) {
        uint8_t byte = csv->header.data[at];
        in_header[byte | LOWER_CASE] = in_header[byte & ~LOWER_CASE] = true;
    }
    Py_ssize_t width = csv->width, lines = 0, rows = 0;
    for (Py_ssize_t first = 0, last; first < csv->cells; first = last, lines++) {
        last = first + 1;
        if (UNLIKELY(csv->bounds[last] - csv->bounds[first] <= 2) && ends_line(csv, last) &&
            between(csv, first, last, true).size == 0) {
            continue;
        }
        if (pad) {
            while (last < first + width && !ends_line(csv, last)) last++;
        } else {
            last = first + width;
        }
        if (last > csv->cells || !ends_line(csv, last)) return false;
        Text line = between(csv, first, last, true);
        if (last - first < width) {
            if (is_blank(line, csv->syntax.delimiter)) continue;
            /* It may be a footer, such as "(3 rows)" or Ctrl-Z. */
            if (last - first == 1 && (line.data[0] == '(' || line.data[0] == 0x1a)) return false;
        } else if (UNLIKELY(line.size < width)) {
            continue; /* It has only delimiters. */
        }
        if (UNLIKELY(((size_t)(line.size - csv->header.size) <= BOM_SIZE) &
                     in_header[(uint8_t)line.data[line.size - 1]])) {
            LineKind kind = compare_with_header(line, csv->header, in_header);
            if (kind == LIKE_HEADER) return false;
            found->repeats += kind == HEADER;
            if (kind == HEADER) continue;
        }
        if (pad) csv->widths[rows] = last - first;
        csv->firsts[rows++] = first;
    }
    found->rows = rows;
    return lines == csv->lines;
}

static bool find_rows(CsvCells *csv) {
    return csv->widths ? list_rows(csv, true) : list_rows(csv, false);
}

#endif
