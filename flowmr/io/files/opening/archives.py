"""The members of tar and zip files, in the order in which they are stored.

A member is named as if the archive were a directory, as in `logs.tar.gz/2024/app.log`, and is
passed over by a directory's rule. A tar file is read once, from start to end.
"""

from __future__ import annotations

import io
import posixpath
import shutil
import stat
import tarfile
import tempfile
import zipfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any, BinaryIO, TypeAlias, cast

from flowmr.errors import FlowError, InputError
from flowmr.io.files.byte_stream import ByteStream
from flowmr.io.files.compression import find_archive_suffix, remove_archive_suffix
from flowmr.io.files.filesystems import translate_read_errors
from flowmr.io.files.finding.pattern import is_data
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.opening.signatures import is_plain_text, refuse_binary

Members: TypeAlias = Generator[tuple[InputFile, BinaryIO], None, None]

# `tarfile` copies its whole buffer for each header, so a larger one would slow small members.
_TAR_BUFFER = 64 << 10
_ZIP_ENCRYPTED = 1
_HEAD_BYTES = 512


def read_tar(archive: InputFile, stream: ByteStream) -> Members:
    if (head := stream.peek())[257:262] != b"ustar":
        refuse_binary(head, archive)
    names = _MemberNames(archive)
    with _translate_damage(archive):
        # Reading past the end marker checks a compressed file's checksum, and finds an archive
        # that `cat` joined on.
        tar: Any = tarfile.open(  # noqa: SIM115 - it holds nothing to close
            fileobj=cast(IO[bytes], stream),
            mode="r|",
            bufsize=_TAR_BUFFER,
            ignore_zeros=True,
            tarinfo=_make_strict_header(),
        )
    while True:
        with _translate_damage(archive):
            header = tar.next()
        tar.members.clear()
        if header is None:
            break
        if header.isreg() and (member := names.admit(header.name, header.size)):
            yield _wrap_member(member, tar.extractfile(header))
    names.refuse_if_none()


def read_zip(archive: InputFile, stream: ByteStream, stored: BinaryIO) -> Members:
    """`stream` reads from `stored`."""
    if not (head := stream.peek()).startswith(b"PK"):
        refuse_binary(head, archive)
    names = _MemberNames(archive)
    with ExitStack() as stack:
        # A zip file's index is at its end.
        if archive.sequential or not stored.seekable():
            with translate_read_errors(archive.name):
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(cast(BinaryIO, stream), copy)
            stored = copy
        with _translate_damage(archive):
            index = stack.enter_context(zipfile.ZipFile(stored))
        for entry in index.infolist():
            # Some Windows tools separate directories with a backslash.
            name = entry.filename.replace("\\", "/")
            if name.endswith("/") or stat.S_ISLNK(entry.external_attr >> 16):
                continue
            if member := names.admit(name, entry.file_size):
                yield _wrap_member(member, _open_zip_member(index, entry, member))
    names.refuse_if_none()


class _MemberNames:
    def __init__(self, archive: InputFile) -> None:
        self._archive = archive
        # Hashes, which take less memory than the names.
        self._seen: set[int] = set()
        self._is_finished_output = False

    def admit(self, name: str, size: int) -> InputFile | None:
        """The member as a file, or None if it is to be passed over."""
        name = posixpath.normpath("/" + name).lstrip("/")
        *directories, last = name.split("/")
        self._is_finished_output |= last == "_SUCCESS"
        if not (is_data(last, False) and all(is_data(each, True) for each in directories)):
            return None
        if hash(name) in self._seen:
            raise InputError(
                f"this archive holds two versions of {name}. Extract it, and read the files.",
                self._archive.name,
            )
        self._seen.add(hash(name))
        # Only its suffix is taken from a member's path.
        return InputFile("/" + name, f"{self._archive.name}/{name}", size)

    def refuse_if_none(self) -> None:
        if not (self._seen or self._is_finished_output):
            message = "this archive holds no files, apart from names that begin with '_' or '.'."
            raise InputError(message, self._archive.name)


class _MemberReader(io.RawIOBase):
    """It cannot seek, since a member may have to be inflated again for that."""

    def __init__(self, content: Any, member: InputFile) -> None:
        self._content, self._member = content, member

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _translate_damage(self._member):
            return int(self._content.readinto(buffer))

    def close(self) -> None:
        self._content.close()
        super().close()


def _wrap_member(member: InputFile, content: Any) -> tuple[InputFile, BinaryIO]:
    """pandas gives the plain text in `a.csv.tar.gz` that same name, so such a suffix may lie."""
    if find_archive_suffix(member.path)[1]:
        with _translate_damage(member):
            head = content.peek(_HEAD_BYTES)[:_HEAD_BYTES]
        if is_plain_text(head):
            member = replace(member, path=remove_archive_suffix(member.path))
    return member, cast(BinaryIO, _MemberReader(content, member))


def _open_zip_member(index: zipfile.ZipFile, entry: zipfile.ZipInfo, member: InputFile) -> Any:
    if entry.flag_bits & _ZIP_ENCRYPTED:
        message = "this member is encrypted. Extract it with its password, and read the file."
        raise InputError(message, member.name)
    with _translate_damage(member):
        try:
            return index.open(entry)
        except NotImplementedError:
            method = zipfile.compressor_names.get(entry.compress_type, entry.compress_type)  # type: ignore[attr-defined]
            raise InputError(
                f"this member is compressed by a method that Python cannot read ({method}). "
                "Extract it with `7z x`, and read the file.",
                member.name,
            ) from None


def _make_strict_header() -> type[tarfile.TarInfo]:
    """`tarfile` takes a damaged or missing header for the archive's end, and loses what follows."""
    is_at_end_marker = False

    class StrictHeader(tarfile.TarInfo):
        @classmethod
        def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
            nonlocal is_at_end_marker
            follows_end_marker, is_at_end_marker = is_at_end_marker, False
            try:
                return super().fromtarfile(tar)
            except tarfile.HeaderError as error:
                kind = type(error).__name__
                is_at_end_marker = kind == "EOFHeaderError"
                has_ended = kind in ("EmptyHeaderError", "TruncatedHeaderError")
                if is_at_end_marker or (has_ended and follows_end_marker):
                    raise
                raise tarfile.ReadError("it is cut short" if has_ended else str(error)) from None

    return StrictHeader


@contextmanager
def _translate_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except (FlowError, MemoryError):
        raise
    except Exception as error:
        cause = str(error) or "it is cut short"
        message = f"the archive is damaged, or is not one ({cause}). Copy or make it again."
        raise InputError(message, file.name) from error
