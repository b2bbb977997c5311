"""Turns staged files into finished ones, under their real names, in the directory `tree`.

    a bucket               is divided into a staged file for each of its directories
    an appendable format   is renamed
    any other              is converted; a large file in pieces, which are then joined

A staged file is removed only once what was made of it is durable, and the work on a file that is
still there starts afresh. So all of this can be cut short anywhere, and repeated.
"""

from __future__ import annotations

import os
import pickle
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import groupby, pairwise
from typing import Any

from flowmr.errors import OutputError
from flowmr.io.commit.buckets import Chunk, find_bucket, is_bucket, read_chunks
from flowmr.io.commit.encoder import ROW_OVERHEAD, Encoder
from flowmr.io.commit.partition_by import RowGroups
from flowmr.io.commit.staged_files import FileSinkState, Rounds, StagedFile, StagedFiles, run_here
from flowmr.io.commit.staging import PARTED, TREE, Permit, list_ancestors, load_plain
from flowmr.io.files.compression import compress
from flowmr.structs import struct

# A bucket's rows are grouped, and then held before they are written, this many bytes at a time.
_WINDOW_BYTES = 64 << 20
_WINDOW_MEMORY_DIVISOR = 8
# `divide` puts files together until they hold this much.
_GROUP_BYTES = 16 << 20


@struct(frozen=True)
class Assembler:
    """The driver calls `rounds`. The tasks are its other methods, so it is pickled with them."""

    permit: Permit
    encoder: Encoder
    # The output's schema.
    known: Any
    # What one worker may use.
    memory: int

    def rounds(self, files: list[StagedFile], numbers: dict[str, int]) -> Rounds:
        self.permit.make_directories([f"{TREE}/"])
        plain, buckets = _find_buckets(files, numbers)
        if unparted := [each for each in buckets if self._is_staged(each[0])]:
            yield [partial(self._part_bucket, *each) for each in unparted]
        plain += (file for bucket, _ in buckets for file in next(self._read_receipt(bucket)))
        yield from self._finish_files(plain)

    def list_names(self, files: list[StagedFile], numbers: dict[str, int]) -> Iterator[str]:
        """The names of all the finished files."""
        plain, buckets = _find_buckets(files, numbers)
        yield from (file.name for file in plain)
        for bucket, _ in buckets:
            _, names = self._read_receipt(bucket)
            yield from names

    def divide(
        self, files: list[StagedFile], numbers: dict[str, int]
    ) -> Iterator[list[StagedFile]]:
        """Groups of files, each of which can be given to `rounds` without the others."""
        plain, buckets = _find_buckets(files, numbers)
        for bucket, begun in buckets:
            yield [*(file for file, _ in begun), bucket]
        group, size = [], 0
        for file in plain:
            group.append(file)
            size += file.size
            if size >= _GROUP_BYTES or file is plain[-1]:
                yield group
                group, size = [], 0

    def check_directories(self, files: list[StagedFile]) -> None:
        """Refuse partitions that this disk takes for the same, which two groups would not see."""
        self._make_directories([file for file in files if not is_bucket(file.name)])

    def find_path(self, file: StagedFile) -> str:
        return self.permit / f"{TREE}/{file.name}"

    def _is_staged(self, file: StagedFile) -> bool:
        """False once it is finished. A file that lacks any of its bytes is never finished."""
        try:
            size = os.path.getsize(path := self.permit / file.staged)
        except FileNotFoundError:
            return False
        if size != file.size:
            raise OSError(f"the staged file {path} has {size:,} bytes, and not {file.size:,}")
        return True

    def _finish_files(self, files: list[StagedFile]) -> Rounds:
        directories = self._make_directories(files)
        files = list(filter(self._is_staged, files))
        if self.encoder.format.appendable:
            for file in files:
                self.permit.set_file_mode(self.permit / file.staged)
                os.rename(self.permit / file.staged, self.find_path(file))
        elif files:
            yield [task for file in files for task in self._plan_conversion(file)]
            if joins := [partial(self._join, file) for file in files if file.cuts]:
                yield joins
        if self.permit.durable:
            ancestors = list_ancestors(directories)
            self.permit.sync(*(self.permit / each for each in ancestors), self.permit.path)

    def _make_directories(self, files: list[StagedFile]) -> set[str]:
        directories = {f"{TREE}/{file.directory}" for file in files}
        self.permit.make_directories(directories)
        if len({os.stat(self.permit / each).st_ino for each in directories}) < len(directories):
            raise OutputError(
                f"{self.permit.call}: two partitions differ only in case, which this disk ignores"
            )
        return directories

    def _plan_conversion(self, file: StagedFile) -> list[partial[None]]:
        if not file.cuts:
            return [partial(self._convert_whole, file)]
        pieces = zip(self._list_pieces(file), pairwise([0, *file.cuts, file.size]), strict=True)
        return [partial(self._convert, file.staged, *bounds, path) for path, bounds in pieces]

    def _list_pieces(self, file: StagedFile) -> list[str]:
        return [self.permit / f"{file.staged}-piece-{start}" for start in (0, *file.cuts)]

    def _convert(self, name: str, start: int, stop: int, path: str) -> None:
        with self.permit.held(), open(self.permit / name, "rb") as staged, open(path, "wb") as out:
            staged.seek(start)
            self.encoder.format.finalize(staged, stop, out, self.known)

    def _convert_whole(self, file: StagedFile) -> None:
        with self.permit.held():
            self._convert(file.staged, 0, file.size, self.find_path(file))
            self._drop_staged(file)

    def _join(self, file: StagedFile) -> None:
        pieces = self._list_pieces(file)
        with self.permit.held():
            with open(self.find_path(file), "wb") as final:
                self.encoder.format.join(pieces, final)
            self._drop_staged(file)
            for piece in pieces:
                os.unlink(piece)

    def _drop_staged(self, file: StagedFile) -> None:
        self.permit.set_file_mode(self.find_path(file))
        ancestors = list_ancestors([f"{TREE}/{file.directory}"])
        self.permit.sync(self.find_path(file), *(self.permit / each for each in ancestors))
        os.unlink(self.permit / file.staged)

    def _part_bucket(self, bucket: StagedFile, begun: list[tuple[StagedFile, int]]) -> None:
        """Finish a bucket's files, but for those of several pieces, which need several workers."""
        permit, home = self.permit, f"{PARTED}/{bucket.staged}/"
        window = min(_WINDOW_BYTES, self.memory // _WINDOW_MEMORY_DIVISOR)
        with permit.held():
            shutil.rmtree(permit / home, ignore_errors=True)
            os.makedirs(permit / home)
            staged = StagedFiles(permit, self.encoder, FileSinkState(self.known), True, home)
            for file, next_number in begun:
                staged.adopt(file, next_number)
            for directory, data in self._read_bucket(bucket, window):
                staged.add(directory, self.known, data)
                if staged.held_bytes >= window:
                    run_here(staged.rounds(sync=False))
            run_here(staged.rounds(sync=True))
            files = staged.state.files
            large = [file for file in files if file.cuts]
            if large:
                self._make_directories(files)  # To compare their names with those of the others.
            run_here(self._finish_files([file for file in files if not file.cuts]))
            with open(permit / f"{home}receipt", "wb") as receipt:
                pickle.dump([(f.staged, f.name, f.size, f.cuts) for f in large], receipt)
                pickle.dump([file.name for file in files], receipt)
            permit.sync(permit / f"{home}receipt", permit / home, permit / PARTED, permit.path)
            for file in (bucket, *(file for file, _ in begun)):
                os.unlink(permit / file.staged)
                # A bucket that came back after a loss of power would need the files that it adopts.
                permit.sync(permit.path)

    def _read_receipt(self, bucket: StagedFile) -> Iterator[list[Any]]:
        """Its unfinished files, and then the names of all, which the driver seldom needs."""
        with open(self.permit / f"{PARTED}/{bucket.staged}/receipt", "rb") as receipt:
            yield [StagedFile(*fields) for fields in load_plain(receipt)]
            yield load_plain(receipt)

    def _read_bucket(self, bucket: StagedFile, window: int) -> Iterator[tuple[str, bytes]]:
        """Directories, each with some of its rows in the form that they are appended in."""
        chunks = read_chunks(self.permit / bucket.staged)
        for is_parted, run in groupby(chunks, lambda chunk: isinstance(chunk.where, str)):
            if not is_parted:
                yield from self._part_chunks(run, window)
                continue
            for schema, where, data in run:
                yield str(where), self.encoder.conform(data, schema, self.known)

    def _part_chunks(self, chunks: Iterator[Chunk], window: int) -> Iterator[tuple[str, bytes]]:
        output = self.encoder.format
        while True:
            rows, directories = bytearray(), list[str]()
            for schema, where, data in chunks:
                assert not isinstance(where, str)
                rows += data if schema == self.known else output.conform(data, schema, self.known)
                directories += where.decode().split("\n")[:-1]
                if len(rows) + ROW_OVERHEAD * len(directories) >= window:
                    break
            if not directories:
                return
            groups = RowGroups.of(directories)
            parted = output.regroup(bytes(rows), self.known, groups)
            for directory, data in zip(groups.labels, parted, strict=True):
                yield directory, compress(data, self.encoder.compression)


def _find_buckets(
    files: list[StagedFile], numbers: dict[str, int]
) -> tuple[list[StagedFile], list[tuple[StagedFile, list[tuple[StagedFile, int]]]]]:
    """The files that stand alone, and each bucket with the files that its rows go on from.

    Those are the last parts of its directories, each with the number of the next.
    """
    buckets: dict[str, tuple[StagedFile, list[tuple[StagedFile, int]]]] = {
        file.directory: (file, []) for file in files if is_bucket(file.name)
    }
    if not buckets:
        return list(files), []
    last_parts = {file.directory: file for file in files}
    plain = []
    for file in files:
        if is_bucket(directory := file.directory):
            continue
        if last_parts[directory] is file and (bucket := find_bucket(directory)) in buckets:
            buckets[bucket][1].append((file, numbers[directory]))
        else:
            plain.append(file)
    return plain, list(buckets.values())
