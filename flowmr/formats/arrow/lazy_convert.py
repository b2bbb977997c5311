"""The conversions of `map_batches`, which needs pyarrow only once Arrow data appears."""

from collections.abc import Iterable
from typing import Any

from flowmr.batch import Records


def to_arrow(records: Records) -> Any:
    from flowmr.formats.arrow.convert import to_record_batch

    return to_record_batch(records)


def from_arrow(data: Any) -> Iterable[Records]:
    from flowmr.formats.arrow.convert import read_records

    return read_records(data)
