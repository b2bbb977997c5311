"""The trees of fsspec's file systems.

fsspec's own `glob` and `walk` are not used to match: they take hidden names, and pass over a
directory that cannot be listed.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from flowmr.io.files.finding.pattern import Pattern, States, get_stem, has_wildcard
from flowmr.io.files.finding.tree import Entries, LocalTree, Tree, strip_slash

_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az"}


def make_tree(system: Any) -> Tree:
    # Listings are cached for the life of the process, and would hide what was written since.
    system.invalidate_cache()
    protocols = {system.protocol} if isinstance(system.protocol, str) else set(system.protocol)
    if "file" in protocols:
        return LocalTree("/")
    if "zip" in protocols:
        return ZipTree(system)
    return ObjectTree(system) if protocols & _OBJECT_STORES else RemoteTree(system)


class RemoteTree(Tree):
    """It has true directories, as HDFS has."""

    def __init__(self, system: Any) -> None:
        super().__init__()
        self._system = system

    def look_up(self, path: str) -> Entries:
        try:
            details = self._system.info(strip_slash(path))
        except (FileNotFoundError, NotADirectoryError):
            return Entries(set(), {})
        is_directory = details["type"] == "directory"
        return Entries({""}, {}) if is_directory else Entries(set(), {"": details})

    def read(self, path: str) -> bytes:
        return bytes(self._system.cat_file(path))

    def _list(self, directory: str) -> Entries:
        return _collect(directory, self._system.ls(directory, detail=True))


class FlatTree(RemoteTree):
    """It has only keys, and one listing can give all those below a directory."""

    has_private_directories = False

    def __init__(self, system: Any) -> None:
        super().__init__(system)
        # The directories below which everything is in `listed`.
        self._loaded: set[str] = set()

    def join(self, directory: str, name: str) -> str:
        # A key may hold two slashes in a row, and so a directory may have an empty name.
        return f"{directory}/{name}" if directory else name

    def split(self, path: str) -> tuple[str, str]:
        return path.rpartition("/")[::2]

    def list(self, directory: str) -> Entries:
        if directory not in self.listed and self._is_loaded(directory):
            return Entries(set(), {})
        return self.listed.get(directory) or super().list(directory)

    def _is_loaded(self, directory: str) -> bool:
        while directory and directory not in self._loaded:
            directory = self.split(directory)[0]
        return directory in self._loaded

    def _load(self, top: str, keys: Mapping[str, Any]) -> Entries:
        """Gives the entries of `top`, and records those of each directory below it."""
        found = {top: Entries(set(), {})}
        for key, details in keys.items():
            if not key.startswith(self.join(top, "")) or key == top:
                continue
            directory, name = self.split(key)
            path, missing = directory, []
            while path not in found:
                found[path] = Entries(set(), {})
                path, child = self.split(path)
                missing.append((path, child))
            for path, child in missing:
                found[path].directories.add(child)
            if name and details["type"] != "directory":
                found[directory].files[name] = details
        entries = _drop_placeholders(found.pop(top))
        self.listed |= {path: _drop_placeholders(each) for path, each in found.items()}
        self._loaded.update(self.join(top, name) for name in entries.directories)
        return entries

    def _load_whole(self, directory: str) -> Entries:
        if not self._is_loaded(directory):
            keys = self._system.find(directory, detail=True)
            self.listed[directory] = self._load(directory, keys)
            self._loaded.add(directory)
        return self.list(directory)


class ZipTree(FlatTree):
    """Each `ls` would go through all the members."""

    def __init__(self, system: Any) -> None:
        super().__init__(system)
        self._load_whole("")


class ObjectTree(FlatTree):
    """Each request is slow and is paid for, and gives up to a thousand keys with some prefix."""

    has_costly_lookups = True

    def __init__(self, system: Any) -> None:
        super().__init__(system)
        self._stems: dict[tuple[str, str], Entries] = {}

    def look_up(self, path: str) -> Entries:
        key = strip_slash(path)
        if path != key and self._has_keys_below(key):
            return Entries({""}, {})
        try:
            found = super().look_up(key)
        except PermissionError:
            # Credentials that may list only some prefixes are told this of any absent key.
            if self._has_keys_below(key):
                return Entries({""}, {})
            raise
        is_empty = found.files and not found.files[""].get("size")
        return Entries({""}, {}) if is_empty and self._has_keys_below(key) else found

    def list_for(self, directory: str, pattern: Pattern, states: States) -> Entries:
        if not directory or self._is_loaded(directory):
            return self.list(directory)
        if pattern.is_recursive(states):
            return self._load_whole(directory)
        part, *rest = pattern.parts[min(states) :]
        stem = get_stem(part)
        if part == f"{stem}*" and set(rest) <= {"*", "**"}:
            if not stem:
                return self._load_whole(directory)
            if directory == pattern.root:
                return self._load(directory, self._system.find(directory, prefix=stem, detail=True))
        # Deeper down, a whole listing saves asking each directory for its markers.
        if stem and directory == pattern.root:
            entries = self._list_stem(directory, stem)
            # In the answer to `glob`, a directory hides a file of the same name.
            if rest or not pattern.select_directories(states, entries.directories):
                return entries
        return self.list(directory)

    def _probe(self, directory: str, name: str) -> bool:
        # One request answers for all the markers that begin with "_".
        stem = name[0] if name.startswith(("_", ".")) else name
        return bool(directory) and name in self._list_stem(directory, stem)

    def _list_stem(self, directory: str, stem: str) -> Entries:
        if has_wildcard(directory) or directory in self.listed or self._is_loaded(directory):
            return self.list(directory)
        if (directory, stem) not in self._stems:
            try:
                # `glob` is the call that, in each store's client, sends the stem to the server.
                found = self._system.glob(f"{directory}/{stem}*", detail=True)
            except FileNotFoundError:
                found = {}
            self._stems[directory, stem] = _collect(directory, found.values())
        return self._stems[directory, stem]

    def _has_keys_below(self, key: str) -> bool:
        try:
            entries = self._load_whole(key)
        except (FileNotFoundError, PermissionError):  # Looking the key up will report it.
            return False
        return bool(entries.directories or entries.files)


def _collect(directory: str, listing: Any) -> Entries:
    entries = Entries(set(), {})
    for details in listing:
        # A listing may hold the directory itself, as a placeholder or as a file.
        if (path := details["name"].strip("/")) == directory.strip("/"):
            continue
        name = path.rpartition("/")[2]
        if details["type"] == "directory":
            entries.directories.add(name)
        else:
            entries.files[name] = details
    return _drop_placeholders(entries)


def _drop_placeholders(entries: Entries) -> Entries:
    """Some tools stand for the directory `logs/` with an empty object `logs`."""
    for name in entries.directories & entries.files.keys():
        if not entries.files[name].get("size"):
            del entries.files[name]
    return entries
