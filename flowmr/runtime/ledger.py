"""How far a run has come: all that an epoch saves, and all that a retry goes back to."""

from __future__ import annotations

from typing import Any

from flowmr import pickling
from flowmr.operators.context import Tally
from flowmr.runtime.checkpoint import Checkpoint
from flowmr.runtime.spool import Allowance, Spool


class Ledger:
    """`marks` are plain data, under names that begin with a node's number. So do spools' names."""

    def __init__(self, allowance: Allowance, checkpoint: Checkpoint | None) -> None:
        self.marks: dict[str, Any] = {}
        self.tally = Tally()
        self._allowance = allowance
        self._checkpoint = checkpoint
        self._spools: dict[str, Spool] = {}
        self._retired: set[str] = set()
        self._committed = checkpoint.load() if checkpoint else None

    @property
    def has_epoch(self) -> bool:
        return self._committed is not None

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
        state = pickling.dumps({"marks": self.marks, "tally": vars(self.tally), "spools": lengths})
        if self._checkpoint:
            for spool in kept.values():
                spool.sync()
            self._checkpoint.commit(state, set(kept))
        self._committed = state
        self._keep_only(lengths)

    def roll_back(self) -> None:
        """Go back to the last epoch, else to the beginning."""
        state: dict[str, Any] = {"marks": {}, "tally": {}, "spools": {}}
        if self._committed:
            state = pickling.loads(self._committed)
        self.marks, self.tally = state["marks"], Tally(**state["tally"])
        self._keep_only(state["spools"])
        for name, length in state["spools"].items():
            known = name in self._spools
            if self._checkpoint and not known and not self.spool(name).reopen(length):
                raise self._checkpoint.refusal(f"is damaged: {name}.spool is not whole")
            self._spools[name].truncate(length)

    def close(self) -> None:
        self._keep_only({})

    def _keep_only(self, names: dict[str, int]) -> None:
        for name in self._spools.keys() - names.keys():
            self._spools.pop(name).close()
        self._retired.clear()
