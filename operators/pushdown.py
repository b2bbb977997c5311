"""What a run of element-wise steps needs of its source."""

from collections.abc import Sequence

from flowmr.demand import Demand
from flowmr.operators.protocols import Step
from flowmr.settings import Options


def demand_of(steps: Sequence[Step], options: Options, *, whole: bool) -> Demand:
    """`whole` is False if what follows the steps only counts their records."""
    return Demand()
