"""Record ends that the workers find ahead of the driver, so that it need not read the file.

Where a record may hold a newline, as in a quoted cell or a JSON array, only a scan from a known
record end can find the next. The first region begins at one. A worker scans each later region from
a guess at the last end before it. The driver uses the result only if it holds an end that it
already knows, since the scan is right from there on. It scans for itself what is not ready soon.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from flowmr.io.files.input_file import InputFile
from flowmr.io.lines.segments import LineParser, RecordEndScanner
from flowmr.io.protocols import Mappers
from flowmr.structs import struct

if TYPE_CHECKING:
    from concurrent.futures import Future

# Text is scanned in steps that stay in the processor's cache. Each gives its last record end.
STEP = 256 << 10
# The driver scans a split of fewer steps than this for less than it costs to ask a worker.
_FEWEST_STEPS = 8
_MAX_REGION_STEPS = 256
_MAX_REGIONS_AHEAD = 16
# A worker that takes longer to answer may be held up by a slow function.
_WAIT_SECONDS = 0.1


@struct()
class _Region:
    stop: int
    scan: Future[list[int]]
    is_late: bool = False

    def wait_for_ends(self) -> list[int]:
        """Empty if they are not ready. Only the first call waits."""
        with suppress(TimeoutError):
            return self.scan.result(0 if self.is_late else _WAIT_SECONDS)
        self.is_late = True
        return []


class RecordIndex:
    def __init__(self, file: InputFile, parser: LineParser, mappers: Mappers) -> None:
        self._file, self._parser, self._mappers = file, parser, mappers
        self._regions: deque[_Region] = deque()

    def skip(self, start: int, target: int) -> int:
        """The last indexed record end from `start`, which is one, up to `target`."""
        if target - start < _FEWEST_STEPS * STEP:
            return start
        self._request_regions(start, target)
        for region in self._regions:
            ends = region.wait_for_ends()
            if start not in ends:
                break
            start = ends[bisect_right(ends, target) - 1]
            if region.stop >= target:
                break
        return start

    def _request_regions(self, start: int, target: int) -> None:
        """Regions grow, and reach further ahead, as more is read, since a run may stop early."""
        regions, largest = self._regions, _MAX_REGION_STEPS * STEP
        # A region's last step is also the step before the next, which holds the next one's guess.
        while regions and regions[0].stop - STEP < start:
            regions.popleft()
        horizon = min(max(target, 8 * start), self._file.size)
        begin = regions[-1].stop if regions else start
        while begin < horizon and len(regions) < _MAX_REGIONS_AHEAD:
            stop = min(max(2 * begin, target), begin + largest)
            stop -= stop % STEP
            scan = partial(_scan_region, self._file, self._parser, begin, stop, bool(regions))
            regions.append(_Region(stop, self._mappers.submit(scan)))
            begin = stop


def _scan_region(
    file: InputFile, parser: LineParser, start: int, stop: int, guesses: bool
) -> list[int]:
    """`start` or the guess, and then each step's last record end, supposing that it is one too."""
    ends, find_end = [start], RecordEndScanner(parser)
    if guesses:
        before = file.read(start - STEP, start)
        guess = parser.guess_last_end(before)
        if guess is None:
            return []
        ends = [start - STEP + guess]
        find_end(before[guess:])
    stop = min(stop, file.size)
    for begin, end in pairwise([start, *range(start - start % STEP + STEP, stop, STEP), stop]):
        if (found := find_end(file.read(begin, end))) is not None:
            ends.append(begin + found)
    return ends
