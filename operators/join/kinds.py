"""What each kind of join gives, from an index of one side and the batches of the other.

A kind gives the matches, or some pairs of a side by themselves, or both. An outer join keeps the
pairs that have no match, and pads them with None. A semi join keeps those that have one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from flowmr.batch import Batch, Location
from flowmr.operators.join.index import LEFT, RIGHT, JoinIndex, select_pairs
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.records import repeat_like
from flowmr.structs import struct


@struct(frozen=True)
class JoinKind:
    # Whether the results are `(key, (left, right))`, or else left pairs as they are.
    matches: bool
    # The sides whose pairs may be given by themselves.
    keeps: tuple[int, ...] = ()
    # Whether those are the pairs that have a match, or else the pairs that have none.
    keeps_matched: bool = False

    def probe(self, index: JoinIndex, batch: Batch, side: int) -> Iterator[Batch]:
        """The results for a batch from the probe side, which is `side`."""
        groups = index.find(batch)
        last = Batch([])
        for matched in index.match(batch, groups) if self.matches else ():
            if last:
                yield last
            last = matched
        if 1 - side in self.keeps:
            index.mark_matched(groups)
        if side in self.keeps and (kept := select_pairs(batch, groups, found=self.keeps_matched)):
            yield from _join_lists(last, self.pad(kept, side))
        elif last:
            yield last

    def finish(self, index: JoinIndex, side: int) -> Iterator[Batch]:
        """The kept pairs of the build side, which is `side`, once all probes are done."""
        if side in self.keeps:
            yield from (self.pad(batch, side) for batch in index.pairs(matched=self.keeps_matched))

    def pad(self, kept: Batch, side: int) -> Batch:
        """The results for the kept pairs of `side`."""
        if not self.matches:
            return kept
        values = values_of(kept.records)
        nones = repeat_like(None, values)
        padded = make_pairs(values, nones) if side == LEFT else make_pairs(nones, values)
        return kept.derive(make_pairs(keys_of(kept.records), padded))


def _join_lists(first: Batch, second: Batch) -> Iterable[Batch]:
    """One batch for two lists, or else each outer join would halve the size of batches."""
    if not (first and isinstance(first.records, list) and isinstance(second.records, list)):
        return filter(None, (first, second))
    cut, before, after = len(first), first.origin, second.origin

    def origin(row: int) -> Location | None:
        return before(row) if row < cut else after(row - cut)

    return [Batch(first.records + second.records, origin, first.rank, first.side)]


KINDS = {
    "inner": JoinKind(matches=True),
    "left": JoinKind(matches=True, keeps=(LEFT,)),
    "right": JoinKind(matches=True, keeps=(RIGHT,)),
    "outer": JoinKind(matches=True, keeps=(LEFT, RIGHT)),
    "semi": JoinKind(matches=False, keeps=(LEFT,), keeps_matched=True),
    "anti": JoinKind(matches=False, keeps=(LEFT,)),
}
