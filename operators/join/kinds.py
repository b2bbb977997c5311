"""What each kind of join gives, from an index of one side and the batches of the other.

Every kind is some of three things: the matches, and the chosen pairs of either side. An outer
join chooses the pairs that have no match, and pads them with None.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from flowmr.batch import Batch
from flowmr.operators.join.index import LEFT, RIGHT, JoinIndex, pairs_found
from flowmr.operators.keys.pairs import keys_of, make_pairs, values_of
from flowmr.operators.records import repeat_like


@dataclass(frozen=True)
class Kind:
    # Whether the results are `(key, (left, right))`, or else left pairs as they are.
    matches: bool
    # The sides whose pairs may be given by themselves, and whether those are the ones that match.
    chooses: tuple[int, ...] = ()
    matched: bool = False

    def probe(self, index: JoinIndex, batch: Batch, side: int) -> Iterator[Batch]:
        """All the results that come of a batch from `side`, which is not the indexed one."""
        groups = index.find(batch)
        if self.matches:
            yield from index.joined(batch, groups)
        if 1 - side in self.chooses:
            index.meet(groups)
        if side in self.chooses and (chosen := pairs_found(batch, groups, found=self.matched)):
            yield self.alone(chosen, side)

    def rest(self, index: JoinIndex, side: int) -> Iterator[Batch]:
        """The results that come of the indexed `side` by itself, once all probes are done."""
        if side in self.chooses:
            yield from (self.alone(batch, side) for batch in index.pairs(met=self.matched))

    def alone(self, chosen: Batch, side: int) -> Batch:
        if not self.matches:
            return chosen
        values = values_of(chosen.records)
        nones = repeat_like(None, values)
        padded = make_pairs(values, nones) if side == LEFT else make_pairs(nones, values)
        return chosen.derive(make_pairs(keys_of(chosen.records), padded))


KINDS = {
    "inner": Kind(matches=True),
    "left": Kind(matches=True, chooses=(LEFT,)),
    "right": Kind(matches=True, chooses=(RIGHT,)),
    "outer": Kind(matches=True, chooses=(LEFT, RIGHT)),
    "semi": Kind(matches=False, chooses=(LEFT,), matched=True),
    "anti": Kind(matches=False, chooses=(LEFT,)),
}
