"""Knowing a compressed, archived or binary file by its first bytes, whatever it is called.

Such a file must not reach a text parser: a lenient one would make records of it, and a strict one
would blame its encoding. Each signature has a byte that no text has there, so that a header such
as `PAR1,PAR2` or `ORCID` is still read.
"""

import re
from typing import NamedTuple

from flowmr.errors import InputError
from flowmr.io.files.compression import detect_compression, find_archive_suffix
from flowmr.io.files.input_file import InputFile

# How much of a file `refuse_binary` should be given.
HEAD_BYTES = 16 << 10

_SAVE_AS_CSV = "Save the sheet as CSV, and read that."
_CONVERT = "Convert it to Parquet or JSON Lines first."


class _Kind(NamedTuple):
    # What the file begins with, and a pattern for the bytes after that.
    prefix: bytes
    rest: bytes
    name: str
    # What to do. For a kind that flowmr reads, this is the command that gives its text.
    advice: str
    # The suffix by which flowmr reads it, if it does.
    suffix: str = ""


# The bytes of a compressed stream, which soon include a control character.
_BINARY = rb".*?[\0-\x08\x0e-\x1a\x1c-\x1f]"
_ZIP = b"PK\3\4"
_KINDS = (
    _Kind(b"\x1f\x8b\x08", b"", "compressed with gzip", "gzip -dc", ".gz"),
    _Kind(
        b"BZh", rb"[1-9](?=1AY&SY|\x17rE8P)" + _BINARY, "compressed with bzip2", "bzip2 -dc", ".bz2"
    ),
    _Kind(b"\xfd7zXZ\0", b"", "compressed with xz", "xz -dc", ".xz"),
    _Kind(b"\x28\xb5\x2f\xfd", _BINARY, "compressed with zstd", "zstd -dc", ".zst"),
    _Kind(b"P*M\x18\4\0\0\0", b"", "compressed with zstd", "zstd -dc", ".zst"),
    _Kind(
        _ZIP,
        rb".*?xl/(?:workbook|worksheets|_rels|theme|styles)",
        "an Excel workbook",
        _SAVE_AS_CSV,
    ),
    _Kind(_ZIP, rb".{26}mimetype.*?opendocument", "an OpenDocument file", _SAVE_AS_CSV),
    _Kind(_ZIP, rb".{26}(?:\[Content_Types]\.xml|docProps/)", "an Office file", _SAVE_AS_CSV),
    _Kind(b"PK", rb"\x03\x04|\x05\x06|\x07\x08", "a zip archive", "funzip", ".zip"),
    _Kind(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a", b"", "an Excel or other Office file", _SAVE_AS_CSV),
    _Kind(b"7z\xbc\xaf\x27\x1c", b"", "a 7z archive", "Extract it with `7z x` first."),
    _Kind(b"Rar!\x1a\x07", b"", "a RAR archive", "Extract it with `unrar x` first."),
    _Kind(b"\x04\x22\x4d\x18", b"", "compressed with LZ4", "Decompress it with `lz4 -d` first."),
    _Kind(b"\x02\x21\x4c\x18", b"", "compressed with LZ4", "Decompress it with `lz4 -d` first."),
    _Kind(b"\xff\6\0\0sNaPpY", b"", "compressed with Snappy", "Decompress it first."),
    _Kind(b"\x82SNAPPY\0", b"", "compressed with Snappy", "Decompress it first."),
    _Kind(b"\x89LZO\0", b"", "compressed with LZO", "Decompress it with `lzop -d` first."),
    _Kind(b"\x1f\x9d\x90", b"", "compressed with compress", "Decompress it with `gzip -d` first."),
    _Kind(b"]\0\0\x80\0", b"", "compressed with LZMA", "xz -dc", ".xz"),
    _Kind(b"PAR1\x15", b"", "a Parquet file", "Read the file with read_parquet."),
    _Kind(b"Obj\1", rb".*?avro\.", "an Avro file", _CONVERT),
    _Kind(b"ORC", rb"(?:..[\0-\x08]|\n[\0-\x1f])(?=.*?\0).*?[\x80-\xff]", "an ORC file", _CONVERT),
    _Kind(b"ARROW1\0\0", b"", "an Arrow file", "Open it with pyarrow, and use from_arrow."),
    _Kind(b"SEQ\6", b"", "a Hadoop SequenceFile", "Convert it with `hadoop fs -text` first."),
    _Kind(b"SQLite format 3\0", b"", "an SQLite database", "Read it with read_database."),
)
_PREFIXES = tuple(kind.prefix for kind in _KINDS)
_TAR = _Kind(b"", b"", "a tar archive", "tar -xO", ".tar")
# These formats begin with no signature, so a file is known by its name and by not being text.
_UNSIGNED = {
    ".snappy": "Snappy",
    ".lz4": "LZ4",
    ".deflate": "zlib",
    ".lzo_deflate": "LZO",
    ".br": "Brotli",
}
_UNSIGNED_SUFFIXES = tuple(_UNSIGNED)


def refuse_binary(head: bytes, file: InputFile) -> None:
    """Raise if `head`, the start of what should be the text of `file`, is of a known other kind."""
    if kind := _identify(head, file.path):
        raise InputError(f"this is {kind.name}. {_advise(kind, file)}", file.name)


def is_plain_text(head: bytes) -> bool:
    """It has no control character, or is UTF-16, and is not the web page of a failed download."""
    is_text = head.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.match(_BINARY, head, re.DOTALL)
    return is_text and not head.lstrip().startswith(b"<")


def _identify(head: bytes, path: str) -> _Kind | None:
    # A tar file begins with a member's name, which is padded with zeros.
    if head.startswith((b"\0ustar\x0000", b"\0ustar  \0"), 256):
        return _TAR
    if head.startswith(_PREFIXES):
        for kind in _KINDS:
            rest = head[len(kind.prefix) : HEAD_BYTES]
            if head.startswith(kind.prefix) and re.match(kind.rest, rest, re.DOTALL):
                return kind
    if path.endswith(_UNSIGNED_SUFFIXES) and re.match(_BINARY, head[:HEAD_BYTES], re.DOTALL):
        codec = _UNSIGNED[path[path.rindex(".") :]]
        return _Kind(b"", b"", f"compressed with {codec}", "Decompress it first.")
    return None


def _advise(kind: _Kind, file: InputFile) -> str:
    if not kind.suffix:
        return kind.advice
    outer = detect_compression(file.path) or find_archive_suffix(file.path)[1]
    if outer and kind is not _TAR:
        return f"That is what its {outer} compression holds, so decompress it once first."
    if file.pipe:
        return f"Pipe it through `{kind.advice}` first."
    suffix = kind.suffix + outer
    if file.remote or not file.stamp:
        return f"Save it under a name that ends in {suffix}, and read that."
    return f"Rename it so that its name ends in {suffix}."
