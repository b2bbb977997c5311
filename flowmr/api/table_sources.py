"""The sources that read typed tables. They need `flowmr[arrow]`.

See `early_start` for why this module imports late.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from flowmr.api.early_start import load_api_for_files

if TYPE_CHECKING:
    from flowmr.api.flow import Flow
    from flowmr.api.reader_arguments import ParquetArguments
    from flowmr.io.files.paths import PathArgument
    from flowmr.io.files.storage_options import StorageArgument


@overload
def read_parquet(
    paths: PathArgument, *, with_path: Literal[False] = ..., **options: Unpack[ParquetArguments]
) -> Flow[dict[str, Any]]: ...
@overload
def read_parquet(
    paths: PathArgument, *, with_path: Literal[True], **options: Unpack[ParquetArguments]
) -> Flow[tuple[str, dict[str, Any]]]: ...
@overload
def read_parquet(
    paths: PathArgument, *, with_path: bool, **options: Unpack[ParquetArguments]
) -> Flow[Any]: ...
def read_parquet(
    paths: PathArgument,
    *,
    columns: Sequence[str] | None = None,
    with_path: bool = False,
    storage_options: StorageArgument = None,
) -> Flow[Any]:
    """The rows of Parquet files as dicts, with the columns of `name=value` directories restored.

    Only the columns that the flow uses are read, and a filter may skip whole row groups. With
    `with_path`, each record is `(path, row)`.

    >>> import flowmr as fm
    >>> rows = fm.from_iterable([{"year": 2024, "city": "Oslo"}])
    >>> rows.write_parquet("trips/", partition_by="year")
    1
    >>> fm.read_parquet("trips/").collect()
    [{'year': 2024, 'city': 'Oslo'}]
    """
    load_api_for_files(paths)
    from flowmr.api.flow import Flow
    from flowmr.formats.parquet.reader import ParquetSource
    from flowmr.io.files.paths import Paths

    files = Paths.of(paths, storage_options)
    return Flow._read(ParquetSource(files, columns=columns, with_path=with_path))


def from_arrow(data: Any) -> Flow[dict[str, Any]]:
    """The rows, as dicts, of anything with `__arrow_c_stream__`: pyarrow, pandas, Polars, DuckDB.

    >>> import flowmr as fm, pyarrow
    >>> fm.from_arrow(pyarrow.table({"n": [1, None]})).collect()
    [{'n': 1}, {'n': None}]
    """
    from flowmr.api.flow import Flow
    from flowmr.formats.arrow.reader import ArrowSource

    return Flow._read(ArrowSource(data))
