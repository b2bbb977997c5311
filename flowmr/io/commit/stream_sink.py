"""Output that cannot be staged or taken back: standard output, pipes and devices.

After a worker's death the flow is rolled back, and repeats some of what was already written. Those
bytes are skipped, and a checksum confirms that they are the same as before.
"""

from __future__ import annotations

import os
import stat
import sys
import zlib
from contextlib import ExitStack, suppress
from typing import Any, BinaryIO, cast

from flowmr.config.options import Options
from flowmr.errors import PlanError, WorkerError
from flowmr.io.commit.encoder import EncodedPart, Encoder
from flowmr.io.commit.staging import translate_write_errors
from flowmr.operators.protocols import Sink

_STDOUT = ("-", "/dev/stdout")
# These may lead to a regular file, but one that a shell has opened and may be appending to.
_DESCRIPTORS = ("/dev/stderr", "/dev/fd/", "/proc/self/fd/")


def is_stream(path: str) -> bool:
    if path in _STDOUT or path.startswith(_DESCRIPTORS):
        return True
    try:
        mode = os.stat(path).st_mode
    except OSError:
        return False
    return not stat.S_ISREG(mode) and not stat.S_ISDIR(mode)


class StreamSink(Sink):
    accepts_endless = True
    shows_output_early = True

    def __init__(self, call: str, path: str, encoder: Encoder) -> None:
        self.collector = encoder
        self._call = call
        self._path = path
        self._exits = ExitStack()
        self._stream: Any = None
        # Holds the fragments of a format that is not appendable, until the end.
        self._temporary: Any = None
        # The length and the checksum of what has really been written.
        self._written = (0, 0)

    def fingerprint(self) -> str:
        return self._call

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        appendable = self.collector.format.appendable
        if not appendable and (endless or options.checkpoint):
            raise PlanError(
                f"{self._call} writes nothing until the end, so it can neither follow an endless "
                "flow nor go on from a checkpoint. Write to a directory."
            )
        self._records, self._schema, self._begun, *position = saved or self._make_initial_state()
        # The length and the checksum of what the flow has given in this attempt.
        self._position = (position[0], position[1])
        with translate_write_errors(self._call):
            if self._stream is None:
                self._written = self._position
                self._stream = sys.stdout if self._path in _STDOUT else self._open_device()
            if not appendable:
                self._temporary = self._temporary or self._open_temporary(options)
                self._temporary.truncate(self._position[0])

    def accept(self, part: EncodedPart) -> None:
        with translate_write_errors(self._call):
            for fragment in part.fragments:
                self._schema, data = self.collector.reconcile(fragment, self._schema)
                self._emit_header()
                self._emit(data)
        self._records += part.records

    def prepare(self) -> list[Any]:
        return [self._records, self._schema, self._begun, *self._position]

    def publish(self) -> None:
        pass

    def finish(self) -> int:
        with translate_write_errors(self._call):
            self._emit_header()
            if self._temporary is not None:
                size, _ = self._position
                self._temporary.seek(0)
                stream = getattr(self._stream, "buffer", self._stream)
                self.collector.format.finalize(self._temporary, size, stream, self._schema)
                stream.flush()
            elif self._position != self._written:
                raise self._diverged_error()
        return cast(int, self._records)

    def close(self, keep: bool) -> None:
        self._stream = self._temporary = None
        # Every write was flushed, so a failure here has been reported already.
        with suppress(OSError):
            self._exits.close()

    def _make_initial_state(self) -> list[Any]:
        return [0, self.collector.format.schema, False, 0, 0]

    def _open_device(self) -> BinaryIO:
        return self._exits.enter_context(open(self._path, "ab"))

    def _open_temporary(self, options: Options) -> BinaryIO:
        import tempfile

        file = tempfile.TemporaryFile("a+b", dir=options.temp_dir)  # noqa: SIM115
        return cast(BinaryIO, self._exits.enter_context(file))

    def _emit_header(self) -> None:
        if not self._begun:
            self._begun = True
            self._emit(self.collector.format_header(self._schema))

    def _emit(self, data: bytes) -> None:
        if self._temporary is not None:
            self._position = (self._position[0] + self._temporary.write(data), 0)
            return
        repeated = self._written[0] - self._position[0]
        if repeated > 0:
            self._advance(data[:repeated])
            if repeated <= len(data) and self._position != self._written:
                raise self._diverged_error()
            data = data[repeated:]
        if data:
            self._write(data)
            self._advance(data)
            self._written = self._position

    def _advance(self, data: bytes) -> None:
        length, checksum = self._position
        self._position = (length + len(data), zlib.crc32(data, checksum))

    def _write(self, data: bytes) -> None:
        stream = self._stream
        if hasattr(stream, "buffer"):
            # What the script has printed comes first.
            stream.flush()
            stream = stream.buffer
        elif self._path in _STDOUT:
            # A notebook's standard output takes only text.
            stream.write(data.decode(errors="replace"))
            data = b""
        rest = memoryview(data)
        while rest:
            rest = rest[stream.write(rest) :]
        stream.flush()

    def _diverged_error(self) -> WorkerError:
        return WorkerError(
            f"a worker died after {self._call} had written part of a result that does not come "
            "in the same order twice. Sort the flow, or write to a file."
        )
