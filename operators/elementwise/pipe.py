"""The arguments of `pipe`. It is not a step, since one program must see the whole flow."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace

from flowmr.errors import ConfigError
from flowmr.operators.arguments import check_positive_int
from flowmr.operators.calls.function import Label


@dataclass(frozen=True)
class PipeCommand:
    label: Label
    command: tuple[str, ...]
    processes: int

    @classmethod
    def of(cls, command: Iterable[str | os.PathLike[str]], processes: int) -> PipeCommand:
        label = Label.here("pipe")
        words = list(command) if isinstance(command, list | tuple) else []
        if not words or not all(map(_is_word, words)):
            raise ConfigError(
                f"{label} needs a list of strings, such as ['grep', '-v', '^#'], not "
                f"{command!r:.200}. For a shell's syntax, write ['sh', '-c', '...']."
            )
        check_positive_int(label, "processes", processes or 0)
        arguments = tuple(map(os.fsdecode, words))
        return cls(replace(label, argument=f"{shlex.join(arguments):.200}"), arguments, processes)

    def explain(self) -> str:
        how = "one process" if self.processes == 1 else f"{self.processes} processes, in no order"
        return f"{self.label}  [{how}]"


def _is_word(word: object) -> bool:
    return isinstance(word, str | os.PathLike) and "\0" not in os.fsdecode(word)
