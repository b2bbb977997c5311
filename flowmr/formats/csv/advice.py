"""What to tell a user whose file cannot be read: the arguments that would read it."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time
from functools import lru_cache

from flowmr.errors import format_error
from flowmr.formats.csv.converters import Converter, NumberMarks
from flowmr.formats.csv.dialect import UNCLOSED, CsvRow, Dialect
from flowmr.formats.csv.header import Header
from flowmr.formats.csv.iso_dates import make_iso_parser
from flowmr.formats.csv.sniffing.names import fold_name, format_names, name_blanks
from flowmr.formats.csv.sniffing.titles import (
    MISSING,
    classify_cell,
    could_be_header,
    count_to_last_filled,
)
from flowmr.io.files.hive import parse_partition_path

_USE_ESCAPE = 'If a backslash escapes the character after it, use escape="\\\\".'
_DATE_FORMATS = [
    f"{first}{mark}{second}{mark}{year}"
    for mark in ("/", ".", "-", "")
    for first, second in (("%d", "%m"), ("%m", "%d"))
    for year in ("%Y", "%y")
] + ["%d-%b-%y", "%d %b %y", "%Y-%m", "%b %Y", "%B %Y"]
_TIME_FORMATS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%H.%M"]


def explain_bad_quote(row: CsvRow, text: str, dialect: Dialect) -> str:
    """`text` is the row's."""
    is_unclosed = row.error_message == UNCLOSED
    if dialect.escape and is_unclosed and not (dialect.quote and dialect.quote in text):
        return (
            f"the file ends in {dialect.escape!r}, which has nothing to escape. "
            "If that character is ordinary text in this file, use escape=None."
        )
    if dialect.escape and f"{dialect.escape}{dialect.quote}" in text:
        advice = f"If {dialect.escape!r} is ordinary text in this file, use escape=None."
    elif not dialect.escape and f"\\{dialect.quote}" in text:
        advice = _USE_ESCAPE
    else:
        advice = "If quotes are ordinary text in this file, use quote=None."
    mend = "Close it." if is_unclosed else "Double each quote within a cell."
    return f"{row.error_message}. {mend} {advice}"


def explain_bad_row(row: CsvRow, text: str, header: Header) -> str:
    """For a row that is malformed, or has other cells than the header."""
    if row.error_message:
        return explain_bad_quote(row, text, header.dialect)
    count, names = len(row.cells), header.names
    return (
        f"this row has {count} cell{'s' * (count != 1)} where the header has {len(names)}: "
        f"{list(names)!r:.200}. {header.title_advice or _advise_on_width(row, text, header)}"
    )


def _advise_on_width(row: CsvRow, text: str, header: Header) -> str:
    dialect, count, width = header.dialect, len(row.cells), len(header.names)
    delimiter = dialect.delimiter[0]
    if not dialect.escape and re.search(rf"\\[{re.escape(delimiter)}\r\n]", text):
        return _USE_ESCAPE
    if dialect.escape and f"{dialect.escape}{delimiter}" in text and count < width:
        return f"If {dialect.escape!r} is ordinary text in this file, use escape=None."
    if not dialect.comment and (mark := re.match(r"#|//|--|%|```|;(?= )", text)):
        return f"If it is a remark, use comment={mark[0]!r}."
    if count < width:
        others = [each for each in ",;\t|: " if count == 1 and text.count(each) + 1 == width]
        is_all_unsplit = all(len(each.cells) == 1 for each in header.sample_rows())
        if others and others[0] != delimiter and is_all_unsplit:
            return f"If {others[0]!r} is what parts its cells, use delimiter={others[0]!r}."
        return "To fill short rows with None, use pad=True."
    if count <= header.width:
        names = name_blanks([*header.names, *[""] * (header.width - width)])
        arguments = format_names(names, dialect, header.first_line - 1)
        filled = count_to_last_filled(row)
        return f"Column {filled} has no name, and is empty in the first rows. Use {arguments}."
    if dialect.delimiter == delimiter and f"{delimiter} {dialect.quote}" in text:
        return f"If a space follows each delimiter, use delimiter={delimiter + ' '!r}."
    if not dialect.quote and f'{delimiter}"' in delimiter + text:
        return "If its cells are quoted, use quote='\"'."
    if dialect.quote != "'" and re.search(rf"(^|{re.escape(delimiter)})'.*'", text):
        return 'If its cells are in single quotes, use quote="\'".'
    return f"Quote any cell that holds {delimiter!r}."


def advise_on_row(
    row: CsvRow, text: str, header: Header, nulls: Sequence[str], column: str
) -> str | None:
    """For a cell that its type cannot read, if it is no value at all."""
    spelled = header.dialect.keep_escapes(row, text)[header.names.index(column)].strip(" ")
    ways = []
    # A spreadsheet writes its errors as #DIV/0! or #NAME?.
    if spelled.lower() in MISSING or re.fullmatch(r"#[A-Z/0]+[!?]", spelled):
        ways.append(f"If it means None, use null_values={[*nulls, spelled]!r}.")
    if _is_first_and_wordy(row, text, header):
        if header.text:
            arguments = format_names(header.names, header.dialect, header.first_line)
            ways.append(f"If this row gives units, use {arguments}.")
        else:
            ways.append(f"If this row is a header, use skip_rows={header.first_line}.")
    return " ".join(ways) or None


def explain_bad_cell(
    cell: str, convert: Converter, error: Exception, advice: str | None = None
) -> str:
    if convert.is_numeric:
        advice = advice or _advise_on_number(cell, convert)
    elif convert.iso_class:
        advice = advice or _advise_on_date(cell.strip(), convert.iso_class)
    column = convert.column
    name = getattr(convert.function, "__name__", "its function")
    return (
        f"{name} cannot read {cell!r:.200} in column {column!r} ({format_error(error):.300}). "
        f"{advice or 'Mend the cell, or give this column a function that takes it.'}"
    )


def _is_first_and_wordy(row: CsvRow, text: str, header: Header) -> bool:
    """Whether it is the line just below the header, and has words but no digits."""
    is_first = header.sample.startswith(text.encode("ascii", "replace").partition(b"?")[0])
    has_words = sum(classify_cell(cell) == "text" for cell in row.cells) > 1
    return is_first and has_words and not any(map(str.isdigit, text))


def _advise_on_number(cell: str, convert: Converter) -> str | None:
    """Each way of writing numbers under which the cell is one, with what it would then be."""
    readings = dict[float, str]()
    for decimal in ".,":
        for thousands in None, *",. '’".replace(decimal, ""):
            with suppress(ValueError, ArithmeticError):
                number = NumberMarks(decimal, thousands).normalize(cell)
                is_same = (decimal, thousands) == (convert.marks.decimal, convert.marks.thousands)
                arguments = [f'decimal="{decimal}"'] * (decimal != convert.marks.decimal)
                if thousands != convert.marks.thousands:
                    arguments.append(f'thousands="{thousands}"' if thousands else "thousands=None")
                if convert.function is int and not number.lstrip("+-").isdecimal():
                    arguments.append("float in place of int")
                elif is_same:
                    continue
                readings.setdefault(
                    float(number), f"If it is {number}, use {', '.join(arguments)}."
                )
    return " ".join(readings.values()) or _advise_on_decoration(cell.strip(), convert)


def _advise_on_decoration(cell: str, convert: Converter) -> str | None:
    """For a number with a unit, or with a sign as accountants write it."""
    found = re.fullmatch(r"([^\d.+-]{0,4})([+-]?\d[\d,]*(?:\.\d+)?)([^\d.]{0,4})", cell)
    if not found or ("," in cell and not re.search(r"\d,\d{3}(?!\d)", cell)):
        return None
    marks = "".join(dict.fromkeys(found[1] + found[3]))
    is_negative = "-" in marks or {"(", ")"} <= {*marks}
    text = "cell" + '.replace(",", "")' * ("," in cell)
    if is_negative:
        sign = "cell[-1] == '-'" if "-" in marks else "'(' in cell"
        text = f"'-' + {text}.strip({marks!r}) if {sign} else {text}.strip({marks.strip('-')!r})"
    else:
        text += f".strip({marks!r})"
    number, name = "-" * is_negative + found[2].replace(",", ""), convert.function.__name__
    name = "float" if convert.function is int and "." in number else name
    return f"If it is {number}, use lambda cell: {name}({text})."


def _advise_on_date(cell: str, cls: type) -> str | None:
    with suppress(ValueError):
        if cls is not time and make_iso_parser(datetime)(cell):
            if cls is date and ":" in cell:
                return "Use datetime for a date with a time."
            return f"Use {cls.__name__} itself, which takes more spellings."
    ending = "" if cls is datetime else f".{cls.__name__}()"
    readings = []
    for each in _list_formats(cls, re.sub(r"[^\W_]", "", cell)):
        with suppress(ValueError):
            value = datetime.strptime(cell, each)
            shown = value if cls is datetime else value.time() if cls is time else value.date()
            function = f'lambda cell: datetime.strptime(cell, "{each}"){ending}'
            readings.append(f"If it is {shown}, use {function}.")
    if cls is not time and re.fullmatch(r"\d{5}(\.\d+)?", cell):
        function = f"lambda cell: (datetime(1899, 12, 30) + timedelta(float(cell))){ending}"
        readings = [f"If it is a spreadsheet's count of days, use {function}."]
    if cls is not time and re.fullmatch(r"\d{10}(\d{3}|\.\d+)?", cell):
        seconds = "int(cell) / 1000" if len(cell) == 13 and cell.isdigit() else "float(cell)"
        function = f"lambda cell: datetime.fromtimestamp({seconds}, UTC){ending}"
        readings = [f"If it is a Unix time, use {function}."]
    general = f'lambda cell: datetime.strptime(cell, "..."){ending}'
    return " ".join(readings) or f"Mend the cell, or give its format, as in {general}."


@lru_cache
def _list_formats(cls: type, marks: str) -> list[str]:
    """The common formats that have these marks between their letters and digits."""
    formats = [f"{day} {clock}".strip() for day in _DATE_FORMATS for clock in ["", *_TIME_FORMATS]]
    likely = _TIME_FORMATS if cls is time else formats
    return [each for each in likely if re.sub("%.", "", each) == marks]


def explain_other_header(names: Sequence[str], path: str, columns: Sequence[str]) -> str:
    """For a file whose columns are not the first file's. Nothing, if some were added or removed."""
    if len(names) != len(columns):
        return ""
    if {*names}.isdisjoint(columns) and not could_be_header(names, []):
        advice = "If this file has no header, read it apart, with names=."
    elif list(map(fold_name, names)) == list(map(fold_name, columns)):
        advice = "To give all the files one spelling, use names= with skip_rows=1."
    else:
        return ""
    others = [name for name in names if name not in columns]
    return f"unlike {path}, this file has {others!r:.200}, so its rows have other keys. {advice}"


def explain_missing_column(column: str, header: Header, path: str) -> str:
    folded = {name.casefold(): name for name in header.names}
    if column in parse_partition_path(path):
        advice = "To take it from the directory's name, use partitions=True."
    elif close := difflib.get_close_matches(str(column).casefold(), folded, n=1, cutoff=0.75):
        advice = f"Write it in types= as the file does: {folded[close[0]]!r}."
    else:
        advice = header.title_advice or "Mend types=, or if the file has no header, give names=."
    return f"types names {column!r}, but the columns are {list(header.names)!r:.400}. {advice}"
