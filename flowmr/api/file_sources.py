"""The sources that read files.

`paths` is a path, a glob, a directory, an fsspec URL, "-" for standard input, or a list of these.
Files come in natural name order, and `.gz`, `.bz2`, `.xz` and `.zst` are read by their suffix.
`storage_options` go to fsspec with each URL.
See `early_start` for why this module imports late.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from flowmr.api.early_start import load_api_for_files

if TYPE_CHECKING:
    from flowmr.api.flow import Flow
    from flowmr.api.reader_arguments import CsvArguments, JsonArguments, TextArguments
    from flowmr.io.files.paths import PathArgument
    from flowmr.io.files.storage_options import StorageArgument
    from flowmr.io.protocols import Source
    from flowmr.operators.calls.on_error import OnError


@overload
def read_text(
    paths: PathArgument, *, with_path: Literal[False] = ..., **options: Unpack[TextArguments]
) -> Flow[str]: ...
@overload
def read_text(
    paths: PathArgument, *, with_path: Literal[True], **options: Unpack[TextArguments]
) -> Flow[tuple[str, str]]: ...
@overload
def read_text(
    paths: PathArgument, *, with_path: bool, **options: Unpack[TextArguments]
) -> Flow[Any]: ...
def read_text(
    paths: PathArgument,
    *,
    encoding: str = "utf-8-sig",
    errors: str = "strict",
    with_path: bool = False,
    storage_options: StorageArgument = None,
) -> Flow[Any]:
    r"""The lines of text files, without their LF or CRLF; with `with_path`, `(path, line)`.

    `encoding` and `errors` are as in `open`.

    >>> import flowmr as fm, pathlib
    >>> _ = pathlib.Path("poem.txt").write_text("so much depends\nupon\n")
    >>> fm.read_text("poem.txt").collect()
    ['so much depends', 'upon']
    """
    load_api_for_files(paths)
    from flowmr.formats.text.reader import TextSource
    from flowmr.io.files.paths import Paths

    return _read(
        TextSource(
            Paths.of(paths, storage_options), encoding=encoding, errors=errors, with_path=with_path
        )
    )


@overload
def read_jsonl(
    paths: PathArgument, *, with_path: Literal[False] = ..., **options: Unpack[JsonArguments]
) -> Flow[Any]: ...
@overload
def read_jsonl(
    paths: PathArgument, *, with_path: Literal[True], **options: Unpack[JsonArguments]
) -> Flow[tuple[str, Any]]: ...
@overload
def read_jsonl(
    paths: PathArgument, *, with_path: bool, **options: Unpack[JsonArguments]
) -> Flow[Any]: ...
def read_jsonl(
    paths: PathArgument,
    *,
    encoding: str = "utf-8-sig",
    on_error: OnError = "raise",
    with_path: bool = False,
    partitions: bool = False,
    storage_options: StorageArgument = None,
) -> Flow[Any]:
    r"""`json.loads(line)` for each line that is not blank.

    `on_error`, `with_path` and `partitions` are as in `read_csv`.

    >>> import flowmr as fm, pathlib
    >>> _ = pathlib.Path("ids.jsonl").write_text('{"id": 18446744073709551617}\n\n[1, 2]\n')
    >>> fm.read_jsonl("ids.jsonl").collect()
    [{'id': 18446744073709551617}, [1, 2]]
    """
    load_api_for_files(paths)
    from flowmr.formats.json.reader import JsonSource
    from flowmr.io.files.paths import Paths

    files = Paths.of(paths, storage_options)
    return _read(
        JsonSource(
            files, encoding=encoding, on_error=on_error, with_path=with_path, partitions=partitions
        )
    )


@overload
def read_json(
    paths: PathArgument, *, with_path: Literal[False] = ..., **options: Unpack[JsonArguments]
) -> Flow[Any]: ...
@overload
def read_json(
    paths: PathArgument, *, with_path: Literal[True], **options: Unpack[JsonArguments]
) -> Flow[tuple[str, Any]]: ...
@overload
def read_json(
    paths: PathArgument, *, with_path: bool, **options: Unpack[JsonArguments]
) -> Flow[Any]: ...
def read_json(
    paths: PathArgument,
    *,
    encoding: str = "utf-8-sig",
    on_error: OnError = "raise",
    with_path: bool = False,
    partitions: bool = False,
    storage_options: StorageArgument = None,
) -> Flow[Any]:
    """The items of the array that `json.load` gives for each file. Any other value is one record.

    An array is read a few items at a time, so it may be of any size. `on_error`, `with_path` and
    `partitions` are as in `read_csv`.

    >>> import flowmr as fm, pathlib
    >>> _ = pathlib.Path("towns.json").write_text('[{"name": "Oslo"}, {"name": "Moss"}]')
    >>> fm.read_json("towns.json").collect()
    [{'name': 'Oslo'}, {'name': 'Moss'}]
    """
    load_api_for_files(paths)
    from flowmr.formats.json.array_reader import JsonArraySource
    from flowmr.io.files.paths import Paths

    files = Paths.of(paths, storage_options)
    return _read(
        JsonArraySource(
            files, encoding=encoding, on_error=on_error, with_path=with_path, partitions=partitions
        )
    )


@overload
def read_csv(
    paths: PathArgument, *, with_path: Literal[False] = ..., **options: Unpack[CsvArguments]
) -> Flow[dict[str, Any]]: ...
@overload
def read_csv(
    paths: PathArgument, *, with_path: Literal[True], **options: Unpack[CsvArguments]
) -> Flow[tuple[str, dict[str, Any]]]: ...
@overload
def read_csv(
    paths: PathArgument, *, with_path: bool, **options: Unpack[CsvArguments]
) -> Flow[Any]: ...
def read_csv(
    paths: PathArgument,
    *,
    types: Mapping[str, Callable[[str], Any]] | None = None,
    names: Sequence[str] | None = None,
    delimiter: str | None = None,
    quote: str | None = '"',
    comment: str | None = None,
    skip_rows: int = 0,
    decimal: str = ".",
    thousands: str | None = None,
    null_values: str | Iterable[str] = (),
    escape: str | None = None,
    pad: bool = False,
    encoding: str = "utf-8-sig",
    on_error: OnError = "raise",
    with_path: bool = False,
    partitions: bool = False,
    storage_options: StorageArgument = None,
) -> Flow[Any]:
    r"""The rows of CSV files, as `csv.DictReader` gives them. No type is inferred.

    Args:
        types: a callable for each column to convert. An empty cell in such a column is None.
        names: the columns of files that have no header.
        delimiter: by default, whichever of `,` `;` tab and `|` fits each file's first rows.
            With a space after it, as in ", ", spaces at the start of a cell are dropped.
        quote: the character that quotes a cell, or None if quotes are ordinary text.
        comment: what a line to pass over begins with.
        skip_rows: the number of lines above each file's header.
        decimal, thousands: how the numbers in typed columns are written.
        null_values: the cells that mean None, in any column, such as "NA".
        escape: a character that makes the next one ordinary text. With a backslash, `\n` is a
            newline and `\N` is None, as in a database's dump.
        pad: whether a row with too few cells is filled with None, and is not an error.
        on_error: "raise", "skip" or `dead_letter(path)`, for rows that cannot be read.
        with_path: give `(path, row)`.
        partitions: add a column for each `name=value` directory above a file.

    >>> import flowmr as fm, pathlib
    >>> _ = pathlib.Path("stock.csv").write_text("sku;price\n007;1,50\n008;\n")
    >>> fm.read_csv("stock.csv", types={"price": float}, decimal=",").collect()
    [{'sku': '007', 'price': 1.5}, {'sku': '008', 'price': None}]
    """
    load_api_for_files(paths)
    from flowmr.formats.csv.reader import CsvSource
    from flowmr.io.files.paths import Paths

    source = CsvSource(
        Paths.of(paths, storage_options),
        types=types,
        names=names,
        delimiter=delimiter,
        quote=quote,
        comment=comment,
        skip_rows=skip_rows,
        decimal=decimal,
        thousands=thousands,
        null_values=null_values,
        escape=escape,
        pad=pad,
        encoding=encoding,
        on_error=on_error,
        with_path=with_path,
        partitions=partitions,
    )
    return _read(source)


def read_files(
    paths: PathArgument, *, storage_options: StorageArgument = None
) -> Flow[tuple[str, bytes]]:
    """One `(path, content)` for each file. A compressed file gives what it holds.

    >>> import flowmr as fm, pathlib
    >>> _ = pathlib.Path("logo.bin").write_bytes(b"GIF89a")
    >>> fm.read_files("*.bin").collect()
    [('logo.bin', b'GIF89a')]
    """
    load_api_for_files(paths)
    from flowmr.io.files.paths import Paths
    from flowmr.io.files.whole_files import WholeFileSource

    return _read(WholeFileSource(Paths.of(paths, storage_options)))


def _read(source: Source) -> Flow[Any]:
    from flowmr.api.flow import Flow

    return Flow._read(source)
