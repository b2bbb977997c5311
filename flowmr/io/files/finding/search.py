"""The search of a tree for one pattern's files."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from flowmr.errors import InputError
from flowmr.io.files.finding.pattern import INCOMPLETE, SUCCESS, Pattern, States
from flowmr.io.files.finding.tree import Entries, LocalTree, Tree, strip_slash


class Search:
    """Iterating gives each file's path once, with the tree's details of it, in no order."""

    def __init__(self, tree: Tree, text: str) -> None:
        self.tree = tree
        self._text = text
        is_deferred = tree.has_costly_lookups and "*" in text
        self._named = Entries(set(), {}) if is_deferred else tree.look_up(text)
        self.pattern = Pattern(
            # A local file's name begins as the user wrote it, since a checkpoint holds that name.
            text if isinstance(tree, LocalTree) else strip_slash(text),
            # A file may well be called "sales [2024].csv".
            literal="" in self._named,
            only_directories=text.endswith("/"),
        )
        self.names_one_file = bool(self._named.files)
        self.names_directory = bool(self._named.directories)
        # It met the `_SUCCESS` of a writer, which may have had no parts to write.
        self.found_success = False
        # A directory that it reads while a writer is replacing the files there.
        self.unfinished: str | None = None
        # The directories that a wildcard led to, but that this user may not search.
        self.denied: list[str] = []

    def __iter__(self) -> Iterator[tuple[str, Any]]:
        if self.names_one_file:
            yield strip_slash(self._text), self._named.files[""]
        elif self.pattern.parts and self.tree.has_costly_lookups:
            # The name was not looked up, but if it exists it has matched itself.
            found, name = list(self._walk()), strip_slash(self._text) + "/"
            yield from [each for each in found if f"{each[0]}/".startswith(name)] or found
        elif self.pattern.parts or self.names_directory:
            yield from self._walk()

    def climb(self, directory: str) -> Iterator[tuple[str, str]]:
        """The directories whose markers speak for the files in this one, nearest first.

        Each comes with the relative path from it to `directory`, which is empty or ends in "/".
        Above the pattern's root, only a partition belongs to the directory that holds it.
        """
        root, below = strip_slash(self.pattern.root), ""
        is_above, in_partitions = self.names_one_file, True
        while True:
            parent, name = self.tree.split(directory)
            is_above |= directory == root
            # Asking costs a request, which is not spent on each of many innermost partitions.
            is_asked = is_above or (in_partitions and (bool(below) or "=" not in name))
            if is_asked or directory in self.tree.listed:
                yield directory, below
            in_partitions &= "=" in name
            if parent == directory or (is_above and "=" not in name):
                return
            directory, below = parent, f"{name}/{below}"

    def _walk(self) -> Iterator[tuple[str, Any]]:
        tree, pattern = self.tree, self.pattern
        stack: list[tuple[str, States, tuple[Hashable, ...]]] = [(pattern.root, pattern.start, ())]
        while stack:
            directory, states, ancestors = stack.pop()
            if pattern.is_recursive(states):
                if (node := tree.identify(directory)) in ancestors:
                    continue  # A link leads back up.
                ancestors += (node,)
            try:
                entries, prefix = self._list(directory, states), tree.join(directory, "")
            except (PermissionError, InputError) as error:
                if not self._may_pass_over(directory, states, error):
                    raise
                self.denied.append(directory)
                continue
            if SUCCESS in entries.files and pattern.would_take_marker(states, SUCCESS):
                self.found_success = True
            if INCOMPLETE in entries.files and pattern.would_take_marker(states, INCOMPLETE):
                self.unfinished = directory
            for name in pattern.select_files(states, entries.files):
                yield prefix + name, entries.files[name]
            if entries.directories:
                below = pattern.select_directories(states, entries.directories)
                stack += ((prefix + name, each, ancestors) for name, each in below.items())

    def _may_pass_over(self, directory: str, states: States, error: Exception) -> bool:
        """A directory that is named, or that matches, is input. Any other is only searched."""
        is_input = directory == self.pattern.root or self.pattern.has_matched(states)
        is_denied = any(isinstance(each, PermissionError) for each in (error, error.__cause__))
        return is_denied and self.tree.has_private_directories and not is_input

    def _list(self, directory: str, states: States) -> Entries:
        name = self.pattern.get_literal(states)
        if name is None:
            return self.tree.list_for(directory, self.pattern, states)
        if max(states) < len(self.pattern.parts) - 1:
            return Entries({name}, {})  # If it is not there, it will list as empty.
        found = self.tree.look_up(self.tree.join(directory, name))
        files = dict.fromkeys([name] if found.files else [], found.files.get(""))
        return Entries({name} if found.directories else set(), files)
