"""Bytes into text.

UTF-8 and one-byte encodings can be cut at any line feed, and decoded a segment at a time. Any other
encoding is turned into UTF-8 as it is read, so that parsers see only those two kinds.
"""

from __future__ import annotations

import codecs
import io
from collections.abc import Callable
from typing import TypeAlias

from flowmr.errors import ConfigError, InputError
from flowmr.structs import struct

# Fills the start of a buffer and gives the count, which is zero only at the end.
ReadInto: TypeAlias = Callable[[memoryview], int]

_MIN_READ, _MAX_READ = 64 << 10, 4 << 20
_ASCII = [chr(byte) for byte in range(128)]


@struct(frozen=True)
class Encoding:
    # The codec's own name for itself.
    name: str
    errors: str
    # It is turned into UTF-8 as it is read.
    transcoded: bool

    @classmethod
    def of(cls, name: str, errors: str = "strict") -> Encoding:
        try:
            "".encode(name)
            codecs.lookup_error(errors)
        except (LookupError, TypeError) as error:
            raise ConfigError(
                f"encoding={name!r}, errors={errors!r} cannot be used ({error}). "
                "They take the same values as in open()."
            ) from None
        codec = codecs.lookup(name)
        if codec.name in ("utf-8", "utf-8-sig"):
            return cls(codec.name, errors, transcoded=False)
        characters = [
            codec.incrementaldecoder("replace").decode(bytes([byte])) for byte in range(256)
        ]
        return cls(codec.name, errors, transcoded=characters[:128] != _ASCII or not all(characters))

    @property
    def utf8(self) -> bool:
        """Whether parsers get UTF-8, either from the file or by transcoding."""
        return self.transcoded or self.name.startswith("utf-8")

    def decode(self, data: bytes, errors: str | None = None) -> str:
        if self.transcoded:
            return data.decode("utf-8", "surrogatepass")
        return data.decode("utf-8" if self.utf8 else self.name, errors or self.errors)

    def encode(self, text: str) -> bytes:
        """The bytes that a parser would get for this text."""
        return text.encode("utf-8" if self.utf8 else self.name, "surrogateescape")

    def explain_error(self, error: UnicodeError) -> str:
        what = str(error)
        if isinstance(error, UnicodeDecodeError):
            what = f"byte 0x{error.object[error.start]:02x}: {error.reason}"
        return (
            f"this is not {self.name.removesuffix('-sig')} text ({what}). Give the file's own "
            'encoding, such as encoding="cp1252" or encoding="utf-16".'
        )


class Transcoder:
    """Reads text in another encoding as UTF-8. All the text before a bad byte is given first."""

    def __init__(self, read_into: ReadInto, encoding: Encoding, name: str) -> None:
        self._read_into = read_into
        self._encoding = encoding
        self._name = name
        self._decoder = codecs.getincrementaldecoder(encoding.name)(encoding.errors)
        self._ready = io.BytesIO()
        self._line = 1
        self._error: UnicodeError | None = None

    def read_into(self, target: memoryview) -> int:
        if not (count := self._ready.readinto(target)):
            self._ready = io.BytesIO(self._transcode(len(target)))
        return count or self._ready.readinto(target)

    def _transcode(self, size: int) -> bytes:
        buffer = memoryview(bytearray(min(max(size, _MIN_READ), _MAX_READ)))
        while self._error is None:
            data = bytes(buffer[: self._read_into(buffer)])
            text = self._decode(data)
            self._line += text.count("\n")
            if text or not (data or self._error):
                return text.encode("utf-8", "surrogatepass")
        raise InputError(self._encoding.explain_error(self._error), self._name, self._line)

    def _decode(self, data: bytes) -> str:
        state = self._decoder.getstate()
        try:
            return self._decoder.decode(data, final=not data)
        except UnicodeError as error:
            self._error = error
        if not isinstance(self._error, UnicodeDecodeError):
            return ""
        bad = len(self._error.object) - self._error.start
        self._decoder.setstate(state)
        return self._decoder.decode(data[: max(0, len(data) - bad)])
