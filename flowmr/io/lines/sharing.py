"""Who reads a file that cannot be cut into ranges, such as a compressed one.

One worker can read it whole, while other workers read other files. Or the driver can read it and
share its text among all the mappers, which is faster if the files are few and the steps are slow.
"""

from __future__ import annotations

from itertools import accumulate

from flowmr.config.options import Options
from flowmr.io.files.input_file import InputFile

# How much of a file's text the driver reads before it trusts its timing, and the most that a worker
# may be asked to read again.
_MIN_TIMED, _MAX_REREAD = 4 << 20, 64 << 20
# Sharing costs the driver more than the reading that is timed, so a worker may be this much slower.
_TOLERANCE = 1.5


class SharingChoice:
    def __init__(self, files: list[InputFile], options: Options) -> None:
        self._files, self._options = files, options
        # The stored size of each file and all those after it.
        self._sizes_left = list(accumulate(file.size for file in reversed(files)))[::-1]
        # In bytes of text a second, as they were when a file was first handed over.
        self._rates: tuple[float, float] | None = None

    def is_small(self, index: int) -> bool:
        """Whether a worker can read it whole and leave no mapper idle, whatever the steps cost."""
        file, options = self._files[index], self._options
        if file.streamed:
            return False
        if file.size <= min(options.chunk_size, self._sizes_left[0] // options.mappers):
            return True
        # No epoch comes within a split, and a multiplexing driver holds a split in memory.
        any_size = options.reader == "parallel" and not options.checkpoint
        return any_size and file.size <= self._sizes_left[index] // options.mappers

    def is_faster_whole(self, index: int) -> bool:
        """Whether it should go to one worker, by the timing of an earlier file."""
        return self._rates is not None and self._favours_workers(index, *self._rates)

    def should_hand_over(self, index: int, offset: int, reading: float, mapping: float) -> bool:
        """Whether the driver, at `offset` in the file's text, should leave the rest to one worker.

        `reading` is the driver's rate, and `mapping` is one mapper's.
        """
        timed = _MIN_TIMED <= offset <= _MAX_REREAD and reading and mapping
        if not (timed and self._favours_workers(index, reading, mapping)):
            return False
        self._rates = reading, mapping
        return True

    def _favours_workers(self, index: int, reading: float, mapping: float) -> bool:
        file, options = self._files[index], self._options
        if file.streamed or options.reader != "parallel":
            return False
        at_once = min(options.mappers, self._sizes_left[index] / max(file.size, 1))
        whole = at_once / (1 / reading + 1 / mapping)
        shared = min(reading, options.mappers * mapping)
        # A checkpoint within the file is given up only for a clear gain.
        return whole > shared * (_TOLERANCE if options.checkpoint else 1 / _TOLERANCE)
