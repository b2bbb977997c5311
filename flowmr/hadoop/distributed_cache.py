"""`-files` and `-archives`: what a task finds in its working directory, by name."""

from __future__ import annotations

import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator

from flowmr.errors import ConfigError, format_error
from flowmr.hadoop.commands import make_executable
from flowmr.hadoop.inputs import local_path
from flowmr.io.files.filesystems import find_filesystem, is_url


def prepare_links(files: Iterable[str], archives: Iterable[str], scratch: str) -> dict[str, str]:
    """Each link's local path, by name. Arguments are comma lists of `path` or `path#name`."""
    found: dict[str, str] = {}
    links: dict[str, str] = {}
    for arguments, packed in ((files, False), (archives, True)):
        for name, path in _parse_entries(arguments):
            if found.setdefault(name, path) != path:
                raise ConfigError(
                    f"{found[name]} and {path} would both be called {name}. Name one: {path}#NAME."
                )
            try:
                local = _fetch(path, scratch)
                links[name] = _unpack(local, scratch) if packed else local
            except (OSError, tarfile.TarError) as error:
                raise ConfigError(
                    f"{path} cannot be given to tasks: {format_error(error)}"
                ) from None
    return links


def _parse_entries(arguments: Iterable[str]) -> Iterator[tuple[str, str]]:
    for entry in filter(None, ",".join(arguments).split(",")):
        path, _, name = local_path(entry).partition("#")
        path = path if is_url(path) else os.path.abspath(os.path.expanduser(path))
        name = name or os.path.basename(path.rstrip("/"))
        if "/" in name or name in ("", ".", ".."):
            raise ConfigError(f"{entry}: the name after '#' must be a plain file name")
        yield name, path


def _fetch(path: str, scratch: str) -> str:
    if not is_url(path):
        os.stat(path)
        return path
    system, remote = find_filesystem(path)
    local = os.path.join(tempfile.mkdtemp(dir=scratch), os.path.basename(remote.rstrip("/")))
    system.get(remote, local, recursive=True)
    _make_all_executable(os.path.dirname(local))
    return local


def _unpack(path: str, scratch: str) -> str:
    directory = tempfile.mkdtemp(dir=scratch)
    if path.lower().endswith((".zip", ".jar")):
        shutil.unpack_archive(path, directory, "zip")
    else:
        shutil.unpack_archive(path, directory, "tar", filter="tar")
    _make_all_executable(directory)
    return directory


def _make_all_executable(directory: str) -> None:
    """Hadoop makes every shipped file executable. Here only copies are, not the user's own."""
    for parent, _, names in os.walk(directory):
        for member in (os.path.join(parent, name) for name in names):
            if not os.path.islink(member):
                make_executable(member)
