"""Keeps a trial from writing real output: its sink's, its dead letters and its checkpoint."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.io.commit.file_sink import FileSink
from flowmr.io.commit.stream_sink import StreamSink
from flowmr.operators.collect import Gather
from flowmr.operators.protocols import Sink
from flowmr.runtime.driver.base import Driver
from flowmr.runtime.driver.dead_letters import DeadLetterWriter


def is_writer(sink: Sink) -> bool:
    return sink.fingerprint().startswith("write_")


class DiscardSink(Sink):
    """Stands in for a sink that is never opened. The workers still do their part of its work.

    Like a writer, it gives the number of records.
    """

    def __init__(self, sink: Sink) -> None:
        self._sink, self._is_writer = sink, is_writer(sink)
        # Any other writer, such as a database's, has no collector until it has connected.
        has_collector = not self._is_writer or isinstance(sink, FileSink | StreamSink)
        self.collector = sink.collector if has_collector else Gather()
        self._records = 0

    def fingerprint(self) -> str:
        return self._sink.fingerprint()

    def explain(self) -> str:
        return self._sink.explain()

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        self._records = saved or 0

    def accept(self, part: Any) -> None:
        if self._is_writer:
            self._records += len(part) if isinstance(part, Batch) else part.records

    def prepare(self) -> int:
        return self._records

    def finish(self) -> int:
        return self._records


class _DiscardDeadLetters(DeadLetterWriter):
    def write(self, lines: Iterable[tuple[str, bytes]]) -> None:
        pass


def disable_side_outputs(driver: Driver) -> None:
    """Keep a driver that has not begun from writing dead letters or a checkpoint."""
    driver.dead_letters = _DiscardDeadLetters(())
    driver.replan(replace(driver.options, checkpoint=None))
