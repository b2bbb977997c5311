"""The keys that a header's cells become."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from flowmr.formats.csv.dialect import Dialect


def count_names(cells: list[str]) -> int:
    """The cells of a header, up to the last that is not blank."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=1)


def name_blanks(cells: Sequence[str]) -> tuple[str, ...]:
    """A blank is named for its place, as `column_3`.

    A lone blank before the last name is the key "", as it is for `csv.DictReader`.
    """
    if len(cells) == 1 or all(cells):
        return tuple(cells)
    last = max((index for index, cell in enumerate(cells) if cell), default=0)
    inner = [index for index in range(last) if not cells[index]]
    taken = set(cells)
    return tuple(
        cell if cell or inner == [index] else _make_unique(f"column_{index + 1}", taken)
        for index, cell in enumerate(cells)
    )


def number_repeats(names: Sequence[str]) -> list[str]:
    """Different names to suggest: the second `a` becomes `a_2`."""
    taken, seen, numbered = set(names), dict[str, int](), []
    for name in names:
        count = seen[name] = seen.get(name, 0) + 1
        numbered.append(name if count == 1 else _make_unique(f"{name}_{count}", taken))
    return numbered


def format_names(names: Sequence[str], dialect: Dialect, lines: int) -> str:
    """The arguments that give these names, in place of the first `lines` lines."""
    listed = repr(list(names))
    # With `names`, a space after the delimiter is not looked for.
    padding = f", delimiter={dialect.delimiter!r}" * (len(dialect.delimiter) > 1)
    return f"names={listed if len(listed) < 400 else '[...]'}, skip_rows={lines}{padding}"


def fold_name(name: str) -> str:
    """What `unit_price`, `Unit Price` and `UnitPrice` have in common."""
    return "".join(name.casefold().replace("_", " ").replace("-", " ").split())


def respell(names: Sequence[str], spellings: Collection[str]) -> tuple[str, ...]:
    """`names`, with each of `spellings` that it lacks in place of the one name that is like it."""
    found, present = list(names), set(names)
    if missing := [each for each in spellings if isinstance(each, str) and each not in present]:
        places, kept = dict[str, list[int]](), set(spellings)
        for index, name in enumerate(names):
            if name not in kept:
                places.setdefault(fold_name(name), []).append(index)
        for spelling in missing:
            if len(alike := places.pop(fold_name(spelling), [])) == 1:
                found[alike[0]] = spelling
    return tuple(found)


def _make_unique(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
