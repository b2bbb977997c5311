"""`http://` and `https://`: one GET for each file, which is one version however long it takes.

The requests go through fsspec's session, so that `storage_options` mean what they do there. Its
own files are not used: they turn every status into "not found", and give up after five minutes.
"""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, BinaryIO, cast

import aiohttp
from fsspec.asyn import sync

from flowmr.errors import FlowError, InputError
from flowmr.io.files.compression import detect_compression, find_archive_suffix, open_decompressed
from flowmr.io.files.filesystems import find_filesystem, hide_credentials
from flowmr.io.files.storage_options import hide_secrets

if TYPE_CHECKING:
    from flowmr.io.files.input_file import InputFile

# A download may take any time, but not stay silent for longer than this.
STALL_SECONDS = 300.0
_CONNECT_SECONDS = 30.0
# Enough of a compressed body to see how its content begins.
_HEAD_BYTES = 128 << 10
# Each read is a call into the event loop's thread, and a decompressor asks for only 8 KB.
_RECEIVE_BYTES = 1 << 20
# The content codings that are decoded here: aiohttp would not notice one that is cut short.
_CODINGS = {"gzip": ".gz", "x-gzip": ".gz", "zstd": ".zst"}
_CODINGS_OF_AIOHTTP = ("deflate", "br")
_MAGIC = {".gz": b"\x1f\x8b", ".zst": b"\x28\xb5"}
_CREDENTIALS = (
    " Check that the URL has not expired. If the server needs a token, give it as "
    'storage_options={"headers": {"Authorization": ...}}.'
)


def read_details(system: Any, url: str) -> dict[str, Any]:
    """As `system.info`, but only a page that does not exist is a FileNotFoundError."""
    try:
        # `system.info` would take a `timeout` argument for its own.
        return dict(sync(system.loop, partial(system._info, url, **_choose_timeout(system))))
    except FileNotFoundError as error:
        cause = error.__cause__ or error
        if getattr(cause, "status", None) == HTTPStatus.NOT_FOUND and _is_glob(url):
            raise FileNotFoundError from None
        raise _explain(cause, hide_credentials(url)) from None


def open_download(file: InputFile) -> BinaryIO:
    """The file's bytes, with any coding that was added for the transfer taken off."""
    download = _Download(file, decodes=False)
    if download.coding in _CODINGS_OF_AIOHTTP:
        download.close()
        download = _Download(file, decodes=True)
    suffix = _CODINGS.get(download.coding)
    if not suffix or _is_own_compression(file, download, suffix):
        return cast(BinaryIO, download)
    return cast(BinaryIO, _Decoded(download, suffix, file))


class _Download(io.RawIOBase):
    _response: Any = None

    def __init__(self, file: InputFile, decodes: bool) -> None:
        self._file, self._ahead = file, io.BytesIO()
        self._system, url = find_filesystem(file.path, file.storage_options)
        with _translate_errors(file):
            sync(self._system.loop, self._request, url, decodes)
        self.coding = self._response.headers.get("Content-Encoding", "").strip().lower()

    def peek(self, size: int) -> bytes:
        """The first `size` bytes, or all if there are fewer. Call it before any read."""
        head = b""
        while len(head) < size and (more := self._receive(size - len(head))):
            head += more
        self._ahead = io.BytesIO(head)
        return head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._ahead.readinto(buffer):
            return count
        self._ahead = io.BytesIO(self._receive(max(len(buffer), _RECEIVE_BYTES)))
        return self._ahead.readinto(buffer)

    def readall(self) -> bytes:
        return self._ahead.read() + self._receive(-1)

    def close(self) -> None:
        if self._response is not None and not self.closed:
            self._system.loop.call_soon_threadsafe(self._response.close)
        super().close()

    async def _request(self, url: str, decodes: bool) -> None:
        system = self._system
        settings = system.kwargs | _choose_timeout(system) | {"auto_decompress": decodes}
        session = await system.set_session()
        self._response = await session.get(system.encode_url(url), **settings)
        self._response.raise_for_status()

    def _receive(self, size: int) -> bytes:
        with _translate_errors(self._file):
            return bytes(sync(self._system.loop, self._response.content.read, size))


class _Decoded(io.RawIOBase):
    def __init__(self, download: _Download, suffix: str, file: InputFile) -> None:
        self._download, self._file = download, file
        self._decoder: Any = open_decompressed(cast(BinaryIO, io.BufferedReader(download)), suffix)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _translate_errors(self._file):
            return int(self._decoder.readinto(buffer))

    def close(self) -> None:
        self._download.close()
        super().close()


def _is_own_compression(file: InputFile, download: _Download, suffix: str) -> bool:
    """Many servers give a stored .gz file's compression as its coding. A few compress it again."""
    own = detect_compression(file.path) or find_archive_suffix(file.path)[1]
    if own != suffix:
        return False
    head = download.peek(_HEAD_BYTES)
    with suppress(Exception), open_decompressed(io.BytesIO(head), suffix) as decoded:
        return decoded.read(2) != _MAGIC[suffix]
    return True


def _choose_timeout(system: Any) -> dict[str, Any]:
    if "timeout" in system.kwargs or "timeout" in system.client_kwargs:
        return {}
    limits = aiohttp.ClientTimeout(None, sock_connect=_CONNECT_SECONDS, sock_read=STALL_SECONDS)
    return {"timeout": limits}


def _is_glob(url: str) -> bool:
    return any(character in url.partition("?")[0].split("/", 3)[-1] for character in "*[")


@contextmanager
def _translate_errors(file: InputFile) -> Iterator[None]:
    with hide_secrets(file.storage_options):
        try:
            yield
        except (FlowError, MemoryError):
            raise
        except Exception as error:
            # The error is not chained, because aiohttp's messages quote the whole URL.
            raise _explain(error, file.name) from None


def _explain(error: BaseException, name: str) -> InputError:
    if isinstance(error, aiohttp.TooManyRedirects):
        return InputError("the server redirects it again and again.", name)
    if isinstance(error, aiohttp.ClientResponseError) and error.status >= HTTPStatus.BAD_REQUEST:
        status = error.status
        advice = " Try again later." if status >= 500 or status == 429 else " Check the URL."
        advice = _CREDENTIALS if status in (401, 403) else advice
        answer = f"{status} {error.message}".strip()
        return InputError(f"the server answered {answer}.{advice}", name)
    if isinstance(error, TimeoutError):
        message = "the server stopped sending, and the download timed out. Try again later."
    elif isinstance(error, aiohttp.ClientPayloadError | EOFError):
        message = "the download was cut short. Try again."
    elif isinstance(error, TypeError) and "unexpected keyword argument" in str(error):
        message = (
            f"storage_options has a name that HTTP does not take ({error}). "
            'Give a header as storage_options={"headers": {"Authorization": ...}}.'
        )
    else:
        message = f"this cannot be read: {type(error).__name__}: {hide_credentials(str(error))}"
    return InputError(message, name)
