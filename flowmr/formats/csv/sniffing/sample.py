"""A file's first rows, and the delimiter that fits them.

They are read as Latin-1. Every encoding that gets here agrees with it on ASCII, and offsets in that
text are offsets in the file.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice, takewhile

from flowmr.errors import InputError
from flowmr.formats.csv.dialect import UNCLOSED, CsvRow, Dialect
from flowmr.formats.csv.header import CsvOptions

DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 30
# Once this much has been read, the header is judged without waiting for the row after it.
_MAX_LOOKAHEAD = 1 << 20
# CR CR LF is what Windows makes of CRLF written in text mode.
_CRLF = r"\r?\r?\n"
_LINE = rf"[^\r\n]*+(?:{_CRLF}|\r)"
_EXCEL_HINT = rf'(?i)[\r\n]*+"?sep=([,;\t|:^~ ])"?[,;\t|]*(?:{_CRLF}|\r)'


class Sample:
    """A file's first rows, as each likely delimiter would split them."""

    def __init__(self, options: CsvOptions, path: str, text: str, whole: bool) -> None:
        self.options = options
        self._path = path
        # `text` is the whole file.
        self._whole = whole
        self._rows_needed = 1 if options.names or len(text) > _MAX_LOOKAHEAD else 2
        if not whole:
            # Drop the unfinished last line. A final CR may be half of a CRLF.
            text = text[: max(text.rfind("\n"), text.rstrip("\r").rfind("\r")) + 1]
        self._start = 0
        for _ in range(options.skip_rows):
            if not (line := re.compile(_LINE).match(text, self._start)):
                self._start = len(text)
                break
            self._start = line.end()
        given = options.delimiter
        if "=" in text and (hint := re.compile(_EXCEL_HINT).match(text, self._start)):
            self._start, given = hint.end(), given or hint[1]
        self.text = text
        possible = [given] if given else [x for x in DELIMITERS if x not in (options.comment or "")]
        # With no other delimiter in sight, "1,5" is one number if that is how numbers are written.
        self._default = given or next(each for each in possible if each != options.decimal)
        others = [each for each in possible if each != self._default and each in text]
        self.rows = {each: self.sample_rows(each) for each in [self._default, *others]}

    def is_enough(self) -> bool:
        """Whether the first record has been read. A pipe is not waited on for more."""
        enough = [rows for rows in self.rows.values() if len(rows) >= self._rows_needed]
        well_formed = any(not rows[0].error_message for rows in enough)
        return self._whole or well_formed or len(enough) == len(self.rows)

    def make_dialect(self, delimiter: str) -> Dialect:
        return Dialect(delimiter, self.options.quote, self.options.comment, self.options.escape)

    def split_rows(self, delimiter: str) -> Iterator[CsvRow]:
        options, start = self.options, self._start
        comment = options.comment and options.encoding.encode(options.comment).decode("latin-1")
        dialect = Dialect(delimiter, options.quote, comment, options.escape)
        rows = dialect.split_rows(self.text[start:])
        finished = takewhile(lambda row: self._whole or row.error_message != UNCLOSED, rows)
        filled = (row for row in finished if options.names or not _is_space(row))
        return (row._replace(start=start + row.start, stop=start + row.stop) for row in filled)

    def sample_rows(self, delimiter: str) -> list[CsvRow]:
        return list(islice(self.split_rows(delimiter), _SAMPLE_ROWS))

    def pass_over(self, offset: int) -> None:
        """Take the rows to begin at `offset`."""
        self._start = offset
        self.rows = {each: self.sample_rows(each) for each in self.rows}

    def choose_delimiter(self) -> str:
        """The delimiter that splits the most rows into as many cells as the header has."""
        scores = {}
        for delimiter, rows in self.rows.items():
            if not rows:
                continue
            width = len(self.options.names or rows[0].cells)
            fewest = 2 if self.options.pad else width
            fits = [row for row in rows if fewest <= len(row.cells) <= width]
            if width > 1 and fits:
                stray_quotes = any(cell.count('"') % 2 for cell in fits[0].cells)
                scores[delimiter] = len(fits), not stray_quotes
        best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
        if len(best) > 1:
            choices = " or ".join(f"delimiter={each!r}" for each in best)
            message = f"more than one delimiter fits the first rows. Say which it is: {choices}."
            raise self.make_error(message, self.rows[best[0]][0])
        return best[0] if best else self._default

    def is_padded(self, delimiter: str) -> bool:
        """Whether a space follows every delimiter, in the header and in most rows."""
        options, rows = self.options, self.rows[delimiter]
        if options.delimiter or options.names or not rows:
            return False
        if delimiter + " " not in self.text[rows[0].start : rows[0].stop]:
            return False
        # A quote that follows a space opens a cell only if the file is padded, so try both ways.
        texts = (self.text[row.start : row.stop] for row in self.sample_rows(delimiter + " "))
        quote = re.escape(options.quote or "\0")
        bare = (re.sub(f"{quote}[^{quote}]*{quote}", "_", text) for text in texts)
        unquoted = [text.rstrip("\r\n" + delimiter).split(delimiter) for text in bare]
        for table in [row.cells for row in rows], unquoted:
            padded = [len(cells) > 1 and all(x[:1] == " " for x in cells[1:]) for cells in table]
            if any(padded[:1]) and 2 * sum(padded[1:]) >= len(padded[1:]):
                return True
        return False

    def count_lines(self, offset: int) -> int:
        """The lines that have text before `offset`."""
        return len(re.findall(_LINE, self.text[:offset].removesuffix("\n").rstrip("\r") + "\n"))

    def find_line(self, row: CsvRow) -> int:
        return 1 + len(re.findall(_LINE, self.text[: row.start]))

    def make_error(self, message: str, row: CsvRow) -> InputError:
        return InputError(message, self._path, self.find_line(row))


def _is_space(row: CsvRow) -> bool:
    return len(row.cells) == 1 and row.cells[0].isspace()
