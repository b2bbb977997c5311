"""Record ends that the workers find ahead of the driver, so that it need not read the file.

Where a quoted cell may hold a newline, only a scan from a known record end can find the next. A
worker scans a region from a guess, the last newline before it. The driver uses the result only if
it holds an end that the driver already knows, since the scan is right from there on. The driver
never waits for a region: it scans for itself what is not ready.
"""

from __future__ import annotations

from bisect import bisect_right
from functools import partial
from typing import TYPE_CHECKING

from flowmr.io.files.paths import InputFile
from flowmr.io.lines.segments import LineParser, RecordEndScanner
from flowmr.io.protocols import Mappers

if TYPE_CHECKING:
    from concurrent.futures import Future

# Text is scanned in steps that stay in the processor's cache. Each gives its last record end.
STEP = 256 << 10
_REGION = 64 * STEP
_MAX_REGIONS_AHEAD = 32


class RecordIndex:
    def __init__(self, file: InputFile, parser: LineParser, mappers: Mappers) -> None:
        self._file, self._parser, self._mappers = file, parser, mappers
        self._regions: dict[int, Future[list[int]]] = {}
        self._next_region = 1

    def skip(self, start: int, target: int) -> int:
        """The last indexed record end from `start`, which is one, up to `target`."""
        self._request_regions(start)
        while start in (ends := self._ends_of_region((start + STEP - 1) // _REGION)):
            furthest = ends[bisect_right(ends, target) - 1]
            if furthest == start:
                break
            start = furthest
        return start

    def _request_regions(self, start: int) -> None:
        """The index reaches further ahead as more is read, since a run may stop early."""
        current = start // _REGION
        ahead = min(8 * start // _REGION, _MAX_REGIONS_AHEAD)
        last = min(current + ahead, self._file.size // _REGION)
        for region in range(max(self._next_region, current + 1), last + 1):
            scan = partial(_scan_region, self._file, self._parser, region * _REGION)
            self._regions[region], self._next_region = self._mappers.submit(scan), region + 1
        self._regions = {n: ends for n, ends in self._regions.items() if n >= current}

    def _ends_of_region(self, region: int) -> list[int]:
        ends = self._regions.get(region)
        return ends.result() if ends and ends.done() else []


def _scan_region(file: InputFile, parser: LineParser, start: int) -> list[int]:
    """The guess, and then each step's last record end, supposing that the guess is one too."""
    before = file.read(start - STEP, start)
    guess = before.rfind(parser.newline) + 1
    if not guess:
        return []
    ends, find_end = [start - STEP + guess], RecordEndScanner(parser)
    find_end(before[guess:])
    for position in range(start, min(start + _REGION, file.size), STEP):
        if found := find_end(file.read(position, min(position + STEP, file.size))):
            ends.append(position + found)
    return ends
