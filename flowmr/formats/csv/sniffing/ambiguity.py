"""What to say of a first line that may be a title, or a header with too few names."""

from __future__ import annotations

from collections.abc import Sequence

from flowmr.formats.csv.dialect import CsvRow, Dialect
from flowmr.formats.csv.sniffing import titles
from flowmr.formats.csv.sniffing.names import (
    count_names,
    format_names,
    name_blanks,
    number_repeats,
)
from flowmr.formats.csv.sniffing.sample import DELIMITERS, Sample


def refuse_title(
    sample: Sample, dialect: Dialect, cells: list[str], heading: titles.Heading | None
) -> None:
    """Raise if the first line may be either a title or a header with too few names."""
    chosen, count = dialect.delimiter, count_names(cells)
    fuller = _find_much_fuller_row(sample.rows[chosen])
    has_blanks = count < len(cells) or cells.count("") > 1
    if header := heading.row if heading and (fuller or has_blanks) else fuller:
        raise sample.make_error(
            "this line has blanks, so it may be a title. "
            f"{advise_on_title(sample, header)} {_advise_on_header(sample, cells, dialect)}",
            sample.rows[chosen][0],
        )
    if any(len(row.cells) == count > 1 for row in sample.rows[chosen][1:]):
        return
    for delimiter, rows in sample.rows.items():
        # A last line that has no end is too little to refuse a file for.
        is_cut = len(rows) > 2 and sample.text[rows[-1].stop - 1] not in "\r\n"
        table = titles.find_wider_table(rows[:-1] if is_cut and count == 1 else rows, count)
        if not table or chosen != delimiter == sample.options.decimal:
            continue
        first, top, width = rows[0], table[0], titles.count_to_last_filled(table[0])
        other = heading.row if heading else None
        if not heading and titles.could_be_header(top.cells, table[1:]):
            other = top
        if delimiter == chosen and width <= len(cells) and not heading:
            return
        ways = [advise_on_title(sample, other)] if other else []
        if count > 1 and delimiter == chosen:
            # R leaves out the name of its first column.
            blanks = [""] * (width - len(cells))
            ways.append(_advise_on_header(sample, [*blanks, *cells][:width], dialect))
        else:
            names = tuple(f"column_{number + 1}" for number in range(width))
            arguments = _advise_on_names(sample, names, sample.make_dialect(delimiter), top.start)
            ways.append(f"If no line names all the columns, use {arguments}.")
            unused = [each for each in (chosen, *DELIMITERS, "^") if each not in sample.text]
            whole = chosen if delimiter != chosen else next(iter(unused), "\x01")
            if len(cells) == 1 or delimiter != chosen:
                ways.append(f"If {delimiter!r} is part of the cells, use delimiter={whole!r}.")
        raise sample.make_error(
            f"the header has {count} name{'s' * (count > 1)}, but from line "
            f"{sample.find_line(top)} rows have {width} cells, split at {delimiter!r}. "
            + " ".join(ways),
            first,
        )


def _find_much_fuller_row(rows: list[CsvRow]) -> CsvRow | None:
    """The table's top row, if the first line is as wide but names no more than half its columns."""
    first, *others = rows
    # An index has no name, as pandas writes it.
    named = titles.count_filled(first) + (not first.cells[0].strip())
    fitting = [row for row in others if len(row.cells) <= len(first.cells)]
    most = max(map(titles.count_filled, fitting), default=0)
    if most < 2 * named:
        return None
    return next(row for row in fitting if titles.count_filled(row) >= max(most - 1, named + 1))


def _advise_on_header(sample: Sample, cells: list[str], dialect: Dialect) -> str:
    first, names = sample.rows[dialect.delimiter][0], number_repeats(name_blanks(cells))
    arguments = _advise_on_names(sample, names, dialect, first.stop)
    return f"If line {sample.find_line(first)} is the header, use {arguments}."


def advise_on_title(sample: Sample, header: CsvRow) -> str:
    line = sample.find_line(header)
    return f"If line {line} is the header, below a title, use skip_rows={line - 1}."


def advise_on_headless_title(sample: Sample, rows: list[CsvRow], width: int) -> str:
    """With `names`, a header is skipped too."""
    index = next((index for index, row in enumerate(rows) if len(row.cells) >= width), 0)
    if not index or titles.count_filled(rows[0]) > 1:
        return ""
    is_header = titles.could_be_header(rows[index].cells, rows[index + 1 :])
    is_header = is_header and titles.heads_values(rows[index].cells, rows[index + 1 :])
    line = sample.find_line(rows[index]) + is_header
    return (
        f"If the rows begin at line {line}, use skip_rows={line - 1}. "
        "To fill short rows with None, use pad=True."
    )


def _advise_on_names(sample: Sample, names: Sequence[str], dialect: Dialect, offset: int) -> str:
    """For rows that begin at `offset`."""
    return format_names(names, dialect, sample.count_lines(offset))
