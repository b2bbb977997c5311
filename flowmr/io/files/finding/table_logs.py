"""The live files of a Delta table and of a Spark stream's output, by their logs."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from flowmr.errors import InputError
from flowmr.extras import require
from flowmr.io.files.finding.delta_schema import TableColumns, parse_partition_value
from flowmr.io.files.finding.tree import Tree

# The features that change nothing for a reader of the files, or that `_find_obstacle` looks for.
_KNOWN_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
}
_CHECKPOINT = r"(\d{20})\.checkpoint(?:\.\d{10}\.(\d{10}))?\.parquet"
_CHECKPOINT_COLUMNS = ["add.path", "add.partitionValues", "add.deletionVector"]
_CHECKPOINT_COLUMNS += [
    "metaData.configuration",
    "metaData.schemaString",
    "metaData.partitionColumns",
]
_CHECKPOINT_COLUMNS += ["protocol", "sidecar"]
# How each format's own library gives the rows of a table.
_ADVICE = {
    "Delta": "Read it with the package deltalake: "
    "fm.from_arrow(deltalake.DeltaTable(path).scan()).",
    "Iceberg": "Read it with the package pyiceberg: "
    "fm.from_arrow(catalog.load_table(name).scan().to_arrow_batch_reader()).",
}
_GENERAL_ADVICE = "Export it to plain files with the engine that wrote it, and read those."


def make_refusal(shown: str, kind: str, reason: str) -> InputError:
    return InputError(
        f"the files of this {kind} table cannot be read as they are, since {reason}. "
        + _ADVICE.get(kind, _GENERAL_ADVICE),
        shown,
    )


def list_delta_files(tree: Tree, table: str, shown: str) -> dict[str, TableColumns]:
    """The files of its latest version, by their paths relative to the table."""
    live: dict[tuple[str, str], Any] = {}
    latest: dict[str, Any] = {}
    for action in _read_delta_actions(tree, tree.join(table, "_delta_log"), shown):
        for kind, value in action.items():
            if value is not None and kind in ("add", "remove"):
                # One commit may remove a file and add it again with another deletion vector.
                vector = value.get("deletionVector") or {}
                key = value["path"], f"{vector.get('pathOrInlineDv')}@{vector.get('offset')}"
                live[key] = value if kind == "add" else None
            elif value is not None:
                latest[kind] = value
    files = [each for each in live.values() if each]
    if obstacle := _find_obstacle(files, latest):
        raise make_refusal(shown, "Delta", obstacle)
    fields = json.loads(latest["metaData"]["schemaString"])["fields"]
    types = {field["name"]: field["type"] for field in fields}
    names = latest["metaData"].get("partitionColumns") or ()
    return {
        unquote(file["path"]): TableColumns(types, _parse_partitions(file, names, types, shown))
        for file in files
    }


def list_spark_files(tree: Tree, table: str, shown: str) -> set[str]:
    """The names of the files that were committed. Spark never gives two files one name."""
    log = tree.join(table, "_spark_metadata")
    matches = (re.fullmatch(r"(\d+)(\.compact)?", name) for name in tree.list(log).files)
    batches = {int(match[1]): match[0] for match in matches if match}
    # A compacted batch lists the files of all the earlier ones too.
    first = max((n for n, name in batches.items() if name.endswith(".compact")), default=0)
    numbers = range(first, max(batches, default=0) + 1)
    if not batches.keys() >= set(numbers):
        raise make_refusal(shown, "Spark streaming", "_spark_metadata lacks some batch")
    live = {}
    for number in numbers:
        _version, *lines = tree.read(tree.join(log, batches[number])).splitlines()
        for file in map(json.loads, filter(None, lines)):
            live[unquote(file["path"].rpartition("/")[2])] = file.get("action") != "delete"
    return {name for name, is_live in live.items() if is_live}


def _parse_partitions(
    file: Any, names: Iterable[str], types: dict[str, Any], shown: str
) -> dict[str, Any]:
    texts, values = dict(file.get("partitionValues") or ()), {}
    for name in names:
        try:
            values[name] = parse_partition_value(texts.get(name), types[name])
        except (ValueError, ArithmeticError, KeyError):
            reason = f"the partition value {texts.get(name)!r} of {name!r} is no {types.get(name)}"
            raise make_refusal(shown, "Delta", reason) from None
    return values


def _read_delta_actions(tree: Tree, log: str, shown: str) -> Iterator[dict[str, Any]]:
    """Those of the last whole checkpoint, and then those of each later commit."""
    names = tree.list(log).files
    parts: dict[tuple[int, int], list[str]] = {}
    for match in filter(None, (re.fullmatch(_CHECKPOINT, name) for name in names)):
        parts.setdefault((int(match[1]), int(match[2] or 1)), []).append(match[0])
    whole = {version: each for (version, count), each in parts.items() if len(each) == count}
    base = max(whole, default=-1)
    versions = (int(name[:20]) for name in names if re.fullmatch(r"\d{20}\.json", name))
    commits = sorted(version for version in versions if version > base)
    if commits and commits[-1] != base + len(commits):
        raise make_refusal(shown, "Delta", "its log has a gap, or a newer kind of checkpoint")
    for name in whole.get(base, ()):
        arrow, parquet = require("pyarrow", "arrow"), require("pyarrow.parquet", "arrow")
        file = parquet.ParquetFile(arrow.BufferReader(tree.read(tree.join(log, name))))
        for batch in file.iter_batches(columns=_CHECKPOINT_COLUMNS):
            yield from batch.to_pylist()
    for version in commits:
        lines = tree.read(tree.join(log, f"{version:020}.json")).splitlines()
        yield from map(json.loads, filter(None, lines))


def _find_obstacle(files: list[Any], latest: dict[str, Any]) -> str | None:
    """Why the live files' rows would not be the table's, if they would not."""
    if "sidecar" in latest:
        return "its log has a newer kind of checkpoint"
    if not {"protocol", "metaData"} <= latest.keys():
        return "its log does not describe the table"
    if unknown := set(latest["protocol"].get("readerFeatures") or ()) - _KNOWN_FEATURES:
        return f"it uses the feature {min(unknown)}"
    settings = dict(latest["metaData"].get("configuration") or ())
    if settings.get("delta.columnMapping.mode", "none") != "none":
        return "only its log has the names of the columns"
    for file in files:
        path = unquote(file["path"])
        if file.get("deletionVector"):
            return "they hold rows that deletion vectors have deleted"
        if re.match(r"/|\w+:/", path):
            return "some of them lie elsewhere"
    return None
