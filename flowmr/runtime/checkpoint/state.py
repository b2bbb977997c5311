"""All that an epoch saves, and that a retry goes back to: progress, counters and spools."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from flowmr import pickling
from flowmr.operators.context import Counters
from flowmr.operators.storage.spool import Spool, SpoolQuota
from flowmr.runtime.checkpoint.progress import ProgressTable

if TYPE_CHECKING:
    from flowmr.runtime.checkpoint.directory import CheckpointDirectory

# The checkpoint format's names for the fields of `Counters`, where they differ.
_SAVED_AS = {"user": "counters"}


class CheckpointState:
    """Without a directory, the last epoch is kept in memory, for retries within the run."""

    def __init__(self, quota: SpoolQuota, directory: CheckpointDirectory | None) -> None:
        self.progress = ProgressTable({})
        self.counters = Counters()
        self._quota, self._directory = quota, directory
        self._spools: dict[str, Spool] = {}
        self._retired: set[str] = set()
        self._committed = directory.load() if directory else None

    @property
    def is_on_disk(self) -> bool:
        """Whether a later run can resume from it."""
        return self._directory is not None and self._committed is not None

    def spool(self, name: str, quota: SpoolQuota | None = None) -> Spool:
        """The name begins with a node's key, and is part of the checkpoint format."""
        if name not in self._spools:
            file = self._directory.create_spool(name) if self._directory else None
            self._spools[name] = Spool(quota or self._quota, file)
        return self._spools[name]

    def retire(self, name: str) -> None:
        """Delete a spool at the next commit. Until then, a retry may still need it."""
        self._retired.add(name)

    def commit(self) -> None:
        kept = {name: spool for name, spool in self._spools.items() if name not in self._retired}
        spools = {
            name: each.sync() if self._directory else len(each) for name, each in kept.items()
        }
        counts = {
            _SAVED_AS.get(name, name): dict(value) if isinstance(value, Counter) else value
            for name, value in vars(self.counters).items()
        }
        saved = {"marks": self.progress.to_saved(), "tally": counts, "spools": spools}
        pickled = pickling.dumps(saved)
        if self._directory:
            self._directory.commit(pickled, set(kept))
        self._committed = pickled
        self._keep_only(spools)

    def rolled_back(self) -> CheckpointState:
        """The state at the last epoch, or at the beginning if there was none.

        It is a new object, since a failed attempt's generators still write to theirs as they close.
        """
        saved: dict[str, Any] = {"marks": {}, "tally": {}, "spools": {}}
        if self._committed:
            saved = pickling.loads(self._committed)
        self._keep_only(saved["spools"])
        for name, blocks in saved["spools"].items():
            if self._directory and name not in self._spools:
                spool = self._spools[name] = Spool(self._quota, self._directory.open_spool(name))
                if not spool.reopen(blocks):
                    raise self._directory.error(f"is damaged: {name}.spool is not whole")
            self._spools[name].truncate(blocks if isinstance(blocks, int) else len(blocks))
        state = copy.copy(self)
        state.progress, state._retired = ProgressTable(saved["marks"]), set()
        state.counters = Counters(
            **{
                name: type(zero)(saved["tally"].get(_SAVED_AS.get(name, name), zero))
                for name, zero in vars(Counters()).items()
            }
        )
        return state

    def close(self) -> None:
        self._keep_only({})

    def _keep_only(self, names: Mapping[str, object]) -> None:
        for name in self._spools.keys() - names.keys():
            self._spools.pop(name).close()
        self._retired.clear()
