"""URLs, and the fsspec file systems that serve them."""

import re
from contextlib import AbstractContextManager
from typing import Any

from flowmr.errors import ConfigError, InputError, translate_errors
from flowmr.extras import require
from flowmr.io.files.storage_options import StorageOptions


def is_url(path: str) -> bool:
    return re.match(r"(?:[a-zA-Z][\w+.-]*::)*[a-zA-Z][\w+.-]+://", path) is not None


def find_filesystem(url: str, options: StorageOptions | None = None) -> tuple[Any, str]:
    """The fsspec file system that serves `url`, and the path within it."""
    fsspec = require("fsspec", "remote")
    try:
        system, path = fsspec.core.url_to_fs(url, **(options.to_dict() if options else {}))
    except (ImportError, ValueError) as error:
        raise ConfigError(f"{hide_password(url)} cannot be reached: {error}") from error
    return system, path


def translate_read_errors(name: str) -> AbstractContextManager[None]:
    return translate_errors(lambda cause: InputError(f"this cannot be read: {cause}", name))


def hide_password(url: str) -> str:
    return re.sub(r"(://[^/:@]*):[^/@]*@", r"\1@", url)
