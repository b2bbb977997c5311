"""From a pattern to its `InputFile`s: local paths and URLs go through the same search."""

from __future__ import annotations

import os
import posixpath
import stat
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from flowmr.errors import InputError
from flowmr.io.files.filesystems import (
    find_filesystem,
    hide_credentials,
    is_url,
    split_url,
    translate_read_errors,
)
from flowmr.io.files.finding.pattern import Pattern, has_wildcard
from flowmr.io.files.finding.search import Search
from flowmr.io.files.finding.tables import Tables, refuse_unfinished
from flowmr.io.files.finding.tree import Entries, LocalTree, Tree
from flowmr.io.files.input_file import SEQUENTIAL_SCHEMES, WEB_URLS, InputFile
from flowmr.io.files.member_urls import explain_missing_archive, make_member_url
from flowmr.io.files.storage_options import StorageOptions

if TYPE_CHECKING:
    from flowmr.io.files.opening.remote_file import ArchiveMount


class Listing:
    """One look at the file systems. Patterns that share a directory share its listing."""

    def __init__(
        self, directory: str, options: StorageOptions | None, tables: bool, missing_ok: bool = False
    ) -> None:
        self._missing_ok = missing_ok
        self._directory, self._options, self._tables = directory, options, tables
        self._local = LocalTree(directory)
        self._remote: dict[Any, Tree] = {}

    def find(self, pattern: str) -> list[InputFile]:
        """In no order. To find nothing is an error, unless a writer or a table has no rows."""
        if not is_url(pattern):
            search = Search(self._local, os.path.expanduser(pattern))
            return self._choose(
                search,
                pattern,
                lambda name: name or os.curdir,
                lambda name, _: self._make_local_file(name),
            )
        before, scheme, rest, after = split_url(pattern)
        mount = self._mount if scheme in SEQUENTIAL_SCHEMES else None
        with explain_missing_archive(pattern):
            system, path = (mount.open if mount else find_filesystem)(pattern, self._options)[:2]
        if path.startswith(WEB_URLS):
            return self._find_on_web(system, pattern, path)
        tree = self._get_tree(system)
        host = "/" if scheme in ("file", "local") else rest.rpartition(path.strip("/") or "/")[0]
        if scheme == "tar" and path.split("/")[0] != "." and tree.list("") == Entries({"."}, {}):
            path = f"./{path}"  # `tar cf a.tar .` begins every name so.
        if isinstance(tree, LocalTree) and not os.path.lexists(path):
            from urllib.parse import unquote

            # `Path.as_uri` escapes a name, and fsspec does not undo that.
            path = unquote(path) if os.path.lexists(unquote(path)) else path

        def make_url(each: str) -> str:
            return f"{before}{scheme}://{posixpath.join(host, each.lstrip('/'))}{after}"

        def make_file(each: str, details: Any) -> InputFile:
            details = details or _describe_local(each)
            return InputFile.of_details(make_url(each), details, self._options, mount)

        search = Search(tree, path.rstrip("/") + "/" if path and rest.endswith("/") else path)
        return self._choose(
            search, pattern, lambda each: hide_credentials(make_url(each)), make_file
        )

    def scan_local(self, pattern: str) -> Iterator[InputFile]:
        """A local pattern's files as they are found, including a table's old ones."""
        for name, _ in Search(self._local, os.path.expanduser(pattern)):
            yield self._make_local_file(name)

    @cached_property
    def _mount(self) -> ArchiveMount:
        from flowmr.io.files.opening.remote_file import ArchiveMount

        return ArchiveMount()

    def _choose(
        self,
        search: Search,
        pattern: str,
        show: Callable[[str], str],
        make_file: Callable[[str, Any], InputFile],
    ) -> list[InputFile]:
        found = dict(search)
        refuse_unfinished(search, found, show)
        if search.denied:
            _report_denied(sorted(map(show, search.denied)), hide_credentials(pattern), bool(found))
        if not found and not search.found_success and not self._missing_ok:
            raise InputError(self._explain_no_match(search, pattern), hide_credentials(pattern))
        tables = Tables(search, show)
        found = tables.keep_live(found) if self._tables else found
        files = {path: make_file(path, details) for path, details in found.items()}
        files |= {path: replace(files[path], table=each) for path, each in tables.columns.items()}
        return list(files.values())

    def _get_tree(self, system: Any) -> Tree:
        from flowmr.io.files.finding.remote_trees import make_tree

        if system not in self._remote:
            self._remote[system] = make_tree(system)
        return self._remote[system]

    def _find_on_web(self, system: Any, url: str, path: str) -> list[InputFile]:
        """A web server has no directories, but a glob may match the links on a page."""
        from flowmr.io.files.opening.web import read_details

        system.invalidate_cache()
        try:
            found = {path: read_details(system, path)}
        except FileNotFoundError:
            pattern = Pattern(path)
            links = system.glob(path, detail=True) if has_wildcard(path) else {}
            found = {
                link: details
                for link, details in links.items()
                if details["type"] == "file"
                and pattern.matches(link[len(pattern.root) + 1 :].split("/"))
            }
        if not found and not self._missing_ok:
            raise InputError("no file matches. Check the path.", hide_credentials(url))
        return [InputFile.of_details(link, each, self._options) for link, each in found.items()]

    def _make_local_file(self, name: str) -> InputFile:
        status = _stat_file(path := self._local.resolve(name), name)
        return InputFile.of_status(path, name, status)

    def _explain_no_match(self, search: Search, pattern: str) -> str:
        if search.names_directory:
            return "this directory holds no files, apart from names that begin with '_' or '.'."
        if url := make_member_url(hide_credentials(pattern)):
            return f"no file matches, since this path leads into an archive. Give {url!r}."
        if is_url(pattern) or os.path.isabs(os.path.expanduser(pattern)):
            return "no file matches. Check the path."
        return f"no file matches. Check the path, which is relative to {self._directory}."


def _report_denied(directories: list[str], pattern: str, has_matches: bool) -> None:
    others = f" and {len(directories) - 1:,} more" if len(directories) > 1 else ""
    problem = f"there is no permission to search {directories[0]}{others}"
    if not has_matches:
        raise InputError(f"no file matches, and {problem}.", pattern)
    message = f"{pattern}: {problem}, so any matches there are left out."
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _describe_local(path: str) -> dict[str, Any]:
    """The details that fsspec gives for a `file://` URL."""
    status = _stat_file(path, path)
    return {"size": status.st_size, "mtime": status.st_mtime}


def _stat_file(path: str, name: str) -> os.stat_result:
    try:
        status = os.stat(path)
    except OSError:
        # Entering this for every file would take as long as the listing does.
        with translate_read_errors(name):
            raise
    if not stat.S_ISREG(status.st_mode):
        raise InputError("this is no regular file. To read a pipe, give its own path.", name)
    return status
