"""How far a run has come: all that an epoch saves, and all that a retry goes back to."""

from __future__ import annotations

import copy
from collections import Counter
from typing import TYPE_CHECKING, Any

from flowmr import pickling
from flowmr.operators.context import Counters
from flowmr.operators.memory.spool import Spool, SpoolQuota

if TYPE_CHECKING:
    from flowmr.runtime.checkpoint.directory import CheckpointDirectory


class CheckpointState:
    """`marks` are plain data, under names that begin with a node's number. So do spools' names.

    Both are part of the checkpoint format.
    """

    def __init__(self, allowance: SpoolQuota, checkpoint: CheckpointDirectory | None) -> None:
        self.marks: dict[str, Any] = {}
        self.counters = Counters()
        self._allowance = allowance
        self._checkpoint = checkpoint
        self._spools: dict[str, Spool] = {}
        self._retired: set[str] = set()
        self._committed = checkpoint.load() if checkpoint else None

    @property
    def is_on_disk(self) -> bool:
        """A later run can go on from it."""
        return self._checkpoint is not None and self._committed is not None

    def spool(self, name: str) -> Spool:
        if name not in self._spools:
            file = self._checkpoint.spool_file(name) if self._checkpoint else None
            self._spools[name] = Spool(self._allowance, file)
        return self._spools[name]

    def retire(self, name: str) -> None:
        """The next epoch has no need of this spool."""
        self._retired.add(name)

    def commit(self) -> None:
        kept = {name: spool for name, spool in self._spools.items() if name not in self._retired}
        lengths = {name: len(spool) for name, spool in kept.items()}
        counts = {
            k: dict(v) if isinstance(v, Counter) else v for k, v in vars(self.counters).items()
        }
        counts["counters"] = counts.pop("user")
        state = pickling.dumps({"marks": self.marks, "tally": counts, "spools": lengths})
        if self._checkpoint:
            for spool in kept.values():
                spool.sync()
            self._checkpoint.commit(state, set(kept))
        self._committed = state
        self._keep_only(lengths)

    def rolled_back(self) -> CheckpointState:
        """The ledger of the last epoch, else of the beginning.

        It is another object, since a dead attempt's generators still write to theirs as they close.
        """
        state: dict[str, Any] = {"marks": {}, "tally": {}, "spools": {}}
        if self._committed:
            state = pickling.loads(self._committed)
        self._keep_only(state["spools"])
        for name, length in state["spools"].items():
            known = name in self._spools
            if self._checkpoint and not known and not self.spool(name).reopen(length):
                raise self._checkpoint.refusal(f"is damaged: {name}.spool is not whole")
            self._spools[name].truncate(length)
        ledger = copy.copy(self)
        ledger.marks, ledger.counters, ledger._retired = state["marks"], Counters(), set()
        for name, zero in vars(ledger.counters).items():
            setattr(
                ledger.counters,
                name,
                type(zero)(state["tally"].get("counters" if name == "user" else name, zero)),
            )
        return ledger

    def close(self) -> None:
        self._keep_only({})

    def _keep_only(self, names: dict[str, int]) -> None:
        for name in self._spools.keys() - names.keys():
            self._spools.pop(name).close()
        self._retired.clear()
