"""Directories in which not every file is part of the data.

A writer may be halfway through replacing them. A table format keeps old versions and uncommitted
files beside the live ones, and only its log tells them apart.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from flowmr.errors import InputError
from flowmr.io.files.finding.pattern import INCOMPLETE, is_data
from flowmr.io.files.finding.search import Search
from flowmr.io.files.finding.tree import strip_slash

if TYPE_CHECKING:
    from flowmr.io.files.finding.delta_schema import TableColumns

_PART = r"part-\d{5,}[.\w]*"
_COLUMNAR = (".parquet", ".orc", ".avro")
_ACID_DIRECTORY = r"(?:^|/)(?:base|(?:delete_)?delta_0\d{6})_0\d{6}(?:_v?\d+)*(?:/|$)"
_HIVE_FILE = r"bucket_\d{5}|\d{6}_\d"


def refuse_unfinished(search: Search, paths: Iterable[str], show: Callable[[str], str]) -> None:
    """A glob can match parts without listing their directory, and so miss its `_INCOMPLETE`."""
    unfinished = search.unfinished
    for directory, names in _group(path for path in paths if "part-" in path).items():
        if any(re.fullmatch(_PART, name) for name in names):
            above = (each for each, _ in search.climb(directory))
            unfinished = next((d for d in above if search.tree.holds(d, INCOMPLETE)), unfinished)
    if unfinished is not None:
        raise InputError(
            f"a writer has not finished replacing these files (see {INCOMPLETE}), so they may mix "
            "two runs. Wait for it or, if it was stopped, run it again.",
            show(unfinished),
        )


class Tables:
    """The tables among one search's files. `show` gives a path as the user would write it."""

    def __init__(self, search: Search, show: Callable[[str], str]) -> None:
        self._search, self._tree, self._show = search, search.tree, show
        self._root = self._tree.join(strip_slash(search.pattern.root), "")
        # By its path, what a Delta table's log says of each file that `keep_live` has kept.
        self.columns: dict[str, TableColumns] = {}
        # By a Delta table's directory, its live files by their relative paths.
        self._delta: dict[str, dict[str, TableColumns]] = {}
        # By the directory of a Spark stream's output, the names of its committed files.
        self._spark: dict[str, set[str]] = {}
        # The live files of Delta tables that lie below the pattern's root, relative to that.
        self._expected: dict[str, TableColumns] = {}

    def keep_live(self, files: dict[str, Any]) -> dict[str, Any]:
        """Leaves out what a table's log does not list, or refuses a log that cannot be followed."""
        if self._search.names_one_file:
            return files
        dead = set()
        for directory, names in _group(files).items():
            dead |= {names[name] for name in self._find_dead(directory, names)}
        if not dead and not self._expected:
            return files
        live = {path: details for path, details in files.items() if path not in dead}
        return live | self._find_missed(files)

    def _find_dead(self, directory: str, names: dict[str, str]) -> list[str]:
        """`names` has each file's path by its name."""
        inside = self._tree.join(directory, "")[len(self._root) :]
        is_columnar = any(name.endswith(_COLUMNAR) for name in names)
        is_versioned = "_0" in inside and re.search(_ACID_DIRECTORY, inside)
        if is_versioned and (is_columnar or any(re.match(_HIVE_FILE, name) for name in names)):
            raise self._refuse(directory, "Hive ACID")
        has_parts = any(name.startswith("part-") for name in names)
        for table, below in self._search.climb(directory) if is_columnar or has_parts else ():
            if not (kind := self._find_kind(table, is_columnar, has_parts)):
                continue
            if not all(is_data(name, True) for name in below.split("/")):
                break  # The pattern asks for a table's own records, such as its log.
            if kind == "Delta":
                logged = self._load_delta(table, below, inside)
                self.columns |= {names[n]: logged[below + n] for n in names if below + n in logged}
                return [name for name in names if below + name not in logged]
            if kind == "Spark":
                live = self._load_spark(table)
                return [name for name in names if name not in live]
            raise self._refuse(table, kind)
        return self._find_delta_extras(directory, list(names))

    def _find_kind(self, directory: str, is_columnar: bool, has_parts: bool) -> str | None:
        """The format of the table here. Only those that could own such files are asked about."""
        holds = self._tree.holds
        if is_columnar and holds(directory, "_delta_log"):
            return "Delta"
        if has_parts and holds(directory, "_spark_metadata"):
            return "Spark"
        if not is_columnar:
            return None
        if holds(directory, ".hoodie") or holds(directory, ".hoodie_partition_metadata"):
            return "Hudi"
        return "Iceberg" if self._is_iceberg_data(directory) else None

    def _refuse(self, directory: str, kind: str) -> InputError:
        from flowmr.io.files.finding.table_logs import make_refusal

        reason = "its directory also holds rows that were replaced, deleted or never committed"
        return make_refusal(self._show(directory), kind, reason)

    def _load_spark(self, table: str) -> set[str]:
        from flowmr.io.files.finding.table_logs import list_spark_files

        if table not in self._spark:
            self._spark[table] = list_spark_files(self._tree, table, self._show(table))
        return self._spark[table]

    def _load_delta(self, table: str, below: str, inside: str) -> dict[str, TableColumns]:
        """`below` leads from the table to some directory, and `inside` from the root to it."""
        from flowmr.io.files.finding.table_logs import list_delta_files

        if table not in self._delta:
            live = self._delta[table] = list_delta_files(self._tree, table, self._show(table))
            if len(inside) >= len(below):
                to_table = inside.removesuffix(below)
                if "=" in to_table:
                    live |= {p: each._replace(is_in_partition=True) for p, each in live.items()}
                self._expected |= {to_table + path: each for path, each in live.items()}
            else:
                to_root = below.removesuffix(inside)
                self._expected |= {
                    p[len(to_root) :]: live[p] for p in live if p.startswith(to_root)
                }
        return self._delta[table]

    def _find_delta_extras(self, directory: str, names: list[str]) -> list[str]:
        """Deletion vectors stay until a vacuum, after their files have been rewritten."""
        vectors = [name for name in names if name.startswith("deletion_vector_")]
        above = self._search.climb(directory) if vectors else ()
        return vectors if any(self._tree.holds(table, "_delta_log") for table, _ in above) else []

    def _find_missed(self, listed: dict[str, Any]) -> dict[str, Any]:
        """The live files that a commit added after their directory was listed."""
        missed = {}
        for inside, columns in self._expected.items():
            path = self._root + inside
            if path not in listed and self._search.pattern.matches(inside.split("/")):
                if not (found := self._tree.look_up(path).files):
                    message = "the log of its Delta table lists this file, but it is not there."
                    raise InputError(message, self._show(path))
                missed[path], self.columns[path] = found[""], columns
        return missed

    def _is_iceberg_data(self, directory: str) -> bool:
        table, name = self._tree.split(directory)
        if name != "data" or not self._tree.holds(table, "metadata"):
            return False
        files = self._tree.list(self._tree.join(table, "metadata")).files
        return any(each.endswith((".metadata.json", ".metadata.json.gz")) for each in files)


def _group(paths: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each directory, its files' paths by their names."""
    groups: dict[str, dict[str, str]] = {}
    for path in paths:
        directory, slash, name = path.rpartition("/")
        groups.setdefault(directory or slash, {})[name] = path
    return groups
