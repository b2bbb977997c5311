import random

import pytest

import flowmr as fm
from flowmr.config.options import Options
from flowmr.insight.tuning.search import TUNED, candidate_values, search
from flowmr.insight.tuning.source_sample import SampledSource
from flowmr.io.iterables import IterableSource
from flowmr.planning.logical.nodes import Read

OPTIONS = Options(parallelism=4)
START = {option: getattr(OPTIONS, option) for option in TUNED}


def tuned(trial):
    best = dict(START)
    return best, list(search(best, candidate_values(OPTIONS), trial))


def test_gains_add_up_through_noise():
    noise = random.Random(0)

    def trial(values):
        cost = (0.5 if values["parallelism"] == 8 else 1) * (0.7 if values["buffer"] == 512 else 1)
        return cost * noise.uniform(0.95, 1.05)

    assert tuned(trial)[0] == START | {"parallelism": 8, "buffer": 512}


def test_noise_is_seldom_taken_for_a_gain():
    noise = random.Random(0)
    comparisons = [c for _ in range(300) for c in tuned(lambda _: noise.uniform(1, 2))[1]]
    assert sum(comparison.won for comparison in comparisons) < len(comparisons) / 32


def test_a_machine_that_keeps_speeding_up_shows_no_gain():
    costs = (0.9**n for n in range(1000))
    assert tuned(lambda _: next(costs))[0] == START


def test_a_comparison_that_the_budget_cuts_short_is_not_won():
    left = iter(range(7))

    def trial(values):
        if next(left, None) is None:
            raise TimeoutError
        return 1 / values["parallelism"]

    best, comparisons = tuned(trial)
    assert best == START
    assert all(comparison.cut_short for comparison in comparisons)


@pytest.mark.parametrize("kind", [range, lambda n: iter(range(n))])
def test_every_pass_over_a_sample_gives_the_same_beginning(kind):
    flow = fm.Flow(Read(SampledSource(IterableSource(kind(10**15)), 0.02)))
    with fm.options(engine="inline", worker_retries=0):
        first = flow.collect()
        assert first == list(range(len(first))) != []
        with fm.options(chunk_size=1000, mappers=3):
            assert flow.collect() == first
