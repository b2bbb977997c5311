"""Advice on choosing an archive's members, which takes a URL such as `zip://a.csv::all.zip`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from flowmr.errors import InputError
from flowmr.io.files.compression import find_archive_suffix, find_suffix
from flowmr.io.files.filesystems import find_local_path, hide_credentials, is_url, split_url
from flowmr.io.files.finding.pattern import has_wildcard

_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".log")


def make_member_url(path: str, members: str | None = None) -> str | None:
    """The URL for a path that leads into an archive, or for other `members` of that archive."""
    names = path.split("/")
    for count in range(1, len(names)):
        archive = "/".join(names[:count])
        kind = find_archive_suffix(names[count - 1].partition("?")[0])[0]
        is_remote = is_url(archive) and count > 3 and "::" not in path
        if kind and (is_remote or os.path.isfile(os.path.expanduser(archive))):
            return f"{kind}://{members or '/'.join(names[count:])}::{archive}"
    return None


@contextmanager
def advise_on_members() -> Iterator[None]:
    """Adds advice to an error in a member that may be no data, such as a README."""
    try:
        yield
    except InputError as error:
        path = error.path or ""
        url = find_suffix(path) not in _DATA_SUFFIXES and make_member_url(path, "**/*.csv")
        if url:
            advice = (
                f"If this member is not data, choose the others by their suffix, as in {url!r}."
            )
            error.args = (f"{error.args[0]} {advice}",)
        raise


@contextmanager
def explain_missing_archive(url: str) -> Iterator[None]:
    """fsspec's error for the archive after `::` is only its path."""
    try:
        yield
    except FileNotFoundError as error:
        if not (after := split_url(url)[3]):
            raise
        archive = after.removeprefix("::")
        message = f"there is no archive {archive}. Check the path."
        if has_wildcard(find_local_path(archive) or archive.partition("?")[0]):
            message = (
                "the part after '::' is one archive, and cannot be a glob. "
                "Give a list of URLs, one for each archive."
            )
        raise InputError(hide_credentials(message), hide_credentials(url)) from error
