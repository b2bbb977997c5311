"""Workers draw independent numbers, which come from the caller's generators."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from random import randint
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import flowmr as fm
from flowmr.operators.calls.function import Function, Label
from flowmr.planning.fingerprint import digest_of

COUNT = 200
MODULE = """
    import random
    from random import getrandbits
    import numpy as np

    rng = random.Random(42)
    TABLE = [rng.random() for _ in range(3)]
    np_rng = np.random.default_rng(42)
    random.seed(0)

    class Sampler:
        rng, others = random.Random(7), [np.random.default_rng(1), np.random.RandomState(1)]

        def draw(self):
            return [it.random() for it in (self.rng, rng, np_rng, *self.others)]

    def draw(_):
        return rng.random(), getrandbits(60), *Sampler().draw()

    def draw_seeded(n):
        rng.seed(n)
        return Sampler().draw()[1]
"""


class Dice(random.Random):
    def __init__(self, seed, sides):
        super().__init__(seed)
        self.sides = sides

    def roll(self):
        return self.randrange(self.sides)


def run(function, count=COUNT):
    return fm.from_iterable(range(count)).map(function).collect()


def assert_distinct(rows):
    values = [value for row in rows for value in row]
    assert len(set(values)) == len(values)


def make_every_kind():
    plain, dice, held = random.Random(1), Dice(2, 1 << 60), SimpleNamespace(rng=random.Random(3))
    modern, legacy = np.random.default_rng(4), np.random.RandomState(5)
    bits, bound, uniform = np.random.Philox(6), random.Random(7).random, np.random.uniform
    random.seed(8)
    np.random.seed(9)
    return lambda _: (
        *(randint(0, 1 << 60), random.random(), plain.random(), dice.roll(), held.rng.random()),
        *(modern.random(), legacy.normal(), bits.random_raw(), bound()),
        *(np.random.random(), uniform()),
    )


def test_no_worker_step_or_action_repeats_anothers_numbers(engine):
    draw = make_every_kind()
    flow = fm.from_iterable(range(COUNT)).map(draw).map(lambda row: row + draw(0))
    assert_distinct([*flow.collect(), *flow.collect(), draw(0)])


def test_seeding_again_gives_one_worker_the_same_numbers(engine):
    def run_twice():
        draw = make_every_kind()
        return run(draw, 50), run(draw, 50)

    with fm.options(parallelism=1):
        assert run_twice() == run_twice()


def test_a_module_s_generators_differ_between_workers_and_its_tables_do_not(engine, write_module):
    module = write_module(MODULE)
    rows = run(module.draw) + run(lambda n: module.draw(n))
    assert_distinct(rows)
    assert {tuple(each) for each in run(lambda _: module.TABLE)} == {tuple(module.TABLE)}
    assert run(module.draw_seeded, 5) == [random.Random(n).random() for n in range(5)]


def test_a_module_that_only_the_workers_import_has_its_own_streams(write_module):
    name = write_module(MODULE, imports=False)
    assert_distinct([row for _ in range(2) for row in run(lambda n: __import__(name).draw(n))])


def test_an_action_that_draws_nothing_leaves_the_generators_alone(engine):
    rng, np_rng = random.Random(1), np.random.default_rng(1)
    random.seed(1)
    np.random.seed(1)
    run(lambda n: n < 0 and (rng.random(), np_rng.random(), randint(0, 1), np.random.random()))
    assert random.random() == rng.random() == random.Random(1).random()
    assert np_rng.random() == np.random.default_rng(1).random()
    assert np.random.random() == np.random.RandomState(1).random()


def test_a_function_that_seeds_gets_pythons_numbers(engine):
    rng = random.Random()

    def draw(n):
        random.seed(n), rng.seed(n), np.random.seed(n)
        return randint(0, 99), random.gauss(), rng.random(), np.random.normal()

    assert run(draw, 20) == list(map(draw, range(20)))


def test_generators_that_are_records_keep_their_states(engine):
    flow = fm.from_iterable(map(random.Random, range(3))).map(lambda rng: rng.random())
    assert flow.collect() == [random.Random(n).random() for n in range(3)]


def test_the_callers_own_draws_are_independent_of_the_workers():
    random.seed(1)
    flow = fm.from_iterable(random.random() for _ in range(COUNT))
    assert_distinct(flow.map(lambda x: (x, random.random())).collect())


def test_actions_at_once_get_streams_of_their_own():
    draw = make_every_kind()
    with ThreadPoolExecutor(2) as pool:
        assert_distinct([row for rows in pool.map(run, [draw] * 4) for row in rows])


def test_a_retry_gets_new_numbers(tmp_path):
    rng, died = random.Random(1), tmp_path / "died"

    def draw(n):
        number = rng.random()
        if not died.exists():
            died.write_text(repr(number))
            os._exit(1)
        return number

    with fm.options(parallelism=1):
        numbers = run(draw, 5)
    assert float(died.read_text()) not in numbers


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_digest_has_the_state_that_the_script_gave_a_generator(make):
    def digest(rng):
        return digest_of(Function.bind(lambda _: rng.random(), Label("map")))

    before = digest(rng := make(1))
    for _ in range(2):
        run(lambda _: rng.random(), 5)
    assert digest(rng) == before != digest(make(2))


def test_a_flow_runs_while_the_generators_class_is_patched():
    with mock.patch("random.Random"):
        assert fm.from_iterable([1]).map(lambda n: os.getpid() and n).collect() == [1]
