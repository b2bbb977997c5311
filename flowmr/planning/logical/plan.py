"""The logical plan: a snapshot of the nodes when an action starts, which no later cache changes."""

from __future__ import annotations

import os
from collections import Counter
from itertools import chain

from flowmr.errors import PlanError
from flowmr.io.files.input_file import InputFile
from flowmr.operators.calls.on_error import DeadLetter
from flowmr.planning.logical.nodes import Node, Read, walk


class LogicalPlan:
    def __init__(self, *roots: Node) -> None:
        self.roots = roots
        self.nodes = list(walk(*roots))
        self.inputs = {node: node.inputs for node in self.nodes}
        self.calls = {node: node.call for node in self.nodes}
        # Numbers follow the user's verbs alone, so they can name things in a checkpoint.
        self.numbers = {node: number for number, node in enumerate(self.nodes)}
        uses = Counter(chain(roots, *self.inputs.values()))
        self.shared = {node for node, count in uses.items() if count > 1}
        if any(node.traits.endless for node in self.shared):
            raise PlanError(
                "An endless flow is used twice in one action, and could never be stored whole. "
                "Make both results in one pass with flat_map, or run two actions."
            )
        for node in self.nodes:
            if isinstance(node.on_error, DeadLetter) and self._reads(node.on_error.path):
                raise PlanError(
                    f"{node.on_error} would empty a file that this flow reads. "
                    "Give it a path outside the input."
                )

    @property
    def root(self) -> Node:
        """The only root, in a plan for one action."""
        (root,) = self.roots
        return root

    @property
    def dead_letter_paths(self) -> set[str]:
        policies = (node.on_error for node in self.nodes)
        return {policy.path for policy in policies if isinstance(policy, DeadLetter)}

    def would_follow(self, path: str) -> bool:
        return any(node.source.would_follow(path) for node in self.nodes if isinstance(node, Read))

    def local_files(self, behind_urls: bool = False) -> list[InputFile]:
        sources = (node.source for node in self.nodes if isinstance(node, Read))
        return [file for source in sources for file in source.local_files(behind_urls)]

    def _reads(self, path: str) -> bool:
        if self.would_follow(path):
            return True
        if not os.path.isfile(path):
            return False
        files = self.local_files(behind_urls=True)
        return os.path.realpath(path) in {os.path.realpath(file.path) for file in files}
