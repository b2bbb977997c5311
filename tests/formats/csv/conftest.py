import pytest
from support.sources import read

from flowmr.formats.csv.reader import CsvSource


@pytest.fixture
def rows(put):
    """Reads some content in every way, and checks that the ways agree."""

    def rows(content, **arguments):
        source = CsvSource(put("a.csv", content), **arguments)
        first, *others = (
            read(source, size, native=native) for size in (1, 999) for native in (0, 1)
        )
        assert all(repr(other) == repr(first) for other in others)
        return first

    return rows
